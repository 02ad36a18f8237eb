"""Scale the traces of a light trial to the work of the pilot's sample run. `dry_runs` explains the two.

Each unit of each kernel has one ratio, which is found on one rank and then applied on any number.
"""

import copy
import math
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np

from costmodel.inference import DryRun
from costmodel.trace import ALGORITHM, KernelTotals, LabelTotals, Trace

_PLANNING_LABEL = "weigh 2"
"""The bands of pairs are planned once, by kernels that each band then calls again. So this label is scaled apart."""
_CALLS = "calls"
_BYTES = "bytes"
_SCALED_LIKE = {
    ("copy_for_ranks", "scanned"): ("pack_rows", "cells"),
    ("copy_for_ranks", "cells"): ("pack_rows", "cells"),
    ("list_pairs", "pairs"): ("list_pairs", "cells"),
    ("sum_pairs", "pairs"): ("list_pairs", "cells"),
    ("redistribute", _BYTES): ("unpack_rows", "cells"),
    ("route", _BYTES): ("list_pairs", "cells"),
    ("share", _BYTES): ("join_pieces", "itemsets"),
    ("gather", _BYTES): ("split_itemsets", "rules"),
}
"""One rank alone copies no rows, sends no bytes, and lists only the pairs that are frequent. On more ranks, each of
these amounts is scaled like another. The bytes are named by their label's first word."""

_MULTIPLIED_BY = {"a": ("a", "A"), "r": ("r",)}
"""A trial with twice the bands stands for twice the sample's bands and batches. The same holds for rounds."""

_Amounts = Counter[tuple[str, str]]
"""A number for each kernel and unit, where the calls count as a unit."""
_Ratios = Mapping[tuple[str, str], float]


class TraceScaling:
    """It scales the light trial's runs to the sample run, given its runs on one rank, `once` and `twice` over."""

    def __init__(self, sample_run: DryRun, once: DryRun, twice: DryRun) -> None:
        self._sample_run = sample_run
        self._once = once
        self._sample_supersteps = _supersteps(sample_run.trace)
        self._light_supersteps = _supersteps(once.trace)
        more_rows = _ratio_of("n", sample_run, once) - 1

        def ratios_for(is_planning: bool) -> _Ratios:
            in_sample, in_once, in_twice = (_amounts(run.trace, is_planning) for run in (sample_run, once, twice))
            ratios = {}
            for key, amount in (+in_once).items():
                for_sample_rows = amount + more_rows * max(0, in_twice[key] - amount)
                ratios[key] = in_sample[key] / for_sample_rows
            return ratios

        self._ratios = ratios_for(is_planning=False)
        self._planning_ratios = ratios_for(is_planning=True)
        self._unseen_exchanges = [
            LabelTotals(ALGORITHM, label, totals.collective, totals.supersteps)
            for label, (totals,) in sample_run.trace.by_label().items()
            if totals.supersteps and label not in self._light_supersteps
        ]
        seen = _amounts(once.trace)
        self._unseen = {key: amount for key, amount in _amounts(sample_run.trace).items() if amount and not seen[key]}

    def of(self, run: DryRun) -> DryRun:
        """Return a run as it would be with the sample's itemsets. It keeps its own rows and its heaviest class."""
        counts = {**self._sample_run.counts, "n": run.counts["n"], "x": run.counts.get("x", 0)}
        for cause, symbols in _MULTIPLIED_BY.items():
            if self._once.counts.get(cause):
                factor = _ratio_of(cause, run, self._once)
                counts |= {symbol: np.multiply(counts[symbol], factor).tolist() for symbol in symbols}

        ratios = dict(self._ratios)
        if run.ranks > 1:
            ratios |= {amount: self._ratios.get(other, 1) for amount, other in _SCALED_LIKE.items()}
        ranks = []
        for rank in run.trace.ranks:
            labels = [self._scaled(totals, ratios) for totals in rank.labels]
            self._add_unseen(labels, _ratio_of("n", run, self._sample_run) / run.ranks)
            traced = {totals.label for totals in labels}
            labels += [totals for totals in self._unseen_exchanges if totals.label not in traced]
            ranks.append(replace(rank, labels=labels))
        return DryRun(replace(run.trace, ranks=ranks), counts, run.cut_arrays)

    def _scaled(self, totals: LabelTotals, ratios: _Ratios) -> LabelTotals:
        if totals.label == "weigh":  # The strategy's `cost` adds this work itself.
            return replace(totals, kernels={})
        if totals.label == _PLANNING_LABEL:
            ratios = self._planning_ratios
        kernels = {}
        for kernel, work in totals.kernels.items():
            units = {unit: amount * ratios.get((kernel, unit), 1) for unit, amount in work.units.items()}
            kernels[kernel] = KernelTotals(math.ceil(work.calls * ratios.get((kernel, _CALLS), 1)), 0.0, units)
        h_bytes = round(totals.h_bytes * ratios.get((totals.label.split()[0], _BYTES), 1))
        more_supersteps = self._sample_supersteps.get(totals.label, 1) / self._light_supersteps.get(totals.label, 1)
        supersteps = math.ceil(totals.supersteps * more_supersteps)
        return replace(totals, kernels=kernels, supersteps=supersteps, h_bytes=h_bytes)

    def _add_unseen(self, labels: Sequence[LabelTotals], fraction: float) -> None:
        """Add to a rank's last label its `fraction` of the sample run's work that the light trial has none of."""
        last = [totals for totals in labels if totals.phase == ALGORITHM][-1]
        for (kernel, unit), amount in self._unseen.items():
            work = last.kernels.setdefault(kernel, KernelTotals(calls=1))
            if unit != _CALLS:
                work.units[unit] = fraction * amount


def continued(smaller: Trace, larger: Trace, n_steps: float) -> Trace:
    """Return a trace on one rank whose work has grown so many more times as it did from the smaller to the larger."""
    in_smaller = _amounts(smaller) + _amounts(smaller, is_planning=True)
    in_larger = _amounts(larger) + _amounts(larger, is_planning=True)
    trace = copy.deepcopy(larger)
    for totals in trace.ranks[0].labels:
        for kernel, work in totals.kernels.items():
            for unit in work.units:
                if in_smaller[kernel, unit]:
                    work.units[unit] *= max(1, in_larger[kernel, unit] / in_smaller[kernel, unit]) ** n_steps
    return trace


def _ratio_of(symbol: str, run: DryRun, other: DryRun) -> float:
    """Return the ratio of a symbol's values in two runs."""
    return float(np.divide(run.counts[symbol], other.counts[symbol]))


def _amounts(trace: Trace, is_planning: bool = False) -> _Amounts:
    """Return the work of a run on one rank: that of planning the bands, or else all other."""
    amounts: _Amounts = Counter()
    for label, (totals,) in trace.by_label().items():
        if (label == _PLANNING_LABEL) != is_planning:
            continue
        for kernel, work in totals.kernels.items():
            amounts.update({(kernel, unit): amount for unit, amount in (work.units | {_CALLS: work.calls}).items()})
    return amounts


def _supersteps(trace: Trace) -> dict[str, int]:
    return {label: totals.supersteps for label, (totals,) in trace.by_label().items() if totals.supersteps}
