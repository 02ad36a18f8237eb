"""Fit the kernels' rates, and the noise in their times, to the traces of calibration's sample jobs.

A *round* runs every sample job once. A job's trace has totals for each *label*, which is the name of some supersteps.
Every round does the same work on every rank, so the samples of one label differ only in their seconds.
"""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from bspmine.backend.arrays import Array
from bspmine.backend.kernel import KERNELS
from costmodel.fit import fit_overhead, fit_rates
from costmodel.kernel_times import NodeShare, seconds_on_node
from costmodel.profile import KernelRate, Overhead
from costmodel.trace import ALGORITHM, KernelTotals, LabelTotals

NOISE_BLOCK_SECONDS = 2.0
"""Noise is measured on blocks of work of about this length, since that of a very short label says little of a run."""
_WITHIN_ONE_DEVIATION = 0.683
WORKING_SETS = (2**16, 2**18, 2**20, 2**22, 2**24, 2**26)
"""A kernel whose speed depends on the caches gets rates for those of these sizes, in bytes, that it was timed near."""
_NEAR_DOUBLINGS = 2
"""A sample is near a working set if their sizes differ by at most so many doublings."""
_LEAST_WEIGHT = 0.02
"""Even a far sample has this weight, so that it determines any rate which the near ones do not."""

RoundTotals = list[list[LabelTotals]]
"""The totals of one round, by job and then by label."""


@dataclass
class FittedRates:
    """All that the sample jobs show about a machine under one load.

    Attributes
    ----------
    overhead, overheads
        The time outside kernels, of all jobs together and of each family's own.
    imbalance
        The fraction by which the slowest rank takes longer than the average one.
    spread, misfit
        The relative error of a predicted time, and the part of it that is the error of the rates on the jobs. The
        other part is the noise between rounds.
    slowdown
        What `fit_slowdown` returns.
    """

    kernels: list[KernelRate]
    overhead: Overhead
    overheads: dict[str, Overhead]
    imbalance: float
    spread: float
    misfit: float
    slowdown: float = 1.0


def fit_rounds(
    rounds_by_rank: Sequence[list[RoundTotals]], busy_ranks: int, jobs_of_family: Mapping[str, list[int]]
) -> FittedRates:
    """Fit the rounds that some ranks ran while `busy_ranks` were working. `jobs_of_family` has indices of jobs."""
    first_round = rounds_by_rank[0][0]
    labels = [totals for job in first_round for totals in job]
    job_of_label = np.array([index for index, job in enumerate(first_round) for _ in job])
    supersteps = np.array([totals.supersteps for totals in labels])
    is_algorithm = np.array([totals.phase == ALGORITHM for totals in labels])

    labels_by_rank = [[[totals for job in jobs for totals in job] for jobs in rounds] for rounds in rounds_by_rank]
    every_label = range(len(labels))

    rates = []
    fitted_in_kernels = np.zeros(len(labels))
    for name, kernel in KERNELS.items():
        used_in = [index for index, totals in enumerate(labels) if name in totals.kernels]
        if used_in:
            calls = [labels[index].kernels[name] for index in used_in]
            counts = np.array([[work.calls, *(work.units[unit] for unit in kernel.units)] for work in calls])
            seconds = _typical(_samples(labels_by_rank, used_in, partial(_seconds_in_kernel, name)))
            of_kernel = _kernel_rates(name, counts, seconds, busy_ranks)
            rates += of_kernel
            fitted_in_kernels[used_in] += [_fitted_seconds(of_kernel, work) for work in calls]

    computing = _samples(labels_by_rank, every_label, lambda totals: totals.computing)
    typical_computing = _typical(computing)
    typical_in_kernels = _typical(_samples(labels_by_rank, every_label, _seconds_in_all_kernels))

    def overhead(is_chosen: Array) -> Overhead:
        """Fit whole jobs, since an iteration's code may fall under only one of its supersteps' labels."""
        jobs = job_of_label[is_chosen]
        columns = supersteps, typical_in_kernels, typical_computing
        return fit_overhead(*(np.bincount(jobs, column[is_chosen])[np.unique(jobs)] for column in columns))

    overheads = {
        family: overhead(is_algorithm & np.isin(job_of_label, jobs)) for family, jobs in jobs_of_family.items() if jobs
    }
    misfit = _misfit(fitted_in_kernels, typical_in_kernels, job_of_label)
    return FittedRates(
        rates,
        overhead(is_algorithm & (supersteps > 0)),
        overheads,
        imbalance=float(computing.max(axis=0).sum() / computing.mean(axis=0).sum() - 1),
        spread=math.hypot(_noise(computing), misfit),
        misfit=misfit,
    )


def fit_slowdown(rounds_by_rank: Sequence[list[RoundTotals]], alone: list[RoundTotals]) -> float:
    """Return the usual time of the slowest of these ranks, as a multiple of the better of two rounds run `alone`.

    That is what a simulation leaves out: the machine's noise, and what the busy ranks of a node cost each other.
    """
    # The first round also pays for each function's first call, which would weigh far more here than in a real job.
    busy_seconds = np.array([_computing(rounds[1:] or rounds) for rounds in rounds_by_rank])
    alone_seconds = _computing(alone)
    better_of_two = np.minimum(alone_seconds, np.roll(alone_seconds, 1, axis=0))
    return max(1.0, float(_typical(busy_seconds.max(axis=0)).sum() / _typical(better_of_two).sum()))


def _computing(rounds: list[RoundTotals]) -> Array:
    """Return the seconds of work, with shape (n_rounds, n_labels)."""
    return np.array([[totals.computing for job in jobs for totals in job] for jobs in rounds])


def _samples(
    labels_by_rank: list[list[list[LabelTotals]]], chosen: Sequence[int], seconds_of: Callable[[LabelTotals], float]
) -> Array:
    """Return some seconds of the chosen labels in each round of each rank, with shape (n_ranks, n_rounds, n_chosen)."""
    by_rank = []
    for rounds in labels_by_rank:
        by_rank.append([[seconds_of(labels[index]) for index in chosen] for labels in rounds])
    return np.array(by_rank)


def _seconds_in_kernel(name: str, totals: LabelTotals) -> float:
    return totals.kernels[name].seconds if name in totals.kernels else 0.0


def _seconds_in_all_kernels(totals: LabelTotals) -> float:
    return sum(work.seconds for work in totals.kernels.values())


def _typical(samples: Array) -> Array:
    """Return each label's mean over the ranks and rounds. A stall counts as no more than twice the median."""
    by_run = samples.reshape(-1, samples.shape[-1])
    return np.minimum(by_run, 2 * np.median(by_run, axis=0)).mean(axis=0)


def _noise(samples: Array) -> float:
    """Return the relative standard deviation of a block of consecutive labels, between runs of the same block.

    The first round is left out if two runs remain. It pays for first calls and for new memory, which is no noise.
    """
    later_rounds = samples[:, 1:]
    if len(later_rounds) * later_rounds.shape[1] > 1:
        samples = later_rounds
    block_of_label = (np.cumsum(_typical(samples)) // NOISE_BLOCK_SECONDS).astype(int)
    by_run = samples.reshape(-1, samples.shape[-1])
    block_seconds = np.array([np.bincount(block_of_label, weights=seconds) for seconds in by_run])
    block_seconds = block_seconds[:, np.unique(block_of_label)]  # A long label leaves some block numbers unused.
    variances = np.log(block_seconds).var(axis=0, ddof=1 if len(by_run) > 1 else 0)
    return float(np.sqrt(variances.mean()))


def _fitted_seconds(rates: list[KernelRate], work: KernelTotals) -> float:
    """Return the time that a kernel's rates give for some of its calls, on one core."""
    one_core = NodeShare(1, 1, bandwidth=None, cache_bytes=None, timed_cache_bytes=None, serial_fractions={})
    return seconds_on_node(rates, work.units, work.calls, one_core).elapsed


def _misfit(fitted: Array, measured: Array, job_of_label: Array) -> float:
    """Return the relative error within which the rates give back two thirds of the jobs' time in kernels.

    For normal errors that is their standard deviation. Unlike that, it is not set by the one job that fits worst.
    """
    fitted_by_job = np.bincount(job_of_label, weights=fitted)
    measured_by_job = np.bincount(job_of_label, weights=measured)
    is_timed = (fitted_by_job > 0) & (measured_by_job > 0)
    if not is_timed.any():
        return 0.0
    errors = np.abs(np.log(fitted_by_job[is_timed] / measured_by_job[is_timed]))
    order = np.argsort(errors)
    seconds_within = np.cumsum(measured_by_job[is_timed][order])
    return float(errors[order][np.searchsorted(seconds_within, _WITHIN_ONE_DEVIATION * seconds_within[-1])])


def _kernel_rates(name: str, counts: Array, seconds: Array, busy_ranks: int) -> list[KernelRate]:
    """Return a kernel's rates. If they depend on its working set, there are rates for each size that it was timed near.

    `counts` has each sample's calls and then its units, with shape (n_samples, 1 + n_units).
    """
    kernel = KERNELS[name]

    def fitted(weights: Array | float) -> KernelRate:
        per_call, *per_unit = fit_rates(counts, seconds, weights).tolist()
        return KernelRate(name, "cpu", 1, busy_ranks, per_call, dict(zip(kernel.units, per_unit, strict=True)))

    if kernel.working_set is None:
        return [fitted(1.0)]

    unit, unit_bytes = kernel.working_set
    calls = counts[:, 0]
    amounts = counts[:, 1 + kernel.units.index(unit)]
    log_sizes = np.log2(1 + unit_bytes * amounts / calls)
    distances_to = {working_set: np.abs(log_sizes - np.log2(working_set)) for working_set in WORKING_SETS}
    least_distance = min(distances.min() for distances in distances_to.values())
    rates = []
    for working_set, distances in distances_to.items():
        if distances.min() <= max(_NEAR_DOUBLINGS, least_distance):
            weights = _LEAST_WEIGHT + np.exp(-((distances / _NEAR_DOUBLINGS) ** 2))
            rates.append(replace(fitted(weights), working_set=working_set, sized_by=unit, unit_bytes=unit_bytes))
    return rates
