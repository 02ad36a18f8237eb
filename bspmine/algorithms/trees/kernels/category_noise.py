"""Judge by an analysis of variance how much of the gain of a many-valued list would hold on new rows.

The best subset of thousands of categories fits a node's rows well even if the column is noise. The *groups* of the
analysis are the categories that have some least number of rows, and one *pool* of all the others. The variance within
the groups says how much of what they explain is noise. A split's gain is multiplied by the *discount*
1 - penalty × noise / explained. A penalty of 1 takes off just the noise. One of 2 is Mallows's Cp, which also takes off
the harm that the fitted noise would do on new rows if no later split mended it.

The analysis is of the rows' classes, or for regression of whether their targets are above the node's mean. It counts
rows and ignores their weights, since a heavy row is no more evidence than a light one. A group's *purity* is the sum of
the squares of its classes' rows, divided by all its rows.
"""

import math
from typing import NamedTuple

from bspmine.algorithms.trees.kernels.categories import RUN_LABEL, RUN_ROWS, RUN_UPPER_ROWS
from bspmine.backend.arrays import Floats, Int64s, Int64Table
from bspmine.backend.jit import inlined

MAX_SMALL_ROWS = 3
"""A category of one row cannot show its noise, and borrows that of the categories that have up to so many."""
DOUBT_PER_SINGLE = 0.25
"""Each category of one row pulls what they borrow towards the node's variance, as this fraction of a category would."""
NO_SPLIT = -1.0
"""This stands for the discount of a list whose categories differ by no more than chance."""


class CategorySegment(NamedTuple):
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
def _add_to_pool(segment: CategorySegment, category: int, class_rows: Int64s) -> int:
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
def measure_categories(segment: CategorySegment) -> int:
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
def _variance_of_singles(segment: CategorySegment, node_variance: float) -> float:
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
def purity_of_node(segment: CategorySegment, node_rows: int, class_rows: Int64s) -> float:
    """Return the purity of all rows together, and leave the rows of each class in `class_rows`."""
    for label in range(len(class_rows)):
        class_rows[label] = 0
    squares = 0
    for category in range(len(segment.rows)):
        squares += _add_to_pool(segment, category, class_rows)
    return squares / node_rows


@inlined
def _fitted_fraction(class_rows: Int64s, node_rows: int) -> float:
    """Return the fraction of the noise that a split is taken to fit, which is 1 for two classes.

    The noise of more classes is spread over d directions, while a split follows only one. With a fraction of 1/√d, a
    column of noise is as likely to pass as it is for two classes. Satterthwaite's estimate of d is the squared trace of
    the classes' covariance over the trace of its square.
    """
    squares = 0
    for rows in class_rows:
        squares += rows * rows
    trace_of_square = 0.0
    for rows in class_rows:
        other_rows = node_rows - rows
        trace_of_square += float(rows * rows) * float(other_rows * other_rows + (squares - rows * rows))
    trace = node_rows * node_rows - squares
    return math.sqrt(trace_of_square) / trace if trace else 1.0


@inlined
def choose_least_rows(
    segment: CategorySegment, node_rows: int, node_purity: float, penalty: float, class_rows: Int64s
) -> tuple[int, float]:
    """Return the least rows of a category outside the pool, and the discount, or NO_SPLIT if none is above 0.

    It tries 1, 2, 4 and so on, and takes the groups that explain most after the penalty. `class_rows` comes in with
    the rows of the node's classes, and is overwritten.
    """
    fitted_fraction = _fitted_fraction(class_rows, node_rows)
    single_variance = _variance_of_singles(segment, _variance(node_rows, node_purity))
    for label in range(len(class_rows)):
        class_rows[label] = 0
    best = (1, NO_SPLIT)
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

        noise = variances * (n_groups - 1) / n_groups
        explained = purity - node_purity - (1 - fitted_fraction) * noise
        penalised = explained - penalty * fitted_fraction * noise
        if n_groups > 1 and penalised > most_penalised:
            best = (least_rows, penalised / explained)
            most_penalised = penalised
        least_rows *= 2
    return best
