"""The score of a regression: its `rows`, the errors `rmse` and `mae`, and `r2`.

The sums are exact, so that they do not depend on how the rows are divided into chunks and ranks.
"""

import sys
from decimal import Decimal
from fractions import Fraction
from typing import Any

import numpy as np

from bspmine.backend.arrays import Array
from bspmine.data.tables.table import Table
from bspmine.metrics.fraction_sums import exact_sum, exact_sum_of_squares, totals
from bspmine.metrics.targets import TrueNumbers
from bspmine.runtime import World

_LARGEST = sys.float_info.max
_BLOCK_ROWS = 2**14
"""So many rows are added at a time, so that their temporary arrays stay in the cache."""


class ErrorTally:
    """A rank's sums of a table's targets and of the absolute errors, and of the squares of both.

    It also keeps a bit for each row that it is given, to find the scored ones again once their mean is known.
    """

    def __init__(self, table: Table) -> None:
        self._truth = TrueNumbers(table)
        self._scored_blocks: list[tuple[int, int, Array]] = []
        self._rows = 0
        self._targets = Fraction(0)
        self._squared_targets = Fraction(0)
        self._errors = Fraction(0)
        self._squared_errors = Fraction(0)

    def add(self, first_row: int, outputs: Array) -> None:
        """Add the rows from `first_row` on, whose `outputs` have the shape (rows, 1)."""
        for offset in range(0, len(outputs), _BLOCK_ROWS):
            self._add_block(first_row + offset, outputs[offset : offset + _BLOCK_ROWS, 0])

    def _add_block(self, start: int, predicted: Array) -> None:
        stop = start + len(predicted)
        truth = self._truth.between(start, stop)
        is_scored = ~(np.isnan(truth) | np.isnan(predicted))
        if not is_scored.any():
            return
        self._scored_blocks.append((start, stop, np.packbits(is_scored)))
        truth = truth[is_scored]
        self._rows += len(truth)
        self._targets += exact_sum(truth)
        self._squared_targets += exact_sum_of_squares(truth)

        half_errors = _half_errors(truth, predicted[is_scored].astype(np.float64).clip(-_LARGEST, _LARGEST))
        significands, exponents = np.frexp(half_errors)
        self._errors += 2 * exact_sum(half_errors)
        self._squared_errors += 4 * exact_sum(significands**2, 2 * exponents)

    def score(self, world: World) -> dict[str, Any]:
        """Return the score of all ranks' rows. `r2` is None if the target is constant."""
        local_sums = self._rows, self._targets, self._squared_targets, self._errors, self._squared_errors
        rows, targets, squared_targets, errors, squared_errors = totals(world, local_sums, "scores")
        if not rows:
            return {"rows": 0}
        total_squares = squared_targets - targets**2 / rows
        mean = float(targets / rows)
        (deviations,) = totals(world, [self._deviations_from(mean)], "baseline")
        return {
            "rows": int(rows),
            **_measures(rows, errors, squared_errors, total_squares),
            "baseline": {"mean": mean, **_measures(rows, deviations, total_squares, total_squares)},
        }

    def _deviations_from(self, mean: float) -> Fraction:
        """Return the sum of the scored targets' distances from the mean."""
        total = Fraction(0)
        for start, stop, bits in self._scored_blocks:
            is_scored = np.unpackbits(bits, count=stop - start).view(bool)
            total += 2 * exact_sum(_half_errors(self._truth.between(start, stop)[is_scored], mean))
        return total


def _half_errors(truth: Array, predicted: Array | float) -> Array:
    """Return half of each absolute error, since a whole one may overflow."""
    return np.abs(predicted / 2 - truth / 2)


def _measures(rows: Fraction, errors: Fraction, squared_errors: Fraction, total_squares: Fraction) -> dict[str, Any]:
    return {
        "rmse": _as_float(_as_decimal(squared_errors / rows).sqrt()),
        "mae": _as_float(_as_decimal(errors / rows)),
        "r2": _as_float(_as_decimal(1 - squared_errors / total_squares)) if total_squares else None,
    }


def _as_decimal(value: Fraction) -> Decimal:
    return Decimal(value.numerator) / value.denominator


def _as_float(value: Decimal) -> float:
    """Return the nearest finite float, since JSON has no others."""
    return min(max(float(value), -_LARGEST), _LARGEST)
