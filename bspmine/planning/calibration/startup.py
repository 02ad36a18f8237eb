"""The time and the memory that a rank takes before it reads a byte."""

import os
import subprocess
import sys
import tempfile
from pathlib import Path

from bspmine.runtime import World
from bspmine.runtime.launcher import outside_launcher
from costmodel.records import Run


def measure_startup(world: World, joining_seconds: float) -> dict[int, tuple[float, int]]:
    """(seconds, bytes) for one rank and for all, from real runs of the command on two baskets.

    Ranks cannot start an MPI job of their own, so each starts a one-rank run at the same moment, and the time
    that this job took to launch and join is added. Threads share one start.
    """
    alone = world.allgather_objects(_tiny_run() if world.rank == 0 else None, label="alone")[0]
    if world.size == 1 or world.transport == "threads":
        return {1: alone, world.size: alone}
    seconds, memory = map(max, zip(*world.allgather_objects(_tiny_run(), label="together"), strict=True))
    return {1: alone, world.size: (seconds + joining_seconds, memory)}


def _tiny_run() -> tuple[float, int]:
    """The quicker of two."""
    with tempfile.TemporaryDirectory(prefix="bspmine-") as folder:
        data = Path(folder, "baskets.dat")
        data.write_text("1 2 3\n1 2\n")
        command = [sys.executable, "-m", "bspmine", "run", "apriori", os.fspath(data), "--min-count=1", "--device=cpu"]
        records = []
        for out in (Path(folder, "first"), Path(folder, "second")):
            subprocess.run([*command, "--out", out], env=outside_launcher(), capture_output=True, check=True)
            records.append(Run.load(out / "run.json"))
    return min((record.seconds.startup, record.peak_memory_bytes) for record in records)
