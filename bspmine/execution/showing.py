"""Show a finished run's result, in the terminal and as result.html. No fault here costs the user the result."""

from pathlib import Path
from typing import Any

from bspmine.algorithms.data_kinds import Source
from bspmine.algorithms.display import RESULT_PAGE
from bspmine.algorithms.display.page import Display
from bspmine.algorithms.family import AnyFamily
from bspmine.errors import warn
from bspmine.execution.jobs import Job
from costmodel.files import write_text
from costmodel.records import RunRecord


def display_of(family: AnyFamily, result: Any) -> Display:
    """Return the result's display, or only its text if the family's code fails to make that."""
    try:
        return family.display(result)
    except Exception as error:  # A plug-in may raise anything.
        _warn_of("the result cannot be shown in full", error)
    try:
        return Display.of_text(str(result))
    except Exception:
        return Display(f"the result of {family.name}")


def write_page(folder: Path, display: Display, job: Job, source: Source, why_partial: str | None) -> None:
    """Write result.html, unless the family has written a file of that name.

    The page says nothing of time or ranks, so it is the same wherever the result is.
    """
    path = folder / RESULT_PAGE
    if path.exists():
        return
    title = f"{job.family.name} on {source.name}"
    options = [f"{name.replace('_', ' ')} {value}" for name, value in job.settings.describe().items()]
    listed = ", ".join(option.removesuffix(" True") for option in options)
    remarks = [f"{title}, with {listed}" if options else title]
    if why_partial:
        remarks.append(why_partial)
    try:
        write_text(path, display.to_page(title, remarks))
    except Exception as error:
        _warn_of(f"there is no {RESULT_PAGE}", error)


def terminal_text(display: Display, record: RunRecord, out: Path, is_verbose: bool) -> str:
    """Return what the run prints at its end: the result, its cost, and where it is."""
    try:
        shown = str(display)
    except Exception as error:
        _warn_of("the result cannot be shown", error)
        shown = str(Display(display.headline))
    wrote = f"wrote {out}"
    if RESULT_PAGE in record.provenance["files"]:
        wrote += f"; see {out / RESULT_PAGE}"
    return "\n".join([shown, str(record) if is_verbose else record.cost_line, wrote])


def _warn_of(effect: str, error: Exception) -> None:
    warn(f"{effect} ({type(error).__name__}: {error}); the run's other files are whole")
