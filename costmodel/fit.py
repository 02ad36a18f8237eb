"""Rates from timed samples."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy.optimize import nnls

from costmodel.profile import KernelRate, Overhead
from costmodel.trace import KernelTotals, LabelTotals


def fit_rates(counts: ArrayLike, seconds: ArrayLike, weights: ArrayLike = 1.0) -> NDArray[np.float64]:
    """The rates that best explain `seconds` as `counts @ rates`, none below zero.

    Errors count in proportion to the time, so that short samples settle the fixed costs; but samples that
    are negligible beside the longest do not get to outvote it.

    >>> fit_rates([[1, 10], [1, 20], [1, 40]], [3, 5, 9]).round(6).tolist()
    [1.0, 0.2]
    """
    design, times = np.asarray(counts, float), np.asarray(seconds, float)
    row_scale = np.sqrt(weights) / (times + 0.02 * times.max() + 1e-12)
    design = design * row_scale[:, None]
    column_scale = np.linalg.norm(design, axis=0)
    column_scale[column_scale == 0] = 1
    # A slight ridge shares a cost out between units that the samples cannot tell apart.
    ridge = 1e-4 * np.eye(design.shape[1])
    rates, _ = nnls(np.vstack([design / column_scale, ridge]), np.append(times * row_scale, np.zeros(len(ridge))))
    return rates / column_scale


def fit_overhead(supersteps: ArrayLike, in_kernels: ArrayLike, computing: ArrayLike) -> Overhead:
    """From the seconds of some labels. It accounts for all of their time outside kernels.

    >>> found = fit_overhead([10, 1, 100], [1, 5, 1], [1.2, 5.51, 2.1])
    >>> round(found.step_seconds, 4), round(found.glue, 4)
    (0.01, 0.1)
    """
    design = np.column_stack([np.maximum(supersteps, 1), in_kernels])
    outside = (np.asarray(computing) - design[:, 1]).clip(0)
    rates = fit_rates(design, outside, (outside / np.maximum(computing, 1e-9)) ** 2 + 1e-6)
    return Overhead(*(rates * outside.sum() / ((design @ rates).sum() or 1)).tolist())


def fit_kernel(name: str, samples: Sequence[KernelTotals], busy_ranks: int = 1) -> KernelRate:
    counts = [[sample.calls, *sample.units.values()] for sample in samples]
    per_call, *rates = fit_rates(counts, [sample.seconds for sample in samples]).tolist()
    return KernelRate(name, "cpu", 1, busy_ranks, per_call, dict(zip(samples[0].units, rates, strict=True)))


def overhead_of(labels: Sequence[LabelTotals]) -> Overhead:
    in_kernels = [sum(work.seconds for work in totals.kernels.values()) for totals in labels]
    return fit_overhead([totals.supersteps for totals in labels], in_kernels, [totals.computing for totals in labels])
