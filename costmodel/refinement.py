"""Correct a machine's profile by what past runs took, as `bspmine calibrate --from` does.

Each figure is scaled by the ratio of the measured to the predicted time. The less time was measured, the less it moves.
"""

import copy
import math
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from statistics import median, stdev

from costmodel.exchange_times import timed_as
from costmodel.fit import fit_kernel, overhead_of
from costmodel.measuring import measured_times, total
from costmodel.pricing import priced_times
from costmodel.profile import KernelRate, Profile
from costmodel.records import RunRecord
from costmodel.trace import ALGORITHM, KernelTotals, Trace

TRUST_SECONDS = 0.02
"""With so much measured time, a figure moves half of the way to the measurement, on a logarithmic scale."""
_LEAST_SECONDS_FOR_OVERHEAD = 10 * TRUST_SECONDS
_LEAST_RUNS_FOR_STARTUP = 3
"""A run may have spent its start-up on compiling. The median of three runs is safe from one such."""
_LEAST_RUNS_FOR_SPREAD = 8

PastRuns = Sequence[tuple[RunRecord, Trace]]


@dataclass
class _Evidence:
    """The seconds that the profile predicts for some work, and the seconds that this work took."""

    predicted: float = 0.0
    measured: float = 0.0

    def add(self, predicted: float, measured: float) -> None:
        self.predicted += predicted
        self.measured += measured

    @property
    def factor(self) -> float:
        """The factor by which the profile's figure should be scaled."""
        if not (self.measured and self.predicted):
            return 1.0
        trust = 1 / (1 + TRUST_SECONDS / max(self.measured, self.predicted))
        return (self.measured / self.predicted) ** trust


def refined(profile: Profile, borrowed: list[KernelRate], runs: PastRuns) -> Profile:
    """Return a copy of the profile that is closer to the runs.

    A kernel's rates are scaled together, so they keep what calibration found about its units and working sets. A kernel
    that the profile lacks starts from its `borrowed` rates, and is fitted to the runs if it has none.
    """
    traces = [trace for _, trace in runs]
    used = {name for trace in traces for rank in trace.ranks for totals in rank.labels for name in totals.kernels}
    profile = copy.deepcopy(profile.with_rates([rate for rate in borrowed if rate.kernel in used]))
    _refine_spread(profile, runs)
    _refine_kernels(profile, runs)
    _refine_exchanges(profile, runs)
    of_jobs = [(run, trace) for run, trace in runs if not run.is_only_trace]  # A program has no name and no start-up.
    _refine_overheads(profile, of_jobs)
    if len(of_jobs) >= _LEAST_RUNS_FOR_STARTUP:
        _refine_startup(profile, [run for run, _ in of_jobs])
    profile.misfit = 0.0
    profile.refined_from += len(runs)
    return profile


def _refine_spread(profile: Profile, runs: PastRuns) -> None:
    """Take the error of a predicted time from how the runs scatter about their priced traces.

    What they all have in common is left out, since the refined rates remove that.
    """
    log_ratios = []
    for run, trace in runs:
        placed = run.configuration.place(profile.with_rates([], profile.overheads.get(run.algorithm)))
        priced_seconds = total(priced_times(trace, placed)).seconds
        if min(priced_seconds, run.seconds.algorithm) > _LEAST_SECONDS_FOR_OVERHEAD:
            log_ratios.append(math.log(run.seconds.algorithm / priced_seconds))
    if len(log_ratios) >= _LEAST_RUNS_FOR_SPREAD:
        profile.loads = [replace(load, spread=stdev(log_ratios)) for load in profile.loads]


def _refine_kernels(profile: Profile, runs: PastRuns) -> None:
    known_units = {(rate.kernel, rate.rank_class): rate.per_unit.keys() for rate in profile.kernels}
    evidence: dict[tuple[str, str], dict[int, _Evidence]] = defaultdict(lambda: defaultdict(_Evidence))
    unknown: dict[str, list[KernelTotals]] = defaultdict(list)
    for run, trace in runs:
        n_ranks = len(trace.ranks)
        placed = run.configuration.place(profile)
        for rank in trace.ranks:
            calls = [call for totals in rank.labels for call in totals.kernels.items()]
            for name, work in calls:
                if known_units.get((name, rank.device)) == work.units.keys():
                    predicted = placed.kernel_seconds(name, work.units, n_ranks, work.calls, rank.device)
                    evidence[name, rank.device][n_ranks].add(predicted, work.seconds)
                elif rank.device == "cpu" and (name, "cpu") not in known_units:
                    unknown[name].append(work)

    scaled = [rate.scaled(_factor_for(rate, evidence[rate.kernel, rate.rank_class])) for rate in profile.kernels]
    profile.kernels = scaled + [fit_kernel(name, samples) for name, samples in unknown.items()]


def _factor_for(rate: KernelRate, by_ranks: dict[int, _Evidence]) -> float:
    """Judge a rate by the runs that had a load like its own, on one rank or on many. If there are none, use all."""
    alike = [evidence for ranks, evidence in by_ranks.items() if (ranks > 1) == (rate.busy_ranks > 1)]
    combined = _Evidence()
    for evidence in alike or by_ranks.values():
        combined.add(evidence.predicted, evidence.measured)
    return combined.factor


def _refine_exchanges(profile: Profile, runs: PastRuns) -> None:
    """Scale the seconds per byte g, and the latency ℓ. Each exchange is evidence for the one that dominates its time.

    A run on several nodes corrects the network, and a run on one the collectives within a node.
    """
    for_g: dict[str, _Evidence] = defaultdict(_Evidence)
    for_latency: dict[str, _Evidence] = defaultdict(_Evidence)
    for run, trace in runs:
        if run.ranks == 1:
            continue
        placed = run.configuration.place(profile)
        is_about_network = profile.network is not None and placed.nodes_for(run.ranks) > 1
        by_label = trace.by_label()
        for label, times in measured_times(trace).items():
            collective = by_label[label][0].collective
            if collective and times.supersteps:
                hg, latency = placed.exchange_seconds(collective, run.ranks, times.h_bytes / times.supersteps)
                evidence = for_g if hg > latency else for_latency
                subject = "network" if is_about_network else timed_as(profile, collective)
                evidence[subject].add(times.supersteps * (hg + latency), times.hg + times.latency)

    for rate in profile.exchanges:
        if rate.ranks > 1:
            rate.g = [(h_bytes, g * for_g[rate.collective].factor) for h_bytes, g in rate.g]
            rate.latency *= for_latency[rate.collective].factor
    if profile.network:
        profile.network = profile.network.scaled(for_g["network"].factor, for_latency["network"].factor)


def _refine_overheads(profile: Profile, runs: PastRuns) -> None:
    """Fit each algorithm's time outside kernels anew, if its runs are long enough to show it."""
    for algorithm in {run.algorithm for run, _ in runs}:
        first_ranks = [trace.ranks[0] for run, trace in runs if run.algorithm == algorithm]
        labels = [totals for rank in first_ranks for totals in rank.labels if totals.phase == ALGORITHM]
        if sum(totals.computing for totals in labels) > _LEAST_SECONDS_FOR_OVERHEAD:
            profile.overheads[algorithm] = overhead_of(labels)


def _refine_startup(profile: Profile, runs: Sequence[RunRecord]) -> None:
    ratios = []
    for run in runs:
        placed = run.configuration.place(profile)
        predicted, _ = placed.startup(run.ranks, run.algorithm, run.provenance.get("libraries", ()))
        ratios.append(run.seconds.startup / predicted if predicted else 1.0)
    factor = median(ratios)
    profile.loads = [replace(load, startup_seconds=factor * load.startup_seconds) for load in profile.loads]
    profile.libraries = {name: (factor * seconds, n_bytes) for name, (seconds, n_bytes) in profile.libraries.items()}
