"""Recognise SciPy's sparse matrices and pandas' sparse columns, and convert them to compressed rows.

Neither library is imported here unless the user's data comes from it. The user's arrays are never written to.
"""

import sys
from collections.abc import Sequence
from typing import Any

import numpy as np

from bspmine.backend.arrays import Array
from bspmine.data.frames import is_pandas
from bspmine.data.tables.sparse_rows import MAX_COLUMNS, SparseRows, offsets_of
from bspmine.errors import InputError

_NUMBER_KINDS = "biuf"
"""NumPy's kinds of booleans, integers and floats."""


def is_sparse_matrix(data: object) -> bool:
    """Tell whether `data` is a sparse matrix or array of SciPy's, in any format."""
    return "scipy.sparse" in sys.modules and sys.modules["scipy.sparse"].issparse(data)


def is_sparse_frame(data: Any) -> bool:
    """Tell whether `data` is a pandas frame that has only numbers, of which some columns are sparse around 0."""
    if not is_pandas(data):
        return False
    dtypes = set(data.dtypes)
    return any(map(is_sparse_dtype, dtypes)) and all(dtype.kind in _NUMBER_KINDS for dtype in dtypes)


def is_sparse_dtype(dtype: Any) -> bool:
    """Tell whether a pandas column of this type stores only its numbers that are not 0."""
    is_sparse = isinstance(dtype, sys.modules["pandas"].SparseDtype) and dtype.kind in _NUMBER_KINDS
    return is_sparse and isinstance(dtype.fill_value, int | float | np.number | np.bool_) and dtype.fill_value == 0


def has_sparse_columns(data: Any) -> bool:
    """Tell whether `data` is a sparse matrix, or a frame that has some sparse column, whatever its others hold."""
    return is_sparse_matrix(data) or (is_pandas(data) and any(map(is_sparse_dtype, set(data.dtypes))))


def is_sparse(data: object) -> bool:
    """Tell whether `sparse_rows` converts `data`."""
    return is_sparse_matrix(data) or is_sparse_frame(data)


def sparse_rows(data: Any) -> SparseRows:
    """Return the rows of a sparse matrix or frame. As in SciPy, entries that have the same place are added up.

    A CSR matrix of floats that is in canonical form is not copied.

    >>> from scipy.sparse import coo_array
    >>> sparse_rows(coo_array(([1, 2, 4], ([0, 0, 0], [1, 0, 1])), shape=(2, 2))).dense().tolist()
    [[2.0, 5.0], [0.0, 0.0]]
    """
    if data.ndim != 2:
        raise InputError(f"cannot read a table from {data.ndim}-dimensional data; give rows and columns")
    check_width(data.shape[1])
    if is_pandas(data):
        return rows_of_columns([column for _, column in data.items()], len(data))
    if data.dtype.kind not in _NUMBER_KINDS:
        raise InputError(f"Complex data not supported: the matrix holds {data.dtype}; give real numbers")
    return _rows_of_matrix(data)


def check_width(n_columns: int, where: str = "the table") -> None:
    """Refuse a sparse table that has too many columns."""
    if n_columns > MAX_COLUMNS:
        raise InputError(
            f"{where} has {n_columns:,} columns, and the most is {MAX_COLUMNS:,}; "
            "number the columns that are used without gaps, or hash them into fewer"
        )


def _rows_of_matrix(matrix: Any) -> SparseRows:
    from scipy.sparse import csr_array

    # The new object shares the user's arrays, but not the flags in which SciPy remembers that they were once sorted.
    compressed = csr_array(matrix)
    if not compressed.has_canonical_format:
        compressed = compressed.copy()
        compressed.sum_duplicates()
    indices = compressed.indices[: compressed.nnz]
    if len(indices) and not 0 <= indices.min() <= indices.max() < matrix.shape[1]:
        raise InputError(f"the sparse matrix has an entry outside its {matrix.shape[1]:,} columns; mend its indices")

    float_type = np.float32 if matrix.dtype == np.float32 else np.float64
    return SparseRows(
        np.require(compressed.indptr, np.int64, ["C", "A"]),
        np.require(indices, np.int32, ["C", "A"]),
        np.require(compressed.data[: compressed.nnz], float_type, ["C", "A"]),
        matrix.shape[1],
    )


def rows_of_columns(columns: Sequence[Any], n_rows: int) -> SparseRows:
    """Return pandas columns of numbers as sparse rows. They are float32 if some column is, and that loses nothing."""
    from scipy.sparse import csc_array

    row_numbers, values = zip(*map(_entries_of, columns), strict=True)
    is_single = np.result_type(*{part.dtype for part in values}) == np.float32
    data = np.concatenate(values, dtype=np.float32 if is_single else np.float64)
    offsets = offsets_of(np.array([len(part) for part in values]))
    return _rows_of_matrix(csc_array((data, np.concatenate(row_numbers), offsets), shape=(n_rows, len(columns))))


def _entries_of(column: Any) -> tuple[Array, Array]:
    """Return the rows in which a pandas column is not 0, and its values there."""
    if is_sparse_dtype(column.dtype):
        return column.array.sp_index.to_int_index().indices, column.array.sp_values
    values = column.to_numpy() if isinstance(column.dtype, np.dtype) else column.to_numpy(np.float64, na_value=np.nan)
    rows = np.flatnonzero(values)
    return rows, values[rows]
