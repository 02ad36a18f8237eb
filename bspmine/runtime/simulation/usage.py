"""A simulated rank's virtual clock, and the count of its memory and files.

One rank runs at a time, so all that the process does between a rank's `resume` and its `pause` is that rank's.
"""

import functools
import gc
import resource
import sys
import threading
import tracemalloc
from time import perf_counter, thread_time

from bspmine.runtime.simulation import Simulation
from bspmine.runtime.simulation.laps import Laps
from bspmine.runtime.usage import Usage, bytes_read

_THIS_THREAD = getattr(resource, "RUSAGE_THREAD", resource.RUSAGE_SELF)  # Only Linux has the first.
_SHORTEST_SLEEP_SECONDS = 2e-5
"""If a thread's wall time exceeds its CPU time by less than this, the system is not asked whether it has slept."""


class _Stopwatch:
    """It times a thread's own work, without the time for which other programs took its core.

    That is the thread's CPU time. But a thread that has slept, or waited for a disk or for its helper threads, took
    longer than that, and then the wall clock counts, unless `counts_sleep` is off.
    """

    counts_sleep = True

    def restart(self) -> None:
        self._n_sleeps = resource.getrusage(_THIS_THREAD).ru_nvcsw
        self._wall_time = perf_counter()
        self._cpu_time = thread_time()

    def seconds(self) -> float:
        cpu_seconds = thread_time() - self._cpu_time
        wall_seconds = perf_counter() - self._wall_time
        if not self.counts_sleep or wall_seconds < cpu_seconds + _SHORTEST_SLEEP_SECONDS:
            return cpu_seconds
        has_slept = resource.getrusage(_THIS_THREAD).ru_nvcsw > self._n_sleeps
        return wall_seconds if has_slept else cpu_seconds


@functools.cache
def _stopwatch_seconds() -> float:
    """Return the time that the stopwatch shows for no work at all. It is taken off each lap."""
    stopwatch = _Stopwatch()
    timings = []
    for _ in range(100):
        stopwatch.restart()
        timings.append(stopwatch.seconds())
    return min(timings)


class _AllocationCounter:
    """It counts the bytes that a rank holds in Python objects, NumPy arrays and Arrow buffers.

    The first two are traced exactly. Arrow's pool has only one peak, which cannot be reset. So a buffer of Arrow's that
    is freed within a turn shows only if it raises that peak, as the largest such buffer does.
    """

    def __init__(self) -> None:
        self.held = 0
        self.peak = 0

    def begin_turn(self) -> None:
        self._arrow_held, self._arrow_peak = _arrow_bytes()
        tracemalloc.reset_peak()
        self._traced, _ = tracemalloc.get_traced_memory()

    def end_turn(self) -> None:
        gc.collect(0)  # The rank's own garbage must be freed in its own turn.
        traced, traced_peak = tracemalloc.get_traced_memory()
        arrow_held, arrow_peak = _arrow_bytes()
        arrow_most = arrow_peak if arrow_peak > self._arrow_peak else max(arrow_held, self._arrow_held)
        self.peak = max(self.peak, self.held + traced_peak - self._traced + arrow_most - self._arrow_held)
        self.held += traced - self._traced + arrow_held - self._arrow_held


def _arrow_bytes() -> tuple[int, int]:
    """Return the bytes that Arrow holds, and the most that it has held. Both are 0 if it is not loaded."""
    arrow = sys.modules.get("pyarrow")
    if arrow is None:
        return 0, 0
    pool = arrow.default_memory_pool()
    return pool.bytes_allocated(), pool.max_memory()


class _OpenedFiles(threading.local):
    """The number of files that Python has opened in this thread, apart from the system's own figures in /proc."""

    count = 0


_opened = _OpenedFiles()


@functools.cache
def _count_opened_files() -> None:
    """Start counting. An audit hook cannot be removed, so this is done once in a process."""

    def count(event: str, arguments: tuple[object, ...]) -> None:
        if event == "open" and not str(arguments[0]).startswith("/proc/"):
            _opened.count += 1

    sys.addaudithook(count)


class SimulatedUsage(Usage):
    """The figures of one rank in a simulation. They are kept by the rank's own thread.

    Attributes
    ----------
    place
        The phase and the label that the rank has reached. It tells whether two passes are at the same lap.
    """

    is_simulated = True

    def __init__(self, simulation: Simulation, rank: int, n_ranks: int) -> None:
        self.clock = self._virtual_time
        self.kernel_clock = self._end_lap
        self.simulated_machine = simulation.machine
        self._simulation = simulation
        self._rank = rank
        self.place = ("", "")
        self._stopwatch = _Stopwatch()
        self._laps = Laps(simulation.laps.get(rank))
        simulation.laps[rank] = self._laps
        self._slowdown = simulation.machine.load_figure("slowdown", n_ranks) if simulation.machine else 1.0
        self._allocations = _AllocationCounter() if simulation.counts_memory else None
        _count_opened_files()
        _stopwatch_seconds()  # This is measured now, so that no lap includes it.
        self.resume(simulation.startup_seconds)

    def _virtual_time(self) -> float:
        seconds = max(0.0, self._stopwatch.seconds() - _stopwatch_seconds())
        return self._set_at + self._slowdown * self._laps.counted(seconds)

    def _end_lap(self) -> float:
        time = self._virtual_time()
        self.set_clock(time)
        return time

    def set_clock(self, time: float) -> None:
        """Let the clock go on from this time."""
        self._set_at = time
        self._laps.begin(self.place)
        self._stopwatch.restart()

    def count_sleep(self, is_counted: bool) -> None:
        """Say whether the time for which the rank sleeps counts as its work from now on."""
        self._end_lap()
        self._stopwatch.counts_sleep = is_counted

    def pause(self) -> float:
        """Stop counting, as other ranks are about to run. Return the time."""
        time = self._virtual_time()
        if self._allocations:
            self._allocations.end_turn()
        else:
            gc.collect(0)
        return time

    def resume(self, time: float) -> None:
        """Count again, from this time."""
        if self._allocations:
            self._allocations.begin_turn()
        self.set_clock(time)

    def host(self) -> str:
        machine = self._simulation.machine
        node = self._rank // machine.per_node if machine else 0
        return f"simulated-{node}"

    def resident_bytes(self) -> int:
        """Return the idle bytes. They must be the same whether or not memory is counted, as budgets depend on them."""
        return self._simulation.idle_bytes

    def peak_bytes(self) -> int:
        simulation = self._simulation
        if self._allocations:
            self.resume(self.pause())
            return simulation.idle_bytes + self._allocations.peak
        return simulation.peak_bytes[self._rank] if simulation.peak_bytes else simulation.idle_bytes

    def read_bytes(self) -> int:
        time = self._virtual_time()
        n_bytes = bytes_read("thread-self")
        self.set_clock(time)
        return n_bytes

    def opened_files(self) -> int:
        return _opened.count
