"""`bspmine apply`."""

from typing import Annotated, Any

import typer

from bspmine.algorithms import FAMILIES
from bspmine.cli import options as flags
from bspmine.cli import ranks, terminal

OPTIONS = list(
    {
        option.name: option
        for family in FAMILIES.values()
        if family.application
        for option in (*family.application.options, *family.data.options)
        if option.name not in ("cache", "target", "ignore", "categorical")
    }.values()
)


def apply(
    options: dict[str, Any],
    run: Annotated[str, typer.Argument(metavar="RUN_DIR")],
    data: flags.Data,
    out: Annotated[str, typer.Option(metavar="FILE", help="The CSV file to write.")],
    n_ranks: flags.Ranks = None,
    transport: flags.Transport = "auto",
) -> None:
    """Apply a run's result to new data: a model predicts each row, and rules suggest items for each basket."""
    from bspmine.planning.application import apply_run, check

    ranks.on_ranks(
        lambda world: apply_run(world, run, data, out, options, terminal.say),
        lambda: check(run, out, options),
        n_ranks,
        transport,
    )
