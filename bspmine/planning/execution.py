"""One run from files to files, as each of its ranks goes through it."""

import datetime
import logging
import math
import platform
import sys
import time
from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from bspmine import version
from bspmine.errors import InputError
from bspmine.lazy import resolve
from bspmine.planning import outputs, resuming
from bspmine.planning.balance import balance
from bspmine.planning.jobs import Job, describe, writable_folder
from bspmine.runtime.resources import limited, peak_memory
from bspmine.runtime.room import agree_on_room, check_scratch
from costmodel.records import Prediction, Run, Seconds, job_of
from costmodel.words import duration, plural

if TYPE_CHECKING:
    from bspmine.runtime import World

_log = logging.getLogger("bspmine")


@dataclass(frozen=True)
class Order:
    """How a job is to be run. `began` is when the user's command started."""

    out: Path
    began: float
    stopper: resuming.Stopper
    overwrite: bool = False
    resume: bool = False
    prediction: Path | None = None


class Checked(NamedTuple):
    """`resumed` is the strategy of the checkpoint to go on from. A job `is_done` if there is nothing to resume."""

    source: Any
    identity: dict[str, Any]
    resumed: str | None = None
    is_done: bool = False


def check(job: Job, order: Order) -> Checked:
    """Refuse a run that could not end well, or that would cost an earlier one."""
    source = job.open()
    out, identity = writable_folder(order.out), resuming.identity(job, source)
    if (finished := outputs.finished_run(out)) and not order.overwrite:
        if order.resume and isinstance(finished, Run) and _is_same(finished, job, identity):
            return Checked(source, identity, is_done=True)
        raise InputError(f"{out}: holds a finished run; choose another --out, or give --overwrite")
    if not (order.resume or order.overwrite) and resuming.files_in(out):
        raise InputError(f"{out}: holds a checkpoint; give --resume to go on from it, or --overwrite to start anew")
    if job.budget:
        check_scratch(job.scratch)
    return Checked(source, identity, resuming.saved_strategy(job, identity, out) if order.resume else None)


def _is_same(run: Run, job: Job, identity: dict[str, Any]) -> bool:
    is_open = run.strategy in [each.name for each in job.strategies]
    return is_open and (run.provenance.get("identity"), run.provenance.get("scored")) == (identity, _scored(job))


def _scored(job: Job) -> str:
    """The options that change a run's scores, but not its checkpoints."""
    return repr([getattr(job.settings, name, None) for name in ("test", "map_label")])


def _prepared(job: Job, order: Order) -> Checked:
    checked = check(job, order)
    outputs.tidy(order.out)
    for path in () if checked.resumed else resuming.files_in(order.out):
        path.unlink()
    return checked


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


def execute(world: "World", job: Job, order: Order, say: Callable[[str], None]) -> str | None:
    """Read, mine and write. Returns why the result is partial, if it is."""
    family, out, settled = job.family, order.out, None
    with world.phase("startup"):
        source, identity, resumed, is_done = on_first_rank(world, lambda: _prepared(job, order), "source")
        if is_done:
            if world.rank == 0:
                say(f"{out} holds the finished run of this job")
            return None
        if resumed:
            job, settled = replace(job, strategies=family.strategies_named(resumed)), "resumed from the checkpoint"
        elif plan := order.prediction:
            name, settled = on_first_rank(world, lambda: _as_predicted(job, source, plan, world.size), "plan")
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
    with ExitStack() as stack:
        with world.phase("startup"):
            stack.enter_context(limited(world.threads))  # again, for the libraries that have been loaded since
            if world.rank == 0:
                reason = f"\n{strategy.name}: {why}" if (why := why or settled) else ""
                say(f"{source.name}: {share}\n{balanced}{reason}")
        chosen, checkpoints = time.time(), order.stopper.checkpoints(identity, strategy.name)
        result = resolve(strategy.program)(world, share, job.settings, checkpoints)
    with ExitStack() as stack:
        with world.phase("write"):
            world.barrier(label="mined")
            mined, order.stopper.is_too_late = time.time(), True
            if family.evaluate:
                result = resolve(family.evaluate)(world, result, share, job.settings, job.reading)
            if world.rank == 0:
                _log.info("writing")
                summary = save(result, draft := stack.enter_context(outputs.drafting(out)))
            peak = world.allreduce(peak_memory(), "max", label="peak memory").item()
        trace, partial = world.trace(), getattr(result, "partial", None)
        if world.rank > 0:
            return partial
        trace.save(draft / "trace.json")
        startup, ended = max(0.0, loaded - order.began) + chosen - read_at, time.time()
        record = Run(
            algorithm=family.name,
            strategy=strategy.name,
            ranks=world.size,
            gpu_ranks=sum(map(bool, balanced.placement.gpus)),
            supersteps=trace.supersteps,
            h_bytes=trace.h_bytes,
            seconds=Seconds(startup, read_at - loaded, mined - chosen, ended - mined, ended - order.began),
            peak_memory_bytes=peak,
            result=summary,
            data=describe(source),
            options=job.describe(),
            counts={} if resumed else resolve(strategy.counts)(trace, share, job.settings, result),
            provenance={
                **_provenance(world, order.began),
                "seed": job.seed,
                "chosen": why,
                "resumed": bool(resumed),
                "devices": str(balanced.placement),
                "libraries": source.libraries,
                "hosts": sorted({rank.host for rank in trace.ranks}),
                "identity": identity,
                "scored": _scored(job),
                "files": sorted(path.name for path in draft.iterdir()),
            },
        )
        record.save(draft / "run.json")
    for path in resuming.files_in(out):
        path.unlink()
    say(f"{result}\n{record}\nwrote {out}")
    return partial


def _provenance(world: "World", began: float) -> dict[str, Any]:
    return {
        "started": datetime.datetime.fromtimestamp(began, datetime.UTC).isoformat(timespec="seconds"),
        "command": sys.argv[1:],
        "transport": world.transport,
        "threads": world.threads,
        "versions": {
            "bspmine": version.__version__,
            "python": platform.python_version(),
            **{name: sys.modules[name].__version__ for name in ("numpy", "numba", "mpi4py") if name in sys.modules},
        },
    }
