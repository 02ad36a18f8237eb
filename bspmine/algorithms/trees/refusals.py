"""Apply the checks that a run of trees makes as it goes to the sizes that a pilot expects."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from bspmine.algorithms.trees import limits
from bspmine.algorithms.trees.counts import INDEPENDENT_STRATEGIES
from bspmine.algorithms.trees.growth_laws import MAX_DEPTH_BITS
from bspmine.algorithms.trees.kernels.categories import most_run_rows
from bspmine.algorithms.trees.kernels.slots import BYTE_SLOTS
from bspmine.algorithms.trees.row_share import spreads_rows
from bspmine.algorithms.trees.row_slots import check_slots_fit
from bspmine.algorithms.trees.segment_owners import OWNER_BYTES
from bspmine.algorithms.trees.settings import TreeSettings
from bspmine.algorithms.trees.tiling import tiling_for, trees_per_batch
from bspmine.algorithms.trees.training_data import check_sample_fits, check_targets_fit
from bspmine.data.tables.table import Table
from bspmine.runtime.memory_budget import MemoryBudget

_LARGEST_RANDOM_TREE = 1.15
"""The largest of several random trees is taken to have so many times the nodes of their average."""
_UNCERTAINTIES = 2
"""The nodes are taken to be more than their estimate by so many times its relative error."""
REGRESSION_TARGET_BYTES = 8


@dataclass(frozen=True)
class ExpectedTrees:
    """A job as its pilot expects it.

    Attributes
    ----------
    table
        A table with the whole data's columns and number of rows. Its values are not used.
    counts, uncertainty
        The counts on one rank, which `counts.MEANINGS` explains, and their relative error.
    """

    table: Table
    settings: TreeSettings
    counts: dict[str, Any]
    uncertainty: float

    def check(self, strategy: str, n_ranks: int, budget: MemoryBudget) -> None:
        """Raise the error with which a run would be refused or stopped, if it would be."""
        table = self.table
        n_attributes = len(table.attributes)
        is_spread = strategy == "rows" and spreads_rows(n_ranks, n_attributes)
        check_sample_fits(table, self.settings)
        limits.check_lists_fit(table, self.settings, strategy, n_ranks, budget)
        check_targets_fit(table, self.settings, self.counts["y"], is_spread, n_ranks, budget)
        if is_spread:
            check_slots_fit(n_attributes * math.ceil(table.rows / n_ranks) + BYTE_SLOTS * n_ranks)

        width = self.counts["c"]
        n_categories = [len(column.categories) + 1 for column in table.attributes if column.categories is not None]
        if n_categories:
            root_run_rows = min(table.rows, int(most_run_rows(np.array(n_categories), width).max()))
            limits.check_runs_fit(root_run_rows, width, needs_sums=True, budget=budget)

        needs_frames = self.counts["y"] == REGRESSION_TARGET_BYTES or table.weights is not None
        sums = limits.SumKind(width, needs_frames, has_class_factors=bool(self.settings.class_weight))
        tiling = tiling_for(table.rows, n_attributes, table.rows, n_attributes, budget)
        node_bytes = limits.frontier_node_bytes(sums, tiling, n_attributes, OWNER_BYTES if strategy == "subtree" else 0)
        size = self._largest_size(strategy, n_ranks, budget)
        limits.check_model(size, self.settings, node_bytes, limits.model_allowance(table, budget), budget)

    def _largest_size(self, strategy: str, n_ranks: int, budget: MemoryBudget) -> limits.GrowingSize:
        """Return a size that the trees pass at no level: that of all their nodes, and of their widest frontier."""
        counts = self.counts
        n_trees = counts["T"]
        margin = 1 + _UNCERTAINTIES * self.uncertainty
        if n_trees > 1:
            margin *= _LARGEST_RANDOM_TREE
        most_searched = min(2 ** min(self.settings.max_depth, MAX_DEPTH_BITS), self.table.rows)
        searched_nodes = min(margin * counts["S"] / n_trees, most_searched)
        widest_level = min(margin * counts["W"], (searched_nodes + 1) / 2, 2 * self.settings.max_leaf_nodes)
        tree_nodes = math.ceil(2 * searched_nodes) + 1

        n_at_once = 1
        if strategy in INDEPENDENT_STRATEGIES:
            batch_size = trees_per_batch(self.table.rows, len(self.table.attributes), budget)
            n_at_once = min(math.ceil(n_trees / n_ranks), batch_size)
        return limits.GrowingSize(
            n_trees=n_at_once,
            tree_nodes=tree_nodes,
            n_left_categories=math.ceil(n_at_once * tree_nodes * counts["L"] / counts["N"]),
            frontier_nodes=math.ceil(n_at_once * widest_level),
            width=counts["c"],
        )
