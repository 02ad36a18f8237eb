"""The first pass of a level: find each node's best split among the entries that this rank has.

The pass goes in *batches* of lists and nodes, which bound its memory. There is usually one. A *segment* is one node's
part of one attribute list. A rank that has whole segments needs no exchange to search them, and calls
`SplitSearch.search_whole_segments`. Ranks that share segments go through the steps of each `SearchBatch` themselves.
"""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from bspmine.algorithms.trees import limits
from bspmine.algorithms.trees.attribute_lists import AttributeLists
from bspmine.algorithms.trees.kernels.arrays import (
    CUT_WORDS,
    Int64Cube,
    ListPiece,
    RowLookup,
    SegmentBest,
    SegmentSums,
    TreeLevel,
)
from bspmine.algorithms.trees.kernels.candidates import ATTRIBUTE, CANDIDATE_WORDS, NODE, best_by_node, candidates_of
from bspmine.algorithms.trees.kernels.categories import RUN_LIST, RUN_NODE, RUN_ROWS, list_runs, merge_runs
from bspmine.algorithms.trees.kernels.scan import scan_lists, sum_lists
from bspmine.algorithms.trees.kernels.subsets import search_subsets
from bspmine.algorithms.trees.schemes import PassSchedule
from bspmine.backend.arrays import Floats, Int64s, Int64Table
from bspmine.runtime.memory_budget import MemoryBudget


@dataclass(frozen=True)
class SplitSearch:
    """What the search of every level needs.

    `n_categories` counts each attribute's, and is 0 for numbers. `penalties` has each attribute's penalty for the
    freedom of its subsets, which is 0 unless it is many-valued.
    """

    lists: AttributeLists
    n_categories: Int64s
    penalties: Floats
    lookup: RowLookup
    schedule: PassSchedule
    budget: MemoryBudget

    def batches(self, level: TreeLevel, sums_every_list: bool = False) -> Iterator["SearchBatch"]:
        """Yield the batches that have any of this rank's lists. They are smaller if it `sums_every_list` first."""
        lists = self.lists
        needs_sums = sums_every_list or lists.tiling.n_pieces > 1 or bool(lists.has_missing.any())
        for block in lists.blocks:
            for in_block, nodes in limits.search_batches(self.n_categories[block], level, needs_sums, self.budget):
                attributes = slice(block.start + in_block.start, block.start + in_block.stop)
                held = lists.held_in(attributes)
                if len(held):
                    yield SearchBatch(self, level, block, attributes, nodes, held)

    def search_whole_segments(self, level: TreeLevel) -> "LevelCandidates":
        """Return the best splits in this rank's segments, if no other rank has any part of those."""
        candidates = LevelCandidates(level)
        for batch in self.batches(level):
            if len(batch.numeric):
                batch.scan_whole_segments()
            if len(batch.categorical):
                batch.search_subsets(batch.category_runs())
            candidates.add(batch)
        return candidates


class SearchBatch:
    """The search of a range of `attributes` at a range of `nodes`. Its arrays count both from the first in the range.

    Attributes
    ----------
    numeric, categorical
        The lists of numbers and of categories that this rank has.
    numeric_with_missing
        Those lists of numbers that have missing values.
    best, left_runs
        What has been found: each segment's best split, and (list, node, key) for each category that goes left in one.
    """

    def __init__(
        self, search: SplitSearch, level: TreeLevel, block: slice, attributes: slice, nodes: slice, held: Int64s
    ) -> None:
        self._search = search
        self._block = block
        self._level = level.part(attributes, nodes)
        self._n_categories = search.n_categories[attributes]
        self.attributes = attributes
        self.nodes = nodes
        self.width = level.width

        is_categorical = self._n_categories[held] > 0
        self.numeric = held[~is_categorical]
        self.categorical = held[is_categorical]
        self.numeric_with_missing = self.numeric[search.lists.has_missing[attributes][self.numeric] > 0]

        shape = self._level.is_searched.shape
        self.best = SegmentBest(np.full(shape, -np.inf), np.empty((*shape, CUT_WORDS), np.int64))
        self.left_runs = np.empty((0, RUN_ROWS), np.int64)

    def _pieces(self) -> Iterator[ListPiece]:
        in_block = slice(self.attributes.start - self._block.start, self.attributes.stop - self._block.start)
        return (piece.part(in_block, self.nodes) for piece in self._search.lists.pieces(self._block))

    def _zero_sums(self) -> SegmentSums:
        n_lists, n_nodes = self._level.is_searched.shape
        return SegmentSums.zeros(n_lists, n_nodes, self.width)

    def sum_segments(self, lists: Int64s) -> SegmentSums:
        """Return the sums of this rank's entries in each segment of some lists of numbers."""
        sums = self._zero_sums()
        for piece in self._pieces():
            sum_lists(piece, lists, self._level, self._search.lookup, sums, self._search.schedule)
        return sums

    def scan_thresholds(self, before: SegmentSums | None, missing: Int64Cube | None) -> None:
        """Try every threshold in the lists of numbers.

        `before` has the sums of each segment's entries on lower ranks, and is overwritten. `missing` has the sums of
        its missing values on all ranks. Either is None if there are no such entries.
        """
        search = self._search
        for index, piece in enumerate(self._pieces()):
            scan_lists(piece, self.numeric, self._level, search.lookup, before, missing, self.best, search.schedule)
            if index + 1 < search.lists.tiling.n_pieces:
                before = before or self._zero_sums()
                sum_lists(piece, self.numeric, self._level, search.lookup, before, search.schedule)

    def scan_whole_segments(self) -> None:
        """Try every threshold in the lists of numbers, if no other rank has any part of these segments."""
        missing = None
        if len(self.numeric_with_missing):
            missing = self.sum_segments(self.numeric_with_missing).missing
        self.scan_thresholds(None, missing)

    def category_runs(self) -> Int64Table:
        """Return the sums of this rank's entries for each category and node, as `kernels.categories` describes."""
        search = self._search
        runs_by_piece = [
            list_runs(piece, self.categorical, self._n_categories, self._level, search.lookup, search.schedule)
            for piece in self._pieces()
        ]
        if len(runs_by_piece) == 1:
            return runs_by_piece[0]
        runs = np.concatenate(runs_by_piece)
        runs_by_piece.clear()  # The budget has no space for these beside the merged ones.
        return merge_runs(runs, self.width)

    def search_subsets(self, runs: Int64Table) -> None:
        """Find the best subsets in the lists of categories, given the `category_runs` of whole segments."""
        self.best.cuts[self.categorical] = 0
        is_left = search_subsets(runs, self._level, self._search.penalties[self.attributes], self.best.scores)
        self.left_runs = runs[is_left, :RUN_ROWS]


class LevelCandidates:
    """This rank's best split of each node of a level, among the batches so far.

    Attributes
    ----------
    splits
        A row for each node that has a split, as `kernels.candidates` describes.
    left_runs
        A row of (attribute, node, key) for each category that goes left. Some may be of splits that have lost.
    """

    def __init__(self, level: TreeLevel) -> None:
        self._n_nodes = len(level.totals)
        self.splits: Int64Table = np.empty((0, CANDIDATE_WORDS), np.int64)
        self.left_runs: Int64Table = np.empty((0, RUN_ROWS), np.int64)

    def add(self, batch: SearchBatch) -> None:
        """Keep those splits of a searched batch that are the best so far."""
        splits = candidates_of(batch.best)
        splits[:, ATTRIBUTE] += batch.attributes.start
        splits[:, NODE] += batch.nodes.start
        left_runs = batch.left_runs
        left_runs[:, RUN_LIST] += batch.attributes.start
        left_runs[:, RUN_NODE] += batch.nodes.start
        if not len(self.splits):
            self.splits = splits
            self.left_runs = left_runs
            return

        self.splits = best_by_node(np.concatenate([self.splits, splits]))
        leading_attribute = np.full(self._n_nodes, -1)
        leading_attribute[self.splits[:, NODE]] = self.splits[:, ATTRIBUTE]
        left_runs = np.concatenate([self.left_runs, left_runs])
        self.left_runs = left_runs[leading_attribute[left_runs[:, RUN_NODE]] == left_runs[:, RUN_LIST]]
