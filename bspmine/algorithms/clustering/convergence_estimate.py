"""Estimate how long a search of k-means takes on all the data, from a few searches on a sample.

A search's *length* is its iterations, and how often a row is searched or moved in those. The bounds spare more rows as
the centres settle, so the work grows more slowly than the iterations. The laws here were fitted to public tables.
"""

import math
from dataclasses import replace
from statistics import NormalDist
from typing import NamedTuple

import numpy as np

from bspmine.algorithms.clustering.problem import KMeansProblem
from bspmine.algorithms.clustering.searches import KMeansSearch, state_before_search
from bspmine.preprocessing.rows import DenseRows

_MOST_SEARCHES = 3
_MOST_CLUSTERS = 256
_PRODUCTS_PER_PASS = 2**29
"""The pilot has no more clusters than make so many products in a pass, each of a row's feature and a centre's."""
_START_CELLS = 2**23
"""The start's time grows with k²d, which is kept below this."""
_CELL_PRODUCTS = 100
"""Summing, averaging and transposing a feature of a centre takes as long as so many products."""
_START_PASSES = 10
"""The start takes about as long as so many passes."""
_MOST_PRODUCTS = 2**34
_MOST_ITERATIONS = 300
"""A search of the pilot is cut short after so many products or iterations."""
_LOADING_CLUSTERS = 16
"""Loading a row takes about as long as comparing it with so many centres."""

_SETTLED_ROWS = 300
"""The iterations grow with the rows of a cluster, and level off beyond about so many."""
_WORK_EXPONENT = 0.7
"""If a search has x times the iterations, its work grows as this power of x."""
_ITERATION_SPREAD = 0.37
"""The standard deviation of the logarithm of the iterations, between searches from different starts."""

# The relative error of the estimated work.
_UNCERTAINTY_AT_LIMIT = 0.05
_UNCERTAINTY_IF_CONVERGING = 0.25
_UNCERTAINTY_OF_GROWTH = 0.2
"""This is added in quadrature for each factor of e by which the iterations are extrapolated."""


class SearchLength(NamedTuple):
    """The `iterations` of a search, and in how many of them the mean row is searched and changes its cluster."""

    iterations: float
    searches_per_row: float
    moves_per_row: float

    def stretched(self, factor: float, most_iterations: int) -> "SearchLength":
        """Return the length of a search that converges so many times later, unless it reaches its limit first."""
        iterations = min(most_iterations, self.iterations * factor)
        growth = (iterations / self.iterations) ** _WORK_EXPONENT
        later_moves = self.moves_per_row - 1  # Every row moves in the first iteration.
        return SearchLength(iterations, self.searches_per_row * growth, 1 + later_moves * growth)

    def longest_of(self, n_searches: int, most_iterations: int) -> "SearchLength":
        """Return the expected length of the longest of so many searches."""
        deviations = NormalDist().inv_cdf((n_searches - 0.375) / (n_searches + 0.25))  # This is Blom's formula.
        return self.stretched(math.exp(_ITERATION_SPREAD * deviations), most_iterations)

    def in_block(self, block_centres: int, n_clusters: int) -> "SearchLength":
        """Return the length for a rank that has only a block of the centres, among which a row has a wider margin.

        A block of one centre is searched only once. With b centres, the later searches are taken to grow as 1 − 1/b.
        """
        if block_centres == n_clusters:
            return self
        part = (1 - 1 / block_centres) / (1 - 1 / n_clusters)
        return self._replace(searches_per_row=1 + part * (self.searches_per_row - 1))


def estimate_length(
    problem: KMeansProblem, sample: DenseRows, n_rows: int, n_searches: int
) -> tuple[SearchLength, float]:
    """Return the mean length of a job's `n_searches` on `n_rows`, and the relative error of its work."""
    settings = problem.settings
    n_values = len(sample) * sample.width
    most_for_width = math.isqrt(_START_CELLS // sample.width)
    if problem.sparse_size:
        # The dense centres take as long in an iteration as some rows of as many values would.
        n_values = round(problem.sparse_size.n_entries) + _CELL_PRODUCTS * sample.width
        most_for_width = _MOST_CLUSTERS
    most_clusters = min(_MOST_CLUSTERS, _PRODUCTS_PER_PASS // n_values, most_for_width)
    n_clusters = max(1, min(settings.clusters, len(sample), most_clusters))
    most_searches_per_row = _MOST_PRODUCTS / (n_values * (n_clusters + _LOADING_CLUSTERS))
    is_the_job = len(sample) == n_rows and n_clusters == settings.clusters

    first, has_ended = _search(problem, sample, n_clusters, 0, most_searches_per_row)
    if is_the_job and has_ended and n_searches == 1:
        return first, 0.0
    if first.iterations == settings.iterations:
        return first, _UNCERTAINTY_AT_LIMIT

    # Searches differ by their starts, so a few more are made if they are cheap.
    lengths = [first]
    if has_ended and problem.given_centres is None:
        n_affordable = int(most_searches_per_row / (3 * (_START_PASSES + first.searches_per_row)))
        for number in range(1, min(_MOST_SEARCHES, n_affordable)):
            lengths.append(_search(problem, sample, n_clusters, number, most_searches_per_row)[0])
    mean = SearchLength(*np.mean(lengths, axis=0).tolist())

    growth = _iteration_law(n_rows, settings.clusters) / _iteration_law(len(sample), n_clusters)
    if settings.tolerance == 0:  # The search then goes on until no row moves, which never levels off.
        growth = max(growth, (n_rows / len(sample)) ** (1 / 3))
    if not has_ended:
        growth *= 2  # The pilot is taken to have come half of the way.
    length = mean.stretched(growth, settings.iterations)
    extrapolation = math.log(length.iterations / mean.iterations)
    return length, math.hypot(_UNCERTAINTY_IF_CONVERGING, _UNCERTAINTY_OF_GROWTH * extrapolation)


def _iteration_law(n_rows: int, n_clusters: int) -> float:
    """Return a number to which the iterations of a search are about in proportion, for one kind of data."""
    cluster_rows = n_rows / n_clusters
    return (cluster_rows / (cluster_rows + _SETTLED_ROWS)) ** (2 / 3) * n_clusters**0.3


def _search(
    problem: KMeansProblem, sample: DenseRows, n_clusters: int, number: int, most_searches_per_row: float
) -> tuple[SearchLength, bool]:
    """Make the search of this number on one rank. Return its length, and whether it ended before it was cut short."""
    given_centres = None if problem.given_centres is None else problem.given_centres[:n_clusters]
    problem = replace(problem, settings=replace(problem.settings, clusters=n_clusters), given_centres=given_centres)
    search = KMeansSearch(sample.world, problem, sample, state_before_search(number))
    work = search.lloyd.work
    n_searched = 0
    while not search.has_ended and len(work) < _MOST_ITERATIONS and n_searched < most_searches_per_row * len(sample):
        search.move_centres(search.lloyd.assign_and_sum(search.centres))
        n_searched += work[-1].n_searched
    n_moved = sum(iteration.n_moved for iteration in work)
    return SearchLength(len(work), n_searched / len(sample), n_moved / len(sample)), search.has_ended
