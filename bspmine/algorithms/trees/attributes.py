"""The strategy `attributes`: SPRINT (Shafer, Agrawal and Mehta) with the attributes divided among the ranks.

Each attribute is sorted once into a list of the rows, and a rank holds the whole lists of some attributes. A node's
rows are one *segment* of each list. Every rank also holds all rows' targets, and the tree. At each level a rank
searches its segments with no exchange. The ranks then agree on each node's best split, and on the *probe*, which has a
bit for each row that goes right. It can use no more ranks than there are attributes. It grows a tree or a forest.
"""

from functools import partial
from typing import TYPE_CHECKING

import numpy as np

from bspmine.algorithms.trees.ensembles import grow_on_all_ranks
from bspmine.algorithms.trees.growth import TreeGrower
from bspmine.algorithms.trees.job import TreeJob, start_job
from bspmine.algorithms.trees.kernels.candidates import best_by_node
from bspmine.algorithms.trees.model import TreeModel
from bspmine.algorithms.trees.settings import TreeSettings
from bspmine.algorithms.trees.tree import Tree
from bspmine.data.tables.columns import whole_columns
from bspmine.data.tables.table import ColumnValues, Table
from bspmine.runtime import Checkpoints, World

if TYPE_CHECKING:
    from bspmine.algorithms.costing import Cost


def program(world: World, table: Table, settings: TreeSettings, checkpoints: Checkpoints | None = None) -> TreeModel:
    """Give each rank its attributes' whole columns, and grow each tree on all ranks."""
    with start_job(world, table, settings, checkpoints, "attributes") as job:
        columns = whole_columns(world, table, job.attribute_ranges(), label="columns")
        lists = job.sort_columns(columns, held_lists=len(columns))
        has_missing = world.allreduce(lists.has_missing, "max", label="gaps")
        return job.model(grow_on_all_ranks(job, lists, partial(_grow, world, job, columns)), has_missing)


def _grow(world: World, job: TreeJob, columns: dict[int, ColumnValues], grower: TreeGrower) -> list[Tree]:
    """Grow one tree, level by level."""
    while grower.is_growing:
        level = grower.begin_level()
        candidates = grower.search.search_whole_segments(level)
        winners = best_by_node(world.allgather(candidates.splits, label="winners"))

        # Only one rank sets a row's bit, so a sum joins the probes. The right children's class counts go with them.
        marked = grower.mark_rows(winners, candidates.left_runs)
        world.allreduce(marked.probe_and_sums, label="probe", out=marked.probe_and_sums)
        grower.split(marked)  # Regression and fractional weights need a further allreduce in here, of real sums.

    # A threshold is the midpoint of two neighbouring values. Only an attribute's rank knows those, and the categories
    # of its splits. The others have 0 for the values, so the sum of their bits is exact.
    values = grower.threshold_values(columns, range(job.table.rows))
    values = world.allreduce(values.view(np.int64), label="thresholds").view(np.float64)
    left_categories = grower.left_categories()
    if any(job.are_categorical):
        left_categories = world.allgather(left_categories, label="subsets")
    return grower.finish(values, left_categories)


def cost(settings: TreeSettings, memory_limit: int | None) -> "Cost":
    """Return the formulas. The busiest of the p ranks has ⌈a/p⌉ of the a lists, and does that fraction of the work.

    - D: levels of all trees
    - X_p: a p-th of the words of the probe and the sums, summed over the levels
    """
    from bspmine.algorithms.trees import peak_memory
    from bspmine.algorithms.trees.cost import LIST_FRACTION, D, X_p, at_levels, tree_cost
    from costmodel.collectives import allreduce
    from costmodel.expressions import p

    probe = at_levels("probe", D, allreduce, p * X_p)
    memory = peak_memory.with_whole_lists(settings, memory_limit)
    return tree_cost(settings, [probe], memory, LIST_FRACTION)
