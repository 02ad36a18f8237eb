"""Add up the attribute lists of categories, for the search in `subsets`.

A *run* is the entries of one category in one node. It is summed up in a row of seven int64 words: its list, its node,
its key, its three sums, and its *upper* rows. Those are the rows of class 1, or those whose target is above the node's
mean. With more than two classes it takes a row for each class that it has, whose sums are the rows, the class and the
weight, and which has no upper rows. So these rows never outnumber the entries, however many classes there are.
"""

import numpy as np

from bspmine.algorithms.trees.kernels import GPU, WORKLOAD
from bspmine.algorithms.trees.kernels.arrays import (
    AMOUNT,
    KEY_SHIFT,
    NARROW,
    WEIGHT,
    FlagTable,
    ListPiece,
    RowLookup,
    Scales,
    TreeLevel,
)
from bspmine.algorithms.trees.kernels.entries import (
    add_entries,
    amount_of,
    first_with_key,
    label_of,
    row_of,
    scales_of,
    weight_of,
)
from bspmine.algorithms.trees.kernels.segments import SearchWork, search_work
from bspmine.algorithms.trees.schemes import PassSchedule
from bspmine.backend.arrays import Flags, Floats, FloatTable, Int32s, Int64s, Int64Table
from bspmine.backend.jit import compiled, inlined, unsigned
from bspmine.backend.kernel import kernel
from bspmine.backend.sorting import shell_sort

RUN_LIST, RUN_NODE, RUN_KEY, RUN_ROWS, RUN_LABEL, RUN_WEIGHT, RUN_UPPER_ROWS = range(7)
"""The columns of a run's row. For two classes or regression, its three sums begin at RUN_ROWS."""
RUN_WORDS = 7

MAX_FEW_CATEGORIES = 32
"""A column with more categories is *many-valued*. Only such columns need their upper rows, which `pooling` reads."""


def are_many_valued(n_categories: Int64s) -> Flags:
    """Return whether each list is many-valued, from its number of categories with one for a missing value."""
    return n_categories > MAX_FEW_CATEGORIES + 1


@inlined
def find_categories(runs: Int64Table, start: int, first_run: Int64s) -> int:
    """Return the number of categories in the list and node whose runs begin at `start`.

    `first_run` gets the first row of each category and then the end of the last, all counted from `start`.
    """
    j = runs[start, RUN_LIST]
    node = runs[start, RUN_NODE]
    n_categories = 0
    stop = start
    while stop < len(runs) and runs[stop, RUN_LIST] == j and runs[stop, RUN_NODE] == node:
        if stop == start or runs[stop, RUN_KEY] != runs[stop - 1, RUN_KEY]:
            first_run[n_categories] = stop - start
            n_categories += 1
        stop += 1
    first_run[n_categories] = stop - start
    return n_categories


@inlined
def _count_upper_rows(entries: Int64s, start: int, stop: int, lookup: RowLookup, scales: Scales, total: Int64s) -> int:
    """Return the upper rows in a range of entries of a node whose sums are `total`."""
    n_upper = 0
    if len(lookup.values):
        mean = total[AMOUNT] / total[WEIGHT]
        for i in range(unsigned(start), unsigned(stop)):
            n_upper += amount_of(lookup.values[row_of(entries[i])], 1.0, scales) > mean
    else:
        for i in range(unsigned(start), unsigned(stop)):
            n_upper += entries[i] & 1
    return n_upper


@inlined
def _sum_run_by_class(
    entries: Int64s, start: int, stop: int, lookup: RowLookup, scales: Scales, scratch: Int64Table, out: Int64Table
) -> int:
    """Fill in a row of `out` for each class of a run, in order, and return their number.

    `scratch` has the shape (3, width). Its first two rows come in as zeros, and are left so.
    """
    class_rows = scratch[0]
    class_weights = scratch[1]
    labels_seen = scratch[2]
    n_classes = 0
    for i in range(unsigned(start), unsigned(stop)):
        label = label_of(entries[i], lookup)
        labels_seen[unsigned(n_classes)] = label  # The next entry overwrites it unless the label is new.
        n_classes += class_rows[unsigned(label)] == 0
        class_rows[unsigned(label)] += 1
        weight, _ = weight_of(entries[i], lookup, scales)
        class_weights[unsigned(label)] += weight
    shell_sort(labels_seen, n_classes)
    for position in range(n_classes):
        label = labels_seen[position]
        out[position, RUN_ROWS] = class_rows[unsigned(label)]
        out[position, RUN_LABEL] = label
        out[position, RUN_WEIGHT] = class_weights[unsigned(label)]
        out[position, RUN_UPPER_ROWS] = 0
        class_rows[unsigned(label)] = 0
        class_weights[unsigned(label)] = 0
    return n_classes


@compiled
def _sum_runs(
    lists: Int64s, first_node: int, stop_node: int, entries: Int64s, starts: Int64Table, ends: Int64Table,
    is_many_valued: Flags, totals: Int64Table, is_searched: FlagTable, frames: FloatTable, labels: Int32s,
    weights: Int32s, values: Floats, real_weights: Floats, scratch: Int64Table, out: Int64Table,
) -> int:  # fmt: skip
    lookup = RowLookup(labels, weights, values, real_weights)
    n_filled = 0
    for j in lists:
        for node in range(first_node, stop_node):
            run_start = starts[j, node]
            while is_searched[j, node] and run_start < ends[j, node]:
                key = entries[unsigned(run_start)] >> KEY_SHIFT
                run_stop = first_with_key(entries, run_start, ends[j, node], key + 1)
                scales = scales_of(frames, node)
                if len(labels):
                    n_new = _sum_run_by_class(entries, run_start, run_stop, lookup, scales, scratch, out[n_filled:])
                else:
                    n_new = 1
                    out[n_filled, RUN_ROWS:] = 0
                    add_entries(out[n_filled, RUN_ROWS:], entries, run_start, run_stop, lookup, scales)
                    if is_many_valued[j]:
                        n_upper = _count_upper_rows(entries, run_start, run_stop, lookup, scales, totals[node])
                        out[n_filled, RUN_UPPER_ROWS] = n_upper
                for position in range(n_filled, n_filled + n_new):
                    out[unsigned(position), RUN_LIST] = j
                    out[unsigned(position), RUN_NODE] = node
                    out[unsigned(position), RUN_KEY] = key
                n_filled += n_new
                run_start = run_stop
    return n_filled


def most_run_rows(n_categories: Int64s, width: int) -> Int64s:
    """Return the most rows that one node's runs can take, in lists with so many categories and sums of this width."""
    rows_per_run = width - 1 if width > NARROW else 1
    return (n_categories + 1) * rows_per_run


@kernel("segments", "entries", "cells", workload=WORKLOAD, gpu=GPU)
def list_runs(
    piece: ListPiece, lists: Int64s, n_categories: Int64s, level: TreeLevel, lookup: RowLookup, schedule: PassSchedule
) -> tuple[Int64Table, SearchWork]:
    """Return the runs in the numbered `lists` of a piece, in order, with the shape (rows, RUN_WORDS).

    List j has `n_categories[j]` categories. It counts the segments that are searched, their entries, and the sums that
    are looked up for those.
    """
    inputs = (*piece, are_many_valued(n_categories), level.totals, level.is_searched, level.frames, *lookup)
    runs_by_task = {}

    def task(task_lists: Int64s, first_node: int, stop_node: int) -> None:
        segments = (task_lists, slice(first_node, stop_node))
        sizes = piece.end[segments] - piece.start[segments]
        most_rows = np.minimum(sizes, most_run_rows(n_categories[task_lists, None], level.width))
        out = np.empty((np.vdot(most_rows, level.is_searched[segments]), RUN_WORDS), np.int64)
        scratch = np.zeros((3, level.width), np.int64)
        n_filled = _sum_runs(task_lists, first_node, stop_node, *inputs, scratch, out)
        runs_by_task[task_lists[0], first_node] = out[:n_filled]

    schedule.run(task, lists, level.node_rows)
    parts = [runs_by_task[key] for key in sorted(runs_by_task)]
    runs = parts[0] if len(parts) == 1 else np.concatenate(parts)
    return runs, search_work(piece, lists, level, lookup)


@compiled
def _merge_equal_runs(runs: Int64Table, order: Int64s, is_by_class: bool, out: Int64Table) -> int:
    last = -1
    for index in order:
        run = runs[index]
        is_same = last >= 0 and (not is_by_class or out[last, RUN_LABEL] == run[RUN_LABEL])
        for column in range(RUN_ROWS):
            is_same = is_same and out[last, column] == run[column]
        last += not is_same
        for column in range(RUN_WORDS):
            is_sum = column >= RUN_ROWS and not (is_by_class and column == RUN_LABEL)
            if not is_same:
                out[last, column] = run[column]
            elif is_sum:
                out[last, column] += run[column]
    return last + 1


def merge_runs(runs: Int64Table, width: int) -> Int64Table:
    """Return runs from several pieces or ranks in order, with the parts of each added up. A node has `width` sums."""
    is_by_class = width > NARROW
    sort_columns = [RUN_KEY, RUN_NODE, RUN_LIST]
    if is_by_class:
        sort_columns.insert(0, RUN_LABEL)
    order = np.lexsort([runs[:, column] for column in sort_columns])
    out = np.empty_like(runs)
    n_merged = _merge_equal_runs(runs, order, is_by_class, out)
    return out[:n_merged]
