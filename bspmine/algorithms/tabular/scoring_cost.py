"""The work of scoring that is plain NumPy, and so in no kernel that calibration times.

It is costed as the flops of a matrix product that take as long. The two factors here are rough: they were found by
timing the scoring of networks, rules and forests on one core.
"""

from sympy import Max, Min, floor

from bspmine.algorithms.tabular import importance
from bspmine.algorithms.tabular.settings import SupervisedSettings
from costmodel.expressions import Expr, p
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


def shuffled_rows(settings: SupervisedSettings, n_rows: Expr, n_attributes: Expr) -> Expr:
    """Return the rows that a rank predicts for the importance by permutation, under --holdout from so many rows."""
    most_rows = settings.importance_rows
    if most_rows is None:
        affordable_rows = n_rows / (importance.TRAINING_ROWS_DIVISOR * n_attributes)
        most_rows = Min(Max(affordable_rows, importance.LEAST_ROWS), importance.MOST_ROWS)
    sample_rows = Min(most_rows, importance.MOST_REPEATS * n_rows * (settings.holdout or 0))
    is_wide = Min(1, floor(n_attributes / (importance.MOST_ATTRIBUTES + 1)))
    n_shuffled = is_wide * importance.LIKELY_ATTRIBUTES + (1 - is_wide) * n_attributes
    return sample_rows * (1 + n_shuffled) / p
