"""The time and the memory that a rank takes before it reads a byte."""

import subprocess
import tempfile
from pathlib import Path

from bspmine.runtime import World
from bspmine.runtime.launcher import outside_launcher, own_command
from costmodel.records import Run


def measure_startup(world: World, joining_seconds: float) -> dict[int, tuple[float, int]]:
    """(seconds, bytes) for one rank and for all, from real runs of the command on two baskets.

    Ranks cannot start an MPI job of their own, so each starts a one-rank run at the same moment, and the time
    that this job took to launch and join is added. Threads share one start.
    """
    alone = world.allgather_objects(min(_tiny_run(), _tiny_run()) if world.rank == 0 else None, label="alone")[0]
    if world.size == 1 or world.transport == "threads":
        return {1: alone, world.size: alone}
    seconds, memory = map(max, zip(*world.allgather_objects(_tiny_run(), label="together"), strict=True))
    return {1: alone, world.size: (seconds + joining_seconds, memory)}


def measure_libraries(world: World, plain: tuple[float, int]) -> dict[str, tuple[float, int]]:
    """The further seconds and bytes that a rank takes to load what reads tables."""
    table = _tiny_run("order,item\n1,a\n1,b\n") if world.rank == 0 else None
    seconds, memory = world.allgather_objects(table, label="table")[0]
    return {"arrow": (max(0.0, seconds - plain[0]), max(0, memory - plain[1]))}


def _tiny_run(content: str = "1 2 3\n1 2\n") -> tuple[float, int]:
    with tempfile.TemporaryDirectory(prefix="bspmine-") as folder:
        data = Path(folder, "baskets")
        data.write_text(content)
        command = own_command("run", "apriori", str(data), "--min-count=1", "--device=cpu", f"--out={folder}")
        subprocess.run(command, env=outside_launcher(), capture_output=True, check=True)
        record = Run.load(Path(folder, "run.json"))
    return record.seconds.startup, record.peak_memory_bytes
