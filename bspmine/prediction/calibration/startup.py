"""Measure the time and the memory that a rank takes before it reads any data.

They come from real runs of the command, of the `reference` algorithm on two lines of input.
"""

import json
import math
import statistics
import subprocess
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from bspmine.algorithms import FAMILIES
from bspmine.algorithms.family import AnyFamily
from bspmine.prediction.calibration import reference
from bspmine.runtime import World
from bspmine.runtime.launcher import outside_launcher, own_command
from costmodel.profile import OTHER
from costmodel.records import RunRecord

_REPEATS = 3
"""A start is timed so many times. One may have had to compile, to read the code from the disk, or to share its core."""
_BARE_REPEATS = 5
"""The start without any library is part of every job and gives the noise of all starts, so it is timed more often."""


class StartupCost(NamedTuple):
    """The seconds and the resident bytes that some part of a rank's start takes."""

    seconds: float
    n_bytes: int

    def minus(self, part: "StartupCost") -> "StartupCost":
        """Return what is left without a part. Noise cannot make it negative."""
        return StartupCost(max(0.0, self.seconds - part.seconds), max(0, self.n_bytes - part.n_bytes))


class StartupFigures(NamedTuple):
    """What starting takes.

    Attributes
    ----------
    by_ranks
        The cost of a rank's start without any algorithm's code, by the ranks that start together, which are 1 or all.
    libraries
        The cost of each thing that it may load, by the name of a family or a library.
    spread
        The relative error with which these figures give the time of another start.
    """

    by_ranks: dict[int, StartupCost]
    libraries: dict[str, StartupCost]
    spread: float


def measure_startup(world: World, families: Sequence[AnyFamily], joining: StartupCost) -> StartupFigures:
    """Time the start. `joining` is what this job's ranks took to be launched and to join MPI, beyond one process."""
    lone_starts = [_tiny_run() for _ in range(_BARE_REPEATS)] if world.rank == 0 else None
    lone_starts = world.broadcast_object(lone_starts, label="alone")
    joint_starts = lone_starts
    if world.size > 1 and world.transport != "threads":  # Threads share the start of one process.
        joint_starts = [_start_together(world, joining) for _ in range(_BARE_REPEATS)]

    alone = _typical(lone_starts)
    libraries = _measure_libraries(world, families, alone)
    reference_code = libraries[reference.FAMILY.name]
    libraries[OTHER] = reference_code
    by_ranks = {1: alone.minus(reference_code), world.size: _typical(joint_starts).minus(reference_code)}
    return StartupFigures(by_ranks, libraries, _spread(lone_starts, joint_starts))


def _spread(*series: list[StartupCost]) -> float:
    """Return the relative error of a start that is predicted by its series.

    The starts of a series follow each other, so a drift of the machine's speed is common to them. A later start has a
    drift of its own, and is taken to differ from the series as much as two of its starts differ from each other.
    """
    variances = [statistics.variance(math.log(cost.seconds) for cost in starts) for starts in series]
    return math.sqrt(2 * statistics.fmean(variances))


def launch_seconds(world: World, joining: StartupCost) -> float:
    """Return the time that each doubling of the ranks adds to their start, since launchers and MPI work along a tree.

    Ranks that are threads were not launched, and show nothing.
    """
    if world.size == 1 or world.transport == "threads":
        return 0.0
    return world.allreduce(joining.seconds, "max", label="joining").item() / math.log2(world.size)


def _start_together(world: World, joining: StartupCost) -> StartupCost:
    """Ranks cannot start an MPI job of their own. So each starts a run of one rank at once, and `joining` is added."""
    runs, joinings = zip(*world.allgather_objects((_tiny_run(), joining), label="together"), strict=True)
    seconds = max(cost.seconds for cost in runs) + max(cost.seconds for cost in joinings)
    n_bytes = max(cost.n_bytes for cost in runs) + max(cost.n_bytes for cost in joinings)
    return StartupCost(seconds, n_bytes)


def _measure_libraries(
    world: World, families: Sequence[AnyFamily], without_arrow: StartupCost
) -> dict[str, StartupCost]:
    """The first rank times the loading of Arrow, while the last times that of each built-in family's code."""
    local = {}
    if world.rank == 0:
        with_arrow = _typical([_tiny_run(reference.INPUT_WITH_ARROW) for _ in range(_REPEATS)])
        local["arrow"] = with_arrow.minus(without_arrow)
    if world.rank == world.size - 1:
        names = [family.name for family in families if family.name in FAMILIES]
        repeats = [_loading_costs(names) for _ in range(_REPEATS)]
        local |= {name: _typical([costs[name] for costs in repeats]) for name in repeats[0]}
    by_rank = world.allgather_objects(local, label="libraries")
    return by_rank[0] | by_rank[-1]


def _typical(costs: list[StartupCost]) -> StartupCost:
    """Return the median seconds and the median bytes."""
    seconds, n_bytes = zip(*costs, strict=True)
    return StartupCost(statistics.median(seconds), statistics.median_low(n_bytes))


def _loading_costs(family_names: list[str]) -> dict[str, StartupCost]:
    names = dict.fromkeys([reference.FAMILY.name, *family_names])
    command = own_command(*names, module=f"{__package__}.loading")
    printed = subprocess.run(command, env=outside_launcher(), capture_output=True, check=True).stdout
    return {name: StartupCost(seconds, n_bytes) for name, seconds, n_bytes in map(json.loads, printed.splitlines())}


def _tiny_run(content: str = reference.INPUT_WITHOUT_ARROW) -> StartupCost:
    """Run the command in a new process, and return the start-up time and the peak memory that it records."""
    with tempfile.TemporaryDirectory(prefix="bspmine-") as folder:
        data = Path(folder, "input")
        data.write_text(content)
        arguments = [reference.FAMILY.name, str(data), *reference.FLAGS, "--device=cpu", f"--out={folder}"]
        subprocess.run(own_command("run", *arguments), env=outside_launcher(), capture_output=True, check=True)
        record = RunRecord.load(Path(folder, "run.json"))
    return StartupCost(record.seconds.startup, record.peak_memory_bytes)
