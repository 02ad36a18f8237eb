"""A rank's shard of the encoded rows, served as mini-batches.

The batches of an epoch depend on the seed, but never on the number of ranks. A batch of B rows has the *positions* 0 to
B − 1. Each rank takes the same range of positions in every batch, and holds the rows that can fill those.

Rows that do not fit in memory are loaded from disk in *blocks*. A rank's part of a large batch may then span several
blocks, and so comes in several *pieces*. The rows of a sparse table are one block, which stays in memory.
"""

from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from bspmine.algorithms.neural.encoding import NetworkEncoding
from bspmine.algorithms.neural.expansion import BatchExpander
from bspmine.algorithms.neural.settings import REPRODUCIBLE_ROWS, NetworkSettings
from bspmine.backend.arrays import Int32s, Int32Table, Int64Table
from bspmine.data.tables.table import Table
from bspmine.preprocessing.batches import Batches, Block, shares, stretch
from bspmine.preprocessing.rows import DenseRows
from bspmine.preprocessing.sharding import dense_rows
from bspmine.preprocessing.sparse_shards import SparseShard, sparse_shard
from bspmine.runtime import World

BatchSplit = Callable[[int], Int64Table]
"""Takes a batch size, and returns the start and the stop of each rank's positions, with shape (ranks, 2)."""

BatchPiece = tuple[Block, Int32s]
"""A block, and the indices of some rows in it."""


def split_among(n_ranks: int, row_multiple: int = 1, speeds: Sequence[float] | None = None) -> BatchSplit:
    """Split every batch among the ranks, evenly or by their `speeds`, at multiples of so many rows.

    >>> split_among(3)(100).tolist()
    [[0, 34], [34, 67], [67, 100]]
    """

    def split(batch_size: int) -> Int64Table:
        bounds = np.array(shares(batch_size, n_ranks, row_multiple, speeds))
        return np.column_stack([bounds[:-1], bounds[1:]])

    return split


def copy_to_first(n_takers: int, n_ranks: int) -> BatchSplit:
    """Give the whole of every batch to each of the first `n_takers` ranks, and nothing to the others.

    >>> copy_to_first(2, n_ranks=3)(100).tolist()
    [[0, 100], [0, 100], [0, 0]]
    """

    def split(batch_size: int) -> Int64Table:
        positions = np.zeros((n_ranks, 2), np.int64)
        positions[:n_takers, 1] = batch_size
        return positions

    return split


class MiniBatch(NamedTuple):
    """One batch, of `size` rows over all ranks. `pieces` yields this rank's rows of it, which may be none.

    There is at least one piece. Go through all of them, once, before asking for the next batch.
    """

    size: int
    pieces: Iterable[BatchPiece]


class BatchGroup(NamedTuple):
    """Consecutive batches whose local rows lie in one block, so that one compiled call can take them all.

    Attributes
    ----------
    block
        The encoded rows. It is valid until the next group is asked for.
    rows
        Indices into the block, of shape (batches, this rank's rows of each).
    batch_size
        The rows of each batch over all ranks.
    ends_batch
        If this is False, `rows` has one row with a piece of a batch, and the next group goes on with that batch.
    """

    block: Block
    rows: Int32Table
    batch_size: int
    ends_batch: bool


class ExampleShard:
    """This rank's shard of a table's examples. All ranks make theirs together, since rows may move between them.

    Parameters
    ----------
    split
        Says which positions of a batch each rank takes.
    memory_allowance
        The shard streams from disk if it takes more bytes than this. A sparse one is then refused.
    outlier_bound
        A number that is more than so many standard deviations from its column's mean is replaced by that mean.
    takes_sparse_rows
        Whether a sparse table's batches stay sparse. Otherwise each is expanded when it is asked for.

    Attributes
    ----------
    n_rows, batch_size
        The rows of the table and those of a whole batch, over all ranks. The last batch of an epoch may be short.
    local_batch_size
        This rank's rows of a whole batch.
    """

    def __init__(
        self,
        world: World,
        table: Table,
        encoding: NetworkEncoding,
        settings: NetworkSettings,
        split: BatchSplit,
        memory_allowance: float,
        outlier_bound: float | None = None,
        takes_sparse_rows: bool = False,
    ) -> None:
        self.n_rows = table.rows
        self.batch_size = min(settings.batch_size, table.rows)
        positions_by_rank = split(self.batch_size)
        start, stop = positions_by_rank[world.rank].tolist()
        self.local_batch_size = stop - start
        self._row_multiple = settings.row_multiple
        self._short_piece_size = REPRODUCIBLE_ROWS if settings.reproducible else self.batch_size

        rows_by_rank = None
        if world.size > 1:
            rows_by_rank = np.column_stack(stretch(self.n_rows, self.batch_size, *positions_by_rank.T))
        targets = partial(encoding.targets, table, outlier_bound=outlier_bound)
        arguments = world, table, encoding.features, rows_by_rank, targets, outlier_bound, memory_allowance
        rows = dense_rows(*arguments) if table.sparse is None else sparse_shard(*arguments)

        self._expander = None
        if isinstance(rows, SparseShard) and not takes_sparse_rows:
            self._expander = BatchExpander(world, rows.resident, self.local_batch_size, self._row_multiple)
        self._source: DenseRows | SparseShard | Batches = rows
        if self.batch_size < self.n_rows:
            self._source = Batches(rows, self.n_rows, self.batch_size, start, stop, settings.seed, self._row_multiple)

    def batches(self, epoch: int = 0) -> Iterator[MiniBatch]:
        """Yield an epoch's batches one by one. Each epoch, counted from 0, has a shuffle of its own."""
        groups = self.batch_groups(epoch)
        for group in groups:
            if group.ends_batch:
                for rows in group.rows:
                    yield MiniBatch(group.batch_size, [(group.block, rows)])
            else:
                yield MiniBatch(group.batch_size, pieces_of_batch(group, groups))

    def batch_groups(self, epoch: int = 0) -> Iterator[BatchGroup]:
        """Yield the same batches in groups."""
        if isinstance(self._source, Batches):
            groups = self._shuffled_groups(self._source, epoch)
        else:
            groups = self._full_batch(self._source)
        return groups if self._expander is None else _expanded(groups, self._expander)

    def _full_batch(self, rows: DenseRows | SparseShard) -> Iterator[BatchGroup]:
        """Yield the one batch that has all rows. It needs no shuffle."""
        if isinstance(rows, SparseShard):
            all_rows = np.arange(len(rows.resident.values), dtype=np.int32)
            yield BatchGroup(rows.resident, all_rows[None], self.n_rows, True)
            return
        for block in rows.blocks(self._row_multiple):
            all_rows = np.arange(len(block.values), dtype=np.int32)
            is_last_block = block.first + len(block.values) == rows.stop
            yield BatchGroup(block, all_rows[None], self.n_rows, is_last_block)

    def _shuffled_groups(self, shuffled: Batches, epoch: int) -> Iterator[BatchGroup]:
        n_whole_left, short_size = divmod(self.n_rows, self.batch_size)
        for block, rows, ends_batch in shuffled.epoch(epoch):
            whole_batches = rows[:n_whole_left]
            if len(whole_batches):
                yield BatchGroup(block, whole_batches, self.batch_size, ends_batch)
            if ends_batch:
                n_whole_left -= len(whole_batches)
            if len(whole_batches) < len(rows):
                yield from self._short_batch(block, rows[-1], short_size, ends_batch)

    def _short_batch(self, block: Block, rows: Int32s, size: int, ends_batch: bool) -> Iterator[BatchGroup]:
        """Yield the last batch of an epoch, whose `rows` have −1 at the positions that stay empty.

        It is cut into pieces before those are dropped, so that --reproducible has the same pieces at any rank count.
        """
        for start in range(0, max(1, len(rows)), self._short_piece_size):
            stop = start + self._short_piece_size
            piece = rows[start:stop]
            yield BatchGroup(block, piece[piece >= 0][None], size, ends_batch and stop >= len(rows))


def _expanded(groups: Iterator[BatchGroup], expander: BatchExpander) -> Iterator[BatchGroup]:
    """Yield the batches of sparse groups in dense ones."""
    for group in groups:
        for block, rows, is_complete in expander.expand(group.rows):
            yield BatchGroup(block, rows, group.batch_size, group.ends_batch and is_complete)


def pieces_of_batch(first_group: BatchGroup, later_groups: Iterator[BatchGroup]) -> Iterator[BatchPiece]:
    """Yield the pieces of the batch that a group begins, taking as many of the later groups as that batch has."""
    group = first_group
    yield group.block, group.rows[0]
    while not group.ends_batch:
        group = next(later_groups)
        yield group.block, group.rows[0]
