"""Pool the rare categories of many-valued lists before the search for subsets, and discount the gains after it.

`category_noise` decides for each segment which categories are rare, and how much of a gain counts. The search then sees
*groups*: the other categories, and one *pool* of the rare ones.
"""

from typing import NamedTuple

import numpy as np

from bspmine.algorithms.trees.kernels.arrays import NARROW, SQUARED_ERROR, FlagTable, TreeLevel
from bspmine.algorithms.trees.kernels.categories import (
    RUN_KEY,
    RUN_LIST,
    RUN_NODE,
    RUN_ROWS,
    RUN_WORDS,
    find_categories,
)
from bspmine.algorithms.trees.kernels.category_noise import (
    NO_SPLIT,
    CategorySegment,
    choose_least_rows,
    measure_categories,
    purity_of_node,
)
from bspmine.algorithms.trees.kernels.scores import ScoreRule, rule_of, split_score
from bspmine.backend.arrays import Flags, Floats, FloatTable, Int64s, Int64Table
from bspmine.backend.jit import compiled, inlined

MIN_POOLED_FOR_UNSEEN = 10
"""A pool of so many categories also stands for those that the node has not seen."""
LOPSIDED_RATIO = 20
"""A node is *lopsided* if fewer than one in so many of its targets are on one side of their mean."""

_POOL_KEY = -1
_NO_GROUP = -1


class PooledRuns(NamedTuple):
    """The runs that are to be searched, and what turns the result into one for the original runs.

    Attributes
    ----------
    groups
        Runs in which a segment's pool is its last category. A segment that is not to be split has none.
    group_of
        For the first row of each original category, the first row of its group. For other rows it is -1.
    unseen_group : (lists, nodes)
        The first row of the pool that unseen categories follow, or -1.
    discounts : (lists, nodes)
        The fraction of each segment's gain that counts.
    """

    groups: Int64Table
    group_of: Int64s
    unseen_group: Int64Table
    discounts: FloatTable


@inlined
def _copy_category(segment: CategorySegment, category: int, groups: Int64Table, n_filled: int) -> int:
    """Append a category's rows to the `n_filled` rows of `groups`, and return how many are then filled."""
    for run in range(segment.first_run[category], segment.first_run[category + 1]):
        for column in range(RUN_WORDS):
            groups[n_filled, column] = segment.runs[run, column]
        n_filled += 1
    return n_filled


@inlined
def _append_pool(segment: CategorySegment, least_rows: int, groups: Int64Table, n_filled: int, group_of: Int64s) -> int:
    """Append the categories of under `least_rows` to `groups` as one, and return how many rows are then filled.

    For two classes or regression the pool has one row. For more classes it keeps all its categories' rows.
    """
    pool = n_filled
    for category in range(len(segment.rows)):
        if segment.rows[category] >= least_rows:
            continue
        first_run = segment.first_run[category]
        group_of[first_run] = pool
        if segment.is_by_class or n_filled == pool:
            n_filled = _copy_category(segment, category, groups, n_filled)
        else:
            for column in range(RUN_ROWS, RUN_WORDS):
                groups[pool, column] += segment.runs[first_run, column]
    for row in range(pool, n_filled):
        groups[row, RUN_KEY] = _POOL_KEY
    return n_filled


@compiled
def _pool_segments(
    runs: Int64Table,
    penalties: Floats,
    is_by_class: bool,
    is_regression: bool,
    first_run: Int64s,
    rows: Int64s,
    purities: Floats,
    class_rows: Int64s,
    groups: Int64Table,
    group_of: Int64s,
    unseen_group: Int64Table,
    discounts: FloatTable,
) -> int:
    n_filled = 0
    stop = 0
    while stop < len(runs):
        start = stop
        j = runs[start, RUN_LIST]
        node = runs[start, RUN_NODE]
        n_categories = find_categories(runs, start, first_run)
        stop = start + first_run[n_categories]
        if n_categories == 1:
            continue
        segment = CategorySegment(runs[start:stop], first_run, rows[:n_categories], purities, is_by_class)
        node_rows = measure_categories(segment)

        least_rows = 0
        if penalties[j]:
            node_purity = purity_of_node(segment, node_rows, class_rows)
            # Outliers can pull the mean past nearly all targets, which leaves the analysis blind. The list may then
            # split the node if nothing else does, so that the outliers' categories are parted from the others.
            is_lopsided = is_regression and LOPSIDED_RATIO * min(class_rows[0], class_rows[1]) < node_rows
            least_rows, discount = choose_least_rows(segment, node_rows, node_purity, penalties[j], class_rows)
            if discount == NO_SPLIT and not is_lopsided:
                continue
            discounts[j, node] = max(discount, 0.0)

        n_pooled = n_categories
        for category in range(n_categories):
            if rows[category] >= least_rows:
                group_of[start + first_run[category]] = n_filled
                n_filled = _copy_category(segment, category, groups, n_filled)
                n_pooled -= 1
        if n_pooled >= MIN_POOLED_FOR_UNSEEN:
            unseen_group[j, node] = n_filled
        n_filled = _append_pool(segment, least_rows, groups, n_filled, group_of[start:stop])
    return n_filled


def pool_rare_categories(runs: Int64Table, level: TreeLevel, penalties: Floats) -> PooledRuns:
    """Return the groups of some sorted `runs`. List j has the penalty `penalties[j]`, and is left as it is for 0."""
    shape = level.is_searched.shape
    pooled = PooledRuns(np.empty_like(runs), np.full(len(runs), _NO_GROUP), np.full(shape, _NO_GROUP), np.ones(shape))
    first_run = np.empty(len(runs) + 1, np.int64)
    rows = np.empty(len(runs), np.int64)
    purities = np.empty(len(runs))
    class_rows = np.empty(level.width - 1, np.int64)
    is_by_class = level.width > NARROW
    is_regression = level.criterion == SQUARED_ERROR
    scratch = (first_run, rows, purities, class_rows)
    n_filled = _pool_segments(runs, penalties, is_by_class, is_regression, *scratch, *pooled)
    return pooled._replace(groups=pooled.groups[:n_filled])


@compiled
def _discount_gains(
    discounts: FloatTable,
    totals: Int64Table,
    frames: FloatTable,
    criterion: int,
    class_factors: Floats,
    no_rows: Int64s,
    scores: FloatTable,
) -> None:
    for j in range(len(scores)):
        for node in range(len(totals)):
            if discounts[j, node] == 1 or scores[j, node] == -np.inf:
                continue
            unsplit_score = 0.0
            if criterion != SQUARED_ERROR:
                rule = rule_of(criterion, frames, node, class_factors)
                any_weight = ScoreRule(criterion, 0.0, rule.unit, rule.multiplier_0, rule.multiplier_1)
                unsplit_score = split_score(any_weight, class_factors, no_rows, totals[node])
            scores[j, node] = unsplit_score + discounts[j, node] * (scores[j, node] - unsplit_score)


def discount_gains(pooled: PooledRuns, level: TreeLevel, scores: FloatTable) -> None:
    """Lower the `scores`, by list and node, towards those of the nodes as they are unsplit."""
    no_rows = np.zeros(level.width, np.int64)
    _discount_gains(pooled.discounts, level.totals, level.frames, level.criterion, level.class_factors, no_rows, scores)


def flags_of_categories(runs: Int64Table, pooled: PooledRuns, is_left_group: Flags) -> Flags:
    """Return a flag for each row of the original `runs`, which is set on the first of each category that goes left.

    Only the categories on the left are listed in a tree. So a pool that stands for unseen ones is put on the right.
    """
    is_left_or_none = np.append(is_left_group, False)  # The index _NO_GROUP finds the last flag.
    swaps_sides: FlagTable = is_left_or_none[pooled.unseen_group]
    is_left = is_left_or_none[pooled.group_of] != swaps_sides[runs[:, RUN_LIST], runs[:, RUN_NODE]]
    return is_left & (pooled.group_of != _NO_GROUP)
