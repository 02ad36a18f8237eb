"""Calibrate, predict, compare and load, as the commands do."""

import os
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from bspmine.algorithms import family_named
from bspmine.errors import InputError
from bspmine.lazy import resolve
from bspmine.planning import prediction as predicting
from bspmine.planning.calibration import profiles
from bspmine.planning.jobs import Job, writable_file, writable_folder
from costmodel import comparison
from costmodel.files import FormatError, PathLike, write_text
from costmodel.profile import Profile
from costmodel.records import Prediction, Run


@contextmanager
def _as_input_errors() -> Iterator[None]:
    try:
        yield
    except FormatError as error:
        raise InputError(str(error)) from None


def calibrate(n_ranks: int | None = None, *, out: PathLike | None = None) -> Profile:
    """Measure this machine on `n_ranks` ranks. Without `out`, the profile becomes `predict`'s default."""
    path = None if out is None else writable_file(out)
    profile = profiles.measure(n_ranks)
    if path is None:
        profiles.remember(profile)
    else:
        profile.save(path)
    return profile


@_as_input_errors()
def predict(
    algorithm: str,
    data: PathLike,
    *,
    ranks: Iterable[int] | None = None,
    machine: Profile | PathLike | None = None,
    out: PathLike | None = None,
    strategy: str = "auto",
    device: str = "auto",
    gpu_ranks: Iterable[int] | None = None,
    seed: int = 0,
    threads: int | None = None,
    memory: str | int | None = None,
    scratch: PathLike | None = None,
    **options: Any,
) -> Prediction:
    """Predict a run on the files that `data` names. `options` are the algorithm's and the reading options.

    The result prints as a table and shows as a report in a notebook. `out` gets prediction.json and
    report.html.
    """
    if not isinstance(data, str | os.PathLike):
        raise InputError("predict takes the path of the data, since reading is part of the cost; save it first")
    job = Job.of(
        family_named(algorithm), data, options, strategy, device, gpu_ranks, "auto", seed, memory, scratch, threads
    )
    counts = None if ranks is None else predicting.check_ranks(ranks)
    source, profile = job.open(), None if machine is None else profiles.find(machine)
    folder = None if out is None else writable_folder(out)
    prediction = predicting.predict(job, source, profile or profiles.find(None), counts)
    if folder is not None:
        predicting.save(prediction, folder)
    return prediction


@_as_input_errors()
def compare(prediction: Prediction | PathLike, *runs: PathLike, out: PathLike | None = None) -> comparison.Comparison:
    """Set a prediction, or its folder, beside the folders of runs. `out` gets report.html."""
    if not runs:
        raise InputError("there is nothing to compare; give at least one run's folder")
    if not isinstance(prediction, Prediction):
        prediction = Prediction.load(Path(prediction, "prediction.json"))
    compared = comparison.compare(prediction, runs)
    if out is not None:
        from costmodel.report.pages import comparison_page

        write_text(writable_folder(out) / "report.html", comparison_page(compared))
    return compared


@_as_input_errors()
def load(path: PathLike) -> Any:
    """The result in a run's folder, the prediction in a prediction's, or the profile in a file."""
    folder = Path(path)
    if not folder.is_dir():
        return Profile.load(folder)
    if not (folder / "run.json").exists() and (folder / "prediction.json").exists():
        return Prediction.load(folder / "prediction.json")
    run = Run.load(folder / "run.json")
    return resolve(family_named(run.algorithm).load)(folder, run.result)
