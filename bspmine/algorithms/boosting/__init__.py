"""The family `boosting`: gradient-boosted trees on binned values, each grown by its best leaf.

To see how a tree grows, read the strategy `rows`, and then `kernels.planning`. `rounds` has the loop round it. Each
method here imports the code that it calls, so that the command's help loads none of it.
"""

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from bspmine.algorithms.boosting.settings import BoostingSettings
from bspmine.algorithms.data_kinds.tables import TABLES
from bspmine.algorithms.family import AnyStrategy, SampleJob, Summary
from bspmine.algorithms.strategy import Strategy
from bspmine.algorithms.tabular import HISTORY_FILES
from bspmine.algorithms.tabular.family import SupervisedFamily

if TYPE_CHECKING:
    from bspmine.algorithms.boosting.model import BoostedModel
    from bspmine.algorithms.choosing import StrategyChoice
    from bspmine.algorithms.costing import PilotResult
    from bspmine.data.tables.source import TableSource
    from bspmine.data.tables.table import Table
    from bspmine.runtime import World
    from bspmine.runtime.memory_budget import MemoryBudget
    from costmodel.records import StoredCounts
    from costmodel.trace import Trace


class BoostingFamily(SupervisedFamily[BoostingSettings, "BoostedModel"]):
    """The declaration of the algorithm `boosting`."""

    name = "boosting"
    summary = "Train gradient-boosted trees on a table."
    settings = BoostingSettings
    data = TABLES
    strategies = (Strategy("rows", "replicated", __name__), Strategy("attributes", "partitioned", __name__))
    files = ("model.json", *HISTORY_FILES)
    model_kind = "boosting"
    is_threaded = True

    def load_writer(self) -> None:
        from bspmine.algorithms.boosting import files  # noqa: F401

    def choose(self, world: "World", data: "Table", settings: BoostingSettings) -> "StrategyChoice":
        from bspmine.algorithms.boosting.choice import choose

        return choose(world, data, settings)

    def save(self, result: "BoostedModel", folder: Path) -> Summary:
        from bspmine.algorithms.boosting.files import save

        return save(result, folder)

    def load(self, folder: Path, summary: Summary) -> "BoostedModel":
        from bspmine.algorithms.boosting.files import load

        return load(folder, summary)

    def open_model(self, path: Path) -> "BoostedModel":
        from bspmine.algorithms.boosting.files import open_model

        return open_model(path)

    def true_counts(
        self, strategy: str, trace: "Trace", data: "Table", settings: BoostingSettings, result: "BoostedModel"
    ) -> "StoredCounts":
        from bspmine.algorithms.boosting.counts import true_counts

        return true_counts(strategy, trace, data, settings, result)

    def pilot(
        self,
        world: "World",
        source: "TableSource",
        settings: BoostingSettings,
        strategies: Sequence[AnyStrategy],
        budget: "MemoryBudget",
    ) -> "PilotResult":
        from bspmine.algorithms.boosting.pilot import run_pilot

        return run_pilot(self, world, source, settings)

    def probe(self, scale: int) -> SampleJob:
        from bspmine.algorithms.boosting.workload import probe

        return probe(scale)


BOOSTING = BoostingFamily()
