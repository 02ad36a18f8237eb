"""A prediction beside the runs that it was about."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from costmodel.files import FormatError, PathLike
from costmodel.program import from_json
from costmodel.records import Estimate, Prediction, Run, StoredCounts, job_of
from costmodel.timing import Times, measured_times, planned_classes, predicted_times, total, true_classes
from costmodel.trace import Trace
from costmodel.words import duration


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
    def interval_held(self) -> bool:
        return self.estimate.interval[0] <= self.run.seconds.total <= self.estimate.interval[1]

    @property
    def formula_is_exact(self) -> bool:
        """Whether the true counts give just the traced supersteps and bytes."""
        exact = total(self.with_true_counts)
        return (exact.supersteps, exact.h_bytes) == (self.trace.supersteps, self.trace.h_bytes)

    def __str__(self) -> str:
        return (
            f"{self.name}: {self.run.choice}: algorithm predicted "
            f"{duration(self.estimate.seconds.algorithm)}, measured {duration(self.run.seconds.algorithm)} "
            f"({self.error:+.0%}: counts {self.count_error:+.0%}, rates {self.rate_error:+.0%}); total "
            f"{duration(self.run.seconds.total)}, {'within' if self.interval_held else 'outside'} the interval"
        )


@dataclass
class Comparison:
    prediction: Prediction
    cases: list[Case]

    def __str__(self) -> str:
        return "\n".join(map(str, self.cases))

    def _repr_html_(self) -> str:
        from costmodel.report import pages

        return pages.framed(pages.comparison_page(self))


def compare(prediction: Prediction, folders: Sequence[PathLike]) -> Comparison:
    return Comparison(prediction, [_case(prediction, Path(folder)) for folder in folders])


def _with_absent_as_zero(true: StoredCounts, predicted: StoredCounts) -> StoredCounts:
    """A run from an earlier release has no count for work that it could not do."""
    longest = max(len(value) for value in true.values() if isinstance(value, list))
    return {name: [0.0] * (longest + 1) if isinstance(value, list) else 0 for name, value in predicted.items()} | true


def _case(prediction: Prediction, folder: Path) -> Case:
    run, trace = Run.load(folder / "run.json"), Trace.load(folder / "trace.json")
    if job_of(run) != job_of(prediction):
        raise FormatError(
            f"{folder}: the run ({job_of(run)}) and the prediction ({job_of(prediction)}) differ; predict this job"
        )
    estimate = prediction.find(run.choice)
    if estimate is None or run.strategy not in prediction.formulas:
        raise FormatError(f"{folder}: {run.choice} was not predicted; give predict that --strategy, --ranks and device")
    if run.result.get("partial"):
        raise FormatError(f"{folder}: the run stopped early, so its times say nothing of the prediction; leave it out")
    shares = run.counts.get("shares")
    if not (isinstance(shares, list) and len(shares) == len(trace.ranks) == run.ranks and run.seconds.algorithm):
        raise FormatError(f"{folder}: run.json and trace.json are not of one run; run the job again")
    program, machine = from_json(prediction.formulas[run.strategy]), prediction.rates
    counts = prediction.counts_of(run.choice)
    before = predicted_times(program, counts, machine, planned_classes(machine, run.ranks, run.gpu_ranks))
    after = predicted_times(program, _with_absent_as_zero(run.counts, counts), machine, true_classes(trace, shares))
    return Case(str(folder), run, trace, estimate, before, after, measured_times(trace))
