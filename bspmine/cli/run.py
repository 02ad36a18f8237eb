"""`bspmine run` mines data on some ranks, and writes the result into a folder."""

from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from bspmine.algorithms.family import AnyFamily
from bspmine.cli import options as flags
from bspmine.cli import ranks, terminal
from bspmine.errors import InputError
from bspmine.execution.resources import Resources
from bspmine.options import Option
from bspmine.options.kinds import Duration

if TYPE_CHECKING:
    from bspmine.runtime import World

STALL_TIMEOUT = Option("stall_timeout", Duration(), "End the job if its ranks wait so long for one.", metavar="TIME")
OPTIONS = (*Resources.options(), STALL_TIMEOUT)


@click.command(epilog=flags.DATA_HELP)
@click.argument("data")
@flags.out_folder
@flags.n_ranks
@click.option("--prediction", type=flags.PATH, metavar="DIR", help="Let auto choose by this prediction of the job.")
@flags.transport
@flags.overwrite_run
@click.option("--resume", is_flag=True, help="Go on from the checkpoint in --out, if any.")
@click.option("-v", "is_verbose", is_flag=True, help="Also print the devices, the choice of strategy, and all phases.")
def run(
    family: AnyFamily,
    options: dict[str, Any],
    data: str,
    out: Path,
    n_ranks: int | None,
    prediction: Path | None,
    transport: str,
    overwrite: bool,
    resume: bool,
    is_verbose: bool,
) -> None:
    """Mine data, and write the result with its trace."""
    from bspmine.execution.admission import RunOptions, check
    from bspmine.execution.jobs import Job
    from bspmine.execution.resuming import Stopper
    from bspmine.execution.runs import execute
    from bspmine.runtime.signals import on_stop

    stall_seconds = STALL_TIMEOUT.kind.parse(STALL_TIMEOUT.flag, options.pop(STALL_TIMEOUT.name))
    job = Job.of(family, data, **options)
    stopper = Stopper(out, job.resources.checkpoint_every)
    run_options = RunOptions(out, ranks.began(), stopper, overwrite, resume, prediction, is_verbose)

    def program(world: "World") -> str | None:
        try:
            finished = execute(world, job, run_options, terminal.say)
            return finished.why_partial if finished else None
        finally:
            stopper.is_too_late = True

    with on_stop(stopper):
        why_partial = ranks.on_ranks(
            program, lambda: check(job, run_options), n_ranks, transport, job.resources.threads, stall_seconds
        )
    if why_partial:
        raise InputError(why_partial)
