"""Serve the columns of a table that a reader has left in *matrices*, which lie row by row as a store holds them.

If the attributes are just one matrix, algorithms can go through its rows. Any other matrix is asked for column by
column, which would fetch a cache line for each value. So it is cut into *tiles* of some rows, and each tile is
transposed where it lies when it is first asked for. That takes no time in reading, and no second copy.
"""

import threading

import numpy as np

from bspmine.backend.arrays import Array
from bspmine.data.scratch import SpilledArray
from bspmine.data.tables.table import Table

TILE_BYTES = 2**24
LEAST_TILE_ROWS = 2**12
_STRIP_BYTES = 2**16
_LEAST_STRIP_ROWS = 16
"""A tile is transposed in strips of so many bytes, which the cache holds, and of at least so many rows."""

_transposing = threading.Lock()


class _Tile:
    """Some contiguous rows of a matrix."""

    def __init__(self, rows: Array) -> None:
        self._values = rows
        self._is_transposed = False

    def column(self, number: int) -> Array:
        if not self._is_transposed:
            with _transposing:
                self._transpose()
        return self._values[number]

    def _transpose(self) -> None:
        if self._is_transposed:  # Another thread came first.
            return
        rows = self._values.copy()
        columns = self._values.reshape(rows.shape[::-1])
        strip_rows = max(_LEAST_STRIP_ROWS, _STRIP_BYTES // rows[0].nbytes)
        for first in range(0, len(rows), strip_rows):
            columns[:, first : first + strip_rows] = rows[first : first + strip_rows].T
        self._values = columns
        self._is_transposed = True


class _TiledColumn:
    """Stands for the list of a column's chunks. Each of its `parts` is a chunk, or a tile and a column of that."""

    def __init__(self) -> None:
        self.parts: list[Array | SpilledArray | tuple[_Tile, int]] = []

    def __getitem__(self, number: int) -> Array | SpilledArray:
        part = self.parts[number]
        if isinstance(part, np.ndarray | SpilledArray):
            return part
        tile, column = part
        return tile.column(column)


def arrange(table: Table) -> None:
    """Give a table that was just read the quickest access to its matrices. No other views of them may be in use."""
    matrix = _only_matrix(table)
    if matrix is None:
        _cut_into_tiles(table)
        return
    for values in table.values[: len(table.attributes)]:
        values.matrix = matrix


def _place_in_matrix(chunk: Array | SpilledArray) -> tuple[Array, int] | None:
    """Return the matrix of which a chunk is a whole column, and the number of that column."""
    if not isinstance(chunk, np.ndarray) or not isinstance(chunk.base, np.ndarray):
        return None
    matrix = chunk.base
    if matrix.ndim != 2 or (len(matrix), matrix.strides[0]) != (len(chunk), chunk.strides[0]):
        return None
    if not matrix.flags.c_contiguous or matrix.shape[1] == 1:
        return None
    return matrix, (chunk.ctypes.data - matrix.ctypes.data) // matrix.itemsize


def _only_matrix(table: Table) -> Array | None:
    """Return the matrix whose columns are just the attributes, if it has all ranks' rows."""
    attributes = table.values[: len(table.attributes)]
    if not table.is_whole or len(attributes[0].first_rows) != 1:
        return None
    matrix = None
    for number, values in enumerate(attributes):
        place = _place_in_matrix(values.chunks[0])
        if place is None or place[1] != number or (matrix is not None and place[0] is not matrix):
            return None
        matrix = place[0]
    return matrix if matrix is not None and matrix.shape[1] == len(attributes) else None


def _cut_into_tiles(table: Table) -> None:
    tiles: dict[int, dict[int, _Tile]] = {}  # By the id of their matrix, which they keep alive, and by their first row.
    for values in table.values:
        first_rows = []
        column = _TiledColumn()
        for number, first_row in enumerate(values.first_rows):
            place = _place_in_matrix(values.chunks[number])
            if place is None:
                first_rows.append(first_row)
                column.parts.append(values.chunks[number])
                continue
            matrix, column_in_matrix = place
            if id(matrix) not in tiles:
                tiles[id(matrix)] = _tiles_of(matrix)
            for first, tile in tiles[id(matrix)].items():
                first_rows.append(first_row + first)
                column.parts.append((tile, column_in_matrix))
        values.first_rows = first_rows
        values.chunks = column  # type: ignore[assignment]


def _tiles_of(matrix: Array) -> dict[int, _Tile]:
    n_rows = max(LEAST_TILE_ROWS, TILE_BYTES // matrix[0].nbytes)
    return {first: _Tile(matrix[first : first + n_rows]) for first in range(0, len(matrix), n_rows)}
