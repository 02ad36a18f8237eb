"""Compare a prediction with a run of its job, and find the cause of any error.

A prediction puts *counts*, which a pilot estimates from a sample, and a machine's *rates* into a formula. A run records
its true counts. So evaluating the formula again with those shows how much of the error is due to the pilot.
"""

from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import NamedTuple

from costmodel.expressions import Counts, MissingCountError
from costmodel.files import FormatError, PathLike
from costmodel.inference import states_exchange
from costmodel.measuring import StepTimes, measured_times, total
from costmodel.prediction_record import Estimate, PredictionRecord
from costmodel.profile import Profile
from costmodel.program import ANY_RANK, Program
from costmodel.program_json import from_json
from costmodel.records import RunRecord, StoredCounts, load_run
from costmodel.timing import planned_classes, predicted_times, true_classes
from costmodel.trace import ALGORITHM, KernelTotals, RankTrace, Trace
from costmodel.words import duration, number

MISS = 0.1
"""A prediction whose relative error is larger than this has missed, and a cause is named."""
_MISCOUNT_FACTOR = 2
"""A formula miscounts a kernel's work if it is further than this factor from what every rank did."""


class Miscount(NamedTuple):
    """A `unit` of a `kernel`, with its amount by the formula and as traced on the busiest rank."""

    kernel: str
    unit: str
    by_formula: float
    traced: float

    def __str__(self) -> str:
        amounts = f"{number(self.by_formula)} {self.unit}, where the busiest rank did {number(self.traced)}"
        return f"the formula gives the kernel {self.kernel!r} {amounts}"


@dataclass
class ComparedRun:
    """A run beside its estimate. All errors are fractions of the algorithm's measured time.

    Attributes
    ----------
    name
        The run's folder.
    predicted, with_true_counts, measured
        The times of each label: by the formula with the pilot's counts, by the formula with the run's, and as traced.
    miscounts
        The work that the formula itself gets wrong. The time of that work is part of the error of the rates.
    """

    name: str
    run: RunRecord
    trace: Trace
    estimate: Estimate
    predicted: dict[str, StepTimes]
    with_true_counts: dict[str, StepTimes]
    measured: dict[str, StepTimes]
    miscounts: list[Miscount]
    mismatches: list[str]

    @property
    def error(self) -> float:
        """The error of the algorithm's predicted time. It is the sum of `count_error` and `rate_error`."""
        return self.estimate.seconds.algorithm / self.run.seconds.algorithm - 1

    @property
    def rate_error(self) -> float:
        """The error that remains when the formula is given the true counts."""
        return total(self.with_true_counts).seconds / self.run.seconds.algorithm - 1

    @property
    def count_error(self) -> float:
        """The error that the true counts remove."""
        return self.error - self.rate_error

    @property
    def causes(self) -> dict[str, float]:
        """The error in four parts that add up to it.

        They are the errors in the pilot's counts, in the rates of the average rank's work, in the time that this rank
        waits for the slowest, and in the time of the exchanges.
        """
        by_formula = total(self.with_true_counts)
        measured = total(self.measured)
        seconds = self.run.seconds.algorithm
        network = (by_formula.hg + by_formula.latency - measured.hg - measured.latency) / seconds

        waiting = 0.0
        if self.run.ranks > 1:
            all_totals = [totals for by_rank in self.trace.by_label().values() for totals in by_rank]
            mean_computing = sum(totals.computing for totals in all_totals) / self.run.ranks
            waiting = max(0.0, seconds - mean_computing - measured.hg - measured.latency)
        imbalance = (by_formula.waiting - waiting) / seconds

        rates = self.rate_error - network - imbalance
        return {"counts": self.count_error, "rates": rates, "imbalance": imbalance, "network": network}

    @property
    def cause(self) -> str | None:
        """The largest of the `causes` that has the error's sign, or None if the prediction did not miss."""
        if abs(self.error) <= MISS:
            return None
        causes = self.causes
        return max(causes, key=lambda name: causes[name] * self.error)

    @property
    def seconds(self) -> float:
        """The measured time of the phases that the estimate covers. A sketch has no start-up and no writing."""
        predicted = self.estimate.seconds
        measured = self.run.seconds
        if predicted.startup or predicted.write:
            return measured.total
        if predicted.read:
            return measured.algorithm + measured.read
        return measured.algorithm

    @property
    def interval_held(self) -> bool:
        """Whether the measured time is within the predicted interval."""
        low, high = self.estimate.interval
        return low <= self.seconds <= high

    @property
    def formula_is_exact(self) -> bool:
        """Whether the stated formula, with the true counts, gives exactly the traced supersteps and bytes."""
        return not self.mismatches

    def __str__(self) -> str:
        predicted = duration(self.estimate.seconds.algorithm)
        measured = duration(self.run.seconds.algorithm)
        causes = ", ".join(f"{name} {part:+.0%}" for name, part in self.causes.items())
        clauses = [
            f"algorithm predicted {predicted}, {self.run.how_timed} {measured} ({self.error:+.0%}: {causes})",
            f"total {duration(self.seconds)}, {'within' if self.interval_held else 'outside'} the interval",
        ]
        if self.cause == "rates" and self.miscounts:
            clauses.append(f"the error comes mostly from the work, and {self.miscounts[0]}")
        elif self.cause:
            clauses.append(f"the error comes mostly from the {self.cause}")
        if not self.formula_is_exact:
            clauses.append("the formula does not give the traced supersteps and bytes")
        return f"{self.name}: {self.run.title}: {'; '.join(clauses)}"


def compare_run(prediction: PredictionRecord, folder: PathLike) -> ComparedRun:
    """Read the run in a folder, and compare it with the prediction. Refuse a run that the prediction is not about."""
    folder = Path(folder)
    run, trace = load_run(folder, expected_counts=_expected_counts(prediction))
    estimate = _estimate_for(prediction, run, folder)
    fractions = run.counts.get("shares")
    if not (isinstance(fractions, list) and len(fractions) == len(trace.ranks) == run.ranks and run.seconds.algorithm):
        raise FormatError(f"{folder}: run.json and trace.json are not of one run; run the job again")

    program = from_json(prediction.formulas[run.strategy])
    profile = estimate.place(prediction.rates)
    predicted = predicted_times(program, estimate.counts, profile, planned_classes(profile, run.ranks, run.gpu_ranks))
    # A sketch may be compared with any job, so it keeps its own value for each parameter that the run does not count.
    true_counts = estimate.counts | run.counts if prediction.is_sketch else run.counts
    try:
        with_true_counts = predicted_times(program, true_counts, profile, true_classes(trace, fractions))
    except MissingCountError as error:
        cause = f"the run has no count for {error.symbol!r}, which the prediction's formula needs"
        raise FormatError(f"{folder / 'run.json'}: {cause}; predict and run the job with the same code") from None
    miscounts = []
    if not run.gpu_ranks:
        counts_of_largest = {**true_counts, "p": run.ranks, "s": max(fractions)}
        miscounts = _miscounts(program, counts_of_largest, trace, profile, MISS * run.seconds.algorithm)
    counts_on_ranks = {**true_counts, "p": run.ranks}
    if run.strategy in prediction.stated:
        wrong = mismatches(from_json(prediction.stated[run.strategy]), counts_on_ranks, trace, is_partial=True)
    else:
        by_formula = total(with_true_counts)
        is_exact = (by_formula.supersteps, by_formula.h_bytes) == (trace.supersteps, trace.h_bytes)
        wrong = [] if is_exact else mismatches(program, counts_on_ranks, trace)
    measured = measured_times(trace)
    return ComparedRun(str(folder), run, trace, estimate, predicted, with_true_counts, measured, miscounts, wrong)


def _miscounts(
    program: Program, counts: Counts, trace: Trace, profile: Profile, least_seconds: float
) -> list[Miscount]:
    """Return the units of work that a formula gets far wrong with the true counts, if that costs `least_seconds`."""
    by_formula: dict[str, KernelTotals] = {}
    for step in program.steps({**ANY_RANK, **counts}, lambda step: step.h_bytes):
        for kernel, units, calls in step.work:
            in_all_repeats = {unit: step.times * amount for unit, amount in units.items()}
            by_formula.setdefault(kernel, KernelTotals()).add(KernelTotals(step.times * calls, 0.0, in_all_repeats))

    by_rank = [_kernel_totals(rank) for rank in trace.ranks]
    found = []
    for kernel, totals in by_formula.items():
        seconds_for = partial(profile.kernel_seconds, kernel, ranks=len(trace.ranks), calls=totals.calls)
        traced_units = [kernels[kernel].units for kernels in by_rank if kernel in kernels]
        for unit, amount in totals.units.items():
            traced = [units[unit] for units in traced_units if unit in units]
            if not traced or min(traced) / _MISCOUNT_FACTOR <= amount <= max(traced) * _MISCOUNT_FACTOR:
                continue
            if abs(seconds_for({**totals.units, unit: max(traced)}) - seconds_for(totals.units)) > least_seconds:
                found.append(Miscount(kernel, unit, amount, max(traced)))
    return found


def _kernel_totals(rank: RankTrace) -> dict[str, KernelTotals]:
    """Return what a rank did in each kernel during the algorithm."""
    kernels: dict[str, KernelTotals] = {}
    for label_totals in rank.labels:
        if label_totals.phase == ALGORITHM:
            for kernel, totals in label_totals.kernels.items():
                kernels.setdefault(kernel, KernelTotals()).add(totals)
    return kernels


def _expected_counts(prediction: PredictionRecord) -> StoredCounts | None:
    """Return a value for every symbol that the pilot estimated, under any strategy. A sketch has no pilot."""
    if prediction.is_sketch:
        return None
    return {name: value for estimate in prediction.predictions for name, value in estimate.counts.items()}


def _estimate_for(prediction: PredictionRecord, run: RunRecord, folder: Path) -> Estimate:
    if run.result.get("partial"):
        raise FormatError(f"{folder}: the run stopped early, so its times say nothing of the prediction; leave it out")
    if run.provenance.get("resumed"):
        raise FormatError(f"{folder}: the run was resumed, and has timed only its last part; leave it out")
    if not prediction.is_about(run.algorithm, run.options, run.data):
        cause = f"the run ({run.job}) and the prediction ({prediction.job}) differ"
        raise FormatError(f"{folder}: {cause}; predict this job")
    estimate = prediction.find(run.configuration)
    if estimate is None or run.strategy not in prediction.formulas:
        remedy = "give predict that --strategy, --ranks, --threads and device"
        raise FormatError(f"{folder}: {run.configuration} was not predicted; {remedy}")
    return estimate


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
