"""A rank's rows and the vertical forms made from them. These are rebuilt on demand, so they are no state."""

from collections.abc import Iterator, Sequence
from functools import cached_property

import numpy as np

from bspmine.algorithms.itemsets import found as state
from bspmine.algorithms.itemsets.kernels import bitmaps, rows, support
from bspmine.algorithms.itemsets.kernels.levels import Candidates
from bspmine.algorithms.itemsets.steps import check_room
from bspmine.data.baskets.blocks import Baskets, Block, size_of
from bspmine.data.baskets.upload import uploaded
from bspmine.device.arrays import Int32s, Words, to_host
from bspmine.runtime import State, World

DENSE_FROM = 8
"""An item is dense if it is in one of this many rows. Below that, visiting its rows beats ANDing all rows."""
RESIDENT_PART = 3
"""Rows stay on a GPU if they fill at most one part in so many of it, and so do their bitmaps."""


class _Part:
    """Rows that are at hand together."""

    def __init__(self, blocks: Sequence[Block], distinct: int) -> None:
        self.blocks = blocks
        self.rows = size_of(blocks)[0]
        self.distinct = distinct
        self.projection: bitmaps.Projection | None = None
        self._dense: Words | None = None

    @cached_property
    def item_counts(self) -> Int32s:
        return to_host(rows.count_items(self.blocks, self.distinct))

    def dense(self, codes: Int32s) -> Words:
        if self._dense is None:
            self._dense = rows.build_dense(self.blocks, codes, self.distinct)
        return self._dense


class Share:
    """Counts over the rank's rows, which are one part that is kept, or on a full GPU a stream of parts.

    A streamed part's bitmaps are built anew at each level, for just the items that are still alive.
    """

    def __init__(self, world: World, baskets: Baskets) -> None:
        self._baskets = baskets
        self._gpu = world.gpu
        self._memory = world.memory
        self._entries = sum(size_of(baskets.blocks))
        self._room = self._memory // RESIDENT_PART if self._gpu else float("inf")
        self._kept: _Part | None = None
        self._item_counts: Int32s | None = None

    def count_items(self) -> Int32s:
        if self._item_counts is None:
            self._item_counts = np.zeros(len(self._baskets.names), np.int32)
            for part in self._parts():
                self._item_counts += part.item_counts
        return self._item_counts

    def count_pairs(self, found: State) -> Int32s:
        items, sparse, pairs = len(found["codes"]), self._sparse(found), None
        counters = items * (items - 1) // 2
        check_room(found, "counters for pairs", counters, 8 * counters, self._memory)
        for part in self._parts():
            pairs = rows.count_dense_pairs(part.dense(found["codes"][sparse:]), part.rows, sparse, items, pairs)
            rows.count_sparse_pairs(part.blocks, self._places(found), sparse, items, pairs)
        assert pairs is not None
        return pairs

    def count_candidates(self, found: State, candidates: Candidates) -> Int32s:
        codes, sparse, counts = found["codes"], self._sparse(found), None

        def plan(item_counts: Int32s) -> tuple[bitmaps.Projection, int]:
            return bitmaps.plan_projection(candidates, state.level(found, 2), item_counts[codes[:sparse]])

        whole = None if self._kept and self._kept.projection else plan(self.count_items())
        for part in self._parts(8 * whole[1] if whole else 0):
            if part.projection is None:
                layout, words = whole if whole and part is self._kept else plan(part.item_counts)
                check_room(found, "bitmaps", len(layout.partner), 8 * words, self._memory)
                part.projection = bitmaps.project(part.blocks, self._places(found), len(codes), layout, words)
            bitmaps.drop_dead_rows(part.projection, candidates, len(codes))
            dense = part.dense(codes[sparse:])
            counts = support.count_support(candidates, part.projection, dense, part.rows, len(codes), counts)
        assert counts is not None
        return counts

    def _parts(self, bitmap_bytes: int = 0) -> Iterator[_Part]:
        """At least one. A stream's parts take a quarter of the room, as the next is on its way beside each."""
        blocks, distinct = self._baskets.blocks, len(self._baskets.names)
        needed = max(4 * self._entries, bitmap_bytes)
        if self._gpu and needed > self._room:
            self._kept = None
            for block in uploaded(self._gpu, blocks, int(self._entries * self._room / needed / 4)):
                yield _Part([block], distinct)
            return
        if self._kept is None:
            self._kept = _Part(list(uploaded(self._gpu, blocks, self._entries)) if self._gpu else blocks, distinct)
        yield self._kept

    def _sparse(self, found: State) -> int:
        return int(np.searchsorted(found["count 1"], -(-self._baskets.rows // DENSE_FROM)))

    def _places(self, found: State) -> Int32s:
        places = np.full(len(self._baskets.names), len(found["codes"]), np.int32)
        places[found["codes"]] = found["item 1"]
        return places
