"""The seconds of a program's supersteps, by formula and by trace, in the same terms."""

from dataclasses import dataclass
from statistics import fmean

from costmodel.expressions import Counts
from costmodel.profile import Profile
from costmodel.program import Program, Step
from costmodel.trace import Trace


@dataclass
class Times:
    """The supersteps of one label. `w` is the slowest rank's work; `waiting`, the part of it that the average
    rank spends idle, is not a further term."""

    supersteps: int = 0
    h_bytes: int = 0
    w: float = 0.0
    hg: float = 0.0
    latency: float = 0.0
    waiting: float = 0.0

    @property
    def seconds(self) -> float:
        return self.w + self.hg + self.latency

    def __add__(self, other: "Times") -> "Times":
        return Times(*(mine + theirs for mine, theirs in zip(vars(self).values(), vars(other).values(), strict=True)))


def total(by_label: dict[str, Times]) -> Times:
    return sum(by_label.values(), Times())


def predicted_times(program: Program, counts: Counts, profile: Profile, ranks: int) -> dict[str, Times]:
    """By label. Without a share `s` among the counts, the split is even."""
    counts = {"s": 1 / ranks, **counts, "p": ranks}
    slowest = _times(program, counts, profile, ranks)
    average = slowest if counts["s"] == 1 / ranks else _times(program, {**counts, "s": 1 / ranks}, profile, ranks)
    imbalance = 1 + profile.load_figure("imbalance", ranks)
    for label, times in slowest.items():
        mean_work = average.get(label, times).w
        # Noise makes some rank the slowest even at equal shares; a larger share takes its place.
        times.w = max(times.w, mean_work * imbalance)
        times.waiting = times.w - mean_work
    return slowest


def _times(program: Program, counts: Counts, profile: Profile, ranks: int) -> dict[str, Times]:
    def timed(step: Step) -> Times:
        kernels = sum(profile.kernel_seconds(kernel, units, ranks) for kernel, units in step.work)
        w = kernels * (1 + profile.load_figure("glue", ranks)) + profile.load_figure("step_seconds", ranks)
        if step.collective is None:
            return Times(w=w * step.times)
        hg, latency = profile.exchange_seconds(step.collective, step.ranks, step.h_bytes)
        return Times(step.times, *(value * step.times for value in (step.h_bytes, w, hg, latency)))  # type: ignore[arg-type]

    by_label: dict[str, Times] = {}
    for step in program.steps(counts, lambda step: timed(step._replace(times=1)).seconds):
        by_label[step.label] = by_label.get(step.label, Times()) + timed(step)
    return by_label


def measured_times(trace: Trace) -> dict[str, Times]:
    """By label. ℓ is the barrier as the last rank to arrive saw it, and h·g the transfer that follows; where
    no byte moves, both are ℓ."""
    by_label = {}
    for label, ranks in trace.by_label().items():
        barrier, transfer = min(r.waiting for r in ranks), fmean(r.exchanging for r in ranks)
        h_bytes = max(r.h_bytes for r in ranks)
        by_label[label] = Times(
            supersteps=max(r.supersteps for r in ranks),
            h_bytes=h_bytes,
            w=max(r.computing for r in ranks),
            hg=transfer if h_bytes else 0.0,
            latency=barrier if h_bytes else barrier + transfer,
            waiting=fmean(r.waiting for r in ranks) - barrier,
        )
    return by_label
