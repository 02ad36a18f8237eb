"""The strategy `trees`: each rank grows some of a forest's trees by itself.

Every rank holds the whole table, sorted once into a list of the rows for each attribute. Rank r grows the trees r,
r + p, and so on, with no exchange. One allgather at the end gives every rank the forest. A tree's random draws depend
on its number alone, so the forest is the same as under any other strategy.
"""

from functools import partial
from typing import TYPE_CHECKING

import numpy as np

from bspmine.algorithms.trees.ensembles import grow_on_one_rank
from bspmine.algorithms.trees.growth import TreeGrower
from bspmine.algorithms.trees.job import start_job
from bspmine.algorithms.trees.model import TreeModel
from bspmine.algorithms.trees.settings import TreeSettings
from bspmine.algorithms.trees.tree import Tree
from bspmine.data.tables.columns import whole_columns
from bspmine.data.tables.table import ColumnValues, Table
from bspmine.runtime import Checkpoints, World

if TYPE_CHECKING:
    from bspmine.algorithms.costing import Cost


def program(world: World, table: Table, settings: TreeSettings, checkpoints: Checkpoints | None = None) -> TreeModel:
    """Give every rank all columns, let each grow its trees, and gather those."""
    with start_job(world, table, settings, checkpoints, "trees") as job:
        columns = whole_columns(world, table, [range(job.n_attributes)] * world.size, label="columns")
        lists = job.sort_columns(columns, held_lists=job.n_attributes)

        local_numbers = range(world.rank, settings.trees, world.size)
        n_features = settings.n_features(job.n_attributes, is_classifier=bool(job.training.classes))
        grow = partial(_grow, columns, table.rows)
        local_trees = list(grow_on_one_rank(job, world.solo(), lists, grow, local_numbers, n_features))
        return job.model(_gather_forest(world, local_trees, settings.trees, job.training.width), lists.has_missing)


def _grow(columns: dict[int, ColumnValues], n_rows: int, grower: TreeGrower) -> list[Tree]:
    """Grow a batch of trees, level by level. This rank has all lists, so its best splits are the winners."""
    while grower.is_growing:
        # Find each node's best split, mark the rows that go right, and divide the lists among the children.
        candidates = grower.search.search_whole_segments(grower.begin_level())
        grower.split(grower.mark_rows(candidates.splits, candidates.left_runs))
    return grower.finish(grower.threshold_values(columns, range(n_rows)), grower.left_categories())


def _gather_forest(world: World, local_trees: list[Tree], n_trees: int, width: int) -> list[Tree]:
    """Return all ranks' trees in the order of their numbers.

    A tree travels packed as int64 words, with `width` sums for each node, such as its rows and its classes' weights.
    A rank reuses its own trees instead of the gathered copies, so as not to hold them twice.
    """
    leaving = local_trees if world.size > 1 else []
    words = np.concatenate([np.empty(0, np.int64), *(tree.packed() for tree in leaving)])
    world.note("trees", len(words))
    words = world.allgather(words, label="trees")
    if world.size == 1:
        return local_trees

    forest = {}
    for rank in range(world.size):
        for index, number in enumerate(range(rank, n_trees, world.size)):
            tree, words = Tree.unpacked(words, width)
            forest[number] = local_trees[index] if rank == world.rank else tree
    return [forest[number] for number in range(n_trees)]


def cost(settings: TreeSettings, memory_limit: int | None) -> "Cost":
    """Return the formulas. The busiest of the p ranks sorts all lists, and grows ⌈T/p⌉ of the T trees.

    - X_f: the most words of trees that a rank sends
    """
    from bspmine.algorithms.trees import peak_memory
    from bspmine.algorithms.trees.cost import TREE_FRACTION, WORD, X_f, tree_cost
    from costmodel.collectives import allgather
    from costmodel.program import Superstep

    gathering = Superstep("trees", [], allgather(X_f, WORD))
    memory = peak_memory.with_all_lists(settings, memory_limit)
    return tree_cost(settings, [gathering], memory, TREE_FRACTION)
