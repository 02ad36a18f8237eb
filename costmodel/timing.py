"""The seconds of a program's supersteps, by formula and by trace, in the same terms."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from statistics import fmean

from costmodel.expressions import Counts
from costmodel.profile import READ, Profile
from costmodel.program import Program, Step
from costmodel.trace import ALGORITHM, Trace


@dataclass
class Times:
    """The supersteps of one label. `w` is the slowest rank's work; `waiting`, the part of it that the average
    rank spends idle, is not a further term. `reading` is what a formula says of the file system."""

    supersteps: int = 0
    h_bytes: int = 0
    w: float = 0.0
    hg: float = 0.0
    latency: float = 0.0
    waiting: float = 0.0
    reading: float = 0.0

    @property
    def seconds(self) -> float:
        return self.w + self.hg + self.latency + self.reading

    def __add__(self, other: "Times") -> "Times":
        return Times(*(mine + theirs for mine, theirs in zip(vars(self).values(), vars(other).values(), strict=True)))


def total(by_label: dict[str, Times]) -> Times:
    return sum(by_label.values(), Times())


@dataclass
class RankClass:
    """Ranks of one device. The largest has `share` of the data, and all together `total_share`."""

    device: str
    ranks: int
    share: float
    total_share: float


def planned_classes(profile: Profile, ranks: int, gpu_ranks: int = 0) -> list[RankClass]:
    """With shares in proportion to speed, as a run deals them out."""
    speed = profile.gpus.speed / _sharing(profile, ranks, gpu_ranks) if profile.gpus else 1
    groups = [("gpu", gpu_ranks, speed), ("cpu", ranks - gpu_ranks, 1)]
    whole = sum(count * weight for _, count, weight in groups)
    return [RankClass(name, count, weight / whole, count * weight / whole) for name, count, weight in groups if count]


def true_classes(trace: Trace, shares: Sequence[float]) -> list[RankClass]:
    by_device: dict[str, list[float]] = {}
    for rank, share in zip(trace.ranks, shares, strict=True):
        by_device.setdefault(rank.device, []).append(share)
    return [RankClass(device, len(own), max(own), sum(own)) for device, own in by_device.items()]


def _sharing(profile: Profile, ranks: int, gpu_ranks: int) -> int:
    """The most ranks that take turns on one GPU."""
    return max(1, -(-gpu_ranks // max(1, profile.gpus_for(ranks))))


def predicted_times(
    program: Program, counts: Counts, profile: Profile, classes: Sequence[RankClass]
) -> dict[str, Times]:
    """By label. Each superstep's w is the largest over the classes of ranks."""
    ranks = sum(each.ranks for each in classes)
    imbalance = 1 + profile.load_figure("imbalance", ranks)
    result: dict[str, Times] = {}
    mean_work: dict[str, float] = {}
    for each in classes:
        largest = average = _times(program, counts, profile, ranks, each, each.share)
        if not math.isclose(each.share * each.ranks, each.total_share):
            average = _times(program, counts, profile, ranks, each, each.total_share / each.ranks)
        for label, times in largest.items():
            work = average.get(label, times).w
            mean_work[label] = mean_work.get(label, 0.0) + work * each.ranks / ranks
            # Noise makes some rank the slowest even at equal shares; a larger share takes its place.
            slowest = result.setdefault(label, times)
            slowest.w = max(slowest.w, times.w, work * imbalance)
    for label, times in result.items():
        times.waiting = times.w - mean_work[label]
    return result


def step_timer(profile: Profile, ranks: int, own: RankClass) -> Callable[[Step], Times]:
    """Return a function that times a step on one class of ranks. The step's amounts may be arrays."""
    sharing = _sharing(profile, ranks, own.ranks) if own.device == "gpu" else 1
    glue, step_seconds = (profile.load_figure(name, ranks) for name in ("glue", "step_seconds"))

    def timed(step: Step) -> Times:
        work = [
            (name, (calls != 0) * profile.kernel_seconds(name, units, ranks, calls, own.device))
            for name, units, calls in step.work
        ]
        reading = sum(seconds for name, seconds in work if name == READ)
        w = sharing * sum(seconds for name, seconds in work if name != READ) * (1 + glue) + step_seconds
        hg, latency = profile.exchange_seconds(step.collective, step.ranks, step.h_bytes) if step.collective else (0, 0)
        once = bool(step.collective), step.h_bytes, w, hg, latency, 0.0, reading
        return Times(*(step.times * each for each in once))  # type: ignore[arg-type]

    return timed


def _times(
    program: Program, counts: Counts, profile: Profile, ranks: int, own: RankClass, share: float
) -> dict[str, Times]:
    sharing = _sharing(profile, ranks, own.ranks) if own.device == "gpu" else 1
    gpu_memory = profile.gpus.memory_bytes // sharing if profile.gpus else 1
    counts = {**counts, "p": ranks, "s": share, "u": int(own.device == "gpu"), "G": gpu_memory}
    timed = step_timer(profile, ranks, own)
    by_label: dict[str, Times] = {}
    for step in program.steps(counts, lambda step: timed(step._replace(times=1)).seconds):
        by_label[step.label] = by_label.get(step.label, Times()) + timed(step)
    return by_label


def measured_times(trace: Trace) -> dict[str, Times]:
    """By label. ℓ is the barrier as the last rank to arrive saw it, and h·g the transfer that follows; where
    no byte moves, both are ℓ."""
    by_label, waits = {}, _waits(trace)
    for label, ranks in trace.by_label().items():
        barrier, transfer = min(r.waiting for r in ranks), fmean(r.exchanging for r in ranks)
        h_bytes, supersteps = max(r.h_bytes for r in ranks), max(r.supersteps for r in ranks)
        if sampled := waits.get(label):  # over many supersteps every rank waits in some, so take the shortest waits
            barrier = min(barrier, supersteps * sorted(sampled)[len(sampled) // (2 * len(ranks))])
        waiting = fmean(r.waiting for r in ranks) - barrier
        by_label[label] = Times(
            supersteps=supersteps,
            h_bytes=h_bytes,
            w=max(*(r.computing for r in ranks), fmean(r.computing for r in ranks) + waiting),
            hg=transfer if h_bytes else 0.0,
            latency=barrier if h_bytes else barrier + transfer,
            waiting=waiting,
        )
    return by_label


def _waits(trace: Trace) -> dict[str, list[float]]:
    waits: dict[str, list[float]] = {}
    for rank in trace.ranks:
        for index, _, arrival, release, _ in rank.timeline:
            if index < len(rank.labels) and rank.labels[index].phase == ALGORITHM:
                waits.setdefault(rank.labels[index].label, []).append(release - arrival)
    return waits
