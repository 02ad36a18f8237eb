"""The kernels that summarise and encode sparse rows. Their work grows with the entries and the columns alone.

The sums are those of `statistics`, in the same fixed point, so a sparse table has the statistics of the dense one to
the last bit.
"""

from typing import Annotated, NamedTuple

import numpy as np

from bspmine.backend.arrays import (
    Array,
    Floats,
    FloatTable,
    Int32s,
    Int64s,
    Int64Table,
    ReadInt32s,
    ReadInt64s,
    ReadReals,
    Reals,
)
from bspmine.backend.jit import compiled, unsigned
from bspmine.backend.kernel import kernel
from bspmine.data.tables.sparse_rows import SparseRows
from bspmine.numerics.limbs import two_limbs

WORKLOAD = "bspmine.preprocessing.sparse_workload:sparse_jobs"

DWARFED_FRACTION = 2.0**-16
"""A scaled value is dwarfed if it is smaller than this, but not 0."""
COUNT_BITS = 32
"""One sum counts the present values in so many lower bits, and the dwarfed ones above them."""

_ReadFloatTable = Annotated[Array, "Array(float64, 2, 'C', readonly=True)"]


@compiled
def _widen_ranges(indices: ReadInt32s, data: ReadReals, ranges: FloatTable) -> None:
    """Update each column's low, high, least magnitude and count. NaN changes only the count."""
    for entry in range(len(data)):
        column = unsigned(indices[entry])
        value = np.float64(data[entry])
        magnitude = abs(value) if value != 0 else np.inf
        low = ranges[column, 0]
        high = ranges[column, 1]
        least = ranges[column, 2]
        ranges[column, 0] = value if value < low else low
        ranges[column, 1] = value if value > high else high
        ranges[column, 2] = magnitude if magnitude < least else least
        ranges[column, 3] += 1


@kernel("entries", "columns", workload=WORKLOAD)
def entry_ranges(extremes: Array, rows: SparseRows) -> tuple[None, tuple[int, int]]:
    """Raise `extremes`, of shape (3, n_columns), to the −low, the high and the −smallest of each column of the rows."""
    ranges = np.tile([np.inf, -np.inf, np.inf, 0], (rows.n_columns, 1))
    _widen_ranges(rows.indices[rows.entries], rows.data[rows.entries], ranges)
    lows, highs, smallest, n_entries = ranges.T
    has_absent = n_entries < len(rows)
    np.minimum(lows, 0, out=lows, where=has_absent)
    np.maximum(highs, 0, out=highs, where=has_absent)
    np.maximum(extremes, [-lows, highs, -smallest], out=extremes)
    return None, (rows.n_entries, rows.n_columns)


@compiled
def _add_moments(indices: ReadInt32s, data: ReadReals, scaling: FloatTable, base: float, sums: Int64Table) -> None:
    """Add the entries to their columns' sums. The count begins at the number of rows, and NaN takes from it."""
    for entry in range(len(data)):
        column = unsigned(indices[entry])
        value = (data[entry] - scaling[column, 0]) * scaling[column, 1]
        if value != value:
            sums[column, 0] -= 1
            continue
        is_dwarfed = (value != 0) & (abs(value) < DWARFED_FRACTION)
        high, low = two_limbs(value, base)
        square_high, square_low = two_limbs(value * value, base)
        sums[column, 0] += np.int64(is_dwarfed) << COUNT_BITS
        sums[column, 1] += high
        sums[column, 2] += low
        sums[column, 3] += square_high
        sums[column, 4] += square_low


@kernel("entries", "columns", workload=WORKLOAD)
def entry_moments(
    sums: Array, rows: SparseRows, anchors: Array, scales: Array, base: float
) -> tuple[None, tuple[int, int]]:
    """Add the rows to the columns' sums. The parameters are those of `statistics.column_moments`.

    A column that has an absent value has 0 in its range, and so as its anchor. Absent values therefore add nothing.
    """
    sums_by_column = np.zeros((rows.n_columns, len(sums)), np.int64)
    sums_by_column[:, 0] = len(rows)
    scaling = np.column_stack([anchors, scales])
    _add_moments(rows.indices[rows.entries], rows.data[rows.entries], scaling, base, sums_by_column)
    sums += sums_by_column.T
    return None, (rows.n_entries, rows.n_columns)


class SparseEncoding(NamedTuple):
    """How the entries of sparse rows are encoded.

    Attributes
    ----------
    transforms : float64, shape (n_columns, 3)
        The number that stands in for a missing value, and the shift and the factor of an entry.
    centred : int32
        The columns whose shift is not 0, in rising order. They get an entry in every row.
    """

    transforms: Array
    centred: Array


@compiled
def _transform(indices: ReadInt32s, values: Floats, transforms: _ReadFloatTable) -> None:
    for entry in range(len(values)):
        column = unsigned(indices[entry])
        value = values[entry]
        if value != value:
            value = transforms[column, 0]
        values[entry] = (value - transforms[column, 1]) * transforms[column, 2]


@compiled
def _insert_zeros(
    indptr: ReadInt64s,
    indices: ReadInt32s,
    data: ReadReals,
    columns: ReadInt32s,
    new_indptr: Int64s,
    new_indices: Int32s,
    new_data: Reals,
) -> None:
    """Copy the rows, and give each an entry of 0 in those of the `columns` in which it has none."""
    n_written = 0
    for row in range(len(indptr) - 1):
        entry = indptr[row]
        stop = indptr[row + 1]
        position = 0
        while entry < stop or position < len(columns):
            has_columns_left = position < len(columns)
            if entry < stop and (not has_columns_left or indices[entry] <= columns[position]):
                new_indices[n_written] = indices[entry]
                new_data[n_written] = data[entry]
                if has_columns_left and indices[entry] == columns[position]:
                    position += 1
                entry += 1
            else:
                new_indices[n_written] = columns[position]
                new_data[n_written] = 0
                position += 1
            n_written += 1
        new_indptr[row + 1] = n_written


def _with_entries_in(rows: SparseRows, columns: Array) -> SparseRows:
    """Return a copy of the rows in which these columns have an entry in every row."""
    is_listed = np.zeros(rows.n_columns, bool)
    is_listed[columns] = True
    n_listed = sum(np.count_nonzero(is_listed[block.indices[block.entries]]) for block in rows.blocks())
    n_entries = rows.n_entries - n_listed + len(rows) * len(columns)
    arrays = np.zeros(len(rows) + 1, np.int64), np.empty(n_entries, np.int32), np.empty(n_entries, rows.data.dtype)
    _insert_zeros(rows.indptr, rows.indices, rows.data, columns, *arrays)
    return SparseRows(*arrays, rows.n_columns, rows.first_row)


@kernel("entries", workload=WORKLOAD)
def encode_entries(encoding: SparseEncoding, rows: SparseRows, dtype: np.dtype) -> tuple[SparseRows, tuple[int]]:
    """Return the rows with their entries filled in and scaled, as `dtype`. The units are the entries of the result."""
    if len(encoding.centred):
        rows = _with_entries_in(rows, encoding.centred)
    indices = rows.indices[rows.entries]
    source = rows.data[rows.entries]
    data = np.empty(len(source), dtype)
    for block in SparseRows(rows.indptr - rows.indptr[0], indices, source, rows.n_columns).blocks():
        values = source[block.entries].astype(np.float64)  # As for dense rows, the result is rounded only once.
        _transform(indices[block.entries], values, encoding.transforms)
        data[block.entries] = values
    return SparseRows(rows.indptr - rows.indptr[0], indices, data, rows.n_columns, rows.first_row), (len(data),)
