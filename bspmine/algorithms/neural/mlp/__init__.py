"""The multilayer perceptron, with the strategies of Skillicorn's "Strategies for Parallel Data Mining" (1999).

Each strategy is the module of its name. All but `restarts` take the same steps, and differ only by rounding. The
command imports this file to print its help, so each method imports the code that it calls.
"""

from collections.abc import Sequence
from typing import TYPE_CHECKING

from bspmine.algorithms.family import AnyStrategy, SampleJob
from bspmine.algorithms.neural.family import NetworkFamily
from bspmine.algorithms.neural.mlp.settings import MLPSettings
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


class MLPFamily(NetworkFamily[MLPSettings]):
    """The declaration of the algorithm `mlp`."""

    name = "mlp"
    summary = "Train a multilayer perceptron on a table."
    settings = MLPSettings
    strategies = (
        Strategy("exemplar", "replicated", __name__),
        Strategy("layer", "partitioned", __name__),
        Strategy("column", "partitioned", __name__),
        Strategy("neuron", "partitioned", __name__),
        Strategy("restarts", "independent", __name__, has_own_answer=True),
    )

    def choose(self, world: "World", data: "Table", settings: MLPSettings) -> "StrategyChoice":
        from bspmine.algorithms.neural.mlp.choice import choose

        return choose(world, data, settings)

    def true_counts(
        self, strategy: str, trace: "Trace", data: "Table", settings: MLPSettings, result: "NetworkModel"
    ) -> "StoredCounts":
        from bspmine.algorithms.neural.mlp.counts import true_counts

        return true_counts(strategy, trace, data, settings, result)

    def pilot(
        self,
        world: "World",
        source: "TableSource",
        settings: MLPSettings,
        strategies: Sequence[AnyStrategy],
        budget: "MemoryBudget",
    ) -> "PilotResult":
        from bspmine.algorithms.neural.mlp.pilot import MLPPilot

        return MLPPilot(self, world, source, settings, strategies).run(budget.limit)

    def probe(self, scale: int) -> SampleJob:
        from bspmine.algorithms.neural.mlp.workload import probe

        return probe(scale)


MLP = MLPFamily()
