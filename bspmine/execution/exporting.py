"""Write the traces of runs to a file in another tool's format. The command and `bspmine.export` both come here."""

import os
from collections.abc import Sequence
from pathlib import Path

from bspmine.errors import InputError
from bspmine.execution.destinations import check_output_file, writing_output
from bspmine.execution.outputs import check_inputs, files_of
from costmodel.files import PathLike
from costmodel.interchange import FORMATS
from costmodel.records import load_run


def export_runs(runs: Sequence[PathLike], out: PathLike, format: str, overwrite: bool) -> None:
    """Export some runs, each of which is a folder or a saved trace."""
    if format not in FORMATS:
        raise InputError(f"there is no format {format!r}; choose from {', '.join(FORMATS)}")
    if not runs:
        raise InputError("there is nothing to export; give at least one run's folder, or a saved trace")
    paths = [os.fspath(run) for run in runs]
    loaded = [(path, *load_run(path)) for path in paths]

    # The output must not replace a file of the runs themselves, even with --overwrite.
    in_folders = [os.path.join(path, name) for path, run, _ in loaded for name in files_of(run)]
    check_inputs(Path(out).parent, [Path(out).name], [*paths, *in_folders])
    check_output_file(out, "export", overwrite)
    text = FORMATS[format](loaded)
    with writing_output(out, "export") as draft:
        draft.write_text(text, encoding="utf-8", errors="backslashreplace")
