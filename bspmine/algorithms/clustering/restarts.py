"""The strategy `restarts`: independent searches, of which the one with the least inertia wins.

A search is one whole run of Lloyd's algorithm from its own random start. Every rank that makes searches holds all the
rows. In each round, each of those ranks makes one search by itself, with no exchange. Then the ranks compare their
inertias, and the winner sends its centres to all. Checkpoints are saved between the rounds.

A search's start depends only on its number, so `rows` gives the same result for the same number of searches.
"""

from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np

from bspmine.algorithms.clustering.model import Clusters
from bspmine.algorithms.clustering.problem import KMeansProblem
from bspmine.algorithms.clustering.result import LloydResult, better_result
from bspmine.algorithms.clustering.searches import KMeansSearch, drive_searches, state_before_search
from bspmine.algorithms.clustering.settings import KMeansSettings
from bspmine.algorithms.independent_search import IndependentSearch
from bspmine.algorithms.lloyd.start import ROUNDS
from bspmine.data.tables.table import Table
from bspmine.preprocessing.rows import DenseRows
from bspmine.runtime import Checkpoints, State, World

if TYPE_CHECKING:
    from bspmine.algorithms.costing import Cost


def program(world: World, table: Table, settings: KMeansSettings, checkpoints: Checkpoints | None = None) -> Clusters:
    """Cluster the table, of which this rank has read a shard. Every rank returns the same model."""
    problem = KMeansProblem.of(world, table, settings)
    n_searches = settings.n_searches("restarts")
    wanted_rows = [(0, problem.table.rows if rank < n_searches else 0) for rank in range(world.size)]
    all_rows = problem.dense_rows(world, wanted_rows)

    def make_round(world: World, state: State) -> State:
        """Make up to one search on each rank. The state holds the next search's number and the best result so far."""
        first = state["search"].item()
        numbers = range(first, min(n_searches, first + world.size))
        searches = IndependentSearch(world, numbers, np.float64)
        for number in searches.local_numbers:
            result = _search_alone(searches.solo, problem, all_rows, number)
            searches.offer(loss=result.inertia, result=result.packed())
        winner = searches.best()  # This is an allgather of the inertias, and a broadcast from the winning rank.
        return state_before_search(numbers.stop, best=better_result(state["best"], winner))

    best = drive_searches(world, problem, make_round, n_searches, checkpoints)
    return best.to_model(problem, labels=None)


def _search_alone(solo: World, problem: KMeansProblem, all_rows: DenseRows, number: int) -> LloydResult:
    """Make one search on a World of this rank alone. Its own sums are those of all rows."""
    search = KMeansSearch(solo, problem, all_rows, state_before_search(number))
    while not search.has_ended:
        search.move_centres(search.lloyd.assign_and_sum(search.centres))
    result, _ = search.finish(wants_labels=False)
    return result


def cost(settings: KMeansSettings, memory_limit: int | None) -> "Cost":
    """Return the formulas. Each round of searches ends in an allgather of their inertias, and a rank holds all rows.

    `n_searches` are those of the busiest rank, and so equal the rounds.
    """
    from sympy import Min

    from bspmine.algorithms.clustering.cost import (
        d,
        k,
        n,
        n_candidates,
        n_iterations,
        n_searches,
        searches_per_row,
        whole_cost,
    )
    from costmodel.collectives import allgather
    from costmodel.program import Repeat, Superstep

    comparison = Superstep("losses", exchange=allgather(1, 8))
    cost = whole_cost(settings, memory_limit, Repeat(comparison, n_searches), row_fraction=1)

    # A search makes no exchange, so its start, its iterations and its last pass all add to one label's amounts.
    start_passes = ROUNDS * Min(n_searches, n_candidates)
    passes = n_iterations + n_searches
    searched = searches_per_row + n_searches
    of_whole_search = [
        (start_passes + passes) * n,
        (start_passes + searched) * n,
        (n_candidates + searched * k) * n,
        n_candidates + passes * k,
    ]
    return replace(
        cost, sizes_by_label={"losses": [*cost.sizes, *of_whole_search, *(size * d for size in of_whole_search)]}
    )
