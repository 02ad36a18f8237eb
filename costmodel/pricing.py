"""Price the work and the exchanges that a trace has counted, at a profile's rates.

This is what a formula would predict if its amounts were exactly right. So its distance from a prediction is the error
of the amounts, and its distance from the measured time is the error of the rates.
"""

from typing import Any

import numpy as np

from costmodel.measuring import StepTimes
from costmodel.profile import Profile
from costmodel.program import EvaluatedStep, EvaluatedWork
from costmodel.timing import RankClass, StepTimer
from costmodel.trace import ALGORITHM, TIMED, KernelTotals, LabelTotals, Trace


def priced_times(trace: Trace, profile: Profile) -> dict[str, StepTimes]:
    """Return the times of a trace's algorithm by label. The profile is placed as the run's ranks were.

    As in a prediction, w is the time of the rank with the most work, or else that of an average one with the usual
    noise. A kernel for which the profile has no rates counts with its measured time.
    """
    n_ranks = len(trace.ranks)
    noise_factor = 1 + profile.load_figure("imbalance", n_ranks)
    seconds_by_label: dict[str, list[float]] = {}
    for device in dict.fromkeys(rank.device for rank in trace.ranks):
        ranks = [rank for rank in trace.ranks if rank.device == device]
        timer = StepTimer(profile, n_ranks, RankClass(device, len(ranks), 1 / n_ranks, len(ranks) / n_ranks))
        for label, by_rank in Trace(0, 0, ranks).by_label(ALGORITHM).items():
            seconds_by_label.setdefault(label, []).extend(_work_seconds(by_rank, timer, profile, device))

    timer = StepTimer(profile, n_ranks, RankClass("cpu", n_ranks, 1 / n_ranks, 1.0))
    priced = {}
    for label, by_rank in trace.by_label(ALGORITHM).items():
        times = _exchange_times(by_rank, n_ranks, timer)
        mean_w = times.w + sum(seconds_by_label[label]) / n_ranks
        times.w = max(times.w + max(seconds_by_label[label]), noise_factor * mean_w)
        times.waiting = times.w - mean_w
        priced[label] = times
    return priced


def _work_seconds(by_rank: list[LabelTotals], timer: StepTimer, profile: Profile, device: str) -> list[float]:
    """Return the time of each rank's kernels under one label. All ranks are priced at once, as arrays."""
    seconds = np.zeros(len(by_rank))
    if profile.has_rates(TIMED, [TIMED], device):  # The formula has the time outside kernels as its work.
        seconds += [totals.outside_kernels for totals in by_rank]
    passes = max(1, *(totals.supersteps for totals in by_rank))
    units_by_kernel = {kernel: work.units for totals in by_rank for kernel, work in totals.kernels.items()}
    for kernel, units in units_by_kernel.items():
        done = [totals.kernels.get(kernel, KernelTotals()) for totals in by_rank]
        if not profile.has_rates(kernel, units, device):
            seconds += [work.seconds for work in done]
            continue
        calls: Any = np.array([work.calls for work in done])
        amounts: Any = {unit: np.array([work.units.get(unit, 0) for work in done], float) for unit in units}
        work = EvaluatedWork(kernel, amounts, calls)
        seconds += timer.time(EvaluatedStep("", [work], None, 1, 0, is_superstep=False, passes=passes)).w
    return seconds.tolist()


def _exchange_times(by_rank: list[LabelTotals], n_ranks: int, timer: StepTimer) -> StepTimes:
    """Return the times of a label's supersteps without their kernels. Each has the mean h."""
    supersteps = max(totals.supersteps for totals in by_rank)
    h_bytes = max(totals.h_bytes for totals in by_rank)
    if not supersteps:
        return StepTimes()
    times = timer.time(EvaluatedStep("", [], by_rank[0].collective, n_ranks, round(h_bytes / supersteps), supersteps))
    times.h_bytes = h_bytes
    return times
