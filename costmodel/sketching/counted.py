"""Fit formulas in the rows n and the ranks p to what dry runs have counted, with no hint from the program's author."""

import math
from collections.abc import Sequence
from itertools import combinations, cycle, islice, pairwise
from typing import NamedTuple

import numpy as np
import sympy
from scipy.optimize import nnls

from costmodel.expressions import Expr, evaluate, log2, p, power, s
from costmodel.inference import DryRun, Hints, RankRange, inferred_program, n
from costmodel.laws import LawFitter, Observations, Values, rounded
from costmodel.profile import KernelRate, Profile
from costmodel.program import Work
from costmodel.sketching.observing import LabelRun, Reading
from costmodel.trace import RankTrace, Trace
from costmodel.traced import TracedLabel

_ROOT_OF_P = power(p, sympy.S.Half)
_SIZES_FROM = ((1.05, n * log2(n)), (1.25, n**2), (1.25, n * power(n, sympy.S.Half)), (2.25, n**3))
"""A size is a candidate only for an amount that grew with at least this power of the rows. Else noise could pick it."""

_LIKELY_SUPERSTEPS = (1, p - 1, p, sympy.ceiling(log2(p)), sympy.Min(1, p - 1), sympy.Max(0, 2 - p), 1 / p)
_OF_SUPERSTEPS = (*_LIKELY_SUPERSTEPS, sympy.ceiling(log2(p)) + 1, _ROOT_OF_P, _ROOT_OF_P - 1)
_UNLIKELY = 0.04
"""Supersteps change with the rows or with the ranks only if that lowers the mean relative error by so much."""
_WEIGHT_OF_GROWTH = 4
"""Iterations to convergence vary by chance, so a law by which they grow must fit so many times better than none."""
_OF_ARRAYS = (1, 1 / p, 1 / p**2, 1 / _ROOT_OF_P, p)

_NOISE_BYTES = 2**18
_BLOCK_SIZES = 32
_TERM_PENALTY = 0.04
"""A further term of the memory must lower the largest relative error by so much."""
_LEAST_SQUARED_GROWTH = 1.1


class SuperstepLaw(NamedTuple):
    """The number of a label's supersteps. `spread` is the relative deviation of the dry runs from it."""

    formula: Expr
    spread: float


def superstep_law(readings: Sequence[Reading]) -> SuperstepLaw:
    """Return the one term that is nearest to the readings. Its number comes from the largest sample that has any.

    >>> superstep_law([Reading(rows, ranks, 5 * (ranks - 1)) for rows in (100, 400) for ranks in (1, 2, 4)])
    SuperstepLaw(formula=5*p - 5, spread=0.0)
    """
    counted = np.array([reading.amount for reading in readings])
    most_rows = max(reading.rows for reading in readings if reading.amount)
    is_largest = np.array([reading.rows == most_rows for reading in readings])
    fits = []
    for size in (1, n, log2(n)):
        for factor in _OF_SUPERSTEPS:
            values = _values(size * factor, readings)
            is_used = is_largest & (values > 0) & (counted > 0)
            if not is_used.any():
                continue
            number = counted[is_used].sum() / values[is_used].sum()
            if size == 1 and factor != 1 / p:
                number = max(1, round(number))
            errors = np.log((np.ceil((number * values).round(6)) + 0.5) / (counted + 0.5))
            penalty = _UNLIKELY * ((size != 1) + (factor != 1))
            law = SuperstepLaw(rounded(number) * size * factor, float(np.sqrt(np.square(errors).mean())))
            weight = 1 if size == 1 else _WEIGHT_OF_GROWTH
            fits.append((round(weight * np.abs(errors).mean() + penalty, 6), law))
    return min(fits, key=lambda fit: fit[0])[1]


def group_law(readings: Sequence[Reading]) -> Expr:
    """Return the number of ranks in a group: all, a part of them, their square root, or a fixed number.

    >>> group_law([Reading(100, ranks, max(1, ranks // 2)) for ranks in (1, 2, 4, 16)])
    p/2
    """
    widest = max(readings, key=lambda reading: reading.ranks)
    members = int(widest.amount)

    def distance(formula: Expr) -> float:
        values = [min(each.ranks, max(1, math.floor(evaluate(formula, {"p": each.ranks})))) for each in readings]
        return sum(abs(math.log(value / each.amount)) for value, each in zip(values, readings, strict=True))

    fixed = sympy.Integer(members)
    others = (p - (widest.ranks - members), p * sympy.Rational(members, widest.ranks), _ROOT_OF_P)
    return min((p, fixed, *others) if members == 1 else (p, *others, fixed), key=distance)


def array_law(readings: Sequence[Reading]) -> Expr:
    """Return the size of an exchange's array."""
    if len({reading.amount for reading in readings}) == 1:
        return rounded(readings[0].amount)
    most_rows_first = sorted({reading.rows for reading in readings}, reverse=True)
    trials = [most_rows_first.index(reading.rows) for reading in readings]
    fitter = LawFitter(Observations(list(map(_counts_of, readings)), trials), _sizes_for(_growth(readings)))
    return fitter.fit([reading.amount for reading in readings], _OF_ARRAYS)


def memory_law(readings: Sequence[Reading]) -> Expr:
    """Return a rank's peak bytes, as a constant, a part of the rows, and up to two further terms.

    A library's buffers and Python's own objects add a little to each reading. So a term is taken only if it is clearly
    needed, since one that does not divide among the ranks would outweigh all others on many of them.

    >>> memory_law([Reading(rows, p, 80 * rows / p + 8 * rows) for rows in (100, 10**5, 10**6) for p in (1, 4, 16)])
    8*n + 80*n/p
    """
    candidates = [n, sympy.Min(1, p - 1) * n / p, n / _ROOT_OF_P, p]
    if _growth(readings) >= _LEAST_SQUARED_GROWTH:
        candidates += [n**2 / p**2, n**2 / p, n**2]
    # Two readings must lie past a block's size to show how the rest grows. Else it is taken to grow on, which is safe.
    most_rows = max(reading.rows for reading in readings)
    in_blocks = [sympy.Min(n / p, most_rows * part // (2 * _BLOCK_SIZES)) for part in range(1, _BLOCK_SIZES + 1)]
    extras = [terms for size in range(3) for terms in combinations(candidates, size)]
    extras += [(block, *terms) for block in in_blocks for terms in extras if len(terms) < 2]

    peaks = np.array([reading.amount for reading in readings])
    scales = peaks + _NOISE_BYTES
    always = (sympy.Integer(1), n / p)
    columns = {term: _values(term, readings) / scales for term in (*always, *candidates, *in_blocks)}
    fits = []
    for extra in extras:
        design = np.array([columns[term] for term in (*always, *extra)]).T
        norms = design.max(axis=0).clip(1e-12)
        numbers, _ = nnls(design / norms, peaks / scales)
        error = np.abs(design / norms @ numbers - peaks / scales).max()
        fits.append((round(error + _TERM_PENALTY * len(extra), 4), extra, numbers / norms))
    _, extra, (constant, *numbers) = min(fits, key=lambda fit: fit[0])
    growing = [rounded(number) * term for number, term in zip(numbers, (n / p, *extra), strict=True)]
    return sympy.Add(round(constant), *growing)


def is_undivided(formula: Expr) -> bool:
    """Return whether a rank's amount still grows with the rows if the ranks grow in step with them.

    >>> is_undivided(80 * n / p + 5), is_undivided(80 * n / p + n / 8)
    (False, True)
    """
    growing = sympy.Add(*(term for term in sympy.Add.make_args(formula) if term.has(n)))
    smaller, larger = (evaluate(growing, {"n": 1000 * ranks, "p": ranks}) for ranks in (2, 4))
    return larger > smaller


def kernel_laws(runs: Sequence[LabelRun], rates: list[KernelRate]) -> tuple[list[Work], Expr]:
    """Return a label's work in kernels, and the factor by which the busiest rank's exceeds that."""
    amounts: dict[tuple[str, str], list[Reading]] = {}
    trials: dict[int, list[DryRun]] = {}
    for run in runs:
        # Ranks outside the label's group would count as idle ones. So the members stand in for them.
        by_rank = list(islice(cycle(run.work.values()), run.run.ranks))
        trace = Trace(0, 0, [RankTrace(rank, "", "cpu", 1, [totals], 1, []) for rank, totals in enumerate(by_rank)])
        trials.setdefault(run.run.rows, []).append(DryRun(trace, {"n": run.run.rows}))
        for kernel, unit in {
            (name, unit) for each in by_rank for name in each.kernels for unit in each.kernels[name].units
        }:
            amounts.setdefault((kernel, unit), []).append(run.reading(sum(trace.work(kernel, unit))))
    if not any(totals.kernels for run in runs for totals in run.work.values()):
        return [], sympy.Integer(1)

    hints = Hints(sizes=_sizes_for(max(map(_growth, amounts.values()), default=0.0)))
    profile = Profile("", "", 1, 1, "", "", loads=[], exchanges=[], kernels=rates)
    program = inferred_program([RankRange(1, list(trials.values()))], hints, profile)
    steps = [step for _, step in program.walk() if isinstance(step, TracedLabel)]
    work = [_in_ranks(work) for step in steps for work in step.work]
    return work, sympy.sympify(steps[0].imbalance if steps else 1).subs(s, 1 / p)


def _in_ranks(work: Work) -> Work:
    """Return the same work for even shards, since a sketch has no symbol for a shard's fraction."""
    units = {unit: amount.subs(s, 1 / p) for unit, amount in work.units.items()}
    return Work(work.kernel, **units).called(work.calls.subs(s, 1 / p))


def _values(formula: Expr, readings: Sequence[Reading]) -> Values:
    return np.array([float(evaluate(formula, _counts_of(reading))) for reading in readings])


def _counts_of(reading: Reading) -> dict[str, float]:
    return {"n": reading.rows, "p": reading.ranks}


def _growth(readings: Sequence[Reading]) -> float:
    """Return the power of the rows with which an amount grew between the two largest samples, on the fewest ranks."""
    in_order = sorted((each for each in readings if each.amount > 0), key=lambda each: (each.ranks, -each.rows))
    for larger, smaller in pairwise(in_order):
        if larger.ranks == smaller.ranks:
            return math.log(larger.amount / smaller.amount) / math.log(larger.rows / smaller.rows)
    return 1.0


def _sizes_for(growth: float) -> list[Expr]:
    return [n, *(size for least_growth, size in _SIZES_FROM if growth >= least_growth)]
