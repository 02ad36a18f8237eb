"""The rates of kernels that no calibration has timed: as dry runs show them, or as a sketch gives them."""

from collections.abc import Iterable
from dataclasses import replace

from costmodel.fit import fit_kernel
from costmodel.profile import KernelRate
from costmodel.sketch.file import Sketch
from costmodel.sketching.observing import ObservedRun
from costmodel.trace import TIMED, KernelTotals

TIMED_RATE = KernelRate(TIMED, "cpu", 1, 1, 0.0, {TIMED: 1.0})
"""A second of a sketch's timed work takes a second on any machine."""


def timed_rates(runs: Iterable[ObservedRun]) -> list[KernelRate]:
    """Fit each kernel's rates to its calls on the fewest ranks. They are exact for the longest of those."""
    samples: dict[str, dict[int, list[KernelTotals]]] = {}
    for run in runs:
        for by_rank in run.trace.by_label().values():
            for totals in by_rank:
                for kernel, work in totals.kernels.items():
                    samples.setdefault(kernel, {}).setdefault(run.ranks, []).append(work)

    rates = []
    for kernel, by_ranks in samples.items():
        rate = fit_kernel(kernel, by_ranks[min(by_ranks)])
        longest = max(by_ranks[min(by_ranks)], key=lambda work: work.seconds)
        in_calls = rate.per_call * longest.calls
        in_units = rate.seconds(longest.units, 0)
        if in_units > in_calls and longest.seconds > in_calls:  # A small sample is quick only because a cache holds it.
            rate = replace(rate.scaled((longest.seconds - in_calls) / in_units), per_call=rate.per_call)
        rates.append(rate)
    return rates


def sketch_rates(sketch: Sketch) -> list[KernelRate]:
    """Return the rates that a sketch brings with it."""
    rates = [TIMED_RATE] if any(strategy.has_timed_work for strategy in sketch.strategies.values()) else []
    for kernel, seconds in sketch.rates.items():
        per_unit = {unit: rate for unit, rate in seconds.items() if unit != "calls"}
        rates.append(KernelRate(kernel, "cpu", 1, 1, seconds.get("calls", 0.0), per_unit))
    return rates
