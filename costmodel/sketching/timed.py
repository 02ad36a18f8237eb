"""Fit a formula in the rows n and the ranks p to the time of code that declares no kernels.

Times are noisy, and a cache makes them grow a little faster than the work. A formula that followed that would be far
off for a thousand times the rows. So the time is a fixed part, plus a part that grows with one whole power of n. Each
part takes the simplest factor in p, unless another fits clearly better.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import sympy
from numpy.typing import NDArray
from scipy.optimize import nnls

from costmodel.expressions import Expr, evaluate, p, power
from costmodel.inference import n
from costmodel.sketching.observing import Reading

Terms = list[tuple[float, Expr]]
"""A sum of terms, each of which is some seconds times a formula."""
Choices = list[tuple[float, list[Expr]]]
"""The sets of formulas that terms may have, each after the penalty for taking it."""

_NOISE_SECONDS = 3e-5
"""A superstep's time changes by about so much if another rank has emptied the caches."""
_LEAST_GROWTH = 0.5
"""A time grows with the rows only if it exceeds that of the smallest sample by this fraction."""
_POWERS_FROM = {3: 2.6, 2: 1.6}
"""The least slope on a logarithmic scale at which each power of n is taken."""
_MOST_DISTURBED = 1.25
_SUSPECT_SLOPE = 1.3
_LEAST_SPAN = 8
_UNLIKELY = 0.12
"""A less likely factor, or a second one, must lower the mean relative error by so much."""
_ALONE = sympy.Max(0, 2 - p)
_TOGETHER = sympy.Min(1, p - 1)


@dataclass(frozen=True)
class TimedLaw:
    """A time as `terms`, which grow with the `power` of n. The readings grew with its power `slope`."""

    terms: Terms
    power: int
    slope: float


def timed_law(readings: Sequence[Reading], negligible_seconds: float = 0.0, least_undivided: float = 0.0) -> TimedLaw:
    """Return the law of some times. A growth of less than `negligible_seconds` over all the samples is noise.

    Work that the ranks do not divide is believed only if the run on the most ranks took `least_undivided` seconds.

    >>> times = [Reading(rows, ranks, 1e-4 + 2e-9 * rows**2 / ranks) for rows in (50, 1000, 4000) for ranks in (1, 4)]
    >>> [(float(f"{seconds:.2g}"), factor) for seconds, factor in timed_law(times).terms]
    [(2e-09, n**2/p), (0.0001, 1)]
    """
    by_ranks: dict[int, list[Reading]] = {}
    for reading in sorted(readings):
        by_ranks.setdefault(reading.ranks, []).append(reading)
    series = max(by_ranks.values(), key=lambda series: series[-1].amount - series[0].amount)
    growth = series[-1].amount - series[0].amount
    if growth < max(_LEAST_GROWTH * series[0].amount, _NOISE_SECONDS, negligible_seconds):
        return TimedLaw(_fixed_terms([series[-1] for series in by_ranks.values()]), 0, 0.0)

    # Outgrowing a cache makes one step steep. Only the work's own growth does that to every step.
    slopes = _slopes(series)
    slope = min(slopes)
    if slope >= _SUSPECT_SLOPE:  # Work cannot fall faster with the ranks than it grows with the rows.
        slope = max(slope, _fall_with_ranks(readings))
    exponent = next((exponent for exponent, least in _POWERS_FROM.items() if slope >= least), 1)
    smallest = [reading for reading in readings if reading.rows == series[0].rows]
    large = [reading for reading in readings if reading.rows >= series[-2].rows and reading not in smallest]
    widest = max(large, key=lambda reading: (reading.ranks, reading.rows))
    choices = _growing_choices(exponent, may_be_undivided=widest.amount >= least_undivided)
    fixed = _fixed_terms(smallest)
    for _ in range(2):  # The smallest sample's time has a little of the growing part, which the first round shows.
        growing = _growing_terms(large, fixed, choices)
        rest = np.array([reading.amount for reading in smallest]) - _values(growing, smallest)
        fixed = _fixed_terms([each._replace(amount=max(0.0, left)) for each, left in zip(smallest, rest, strict=True)])
    return TimedLaw(growing + fixed, exponent, sum(slopes) / len(slopes))


def _slopes(series: list[Reading]) -> list[float]:
    """Return the powers of the rows with which the time grew beyond the smallest sample's, in the last two steps.

    The step before the last is left out if it began within the noise.
    """
    quickest = min(series[:-2] or series[:1], key=lambda reading: reading.amount)  # The very first may be a cold run.
    smallest, *larger = series[series.index(quickest) :]
    if len(larger) < 2:
        return [1.0]
    least_growth = max(_LEAST_GROWTH * smallest.amount, _NOISE_SECONDS)

    def slope(lower: Reading, upper: Reading) -> float:
        lower_growth, upper_growth = (max(each.amount - smallest.amount, least_growth / 2) for each in (lower, upper))
        return math.log(upper_growth / lower_growth) / math.log(upper.rows / lower.rows)

    slopes = [slope(larger[-2], larger[-1])]
    if len(larger) > 2 and larger[-3].amount - smallest.amount >= least_growth:
        slopes.append(slope(larger[-3], larger[-2]))
    return slopes


def _fall_with_ranks(readings: Sequence[Reading]) -> float:
    """Return the power of the ranks with which the largest sample's time fell, or 0 if those span too little."""
    most_rows = max(reading.rows for reading in readings)
    largest = sorted(reading for reading in readings if reading.rows == most_rows)
    span = largest[-1].ranks / largest[0].ranks
    if span < _LEAST_SPAN or largest[-1].amount < _NOISE_SECONDS:
        return 0.0
    return math.log(max(largest[0].amount / largest[-1].amount, 1)) / math.log(span)


def _growing_terms(readings: Sequence[Reading], fixed: Terms, choices: Choices) -> Terms:
    """Return the terms that grow. Their level is mostly that of the longest times, which no cache has shortened."""
    known = _values(fixed, readings)
    terms = _best_terms(readings, known, choices)
    fitted = _values(terms, readings)
    growth = np.array([reading.amount for reading in readings]) - known
    if not fitted.any():
        return []
    # A smaller shard that is much slower for its size than the largest has been disturbed.
    largest = fitted.argmax()
    growth = np.minimum(growth, _MOST_DISTURBED * fitted * growth[largest] / fitted[largest])
    scale = float(fitted @ growth / (fitted @ fitted))
    return [(scale * seconds, factor) for seconds, factor in terms if scale > 0]


def _growing_choices(exponent: int, may_be_undivided: bool) -> Choices:
    """Return the formulas that a growing time may have."""
    size = n**exponent
    divided = [size / p**divisions for divisions in range(1, exponent + 1)]
    choices = [(0.0, [term]) for term in divided]
    choices += [(_UNLIKELY, [term]) for term in (size * _ALONE, *(term * _TOGETHER for term in divided))]
    if may_be_undivided:
        choices += [(0.0, [size]), (_UNLIKELY, [size * _TOGETHER]), (2 * _UNLIKELY, [size / power(p, sympy.S.Half)])]
        choices += [(_UNLIKELY, [term, size]) for term in divided]
    return choices


def _fixed_terms(readings: Sequence[Reading]) -> Terms:
    """Return the terms of a time that does not depend on the rows."""
    one = sympy.Integer(1)
    choices = [(0.0, [one]), *((2 * _UNLIKELY, [factor, one]) for factor in (1 / p, p, _ALONE))]
    return _best_terms(readings, np.zeros(len(readings)), choices)


def _best_terms(readings: Sequence[Reading], known: NDArray[np.float64], choices: Choices) -> Terms:
    """Return the choice of terms that best explains what the readings have beyond the `known` seconds."""
    seconds = np.array([reading.amount for reading in readings])
    weights = 1 / np.sqrt(seconds + _NOISE_SECONDS)
    fits = []
    for penalty, factors in choices:
        columns = np.array([_values([(1.0, factor)], readings) for factor in factors]).T
        scales = columns.max(axis=0).clip(1e-12)
        coefficients, _ = nnls(columns / scales * weights[:, None], (seconds - known) * weights)
        coefficients /= scales
        fitted = known + columns @ coefficients
        error = np.abs(np.log((fitted + 2 * _NOISE_SECONDS) / (seconds + 2 * _NOISE_SECONDS))).mean()
        terms = [(float(number), factor) for number, factor in zip(coefficients, factors, strict=True) if number > 0]
        fits.append((round(error + penalty, 3), terms))
    return min(fits, key=lambda fit: fit[0])[1]


def _values(terms: Terms, readings: Sequence[Reading]) -> NDArray[np.float64]:
    values = np.zeros(len(readings))
    for seconds, factor in terms:
        values += [seconds * float(evaluate(factor, {"n": each.rows, "p": each.ranks})) for each in readings]
    return values
