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
    seed: flags.Seed = 0,
) -> None:
    """Predict a run's time, traffic and memory from a sample."""
    counts = None if ranks is None else [int(n) if n.strip().isdecimal() else 0 for n in ranks.split(",")]
    prediction = bspmine.predict(
        family.name,
        data,
        ranks=counts,
        machine=machine,
        out=out,
        strategy=strategy,
        device=device,
        seed=seed,
        **options,
    )
    terminal.say(f"{data}: {prediction.data.read_as}\n{prediction}\n{out / 'report.html'}")
