"""Apply a finished run to new data, from files to a file."""

import csv
import os
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

from bspmine.algorithms import family_named
from bspmine.errors import InputError
from bspmine.lazy import resolve
from bspmine.planning.jobs import writable_file
from bspmine.runtime.start import start
from costmodel.files import replacing
from costmodel.records import Run


def apply_run(folder: str, data: str, out: str, options: Mapping[str, Any], say: Callable[[str], None]) -> None:
    run = Run.load(Path(folder, "run.json"))
    family = family_named(run.algorithm)
    own, reading = (
        {option.name: options[option.name] for option in group if option.name in options}
        for group in (family.application.options, family.data.options)
    )
    target, model = writable_file(out), resolve(family.application.load)(Path(folder), run.result)
    source = resolve(family.application.open)(model, data, **reading)
    inputs = [*(part.file.path for part in source.parts), *(Path(folder, name) for name in family.application.files)]
    if target.exists() and any(os.path.exists(path) and target.samefile(path) for path in inputs):
        raise InputError(f"{out}: is the data or a file of the run; choose another --out")
    rows = start(lambda world: resolve(family.data.read)(world, source), n_ranks=1)
    say(f"{source.name}: {rows}")
    with replacing(target) as draft, draft.open("w", encoding="utf-8", errors="backslashreplace", newline="") as file:
        csv.writer(file, lineterminator="\n").writerows(resolve(family.application.predictions)(model, rows, **own))
    say(f"applied {model}\nwrote {out}")
