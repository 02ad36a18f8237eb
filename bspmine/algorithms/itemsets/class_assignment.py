"""Divide the classes among the ranks, by their estimated work.

A *class* holds the itemsets that begin with the same item, its *head*. A *partner* is a later item that forms a
frequent pair with the head. A class's *weight* is a rough number of nanoseconds. Only the ratios of weights matter, so
the rates here need no calibration.
"""

import heapq
from collections.abc import Sequence

import numpy as np

from bspmine.algorithms.itemsets.kernels.class_sizes import estimate_itemsets
from bspmine.algorithms.itemsets.kernels.packed import pack_rows
from bspmine.algorithms.itemsets.kernels.pair_lists import COUNT, ITEM, list_pairs
from bspmine.algorithms.itemsets.kernels.visit_index import index_rows, measure_visits
from bspmine.algorithms.itemsets.long_rows import long_length
from bspmine.algorithms.itemsets.prefix_tree import PrefixTree
from bspmine.backend.arrays import Array, Floats, Int32s, Int64s
from bspmine.data.baskets.blocks import BasketBlock, Baskets, size_of
from bspmine.runtime import World

# A rank's sample is its rows divided by the divisor, but at least so many rows and at most so many of their items.
SAMPLE_DIVISOR = 32
MIN_SAMPLE_ROWS = 512
MAX_SAMPLE_ITEMS = 2**17

_ANDS_PER_ITEMSET = 2
_MAX_ANDS_PER_PARTNER = 20
_AND_NANOSECONDS = 15
_ANDED_ROWS_PER_NANOSECOND = 200
_BIT_NANOSECONDS = 4.0
_VISIT_NANOSECONDS = 10
_CELL_NANOSECONDS = 3
_MAX_WEIGHT = 2.0**60


def _anding_nanoseconds(n_itemsets: Floats, n_partners: Array, head_counts: Array) -> Floats:
    """Return the time of each class's ANDs: a few for each itemset, and one for each pair of partners up to a limit."""
    n_ands = _ANDS_PER_ITEMSET * n_itemsets + np.minimum(n_partners**2 / 2, _MAX_ANDS_PER_PARTNER * n_partners)
    return n_ands * (head_counts / _ANDED_ROWS_PER_NANOSECOND + _AND_NANOSECONDS)


def weights_from_pairs(tree: PrefixTree) -> Floats:
    """Return each class's weight, from the frequent pairs."""
    pairs = tree.level(2).on_host()
    head_counts = tree.item_counts
    n_partners = np.diff(pairs.offsets).astype(np.int64)
    n_itemsets = estimate_itemsets(pairs.offsets, pairs.count, head_counts, tree.min_count)
    building_bitmaps = np.where(n_partners > 1, _BIT_NANOSECONDS * head_counts * np.sqrt(n_partners), 0)
    return building_bitmaps + _anding_nanoseconds(n_itemsets, n_partners, head_counts)


def weights_from_sample(baskets: Baskets, tree: PrefixTree) -> Int64s:
    """Return this rank's term of each class's weight, from the pairs in a sample of its rows. The terms add up."""
    sample = _first_rows(baskets)
    sampled_fraction = max(1, size_of(sample)[0]) / baskets.rows
    min_count = tree.min_count * sampled_fraction

    all_items = np.ones(tree.n_items, bool)
    cells = pack_rows(sample, tree.item_of_code(len(baskets.names)), all_items, too_long=long_length(tree))
    sizes = measure_visits(cells, tree.n_items)
    pairs = list_pairs(index_rows(cells, sizes, all_items), max(1, round(min_count)))
    offsets = np.searchsorted(pairs[:, ITEM], np.arange(tree.n_items + 1)).astype(np.int32)
    pair_counts = np.ascontiguousarray(pairs[:, COUNT])
    n_itemsets = estimate_itemsets(offsets, pair_counts, sizes.n_visits.astype(np.int32), max(1.0, min_count))

    visiting = (_VISIT_NANOSECONDS * sizes.n_visits + _CELL_NANOSECONDS * sizes.n_cells) / sampled_fraction
    weights = visiting + _anding_nanoseconds(n_itemsets, np.diff(offsets).astype(np.int64), tree.item_counts)
    local_fraction = size_of(baskets.blocks)[0] / baskets.rows
    return (np.minimum(weights, _MAX_WEIGHT) * local_fraction).astype(np.int64)


def _first_rows(baskets: Baskets) -> list[BasketBlock]:
    """Return the same fraction of each of this rank's blocks."""
    n_rows, n_entries = size_of(baskets.blocks)
    wanted_fraction = max(MIN_SAMPLE_ROWS / max(n_rows, 1), 1 / SAMPLE_DIVISOR)
    fraction = min(1.0, wanted_fraction, MAX_SAMPLE_ITEMS / max(n_entries, 1))
    sample = []
    for block in baskets.loaded():
        rows = block.part(0, int(np.ceil(fraction * block.rows)))
        sample.append(rows._replace(items=rows.items.copy()))  # A view would keep the whole block in memory.
    return sample


def note_efforts(world: World, efforts: Array) -> None:
    """Note the work of this rank's classes, from which the heaviest one's fraction of all ranks' work follows."""
    world.note("effort", float(efforts.sum()))
    world.note("heaviest", float(efforts.max(initial=0)))


def assign_classes(weights: Array, speeds: Sequence[float]) -> Int32s:
    """Return each class's rank. From the heaviest down, each goes to the rank that is then the first to be free.

    >>> assign_classes(np.array([5, 1, 3, 3, 1]), speeds=[1, 1]).tolist()
    [0, 0, 1, 1, 0]
    """
    owners = np.zeros(len(weights), np.int32)
    if len(speeds) == 1:
        return owners
    # Of two ranks that are free at the same time, the faster comes first.
    queue = sorted((0.0, -speed, rank) for rank, speed in enumerate(speeds) if speed)
    heaviest_first = np.argsort(-weights, kind="stable")
    for head, weight in zip(heaviest_first.tolist(), weights[heaviest_first].tolist(), strict=True):
        free_at, _, rank = queue[0]
        owners[head] = rank
        heapq.heapreplace(queue, (free_at + (weight + 1) / speeds[rank], -speeds[rank], rank))
    return owners
