"""Turn the traces of a strategy's dry runs into what one typical superstep of each label did in each of them.

A dry run may have other numbers of supersteps than the job, since a loop may end by convergence or have been shortened.
So the number of a label's supersteps is kept apart from the work and the bytes of one.
"""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

from costmodel.labels import MOST_NUMBERED, pattern_of
from costmodel.trace import ALGORITHM, KernelTotals, LabelTotals, Trace

_SETUP_RATIO = 2
_LEAST_SETUP = 0.02
"""A label's first superstep has a set-up if it takes `_SETUP_RATIO` times the others, and this fraction of its run."""
_ROUNDING = 1e-3


class Reading(NamedTuple):
    """An amount that was seen in a dry run on so many rows and ranks."""

    rows: int
    ranks: int
    amount: float


@dataclass(frozen=True)
class ObservedRun:
    """A dry run on so many `rows`.

    Attributes
    ----------
    first_supersteps
        Each rank's work before a label's first exchange, by the label and the rank.
    group_ranks
        The size of the largest group in which each label's exchanges were made.
    cut_arrays
        As in `costmodel.inference.DryRun`.
    """

    rows: int
    trace: Trace
    first_supersteps: Mapping[str, Mapping[int, LabelTotals]]
    group_ranks: Mapping[str, int]
    cut_arrays: Mapping[str, tuple[int, int]]

    @property
    def ranks(self) -> int:
        return len(self.trace.ranks)

    @property
    def seconds(self) -> float:
        """The sum over the algorithm's labels of the busiest rank's computing."""
        return sum(max(totals.computing for totals in by_rank) for by_rank in self.trace.by_label().values())


@dataclass(frozen=True)
class LoopOption:
    """An option that sets the length of a loop. The job has `value`, and the dry runs had `tried`.

    The supersteps of the labels that have these `patterns` are in proportion to it.
    """

    name: str
    value: int
    tried: int
    patterns: frozenset[str]


@dataclass(frozen=True)
class Observed:
    """All that a strategy's dry runs showed. `peaks` has the most bytes that a rank allocated."""

    runs: Sequence[ObservedRun]
    peaks: Sequence[Reading]
    loop: LoopOption | None


@dataclass(frozen=True)
class LabelRun:
    """One label in one dry run. Its work and bytes are those of one of its `supersteps`.

    Attributes
    ----------
    work
        The work of each rank that reached the label, by the rank's number.
    cut_array
        The entries of the exchange's array and the bytes of one, if h does not tell them.
    """

    run: ObservedRun
    supersteps: int
    work: Mapping[int, LabelTotals]
    group_ranks: int
    h_bytes: float
    cut_array: tuple[float, int] | None

    def reading(self, amount: float) -> Reading:
        return Reading(self.run.rows, self.run.ranks, amount)


@dataclass(frozen=True)
class ObservedLabel:
    """A label in the dry runs that have it, with the most rows and then the fewest ranks first.

    Attributes
    ----------
    setup
        The work that is done once before its first superstep, if there is much. It is not part of `runs`.
    is_merged
        Whether it stands for many labels that differ only in a number.
    """

    name: str
    collective: str | None
    runs: Sequence[LabelRun]
    setup: Sequence[LabelRun]
    is_merged: bool


def observed_labels(observed: Observed) -> list[ObservedLabel]:
    """Return the labels that the largest samples have, in the order of their first use on the most ranks."""
    runs = sorted(observed.runs, key=lambda run: (-run.rows, run.ranks))
    merged_patterns = _merged_patterns(observed)
    by_name: dict[str, list[tuple[ObservedRun, list[str]]]] = defaultdict(list)
    for run in runs:
        for name, labels in _labels_by_name(run, merged_patterns).items():
            by_name[name].append((run, labels))

    large_runs = [run for run in runs if run.rows == runs[0].rows or run.ranks == max(each.ranks for each in runs)]
    widest_first = sorted(large_runs, key=lambda run: -run.ranks)
    names = dict.fromkeys(name for run in widest_first for name in _labels_by_name(run, merged_patterns))
    return [_observed_label(name, by_name[name], name in merged_patterns) for name in names]


def _merged_patterns(observed: Observed) -> set[str]:
    """Return the patterns whose labels are the iterations of a loop: there are many, or not always as many."""
    numbers: dict[str, set[int]] = defaultdict(set)
    collectives: dict[str, set[str | None]] = defaultdict(set)
    repeated = set()
    for run in observed.runs:
        by_label = run.trace.by_label()
        patterns = list(map(pattern_of, by_label))
        for pattern, by_rank in zip(patterns, by_label.values(), strict=True):
            numbers[pattern].add(patterns.count(pattern))
            collectives[pattern].add(by_rank[0].collective)
            if by_rank[0].supersteps > 1:
                repeated.add(pattern)

    looped = observed.loop.patterns - repeated if observed.loop else frozenset()
    merged = set()
    for pattern, seen in numbers.items():
        is_loop = max(seen) > MOST_NUMBERED or len(seen) > 1 or (max(seen) > 1 and pattern in looped)
        if is_loop and len(collectives[pattern]) == 1:
            merged.add(pattern)
    return merged


def _labels_by_name(run: ObservedRun, merged_patterns: set[str]) -> dict[str, list[str]]:
    by_name = defaultdict(list)
    for label in run.trace.by_label():
        pattern = pattern_of(label)
        by_name[pattern if pattern in merged_patterns else label].append(label)
    return by_name


def _observed_label(name: str, found: list[tuple[ObservedRun, list[str]]], is_merged: bool) -> ObservedLabel:
    first_run, first_labels = found[0]
    collective = first_run.trace.by_label()[first_labels[0]][0].collective
    totals = [_all_supersteps(run, labels) for run, labels in found]
    means = [replace(total, work=_combined(total.work, 1 / max(1, total.supersteps))) for total in totals]

    later = []
    setup = []
    for total, mean, (run, labels) in zip(totals, means, found, strict=True):
        if total.supersteps < 2:
            later.append(mean)
            continue
        first = run.first_supersteps[labels[0]]
        weight = 1 / (total.supersteps - 1)
        typical = _combined(total.work, weight, first, -weight)
        later.append(replace(total, work=typical))
        setup.append(replace(total, work=_combined(first, 1, typical, -1)))

    if setup and setup[0].run.rows == first_run.rows:
        typical_seconds = max(
            work.computing for each in later if each.run is setup[0].run for work in each.work.values()
        )
        setup_seconds = max(work.computing for work in setup[0].work.values())
        if setup_seconds > max((_SETUP_RATIO - 1) * typical_seconds, _LEAST_SETUP * setup[0].run.seconds):
            return ObservedLabel(name, collective, later, setup, is_merged)
    return ObservedLabel(name, collective, means, [], is_merged)


def _all_supersteps(run: ObservedRun, labels: list[str]) -> LabelRun:
    """Return some labels of a run as one. Its bytes are those of one superstep, but its work is still that of all."""
    wanted = set(labels)
    work: dict[int, LabelTotals] = {}
    for rank in run.trace.ranks:
        for totals in rank.labels:
            if totals.phase == ALGORITHM and totals.label in wanted:
                _add(work.setdefault(rank.rank, LabelTotals(ALGORITHM, labels[0], None)), totals, 1)
    supersteps = round(max(totals.supersteps for totals in work.values()))
    h_bytes = max(totals.h_bytes for totals in work.values()) / max(1, supersteps)
    group_ranks = max(run.group_ranks.get(label, run.ranks) for label in labels)

    cut_array = None
    if wanted <= run.cut_arrays.keys():
        _, item_bytes = run.cut_arrays[labels[0]]
        cut_array = (sum(run.cut_arrays[label][0] for label in labels) / supersteps, item_bytes)
    return LabelRun(run, supersteps, work, group_ranks, h_bytes, cut_array)


def _combined(
    work: Mapping[int, LabelTotals], factor: float, other: Mapping[int, LabelTotals] | None = None, times: float = 0
) -> dict[int, LabelTotals]:
    """Return each rank's work times a factor, plus its `other` work so many `times`. No amount is below 0."""
    combined = {}
    for rank, totals in work.items():
        combined[rank] = result = LabelTotals(ALGORITHM, totals.label, None)
        _add(result, totals, factor)
        if other and rank in other:
            _add(result, other[rank], times)
        outside_kernels = result.outside_kernels
        result.kernels = {name: _clipped(done) for name, done in result.kernels.items() if _is_done(done)}
        result.computing = outside_kernels + sum(done.seconds for done in result.kernels.values())
    return combined


def _add(sums: Any, totals: LabelTotals, factor: float) -> None:
    """Add a multiple of some totals to `sums`, whose numbers of supersteps and calls need not be whole."""
    sums.supersteps += factor * totals.supersteps
    sums.h_bytes += factor * totals.h_bytes
    sums.computing += factor * totals.computing
    for name, done in totals.kernels.items():
        calls: Any = factor * done.calls
        units = {unit: factor * amount for unit, amount in done.units.items()}
        sums.kernels.setdefault(name, KernelTotals()).add(KernelTotals(calls, factor * done.seconds, units))


def _is_done(done: KernelTotals) -> bool:
    """Return whether more is left of a kernel's work than the rounding of a difference."""
    return max(done.calls, *done.units.values(), 0) > _ROUNDING


def _clipped(done: KernelTotals) -> KernelTotals:
    units = {unit: max(0.0, amount) for unit, amount in done.units.items()}
    return KernelTotals(max(1, done.calls), max(0.0, done.seconds), units)
