"""One rank's record of its supersteps, from which its trace is made.

A superstep has three spans. The rank *computes* from when it resumed after the last exchange until it arrives at the
barrier, *waits* until all ranks have met there, and *exchanges* until it resumes again. The totals for each label are
exact. The *timeline* has the times of single supersteps, and keeps only an even sample of them in a long run.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from bspmine.backend.kernel import Meter
from bspmine.runtime.memory_budget import MemoryBudget
from bspmine.runtime.thread_pool import ThreadPool
from bspmine.runtime.usage import Usage
from costmodel.trace import ALGORITHM, LabelTotals, RankTrace

TIMELINE_ENTRIES = 16384
"""All ranks together keep about so many entries, though each keeps from 64 to 2,048."""

_TIME_DECIMALS = 7


class TraceRecorder:
    """A rank's trace and its resources. All the groups that the rank belongs to share it.

    Parameters
    ----------
    rank, size
        The rank's number in the whole run, and the number of ranks.
    usage
        Its clock, and its counts of memory and files.
    threads
        The cap on the threads of its libraries.
    node_bytes
        Its part of its node's memory.
    allowance
        Its part of its cgroups' limits, or None unless that is less than `node_bytes`.
    idle_bytes
        What it holds before it has any data. That matters only under an `allowance`.

    Attributes
    ----------
    supersteps, h_bytes
        The totals along the longest path to this rank's present. Barriers pass them on, so groups that run side by side
        add their maximum.
    used
        What a job has counted of the rank's memory and files, as fields of `RankTrace`.
    position
        The collective, the label and the other arguments of the latest exchange.
    resumed_at, arrived_at, met_at
        The times of the current superstep, by `clock`. The barrier sets the last two.
    """

    def __init__(
        self, rank: int, size: int, usage: Usage, threads: int, node_bytes: int, allowance: int | None, idle_bytes: int
    ) -> None:
        self.rank = rank
        self.usage = usage
        self.clock = usage.clock
        self.threads = threads
        self.memory = allowance or node_bytes
        self.allowance = allowance
        self.budget = MemoryBudget.of_node(node_bytes, allowance, idle_bytes)
        self.meter = Meter(usage.kernel_clock)
        self.thread_pool = ThreadPool()

        self.notes: dict[str, list[float]] = {}
        self.used: dict[str, Any] = {}
        self.phase = ALGORITHM
        self.position: tuple[object, ...] = ()
        self.supersteps = 0
        self.h_bytes = 0
        self._began_at = self.clock()
        self.resumed_at = self._began_at
        self.arrived_at = self._began_at
        self.met_at = self._began_at

        self._numbered_totals: dict[tuple[str, str], tuple[int, LabelTotals]] = {}
        self._timeline: list[tuple[int, float, float, float, float]] = []
        self._most_entries = 2 * min(1024, max(32, TIMELINE_ENTRIES // size // 2))  # It is even, so as to be halved.
        self._stride = 1
        self._steps_until_entry = 1

    def record(self, collective: str | None, label: str, h_bytes: int) -> None:
        """End a superstep now. Without a collective it was only local work, which is timed but is no superstep."""
        try:
            label_number, totals = self._numbered_totals[self.phase, label]
        except KeyError:
            label_number = len(self._numbered_totals)
            totals = LabelTotals(self.phase, label, collective)
            self._numbered_totals[self.phase, label] = (label_number, totals)

        if self.meter.pending:
            for name, work in self.meter.pending.items():
                if name in totals.kernels:
                    totals.kernels[name].add(work)
                else:
                    totals.kernels[name] = work
            self.meter.pending.clear()
        if collective:
            totals.supersteps += 1
            totals.h_bytes += h_bytes
            if self.phase == ALGORITHM:
                self.supersteps += 1
                self.h_bytes += h_bytes

        began_at = self.resumed_at
        arrived_at = self.arrived_at
        met_at = self.met_at
        now = self.clock()
        self.resumed_at = now
        totals.computing += arrived_at - began_at
        totals.waiting += met_at - arrived_at
        totals.exchanging += now - met_at

        self._steps_until_entry -= 1
        if self._steps_until_entry == 0:
            if len(self._timeline) == self._most_entries:  # Drop every other entry, and take half as many from now on.
                del self._timeline[1::2]
                self._stride *= 2
            self._timeline.append((label_number, began_at, arrived_at, met_at, now))
            self._steps_until_entry = self._stride

    def record_local_work(self) -> None:
        """Record the work since the last exchange, under the label "finish"."""
        self.arrived_at = self.clock()
        self.met_at = self.arrived_at
        self.record(None, "finish", 0)

    @contextmanager
    def work_set_aside(self) -> Iterator[None]:
        """Keep the work since the last exchange out of the block's records. It goes to the first record after them."""
        kernels = dict(self.meter.pending)
        self.meter.pending.clear()
        now = self.clock()
        seconds = now - self.resumed_at
        self.resumed_at = now
        try:
            yield
        finally:
            self.meter.pending.update(kernels)
            self.resumed_at -= seconds
            self.arrived_at = self.met_at = self.resumed_at

    def snapshot(self) -> RankTrace:
        """Return the live records, to be pickled at once. The timeline is in seconds from the rank's start."""

        def elapsed(moment: float) -> float:
            return round(moment - self._began_at, _TIME_DECIMALS)

        return RankTrace(
            rank=self.rank,
            host=self.usage.host(),
            device="gpu" if self.meter.gpu else "cpu",
            threads=self.threads,
            labels=[totals for _, totals in self._numbered_totals.values()],
            notes=self.notes,
            stride=self._stride,
            **self.used,
            timeline=[
                (label_number, elapsed(began_at), elapsed(arrived_at), elapsed(met_at), elapsed(resumed_at))
                for label_number, began_at, arrived_at, met_at, resumed_at in self._timeline
            ],
        )
