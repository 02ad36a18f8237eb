"""Trees and forests as scikit-learn estimators."""

import math
from abc import abstractmethod
from collections.abc import Callable, Iterable
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.utils.validation import check_is_fitted

from bspmine.algorithms.trees import FOREST, TREE
from bspmine.algorithms.trees.evaluation import out_of_bag
from bspmine.algorithms.trees.settings import ForestSettings, TreeSettings
from bspmine.api.estimators import (
    RESOURCES_HELP,
    Columns,
    TableClassifier,
    TableEstimator,
    TableRegressor,
    store_parameters,
)
from bspmine.api.local_samples import over_ranks
from bspmine.api.samples import TrainingSet
from bspmine.backend.arrays import Array
from bspmine.runtime import World
from costmodel.files import PathLike

_HELP = f"""The parameters are the options of the command, under scikit-learn's names.
    {RESOURCES_HELP}"""


class _TreeEstimator(TableEstimator):
    """What the estimators of trees and forests share."""

    _PARAMETER_OF: ClassVar = {"trees": "n_estimators"}

    def _options(self, parameters: dict[str, Any], rows: int) -> dict[str, Any]:
        options = super()._options(parameters, rows)
        for name, least in (("min_samples_leaf", 1), ("min_samples_split", 2)):
            is_fraction_of_rows = isinstance(options[name], float) and 0 < options[name] <= 1
            if is_fraction_of_rows:
                options[name] = max(least, math.ceil(options[name] * rows))
        if self._FAMILY is FOREST and not options["max_features"]:  # To scikit-learn, None means all features.
            options["max_features"] = 1.0
        return options

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Grow the trees on the rows of X, which has shape (n_samples, n_features), and on their targets y."""
        job, training = self._fit(X, y, sample_weight)
        if self.get_params().get("oob_score"):
            assert isinstance(job.settings, TreeSettings)
            chunks = [
                outputs for _, outputs in out_of_bag(self.model_, training.table, job.settings, *training.held_rows)
            ]
            n_outputs = len(self.model_.classes) if self.model_.classes else 1
            self._score_out_of_bag(np.concatenate([np.empty((0, n_outputs)), *chunks]), training)
        return self

    @abstractmethod
    def _score_out_of_bag(self, outputs: Array, training: TrainingSet) -> None:
        """Keep this rank's out-of-bag outputs, and score those of all ranks. A row that every tree saw has NaN."""

    def _score_of_all_ranks(
        self, score: Callable[[World, Array, Array], float], predicted: Array, is_scored: Array, training: TrainingSet
    ) -> float:
        """Return a `score` of the true and the predicted values of all ranks' scored rows. Classes go by index."""
        truth = training.table.values[-1].between(*training.held_rows)[is_scored].astype(np.float64)
        n_ranks = self.get_params()["n_ranks"]
        return over_ranks(training, lambda world: score(world, truth, predicted[is_scored]), n_ranks)

    @property
    def feature_importances_(self) -> Array:
        """Each column's fraction of the total drop in impurity. A column that was left out, as ids are, has 0."""
        check_is_fitted(self)
        importances = np.zeros(self.n_features_in_)
        positions = [column.position for column in self.model_.schema.attributes]
        importances[positions] = self.model_._importances()
        return importances


class _TreeRegressor(TableRegressor, _TreeEstimator):
    def _score_out_of_bag(self, outputs: Array, training: TrainingSet) -> None:
        from bspmine.api.scores import r_squared

        self.oob_prediction_ = outputs[:, 0]
        self.oob_score_ = self._score_of_all_ranks(r_squared, outputs[:, 0], ~np.isnan(outputs[:, 0]), training)


class _TreeClassifier(TableClassifier, _TreeEstimator):
    def _options(self, parameters: dict[str, Any], rows: int) -> dict[str, Any]:
        options = super()._options(parameters, rows)
        if isinstance(options["class_weight"], dict):
            options["class_weight"] = self._weights_by_name(options["class_weight"])
        return options

    def _weights_by_name(self, weights: dict[Any, float]) -> dict[str, float]:
        """Return the class weights under the names that the labels have in the table."""
        name_of = {label: str(label) for label in self.classes_.tolist()}
        if (
            name_of.keys() <= weights.keys()
        ):  # Every class has a weight, so any others are classes that this fold lacks.
            return {name_of[label]: weight for label, weight in weights.items() if label in name_of}
        return {name_of.get(label, str(label)): weight for label, weight in weights.items()}

    def _score_out_of_bag(self, outputs: Array, training: TrainingSet) -> None:
        from bspmine.api.scores import accuracy

        self.oob_decision_function_ = outputs
        is_scored = ~np.isnan(outputs[:, 0])
        self.oob_score_ = self._score_of_all_ranks(accuracy, outputs.argmax(axis=1), is_scored, training)


class DecisionTreeClassifier(_TreeClassifier):
    __doc__ = f"An exact decision tree for classes.\n\n    {_HELP}"
    _FAMILY = TREE

    def __init__(
        self,
        *,
        criterion: str = "gini",
        max_depth: int | None = None,
        min_samples_split: float = TreeSettings.min_samples_split,
        min_samples_leaf: float = TreeSettings.min_samples_leaf,
        min_weight_fraction_leaf: float = 0.0,
        max_features: float | str | None = None,
        category_penalty: float = TreeSettings.category_penalty,
        class_weight: Any = None,
        prune: str = TreeSettings.prune,
        restarts: int = TreeSettings.restarts,
        categorical: Columns = None,
        random_state: Any = 0,
        n_ranks: int | None = None,
        strategy: str = "auto",
        n_threads: int = 1,
        scheme: str = TreeSettings.scheme,
        window: int = TreeSettings.window,
        device: str = "auto",
        gpu_ranks: Iterable[int] | None = None,
        memory: str | int | None = None,
        scratch: PathLike | None = None,
        checkpoint: PathLike | None = None,
        checkpoint_every: str | float | None = None,
    ) -> None:
        store_parameters(self, locals())


class DecisionTreeRegressor(_TreeRegressor):
    __doc__ = f"An exact regression tree.\n\n    {_HELP}"
    _FAMILY = TREE

    def __init__(
        self,
        *,
        criterion: str = "squared_error",
        max_depth: int | None = None,
        min_samples_split: float = TreeSettings.min_samples_split,
        min_samples_leaf: float = TreeSettings.min_samples_leaf,
        min_weight_fraction_leaf: float = 0.0,
        max_features: float | str | None = None,
        category_penalty: float = TreeSettings.category_penalty,
        restarts: int = TreeSettings.restarts,
        categorical: Columns = None,
        random_state: Any = 0,
        n_ranks: int | None = None,
        strategy: str = "auto",
        n_threads: int = 1,
        scheme: str = TreeSettings.scheme,
        window: int = TreeSettings.window,
        device: str = "auto",
        gpu_ranks: Iterable[int] | None = None,
        memory: str | int | None = None,
        scratch: PathLike | None = None,
        checkpoint: PathLike | None = None,
        checkpoint_every: str | float | None = None,
    ) -> None:
        store_parameters(self, locals())


class RandomForestClassifier(_TreeClassifier):
    __doc__ = f"A forest of exact trees for classes, each on a bootstrap sample.\n\n    {_HELP}"
    _FAMILY = FOREST

    def __init__(
        self,
        n_estimators: int = ForestSettings.trees,
        *,
        criterion: str = "gini",
        max_depth: int | None = None,
        min_samples_split: float = TreeSettings.min_samples_split,
        min_samples_leaf: float = TreeSettings.min_samples_leaf,
        min_weight_fraction_leaf: float = 0.0,
        max_features: float | str | None = "sqrt",
        category_penalty: float = TreeSettings.category_penalty,
        class_weight: Any = None,
        prune: str = TreeSettings.prune,
        oob_score: bool = False,
        categorical: Columns = None,
        random_state: Any = 0,
        n_ranks: int | None = None,
        strategy: str = "auto",
        n_threads: int = 1,
        scheme: str = TreeSettings.scheme,
        window: int = TreeSettings.window,
        device: str = "auto",
        gpu_ranks: Iterable[int] | None = None,
        memory: str | int | None = None,
        scratch: PathLike | None = None,
        checkpoint: PathLike | None = None,
        checkpoint_every: str | float | None = None,
    ) -> None:
        store_parameters(self, locals())


class RandomForestRegressor(_TreeRegressor):
    __doc__ = f"A forest of exact regression trees, each on a bootstrap sample.\n\n    {_HELP}"
    _FAMILY = FOREST

    def __init__(
        self,
        n_estimators: int = ForestSettings.trees,
        *,
        criterion: str = "squared_error",
        max_depth: int | None = None,
        min_samples_split: float = TreeSettings.min_samples_split,
        min_samples_leaf: float = TreeSettings.min_samples_leaf,
        min_weight_fraction_leaf: float = 0.0,
        max_features: float | str | None = 1.0,
        category_penalty: float = TreeSettings.category_penalty,
        oob_score: bool = False,
        categorical: Columns = None,
        random_state: Any = 0,
        n_ranks: int | None = None,
        strategy: str = "auto",
        n_threads: int = 1,
        scheme: str = TreeSettings.scheme,
        window: int = TreeSettings.window,
        device: str = "auto",
        gpu_ranks: Iterable[int] | None = None,
        memory: str | int | None = None,
        scratch: PathLike | None = None,
        checkpoint: PathLike | None = None,
        checkpoint_every: str | float | None = None,
    ) -> None:
        store_parameters(self, locals())
