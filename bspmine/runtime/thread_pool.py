"""The threads of one rank, among which `World.parallel_for` divides a loop.

These are not the ranks of the `threads` transport. They exchange nothing, and they end no superstep. They run side by
side only while their tasks release the GIL, as compiled functions do.
"""

import os
import sys
import threading
from collections import deque
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import suppress
from dataclasses import replace

from bspmine.backend.kernel import Meter, current
from bspmine.runtime.resources import own_cores

Task = Callable[[int], object]
"""One step of a parallel loop. It takes the step's index."""


class _ThreadRole(threading.local):
    is_worker = False


_this_thread = _ThreadRole()


class ThreadPool:
    """A pool of `size` worker threads, which start when they are first needed. A pool of one uses the caller's thread.

    >>> squares = [0] * 5
    >>> def square(index):
    ...     squares[index] = index**2
    >>> pool = ThreadPool(2)
    >>> pool.parallel_for(square, 5)
    >>> pool.close()
    >>> squares
    [0, 1, 4, 9, 16]
    """

    def __init__(self, size: int = 1) -> None:
        if size < 1:
            raise ValueError(f"a rank needs at least one thread, not {size}")
        self.size = size
        self._executor = None
        if size > 1:
            self._executor = ThreadPoolExecutor(size, "worker", _bind_worker, (_cores_to_bind(size),))

    def close(self) -> None:
        """Wait for the tasks that are running, and end the threads."""
        if self._executor:
            self._executor.shutdown()

    def parallel_for(self, task: Task, n: int) -> None:
        """Call `task(index)` for each index in `range(n)`, and return when all calls have ended.

        A free thread takes the lowest index that is left, so a task may wait for one with a lower index. After an
        error, an interrupt or the run's cancellation, no further task starts, and the caller gets the exception.
        """
        rank_meter = current.meter or Meter()
        # A worker that waited for the other workers could wait for ever, so a loop inside a task is serial.
        if self._executor is None or n < 2 or _this_thread.is_worker:
            for index in range(n):
                rank_meter.cancellation.check()
                task(index)
            return

        unstarted = deque(range(n))
        meters = [Meter() for _ in range(min(n, self.size))]
        for meter in meters:
            meter.cancellation = rank_meter.cancellation
        try:
            workers = [self._executor.submit(_work, task, unstarted, meter) for meter in meters]
            wait(workers)
        finally:
            unstarted.clear()
        for worker in workers:
            worker.result()
        _add_kernel_work(rank_meter, meters)


def _cores_to_bind(n_threads: int) -> list[int]:
    """Return a core for each worker if they are as many as the cores that the caller may use, and otherwise none.

    A scheduler may wake all workers on the caller's core, above all in a virtual machine, and a short task is over
    before it moves one. With fewer workers than cores they stay free, since other ranks may want the same cores.
    """
    cores = own_cores()
    return sorted(cores) if len(cores) == n_threads else []


def _bind_worker(free_cores: list[int]) -> None:
    if free_cores and sys.platform == "linux":
        with suppress(OSError):  # The job's cores may have changed since.
            os.sched_setaffinity(0, [free_cores.pop()])


def _work(task: Task, unstarted: deque[int], meter: Meter) -> None:
    """Run tasks on a worker thread until none is left. The `meter` counts the kernels that they call."""
    _this_thread.is_worker = True
    current.meter = meter
    try:
        while True:
            meter.cancellation.check()
            try:
                index = unstarted.popleft()
            except IndexError:
                return
            task(index)
    finally:
        unstarted.clear()  # After an error, this keeps the other workers from starting more.


def _add_kernel_work(rank_meter: Meter, worker_meters: list[Meter]) -> None:
    """Add the workers' kernel counts to their rank's. The workers ran side by side, so their seconds are averaged."""
    for meter in worker_meters:
        for name, totals in meter.pending.items():
            work = replace(totals, seconds=totals.seconds / len(worker_meters))
            if name in rank_meter.pending:
                rank_meter.pending[name].add(work)
            else:
                rank_meter.pending[name] = work
