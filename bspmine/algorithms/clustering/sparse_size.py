"""The size of a sparse table's rows, which stay in memory, so that all ranks can tell alike whether a job fits."""

from typing import NamedTuple, Self

from bspmine.data.tables.table import Table
from bspmine.preprocessing.features import Features
from bspmine.runtime import World

COLUMN_BYTES = 4
ROW_BYTES = 24
"""A row has its offset, its label, its margin and a key."""


class SparseSize(NamedTuple):
    """The rows and entries of all ranks and of the largest shard, and what an entry takes.

    Attributes
    ----------
    table_entry_bytes
        The bytes of an entry in the table. They are 0 if the table is a caller's own, which no budget counts.
    copy_entry_bytes
        The bytes of the copy of an entry that is filled in, standardised or converted, if one is made.
    feature_entry_bytes
        The bytes of an entry as a feature, in which form it travels.
    """

    n_rows: float
    n_entries: float
    shard_rows: float
    shard_entries: float
    table_entry_bytes: int
    copy_entry_bytes: int
    feature_entry_bytes: int

    @classmethod
    def of(cls, world: World, table: Table, features: Features, is_in_python: bool) -> Self:
        """Add up the ranks' shards, in the superstep "entries"."""
        assert table.sparse is not None
        shard = table.sparse.between(*table.local_range(world.rank))
        rows, entries = world.allgather([[len(shard), shard.n_entries]], label="entries").T.tolist()
        world.note("entries", sum(entries))
        is_copied = features.scaled or features.has_missing.any() or features.dtype != shard.data.dtype
        return cls(
            n_rows=sum(rows),
            n_entries=sum(entries),
            shard_rows=max(rows),
            shard_entries=max(entries),
            table_entry_bytes=0 if is_in_python and table.is_whole else COLUMN_BYTES + shard.data.itemsize,
            copy_entry_bytes=features.dtype.itemsize if is_copied else 0,
            feature_entry_bytes=COLUMN_BYTES + features.dtype.itemsize,
        )

    def in_files(self, n_rows: int, n_ranks: int, value_bytes: int) -> Self:
        """Return the size of so many rows that are like these, when so many ranks read equal shards of them."""
        n_entries = self.n_entries * n_rows / self.n_rows
        return self._replace(
            n_rows=n_rows,
            n_entries=n_entries,
            shard_rows=n_rows / n_ranks,
            shard_entries=n_entries / n_ranks,
            table_entry_bytes=COLUMN_BYTES + value_bytes,
        )

    def held_bytes(self, holds_all_rows: bool) -> float:
        """Return the most bytes that a rank holds for the rows."""
        if not holds_all_rows:
            return ROW_BYTES * self.shard_rows + (self.table_entry_bytes + self.copy_entry_bytes) * self.shard_entries
        if not self.table_entry_bytes:
            return ROW_BYTES * self.n_rows + self.copy_entry_bytes * self.n_entries
        return self.held_bytes(False) + ROW_BYTES * self.n_rows + self.feature_entry_bytes * self.n_entries
