"""The half of `World` that moves no data: a rank's resources, its phases, and the barrier that opens every exchange.

A rank's *position* says which exchange it is about to make. At the barrier, each rank offers a *header* of seven
integers, and gets back the maximum of each over the ranks. That one small reduction shows whether all are at the same
position, and also carries the arrays' lengths, the trace's totals and the driver's vote.
"""

import functools
import hashlib
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from typing import Any

from bspmine.backend.cuda import Gpu
from bspmine.runtime.failure import CollectiveMismatch
from bspmine.runtime.memory_budget import MemoryBudget
from bspmine.runtime.recorder import TraceRecorder
from bspmine.runtime.resources import limited
from bspmine.runtime.thread_pool import Task, ThreadPool
from bspmine.runtime.transport import REDUCTIONS, Transport
from costmodel.trace import CHECKPOINT

Position = tuple[Any, ...]
"""The collective, the label, the dtype if there is one, and whatever else all ranks must agree on."""

_REDUCING_COLLECTIVES = ("allreduce", "reduce_scatter", "prefix_sum")
_SIGNATURE_BYTES = 7
"""A signature is below 2**57, which leaves the higher numbers for a transport's own signals."""


def describe_position(position: Position) -> str:
    """Return a position as error messages give it.

    >>> describe_position(("broadcast", "winner", "int64", (), 2))
    "broadcast 'winner' (int64, (), 2)"
    """
    collective, label, *details = position
    if not details:
        return f"{collective} {label!r}"
    return f"{collective} {label!r} ({', '.join(map(str, details))})"


def _check_arguments(position: Position) -> None:
    collective, _label, *details = position
    if not details:
        return
    dtype = details[0]
    is_reduction = collective in _REDUCING_COLLECTIVES
    allowed_kinds = "iuf" if is_reduction else "biufc"
    if dtype.kind not in allowed_kinds or not dtype.isnative:
        raise TypeError(f"{collective} cannot take an array of {dtype}; see allgather_objects")
    if is_reduction and details[-1] not in REDUCTIONS:
        raise ValueError(f"there is no reduction {details[-1]!r}; choose from {', '.join(REDUCTIONS)}")


@functools.lru_cache(maxsize=4096)
def _signature(position: Position) -> int:
    """Return a positive number for a position. Unlike its `hash`, it is the same in every process.

    The arguments are checked here, since the cache makes that happen once for each position and not on every call.
    """
    _check_arguments(position)
    digest = hashlib.blake2b(describe_position(position).encode(), digest_size=_SIGNATURE_BYTES).digest()
    return int.from_bytes(digest) + 1


class RankGroup:
    """A rank's place in a group.

    Attributes
    ----------
    rank, size
        This rank's number in the group, and the number of ranks.
    threads
        The most threads that this rank's numerical libraries may use.
    transport
        The name of what moves the bytes: "mpi", "threads", "simulated" or "solo".
    clock
        `clock()` returns this rank's time in seconds, from an arbitrary origin. In a simulation it is virtual.
    recorder
        The rank's trace and resources, which all its groups share. It is for the runtime's own use.
    vote, highest_vote
        They are for the driver. Every barrier takes this rank's `vote`, and leaves the highest of all ranks' votes. So
        the ranks can agree to save a checkpoint without a superstep of their own.
    """

    def __init__(self, transport: Transport, recorder: TraceRecorder) -> None:
        self.rank = transport.rank
        self.size = transport.size
        self.threads = recorder.threads
        self.transport = transport.name
        self.clock = recorder.clock
        self.recorder = recorder
        self.vote = 0
        self.highest_vote = 0
        self._link = transport
        self._record = recorder.record

    @property
    def gpu(self) -> Gpu | None:
        """The GPU on which this rank's kernels run, or None if they run on the CPU."""
        return self.recorder.meter.gpu

    def use(self, gpu: Gpu | None) -> None:
        """Run this rank's kernels on that GPU from now on, or on the CPU if it is None."""
        self.recorder.meter.gpu = gpu

    @property
    def memory(self) -> int:
        """This rank's bytes of its GPU's memory, or else of its node's, within the limit of its cgroup."""
        return self.gpu.memory if self.gpu else self.recorder.memory

    @property
    def budget(self) -> MemoryBudget:
        """The memory that this rank may fill with data."""
        return self.recorder.budget

    @budget.setter
    def budget(self, budget: MemoryBudget) -> None:
        self.recorder.budget = budget

    @contextmanager
    def using_threads(self, n_threads: int) -> Iterator[ThreadPool]:
        """Give `parallel_for` so many threads within the block. A job passes its `settings.threads`."""
        outer = self.recorder.thread_pool
        pool = ThreadPool(n_threads)
        self.recorder.thread_pool = pool
        try:
            yield pool
        finally:
            self.recorder.thread_pool = outer
            pool.close()

    def parallel_for(self, task: Task, n: int) -> None:
        """Call `task(index)` for each index in `range(n)` on this rank's threads, and wait for all. It is no superstep.

        Outside `using_threads`, the loop is serial. A task's exception is raised here.
        """
        self.recorder.thread_pool.parallel_for(task, n)

    def library_threads(self, n_threads: int) -> AbstractContextManager[None]:
        """Let BLAS, OpenMP and numba use so many threads within the block, but no more than the cap `self.threads`.

        It covers the libraries that are loaded when the block begins.
        """
        return limited(min(n_threads, self.threads))

    def note(self, name: str, *counts: float) -> None:
        """Append to a list in this rank's trace. It is for counts that a formula needs and no kernel reports."""
        self.recorder.notes.setdefault(name, []).extend(counts)

    @property
    def h_bytes(self) -> int:
        """The sum of h over the algorithm's supersteps so far."""
        return self.recorder.h_bytes

    @contextmanager
    def phase(self, name: str) -> Iterator[None]:
        """Trace the block under another phase than "algorithm". It is timed, but adds nothing to supersteps and h."""
        recorder = self.recorder
        outer = recorder.phase
        # The work around a checkpoint has the label that it would have without one.
        with recorder.work_set_aside() if name == CHECKPOINT else nullcontext():
            recorder.record_local_work()
            recorder.phase = name
            try:
                yield
            finally:
                recorder.record_local_work()
                recorder.phase = outer

    def _meet(self, position: Position, length: int = 0) -> tuple[int, int]:
        """Wait at the barrier, and check that all ranks are at this position. Return the least and the most `length`.

        The header has a negated copy of whatever needs a minimum as well as a maximum.
        """
        recorder = self.recorder
        signature = _signature(position)
        recorder.position = position
        recorder.arrived_at = self.clock()
        header = (signature, -signature, recorder.supersteps, recorder.h_bytes, self.vote, length, -length)
        try:
            (
                highest_signature,
                negated_lowest_signature,
                recorder.supersteps,
                recorder.h_bytes,
                self.highest_vote,
                longest,
                negated_shortest,
            ) = self._link.meet(header)
            if highest_signature != -negated_lowest_signature:
                self._link.leave()
                raise CollectiveMismatch
        except CollectiveMismatch as mismatch:
            mismatch.position = describe_position(position)
            raise
        recorder.met_at = self.clock()
        return -negated_shortest, longest

    def _max_over_ranks(self, first: int, second: int) -> tuple[int, ...]:
        """Return the maximum of each of two numbers, within an exchange at whose barrier all ranks have met."""
        return self._link.meet((0, 0, 0, 0, 0, first, second))[-2:]
