"""The strategy `attributes`: gradient boosting with the attributes split over the ranks.

Every rank holds the bins of some attributes for all rows, and all rows' targets and scores. For each batch of leaves it
sums and searches its own attributes' histograms, so no histogram is exchanged. An allgather shares each rank's best
splits. Only the owner of a split's attribute can tell which rows go left, and an allreduce gives all ranks those bits.

Every rank repeats the gradients and the moving of rows, so this suits a table that has many attributes for each rank.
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
        marks = None
        while tree.is_growing:
            if len(tree.parents):
                marks = world.allreduce(problem.rows.marks(tree), label="marks")
            (owned_sums,) = problem.rows.expand(tree, marks)
            if len(tree.siblings):
                tree.enter(world.allgather(problem.search.best(tree, owned_sums), label="splits"))
            tree.plan()

    return boost(world, table, settings, "attributes", grow, checkpoints)


def cost(settings: BoostingSettings, memory_limit: int | None) -> "Cost":
    """Return the formulas. A row's mark is exchanged V times, as one bit, and no histogram is."""
    from bspmine.algorithms.boosting import cost as shared
    from bspmine.algorithms.boosting.cost import D, V, V_o, b, in_batches, n
    from bspmine.algorithms.boosting.kernels.row_lists import MARK_BITS
    from costmodel.collectives import allreduce
    from costmodel.program import Sequence, Work

    splits = shared.best_splits(shared.summing(settings, has_all_rows=True), shared.searching(settings))
    marking = Work("mark_left_rows", rows=V_o * n).called(b * D)
    marks = in_batches("marks", D, allreduce, V * n / MARK_BITS, 8, marking)
    return shared.boosting_cost(settings, memory_limit, Sequence(splits, marks), has_all_rows=True)
