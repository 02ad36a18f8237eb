"""A prediction beside the runs that it was about."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from costmodel.expressions import Counts
from costmodel.files import FormatError, PathLike
from costmodel.program import Program, from_json
from costmodel.records import Estimate, Prediction, Run, StoredCounts, job_of, load_run
from costmodel.timing import Times, measured_times, planned_classes, predicted_times, total, true_classes
from costmodel.trace import Trace
from costmodel.words import duration

MISS = 0.1


@dataclass
class Case:
    """One run: its supersteps as predicted, by the same formula with the true counts, and as measured.

    Errors are fractions of the measured algorithm time, and `error` = `count_error` + `rate_error`.
    """

    name: str
    run: Run
    trace: Trace
    estimate: Estimate
    predicted: dict[str, Times]
    with_true_counts: dict[str, Times]
    measured: dict[str, Times]

    @property
    def error(self) -> float:
        return self.estimate.seconds.algorithm / self.run.seconds.algorithm - 1

    @property
    def rate_error(self) -> float:
        return total(self.with_true_counts).seconds / self.run.seconds.algorithm - 1

    @property
    def count_error(self) -> float:
        return self.error - self.rate_error

    @property
    def causes(self) -> dict[str, float]:
        """The error in four parts: the pilot's counts, the rates of the average rank's work, the time that it waits
        for the slowest, and the exchanges."""
        formula, seen, whole = total(self.with_true_counts), total(self.measured), self.run.seconds.algorithm
        computing = sum(t.computing for ranks in self.trace.by_label().values() for t in ranks) / self.run.ranks
        network = (formula.hg + formula.latency - seen.hg - seen.latency) / whole
        waiting = max(0.0, whole - computing - seen.hg - seen.latency) * (self.run.ranks > 1)
        imbalance = (formula.waiting - waiting) / whole
        rates = self.rate_error - network - imbalance
        return {"counts": self.count_error, "rates": rates, "imbalance": imbalance, "network": network}

    @property
    def cause(self) -> str | None:
        """The part that does most to make it a miss, if it is one."""
        causes = self.causes
        return max(causes, key=lambda name: causes[name] * self.error) if abs(self.error) > MISS else None

    @property
    def seconds(self) -> float:
        """What the interval is about. A sketch knows no start-up and no writing."""
        seconds = self.run.seconds
        if self.estimate.seconds.startup or self.estimate.seconds.write:
            return seconds.total
        return seconds.algorithm + seconds.read * bool(self.estimate.seconds.read)

    @property
    def interval_held(self) -> bool:
        return self.estimate.interval[0] <= self.seconds <= self.estimate.interval[1]

    @property
    def formula_is_exact(self) -> bool:
        """Whether the true counts give just the traced supersteps and bytes."""
        exact = total(self.with_true_counts)
        return (exact.supersteps, exact.h_bytes) == (self.trace.supersteps, self.trace.h_bytes)

    def __str__(self) -> str:
        return (
            f"{self.name}: {self.run.choice}: algorithm predicted "
            f"{duration(self.estimate.seconds.algorithm)}, measured {duration(self.run.seconds.algorithm)} "
            f"({self.error:+.0%}: {', '.join(f'{name} {part:+.0%}' for name, part in self.causes.items())}); total "
            f"{duration(self.seconds)}, {'within' if self.interval_held else 'outside'} the interval"
            + f"; the miss comes from the {self.cause}" * bool(self.cause)
            + "; the formula does not give the traced supersteps and bytes" * (not self.formula_is_exact)
        )


@dataclass
class Comparison:
    prediction: Prediction
    cases: list[Case]

    def __str__(self) -> str:
        return "\n".join(map(str, self.cases))

    def _repr_html_(self) -> str:
        from costmodel.report import pages

        return pages.framed(self)


def compare(prediction: Prediction, folders: Sequence[PathLike]) -> Comparison:
    return Comparison(prediction, [_case(prediction, Path(folder)) for folder in folders])


def mismatches(program: Program, counts: Counts, trace: Trace) -> list[str]:
    """The labels whose supersteps or bytes are not the same in a formula and in a trace."""
    said: dict[str, tuple[int, int]] = {}
    for step in program.steps({"s": 1, "u": 0, "G": 1, **counts}, lambda step: step.h_bytes):
        if step.collective:
            steps, h_bytes = said.get(step.label, (0, 0))
            said[step.label] = steps + step.times, h_bytes + step.times * step.h_bytes
    seen = {label: (t.supersteps, t.h_bytes) for label, t in measured_times(trace).items() if t.supersteps}
    words = "{:,} supersteps and {:,} bytes".format
    return [
        f"{label!r} has {words(*said.get(label, (0, 0)))} by formula, and {words(*seen.get(label, (0, 0)))} as run"
        for label in {**said, **seen}
        if said.get(label) != seen.get(label)
    ]


def _with_absent_as_zero(true: StoredCounts, predicted: StoredCounts) -> StoredCounts:
    """A run from an earlier release has no count for work that it could not do."""
    longest = max(len(value) for value in true.values() if isinstance(value, list))
    return {name: [0.0] * (longest + 1) if isinstance(value, list) else 0 for name, value in predicted.items()} | true


def _case(prediction: Prediction, folder: Path) -> Case:
    run, trace = load_run(folder)
    if run.result.get("partial"):
        raise FormatError(f"{folder}: the run stopped early, so its times say nothing of the prediction; leave it out")
    if run.provenance.get("resumed"):
        raise FormatError(f"{folder}: the run was resumed, and has timed only its last part; leave it out")
    if not prediction.is_about(run.algorithm, run.options, run.data):
        raise FormatError(
            f"{folder}: the run ({job_of(run)}) and the prediction ({job_of(prediction)}) differ; predict this job"
        )
    estimate = prediction.find(run.choice)
    if estimate is None or run.strategy not in prediction.formulas:
        raise FormatError(f"{folder}: {run.choice} was not predicted; give predict that --strategy, --ranks and device")
    shares = run.counts.get("shares")
    if not (isinstance(shares, list) and len(shares) == len(trace.ranks) == run.ranks and run.seconds.algorithm):
        raise FormatError(f"{folder}: run.json and trace.json are not of one run; run the job again")
    program, machine = from_json(prediction.formulas[run.strategy]), prediction.rates
    counts = prediction.counts_of(run.choice)
    before = predicted_times(program, counts, machine, planned_classes(machine, run.ranks, run.gpu_ranks))
    true = counts | run.counts if prediction.basis == "sketch" else _with_absent_as_zero(run.counts, counts)
    after = predicted_times(program, true, machine, true_classes(trace, shares))
    return Case(str(folder), run, trace, estimate, before, after, measured_times(trace))
