"""Level 2 without a table of all pairs: only the pairs that occur are listed and counted.

A *list* of pairs has a row (item, partner, count) for each, in rising order. The first item of a pair is its *head*. If
the lists would not fit in memory at once, the heads are taken in *bands*, one range of them after another. The pairs of
a very long row are too many to list, so such rows are set aside and looked at afterwards (see `long_rows`).
"""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np

from bspmine.algorithms.itemsets.candidates import NextLevel
from bspmine.algorithms.itemsets.counting import INDEXED_ENTRY_BYTES, SupportCounter
from bspmine.algorithms.itemsets.kernels.pair_lists import COUNT, ITEM, list_pairs, n_later_items, sum_pairs
from bspmine.algorithms.itemsets.kernels.pieces import even_cuts
from bspmine.algorithms.itemsets.kernels.visit_index import index_rows, measure_visits
from bspmine.algorithms.itemsets.long_rows import LongRows, each_long_row, packed_long_rows
from bspmine.algorithms.itemsets.memory import LISTED_PAIR_BYTES
from bspmine.algorithms.itemsets.prefix_tree import PrefixTree
from bspmine.backend.arrays import Int32s, Int32Table, Int64s
from bspmine.runtime import World

_MAX_LONG_ROWS = 64
"""Every rank takes the long rows, if together they are no longer than so many rows of all frequent items."""

_LONG_CELL_BYTES = 8


def count_listed_pairs(world: World, counter: SupportCounter, tree: PrefixTree) -> PrefixTree:
    """Add level 2 to the tree. Each rank lists the pairs in its own rows, and sends each to the rank that sums it."""
    n_chunks = counter.n_chunks(INDEXED_ENTRY_BYTES)
    bands = PairBands(world, counter, tree, lists_own_rows=True)
    # A pair can be dropped as it is listed only if no other rows are to be added to its count.
    has_all_rows = world.size == 1 and n_chunks == 1
    min_local_count = bands.min_listed_count if has_all_rows else 1
    for band in bands:
        chunks = counter.packed_chunks(tree, n_chunks, too_long=bands.long_rows.min_length)
        local_pairs = list_pairs_in(chunks, tree.n_items, slice(band[0], band[-1]), min_local_count)
        send_lengths = np.diff(np.searchsorted(local_pairs[:, ITEM], band))
        arrived, receive_lengths = world.alltoall(local_pairs, send_lengths, label="route 2")
        summed = sum_pairs(np.split(arrived, np.cumsum(receive_lengths)[:-1]), bands.min_listed_count)
        del local_pairs, arrived
        bands.gather(summed)
    return bands.finish()


def list_all_pairs(counter: SupportCounter, tree: PrefixTree) -> Int32Table:
    """Return the list of all frequent pairs with no exchange, where the `counter` has all rows."""
    n_chunks = counter.n_chunks(INDEXED_ENTRY_BYTES)
    long_rows = LongRows.longest_of(packed_long_rows(counter.baskets, tree), tree.min_count)
    min_count = long_rows.min_count_elsewhere(tree.min_count)
    chunks = counter.packed_chunks(tree, n_chunks, too_long=long_rows.min_length)
    pairs = list_pairs_in(chunks, tree.n_items, slice(None), min_count if n_chunks == 1 else 1)
    return long_rows.frequent_pairs(pairs[pairs[:, COUNT] >= min_count], tree.n_items, tree.min_count)


def list_pairs_in(chunks: Iterable[Int32s], n_items: int, heads: slice, min_chunk_count: int = 1) -> Int32Table:
    """Return the list of the pairs with these heads, summed over one or more chunks of packed rows.

    A chunk contributes only the pairs that it has at least `min_chunk_count` times.
    """
    is_head = np.zeros(n_items, bool)
    is_head[heads] = True
    total = None
    for cells in chunks:
        pairs = list_pairs(index_rows(cells, measure_visits(cells, n_items), is_head), min_chunk_count)
        total = pairs if total is None else sum_pairs([total, pairs])
    assert total is not None
    return total


class PairBands:
    """The bands in which all ranks count level 2. They make it together, and call `gather` once for each band.

    Iterating gives each band as p + 1 heads, which cut it into a range for each rank with about as many pairs. If a
    rank `lists_own_rows`, it holds all of their pairs in a band. Otherwise it holds its part of all rows' pairs.

    Attributes
    ----------
    long_rows
        The rows that are set aside, whose pairs are not to be listed.
    min_listed_count
        The fewest of the other rows that a frequent pair can be in.
    """

    def __init__(self, world: World, counter: SupportCounter, tree: PrefixTree, lists_own_rows: bool) -> None:
        heads = _measure_heads(world, counter, tree)
        self.long_rows = heads.long_rows
        self.min_listed_count = self.long_rows.min_count_elsewhere(tree.min_count)
        if lists_own_rows:
            max_pairs = _most_pairs_on_a_rank(world, heads.n_local_pairs)
            n_holders = 1
        else:
            max_pairs = np.minimum(heads.n_pairs, n_later_items(tree.n_items))
            n_holders = world.size
        total_bytes = LISTED_PAIR_BYTES * int(max_pairs.sum())
        self._n_bands = max(counter.memory.least_passes, -(-total_bytes // (counter.memory.batch_bytes * n_holders)))
        self._cuts = even_cuts(max_pairs, self._n_bands * world.size)
        self._n_gathered = 0
        self._world = world
        self._tree = tree
        self._level = NextLevel(tree, counter.memory)

    def __iter__(self) -> Iterator[list[int]]:
        n_ranks = self._world.size
        for band in range(self._n_bands):
            yield self._cuts[band * n_ranks : (band + 1) * n_ranks + 1]

    def gather(self, local_pairs: Int32Table) -> None:
        """Give all ranks the frequent pairs of a band, from this rank's part with its counts in all but long rows."""
        frequent = self.long_rows.frequent_pairs(local_pairs, self._tree.n_items, self._tree.min_count)
        self._n_gathered += 1
        n_frequent = self._world.allreduce(len(frequent), label="size 2").item()
        self._level.check_fits(n_frequent, are_last=self._n_gathered == self._n_bands)
        self._level.add_piece(self._world.allgather(frequent, label="share 2"))

    def finish(self) -> PrefixTree:
        """Return the tree with level 2 added."""
        self._world.note("bands", self._n_bands)
        return self._level.finish()


class _MeasuredHeads(NamedTuple):
    """How often each item heads a pair, in this rank's rows and in all ranks'. The `long_rows` do not count."""

    n_local_pairs: Int64s
    n_pairs: Int64s
    long_rows: LongRows


def _measure_heads(world: World, counter: SupportCounter, tree: PrefixTree) -> _MeasuredHeads:
    """Agree on the rows to set aside, and count the pairs in all others."""
    n_local_pairs = np.zeros(tree.n_items, np.int64)
    for cells in counter.packed_chunks(tree, counter.n_chunks(INDEXED_ENTRY_BYTES)):
        n_local_pairs += measure_visits(cells, tree.n_items).n_cells

    # The last item heads no pair, so its entry is free to carry the size of the long rows. That saves an exchange.
    n_local_pairs[-1:] = sum(map(len, each_long_row(counter.baskets, tree)))
    n_pairs = world.allreduce(n_local_pairs, label="weigh 2")
    n_long_cells = int(n_pairs[-1:].sum())
    n_local_pairs[-1:] = 0
    n_pairs[-1:] = 0

    max_long_cells = min(_MAX_LONG_ROWS * tree.n_items, counter.memory.batch_bytes // _LONG_CELL_BYTES)
    if not 0 < n_long_cells <= max_long_cells:
        return _MeasuredHeads(n_local_pairs, n_pairs, LongRows([]))
    local_cells = packed_long_rows(counter.baskets, tree)
    long_rows = LongRows.longest_of(world.allgather(local_cells, label="long rows"), tree.min_count)
    n_local_pairs -= long_rows.among(local_cells).pairs_by_head(tree.n_items)
    n_pairs -= long_rows.pairs_by_head(tree.n_items)
    return _MeasuredHeads(n_local_pairs, n_pairs, long_rows)


def _most_pairs_on_a_rank(world: World, n_local_pairs: Int64s) -> Int32s:
    """Return for each head the most pairs that any one rank lists.

    That also bounds what a rank receives, which is p lists for a p-th of a band. So the bands do not grow in number
    with the ranks, as they would if they were sized by the pairs of all rows.
    """
    max_local_pairs = np.minimum(n_local_pairs, n_later_items(len(n_local_pairs))).astype(np.int32)
    if world.size == 1:
        return max_local_pairs
    return world.allreduce(max_local_pairs, "max", label="bound 2")
