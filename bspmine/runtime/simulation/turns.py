"""Run ranks as threads that take turns, so that each has a core to itself while it works.

A rank keeps its turn until it has to wait for others, or ends. Only the rank that has the turn changes the queue, so
the queue needs no lock. Passing the turn on takes the same time for any number of ranks.
"""

import math
import threading
import time
from collections import deque
from collections.abc import Callable, Iterable
from typing import TypeVar

from bspmine.backend.kernel import Cancellation
from bspmine.errors import InputError
from bspmine.runtime import cgroups, resources
from bspmine.runtime.failure import RankEnding, error_of_run
from bspmine.runtime.threads import UNWINDING_SECONDS
from costmodel.words import size

R = TypeVar("R")

_WATCH_SECONDS = 0.25
"""So often the simulation's memory is looked at. That happens between turns, where it disturbs no rank's clock."""
_USABLE_FRACTION = 0.85
"""A simulation is ended once it fills this fraction of the machine's memory, before the system would kill it."""


class Turns:
    """The queue of a simulation's ranks, in which `first_rank` has the first turn.

    Attributes
    ----------
    has_failed
        Whether a rank has raised an error, the memory has run out, or the caller has left.
    is_deadlocked
        Whether all ranks that had not ended were waiting at once, so that none could ever go on.
    """

    def __init__(self, n_ranks: int, first_rank: int, watches_memory: bool = True) -> None:
        self.has_failed = False
        self.is_deadlocked = False
        self._n_ranks = n_ranks
        self._ready = deque([*range(first_rank, n_ranks), *range(first_rank)])
        self._waiting: set[int] = set()
        self._all_ended = threading.Event()
        self._memory_limit = int(_USABLE_FRACTION * min(resources.node_memory(), cgroups.own_allowance()))
        self._next_memory_check = 0.0 if watches_memory else math.inf
        self._is_out_of_memory = False
        self._gates = [threading.Lock() for _ in range(n_ranks)]  # A rank's gate opens when its turn comes.
        for gate in self._gates:
            gate.acquire()

    def wait(self, rank: int) -> None:
        """Give up the turn, and return with it once another rank has woken this one, or the run cannot go on."""
        self._waiting.add(rank)
        self._pass_on()
        self._gates[rank].acquire()

    def wake(self, ranks: Iterable[int]) -> None:
        """Queue these waiting ranks for a turn."""
        for rank in ranks:
            self._waiting.remove(rank)
            self._ready.append(rank)

    def _pass_on(self) -> None:
        self._check_memory()
        if not self._ready and self._waiting:
            self.is_deadlocked = True
            self.wake(sorted(self._waiting))
        if self._ready:
            self._gates[self._ready.popleft()].release()
        else:
            self._all_ended.set()

    def run(self, rank_main: Callable[[int], R], cancellation: Cancellation) -> R:
        """Call `rank_main(rank)` for all ranks. Return rank 0's result, or raise the one error that explains a failure.

        If the caller is interrupted, each rank ends at its next exchange or kernel.
        """
        results: list[R] = []
        endings = [RankEnding() for _ in range(self._n_ranks)]

        def run_rank(rank: int) -> None:
            self._gates[rank].acquire()
            try:
                cancellation.check()
                if self._is_out_of_memory:
                    raise MemoryError
                result = rank_main(rank)
                if rank == 0:
                    results.append(result)
            except BaseException as error:
                endings[rank] = RankEnding.of(error)
                self.has_failed = True
            self._pass_on()

        n_started = 0
        try:
            for rank in range(self._n_ranks):
                _start_thread(run_rank, rank)
                n_started += 1
        except BaseException:
            self._ready = deque(range(n_started))
            cancellation.set()
            self._pass_on()
            raise
        try:
            self._pass_on()
            self._all_ended.wait()
        finally:
            self.has_failed = True
            cancellation.set()
            self._all_ended.wait(UNWINDING_SECONDS)

        if self._is_out_of_memory:
            raise InputError(
                f"{self._n_ranks:,} simulated ranks together need more than the {size(self._memory_limit)} that this "
                "machine can give; simulate fewer ranks, or a part of the data"
            )
        error = error_of_run(endings)
        if error is not None:
            raise error
        return results[0]

    def _check_memory(self) -> None:
        """Let the run fail if the ranks are about to fill this machine's memory."""
        now = time.monotonic()
        if now < self._next_memory_check:
            return
        self._next_memory_check = now + _WATCH_SECONDS
        if resources.resident_memory() > self._memory_limit:
            self._is_out_of_memory = True
            self.has_failed = True


def _start_thread(run_rank: Callable[[int], None], rank: int) -> None:
    try:
        threading.Thread(target=run_rank, args=(rank,), name=f"rank {rank}", daemon=True).start()
    except RuntimeError:
        raise InputError(
            f"the system allows threads for only {rank:,} simulated ranks; give fewer, or raise `ulimit -u` and `-v`"
        ) from None
