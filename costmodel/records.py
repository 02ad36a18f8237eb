"""run.json and prediction.json."""

from dataclasses import dataclass, field, replace
from typing import Any

from costmodel.files import Document
from costmodel.profile import KernelRate, Profile
from costmodel.words import duration, plural, size

StoredCounts = dict[str, float | list[float]]


@dataclass
class Seconds:
    startup: float
    read: float
    algorithm: float
    write: float
    total: float


@dataclass
class Data:
    name: str
    bytes: int
    read_as: str


@dataclass
class Run(Document):
    """`counts` are the true values of the symbols in the strategy's formula, and each rank's `shares`."""

    KIND = "run"
    MADE_BY = "bspmine run"

    algorithm: str
    strategy: str
    ranks: int
    gpu_ranks: int
    supersteps: int
    h_bytes: int
    seconds: Seconds
    peak_memory_bytes: int
    result: dict[str, Any]
    data: Data
    options: dict[str, str]
    counts: StoredCounts
    provenance: dict[str, Any]

    @property
    def choice(self) -> "Choice":
        return Choice(self.strategy, self.ranks, self.gpu_ranks)

    def __str__(self) -> str:
        times = ", ".join(f"{name} {duration(value)}" for name, value in vars(self.seconds).items())
        return (
            f"{self.choice}: {plural(self.supersteps, 'superstep')}, "
            f"h = {size(self.h_bytes)}, peak memory {size(self.peak_memory_bytes)}\n{times}"
        )


@dataclass
class Pilot:
    """`rows` is the data's size, estimated if fewer were read."""

    rows: int
    rows_read: int
    rows_mined: int
    seconds: float

    def __str__(self) -> str:
        if self.rows_mined >= self.rows:
            return f"the data is too small to sample, so the pilot mined all {self.rows:,} rows"
        if self.rows_read >= self.rows:
            return f"the pilot read all {self.rows:,} rows and mined {self.rows_mined:,} of them"
        return f"the pilot saw {self.rows_read:,} of about {self.rows:,} rows ({self.rows_read / self.rows:.1%})"


@dataclass
class Choice:
    strategy: str
    ranks: int
    gpu_ranks: int

    def __str__(self) -> str:
        on_gpu = f" ({self.gpu_ranks} with a GPU)" if self.gpu_ranks else ""
        return f"{self.strategy} on {plural(self.ranks, 'rank')}{on_gpu}"


@dataclass
class Estimate(Choice):
    """`interval` is of the total time. An estimate is `extrapolated` past the ranks that were calibrated.

    `counts` are those for this strategy and these ranks, and a `problem` is why the run would not finish.
    """

    supersteps: int
    h_bytes: int
    seconds: Seconds
    interval: tuple[float, float]
    peak_memory_bytes: int
    extrapolated: bool
    counts: StoredCounts = field(default_factory=dict)
    problem: str | None = None


@dataclass
class Prediction(Document):
    """It holds its formulas, counts and profile, so that a comparison judges just what was predicted.

    `counts` are the first estimate's. `borrowed` are nominal rates for kernels that the profile lacks.
    """

    KIND = "prediction"
    MADE_BY = "bspmine predict"

    algorithm: str
    recommended: Choice
    predictions: list[Estimate]
    data: Data
    options: dict[str, str]
    pilot: Pilot
    counts: StoredCounts
    symbols: dict[str, str]
    formulas: dict[str, dict[str, Any]]
    machine: Profile
    borrowed: list[KernelRate] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)

    @property
    def rates(self) -> Profile:
        return replace(self.machine, kernels=self.machine.kernels + self.borrowed)

    def counts_of(self, choice: Choice) -> StoredCounts:
        estimate = self.find(choice)
        return (estimate and estimate.counts) or self.counts

    def find(self, choice: Choice) -> Estimate | None:
        return next((e for e in self.predictions if Choice(e.strategy, e.ranks, e.gpu_ranks) == choice), None)

    @property
    def advice(self) -> str:
        best = self.find(self.recommended) or self.predictions[0]
        if best.problem:
            return "No strategy and rank count here would finish; the times are only up to where each stops."
        low, high = map(duration, best.interval)
        advice = f"Run {best}: about {duration(best.seconds.total)} ({low} to {high})"
        advice += ", extrapolated." if best.extrapolated else "."
        others = [e for e in self.predictions if e.strategy != best.strategy and e.ranks == best.ranks]
        if finishing := [e for e in others if not e.problem]:
            second = min(finishing, key=lambda e: e.seconds.total)
            advice += (
                f" Its algorithm takes {duration(best.seconds.algorithm)}, against"
                f" {duration(second.seconds.algorithm)} for {second.strategy}, the next best."
            )
        if failing := dict.fromkeys(e.strategy for e in others if e.problem):
            advice += f" There is too little memory for {', '.join(failing)}."
        rivals = [
            e.seconds.total for e in self.predictions if not e.problem and bool(e.gpu_ranks) != bool(best.gpu_ranks)
        ]
        if rivals and best.gpu_ranks:
            advice += f" The GPU pays: without it, the best is {duration(min(rivals))}."
        elif rivals:
            advice += f" The GPU does not pay for this data, at {duration(min(rivals))}: use --device cpu."
        if 0 < best.gpu_ranks < best.ranks:
            advice += f" Use --gpu-ranks {','.join(map(str, range(best.gpu_ranks)))}."
        return advice

    def __str__(self) -> str:
        lines = [f"{'':<48}{'read':>10}{'algorithm':>11}{'total':>10}{'memory':>11}"]
        for e in self.predictions:
            lines.append(
                f"{e!s:<48}{duration(e.seconds.read):>10}{duration(e.seconds.algorithm):>11}"
                f"{duration(e.seconds.total):>10}{size(e.peak_memory_bytes):>11}{'  extrapolated' * e.extrapolated}"
                f"{'  stops for memory' * bool(e.problem)}"
            )
        return "\n".join([str(self.pilot), *lines, self.advice, *(f"Warning: {each}." for each in self.warnings)])

    def _repr_html_(self) -> str:
        from costmodel.report import pages

        return pages.framed(pages.prediction_page(self))


def job_words(algorithm: str, options: dict[str, str], data: Data) -> str:
    """All that a run and its prediction must agree in. The data's path is no part of it."""
    listed = ", ".join(f"{name} {value}" for name, value in options.items())
    return f"{algorithm}, {listed}, {data.bytes:,} bytes as {data.read_as}"


def job_of(record: Run | Prediction) -> str:
    return job_words(record.algorithm, record.options, record.data)
