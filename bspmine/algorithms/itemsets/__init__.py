"""Frequent itemsets and association rules: the algorithm `apriori`.

An itemset is *frequent* if at least a given number of the baskets hold all of its items. Four strategies find the same
itemsets, and each is the module of its name. Start with `count_distribution`, which is the simplest.
"""

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from bspmine.algorithms.data_kinds.baskets import BASKETS
from bspmine.algorithms.family import AnyStrategy, Family, Reading, SampleJob, Summary
from bspmine.algorithms.itemsets.rules.inference import RuleInference
from bspmine.algorithms.itemsets.settings import AprioriSettings
from bspmine.algorithms.strategy import Strategy

if TYPE_CHECKING:
    from bspmine.algorithms.choosing import StrategyChoice
    from bspmine.algorithms.costing import PilotResult
    from bspmine.algorithms.itemsets.model import Itemsets
    from bspmine.data.baskets.blocks import Baskets
    from bspmine.data.baskets.source import BasketSource
    from bspmine.runtime import World
    from bspmine.runtime.memory_budget import MemoryBudget
    from costmodel.records import StoredCounts
    from costmodel.trace import Trace


class AprioriFamily(Family[AprioriSettings, "BasketSource", "Baskets", "Itemsets"]):
    """The declaration of the algorithm `apriori`."""

    name = "apriori"
    summary = "Find the frequent itemsets of some baskets, and their rules."
    settings = AprioriSettings
    data = BASKETS
    strategies = (
        Strategy("count-distribution", "replicated", __name__),
        Strategy("data-distribution", "partitioned", __name__),
        Strategy("candidate-distribution", "partitioned", __name__),
        Strategy("prefix-search", "independent", __name__),
    )
    files = ("itemsets.csv", "rules.csv")
    inference = RuleInference()

    def choose(self, world: "World", data: "Baskets", settings: AprioriSettings) -> "StrategyChoice":
        from bspmine.algorithms.itemsets.choice import choose

        return choose(world, data, settings)

    def check_data(self, world: "World", data: "Baskets", settings: AprioriSettings, reading: Reading) -> None:
        """Under --memory, the reader may drop the names of rare items. Refuse a threshold that those could reach."""
        from bspmine.algorithms.itemsets.memory import check_names_kept

        if data.n_left_out:
            check_names_kept(settings.threshold(data.rows), data.least_count, world.budget)

    def why_partial(self, result: "Itemsets") -> str | None:
        return result.partial

    def load_writer(self) -> None:
        from bspmine.algorithms.itemsets import files  # noqa: F401

    def save(self, result: "Itemsets", folder: Path) -> Summary:
        from bspmine.algorithms.itemsets.files import save

        return save(result, folder)

    def load(self, folder: Path, summary: Summary) -> "Itemsets":
        from bspmine.algorithms.itemsets.files import load

        return load(folder, summary)

    def true_counts(
        self, strategy: str, trace: "Trace", data: "Baskets", settings: AprioriSettings, result: "Itemsets"
    ) -> "StoredCounts":
        from bspmine.algorithms.itemsets.counts import true_counts

        counts = true_counts(strategy, trace, data, settings, result)
        # Redundant rules take memory until they are dropped, and dropping one takes about as long as writing it.
        n_before_dropping = trace.most("rules before dropping")
        return {**counts, "N_r": n_before_dropping[0]} if n_before_dropping else counts

    def pilot(
        self,
        world: "World",
        source: "BasketSource",
        settings: AprioriSettings,
        strategies: Sequence[AnyStrategy],
        budget: "MemoryBudget",
    ) -> "PilotResult":
        from bspmine.algorithms.itemsets.pilot import pilot

        return pilot(self, world, source, settings, strategies, budget)

    def probe(self, scale: int) -> SampleJob:
        from bspmine.algorithms.itemsets.workload import probe

        return probe(scale)


APRIORI = AprioriFamily()
