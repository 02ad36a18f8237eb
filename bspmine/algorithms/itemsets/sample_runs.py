"""Let each strategy mine the pilot's sample on one rank, within a limit on time.

At a low support the itemsets explode, and the sample alone may take hours. The first strategy then mines it at two
higher thresholds, and every amount is taken to go on growing as a power of the threshold.
"""

import math
from collections.abc import Sequence
from dataclasses import replace
from time import process_time
from typing import Any, NamedTuple

import numpy as np

from bspmine.algorithms.costing import pilot_seconds
from bspmine.algorithms.dry_runs import DryRunner, Trial
from bspmine.algorithms.family import AnyFamily
from bspmine.algorithms.itemsets.choice import COUNT_DISTRIBUTION, PREFIX_SEARCH
from bspmine.algorithms.itemsets.settings import AprioriSettings
from bspmine.algorithms.itemsets.trace_scaling import continued
from bspmine.data.baskets.blocks import Baskets
from bspmine.runtime import World
from bspmine.runtime.memory_budget import MemoryBudget
from bspmine.runtime.time_limit import OutOfTimeError, cpu_time_limit
from costmodel.inference import DryRun

SECONDS = 5.0
"""The CPU time of all strategies together, unless --pilot-seconds allows more."""
_FIRST_PART = 0.7
_RUNG_PART = 0.1
"""The parts of that time which the first strategy may take, and then each try at a higher threshold."""
_N_BISECTIONS = 5
_RUNG_RATIO = 1.25

_RIVAL_BYTES = 2**30
"""Once prefix search has found the closed or maximal sets, its rivals give up if all frequent sets need more."""

_GROWING_WITH_ITEMSETS = ("f", "c", "c_o", "T", "T_c", "Q_l", "U", "U_o", "C", "C_l", "C_b", "C_o", "H")
_OF_RESULT = ("N", "Z", "Y", "N_g", "T_g", "N_w", "Z_w", "N_r")


class SampleRun(NamedTuple):
    """A strategy's run on the sample, and why its result was partial if it was.

    If the run was extrapolated, it has `growth` times the itemsets of the one that was made, at `mined_count`.
    """

    run: DryRun
    why_partial: str | None
    mined_count: int
    growth: float = 1.0


class SampleMiner:
    """It mines the `baskets` of a sample, whose most frequent item is in `highest_count` of them."""

    def __init__(
        self, family: AnyFamily, world: World, baskets: Baskets, settings: AprioriSettings, highest_count: int
    ) -> None:
        self._family = family
        self._world = world
        self._baskets = baskets
        self._settings = settings
        self._highest_count = highest_count
        self._min_count = settings.threshold(baskets.rows)
        self._seconds = max(SECONDS, pilot_seconds.get() or 0)

    def runs(self, strategies: Sequence[str], budget: MemoryBudget) -> dict[str, SampleRun]:
        """Return the runs by their strategies' names, without those that were given up. Prefix search goes first."""
        first, *rivals = sorted(strategies, key=lambda strategy: strategy != PREFIX_SEARCH)
        ends_at = process_time() + self._seconds
        try:
            runs = {first: self._run(first, self._min_count, budget, _FIRST_PART * self._seconds)}
        except OutOfTimeError:
            return {first: self._extrapolated(first, budget)}

        has_condensed = self._settings.search_condenses and first == PREFIX_SEARCH and not runs[first].why_partial
        may_give_up = has_condensed and not budget.limit and budget.bytes > _RIVAL_BYTES
        rival_budget = replace(budget, bytes=_RIVAL_BYTES) if may_give_up else budget
        for strategy in rivals:
            try:
                run = self._run(strategy, self._min_count, rival_budget, ends_at - process_time())
            except OutOfTimeError:
                break
            if not (run.why_partial and may_give_up):
                runs[strategy] = run
            if run.why_partial and strategy == COUNT_DISTRIBUTION:
                break  # The partitioned strategies would stop at the same level.
        return runs

    def _run(self, strategy: str, min_count: int, budget: MemoryBudget, seconds: float = math.inf) -> SampleRun:
        trial = Trial(self._baskets, replace(self._settings, min_support=None, min_count=min_count))
        with cpu_time_limit(self._world, seconds):
            finished = DryRunner(self._family, budget).run(strategy, trial, 1)
        # The itemsets are not kept, since the next run needs their memory.
        return SampleRun(DryRun(finished.trace, finished.counts), finished.result.partial, min_count)

    def _extrapolated(self, strategy: str, budget: MemoryBudget) -> SampleRun:
        """Return the run that there is no time for, from the lowest threshold that is quick and one above that."""
        lower = self._lowest_quick_run(strategy, budget)
        if lower.why_partial:  # What stops a run at this threshold stops the job too.
            return lower
        higher = self._run(strategy, math.ceil(_RUNG_RATIO * lower.mined_count), budget)
        n_steps = math.log(lower.mined_count / self._min_count, higher.mined_count / lower.mined_count)

        counts: dict[str, Any] = dict(lower.run.counts)
        for symbol in counts.keys() & {*_GROWING_WITH_ITEMSETS, *_OF_RESULT}:
            ratio = max(1, np.sum(counts[symbol]) / max(1, np.sum(higher.run.counts[symbol])))
            counts[symbol] = np.round(np.multiply(counts[symbol], ratio**n_steps)).tolist()
        growth = max(1, counts["N"] / max(1, np.sum(lower.run.counts["N"])))
        trace = continued(higher.run.trace, lower.run.trace, n_steps)
        trace.ranks[0].notes["found"] = [growth * n_sets for n_sets in trace.most("found")]
        return SampleRun(DryRun(trace, counts), None, lower.mined_count, growth)

    def _lowest_quick_run(self, strategy: str, budget: MemoryBudget) -> SampleRun:
        slow_count = self._min_count
        quick = self._run(strategy, max(self._highest_count, slow_count), budget)
        for _ in range(_N_BISECTIONS):
            middle = math.ceil(math.sqrt(slow_count * quick.mined_count))
            try:
                quick = self._run(strategy, middle, budget, _RUNG_PART * self._seconds)
            except OutOfTimeError:
                slow_count = middle
        return quick
