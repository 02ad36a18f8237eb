"""Fit rates to timed samples, by non-negative least squares. A rate is the seconds of one call or one unit of work."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy.optimize import nnls

from costmodel.profile import KernelRate, Overhead
from costmodel.trace import KernelTotals, LabelTotals

_NEGLIGIBLE = 0.02
"""Samples that take less than this fraction of the longest one's time gain little weight by being shorter still."""
_RIDGE = 1e-4
"""This slight penalty divides a cost evenly between units that the samples cannot tell apart."""
_N_REFITS = 3


def fit_rates(counts: ArrayLike, seconds: ArrayLike, weights: ArrayLike = 1.0) -> NDArray[np.float64]:
    """Return the rates of 0 or more for which `counts @ rates` comes closest to `seconds`.

    The errors are relative to each sample's time, so that the short samples determine the fixed costs. A first fit
    takes the measured times for that, which favours the samples that were fast by chance. So it is made again a few
    times, relative to the fitted times.

    Parameters
    ----------
    counts
        The amount of each unit in each sample, with shape (n_samples, n_units).
    seconds, weights
        The time of each sample and the weight of its squared error, with shape (n_samples,).

    Examples
    --------
    >>> fit_rates([[1, 10], [1, 20], [1, 40]], [3, 5, 9]).round(6).tolist()
    [1.0, 0.2]
    >>> fit_rates([[10], [10]], [1, 3]).round(6).tolist()
    [0.2]
    """
    amounts = np.asarray(counts, float)
    times = np.asarray(seconds, float)
    expected_times = times
    for _ in range(1 + _N_REFITS):
        row_scale = np.sqrt(weights) / (expected_times + _NEGLIGIBLE * times.max() + 1e-12)
        rates = _solve(amounts * row_scale[:, None], times * row_scale)
        expected_times = amounts @ rates
    return rates


def _solve(design: NDArray[np.float64], targets: NDArray[np.float64]) -> NDArray[np.float64]:
    column_scale = np.linalg.norm(design, axis=0)
    column_scale[column_scale == 0] = 1
    n_units = design.shape[1]
    matrix = np.vstack([design / column_scale, _RIDGE * np.eye(n_units)])
    rates, _ = nnls(matrix, np.append(targets, np.zeros(n_units)))
    return rates / column_scale


def fit_kernel(name: str, samples: Sequence[KernelTotals], busy_ranks: int = 1) -> KernelRate:
    """Return a kernel's rates on a CPU, from the totals of its calls in some supersteps."""
    counts = [[sample.calls, *sample.units.values()] for sample in samples]
    per_call, *per_unit = fit_rates(counts, [sample.seconds for sample in samples]).tolist()
    return KernelRate(name, "cpu", 1, busy_ranks, per_call, dict(zip(samples[0].units, per_unit, strict=True)))


def fit_overhead(supersteps: ArrayLike, in_kernels: ArrayLike, computing: ArrayLike) -> Overhead:
    """Explain the time outside kernels as seconds per superstep, plus a fraction of the time in kernels.

    Each argument has an entry for each sample, which is a whole job or a label of its trace: its supersteps, its
    seconds in kernels, and all its seconds of computing.

    >>> overhead = fit_overhead([10, 1, 100], [1, 5, 1], [1.2, 5.51, 2.1])
    >>> round(overhead.step_seconds, 4), round(overhead.glue, 4)
    (0.01, 0.1)
    """
    design = np.column_stack([np.maximum(supersteps, 1), in_kernels])
    outside = (np.asarray(computing) - np.asarray(in_kernels)).clip(0)
    # A long sample counts for more than a short one, which is mostly set-up, but the short ones still count.
    row_scale = 1 / np.sqrt(np.maximum(computing, 1e-9))
    rates = _solve(design * row_scale[:, None], outside * row_scale)
    explained = (design @ rates).sum() or 1
    step_seconds, glue = (rates * outside.sum() / explained).tolist()  # The total then comes out right.
    return Overhead(step_seconds, glue)


def overhead_of(labels: Sequence[LabelTotals]) -> Overhead:
    """Return `fit_overhead` of one rank's totals."""
    supersteps = [totals.supersteps for totals in labels]
    in_kernels = [sum(work.seconds for work in totals.kernels.values()) for totals in labels]
    return fit_overhead(supersteps, in_kernels, [totals.computing for totals in labels])
