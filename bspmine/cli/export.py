"""`bspmine export`."""

from typing import Annotated

import typer

from bspmine.cli import terminal
from bspmine.errors import InputError


def export(
    runs: Annotated[list[str], typer.Argument(metavar="RUN_DIR...")],
    out: Annotated[str, typer.Option(metavar="FILE", help="The file to write.")],
    format: Annotated[
        str, typer.Option(metavar="NAME", help="chrome, which Perfetto opens, or extra-p for its JSON Lines.")
    ] = "chrome",
) -> None:
    """Write the traces of runs in another tool's format."""
    from bspmine.planning.jobs import writable_file
    from bspmine.planning.outputs import files_of_run
    from costmodel.files import write_text
    from costmodel.interchange import FORMATS
    from costmodel.records import load_run

    if format not in FORMATS:
        raise InputError(f"there is no format {format!r}; choose from {', '.join(FORMATS)}")
    loaded, path = [(folder, *load_run(folder)) for folder in runs], writable_file(out)
    if path in files_of_run(path.parent):
        raise InputError(f"{out}: is a file of a run; choose another --out")
    write_text(path, FORMATS[format](loaded))
    terminal.say(f"wrote {out}")
