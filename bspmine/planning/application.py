"""Apply a finished run to new data, from files to a file."""

import csv
import os
import shutil
from collections.abc import Callable, Mapping
from contextlib import ExitStack
from pathlib import Path
from typing import TYPE_CHECKING, Any

from bspmine.algorithms import family_named
from bspmine.algorithms.family import Application
from bspmine.errors import InputError
from bspmine.lazy import resolve
from bspmine.parts.numbers import flag
from bspmine.planning.execution import on_first_rank
from bspmine.planning.jobs import writable_file
from costmodel.files import replacing
from costmodel.records import Run

if TYPE_CHECKING:
    from bspmine.runtime import World


def _application(run: Run) -> Application:
    application = family_named(run.algorithm).application
    assert application is not None
    return application


def check(folder: str, out: str, options: Mapping[str, Any]) -> Run:
    run = Run.load(Path(folder, "run.json"))
    family = family_named(run.algorithm)
    known = {option.name for option in (*_application(run).options, *family.data.options)}
    if others := [name for name, value in options.items() if name not in known and value not in (None, [])]:
        raise InputError(f"{flag(others[0])} has no meaning for a run of {run.algorithm}; leave it out")
    writable_file(out)
    return run


def apply_run(
    world: "World", folder: str, data: str, out: str, options: Mapping[str, Any], say: Callable[[str], None]
) -> None:
    """Where the family cannot share the work out, the first rank does it all."""
    run = on_first_rank(world, lambda: check(folder, out, options), "run")
    takes_part = world.rank == 0 or _application(run).is_parallel
    with world.split(takes_part, label="appliers") as group:
        if takes_part:
            _apply(group, run, Path(folder), data, Path(out), options, say)


def _apply(
    world: "World", run: Run, folder: Path, data: str, out: Path, options: Mapping[str, Any], say: Callable[[str], None]
) -> None:
    family = family_named(run.algorithm)
    application = _application(run)
    own, reading = (
        {option.name: options[option.name] for option in group if option.name in options}
        for group in (application.options, family.data.options)
    )
    model = resolve(application.load)(folder, run.result)
    source = on_first_rank(world, lambda: resolve(application.open)(model, data, own, **reading), "source")
    inputs = [*(part.file.path for part in source.parts), *(folder / name for name in application.files)]
    if out.exists() and any(os.path.exists(path) and out.samefile(path) for path in inputs):
        raise InputError(f"{out}: is the data or a file of the run; choose another --out")
    share = resolve(family.data.read)(world, source)
    if world.rank == 0:
        say(f"{source.name}: {share}")
    with ExitStack() as stack:
        draft = on_first_rank(world, lambda: stack.enter_context(replacing(out)), "draft")
        parts = [draft, *(draft.with_suffix(f".{rank}") for rank in range(1, world.size))]
        if world.rank > 0:
            stack.callback(parts[world.rank].unlink, missing_ok=True)
        rows = resolve(application.predictions)(world, model, share, **own)
        header = next(rows)
        with parts[world.rank].open("w", encoding="utf-8", errors="backslashreplace", newline="") as file:
            writer = csv.writer(file, lineterminator="\n")
            writer.writerows([header] * (world.rank == 0))
            writer.writerows(rows)
        world.barrier(label="written")
        for part in parts[1:] if world.rank == 0 else ():
            with draft.open("ab") as whole, part.open("rb") as more:
                shutil.copyfileobj(more, whole)
        world.barrier(label="joined")
    if world.rank == 0:
        say(f"applied {model}\nwrote {out}")
