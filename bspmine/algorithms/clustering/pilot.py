"""The pilot of k-means, which estimates the counts in the cost formulas before the job is run.

A few searches on a sample show how many iterations there are, and how many rows the bounds spare in them. The dry runs
in `trials` then show what work and exchanges those counts bring.
"""

import math
from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from bspmine.algorithms.clustering.centroids import check_keys_fit
from bspmine.algorithms.clustering.convergence_estimate import SearchLength, estimate_length
from bspmine.algorithms.clustering.counts import searched_groups
from bspmine.algorithms.clustering.problem import KMeansProblem
from bspmine.algorithms.clustering.settings import KMeansSettings
from bspmine.algorithms.clustering.trials import KMeansTrials
from bspmine.algorithms.costing import EstimatedCounts, PilotResult, refusal_by, sample_size
from bspmine.algorithms.dry_runs import DryRunner
from bspmine.algorithms.family import AnyFamily, AnyStrategy
from bspmine.algorithms.lloyd.footprint import allowance_for_rows
from bspmine.algorithms.lloyd.start import ROUNDS, candidates_per_round
from bspmine.algorithms.tabular.pilot import TableSample
from bspmine.data.tables.source import TableSource
from bspmine.data.tables.table import VALUES_BUDGET_DIVISOR
from bspmine.preprocessing.dense_counts import estimated_streaming
from bspmine.preprocessing.row_state import ROW_STATE_DIVISOR
from bspmine.runtime import World
from bspmine.runtime.memory_budget import UNLIMITED, MemoryBudget, using_budget
from costmodel.records import StoredCounts

_LEAST_SAMPLE_ROWS = 1000
_MOST_SAMPLE_ROWS = 100_000
_SAMPLE_VALUES = 2**22

_LABEL_BYTES = 4
_TABLE_PASSES = 3
"""The table is read for its columns' ranges, for their moments, and to be encoded."""

_OTHER_PASSES = {"given": 1, "random": 2, "k-means++": ROUNDS + 2}
"""Beside its iterations, a search passes over its rows so often: for its start, and for its final inertia."""


def run_pilot(
    family: AnyFamily,
    world: World,
    source: TableSource,
    settings: KMeansSettings,
    strategies: Sequence[AnyStrategy],
    budget: MemoryBudget,
) -> PilotResult:
    """Run the pilot on a World of one rank, which may fill this budget."""
    most_rows = max(_LEAST_SAMPLE_ROWS, min(_MOST_SAMPLE_ROWS, _SAMPLE_VALUES // source.row_values))
    sample = TableSample(world, source, lambda n_rows: min(most_rows, sample_size(n_rows)), settings.seed)
    n_rows = round(sample.rows * (1 - (settings.holdout or 0)))

    # The pilot holds only a few centres, so it is no matter whether all of the job's would fit here.
    with using_budget(world, MemoryBudget(UNLIMITED)):
        problem = KMeansProblem.of(world, sample.table, replace(settings, holdout=None), n_rows)
    world.budget = MemoryBudget(UNLIMITED) if problem.sparse_size else replace(budget, limit=None)
    n_searches = settings.n_searches(strategies[0].name)
    length, uncertainty = estimate_length(problem, problem.dense_rows(world), n_rows, n_searches)
    estimate_counts = partial(_estimate_counts, problem, length, n_rows)
    n_iterations = round(length.iterations)
    if not problem.sparse_size:
        trials = KMeansTrials(DryRunner(family), problem, n_iterations)
        return replace(sample.pilot_result(estimate_counts, uncertainty), dry_runs=trials.ranges)

    from bspmine.algorithms.clustering.sparse_cost import sparse_cost
    from bspmine.algorithms.clustering.sparse_trials import SparseKMeansTrials

    costs = {
        strategy.name: sparse_cost(strategy.load().cost(settings, None), problem, settings, strategy.name)
        for strategy in strategies
    }
    trials = SparseKMeansTrials(DryRunner(family), problem, n_iterations)
    result = sample.pilot_result(partial(estimate_counts, sparse_counts=_sparse_counts(problem)), uncertainty)
    return replace(result, costs=costs, dry_runs=trials.ranges)


def _sparse_counts(problem: KMeansProblem) -> dict[str, float]:
    """Return the mean entries of the sample's rows, and the mean number of columns that two of them share."""
    rows = problem.table.sparse
    assert rows is not None
    column_entries = np.bincount(rows.indices[rows.entries]).astype(np.float64)
    n_pairs = max(1, len(rows) * (len(rows) - 1))
    return {"z": rows.n_entries / len(rows), "o": float(column_entries @ (column_entries - 1)) / n_pairs}


def _estimate_counts(
    problem: KMeansProblem,
    length: SearchLength,
    n_rows: int,
    strategy: str,
    n_ranks: int,
    budget: MemoryBudget,
    sparse_counts: dict[str, float] | None = None,
) -> EstimatedCounts:
    """Return the counts of a strategy on so many ranks, which have equal shards."""
    settings = problem.settings
    n_clusters = settings.clusters
    n_searches = settings.n_searches(strategy)
    why_it_fails = refusal_by(partial(_check_fit, problem, n_rows, strategy, n_ranks, budget))
    if strategy == "restarts":  # A round lasts as long as its longest search.
        length = length.longest_of(min(n_searches, n_ranks), settings.iterations)
        n_searches = math.ceil(n_searches / n_ranks)
    if strategy == "centroids":
        length = length.in_block(math.ceil(n_clusters / n_ranks), n_clusters)
        why_it_fails = why_it_fails or refusal_by(partial(check_keys_fit, n_rows, budget))
    n_candidates = min(n_rows, ROUNDS * candidates_per_round(n_clusters)) if settings.init == "k-means++" else 0
    n_iterations = round(n_searches * length.iterations)

    counts: StoredCounts = {
        "n": n_rows,
        "a": len(problem.table.columns),
        "d": problem.features.width,
        "k": n_clusters,
        "R_s": n_searches,
        "C": n_searches * n_candidates,
        "I": n_iterations,
        "A": n_searches * length.searches_per_row,
        "M": n_searches * length.moves_per_row,
        "d_w": problem.sum_format.extra_sum_words,
    }

    if sparse_counts:
        counts |= sparse_counts | {"k_g": searched_groups(strategy, n_clusters, n_ranks)}
        without_scratch = estimated_streaming(0, 0, budget) | {"F_s": 0}  # Sparse rows never go to disk.
        return EstimatedCounts(counts | without_scratch, why_it_fails)

    local_rows = math.ceil(n_rows / n_ranks) if strategy == "rows" else n_rows
    other_passes = n_searches * _OTHER_PASSES[settings.init]
    n_passes: float = n_iterations + other_passes
    if strategy == "centroids":  # An iteration passes over all rows twice, and the other passes go by shards.
        n_passes = 2 * n_iterations + other_passes / n_ranks
    scratch_counts = _scratch_counts(problem, n_rows / n_ranks, local_rows, n_passes, budget)
    return EstimatedCounts(counts | scratch_counts, why_it_fails)


def _check_fit(problem: KMeansProblem, n_rows: int, strategy: str, n_ranks: int, budget: MemoryBudget) -> None:
    """Refuse a job of so many rows if a run would, for lack of memory."""
    if not problem.sparse_size:
        problem.check_centres_fit(budget)
        return
    assert problem.table.sparse is not None
    holds_all_rows = strategy != "rows" and n_ranks > 1
    size = problem.sparse_size.in_files(n_rows, n_ranks, problem.table.sparse.data.itemsize)
    problem.check_sparse_rows_fit(budget, size.held_bytes(holds_all_rows), holds_all_rows)


def _scratch_counts(
    problem: KMeansProblem, shard_rows: float, local_rows: int, n_passes: float, budget: MemoryBudget
) -> dict[str, float]:
    """Return the counts of the scratch files of a rank that reads `shard_rows`, and makes passes over `local_rows`."""
    width = problem.features.width
    float_bytes = problem.features.dtype.itemsize
    dense_bytes = local_rows * width * float_bytes
    allowance = allowance_for_rows(problem.settings.clusters, width, budget, problem.sum_format.extra_sum_words)
    counts = estimated_streaming(dense_bytes if dense_bytes > allowance else 0, n_passes, budget)
    if not budget.limit:
        return counts | {"F_s": 0}

    shard_bytes = shard_rows * sum(values.between(0, 1).itemsize for values in problem.table.values)
    read_bytes = _TABLE_PASSES * max(0, shard_bytes - budget.bytes // VALUES_BUDGET_DIVISOR)
    row_state_bytes = local_rows * (_LABEL_BYTES + float_bytes)
    if row_state_bytes > budget.bytes // ROW_STATE_DIVISOR:  # Every pass then reads and writes the labels and bounds.
        counts["F_w"] += n_passes * row_state_bytes
        read_bytes += n_passes * row_state_bytes
    return counts | {"F_s": read_bytes, "B": budget.bytes}
