"""Hold a formula to a run's trace. Its supersteps and bytes must be exact, and its amounts of work close."""

from typing import NamedTuple

from costmodel.expressions import Counts
from costmodel.inference import states_exchange
from costmodel.measuring import measured_times
from costmodel.program import ANY_RANK, EvaluatedStep, Program
from costmodel.trace import READ, TIMED, KernelTotals, LabelTotals, Trace
from costmodel.words import number

WORK_TOLERANCE = 0.1
"""A stated amount of work may differ from the busiest rank's by this fraction of the larger of the two."""
UNCOUNTED_KERNELS = ("flops", "bytes", READ, TIMED)
"""A formula may state work under these names. They are no kernels of a program, so no trace counts them."""

_AMPLE_GPU_BYTES = 2**60


class Miscount(NamedTuple):
    """A `unit` of a `kernel`, with its amount by the formula and as traced on the busiest rank."""

    kernel: str
    unit: str
    by_formula: float
    traced: float

    def __str__(self) -> str:
        amounts = f"{number(self.by_formula)} {self.unit}, where the busiest rank did {number(self.traced)}"
        return f"the formula gives the kernel {self.kernel!r} {amounts}"


def mismatches(program: Program, counts: Counts, trace: Trace, is_partial: bool = False) -> list[str]:
    """Return a sentence for each label whose supersteps or bytes differ between a formula and a trace.

    If the formula `is_partial`, the labels that it does not state are passed over.
    """
    by_formula: dict[str, tuple[int, int]] = {}
    for step in program.steps({**ANY_RANK, **counts}, lambda step: step.h_bytes):
        if step.collective:
            supersteps, h_bytes = by_formula.get(step.label, (0, 0))
            by_formula[step.label] = (supersteps + step.times, h_bytes + step.times * step.h_bytes)
    traced = {
        label: (times.supersteps, times.h_bytes) for label, times in measured_times(trace).items() if times.supersteps
    }
    if is_partial:
        traced = {label: traffic for label, traffic in traced.items() if states_exchange(program, label)}

    def traffic_text(by_label: dict[str, tuple[int, int]], label: str) -> str:
        supersteps, h_bytes = by_label.get(label, (0, 0))
        return f"{supersteps:,} supersteps and {h_bytes:,} bytes"

    return [
        f"{label!r} has {traffic_text(by_formula, label)} by formula, and {traffic_text(traced, label)} as run"
        for label in by_formula | traced
        if by_formula.get(label) != traced.get(label)
    ]


def miscounts(program: Program, counts: Counts, trace: Trace, tolerance: float = WORK_TOLERANCE) -> list[Miscount]:
    """Return each amount of work that a formula states, and that is further than `tolerance` from the busiest rank's.

    Kernels and units that the formula does not name are passed over. `counts` may have each rank's fraction of the
    data as "shares", and a GPU's memory as "G". By default the fractions are even, and all data fits on a GPU.
    """
    works = [work for _, step in program.on(len(trace.ranks)).walk() for work in step.work]
    named = {(work.kernel, unit) for work in works for unit in work.units}
    found = []
    for device in dict.fromkeys(rank.device for rank in trace.ranks):
        stated = work_by_formula(program, counts, trace, device)
        traced = work_as_traced(trace, device)
        found += [each for each in differences(stated, traced, tolerance) if (each.kernel, each.unit) in named]
    return found


def differences(stated: dict[str, KernelTotals], traced: dict[str, KernelTotals], tolerance: float) -> list[Miscount]:
    """Return each unit whose two amounts differ by more than `tolerance`. What one side lacks counts as 0 there."""
    found = []
    for kernel in stated | traced:
        if kernel in UNCOUNTED_KERNELS:
            continue
        stated_units = stated.get(kernel, KernelTotals()).units
        traced_units = traced.get(kernel, KernelTotals()).units
        for unit in stated_units | traced_units:
            by_formula = stated_units.get(unit, 0)
            as_traced = traced_units.get(unit, 0)
            if abs(by_formula - as_traced) > tolerance * max(by_formula, as_traced):
                found.append(Miscount(kernel, unit, by_formula, as_traced))
    return found


def work_by_formula(program: Program, counts: Counts, trace: Trace, device: str) -> dict[str, KernelTotals]:
    """Return what a formula gives each kernel on the rank that has the most data, of a run's ranks with this device."""
    n_ranks = len(trace.ranks)
    shares = counts.get("shares")
    fractions = shares if isinstance(shares, list) else [1 / n_ranks] * n_ranks
    largest = max(fraction for rank, fraction in zip(trace.ranks, fractions, strict=True) if rank.device == device)
    of_rank = {"G": _AMPLE_GPU_BYTES, **counts, "p": n_ranks, "s": largest, "u": int(device == "gpu")}

    kernels: dict[str, KernelTotals] = {}
    for step in program.steps(of_rank, _all_units):
        for kernel, units, calls in step.work:
            amounts = {unit: step.times * step.imbalance * amount for unit, amount in units.items()}
            kernels.setdefault(kernel, KernelTotals()).add(KernelTotals(step.times * calls, 0.0, amounts))
    return kernels


def _all_units(step: EvaluatedStep) -> float:
    return sum(amount for work in step.work for amount in work.units.values())


def work_as_traced(trace: Trace, device: str) -> dict[str, KernelTotals]:
    """Return each kernel's work in the algorithm. Under each label, it is the most that a rank of this device did."""
    ranks = [rank for rank in trace.ranks if rank.device == device]
    kernels: dict[str, KernelTotals] = {}
    for by_rank in Trace(0, 0, ranks).by_label().values():
        for kernel, work in _most_of_each_kernel(by_rank).items():
            kernels.setdefault(kernel, KernelTotals()).add(work)
    return kernels


def _most_of_each_kernel(by_rank: list[LabelTotals]) -> dict[str, KernelTotals]:
    kernels: dict[str, KernelTotals] = {}
    for totals in by_rank:
        for kernel, work in totals.kernels.items():
            most = kernels.setdefault(kernel, KernelTotals())
            most.calls = max(most.calls, work.calls)
            most.seconds = max(most.seconds, work.seconds)
            for unit, amount in work.units.items():
                most.units[unit] = max(most.units.get(unit, 0), amount)
    return kernels
