"""The strategy `restarts`: an independent search for one good tree.

Every rank holds the whole table, sorted once into a list of the rows for each attribute. A fifth of the rows are set
aside for validation. The ranks each grow some random trees from the other rows, with no exchange. By default each node
draws half of the attributes. The tree with the least validation error wins, and of equal ones the first.

The answer is the same on any number of ranks, but it is not that of the other strategies.
"""

import math
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING

import numpy as np

from bspmine.algorithms.independent_search import IndependentSearch, search_supersteps
from bspmine.algorithms.trees.ensembles import grow_on_one_rank
from bspmine.algorithms.trees.growth import TreeGrower
from bspmine.algorithms.trees.job import start_job
from bspmine.algorithms.trees.kernels.arrays import AMOUNT, CLASS_0
from bspmine.algorithms.trees.model import TreeModel
from bspmine.algorithms.trees.settings import TreeSettings
from bspmine.algorithms.trees.training_data import TreeTrainingData
from bspmine.algorithms.trees.tree import Tree
from bspmine.backend.arrays import Floats, Int32s
from bspmine.data.tables.columns import whole_columns
from bspmine.data.tables.table import ColumnValues, Table
from bspmine.numerics.splitmix import drawn
from bspmine.runtime import Checkpoints, World

if TYPE_CHECKING:
    from bspmine.algorithms.costing import Cost

VALIDATION_FRACTION = 0.2
_TOTAL_WEIGHT_BITS = 48
"""All rows together weigh less than 2 to this power times the largest fractional weight."""


def program(world: World, table: Table, settings: TreeSettings, checkpoints: Checkpoints | None = None) -> TreeModel:
    """Give every rank all columns, let each grow and validate its trees, and return the best."""
    with start_job(world, table, settings, checkpoints, "restarts") as job:
        columns = whole_columns(world, table, [range(job.n_attributes)] * world.size, label="columns")
        lists = job.sort_columns(columns, held_lists=job.n_attributes)
        whole_table = replace(table, values=[*columns.values(), ColumnValues()])  # Its target column is left empty.
        is_trained_on = _draw_training_rows(job.training, settings.seed)
        n_features = settings.n_features(job.n_attributes, is_classifier=bool(job.training.classes), is_restart=True)

        searches = IndependentSearch(world, range(settings.restarts), np.int64)
        grow = partial(_grow, columns, table.rows)
        solo = searches.solo  # This is a World of this rank alone.
        local_trees = grow_on_one_rank(job, solo, lists, grow, searches.local_numbers, n_features, is_trained_on)
        for tree in local_trees:
            loss = _validation_loss(tree, whole_table, job.training, is_trained_on)
            searches.offer(loss, tree.packed())

        # The ranks allgather their lowest losses, and the winner's rank broadcasts its tree.
        words = searches.best(loss_label="losses", result_label="trees")
        world.note("trees", len(words))
        winner, _ = Tree.unpacked(words, job.training.width)
        return job.model([winner], lists.has_missing)


def _grow(columns: dict[int, ColumnValues], n_rows: int, grower: TreeGrower) -> list[Tree]:
    """Grow a batch of trees, level by level. This rank has all lists, so its best splits are the winners."""
    while grower.is_growing:
        # Find each node's best split, mark the rows that go right, and divide the lists among the children.
        candidates = grower.search.search_whole_segments(grower.begin_level())
        grower.split(grower.mark_rows(candidates.splits, candidates.left_runs))
    return grower.finish(grower.threshold_values(columns, range(n_rows)), grower.left_categories())


def _draw_training_rows(training: TreeTrainingData, seed: int) -> Int32s:
    """Return 1 for each row to train on, and 0 for each to validate on. If none would be trained on, all are."""
    is_trained_on = drawn(seed, ("validation",), 0, len(training.targets), np.array([VALIDATION_FRACTION]))
    weights = is_trained_on if training.weights is None else is_trained_on * training.weights
    if not weights.any():
        is_trained_on[:] = 1
    return is_trained_on


def _validation_loss(tree: Tree, table: Table, training: TreeTrainingData, is_trained_on: Int32s) -> float:
    """Return a number that rises with the weighted errors, or squared errors, on the validation rows.

    The same sums are taken in the same order on any machine, and none of them overflows.
    """
    # A node predicts its heaviest class, or its mean target, which the tree holds relative to `offset`.
    if training.classes:
        node_predictions = tree.sums[:, CLASS_0:].argmax(axis=1)
    else:
        node_predictions = training.offset + tree.sums[:, AMOUNT]

    # A power of two scales the weights exactly, so that they add up to less than 1.
    heaviest = 1.0 if training.real_weights is None else training.real_weights.max()
    _, heaviest_bits = math.frexp(heaviest)
    weight_scale = math.ldexp(1.0, -heaviest_bits - _TOTAL_WEIGHT_BITS)

    loss = 0.0
    for first, values in table.chunks(0, table.rows, range(len(table.attributes))):
        rows = slice(first, first + values.shape[1])
        leaves = tree.leaves(values, skipped=is_trained_on[rows])  # A skipped row gets a negative leaf.
        weights = training.full_weights(rows) * weight_scale
        is_scored = (leaves >= 0) & (weights > 0)
        if not is_scored.any():
            continue
        predicted = node_predictions[leaves[is_scored]]
        truth = training.targets[rows][is_scored]
        if training.classes:
            errors = (predicted != truth) * weights[is_scored]
            loss += float(np.cumsum(errors)[-1])  # Unlike `sum`, `cumsum` adds in a fixed order.
        else:
            half_residuals = predicted / 2 - truth / 2  # The whole difference could overflow.
            errors = half_residuals * np.sqrt(weights[is_scored])
            loss = _norm(np.append(loss, errors))
    return loss


def _norm(values: Floats) -> float:
    """Return the root of the sum of the squares, which are added in order."""
    largest = float(np.abs(values).max())
    if not largest:
        return 0.0
    return largest * math.sqrt(np.cumsum((values / largest) ** 2)[-1])


def cost(settings: TreeSettings, memory_limit: int | None) -> "Cost":
    """Return the formulas. The busiest of the p ranks sorts all lists, and grows ⌈T/p⌉ of the T trees.

    - X_f: the words of the winning tree
    """
    from bspmine.algorithms.trees import peak_memory
    from bspmine.algorithms.trees.cost import TREE_FRACTION, WORD, X_f, tree_cost

    choosing = search_supersteps([], X_f, WORD, loss_label="losses", result_label="trees")
    memory = peak_memory.with_all_lists(settings, memory_limit)
    return tree_cost(settings, [choosing], memory, TREE_FRACTION, sampled_fraction=1 - VALIDATION_FRACTION)
