"""Estimate the counts of the cost formulas, which `counts.MEANINGS` explains, before the whole table is read.

`growth_laws` says how large the trees become, and `trials` chooses the dry runs that show each strategy's work.
"""

import math
from collections.abc import Sequence
from dataclasses import replace
from functools import partial

from bspmine.algorithms.costing import CountEstimator, EstimatedCounts, PilotResult, refusal_by, sample_size
from bspmine.algorithms.family import AnyFamily, AnyStrategy
from bspmine.algorithms.tabular.pilot import TableSample
from bspmine.algorithms.trees.buckets import buckets_needed
from bspmine.algorithms.trees.counts import INDEPENDENT_STRATEGIES
from bspmine.algorithms.trees.growth_laws import Counts, GrowthLaws
from bspmine.algorithms.trees.node_sums import probe_words
from bspmine.algorithms.trees.refusals import REGRESSION_TARGET_BYTES, ExpectedTrees
from bspmine.algorithms.trees.row_share import spreads_rows
from bspmine.algorithms.trees.settings import TreeSettings
from bspmine.algorithms.trees.tiling import pieces_needed, trees_per_batch
from bspmine.algorithms.trees.tree import NODE_WORDS
from bspmine.algorithms.trees.trials import TreeTrials
from bspmine.data.tables.source import TableSource
from bspmine.runtime import World
from bspmine.runtime.memory_budget import MemoryBudget

_UNCERTAINTY_PER_DOUBLING = 0.02
_ENTRY_BYTES = 8
_LEAST_NESTED_ROWS = 1000
"""A smaller table says too little about how its trees would grow on more rows."""


def run_pilot(
    family: AnyFamily, world: World, source: TableSource, settings: TreeSettings, strategies: Sequence[AnyStrategy]
) -> PilotResult:
    """Draw a sample, grow trees from it, and return what estimates the counts and makes the dry runs."""
    sample = TableSample(world, source, sample_size, settings.seed)
    laws = GrowthLaws(sample.table, sample.rows, settings, is_restarts=strategies[0].name == "restarts")
    uncertainty = _UNCERTAINTY_PER_DOUBLING * math.log2(sample.rows / sample.table.rows)

    def estimator_for(rows: float) -> CountEstimator:
        n_rows = round(rows)
        table = replace(sample.table, bounds=[0, n_rows])
        return partial(_estimate_counts, ExpectedTrees(table, settings, laws.counts_for(n_rows), uncertainty))

    # A dry run's few targets could look like classes where all the sample's do not.
    task = "regress" if laws.counts_for(sample.rows)["y"] == REGRESSION_TARGET_BYTES else "classify"
    trials = TreeTrials(family, sample.table, sample.rows, replace(settings, task=task))
    result = sample.pilot_result(estimator_for(sample.rows), uncertainty)
    result = replace(result, dry_runs=trials.ranges, traces=laws.traces[:1])
    return replace(result, for_more_rows=estimator_for) if sample.table.rows >= _LEAST_NESTED_ROWS else result


def _estimate_counts(expected: ExpectedTrees, strategy: str, n_ranks: int, budget: MemoryBudget) -> EstimatedCounts:
    """Return a run's counts, and why it would be refused or stopped."""
    counts = _counts_on_ranks(expected.counts, strategy, n_ranks, budget)
    return EstimatedCounts(counts, refusal_by(partial(expected.check, strategy, n_ranks, budget)))


def _counts_on_ranks(on_one_rank: Counts, strategy: str, n_ranks: int, budget: MemoryBudget) -> Counts:
    """Add the counts that depend on the strategy, on ranks of equal speed, or on the budget."""
    counts = dict(on_one_rank)
    n_rows = counts["n"]
    n_attributes = counts["a"]
    n_levels = counts["D"] = round(counts["D"])
    counts["n_o"] = math.ceil(n_rows / n_ranks)
    counts["z"] = int(strategy == "rows" and spreads_rows(n_ranks, n_attributes))
    all_probe_words = 0 if counts["z"] else n_levels * probe_words(n_rows)
    counts["X_p"] = max(n_levels, (all_probe_words + counts["S"] * counts["c"]) / n_ranks)
    counts["B"] = buckets_needed(n_rows / n_ranks if strategy == "rows" else n_rows, budget)

    held_entries = math.ceil(n_attributes / n_ranks) * n_rows
    if strategy == "rows":
        held_entries = n_attributes * counts["n_o"]
        counts["D_n"] = n_levels if counts["a_n"] else 0
    if strategy in INDEPENDENT_STRATEGIES:
        held_entries = n_attributes * n_rows
        local_trees = math.ceil(counts["T"] / n_ranks)
        trees_at_once = min(local_trees, trees_per_batch(n_rows, n_attributes, budget))
        counts["D"] = round(n_levels * math.ceil(local_trees / trees_at_once) / local_trees)
        counts["W"] *= trees_at_once
        sent_fraction = 1 if strategy == "restarts" else local_trees / counts["T"]
        counts["X_f"] = sent_fraction * (counts["N"] * (NODE_WORDS + counts["c"]) + counts["L"])

    counts["M"] = budget.bytes
    if pieces_needed(held_entries, budget) > 1:
        # A level reads the lists to search, mark and partition them, and if they are shared, to add them up first.
        counts["F_w"] = _ENTRY_BYTES * (counts["E_p"] + n_attributes * n_rows * counts["T"])
        counts["F_r"] = (4 if strategy == "rows" else 3) * counts["F_w"]
    return counts
