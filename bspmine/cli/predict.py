"""`bspmine predict`."""

from typing import Annotated, Any

import typer

import bspmine
from bspmine.algorithms.family import Family
from bspmine.cli import options as flags
from bspmine.cli import terminal


def predict(
    family: Family,
    options: dict[str, Any],
    data: flags.Data,
    out: flags.OutFolder,
    ranks: Annotated[
        str | None, typer.Option(metavar="1,2,4", help="Rank counts; by default up to those calibrated.")
    ] = None,
    machine: Annotated[
        str | None, typer.Option(metavar="FILE", help="A profile; by default this machine's, measured once.")
    ] = None,
    strategy: flags.Strategy = "auto",
    device: flags.Device = "auto",
    gpu_ranks: flags.GpuRanks = None,
    threads: Annotated[int | None, typer.Option(metavar="T", help="A rank's threads for a tree.")] = None,
    memory: flags.Memory = None,
    scratch: flags.Scratch = None,
    seed: flags.Seed = 0,
) -> None:
    """Predict a run's time, traffic and memory from a sample."""
    prediction = bspmine.predict(
        family.name,
        data,
        ranks=flags.whole_numbers(ranks),
        machine=machine,
        out=out,
        strategy=strategy,
        device=device,
        gpu_ranks=flags.whole_numbers(gpu_ranks),
        seed=seed,
        threads=threads,
        memory=memory,
        scratch=scratch,
        **options,
    )
    terminal.say(f"{data}: {prediction.data.read_as}\n{prediction}\n{out / 'report.html'}")
