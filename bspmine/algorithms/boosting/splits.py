"""The search for splits among the attributes that a rank owns."""

import math

import numpy as np

from bspmine.algorithms.boosting.binned_rows import LEAST_SHARED_WORDS
from bspmine.algorithms.boosting.growth import GrowingTree
from bspmine.algorithms.boosting.histogram_layout import HistogramLayout
from bspmine.algorithms.boosting.kernels.layout import (
    HESSIAN_ONE,
    N_SUMS,
    SPLIT_WORDS,
    Histograms,
    OwnedHistograms,
    SplitsBySource,
)
from bspmine.algorithms.boosting.kernels.planning import best_splits
from bspmine.algorithms.boosting.kernels.search import NUMBER, search_histograms
from bspmine.algorithms.boosting.settings import BoostingSettings
from bspmine.algorithms.boosting.training_rows import TrainingRows
from bspmine.backend.arrays import Floats
from bspmine.runtime import World
from bspmine.runtime.randomness import random_stream

_LEAST_HESSIAN = 1e-3
_CATEGORY_L2 = 10.0
"""These two are for rows of weight 1, and grow with the mean weight."""
_MOST_L2 = 1e60


def split_limits(settings: BoostingSettings, training: TrainingRows) -> Floats:
    """Return the `limits` of `search_histograms`."""
    l2 = min(_MOST_L2, settings.l2 / training.weight_scale * HESSIAN_ONE)
    of_mean_row = training.mean_weight * HESSIAN_ONE
    return np.array([l2, settings.min_samples_leaf, _LEAST_HESSIAN * of_mean_row, _CATEGORY_L2 * of_mean_row])


class HistogramSearch:
    """It searches a rank's attributes, and keeps their histograms for the leaves that could be chosen."""

    def __init__(
        self,
        world: World,
        layout: HistogramLayout,
        settings: BoostingSettings,
        limits: Floats,
        most_parents: int,
    ) -> None:
        self.limits = limits
        self._world = world
        self._settings = settings
        self._n_attributes = int(layout.bounds[-1])
        self._n_searchers = min(world.size, self._n_attributes)
        self._owned = layout.searched(world.rank, world.size)
        self._drawn = self._owned
        self._pool = np.empty((settings.max_leaves - 1 + most_parents, layout.owner_cells, N_SUMS), np.int64)
        self._received = np.empty((1, most_parents, layout.owner_cells, N_SUMS), np.int64)

    def room_for(self, tree: GrowingTree) -> OwnedHistograms:
        """Return an array that can receive this rank's part of the histograms of the tree's `siblings`."""
        return self._received[:, : len(tree.siblings)]

    def draw_attributes(self, tree_number: int) -> None:
        """Draw the attributes that a tree may test. All ranks draw the same."""
        if self._settings.max_features == 1:
            return
        n_drawn = math.ceil(self._settings.max_features * self._n_attributes)
        places = random_stream(self._settings.seed, "attributes", tree_number).permutation(self._n_attributes)
        self._drawn = self._owned[places[self._owned[:, NUMBER]] < n_drawn]

    def best(self, tree: GrowingTree, summed: Histograms) -> SplitsBySource:
        """Return this rank's best split of each of the tree's `siblings`, from the smaller ones' histograms."""
        n_parts = min(self._settings.threads, 1 + summed.size // LEAST_SHARED_WORDS)
        by_part = np.zeros((n_parts, 2 * len(tree.siblings), SPLIT_WORDS), np.int64)

        def search(part: int) -> None:
            attributes = self._drawn[len(self._drawn) * part // n_parts : len(self._drawn) * (part + 1) // n_parts]
            search_histograms(summed, self._pool, tree.nodes, tree.siblings, attributes, self.limits, by_part[part])

        self._world.parallel_for(search, n_parts)
        if n_parts > 1:
            best_splits(by_part, by_part[0])
        return by_part[:1]

    def best_in_place(self, tree: GrowingTree, summed: Histograms) -> SplitsBySource:
        """Return the same at this rank's place among those that search, and zeros at the others' places."""
        candidates = np.zeros((self._n_searchers, 2 * len(tree.siblings), SPLIT_WORDS), np.int64)
        if len(self._owned):
            candidates[self._world.rank] = self.best(tree, summed)[0]
        return candidates
