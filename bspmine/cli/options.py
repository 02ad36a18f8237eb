"""Options that commands share, and commands built from a family's declaration."""

import csv
import inspect
import re
from collections.abc import Callable, Iterable, Sequence
from functools import partial
from pathlib import Path
from typing import Annotated, Any

import typer

from bspmine.algorithms.family import Family, Option
from bspmine.errors import InputError

Data = Annotated[str, typer.Argument(metavar="DATA", help="A file, a folder of parts, or a quoted glob.")]
OutFolder = Annotated[Path, typer.Option("--out", metavar="DIR", help="The folder to write to.", readable=False)]
Overwrite = Annotated[bool, typer.Option("--overwrite", help="Replace --out even if this command did not write it.")]
Ranks = Annotated[int | None, typer.Option("-n", metavar="P", help="Start so many ranks. Leave it out under mpirun.")]
Transport = Annotated[str, typer.Option(metavar="NAME", help="mpi, threads, or auto: mpi if there is an mpiexec.")]
Strategy = Annotated[str, typer.Option(metavar="NAME", help="A strategy, its column's name, or auto.")]
Device = Annotated[str, typer.Option(metavar="NAME", help="cpu, gpu, or auto: the CPU, but for --gpu-ranks.")]
GpuRanks = Annotated[str | None, typer.Option(metavar="0,4", help="The only ranks that take a GPU.")]
Memory = Annotated[str | None, typer.Option(metavar="SIZE", help="The most that a rank may hold, such as 2G.")]
Scratch = Annotated[str | None, typer.Option(metavar="DIR", help="Where --memory keeps the rest; by default TMPDIR.")]
Threads = Annotated[
    int | None, typer.Option(metavar="T", help="A rank's threads, and the cap on those of its libraries.")
]
CheckpointEvery = Annotated[str | None, typer.Option(metavar="TIME", help="How often to save; by default 10min.")]
StallTimeout = Annotated[str | None, typer.Option(metavar="TIME", help="End the job if ranks wait so long for one.")]
Seed = Annotated[int, typer.Option(metavar="N", help="Decides all that is random.")]
Machine = Annotated[
    str | None,
    typer.Option(
        metavar="FILE",
        help="A profile, or the nominal workstation, ethernet, infiniband or gpu. By default this machine's.",
    ),
]
Set = Annotated[
    list[str] | None,
    typer.Option("--set", metavar="NAME=VALUE", help="Change a figure of the machine: nodes=16. May be repeated."),
]
RankCounts = Annotated[str | None, typer.Option(metavar="1,2,4", help="Rank counts; by default up to the machine's.")]
Deadline = Annotated[str | None, typer.Option(metavar="TIME", help="Recommend the cheapest run within this: 2h.")]
Figures = Annotated[str, typer.Option(metavar="KIND", help="Write the figures as svg or pdf.")]


def named_values(flag: str, given: list[str] | None) -> dict[str, str]:
    pairs = [entry.partition("=") for entry in given or ()]
    for name, sign, _ in pairs:
        if not sign:
            raise InputError(f"{flag} takes NAME=VALUE, not {name!r}")
    return {name.strip(): value for name, _, value in pairs}


def whole_numbers(text: str | None) -> list[int] | None:
    """What is no number becomes -1, which the option's own check refuses in its own words."""
    if text is None:
        return None
    return [int(word) if re.fullmatch(r"\s*\d{1,18}\s*", word) else -1 for word in text.split(",")]


def for_each_family(command: Callable[..., None], families: Iterable[Family]) -> typer.Typer:
    """A group with `command(family, options, …)` once for each algorithm, taking that algorithm's options."""
    group = typer.Typer(
        help=command.__doc__,
        rich_markup_mode=None,
        subcommand_metavar="ALGORITHM DATA [OPTIONS]",
        epilog="An algorithm of your own is FILE.py:NAME.",
    )
    for family in families:
        flagged = with_options(partial(command, family), (*family.options, *family.data.options))
        group.command(family.reference or family.name, help=family.summary)(flagged)
    return group


def with_options(command: Callable[..., None], declared: Sequence[Option]) -> Callable[..., None]:
    """`command(options, …)` with a flag for each declared option, after its own first parameter."""

    def call(**values: Any) -> None:
        command({option.name: _value(values.pop(option.name)) for option in declared}, **values)

    _, data, *own = (p.replace(kind=p.KEYWORD_ONLY) for p in inspect.signature(command).parameters.values())
    parameters = [data, *map(_parameter, declared), *own]
    call.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
    call.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
    return call


def _parameter(option: Option) -> inspect.Parameter:
    names = ["--" + option.name.replace("_", "-")] if option.is_switch else []
    flag = typer.Option(*names, help=option.help, metavar=option.metavar, show_default=False)
    annotation: Any = Annotated[option.kind | None, flag]
    return inspect.Parameter(option.name, inspect.Parameter.KEYWORD_ONLY, default=None, annotation=annotation)


def _value(given: Any) -> Any:
    """A repeated flag's values, each a row of CSV, so that a name with a comma can be quoted."""
    if not isinstance(given, list | tuple):
        return given
    return [
        cell for row in csv.reader("\n".join(given).splitlines(), skipinitialspace=True) for cell in row if cell.strip()
    ]
