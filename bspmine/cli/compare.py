"""`bspmine compare` sets a prediction beside measured runs."""

from pathlib import Path

import click

from bspmine.cli import options as flags
from bspmine.cli import terminal


@click.command(epilog="For a sketch, a trace that a program has saved may take the place of a run's folder.")
@click.argument("prediction", metavar="PREDICTION_DIR")
@click.argument("runs", nargs=-1, required=True, metavar="RUN_DIR...")
@flags.out_folder
@flags.figures
def compare(prediction: str, runs: tuple[str, ...], out: Path, figures: str) -> None:
    """Report how a prediction held against runs."""
    from bspmine.prediction import requests

    comparison = requests.compare(prediction, runs, out, figures)
    terminal.say(f"{comparison}\n{out / 'report.html'}")
