"""The family `ga`: a genetic algorithm that learns a short list of classification rules from a table.

The strategies `rows`, `population` and `columns` evolve one population, and give the same rules. They differ in how the
ranks count the rows that each rule matches. `restarts` and `islands` evolve several, and each has its own answer.
"""

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from bspmine.algorithms.data_kinds.tables import TABLES
from bspmine.algorithms.family import AnyStrategy, SampleJob, Summary
from bspmine.algorithms.genetic.settings import RuleListSettings
from bspmine.algorithms.strategy import Strategy
from bspmine.algorithms.tabular import HISTORY_FILES
from bspmine.algorithms.tabular.family import SupervisedFamily

if TYPE_CHECKING:
    from bspmine.algorithms.choosing import StrategyChoice
    from bspmine.algorithms.costing import PilotResult
    from bspmine.algorithms.genetic.rules.model import RuleList
    from bspmine.data.tables.source import TableSource
    from bspmine.data.tables.table import Table
    from bspmine.runtime import World
    from bspmine.runtime.memory_budget import MemoryBudget
    from costmodel.records import StoredCounts
    from costmodel.trace import Trace


class RuleListFamily(SupervisedFamily[RuleListSettings, "RuleList"]):
    """The declaration of the algorithm `ga`."""

    name = "ga"
    summary = "Evolve a short list of rules that classify a table."
    settings = RuleListSettings
    data = TABLES
    strategies = (
        Strategy("rows", "replicated", __name__),
        Strategy("population", "partitioned", __name__),
        Strategy("columns", "partitioned", __name__),
        Strategy("restarts", "independent", __name__, has_own_answer=True),
        Strategy("islands", "independent", __name__, has_own_answer=True),
    )
    files = ("model.json", "rules.txt", "rules.sql", *HISTORY_FILES)
    model_kind = "rule-list"

    def load_writer(self) -> None:
        from bspmine.algorithms.genetic.rules import files  # noqa: F401

    def load_kernels(self) -> None:
        # Calibration times only the kernels of the listed families, so this one brings those of `evolve` too.
        from bspmine.algorithms.genetic.custom_fitness import genome  # noqa: F401

        super().load_kernels()

    def choose(self, world: "World", data: "Table", settings: RuleListSettings) -> "StrategyChoice":
        from bspmine.algorithms.genetic.rules.choice import choose

        return choose(world, data, settings)

    def save(self, result: "RuleList", folder: Path) -> Summary:
        from bspmine.algorithms.genetic.rules.files import save

        return save(result, folder)

    def load(self, folder: Path, summary: Summary) -> "RuleList":
        from bspmine.algorithms.genetic.rules.files import load

        return load(folder, summary)

    def open_model(self, path: Path) -> "RuleList":
        from bspmine.algorithms.genetic.rules.files import open_model

        return open_model(path)

    def true_counts(
        self, strategy: str, trace: "Trace", data: "Table", settings: RuleListSettings, result: "RuleList"
    ) -> "StoredCounts":
        from bspmine.algorithms.genetic.rules.counts import true_counts

        return true_counts(trace, data, settings, result)

    def pilot(
        self,
        world: "World",
        source: "TableSource",
        settings: RuleListSettings,
        strategies: Sequence[AnyStrategy],
        budget: "MemoryBudget",
    ) -> "PilotResult":
        from bspmine.algorithms.genetic.rules.pilot import run_pilot

        return run_pilot(self, world, source, settings, strategies)

    def probe(self, scale: int) -> SampleJob:
        from bspmine.algorithms.genetic.workload import rules_probe

        return rules_probe(scale)


GA = RuleListFamily()
