"""The record of a run, which run.json holds, and the parts that a prediction's record has in common with it."""

import math
import re
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Self

from costmodel.files import Document, FormatError, PathLike, exists
from costmodel.profile import Profile
from costmodel.trace import ALGORITHM, READ, Trace
from costmodel.words import duration, number, plural, significant, size

StoredCounts = dict[str, float | list[float]]
"""The value of each symbol in a strategy's cost formula, by its name. An indexed symbol has a list."""


@dataclass
class PhaseSeconds:
    """The time of each phase of a run, and their sum."""

    startup: float
    read: float
    algorithm: float
    write: float
    total: float


@dataclass
class AlgorithmTerms:
    """The seconds of an algorithm as computing (w), sending (h·g) and synchronising (ℓ)."""

    w: float
    hg: float
    latency: float


@dataclass
class DataDescription:
    """A job's input: its path, its size on the disk, and a phrase that says how it was read."""

    name: str
    bytes: int
    read_as: str


@dataclass
class Configuration:
    """One way to run a job: a strategy on so many ranks, of which `gpu_ranks` have a GPU.

    The ranks are spread evenly over so many `nodes`, and each has so many `threads`.
    """

    strategy: str
    ranks: int
    gpu_ranks: int
    nodes: int = field(default=1, kw_only=True)
    threads: int = field(default=1, kw_only=True)

    @staticmethod
    def on(profile: Profile, strategy: str, ranks: int, gpu_ranks: int = 0) -> "Configuration":
        """Return the configuration that has the profile's threads, and as few nodes as its placement allows."""
        return Configuration(strategy, ranks, gpu_ranks, nodes=profile.nodes_for(ranks), threads=profile.threads)

    @property
    def ranks_per_node(self) -> int:
        """The ranks on the fullest node."""
        return math.ceil(self.ranks / max(1, self.nodes))

    @property
    def cores(self) -> int:
        """The cores that all ranks use."""
        return self.ranks * self.threads

    def place(self, profile: Profile) -> Profile:
        """Return the profile with this configuration's threads and ranks a node."""
        return profile.placed(self.threads, self.ranks_per_node)

    @property
    def placement(self) -> str:
        """The ranks, threads, GPUs and nodes in words.

        >>> Configuration("rows", 64, 0, nodes=8, threads=16).placement
        '64 ranks of 16 threads on 8 nodes'
        """
        words = plural(self.ranks, "rank")
        if self.threads > 1:
            words += f" of {self.threads:,} threads"
        if self.gpu_ranks:
            words += f" ({self.gpu_ranks:,} with a GPU)"
        if self.nodes > 1:
            words += f" on {self.nodes:,} nodes"
        return words

    def __str__(self) -> str:
        return f"{self.strategy} on {self.placement}"


@dataclass
class PilotSummary:
    """The sizes of a pilot, which is a short run on a sample that estimates the counts for a prediction.

    `rows` is the size of the whole data, which is an estimate if not all rows were read.
    """

    rows: int
    rows_read: int
    rows_mined: int
    seconds: float

    def __str__(self) -> str:
        if self.rows_mined >= self.rows:
            return f"the data is too small to sample, so the pilot mined all {self.rows:,} rows"
        if self.rows_read >= self.rows:
            return f"the pilot read all {self.rows:,} rows and mined {self.rows_mined:,} of them"
        percentage = number(significant(100 * self.rows_read / self.rows, 2))
        return f"the pilot saw {self.rows_read:,} of about {self.rows:,} rows ({percentage}%)"


@dataclass
class RunRecord(Document):
    """What a finished run did and took.

    Attributes
    ----------
    supersteps, h_bytes
        The algorithm's exchanges, and the sum over them of the most bytes that one rank moved.
    result
        The family's summary of the result.
    options
        The options that affect the job's cost, as text.
    counts
        The true value of each symbol in the strategy's formula. "shares" has each rank's fraction of the data.
    provenance
        When, where and with which software it ran.
    simulated
        Whether the ranks took turns on one machine. `seconds` are then virtual.
    read_bytes
        What was read after the start-up, by the rank that read most.
    terms
        The algorithm's time, split up. Runs before 0.6.0 have neither this nor `read_bytes`.
    nodes, threads
        The hosts that the ranks were on, and the threads that each rank mined with.
    """

    KIND = "run"
    MADE_BY = "bspmine run"

    algorithm: str
    strategy: str
    ranks: int
    gpu_ranks: int
    supersteps: int
    h_bytes: int
    seconds: PhaseSeconds
    peak_memory_bytes: int
    result: dict[str, Any]
    data: DataDescription
    options: dict[str, str]
    counts: StoredCounts
    provenance: dict[str, Any]
    simulated: bool = False
    read_bytes: int | None = None
    terms: AlgorithmTerms | None = None
    nodes: int = 1
    threads: int = 1

    @classmethod
    def upgrade_fields(cls, stored: dict[str, Any]) -> None:
        # Earlier releases had the threads only among the options, and the nodes only as the names of the hosts.
        stored.setdefault("threads", threads_in(stored.get("options")))
        provenance = stored.get("provenance")
        hosts = provenance.get("hosts") if isinstance(provenance, dict) else None
        if hosts and isinstance(hosts, list):
            stored.setdefault("nodes", len(hosts))

    @classmethod
    def of_trace(cls, trace: Trace) -> Self:
        """Return what a program's trace alone says of its run. It names no job, and its `strategy` is empty."""
        hosts = sorted({rank.host for rank in trace.ranks})
        return cls(
            algorithm="program",
            strategy="",
            ranks=len(trace.ranks),
            gpu_ranks=sum(rank.device == "gpu" for rank in trace.ranks),
            supersteps=trace.supersteps,
            h_bytes=trace.h_bytes,
            seconds=_traced_seconds(trace),
            peak_memory_bytes=max(rank.peak_memory_bytes or 0 for rank in trace.ranks),
            result={},
            data=DataDescription("its own data", 0, "the program read it"),
            options={},
            counts={},
            provenance={"hosts": hosts},
            simulated=all(re.fullmatch(r"simulated-\d+", host) for host in hosts),
            nodes=len(hosts),
        )

    @property
    def is_only_trace(self) -> bool:
        """Whether the record was made from a program's trace, and not by the command."""
        return not self.strategy

    @property
    def configuration(self) -> Configuration:
        return Configuration(self.strategy, self.ranks, self.gpu_ranks, nodes=self.nodes, threads=self.threads)

    @property
    def how_timed(self) -> str:
        """The word for this run's times, beside predicted ones."""
        return "simulated" if self.simulated else "measured"

    @property
    def title(self) -> str:
        """The configuration, and whether it was simulated."""
        title = self.configuration.placement if self.is_only_trace else str(self.configuration)
        return f"{title}, simulated" if self.simulated else title

    @property
    def job(self) -> str:
        """The job as `describe_job` writes it."""
        return describe_job(self.algorithm, self.options, self.data)

    @property
    def cost_line(self) -> str:
        """The run's time and memory on one line."""
        seconds = self.seconds
        took = f"took {duration(seconds.total)} ({duration(seconds.algorithm)} in the algorithm)"
        how = f"the {self.strategy!r} strategy on {self.configuration.placement}"
        line = f"{took} and {size(self.peak_memory_bytes)} a rank, by {how}"
        return f"{line}, simulated" if self.simulated else line

    def __str__(self) -> str:
        traffic = f"{plural(self.supersteps, 'superstep')}, h = {size(self.h_bytes)}"
        times = ", ".join(f"{phase} {duration(seconds)}" for phase, seconds in vars(self.seconds).items())
        return f"{self.title}: {traffic}, peak memory {size(self.peak_memory_bytes)}\n{times}"


def _traced_seconds(trace: Trace) -> PhaseSeconds:
    """Return the longest time that a rank spent in each phase. The total has the program's own phases too."""

    def longest(phase: str | None) -> float:
        by_rank = []
        for rank in trace.ranks:
            in_phase = [totals for totals in rank.labels if phase in (None, totals.phase)]
            by_rank.append(sum(totals.computing + totals.waiting + totals.exchanging for totals in in_phase))
        return max(by_rank)

    return PhaseSeconds(longest("startup"), longest(READ), longest(ALGORITHM), longest("write"), total=longest(None))


def threads_in(options: Any) -> int:
    """Return the threads that a file's options name, or 1. The options' type has not been checked yet."""
    threads = str(options.get("threads")) if isinstance(options, dict) else ""
    return int(threads) if re.fullmatch(r"[1-9]\d{0,8}", threads) else 1


def describe_job(algorithm: str, options: dict[str, str], data: DataDescription) -> str:
    """Return all that a run and its prediction must agree in, as text. The data's path is not part of it."""
    listed = [f"{name} {value}" for name, value in sorted(options.items())]
    return ", ".join([algorithm, *listed, f"{data.bytes:,} bytes as {data.read_as}"])


def load_run(path: PathLike) -> tuple[RunRecord, Trace]:
    """Read the record and the trace in a run's folder.

    A trace that a program has saved stands for a run too, as a file, or as the trace.json of a folder with no record.
    """
    if Path(path).is_file():
        return _load_saved_trace(Path(path))
    record_file = Path(path, "run.json")
    trace_file = Path(path, "trace.json")
    if exists(trace_file) and not exists(record_file):
        return _load_saved_trace(trace_file)
    return RunRecord.load(record_file), Trace.load(trace_file)


def _load_saved_trace(path: Path) -> tuple[RunRecord, Trace]:
    trace = Trace.load(path)
    if not trace.by_label():
        raise FormatError(f"{path}: has no work of an algorithm; save the trace again")
    return RunRecord.of_trace(trace), trace
