"""Pool the rare categories of a many-valued list, and judge how much of a split's gain would hold on new rows.

The best subset of thousands of categories fits a node's rows well even if the column is noise. So each segment first
gets an analysis of variance. Its *groups* are the categories that have some least number of rows, and one *pool* of all
the others. The variance within the groups says how much of what they explain is noise. A split's gain is multiplied by
the *discount* 1 - penalty × noise / explained. A penalty of 1 takes off just the noise. One of 2 is Mallows's Cp, which
also takes off the harm that the fitted noise would do on new rows if no later split mended it.

The analysis is of the rows' classes, or for regression of whether their targets are above the node's mean. It counts
rows and ignores their weights, since a heavy row is no more evidence than a light one. A group's *purity* is the sum of
the squares of its classes' rows, divided by all its rows.
"""

from typing import NamedTuple

import numpy as np

from bspmine.algorithms.trees.kernels.arrays import NARROW, SQUARED_ERROR, FlagTable, TreeLevel
from bspmine.algorithms.trees.kernels.categories import (
    RUN_KEY,
    RUN_LABEL,
    RUN_LIST,
    RUN_NODE,
    RUN_ROWS,
    RUN_UPPER_ROWS,
    RUN_WORDS,
    find_categories,
)
from bspmine.algorithms.trees.kernels.scores import ScoreRule, rule_of, split_score
from bspmine.backend.arrays import Flags, Floats, FloatTable, Int64s, Int64Table
from bspmine.backend.jit import compiled, inlined

MAX_SMALL_ROWS = 3
"""A category of one row cannot show its noise, and borrows that of the categories that have up to so many."""
DOUBT_PER_SINGLE = 0.25
"""Each category of one row pulls what they borrow towards the node's variance, as this fraction of a category would."""
MIN_POOLED_FOR_UNSEEN = 10
"""A pool of so many categories also stands for those that the node has not seen."""
LOPSIDED_RATIO = 20
"""A node is *lopsided* if fewer than one in so many of its targets are on one side of their mean."""

_POOL_KEY = -1
_NO_SPLIT = -1.0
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


class _Segment(NamedTuple):
    """One node in one list. Category i has `runs[first_run[i]:first_run[i + 1]]`, `rows[i]` and `purities[i]`."""

    runs: Int64Table
    first_run: Int64s
    rows: Int64s
    purities: Floats
    is_by_class: bool


@inlined
def _add_class_rows(class_rows: Int64s, label: int, n_rows: int) -> int:
    """Add rows to one class, and return how much that raises the sum of the squares of `class_rows`."""
    rise = n_rows * (2 * class_rows[label] + n_rows)
    class_rows[label] += n_rows
    return rise


@inlined
def _add_to_pool(segment: _Segment, category: int, class_rows: Int64s) -> int:
    """Add a category to the pool's `class_rows`, and return how much that raises the sum of their squares."""
    runs = segment.runs
    rise = 0
    for run in range(segment.first_run[category], segment.first_run[category + 1]):
        if segment.is_by_class:
            rise += _add_class_rows(class_rows, runs[run, RUN_LABEL], runs[run, RUN_ROWS])
        else:
            rise += _add_class_rows(class_rows, 0, runs[run, RUN_ROWS] - runs[run, RUN_UPPER_ROWS])
            rise += _add_class_rows(class_rows, 1, runs[run, RUN_UPPER_ROWS])
    return rise


@inlined
def _measure_categories(segment: _Segment) -> int:
    """Fill in the rows and the purity of each category, and return the rows of all."""
    runs = segment.runs
    node_rows = 0
    for category in range(len(segment.rows)):
        rows = 0
        squares = 0
        for run in range(segment.first_run[category], segment.first_run[category + 1]):
            upper_rows = runs[run, RUN_UPPER_ROWS]  # It is 0 in a row for one class.
            lower_rows = runs[run, RUN_ROWS] - upper_rows
            rows += runs[run, RUN_ROWS]
            squares += lower_rows * lower_rows + upper_rows * upper_rows
        segment.rows[category] = rows
        segment.purities[category] = squares / rows
        node_rows += rows
    return node_rows


@inlined
def _variance(rows: int, purity: float) -> float:
    """Return the unbiased estimate of the variance in a group of two rows or more."""
    return (rows - purity) / (rows - 1)


@inlined
def _variance_of_singles(segment: _Segment, node_variance: float) -> float:
    """Return the variance that is taken to be in a category of one row."""
    n_singles = 0
    n_small = 0
    small_variances = 0.0
    for category in range(len(segment.rows)):
        if segment.rows[category] == 1:
            n_singles += 1
        elif segment.rows[category] <= MAX_SMALL_ROWS:
            n_small += 1
            small_variances += _variance(segment.rows[category], segment.purities[category])
    doubt = 1 + DOUBT_PER_SINGLE * n_singles
    return (small_variances + doubt * node_variance) / (n_small + doubt)


@inlined
def _purity_of_node(segment: _Segment, node_rows: int, class_rows: Int64s) -> float:
    """Return the purity of all rows together, and leave the rows of each class in `class_rows`."""
    for label in range(len(class_rows)):
        class_rows[label] = 0
    squares = 0
    for category in range(len(segment.rows)):
        squares += _add_to_pool(segment, category, class_rows)
    return squares / node_rows


@inlined
def _choose_least_rows(
    segment: _Segment, node_rows: int, node_purity: float, penalty: float, class_rows: Int64s
) -> tuple[int, float]:
    """Return the least rows of a category outside the pool, and the discount, or _NO_SPLIT if none is above 0.

    It tries 1, 2, 4 and so on, and takes the groups that explain most after the penalty. `class_rows` is scratch space.
    """
    single_variance = _variance_of_singles(segment, _variance(node_rows, node_purity))
    for label in range(len(class_rows)):
        class_rows[label] = 0
    best = (1, _NO_SPLIT)
    most_penalised = 0.0
    pool_rows = 0
    pool_squares = 0
    least_rows = 1
    while pool_rows < node_rows:
        n_groups = 0
        purity = 0.0
        variances = 0.0
        for category in range(len(segment.rows)):
            rows = segment.rows[category]
            if rows >= least_rows:
                n_groups += 1
                purity += segment.purities[category]
                variances += _variance(rows, segment.purities[category]) if rows > 1 else single_variance
            elif 2 * rows >= least_rows:  # Smaller ones are in the pool already.
                pool_rows += rows
                pool_squares += _add_to_pool(segment, category, class_rows)
        if pool_rows:
            n_groups += 1
            purity += pool_squares / pool_rows
            variances += _variance(pool_rows, pool_squares / pool_rows) if pool_rows > 1 else single_variance

        explained = purity - node_purity
        penalised = explained - penalty * variances * (n_groups - 1) / n_groups
        if n_groups > 1 and penalised > most_penalised:
            best = (least_rows, penalised / explained)
            most_penalised = penalised
        least_rows *= 2
    return best


@inlined
def _copy_category(segment: _Segment, category: int, groups: Int64Table, n_filled: int) -> int:
    """Append a category's rows to the `n_filled` rows of `groups`, and return how many are then filled."""
    for run in range(segment.first_run[category], segment.first_run[category + 1]):
        for column in range(RUN_WORDS):
            groups[n_filled, column] = segment.runs[run, column]
        n_filled += 1
    return n_filled


@inlined
def _append_pool(segment: _Segment, least_rows: int, groups: Int64Table, n_filled: int, group_of: Int64s) -> int:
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
    runs: Int64Table, penalties: Floats, is_by_class: bool, is_regression: bool, first_run: Int64s, rows: Int64s,
    purities: Floats, class_rows: Int64s, groups: Int64Table, group_of: Int64s, unseen_group: Int64Table,
    discounts: FloatTable,
) -> int:  # fmt: skip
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
        segment = _Segment(runs[start:stop], first_run, rows[:n_categories], purities, is_by_class)
        node_rows = _measure_categories(segment)

        least_rows = 0
        if penalties[j]:
            node_purity = _purity_of_node(segment, node_rows, class_rows)
            # Outliers can pull the mean past nearly all targets, which leaves the analysis blind. The list may then
            # split the node if nothing else does, so that the outliers' categories are parted from the others.
            is_lopsided = is_regression and LOPSIDED_RATIO * min(class_rows[0], class_rows[1]) < node_rows
            least_rows, discount = _choose_least_rows(segment, node_rows, node_purity, penalties[j], class_rows)
            if discount == _NO_SPLIT and not is_lopsided:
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
    discounts: FloatTable, totals: Int64Table, frames: FloatTable, criterion: int, class_factors: Floats,
    no_rows: Int64s, scores: FloatTable,
) -> None:  # fmt: skip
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
