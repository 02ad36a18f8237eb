"""One run of the command, from files to a folder of results, as each of its ranks goes through it."""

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
from typing import TYPE_CHECKING, Any

from bspmine import version
from bspmine.algorithms.data_kinds import Source
from bspmine.data.layout import Layout
from bspmine.errors import InputError
from bspmine.execution import outputs, resuming, showing
from bspmine.execution.admission import Admission, RunOptions, admitted
from bspmine.execution.jobs import Job, describe, stored_prediction
from bspmine.execution.pipeline import Mined, Plan, mine, on_first_rank
from bspmine.runtime import launcher
from costmodel.measuring import measured_times, total
from costmodel.prediction_record import Estimate
from costmodel.records import AlgorithmTerms, PhaseSeconds, RunRecord, StoredCounts
from costmodel.trace import Trace
from costmodel.words import duration

if TYPE_CHECKING:
    from bspmine.runtime import World

Say = Callable[[str], None]
"""A function that prints a line for the user."""

_log = logging.getLogger("bspmine")


@dataclass(frozen=True)
class FinishedRun:
    """The record and the trace that a run wrote. `why_partial` says why its result is partial, if it is."""

    record: RunRecord
    trace: Trace
    why_partial: str | None


def execute(world: "World", job: Job, options: RunOptions, say: Say) -> FinishedRun | None:
    """Read, mine and write. Return the run on the first rank, unless the folder held it already."""
    began = _start_on_clock(world, options)
    with ExitStack() as stack:
        with world.phase("startup"):
            admission = on_first_rank(world, lambda: stack.enter_context(admitted(job, options)), "source")
        if admission.is_done:
            if world.rank == 0:
                say(f"{options.out} holds the finished run of this job")
            return None

        with world.phase("startup"):
            job, plan = _planned(world, job, options, admission, say)
            load_code(job, admission.source)
        mined = mine(world, job, plan)
        return _write(world, job, options, admission, mined, began, say)


def _start_on_clock(world: "World", options: RunOptions) -> float:
    """Return when the command began, by `world.clock`. A simulation's clock has the machine's start-up from 0."""
    if world.recorder.usage.is_simulated:
        return 0.0
    return world.clock() - (time.time() - options.began)


def load_code(job: Job, source: Source) -> None:
    """Load the code that reads this source, and that writes the job's result."""
    job.family.data.prepare(source)
    job.family.load_writer()


def _planned(world: "World", job: Job, options: RunOptions, admission: Admission, say: Say) -> tuple[Job, Plan]:
    """Return the job narrowed to the strategy of its checkpoint or its prediction, and the plan for mining it."""
    source = admission.source
    data_kind = job.family.data
    plan = Plan(
        read=lambda world, layout: data_kind.read(world, source, layout),
        checkpoints_for=lambda _, strategy: options.stopper.checkpoints(
            admission.saved or admission.identity, strategy
        ),
        announce=lambda data, lines: say("\n".join([f"{source.name}: {data}", *lines])),
        is_verbose=options.is_verbose,
    )
    if admission.saved:
        job = job.with_strategy(admission.saved["strategy"])
        plan = replace(plan, reason="resumed from the checkpoint")

    folder = options.prediction
    if folder:
        best = on_first_rank(world, lambda: _fastest_predicted(job, source, folder, world.size), "plan")
        job = job.with_strategy(best.strategy)
        reason = f"predicted to be the fastest on {best.placement}, at {duration(best.seconds.total)}"
        plan = replace(plan, reason=plan.reason or reason)
        if best.ranks == world.size and not best.problem:
            plan = replace(plan, predicted_peak=best.peak_memory_bytes)
    return job, plan


def _fastest_predicted(job: Job, source: Source, folder: Path, ranks: int) -> Estimate:
    """Return the fastest of the open strategies. Each counts with its estimate that is most like this run."""
    prediction = stored_prediction(job, source, folder)
    estimates = [estimate for estimate in prediction.points[0] if estimate.strategy in job.strategy_names]
    if not estimates:
        raise InputError(f"{folder}: does not predict {job.strategy_names[0]}; leave out --strategy or --prediction")
    runs_on_cpu = job.resources.devices.for_mining().device == "cpu"
    ranks_on_node = launcher.ranks_on_node() if launcher.is_one_of_many() else ranks

    def mismatch(estimate: Estimate) -> tuple[float, bool]:
        is_for_other_device = bool(estimate.gpu_ranks) == runs_on_cpu
        return abs(math.log(estimate.ranks / ranks)), is_for_other_device

    def misplacement(estimate: Estimate) -> tuple[bool, float]:
        return estimate.threads != job.settings.threads, abs(math.log(estimate.ranks_per_node / ranks_on_node))

    def slowness(estimate: Estimate) -> tuple[bool, float]:
        return estimate.problem is not None, estimate.seconds.total

    nearest: dict[str, Estimate] = {}
    for estimate in sorted(estimates, key=lambda entry: (mismatch(entry), misplacement(entry), slowness(entry))):
        nearest.setdefault(estimate.strategy, estimate)
    return min(nearest.values(), key=lambda entry: (mismatch(entry), slowness(entry)))


def _write(
    world: "World", job: Job, options: RunOptions, admission: Admission, mined: Mined, began: float, say: Say
) -> FinishedRun | None:
    """Save and score the result, and record the run. The files move into the folder only when all are written."""
    with ExitStack() as stack:
        with world.phase("write"):
            world.barrier(label="mined")
            mined_at = world.clock()
            options.stopper.is_too_late = True
            if world.rank == 0:  # The result is saved before it is scored, so that no error in scoring loses it.
                _log.info("writing")
                draft = stack.enter_context(outputs.drafting(options.out, admission.earlier))
                summary = job.family.save(mined.result, draft.path)
                draft.has_result = True
            world.barrier(label="saved")
            result, scores = job.family.evaluate(world, mined.result, mined.data, job.settings, job.reading)
            _record_usage(world, mined)
            world.barrier(label="scored")
        trace = world.trace_on_first_rank()
        if trace is None:
            return None

        trace.save(draft.path / "trace.json")
        why_partial = job.family.why_partial(mined.result)
        display = showing.display_of(job.family, result)
        showing.write_page(draft.path, display, job, admission.source, why_partial)
        times = total(measured_times(trace))
        record = RunRecord(
            algorithm=job.family.name,
            strategy=mined.strategy.name,
            ranks=world.size,
            gpu_ranks=sum(map(bool, mined.balance.placement.gpus)),
            supersteps=trace.supersteps,
            h_bytes=trace.h_bytes,
            seconds=_seconds(began, mined, mined_at, world.clock()),
            peak_memory_bytes=max(rank.peak_memory_bytes or 0 for rank in trace.ranks),
            result=summary | scores,
            data=describe(admission.source),
            options=job.describe(),
            counts={} if admission.saved else _true_counts(job, mined, trace),
            provenance=_provenance(world, job, options, admission, mined, trace),
            simulated=world.recorder.usage.is_simulated,
            read_bytes=max(rank.read_bytes or 0 for rank in trace.ranks),
            terms=AlgorithmTerms(times.w, times.hg, times.latency),
            nodes=len({rank.host for rank in trace.ranks}),
            threads=job.settings.threads,
        )
        record.provenance["files"] = sorted(path.name for path in draft.path.iterdir())
        record.save(draft.path / outputs.RECORD)
    resuming.remove_files(options.out)
    say(showing.terminal_text(display, record, options.out, options.is_verbose))
    return FinishedRun(record, trace, why_partial)


def _record_usage(world: "World", mined: Mined) -> None:
    """Put this rank's peak memory into its trace, and what it has read and opened since its start-up."""
    usage = world.recorder.usage
    used = world.recorder.used
    used["read_bytes"] = usage.read_bytes() - mined.read_before
    n_opened = usage.opened_files()
    if n_opened is not None and mined.opened_before is not None:
        used["opened_files"] = n_opened - mined.opened_before
    used["peak_memory_bytes"] = usage.peak_bytes()


def _seconds(began: float, mined: Mined, mined_at: float, ended: float) -> PhaseSeconds:
    """Split the time since the command began into its phases. Choosing a strategy counts as start-up."""
    startup = max(0.0, mined.loaded_at - began) + mined.chosen_at - mined.read_at
    reading = mined.read_at - mined.loaded_at
    return PhaseSeconds(startup, reading, mined_at - mined.chosen_at, ended - mined_at, ended - began)


def _true_counts(job: Job, mined: Mined, trace: Trace) -> StoredCounts:
    """Return the values of the formula's symbols, and as "shares" each rank's fraction of the rows."""
    counted_as = mined.strategy.counted_as or mined.strategy.name
    counts = job.family.true_counts(counted_as, trace, mined.data, job.settings, mined.result)
    if "shares" in counts:  # The family knows the fractions exactly.
        return counts
    weights = (mined.balance.layout or Layout.even(len(trace.ranks))).weights
    total_weight = sum(weights)
    return {**counts, "shares": [weight / total_weight for weight in weights]}


def _provenance(
    world: "World", job: Job, options: RunOptions, admission: Admission, mined: Mined, trace: Trace
) -> dict[str, Any]:
    """Return how, where and with what the run was made."""
    loaded = [name for name in ("numpy", "numba", "mpi4py") if name in sys.modules]
    return {
        "started": datetime.datetime.fromtimestamp(options.began, datetime.UTC).isoformat(timespec="seconds"),
        "command": sys.argv[1:],
        "transport": world.transport,
        "threads": world.threads,
        "versions": {
            "bspmine": version.__version__,
            "python": platform.python_version(),
            **{name: sys.modules[name].__version__ for name in loaded},
        },
        "seed": job.resources.seed,
        "chosen": mined.reason,
        "resumed": admission.saved is not None,
        "room": str(world.budget),
        "devices": str(mined.balance.placement),
        "libraries": admission.source.libraries,
        "hosts": sorted({rank.host for rank in trace.ranks}),
        "identity": admission.identity,
        "scored": admission.scoring,
    }
