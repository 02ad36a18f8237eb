"""Trees and forests as scikit-learn estimators."""

import math
import numbers
from collections.abc import Iterable
from dataclasses import replace
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin
from sklearn.utils import check_array, check_random_state
from sklearn.utils.validation import check_is_fitted

from bspmine.algorithms.family import Family
from bspmine.algorithms.trees import FOREST, TREE
from bspmine.algorithms.trees.evaluation import out_of_bag
from bspmine.algorithms.trees.model import Model
from bspmine.api import samples
from bspmine.data.tables.table import Table
from bspmine.device.arrays import Array
from bspmine.lazy import resolve
from bspmine.planning.balance import balance
from bspmine.planning.jobs import Job
from bspmine.runtime import World
from bspmine.runtime.room import agree_on_room
from bspmine.runtime.start import start

_PASSED = "criterion", "max_depth", "min_weight_fraction_leaf", "max_features", "prune", "scheme", "window", "restarts"


class _Trees(BaseEstimator):
    """The options are those of the command line. `categorical` names columns of numbers that are categories.

    X is an array or a DataFrame, whose text and categorical columns are categories; NaN and None are missing.
    Under mpirun all ranks call `fit` with the same data; elsewhere `n_ranks` starts so many threads. The result is
    in `model_`, which also exports it.
    """

    _FAMILY: ClassVar[Family]

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        return tags

    def _options(self, given: dict[str, Any], rows: int) -> dict[str, Any]:
        options = {name: given[name] for name in _PASSED if name in given}
        for name, least in (("min_samples_leaf", 1), ("min_samples_split", 2)):
            is_share = isinstance(given[name], float) and 0 < given[name] <= 1
            options[name] = max(least, math.ceil(given[name] * rows)) if is_share else given[name]
        if self._FAMILY is FOREST:
            options |= {"trees": given["n_estimators"], "max_features": given["max_features"] or 1.0}
        return options

    def _target(self, y: Array, options: dict[str, Any]) -> tuple[Array, list[str] | None]:
        options["task"] = "regress"
        return check_array(y, ensure_2d=False, dtype=np.float64, input_name="y"), None

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        given = self.get_params()
        table, y, weights = samples.for_fitting(self, X, y, sample_weight, given["categorical"])
        options, seed = self._options(given, table.rows), given["random_state"]
        table = replace(samples.with_target(table, *self._target(y, options)), weights=weights)
        seed = int(seed if isinstance(seed, numbers.Integral) else check_random_state(seed).randint(2**31))
        where = given["strategy"], given["device"], None, "even", seed, None, None, given["n_threads"]
        job = Job.of(self._FAMILY, X, options, *where)

        def program(world: World) -> Model:
            with world.phase("read"):
                balance(world, self._FAMILY, job.request, job.shares)
                agree_on_room(world, None, None)
                share = samples.shared_out(world, table)
            return resolve(job.choose(world, share)[0].program)(world, share, job.settings)

        self.model_ = start(program, given["n_ranks"])
        if given.get("oob_score"):
            self._score_out_of_bag(
                np.concatenate([each for _, each in out_of_bag(self.model_, table, job.settings, 0)]), y
            )
        return self

    def _score_out_of_bag(self, outputs: Array, y: Array) -> None:
        from sklearn.metrics import r2_score

        has_say = ~np.isnan(outputs[:, 0])
        self.oob_prediction_, self.oob_score_ = outputs[:, 0], r2_score(y[has_say], outputs[has_say, 0])

    def _outputs(self, X: Any) -> Array:
        check_is_fitted(self)
        table: Table = samples.for_predicting(self, X, self.model_.schema)
        return np.concatenate([found for _, found in self.model_.outputs(table, 0, table.rows)])

    def predict(self, X: Any) -> Array:
        return self._outputs(X)[:, 0]

    @property
    def feature_importances_(self) -> Array:
        """A column that was left out, as ids are, has 0."""
        check_is_fitted(self)
        shares = np.zeros(self.n_features_in_)
        shares[[column.position for column in self.model_.schema.columns[:-1]]] = self.model_._importances()
        return shares


class _Classifying(ClassifierMixin, _Trees):
    def _target(self, y: Array, options: dict[str, Any]) -> tuple[Array, list[str] | None]:
        self.classes_, labels = samples.as_classes(y)
        names, weights = list(map(str, self.classes_.tolist())), self.get_params()["class_weight"]
        if isinstance(weights, dict):
            name_of = dict(zip(self.classes_.tolist(), names, strict=True))
            is_whole = name_of.keys() <= weights.keys()  # then any others are classes that this fold lacks
            weights = {name_of.get(c, str(c)): weight for c, weight in weights.items() if c in name_of or not is_whole}
        options["class_weight"] = weights
        return labels.astype(np.float32), names

    def _score_out_of_bag(self, outputs: Array, y: Array) -> None:
        has_say = ~np.isnan(outputs[:, 0])
        self.oob_decision_function_ = outputs
        self.oob_score_ = float(np.mean(self.classes_[outputs[has_say].argmax(axis=1)] == y[has_say]))

    def predict(self, X: Any) -> Array:
        best = self._outputs(X).argmax(axis=1)
        return self.classes_[best]

    def predict_proba(self, X: Any) -> Array:
        return self._outputs(X)


def _keep(estimator: _Trees, arguments: dict[str, Any]) -> None:
    for name in arguments.keys() - {"self"}:
        setattr(estimator, name, arguments[name])


Columns = Iterable[str | int] | None


class DecisionTreeClassifier(_Classifying):
    __doc__ = f"An exact decision tree for classes.\n\n    {_Trees.__doc__}"
    _FAMILY = TREE

    def __init__(
        self,
        *,
        criterion: str = "gini",
        max_depth: int | None = None,
        min_samples_split: float = 2,
        min_samples_leaf: float = 1,
        min_weight_fraction_leaf: float = 0.0,
        max_features: float | str | None = None,
        class_weight: Any = None,
        prune: str = "none",
        restarts: int = 8,
        categorical: Columns = None,
        random_state: Any = 0,
        n_ranks: int | None = None,
        strategy: str = "auto",
        n_threads: int = 1,
        scheme: str = "basic",
        window: int = 4,
        device: str = "auto",
    ) -> None:
        _keep(self, locals())


class DecisionTreeRegressor(RegressorMixin, _Trees):
    __doc__ = f"An exact regression tree.\n\n    {_Trees.__doc__}"
    _FAMILY = TREE

    def __init__(
        self,
        *,
        criterion: str = "squared_error",
        max_depth: int | None = None,
        min_samples_split: float = 2,
        min_samples_leaf: float = 1,
        min_weight_fraction_leaf: float = 0.0,
        max_features: float | str | None = None,
        restarts: int = 8,
        categorical: Columns = None,
        random_state: Any = 0,
        n_ranks: int | None = None,
        strategy: str = "auto",
        n_threads: int = 1,
        scheme: str = "basic",
        window: int = 4,
        device: str = "auto",
    ) -> None:
        _keep(self, locals())


class RandomForestClassifier(_Classifying):
    __doc__ = f"A forest of exact trees for classes, each on a bootstrap sample.\n\n    {_Trees.__doc__}"
    _FAMILY = FOREST

    def __init__(
        self,
        n_estimators: int = 100,
        *,
        criterion: str = "gini",
        max_depth: int | None = None,
        min_samples_split: float = 2,
        min_samples_leaf: float = 1,
        min_weight_fraction_leaf: float = 0.0,
        max_features: float | str | None = "sqrt",
        class_weight: Any = None,
        prune: str = "none",
        oob_score: bool = False,
        categorical: Columns = None,
        random_state: Any = 0,
        n_ranks: int | None = None,
        strategy: str = "auto",
        n_threads: int = 1,
        scheme: str = "basic",
        window: int = 4,
        device: str = "auto",
    ) -> None:
        _keep(self, locals())


class RandomForestRegressor(RegressorMixin, _Trees):
    __doc__ = f"A forest of exact regression trees, each on a bootstrap sample.\n\n    {_Trees.__doc__}"
    _FAMILY = FOREST

    def __init__(
        self,
        n_estimators: int = 100,
        *,
        criterion: str = "squared_error",
        max_depth: int | None = None,
        min_samples_split: float = 2,
        min_samples_leaf: float = 1,
        min_weight_fraction_leaf: float = 0.0,
        max_features: float | str | None = 1.0,
        oob_score: bool = False,
        categorical: Columns = None,
        random_state: Any = 0,
        n_ranks: int | None = None,
        strategy: str = "auto",
        n_threads: int = 1,
        scheme: str = "basic",
        window: int = 4,
        device: str = "auto",
    ) -> None:
        _keep(self, locals())
