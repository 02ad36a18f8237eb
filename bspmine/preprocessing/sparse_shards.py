"""Encode a sparse table's rows without expanding them, and bring them to the ranks that want them.

Centring a column would give every row an entry in it. So a row's features are its own entries plus an *offset*, which
is one more sparse row that all rows share. Such rows are always in host memory.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np

from bspmine.backend.arrays import Array
from bspmine.data.tables.sparse_rows import SparseRows, offsets_of
from bspmine.data.tables.table import Table
from bspmine.errors import InputError
from bspmine.preprocessing.features import Features
from bspmine.preprocessing.rows import RowRange
from bspmine.preprocessing.sharding import ExtraColumns
from bspmine.runtime import World
from bspmine.runtime.memory_budget import MemoryBudget

INDEX_BYTES = 4
POINTER_BYTES = 8


class SparseBlock(NamedTuple):
    """Rows of features, which count from 0.

    Attributes
    ----------
    values
        Each row's own entries.
    beside : shape (n_rows, n_extra)
        The rows' extra columns, such as their targets.
    offset
        One row, which is added to each of the others. Its arrays hold nothing else.
    """

    values: SparseRows
    beside: Array
    offset: SparseRows

    def count_entries(self, rows: Array) -> int:
        """Return the entries of the rows with these indices."""
        indptr = self.values.indptr
        return int((indptr[rows + 1] - indptr[rows]).sum())


@dataclass(frozen=True)
class SparseShard:
    """The global rows from `start` on, which are all `resident` in one block."""

    world: World
    start: int
    resident: SparseBlock

    @property
    def width(self) -> int:
        """The number of features."""
        return self.resident.values.n_columns


def offset_row(offset: Array) -> SparseRows:
    """Return a dense offset as one sparse row."""
    return SparseRows.of_dense(offset[np.newaxis])


def shard_bytes(n_rows: Any, n_entries: Any, itemsize: int) -> Any:
    """Return the bytes of so many rows, each with one extra column. The counts may be symbols."""
    return n_rows * (POINTER_BYTES + itemsize) + n_entries * (INDEX_BYTES + itemsize)


def shortage_message(budget: MemoryBudget) -> str:
    """Return the message that refuses sparse rows which do not fit on a rank."""
    return (
        f"the sparse rows to learn from must stay in memory, and with their encoded copy they are too many for "
        f"{budget}; give more memory, or more ranks unless the strategy is restarts"
    )


def sparse_shard(
    world: World,
    table: Table,
    features: Features,
    row_ranges: Sequence[RowRange] | Array | None,
    extra_columns: ExtraColumns,
    bound: float | None,
    allowance: float,
) -> SparseShard:
    """Return this rank's rows as sparse features. All ranks call it together, with the arguments of `dense_rows`.

    The rows are refused if encoding and moving them takes more bytes than the `allowance`.
    """
    start, stop = table.local_range(world.rank) if row_ranges is None else map(int, row_ranges[world.rank])
    must_move = row_ranges is not None and not table.is_whole
    held = table.local_range(world.rank) if must_move else (start, stop)

    offset = features.sparse_offset.astype(features.dtype)
    values = features.encode_sparse(table, *held)
    if bound is not None:
        values = _without_outliers(values, offset, bound)
    extra = extra_columns(*held).astype(features.dtype)

    # The encoded rows share the table's column numbers, so only rows that move have those once more.
    itemsize = features.dtype.itemsize
    needed_bytes = shard_bytes(len(values), values.n_entries, itemsize) - INDEX_BYTES * values.n_entries
    if must_move:
        outgoing = _Outgoing(values, np.asarray(row_ranges))
        entries_by_source, _ = world.alltoall(outgoing.entry_counts, [1] * world.size, label="entry counts")
        needed_bytes += shard_bytes(stop - start, int(entries_by_source.sum()), itemsize)
    if needed_bytes > allowance:
        raise InputError(shortage_message(world.budget))
    if must_move:
        values, extra = outgoing.exchange(world, extra)
    return SparseShard(world, start, SparseBlock(replace(values, first_row=0), extra, offset_row(offset)))


def _without_outliers(values: SparseRows, offset: Array, bound: float) -> SparseRows:
    """Return the rows with 0 for each feature whose magnitude exceeds the bound."""
    entries = values.entries
    indices = values.indices[entries]
    offsets = offset[indices]
    data = np.where(np.abs(values.data[entries] + offsets) > bound, -offsets, values.data[entries])
    return replace(values, indptr=values.indptr - entries.start, indices=indices, data=data)


class _Outgoing:
    """The part of this rank's encoded rows that each rank wants. The parts may overlap."""

    def __init__(self, values: SparseRows, row_ranges: Array) -> None:
        self._values = values
        self._row_ranges = (row_ranges - values.first_row).clip(0, len(values))
        self._entry_ranges = values.indptr[self._row_ranges]
        self.entry_counts = np.diff(self._entry_ranges).ravel()

    def exchange(self, world: World, extra: Array) -> tuple[SparseRows, Array]:
        """Return the rows that this rank wants, and their extra columns. Each array moves in a superstep "rows"."""
        values = self._values
        lengths = _send_ranges(world, np.diff(values.indptr).astype(np.int32), self._row_ranges)
        extra = _send_ranges(world, extra, self._row_ranges)
        indices = _send_ranges(world, values.indices, self._entry_ranges)
        data = _send_ranges(world, values.data, self._entry_ranges)
        return SparseRows(offsets_of(lengths), indices, data, values.n_columns), extra


def _send_ranges(world: World, array: Array, ranges: Array) -> Array:
    """Send each rank its range of an array, and return what all ranks have sent to this one."""
    lengths = np.diff(ranges).ravel()
    starts, stops = ranges[lengths > 0].T
    if not len(starts):
        message = array[:0]
    elif (starts[1:] == stops[:-1]).all():  # Ranges that follow each other need no copy.
        message = array[starts[0] : stops[-1]]
    else:
        message = np.concatenate([array[start:stop] for start, stop in zip(starts, stops, strict=True)])
    return world.alltoall(message, lengths, label="rows")[0]
