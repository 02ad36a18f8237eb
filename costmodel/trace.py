"""The trace of a run, which trace.json holds: each rank's exact totals by label, and a timeline of its supersteps.

A *label* is the name that a program gives to an exchange. It also covers the work that came before that exchange.
A *phase* is a part of the run, such as "read" or "algorithm". h is the most bytes that one rank moves in a superstep.
"""

import json
from dataclasses import dataclass, field, replace
from itertools import zip_longest
from typing import Any

from costmodel.files import Document, PathLike, writing_text
from costmodel.renaming import rename_in_rank_traces

ALGORITHM = "algorithm"
"""The phase whose exchanges count as a run's supersteps and h."""
CHECKPOINT = "checkpoint"
"""The phase in which a run saves or loads its state."""
READ = "read"
"""The phase in which a run reads its data. In a formula, the kernel of this name reads so many `bytes` from files."""
TIMED = "seconds"
"""In a formula, the kernel of this name stands for so many `seconds` of work outside the declared kernels."""


@dataclass(slots=True)
class KernelTotals:
    """The sums over some calls of one kernel. `units` has the amount of each unit of work that the kernel counts."""

    calls: int = 0
    seconds: float = 0.0
    units: dict[str, float] = field(default_factory=dict)

    def add(self, other: "KernelTotals") -> None:
        """Add further calls of the same kernel to these."""
        self.calls += other.calls
        self.seconds += other.seconds
        for unit, amount in other.units.items():
            self.units[unit] = self.units.get(unit, 0) + amount


@dataclass(slots=True)
class LabelTotals:
    """What one rank did in all the supersteps that have one label.

    Attributes
    ----------
    collective
        The name of the exchange, or None for the work that follows a phase's last exchange.
    h_bytes
        The h of the rank's whole group, which may be more than this rank moved.
    computing, waiting, exchanging
        The seconds before the barrier, in it, and after it.
    kernels
        The totals of each kernel that the rank called while computing.
    """

    phase: str
    label: str
    collective: str | None
    supersteps: int = 0
    h_bytes: int = 0
    computing: float = 0.0
    waiting: float = 0.0
    exchanging: float = 0.0
    kernels: dict[str, KernelTotals] = field(default_factory=dict)

    @property
    def outside_kernels(self) -> float:
        """The seconds of computing that no declared kernel took."""
        return max(0.0, self.computing - sum(work.seconds for work in self.kernels.values()))


@dataclass
class RankTrace:
    """One rank's part of a trace.

    Attributes
    ----------
    stride
        Only one superstep in so many has an entry in the timeline, which keeps a long run's trace small.
    timeline
        An entry is (index into `labels`, start, arrival at the barrier, release from it, end), in seconds since the
        program began.
    notes
        Lists of counts that the program noted for its cost formula.
    peak_memory_bytes, read_bytes, opened_files
        The most memory that the rank held, and what it read and opened after its start-up. The command records these,
        and counts files only in a simulation.
    """

    rank: int
    host: str
    device: str
    threads: int
    labels: list[LabelTotals]
    stride: int
    timeline: list[tuple[int, float, float, float, float]]
    notes: dict[str, list[float]] = field(default_factory=dict)
    peak_memory_bytes: int | None = None
    read_bytes: int | None = None
    opened_files: int | None = None

    def timed_supersteps(self) -> list[tuple[LabelTotals, list[float]]]:
        """Return each timeline entry as its label's totals and its four times. A damaged entry is left out."""
        return [(self.labels[index], times) for index, *times in self.timeline if index < len(self.labels)]


@dataclass
class Trace(Document):
    """The traces of all ranks. `supersteps` and `h_bytes` follow the longest path through the algorithm phase."""

    KIND = "trace"
    MADE_BY = "bspmine run"

    supersteps: int
    h_bytes: int
    ranks: list[RankTrace]

    @classmethod
    def upgrade_fields(cls, stored: dict[str, Any]) -> None:
        rename_in_rank_traces(stored.get("ranks"))

    def save(self, path: PathLike) -> None:
        """Write the trace with a line for each rank. That takes a tenth of the time of indented JSON."""
        totals = replace(self, ranks=[]).as_stored()
        del totals["ranks"]
        with writing_text(path) as file:
            file.write(json.dumps(totals).removesuffix("}") + ', "ranks": [')
            separator = "\n"
            for rank in self.ranks:
                file.write(separator + json.dumps(rank, default=_fields_of, separators=(",", ":")))
                separator = ",\n"
            file.write("\n]}\n")

    def by_label(self, phase: str = ALGORITHM) -> dict[str, list[LabelTotals]]:
        """Return, for each label of a phase, the totals of every rank that reached it.

        The labels are in the order of their first use, but work that has no exchange comes last.
        """
        found: dict[str, list[LabelTotals]] = {}
        for rank in self.ranks:
            for totals in rank.labels:
                if totals.phase == phase:
                    found.setdefault(totals.label, []).append(totals)
        labels = sorted(found, key=lambda label: found[label][0].collective is None)
        return {label: found[label] for label in labels}

    def work(self, kernel: str, unit: str, label: str | None = None) -> list[float]:
        """Return how many of a kernel's `unit` each rank did, under one label or under all."""
        by_rank = []
        for rank in self.ranks:
            chosen = [totals for totals in rank.labels if label in (None, totals.label)]
            by_rank.append(sum(totals.kernels[kernel].units[unit] for totals in chosen if kernel in totals.kernels))
        return by_rank

    def most(self, note: str) -> list[float]:
        """Return the maximum over the ranks of each entry of a noted list. A rank that lacks an entry counts as 0."""
        lists = [rank.notes.get(note, ()) for rank in self.ranks]
        return [max(entries) for entries in zip_longest(*lists, fillvalue=0)]

    def __str__(self) -> str:
        lines = [f"{'label':<16}{'supersteps':>11}{'h bytes':>12}{'computing':>11}{'waiting':>11}"]
        for label, by_rank in self.by_label().items():
            supersteps = max(totals.supersteps for totals in by_rank)
            h_bytes = max(totals.h_bytes for totals in by_rank)
            computing = max(totals.computing for totals in by_rank)
            waiting = max(totals.waiting for totals in by_rank)
            lines.append(f"{label:<16}{supersteps:>11}{h_bytes:>12}{computing:>11.6f}{waiting:>11.6f}")
        lines.append(f"{'total':<16}{self.supersteps:>11}{self.h_bytes:>12}")
        return "\n".join(lines)


def _fields_of(part: Any) -> dict[str, Any]:
    """Return the fields of one of a trace's dataclasses, without the deep copy that `dataclasses.asdict` makes."""
    return {name: getattr(part, name) for name in part.__dataclass_fields__}
