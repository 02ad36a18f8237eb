"""Predictions of k-means on a LIBSVM file, against simulated jobs that are wider and have more ranks than a dry run."""

import numpy as np
import pytest
from scipy import sparse
from sklearn.datasets import dump_svmlight_file

from bspmine.algorithms.clustering import KMEANS
from bspmine.algorithms.clustering.settings import KMeansSettings
from bspmine.api.samples import shard_of_whole
from bspmine.execution.pipeline import settled
from bspmine.preprocessing.sparse_workload import random_sparse_table
from bspmine.runtime import run
from costmodel.measuring import total
from tests.algorithms.clustering.test_prediction import predict, predicted_and_priced

FIXED = {"iterations": 5, "tolerance": 0, "target": "1"}


@pytest.fixture(scope="module")
def path(tmp_path_factory):
    """Write rows of about 18 entries, in columns whose frequencies follow Zipf's law."""
    random = np.random.default_rng(0)
    columns = (2000 ** random.random((6000, 20))).astype(np.int32) - 1
    X = sparse.csr_matrix((random.random(columns.size).round(3), columns.ravel(), 20 * np.arange(6001)))
    X.sum_duplicates()
    path = tmp_path_factory.mktemp("sparse") / "rows.svm"
    dump_svmlight_file(X, np.arange(6000) % 2, str(path), zero_based=False)
    return path


@pytest.mark.parametrize(
    ("options", "ranks"),
    [
        ({"strategy": "rows", "clusters": 70}, [7]),
        pytest.param(
            {"strategy": "rows", "init": "random", "scale": True, "holdout": 0.2, "iterations": 2},
            [3],
            marks=pytest.mark.slow,
        ),
        pytest.param({"strategy": "centroids", "clusters": 100}, [2, 9], marks=pytest.mark.slow),
        pytest.param({"strategy": "restarts", "clusters": 40, "restarts": 3}, [1, 3], marks=pytest.mark.slow),
    ],
    ids=["rows", "options", "centroids", "restarts"],
)
def test_the_predicted_work_and_exchanges_are_those_of_the_trace(path, options, ranks):
    options = FIXED | options
    plan = predict(path, ranks, **options)
    assert [estimate.ranks for estimate in plan.predictions] == ranks
    for estimate in plan.predictions:
        predicted, priced = map(total, predicted_and_priced(path, plan, estimate, options))
        assert predicted.w == pytest.approx(priced.w, rel=0.1), estimate.ranks
        assert predicted.supersteps == pytest.approx(priced.supersteps, abs=1), estimate.ranks
        assert predicted.h_bytes == pytest.approx(priced.h_bytes, rel=0.03), estimate.ranks


@pytest.mark.parametrize(
    ("shape", "n_clusters", "strategy"), [((20_000, 50, 5), 8, "rows"), ((300, 20_000, 5), 64, "centroids")]
)
def test_auto_splits_the_centres_only_where_they_outweigh_the_rows(shape, n_clusters, strategy):
    table = random_sparse_table(*shape)

    def choose(world):
        choice = KMEANS.choose(world, shard_of_whole(world, table), KMeansSettings.parse(clusters=n_clusters))
        return settled(world, "kmeans", choice)[0]

    assert run(choose, n_ranks=4).result == strategy
