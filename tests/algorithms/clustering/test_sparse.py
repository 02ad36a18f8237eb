"""k-means on sparse tables: it agrees with the dense table, scikit-learn and a naive oracle, however it is run."""

import tracemalloc
from dataclasses import replace

import numpy as np
import pytest
from scipy import sparse
from scipy.spatial.distance import cdist
from sklearn.cluster import KMeans as TheirKMeans

import bspmine
from bspmine.algorithms.clustering import KMEANS, rows
from bspmine.algorithms.clustering.settings import KMeansSettings
from bspmine.data.tables.sparse import sparse_table
from bspmine.data.tables.sparse_rows import SparseRows
from bspmine.errors import InputError, InputWarning
from bspmine.runtime import Checkpoints, run
from bspmine.runtime.memory_budget import MemoryBudget
from tests.algorithms.clustering.ways import as_bytes, cluster, with_strays
from tests.formula_check import assert_stated_gives_trace


def topics(rows=400, columns=60, dtype=np.float64, seed=0):
    """Return mostly zeros, with five kinds of row that favour their own columns. One row is empty."""
    random = np.random.default_rng(seed)
    is_favoured = np.arange(columns) % 5 == random.integers(5, size=(rows, 1))
    values = random.normal(1, 1, (rows, columns)) * (random.random((rows, columns)) < 0.08 + 0.3 * is_favoured)
    values[rows // 2] = 0
    return values.astype(dtype)


def shard(world, values, weights=None):
    """Return a rank's shard. The shards are uneven, and the second of three or more is empty."""
    bounds = [len(values) * rank**2 // world.size**2 for rank in range(world.size + 1)]
    if world.size > 2:
        bounds[2] = bounds[1]
    start, stop = bounds[world.rank : world.rank + 2]
    table = sparse_table(replace(SparseRows.of_dense(values[start:stop]), first_row=start), bounds)
    return replace(table, is_whole=False, weights=None if weights is None else weights[start:stop])


def cluster_sparse(values, strategy="rows", ranks=1, budget=None, checkpoints=None, weights=None, **options):
    settings = KMeansSettings.parse(**{"clusters": 6, "dtype": values.dtype.name, **options})

    def job(world):
        world.budget = budget or world.budget
        (chosen,) = KMEANS.strategies_named(strategy)
        return chosen.load().program(world, shard(world, values, weights), settings, checkpoints)

    return run(job, n_ranks=ranks)


def with_missing(values):
    values[::7, 3] = np.nan
    return values


def with_timestamps(values):
    values[:, 2] = 1.7e9 + np.arange(len(values)) % 9
    return values


def with_outlier(values):
    values[5, 1] = 1e30
    return values


@pytest.mark.parametrize("change", [np.asarray, with_missing, with_timestamps, with_outlier])
@pytest.mark.parametrize(
    "options", [{}, {"clusters": 19, "restarts": 2}, {"init": "random", "holdout": "20%"}, {"dtype": "float32"}]
)
def test_the_centres_are_those_of_the_dense_table(change, options):
    values = change(topics())
    ours = cluster_sparse(values, **options).result
    dense = cluster(values, **options).result
    assert ours.encoded_centres.tobytes() == dense.encoded_centres.tobytes()
    assert ours.sizes.tolist() == dense.sizes.tolist()
    np.testing.assert_allclose(ours.history["inertia"], dense.history["inertia"], rtol=1e-10)


@pytest.mark.parametrize("change", [np.asarray, with_missing, with_timestamps])
def test_standardised_centres_are_those_of_the_dense_table_but_for_rounding(change):
    values = change(topics())
    ours = cluster_sparse(values, scale=True).result
    dense = cluster(values, scale=True).result
    assert ours.sizes.tolist() == dense.sizes.tolist()
    np.testing.assert_allclose(ours.centres, dense.centres, rtol=1e-13, atol=1e-13)
    for model in (ours, dense):
        assert (model.predict(sparse.csr_array(values)) == dense.predict(values)).all()
        assert (model.predict(values) == dense.predict(values)).all()


def test_empty_clusters_are_refilled_as_in_the_dense_table():
    values = topics()
    ours = cluster_sparse(values, ranks=3, init=with_strays(values)).result
    assert ours.sizes.all()
    assert ours.encoded_centres.tobytes() == cluster(values, init=with_strays(values)).result.encoded_centres.tobytes()


@pytest.mark.parametrize(
    "values",
    [topics(), topics(dtype=np.float32), with_timestamps(topics()), (topics() > 1.5).astype(float), topics(rows=21)],
    ids=["float64", "float32", "cancelling", "ties", "few rows"],
)
@pytest.mark.parametrize("is_weighted", [False, True])
def test_any_ranks_and_strategy_give_the_same_bits(values, is_weighted):
    weights = np.random.default_rng(1).lognormal(0, 8, len(values)) if is_weighted else None
    options = {"clusters": 18, "restarts": 2, "weights": weights, "scale": is_weighted}
    expected = as_bytes(cluster_sparse(values, **options))
    for strategy, ranks in [("rows", 3), ("centroids", 2), ("centroids", 5), ("restarts", 3)]:
        assert as_bytes(cluster_sparse(values, strategy, ranks, **options)) == expected


def test_a_tight_budget_gives_the_same_bits():
    values = topics(rows=2000, columns=10)
    cramped = cluster_sparse(values, budget=MemoryBudget(150_000, limit=2**30), clusters=3, iterations=5)
    assert sum(cramped.trace.work("write_scratch", "bytes")) > 0  # The rows' labels and margins are on disk.
    assert as_bytes(cramped) == as_bytes(cluster_sparse(values, clusters=3, iterations=5))


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_the_estimator_agrees_with_scikit_learn_and_with_all_distances(dtype):
    values = topics(dtype=dtype)
    X = sparse.csr_matrix(values)
    weights = np.random.default_rng(2).integers(4, size=len(values))
    ours = bspmine.KMeans(20, init=values[:20], tol=0, n_ranks=2, strategy="rows").fit(X, sample_weight=weights + 1)
    theirs = TheirKMeans(20, init=values[:20], tol=0).fit(X.astype(float), sample_weight=weights + 1)
    assert (ours.labels_ == theirs.labels_).all()
    assert (ours.predict(X) == ours.labels_).all()
    assert ours.cluster_centers_.dtype == dtype
    np.testing.assert_allclose(ours.cluster_centers_, theirs.cluster_centers_, atol=1e-6)

    distances = cdist(values, ours.cluster_centers_)
    np.testing.assert_allclose(ours.transform(X), distances, rtol=1e-6 if dtype == np.float32 else 1e-12)
    assert ours.score(X, sample_weight=weights) == pytest.approx(-(distances.min(axis=1) ** 2) @ weights)


def test_given_centres_may_be_sparse_or_read_only():
    X = sparse.csr_array(topics())
    read_only = topics()[:6]
    read_only.flags.writeable = False
    first, second = (bspmine.KMeans(6, init=init).fit(X) for init in (X[:6], read_only))
    assert (first.cluster_centers_ == second.cluster_centers_).all()


def test_weights_of_many_sizes_give_the_dense_centres():
    values = topics()
    weights = np.random.default_rng(3).lognormal(0, 12, len(values)) * (np.arange(len(values)) % 9 > 0)
    ours = bspmine.KMeans(7).fit(sparse.csr_array(values), sample_weight=weights)
    assert (ours.cluster_centers_ == bspmine.KMeans(7).fit(values, sample_weight=weights).cluster_centers_).all()


def test_repeated_rows_lie_exactly_on_their_centres():
    values = np.repeat(topics(rows=4), 30, axis=0)
    assert cluster_sparse(values, clusters=4).result.inertia == 0
    with pytest.raises(InputError, match="more than the 4 distinct rows"):
        cluster_sparse(values, ranks=3, clusters=5)
    assert cluster_sparse(np.zeros((3, 2)), ranks=4, clusters=1).result.centres.tolist() == [[0, 0]]


def test_a_saved_model_predicts_the_same(tmp_path):
    X = sparse.csr_array(with_timestamps(topics()))
    fitted = bspmine.KMeans(5, scale=True).fit(X)
    fitted.model_.save(tmp_path / "model.json")
    assert (bspmine.load(tmp_path / "model.json").predict(X) == fitted.labels_).all()


def test_a_run_resumes_on_other_ranks(tmp_path, monkeypatch):
    checkpoints = Checkpoints(tmp_path / "state.npz", "topics", every_seconds=0)

    def fail_in_iteration_three(progress):
        if progress.endswith("iteration 3"):
            raise OSError("the node is gone")

    monkeypatch.setattr("bspmine.runtime.driver._log.isEnabledFor", lambda level: True)
    monkeypatch.setattr("bspmine.runtime.driver._log.info", fail_in_iteration_three)
    with pytest.raises(OSError, match="gone"):
        cluster_sparse(topics(), ranks=2, checkpoints=checkpoints)
    monkeypatch.undo()
    resumed = cluster_sparse(topics(), ranks=3, checkpoints=checkpoints)
    assert as_bytes(resumed) == as_bytes(cluster_sparse(topics()))
    assert not sum(resumed.trace.work("meet_candidates", "rows"))


def test_ranks_that_have_gpus_work_on_their_cpus_and_say_so():
    def job(world):
        world.use(object())  # Any use of this as a GPU would fail.
        return rows.program(world, shard(world, topics()), KMeansSettings.parse(clusters=6))

    with pytest.warns(InputWarning, match="the GPUs stay idle"):
        assert as_bytes(run(job, n_ranks=2)) == as_bytes(cluster_sparse(topics()))


def test_the_rows_are_never_expanded():
    X = sparse.random_array((4000, 10_000), density=1e-3, format="csr", rng=0)
    tracemalloc.start()
    try:
        bspmine.KMeans(20, scale=True, max_iter=2).fit(X).transform(X)
        _, peak = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert peak < 8 * 4000 * 10_000 / 10


@pytest.mark.parametrize(("strategy", "remedy"), [("rows", "more ranks"), ("centroids", "--strategy rows")])
def test_a_job_that_does_not_fit_is_refused(strategy, remedy):
    with pytest.raises(InputError, match=f"6 centres of 60 features need .* sparse rows .* or {remedy}"):
        cluster_sparse(topics(), strategy, ranks=2, budget=MemoryBudget(100_000, limit=2**30))
    with pytest.raises(InputError, match=r"give fewer --clusters, or more memory$"):
        cluster_sparse(topics(), strategy, ranks=2, budget=MemoryBudget(50_000, limit=2**30))


@pytest.mark.parametrize("strategy", KMEANS.strategies, ids=lambda strategy: strategy.name)
def test_the_stated_exchanges_are_those_of_the_trace(strategy):
    settings = KMeansSettings.parse(clusters=6)
    counts = assert_stated_gives_trace(KMEANS, strategy, lambda world: shard(world, topics()), settings, ranks=3)
    assert counts["z"] == pytest.approx(np.count_nonzero(topics()) / 400)
