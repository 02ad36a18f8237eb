"""Count residuals by the digits of their keys, from which the ranks find each leaf's median without sorting.

A residual's *key* is its float32 as an unsigned number that sorts as the residual does.
"""

import numpy as np

from bspmine.algorithms.boosting.kernels import GPU_FORMS, WORKLOAD
from bspmine.algorithms.boosting.kernels.layout import HESSIAN, START, STOP
from bspmine.backend.arrays import Floats, Int32s, Int32Table, Int64s, Int64Table
from bspmine.backend.jit import compiled, unsigned
from bspmine.backend.kernel import kernel

KEY_BITS = 32
DIGIT_BITS = 8
N_DIGITS = 2**DIGIT_BITS
_SIGN = 2 ** (KEY_BITS - 1)


def residuals_of(keys: Int64s) -> Floats:
    """Return the scaled residuals that have these keys."""
    bits = np.where(keys >= _SIGN, keys - _SIGN, 2**KEY_BITS - 1 - keys)
    return bits.astype(np.uint32).view(np.float32).astype(np.float64)


@compiled
def _weigh_digits(
    order: Int32s, segments: Int64Table, leaves: Int64s, scores: Floats, targets: Floats, gradients: Int32Table,
    scale: float, prefixes: Int64s, shift: int, weights: Int64Table,
) -> None:  # fmt: skip
    for number, node in enumerate(leaves):
        prefix = prefixes[number]
        for signed_row in order[segments[node, START] : segments[node, STOP]]:
            row = unsigned(signed_row)
            bits = np.int64(np.float32((targets[row] - scores[row]) * scale).view(np.int32))
            key = bits + _SIGN if bits >= 0 else -1 - bits
            has_prefix = key >> (shift + DIGIT_BITS) == prefix
            weights[number, unsigned((key >> shift) % N_DIGITS)] += gradients[row, HESSIAN] * has_prefix


@kernel("rows", workload=WORKLOAD, gpu=GPU_FORMS)
def weigh_digits(
    order: Int32s, segments: Int64Table, leaves: Int64s, scores: Floats, targets: Floats, gradients: Int32Table,
    scale: float, prefixes: Int64s, shift: int,
) -> tuple[Int64Table, tuple[int]]:  # fmt: skip
    """Return the weight of each leaf's rows by the digit at the bit `shift`, with the shape (leaves, `N_DIGITS`).

    Only those rows count whose higher digits are the leaf's prefix. A row's weight is its hessian.
    """
    weights = np.zeros((len(leaves), N_DIGITS), np.int64)
    _weigh_digits(order, segments, leaves, scores, targets, gradients, scale, prefixes, shift, weights)
    return weights, (len(order),)
