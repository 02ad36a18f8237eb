"""Rates from timed samples."""

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy.optimize import nnls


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
