"""What the scikit-learn estimators share: turning their parameters and X into a job, and predicting.

A *family* is one algorithm with its parallel strategies, and a *job* is a family with its data and options. Under MPI,
`bspmine.local(X)` marks X as only this rank's rows, by wrapping it in a `Local`. `unmarked` takes that wrapper off.
"""

import numbers
from collections.abc import Iterable, Iterator
from contextlib import AbstractContextManager
from functools import partial
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin, clone
from sklearn.utils import check_random_state
from sklearn.utils.validation import check_is_fitted

from bspmine.algorithms.data_kinds.tables import ONE_HOT_TABLES
from bspmine.algorithms.family import AnyFamily
from bspmine.api import labels, local_samples, samples
from bspmine.api.cores import rank_count, thread_count
from bspmine.api.errors import as_input_errors
from bspmine.api.local_data import Local, unmarked
from bspmine.api.progress import showing_progress
from bspmine.api.samples import TrainingSet
from bspmine.backend.arrays import Array
from bspmine.data.tables.table import Table
from bspmine.errors import InputError
from bspmine.execution.calls import call, in_keywords
from bspmine.execution.jobs import Job
from bspmine.execution.resources import Resources
from bspmine.runtime import World
from bspmine.runtime.launcher import check_request, uses_mpi
from bspmine.runtime.start import start

Columns = Iterable[str | int] | None

RESOURCES_HELP = """
    X is an array, a sparse matrix or a DataFrame. Its text and categorical columns are categories, and so are the
    columns that `categorical` names. NaN and None are missing values. The fitted model is `model_`.

    Under mpirun, all ranks call `fit`: each with all rows, or with its own as `bspmine.local(X)`. Elsewhere `n_ranks`
    starts so many threads, or with -1 one for each core. `strategy`, `device`, `gpu_ranks`, `memory` and `scratch` are
    as for the command, and `memory` includes X. With a folder as `checkpoint`, training is saved there at the interval
    `checkpoint_every`, and the same `fit` resumes from it. `verbose=1` prints its progress, and 2 prints every step.
    """
"""The end of every estimator's docstring."""


def store_parameters(estimator: BaseEstimator, arguments: dict[str, Any]) -> None:
    """Store the `locals()` of an `__init__` as attributes. scikit-learn asks that they are stored unchanged."""
    for name in arguments.keys() - {"self"}:
        setattr(estimator, name, arguments[name])


class TableEstimator(BaseEstimator):
    """An estimator that runs a job of the family `_FAMILY`.

    A parameter with the name of one of the job's options sets that option. `_PARAMETER_OF` lists the options whose
    parameters have other names, and `_options` may convert their values. A subclass gets `verbose` and `n_jobs` by
    listing them in its `__init__`.
    """

    _FAMILY: ClassVar[AnyFamily]
    _PARAMETER_OF: ClassVar[dict[str, str]] = {}

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        tags.input_tags.sparse = True
        return tags

    def fit(self, X: Any, y: Any) -> Self:
        """Fit the model to the rows of X, which has shape (n_samples, n_features), and to their targets y."""
        self._fit(X, y)
        return self

    def _fit(self, X: Any, y: Any, sample_weight: Any = None) -> tuple[Job, TrainingSet]:
        """Run the job, and keep its result as `model_`. y is None only for an estimator that has no target."""
        parameters = self.get_params()
        n_ranks = self._rank_count()
        with self._in_keywords(), as_input_errors(), showing_progress(parameters.get("verbose")):
            check_request(n_ranks, None, "auto")
            # `start` calls a function with each rank's World, and `call` runs the job on the ranks.
            if isinstance(X, Local) and uses_mpi(n_ranks, "auto"):
                training = start(partial(self._local_training_set, X, y, sample_weight), n_ranks)
            else:
                training = self._training_set(X, y, sample_weight)
            job = self._job(training, _agreed_seed(parameters["random_state"], n_ranks))
            read = partial(samples.shard, training)
            self.model_ = call(job, read, n_ranks, parameters["checkpoint"]).result
        return job, training

    def _rank_count(self) -> int | None:
        """Return the number of ranks to start, or None for those of the launcher."""
        return rank_count(self.get_params()["n_ranks"])

    def _job_to_predict(self, X: Any, y: Any) -> Job:
        """Return the job that `fit` would run, so that `bspmine.predict` can predict its cost. `self` is unchanged."""
        twin = clone(self).set_params(n_ranks=1)  # One process predicts, so it must not wait for others.
        return twin._job(twin._training_set(X, y, None), _agreed_seed(twin.random_state, n_ranks=1))

    def _training_set(self, X: Any, y: Any, sample_weight: Any) -> TrainingSet:
        """Check all rows of X, y and the weights, and join them in one table."""
        training = samples.for_fitting(self, unmarked(X), unmarked(y), unmarked(sample_weight), **self._reading())
        return self._with_target(training, None)

    def _local_training_set(self, X: Any, y: Any, sample_weight: Any, world: World) -> TrainingSet:
        """Check X, y and the weights, and join them in one table, where each rank has only its own rows."""
        training = local_samples.for_fitting(
            world, self, unmarked(X), unmarked(y), unmarked(sample_weight), **self._reading()
        )
        return self._with_target(training, world)

    def _reading(self) -> dict[str, Any]:
        """Return the keywords of `for_fitting` that say how to read the categorical columns of X."""
        return {"categorical": self.get_params()["categorical"], "is_one_hot": self._FAMILY.data is ONE_HOT_TABLES}

    def _with_target(self, training: TrainingSet, world: World | None) -> TrainingSet:
        """Add y to the table as its target. `world` is given if each rank has only its own rows."""
        return training

    def _job(self, training: TrainingSet, seed: int) -> Job:
        """Return the job that the estimator's parameters describe, for this training set."""
        parameters = self.get_params()
        if parameters.get("n_jobs") is not None:
            if parameters.get("n_threads", 1) not in (1, None):
                raise InputError("`n_jobs` and `n_threads` both give a rank's threads; leave one of them out")
            parameters["n_threads"] = thread_count(parameters["n_jobs"], self._rank_count())
        options = self._options(parameters, training.table.rows)
        return Job.of(self._FAMILY, training.table, **options, seed=seed)

    def _options(self, parameters: dict[str, Any], rows: int) -> dict[str, Any]:
        """Return the job's options, for a table of so many rows."""
        declared = (*self._FAMILY.settings.options(), *Resources.options())
        parameter_of = {option.name: option.name for option in declared} | self._renamed()
        return {name: parameters[parameter] for name, parameter in parameter_of.items() if parameter in parameters}

    def _renamed(self) -> dict[str, str]:
        """Return the parameter's name for each option whose own name differs."""
        return {"threads": "n_threads", **self._PARAMETER_OF}

    def _in_keywords(self) -> AbstractContextManager[None]:
        """Make the block's errors name the estimator's parameters."""
        return in_keywords(self._FAMILY, {"seed": "random_state", **self._renamed()})

    def _importances_by_column(self) -> Array:
        """Return the `importances` of a model of trees, with 0 for the columns of X that it left out."""
        check_is_fitted(self)
        importances = np.zeros(self.n_features_in_)
        positions = [column.position for column in self.model_.schema.attributes]
        importances[positions] = self.model_._importances()
        return importances

    def _table_to_predict(self, X: Any) -> Table:
        """Check that the estimator is fitted, and return X as a table with the model's columns."""
        check_is_fitted(self)
        return samples.for_predicting(self, unmarked(X), self.model_.schema)

    def _output_chunks(self, X: Any) -> Iterator[Array]:
        """Return the model's outputs for the rows of X, a few thousand rows at a time."""
        table = self._table_to_predict(X)
        return (outputs for _, outputs in self.model_.outputs(table, 0, table.rows))

    def _outputs(self, X: Any) -> Array:
        """Return the model's outputs for all rows of X, with shape (n_samples, n_outputs)."""
        return np.concatenate(list(self._output_chunks(X)))


def _agreed_seed(random_state: Any, n_ranks: int | None) -> int:
    """Return the job's seed. If it is drawn at random, all ranks take the first rank's."""
    if isinstance(random_state, numbers.Integral):
        return int(random_state)
    seed = int(check_random_state(random_state).randint(2**31))
    if uses_mpi(n_ranks, "auto"):
        return start(lambda world: world.broadcast(seed, label="seed").item(), n_ranks)
    return seed


class TableRegressor(RegressorMixin, TableEstimator):
    """An estimator that predicts one number for each row."""

    def _with_target(self, training: TrainingSet, world: World | None) -> TrainingSet:
        return training.with_target(labels.as_numbers(training.y), None)

    def _options(self, parameters: dict[str, Any], rows: int) -> dict[str, Any]:
        return {**super()._options(parameters, rows), "task": "regress"}

    def predict(self, X: Any) -> Array:
        """Return the predicted value of each row, with shape (n_samples,)."""
        return self._outputs(X)[:, 0]

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """Return the coefficient of determination, R², on these rows."""
        truth = labels.as_vector(unmarked(y), "y")
        if np.asarray(truth).dtype.kind in "MmO":  # Dates and durations are fitted as seconds.
            truth = labels.as_numbers(np.asarray(truth))
        return super().score(X, truth, labels.as_vector(unmarked(sample_weight), "sample_weight"))


class TableClassifier(ClassifierMixin, TableEstimator):
    """An estimator that predicts one of `classes_` for each row."""

    def _with_target(self, training: TrainingSet, world: World | None) -> TrainingSet:
        if world is None:
            self.classes_, codes = labels.as_classes(training.y)
        else:
            self.classes_, codes = local_samples.as_classes(world, training.y)
        return training.with_target(codes.astype(np.float32), [str(label) for label in self.classes_.tolist()])

    def _options(self, parameters: dict[str, Any], rows: int) -> dict[str, Any]:
        options = super()._options(parameters, rows)
        if isinstance(options.get("class_weight"), dict):
            options["class_weight"] = self._weights_by_name(options["class_weight"])
        return options

    def _weights_by_name(self, weights: dict[Any, float]) -> dict[str, float]:
        """Return the class weights under the names that the labels have in the table."""
        name_of = {label: str(label) for label in self.classes_.tolist()}
        if name_of.keys() <= weights.keys():  # Any other weights are for classes that this fold lacks.
            return {name_of[label]: weight for label, weight in weights.items() if label in name_of}
        return {name_of.get(label, str(label)): weight for label, weight in weights.items()}

    def predict(self, X: Any) -> Array:
        """Return the most probable class of each row, with shape (n_samples,)."""
        best = np.concatenate([outputs.argmax(axis=1) for outputs in self._output_chunks(X)])
        return self.classes_[best]

    def predict_proba(self, X: Any) -> Array:
        """Return each row's probability of each class, with shape (n_samples, n_classes)."""
        return self._outputs(X)

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """Return the accuracy on these rows."""
        from sklearn.metrics import accuracy_score

        truth = np.asarray(labels.as_vector(unmarked(y), "y"))
        truth, predicted = labels.made_comparable(truth, self.predict(X))
        weights = labels.as_vector(unmarked(sample_weight), "sample_weight")
        return accuracy_score(truth, predicted, sample_weight=weights)
