"""The dry runs from which a strategy's kernel work is inferred.

Every simulated rank repeats what a strategy does not divide, and at a low support that is too much to do many times.
So the pilot's *sample run*, on one rank, shows how much work there is. How that work changes with the ranks and with
the rows is shown by a *light trial*, which has fewer rows and, if need be, a higher support. The same rows twice over
have the same itemsets, so they tell the work that grows with the rows from the work that does not. `trace_scaling` then
makes these runs agree with the sample run on one rank.
"""

import math
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from bspmine.algorithms.dry_runs import DryRunner, Trial, ranks_up_to
from bspmine.algorithms.family import AnyFamily
from bspmine.algorithms.itemsets.kernels.rows import count_items
from bspmine.algorithms.itemsets.redistribution import MOST_RANKS_SCANNED_FOR
from bspmine.algorithms.itemsets.settings import AprioriSettings, JobPaths
from bspmine.algorithms.itemsets.trace_scaling import TraceScaling
from bspmine.data.baskets.blocks import Baskets, size_of
from bspmine.data.baskets.sample import take_rows
from bspmine.errors import InputError
from bspmine.runtime.memory_budget import MemoryBudget
from costmodel.inference import DryRun, RankRange

_MOST_ENTRIES = 2**18
_MOST_FREQUENT_ITEMS = 1024
_LEAST_COUNT = 20
"""Below this threshold, chance would make many itemsets frequent in a part of the sample."""
_RESULT_BUDGET = MemoryBudget(2**23)
"""The light trial's support is raised until its itemsets about fit in this."""
_N_BISECTIONS = 5
_RUN_BUDGET = MemoryBudget(2**27)

_RANKS = (2, 4, 16)
_RING_RANKS = (2, 4, 8)
"""A ring's dry run takes time in the square of its ranks."""
_COPYING_RANKS = (8, 16, 32)


@dataclass(frozen=True, eq=False)
class _BasketTrial(Trial):
    """A trial whose settings have the paths of the whole job."""

    data: Baskets
    settings: AprioriSettings

    @property
    def min_count(self) -> int:
        return self.settings.threshold(self.data.rows)

    @property
    def paths(self) -> JobPaths:
        assert self.settings.paths
        return self.settings.paths

    def with_settings(self, **changes: Any) -> Self:
        return replace(self, settings=replace(self.settings, **changes))


def dry_runs(
    family: AnyFamily,
    strategy: str,
    baskets: Baskets,
    settings: AprioriSettings,
    sample_run: DryRun,
    is_limited: bool,
    most_ranks: int,
) -> list[RankRange]:
    """Return a strategy's dry runs, given its run on the sample with these settings. `is_limited` is for --memory."""
    light = _light_trial(DryRunner(family, _RESULT_BUDGET), strategy, baskets, settings)
    trials = [light, _twice_over(light)]
    if is_limited and sample_run.counts.get("a"):
        trials.append(light.with_settings(paths=replace(light.paths, least_passes=2)))
    if is_limited and strategy == "data-distribution":
        trials.append(light.with_settings(paths=replace(light.paths, least_rounds=2)))

    runner = DryRunner(family, _RUN_BUDGET)
    if strategy == "candidate-distribution" and most_ranks > MOST_RANKS_SCANNED_FOR:
        ranges = runner.ranges(strategy, trials, MOST_RANKS_SCANNED_FOR, _RANKS)
        ranks = ranks_up_to(max(most_ranks, _COPYING_RANKS[1]), _COPYING_RANKS)
        ranges.append(runner.parallel_range(strategy, trials, ranks, first_ranks=MOST_RANKS_SCANNED_FOR + 1))
    else:
        ranges = runner.ranges(strategy, trials, most_ranks, _RING_RANKS if strategy == "data-distribution" else _RANKS)

    scaling = TraceScaling(sample_run, runner.run(strategy, trials[0], 1), runner.run(strategy, trials[1], 1))
    return [replace(each, trials=[[scaling.of(run) for run in runs] for runs in each.trials]) for each in ranges]


def _light_trial(small_runner: DryRunner, strategy: str, baskets: Baskets, settings: AprioriSettings) -> _BasketTrial:
    """Return evenly spaced rows of the sample, with a threshold at which they are quick to mine."""
    n_rows = min(baskets.rows, math.ceil(baskets.rows * _MOST_ENTRIES / sum(size_of(baskets.blocks))))
    rows = take_rows(baskets, np.arange(n_rows) * baskets.rows // n_rows)
    sample_count = settings.threshold(baskets.rows)
    item_counts = np.sort(count_items(list(rows.loaded()), len(rows.names)))[::-1]
    min_count = max(math.ceil(sample_count * n_rows / baskets.rows), min(sample_count, _LEAST_COUNT))
    if len(item_counts) > _MOST_FREQUENT_ITEMS:
        min_count = max(min_count, int(item_counts[_MOST_FREQUENT_ITEMS]) + 1)
    trial = _BasketTrial(rows, replace(settings, min_support=None, min_count=min_count))
    return _with_few_itemsets(small_runner, strategy, trial, int(item_counts.max(initial=0)))


def _with_few_itemsets(small_runner: DryRunner, strategy: str, trial: _BasketTrial, highest_count: int) -> _BasketTrial:
    """Raise a trial's threshold to just short of where its itemsets fit, and leave out the sizes that then do not.

    Where one long basket makes most of them, a threshold at which all fit would leave nothing like the job.
    """
    max_size = _fitting_size(small_runner, strategy, trial)
    if max_size is None:
        return trial
    fitting_count = highest_count + 1
    for _ in range(_N_BISECTIONS):
        middle = round(math.sqrt(trial.min_count * fitting_count))
        raised = trial.with_settings(min_count=middle)
        size_when_raised = _fitting_size(small_runner, strategy, raised)
        if size_when_raised is None:
            fitting_count = middle
        else:
            trial = raised
            max_size = size_when_raised
    return trial.with_settings(max_size=max_size)


def _fitting_size(small_runner: DryRunner, strategy: str, trial: _BasketTrial) -> int | None:
    """Return the size up to which a trial's itemsets fit in the runner's budget, or None if all do."""
    try:
        result = small_runner.run(strategy, trial, 1).result
    except InputError:  # The bitmaps for level 3 do not fit.
        return 2
    return max(1, len(result.by_size)) if result.partial else None


def _twice_over(trial: _BasketTrial) -> _BasketTrial:
    """Return a trial with each row twice, at the same support.

    Where most pairs never occur, more rows bring a rank new ones, so the rows are repeated as a whole. Otherwise each
    follows itself, and a rank has the same pairs as before.
    """
    numbers = np.arange(trial.data.rows)
    rows = np.tile(numbers, 2) if trial.paths.lists_pairs else np.repeat(numbers, 2)
    return _BasketTrial(take_rows(trial.data, rows), replace(trial.settings, min_count=2 * trial.min_count))
