"""run.json and prediction.json."""

from dataclasses import dataclass, field
from itertools import groupby
from pathlib import Path
from typing import Any

from costmodel.files import Document, PathLike
from costmodel.profile import KernelRate, Overhead, Profile
from costmodel.trace import Trace
from costmodel.words import duration, number, plural, size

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


def load_run(folder: PathLike) -> tuple[Run, Trace]:
    return Run.load(Path(folder, "run.json")), Trace.load(Path(folder, "trace.json"))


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
        share = number(float(f"{100 * self.rows_read / self.rows:.2g}"))
        return f"the pilot saw {self.rows_read:,} of about {self.rows:,} rows ({share}%)"


@dataclass
class Choice:
    strategy: str
    ranks: int
    gpu_ranks: int

    def __str__(self) -> str:
        on_gpu = f" ({self.gpu_ranks:,} with a GPU)" if self.gpu_ranks else ""
        return f"{self.strategy} on {plural(self.ranks, 'rank')}{on_gpu}"


@dataclass
class Terms:
    """The seconds of an algorithm's w, h·g and ℓ, and of all reading."""

    w: float
    hg: float
    latency: float
    reading: float


@dataclass
class Variant:
    """Other flags that reach the same goal, and the algorithm's seconds with them."""

    flags: str
    seconds: float


@dataclass
class Estimate(Choice):
    """`interval` is of the total time. An estimate is `extrapolated` past the ranks that were calibrated.

    `counts` are those for this strategy and these ranks, and a `problem` is why the run would not finish.
    `parameters` are its values of those that a sketch sweeps.
    """

    supersteps: int
    h_bytes: int
    seconds: Seconds
    interval: tuple[float, float]
    peak_memory_bytes: int
    extrapolated: bool
    counts: StoredCounts = field(default_factory=dict)
    problem: str | None = None
    terms: Terms | None = None
    variant: Variant | None = None
    parameters: dict[str, float] = field(default_factory=dict)
    threads: int = 1

    @property
    def choice(self) -> Choice:
        return Choice(self.strategy, self.ranks, self.gpu_ranks)

    @property
    def core_hours(self) -> float:
        return self.ranks * self.threads * self.seconds.total / 3600


@dataclass
class Crossing:
    """From `at` on, of the ranks p or of a parameter, `after` is faster than `before`. `formula` solves for it."""

    variable: str
    at: float
    before: str
    after: str
    formula: str | None


@dataclass
class Findings:
    """`serial_seconds` is the best total on one rank. `isoefficiency` has, by strategy and for some rank counts,
    the least `size` that keeps them busy, or None if none does. `sensitivity` is the factor by which the
    recommended run's time grows if a parameter, or a cost of the machine, is doubled."""

    serial_seconds: float
    crossings: list[Crossing]
    size: str | None
    isoefficiency: dict[str, list[tuple[int, float | None]]]
    sensitivity: dict[str, float]


@dataclass
class Prediction(Document):
    """It holds its formulas, counts and profile, so that a comparison judges just what was predicted.

    `counts` are the first estimate's. `borrowed` are nominal rates for kernels that the profile lacks. The `basis`
    is "data", a "stand-in" for data of another size, or a "sketch". `command` has the job's arguments to `run`.
    `printed` has, by strategy, the name and formula of its cost in its paper.
    """

    KIND = "prediction"
    MADE_BY = "bspmine predict"

    algorithm: str
    recommended: Choice
    predictions: list[Estimate]
    data: Data
    options: dict[str, str]
    pilot: Pilot | None
    counts: StoredCounts
    symbols: dict[str, str]
    formulas: dict[str, dict[str, Any]]
    machine: Profile
    borrowed: list[KernelRate] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    overhead: Overhead | None = None
    basis: str = "data"
    command: list[str] = field(default_factory=list)
    deadline: float | None = None
    findings: Findings | None = None
    remarks: list[str] = field(default_factory=list)
    printed: dict[str, tuple[str, str]] = field(default_factory=dict)

    @property
    def rates(self) -> Profile:
        return self.machine.completed(self.borrowed, self.overhead)

    def counts_of(self, choice: Choice) -> StoredCounts:
        estimate = self.find(choice)
        return (estimate and estimate.counts) or self.counts

    def find(self, choice: Choice) -> Estimate | None:
        return next((e for e in self.predictions if e.choice == choice), None)

    def is_about(self, algorithm: str, options: dict[str, str], data: Data) -> bool:
        """A stand-in is about any data, and a sketch about any job that has its strategies."""
        own = self.data if self.basis == "stand-in" else data
        return self.basis == "sketch" or job_words(algorithm, options, own) == job_of(self)

    @property
    def best(self) -> Estimate:
        return self.find(self.recommended) or self.predictions[0]

    @property
    def points(self) -> list[list[Estimate]]:
        """The estimates at each point of a sweep; with no sweep, at the one."""
        return [list(each) for _, each in groupby(self.predictions, lambda estimate: estimate.parameters)]

    @property
    def advice(self) -> str:
        from costmodel import advice

        return " ".join(advice.sentences(self))

    def __str__(self) -> str:
        from costmodel import advice

        return advice.summary(self)

    def _repr_html_(self) -> str:
        from costmodel.report import pages

        return pages.framed(self)


def job_words(algorithm: str, options: dict[str, str], data: Data) -> str:
    """All that a run and its prediction must agree in. The data's path is no part of it."""
    listed = ", ".join(f"{name} {value}" for name, value in sorted(options.items()))
    return f"{algorithm}, {listed}, {data.bytes:,} bytes as {data.read_as}"


def job_of(record: Run | Prediction) -> str:
    return job_words(record.algorithm, record.options, record.data)
