"""`bspmine export` converts a model, or the traces of runs, for other tools."""

import click

from bspmine.cli import options as flags
from bspmine.cli import terminal


@click.command(epilog="In place of a run's folder, give a trace that a program has saved, or a saved model.")
@click.argument("runs", nargs=-1, required=True, metavar="RUN_DIR...")
@click.option("--out", required=True, metavar="FILE", help="The file to write.")
@click.option(
    "--format",
    default="chrome",
    metavar="NAME",
    help="For traces, chrome, which Perfetto opens, or extra-p for its JSON Lines. For a model of trees, lightgbm.",
)
@flags.overwrite
def export(runs: tuple[str, ...], out: str, format: str, overwrite: bool) -> None:
    """Write a model, or the traces of runs, in another tool's format."""
    from bspmine.execution.exporting import export_runs

    export_runs(runs, out, format, overwrite)
    terminal.say(f"wrote {out}")
