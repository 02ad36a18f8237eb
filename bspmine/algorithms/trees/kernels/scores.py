"""A split's score, of which more is better.

It is one fixed sequence of IEEE operations on exact sums, so it is the same on every machine; gpu/lists.cu has the
same sequence. The Gini and entropy scores are convex in the sums of the left side.
"""

from typing import Any

import numpy as np

from bspmine.algorithms.trees.kernels.arrays import ENTROPY, GINI
from bspmine.device.arrays import Floats
from bspmine.device.jit import compiled, inlined


@inlined
def log(value: Any) -> Any:
    """Of a positive number, to an ulp or two. A platform's own may differ from another's in the last bit."""
    bits = np.float64(value).view(np.int64)
    exponent = (bits - 0x3FE6A09E667F3BCD) >> 52
    mantissa = np.int64(bits - (exponent << 52)).view(np.float64)
    z = (mantissa - 1.0) / (mantissa + 1.0)
    series = 0.0
    for odd in range(21, 0, -2):
        series = series * (z * z) + 2.0 / odd
    return exponent * 0.6931471805599453 + z * series


@compiled
def logs_into(values: Floats, out: Floats) -> None:
    for i in range(len(values)):
        out[i] = log(values[i])


@inlined
def _term(criterion: Any, weight: Any) -> Any:
    if criterion == GINI:
        return weight * weight
    return weight * log(weight) if weight > 0 else 0.0


@inlined
def _combined(criterion: Any, left: Any, right: Any, left_weight: Any, right_weight: Any) -> Any:
    if criterion == ENTROPY:
        return (left - _term(criterion, left_weight)) + (right - _term(criterion, right_weight))
    left_weight, right_weight = max(left_weight, 1.0), max(right_weight, 1.0)
    return (left * right_weight + right * left_weight) / (left_weight * right_weight)


@inlined
def score_of_two(rule: Any, first: Any, second: Any, all_first: Any, all_second: Any) -> Any:
    """`rule` is the criterion, and the least weight that a side may have."""
    criterion, lightest = rule
    a, b, c, d = float(first), float(second), float(all_first - first), float(all_second - second)
    if criterion > ENTROPY:
        difference = b * c - d * a
        return difference * difference / (a * c) if min(a, c) >= lightest else -np.inf
    left, right = _term(criterion, a) + _term(criterion, b), _term(criterion, c) + _term(criterion, d)
    return _combined(criterion, left, right, a + b, c + d) if min(a + b, c + d) >= lightest else -np.inf


@inlined
def score(rule: Any, left: Any, total: Any) -> Any:
    criterion, lightest = rule
    if len(total) == 3:
        return score_of_two(rule, left[1], left[2], total[1], total[2])
    terms = other_terms = weight = other_weight = 0.0
    for column in range(1, len(total)):
        own, other = float(left[column]), float(total[column] - left[column])
        terms, other_terms = terms + _term(criterion, own), other_terms + _term(criterion, other)
        weight, other_weight = weight + own, other_weight + other
    value = _combined(criterion, terms, other_terms, weight, other_weight)
    return value if min(weight, other_weight) >= lightest else -np.inf
