"""`bspmine run`."""

from pathlib import Path
from typing import Annotated, Any

import typer

from bspmine.algorithms.family import Family
from bspmine.cli import options as flags
from bspmine.cli import ranks, terminal
from bspmine.errors import InputError


def run(
    family: Family,
    options: dict[str, Any],
    data: flags.Data,
    out: flags.OutFolder,
    n_ranks: flags.Ranks = None,
    threads: Annotated[
        int | None,
        typer.Option(metavar="T", help="A rank's threads for a tree, and the cap on those of its libraries."),
    ] = None,
    strategy: flags.Strategy = "auto",
    device: flags.Device = "auto",
    gpu_ranks: flags.GpuRanks = None,
    shares: Annotated[
        str, typer.Option(metavar="HOW", help="Rows by rank: even, measured, weights such as 3,1, or auto.")
    ] = "auto",
    memory: flags.Memory = None,
    scratch: flags.Scratch = None,
    prediction: Annotated[
        Path | None, typer.Option(metavar="DIR", help="Let auto choose by this prediction of the job.", readable=False)
    ] = None,
    seed: flags.Seed = 0,
    transport: flags.Transport = "auto",
    overwrite: Annotated[bool, typer.Option("--overwrite", help="Replace a finished run in --out.")] = False,
) -> None:
    """Mine data, and write the result with its trace."""
    from bspmine.planning.execution import check, execute
    from bspmine.planning.jobs import Job

    job = Job.of(
        family, data, options, strategy, device, flags.whole_numbers(gpu_ranks), shares, seed, memory, scratch, threads
    )
    partial = ranks.on_ranks(
        lambda world: execute(world, job, out, overwrite, ranks.began(), terminal.say, prediction),
        lambda: check(job, out, overwrite),
        n_ranks,
        transport,
        threads,
    )
    terminal.say(f"wrote {out}")
    if partial:
        raise InputError(partial)
