"""run.json and prediction.json."""

from dataclasses import dataclass
from typing import Any

from costmodel.files import Document
from costmodel.profile import Profile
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
    """`counts` are the true values of the symbols in the strategy's formula."""

    KIND = "run"
    MADE_BY = "bspmine run"

    algorithm: str
    strategy: str
    ranks: int
    supersteps: int
    h_bytes: int
    seconds: Seconds
    peak_memory_bytes: int
    result: dict[str, Any]
    data: Data
    options: dict[str, str]
    counts: StoredCounts
    provenance: dict[str, Any]

    def __str__(self) -> str:
        times = ", ".join(f"{name} {duration(value)}" for name, value in vars(self.seconds).items())
        return (
            f"{self.strategy} on {plural(self.ranks, 'rank')}: {plural(self.supersteps, 'superstep')}, "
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


@dataclass
class Estimate:
    """`interval` is of the total time. An estimate is `extrapolated` past the ranks that were calibrated."""

    strategy: str
    ranks: int
    supersteps: int
    h_bytes: int
    seconds: Seconds
    interval: tuple[float, float]
    peak_memory_bytes: int
    extrapolated: bool


@dataclass
class Prediction(Document):
    """It holds its formulas, counts and profile, so that a comparison judges just what was predicted."""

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

    def find(self, strategy: str, ranks: int) -> Estimate | None:
        return next((e for e in self.predictions if (e.strategy, e.ranks) == (strategy, ranks)), None)

    @property
    def advice(self) -> str:
        best = self.find(self.recommended.strategy, self.recommended.ranks) or self.predictions[0]
        low, high = map(duration, best.interval)
        return (
            f"Run {best.strategy} on {plural(best.ranks, 'rank')}: about {duration(best.seconds.total)} "
            f"({low} to {high}){', extrapolated' * best.extrapolated}."
        )

    def __str__(self) -> str:
        lines = [f"{'strategy':<20}{'ranks':>6}{'read':>10}{'algorithm':>11}{'total':>10}{'memory':>11}"]
        for e in self.predictions:
            lines.append(
                f"{e.strategy:<20}{e.ranks:>6}{duration(e.seconds.read):>10}{duration(e.seconds.algorithm):>11}"
                f"{duration(e.seconds.total):>10}{size(e.peak_memory_bytes):>11}{'  extrapolated' * e.extrapolated}"
            )
        return "\n".join([str(self.pilot), *lines, self.advice])

    def _repr_html_(self) -> str:
        from costmodel.report import pages

        return pages.framed(pages.prediction_page(self))
