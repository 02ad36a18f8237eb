"""Compare a prediction with a run of its job, and find the cause of any error.

A prediction puts *counts*, which a pilot estimates from a sample, and a machine's *rates* into a formula. A run records
its true counts, and its trace has the work that was really done. So the formula is evaluated again with the true
counts, and the trace is priced at the same rates. Each step removes one source of error.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path

from costmodel import blame, trace_checks
from costmodel.blame import TimesByLabel
from costmodel.expressions import Counts, MissingCountError
from costmodel.files import FormatError, PathLike
from costmodel.inference import states_exchange
from costmodel.measuring import measured_times, total
from costmodel.prediction_record import Estimate, PredictionRecord
from costmodel.profile import Profile
from costmodel.program import Program
from costmodel.program_json import from_json
from costmodel.records import RunRecord, load_run
from costmodel.timing import RankClass, planned_classes, predicted_times, true_classes
from costmodel.trace import KernelTotals, Trace
from costmodel.trace_checks import Miscount, mismatches
from costmodel.words import duration, size

MISS = 0.1
"""A prediction whose relative error is larger than this has missed, and a cause is named."""
CAUSES = ("counts", "formula", "rates", "imbalance", "network")
_WORTH_NAMING = 0.02
"""A miscounted unit is named only if the difference is worth this fraction of the algorithm's time."""


@dataclass
class ComparedRun:
    """A run beside its estimate. All errors of times are fractions of the algorithm's measured time.

    Attributes
    ----------
    name
        The run's folder.
    predicted, with_true_counts
        The times of each label by the formula, with the pilot's counts and with the run's. If the run has no count for
        one of the formula's symbols, the second is None, and `missing_count` names the symbol.
    priced, measured
        The times of each label as the trace's own amounts give them at the predicted rates, and as they were traced.
    miscounts
        The work that the formula gets wrong, with the costliest first. Without true counts, it has the pilot's.
    mismatches
        A sentence for each label whose stated supersteps or bytes are not the trace's, or None without true counts.
    unpriced_labels
        The labels with work that the formula has and no kernel counts. For that work, the formula is taken to be right.
    """

    name: str
    run: RunRecord
    trace: Trace
    estimate: Estimate
    predicted: TimesByLabel
    with_true_counts: TimesByLabel | None
    priced: TimesByLabel
    measured: TimesByLabel
    miscounts: list[Miscount]
    mismatches: list[str] | None
    missing_count: str | None
    unpriced_labels: list[str]

    @property
    def error(self) -> float:
        """The error of the algorithm's predicted time. It is the sum of `count_error` and `rate_error`."""
        return self.estimate.seconds.algorithm / self.run.seconds.algorithm - 1

    @property
    def rate_error(self) -> float | None:
        """The error that remains when the formula is given the true counts, if the run has those."""
        if self.with_true_counts is None:
            return None
        return total(self.with_true_counts).seconds / self.run.seconds.algorithm - 1

    @property
    def count_error(self) -> float | None:
        """The error that the true counts remove, if the run has those."""
        return None if self.rate_error is None else self.error - self.rate_error

    @property
    def causes(self) -> dict[str, float]:
        """The error in the parts that `CAUSES` names, which add up to it.

        They are the errors in the pilot's counts, in the formula's amounts of work and of bytes, in the rates of that
        work, in the time that ranks wait for the slowest, and in the time of the exchanges. Without true counts there
        is no part "counts", and that error is in the formula's.
        """
        seconds = self.run.seconds.algorithm
        of_priced = total(self.priced).seconds / seconds - 1
        network = blame.error_of_network(self.priced, self.measured) / seconds
        rates = of_priced - network  # One rank waits for no other.
        uneven_amounts = 0.0
        if self.run.ranks > 1:
            rates = blame.error_of_rates(self.priced, self.measured, self.trace) / seconds
            uneven_amounts = blame.imbalance_of_amounts(self.with_true_counts or self.predicted, self.priced) / seconds
        uneven_speeds = of_priced - rates - network

        causes = {} if self.count_error is None else {"counts": self.count_error}
        causes["formula"] = self.error - (self.count_error or 0.0) - of_priced - uneven_amounts
        return causes | {"rates": rates, "imbalance": uneven_amounts + uneven_speeds, "network": network}

    @property
    def cause(self) -> str | None:
        """The largest of the `causes` that has the error's sign, or None if the prediction did not miss."""
        if abs(self.error) <= MISS:
            return None
        causes = self.causes
        return max(causes, key=lambda name: causes[name] * self.error)

    @property
    def main_miscount(self) -> Miscount | None:
        """The costliest of the `miscounts` that errs in the same direction as the whole prediction."""
        alike = (each for each in self.miscounts if (each.by_formula - each.traced) * self.error > 0)
        return next(alike, None)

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
    def memory_error(self) -> float | None:
        """The error of a rank's predicted peak memory as a fraction of the measured, or None if there is no such pair.

        A sketch leaves out an idle rank's memory, and ranks that are threads have only their process's peak.
        """
        is_of_process = self.run.provenance.get("transport") == "threads" and self.run.ranks > 1
        is_sketched = not self.estimate.seconds.startup
        if is_of_process or is_sketched or not self.run.peak_memory_bytes:
            return None
        return self.estimate.peak_memory_bytes / self.run.peak_memory_bytes - 1

    @property
    def formula_is_exact(self) -> bool | None:
        """Whether the stated formula gives exactly the traced supersteps and bytes. It is None without true counts."""
        return None if self.mismatches is None else not self.mismatches

    def __str__(self) -> str:
        return "\n  ".join([f"{self.name}: {self.run.title}", *self._lines()])

    def _lines(self) -> Iterator[str]:
        how_timed = self.run.how_timed
        times = f"{duration(self.estimate.seconds.algorithm)}, {how_timed} {duration(self.run.seconds.algorithm)}"
        causes = ", ".join(f"{name} {part:+z.0%}" for name, part in self.causes.items())
        yield f"algorithm predicted {times} ({self.error:+z.0%}: {causes})"
        yield f"total {duration(self.seconds)}, {'within' if self.interval_held else 'outside'} the interval"
        if self.memory_error is not None:
            sizes = f"{size(self.estimate.peak_memory_bytes)}, {how_timed} {size(self.run.peak_memory_bytes)}"
            yield f"memory a rank predicted {sizes} ({self.memory_error:+z.0%})"
        if self.cause == "formula" and self.main_miscount:
            yield f"the error comes mostly from the formula: {self.main_miscount}"
        elif self.cause:
            yield f"the error comes mostly from the {self.cause}"
        yield from self.limits()
        if self.mismatches:
            yield f"the formula does not give the traced supersteps and bytes: {self.mismatches[0]}"

    def limits(self) -> Iterator[str]:
        """Yield a clause for each pair of causes that cannot be told apart in this run."""
        if self.missing_count:
            lack = f"the run has no count for {self.missing_count!r}, so true counts are not available"
            yield f"{lack}, and the formula's part of the error includes the pilot's"
        if self.unpriced_labels and self.cause == "rates":
            label = max(self.unpriced_labels, key=lambda label: self.priced[label].w)
            lack = f"{label!r} has work that no kernel counts"
            yield f"{lack}, so the rates' part of the error includes the formula's for it"


def compare_run(prediction: PredictionRecord, folder: PathLike) -> ComparedRun:
    """Read the run in a folder, and compare it with the prediction. Refuse a run that the prediction is not about."""
    folder = Path(folder)
    run, trace = load_run(folder)
    if run.is_only_trace:
        run = replace(run, strategy=_strategy_of(prediction, trace, folder))
    estimate = _estimate_for(prediction, run, folder)
    profile = estimate.place(prediction.rates)
    planned = planned_classes(profile, run.ranks, run.gpu_ranks)
    best_classes = _true_classes(run, trace, folder) or planned
    program = from_json(prediction.formulas[run.strategy])
    predicted = predicted_times(program, estimate.counts, profile, planned)

    # A sketch may be compared with any job, so it keeps its own value for each parameter that the run does not count.
    true_counts = estimate.counts | run.counts if prediction.is_sketch else run.counts
    best_counts = true_counts
    with_true_counts = None
    missing_count = None
    try:
        with_true_counts = predicted_times(program, true_counts, profile, best_classes)
    except MissingCountError as error:
        best_counts = estimate.counts
        best_classes = planned
        missing_count = error.symbol

    priced, unpriced_labels = blame.priced_beside(program, best_counts, best_classes, trace, profile)
    return ComparedRun(
        str(folder),
        run,
        trace,
        estimate,
        estimate.with_first_touch(predicted),
        None if with_true_counts is None else estimate.with_first_touch(with_true_counts),
        estimate.with_first_touch(priced),
        measured_times(trace),
        _costly_miscounts(program, best_counts, trace, profile, _WORTH_NAMING * run.seconds.algorithm),
        _stated_mismatches(prediction, run.strategy, true_counts, with_true_counts, trace),
        missing_count,
        unpriced_labels,
    )


def _strategy_of(prediction: PredictionRecord, trace: Trace, folder: Path) -> str:
    """Return the sketch's strategy that a trace without a record is of. That has the most of the trace's exchanges."""
    if not prediction.is_sketch:
        raise FormatError(
            f"{folder}: a trace alone does not say what its job was; compare it with a sketch's prediction"
        )
    collectives = {label: by_rank[0].collective for label, by_rank in trace.by_label().items()}

    def likeness(strategy: str) -> tuple[int, int]:
        program = from_json(prediction.formulas[strategy])
        steps = [step for _, step in program.on(len(trace.ranks)).walk() if step.exchange]
        n_labels = 0
        n_collectives = 0
        for label, collective in collectives.items():
            stating = [step for step in steps if states_exchange(step, label)]
            n_labels += bool(stating)
            n_collectives += any(step.collective == collective for step in stating)
        return n_labels, n_collectives

    scores = {strategy: likeness(strategy) for strategy in prediction.formulas}
    likeliest = [strategy for strategy, score in scores.items() if score == max(scores.values())]
    if len(likeliest) > 1:
        cause = f"the trace's labels fit the strategies {likeliest[0]!r} and {likeliest[1]!r} equally well"
        raise FormatError(f"{folder}: {cause}; predict a sketch that has only the one that was run")
    return likeliest[0]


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


def _true_classes(run: RunRecord, trace: Trace, folder: Path) -> list[RankClass] | None:
    """Return the run's classes of ranks, or None if it has not recorded their fractions of the data."""
    fractions = run.counts.get("shares")
    fits_shares = fractions is None or (isinstance(fractions, list) and len(fractions) == run.ranks)
    if not (fits_shares and len(trace.ranks) == run.ranks and run.seconds.algorithm):
        raise FormatError(f"{folder}: run.json and trace.json are not of one run; run the job again")
    return true_classes(trace, fractions) if isinstance(fractions, list) else None


def _stated_mismatches(
    prediction: PredictionRecord, strategy: str, counts: Counts, with_true_counts: TimesByLabel | None, trace: Trace
) -> list[str] | None:
    """Return the stated formula's `mismatches`, or None if the counts lack one of its symbols."""
    is_partial = strategy in prediction.stated
    if with_true_counts is not None and not is_partial:
        by_formula = total(with_true_counts)
        if (by_formula.supersteps, by_formula.h_bytes) == (trace.supersteps, trace.h_bytes):
            return []  # A sketch need not have the labels of the program.
    stated = from_json(prediction.stated[strategy] if is_partial else prediction.formulas[strategy])
    try:
        return mismatches(stated, {**counts, "p": len(trace.ranks)}, trace, is_partial)
    except MissingCountError:
        return None


def _costly_miscounts(
    program: Program, counts: Counts, trace: Trace, profile: Profile, least_seconds: float
) -> list[Miscount]:
    """Return the units of work that a formula gets wrong or lacks, if that costs `least_seconds`."""
    if profile.gpus:
        counts = {**counts, "G": profile.gpus.memory_bytes}
    seconds: dict[Miscount, float] = {}
    for device in dict.fromkeys(rank.device for rank in trace.ranks):
        stated = trace_checks.work_by_formula(program, counts, trace, device)
        traced = trace_checks.work_as_traced(trace, device)
        if stated.keys() & blame.GUESSED_KERNELS:  # They stand for the kernels that the sketch does not name.
            traced = {kernel: work for kernel, work in traced.items() if kernel in stated}
        for miscount in trace_checks.differences(stated, traced, trace_checks.WORK_TOLERANCE):
            work = traced.get(miscount.kernel) or stated[miscount.kernel]
            seconds[miscount] = _seconds_of(miscount, work, profile, len(trace.ranks), device)
    costliest_first = sorted(seconds, key=lambda miscount: seconds[miscount], reverse=True)
    return [miscount for miscount in costliest_first if seconds[miscount] > least_seconds]


def _seconds_of(miscount: Miscount, work: KernelTotals, profile: Profile, n_ranks: int, device: str) -> float:
    """Return how much a miscount changes the time of its kernel's `work`. Without rates, it is the traced time."""
    if not profile.has_rates(miscount.kernel, [*work.units, miscount.unit], device):
        return work.seconds
    by_formula, traced = (
        profile.kernel_seconds(miscount.kernel, {**work.units, miscount.unit: amount}, n_ranks, work.calls, device)
        for amount in (miscount.by_formula, miscount.traced)
    )
    return abs(by_formula - traced)
