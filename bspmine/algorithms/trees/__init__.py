"""Exact decision trees by SPRINT, and random forests of them.

This file declares the two algorithms. To see how a tree grows, read a strategy such as `attributes`, and then `growth`,
which has the steps that it calls.
"""

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from bspmine.algorithms.data_kinds.tables import TABLES
from bspmine.algorithms.family import AnyStrategy, Reading, SampleJob, Summary
from bspmine.algorithms.strategy import Strategy
from bspmine.algorithms.tabular.family import SupervisedFamily
from bspmine.algorithms.trees.settings import ForestSettings, SingleTreeSettings, TreeSettings

if TYPE_CHECKING:
    from bspmine.algorithms.choosing import StrategyChoice
    from bspmine.algorithms.costing import PilotResult
    from bspmine.algorithms.trees.model import TreeModel
    from bspmine.data.tables.source import TableSource
    from bspmine.data.tables.table import Table
    from bspmine.runtime import World
    from bspmine.runtime.memory_budget import MemoryBudget
    from costmodel.records import StoredCounts
    from costmodel.trace import Trace


class _TreesFamily(SupervisedFamily[TreeSettings, "TreeModel"]):
    """What a single tree and a forest declare alike."""

    data = TABLES
    files = ("model.json", "tree.txt", "tree.sql", "tree.svg")
    model_kind = "trees"
    is_threaded = True

    def evaluate(
        self, world: "World", result: "TreeModel", data: "Table", settings: TreeSettings, reading: Reading
    ) -> tuple["TreeModel", Summary]:
        from bspmine.algorithms.trees.evaluation import with_out_of_bag_score

        scored = with_out_of_bag_score(world, result, data, settings)
        return super().evaluate(world, scored, data, settings, reading)

    def load_writer(self) -> None:
        from bspmine.algorithms.trees import files  # noqa: F401

    def choose(self, world: "World", data: "Table", settings: TreeSettings) -> "StrategyChoice":
        from bspmine.algorithms.trees.choice import choose

        return choose(world, data, settings)

    def save(self, result: "TreeModel", folder: Path) -> Summary:
        from bspmine.algorithms.trees.files import save

        return save(result, folder)

    def load(self, folder: Path, summary: Summary) -> "TreeModel":
        from bspmine.algorithms.trees.files import load

        return load(folder, summary)

    def open_model(self, path: Path) -> "TreeModel":
        from bspmine.algorithms.trees.model_reader import open_model

        return open_model(path)

    def true_counts(
        self, strategy: str, trace: "Trace", data: "Table", settings: TreeSettings, result: "TreeModel"
    ) -> "StoredCounts":
        from bspmine.algorithms.trees.counts import true_counts

        return true_counts(strategy, trace, data, settings, result)

    def pilot(
        self,
        world: "World",
        source: "TableSource",
        settings: TreeSettings,
        strategies: Sequence[AnyStrategy],
        budget: "MemoryBudget",
    ) -> "PilotResult":
        from bspmine.algorithms.trees.pilot import run_pilot

        return run_pilot(self, world, source, settings, strategies)

    def probe(self, scale: int) -> SampleJob:
        from bspmine.algorithms.trees.workload import probe

        return probe(scale)


class TreeFamily(_TreesFamily):
    """The declaration of the algorithm `tree`."""

    name = "tree"
    summary = "Grow an exact decision tree from a table."
    settings = SingleTreeSettings
    strategies = (
        Strategy("rows", "replicated", __name__),
        Strategy("attributes", "partitioned", __name__),
        Strategy("subtree", "partitioned", __name__),
        Strategy("restarts", "independent", __name__, has_own_answer=True),
    )


class ForestFamily(_TreesFamily):
    """The declaration of the algorithm `forest`."""

    name = "forest"
    summary = "Grow a random forest from a table."
    settings = ForestSettings
    strategies = (
        Strategy("rows", "replicated", __name__),
        Strategy("attributes", "partitioned", __name__),
        Strategy("trees", "independent", __name__),
    )


TREE = TreeFamily()
FOREST = ForestFamily()
