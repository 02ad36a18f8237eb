"""The strategy `rows`: parallel SPRINT (Shafer, Agrawal and Mehta), for a tree or a forest.

Each attribute is sorted once into a list of the rows, and rank r holds the r-th part of every list, and the tree. At
each level, prefix sums tell a rank what lies before its part of a list, so that it can score its thresholds. The ranks
then agree on each node's best split, and on the *probe*, which has a bit for each row that goes right. It suits tables
whose columns no single rank can hold.

This file has the loop for up to as many ranks as attributes. A rank's lists then have an entry for most rows, so it
keeps all rows' targets and the whole probe. `spread_rows` has the loop for more ranks.
"""

from functools import partial
from typing import TYPE_CHECKING

import numpy as np

from bspmine.algorithms.trees import spread_rows
from bspmine.algorithms.trees.ensembles import grow_on_all_ranks
from bspmine.algorithms.trees.growth import TreeGrower
from bspmine.algorithms.trees.job import start_job
from bspmine.algorithms.trees.kernels.arrays import TreeLevel
from bspmine.algorithms.trees.kernels.candidates import best_by_node
from bspmine.algorithms.trees.kernels.categories import merge_runs
from bspmine.algorithms.trees.model import TreeModel
from bspmine.algorithms.trees.row_share import takes_spread_path
from bspmine.algorithms.trees.search import LevelCandidates, SearchBatch, SplitSearch
from bspmine.algorithms.trees.settings import TreeSettings
from bspmine.algorithms.trees.shared_lists import scan_thresholds, sort_over_ranks
from bspmine.algorithms.trees.tree import Tree
from bspmine.data.tables.table import Table
from bspmine.runtime import Checkpoints, World

if TYPE_CHECKING:
    from bspmine.algorithms.costing import Cost


def program(world: World, table: Table, settings: TreeSettings, checkpoints: Checkpoints | None = None) -> TreeModel:
    """Sort the columns over the ranks, and grow each tree on all of them."""
    if takes_spread_path(settings, world.size, len(table.attributes)):
        return spread_rows.program(world, table, settings, checkpoints)
    with start_job(world, table, settings, checkpoints, "rows") as job:
        if world.size == 1:
            lists = job.sort_columns(dict(enumerate(table.values[:-1])), job.n_attributes)
        else:
            lists = sort_over_ranks(world, job).lists
        return job.model(grow_on_all_ranks(job, lists, partial(_grow, world, table)), lists.has_missing)


def _grow(world: World, table: Table, grower: TreeGrower) -> list[Tree]:
    """Grow one tree, level by level."""
    while grower.is_growing:
        level = grower.begin_level()
        candidates = _search(world, grower.search, level)
        winners = best_by_node(world.allgather(candidates.splits, label="winners"))

        # Only one rank sets a row's bit, so a sum joins the probes. It also adds up the right children's sums.
        marked = grower.mark_rows(winners, candidates.left_runs)
        world.allreduce(marked.probe_and_sums, label="probe", out=marked.probe_and_sums)
        grower.split(marked)  # For regression and for fractional weights, this also reduces the children's sums.

    # One rank has each value, and the others have 0. So the sum of their bits is exact.
    columns = dict(enumerate(table.values[:-1]))  # The last column is the target.
    local_rows = range(*table.local_range(world.rank))
    values = grower.threshold_values(columns, local_rows)
    values = world.allreduce(values.view(np.int64), label="thresholds").view(np.float64)
    return grower.finish(values, grower.left_categories())


def _search(world: World, search: SplitSearch, level: TreeLevel) -> LevelCandidates:
    """Return each node's best split among this rank's thresholds and all subsets of categories."""
    candidates = LevelCandidates(level)
    for batch in search.batches(level, sums_every_list=True):
        if len(batch.numeric):
            scan_thresholds(world, batch)
        if len(batch.categorical):
            _search_subsets(world, batch)
        candidates.add(batch)
    return candidates


def _search_subsets(world: World, batch: SearchBatch) -> None:
    """Give every rank the class counts of every category, so that all find the same subsets."""
    runs = batch.category_runs()  # A run sums up one category in one node.
    runs = merge_runs(world.allgather(runs, label="categories"), batch.width)
    batch.search_subsets(runs)


def cost(settings: TreeSettings, memory_limit: int | None) -> "Cost":
    """Return the formulas. Each of the p ranks does about a p-th of every pass.

    - D, S, c: levels of all trees, nodes that are searched for a split, and the sums for each node
    - a_n, D_n: numeric attributes, and times that each prefix sum is taken, which is D unless memory is short
    - X_p: a p-th of the words of the probe and the sums, summed over the levels
    - z: 1 if the rows are spread, when the sums go without the probe, and else 0
    """
    from bspmine.algorithms.trees import peak_memory
    from bspmine.algorithms.trees.cost import D, D_n, S, X_p, a_n, at_levels, c, tree_cost, z
    from costmodel.collectives import allreduce, prefix_sum
    from costmodel.expressions import p

    supersteps = [
        at_levels("counts before", D_n, prefix_sum, a_n * S * c),
        at_levels("entry before", D_n, prefix_sum, a_n * S),
        at_levels("probe", (1 - z) * D, allreduce, p * X_p),
        at_levels("right sums", z * D, allreduce, p * X_p),
    ]
    return tree_cost(settings, supersteps, peak_memory.with_shared_lists(settings, memory_limit), fraction=1 / p)
