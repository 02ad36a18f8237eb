"""One run from files to files, as each of its ranks goes through it."""

import datetime
import logging
import math
import platform
import sys
import time
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from bspmine import version
from bspmine.errors import InputError
from bspmine.lazy import resolve
from bspmine.planning.balance import balance
from bspmine.planning.jobs import Job, describe, writable_folder
from bspmine.runtime.resources import limited, peak_memory
from bspmine.runtime.room import agree_on_room, check_scratch
from costmodel.files import FormatError
from costmodel.records import Prediction, Run, Seconds, job_of
from costmodel.words import duration, plural

if TYPE_CHECKING:
    from bspmine.runtime import World

_log = logging.getLogger("bspmine")


def check(job: Job, out: Path, overwrite: bool) -> Any:
    """Refuse a run that could not end well. Returns the source."""
    source = job.open()
    if not overwrite and _is_finished(writable_folder(out) / "run.json"):
        raise InputError(f"{out}: holds a finished run; choose another --out, or give --overwrite")
    writable_folder(out)
    if job.budget:
        check_scratch(job.scratch)
    return source


def _is_finished(path: Path) -> bool:
    try:
        return path.exists() and not Run.load(path).result.get("partial")
    except FormatError:
        return True


def _as_predicted(job: Job, source: Any, folder: Path, ranks: int) -> tuple[str, str]:
    """The fastest of the open strategies, by a prediction of this job on the nearest number of ranks."""
    prediction = Prediction.load(folder / "prediction.json")
    if not prediction.is_about(job.family.name, job.describe(), describe(source)):
        raise InputError(f"{folder}: is the prediction of another job ({job_of(prediction)}); predict this one")
    names = [strategy.name for strategy in job.strategies]
    estimates = [estimate for estimate in prediction.points[0] if estimate.strategy in names]
    if not estimates:
        raise InputError(f"{folder}: does not predict {names[0]}; leave out --strategy or --prediction")
    best = min(estimates, key=lambda e: (abs(math.log(e.ranks / ranks)), e.problem is not None, e.seconds.total))
    return (
        best.strategy,
        f"predicted to be the fastest on {plural(best.ranks, 'rank')}, at {duration(best.seconds.total)}",
    )


def on_first_rank(world: "World", task: Callable[[], Any], label: str) -> Any:
    """Spares a shared file system the same questions from every rank."""
    return world.allgather_objects(task() if world.rank == 0 else None, label=label)[0]


def execute(
    world: "World",
    job: Job,
    out: Path,
    overwrite: bool,
    began: float,
    say: Callable[[str], None],
    prediction: Path | None = None,
) -> str | None:
    """Read, mine and write. `began` is when the user's command started. Returns why the result is partial, if it is."""
    family, predicted = job.family, None
    with world.phase("startup"):
        source = on_first_rank(world, lambda: check(job, out, overwrite), "source")
        if prediction is not None:
            name, predicted = on_first_rank(world, lambda: _as_predicted(job, source, prediction, world.size), "plan")
            job = replace(job, strategies=family.strategies_named(name))
        balanced = balance(world, family, job.request, job.shares)
        resolve(family.data.prepare)(source)
        read, save, *_ = map(resolve, (family.data.read, family.save, *(each.program for each in job.strategies)))
        agree_on_room(world, job.budget, job.scratch)
        world.barrier(label="loaded")
    loaded = time.time()
    with world.phase("read"):
        share = balanced.read(world, family, lambda world, layout: read(world, source, layout))
        world.barrier(label="read")
    read_at = time.time()
    strategy, why = job.choose(world, share)
    if world.rank == 0:
        say(f"{source.name}: {share}\n{balanced}" + (f"\n{strategy.name}: {why}" if (why := why or predicted) else ""))
    chosen = time.time()
    with limited(world.threads):  # again, for the libraries that the family's code has just loaded
        result = resolve(strategy.program)(world, share, job.settings)
    with world.phase("write"):
        world.barrier(label="mined")
        mined = time.time()
        if family.evaluate:
            result = resolve(family.evaluate)(world, result, share, job.settings, job.reading)
        if world.rank == 0:
            _log.info("writing")
            (out / "run.json").unlink(missing_ok=True)  # it marks a folder whose files belong together
            summary = save(result, out)
        peak = world.allreduce(peak_memory(), "max", label="peak memory").item()
    trace = world.trace()
    partial = getattr(result, "partial", None)
    if world.rank > 0:
        return partial
    trace.save(out / "trace.json")
    startup, ended = max(0.0, loaded - began) + chosen - read_at, time.time()
    record = Run(
        algorithm=family.name,
        strategy=strategy.name,
        ranks=world.size,
        gpu_ranks=sum(map(bool, balanced.placement.gpus)),
        supersteps=trace.supersteps,
        h_bytes=trace.h_bytes,
        seconds=Seconds(startup, read_at - loaded, mined - chosen, ended - mined, ended - began),
        peak_memory_bytes=peak,
        result=summary,
        data=describe(source),
        options=job.describe(),
        counts=resolve(strategy.counts)(trace, share, job.settings, result),
        provenance={
            "started": datetime.datetime.fromtimestamp(began, datetime.UTC).isoformat(timespec="seconds"),
            "command": sys.argv[1:],
            "seed": job.seed,
            "chosen": why,
            "transport": world.transport,
            "devices": str(balanced.placement),
            "threads": world.threads,
            "libraries": source.libraries,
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
    return partial
