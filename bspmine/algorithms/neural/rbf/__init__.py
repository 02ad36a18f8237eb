"""The network of radial basis functions (RBF): one hidden layer of Gaussian neurons, and linear outputs.

Each strategy is the module of its name. All begin with the same k-means, and `exemplar` and `neuron` then take the
same steps. The command imports this file to print its help, so each method imports the code that it calls.
"""

from collections.abc import Sequence
from typing import TYPE_CHECKING

from bspmine.algorithms.family import AnyStrategy, SampleJob
from bspmine.algorithms.neural.family import NetworkFamily
from bspmine.algorithms.neural.rbf.settings import RBFSettings
from bspmine.algorithms.strategy import Strategy

if TYPE_CHECKING:
    from bspmine.algorithms.choosing import StrategyChoice
    from bspmine.algorithms.costing import PilotResult
    from bspmine.algorithms.neural.model import NetworkModel
    from bspmine.data.tables.source import TableSource
    from bspmine.data.tables.table import Table
    from bspmine.runtime import World
    from bspmine.runtime.memory_budget import MemoryBudget
    from costmodel.records import StoredCounts
    from costmodel.trace import Trace


class RBFFamily(NetworkFamily[RBFSettings]):
    """The declaration of the algorithm `rbf`."""

    name = "rbf"
    summary = "Train a network of radial basis functions on a table."
    settings = RBFSettings
    strategies = (
        Strategy("exemplar", "replicated", __name__),
        Strategy("neuron", "partitioned", __name__),
        Strategy("restarts", "independent", __name__, has_own_answer=True),
    )

    def choose(self, world: "World", data: "Table", settings: RBFSettings) -> "StrategyChoice":
        from bspmine.algorithms.neural.rbf.choice import choose

        return choose(world, data, settings)

    def true_counts(
        self, strategy: str, trace: "Trace", data: "Table", settings: RBFSettings, result: "NetworkModel"
    ) -> "StoredCounts":
        from bspmine.algorithms.neural.rbf.counts import true_counts

        return true_counts(strategy, trace, data, settings, result)

    def pilot(
        self,
        world: "World",
        source: "TableSource",
        settings: RBFSettings,
        strategies: Sequence[AnyStrategy],
        budget: "MemoryBudget",
    ) -> "PilotResult":
        from bspmine.algorithms.neural.rbf.pilot import RBFPilot

        return RBFPilot(self, world, source, settings, strategies).run(budget.limit)

    def probe(self, scale: int) -> SampleJob:
        from bspmine.algorithms.neural.rbf.workload import probe

        return probe(scale)


RBF = RBFFamily()
