"""`bspmine simulate` runs a job on many ranks that take turns on this machine, and writes its folder."""

from pathlib import Path
from typing import Any

import click

from bspmine.algorithms.family import AnyFamily
from bspmine.cli import options as flags
from bspmine.cli import ranks, terminal
from bspmine.errors import InputError
from bspmine.execution.resources import Resources

OPTIONS = Resources.options()


@click.command(epilog=flags.DATA_HELP)
@click.argument("data")
@flags.out_folder
@click.option("-n", "n_ranks", type=int, required=True, metavar="P", help="Simulate so many ranks, up to 4,096.")
@flags.machine
@flags.changes
@click.option("--against", type=int, metavar="P", help="Compare with so many ranks; by default a quarter. 0 for none.")
@click.option("--repeats", type=int, default=2, metavar="N", help="Time the job so often, to leave out the noise.")
@flags.overwrite_run
def simulate(
    family: AnyFamily,
    options: dict[str, Any],
    data: str,
    out: Path,
    n_ranks: int,
    machine: str | None,
    changes: tuple[str, ...],
    against: int | None,
    repeats: int,
    overwrite: bool,
) -> None:
    """Rehearse a run on many ranks, which take turns on this machine."""
    from bspmine.execution.admission import RunOptions
    from bspmine.execution.jobs import Job
    from bspmine.execution.resuming import Stopper
    from bspmine.prediction import simulating
    from bspmine.prediction.calibration import profiles

    job = Job.of(family, data, **options)
    stopper = Stopper(out, job.resources.checkpoint_every)
    run_options = RunOptions(out, ranks.began(), stopper, overwrite, is_verbose=True)  # The cost is what is asked for.
    machine_changes = flags.named_values("--set", changes)
    simulating.check_request(job, run_options, n_ranks, against, repeats)
    profile = profiles.find(machine, machine_changes)
    finished = simulating.simulate(job, run_options, n_ranks, profile, against, repeats, terminal.say)
    if finished.why_partial:
        raise InputError(finished.why_partial)
