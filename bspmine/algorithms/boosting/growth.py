"""A tree while it grows. Every rank has the same one, and `kernels.planning` says how it chooses its leaves."""

from dataclasses import dataclass

import numpy as np

from bspmine.algorithms.boosting.kernels.layout import (
    COUNT,
    NO_NODE,
    NODE_WORDS,
    SPLIT_WORDS,
    SUMS,
    SplitsBySource,
)
from bspmine.algorithms.boosting.kernels.planning import Replay, best_splits, enter_splits, plan_batch
from bspmine.algorithms.boosting.settings import BoostingSettings
from bspmine.backend.arrays import Int64s


@dataclass
class GrowthTally:
    """The batches in which rows were divided, those in which nodes were searched, and the pairs of such nodes."""

    divisions: int = 0
    searches: int = 0
    pairs: int = 0


class GrowingTree:
    """The known nodes of the tree for one `output`, and the batch that is expanded next.

    `totals` are the sums of all rows. A batch expands up to `most_parents` leaves, which changes no tree.

    Attributes
    ----------
    nodes
        The known nodes, with room for more. Not all of them end up in the tree.
    parents
        The leaves whose rows are to be divided now.
    siblings
        The pairs of nodes that are then to be searched. At first that is the root alone.
    """

    def __init__(
        self, output: int, totals: Int64s, settings: BoostingSettings, most_parents: int, tally: GrowthTally
    ) -> None:
        self.output = output
        self.nodes = np.zeros((2 * most_parents + 2 * settings.max_leaves, NODE_WORDS), np.int64)
        self.nodes[0, SUMS : SUMS + len(totals)] = totals
        self.parents = np.empty(0, np.int64)
        self.siblings = np.array([[0, NO_NODE]])
        self.replay = Replay(settings.max_leaves)
        self.is_growing = True
        self._tally = tally
        self._n_nodes = 1
        self._settings = settings
        self._most_parents = most_parents

    def enter(self, candidates: SplitsBySource) -> None:
        """Give each of the `siblings` the best of its candidate splits."""
        self._tally.searches += 1
        self._tally.pairs += len(self.siblings)
        best = np.empty((candidates.shape[1], SPLIT_WORDS), np.int64)
        best_splits(candidates, best)
        enter_splits(best, self.siblings, self.nodes)

    def plan(self) -> None:
        """Choose the next `parents` and `siblings`. If there are none, the tree is no longer growing."""
        if len(self.nodes) < self._n_nodes + 2 * self._most_parents:
            self.nodes = np.resize(self.nodes, (2 * len(self.nodes), NODE_WORDS))
        limits = self._most_parents, self._settings.min_samples_leaf, self._settings.max_depth
        self.parents, self.siblings = plan_batch(self.nodes, self._n_nodes, self.replay, *limits)
        self._n_nodes += 2 * len(self.parents)
        self.is_growing = len(self.parents) > 0
        self._tally.divisions += self.is_growing

    @property
    def batch_fraction(self) -> float:
        """The fraction of all rows that is in the `parents`, or 1 at first."""
        n_rows = self.nodes[:, SUMS + COUNT]
        return n_rows[self.parents].sum() / n_rows[0] if len(self.parents) else 1.0

    @property
    def chosen(self) -> Int64s:
        """The row in `nodes` of each node of the finished tree, whose split i made the nodes 2i + 1 and 2i + 2."""
        return self.replay.known[: 2 * self.replay.n_splits + 1]

    @property
    def inner(self) -> Int64s:
        """The number in the finished tree of the node of each split."""
        return self.replay.split[: self.replay.n_splits]
