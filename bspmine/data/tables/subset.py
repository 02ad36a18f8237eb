"""Some of a table's rows, as a table."""

from collections.abc import Callable
from dataclasses import replace
from itertools import accumulate

import numpy as np

from bspmine.data.tables.memory import from_numbers
from bspmine.data.tables.table import CHUNK_ROWS, Table, Values
from bspmine.device.arrays import Array
from bspmine.runtime.world import World


class _Chosen(Values):
    """Row `first` + i is row `rows[i]` of all."""

    def __init__(self, values: Values, first: int, rows: Array) -> None:
        super().__init__()
        self._all, self._first, self._rows = values, first, rows

    def between(self, start: int, stop: int) -> Array:
        if not len(rows := self._rows[start - self._first : stop - self._first]):
            return np.empty(0)
        return self._all.between(int(rows[0]), int(rows[-1]) + 1)[rows - rows[0]]


def only(world: World, table: Table, keep: Callable[[int, int], Array]) -> Table:
    """The rows for which `keep(start, stop)` is true, numbered anew. One superstep, "kept rows"."""
    own = table.own(world.rank)
    start, stop = (0, table.rows) if table.is_whole else own
    pieces = (
        (first + np.flatnonzero(keep(first, min(stop, first + CHUNK_ROWS)))).astype(np.int32)
        for first in range(start, stop, CHUNK_ROWS)
    )
    rows = np.concatenate([np.empty(0, np.int32), *pieces])
    sizes = world.allgather(np.diff(np.searchsorted(rows, own)), label="kept rows")
    bounds = list(accumulate(sizes.tolist(), initial=0))
    values: list[Values] = [_Chosen(each, 0 if table.is_whole else bounds[world.rank], rows) for each in table.values]
    if (matrix := table.matrix) is not None:
        values[: matrix.shape[1]] = from_numbers(matrix[rows]).values
    return replace(table, values=values, bounds=bounds, weights=None if table.weights is None else table.weights[rows])
