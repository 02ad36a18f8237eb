"""The strategy `rows`: Lloyd's algorithm with the rows split over the ranks.

Every rank holds a shard of the rows and all the centres. In each iteration it assigns its own rows to their nearest
centres and sums them by cluster. One allreduce adds up those sums, and every rank then works out the same new centres.
The sums are exact, so the result has the same bits on any number of ranks.

For k centres of d features, an iteration exchanges 2k(d + 1) words, however many rows there are: an exact sum takes two
words, and a cluster has one for each feature and one for its weight. A column with extreme outliers takes more.

A *search* is one run of Lloyd's algorithm from its own start, and the one with the least inertia wins.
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
        """Run Lloyd's loop for one search, which has drawn its first centres."""
        while not search.has_ended:
            local_sums = search.lloyd.assign_and_sum(search.centres)
            search.move_centres(world.allreduce(local_sums, label="sums"))
            yield  # A checkpoint may be saved here.

    return best_of_searches(world, problem, local_rows, iterate, checkpoints)


def cost(settings: KMeansSettings, memory_limit: int | None) -> "Cost":
    """Return the formulas. Each iteration is an allreduce of the sums, and a rank holds only its own shard."""
    from bspmine.algorithms.clustering.cost import SUM_WORDS, n_iterations, whole_cost
    from costmodel.collectives import allreduce
    from costmodel.program import Repeat, Superstep

    iteration = Superstep("sums", exchange=allreduce(SUM_WORDS, 8))
    return whole_cost(settings, memory_limit, Repeat(iteration, n_iterations))
