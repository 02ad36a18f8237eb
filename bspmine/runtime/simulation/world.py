"""The `World` of a simulated rank, which charges h·g + ℓ for each exchange, and the start of a simulation."""

import functools
import gc
import tracemalloc
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from typing import TypeVar

from bspmine.backend.arrays import Array
from bspmine.backend.kernel import Cancellation
from bspmine.runtime.group import Position
from bspmine.runtime.recorder import TraceRecorder
from bspmine.runtime.simulation import Simulation
from bspmine.runtime.simulation.transport import SimulatedGroup, SimulatedTransport
from bspmine.runtime.simulation.turns import Turns
from bspmine.runtime.simulation.usage import SimulatedUsage
from bspmine.runtime.transport import Transport
from bspmine.runtime.usage import Usage
from bspmine.runtime.world import World
from costmodel.trace import ALGORITHM, READ

R = TypeVar("R")

MakeWorld = Callable[[Transport, TraceRecorder], World]


class _Charges:
    """The seconds that the simulated machine takes for exchanges and for reading. All ranks share one of these."""

    def __init__(self, simulation: Simulation, n_ranks: int) -> None:
        self._machine = simulation.machine
        self.n_ranks = n_ranks
        self.cut_arrays = simulation.cut_arrays
        self.on_superstep = simulation.on_superstep
        self.exchange = functools.lru_cache(maxsize=1024)(self._exchange)  # Every rank asks for the same.

    def _exchange(self, collective: str, n_ranks: int, h_bytes: int) -> tuple[float, float]:
        """Return h·g and ℓ."""
        if self._machine is None:
            return 0.0, 0.0
        hg, latency = self._machine.exchange_seconds(collective, n_ranks, h_bytes)
        return float(hg), float(latency)

    def reading(self, n_bytes: int) -> float:
        """Return the least time in which the file system gives every rank so many bytes."""
        return self._machine.file_seconds(n_bytes, self.n_ranks) if self._machine else 0.0


class SimulatedWorld(World):
    """A World whose exchanges take the time that the machine's profile gives.

    The transport moves each rank's clock to that of the last to arrive. This class then adds ℓ, which the trace shows
    as waiting, and h·g, which it shows as exchanging. The wait for the file system is shown as exchanging too, so that
    a rank's computing is only its own work.
    """

    def __init__(self, transport: Transport, recorder: TraceRecorder, usage: SimulatedUsage, charges: _Charges) -> None:
        super().__init__(transport, recorder)
        self._usage = usage
        self._charges = charges
        self._record = self._charge_and_record
        self._reading_began: tuple[float, int] | None = None
        self._file_wait = 0.0

    def _group(self, transport: Transport) -> World:
        return SimulatedWorld(transport, self.recorder, self._usage, self._charges)

    def _charge_and_record(self, collective: str | None, label: str, h_bytes: int) -> None:
        assert collective
        if self._charges.on_superstep:
            self._charges.on_superstep(self.recorder, label, self.size)
        hg, latency = self._charges.exchange(collective, self.size, h_bytes)
        self.recorder.met_at += latency
        self._usage.place = (self.recorder.phase, label)
        self._usage.set_clock(self.recorder.met_at + hg)
        self.recorder.arrived_at -= self._file_wait
        self.recorder.met_at -= self._file_wait
        self._file_wait = 0.0
        self.recorder.record(collective, label, h_bytes)

    def _two_phase_h(self, values: Array) -> int:
        """Note the array's size too, from which a dry run works out h on other numbers of ranks."""
        if self.rank == 0 and self.size == self._charges.n_ranks and self.recorder.phase == ALGORITHM:
            label = str(self.recorder.position[1])
            n_entries, _ = self._charges.cut_arrays.get(label, (0, 0))
            self._charges.cut_arrays[label] = (n_entries + values.size, values.itemsize)
        return super()._two_phase_h(values)

    @contextmanager
    def phase(self, name: str) -> Iterator[None]:
        """Reading counts by CPU time, as the profile stands in for this machine's disk.

        Arrow also sleeps on a helper thread for each chunk, and the wall clock would add all other programs' turns.
        """
        self._usage.place = (name, "")
        outer = self._reading_began
        if name == READ:
            self._reading_began = (self.clock(), self._usage.read_bytes())
        self._usage.count_sleep(self._reading_began is None)
        try:
            with super().phase(name):
                yield
        finally:
            self._reading_began = outer
            self._usage.count_sleep(outer is None)

    def _meet(self, position: Position, length: int = 0) -> tuple[int, int]:
        """While the ranks read, none arrives before the machine's file system could have given it its bytes."""
        if self._reading_began:
            began_at, bytes_before = self._reading_began
            earliest = began_at + self._charges.reading(self._usage.read_bytes() - bytes_before)
            now = self.clock()
            self._file_wait = max(0.0, earliest - now)
            self._usage.set_clock(now + self._file_wait)
        return super()._meet(position, length)


def simulate(
    rank_main: Callable[[Transport, Usage, MakeWorld], R],
    n_ranks: int,
    simulation: Simulation,
    cancellation: Cancellation,
) -> R:
    """Run `rank_main` on so many ranks that take turns, and return rank 0's result."""
    # The first rank to go on after an exchange finds the caches cold. In the next pass, that falls on another rank.
    first_rank = simulation.n_passes % 2 * (n_ranks // 2)
    turns = Turns(n_ranks, first_rank, simulation.watches_memory)
    simulation.n_passes += 1
    everyone = SimulatedGroup(range(n_ranks))
    charges = _Charges(simulation, n_ranks)

    def run_rank(rank: int) -> R:
        usage = SimulatedUsage(simulation, rank, n_ranks)
        transport = SimulatedTransport(turns, everyone, rank, usage)
        return rank_main(transport, usage, functools.partial(SimulatedWorld, usage=usage, charges=charges))

    with ExitStack() as restoring:
        # A full collection would walk the objects of all ranks, and count as the work of one.
        if gc.isenabled():
            restoring.callback(gc.enable)
            gc.disable()
        if simulation.counts_memory and not tracemalloc.is_tracing():
            restoring.callback(tracemalloc.stop)
            tracemalloc.start()
        return turns.run(run_rank, cancellation)
