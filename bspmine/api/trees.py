"""Trees and forests as scikit-learn estimators."""

import math
from abc import abstractmethod
from collections.abc import Callable, Iterable
from typing import Any, ClassVar, Self

import numpy as np

from bspmine.algorithms.trees import FOREST, TREE
from bspmine.algorithms.trees.evaluation import out_of_bag
from bspmine.algorithms.trees.settings import ForestSettings, TreeSettings
from bspmine.api.estimators import Columns, TableClassifier, TableEstimator, TableRegressor, store_parameters
from bspmine.api.local_samples import over_ranks
from bspmine.api.samples import TrainingSet
from bspmine.api.tree_help import docstring
from bspmine.backend.arrays import Array
from bspmine.errors import InputError
from bspmine.runtime import World
from costmodel.files import PathLike


def _refuse_unsupported(parameters: dict[str, Any]) -> None:
    """Refuse the values of scikit-learn's parameters that have no meaning here. Their defaults are taken."""
    if parameters.get("warm_start"):
        raise InputError(
            "`warm_start` is not supported; fit again with a larger `n_estimators`, which gives the same first trees, "
            "or give a `checkpoint` to resume a fit that is stopped"
        )
    if parameters["monotonic_cst"] is not None:
        raise InputError("`monotonic_cst` is not supported, as splits have no constraints; leave it out")
    if parameters.get("splitter", "best") != "best":
        raise InputError("`splitter` can only be 'best', as every threshold is tried; `max_features` adds randomness")
    if parameters.get("oob_score") and not parameters["bootstrap"]:
        raise InputError("`oob_score` needs rows that a tree has not seen; leave it out, or keep `bootstrap` on")
    if callable(parameters.get("oob_score")):
        raise InputError(
            "`oob_score` is True or False; apply another metric to `oob_decision_function_` or `oob_prediction_`"
        )


class _TreeEstimator(TableEstimator):
    """What the estimators of trees and forests share."""

    _PARAMETER_OF: ClassVar = {"trees": "n_estimators"}

    def _options(self, parameters: dict[str, Any], rows: int) -> dict[str, Any]:
        _refuse_unsupported(parameters)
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
        n_ranks = self._rank_count()
        return over_ranks(training, lambda world: score(world, truth, predicted[is_scored]), n_ranks)

    @property
    def feature_importances_(self) -> Array:
        """Each column's fraction of the total drop in impurity. A column that was left out, as ids are, has 0."""
        return self._importances_by_column()


class _TreeRegressor(TableRegressor, _TreeEstimator):
    def _options(self, parameters: dict[str, Any], rows: int) -> dict[str, Any]:
        if parameters["criterion"] not in ("squared_error", None):
            raise InputError(f"a regressor's `criterion` can only be 'squared_error', not {parameters['criterion']!r}")
        return super()._options(parameters, rows)

    def _score_out_of_bag(self, outputs: Array, training: TrainingSet) -> None:
        from bspmine.api.scores import r_squared

        self.oob_prediction_ = outputs[:, 0]
        self.oob_score_ = self._score_of_all_ranks(r_squared, outputs[:, 0], ~np.isnan(outputs[:, 0]), training)


class _TreeClassifier(TableClassifier, _TreeEstimator):
    def _options(self, parameters: dict[str, Any], rows: int) -> dict[str, Any]:
        if parameters["criterion"] not in ("gini", "entropy", "log_loss", None):
            raise InputError(
                f"a classifier's `criterion` is 'gini', 'entropy' or 'log_loss', not {parameters['criterion']!r}"
            )
        if str(parameters["class_weight"]) == "balanced_subsample":
            raise InputError("`class_weight` cannot be 'balanced_subsample'; give 'balanced', which is nearly the same")
        return super()._options(parameters, rows)

    def _score_out_of_bag(self, outputs: Array, training: TrainingSet) -> None:
        from bspmine.api.scores import accuracy

        self.oob_decision_function_ = outputs
        is_scored = ~np.isnan(outputs[:, 0])
        self.oob_score_ = self._score_of_all_ranks(accuracy, outputs.argmax(axis=1), is_scored, training)


class DecisionTreeClassifier(_TreeClassifier):
    __doc__ = docstring("An exact decision tree for classes.", is_forest=False, is_classifier=True)
    _FAMILY = TREE

    def __init__(
        self,
        *,
        criterion: str = "gini",
        max_depth: int | None = None,
        max_leaf_nodes: int | None = None,
        min_samples_split: float = TreeSettings.min_samples_split,
        min_samples_leaf: float = TreeSettings.min_samples_leaf,
        min_weight_fraction_leaf: float = 0.0,
        min_impurity_decrease: float = 0.0,
        max_features: float | str | None = None,
        ccp_alpha: float = 0.0,
        category_penalty: float = TreeSettings.category_penalty,
        class_weight: Any = None,
        prune: str = TreeSettings.prune,
        restarts: int = TreeSettings.restarts,
        splitter: str = "best",
        monotonic_cst: None = None,
        categorical: Columns = None,
        random_state: Any = 0,
        n_ranks: int | None = None,
        strategy: str = "auto",
        n_jobs: int | None = None,
        n_threads: int = 1,
        scheme: str = TreeSettings.scheme,
        window: int = TreeSettings.window,
        device: str = "auto",
        gpu_ranks: Iterable[int] | None = None,
        memory: str | int | None = None,
        scratch: PathLike | None = None,
        checkpoint: PathLike | None = None,
        checkpoint_every: str | float | None = None,
        verbose: int = 0,
    ) -> None:
        store_parameters(self, locals())


class DecisionTreeRegressor(_TreeRegressor):
    __doc__ = docstring("An exact regression tree.", is_forest=False, is_classifier=False)
    _FAMILY = TREE

    def __init__(
        self,
        *,
        criterion: str = "squared_error",
        max_depth: int | None = None,
        max_leaf_nodes: int | None = None,
        min_samples_split: float = TreeSettings.min_samples_split,
        min_samples_leaf: float = TreeSettings.min_samples_leaf,
        min_weight_fraction_leaf: float = 0.0,
        min_impurity_decrease: float = 0.0,
        max_features: float | str | None = None,
        ccp_alpha: float = 0.0,
        category_penalty: float = TreeSettings.category_penalty,
        restarts: int = TreeSettings.restarts,
        splitter: str = "best",
        monotonic_cst: None = None,
        categorical: Columns = None,
        random_state: Any = 0,
        n_ranks: int | None = None,
        strategy: str = "auto",
        n_jobs: int | None = None,
        n_threads: int = 1,
        scheme: str = TreeSettings.scheme,
        window: int = TreeSettings.window,
        device: str = "auto",
        gpu_ranks: Iterable[int] | None = None,
        memory: str | int | None = None,
        scratch: PathLike | None = None,
        checkpoint: PathLike | None = None,
        checkpoint_every: str | float | None = None,
        verbose: int = 0,
    ) -> None:
        store_parameters(self, locals())


class RandomForestClassifier(_TreeClassifier):
    __doc__ = docstring("A random forest of exact trees for classes.", is_forest=True, is_classifier=True)
    _FAMILY = FOREST

    def __init__(
        self,
        n_estimators: int = ForestSettings.trees,
        *,
        criterion: str = "gini",
        max_depth: int | None = None,
        max_leaf_nodes: int | None = None,
        min_samples_split: float = TreeSettings.min_samples_split,
        min_samples_leaf: float = TreeSettings.min_samples_leaf,
        min_weight_fraction_leaf: float = 0.0,
        min_impurity_decrease: float = 0.0,
        max_features: float | str | None = "sqrt",
        ccp_alpha: float = 0.0,
        category_penalty: float = TreeSettings.category_penalty,
        class_weight: Any = None,
        prune: str = TreeSettings.prune,
        bootstrap: bool = True,
        max_samples: float | None = None,
        oob_score: bool = False,
        warm_start: bool = False,
        monotonic_cst: None = None,
        categorical: Columns = None,
        random_state: Any = 0,
        n_ranks: int | None = None,
        strategy: str = "auto",
        n_jobs: int | None = None,
        n_threads: int = 1,
        scheme: str = TreeSettings.scheme,
        window: int = TreeSettings.window,
        device: str = "auto",
        gpu_ranks: Iterable[int] | None = None,
        memory: str | int | None = None,
        scratch: PathLike | None = None,
        checkpoint: PathLike | None = None,
        checkpoint_every: str | float | None = None,
        verbose: int = 0,
    ) -> None:
        store_parameters(self, locals())


class RandomForestRegressor(_TreeRegressor):
    __doc__ = docstring("A random forest of exact regression trees.", is_forest=True, is_classifier=False)
    _FAMILY = FOREST

    def __init__(
        self,
        n_estimators: int = ForestSettings.trees,
        *,
        criterion: str = "squared_error",
        max_depth: int | None = None,
        max_leaf_nodes: int | None = None,
        min_samples_split: float = TreeSettings.min_samples_split,
        min_samples_leaf: float = TreeSettings.min_samples_leaf,
        min_weight_fraction_leaf: float = 0.0,
        min_impurity_decrease: float = 0.0,
        max_features: float | str | None = 1.0,
        ccp_alpha: float = 0.0,
        category_penalty: float = TreeSettings.category_penalty,
        bootstrap: bool = True,
        max_samples: float | None = None,
        oob_score: bool = False,
        warm_start: bool = False,
        monotonic_cst: None = None,
        categorical: Columns = None,
        random_state: Any = 0,
        n_ranks: int | None = None,
        strategy: str = "auto",
        n_jobs: int | None = None,
        n_threads: int = 1,
        scheme: str = TreeSettings.scheme,
        window: int = TreeSettings.window,
        device: str = "auto",
        gpu_ranks: Iterable[int] | None = None,
        memory: str | int | None = None,
        scratch: PathLike | None = None,
        checkpoint: PathLike | None = None,
        checkpoint_every: str | float | None = None,
        verbose: int = 0,
    ) -> None:
        store_parameters(self, locals())
