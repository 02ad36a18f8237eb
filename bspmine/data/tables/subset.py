"""Make a table of some of another table's rows, such as those that are not held out, without copying their values."""

from collections.abc import Callable
from dataclasses import replace
from itertools import accumulate

import numpy as np

from bspmine.backend.arrays import Array
from bspmine.data.tables.memory import from_numbers
from bspmine.data.tables.sparse import sparse_values
from bspmine.data.tables.table import CHUNK_ROWS, ColumnValues, Table, ValueStore
from bspmine.runtime.world import World

_MAX_RANGE_ROWS = 4 * CHUNK_ROWS
"""The most rows of the original that are read at once to pick the kept rows from."""
_ROW_NUMBERS_DIVISOR = 4
"""The numbers of the kept rows may take the memory of a table's values divided by this."""


class _KeptValues(ColumnValues):
    """A view of a column, whose row `first_row + i` is the row of the `original` with the i-th of the `row_numbers`."""

    def __init__(self, original: ColumnValues, first_row: int, row_numbers: ColumnValues) -> None:
        super().__init__()
        self._original = original
        self._first_row = first_row
        self._row_numbers = row_numbers

    def between(self, start: int, stop: int) -> Array:
        rows = self._row_numbers.between(start - self._first_row, stop - self._first_row)
        if not len(rows):
            return np.empty(0)
        return self._read(rows)

    def _read(self, rows: Array) -> Array:
        """Read these rising rows of the original, which may be few and far apart."""
        first = int(rows[0])
        last = int(rows[-1])
        if last - first < _MAX_RANGE_ROWS:
            return self._original.between(first, last + 1)[rows - first]
        return np.concatenate([self._read(half) for half in np.array_split(rows, 2)])


def only(world: World, table: Table, keep: Callable[[int, int], Array]) -> Table:
    """Return the table of the kept rows, numbered anew. All ranks call this together, in one superstep, "kept rows".

    `keep(start, stop)` returns a flag for each of the rows from `start` up to `stop`.
    """
    shard = table.local_range(world.rank)
    start, stop = (0, table.rows) if table.is_whole else shard
    store = ValueStore(replace(world.budget, bytes=world.budget.bytes // _ROW_NUMBERS_DIVISOR))
    row_numbers = ColumnValues()
    n_kept = 0
    n_kept_in_shard = np.zeros(1, np.int64)
    for first in range(start, stop, CHUNK_ROWS):
        is_kept = keep(first, min(stop, first + CHUNK_ROWS))
        rows = (first + np.flatnonzero(is_kept)).astype(np.int32)
        if len(rows):
            row_numbers.add(n_kept, store.keep(rows))
        n_kept += len(rows)
        n_kept_in_shard += np.diff(np.searchsorted(rows, shard))

    sizes = world.allgather(n_kept_in_shard, label="kept rows")
    bounds = list(accumulate(sizes.tolist(), initial=0))
    first_row = 0 if table.is_whole else bounds[world.rank]
    values: list[ColumnValues] = []
    if table.sparse is not None:  # The kept entries are copied, so that they are still sparse rows.
        values = sparse_values(table.sparse.take(row_numbers.between(0, n_kept), first_row))
    values += [_KeptValues(original, first_row, row_numbers) for original in table.values[len(values) :]]

    def kept_rows_of(array: Array) -> Array:
        return array[row_numbers.between(0, n_kept) - start] if n_kept else array[:0]

    matrix = table.matrix
    if matrix is not None:  # The kept rows are copied after all, so that they are still one matrix.
        values[: matrix.shape[1]] = from_numbers(kept_rows_of(matrix)).values
    weights = None if table.weights is None else kept_rows_of(table.weights)
    return replace(table, values=values, bounds=bounds, weights=weights, held_out=None)
