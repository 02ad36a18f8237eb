"""The pilot and the formulas of a job that compares several numbers of clusters.

Such a job is one run for each number, and so has the formulas of one run with other counts. The searches, iterations
and candidates are totals over the runs, and k is the clusters in the mean iteration. The usual pilot estimates them for
the fewest, the middle and the most clusters, and the numbers between are interpolated. If its sample is all the data,
it makes every run's very search instead.
"""

import time
from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from bspmine.algorithms.clustering.counts import searched_groups
from bspmine.algorithms.clustering.pilot import run_pilot
from bspmine.algorithms.clustering.settings import KMeansSettings
from bspmine.algorithms.clustering.silhouette import mean_silhouette, n_pairs, pair_distances, sample_size
from bspmine.algorithms.costing import Cost, EstimatedCounts, PilotResult
from bspmine.algorithms.family import AnyFamily, AnyStrategy
from bspmine.algorithms.lloyd.cost import k
from bspmine.backend.arrays import Array
from bspmine.data.tables.source import TableSource
from bspmine.data.tables.sparse_rows import SparseRows
from bspmine.preprocessing.dense_counts import STREAMING_MEANINGS
from bspmine.preprocessing.sparse_workload import random_sparse_table
from bspmine.runtime import World, random_stream
from bspmine.runtime.memory_budget import UNLIMITED, MemoryBudget
from costmodel import program
from costmodel.inference import DryRun, RankRange
from costmodel.profile import KernelRate
from costmodel.records import StoredCounts
from costmodel.trace import KernelTotals, LabelTotals

_TOTALS = ("R_s", "C", "I", "A", "M", "F_s", *STREAMING_MEANINGS)
"""The counts that add up over the runs."""
_LEAST_UNCERTAINTY = 0.2
"""The iterations vary by chance from one number of clusters to the next, which no interpolation follows."""
_MOST_EXACT_PILOTS = 12
_DISTANCE_BYTES = 4


def run_sweep_pilot(
    family: AnyFamily,
    world: World,
    source: TableSource,
    settings: KMeansSettings,
    strategies: Sequence[AnyStrategy],
    budget: MemoryBudget,
) -> PilotResult:
    """Run the pilot on a World of one rank. The most clusters come first, as they decide what is refused."""
    all_clusters = settings.cluster_range
    middle = all_clusters[len(all_clusters) // 2]

    def pilot_of(n_clusters: int) -> PilotResult:
        return run_pilot(family, world, source, settings.with_clusters(n_clusters), strategies, budget)

    first = pilot_of(settings.clusters)
    can_be_exact = first.uncertainty == 0 and len(all_clusters) <= _MOST_EXACT_PILOTS
    others = {*all_clusters} if can_be_exact else {all_clusters[0], middle}
    pilots = {n_clusters: pilot_of(n_clusters) for n_clusters in sorted(others - {settings.clusters})}
    pilots[settings.clusters] = first

    def dry_runs(strategy: str, most_ranks: int) -> list[RankRange]:
        """Return those of the middle number of clusters, as if each had been made once for every number."""
        of_middle = pilots[middle].dry_runs
        assert of_middle
        ranges = []
        for one in of_middle(strategy, most_ranks):
            trials = [[_repeated(run, len(all_clusters)) for run in trial] for trial in one.trials]
            ranges.append(RankRange(one.first_ranks, trials))
        return ranges

    counts = first.estimate_counts(strategies[0].name, 1, MemoryBudget(UNLIMITED)).counts
    sample = _like_the_sample(counts)
    costs = {}
    for strategy in strategies:
        of_one_run = first.costs.get(strategy.name) or strategy.load().cost(settings, budget.limit)
        costs[strategy.name] = _sweep_cost(of_one_run, all_clusters, len(sample))
    return replace(
        first,
        estimate_counts=partial(_total_counts, pilots, all_clusters),
        uncertainty=max(_LEAST_UNCERTAINTY, *(pilot.uncertainty for pilot in pilots.values())),
        rates=_silhouette_rates(sample, middle),
        costs=costs,
        dry_runs=dry_runs,
    )


def _total_counts(
    pilots: dict[int, PilotResult], all_clusters: range, strategy: str, n_ranks: int, budget: MemoryBudget
) -> EstimatedCounts:
    """Return the counts of all runs together. Any other count is that of the run with the most clusters."""
    piloted = sorted(pilots)
    estimates = [pilots[n_clusters].estimate_counts(strategy, n_ranks, budget) for n_clusters in piloted]

    def by_run(name: str) -> Array:
        return np.interp(all_clusters, piloted, np.array([estimate.counts[name] for estimate in estimates]))

    counts = estimates[-1].counts | {name: float(by_run(name).sum()) for name in _TOTALS} | {"B": budget.bytes}
    for name in ("R_s", "C", "I"):
        counts[name] = round(by_run(name).sum())
    mean_clusters = float(np.average(all_clusters, weights=by_run("I")))
    counts["k"] = mean_clusters
    if "k_g" in counts:
        counts["k_g"] = searched_groups(strategy, round(mean_clusters), n_ranks)
    return EstimatedCounts(counts, estimates[-1].problem)


def _sweep_cost(of_one_run: Cost, all_clusters: range, sample_rows: int) -> Cost:
    """Add the silhouettes, and give the memory of the largest run. With a mean for k, no exchange is exact."""
    pairs = n_pairs(sample_rows)
    measuring = program.Work("pair_distances", pairs=pairs)
    scoring = program.Work("mean_silhouette", pairs=pairs).times(len(all_clusters))
    return replace(
        of_one_run,
        added=program.Sequence(of_one_run.added, program.Superstep("silhouettes", [measuring, scoring])),
        memory=of_one_run.memory.subs(k, all_clusters[-1]) + _DISTANCE_BYTES * pairs,
        symbols=of_one_run.symbols | {"k": "clusters, in the mean iteration of all the runs that are compared"},
        exact=program.Sequence(),
    )


def _like_the_sample(counts: StoredCounts) -> Array | SparseRows:
    """Return random rows that have the size of the silhouettes' sample."""
    n_rows, width, row_entries = np.array([counts["n"], counts["d"], counts.get("z", 0)]).round().astype(int).tolist()
    if "z" not in counts:
        return random_stream(0, "silhouette").random((sample_size(n_rows, width), width))
    rows = random_sparse_table(sample_size(n_rows, 1), width, max(1, row_entries)).sparse
    assert rows is not None
    return rows


def _silhouette_rates(sample: Array | SparseRows, n_clusters: int) -> list[KernelRate]:
    """Time the silhouette's two kernels, which no profile has since a pair's time depends on the table."""
    began = time.perf_counter()
    distances = pair_distances(sample)
    measured_at = time.perf_counter()
    mean_silhouette(distances, np.arange(len(sample)) % n_clusters)
    seconds = {"pair_distances": measured_at - began, "mean_silhouette": time.perf_counter() - measured_at}
    pairs = max(1, n_pairs(len(sample)))
    return [KernelRate(name, "cpu", 1, 1, 0.0, {"pairs": spent / pairs}) for name, spent in seconds.items()]


def _repeated(run: DryRun, times: int) -> DryRun:
    """Return the amounts that a dry run would show if it were made so many times in a row."""

    def repeated_label(totals: LabelTotals) -> LabelTotals:
        kernels = {name: KernelTotals() for name in totals.kernels}
        for name, work in totals.kernels.items():
            for _ in range(times):
                kernels[name].add(work)
        return replace(totals, supersteps=times * totals.supersteps, h_bytes=times * totals.h_bytes, kernels=kernels)

    ranks = [replace(rank, labels=[repeated_label(totals) for totals in rank.labels]) for rank in run.trace.ranks]
    counts = {name: times * count if name in _TOTALS else count for name, count in run.counts.items()}
    cut_arrays = {label: (times * entries, item_bytes) for label, (entries, item_bytes) in run.cut_arrays.items()}
    return DryRun(replace(run.trace, ranks=ranks), counts, cut_arrays)
