"""The *pilot* of genetic rule learning: short searches on a sample of the rows, which estimate a job's *counts*.

The counts are the values of the symbols in the cost formulas. `MEANINGS` in genetic/rules/counts.py lists them all.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from statistics import NormalDist, fmean

from bspmine.algorithms.costing import EstimatedCounts, PilotResult, refusal_by
from bspmine.algorithms.family import AnyFamily, AnyStrategy
from bspmine.algorithms.genetic.counts import EARLY_END_UNCERTAINTY, search_counts
from bspmine.algorithms.genetic.footprint import INDEPENDENT_STRATEGIES
from bspmine.algorithms.genetic.kernels.bitmaps import VECTOR_ROWS
from bspmine.algorithms.genetic.kernels.selection import draws_per_child
from bspmine.algorithms.genetic.rules.footprint import (
    SAMPLE_ROWS,
    RuleBlockSizes,
    RuleJobShape,
    block_sizes_for,
    check_labels_and_sample_fit,
)
from bspmine.algorithms.genetic.rules.layouts import bitmaps_of_local_rows
from bspmine.algorithms.genetic.rules.snapshots import Snapshots
from bspmine.algorithms.genetic.rules.training_data import RuleTrainingData, prepare_training_data
from bspmine.algorithms.genetic.rules.trials import dry_runs
from bspmine.algorithms.genetic.settings import RuleListSettings
from bspmine.algorithms.tabular.pilot import TableSample
from bspmine.backend.intrinsics import LANES
from bspmine.data.tables.source import TableSource
from bspmine.errors import InputError
from bspmine.runtime import World
from bspmine.runtime.memory_budget import MemoryBudget

# These limit the pilot's work. A list's *size* is its words and counts, and the draws and mutations that breed it.
_MUTATION_SIZE = 20
_MOST_ROWS = 50_000
_MOST_VALUES = 2_000_000
_MOST_SEARCHES = 4
_LEAST_POPULATION = 8
_MOST_POPULATION = 2000
_MOST_LISTS_OF_A_SEARCH = 100_000
_MOST_SIZE_OF_A_GENERATION = 1_000_000
_MOST_SIZE_IN_ALL = 200_000_000

SEARCH_SPREAD = 0.08
"""The standard deviation of a search's work, relative to that of other searches that differ only in their seeds."""
_SHORTENING_UNCERTAINTY = 0.15
"""The further relative error if the pilot's searches have fewer lists or generations than the job's."""
_PIECES_MARGIN = 1.5
"""The generation with the most pieces of rules is taken to have so many times those of any snapshot."""


def run_pilot(
    family: AnyFamily, world: World, source: TableSource, settings: RuleListSettings, strategies: Sequence[AnyStrategy]
) -> PilotResult:
    """Draw a sample, evolve rules on it, and return what estimates the counts for any strategy and number of ranks."""
    sample = TableSample(world, source, partial(_sample_rows, len(source.plan.wanted)), settings.seed)
    smallest = replace(settings, population=2, generations=0)  # The job's own search may not fit in this process.
    data = prepare_training_data(world, sample.table, smallest, "rows")
    n_training_rows = int(data.class_sizes.sum()) * sample.rows // sample.table.rows
    data.penalty = settings.penalty_for(n_training_rows)
    breeding_size = math.ceil(draws_per_child(settings) + _MUTATION_SIZE * settings.mutations)
    list_size = data.n_words + data.n_rules * len(data.classes) + breeding_size
    short = _shortened(settings, list_size)
    data.block_sizes = replace(data.block_sizes, lists_per_batch=short.population)
    count = partial(data.count_matches, bitmaps=bitmaps_of_local_rows(world, sample.table, data))

    # The mean of several searches is nearer to the job's than any one is. Together they read no more rows than it does.
    search_size = (short.generations + 1) * short.population * list_size
    n_searches = max(1, min(_MOST_SEARCHES, sample.rows // sample.table.rows, _MOST_SIZE_IN_ALL // search_size))
    snapshots = Snapshots(data)
    generations = [snapshots.add_search(short, number, count, settings.generations) for number in range(n_searches)]

    # The pilot may have been the job itself. A strategy that `has_own_answer` would evolve other lists, however.
    if sample.table.rows == sample.rows and short == settings and not strategies[0].has_own_answer:
        uncertainty = 0.0
    elif settings.may_end_early:
        uncertainty = EARLY_END_UNCERTAINTY
    else:
        by_chance = SEARCH_SPREAD * math.sqrt(1 + 1 / n_searches)
        uncertainty = by_chance if short == settings else math.hypot(by_chance, _SHORTENING_UNCERTAINTY)
    job = _WholeJob(settings, data, snapshots, sample.rows, n_training_rows, round(fmean(generations)))
    result = sample.pilot_result(job.estimate_counts, uncertainty)
    return replace(result, dry_runs=partial(dry_runs, family))


def _sample_rows(n_columns: int, n_rows: int) -> int:
    """Return all rows of a small table, and at most a tenth of a large one. More rows would give the same lists."""
    most_rows = min(_MOST_ROWS, max(SAMPLE_ROWS, _MOST_VALUES // n_columns))
    if n_rows <= most_rows:
        return n_rows
    return min(most_rows, max(2 * SAMPLE_ROWS, n_rows // 10))


def _shortened(settings: RuleListSettings, list_size: int) -> RuleListSettings:
    """Return the settings of a search that is as like the job's as the pilot's limits allow."""
    most_population = max(_LEAST_POPULATION, min(_MOST_POPULATION, _MOST_SIZE_OF_A_GENERATION // list_size))
    population = min(settings.population, most_population)
    most_lists = min(_MOST_LISTS_OF_A_SEARCH, _MOST_SIZE_IN_ALL // list_size)
    return replace(
        settings,
        population=population,
        generations=min(settings.generations, most_lists // population),
        elite=max(1, settings.elite * population // settings.population),
    )


@dataclass
class _WholeJob:
    """The job as the pilot sees it. Its `data` and its `snapshots` are the sample's."""

    settings: RuleListSettings
    data: RuleTrainingData
    snapshots: Snapshots
    n_rows: int
    n_training_rows: int
    n_generations: int

    def estimate_counts(self, strategy: str, n_ranks: int, budget: MemoryBudget) -> EstimatedCounts:
        """Return the counts for a strategy on so many ranks, with the reason if the job would not fit in the budget."""
        settings = self.settings
        n_bitmaps = self.snapshots.n_bitmaps
        n_classes = len(self.data.classes)
        n_local_rows = math.ceil(self.n_rows / n_ranks)
        shape = RuleJobShape.of(strategy, n_ranks, self.n_rows, n_local_rows, n_classes, n_bitmaps)
        try:
            check_labels_and_sample_fit(budget, self.n_rows, n_local_rows, len(n_bitmaps))
            blocks = block_sizes_for(budget, settings, shape)
            problem = None
        except InputError as refusal:  # The symbols still need values, so they get those of a job that is not cut.
            blocks = RuleBlockSizes(settings.population, n_local_rows, vectors_per_part=0, spare_bytes=0)
            problem = str(refusal)

        n_lists = math.ceil(settings.population / n_ranks) if strategy == "population" else settings.population
        n_batches = math.ceil(n_lists / blocks.lists_per_batch)
        n_owners = min(n_ranks, len(n_bitmaps)) if strategy == "columns" else 0
        batch_size = math.ceil(n_lists / n_batches)
        work = self.snapshots.mean_work(batch_size, n_owners)
        most_read = math.inf if n_owners else n_bitmaps.sum().item() / batch_size  # A batch reads no bitmap twice.
        bad_luck = _busiest_restarts(settings.n_populations, n_ranks) if strategy == "restarts" else 1

        # Spilled bitmaps are read once for each batch, and once for the best list.
        spilled_bytes = shape.bitmap_bytes if blocks.spills else 0
        n_populations = math.ceil(settings.n_populations / n_ranks) if strategy in INDEPENDENT_STRATEGIES else 1
        counts = search_counts(settings, self.data.n_words, self.n_generations) | {
            "n": self.n_rows,
            "n_t": self.n_training_rows,
            "a": len(n_bitmaps),
            "c": n_classes,
            "R": self.data.n_rules,
            "B": int(n_bitmaps.sum()),
            "A": bad_luck * work.ands,
            "C": bad_luck * work.ors,
            "F": min(bad_luck * work.bitmaps_read, most_read),
            "Q": blocks.lists_per_batch,
            "F_r": spilled_bytes * (n_populations * (self.n_generations + 1) * n_batches + 1),
            "F_w": spilled_bytes,
        }
        if strategy == "columns":
            most = self.snapshots.most_work(blocks.lists_per_batch, n_owners)
            n_held = math.ceil(blocks.lists_per_batch * (most.busiest_rank_pieces + most.all_pieces / n_ranks))
            words = self._piece_words(work.busiest_rank_pieces)
            counts |= {"X_m": round(words), "X_p": round(words * (1 - 1 / n_ranks)), "X_h": n_held}
            problem = problem or self._why_pieces_overflow(n_held, blocks, shape)
        return EstimatedCounts(counts, problem)

    def _piece_words(self, pieces_per_list: float) -> float:
        """Return the words of so many pieces' bitmaps for each list of the search."""
        n_lists = self.settings.population + self.n_generations * (self.settings.population - self.settings.elite)
        n_classes = len(self.data.classes)
        n_vectors = max(n_classes, self.n_training_rows / VECTOR_ROWS + n_classes / 2)  # Each class pads a vector.
        return n_lists * pieces_per_list * n_vectors * LANES

    def _why_pieces_overflow(self, n_held: int, blocks: RuleBlockSizes, shape: RuleJobShape) -> str | None:
        """Apply the run's check to the bitmaps of pieces that a rank is expected to hold, with a margin."""
        possible_per_list = 2 * self.data.n_rules * self.settings.max_conditions
        # In a small batch, one very long list weighs more than the margin.
        most_held = min(_PIECES_MARGIN * n_held + possible_per_list, possible_per_list * blocks.lists_per_batch)
        return refusal_by(partial(blocks.check_pieces_fit, math.ceil(most_held), shape.n_vectors))


def _busiest_restarts(n_searches: int, n_ranks: int) -> float:
    """Return the factor by which the busiest rank's searches are likely to take more work than average ones."""
    n_local_searches = math.ceil(n_searches / n_ranks)
    n_full_ranks = n_searches - (n_local_searches - 1) * n_ranks
    largest_deviation = NormalDist().inv_cdf((n_full_ranks - 3 / 8) / (n_full_ranks + 1 / 4))  # This is Blom's formula.
    return 1 + largest_deviation * SEARCH_SPREAD / math.sqrt(n_local_searches)
