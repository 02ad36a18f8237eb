"""The formula for the memory of Lloyd's algorithm, which k-means and RBF networks share."""

from sympy import Min, Symbol

from bspmine.algorithms.lloyd.footprint import CELL_BYTES
from bspmine.preprocessing.row_state import ROW_STATE_DIVISOR
from costmodel.expressions import Expr

k = Symbol("k")
"""The clusters."""
d = Symbol("d")
"""The features."""

_LABEL_AND_KEY_BYTES = 12


def memory(float_bytes: int, budget_bytes: Expr | None, rows: Expr) -> Expr:
    """Return a rank's bytes beside its `rows`: each row's label, bound and key, and the centres with their sums.

    `budget_bytes` is None if there is no memory limit.
    """
    row_state = rows * (_LABEL_AND_KEY_BYTES + float_bytes)
    if budget_bytes is not None:
        row_state = Min(row_state, budget_bytes // ROW_STATE_DIVISOR)
    return row_state + CELL_BYTES * k * d
