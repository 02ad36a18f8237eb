"""Infer a strategy's program from the traces of its dry runs.

A *dry run* is a run of the real strategy on a sample, on a few simulated ranks. For each label, the traces give the
kernels with their units, the imbalance between the ranks, and the supersteps with their bytes. `laws` fits a formula to
each of those amounts. What the strategy's author has stated by hand is kept, and is not inferred.
"""

import functools
import math
import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import sympy
from scipy.optimize import nnls

from costmodel import collectives, program
from costmodel.collectives import DOUBLING_STEPS, Exchange
from costmodel.expressions import Counts, Expr, log2, p, power, s
from costmodel.laws import LawFitter, Observations, Values, rounded
from costmodel.profile import Profile
from costmodel.program import ANY_RANK, Program, Work
from costmodel.trace import KernelTotals, LabelTotals, Trace
from costmodel.traced import ByRanks, TracedLabel

n = sympy.Symbol("n")
CALLS = "calls"

_HALF = sympy.Rational(1, 2)
_OF_OTHERS = ((p - 1) / p**2, (p - 1) / p, p - 1)
_OF_WORK = (1, 1 / p, *_OF_OTHERS, 1 / p**2, DOUBLING_STEPS, DOUBLING_STEPS / p, power(p, -_HALF), p)
_OF_SUPERSTEPS = (1, DOUBLING_STEPS, p - 1, p, 1 / p)
_OF_BYTES = (1, 1 / p, DOUBLING_STEPS, (p - 1) / p, p, power(p, -_HALF), DOUBLING_STEPS / p, p - 1)
"""The ways in which each kind of amount may change with the ranks, with the likeliest first."""

_IMBALANCES = (1 - 1 / p, log2(p), power(p * log2(p) / sympy.Max(1, n), _HALF))
"""An imbalance may level off, or grow with each doubling of the ranks, or be due to chance and fade with more rows."""
_LEAST_IMBALANCE = 0.01
_WEIGHT_OF_TREND = 6
"""A fraction is judged mostly by how it changes with the ranks, since an imbalance makes up for a constant ratio."""

_EXCHANGE_OF: dict[str, Callable[[Expr, int], Exchange]] = {
    "allreduce": collectives.allreduce,
    "reduce_scatter": collectives.reduce_scatter,
    "broadcast": collectives.broadcast,
    "prefix_sum": collectives.prefix_sum,
    "allgather": collectives.allgather,
    "shift": collectives.shift,
    "alltoall": lambda entries, item: collectives.alltoall(entries * (p - 1) / p, item),
    "sync": lambda entries, item: collectives.sync(entries * (p - 1) / p, item),
    "gather": lambda entries, item: collectives.gather(entries * (p - 1), item),
    "scatter": lambda entries, item: collectives.scatter(entries * (p - 1), item),
}
"""Each collective's exchange, by the entries that one rank has for it. A rank keeps a p-th of those in an alltoall."""
_MOST_BY_CHANCE = 0.2
"""A ragged h is the most of any rank. So much of it may be chance, which a term of its own would blow up."""
_MANY_ENTRIES = math.factorial(20)


@dataclass(frozen=True)
class DryRun:
    """The trace of a dry run, with the true `counts` of the strategy's symbols in it.

    `cut_arrays` has, for each label whose collective cuts an array among the ranks, the entries of all its arrays and
    the bytes of one entry. The trace's h does not tell them, as it is rounded up.
    """

    trace: Trace
    counts: Counts
    cut_arrays: Mapping[str, tuple[int, int]] = field(default_factory=dict)

    @property
    def ranks(self) -> int:
        return len(self.trace.ranks)


@dataclass(frozen=True)
class RankRange:
    """The dry runs that show what a strategy does on `first_ranks` or more, up to where the next range begins.

    Each of the `trials` is the runs of one sample with one set of options, on one or more numbers of ranks. The first
    trial is the most like the job. The others differ from it, so as to show which sizes each amount grows with.
    """

    first_ranks: int
    trials: Sequence[Sequence[DryRun]]


@dataclass(frozen=True)
class Hints:
    """What the author of a strategy says about its cost.

    Attributes
    ----------
    stated
        The supersteps and the work that are written by hand. Exchanges under their labels, and calls of their kernels,
        are not inferred.
    sizes
        The formulas to which an amount may be in proportion, such as n or I·n. None depends on the ranks.
    fractions
        The parts of a kernel's work that its busiest rank may have, such as ⌈a/p⌉/a. The first is an even part.
    sizes_by_label, sizes_by_unit, fraction_by_label
        They say what cheap dry runs cannot show. The sizes of a label, or else those of a unit, take the place of
        `sizes`. The unit "calls" stands for kernel calls and supersteps, and "h of LABEL" for a label's bytes. A
        label's own fraction is preferred to any other that fits no better.
    added
        Work that no dry run does, such as that of spilling. Unlike `stated` work, it adds to what is inferred.
    """

    stated: Program = field(default_factory=program.Sequence)
    sizes: Sequence[Expr] = (n,)
    fractions: Sequence[Expr] = (s,)
    sizes_by_label: Mapping[str, Sequence[Expr]] = field(default_factory=dict)
    sizes_by_unit: Mapping[str, Sequence[Expr]] = field(default_factory=dict)
    fraction_by_label: Mapping[str, Expr] = field(default_factory=dict)
    added: Program = field(default_factory=program.Sequence)

    def sizes_of(self, label: str, unit: str) -> tuple[Expr, ...]:
        """Return the sizes to which one unit under one label may be in proportion."""
        return tuple(self.sizes_by_label.get(label, self.sizes_by_unit.get(unit, self.sizes)))

    def fractions_of(self, label: str) -> tuple[Expr, ...]:
        """Return the fractions that the busiest rank may have under a label, with the likeliest first."""
        if label in self.fraction_by_label:
            return (self.fraction_by_label[label], *self.fractions)
        return tuple(self.fractions)


def inferred_program(ranges: Sequence[RankRange], hints: Hints, profile: Profile) -> Program:
    """Return the stated program together with all else that the dry runs did. `profile` weighs the kernels."""
    programs = []
    for rank_range in ranges:
        traced = _RangeFitter(rank_range, hints, profile).labels()
        programs.append((rank_range.first_ranks, program.Sequence(*traced, hints.stated, hints.added)))
    return ByRanks(*programs)


def states_exchange(stated: Program, label: str) -> bool:
    """Return whether a program has an exchange under this label. Its "count {k}" stands for "count 3" too."""
    for _, step in stated.walk():
        pattern = r"\d+".join(map(re.escape, re.split(r"\{\w+\}", step.label)))
        if step.exchange and re.fullmatch(pattern, label):
            return True
    return False


class _RangeFitter:
    """It fits the formulas of each label to the dry runs of one range of ranks."""

    def __init__(self, rank_range: RankRange, hints: Hints, profile: Profile) -> None:
        self._hints = hints
        self._profile = profile
        self._runs = [run for trial in rank_range.trials for run in trial]
        self._ranks = np.array([run.ranks for run in self._runs])
        self._by_label = [run.trace.by_label() for run in self._runs]
        trials = [number for number, trial in enumerate(rank_range.trials) for _ in trial]
        counts = [{**ANY_RANK, **run.counts, "p": run.ranks, "s": 1 / run.ranks} for run in self._runs]
        self._laws_with = functools.cache(functools.partial(LawFitter, Observations(counts, trials)))
        self._laws = self._laws_with(tuple(hints.sizes))
        self._is_anchor = self._laws.is_anchor
        self._is_widest = self._laws.is_widest
        self._stated_kernels = {work.kernel for _, step in hints.stated.walk() for work in step.work}

        # A run on one rank may take another path, so in a range of several it only adds to what the others show.
        self._is_inside = (self._ranks > 1) | (rank_range.first_ranks == 1)
        self._anchors = np.flatnonzero(self._is_anchor & self._is_inside).tolist()
        self._is_one_rank = self._ranks.max() == 1

    def labels(self) -> list[TracedLabel]:
        """Return the formulas of each label that the first trial has, in the order of their first use."""
        names = dict.fromkeys(label for number in self._anchors for label in self._by_label[number])
        fitted = [self._label(name) for name in names]
        return [label for label in fitted if label.work or label.exchange]

    def _label(self, name: str) -> TracedLabel:
        by_run = [labels.get(name, []) for labels in self._by_label]
        anchor_totals = [totals for number in self._anchors for totals in by_run[number]]
        kernels = {kernel: list(work.units) for totals in anchor_totals for kernel, work in totals.kernels.items()}

        work = []
        fitted_seconds = np.zeros(len(self._runs))
        seconds_by_rank = [np.zeros(len(by_rank)) for by_rank in by_run]
        for kernel, units in kernels.items():
            if kernel in self._stated_kernels:
                continue
            amounts = [_amounts(by_rank, kernel, units) for by_rank in by_run]
            seconds = [self._seconds(kernel, units, table) for table in amounts]
            fraction = self._fraction(seconds, self._hints.fractions_of(name))
            work.append(self._work(name, kernel, units, amounts, fraction))
            fitted_seconds += self._laws.values(fraction) * [of_run.sum() for of_run in seconds]
            seconds_by_rank = [so_far + more for so_far, more in zip(seconds_by_rank, seconds, strict=True)]
        imbalance = self._imbalance(np.array([of_run.max(initial=0) for of_run in seconds_by_rank]), fitted_seconds)

        supersteps = np.array([max((totals.supersteps for totals in by_rank), default=0) for by_rank in by_run], float)
        times = self._fit(name, CALLS, self._unless_absent(supersteps), (*_OF_SUPERSTEPS, *self._hints.fractions[1:]))
        collective = anchor_totals[0].collective
        if collective is None or states_exchange(self._hints.stated, name):
            return TracedLabel(name, work, None, times, imbalance)
        return TracedLabel(name, work, self._exchange(name, collective, by_run, times), times, imbalance)

    def _fit(self, label: str, unit: str, amounts: Values, factors: Sequence[Expr], least_part: float = 0.0) -> Expr:
        laws = self._laws_with(self._hints.sizes_of(label, unit))
        return laws.fit(amounts, [1] if self._is_one_rank else list(dict.fromkeys(factors)), least_part)

    def _unless_absent(self, amounts: Values) -> Values:
        """Return the amounts, with NaN for a run from outside the range that has none."""
        return np.where(self._is_inside | (amounts > 0), amounts, np.nan)

    def _seconds(self, kernel: str, units: list[str], table: Values) -> Values:
        """Return each rank's time in a kernel at the profile's rates, from its row of `_amounts`."""
        calls: Any = table[:, 0]
        seconds = self._profile.kernel_seconds(kernel, dict(zip(units, table[:, 1:].T, strict=True)), 1, calls)
        return np.where(calls > 0, seconds, 0.0)

    def _fraction(self, seconds_by_run: list[Values], fractions: Sequence[Expr]) -> Expr:
        """Return the formula that is nearest to the busiest rank's part of a kernel's time. It is 1 if one does all."""
        totals = np.array([seconds.sum() for seconds in seconds_by_run])
        is_used = self._is_widest & (totals > 0)
        if not is_used.any():
            is_used = self._is_anchor & (totals > 0)
        if not is_used.any():
            return fractions[0]
        busiest_parts = np.array([seconds.max(initial=0) for seconds in seconds_by_run])[is_used] / totals[is_used]

        def distance(fraction: Expr) -> float:
            log_ratios = np.log(self._laws.values(fraction)[is_used].clip(1e-9) / busiest_parts)
            return round(float(_WEIGHT_OF_TREND * log_ratios.std() + abs(log_ratios.mean())), 3)

        return min((*fractions, sympy.Integer(1)), key=distance)

    def _work(self, label: str, kernel: str, units: list[str], amounts: list[Values], fraction: Expr) -> Work:
        """Fit the `fraction` of all ranks' amounts. Unlike any one rank's amounts, their sums do not vary by chance."""
        totals = np.array([table.sum(axis=0) for table in amounts])
        is_known = self._is_inside | (totals[:, 0] > 0)
        parts = np.where(is_known, self._laws.values(fraction) * totals.T, np.nan)
        factors = (fraction, *_OF_WORK)
        calls, *formulas = (
            self._fit(label, unit, part, factors) for unit, part in zip((CALLS, *units), parts, strict=True)
        )
        return Work(kernel, **dict(zip(units, formulas, strict=True))).called(calls)

    def _imbalance(self, busiest_seconds: Values, fitted_seconds: Values) -> Expr:
        """Return the formula for the ratio of the busiest rank's time to the time of the fitted work."""
        is_used = (fitted_seconds > 0) & (self._ranks > 1)
        excess = busiest_seconds[is_used] / fitted_seconds[is_used] - 1
        is_anchor = self._is_anchor[is_used]
        if np.abs(excess[is_anchor]).max(initial=0) < _LEAST_IMBALANCE:
            return sympy.Integer(1)

        shapes = np.array([self._laws.values(shape)[is_used] for shape in _IMBALANCES]).T
        if excess[is_anchor].sum() < 0:  # Different ranks are the busiest in different kernels.
            relief = excess[is_anchor].sum() / shapes[is_anchor, 0].sum()
            return 1 + rounded(max(relief, -0.9)) * _IMBALANCES[0]
        weights = np.where(is_anchor, 1.0, 0.3) / (1 + excess)
        coefficients, _ = nnls(shapes * weights[:, None], excess * weights)
        return sympy.Add(1, *(rounded(number) * shape for number, shape in zip(coefficients, _IMBALANCES, strict=True)))

    def _exchange(self, label: str, collective: str, by_run: list[list[LabelTotals]], times: Expr) -> Exchange:
        """Return the label's mean exchange. The fit is to a rank's entries, from which the collective's h follows."""
        if collective not in _EXCHANGE_OF or self._is_one_rank or times == 0:
            return Exchange(collective, sympy.Integer(0))
        exchange_of = _EXCHANGE_OF[collective]
        _, item_bytes = self._runs[self._anchors[-1]].cut_arrays.get(label, (0, 1))

        h_per_entry = self._laws.values(exchange_of(_MANY_ENTRIES, item_bytes).h) / _MANY_ENTRIES
        entries = np.full(len(self._runs), np.nan)
        for number, run in enumerate(self._runs):
            if label in run.cut_arrays:
                entries[number], _ = run.cut_arrays[label]
            elif run.ranks > 1:
                entries[number] = max((totals.h_bytes for totals in by_run[number]), default=0) / h_per_entry[number]
        factors = (*_OF_BYTES, *self._hints.fractions[1:])
        is_ragged = label not in self._runs[self._anchors[-1]].cut_arrays
        all_entries = self._fit(label, f"h of {label}", entries, factors, _MOST_BY_CHANCE if is_ragged else 0.0)
        return exchange_of(all_entries / times, item_bytes)


def _amounts(by_rank: list[LabelTotals], kernel: str, units: list[str]) -> Values:
    """Return a row for each rank, with its calls of a kernel and then its amount of each unit."""
    table = np.zeros((len(by_rank), 1 + len(units)))
    for row, totals in zip(table, by_rank, strict=True):
        work = totals.kernels.get(kernel, KernelTotals())
        row[:] = work.calls, *(work.units.get(unit, 0) for unit in units)
    return table
