"""`bspmine predict` estimates a job's or a sketch's cost, and writes a report."""

from pathlib import Path
from typing import Any

import click

from bspmine.algorithms.family import AnyFamily
from bspmine.cli import options as flags
from bspmine.cli import terminal
from bspmine.execution.resources import Resources
from bspmine.prediction.options import PilotOptions

OPTIONS = (*PilotOptions.options(), *Resources.options_to_predict())


@click.command(epilog=f"{flags.DATA_HELP} It may be a sample, or be left out.")
@click.argument("data", required=False)
@flags.out_folder
@flags.rank_counts
@flags.machine
@flags.changes
@flags.max_nodes
@flags.deadline
@flags.figures
def predict(
    family: AnyFamily,
    options: dict[str, Any],
    data: str | None,
    out: Path,
    ranks: str | None,
    machine: str | None,
    changes: tuple[str, ...],
    max_nodes: int | None,
    deadline: str | None,
    figures: str,
) -> None:
    """Predict a run's time and memory from a sample, and recommend an allocation."""
    from bspmine.prediction.requests import SKETCH, PredictRequest, predict_job

    machine_changes = flags.named_values("--set", changes)
    counts = flags.whole_numbers(ranks)
    request = PredictRequest.parse(counts, machine, machine_changes, deadline, out, figures, max_nodes)
    prediction = predict_job(family, data, request, **options)
    terminal.say(f"{prediction.data.name}: {prediction.data.read_as}\n{prediction}\n{out / 'report.html'}")
    if prediction.sketch:
        terminal.say(f"{out / SKETCH} has the formulas that were inferred")


@click.command(epilog="In place of a file, name one of the examples networks, apriori and pagerank.")
@click.argument("file", metavar="FILE.toml")
@flags.out_folder
@click.option("--param", multiple=True, metavar="n=1e6,1e7", help="Set or sweep a parameter. May be repeated.")
@flags.rank_counts
@flags.machine
@flags.changes
@flags.max_nodes
@flags.deadline
@click.option("--device", default="cpu", metavar="NAME", help="cpu, or gpu for a GPU on every rank.")
@click.option("--threads", type=int, metavar="T", help="A rank's threads; by default they are searched.")
@flags.figures
def sketch(
    file: str,
    out: Path,
    param: tuple[str, ...],
    ranks: str | None,
    machine: str | None,
    changes: tuple[str, ...],
    max_nodes: int | None,
    deadline: str | None,
    device: str,
    threads: int | None,
    figures: str,
) -> None:
    """Cost an algorithm that nobody has written, from a file of formulas."""
    from bspmine.prediction.requests import PredictRequest, predict_sketch

    params = {name: values.split(",") for name, values in flags.named_values("--param", param).items()}
    machine_changes = flags.named_values("--set", changes)
    counts = flags.whole_numbers(ranks)
    request = PredictRequest.parse(counts, machine, machine_changes, deadline, out, figures, max_nodes)
    prediction = predict_sketch(file, request, params, device, threads)
    terminal.say(f"{prediction.algorithm}\n{prediction}\n{out / 'report.html'}")
