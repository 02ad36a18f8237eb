"""The pilot, which estimates each strategy's counts by mining a sample of the baskets at the same support.

Each strategy has one of the `sample_runs`, on one rank. `growth_laws` takes its counts to all rows and to many ranks,
and `dry_runs` does the same for its work.
"""

import math
import time
from collections.abc import Iterable, Sequence
from dataclasses import replace
from fractions import Fraction
from functools import partial

import numpy as np

from bspmine.algorithms.costing import EstimatedCounts, PilotResult, refusal_by
from bspmine.algorithms.family import AnyFamily, AnyStrategy
from bspmine.algorithms.itemsets import growth_laws
from bspmine.algorithms.itemsets.choice import PREFIX_SEARCH
from bspmine.algorithms.itemsets.dry_runs import dry_runs
from bspmine.algorithms.itemsets.kernels.rows import count_items
from bspmine.algorithms.itemsets.kernels.words import INT32_BYTES
from bspmine.algorithms.itemsets.memory import MiningMemory, check_names_kept
from bspmine.algorithms.itemsets.refusals import SampleSizes
from bspmine.algorithms.itemsets.sample_runs import SampleMiner, SampleRun
from bspmine.algorithms.itemsets.search_memory import check_all_rows_fit, starts_from_bitmaps
from bspmine.algorithms.itemsets.settings import AprioriSettings, JobPaths
from bspmine.backend.arrays import Int32s
from bspmine.data.baskets.sample import draw, reading_work
from bspmine.data.baskets.source import BasketSource
from bspmine.runtime import World
from bspmine.runtime.memory_budget import MemoryBudget
from costmodel.inference import RankRange
from costmodel.records import PilotSummary

_UNCERTAINTY_OF_GROWTH = 0.3
"""The relative error for each factor of e by which the itemsets are extrapolated."""

_SMALL_DATA_ROWS = 50_000
_SAMPLE_DIVISOR = 10

# The threshold as a count in the sample. At a low one, chance lifts so many rare itemsets over it that the number of
# candidates is far off.
_GOOD_COUNT = 400  # A larger sample than this needs is never drawn.
_FAIR_COUNT = 25  # A tenth of the rows will do if it has this.
_COUNT_AT_LOW_SUPPORT = 100  # Otherwise the sample grows until it has this.


def sample_size(n_rows: int, min_count: int) -> int:
    """Return the number of baskets to draw. If more than half would be needed, all are taken.

    >>> sample_size(50_000_000, 50_000), sample_size(1_000_000, 1000), sample_size(88_162, 89)
    (400000, 100000, 88162)
    """
    if n_rows < _SMALL_DATA_ROWS:
        return n_rows
    if min_count >= _SAMPLE_DIVISOR * _FAIR_COUNT:
        return min(n_rows // _SAMPLE_DIVISOR, max(_SMALL_DATA_ROWS, _GOOD_COUNT * n_rows // min_count))
    n_needed = _COUNT_AT_LOW_SUPPORT * n_rows // min_count
    return n_rows if 2 * n_needed > n_rows else n_needed


def pilot(
    family: AnyFamily,
    world: World,
    source: BasketSource,
    settings: AprioriSettings,
    strategies: Sequence[AnyStrategy],
    budget: MemoryBudget,
) -> PilotResult:
    """Draw a sample, and let each strategy mine it within the `budget`."""
    began = time.perf_counter()
    if budget.limit:
        world.budget = budget

    def rows_to_draw(n_rows: int) -> int:
        return sample_size(n_rows, settings.threshold(n_rows))

    with world.phase("read"):
        sample = draw(world, replace(source, cache=None), rows_to_draw, settings.seed)
    baskets = sample.baskets
    n_rows = sample.total_rows
    scale = n_rows / baskets.rows
    code_counts = count_items(list(baskets.loaded()), len(baskets.names))
    n_names = len(baskets.names)
    if sample.read_fraction < 1:
        n_names += _unseen_names(code_counts, scale)

    sample_settings = replace(settings, min_support=Fraction(settings.threshold(n_rows), n_rows))
    sample_min_count = sample_settings.threshold(baskets.rows)
    item_counts = code_counts[code_counts >= sample_min_count] * scale
    paths = JobPaths(
        MiningMemory.of(budget, settings).lists_pairs(len(item_counts), int(item_counts.sum()), n_rows),
        starts_from_bitmaps(item_counts, n_rows, settings.search_condenses),
    )
    sample_settings = replace(sample_settings, paths=paths)
    miner = SampleMiner(family, world, baskets, sample_settings, int(code_counts.max(initial=0)))
    runs = miner.runs([strategy.name for strategy in strategies], budget)
    sizes = {
        strategy: SampleSizes.of(strategy, growth_laws.counts_for_all_rows(each.run, n_rows), each.run.trace)
        for strategy, each in runs.items()
    }
    least_kept_count = round(sample.least_kept_support * n_rows)

    def why_unfinished(strategy: str, n_ranks: int, memory: MiningMemory) -> str | None:
        problem = refusal_by(partial(check_names_kept, settings.threshold(n_rows), least_kept_count, memory.budget))
        if strategy == PREFIX_SEARCH:
            check = partial(check_all_rows_fit, item_counts, n_rows, n_ranks, settings.search_condenses, memory)
            problem = problem or refusal_by(check)
        why_partial = runs[strategy].why_partial
        problem = problem or sizes[strategy].why_stopped(n_ranks, memory)
        if not problem and why_partial and memory.budget.bytes <= budget.bytes:
            return why_partial.replace(str(budget), str(memory.budget))  # What stopped the pilot stops this run too.
        return problem

    def estimate_counts(strategy: str, n_ranks: int, rank_budget: MemoryBudget) -> EstimatedCounts:
        memory = MiningMemory.of(rank_budget, settings)
        mean_length = growth_laws.mean_length(runs[strategy].run)
        laws = growth_laws.CountsOnRanks({**sizes[strategy].counts, "m": n_names}, mean_length, n_ranks, memory)
        return EstimatedCounts(laws.of(strategy), why_unfinished(strategy, n_ranks, memory))

    def dry_runs_of(strategy: str, most_ranks: int) -> list[RankRange]:
        mined = replace(sample_settings, min_support=None, min_count=runs[strategy].mined_count)
        return dry_runs(family, strategy, baskets, mined, runs[strategy].run, bool(budget.limit), most_ranks)

    shared_reading, serial_reading = reading_work(world.trace(), sample, n_names, source, budget)
    sampling_error = math.sqrt((1 - 1 / scale) / sample_min_count)  # This is the relative error of such a count.
    growth = max(run.growth for run in runs.values())
    return PilotResult(
        estimate_counts,
        uncertainty=math.hypot(sampling_error, _UNCERTAINTY_OF_GROWTH * math.log(growth)),
        pilot=PilotSummary(n_rows, sample.rows_read, baskets.rows, time.perf_counter() - began),
        data_bytes=INT32_BYTES * (int(code_counts.sum()) * scale + n_rows),
        libraries=source.libraries,
        shared_reading=shared_reading,
        serial_reading=serial_reading,
        warnings=_extrapolation_warning(runs.values(), baskets.rows),
        skipped=[strategy.name for strategy in strategies if strategy.name not in runs],
        is_cut_short=any(run.why_partial for run in runs.values()),
        traces=[each.run.trace for each in runs.values() if each.growth == 1],
        dry_runs=dry_runs_of,
    )


def _extrapolation_warning(runs: Iterable[SampleRun], sample_rows: int) -> list[str]:
    return [
        f"the pilot had time to mine its sample only down to a support of {100 * run.mined_count / sample_rows:.3g}%, "
        f"and extrapolates to {run.growth:.3g} times the itemsets; give --pilot-seconds for a closer estimate"
        for run in runs
        if run.growth > 1
    ]


def _unseen_names(code_counts: Int32s, scale: float) -> int:
    """Return Chao's estimate of the names that `scale` times the rows would add, from those seen once and twice."""
    n_once = np.count_nonzero(code_counts == 1)
    n_twice = np.count_nonzero(code_counts == 2)
    n_unseen = n_once * (n_once - 1) / (2 * n_twice + 2)
    if not n_unseen:
        return 0
    return round(n_unseen * -math.expm1(-(scale - 1) * n_once / n_unseen))
