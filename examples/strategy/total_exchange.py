"""The strategy `total-exchange` of k-means, as docs/architecture.md explains it.

As under `rows`, every rank holds a shard of the rows and all the centres. But each rank sends its sums to all the
others, and each adds them up itself. That takes one phase where an allreduce takes two, and moves more bytes.
"""

from collections.abc import Iterator
from typing import TYPE_CHECKING

from bspmine.algorithms.clustering.model import Clusters
from bspmine.algorithms.clustering.problem import KMeansProblem
from bspmine.algorithms.clustering.searches import KMeansSearch, best_of_searches
from bspmine.algorithms.clustering.settings import KMeansSettings
from bspmine.data.tables.table import Table
from bspmine.runtime import Checkpoints, World

if TYPE_CHECKING:
    from bspmine.algorithms.costing import Cost


def program(world: World, table: Table, settings: KMeansSettings, checkpoints: Checkpoints | None = None) -> Clusters:
    """Cluster the table, of which this rank has a shard. Every rank returns the same model."""
    problem = KMeansProblem.of(world, table, settings)
    local_rows = problem.dense_rows(world)

    def iterate(search: KMeansSearch) -> Iterator[None]:
        while not search.has_ended:
            local_sums = search.lloyd.assign_and_sum(search.centres)
            sums_by_rank = world.allgather(local_sums[None], label="sums")
            search.move_centres(sums_by_rank.sum(axis=0))
            yield  # A checkpoint may be saved here.

    return best_of_searches(world, problem, local_rows, iterate, checkpoints)


def cost(settings: KMeansSettings, memory_limit: int | None) -> "Cost":
    """Return the formulas. Each iteration is an allgather of the sums, which leaves p copies of them on a rank."""
    from bspmine.algorithms.clustering.cost import SUM_WORDS, n_iterations, whole_cost
    from costmodel import Repeat, Superstep, p
    from costmodel.collectives import allgather

    iteration = Superstep("sums", exchange=allgather(SUM_WORDS, 8))
    return whole_cost(settings, memory_limit, Repeat(iteration, n_iterations), more_bytes=8 * p * SUM_WORDS)
