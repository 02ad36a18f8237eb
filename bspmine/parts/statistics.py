"""Each column's range, mean and deviation over all ranks, with the same bits at any rank count."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from bspmine.data.tables.table import Table
from bspmine.device.arrays import Array, Floats, Int64Table, ReadRealTable, Reals
from bspmine.device.jit import compiled
from bspmine.device.kernel import kernel
from bspmine.errors import InputError
from bspmine.parts.exact import WORKLOAD, joined, limb_size, limbs, shrinking
from bspmine.runtime import World

LARGEST = 1e140
"""Past this, sums of squares could overflow."""
_LANES, _COLUMN_ROWS = 128, 2**18


class Statistics(NamedTuple):
    """`present` counts the values that are not missing. A column with none has 0 for all the rest."""

    low: Array
    high: Array
    mean: Array
    deviation: Array
    present: Array


def _pieces(table: Table, start: int, stop: int) -> Iterator[tuple[Array, Array]]:
    """All values as matrices, with the table's column for each of theirs. Short rows are joined, to fill vectors."""

    def folded(values: Array, columns: Array) -> Iterator[tuple[Array, Array]]:
        times = -(-_LANES // len(columns))
        whole = len(values) - len(values) % times
        yield values[:whole].reshape(-1, times * len(columns)), np.tile(columns, times)
        yield values[whole:], columns

    done = 0
    if (matrix := table.matrix) is not None:
        yield from folded(matrix[start:stop], np.arange(done := matrix.shape[1]))
    for column in range(done, len(table.columns)):
        for first in range(start, stop, _COLUMN_ROWS):
            values = table.values[column].between(first, min(stop, first + _COLUMN_ROWS))
            real = np.float32 if values.dtype == np.float32 else np.float64
            yield from folded(np.require(values, real, ["C", "A"])[:, None], np.array([column]))


@compiled
def _ranges(values: ReadRealTable, lows: Reals, highs: Reals) -> None:
    for i in range(len(values)):
        row = values[i]
        for j in range(len(row)):
            value, low, high = row[j], lows[j], highs[j]
            lows[j] = value if value < low else low
            highs[j] = value if value > high else high


@compiled
def _moments(values: ReadRealTable, middles: Floats, factors: Floats, size: float, sums: Int64Table) -> None:
    counts, highs, lows, square_highs, square_lows = sums[0], sums[1], sums[2], sums[3], sums[4]
    for i in range(len(values)):
        row = values[i]
        for j in range(len(row)):
            value = (row[j] - middles[j]) * factors[j]
            high, low = limbs(value if value == value else 0.0, size)
            counts[j] += value == value
            highs[j] += high
            lows[j] += low
        for j in range(len(row)):  # apart, as LLVM makes no vector loop that writes to five arrays
            value = (row[j] - middles[j]) * factors[j]
            high, low = limbs(value * value if value == value else 0.0, size)
            square_highs[j] += high
            square_lows[j] += low


def _gathered(table: Table, start: int, stop: int) -> tuple[int, int]:
    """Values that lie in a matrix, and those that are fetched by column."""
    in_matrix = 0 if table.matrix is None else len(table.attributes)
    return (stop - start) * in_matrix, (stop - start) * (len(table.columns) - in_matrix)


@kernel("in_rows", "in_columns", workload=WORKLOAD)
def column_ranges(extremes: Array, pieces: tuple[Table, int, int]) -> tuple[None, tuple[int, int]]:
    """Raise `extremes` to each column's −least and its largest value."""
    for values, columns in _pieces(*pieces):
        lows, highs = np.full((2, len(columns)), [[np.inf], [-np.inf]], values.dtype)
        _ranges(values, lows, highs)
        np.maximum.at(extremes.T, columns, np.array([-lows, highs]).T)
    return None, _gathered(*pieces)


@kernel("in_rows", "in_columns", workload=WORKLOAD)
def column_moments(
    sums: Array, pieces: tuple[Table, int, int], middles: Array, factors: Array, size: float
) -> tuple[None, tuple[int, int]]:
    for values, columns in _pieces(*pieces):
        _moments(values, middles[columns], factors[columns], size, own := np.zeros((5, len(columns)), np.int64))
        np.add.at(sums.T, columns, own.T)
    return None, _gathered(*pieces)


def statistics(world: World, table: Table) -> Statistics:
    """Of every column, the target too. Two supersteps: "ranges" and "moments"."""
    own, count = (table, *table.own(world.rank)), len(table.columns)
    column_ranges(extremes := np.full((2, count), -np.inf), own)
    extremes = world.allreduce(extremes, "max", label="ranges")
    if (extremes > LARGEST).any():
        name = table.columns[extremes.max(axis=0).argmax()].name
        raise InputError(f"column {name!r} has a value that is infinite or past {LARGEST:.0e}; mend or rescale it")
    low, high = np.where(extremes[1] > -np.inf, [-extremes[0], extremes[1]], 0) + 0.0
    middles, size = (low + high) / 2, limb_size(table.rows)
    factors = shrinking(np.maximum(high - middles, middles - low))
    column_moments(sums := np.zeros((5, count), np.int64), own, middles, factors, size)
    present, *parts = world.allreduce(sums, label="moments")
    mean, square = (joined(parts[i], parts[i + 1], size) / present.clip(1) for i in (0, 2))
    return Statistics(low, high, middles + mean / factors, np.sqrt((square - mean**2).clip(0)) / factors, present)
