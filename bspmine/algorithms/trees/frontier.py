"""Trees while they grow: the nodes so far, and the *frontier* of those that are yet to be split.

Every rank that has a part in a tree keeps all of this. Several trees may grow at once: of k trees, node i of tree t has
the *number* i × k + t. The arrays of a level are indexed by a node's position in the frontier, and its left and right
*sides* by 2 × position + side. A node's *sums* are its rows and its classes' weights, or its weight and its target.
"""

from typing import NamedTuple

import numpy as np

from bspmine.algorithms.trees.best_first import BestFirstOrder
from bspmine.algorithms.trees.kernels.arrays import KEY_SHIFT, LOW_HALF, N_ROWS, FlagTable, NodeSplits
from bspmine.algorithms.trees.kernels.candidates import ATTRIBUTE, CANDIDATE_WORDS, MISSING_SIDE, NODE, RIGHT_ENTRY
from bspmine.algorithms.trees.kernels.categories import RUN_KEY, RUN_LIST, RUN_NODE
from bspmine.algorithms.trees.settings import TreeSettings
from bspmine.backend.arrays import Array, Flags, FloatTable, Int64s, Int64Table

SPARE_DIVISOR = 8
"""The array of all nodes' sums grows by its needed length divided by this, beyond what it needs."""


class NodeSums(NamedTuple):
    """What is known of some nodes' rows. Each array has a row for each node.

    Attributes
    ----------
    totals, sums
        The int64 sums that the search uses, and the sums that the finished tree keeps.
    is_mixed
        Whether the node's rows differ in class or target.
    frames, tight_frames
        If floats are added up, the fixed-point formats of the totals, and those in which the node's children start.
    """

    totals: Int64Table
    sums: Array
    is_mixed: Flags
    frames: FloatTable | None = None
    tight_frames: FloatTable | None = None

    def for_search(self, positions: Int64s) -> "NodeSums":
        """Return some of these nodes, without the `sums`, which a search does not need."""
        frames = None if self.frames is None else self.frames.take(positions, axis=0)
        tight_frames = None if self.tight_frames is None else self.tight_frames.take(positions, axis=0)
        totals = self.totals.take(positions, axis=0)
        return NodeSums(totals, np.empty(0), self.is_mixed[positions], frames, tight_frames)


class GrowingTrees:
    """Some trees that grow at once from their `roots`.

    Attributes
    ----------
    frontier, frontier_sums
        The numbers of the nodes that are to be split next, and their sums.
    is_retried
        Whether each of those is searched a second time, because the attributes that it drew had no split for it.
    n_nodes
        The number of nodes in each tree.
    node_numbers, sums
        The numbers of the nodes that each level has added, and all nodes' sums in that order.
    winners
        Each level's winning candidates, with node numbers in place of positions.
    left_categories, n_left_categories
        For each level, number << 32 | key of the categories that go left, as far as this rank knows; and their count.
    best_first
        The order of the splits, if the settings may drop some that were found.
    """

    def __init__(self, roots: NodeSums, settings: TreeSettings, criterion: int) -> None:
        self.n_trees = len(roots.totals)
        self._settings = settings
        self.n_nodes = np.ones(self.n_trees, np.int64)
        self.node_numbers = [np.arange(self.n_trees)]
        self.sums = roots.sums.astype(np.float64)
        self.winners: list[Int64Table] = [np.empty((0, CANDIDATE_WORDS), np.int64)]
        self.left_categories: list[Int64s] = [np.empty(0, np.int64)]
        self.n_left_categories = 0
        self.best_first = BestFirstOrder(self.sums, settings, criterion) if settings.ranks_splits else None

        self.frontier = np.flatnonzero(self._may_split(roots, np.zeros(self.n_trees, np.int64)))
        self.frontier_sums = roots.for_search(self.frontier)
        self.is_retried = np.zeros(len(self.frontier), bool)
        self._depths = np.zeros_like(self.frontier)

    def _may_split(self, nodes: NodeSums, depths: Int64s) -> Flags:
        settings = self._settings
        min_rows = max(settings.min_samples_split, 2 * settings.min_samples_leaf)
        return nodes.is_mixed & (nodes.totals[:, N_ROWS] >= min_rows) & (depths < settings.max_depth)

    def splits_of(self, winners: Int64Table, left_runs: Int64Table) -> NodeSplits:
        """Return the frontier's splits from the winning candidates.

        `left_runs` has a row of (attribute, position, key) for each category that goes left in this rank's candidates.
        """
        attribute, key, missing_side = np.full((3, len(self.frontier)), -1, np.int64)
        positions = winners[:, NODE]
        attribute[positions] = winners[:, ATTRIBUTE]
        key[positions] = winners[:, RIGHT_ENTRY] >> KEY_SHIFT
        missing_side[positions] = winners[:, MISSING_SIDE]
        winning_runs = left_runs[attribute[left_runs[:, RUN_NODE]] == left_runs[:, RUN_LIST]]
        left_categories = np.sort(winning_runs[:, RUN_NODE] << KEY_SHIFT | winning_runs[:, RUN_KEY])
        return NodeSplits(attribute, key, missing_side, left_categories)

    def sides_made(self, splits: NodeSplits, may_retry: bool) -> FlagTable:
        """Return which sides a level makes, with the shape (frontier, 2).

        A node that is split makes both. If it `may_retry`, one that has no split goes on once as its own left side.
        """
        is_made = (splits.attribute >= 0).repeat(2).reshape(-1, 2)
        if may_retry:
            is_made[:, 0] |= ~self.is_retried
        return is_made

    def advance(self, winners: Int64Table, splits: NodeSplits, is_made: FlagTable, sides: NodeSums) -> FlagTable:
        """Add a level's splits and the `sides` that they made. Return which sides are in the new frontier."""
        made_sides = np.flatnonzero(is_made)
        parents = made_sides >> 1
        is_child = splits.attribute[parents] >= 0  # The other sides are nodes that are retried.
        children = np.flatnonzero(is_child)
        numbers = self.frontier[parents]
        numbers[children] = self._add_nodes(trees=numbers[children] % self.n_trees)
        child_sums = sides.sums if len(children) == len(made_sides) else sides.sums[children]
        self._add_sums(child_sums)
        self._add_splits(winners, splits.left_categories)

        depths = self._depths[parents] + is_child
        may_split = self._may_split(sides, depths)
        if self.best_first:
            split_nodes = self.frontier[splits.attribute >= 0]
            float_sums = child_sums.astype(np.float64, copy=False)
            may_split[children] &= self.best_first.add_level(split_nodes, numbers[children], float_sums)
        staying = np.flatnonzero(may_split)
        self.frontier = numbers[staying]
        self.frontier_sums = sides.for_search(staying)
        self.is_retried = ~is_child[staying]
        self._depths = depths[staying]

        is_kept = np.zeros(is_made.shape, bool)
        is_kept.reshape(-1)[made_sides[staying]] = True
        return is_kept

    def _add_nodes(self, trees: Int64s) -> Int64s:
        """Add a node to each of these trees, which are in rising order, and return the nodes' numbers."""
        n_new = np.bincount(trees, minlength=self.n_trees)
        self.n_nodes += n_new
        # Each tree's new nodes take its last indices.
        indices = np.arange(len(trees)) + (self.n_nodes - n_new.cumsum())[trees]
        numbers = indices * self.n_trees + trees
        self.node_numbers.append(numbers)
        return numbers

    def _add_sums(self, sums: Array) -> None:
        """Keep the sums of the newest nodes. Their array grows in place, so that a single tree needs no copy."""
        n_nodes = int(self.n_nodes.sum())
        if n_nodes > len(self.sums):
            self.sums.resize((n_nodes + n_nodes // SPARE_DIVISOR, sums.shape[1]), refcheck=False)
        self.sums[n_nodes - len(sums) : n_nodes] = sums

    def _add_splits(self, winners: Int64Table, left_categories: Int64s) -> None:
        """Keep the frontier's splits under their nodes' numbers."""
        numbered_winners = winners.copy()
        numbered_winners[:, NODE] = self.frontier[winners[:, NODE]]
        self.winners.append(numbered_winners)
        numbers = self.frontier[left_categories >> KEY_SHIFT]
        self.left_categories.append(numbers << KEY_SHIFT | left_categories & LOW_HALF)
        self.n_left_categories += len(left_categories)
