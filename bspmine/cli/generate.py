"""`bspmine generate`."""

from contextlib import ExitStack
from typing import TYPE_CHECKING, Annotated

import typer

from bspmine.cli import options as flags
from bspmine.cli import ranks, terminal

if TYPE_CHECKING:
    from bspmine.runtime import World

app = typer.Typer(help="Make synthetic data, the same for a seed at any rank count.", rich_markup_mode=None)


@app.command()
def quest(
    out: Annotated[str, typer.Option(metavar="FILE", help="A basket a line; gzipped if it ends in .gz.")],
    rows: Annotated[int, typer.Option(metavar="D", help="Baskets.")] = 100_000,
    basket_size: Annotated[float, typer.Option(metavar="T", help="The mean items in a basket.")] = 10,
    pattern_size: Annotated[float, typer.Option(metavar="I", help="The mean items in a pattern.")] = 4,
    items: Annotated[int, typer.Option(metavar="N", help="Items to draw from.")] = 1000,
    patterns: Annotated[int, typer.Option(metavar="L", help="Patterns that baskets are made of.")] = 2000,
    seed: flags.Seed = 0,
    n_ranks: flags.Ranks = None,
    transport: flags.Transport = "auto",
) -> None:
    """Baskets in the style of IBM's Quest generator; by default T10I4D100K."""
    from bspmine.data.baskets.quest import Quest, write_quest
    from bspmine.planning.execution import on_first_rank
    from bspmine.planning.jobs import writable_file
    from costmodel.files import replacing

    data = Quest(rows, basket_size, pattern_size, items, patterns, seed)

    def program(world: "World") -> None:
        with ExitStack() as stack:
            draft = on_first_rank(world, lambda: stack.enter_context(replacing(writable_file(out))), "draft")
            write_quest(world, data, draft, gzipped=out.lower().endswith(".gz"))

    ranks.on_ranks(program, lambda: writable_file(out), n_ranks, transport)
    terminal.say(f"wrote {rows:,} baskets to {out}")
