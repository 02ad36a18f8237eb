"""Gradient-boosted trees as scikit-learn estimators."""

import numbers
from collections.abc import Iterable, Iterator
from contextlib import closing
from itertools import chain
from typing import Any, ClassVar, Self

import numpy as np

from bspmine.algorithms.boosting import BOOSTING
from bspmine.algorithms.boosting.settings import BoostingSettings
from bspmine.api.cores import threads_to_predict
from bspmine.api.estimators import (
    RESOURCES_HELP,
    Columns,
    TableClassifier,
    TableEstimator,
    TableRegressor,
    store_parameters,
)
from bspmine.backend.arrays import Array
from bspmine.errors import InputError
from bspmine.runtime.thread_pool import ThreadPool
from bspmine.runtime.transport import even_block
from costmodel.files import PathLike

_LEAST_THREAD_ROWS = 4096

_HELP = """{summary} The defaults are LightGBM's.

    Parameters
    ----------
    n_estimators
        The rounds. Each grows one tree, or one for each of over two classes.
    learning_rate
        The factor on each tree's values.
    loss
        {losses}{class_weight}
    max_leaf_nodes, max_depth, min_samples_leaf
        The most leaves of a tree, the most splits from its root to a leaf, and the fewest rows in a leaf.
    max_bins
        The most bins of a column, from 2 to 255. Missing values have one more.
    l2_regularization
        The L2 penalty on the leaves' values.
    subsample, max_features
        The fraction of the rows that is drawn for each round, and of the columns for each tree.
    n_iter_no_change, validation_fraction, tol
        With `n_iter_no_change`, that fraction of the rows is set aside. Boosting stops when their loss has not fallen
        by more than `tol` for so many rounds, and the rounds after the best one are dropped.
    n_jobs, n_threads
        Either gives a rank's threads, for fitting and predicting. An `n_jobs` of -1 takes all its cores.

    Attributes
    ----------
    n_estimators_
        The rounds that were kept.
    train_score_, validation_score_
        The mean loss of the training rows after each round, and of the validation rows if there are any.
    feature_importances_
        Each column's fraction of the gain of all splits.

    Notes
    -----{resources}"""


class _Boosting(TableEstimator):
    """What the two estimators share."""

    _FAMILY = BOOSTING
    _PARAMETER_OF: ClassVar = {
        "trees": "n_estimators",
        "max_leaves": "max_leaf_nodes",
        "bins": "max_bins",
        "l2": "l2_regularization",
        "patience": "n_iter_no_change",
        "validation": "validation_fraction",
        "tolerance": "tol",
    }

    def _options(self, parameters: dict[str, Any], rows: int) -> dict[str, Any]:
        options = super()._options(parameters, rows)
        if options["patience"] is None:
            options |= {"validation": None, "tolerance": None}
        if options["max_leaves"] is None:
            raise InputError("`max_leaf_nodes` cannot be None, since a tree is grown leaf by leaf; give a number")
        if isinstance(options["max_features"], numbers.Integral | str):
            raise InputError("`max_features` is a fraction of the columns; give a float such as 0.5 or 1.0")
        return options

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Boost trees on the rows of X, which has shape (n_samples, n_features), and on their targets y."""
        self._fit(X, y, sample_weight)
        history = self.model_.history
        self.n_estimators_ = self.model_.n_rounds
        self.train_score_ = history["loss"][1:]
        self.validation_score_ = history.series.get("validation_loss", np.empty(0))[1:]
        return self

    def _output_chunks(self, X: Any) -> Iterator[Array]:
        """Return the outputs for the rows of X. The threads of `n_jobs` or `n_threads` divide them."""
        table = self._table_to_predict(X)
        n_threads = min(threads_to_predict(self.n_jobs or self.n_threads or 1), 1 + table.rows // _LEAST_THREAD_ROWS)
        chunks: list[list[Array]] = [[] for _ in range(n_threads)]

        def predict_part(part: int) -> None:
            rows = even_block(table.rows, part, n_threads)
            chunks[part] += [outputs for _, outputs in self.model_.outputs(table, rows.start, rows.stop)]

        with closing(ThreadPool(n_threads)) as pool:
            pool.parallel_for(predict_part, n_threads)
        return chain.from_iterable(chunks)

    @property
    def feature_importances_(self) -> Array:
        """Each column's fraction of the gain of all splits. A column that was left out, as ids are, has 0."""
        return self._importances_by_column()


class GradientBoostingClassifier(TableClassifier, _Boosting):
    __doc__ = _HELP.format(
        summary="Gradient-boosted trees for classes.",
        losses='It is "log_loss".',
        class_weight='\n    class_weight\n        It is "balanced", or a mapping from labels to their weights.',
        resources=RESOURCES_HELP,
    )

    def __init__(
        self,
        n_estimators: int = BoostingSettings.trees,
        *,
        learning_rate: float = BoostingSettings.learning_rate,
        loss: str = "log_loss",
        max_leaf_nodes: int = BoostingSettings.max_leaves,
        max_depth: int | None = None,
        min_samples_leaf: int = BoostingSettings.min_samples_leaf,
        max_bins: int = BoostingSettings.bins,
        l2_regularization: float = BoostingSettings.l2,
        subsample: float = 1.0,
        max_features: float | None = 1.0,
        n_iter_no_change: int | None = None,
        validation_fraction: float = 0.1,
        tol: float = BoostingSettings.tolerance,
        class_weight: Any = None,
        categorical: Columns = None,
        random_state: Any = 0,
        n_ranks: int | None = None,
        strategy: str = "auto",
        n_jobs: int | None = None,
        n_threads: int = 1,
        device: str = "auto",
        gpu_ranks: Iterable[int] | None = None,
        memory: str | int | None = None,
        scratch: PathLike | None = None,
        checkpoint: PathLike | None = None,
        checkpoint_every: str | float | None = None,
        verbose: int = 0,
    ) -> None:
        store_parameters(self, locals())

    def _options(self, parameters: dict[str, Any], rows: int) -> dict[str, Any]:
        return {**super()._options(parameters, rows), "task": "classify"}

    def decision_function(self, X: Any) -> Array:
        """Return the scores: for two classes the log odds of the second, or else with shape (n_samples, n_classes)."""
        table = self._table_to_predict(X)
        scores = np.concatenate([chunk for _, chunk in self.model_.raw_scores(table, 0, table.rows)])
        return scores[:, 0] if scores.shape[1] == 1 else scores


class GradientBoostingRegressor(TableRegressor, _Boosting):
    __doc__ = _HELP.format(
        summary="Gradient-boosted trees for one number.",
        losses='It is "squared_error" or "absolute_error".',
        class_weight="",
        resources=RESOURCES_HELP,
    )

    def __init__(
        self,
        n_estimators: int = BoostingSettings.trees,
        *,
        learning_rate: float = BoostingSettings.learning_rate,
        loss: str = "squared_error",
        max_leaf_nodes: int = BoostingSettings.max_leaves,
        max_depth: int | None = None,
        min_samples_leaf: int = BoostingSettings.min_samples_leaf,
        max_bins: int = BoostingSettings.bins,
        l2_regularization: float = BoostingSettings.l2,
        subsample: float = 1.0,
        max_features: float | None = 1.0,
        n_iter_no_change: int | None = None,
        validation_fraction: float = 0.1,
        tol: float = BoostingSettings.tolerance,
        categorical: Columns = None,
        random_state: Any = 0,
        n_ranks: int | None = None,
        strategy: str = "auto",
        n_jobs: int | None = None,
        n_threads: int = 1,
        device: str = "auto",
        gpu_ranks: Iterable[int] | None = None,
        memory: str | int | None = None,
        scratch: PathLike | None = None,
        checkpoint: PathLike | None = None,
        checkpoint_every: str | float | None = None,
        verbose: int = 0,
    ) -> None:
        store_parameters(self, locals())
