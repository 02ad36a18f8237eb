"""The strategy `rows`: gradient boosting with the rows split over the ranks.

Every rank holds the bins of its own shard, and the whole model. For each batch of leaves it sums histograms over its
rows. A reduce-scatter adds those up and leaves each rank with some attributes, which it searches. An allgather then
shares each rank's best splits. The sums are whole numbers, so the model has the same bits on any number of ranks.

What is exchanged does not grow with the rows. On more ranks than attributes, a reduce-scatter would leave most ranks
with nothing. An allreduce then gives every rank all sums. The first ranks search one attribute each, and a second
allreduce shares their splits.
"""

from typing import TYPE_CHECKING

from bspmine.algorithms.boosting.growth import GrowingTree
from bspmine.algorithms.boosting.model import BoostedModel
from bspmine.algorithms.boosting.problem import BoostingProblem
from bspmine.algorithms.boosting.rounds import boost
from bspmine.algorithms.boosting.settings import BoostingSettings
from bspmine.data.tables.table import Table
from bspmine.runtime import Checkpoints, World

if TYPE_CHECKING:
    from bspmine.algorithms.costing import Cost


def program(
    world: World, table: Table, settings: BoostingSettings, checkpoints: Checkpoints | None = None
) -> BoostedModel:
    """Boost trees on the table, of which this rank has a shard. Every rank returns the same model."""

    def grow(problem: BoostingProblem, tree: GrowingTree) -> None:
        while tree.is_growing:
            local_sums = problem.rows.expand(tree)
            if len(tree.siblings) and problem.has_whole_histograms:
                (sums,) = world.allreduce(local_sums, label="whole histograms", out=local_sums)
                tree.enter(world.allreduce(problem.search.best_in_place(tree, sums), label="splits by attribute"))
            elif len(tree.siblings):
                (owned_sums,) = world.reduce_scatter(local_sums, label="histograms", out=problem.search.room_for(tree))
                tree.enter(world.allgather(problem.search.best(tree, owned_sums), label="splits"))
            tree.plan()

    return boost(world, table, settings, "rows", grow, checkpoints)


def cost(settings: BoostingSettings, memory_limit: int | None) -> "Cost":
    """Return the formulas. The S searches exchange the histograms of P nodes in all, whatever the rows."""
    from bspmine.algorithms.boosting import cost as shared
    from bspmine.algorithms.boosting.cost import SPLIT_WORDS_OF_PAIRS, P, S, a, c, c_o, in_batches, z
    from bspmine.algorithms.boosting.footprint import CELL_BYTES
    from costmodel.collectives import allreduce, reduce_scatter
    from costmodel.expressions import p
    from costmodel.program import Repeat, Sequence

    summing = shared.summing(settings, has_all_rows=False)
    searching = shared.searching(settings)
    divided = Sequence(
        in_batches("histograms", S, reduce_scatter, p * P * c_o, CELL_BYTES, summing),
        shared.best_splits(searching),
    )
    whole = Sequence(
        in_batches("whole histograms", S, allreduce, P * c * CELL_BYTES / 8, 8, summing),
        in_batches("splits by attribute", S, allreduce, a * SPLIT_WORDS_OF_PAIRS, 8, searching),
    )
    algorithm = Sequence(Repeat(divided, 1 - z), Repeat(whole, z))
    return shared.boosting_cost(settings, memory_limit, algorithm, has_all_rows=False)
