"""One large value or weight spoils no other centre. The oracle is arithmetic in fractions."""

import math
from fractions import Fraction

import numpy as np
import pandas as pd
import pytest

import bspmine
from bspmine.algorithms.clustering import KMEANS
from bspmine.algorithms.clustering.settings import KMeansSettings
from tests.algorithms.clustering.ways import CRAMPED, as_bytes, cluster
from tests.formula_check import assert_stated_gives_trace
from tests.preprocessing.test_dense import share_of
from tests.support import command, succeeds

OUTLIERS = {
    "fill value": [9.969e36],
    "1e12": [1e12],
    "negative": [-1e30],
    "opposite": [1e30, -1e30],
    "scales": [9.969e36, -1e30, 1e20, 1e12, -1e7],
}


def spoilt(outliers, repeats=1, rows=600, columns=2, dtype=np.float64):
    """Return three clusters at 0, 10 and 20 in the first column, and after them the outliers."""
    random = np.random.default_rng(0)
    values = random.normal(size=(rows + repeats * len(outliers), columns))
    values[:rows, 0] += 10 * (np.arange(rows) % 3)
    values[rows:, 0] = np.repeat(outliers, repeats)
    return values.astype(dtype)


def exact_means(values, labels, weights=None):
    weights = np.ones(len(values)) if weights is None else weights
    means = []
    for label in range(labels.max() + 1):
        own = [Fraction(weight) for weight in weights[labels == label].tolist()]
        columns = values[labels == label].T.tolist()
        means.append([float(sum(map(Fraction.__mul__, own, map(Fraction, column))) / sum(own)) for column in columns])
    return np.array(means)


def inertia_of(values, centres, weights=1.0):
    squares = np.square(values[:, None].astype(np.float64) - centres).sum(axis=2)
    return math.fsum(squares.min(axis=1) * weights)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("repeats", [1, 40, 3000])
@pytest.mark.parametrize("name", OUTLIERS)
def test_default_settings_give_the_exact_means_of_the_true_clusters(name, repeats, dtype):
    values = spoilt(OUTLIERS[name], repeats, dtype=dtype)
    values[600:, 1] = 0
    fitted = bspmine.KMeans(3 + len(OUTLIERS[name])).fit(values)
    assert sorted(np.bincount(fitted.labels_)) == sorted([200] * 3 + [repeats] * len(OUTLIERS[name]))
    assert np.array_equal(fitted.cluster_centers_, exact_means(values, fitted.labels_).astype(dtype))
    assert fitted.inertia_ == pytest.approx(inertia_of(values, fitted.cluster_centers_), rel=1e-13)
    assert np.array_equal(fitted.predict(values), fitted.labels_)


@pytest.mark.parametrize(("dtype", "outlier"), [(np.float64, 1e139), (np.float32, -3.4028234e38)])
def test_the_largest_values_beside_tiny_ones_in_the_coarse_search(dtype, outlier):
    values = np.random.default_rng(1).normal(size=(400, 24)).astype(dtype) * dtype(1e-9)
    values[:3] = outlier
    fitted = bspmine.KMeans(40, tol=0).fit(values)
    assert np.array_equal(fitted.cluster_centers_, exact_means(values, fitted.labels_).astype(dtype))
    assert fitted.inertia_ == pytest.approx(inertia_of(values, fitted.cluster_centers_), rel=1e-13)


@pytest.mark.parametrize("outlier", [1e5, 1e12, 9.969e36])
@pytest.mark.parametrize("weight", [None, 1, 0])
def test_an_outlier_neither_ends_a_search_early_nor_blurs_its_history(outlier, weight):
    values = spoilt([outlier])
    start = np.array([[-2.0, 0], [-1, 0], [0, 0]])
    alone = bspmine.KMeans(3, init=start).fit(values[:-1])
    start = start if weight == 0 else np.vstack([start, values[-1]])
    weights = None if weight is None else np.append(np.ones(600), weight)
    beside = bspmine.KMeans(len(start), init=start).fit(values, sample_weight=weights)
    assert beside.n_iter_ == alone.n_iter_ > 2
    assert np.array_equal(beside.cluster_centers_[:3], alone.cluster_centers_)
    np.testing.assert_allclose(beside.model_.history["inertia"], alone.model_.history["inertia"], rtol=1e-9)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("huge", [2.0**40, 1e30, 1e100])
def test_one_huge_weight(huge, dtype):
    values = spoilt([9.969e36], 5, dtype=dtype)
    values[600:, 1] = 0
    weights = np.random.default_rng(2).integers(1, 1000, len(values)) / 8
    weights[0] = huge
    fitted = bspmine.KMeans(4).fit(values, sample_weight=weights)
    assert sorted(np.bincount(fitted.labels_)) == [5, 200, 200, 200]
    expected = exact_means(values, fitted.labels_, weights)
    np.testing.assert_allclose(fitted.cluster_centers_, expected, rtol=2 * np.finfo(dtype).eps)
    assert fitted.inertia_ == pytest.approx(inertia_of(values, fitted.cluster_centers_, weights), rel=1e-6)


def test_clusters_at_a_large_offset_beside_clusters_at_zero():
    values = np.vstack([spoilt([]), spoilt([]) + np.array([1e12, 0])])
    fitted = bspmine.KMeans(6).fit(values)
    assert np.bincount(fitted.labels_).tolist() == [200] * 6
    assert np.array_equal(fitted.cluster_centers_, exact_means(values, fitted.labels_))


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("bulk", [1, 0])
def test_scaled_centres_keep_the_digits_of_the_small_values(dtype, bulk, warned):
    values = spoilt([9.969e36], dtype=dtype)
    values[:, 1] += 30 * (np.arange(601) % 3)
    values[:600, 0] *= bulk
    fitted = bspmine.KMeans(4, scale=True).fit(values)
    assert sorted(np.bincount(fitted.labels_)) == [1, 200, 200, 200]
    expected = exact_means(values, fitted.labels_)
    np.testing.assert_allclose(fitted.cluster_centers_, expected, rtol=50 * np.finfo(dtype).eps)
    assert ("reaches 9.969e+36" in warned.text) == bool(bulk)


def test_an_outlier_that_refills_an_empty_cluster_leaves_no_trace_in_its_old_one():
    values = spoilt([9.969e36])
    start = np.array([[0.0, 0], [10, 0], [20, 0], [-500, 0]])
    model = cluster(values, clusters=4, init=start, iterations=1).result
    assert np.array_equal(model.centres, exact_means(values, np.append(np.arange(600) % 3, 3)))


@pytest.mark.parametrize("strategy", KMEANS.strategies, ids=lambda strategy: strategy.name)
def test_the_same_bits_in_any_layout_and_the_traffic_of_the_formula(strategy):
    values = spoilt(OUTLIERS["scales"], 30)
    expected = as_bytes(cluster(values, clusters=8, restarts=2))
    for ranks, budget in ((2, None), (3, CRAMPED)):
        assert as_bytes(cluster(values, strategy.name, ranks, budget, clusters=8, restarts=2)) == expected
    few = values[[0, 1, 2, -1, -31]]
    assert as_bytes(cluster(few, strategy.name, 7, clusters=3, restarts=1)) == as_bytes(cluster(few, clusters=3))
    settings = KMeansSettings.parse(clusters=8, restarts=2)
    counts = assert_stated_gives_trace(KMEANS, strategy, lambda world: share_of(world, values), settings, 3)
    assert counts["d_w"] > 0
    trace = cluster(values, clusters=8).trace
    assert "distances" in trace.by_label()


def test_ordinary_data_takes_two_limbs_and_no_more_supersteps():
    trace = cluster(spoilt([], rows=20_000, columns=12), clusters=5).trace
    by_label = trace.by_label()
    assert trace.most("deep words") == [0]
    assert "distances" not in by_label
    assert by_label["drawn rows"][0].supersteps == 4


@pytest.mark.slow
def test_a_fill_value_in_a_file_under_mpi(tmp_path):
    values = spoilt([9.969e36]).round(3)
    pd.DataFrame(values, columns=["a", "b"]).to_csv(tmp_path / "t.csv", index=False)
    succeeds(command("run", "kmeans", "t.csv", "--clusters=4", "--out=run", cwd=tmp_path, ranks=2))
    centres = np.loadtxt(tmp_path / "run" / "centres.csv", delimiter=",", skiprows=1)
    expected = exact_means(values, np.append(np.arange(600) % 3, 3))
    assert np.array_equal(centres[centres[:, 0].argsort()], expected)
