"""The record of a prediction, which prediction.json holds. The names of all fields are those in the file.

A prediction has an `Estimate` for each *configuration*, which is a strategy on some nodes, ranks, threads and GPUs. A
sketch can *sweep* its parameters, and then has estimates at each *point*, or combination of the parameters' values.
"""

import math
from dataclasses import dataclass, field
from itertools import groupby
from typing import Any, TypeGuard

from costmodel.files import Document
from costmodel.measuring import StepTimes
from costmodel.profile import KernelRate, Overhead, Profile
from costmodel.records import (
    Configuration,
    DataDescription,
    PhaseSeconds,
    PilotSummary,
    StoredCounts,
    describe_job,
    threads_in,
)
from costmodel.renaming import rename_in_formulas, rename_in_rates

FIRST_TOUCH = "new memory"


@dataclass
class CostTerms:
    """The seconds of an algorithm's computing (w), sending (h·g) and synchronising (ℓ), and of all reading."""

    w: float
    hg: float
    latency: float
    reading: float


@dataclass
class Variant:
    """Other flags that reach the same goal, such as "--batch-size 256", and the algorithm's seconds with them."""

    flags: str
    seconds: float


@dataclass
class Estimate(Configuration):
    """What one configuration is predicted to take.

    Attributes
    ----------
    supersteps, h_bytes
        The algorithm's exchanges, and the sum over them of the most bytes that one rank moves.
    interval
        The range in which the total time is meant to lie nine times in ten.
    extrapolated
        Whether it is for more ranks than were calibrated, or for a machine that was not measured.
    counts
        The values of the formula's symbols for this strategy on these ranks.
    problem
        The reason why the run would not finish, or None.
    terms
        The parts of the time. Files of early releases lack them.
    first_touch
        The seconds of the algorithm's computing that go on filling new memory. No formula has them.
    variant
        The quickest flags that reach the same goal, if the pilot tried any.
    parameters
        The point of the sweep, as the values of the parameters that vary.
    """

    supersteps: int
    h_bytes: int
    seconds: PhaseSeconds
    interval: tuple[float, float]
    peak_memory_bytes: int
    extrapolated: bool
    counts: StoredCounts = field(default_factory=dict)
    problem: str | None = None
    terms: CostTerms | None = None
    first_touch: float = 0.0
    variant: Variant | None = None
    parameters: dict[str, float] = field(default_factory=dict)

    @property
    def configuration(self) -> Configuration:
        return Configuration(self.strategy, self.ranks, self.gpu_ranks, nodes=self.nodes, threads=self.threads)

    def with_first_touch(self, by_label: dict[str, StepTimes]) -> dict[str, StepTimes]:
        """Return some times by label, and the `first_touch` under a label of its own if there is any."""
        return by_label | {FIRST_TOUCH: StepTimes(w=self.first_touch)} if self.first_touch else by_label

    @property
    def core_hours(self) -> float:
        """The cores of all ranks, times the hours that they are held for."""
        return self.cores * self.seconds.total / 3600

    @property
    def node_hours(self) -> float:
        """The nodes, times the hours that they are held for."""
        return self.nodes * self.seconds.total / 3600


@dataclass
class Crossing:
    """The strategy `after` overtakes the strategy `before` when a `variable` reaches the value `at`.

    The variable is the number of ranks p, or a parameter. `formula` gives that value in symbols, if it could be solved.
    """

    variable: str
    at: float
    before: str
    after: str
    formula: str | None


@dataclass
class Findings:
    """The answers to a prediction's what-if questions.

    Attributes
    ----------
    serial_seconds
        The best total time on one rank, which speedups are measured against.
    crossings
        The places where one strategy overtakes another.
    size
        The name of the parameter that is the size of the data.
    isoefficiency
        For each strategy, pairs of a number of ranks and the least `size` that uses them efficiently, or None.
    sensitivity
        The factor by which the recommended run's time grows if a parameter, or a cost of the machine, is doubled.
    """

    serial_seconds: float
    crossings: list[Crossing]
    size: str | None
    isoefficiency: dict[str, list[tuple[int, float | None]]]
    sensitivity: dict[str, float]


@dataclass
class PredictionRecord(Document):
    """A prediction's estimates, with the formulas and the profile behind them, so that a comparison can redo them.

    Attributes
    ----------
    predictions
        The estimates, by point, strategy and allocation.
    symbols, formulas
        The meaning of each symbol, and each strategy's program as `program_json` stores it.
    stated
        The part of a strategy's program that its author wrote, if the rest was inferred from dry runs.
    sketch
        The formulas as the text of a sketch, if the algorithm's author left them to be inferred.
    machine, borrowed, overhead
        The profile, the rates of kernels that it lacks, and the algorithm's time outside kernels.
    rate_factors
        The factor by which the pilot's own timings have corrected the profile's rates, for each kernel that has one.
    basis
        "data" if the pilot ran on the job's own, "stand-in" if that stood for data of another size, or "sketch".
    command
        The job's arguments to `bspmine run`.
    deadline
        The seconds within which the run should end, if the user gave any.
    printed
        For each strategy whose paper gives its cost, the name and the formula of that cost.
    """

    KIND = "prediction"
    MADE_BY = "bspmine predict"

    algorithm: str
    recommended: Configuration
    predictions: list[Estimate]
    data: DataDescription
    options: dict[str, str]
    pilot: PilotSummary | None
    symbols: dict[str, str]
    formulas: dict[str, dict[str, Any]]
    machine: Profile
    borrowed: list[KernelRate] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    overhead: Overhead | None = None
    rate_factors: dict[str, float] = field(default_factory=dict)
    basis: str = "data"
    command: list[str] = field(default_factory=list)
    deadline: float | None = None
    findings: Findings | None = None
    remarks: list[str] = field(default_factory=list)
    printed: dict[str, tuple[str, str]] = field(default_factory=dict)
    stated: dict[str, dict[str, Any]] = field(default_factory=dict)
    sketch: str | None = None

    @classmethod
    def upgrade_fields(cls, stored: dict[str, Any]) -> None:
        rename_in_formulas(stored.get("formulas"))
        rename_in_formulas(stored.get("stated"))
        rename_in_rates(stored.get("borrowed"))
        if isinstance(stored.get("machine"), dict):
            _add_placements(stored)
            Profile.upgrade_fields(stored["machine"])

        # The first release stored one set of counts for the whole file. Each estimate gets it.
        estimates = stored.get("predictions")
        if isinstance(estimates, list) and "counts" in stored:
            for estimate in estimates:
                if isinstance(estimate, dict):
                    estimate.setdefault("counts", stored["counts"])

    def as_stored(self) -> dict[str, Any]:
        """Return the file's JSON, which has the properties `counts`, `ranks_per_node` and `node_hours` too."""
        stored = super().as_stored()
        stored["recommended"]["ranks_per_node"] = self.recommended.ranks_per_node
        for entry, estimate in zip(stored["predictions"], self.predictions, strict=True):
            entry["ranks_per_node"] = estimate.ranks_per_node
            entry["node_hours"] = estimate.node_hours
        return {**stored, "counts": self.counts}

    @property
    def counts(self) -> StoredCounts:
        """The counts of the first estimate."""
        return self.predictions[0].counts

    @property
    def best(self) -> Estimate:
        """The estimate of the recommended configuration."""
        return self.find(self.recommended) or self.predictions[0]

    @property
    def points(self) -> list[list[Estimate]]:
        """The estimates at each point of the sweep. Without a sweep there is one point."""
        return [list(estimates) for _, estimates in groupby(self.predictions, lambda estimate: estimate.parameters)]

    @property
    def rates(self) -> Profile:
        """The profile that the estimates were made with, after borrowing and correcting. An estimate places it."""
        return self.machine.with_rates(self.borrowed, self.overhead).with_factors(self.rate_factors)

    @property
    def is_sketch(self) -> bool:
        return self.basis == "sketch"

    @property
    def job(self) -> str:
        """The job as `describe_job` writes it."""
        return describe_job(self.algorithm, self.options, self.data)

    def find(self, configuration: Configuration) -> Estimate | None:
        """Return the first point's estimate of a strategy on so many ranks and GPUs, or None if there is none.

        Of several, it is the one on the nearest number of nodes. If the prediction chose the threads, those must
        match too. Otherwise they are part of the job, and `is_about` checks them.
        """
        estimates = self.points[0]
        if any(estimate.threads != self.machine.threads for estimate in estimates):
            estimates = [estimate for estimate in estimates if estimate.threads == configuration.threads]
        wanted = (configuration.strategy, configuration.ranks, configuration.gpu_ranks)
        matching = [
            estimate for estimate in estimates if (estimate.strategy, estimate.ranks, estimate.gpu_ranks) == wanted
        ]
        return min(matching, key=lambda estimate: abs(estimate.nodes - configuration.nodes), default=None)

    def is_about(self, algorithm: str, options: dict[str, str], data: DataDescription) -> bool:
        """Return whether this predicts a job. A stand-in is about any data, and a sketch is about any job.

        If the prediction chose the threads itself, the job may have any number that was predicted.
        """
        if self.is_sketch:
            return True
        if self.basis == "stand-in":
            data = self.data
        predicted_threads = {estimate.threads for estimate in self.predictions}
        if "threads" not in self.options and threads_in(options) in predicted_threads:
            options = {name: value for name, value in options.items() if name != "threads"}
        return describe_job(algorithm, options, data) == self.job


def _add_placements(stored: dict[str, Any]) -> None:
    """Give nodes and threads to the configurations of a prediction from before there were placements.

    Its machine counted in ranks of the job's threads, so `ranks` and `ranks_per_node` were divided by those. They
    become cores again. A value of the wrong type is left for the decoder to refuse.
    """
    machine = stored["machine"]
    estimates = stored.get("predictions")
    per_node = machine.get("ranks_per_node") or machine.get("cores")
    if "cores_per_node" in machine or not isinstance(estimates, list) or not _is_count(per_node):
        return

    entries = [entry for entry in (*estimates, stored.get("recommended")) if isinstance(entry, dict)]
    threads = entries[0].get("threads") if entries else None
    if not _is_count(threads):
        threads = threads_in(stored.get("options"))
    for entry in entries:
        entry.setdefault("threads", threads)
        if _is_count(entry.get("ranks")):
            entry["nodes"] = math.ceil(entry["ranks"] / per_node)

    if threads > 1 and _is_count(machine.get("ranks")):
        machine["ranks"] *= threads
        machine["cores_per_node"] = per_node * threads
        machine["ranks_per_node"] = None
        machine["threads"] = threads


def _is_count(value: Any) -> TypeGuard[int]:
    return type(value) is int and 0 < value < 2**53
