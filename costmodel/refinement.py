"""Bring a profile's figures closer to what past runs took."""

import copy
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from statistics import median

from costmodel.fit import fit_kernel, overhead_of
from costmodel.overrides import scaled
from costmodel.profile import KernelRate, Profile
from costmodel.records import Run
from costmodel.timing import measured_times
from costmodel.trace import ALGORITHM, KernelTotals, Trace

TRUST_SECONDS = 0.02
"""A figure moves half of the way to what so much measured time says, and further for more."""


@dataclass
class _Evidence:
    predicted: float = 0.0
    measured: float = 0.0

    def add(self, predicted: float, measured: float) -> None:
        self.predicted += predicted
        self.measured += measured

    @property
    def factor(self) -> float:
        if not (self.measured and self.predicted):
            return 1.0
        return (self.measured / self.predicted) ** (1 / (1 + TRUST_SECONDS / max(self.measured, self.predicted)))


def refined(profile: Profile, borrowed: list[KernelRate], runs: Sequence[tuple[Run, Trace]]) -> Profile:
    """Rates are scaled, so they keep what calibration found of their units and working sets. A kernel that the
    profile lacks starts from its `borrowed` rates, or else is fitted."""
    used = {name for _, trace in runs for rank in trace.ranks for totals in rank.labels for name in totals.kernels}
    profile = copy.deepcopy(replace(profile, kernels=profile.kernels + [r for r in borrowed if r.kernel in used]))
    _refine_kernels(profile, [trace for _, trace in runs])
    _refine_exchanges(profile, runs)
    for algorithm in {run.algorithm for run, _ in runs}:
        own = [trace for run, trace in runs if run.algorithm == algorithm]
        labels = [totals for trace in own for totals in trace.ranks[0].labels if totals.phase == ALGORITHM]
        if sum(totals.computing for totals in labels) > 10 * TRUST_SECONDS:
            profile.overheads[algorithm] = overhead_of(labels)
    if len(runs) >= 3:  # one of fewer may have compiled its kernels
        late = median(run.seconds.startup / _startup(profile, run) for run, _ in runs)
        profile.loads = [replace(load, startup_seconds=late * load.startup_seconds) for load in profile.loads]
        profile.libraries = {name: (late * seconds, size) for name, (seconds, size) in profile.libraries.items()}
    profile.refined_from += len(runs)
    return profile


def _startup(profile: Profile, run: Run) -> float:
    return profile.starting(run.ranks, run.algorithm, run.provenance.get("libraries", ()))[0] or run.seconds.startup


def _refine_kernels(profile: Profile, traces: Sequence[Trace]) -> None:
    known = {(rate.kernel, rate.rank_class): rate.per_unit.keys() for rate in profile.kernels}
    evidence: dict[tuple[str, str], dict[int, _Evidence]] = defaultdict(lambda: defaultdict(_Evidence))
    new: dict[str, list[KernelTotals]] = defaultdict(list)
    for trace in traces:
        for rank in trace.ranks:
            for name, work in (entry for totals in rank.labels for entry in totals.kernels.items()):
                if known.get((name, rank.device)) == work.units.keys():
                    expected = profile.kernel_seconds(name, work.units, len(trace.ranks), work.calls, rank.device)
                    evidence[name, rank.device][len(trace.ranks)].add(expected, work.seconds)
                elif rank.device == "cpu" and (name, "cpu") not in known:
                    new[name].append(work)

    def factor(rate: KernelRate) -> float:
        """By the runs that were nearest to it in load: on one rank, or on many."""
        by_ranks = evidence.get((rate.kernel, rate.rank_class), {})
        alike = [each for ranks, each in by_ranks.items() if (ranks > 1) == (rate.busy_ranks > 1)] or by_ranks.values()
        return _Evidence(sum(each.predicted for each in alike), sum(each.measured for each in alike)).factor

    profile.kernels = [scaled(rate, factor(rate)) for rate in profile.kernels]
    profile.kernels += [fit_kernel(name, samples) for name, samples in new.items()]


def _refine_exchanges(profile: Profile, runs: Sequence[tuple[Run, Trace]]) -> None:
    """Runs past the ranks calibrated tell of the network, if the profile has one, and others of the collectives."""
    evidence: dict[tuple[str, bool], _Evidence] = defaultdict(_Evidence)
    for run, trace in runs:
        by_label = trace.by_label()
        for label, times in measured_times(trace).items():
            if run.ranks > 1 and (collective := by_label[label][0].collective) and times.supersteps:
                hg, latency = profile.exchange_seconds(collective, run.ranks, times.h_bytes / times.supersteps)
                is_far = profile.network and run.ranks > max(profile.per_node, profile.ranks * (not profile.nominal))
                own = evidence["network" if is_far else collective, hg > latency]
                own.add(times.supersteps * (hg + latency), times.hg + times.latency)
    for rate in (rate for rate in profile.exchanges if rate.ranks > 1):
        rate.g = [(h, g * evidence[rate.collective, True].factor) for h, g in rate.g]
        rate.latency *= evidence[rate.collective, False].factor
    if profile.network:
        profile.network.g *= evidence["network", True].factor
        profile.network.latency *= evidence["network", False].factor
