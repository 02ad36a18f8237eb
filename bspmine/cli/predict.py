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
    data: Annotated[
        str | None, typer.Argument(metavar="[DATA]", help="A file, a folder of parts or a quoted glob; or a sample.")
    ] = None,
    *,
    out: flags.OutFolder,
    ranks: flags.RankCounts = None,
    machine: flags.Machine = None,
    changes: flags.Set = None,
    deadline: flags.Deadline = None,
    rows: Annotated[str | None, typer.Option(metavar="N", help="Predict for so many rows, such as 1e9.")] = None,
    columns: Annotated[str | None, typer.Option(metavar="M", help="Predict for so many attributes or items.")] = None,
    pilot_seconds: Annotated[str | None, typer.Option(metavar="S", help="The time that the pilot may take.")] = None,
    figures: flags.Figures = "svg",
    strategy: flags.Strategy = "auto",
    device: Annotated[str, typer.Option(metavar="NAME", help="cpu, gpu, or auto: weigh both.")] = "auto",
    gpu_ranks: flags.GpuRanks = None,
    threads: flags.Threads = None,
    memory: flags.Memory = None,
    scratch: flags.Scratch = None,
    seed: flags.Seed = 0,
) -> None:
    """Predict a run's time, traffic and memory from a sample."""
    prediction = bspmine.predict(
        family.reference or family.name,
        data,
        ranks=flags.whole_numbers(ranks),
        machine=machine,
        set=flags.named_values("--set", changes),
        deadline=deadline,
        rows=rows,
        columns=columns,
        pilot_seconds=pilot_seconds,
        out=out,
        figures=figures,
        strategy=strategy,
        device=device,
        gpu_ranks=flags.whole_numbers(gpu_ranks),
        seed=seed,
        threads=threads,
        memory=memory,
        scratch=scratch,
        **options,
    )
    terminal.say(f"{prediction.data.name}: {prediction.data.read_as}\n{prediction}\n{out / 'report.html'}")


def sketch(
    file: Annotated[
        str, typer.Argument(metavar="FILE.toml", help="Or one of the examples networks, apriori, pagerank.")
    ],
    out: flags.OutFolder,
    param: Annotated[
        list[str] | None, typer.Option(metavar="n=1e6,1e7", help="Set or sweep a parameter. May be repeated.")
    ] = None,
    ranks: flags.RankCounts = None,
    machine: flags.Machine = None,
    changes: flags.Set = None,
    deadline: flags.Deadline = None,
    device: Annotated[str, typer.Option(metavar="NAME", help="cpu, or gpu for a GPU on every rank.")] = "cpu",
    figures: flags.Figures = "svg",
) -> None:
    """Cost an algorithm that nobody has written, from a file of formulas."""
    prediction = bspmine.predict(
        "sketch",
        file,
        params={name: values.split(",") for name, values in flags.named_values("--param", param).items()},
        ranks=flags.whole_numbers(ranks),
        machine=machine,
        set=flags.named_values("--set", changes),
        deadline=deadline,
        device=device,
        out=out,
        figures=figures,
    )
    terminal.say(f"{prediction.algorithm}\n{prediction}\n{out / 'report.html'}")
