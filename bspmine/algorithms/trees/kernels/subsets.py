"""Find the subset of a list's categories that splits a node best.

The input is *runs*: the sums of each category in each node, as `categories` makes them. A few categories are searched
exhaustively. More are put in some orders, and every prefix of each order is tried. In the helpers, `left` is scratch
space for the sums of the left side, and `is_left` gets a flag for each of the node's categories.
"""

import numpy as np
from numba import uint64

from bspmine.algorithms.trees.kernels import WORKLOAD
from bspmine.algorithms.trees.kernels.arrays import CLASS_0, CLASS_1, N_ROWS, NARROW, TreeLevel
from bspmine.algorithms.trees.kernels.categories import (
    RUN_LABEL,
    RUN_LIST,
    RUN_NODE,
    RUN_ROWS,
    RUN_WEIGHT,
    find_categories,
)
from bspmine.algorithms.trees.kernels.category_orders import (
    CategoricalNode,
    find_principal_component,
    next_heaviest_class,
    project,
)
from bspmine.algorithms.trees.kernels.pooling import discount_gains, flags_of_categories, pool_rare_categories
from bspmine.algorithms.trees.kernels.scores import rule_of, split_score
from bspmine.backend.arrays import Flags, Floats, FloatTable, Int64s, Int64Table, Words
from bspmine.backend.intrinsics import trailing_zeros
from bspmine.backend.jit import compiled, inlined, unsigned
from bspmine.backend.kernel import kernel
from bspmine.backend.sorting import ordered_bits, shell_sort

MAX_EXHAUSTIVE = 8
"""All subsets of up to so many categories are tried."""
MAX_ORDERS = 32
"""Categories are ordered by the proportions of at most so many classes, so the search is linear in the classes."""
_MIN_INDEX_MASK = 2**17 - 1
"""To be sorted, a key gives up at least these bits to its category's index. Keys that then agree count as tied."""
_CELLS_PER_RUN = 6
"""The search reads so many words of a row of runs."""


@inlined
def _move_category(left: Int64s, node: CategoricalNode, category: np.int64, sign: int) -> None:
    """Move a category into the sums of the left side, or with a `sign` of -1 out of them."""
    runs = node.runs
    for run in range(unsigned(node.first_run[unsigned(category)]), unsigned(node.first_run[unsigned(category + 1)])):
        left[N_ROWS] += sign * runs[run, RUN_ROWS]
        if len(node.column_of):
            left[unsigned(node.column_of[unsigned(runs[run, RUN_LABEL])])] += sign * runs[run, RUN_WEIGHT]
        else:
            left[CLASS_0] += sign * runs[run, RUN_ROWS + CLASS_0]
            left[CLASS_1] += sign * runs[run, RUN_ROWS + CLASS_1]


@inlined
def _score_if_allowed(left: Int64s, node: CategoricalNode) -> float:
    if node.min_rows <= left[N_ROWS] <= node.total[N_ROWS] - node.min_rows:
        return split_score(node.rule, node.class_factors, left, node.total)
    return -np.inf


@inlined
def _try_all_subsets(node: CategoricalNode, left: Int64s, is_left: Flags) -> float:
    """Try the subsets in Gray's order, where each differs from the last in one category. Return the best score.

    The last category stays on the right, since a subset and its complement are the same split.
    """
    best_score = -np.inf
    best_subset = 0
    left[:] = 0
    for step in range(1, 1 << (len(is_left) - 1)):
        moved = np.int64(trailing_zeros(uint64(step)))
        subset = step ^ (step >> 1)
        is_added = int(subset >> moved) & 1
        _move_category(left, node, moved, 2 * is_added - 1)
        score = _score_if_allowed(left, node)
        if score > best_score:
            best_score = score
            best_subset = subset
    for category in range(len(is_left)):
        is_left[category] = (best_subset >> category) & 1
    return best_score


@inlined
def _try_prefixes(
    node: CategoricalNode, keys: Floats, splits_ties: bool, best_score: float, left: Int64s, order: Words,
    is_left: Flags,
) -> float:  # fmt: skip
    """Add the categories in the order of their `keys`, flag a subset that beats `best_score`, and return the best.

    Categories with tied keys stay on one side, unless it `splits_ties`. `order` is scratch space.
    """
    n_categories = len(is_left)
    index_mask = uint64(_MIN_INDEX_MASK)
    while index_mask < n_categories:
        index_mask = (index_mask << uint64(1)) | uint64(1)
    for category in range(n_categories):
        order[category] = (ordered_bits(keys[category]) & ~index_mask) | uint64(category)
    shell_sort(order, n_categories)

    best_length = 0
    left[:] = 0
    for position in range(n_categories - 1):
        _move_category(left, node, np.int64(order[position] & index_mask), 1)
        if splits_ties or (order[position] ^ order[position + 1]) > index_mask:
            score = _score_if_allowed(left, node)
            if score > best_score:
                best_score = score
                best_length = position + 1
    if best_length:
        for position in range(n_categories):
            is_left[order[position] & index_mask] = position < best_length
    return best_score


@inlined
def _try_orders(
    node: CategoricalNode, left: Int64s, keys: Floats, direction: Floats, order: Words, is_left: Flags
) -> float:
    """Try the prefixes of some orders of the categories, and return the best score.

    For two classes or regression, one order is sure to have the best subset. More classes get an order for each class.
    If they exceed MAX_ORDERS, only the heaviest do, and the principal component gives one more.
    """
    is_multiclass = len(node.column_of) > 0
    n_classes = len(node.total) - CLASS_0
    has_few_classes = n_classes <= MAX_ORDERS
    n_orders = min(n_classes, MAX_ORDERS + 1) if is_multiclass else 1
    best_score = -np.inf
    column = 0
    for number in range(n_orders):
        if not is_multiclass:
            for category in range(len(is_left)):
                # The key is the mean, or the odds of two classes, which unlike a proportion do not crowd towards 1.
                denominator = node.runs[category, RUN_ROWS + CLASS_0]
                numerator = node.runs[category, RUN_ROWS + CLASS_1]
                keys[category] = numerator / denominator if denominator else np.inf
        else:
            if number < MAX_ORDERS:
                column = CLASS_0 + number if has_few_classes else next_heaviest_class(node, column)
                direction[: len(node.total)] = 0.0
                direction[column] = 1.0
            else:
                find_principal_component(node, direction, keys)
            project(node, direction, keys)
        best_score = _try_prefixes(node, keys, has_few_classes, best_score, left, order, is_left)
    return best_score


@inlined
def _keep_present_classes(
    total: Int64s, class_factors: Floats, column_of: Int64s, kept_total: Int64s, kept_factors: Floats
) -> int:
    """Give each class that a node has a column, with its total and its factor. Return the width of those sums."""
    kept_total[N_ROWS] = total[N_ROWS]
    width = CLASS_0
    for label in range(len(total) - CLASS_0):
        if total[CLASS_0 + label] or not len(column_of):
            kept_total[width] = total[CLASS_0 + label]
            if len(column_of):
                column_of[label] = width
            if len(class_factors):
                kept_factors[width - CLASS_0] = class_factors[label]
            width += 1
    return width


@compiled
def _search_segments(
    runs: Int64Table, totals: Int64Table, frames: FloatTable, criterion: int, min_rows: int, class_factors: Floats,
    integer_scratch: Int64Table, float_scratch: FloatTable, first_run: Int64s, keys: Floats, order: Words,
    is_left: Flags, scores: FloatTable, is_left_run: Flags,
) -> None:  # fmt: skip
    is_multiclass = totals.shape[1] > NARROW
    column_of = integer_scratch[0, : totals.shape[1] if is_multiclass else 0]
    kept_total = integer_scratch[1]
    left_sums = integer_scratch[2]
    kept_factors = float_scratch[0][: len(class_factors)]
    direction = float_scratch[1]

    stop = 0
    while stop < len(runs):
        start = stop
        j = runs[start, RUN_LIST]
        node_index = runs[start, RUN_NODE]
        n_categories = find_categories(runs, start, first_run)
        stop = start + first_run[n_categories]
        if n_categories == 1:
            continue

        width = _keep_present_classes(totals[node_index], class_factors, column_of, kept_total, kept_factors)
        total = kept_total[:width]
        left = left_sums[:width]
        rule = rule_of(criterion, frames, node_index, kept_factors)
        node = CategoricalNode(
            runs[start:stop], first_run[: n_categories + 1], column_of, total, min_rows, rule, kept_factors
        )
        is_left[:n_categories] = False
        if n_categories <= MAX_EXHAUSTIVE:
            scores[j, node_index] = _try_all_subsets(node, left, is_left[:n_categories])
        else:
            scores[j, node_index] = _try_orders(node, left, keys, direction, order, is_left[:n_categories])

        left_rows = 0
        for category in range(n_categories):
            for run in range(start + first_run[category], start + first_run[category + 1]):
                left_rows += runs[unsigned(run), RUN_ROWS] if is_left[category] else 0
        swaps_sides = 2 * left_rows > total[N_ROWS]
        for category in range(n_categories):
            is_left_run[start + first_run[category]] = is_left[category] != swaps_sides


def _best_subsets(runs: Int64Table, level: TreeLevel, scores: FloatTable) -> Flags:
    """Do as `search_subsets` does without penalties."""
    integer_scratch = np.empty((3, level.width), np.int64)
    float_scratch = np.empty((2, level.width))
    first_run = np.empty(len(runs) + 1, np.int64)
    keys = np.empty(len(runs) + 1)
    order = np.empty(len(runs) + 1, np.uint64)
    is_left = np.empty(len(runs) + 1, bool)
    is_left_run = np.zeros(len(runs), bool)
    _search_segments(
        runs, level.totals, level.frames, level.criterion, level.min_rows, level.class_factors, integer_scratch,
        float_scratch, first_run, keys, order, is_left, scores, is_left_run,
    )  # fmt: skip
    return is_left_run


@kernel("runs", "cells", workload=WORKLOAD)
def search_subsets(
    runs: Int64Table, level: TreeLevel, penalties: Floats, scores: FloatTable
) -> tuple[Flags, tuple[int, int]]:
    """Write the best subsets' `scores`, by list and node, and return a flag for each row of the sorted `runs`.

    The flag is set on the first row of each category that goes left. The left side is the one with fewer rows, as
    categories that training did not see go right. A list whose element of `penalties` is not 0 is regularised, as
    `pooling` describes. It counts the rows of `runs`, and the words that it reads of them.
    """
    work = (len(runs), _CELLS_PER_RUN * len(runs))
    if not penalties.any():
        return _best_subsets(runs, level, scores), work
    pooled = pool_rare_categories(runs, level, penalties)
    is_left_group = _best_subsets(pooled.groups, level, scores)
    discount_gains(pooled, level, scores)
    return flags_of_categories(runs, pooled, is_left_group), work
