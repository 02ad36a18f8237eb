"""What k-means says of ids and of columns that swamp the others, and what it does with times."""

import csv
import warnings

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn import datasets

import bspmine
from bspmine.algorithms.clustering import KMEANS, rows
from bspmine.algorithms.clustering.centre_reading import read_file
from bspmine.algorithms.clustering.centre_text import is_large, time_seconds
from bspmine.algorithms.clustering.settings import KMeansSettings
from bspmine.data import times
from bspmine.data.tables.whole import whole_table
from bspmine.errors import InputWarning
from bspmine.runtime import run
from tests.algorithms.clustering.ways import blobs, cluster

N_ROWS = 600
RANDOM = np.random.default_rng(0)


def warnings_of(call):
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", InputWarning)
        call()
    return [str(warning.message) for warning in caught if warning.category is InputWarning]


def warnings_of_fit(X, **options):
    return warnings_of(lambda: bspmine.KMeans(3, max_iter=1, strategy="rows", **options).fit(X))


def with_column(values, name="x"):
    return pd.DataFrame(blobs(len(values), 3), columns=["a", "b", "c"]).assign(**{name: values})


@pytest.mark.parametrize(
    ("values", "name"),
    [
        (np.arange(30), "x"),
        (RANDOM.permutation(9000) + 10**9, "x"),
        (np.sort(RANDOM.choice(10**7, N_ROWS, replace=False)), "x"),
        (np.arange(N_ROWS) ** 2, "CustomerID"),
    ],
    ids=["running", "shuffled", "scattered", "named"],
)
@pytest.mark.parametrize("scale", [False, True])
def test_an_id_is_named_once(values, name, scale):
    for n_ranks in (1, 3):
        (message,) = warnings_of_fit(with_column(values, name), scale=scale, n_ranks=n_ranks)
        assert message.startswith(f"column {name!r} looks like an id")
        assert message.endswith("drop it from X")


def test_the_command_names_its_flag_on_any_shards_and_with_a_holdout():
    values = with_column(np.arange(N_ROWS)).to_numpy()
    for ranks in (1, 5):
        (message,) = warnings_of(lambda ranks=ranks: cluster(values, ranks=ranks, iterations=1, holdout="20%"))
        assert message.startswith("column '4' looks like an id")
        assert message.endswith("leave it out with --ignore")


def test_an_id_among_sparse_columns_is_named():
    X = sparse.csr_array(np.column_stack([np.eye(40), np.arange(40)]))
    (message,) = warnings_of_fit(X)
    assert message.startswith("column '41' looks like an id")


@pytest.mark.parametrize(
    "values",
    [
        RANDOM.integers(10 * N_ROWS, size=N_ROWS),
        np.linspace(0, 1000, N_ROWS),
        np.arange(N_ROWS) ** 2,
        np.repeat(np.arange(N_ROWS // 2), 2) * 7,
    ],
    ids=["repeats", "fractions", "uneven", "pairs"],
)
def test_other_numbers_are_no_ids(values):
    for n_ranks in (1, 3):
        assert not warnings_of_fit(with_column(values), scale=True, n_ranks=n_ranks)


def test_columns_that_swamp_the_others_are_named_unless_they_are_standardised():
    frame = with_column(RANDOM.normal(0, 1e4, N_ROWS), "income").assign(kind=["p", "q"] * (N_ROWS // 2))
    (message,) = warnings_of_fit(frame)
    assert message.startswith("column 'income' varies so much more")
    assert "give scale=True" in message
    assert warnings_of_fit(frame, n_ranks=3) == [message]
    assert not warnings_of_fit(frame, scale=True)

    frame["when"] = pd.to_datetime(RANDOM.integers(10**9, 2 * 10**9, N_ROWS), unit="s")
    (message,) = warnings_of_fit(frame)
    assert message.startswith("columns 'income' and 'when' vary, with times counted in seconds,")


def test_two_areas_swamp_the_other_measurements_of_a_public_table():
    (message,) = warnings_of_fit(datasets.load_breast_cancer(as_frame=True).data)
    assert "'mean area'" in message
    assert "'worst area'" in message


@pytest.mark.parametrize(
    "X",
    [
        datasets.load_iris().data,
        datasets.load_digits().data,
        datasets.load_diabetes(scaled=False).data,
        *(datasets.make_blobs(300, 2, centers=2, random_state=seed)[0] for seed in range(8)),
        RANDOM.integers(10**9, size=(N_ROWS, 3)),
        np.column_stack([RANDOM.normal(size=N_ROWS), np.ones(N_ROWS)]),
        np.arange(N_ROWS)[:, None],
    ],
)
def test_ordinary_data_raises_no_alarm(X):
    assert not warnings_of_fit(X)


def times_table():
    seconds = np.array([0, 10, 21, 5000, 5010, 5021])
    moments = pd.Timestamp("2024-03-01 12:00") + pd.to_timedelta(seconds, unit="s")
    days = pd.Timestamp("2024-01-01") + pd.to_timedelta([0, 0, 0, 3, 4, 4], unit="D")
    lags = pd.to_timedelta(20 * seconds - 100_000 - seconds % 2, unit="s")
    return pd.DataFrame({"when": moments, "day": days.date, "clock": moments.time, "lag": lags, "x": seconds / 7})


def test_centres_of_times_print_as_times_and_start_another_run(tmp_path):
    frame = times_table()
    model = bspmine.KMeans(2, init=frame.iloc[[0, 3]]).fit(frame).model_
    KMEANS.save(model, tmp_path)
    with open(tmp_path / "centres.csv") as file:
        _, first, second = csv.reader(file)
    assert first[0].startswith("2024-03-01 12:00:10.33333")
    assert first[1] == "2024-01-01"
    assert first[2].startswith("12:00:10.33333")
    assert first[3].startswith("-1 day -03:43:13.66666")
    assert second[1] == "2024-01-04 16:00:00"
    np.testing.assert_allclose(read_file(str(tmp_path / "centres.csv")).values, model.centres, rtol=0, atol=1e-6)
    again = bspmine.KMeans(2, init=str(tmp_path / "centres.csv")).fit(frame)
    assert (again.cluster_centers_ == model.centres).all()


@pytest.mark.parametrize("kind", times.KINDS)
def test_every_printed_time_is_read_back(kind):
    for seconds in [0, 1e-9, -0.25, *RANDOM.normal(0, 1e5, 20), *RANDOM.normal(0, 1e9, 20)]:
        assert time_seconds(times.time_text(seconds, kind)) == pytest.approx(seconds, rel=1e-15)


def test_float32_keeps_the_seconds_of_a_timestamp(tmp_path):
    frame = pd.DataFrame({"when": pd.Timestamp("2024-03-01 12:00") + pd.to_timedelta([0, 2, 20, 22], unit="s")})
    settings = KMeansSettings.parse(clusters=2, dtype="float32")
    model = run(rows.program, whole_table(frame), settings).result
    assert model.encoded_centres.dtype == np.float32
    assert sorted(model.centres[:, 0] - frame["when"][0].timestamp()) == [1, 21]
    model.save(tmp_path / "model.json")
    labels = bspmine.load(tmp_path / "model.json").predict(frame)
    assert labels[0] == labels[1] != labels[2] == labels[3]


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_a_large_model_is_written_with_all_its_digits(tmp_path, dtype):
    X = sparse.random_array((30, 16_000), density=0.02, format="csr", rng=0, dtype=dtype)
    X.data *= (10.0 ** RANDOM.integers(-25, 25, X.nnz)).astype(dtype)
    model = bspmine.KMeans(2, max_iter=1).fit(X).model_
    assert is_large(*model.centres.shape)
    KMEANS.save(model, tmp_path)
    assert (bspmine.load(tmp_path / "model.json").centres == model.centres).all()
    assert (np.loadtxt(tmp_path / "centres.csv", delimiter=",", skiprows=1) == model.centres).all()
