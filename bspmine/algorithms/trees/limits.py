"""What fits in a rank's memory budget while a tree grows. Ranks that share lists all come to the same answers.

The model and the tables of a level cannot go to the disk, so a model that outgrows its allowance stops the job. The
search of a level is cut into batches that fit. A *segment* is one node's part of one attribute list, and a *run* holds
the sums of one category in one node.
"""

from collections.abc import Iterator
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from bspmine.algorithms.trees.frontier import SPARE_DIVISOR
from bspmine.algorithms.trees.kernels.arrays import TreeLevel
from bspmine.algorithms.trees.kernels.categories import most_run_rows
from bspmine.algorithms.trees.settings import TreeSettings
from bspmine.algorithms.trees.tiling import ListTiling
from bspmine.backend.arrays import Int64s
from bspmine.data.tables.categories import NAME_BYTES
from bspmine.data.tables.sparse_budget import check_expansion_fits
from bspmine.data.tables.table import Table
from bspmine.errors import InputError
from bspmine.runtime.memory_budget import MemoryBudget
from costmodel.words import size

BATCH_DIVISOR = 8
"""The search of one batch may take the budget divided by this."""
RUN_BYTES = 168
"""A row of runs takes these bytes, as it is joined and sorted, and as it is pooled and searched."""
_BEST_BYTES = 56
_SEGMENT_SUM_BYTES = 48
"""A search takes these bytes for a segment, and for each of its sums if those are added up beforehand."""

_ENTRY_BYTES = 8
_FLOAT_BYTES = 8
_GROWING_NODE_BYTES = 200
_GROWING_CATEGORY_BYTES = 48
"""A node without its sums, and a category that goes left, take these bytes in a tree that is growing."""
_GROWN_NODE_BYTES = 80
_GROWN_CATEGORY_BYTES = 24
"""They take these bytes in a forest that is being gathered."""
_MAX_COPIED_BYTES = 2**25
"""The C library may copy an array of up to this size when it grows. It remaps a larger one."""
_VALUE_BYTES = 64
"""A value of the table takes at most these bytes in all of its copies."""

_FRAME_BYTES = 344
_FRAMED_SUM_BYTES = 120
_EXACT_SUM_BYTES = 64
_WEIGHTED_SUM_BYTES = 80
"""Splitting a node takes these bytes for its sides' frames, and for each sum: in a frame, exact, or with factors."""
_BLOCK_SEGMENT_BYTES = 96
_SEGMENT_FLAG_BYTES = 2
"""It takes these bytes for each list of the block that is in memory, and these for each list at all."""


def model_allowance(table: Table, budget: MemoryBudget) -> int:
    """Return the bytes for the model. Under a limit that is half of the budget, or what a small table leaves over."""
    if not budget.limit:
        return budget.bytes
    value_bytes = _VALUE_BYTES * table.rows * len(table.columns)
    name_bytes = sum(NAME_BYTES + len(name) for column in table.columns for name in column.categories or ())
    return max(budget.bytes // 2, budget.bytes - budget.bytes // BATCH_DIVISOR - value_bytes - name_bytes)


def check_lists_fit(table: Table, settings: TreeSettings, strategy: str, n_ranks: int, budget: MemoryBudget) -> None:
    """Refuse a sparse table whose lists cannot fit. They have an entry for each 0 too, and an ensemble copies them."""
    n_copies = 2 if settings.is_forest or strategy == "restarts" else 1
    n_sharing_ranks = 1 if strategy in ("trees", "restarts") else n_ranks
    check_expansion_fits(table, n_copies * _ENTRY_BYTES, n_sharing_ranks, budget)


class SumKind(NamedTuple):
    """The sums of a node: their number, whether they are floats in a frame, and whether classes have factors."""

    width: int
    needs_frames: bool
    has_class_factors: bool


class GrowingSize(NamedTuple):
    """The size of the trees that a rank grows at once. `tree_nodes` are the largest's, and the others are totals."""

    n_trees: int
    tree_nodes: int
    n_left_categories: int
    frontier_nodes: int
    width: int


def frontier_node_bytes(sums: SumKind, tiling: ListTiling, n_lists: int, extra_segment_bytes: int) -> int:
    """Return what a level's tables take for each node that it splits: its sides' sums, and its segments' bounds."""
    if sums.needs_frames:
        sum_bytes = _FRAME_BYTES + _FRAMED_SUM_BYTES * sums.width
    elif sums.has_class_factors:
        sum_bytes = _WEIGHTED_SUM_BYTES * sums.width
    else:
        sum_bytes = _EXACT_SUM_BYTES * sums.width
    return sum_bytes + _BLOCK_SEGMENT_BYTES * tiling.block_lists + (_SEGMENT_FLAG_BYTES + extra_segment_bytes) * n_lists


def check_model(
    trees: GrowingSize, settings: TreeSettings, node_bytes: int, allowance: int, budget: MemoryBudget
) -> None:
    """Stop if the growing trees, a level's tables and the rest of a forest would exceed the `allowance`.

    Every tree of a forest is taken to have as many nodes as the largest so far. A node of the frontier takes
    `node_bytes`. The sums are held twice while trees are taken apart or pruned, and while a forest is gathered.
    """
    width = trees.width
    tree_nodes = trees.tree_nodes
    sum_bytes = trees.n_trees * tree_nodes * _FLOAT_BYTES * width
    growing_bytes = (
        trees.n_trees * tree_nodes * _GROWING_NODE_BYTES
        + trees.n_left_categories * _GROWING_CATEGORY_BYTES
        + sum_bytes
        + sum_bytes // SPARE_DIVISOR
    )
    copies_sums = trees.n_trees > 1 or settings.prunes
    copy_bytes = sum_bytes if copies_sums else min(sum_bytes, _MAX_COPIED_BYTES)
    peak = growing_bytes + max(copy_bytes, trees.frontier_nodes * node_bytes)

    if settings.is_forest:
        tree_categories = trees.n_left_categories // trees.n_trees
        grown_node_bytes = _GROWN_NODE_BYTES + 2 * _FLOAT_BYTES * width
        grown_bytes = tree_nodes * grown_node_bytes + tree_categories * _GROWN_CATEGORY_BYTES
        other_trees = settings.trees - trees.n_trees
        peak = max(peak + other_trees * grown_bytes, settings.trees * grown_bytes)
    if peak > allowance:
        raise InputError(
            f"a tree reaches {tree_nodes:,} nodes, and the model no longer fits in {budget}; give "
            "--max-depth, a larger --min-samples-leaf, fewer trees or more memory"
        )


def search_batches(
    n_categories: Int64s, level: TreeLevel, needs_sums: bool, budget: MemoryBudget
) -> Iterator[tuple[slice, slice]]:
    """Yield ranges of lists and of nodes that can be searched at once: whole lists where those fit, or parts of one.

    `n_categories` counts each list's categories, and is 0 for numbers. If the search `needs_sums`, it adds up every
    segment beforehand.
    """
    n_lists = len(n_categories)
    n_nodes = len(level.totals)
    all_nodes = slice(0, n_nodes)
    allowed = budget.bytes // BATCH_DIVISOR
    segment_bytes = _segment_bytes(level.width, needs_sums)
    most_runs = np.count_nonzero(n_categories) * int(level.node_rows.sum())
    if n_lists * n_nodes * segment_bytes + most_runs * RUN_BYTES <= allowed:
        yield slice(0, n_lists), all_nodes
        return

    first_list = 0
    batch_bytes = 0
    runs_by_list = np.where(n_categories > 0, most_run_rows(n_categories, level.width), 0)
    for j, node_runs in enumerate(runs_by_list.tolist()):
        bytes_by_node = segment_bytes + np.minimum(level.node_rows, node_runs) * RUN_BYTES
        if node_runs:
            check_runs_fit(min(int(level.node_rows.max()), node_runs), level.width, needs_sums, budget)
        list_bytes = int(bytes_by_node.sum())
        if first_list < j and batch_bytes + list_bytes > allowed:
            yield slice(first_list, j), all_nodes
            first_list = j
            batch_bytes = 0
        if list_bytes <= allowed:
            batch_bytes += list_bytes
            continue

        batch_of_node = np.cumsum(bytes_by_node) // allowed
        first_nodes = np.flatnonzero(np.diff(batch_of_node, prepend=-1))
        for start, stop in pairwise([*first_nodes.tolist(), n_nodes]):
            yield slice(j, j + 1), slice(start, stop)
        first_list = j + 1
    if first_list < n_lists:
        yield slice(first_list, n_lists), all_nodes


def _segment_bytes(width: int, needs_sums: bool) -> int:
    """Return the bytes that the search of one segment takes, without its runs."""
    return _BEST_BYTES + (_SEGMENT_SUM_BYTES * width if needs_sums else 0)


def check_runs_fit(n_run_rows: int, width: int, needs_sums: bool, budget: MemoryBudget) -> None:
    """Stop if one segment's runs, which cannot be searched in parts, would take over half of a limit's budget."""
    needed = _segment_bytes(width, needs_sums) + n_run_rows * RUN_BYTES
    if budget.limit and 2 * needed > budget.bytes:
        raise InputError(
            f"the sums of one column's categories take {size(needed)}, which is too much for {budget}; "
            f"give {size(2 * needed - budget.bytes)} more"
        )
