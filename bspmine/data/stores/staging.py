"""Keep the chunks of a store within a memory limit.

A *slab* is a row of chunks: all chunks that have the same rows. Under a limit, rows are read in *batches* that may be
far shorter than a slab. So that a chunk is not decoded anew for each batch, its slab is *staged* in a scratch file.
"""

from collections.abc import Iterable

import numpy as np

from bspmine.backend.arrays import Array
from bspmine.data.scratch import Scratch, SpilledArray, read_scratch, write_scratch
from bspmine.data.stores.arrays import Check, Store, StoredArray
from bspmine.errors import InputError
from bspmine.runtime.memory_budget import MemoryBudget
from costmodel.words import size

CHUNK_COPIES = 4
"""While a chunk is read it is held so many times: as it is stored, decoded, unshuffled and copied out."""
_CHUNK_SHARE = 0.75
"""Those copies may take so much of the budget."""
_MOST_DECODINGS = 2
"""A slab is staged if it has more batches than this."""


def fits(array: StoredArray, budget: MemoryBudget) -> bool:
    """Tell whether one chunk of an array can be read within the budget."""
    return CHUNK_COPIES * array.chunk_bytes <= _CHUNK_SHARE * budget.bytes


def decoding_bytes(arrays: Iterable[StoredArray]) -> int:
    """Estimate the most that decoding the chunks of these arrays holds beside the table."""
    return CHUNK_COPIES * max((array.chunk_bytes for array in arrays if array.reads_whole_chunks), default=0)


def check_chunks_fit(path: str, arrays: Iterable[StoredArray], budget: MemoryBudget) -> None:
    """Refuse a limit that is too small for a chunk which cannot be read in parts."""
    for array in arrays:
        if budget.limit and array.reads_whole_chunks and not fits(array, budget):
            lacking = CHUNK_COPIES * array.chunk_bytes / _CHUNK_SHARE - budget.bytes
            raise InputError(
                f"{path}: {array.path} has chunks of {size(array.chunk_bytes)}, each of which is decoded as a whole; "
                f"give --memory {size(int(lacking) + 1)} more, or save it in smaller chunks"
            )


def needs_staging(array: StoredArray, batch_rows: int, n_rows: int, budget: MemoryBudget) -> bool:
    """Tell whether to stage an array of which a rank reads `n_rows`. Strings of any length cannot be staged."""
    is_long = min(array.chunk_rows, n_rows) > _MOST_DECODINGS * batch_rows
    return bool(budget.limit) and is_long and not array.dtype.hasobject and fits(array, budget)


class StagedArray:
    """Reads some `rows` of an array in rising order, through a space in a scratch file that holds one slab."""

    def __init__(self, store: Store, array: StoredArray, rows: range, scratch: Scratch) -> None:
        assert array.chunks
        self._store = store
        self._array = array
        self._rows = rows
        self._slab = range(0)
        width = array.row_shape[0] if array.row_shape else 1
        chunk_width = array.chunks[1] if array.row_shape else 1
        n_rows = min(array.chunk_rows, len(rows))
        self._spaces: list[tuple[range, SpilledArray]] = []
        for first in range(0, width, chunk_width):
            columns = range(first, min(first + chunk_width, width))
            self._spaces.append((columns, scratch.reserve(n_rows * len(columns) * array.dtype.itemsize, np.uint8)))

    def read_into(self, corner: tuple[int, ...], out: Array, check: Check | None = None) -> bool:
        """Do as a `ReadInto` does, for whole rows."""
        unfilled = out.reshape(len(out), -1)
        row = corner[0]
        while len(unfilled):
            if row not in self._slab:
                self._stage(row)
            n_rows = min(len(unfilled), self._slab.stop - row)
            for columns, space in self._spaces:
                row_bytes = len(columns) * out.itemsize
                start = (row - self._slab.start) * row_bytes
                values = read_scratch(space.part(start, start + n_rows * row_bytes)).view(out.dtype)
                unfilled[:n_rows, columns.start : columns.stop] = values.reshape(n_rows, -1)
            unfilled = unfilled[n_rows:]
            row += n_rows
        return check is not None and check(out.reshape(-1))

    def _stage(self, row: int) -> None:
        """Decode the rest of the slab that has this row, one chunk at a time."""
        array = self._array
        self._slab = range(row, min(self._rows.stop, row - row % array.chunk_rows + array.chunk_rows))
        n_axes = 1 + len(array.row_shape)
        read_into = self._store.reader(array)
        for columns, space in self._spaces:
            values = np.empty((len(self._slab), len(columns))[:n_axes], array.dtype)
            read_into(array.corner(row, columns.start), values)
            write_scratch(space, values.reshape(-1).view(np.uint8))
