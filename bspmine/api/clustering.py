"""k-means as a scikit-learn estimator."""

import warnings
from collections.abc import Iterable
from dataclasses import replace
from typing import Any, ClassVar, Self

import numpy as np
from sklearn import config_context
from sklearn.base import ClassNamePrefixFeaturesOutMixin, ClusterMixin, TransformerMixin
from sklearn.exceptions import ConvergenceWarning

from bspmine.algorithms.clustering import KMEANS
from bspmine.algorithms.clustering.settings import KMeansSettings
from bspmine.api import samples
from bspmine.api.estimators import RESOURCES_HELP, Columns, TableEstimator, store_parameters
from bspmine.api.local_data import unmarked
from bspmine.api.samples import TrainingSet
from bspmine.backend.arrays import Array
from bspmine.data.tables.table import Table
from bspmine.execution.jobs import Job
from costmodel.files import PathLike
from costmodel.words import plural


class KMeans(ClassNamePrefixFeaturesOutMixin, TransformerMixin, ClusterMixin, TableEstimator):
    __doc__ = f"""k-means, with the same bits at any rank count and on any device.

    Categories are one-hot coded, and a missing number is its column's mean. A float32 array is clustered in float32,
    and all else in float64. `init` is "k-means++", "random" or the centres. `n_init` searches are made; "auto" is 1, or
    8 under the strategy "restarts". With `scale`, columns are standardised, and `cluster_centers_` are still in their
    own units. `labels_` are those of the rows that this rank was given.

    `n_clusters` may be a range such as "2-10". The number with the highest silhouette is then kept, and
    `model_.comparison` has the figures of each.
    {RESOURCES_HELP}"""

    _FAMILY = KMEANS
    _PARAMETER_OF: ClassVar = {
        "clusters": "n_clusters",
        "restarts": "n_init",
        "iterations": "max_iter",
        "tolerance": "tol",
    }

    def __init__(
        self,
        n_clusters: int | str = KMeansSettings.clusters,
        *,
        init: Any = KMeansSettings.init,
        n_init: int | str = "auto",
        max_iter: int = KMeansSettings.iterations,
        tol: float = KMeansSettings.tolerance,
        scale: bool = KMeansSettings.scale,
        categorical: Columns = None,
        random_state: Any = 0,
        n_ranks: int | None = None,
        strategy: str = "auto",
        device: str = "auto",
        gpu_ranks: Iterable[int] | None = None,
        memory: str | int | None = None,
        scratch: PathLike | None = None,
        checkpoint: PathLike | None = None,
        checkpoint_every: str | float | None = None,
        verbose: int = 0,
    ) -> None:
        store_parameters(self, locals())

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags

    def _options(self, parameters: dict[str, Any], rows: int) -> dict[str, Any]:
        options = super()._options(parameters, rows)
        if options["restarts"] == "auto":
            del options["restarts"]
        return options

    def _job(self, training: TrainingSet, seed: int) -> Job:
        job = super()._job(training, seed)
        assert isinstance(job.settings, KMeansSettings)
        return replace(job, settings=replace(job.settings, for_estimator=True))

    def _job_to_predict(self, X: Any, y: Any) -> Job:
        """The pilot reads its sample from a file, so it must be told the type of X."""
        job = super()._job_to_predict(X, None)
        assert isinstance(job.settings, KMeansSettings)
        return replace(job, settings=replace(job.settings, dtype="float32" if job.data.is_float32 else "float64"))

    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Cluster the rows of X, which has shape (n_samples, n_features). y is ignored."""
        with config_context(assume_finite=sample_weight is None):  # The ranks find infinite values, in parallel.
            _, training = self._fit(X, None, sample_weight)
        model = self.model_
        self.labels_ = self._labels(training.table, *training.held_rows) if model.labels is None else model.labels
        model.labels = None
        self.cluster_centers_ = model.centres.astype(model.encoded_centres.dtype, copy=False)
        self.inertia_ = model.inertia
        self.n_iter_ = model.iterations
        self._n_features_out = len(model.encoded_centres)
        if model.lacks_rows:
            distinct = plural(int(np.count_nonzero(model.sizes)), "distinct row")
            message = f"n_clusters={len(model.encoded_centres)} is more than the {distinct}, so some clusters are empty"
            warnings.warn(message, ConvergenceWarning, stacklevel=2)
        return self

    def predict(self, X: Any) -> Array:
        """Return the index of each row's nearest centre, with shape (n_samples,)."""
        table = self._table_to_predict(X)
        return self._labels(table, 0, table.rows)

    def transform(self, X: Any) -> Array:
        """Return each row's distance from each centre, with shape (n_samples, n_clusters)."""
        table = self._table_to_predict(X)
        return self.model_.distances(table)

    def score(self, X: Any, y: Any = None, sample_weight: Any = None) -> float:
        """Return minus the inertia of these rows."""
        squared_distances = self._outputs(X)[:, 1]
        weights = samples.checked_weights(unmarked(sample_weight), len(squared_distances))
        if weights is not None:
            squared_distances = squared_distances * weights
        return -float(squared_distances.sum())

    def _labels(self, table: Table, start: int, stop: int) -> Array:
        chunks = [outputs[:, 0].astype(np.int32) for _, outputs in self.model_.outputs(table, start, stop)]
        return np.concatenate([np.empty(0, np.int32), *chunks])
