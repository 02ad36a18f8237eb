"""Level 2 without a table of all pairs: the classes are counted in bands, each of which is shared out over ranks."""

from collections.abc import Callable, Iterable
from itertools import pairwise

import numpy as np

from bspmine.algorithms.itemsets import found as state
from bspmine.algorithms.itemsets.kernels import packed, pairs
from bspmine.algorithms.itemsets.kernels.pieces import even_cuts
from bspmine.algorithms.itemsets.limits import LISTED_PAIR_BYTES, Limits
from bspmine.algorithms.itemsets.share import INDEXED_BYTES, Share
from bspmine.algorithms.itemsets.steps import with_pieces
from bspmine.device.arrays import Int32s, Int32Table
from bspmine.runtime import State, World


def pairs_of(rows: Iterable[Int32s], items: int, classes: slice, least: int = 1) -> Int32Table:
    """The list of some classes' pairs in packed rows. `least` applies to each array of them."""
    own, total = np.zeros(items, bool), None
    own[classes] = True
    for cells in rows:
        listed = pairs.list_pairs(packed.index_rows(cells, packed.measure_visits(cells, items), own), least)
        total = listed if total is None else pairs.sum_pairs([total, listed])
    assert total is not None
    return total


def in_bands(
    world: World, share: Share, found: State, holders: int, frequent_in: Callable[[list[int]], Int32Table]
) -> State:
    """`frequent_in(cuts)` gives this rank's part of the frequent pairs of the classes from the first cut to the last.

    A band is as large as so many `holders` of its pairs have room for, and its cuts part those pairs evenly.
    """
    items, spans = len(found["codes"]), np.zeros(len(found["codes"]), np.int64)
    for cells in share.packed(found, share.parts_needed(INDEXED_BYTES)):
        spans += packed.measure_visits(cells, items)[1]
    most = np.minimum(world.allreduce(spans, label="weigh 2"), np.arange(items)[::-1])
    bands = max(1, -(-LISTED_PAIR_BYTES * int(most.sum()) // (share.limits.batch * holders)))
    cuts = even_cuts(most, bands * world.size)
    grown: list[Int32Table] = []
    for first, last in pairwise(range(0, len(cuts), world.size)):
        piece = frequent_in(cuts[first : last + 1])
        grown.append(share_piece(world, found, piece, sum(map(len, grown)), share.limits, last == len(cuts) - 1))
    world.note("bands", bands)
    return with_pieces(found, grown)


def by_owner(world: World, share: Share, found: State, min_count: int) -> State:
    """Each rank lists the pairs of its own rows, and sends each to the rank that sums its class."""
    parts = share.parts_needed(INDEXED_BYTES)

    def frequent_in(cuts: list[int]) -> Int32Table:
        least = min_count if world.size == parts == 1 else 1
        listed = pairs_of(share.packed(found, parts), len(found["codes"]), slice(cuts[0], cuts[-1]), least)
        sending = np.diff(np.searchsorted(listed[:, 0], cuts))
        arrived, lengths = world.alltoall(listed, sending, label="count 2")
        world.note("routed", max(len(listed), len(arrived)) - lengths[world.rank])
        return pairs.sum_pairs(np.split(arrived, np.cumsum(lengths)[:-1]), min_count)

    return in_bands(world, share, found, 1, frequent_in)


def share_piece(
    world: World, found: State, piece: Int32Table, so_far: int, limits: Limits, is_last: bool
) -> Int32Table:
    """All ranks' pieces of the next level, once it is clear that they fit."""
    agree_on_size(world, found, len(piece), so_far, limits, is_last)
    return world.allgather(piece, label=f"share {state.depth(found) + 1}")


def agree_on_size(world: World, found: State, own: int, so_far: int, limits: Limits, is_last: bool) -> None:
    world.note("piece", own)
    total = world.allreduce(own, label=f"size {state.depth(found) + 1}").item()
    limits.check_level([*state.by_size(found), so_far + total], is_last)
