"""`bspmine calibrate` measures a machine, or refines a profile by past runs."""

import time
from importlib import import_module
from typing import TYPE_CHECKING

import click

from bspmine import version
from bspmine.algorithms import find_family
from bspmine.cli import options as flags
from bspmine.cli import ranks, terminal
from bspmine.errors import InputError
from bspmine.runtime import launcher

if TYPE_CHECKING:
    from bspmine.runtime import World


@click.command()
@click.argument("more", nargs=-1, metavar="")  # A shell's glob puts further names after an option's first.
@flags.n_ranks
@click.option("--out", metavar="FILE", help="Where the profile goes; by default to predict's cache.")
@click.option("--algorithm", multiple=True, metavar="NAME", help="Time only this algorithm's kernels. May be repeated.")
@click.option("--files", metavar="DIR", help="Also time the file system of this folder.")
@click.option(
    "--from", "from_runs", multiple=True, metavar="RUN_DIR...", help="Refine a profile by runs or traces instead."
)
@click.option("--collectives", multiple=True, metavar="FILE...", help="Take the network from MPI benchmarks instead.")
@click.option("--machine", metavar="FILE", help="The profile that --from or --collectives changes.")
@click.option("--device", default="auto", metavar="NAME", help="cpu, gpu, or auto: a GPU too, if one works.")
@flags.transport
def calibrate(
    more: tuple[str, ...],
    n_ranks: int | None,
    out: str | None,
    algorithm: tuple[str, ...],
    files: str | None,
    from_runs: tuple[str, ...],
    collectives: tuple[str, ...],
    machine: str | None,
    device: str,
    transport: str,
) -> None:
    """Measure this machine's kernels and exchanges."""
    from bspmine.execution.destinations import check_profile_file
    from bspmine.execution.pipeline import on_first_rank
    from bspmine.prediction.calibration import profiles
    from bspmine.runtime.devices import DeviceRequest
    from bspmine.runtime.memory_budget import check_scratch
    from bspmine.runtime.resources import resident_memory

    request = DeviceRequest.parse(device)
    path = out or profiles.cache_path()
    if more and not (from_runs or collectives):
        raise InputError(f"calibrate takes no {more[0]!r}; give runs after --from, and the profile's file as --out")
    if from_runs or collectives or machine:
        from bspmine.prediction.calibration.requests import make_profile

        runs = [*from_runs, *more] if from_runs else []
        benchmarks = [*collectives, *more] if collectives else []
        profile = make_profile(n_ranks, out, algorithm, files, runs, machine, benchmarks)
        terminal.say(f"{profile}\nwrote {path}")
        return
    profiles.check_may_be_default(out, algorithm, machine)
    families = list(map(find_family, algorithm))

    def check() -> None:
        check_profile_file(path, is_cached=out is None)
        if files:
            check_scratch(files, "--files")

    def program(world: "World") -> None:
        # Starting and joining the ranks cost what this rank has taken by now, less what one process takes alone.
        joining_seconds = max(0.0, time.time() - ranks.began() - lone_seconds)
        joining_bytes = max(0, resident_memory() - lone_bytes) if world.transport == "mpi" else 0
        on_first_rank(world, check, "out")
        from bspmine.prediction.calibration.machine import calibrate

        profile = calibrate(world, request, (joining_seconds, joining_bytes), families, files)
        if profile.other_load and out is None:
            raise InputError(profiles.why_not_default(profile))
        if world.rank == 0:
            profile.save(path)
            terminal.say(f"{profile}\nwrote {path}")

    if launcher.is_one_of_many():  # Loading the runtime belongs to a lone process's start, and not to joining.
        import_module("bspmine.runtime.start")
    lone_seconds = time.time() - version.IMPORTED_AT
    lone_bytes = resident_memory()
    ranks.on_ranks(program, check, n_ranks or profiles.default_ranks(), transport)
