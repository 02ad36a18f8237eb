"""Each column's range, mean and deviation over all ranks, with the same bits at any rank count."""

from collections.abc import Iterator
from typing import Annotated, NamedTuple

import numpy as np

from bspmine.data.tables.table import Table
from bspmine.device.arrays import Array, Floats, Int64Table
from bspmine.device.jit import compiled
from bspmine.device.kernel import kernel
from bspmine.errors import InputError
from bspmine.parts.exact import WORKLOAD, joined, limb_size, limbs, shrinking
from bspmine.runtime import World

LARGEST = 1e140
"""Past this, sums of squares could overflow."""
_LANES, _COLUMN_ROWS = 128, 2**14
_ReadReals = Annotated[Array, "Array(real, 1, 'C', readonly=True)"]


class Statistics(NamedTuple):
    """`present` counts the values that are not missing. A column with none has 0 for all the rest.

    `seen` says for each category of each attribute whether a row has it.
    """

    low: Array
    high: Array
    mean: Array
    deviation: Array
    present: Array
    seen: Array


def _pieces(table: Table, start: int, stop: int) -> Iterator[tuple[Array, Iterator[Array]]]:
    """Some columns, repeated to fill vectors, and flat arrays whose values go round those columns."""

    def fetched(column: int) -> Iterator[Array]:
        for first in range(start, stop, _COLUMN_ROWS):
            values = table.values[column].between(first, min(stop, first + _COLUMN_ROWS))
            yield np.require(values, np.float32 if values.dtype == np.float32 else np.float64, ["C", "A"])

    done = 0
    if (matrix := table.matrix) is not None:
        yield np.tile(np.arange(done := matrix.shape[1]), -(-_LANES // done)), iter([matrix[start:stop].reshape(-1)])
    for column in range(done, len(table.columns)):
        yield np.full(_LANES, column), fetched(column)


@compiled
def _ranges(values: _ReadReals, lows: Floats, highs: Floats) -> None:
    for first in range(0, len(values), len(lows)):
        row = values[first : first + len(lows)]
        for j in range(len(row)):
            value, low, high = np.float64(row[j]), lows[j], highs[j]
            lows[j] = value if value < low else low
            highs[j] = value if value > high else high


@compiled
def _mark(codes: _ReadReals, column: int, columns: int, seen: Floats) -> None:
    for i in range(column, len(codes), columns):
        if 0 <= codes[i] < len(seen):
            seen[int(codes[i])] = 1


@compiled
def _moments(values: _ReadReals, middles: Floats, factors: Floats, size: float, sums: Int64Table) -> None:
    counts, highs, lows, square_highs, square_lows = sums[0], sums[1], sums[2], sums[3], sums[4]
    for first in range(0, len(values), len(middles)):
        row = values[first : first + len(middles)]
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
def column_ranges(extremes: Array, seen: Array, pieces: tuple[Table, int, int]) -> tuple[None, tuple[int, int]]:
    """Raise `extremes` to each column's −least and its largest value, and `seen` to 1 for the categories met."""
    marks = np.split(seen, np.cumsum([len(column.categories or ()) for column in pieces[0].attributes]))
    for columns, parts in _pieces(*pieces):
        (lows, highs), own = np.full((2, len(columns)), [[np.inf], [-np.inf]]), np.unique(columns).tolist()
        for values in parts:
            _ranges(values, lows, highs)
            for place, column in enumerate(own):
                if len(marks[column]):
                    _mark(values, place, len(own), marks[column])
        np.maximum.at(extremes.T, columns, np.array([-lows, highs]).T)
    return None, _gathered(*pieces)


@kernel("in_rows", "in_columns", workload=WORKLOAD)
def column_moments(
    sums: Array, pieces: tuple[Table, int, int], middles: Array, factors: Array, size: float
) -> tuple[None, tuple[int, int]]:
    for columns, parts in _pieces(*pieces):
        scaling, own = (middles[columns], factors[columns]), np.zeros((5, len(columns)), np.int64)
        for values in parts:
            _moments(values, *scaling, size, own)
        np.add.at(sums.T, columns, own.T)
    return None, _gathered(*pieces)


def categories_of(table: Table) -> int:
    return sum(len(column.categories or ()) for column in table.attributes)


def statistics(world: World, table: Table) -> Statistics:
    """Of every column, the target too. Two supersteps: "ranges" and "moments"."""
    own, count = (table, *table.own(world.rank)), len(table.columns)
    both = np.full(2 * count + categories_of(table), -np.inf)
    column_ranges(extremes := both[: 2 * count].reshape(2, count), seen := both[2 * count :], own)
    world.allreduce(both, "max", label="ranges", out=both)
    if (extremes > LARGEST).any():
        name = table.columns[extremes.max(axis=0).argmax()].name
        raise InputError(f"column {name!r} has a value that is infinite or past {LARGEST:.0e}; mend or rescale it")
    low, high = np.where(extremes[1] > -np.inf, [-extremes[0], extremes[1]], 0) + 0.0
    middles, size = (low + high) / 2, limb_size(table.rows)
    factors = shrinking(np.maximum(high - middles, middles - low))
    column_moments(sums := np.zeros((5, count), np.int64), own, middles, factors, size)
    present, *parts = world.allreduce(sums, label="moments")
    mean, square = (joined(parts[i], parts[i + 1], size) / present.clip(1) for i in (0, 2))
    deviation = np.sqrt((square - mean**2).clip(0)) / factors
    return Statistics(low, high, middles + mean / factors, deviation, present, seen > 0)
