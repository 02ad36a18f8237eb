"""The steps on attribute lists of which every rank has a part: sorting them, and searching them for thresholds."""

import numpy as np

from bspmine.algorithms.trees.job import TreeJob
from bspmine.algorithms.trees.search import SearchBatch
from bspmine.algorithms.trees.sorting import SortedShare, sample_sort
from bspmine.runtime import World


def sort_over_ranks(world: World, job: TreeJob) -> SortedShare:
    """Return this rank's part of every list, by a sample sort. All ranks learn which lists have missing values."""
    tiling = job.tiling(job.table.rows / world.size, job.n_attributes)  # It cuts the lists to fit the budget.
    start, _ = job.table.local_range(world.rank)
    class_bits = job.training.class_bits[start - job.training.share.rows.start :]
    share = sample_sort(world, job.table, job.are_categorical, class_bits, tiling)
    share.lists.has_missing = world.allreduce(share.lists.has_missing, "max", label="gaps")
    return share


def scan_thresholds(world: World, batch: SearchBatch) -> None:
    """Score this rank's thresholds in a batch of lists.

    A *segment* is one node's part of one list, and has an *entry* for each row. For each segment, two prefix sums give
    the class counts of the entries on the lower ranks, and the last of those entries. The scan goes on from there.
    """
    numeric = batch.numeric
    sums = batch.sum_segments(numeric)
    sums.present[numeric] = world.prefix_sum(sums.present[numeric], label="counts before")
    sums.last[numeric] = world.prefix_sum(sums.last[numeric], "max", label="entry before")

    # Missing values sort last, but they are tried on both sides of every threshold, so all ranks need their counts.
    all_missing = None
    if len(batch.numeric_with_missing):
        missing = sums.missing[batch.numeric_with_missing]
        world.allreduce(missing, label="missing", out=missing)
        all_missing = np.zeros(sums.missing.shape, np.int64)
        all_missing[batch.numeric_with_missing] = missing
    batch.scan_thresholds(sums, all_missing)
