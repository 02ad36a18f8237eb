"""The trace of a run: exact totals by label, and a timeline for each rank."""

from dataclasses import dataclass, field
from itertools import zip_longest

from costmodel.files import Document

ALGORITHM = "algorithm"
"""The phase whose exchanges count as a run's supersteps and h."""


@dataclass(slots=True)
class KernelTotals:
    calls: int = 0
    seconds: float = 0.0
    units: dict[str, float] = field(default_factory=dict)

    def add(self, other: "KernelTotals") -> None:
        self.calls += other.calls
        self.seconds += other.seconds
        for unit, amount in other.units.items():
            self.units[unit] = self.units.get(unit, 0) + amount


@dataclass(slots=True)
class LabelTotals:
    """What one rank did in all the supersteps of one label. `h_bytes` is its group's h, not its own bytes."""

    phase: str
    label: str
    collective: str | None
    supersteps: int = 0
    h_bytes: int = 0
    computing: float = 0.0
    waiting: float = 0.0
    exchanging: float = 0.0
    kernels: dict[str, KernelTotals] = field(default_factory=dict)


@dataclass
class RankTrace:
    """A timeline entry is (index into `labels`, start, arrival at the barrier, its release, end), in
    seconds from the start of the program. Only every `stride`-th superstep has one."""

    rank: int
    host: str
    device: str
    threads: int
    labels: list[LabelTotals]
    stride: int
    timeline: list[tuple[int, float, float, float, float]]
    notes: dict[str, list[float]] = field(default_factory=dict)


@dataclass
class Trace(Document):
    """`supersteps` and `h_bytes` follow the longest path through the algorithm phase."""

    KIND = "trace"
    MADE_BY = "bspmine run"

    supersteps: int
    h_bytes: int
    ranks: list[RankTrace]

    def by_label(self, phase: str = ALGORITHM) -> dict[str, list[LabelTotals]]:
        """The totals of every rank that reached each label, in order of first use, with the local work last."""
        found: dict[str, list[LabelTotals]] = {}
        for rank in self.ranks:
            for totals in rank.labels:
                if totals.phase == phase:
                    found.setdefault(totals.label, []).append(totals)
        return dict(sorted(found.items(), key=lambda entry: entry[1][0].collective is None))

    def work(self, kernel: str, unit: str, label: str | None = None) -> list[float]:
        """The units that each rank did in a kernel, under one label or all."""
        return [
            sum(
                totals.kernels[kernel].units[unit]
                for totals in rank.labels
                if kernel in totals.kernels and label in (None, totals.label)
            )
            for rank in self.ranks
        ]

    def most(self, note: str) -> list[float]:
        """Each entry of a noted list, from the rank where it is largest."""
        return list(map(max, zip_longest(*(rank.notes.get(note, ()) for rank in self.ranks), fillvalue=0)))

    def __str__(self) -> str:
        lines = [f"{'label':<16}{'supersteps':>11}{'h bytes':>12}{'computing':>11}{'waiting':>11}"]
        for label, ranks in self.by_label().items():
            lines.append(
                f"{label:<16}{max(r.supersteps for r in ranks):>11}{max(r.h_bytes for r in ranks):>12}"
                f"{max(r.computing for r in ranks):>11.6f}{max(r.waiting for r in ranks):>11.6f}"
            )
        lines.append(f"{'total':<16}{self.supersteps:>11}{self.h_bytes:>12}")
        return "\n".join(lines)
