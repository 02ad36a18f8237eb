"""A run's folder: what may be done to it, and how a result takes an earlier one's place."""

import shutil
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from bspmine.algorithms import FAMILIES
from costmodel.files import FormatError, naming
from costmodel.records import Run

_DRAFT = ".draft-"


def finished_run(out: Path) -> Run | bool:
    """The whole run in a folder; or whether it has a run.json that cannot be read."""
    try:
        return (out / "run.json").exists() and not (run := Run.load(out / "run.json")).result.get("partial") and run
    except FormatError:
        return True


def tidy(out: Path) -> None:
    """Of what a run that was killed had begun to write."""
    for draft in out.glob(f"{_DRAFT}*"):
        shutil.rmtree(draft, ignore_errors=True)
    for draft in out.glob(".checkpoint*.npz.*.part"):
        draft.unlink()


@contextmanager
def drafting(out: Path) -> Iterator[Path]:
    """A hidden folder for a run's files. Only once all are whole do they move into `out`, with run.json last, since it
    marks a folder whose files belong together."""
    with naming(out), tempfile.TemporaryDirectory(prefix=_DRAFT, dir=out) as name:
        yield (draft := Path(name))
        stale = files_of_run(out)
        (out / "run.json").unlink(missing_ok=True)
        for path in stale:
            path.unlink(missing_ok=True)
        for path in sorted(draft.iterdir(), key=lambda path: path.name == "run.json"):
            path.replace(out / path.name)


def files_of_run(out: Path) -> list[Path]:
    try:
        run = Run.load(out / "run.json")
    except FormatError:
        return []
    application = FAMILIES[run.algorithm].application if run.algorithm in FAMILIES else None
    names = run.provenance.get("files") or (application.files if application else ())
    return [path for path in out.iterdir() if path.name in (*names, "run.json") and path.is_file()]
