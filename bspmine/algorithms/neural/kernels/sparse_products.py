"""Products of sparse rows with a dense matrix, and the copies that take such rows out of their block.

A `SparseBlock` reaches compiled code as five arrays: the `indptr`, `indices` and `data` of its rows, and the columns
and values of the *offset* that is added to every row. `matrix` is flat, with `width` values for each feature.
"""

import numpy as np

from bspmine.algorithms.neural.kernels import SPARSE_WORKLOAD
from bspmine.backend.arrays import Array, Floats, Int32s, Int64s, ReadInt32s, ReadInt64s, ReadReals, Reals, RealTable
from bspmine.backend.intrinsics import address
from bspmine.backend.jit import compiled, inlined, unsigned
from bspmine.backend.kernel import kernel
from bspmine.backend.pointers import prefetch
from bspmine.data.tables.sparse_rows import SparseRows
from bspmine.preprocessing.rows import DenseBlock
from bspmine.preprocessing.sparse_shards import SparseBlock

_CACHE_LINE_BYTES = 64
_MAX_PREFETCH_BYTES = 512
_PREFETCH_DISTANCE = 8


def arrays_of(block: SparseBlock) -> tuple[Array, Array, Array, Array, Array]:
    """Return a block's five arrays."""
    return block.values.indptr, block.values.indices, block.values.data, block.offset.indices, block.offset.data


@inlined
def _prefetch_row(matrix: Reals, width: int, indices: ReadInt32s, entry: int) -> None:
    """Start to load the matrix's row for a later entry. A wide table's matrix is too large for the nearest caches."""
    if entry < len(indices):
        row_bytes = width * matrix.itemsize
        start = address(matrix) + indices[unsigned(entry)] * row_bytes
        for offset in range(0, min(row_bytes, _MAX_PREFETCH_BYTES), _CACHE_LINE_BYTES):
            prefetch(start + offset)


@inlined
def _gather(matrix: Reals, width: int, indices: ReadInt32s, data: ReadReals, out: Reals) -> None:
    """Add the product of one sparse row and the matrix to `out`. Four entries share each load and store of that."""
    n_in_fours = len(indices) - len(indices) % 4
    for entry in range(0, n_in_fours, 4):
        first = matrix[indices[entry] * width :]
        second = matrix[indices[entry + 1] * width :]
        third = matrix[indices[entry + 2] * width :]
        fourth = matrix[indices[entry + 3] * width :]
        a, b, c, d = data[entry], data[entry + 1], data[entry + 2], data[entry + 3]
        for j in range(width):
            out[j] += (a * first[j] + b * second[j]) + (c * third[j] + d * fourth[j])
    for entry in range(n_in_fours, len(indices)):
        row = matrix[indices[entry] * width :]
        value = data[entry]
        for j in range(width):
            out[j] += value * row[j]


@inlined
def _scatter(matrix: Reals, width: int, indices: ReadInt32s, data: ReadReals, deltas: Reals) -> None:
    """Add the outer product of one sparse row and its `deltas` to the matrix."""
    for entry in range(len(indices)):
        _prefetch_row(matrix, width, indices, entry + _PREFETCH_DISTANCE)
        row = matrix[indices[entry] * width :]
        value = data[entry]
        for j in range(width):
            row[j] += value * deltas[j]


@compiled
def multiply(
    indptr: ReadInt64s,
    indices: ReadInt32s,
    data: ReadReals,
    offset_indices: ReadInt32s,
    offset_data: ReadReals,
    rows: Int32s,
    matrix: Reals,
    width: int,
    out: Reals,
) -> None:
    """Set `out`, a flat matrix of `width` values for each of the `rows`, to those rows' features times the matrix."""
    if len(rows) == 0:
        return
    # Every row begins as the offset's product, which waits in the last row.
    last = out[(len(rows) - 1) * width :]
    last[:width] = 0
    _gather(matrix, width, offset_indices, offset_data, last)
    for i in range(len(rows)):
        row = out[i * width :]
        for j in range(width):
            row[j] = last[j]
        start = indptr[rows[i]]
        stop = indptr[rows[i] + 1]
        _gather(matrix, width, indices[start:stop], data[start:stop], row)


@compiled
def add_float64_product(
    indptr: ReadInt64s, indices: ReadInt32s, data: Floats, rows: Int32s, matrix: ReadReals, width: int, out: Floats
) -> None:
    """Add the product of these rows, with no offset, and the matrix to `out`. It is float64 whatever the matrix is."""
    for i in range(len(rows)):
        start = indptr[rows[i]]
        stop = indptr[rows[i] + 1]
        _gather(matrix, width, indices[start:stop], data[start:stop], out[i * width :])


@compiled
def add_transposed_product(
    indptr: ReadInt64s,
    indices: ReadInt32s,
    data: ReadReals,
    offset_indices: ReadInt32s,
    offset_data: ReadReals,
    rows: Int32s,
    deltas: Reals,
    width: int,
    matrix: Reals,
) -> None:
    """Add the transpose of the rows' features times their `deltas` to the matrix. The deltas are overwritten."""
    if len(rows) == 0:
        return
    for i in range(len(rows)):
        start = indptr[rows[i]]
        stop = indptr[rows[i] + 1]
        row = deltas[i * width :]
        _scatter(matrix, width, indices[start:stop], data[start:stop], row)
        if i > 0:  # The offset needs the sum of all rows' deltas, which builds up in the first row.
            for j in range(width):
                deltas[j] += row[j]
    _scatter(matrix, width, offset_indices, offset_data, deltas)


@compiled
def _expand(
    indptr: ReadInt64s,
    indices: ReadInt32s,
    data: ReadReals,
    offset_indices: ReadInt32s,
    offset_data: ReadReals,
    rows: Int32s,
    out: RealTable,
) -> None:
    for i in range(len(rows)):
        row = out[i]
        row[:] = 0
        for entry in range(len(offset_indices)):
            row[offset_indices[entry]] = offset_data[entry]
        for entry in range(indptr[rows[i]], indptr[rows[i] + 1]):
            row[indices[entry]] += data[entry]


@kernel("entries", "inputs", workload=SPARSE_WORKLOAD)
def expand_batch(block: SparseBlock, rows: Int32s, out: RealTable) -> tuple[DenseBlock, tuple[int, int]]:
    """Return these rows of a block as a dense one on the host, whose features are the first rows of `out`.

    It counts their entries, and their features.
    """
    values = out[: len(rows)]
    _expand(*arrays_of(block), rows, values)
    return DenseBlock(0, values, block.beside[rows]), (block.count_entries(rows), values.size)


@compiled
def _pick(
    indptr: ReadInt64s,
    indices: ReadInt32s,
    data: ReadReals,
    rows: Int32s,
    new_indptr: Int64s,
    new_indices: Int32s,
    new_data: Reals,
) -> None:
    n_picked = 0
    for i in range(len(rows)):
        for entry in range(unsigned(indptr[rows[i]]), unsigned(indptr[rows[i] + 1])):
            new_indices[n_picked] = indices[entry]
            new_data[n_picked] = data[entry]
            n_picked += 1
        new_indptr[i + 1] = n_picked


@kernel("rows", "entries", workload=SPARSE_WORKLOAD)
def pick_entries(block: SparseBlock, rows: Int32s) -> tuple[SparseRows, tuple[int, int]]:
    """Return a copy of these rows of a block, without the offset. It counts the rows, and their entries."""
    values = block.values
    n_entries = block.count_entries(rows)
    arrays = np.zeros(len(rows) + 1, np.int64), np.empty(n_entries, np.int32), np.empty(n_entries, values.data.dtype)
    _pick(values.indptr, values.indices, values.data, rows, *arrays)
    return SparseRows(*arrays, values.n_columns), (len(rows), n_entries)


@compiled
def _count(indices: ReadInt32s, data: ReadReals, counts: Int64s) -> None:
    for entry in range(len(data)):
        counts[unsigned(indices[entry])] += data[entry] != 0


@kernel("entries", "columns", workload=SPARSE_WORKLOAD)
def count_by_column(rows: SparseRows) -> tuple[Array, tuple[int, int]]:
    """Return the values other than 0 that each column has, NaN too. It counts the entries, and the columns."""
    counts = np.zeros(rows.n_columns, np.int64)
    _count(rows.indices[rows.entries], rows.data[rows.entries], counts)
    return counts, (rows.n_entries, rows.n_columns)
