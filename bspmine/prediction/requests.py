"""Answer a request for a prediction or a comparison. The commands and the Python functions both come here."""

import numbers
import os
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any, Self

from bspmine.algorithms.family import AnyFamily
from bspmine.errors import InputError
from bspmine.execution.destinations import writable_folder
from bspmine.execution.jobs import Job
from bspmine.execution.resources import Resources
from bspmine.machines import nominal
from bspmine.options import given_for
from bspmine.options.values import positive
from bspmine.prediction.calibration import profiles
from bspmine.prediction.estimation import check_devices
from bspmine.prediction.options import PilotOptions
from bspmine.runtime.devices import DeviceRequest
from costmodel.comparison import compare_run
from costmodel.files import PathLike, write_text
from costmodel.profile import Profile
from costmodel.quantities import SECONDS
from costmodel.report import check_figures
from costmodel.report.ownership import PAGES, PREDICTION, check_report_folder, record_contents
from costmodel.results import Comparison, Prediction
from costmodel.search import MAX_RANKS, SearchSpace, rank_counts

SKETCH = "sketch.toml"
"""A prediction's folder has the sketch that was inferred under this name."""

Predictor = Callable[[SearchSpace, float | None], Prediction]
"""A function that makes a prediction for the allocations of a machine, and a deadline in seconds."""


@dataclass(frozen=True)
class PredictRequest:
    """What any prediction is asked for: the machine, the ranks and the limits, and where its report goes."""

    ranks: list[int] | None
    machine: Profile | PathLike | None
    changes: Mapping[str, Any] | None
    deadline: float | None
    out: PathLike | None
    figures: str
    max_nodes: int | None

    @classmethod
    def parse(
        cls,
        ranks: Iterable[int] | int | None = None,
        machine: Profile | PathLike | None = None,
        changes: Mapping[str, Any] | None = None,
        deadline: float | str | None = None,
        out: PathLike | None = None,
        figures: str = "svg",
        max_nodes: int | None = None,
    ) -> Self:
        """Check the values that a user gave."""
        check_figures(figures)
        seconds = positive("--deadline", deadline, SECONDS)
        counts = None if ranks is None else rank_counts(ranks)
        return cls(counts, machine, changes, seconds, out, figures, _checked_count("--max-nodes", max_nodes))

    def answer(
        self, predictor: Predictor, threads: int | None = None, is_threaded: bool = False, may_measure: bool = True
    ) -> Prediction:
        """Find the machine's profile, make the prediction, and write its report.

        If the job `is_threaded` and the user gave no `threads`, the prediction chooses them. If there is no profile and
        `may_measure` is set, this machine is calibrated first.
        """
        folder = None if self.out is None else _report_folder(self.out, [PREDICTION, *PAGES])
        profile = profiles.find(self.machine, self.changes, may_measure=may_measure).placed(threads or 1)
        space = SearchSpace.of(profile, self.ranks, self.max_nodes, chooses_threads=is_threaded and threads is None)
        prediction = predictor(space, self.deadline)
        if folder is not None:
            _write_folder(prediction, folder, self.figures)
        return prediction


def _write_folder(prediction: Prediction, folder: Path, figures: str) -> None:
    """Write a prediction with its report and any inferred sketch. Nothing is written if the user has edited one."""
    from costmodel.report.folders import write_prediction

    if prediction.sketch:
        check_report_folder(folder, [SKETCH])
    write_prediction(prediction, folder, figures)
    if prediction.sketch:
        record_contents(folder, {SKETCH: prediction.sketch.encode()})
        write_text(folder / SKETCH, prediction.sketch)


def _checked_count(flag: str, given: object) -> int | None:
    if given is None:
        return None
    if isinstance(given, bool) or not isinstance(given, numbers.Integral) or not 1 <= int(given) <= MAX_RANKS:
        raise InputError(f"{flag} takes a whole number from 1 to {MAX_RANKS:,}, not {given!r}")
    return int(given)


def predict_job(family: AnyFamily, data: Any, request: PredictRequest, /, **options: Any) -> Prediction:
    """Predict a job from its options, which are the family's, the resources and the pilot's."""
    known = {declared.name for declared in (*family.options, *Resources.options_to_predict(), *PilotOptions.options())}
    unknown = options.keys() - known
    if unknown:
        raise TypeError(f"{family.name} has no option {min(unknown)!r}")
    for_pilot = given_for(PilotOptions.options(), options)
    for_job = {name: value for name, value in options.items() if name not in for_pilot}
    pilot_options = PilotOptions.parse(**for_pilot)
    pilot_options.check_data(data is not None)
    return predict_checked_job(Job.of(family, data, **for_job), pilot_options, request)


def predict_checked_job(job: Job, options: PilotOptions, request: PredictRequest) -> Prediction:
    """Predict a job. Its files are looked at before the machine is, so that a fault in them shows at once."""
    from bspmine.prediction import piloting

    options.check_data(job.data is not None)
    source = job.open() if isinstance(job.data, str | os.PathLike) else None
    predictor = partial(piloting.predict, job, source, options)
    return request.answer(predictor, job.resources.threads, job.family.is_threaded)


def predict_sketch(
    path: PathLike,
    request: PredictRequest,
    params: Mapping[str, Any] | None = None,
    device: str = "auto",
    threads: int | None = None,
) -> Prediction:
    """Predict the strategies of a sketch. `params` sets its parameters, or sweeps them over several values."""
    from costmodel import sketch_prediction
    from costmodel.sketch.file import read_sketch
    from costmodel.sketching.rates import sketch_rates

    sketch = read_sketch(path)
    points = sketch_prediction.sweep_points(sketch, params or {})
    devices = DeviceRequest.parse(device)

    def predictor(space: SearchSpace, deadline: float | None) -> Prediction:
        check_devices(devices, space.machine)
        calibrated = {rate.kernel for rate in space.machine.kernels}
        own_rates = [rate for rate in sketch_rates(sketch) if rate.kernel not in calibrated]
        borrowed = own_rates + nominal.missing_from(space.machine.with_rates(own_rates))
        return sketch_prediction.predict_sketch(sketch, points, space, borrowed, device == "gpu", deadline)

    return request.answer(predictor, _checked_count("--threads", threads), is_threaded=True, may_measure=False)


def compare(
    prediction: Prediction | PathLike, runs: Sequence[PathLike], out: PathLike | None, figures: str
) -> Comparison:
    """Compare a prediction, or the one in a folder, with the runs in some folders. `out` gets the report."""
    check_figures(figures)
    if not runs:
        raise InputError("there is nothing to compare; give at least one run's folder")
    if not isinstance(prediction, Prediction):
        prediction = Prediction.load(Path(prediction, PREDICTION))
    cases = [compare_run(prediction, folder) for folder in runs]
    if out is not None:
        from costmodel.report.folders import write_comparison

        write_comparison(prediction, cases, _report_folder(out, PAGES), figures)
    return Comparison(prediction, cases)


def _report_folder(out: PathLike, names: Iterable[str]) -> Path:
    """Make the folder for a report, and refuse it if the report would replace a user's file."""
    folder = writable_folder(out)
    check_report_folder(folder, names)
    return folder
