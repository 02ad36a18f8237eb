"""The pilot, which estimates each strategy's counts by mining a sample of the baskets at the same support.

Each strategy has one *sample run*, on one rank. `growth_laws` takes its counts to all rows and to many ranks, and
`dry_runs` does the same for its work.
"""

import math
import time
from collections.abc import Sequence
from dataclasses import replace
from fractions import Fraction
from functools import partial
from typing import NamedTuple

import numpy as np

from bspmine.algorithms.costing import EstimatedCounts, PilotResult, refusal_by
from bspmine.algorithms.dry_runs import DryRunner, Trial
from bspmine.algorithms.family import AnyFamily, AnyStrategy
from bspmine.algorithms.itemsets import growth_laws
from bspmine.algorithms.itemsets.choice import COUNT_DISTRIBUTION, PREFIX_SEARCH
from bspmine.algorithms.itemsets.dry_runs import dry_runs
from bspmine.algorithms.itemsets.kernels.rows import count_items
from bspmine.algorithms.itemsets.kernels.words import INT32_BYTES
from bspmine.algorithms.itemsets.memory import MiningMemory, check_names_kept
from bspmine.algorithms.itemsets.refusals import SampleSizes
from bspmine.algorithms.itemsets.search_memory import check_all_rows_fit, starts_from_bitmaps
from bspmine.algorithms.itemsets.settings import AprioriSettings, JobPaths
from bspmine.backend.arrays import Int32s
from bspmine.data.baskets.sample import BasketSample, draw, reading_work
from bspmine.data.baskets.source import BasketSource
from bspmine.runtime import World
from bspmine.runtime.memory_budget import MemoryBudget
from costmodel.inference import DryRun, RankRange
from costmodel.records import PilotSummary

_RIVAL_BYTES = 2**30
"""Once prefix search has found the closed or maximal sets, its rivals give up if all frequent sets need more."""

_SMALL_DATA_ROWS = 50_000
_SAMPLE_DIVISOR = 10

# The threshold as a count in the sample. At a low one, chance lifts so many rare itemsets over it that the number of
# candidates is far off.
_GOOD_COUNT = 400  # A larger sample than this needs is never drawn.
_FAIR_COUNT = 25  # A tenth of the rows will do if it has this.
_COUNT_AT_LOW_SUPPORT = 100  # Otherwise the sample grows until it has this.


class _SampleRun(NamedTuple):
    """A strategy's run on the sample, its sizes for all rows on one rank, and why its result was partial if it was."""

    run: DryRun
    sizes: SampleSizes
    why_partial: str | None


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
    runs = _mine_sample(family, sample, sample_settings, strategies, budget)
    least_kept_count = round(sample.least_kept_support * n_rows)

    def why_unfinished(strategy: str, n_ranks: int, memory: MiningMemory) -> str | None:
        problem = refusal_by(partial(check_names_kept, settings.threshold(n_rows), least_kept_count, memory.budget))
        if strategy == PREFIX_SEARCH:
            check = partial(check_all_rows_fit, item_counts, n_rows, n_ranks, settings.search_condenses, memory)
            problem = problem or refusal_by(check)
        _, sizes, why_partial = runs[strategy]
        problem = problem or sizes.why_stopped(n_ranks, memory)
        if not problem and why_partial and memory.budget.bytes <= budget.bytes:
            return why_partial.replace(str(budget), str(memory.budget))  # What stopped the pilot stops this run too.
        return problem

    def estimate_counts(strategy: str, n_ranks: int, rank_budget: MemoryBudget) -> EstimatedCounts:
        memory = MiningMemory.of(rank_budget, settings)
        run, sizes, _ = runs[strategy]
        laws = growth_laws.CountsOnRanks({**sizes.counts, "m": n_names}, growth_laws.mean_length(run), n_ranks, memory)
        return EstimatedCounts(laws.of(strategy), why_unfinished(strategy, n_ranks, memory))

    def dry_runs_of(strategy: str, most_ranks: int) -> list[RankRange]:
        return dry_runs(family, strategy, baskets, sample_settings, runs[strategy].run, bool(budget.limit), most_ranks)

    shared_reading, serial_reading = reading_work(world.trace(), sample, n_names, source, budget)
    return PilotResult(
        estimate_counts,
        uncertainty=math.sqrt((1 - 1 / scale) / sample_min_count),  # This is the relative error of such a count.
        pilot=PilotSummary(n_rows, sample.rows_read, baskets.rows, time.perf_counter() - began),
        data_bytes=INT32_BYTES * (int(code_counts.sum()) * scale + n_rows),
        libraries=source.libraries,
        shared_reading=shared_reading,
        serial_reading=serial_reading,
        skipped=[strategy.name for strategy in strategies if strategy.name not in runs],
        is_cut_short=any(run.why_partial for run in runs.values()),
        dry_runs=dry_runs_of,
    )


def _mine_sample(
    family: AnyFamily,
    sample: BasketSample,
    settings: AprioriSettings,
    strategies: Sequence[AnyStrategy],
    budget: MemoryBudget,
) -> dict[str, _SampleRun]:
    """Return the runs by their strategies' names, without those that were given up. Prefix search goes first."""
    runs: dict[str, _SampleRun] = {}
    for strategy in sorted(strategies, key=lambda strategy: strategy.name != PREFIX_SEARCH):
        has_search_finished = PREFIX_SEARCH in runs and not runs[PREFIX_SEARCH].why_partial
        may_give_up = (
            settings.search_condenses and has_search_finished and not budget.limit and budget.bytes > _RIVAL_BYTES
        )
        run = _run_one(
            family, strategy.name, sample, settings, replace(budget, bytes=_RIVAL_BYTES) if may_give_up else budget
        )
        if not (run.why_partial and may_give_up):
            runs[strategy.name] = run
        if run.why_partial and strategy.name == COUNT_DISTRIBUTION:
            break  # The partitioned strategies would stop at the same level.
    return runs


def _run_one(
    family: AnyFamily, strategy: str, sample: BasketSample, settings: AprioriSettings, budget: MemoryBudget
) -> _SampleRun:
    finished = DryRunner(family, budget).run(strategy, Trial(sample.baskets, settings), 1)
    run = DryRun(finished.trace, finished.counts)  # The itemsets are not kept, since the next run needs their memory.
    sizes = SampleSizes.of(strategy, growth_laws.counts_for_all_rows(run, sample.total_rows), run.trace)
    return _SampleRun(run, sizes, finished.result.partial)


def _unseen_names(code_counts: Int32s, scale: float) -> int:
    """Return Chao's estimate of the names that `scale` times the rows would add, from those seen once and twice."""
    n_once = np.count_nonzero(code_counts == 1)
    n_twice = np.count_nonzero(code_counts == 2)
    n_unseen = n_once * (n_once - 1) / (2 * n_twice + 2)
    if not n_unseen:
        return 0
    return round(n_unseen * -math.expm1(-(scale - 1) * n_once / n_unseen))
