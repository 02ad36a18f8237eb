"""`bspmine.predict` of data in memory, and of estimators."""

import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone

import bspmine
from bspmine.data import sample_files

RANDOM = np.random.default_rng(4)
FRAME = pd.DataFrame(RANDOM.normal(size=(3000, 3)).round(3), columns=["a", "b", "c"])
FRAME["kind"] = RANDOM.choice(["x", "y", "z"], len(FRAME))
FRAME["label"] = np.where(FRAME["a"] + (FRAME["kind"] == "x") > FRAME["b"], "yes", "no")
X = FRAME.drop(columns="label")
WHERE = {"machine": "workstation", "ranks": [1, 4]}


def traffic_and_time(prediction):
    return {
        (estimate.strategy, estimate.ranks): (estimate.supersteps, estimate.h_bytes, estimate.seconds.algorithm)
        for estimate in prediction.predictions
    }


def test_a_frame_and_an_estimator_are_predicted_as_the_file_is_but_for_reading(tmp_path):
    FRAME.to_csv(tmp_path / "t.csv", index=False)
    of_file = bspmine.predict("tree", tmp_path / "t.csv", target="label", max_depth=5, **WHERE)
    of_frame = bspmine.predict("tree", FRAME, target="label", max_depth=5, **WHERE)
    estimator = bspmine.DecisionTreeClassifier(max_depth=5)
    of_estimator = bspmine.predict(estimator, X, FRAME["label"], **WHERE)

    assert traffic_and_time(of_frame) == traffic_and_time(of_file) == traffic_and_time(of_estimator)
    assert of_file.predictions[0].seconds.read > 0 == of_frame.predictions[0].seconds.read
    assert ("bspmine run" in str(of_file), "bspmine run" in str(of_frame)) == (True, False)
    assert vars(estimator) == vars(clone(estimator))


@pytest.mark.slow
@pytest.mark.parametrize(
    "estimator",
    [
        bspmine.RandomForestRegressor(3, max_depth=3),
        bspmine.GradientBoostingClassifier(3),
        bspmine.GradientBoostingRegressor(3, loss="absolute_error"),
        bspmine.KMeans(3),
        bspmine.MLPRegressor(4, max_iter=2),
        bspmine.RBFClassifier(4, max_iter=2),
        bspmine.GeneticRuleClassifier(population=10, generations=3, strategy="rows"),
    ],
    ids=lambda estimator: type(estimator).__name__,
)
def test_every_family_s_estimator(estimator):
    numbers = FRAME[["a", "b", "c"]].to_numpy()
    prediction = bspmine.predict(estimator, numbers, (numbers[:, 0] > 0).astype(int), rows=1e6, **WHERE)
    assert (prediction.algorithm, prediction.pilot.rows) == (estimator._FAMILY.name, 10**6)
    assert prediction.predictions[0].seconds.algorithm > 0


def test_baskets_in_lists_are_predicted_as_the_file_is(tmp_path):
    baskets = [(1 + np.flatnonzero(row)).tolist() for row in RANDOM.random((2000, 12)) < 0.4 if row.any()]
    (tmp_path / "b.dat").write_text("".join(" ".join(map(str, basket)) + "\n" for basket in baskets))
    of_file = bspmine.predict("apriori", tmp_path / "b.dat", min_support="5%", **WHERE)
    of_lists = bspmine.predict("apriori", baskets, min_support="5%", **WHERE)
    assert traffic_and_time(of_lists) == traffic_and_time(of_file)


def test_one_number_of_ranks_needs_no_list():
    assert bspmine.predict("sketch", "pagerank", machine="ethernet", ranks=64).recommended.ranks == 64


def test_only_a_sample_of_large_data_is_written(monkeypatch):
    monkeypatch.setattr(sample_files, "MOST_ROWS", 500)
    table = bspmine.predict("kmeans", X, clusters=3, **WHERE).pilot
    baskets = bspmine.predict("apriori", [["a", "b"], ["a"]] * 1500, min_support="10%", **WHERE).pilot
    assert (table.rows, table.rows_read) == (baskets.rows, baskets.rows_read) == (3000, 500)


@pytest.mark.parametrize(
    ("arguments", "options", "error", "cause"),
    [
        (("tree", X, FRAME["label"]), {}, bspmine.InputError, "name the column to predict as `target`"),
        (("tree", FRAME), {}, bspmine.InputError, "which column is to be predicted"),
        (("kmeans", bspmine.local(X)), {}, bspmine.InputError, "one process"),
        ((bspmine.KMeans(), None), {}, bspmine.InputError, "give X"),
        ((bspmine.KMeans(), X), {"clusters": 3}, TypeError, "set it on the estimator"),
        ((bspmine.KMeans, X), {}, bspmine.InputError, "is a class"),
        ((object(), X), {}, bspmine.InputError, "cannot predict"),
    ],
)
def test_refusals(arguments, options, error, cause):
    with pytest.raises(error, match=cause):
        bspmine.predict(*arguments, **options, **WHERE)
