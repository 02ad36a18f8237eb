"""Each column's range, mean and standard deviation over all ranks, with the same bits at any rank count.

A first pass finds the ranges. A second scales each value to lie within ±1, and sums the values and their squares in
fixed point, as pairs of whole numbers called limbs (see `bspmine.numerics.limbs`). Such sums are exact in any order.

The compiled loops read flat arrays, and keep a result for each of about 128 *lanes* so that they run in vectors. Value
i of a flat array goes to lane i mod the lanes, and every lane belongs to one column. Sparse attributes go to the
kernels of `sparse_kernels` instead.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from bspmine.backend.arrays import Array, Floats, Int64Table, ReadReals
from bspmine.backend.jit import compiled
from bspmine.backend.kernel import kernel
from bspmine.data.tables.table import Table
from bspmine.errors import InputError
from bspmine.numerics.limbs import from_limbs, limb_base, two_limbs, unit_scale
from bspmine.preprocessing import WORKLOAD
from bspmine.preprocessing.sparse_kernels import COUNT_BITS, DWARFED_FRACTION, entry_moments, entry_ranges
from bspmine.runtime import World

LARGEST_VALUE = 1e140
"""Beyond this, sums of squares could overflow."""
_N_SUMS = 5
_N_LANES = 128
_CHUNK_ROWS = 2**14


class Statistics(NamedTuple):
    """The summary of a table. All but `is_seen` have an entry for each column, which is 0 if the column has no value.

    Attributes
    ----------
    low, high, mean, deviation
        The range, the mean and the standard deviation of the values that are present.
    n_present
        The number of values that are not missing.
    smallest
        The least magnitude above 0.
    n_dwarfed
        The number of values that are near the column's `anchor` but not on it: within 2⁻¹⁶ of the way to the farthest.
        If they are many, the column has a far outlier.
    is_seen
        For each category of each attribute, whether some row has it.
    """

    low: Array
    high: Array
    mean: Array
    deviation: Array
    n_present: Array
    smallest: Array
    n_dwarfed: Array
    is_seen: Array

    @property
    def anchor(self) -> Array:
        """The point of each column's range that is nearest to 0. A value loses no digit by being measured from it."""
        return np.clip(0.0, self.low, self.high)


def statistics(world: World, table: Table) -> Statistics:
    """Summarise every column of a table, the target too. It takes two supersteps, "ranges" and "moments".

    >>> from bspmine.data.tables.memory import from_numbers
    >>> from bspmine.runtime import run
    >>> summary = run(statistics, from_numbers(np.array([[1.0], [np.nan], [5.0]]))).result
    >>> summary.mean.item(), summary.deviation.item(), summary.n_present.item()
    (3.0, 2.0, 2)
    """
    start, stop = table.local_range(world.rank)
    n_columns = len(table.columns)
    sparse = None if table.sparse is None else table.sparse.between(start, stop)
    in_sparse = slice(_n_sparse(table))

    # Minima are negated, so that one allreduce of maxima serves for everything.
    maxima = np.full(3 * n_columns + count_categories(table), -np.inf)
    extremes = maxima[: 3 * n_columns].reshape(3, n_columns)
    seen = maxima[3 * n_columns :]
    column_ranges(extremes, seen, table, start, stop)
    if sparse is not None:
        entry_ranges(extremes[:, in_sparse], sparse)
    world.allreduce(maxima, "max", label="ranges", out=maxima)
    if (extremes > LARGEST_VALUE).any():
        name = table.columns[extremes.max(axis=0).argmax()].name
        raise InputError(
            f"column {name!r} has a value that is infinite or past {LARGEST_VALUE:.0e}; mend or rescale it"
        )
    signs = [[-1], [1], [-1]]
    low, high, smallest = np.where(extremes > -np.inf, extremes * signs, 0) + 0.0  # Adding 0 turns −0 into 0.

    anchors = np.clip(0.0, low, high)
    scales = unit_scale(np.maximum(high - anchors, anchors - low))
    base = limb_base(table.rows)
    local_sums = np.zeros((_N_SUMS, n_columns), np.int64)
    column_moments(local_sums, table, start, stop, anchors, scales, base)
    if sparse is not None:
        entry_moments(local_sums[:, in_sparse], sparse, anchors[in_sparse], scales[in_sparse], base)
    counts, highs, lows, square_highs, square_lows = world.allreduce(local_sums, label="moments")

    n_dwarfed, n_present = np.divmod(counts, 2**COUNT_BITS)
    scaled_mean = from_limbs(highs, lows, base) / n_present.clip(1)
    scaled_mean_square = from_limbs(square_highs, square_lows, base) / n_present.clip(1)
    mean = anchors + scaled_mean / scales
    deviation = np.sqrt((scaled_mean_square - scaled_mean**2).clip(0)) / scales
    return Statistics(low, high, mean, deviation, n_present, smallest, n_dwarfed, seen > 0)


def count_categories(table: Table) -> int:
    """Return the number of categories that all attributes have together."""
    return sum(len(column.categories or ()) for column in table.attributes)


def _n_sparse(table: Table) -> int:
    """Return the number of leading columns that are summarised as sparse rows."""
    return 0 if table.sparse is None else table.sparse.n_columns


def _column_chunks(table: Table, column: int, start: int, stop: int) -> Iterator[Array]:
    """Yield a column's values in these rows, a chunk at a time, as floats that compiled code accepts."""
    for first in range(start, stop, _CHUNK_ROWS):
        values = table.values[column].between(first, min(stop, first + _CHUNK_ROWS))
        dtype = np.float32 if values.dtype == np.float32 else np.float64
        yield np.require(values, dtype, ["C", "A"])


def _flat_arrays(table: Table, start: int, stop: int) -> Iterator[tuple[Array, Iterator[Array]]]:
    """Yield, for each group of columns, the column of each lane and the flat arrays that hold the group's values.

    Attributes that lie in one matrix, row by row, are one group. Every other dense column is a group of its own.
    """
    n_in_matrix = 0
    matrix = table.matrix
    if matrix is not None:
        n_in_matrix = matrix.shape[1]
        rows_per_pass = -(-_N_LANES // n_in_matrix)
        yield np.tile(np.arange(n_in_matrix), rows_per_pass), iter([matrix[start:stop].reshape(-1)])
    for column in range(n_in_matrix + _n_sparse(table), len(table.columns)):
        yield np.full(_N_LANES, column), _column_chunks(table, column, start, stop)


def _values_read(table: Table, n_rows: int) -> tuple[int, int]:
    """Count the values that are read from a matrix of rows, and those that are read column by column."""
    n_in_matrix = 0 if table.matrix is None else len(table.attributes)
    return n_rows * n_in_matrix, n_rows * (len(table.columns) - n_in_matrix - _n_sparse(table))


@compiled
def _widen_ranges(values: ReadReals, lows: Floats, highs: Floats, smallest: Floats) -> None:
    """Update each lane's extremes. A comparison with NaN is false, so missing values change nothing."""
    n_lanes = len(lows)
    for first in range(0, len(values), n_lanes):
        chunk = values[first : first + n_lanes]
        for lane in range(len(chunk)):
            value = np.float64(chunk[lane])
            low = lows[lane]
            high = highs[lane]
            lows[lane] = value if value < low else low
            highs[lane] = value if value > high else high
            magnitude = abs(value) if value != 0 else np.inf
            least = smallest[lane]
            smallest[lane] = magnitude if magnitude < least else least


@compiled
def _mark_seen(codes: ReadReals, first: int, stride: int, seen: Floats) -> None:
    """Set `seen` to 1 for each category among codes[first::stride]."""
    for i in range(first, len(codes), stride):
        if 0 <= codes[i] < len(seen):
            seen[int(codes[i])] = 1


@kernel("in_rows", "in_columns", workload=WORKLOAD)
def column_ranges(extremes: Array, seen: Array, table: Table, start: int, stop: int) -> tuple[None, tuple[int, int]]:
    """Take the rows from `start` to `stop` into the columns' ranges.

    The units are the values that are read from a matrix of rows, and those that are read column by column.

    Parameters
    ----------
    extremes : float64, shape (3, n_columns)
        It is raised to each column's −low, high and −smallest.
    seen : float64, shape (n_categories,)
        It is set to 1 for each category that is met.
    """
    category_counts = [len(column.categories or ()) for column in table.attributes]
    category_offsets = np.cumsum([0, *category_counts, 0])  # The last 0 is for the target.
    for lane_columns, flat_arrays in _flat_arrays(table, start, stop):
        lows, highs, smallest = np.full((3, len(lane_columns)), [[np.inf], [-np.inf], [np.inf]])
        columns = np.unique(lane_columns).tolist()
        for values in flat_arrays:
            _widen_ranges(values, lows, highs, smallest)
            for position, column in enumerate(columns):
                first, end = category_offsets[column : column + 2]
                if first < end:
                    _mark_seen(values, position, len(columns), seen[first:end])
        np.maximum.at(extremes.T, lane_columns, np.array([-lows, highs, -smallest]).T)
    return None, _values_read(table, stop - start)


@compiled
def _add_moments(values: ReadReals, anchors: Floats, scales: Floats, base: float, sums: Int64Table) -> None:
    counts = sums[0]
    highs = sums[1]
    lows = sums[2]
    square_highs = sums[3]
    square_lows = sums[4]
    n_lanes = len(anchors)
    for first in range(0, len(values), n_lanes):
        chunk = values[first : first + n_lanes]
        for lane in range(len(chunk)):
            value = (chunk[lane] - anchors[lane]) * scales[lane]
            is_present = value == value
            high, low = two_limbs(value if is_present else 0.0, base)
            is_dwarfed = (value != 0) & (abs(value) < DWARFED_FRACTION)
            counts[lane] += is_present + (np.int64(is_dwarfed) << COUNT_BITS)
            highs[lane] += high
            lows[lane] += low
        # The squares have a loop of their own, as LLVM does not vectorise one that writes to five arrays.
        for lane in range(len(chunk)):
            value = (chunk[lane] - anchors[lane]) * scales[lane]
            is_present = value == value
            high, low = two_limbs(value * value if is_present else 0.0, base)
            square_highs[lane] += high
            square_lows[lane] += low


@kernel("in_rows", "in_columns", workload=WORKLOAD)
def column_moments(
    sums: Array, table: Table, start: int, stop: int, anchors: Array, scales: Array, base: float
) -> tuple[None, tuple[int, int]]:
    """Add the rows from `start` to `stop` to the columns' sums. The units are those of `column_ranges`.

    Parameters
    ----------
    sums : int64, shape (5, n_columns)
        The first row counts the present values in its lower 32 bits, and the dwarfed ones in its upper. Then come the
        high and low limbs of the values, and those of their squares.
    anchors, scales : float64, shape (n_columns,)
        A value is summed as (value − anchor) × scale.
    base
        The base of the limbs.
    """
    for lane_columns, flat_arrays in _flat_arrays(table, start, stop):
        lane_anchors = anchors[lane_columns]
        lane_scales = scales[lane_columns]
        lane_sums = np.zeros((_N_SUMS, len(lane_columns)), np.int64)
        for values in flat_arrays:
            _add_moments(values, lane_anchors, lane_scales, base, lane_sums)
        np.add.at(sums.T, lane_columns, lane_sums.T)
    return None, _values_read(table, stop - start)
