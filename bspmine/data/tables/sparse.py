"""Tables whose attributes are mostly zero, and are held as compressed rows.

A family that can work on such rows takes `Table.sparse`. Any other reads the table as usual, and what it asks for is
expanded then: `Table.chunks` from the rows, and a column's values from a transposed copy of the entries.
"""

import threading
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from bspmine.backend.arrays import Array
from bspmine.data.tables.schema import numbered
from bspmine.data.tables.sparse_rows import SparseRows
from bspmine.data.tables.table import Column, ColumnValues, Table

_FEW_ENTRIES = 2**10
"""Rows that have up to so many entries are searched for a column's values, which needs no transposed copy."""
_TRANSPOSING = threading.Lock()
"""Ranks that are threads share a table, and so they share its transposed copy."""


class _Transpose:
    """The entries of some rows, ordered by column. They are copied when the first column is asked for."""

    def __init__(self, rows: SparseRows) -> None:
        self._rows = rows
        self._by_column: Any = None

    def column(self, index: int, start: int, stop: int) -> Array:
        """Return one column's values in the rows from `start` up to `stop`."""
        if self._by_column is None:
            rows = self._rows.between(start, stop)
            if rows.n_entries <= _FEW_ENTRIES:
                return rows.column(index)
            self._transpose()

        by_column = self._by_column
        first = start - self._rows.first_row
        end = min(stop - self._rows.first_row, len(self._rows))
        entries = slice(by_column.indptr[index], by_column.indptr[index + 1])
        entry_rows = by_column.indices[entries]
        low, high = entry_rows.searchsorted(np.array([first, end], entry_rows.dtype))
        values = np.zeros(end - first, by_column.dtype)
        values[entry_rows[low:high] - first] = by_column.data[entries][low:high]
        return values

    def _transpose(self) -> None:
        with _TRANSPOSING:
            if self._by_column is None:
                self._by_column = self._rows.to_scipy().tocsc()


class SparseColumn(ColumnValues):
    """The column `index` of the rows `sparse`. It has no chunks, so that a million of them cost little."""

    def __init__(self, rows: SparseRows, index: int, transpose: _Transpose) -> None:
        self.sparse = rows
        self.index = index
        self._transpose = transpose

    def between(self, start: int, stop: int) -> Array:
        if stop <= start:
            return np.empty(0)
        return self._transpose.column(self.index, start, stop)


def sparse_values(rows: SparseRows) -> list[ColumnValues]:
    """Return the values of each column of the rows."""
    transpose = _Transpose(rows)
    return [SparseColumn(rows, index, transpose) for index in range(rows.n_columns)]


def sparse_table(rows: SparseRows, bounds: list[int], names: list[str] | None = None) -> Table:
    """Return a table of which rank r holds the rows `bounds[r]:bounds[r + 1]`. With one such range it is whole.

    >>> rows = SparseRows(np.array([0, 1, 2]), np.array([2, 0], np.int32), np.array([5.0, 7.0]), n_columns=3)
    >>> sparse_table(rows, [0, 2]).values[2].between(0, 2).tolist()
    [5.0, 0.0]
    """
    names = names or numbered(rows.n_columns)
    columns = [Column(name, position) for position, name in enumerate(names)]
    table = Table(columns, sparse_values(rows), bounds, has_target=False, names=names, is_whole=len(bounds) == 2)
    table.is_float32 = rows.data.dtype == np.float32
    return table


def with_rows(table: Table, rows: Array, bounds: Sequence[int], first_row: int = 0) -> Table:
    """Return a table of copies of some rows that this rank holds. Sparse attributes stay sparse.

    `rows` are their numbers, in any order. In the new table, which has these `bounds`, they count from `first_row` on.
    """
    values = [] if table.sparse is None else sparse_values(table.sparse.take(rows, first_row))
    start = int(rows.min()) if len(rows) else 0
    stop = int(rows.max()) + 1 if len(rows) else 0
    for original in table.values[len(values) :]:
        column = ColumnValues()
        column.add(first_row, original.between(start, stop)[rows - start] if len(rows) else np.empty(0))
        values.append(column)
    return replace(table, values=values, bounds=list(bounds), held_out=None)
