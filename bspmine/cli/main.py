"""The `bspmine` command."""

import gc
import sys
from collections.abc import Callable
from typing import Annotated

import typer

import bspmine
from bspmine.algorithms import own
from bspmine.cli import apply, calibrate, compare, demo, doctor, export, generate, job, options, predict, run, terminal

app = typer.Typer(rich_markup_mode=None, add_completion=False, context_settings={"help_option_names": ["-h", "--help"]})


@app.callback(invoke_without_command=True)
def _top(
    context: typer.Context, version: Annotated[bool, typer.Option("--version", help="Show the version.")] = False
) -> None:
    """Parallel data mining on MPI that predicts what a job will cost: calibrate, predict, run, compare."""
    if version or context.invoked_subcommand is None:
        terminal.say(f"bspmine {bspmine.__version__}" if version else context.get_help())
        raise typer.Exit


app.command()(demo.demo)
app.command()(calibrate.calibrate)
app.command()(compare.compare)
app.command("apply", help=apply.apply.__doc__)(options.with_options(apply.apply, apply.OPTIONS))
app.command()(export.export)
app.command()(doctor.doctor)
_BY_ALGORITHM: dict[str, Callable[..., None]] = {"predict": predict.predict, "run": run.run, "job": job.job}
_GROUPS = {name: options.for_each_family(command) for name, command in _BY_ALGORITHM.items()}
_GROUPS["predict"].command()(predict.sketch)
_GROUPS["job"].command()(job.calibrate)
for _name, _group in _GROUPS.items():
    app.add_typer(_group, name=_name)
app.add_typer(generate.app, name="generate")


def main() -> None:
    gc.set_threshold(200_000)  # loading numba makes few cycles but many objects, and so many idle collections
    try:
        with terminal.progress():
            name, algorithm, *_ = *sys.argv[1:], "", ""
            if name in _GROUPS and own.is_own(algorithm):
                options.add_family(_GROUPS[name], _BY_ALGORITHM[name], own.own_family(algorithm))
            command = typer.main.get_command(app)
            with command.make_context("bspmine", sys.argv[1:]) as context:
                command.invoke(context)
    except typer.Exit as stop:
        sys.exit(stop.exit_code)
    except (Exception, KeyboardInterrupt) as error:
        sys.exit(terminal.report_once(error))
    finally:
        gc.freeze()  # spares the interpreter a last collection
