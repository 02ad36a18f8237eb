"""One run from files to files, as each of its ranks goes through it."""

import datetime
import logging
import platform
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any

from bspmine import version
from bspmine.errors import InputError
from bspmine.lazy import resolve
from bspmine.planning.balance import balance
from bspmine.planning.jobs import Job, describe, writable_folder
from bspmine.runtime.resources import limited, peak_memory
from costmodel.records import Run, Seconds

if TYPE_CHECKING:
    from bspmine.runtime import World

_log = logging.getLogger("bspmine")


def check(job: Job, out: Path, overwrite: bool) -> Any:
    """Refuse a run that could not end well. Returns the source."""
    source = job.open()
    if not overwrite and (writable_folder(out) / "run.json").exists():
        raise InputError(f"{out}: holds a finished run; choose another --out, or give --overwrite")
    writable_folder(out)
    return source


def on_first_rank(world: "World", task: Callable[[], Any], label: str) -> Any:
    """Spares a shared file system the same questions from every rank."""
    return world.allgather_objects(task() if world.rank == 0 else None, label=label)[0]


def execute(
    world: "World", job: Job, out: Path, overwrite: bool, began: float, say: Callable[[str], None]
) -> Run | None:
    """Read, mine and write. `began` is when the user's command started. Only rank 0 speaks and gets the record."""
    family, strategy = job.family, job.strategies[0]
    with world.phase("startup"):
        source = on_first_rank(world, lambda: check(job, out, overwrite), "source")
        balanced = balance(world, family, job.request, job.shares)
        resolve(family.data.prepare)(source)
        read, program, count, save = map(resolve, (family.data.read, strategy.program, family.counts, family.save))
        world.barrier(label="loaded")
    loaded = time.time()
    with world.phase("read"):
        share = balanced.read(world, family, lambda world, layout: read(world, source, layout))
        world.barrier(label="read")
        if world.rank == 0:
            say(f"{source.name}: {share}\n{balanced}")
    read_at = time.time()
    with limited(world.threads):  # again, for the libraries that the family's code has just loaded
        result = program(world, share, job.settings)
    with world.phase("write"):
        world.barrier(label="mined")
        mined = time.time()
        if world.rank == 0:
            _log.info("writing")
            (out / "run.json").unlink(missing_ok=True)  # it marks a folder whose files belong together
            summary = save(result, out)
        peak = world.allreduce(peak_memory(), "max", label="peak memory").item()
    trace = world.trace()
    if world.rank > 0:
        return None
    trace.save(out / "trace.json")
    ended = time.time()
    record = Run(
        algorithm=family.name,
        strategy=strategy.name,
        ranks=world.size,
        gpu_ranks=sum(map(bool, balanced.placement.gpus)),
        supersteps=trace.supersteps,
        h_bytes=trace.h_bytes,
        seconds=Seconds(max(0.0, loaded - began), read_at - loaded, mined - read_at, ended - mined, ended - began),
        peak_memory_bytes=peak,
        result=summary,
        data=describe(source),
        options=job.settings.describe(),
        counts=count(trace, share, result),
        provenance={
            "started": datetime.datetime.fromtimestamp(began, datetime.UTC).isoformat(timespec="seconds"),
            "command": sys.argv[1:],
            "seed": job.seed,
            "transport": world.transport,
            "devices": str(balanced.placement),
            "threads": world.threads,
            "hosts": sorted({rank.host for rank in trace.ranks}),
            "versions": {
                "bspmine": version.__version__,
                "python": platform.python_version(),
                **{name: sys.modules[name].__version__ for name in ("numpy", "numba", "mpi4py") if name in sys.modules},
            },
        },
    )
    record.save(out / "run.json")
    say(f"{result}\n{record}")
    return record
