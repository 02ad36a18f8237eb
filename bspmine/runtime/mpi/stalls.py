"""End a job whose ranks have waited too long for one of them, and name that one."""

import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import NoReturn

from mpi4py import MPI

from bspmine.errors import InputError, StalledError
from bspmine.runtime.failure import rank_names
from bspmine.runtime.group import describe
from bspmine.runtime.recorder import Recorder
from costmodel.words import duration

POLL_SECONDS, ANSWER_SECONDS = 0.1, 1.5
_ASK, _ANSWER = range(2)


class _Sentry(threading.Thread):
    """A thread beside the rank, since the rank may be inside a blocking MPI call.

    Once the rank has been in one exchange for too long, it asks all others whether they are in one. Those that are
    not, or that do not answer, are the cause.
    """

    def __init__(self, recorder: Recorder, seconds: float, end: Callable[[BaseException], NoReturn]) -> None:
        super().__init__(daemon=True)
        self.comm, self.is_over = MPI.COMM_WORLD.Dup(), threading.Event()
        self._recorder, self._seconds, self._end = recorder, seconds, end
        self._rank, self._size = self.comm.Get_rank(), self.comm.Get_size()
        self._lowest_asker = self._size

    def _waited(self) -> float:
        recorder = self._recorder
        return time.perf_counter() - recorder.arrived if recorder.arrived > recorder.resumed else 0.0

    def _answer(self) -> None:
        while message := self.comm.improbe(tag=_ASK):
            asker = message.recv()
            self._lowest_asker = min(self._lowest_asker, asker)
            self.comm.isend((self._rank, self._waited() > 0), asker, _ANSWER).Free()

    def run(self) -> None:
        patience = self._seconds + self._rank / self._size  # so that they do not all ask at once
        while not self.is_over.wait(POLL_SECONDS):
            self._answer()
            if self._waited() > patience + 3 * ANSWER_SECONDS * (self._lowest_asker < self._size):
                self._ask()

    def _ask(self) -> None:
        place, waiting = describe(self._recorder.position[:2]), {self._rank: True}
        for other in set(range(self._size)) - {self._rank}:
            self.comm.isend(self._rank, other, _ASK).Free()
        deadline = time.monotonic() + ANSWER_SECONDS
        while time.monotonic() < deadline:
            self._answer()
            while message := self.comm.improbe(tag=_ANSWER):
                waiting.update([message.recv()])
            time.sleep(0.01)
        if self._lowest_asker < self._rank:
            time.sleep(2 * ANSWER_SECONDS)  # it speaks for both
        silent = [rank for rank in range(self._size) if rank not in waiting]
        busy = [rank for rank, is_waiting in sorted(waiting.items()) if not is_waiting]
        causes = [f"no answer from {rank_names(silent)}"] * bool(silent) + [f"{rank_names(busy)} still at work"] * bool(
            busy
        )
        self._end(
            StalledError(
                f"stalled for {duration(self._seconds)} at {place}: {'; '.join(causes) or 'all ranks are in it'}; "
                "check the node and the network, or give a longer --stall-timeout"
            )
        )


@contextmanager
def watched(recorder: Recorder, seconds: float, end: Callable[[BaseException], NoReturn]) -> Iterator[None]:
    if MPI.Query_thread() < MPI.THREAD_MULTIPLE:
        raise InputError("--stall-timeout needs an MPI library that supports threads; leave it out")
    (sentry := _Sentry(recorder, seconds, end)).start()
    try:
        yield
    finally:
        sentry.is_over.set()
        sentry.join()
