"""Run a strategy on a sample, on a few simulated ranks. `costmodel.inference` fits its formulas to those traces."""

import warnings
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

from bspmine.algorithms.family import AnyFamily
from bspmine.algorithms.settings import Settings
from bspmine.errors import InputWarning
from bspmine.runtime import World
from bspmine.runtime.memory_budget import UNLIMITED, MemoryBudget
from bspmine.runtime.simulation import Simulation
from bspmine.runtime.start import start
from costmodel.inference import DryRun, RankRange
from costmodel.trace import Trace

RANKS = (2, 4, 16)
"""The usual numbers of ranks for the trial that shows how the work divides. The other trials take the first two."""


@dataclass(frozen=True, eq=False)
class Trial:
    """A sample that this process holds whole, and the settings with which a dry run mines it."""

    data: Any
    settings: Settings


@dataclass(frozen=True)
class FinishedDryRun(DryRun):
    """A dry run with its first rank's `result`."""

    result: Any = None


class DryRunner:
    """It makes a family's dry runs, and none of them twice. Each rank has the `budget`, or else no bound."""

    def __init__(self, family: AnyFamily, budget: MemoryBudget | None = None) -> None:
        self._family = family
        self._budget = budget or MemoryBudget(UNLIMITED)
        self._finished: dict[tuple[str, Trial, int], FinishedDryRun] = {}

    def run(self, strategy: str, trial: Trial, n_ranks: int) -> FinishedDryRun:
        """Return the dry run of a strategy on so many ranks."""
        key = (strategy, trial, n_ranks)
        if key not in self._finished:
            self._finished[key] = self._simulate(strategy, trial, n_ranks)
        return self._finished[key]

    def ranges(
        self, strategy: str, trials: Sequence[Trial], most_ranks: int, ranks: Sequence[int] = RANKS
    ) -> list[RankRange]:
        """Return the usual dry runs for a prediction of up to `most_ranks`: a range for one rank, and one for more.

        The first trial is the most like the job, and shows how the work divides over the ranks.
        """
        alone = RankRange(1, [[self.run(strategy, trial, 1)] for trial in trials])
        if most_ranks == 1:
            return [alone]
        return [alone, self.parallel_range(strategy, trials, ranks_up_to(most_ranks, ranks))]

    def parallel_range(
        self, strategy: str, trials: Sequence[Trial], ranks: Sequence[int], first_ranks: int = 2, widest: int = 0
    ) -> RankRange:
        """Run trial number `widest` on all these numbers of ranks, and the other trials on the first two."""
        runs = []
        for number, trial in enumerate(trials):
            runs.append([self.run(strategy, trial, n_ranks) for n_ranks in (ranks if number == widest else ranks[:2])])
        return RankRange(first_ranks, runs)

    def _simulate(self, name: str, trial: Trial, n_ranks: int) -> FinishedDryRun:
        family = self._family
        (strategy,) = family.strategies_named(name)
        settings = replace(trial.settings, threads=1)

        def mine(world: World) -> tuple[Any, Any, Trace | None]:
            world.budget = self._budget
            with world.phase("read"):
                shard = family.data.shard_of_sample(world, trial.data)
            result = strategy.load().program(world, shard, settings, None)
            return shard, result, world.trace_on_first_rank()

        simulation = Simulation(watches_memory=False)
        with warnings.catch_warnings(action="ignore", category=InputWarning):  # They would be about the sample.
            shard, result, trace = start(mine, n_ranks, 1, "simulated", simulation=simulation)
        assert trace
        counts = family.true_counts(strategy.counted_as or name, trace, shard, settings, result)
        return FinishedDryRun(trace, counts, simulation.cut_arrays, result)


def ranks_up_to(most_ranks: int, ranks: Sequence[int] = RANKS) -> list[int]:
    """Return those of the dry runs' `ranks` that a prediction for up to `most_ranks` needs. There are at least two.

    >>> ranks_up_to(2), ranks_up_to(3), ranks_up_to(4096)
    ([1, 2], [2, 4], [2, 4, 16])
    """
    if most_ranks <= ranks[0]:
        return [1, ranks[0]]
    n_below = sum(n_ranks < most_ranks for n_ranks in ranks)
    return list(ranks[: n_below + 1])
