"""The pilot of boosting, which estimates the counts in the cost formulas before the job is run.

Some rounds on a sample show the shape of a tree: its batches, its histograms, and how often a row is summed and moved.
Smaller dry runs then show what work and exchanges those counts bring.
"""

import math
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from bspmine.algorithms.boosting.bins import Bins, attributes_per_round, choose_bins
from bspmine.algorithms.boosting.footprint import BoostingShape, Footprint
from bspmine.algorithms.boosting.histogram_layout import HistogramLayout
from bspmine.algorithms.boosting.losses import loss_for
from bspmine.algorithms.boosting.model import BoostedModel
from bspmine.algorithms.boosting.problem import sums_whole_histograms
from bspmine.algorithms.boosting.sampling import SAMPLE_ROWS
from bspmine.algorithms.boosting.settings import BoostingSettings
from bspmine.algorithms.boosting.training_rows import TrainingRows
from bspmine.algorithms.boosting.trials import BoostingTrials, narrowed
from bspmine.algorithms.costing import CountEstimator, EstimatedCounts, PilotResult, sample_size
from bspmine.algorithms.dry_runs import DryRunner, FinishedDryRun, Trial
from bspmine.algorithms.family import AnyFamily
from bspmine.algorithms.tabular.pilot import TableSample
from bspmine.backend.arrays import Floats
from bspmine.data.tables.source import TableSource
from bspmine.data.tables.table import Table
from bspmine.errors import InputError
from bspmine.runtime import World
from bspmine.runtime.memory_budget import UNLIMITED, MemoryBudget, using_budget

_LEAST_SAMPLE_ROWS = 2000
_MOST_SAMPLE_ROWS = 40_000
_SAMPLE_VALUES = 2**22
_MOST_ATTRIBUTES = 256
"""The trees of a wider table are grown on so many of its attributes."""

_ROUNDS_EXPONENT = 0.15
"""Trees on a fraction f of the rows turn to noise sooner. They are like the job's over f**this of its rounds."""
_STOPPING_EXPONENT = 0.35
"""For the same reason, early stopping comes after about f**this of the job's rounds."""
_MOST_WORK = 2e9
_WORK_OF_ROW = 3
_WORK_OF_CELL = 8
_WORK_OF_TREE = 10**6
"""The sample's rounds are bounded by their work, in additions to a histogram. A tree has this much in Python."""

_UNCERTAINTY_PER_DOUBLING = 0.015
_STOPPING_UNCERTAINTY = 0.4

Counts = dict[str, Any]


def run_pilot(family: AnyFamily, world: World, source: TableSource, settings: BoostingSettings) -> PilotResult:
    """Draw a sample, boost on it, and return what estimates the counts and makes the dry runs."""
    most_rows = max(_LEAST_SAMPLE_ROWS, min(_MOST_SAMPLE_ROWS, _SAMPLE_VALUES // source.row_values))
    sample = TableSample(world, source, lambda n_rows: min(most_rows, sample_size(n_rows)), settings.seed)
    fraction = sample.table.rows / sample.rows
    training = TrainingRows(world, sample.table, settings)
    # A smaller sample's few targets could look like classes where all the sample's do not.
    settings = replace(settings, task="classify" if training.classes else "regress")
    for_sample = replace(settings, min_samples_leaf=math.ceil(settings.min_samples_leaf * fraction))
    with using_budget(world, MemoryBudget(UNLIMITED)):  # Only the job's ranks expand a sparse table.
        bins = choose_bins(world, training, settings, row_factor=1 / fraction)

    runner = DryRunner(family)
    table = narrowed(sample.table, bins, _MOST_ATTRIBUTES)
    n_rounds = _rounds_for_sample(table, for_sample, fraction, loss_for(settings, training).n_outputs)
    grown = runner.run("rows", Trial(table, replace(for_sample, trees=n_rounds)), 1)
    tested = _tested_fractions(grown.result, len(bins))
    used_fraction = training.n_training / sample.table.rows

    def estimator_for(rows: float) -> CountEstimator:
        counts = _counts_of_job(grown, settings, round(rows), used_fraction)
        return partial(_estimate_counts, counts, bins, tested, settings.for_rows(rows * used_fraction))

    uncertainty = _UNCERTAINTY_PER_DOUBLING * math.log2(1 / fraction)
    if settings.early_stopping and (fraction < 1 or n_rounds < settings.trees):
        uncertainty = _STOPPING_UNCERTAINTY
    result = sample.pilot_result(estimator_for(sample.rows), uncertainty)
    trials = BoostingTrials(runner, sample.table, bins, for_sample, len(grown.result.initial))
    return replace(result, for_more_rows=estimator_for, dry_runs=trials.ranges)


def _rounds_for_sample(table: Table, settings: BoostingSettings, fraction: float, n_outputs: int) -> int:
    n_leaves = min(settings.max_leaves, table.rows / settings.min_samples_leaf)
    of_attribute = _WORK_OF_ROW * table.rows + _WORK_OF_CELL * n_leaves * settings.bins
    work_of_round = n_outputs * (_WORK_OF_TREE + len(table.attributes) * of_attribute)
    return max(1, round(min(settings.trees * fraction**_ROUNDS_EXPONENT, _MOST_WORK / work_of_round)))


def _tested_fractions(model: BoostedModel, n_attributes: int) -> Floats:
    """Return the fraction of all rows' tests that is on the attributes before each one, and then 1.

    The model may have other columns than the job has attributes. They are then taken to be spread evenly over those.
    """
    is_inner = model.trees.attribute >= 0
    tests = np.bincount(model.trees.attribute[is_inner], model.trees.rows[is_inner], len(model.attributes))
    before = np.append(0, np.cumsum(tests)) / max(1, tests.sum())
    return np.interp(np.linspace(0, len(tests), n_attributes + 1), np.arange(len(before)), before)


def _counts_of_job(grown: FinishedDryRun, settings: BoostingSettings, n_rows: int, used_fraction: float) -> Counts:
    """Return the counts that depend on neither the strategy nor the ranks. The job's trees are like the sample's."""
    of_sample: Counts = dict(grown.counts)
    best_round = grown.result.n_rounds
    n_rounds = settings.trees
    if of_sample["R"] - best_round >= settings.patience:
        best_round *= (n_rows / of_sample["n"]) ** _STOPPING_EXPONENT
        n_rounds = min(n_rounds, round(best_round) + settings.patience)

    counts = {name: round(of_sample[name] * n_rounds / of_sample["R"]) for name in ("D", "S", "P", "N")}
    counts |= {name: of_sample[name] * n_rounds / of_sample["R"] for name in ("U", "V", "E")}
    return counts | {"n": n_rows, "n_s": min(SAMPLE_ROWS, n_rows * used_fraction), "k": of_sample["k"], "R": n_rounds}


def _estimate_counts(
    of_job: Counts,
    bins: Bins,
    tested: Floats,
    settings: BoostingSettings,
    strategy: str,
    n_ranks: int,
    budget: MemoryBudget,
) -> EstimatedCounts:
    """Return the counts of a strategy on so many ranks, which have equal shards."""
    has_all_rows = strategy == "attributes"
    is_whole = not has_all_rows and sums_whole_histograms(n_ranks, len(bins))
    layout = HistogramLayout(bins, 1 if is_whole else n_ranks)
    local_rows = of_job["n"] if has_all_rows else math.ceil(of_job["n"] / n_ranks)
    searched_cells, category_cells = layout.most_searched(n_ranks)
    counts = of_job | {
        "a": len(bins),
        "c": int(bins.n_cells.sum()),
        "c_o": layout.owner_cells,
        "c_s": searched_cells,
        "c_c": category_cells,
        "V_o": of_job["V"] * float(np.diff(tested[layout.bounds]).max()),
        "z": int(is_whole),
        "b": 1,
        "b_s": math.ceil(math.ceil(len(bins) / n_ranks) / attributes_per_round(of_job["n_s"], budget.bytes)),
        "B": budget.bytes,
        "F": 0,
    }
    try:
        footprint = Footprint.of(BoostingShape.of(local_rows, of_job["k"], layout, has_all_rows), settings, budget)
    except InputError as refusal:
        return EstimatedCounts(counts, str(refusal))
    least_batches = math.ceil(counts["P"] / footprint.most_parents)
    counts |= {name: max(counts[name], least_batches) for name in ("D", "S")}
    return EstimatedCounts(counts | {"b": footprint.n_blocks, "F": footprint.spilled_fraction}, None)
