"""Predict a job's cost, and compare a prediction with runs, as the commands do."""

import os
from collections.abc import Iterable, Mapping
from contextlib import ExitStack
from typing import TYPE_CHECKING, Any

from bspmine.algorithms import find_family
from bspmine.api.errors import as_input_errors
from bspmine.api.local_data import Local
from bspmine.errors import InputError
from bspmine.execution.resources import Resources
from bspmine.options import given_for
from bspmine.options.wording import naming_keywords
from bspmine.prediction import requests
from bspmine.prediction.options import PilotOptions
from costmodel.files import PathLike
from costmodel.profile import Profile
from costmodel.results import Comparison, Prediction

if TYPE_CHECKING:
    from bspmine.api.estimators import TableEstimator

_KEYWORDS = {
    **{name: name for name in ("ranks", "machine", "set", "deadline", "max_nodes", "out", "figures")},
    **{declared.name: declared.name for declared in (*PilotOptions.options(), *Resources.options())},
    "param": "params",
}


def predict(
    algorithm: "str | TableEstimator",
    data: Any = None,
    y: Any = None,
    *,
    ranks: Iterable[int] | int | None = None,
    machine: Profile | PathLike | None = None,
    set: Mapping[str, Any] | None = None,
    max_nodes: int | None = None,
    deadline: float | str | None = None,
    out: PathLike | None = None,
    figures: str = "svg",
    **options: Any,
) -> Prediction:
    """Predict the time, traffic and memory of a job under each strategy, and recommend its nodes, ranks and threads.

    Parameters
    ----------
    algorithm
        An algorithm's name, a plug-in as FILE.py:NAME, an estimator, or "sketch".
    data
        A path, or data in memory such as a DataFrame, an array or lists of items. For an estimator it is X, for a
        sketch the TOML file, and for `evolve` the fitness function.
    y
        An estimator's target.
    ranks
        The numbers of ranks to predict for. By default they are searched, with the nodes and the threads.
    machine, set
        A profile, and figures of it to change. By default this machine is calibrated once.
    max_nodes
        The most nodes that the site gives a job.
    deadline
        A time such as "2h". The cheapest run within it is recommended, and not the quickest that is 50% efficient.
    out, figures
        A folder for prediction.json and the report, and the format of the report's figures.
    **options
        The command's other options: the algorithm's, those of reading, `strategy`, `device`, `gpu_ranks`, `seed`,
        `threads`, `memory`, `scratch`, `rows`, `columns` and `pilot_seconds`. An estimator brings its own, and takes
        only the last three. A sketch takes `params`, `device` and `threads`.

    Returns
    -------
    Prediction
        It prints as a table, and shows as a report in a notebook.
    """
    with ExitStack() as stack:
        stack.enter_context(naming_keywords(_KEYWORDS))
        stack.enter_context(as_input_errors())
        request = requests.PredictRequest.parse(ranks, machine, set, deadline, out, figures, max_nodes)
        if isinstance(data, Local):
            raise InputError(
                "a prediction is made by one process; give a sample of the rows, and all of them as `rows`"
            )
        if not isinstance(algorithm, str):
            return _predict_estimator(algorithm, data, y, request, options)
        if y is not None:
            raise InputError("y is for an estimator; name the column to predict as `target`")
        if algorithm == "sketch":
            if not isinstance(data, str | os.PathLike):
                raise InputError("a sketch is predicted from its TOML file; give that file's path")
            return requests.predict_sketch(data, request, **options)

        family = find_family(algorithm)
        stack.enter_context(naming_keywords({declared.name: declared.name for declared in family.options}))
        if callable(data) or ("fitness" in options and not family.code_file):
            from bspmine.api.evolution import predict_evolution

            return predict_evolution(family, data, request, **options)
        return requests.predict_job(family, data, request, **options)


def _predict_estimator(
    estimator: object, X: Any, y: Any, request: requests.PredictRequest, options: dict[str, Any]
) -> Prediction:
    from bspmine.api.estimators import TableEstimator

    if isinstance(estimator, type) and issubclass(estimator, TableEstimator):
        raise InputError(f"{estimator.__name__} is a class; give an estimator, such as {estimator.__name__}()")
    if not isinstance(estimator, TableEstimator):
        raise InputError(f"cannot predict a {type(estimator).__name__}; give an algorithm's name or its estimator")
    for_pilot = given_for(PilotOptions.options(), options)
    unknown = options.keys() - for_pilot.keys()
    if unknown:
        raise TypeError(f"predict takes no {min(unknown)!r} with an estimator; set it on the estimator")
    if X is None:
        raise InputError("there is no data to predict from; give X, which may be a sample")
    with estimator._in_keywords():
        return requests.predict_checked_job(estimator._job_to_predict(X, y), PilotOptions.parse(**for_pilot), request)


def compare(
    prediction: Prediction | PathLike, *runs: PathLike, out: PathLike | None = None, figures: str = "svg"
) -> Comparison:
    """Set a prediction beside measured runs.

    Parameters
    ----------
    prediction
        A `Prediction`, or the folder that holds one.
    *runs
        The folders of runs of the predicted job. For a sketch, they may be traces that a program has saved.
    out, figures
        A folder for the report, and the format of its figures.

    Returns
    -------
    Comparison
        Its `cases` have each run's errors and their causes, and its `ranking` says whether the predicted order held.
        It prints as text, and shows as a report in a notebook.
    """
    with naming_keywords(_KEYWORDS), as_input_errors():
        return requests.compare(prediction, runs, out, figures)
