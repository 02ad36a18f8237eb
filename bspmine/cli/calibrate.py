"""`bspmine calibrate`."""

import time
from importlib import import_module
from typing import TYPE_CHECKING, Annotated

import typer

from bspmine import version
from bspmine.cli import options as flags
from bspmine.cli import ranks, terminal
from bspmine.runtime import launcher

if TYPE_CHECKING:
    from bspmine.runtime import World


def calibrate(
    n_ranks: flags.Ranks = None,
    out: Annotated[
        str | None, typer.Option(metavar="FILE", help="Where the profile goes; by default to predict's cache.")
    ] = None,
    device: flags.Device = "auto",
    transport: flags.Transport = "auto",
) -> None:
    """Measure this machine's kernels and exchanges."""
    from bspmine.planning.calibration import profiles
    from bspmine.planning.execution import on_first_rank
    from bspmine.planning.jobs import writable_file
    from bspmine.runtime.devices import Request

    request = Request.parse(device)
    path = out or profiles.cache_path()

    def program(world: "World") -> None:
        # What a run on these ranks takes before its program starts, less what one process takes alone.
        joining_seconds = time.time() - ranks.began() - own_start
        on_first_rank(world, lambda: writable_file(path), "out")
        from bspmine.planning.calibration import machine

        profile = machine.calibrate(world, request, max(0.0, joining_seconds))
        if world.rank == 0:
            profile.save(path)
            terminal.say(f"{profile}\nwrote {path}")

    if launcher.is_one_of_many():
        import_module("bspmine.runtime.start")
    own_start = time.time() - version.IMPORTED_AT
    ranks.on_ranks(program, lambda: writable_file(path), n_ranks or profiles.default_ranks(), transport)
