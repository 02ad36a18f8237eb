"""Rows that are mostly zero, held as compressed rows. An *entry* is a value that is stored, with its column."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from numpy.typing import DTypeLike

from bspmine.backend.arrays import Array

MAX_COLUMNS = 2**24
"""The most columns of a sparse table. Each has a name and a few numbers on every rank, even if it has no entry."""
_BLOCK_ENTRIES = 2**18
"""So many entries are copied at a time, which keeps the arrays of their positions small."""
_INT32_MAX = 2**31 - 1


@dataclass(frozen=True, eq=False)
class SparseRows:
    """Consecutive rows from `first_row` on, as in SciPy's CSR format. An absent value is 0, and NaN is missing.

    The arrays are contiguous. They may be read-only, and may be a user's own, so they must not be written to.

    Attributes
    ----------
    indptr
        int64, of shape (rows + 1,). Row i has the entries from `indptr[i]` up to `indptr[i + 1]`. The first number
        need not be 0, so that a range of the rows is a view.
    indices
        Each entry's column, as int32. They rise within a row.
    data
        Each entry's value, as float32 or float64.

    Examples
    --------
    >>> rows = SparseRows(np.array([0, 1, 2]), np.array([2, 0], np.int32), np.array([5.0, 7.0]), n_columns=3)
    >>> rows.take(np.array([1, 1, 0])).dense().tolist()
    [[7.0, 0.0, 0.0], [7.0, 0.0, 0.0], [0.0, 0.0, 5.0]]
    """

    indptr: Array
    indices: Array
    data: Array
    n_columns: int
    first_row: int = 0

    @classmethod
    def of_dense(cls, values: Array) -> Self:
        """Return the rows of a float array of shape (rows, columns)."""
        rows, columns = np.nonzero(values)
        indptr = offsets_of(np.bincount(rows, minlength=len(values)))
        return cls(indptr, columns.astype(np.int32), values[rows, columns], values.shape[1])

    @classmethod
    def joined(cls, parts: Sequence[Self], first_row: int = 0) -> Self:
        """Return a copy of the rows of one or more parts, in their order."""
        lengths = np.concatenate([part.lengths for part in parts])
        indices = np.concatenate([part.indices[part.entries] for part in parts])
        data = np.concatenate([part.data[part.entries] for part in parts])
        return cls(offsets_of(lengths), indices, data, parts[0].n_columns, first_row)

    def __len__(self) -> int:
        return len(self.indptr) - 1

    @property
    def entries(self) -> slice:
        """The part of `indices` and `data` that belongs to these rows."""
        return slice(int(self.indptr[0]), int(self.indptr[-1]))

    @property
    def n_entries(self) -> int:
        return int(self.indptr[-1] - self.indptr[0])

    @property
    def lengths(self) -> Array:
        """The number of entries in each row."""
        return np.diff(self.indptr)

    @property
    def nbytes(self) -> int:
        """The bytes of these rows and their entries."""
        return self.indptr.nbytes + self.n_entries * (self.indices.itemsize + self.data.itemsize)

    def between(self, start: int, stop: int) -> Self:
        """Return a view of the rows from `start` up to `stop`, which count among all ranks' rows."""
        indptr = self.indptr[start - self.first_row : stop - self.first_row + 1]
        return type(self)(indptr, self.indices, self.data, self.n_columns, start)

    def blocks(self, n_entries: int = _BLOCK_ENTRIES) -> list[Self]:
        """Return views of consecutive ranges of the rows, which have about so many entries each."""
        cuts = np.searchsorted(self.indptr, np.arange(self.entries.start, self.entries.stop, n_entries))
        bounds = (self.first_row + np.unique(np.concatenate([[0], cuts, [len(self)]]))).tolist()
        return [self.between(bounds[number], bounds[number + 1]) for number in range(len(bounds) - 1)]

    def take(self, rows: Array, first_row: int = 0) -> Self:
        """Return a copy of the rows with these numbers, which count among all ranks' rows. They may repeat."""
        local_rows = np.asarray(rows, np.int64) - self.first_row
        starts = self.indptr[local_rows]
        indptr = offsets_of(self.indptr[local_rows + 1] - starts)
        indices = np.empty(indptr[-1], np.int32)
        data = np.empty(indptr[-1], self.data.dtype)
        taken = type(self)(indptr, indices, data, self.n_columns)
        for block in taken.blocks():
            distances = starts[block.first_row : block.first_row + len(block)] - block.indptr[:-1]
            sources = np.repeat(distances, block.lengths) + np.arange(block.entries.start, block.entries.stop)
            indices[block.entries] = self.indices[sources]
            data[block.entries] = self.data[sources]
        return replace(taken, first_row=first_row)

    def with_columns(self, columns: Sequence[int] | Array) -> Self:
        """Return a copy that has only the columns with these indices, which are distinct, in their order."""
        places = np.full(self.n_columns, -1, np.int32)
        places[np.asarray(columns, np.intp)] = np.arange(len(columns))
        return self.renumbered(places, len(columns))

    def renumbered(self, places: Array, n_columns: int) -> Self:
        """Return a copy in which column j has become column `places[j]`, or is left out if that is negative."""
        indices = places.astype(np.int32, copy=False)[self.indices[self.entries]]
        is_kept = indices >= 0
        dropped = np.flatnonzero(~is_kept)
        indptr = self.indptr - self.indptr[0]
        indptr -= np.searchsorted(dropped, indptr)
        indices = indices[is_kept]
        data = self.data[self.entries][is_kept]
        if (np.diff(places[places >= 0]) < 0).any():
            order = np.lexsort((indices, np.repeat(np.arange(len(self)), np.diff(indptr))))
            indices = indices[order]
            data = data[order]
        return type(self)(indptr, indices, data, n_columns, self.first_row)

    def entry_rows(self) -> Array:
        """Return the row of each entry, counted from the first of these rows."""
        return np.repeat(np.arange(len(self)), self.lengths)

    def dense(self, dtype: DTypeLike | None = None) -> Array:
        """Return all values, with shape (rows, columns). They have the entries' type, unless another is given."""
        values = np.zeros((len(self), self.n_columns), dtype or self.data.dtype)
        values[self.entry_rows(), self.indices[self.entries]] = self.data[self.entries]
        return values

    def dense_columns(self, places: Array, n_places: int) -> Array:
        """Return float64 of shape (n_places, rows), which has column j at `places[j]` unless that is −1, and else 0."""
        values = np.zeros((n_places, len(self)))
        entry_places = places[self.indices[self.entries]]
        is_wanted = entry_places >= 0
        values[entry_places[is_wanted], self.entry_rows()[is_wanted]] = self.data[self.entries][is_wanted]
        return values

    def column(self, index: int) -> Array:
        """Return all values of one column. It looks at every entry."""
        entries = self.entries.start + np.flatnonzero(self.indices[self.entries] == index)
        values = np.zeros(len(self), self.data.dtype)
        values[np.searchsorted(self.indptr, entries, side="right") - 1] = self.data[entries]
        return values

    def to_scipy(self) -> Any:
        """Return a `scipy.sparse.csr_array` that shares the entries."""
        from scipy.sparse import csr_array

        # SciPy gives both arrays of indices one type. The narrow one spares a copy of the entries' columns.
        index_type = np.int32 if self.n_entries <= _INT32_MAX else np.int64
        indptr = (self.indptr - self.indptr[0]).astype(index_type)
        arrays = self.data[self.entries], self.indices[self.entries], indptr
        return csr_array(arrays, shape=(len(self), self.n_columns))


def offsets_of(lengths: Array) -> Array:
    """Return where each of some consecutive parts begins, and then where the last one ends, as int64.

    >>> offsets_of(np.array([2, 0, 3])).tolist()
    [0, 2, 2, 5]
    """
    offsets = np.zeros(len(lengths) + 1, np.int64)
    np.cumsum(lengths, out=offsets[1:])
    return offsets
