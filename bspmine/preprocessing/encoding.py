"""The kernel that turns rows of a table into dense features: it fills in, standardises and one-hot encodes them.

A table holds a category as its code, which counts from 0, and a missing value as NaN. `features.Features` decides how
each attribute is encoded, and states that here as an `EncodingPlan`.
"""

from typing import Annotated, NamedTuple

import numpy as np

from bspmine.backend.arrays import Array, Flags, FloatTable, Int64s, RealTable
from bspmine.backend.jit import compiled, unsigned
from bspmine.backend.kernel import kernel
from bspmine.data.tables.sparse_rows import SparseRows
from bspmine.data.tables.table import Table
from bspmine.preprocessing import WORKLOAD

NUMERIC = -1
"""It stands for the number of categories of an attribute that holds numbers."""
NO_CATEGORY = -1.0
"""The code of a value that sets none of its attribute's features."""

# Values pass through a float64 buffer that is small enough for the cache.
_MATRIX_CHUNK_VALUES = 2**14
_COLUMN_CHUNK_ROWS = 2**13
_COLUMNS_AT_ONCE = 8
_TILE_ROWS = 32
_LINE_VALUES = 8

_StridedTable = Annotated[Array, "float64[:, :]"]


class EncodingPlan(NamedTuple):
    """How each attribute is encoded.

    Attributes
    ----------
    offsets : int64, shape (n_attributes + 1,)
        Each attribute's first feature, and then the number of features.
    n_categories : int64, shape (n_attributes,)
        The number of categories that the model knows, or `NUMERIC`.
    transforms : float64, shape (n_attributes, 3)
        The number or code that stands in for a missing value; and a number's shift and factor.
    is_seen : bool, shape (n_features,)
        It is False for a category that no training row had. Such a feature stays 0.
    """

    offsets: Array
    n_categories: Array
    transforms: Array
    is_seen: Array


@compiled
def _encode(
    values: _StridedTable, offsets: Int64s, n_categories: Int64s, transforms: FloatTable, is_seen: Flags, out: RealTable
) -> None:
    """Encode some attributes into `out`, whose one-hot features are 0 so far. A tile of `out` stays in the cache."""
    for first in range(0, len(values), _TILE_ROWS):
        rows = range(unsigned(first), unsigned(min(first + _TILE_ROWS, len(values))))
        for attribute in range(values.shape[1]):
            offset = offsets[attribute]
            n_known = n_categories[attribute]
            fill_value = transforms[attribute, 0]
            shift = transforms[attribute, 1]
            factor = transforms[attribute, 2]
            if n_known == NUMERIC:
                for row in rows:
                    value = values[row, attribute]
                    is_present = value == value
                    out[row, unsigned(offset)] = ((value if is_present else fill_value) - shift) * factor
                continue
            for row in rows:
                code = values[row, attribute]
                if not code < n_known:
                    is_missing = code != code
                    code = fill_value if is_missing else NO_CATEGORY
                if code >= 0:
                    feature = unsigned(offset + int(code))
                    out[row, feature] = is_seen[feature]


def _encode_matrix(plan: EncodingPlan, matrix: Array, start: int, out: Array, has_categories: bool) -> None:
    """Encode attributes that lie in one matrix, row by row."""
    n_attributes = len(plan.n_categories)
    chunk_rows = max(1, _MATRIX_CHUNK_VALUES // n_attributes)
    buffer = np.empty((chunk_rows, n_attributes))
    for first in range(0, len(out), chunk_rows):
        chunk = out[first : first + chunk_rows]
        if has_categories:
            chunk.fill(0)
        values = buffer[: len(chunk)]
        values[:] = matrix[start + first : start + first + len(chunk)]
        _encode(values, *plan, chunk)


def _encode_columns(plan: EncodingPlan, table: Table, start: int, out: Array, has_categories: bool) -> None:
    """Encode attributes that lie column by column, a few columns at a time."""
    offsets, n_categories, transforms, is_seen = plan
    n_attributes = len(n_categories)
    # An odd number of cache lines keeps the values of one row from competing for one set of the cache.
    buffer_rows = min(_COLUMN_CHUNK_ROWS, len(out)) | _LINE_VALUES
    buffer = np.empty((min(_COLUMNS_AT_ONCE, n_attributes), buffer_rows)).T
    for first in range(0, len(out), _COLUMN_CHUNK_ROWS):
        chunk = out[first : first + _COLUMN_CHUNK_ROWS]
        if has_categories:
            chunk.fill(0)
        for left in range(0, n_attributes, _COLUMNS_AT_ONCE):
            values = buffer[: len(chunk), : n_attributes - left]
            for attribute, column in enumerate(values.T, left):
                column[:] = table.values[attribute].between(start + first, start + first + len(chunk))
            _encode(values, offsets[left:], n_categories[left:], transforms[left:], is_seen, chunk)


def _encode_sparse(plan: EncodingPlan, rows: SparseRows, out: Array) -> None:
    """Expand sparse rows of numbers. Each row begins as the features of a row of zeros, and then takes its entries."""
    fill_values, shifts, factors = plan.transforms.T
    out[:] = ((0 - shifts) * factors).astype(out.dtype)
    for block in rows.blocks():
        columns = block.indices[block.entries]
        values = block.data[block.entries]
        values = np.where(np.isnan(values), fill_values[columns], values)
        first = block.first_row - rows.first_row
        with np.errstate(over="ignore"):
            out[first + block.entry_rows(), columns] = (values - shifts[columns]) * factors[columns]


@kernel("in_rows", "in_columns", "categories", "features", workload=WORKLOAD)
def encode_rows(plan: EncodingPlan, table: Table, start: int, out: Array) -> tuple[None, tuple[int, int, int, int]]:
    """Fill `out`, of float32 or float64 and shape (n_rows, n_features), from the table's rows from `start` on.

    The units are the numbers that are read from a matrix of rows, the numbers that are read column by column, the
    categories that are read, and the features that are written. A sparse entry counts as a number of a column.
    """
    n_categorical = int(np.count_nonzero(plan.n_categories != NUMERIC))
    if table.sparse is not None and not n_categorical:
        rows = table.sparse.between(start, start + len(out))
        _encode_sparse(plan, rows, out)
        return None, (0, rows.n_entries, 0, out.size)

    # Arrays from a pickle may be read-only, which the compiled code does not accept.
    plan = EncodingPlan(*map(np.array, plan))
    numbers_read = len(out) * (len(plan.n_categories) - n_categorical)
    categories_read = len(out) * n_categorical
    matrix = table.matrix
    if matrix is None:
        _encode_columns(plan, table, start, out, n_categorical > 0)
        return None, (0, numbers_read, categories_read, out.size)
    _encode_matrix(plan, matrix, start, out, n_categorical > 0)
    return None, (numbers_read, 0, categories_read, out.size)
