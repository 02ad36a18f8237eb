"""The local work of a level, which strategies put together with their exchanges."""

from functools import cached_property

import numpy as np

from bspmine.algorithms.itemsets import found as state
from bspmine.algorithms.itemsets.kernels import bitmaps, levels, rows, support
from bspmine.algorithms.itemsets.kernels.levels import Candidates
from bspmine.data.baskets.blocks import Baskets
from bspmine.device.arrays import Int32s, Words
from bspmine.errors import InputError
from bspmine.runtime.checkpoints import State
from costmodel.words import size

DENSE_FROM = 8
"""An item is dense if it is in one of this many rows. Below that, visiting its rows beats ANDing all rows."""
MAX_ENTRIES = 2**31 - 2


def check_room(found: State, what: str, entries: int, needed: int, memory: int) -> None:
    """Stop before an allocation that would take the node down, or that 32-bit indices cannot reach.

    The levels may fill two thirds of the rank's `memory`; the rest is left for the rows and for Python.
    """
    if entries > MAX_ENTRIES or 3 * (needed + sum(array.nbytes for array in found.values())) > 2 * memory:
        raise InputError(
            f"level {state.depth(found) + 1} needs {entries:,} {what}, more than a rank with {size(memory)} can "
            "hold; raise --min-support or --min-count"
        )


class Share:
    """A rank's rows and the vertical forms made from them. These are rebuilt on demand, so they are no state."""

    def __init__(self, baskets: Baskets, memory: int) -> None:
        self._baskets = baskets
        self._memory = memory
        self._rows = sum(block.rows for block in baskets.blocks)
        self._dense: Words | None = None
        self._projection: bitmaps.Projection | None = None

    @cached_property
    def _item_counts(self) -> Int32s:
        return rows.count_items(self._baskets.blocks, len(self._baskets.names))

    def count_items(self) -> Int32s:
        return self._item_counts

    def count_pairs(self, found: State) -> Int32s:
        items, sparse = len(found["codes"]), self._sparse(found)
        counters = items * (items - 1) // 2
        check_room(found, "counters for pairs", counters, 8 * counters, self._memory)
        pairs = rows.count_dense_pairs(self._dense_bitmaps(found), self._rows, sparse, items)
        rows.count_sparse_pairs(self._baskets.blocks, self._places(found), sparse, items, pairs)
        return pairs

    def count_candidates(self, found: State, candidates: Candidates) -> Int32s:
        items = len(found["codes"])
        if self._projection is None:
            local_counts = self._item_counts[found["codes"][: self._sparse(found)]]
            layout, words = bitmaps.plan_projection(candidates, state.level(found, 2), local_counts)
            check_room(found, "bitmaps", len(layout.partner), 8 * words, self._memory)
            self._projection = bitmaps.project(self._baskets.blocks, self._places(found), items, layout, words)
        bitmaps.drop_dead_rows(self._projection, candidates, items)
        return support.count_support(candidates, self._projection, self._dense_bitmaps(found), self._rows, items)

    def _sparse(self, found: State) -> int:
        return int(np.searchsorted(found["count 1"], -(-self._baskets.rows // DENSE_FROM)))

    def _places(self, found: State) -> Int32s:
        codes = found["codes"]
        places = np.full(len(self._baskets.names), len(codes), np.int32)
        places[codes] = found["item 1"]
        return places

    def _dense_bitmaps(self, found: State) -> Words:
        if self._dense is None:
            dense = found["codes"][self._sparse(found) :]
            self._dense = rows.build_dense(self._baskets.blocks, dense, len(self._baskets.names))
        return self._dense


def with_pairs(found: State, counts: Int32s, min_count: int) -> State:
    return state.with_level(found, levels.select_pairs(counts, len(found["codes"]), min_count))


def join_and_prune(found: State, memory: int) -> Candidates:
    k = state.depth(found)
    last_two = state.level(found, k - 1), state.level(found, k), state.frontier(found)
    prefixes, children = bounds = levels.most_children(*last_two)
    check_room(found, "candidates", children, 4 * (k + 3) * prefixes + 20 * children, memory)
    return levels.join_and_prune(*last_two, len(found["codes"]), bounds)


def with_frequent(found: State, candidates: Candidates, counts: Int32s, min_count: int, memory: int) -> State:
    k = state.depth(found)
    level = state.level(found, k)
    copies = levels.plan_level(state.level(found, k - 1), level, found["link"], candidates, counts, min_count)
    # The level's nodes, and later its table with a column for each item, twice over while it is sorted.
    needed = (32 + 8 * (k + 1)) * copies.size + sum(array.nbytes for array in candidates)
    check_room(found, "itemsets", copies.size, needed, memory)
    return state.with_level(found, levels.select_level(level, copies, candidates, counts, min_count))
