"""The strategy `rows` on more ranks than attributes, where nothing that a rank holds grows with the whole table.

The lists are divided and searched for thresholds as on few ranks. Three things differ:

- Targets, weights and the probe are kept with the entries, as `row_slots` describes.
- One rank searches the categories of each list and node, where on few ranks all do.
- The best splits are agreed by reductions, so that no rank sees the candidates of all.
"""

from dataclasses import replace
from functools import partial

import numpy as np

from bspmine.algorithms.trees.assembly import look_up_cells
from bspmine.algorithms.trees.ensembles import grow_on_all_ranks
from bspmine.algorithms.trees.growth import TreeGrower
from bspmine.algorithms.trees.job import TreeJob, start_job
from bspmine.algorithms.trees.kernels.arrays import KEY_SHIFT, MISSING
from bspmine.algorithms.trees.kernels.candidates import (
    ATTRIBUTE,
    CANDIDATE_WORDS,
    LEFT_ENTRY,
    MISSING_SIDE,
    NODE,
    RIGHT_ENTRY,
    SCORE,
)
from bspmine.algorithms.trees.kernels.categories import RUN_LIST, RUN_NODE, merge_runs
from bspmine.algorithms.trees.model import TreeModel
from bspmine.algorithms.trees.row_slots import RowSlots
from bspmine.algorithms.trees.search import LevelCandidates, SearchBatch
from bspmine.algorithms.trees.settings import TreeSettings
from bspmine.algorithms.trees.shared_lists import scan_thresholds, sort_over_ranks
from bspmine.algorithms.trees.tree import Tree
from bspmine.backend.arrays import Floats, Int64Table
from bspmine.data.tables.table import Table
from bspmine.runtime import Checkpoints, World

_SIDE_SHIFT = 31
_ATTRIBUTE_SHIFT = 33
"""Splits of equal scores are ordered by attribute << 33 | missing side << 31 | the first key on the right."""
_LAST_IN_ORDER = np.iinfo(np.int64).max


def program(world: World, table: Table, settings: TreeSettings, checkpoints: Checkpoints | None = None) -> TreeModel:
    """Sort the columns over the ranks, give the entries their slots, and grow each tree on all ranks."""
    with start_job(world, table, settings, checkpoints, "rows", is_spread=True) as job:
        share = sort_over_ranks(world, job)
        slots = RowSlots(world, table, share, job.training)
        grow = partial(_grow, world, job, slots)
        return job.model(grow_on_all_ranks(replace(job, slots=slots), share.lists, grow), share.lists.has_missing)


def _grow(world: World, job: TreeJob, slots: RowSlots, grower: TreeGrower) -> list[Tree]:
    """Grow one tree, level by level."""
    while grower.is_growing:
        level = grower.begin_level()
        candidates = LevelCandidates(level)
        for batch in grower.search.batches(level, sums_every_list=True):
            if len(batch.numeric):
                scan_thresholds(world, batch)
            if len(batch.categorical):
                _search_subsets(world, batch)
            candidates.add(batch)
        winners = _agree_on_winners(world, candidates.splits, len(level.totals))

        marked = grower.mark_rows(winners, _winning_subsets(world, job, winners, candidates.left_runs))
        world.allreduce(marked.right_sums, label="right sums", out=marked.right_sums)
        # For regression and for fractional weights, this also reduces the children's sums.
        grower.split(marked, slots.complete_probe)
    return grower.finish(_threshold_values(world, job.table, slots, grower), grower.left_categories())


def _search_subsets(world: World, batch: SearchBatch) -> None:
    """Deal the batch's segments of categories to the ranks. Each gets the runs of its own, and searches them."""
    runs = batch.category_runs()  # A run sums up one category in one node.
    n_nodes = batch.nodes.stop - batch.nodes.start
    segments = np.searchsorted(batch.categorical, runs[:, RUN_LIST]) * n_nodes + runs[:, RUN_NODE]
    ranks = segments * world.size // (len(batch.categorical) * n_nodes)  # These rise, as the runs are in order.
    runs, _ = world.alltoall(runs, np.bincount(ranks, minlength=world.size), label="runs")
    batch.search_subsets(merge_runs(runs, batch.width))


def _agree_on_winners(world: World, candidates: Int64Table, n_nodes: int) -> Int64Table:
    """Return what `best_by_node` would for all ranks' candidates, with only the keys in their entries.

    Three reductions find each node's best score, the first split that has it, and that split's last key on the left.
    """
    scores = np.full(n_nodes, -np.inf)
    scores[candidates[:, NODE]] = candidates[:, SCORE].view(np.float64)
    world.allreduce(scores, "max", label="best splits", out=scores)
    candidates = candidates[candidates[:, SCORE].view(np.float64) == scores[candidates[:, NODE]]]

    places = candidates[:, ATTRIBUTE] << _ATTRIBUTE_SHIFT
    places |= candidates[:, MISSING_SIDE] << _SIDE_SHIFT
    places |= candidates[:, RIGHT_ENTRY] >> KEY_SHIFT
    first_places = np.full(n_nodes, _LAST_IN_ORDER)
    first_places[candidates[:, NODE]] = places
    world.allreduce(first_places, "min", label="best splits", out=first_places)
    candidates = candidates[places == first_places[candidates[:, NODE]]]

    left_keys = np.zeros(n_nodes, np.int64)
    left_keys[candidates[:, NODE]] = candidates[:, LEFT_ENTRY] >> KEY_SHIFT
    world.allreduce(left_keys, "max", label="best splits", out=left_keys)

    winners = np.empty((n_nodes, CANDIDATE_WORDS), np.int64)
    winners[:, NODE] = np.arange(n_nodes)
    winners[:, SCORE] = scores.view(np.int64)
    winners[:, ATTRIBUTE], cuts = np.divmod(first_places, 1 << _ATTRIBUTE_SHIFT)
    winners[:, MISSING_SIDE], right_keys = np.divmod(cuts, 1 << _SIDE_SHIFT)
    winners[:, RIGHT_ENTRY] = right_keys << KEY_SHIFT
    winners[:, LEFT_ENTRY] = left_keys << KEY_SHIFT
    return winners[scores > -np.inf]


def _winning_subsets(world: World, job: TreeJob, winners: Int64Table, left_runs: Int64Table) -> Int64Table:
    """Return the categories that go left in all winning splits, given those of the splits that this rank has found."""
    if not job.n_categories[winners[:, ATTRIBUTE]].any():
        return left_runs[:0]
    winning_segments = winners[:, NODE] << KEY_SHIFT | winners[:, ATTRIBUTE]
    left_runs = left_runs[np.isin(left_runs[:, RUN_NODE] << KEY_SHIFT | left_runs[:, RUN_LIST], winning_segments)]
    return world.allgather(left_runs, label="subsets")


def _threshold_values(world: World, table: Table, slots: RowSlots, grower: TreeGrower) -> Floats:
    """Return the values on either side of every threshold, of which the ranks know the keys.

    A key is a position in the sorted list. The rank that holds that position knows its row, and the row's owner has its
    value. The other ranks give 0, so both sums are exact.
    """
    attributes, entries = grower.threshold_entries()
    keys = entries >> KEY_SHIFT
    held_positions = dict(enumerate(slots.positions))
    rows = look_up_cells(attributes, keys, dict(enumerate(slots.sorted_rows)), held_positions).astype(np.int64)
    world.allreduce(rows, label="thresholds", out=rows)

    columns = dict(enumerate(table.values[:-1]))  # The last column is the target.
    values = look_up_cells(attributes, rows, columns, dict.fromkeys(columns, range(*table.local_range(world.rank))))
    values = world.allreduce(values.view(np.int64), label="thresholds").view(np.float64)
    values[keys == MISSING] = np.nan
    return values
