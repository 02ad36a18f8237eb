"""Tables whose attributes are mostly zero, and are held as compressed rows.

A family that can work on such rows takes `Table.sparse`. Any other reads the table's columns as usual, and each range
of rows is expanded when it is asked for.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np

from bspmine.backend.arrays import Array
from bspmine.data.tables.schema import numbered
from bspmine.data.tables.table import Column, ColumnValues, Table


@dataclass(frozen=True)
class SparseRows:
    """Consecutive rows from `first_row` on, as in SciPy's CSR format. An absent value is 0, and NaN is missing.

    Attributes
    ----------
    indptr
        int64, of shape (rows + 1,). Row i has the entries from `indptr[i]` up to `indptr[i + 1]`. The first number
        need not be 0, so that a range of the rows is a view.
    indices
        Each entry's column, as int32. They rise within a row.
    data
        Each entry's value, as float32 or float64.
    """

    indptr: Array
    indices: Array
    data: Array
    n_columns: int
    first_row: int = 0

    def __len__(self) -> int:
        return len(self.indptr) - 1

    @property
    def n_entries(self) -> int:
        return int(self.indptr[-1] - self.indptr[0])

    def between(self, start: int, stop: int) -> Self:
        """Return a view of the rows from `start` up to `stop`, which count among all ranks' rows."""
        indptr = self.indptr[start - self.first_row : stop - self.first_row + 1]
        return type(self)(indptr, self.indices, self.data, self.n_columns, start)

    def column(self, index: int) -> Array:
        """Return all values of one column."""
        first, end = self.indptr[0], self.indptr[-1]
        entries = first + np.flatnonzero(self.indices[first:end] == index)
        values = np.zeros(len(self), self.data.dtype)
        values[np.searchsorted(self.indptr, entries, side="right") - 1] = self.data[entries]
        return values


class SparseColumn(ColumnValues):
    """One column of sparse rows."""

    def __init__(self, rows: SparseRows, index: int) -> None:
        super().__init__()
        self._rows = rows
        self._index = index

    def between(self, start: int, stop: int) -> Array:
        return self._rows.between(start, stop).column(self._index)


def sparse_table(rows: SparseRows, bounds: list[int], names: list[str] | None = None) -> Table:
    """Return a table of which rank r holds the rows `bounds[r]:bounds[r + 1]`. With one such range it is whole.

    >>> rows = SparseRows(np.array([0, 1, 2]), np.array([2, 0], np.int32), np.array([5.0, 7.0]), n_columns=3)
    >>> sparse_table(rows, [0, 2]).values[2].between(0, 2).tolist()
    [5.0, 0.0]
    """
    names = names or numbered(rows.n_columns)
    columns = [Column(name, position) for position, name in enumerate(names)]
    values: list[ColumnValues] = [SparseColumn(rows, index) for index in range(rows.n_columns)]
    table = Table(columns, values, bounds, has_target=False, names=names, is_whole=len(bounds) == 2, sparse=rows)
    table.is_float32 = rows.data.dtype == np.float32
    return table
