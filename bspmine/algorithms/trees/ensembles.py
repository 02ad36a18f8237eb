"""The loop over a job's trees: each tree's sample of the rows, and its checkpoint.

A strategy passes in `grow`, its loop over the levels. A single tree partitions the attribute lists in place, and is
checkpointed level by level. A member of an ensemble, which is a forest or a set of restarts, works on a copy with just
its sampled rows, and is checkpointed when it is finished.
"""

from collections.abc import Callable, Iterator
from functools import partial

import numpy as np

from bspmine.algorithms.trees.attribute_lists import AttributeLists
from bspmine.algorithms.trees.growth import TreeGrower
from bspmine.algorithms.trees.job import TreeJob
from bspmine.algorithms.trees.kernels.sampling import bag_rows
from bspmine.algorithms.trees.row_lookup import take_rows
from bspmine.algorithms.trees.tiling import trees_per_batch
from bspmine.algorithms.trees.tree import Tree
from bspmine.backend.arrays import Int32s, Int32Table
from bspmine.runtime import World
from bspmine.runtime.task_checkpoints import TaskCheckpoint

LevelLoop = Callable[[TreeGrower], list[Tree]]
"""A strategy's loop, which takes a grower through all its levels and returns its trees."""


def grow_on_all_ranks(job: TreeJob, lists: AttributeLists, grow: LevelLoop) -> list[Tree]:
    """Return the job's tree or its forest's trees, which all ranks grow together, one after another."""
    n_features = job.settings.n_features(job.n_attributes, is_classifier=bool(job.training.classes))
    if job.settings.is_forest:
        return list(_grow_members(job, job.world, lists, grow, range(job.settings.trees), 1, n_features))

    weights = None if job.training.weights is None else job.training.weights[None]
    rows = take_rows(job, lists, lists, weights)
    return grow(TreeGrower(job, job.world, lists, [0], rows, n_features, job.checkpoint))


def grow_on_one_rank(
    job: TreeJob,
    solo: World,
    lists: AttributeLists,
    grow: LevelLoop,
    numbers: range,
    n_features: int,
    is_sampled: Int32s | None = None,
) -> Iterator[Tree]:
    """Yield the trees of these `numbers`, which this rank grows by itself from whole lists. Small ones grow at once.

    Each node draws `n_features` attributes. The trees learn from the rows that have 1 in `is_sampled`, or by default
    each from its bootstrap sample, or from all rows if the forest draws none.
    """
    # A minimum weight is a fraction of each tree's own weight, and a grower has only one.
    may_batch = not job.settings.min_weight_fraction_leaf
    batch_size = trees_per_batch(job.table.rows, job.n_attributes, solo.budget) if may_batch else 1
    return _grow_members(job, solo, lists, grow, numbers, batch_size, n_features, is_sampled)


def _grow_members(
    job: TreeJob,
    world: World,
    lists: AttributeLists,
    grow: LevelLoop,
    numbers: range,
    batch_size: int,
    n_features: int,
    is_sampled: Int32s | None = None,
) -> Iterator[Tree]:
    """Yield some members of an ensemble in order. The ranks of `world` grow those that the checkpoint lacks."""
    sampled_lists = lists.empty_like(world.budget)
    for first in range(0, len(numbers), batch_size):
        batch = numbers[first : first + batch_size]
        trees = _resumed_trees(job, batch)
        unfinished = [number for number in batch if number not in trees]
        if unfinished:
            rows = take_rows(job, lists, sampled_lists, _sample_weights(job, unfinished, is_sampled))
            grown = grow(TreeGrower(job, world, sampled_lists, unfinished, rows, n_features, TaskCheckpoint()))
            del rows  # The next batch's weights take the place of these.
            new_trees = dict(zip(unfinished, grown, strict=True))
            if world.rank == 0:
                _save_trees(job, new_trees)
            trees.update(new_trees)
        for number in batch:
            yield trees[number]
    job.checkpoint.done.clear()  # It has another copy of each tree that was resumed.


def _sample_weights(job: TreeJob, numbers: list[int], is_sampled: Int32s | None) -> Int32Table:
    """Return the whole weights of the rows of `job.training` in each of these trees, with the shape (trees, rows)."""
    rows = job.training.share.rows
    settings = job.settings
    rate = settings.sample_rate(job.table.rows)
    if is_sampled is None and not settings.bootstrap:
        is_sampled = np.ones(len(rows), np.int32)
    weights = []
    for number in numbers:
        repeats = bag_rows(settings.seed, number, rows.start, rows.stop, rate) if is_sampled is None else is_sampled
        weights.append(job.training.weights_of_sample(repeats, is_small=rate < 1))
    return np.stack(weights) if len(weights) > 1 else weights[0][None]


def _resumed_trees(job: TreeJob, numbers: range) -> dict[int, Tree]:
    trees = {}
    for number in numbers:
        words = job.checkpoint.done.get(job.checkpoint_name(number))
        if words is not None:
            trees[number], _ = Tree.unpacked(words, job.training.width, job.training.sum_type)
    return trees


def _save_trees(job: TreeJob, trees: dict[int, Tree]) -> None:
    sum_type = job.training.sum_type
    job.checkpoint.add({job.checkpoint_name(number): partial(tree.packed, sum_type) for number, tree in trees.items()})
