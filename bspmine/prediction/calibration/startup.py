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


class StartupCost(NamedTuple):
    """The seconds and the resident bytes that some part of a rank's start takes."""

    seconds: float
    n_bytes: int

    def minus(self, part: "StartupCost") -> "StartupCost":
        """Return what is left without a part. Noise cannot make it negative."""
        return StartupCost(max(0.0, self.seconds - part.seconds), max(0, self.n_bytes - part.n_bytes))


def measure_startup(
    world: World, families: Sequence[AnyFamily], joining: StartupCost
) -> tuple[dict[int, StartupCost], dict[str, StartupCost]]:
    """Return the cost of a rank's start without any algorithm's code, and the cost of each thing that it may load.

    The first is by the number of ranks that start together, which is 1 or all. The second is by the name of a family or
    a library. `joining` is what this job's ranks took to be launched and to join MPI, beyond the start of one process.
    """
    alone = _typical([_tiny_run() for _ in range(_REPEATS)]) if world.rank == 0 else None
    alone = world.broadcast_object(alone, label="alone")
    together = alone
    if world.size > 1 and world.transport != "threads":  # Threads share the start of one process.
        together = _typical([_start_together(world, joining) for _ in range(_REPEATS)])

    libraries = _measure_libraries(world, families, alone)
    reference_code = libraries[reference.FAMILY.name]
    libraries[OTHER] = reference_code
    return {1: alone.minus(reference_code), world.size: together.minus(reference_code)}, libraries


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
