"""The work of scoring that is plain NumPy, and so in no kernel that calibration times.

It is costed as the flops of a matrix product that take as long. The two factors here are rough: they were found by
timing the scoring of networks, rules and forests on one core.
"""

from costmodel.expressions import Expr
from costmodel.program import Work

_VALUE_FLOPS = 70
"""One NumPy operation on one float64 takes as long as so many flops."""
_TALLIED_ROW_FLOPS = 8000
"""Masking a row's outputs, scoring them and passing the row for importance takes as long as so many flops."""


def array_operations(n_values: Expr) -> Work:
    """Return the work of NumPy operations that have so many values as their results in all."""
    return Work("flops", flops=_VALUE_FLOPS * n_values)


def tallying(n_rows: Expr) -> Work:
    """Return the work of making one score from the outputs of a rank's rows, whether or not they are scored."""
    return Work("flops", flops=_TALLIED_ROW_FLOPS * n_rows)
