"""The family `kmeans`, which clusters the rows of a table.

Its strategies are the modules `rows`, `centroids` and `restarts`. The steps of Lloyd's algorithm are in
`bspmine.algorithms.lloyd`, since RBF networks use them too. Each method here imports the code that it calls, so that
the command's help loads none of it.
"""

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from bspmine.algorithms.clustering.settings import KMeansSettings
from bspmine.algorithms.data_kinds.tables import ONE_HOT_TABLES
from bspmine.algorithms.family import AnyStrategy, SampleJob, Summary
from bspmine.algorithms.strategy import Strategy
from bspmine.algorithms.tabular import HISTORY_FILES
from bspmine.algorithms.tabular.family import TableFamily

if TYPE_CHECKING:
    from bspmine.algorithms.choosing import StrategyChoice
    from bspmine.algorithms.clustering.model import Clusters
    from bspmine.algorithms.costing import PilotResult
    from bspmine.data.tables.source import TableSource
    from bspmine.data.tables.table import Table
    from bspmine.runtime import Checkpoints, World
    from bspmine.runtime.memory_budget import MemoryBudget
    from costmodel.records import StoredCounts
    from costmodel.trace import Trace


class KMeansFamily(TableFamily[KMeansSettings, "Clusters"]):
    """The declaration of the algorithm `kmeans`."""

    name = "kmeans"
    summary = "Cluster the rows of a table by k-means."
    settings = KMeansSettings
    data = ONE_HOT_TABLES
    strategies = (
        Strategy("rows", "replicated", __name__),
        Strategy("centroids", "partitioned", __name__),
        Strategy("restarts", "independent", __name__, has_own_answer=True),
    )
    files = ("model.json", "centres.csv", *HISTORY_FILES)
    model_kind = "kmeans"

    def check_source(self, source: "TableSource", settings: KMeansSettings) -> None:
        if settings.centres is not None:
            from bspmine.algorithms.clustering.given import check_centres

            check_centres(settings)

    def load_kernels(self) -> None:
        super().load_kernels()
        from bspmine.algorithms.lloyd.sparse import kernels  # noqa: F401

    def load_writer(self) -> None:
        from bspmine.algorithms.clustering import files  # noqa: F401

    def choose(self, world: "World", data: "Table", settings: KMeansSettings) -> "StrategyChoice":
        from bspmine.algorithms.clustering.choice import choose

        return choose(world, data, settings)

    def mine(
        self,
        world: "World",
        strategy: AnyStrategy,
        data: "Table",
        settings: KMeansSettings,
        checkpoints: "Checkpoints | None",
    ) -> "Clusters":
        if not settings.least_clusters:
            return super().mine(world, strategy, data, settings, checkpoints)
        with world.phase("startup"):
            from bspmine.algorithms.clustering.sweep import sweep

        return sweep(world, strategy.load().program, data, settings, checkpoints)

    def save(self, result: "Clusters", folder: Path) -> Summary:
        from bspmine.algorithms.clustering.files import save

        return save(result, folder)

    def load(self, folder: Path, summary: Summary) -> "Clusters":
        from bspmine.algorithms.clustering.files import load

        return load(folder, summary)

    def open_model(self, path: Path) -> "Clusters":
        from bspmine.algorithms.clustering.files import open_model

        return open_model(path)

    def true_counts(
        self, strategy: str, trace: "Trace", data: "Table", settings: KMeansSettings, result: "Clusters"
    ) -> "StoredCounts":
        from bspmine.algorithms.clustering.counts import true_counts

        counts = true_counts(strategy, trace, data, settings, result)
        return counts | {"k": result.comparison.mean_clusters} if result.comparison else counts

    def pilot(
        self,
        world: "World",
        source: "TableSource",
        settings: KMeansSettings,
        strategies: Sequence[AnyStrategy],
        budget: "MemoryBudget",
    ) -> "PilotResult":
        from bspmine.algorithms.clustering.pilot import run_pilot

        if settings.least_clusters:
            from bspmine.algorithms.clustering.sweep_pilot import run_sweep_pilot

            return run_sweep_pilot(self, world, source, settings, strategies, budget)
        return run_pilot(self, world, source, settings, strategies, budget)

    def probe(self, scale: int) -> SampleJob:
        from bspmine.algorithms.lloyd.workload import probe

        return probe(scale)


KMEANS = KMeansFamily()
