"""The seconds of a program's supersteps, as predicted from its formulas.

A superstep costs w + h·g + ℓ, which are computing, sending and synchronising. A *rank class* is all ranks that have the
same kind of device. Each class has its own rates and its own fraction of the data, and the slowest sets w.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass

from costmodel.expressions import Counts
from costmodel.interpolation import at_least
from costmodel.kernel_times import seconds_on_node
from costmodel.measuring import StepTimes
from costmodel.profile import Profile
from costmodel.program import EvaluatedStep, Program
from costmodel.trace import READ, Trace


@dataclass
class RankClass:
    """So many ranks on one kind of device. One has at most `largest_fraction` of the data, and all `total_fraction`."""

    device: str
    ranks: int
    largest_fraction: float
    total_fraction: float


def planned_classes(profile: Profile, ranks: int, gpu_ranks: int = 0) -> list[RankClass]:
    """Return the classes of a run that is still to come. It divides the data in proportion to the ranks' speeds."""
    gpu_speed = profile.gpus.speed / _ranks_per_gpu(profile, ranks, gpu_ranks) if profile.gpus else 1
    cpu_ranks = ranks - gpu_ranks
    total_speed = gpu_ranks * gpu_speed + cpu_ranks
    classes = []
    if gpu_ranks:
        classes.append(RankClass("gpu", gpu_ranks, gpu_speed / total_speed, gpu_ranks * gpu_speed / total_speed))
    if cpu_ranks:
        classes.append(RankClass("cpu", cpu_ranks, 1 / total_speed, cpu_ranks / total_speed))
    return classes


def true_classes(trace: Trace, fractions: Sequence[float]) -> list[RankClass]:
    """Return the classes of a finished run, in which each rank had its entry of `fractions` of the data."""
    by_device: dict[str, list[float]] = {}
    for rank, fraction in zip(trace.ranks, fractions, strict=True):
        by_device.setdefault(rank.device, []).append(fraction)
    return [RankClass(device, len(held), max(held), sum(held)) for device, held in by_device.items()]


def _ranks_per_gpu(profile: Profile, ranks: int, gpu_ranks: int) -> int:
    """Return the most ranks that have to take turns on one GPU."""
    n_gpus = max(1, profile.gpus_for(ranks))
    return max(1, math.ceil(gpu_ranks / n_gpus))


class StepTimer:
    """It times supersteps on the ranks of one class, in a run that has so many `ranks` in all."""

    def __init__(self, profile: Profile, ranks: int, rank_class: RankClass) -> None:
        self._profile = profile
        self._ranks = ranks
        self._device = rank_class.device
        self._share = profile.share_for(ranks)
        self._glue = profile.load_figure("glue", ranks)
        self._step_seconds = profile.load_figure("step_seconds", ranks)
        self._ranks_per_device = _ranks_per_gpu(profile, ranks, rank_class.ranks) if self._device == "gpu" else 1

    def time(self, step: EvaluatedStep) -> StepTimes:
        """Return the times of all runs of a step. If the step's amounts are arrays, so are the times."""
        in_kernels = 0.0
        on_one_core = 0.0
        reading = 0.0
        for kernel, units, calls in step.work:
            is_done = calls != 0  # An array of calls may have zeros, and there the work is not done.
            if kernel == READ:
                reading = reading + is_done * self._profile.kernel_seconds(READ, units, self._ranks, calls)
            else:
                rates = self._profile.rates_of(kernel, units, self._device)
                n_passes = step.passes - at_least(step.passes - calls, 0)  # There are no more passes than calls.
                seconds = seconds_on_node(rates, units, calls, self._share, n_passes)
                in_kernels = in_kernels + is_done * seconds.elapsed
                on_one_core = on_one_core + is_done * seconds.on_one_core
        # The code between the kernels runs on one thread, and does not wait for the memory.
        working = self._ranks_per_device * (in_kernels + self._glue * on_one_core)
        w = step.imbalance * working + step.is_superstep * self._step_seconds

        times = StepTimes(h_bytes=step.times * step.h_bytes, w=step.times * w, reading=step.times * reading)
        times.waiting = step.times * max(0.0, step.imbalance - 1) * working
        if step.collective:
            hg, latency = self._profile.exchange_seconds(step.collective, step.ranks, step.h_bytes)
            times.supersteps = step.times
            times.hg = step.times * hg
            times.latency = step.times * latency
        return times

    def by_label(self, program: Program, counts: Counts, fraction: float) -> dict[str, StepTimes]:
        """Return the times of a program on a rank that has this fraction of the data."""
        gpus = self._profile.gpus
        gpu_bytes = gpus.memory_bytes // self._ranks_per_device if gpus else 1
        counts = {**counts, "p": self._ranks, "s": fraction, "u": int(self._device == "gpu"), "G": gpu_bytes}
        by_label: dict[str, StepTimes] = {}
        for step in program.steps(counts, self._seconds_of_one_run):
            by_label[step.label] = by_label.get(step.label, StepTimes()) + self.time(step)
        return by_label

    def _seconds_of_one_run(self, step: EvaluatedStep) -> float:
        return self.time(step._replace(times=1)).seconds


def predicted_times(
    program: Program, counts: Counts, profile: Profile, classes: Sequence[RankClass]
) -> dict[str, StepTimes]:
    """Return the times of a program's supersteps by label. Each w is that of the slowest rank of any class."""
    ranks = sum(rank_class.ranks for rank_class in classes)
    noise_factor = 1 + profile.load_figure("imbalance", ranks)
    slowest: dict[str, StepTimes] = {}
    mean_w: dict[str, float] = {}
    for rank_class in classes:
        timer = StepTimer(profile, ranks, rank_class)
        on_largest = timer.by_label(program, counts, rank_class.largest_fraction)
        on_average = on_largest
        if not math.isclose(rank_class.largest_fraction * rank_class.ranks, rank_class.total_fraction):
            on_average = timer.by_label(program, counts, rank_class.total_fraction / rank_class.ranks)

        for label, times in on_largest.items():
            average = on_average.get(label, times)
            average_w = average.w - average.waiting
            mean_w[label] = mean_w.get(label, 0.0) + average_w * rank_class.ranks / ranks
            # The slowest rank is the one that has the most data, or else one that noise has delayed.
            so_far = slowest.setdefault(label, times)
            so_far.w = max(so_far.w, times.w, average_w * noise_factor)
    for label, times in slowest.items():
        times.waiting = times.w - mean_w[label]
    return slowest
