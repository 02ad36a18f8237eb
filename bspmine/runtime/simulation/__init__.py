"""The transport that simulates a large machine. Its ranks are threads that take turns, each with a virtual clock.

    turns        let one rank run at a time
    usage        time a rank's own work, and count its memory and files
    laps         keep the shortest time of each stretch of work over several passes
    transport    move the bytes of an exchange for all ranks at once
    world        charge each exchange from the machine's profile

The program, its data and its result are the real ones. Only the time of the exchanges comes from a model.
"""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from bspmine.runtime.simulation.laps import Laps

if TYPE_CHECKING:
    from bspmine.runtime.recorder import TraceRecorder
    from costmodel.profile import Profile


@dataclass
class Simulation:
    """The machine to simulate, and how.

    Attributes
    ----------
    machine
        It gives the time of the exchanges, and the size of a node. Without one, exchanges take no time.
    startup_seconds, idle_bytes
        The time and the memory that a rank has taken when the program begins.
    counts_memory
        Whether to trace each rank's allocations. That slows Python code down, so the times of such a run are too long.
    watches_memory
        Whether to end with an error before this machine's memory is full. A dry run keeps to a budget instead.
    peak_bytes
        Each rank's peak memory in an earlier simulation of the same job. It is reported if memory is not counted.
    laps
        Each rank's laps in the last pass that used this object. The next pass counts none of them as longer.
    n_passes
        The number of passes that have used this object.
    cut_arrays
        For each label of the algorithm whose collective cuts an array among all ranks, the entries of all its arrays
        and the bytes of one entry.
    on_superstep
        Each rank calls it before it records an exchange, with its recorder, the label, and the size of the group.
    """

    machine: "Profile | None" = None
    startup_seconds: float = 0.0
    idle_bytes: int = 0
    counts_memory: bool = False
    peak_bytes: list[int] | None = None
    laps: dict[int, Laps] = field(default_factory=dict)
    n_passes: int = 0
    watches_memory: bool = True
    cut_arrays: dict[str, tuple[int, int]] = field(default_factory=dict)
    on_superstep: "Callable[[TraceRecorder, str, int], None] | None" = None
