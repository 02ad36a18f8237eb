"""`bspmine apply`."""

from typing import Annotated, Any

import typer

from bspmine.algorithms import FAMILIES
from bspmine.cli import options as flags
from bspmine.cli import terminal
from bspmine.runtime import launcher

OPTIONS = list(
    {
        option.name: option
        for family in FAMILIES.values()
        for option in (*family.application.options, *family.data.options)
        if option.name != "cache"
    }.values()
)


def apply(
    options: dict[str, Any],
    run: Annotated[str, typer.Argument(metavar="RUN_DIR")],
    data: flags.Data,
    out: Annotated[str, typer.Option(metavar="FILE", help="The CSV file to write.")],
) -> None:
    """Apply a run's result to new data: for rules, suggest items for each basket."""
    from bspmine.planning.application import apply_run

    if launcher.is_first():
        apply_run(run, data, out, options, terminal.say)
