"""Decide, before any work, whether a run may start in its folder, and whether it resumes."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

from bspmine.algorithms.data_kinds import Source
from bspmine.algorithms.display import RESULT_PAGE
from bspmine.data.finding import find_files
from bspmine.errors import InputError
from bspmine.execution import outputs, resuming
from bspmine.execution.destinations import writable_folder
from bspmine.execution.jobs import Job
from bspmine.execution.resuming import Identity
from bspmine.runtime.memory_budget import check_scratch
from costmodel.records import RunRecord


@dataclass(frozen=True)
class RunOptions:
    """Where the command writes a run, and how it treats what is there.

    `began` is when the command started. A run that `is_verbose` also prints its devices, why it took its strategy, its
    supersteps and its phases.
    """

    out: Path
    began: float
    stopper: resuming.Stopper
    overwrite: bool = False
    resume: bool = False
    prediction: Path | None = None
    is_verbose: bool = False


@dataclass(frozen=True)
class Admission:
    """What the first rank found out about a job and its folder.

    `saved` is the identity of the checkpoint to go on from. `earlier` is the run that the result will replace; or, if
    the job `is_done`, its own.
    """

    source: Source
    identity: Identity
    scoring: str
    earlier: RunRecord | None
    saved: Identity | None = None
    is_done: bool = False


def check(job: Job, options: RunOptions) -> None:
    """Refuse what `admitted` would refuse, before any rank is started."""
    with _examined(job, options):
        pass


@contextmanager
def admitted(job: Job, options: RunOptions) -> Iterator[Admission]:
    """Hold the run's folder for the block, rid of checkpoints that the run does not resume from."""
    with _examined(job, options) as admission:
        if admission.saved is None:
            resuming.remove_files(options.out)
        yield admission


@contextmanager
def _examined(job: Job, options: RunOptions) -> Iterator[Admission]:
    source = job.open()
    with outputs.claimed(writable_folder(options.out)):
        identity = resuming.identity_on_files(job, source)
        outputs.tidy(options.out)
        yield _admission(job, options, source, identity)


def _admission(job: Job, options: RunOptions, source: Source, identity: Identity) -> Admission:
    """Refuse a run that could not end well, or that would cost the user a file."""
    out = options.out
    scoring = resuming.scoring(job)
    earlier = outputs.recorded_run(out)
    if earlier and not earlier.result.get("partial") and not options.overwrite:
        _check_is_done(job, options, earlier, identity, scoring)
        resuming.check_replaceable(out)
        return Admission(source, identity, scoring, earlier, is_done=True)

    inputs = [file.path for file in source.files]
    if job.settings.test_file:
        inputs += [file.path for file in find_files(job.settings.test_file)]
    names = {"trace.json", RESULT_PAGE, *job.family.files}
    outputs.check_inputs(out, names | outputs.files_of(earlier), inputs)
    outputs.check_names(out, names, earlier)
    if job.resources.memory:
        check_scratch(job.resources.scratch)

    if options.resume:
        saved = resuming.saved_identity(out)
        if saved:
            resuming.check_same_job(out, saved, identity, job, "repeat that run's command, or give --overwrite alone")
            source = resuming.source_of_checkpoint(job, source, saved)
        return Admission(source, identity, scoring, earlier, saved)
    resuming.check_replaceable(out)
    if resuming.files_in(out) and not options.overwrite:
        raise InputError(f"{out}: holds a checkpoint; give --resume to go on from it, or --overwrite to start anew")
    return Admission(source, identity, scoring, earlier)


def _check_is_done(job: Job, options: RunOptions, run: RunRecord, identity: Identity, scoring: str) -> None:
    """Refuse to replace a finished run. Resuming that very job is no error, and leaves nothing to do."""
    is_open_strategy = run.strategy in job.strategy_names
    recorded = run.provenance.get("identity")
    is_same_job = isinstance(recorded, dict) and {**recorded, "edition": identity["edition"]} == identity
    if not options.resume:
        held = "a finished run"
    elif not is_open_strategy or not is_same_job:
        held = "a finished run of other options, data or --init centres"
    elif run.provenance.get("scored") != scoring:
        held = "a finished run that was scored on another --test table or --map-label (`bspmine apply` scores it anew)"
    else:
        return
    raise InputError(f"{options.out}: holds {held}; choose another --out, or give --overwrite")
