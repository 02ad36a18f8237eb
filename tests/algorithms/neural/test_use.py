"""The estimators, the model's files, and prediction."""

import csv
import json
import pickle
import shutil

import numpy as np
import pandas as pd
import pytest
from sklearn.datasets import load_digits
from sklearn.model_selection import train_test_split
from sklearn.utils.estimator_checks import check_estimator

import bspmine
from bspmine.algorithms import FAMILIES
from bspmine.algorithms.neural import files
from bspmine.runtime import run
from costmodel.files import FormatError
from tests.algorithms.neural.ways import settings_of, table_of
from tests.choosing import auto_choice
from tests.support import STORED


@pytest.mark.parametrize("name", ["MLPClassifier", "MLPRegressor"])
def test_scikit_learn_s_checks(name):
    results = check_estimator(getattr(bspmine, name)(), on_fail=None, on_skip=None)
    assert len(results) > 40
    assert [(each["check_name"], each["exception"]) for each in results if each["status"] == "failed"] == []


def test_it_learns_digits():
    X, fresh, y, truth = train_test_split(*load_digits(return_X_y=True), random_state=0)
    fitted = bspmine.MLPClassifier(max_iter=60).fit(X, y)
    assert fitted.score(fresh, truth) > 0.95
    assert (fitted.n_iter_, len(fitted.loss_curve_), fitted.loss_) == (60, 60, fitted.loss_curve_[-1])
    assert [(each.shape, each.dtype) for each in fitted.coefs_] == [((64, 100), "float32"), ((100, 10), "float32")]


def test_a_frame_with_categories_gaps_and_large_numbers():
    random = np.random.default_rng(0)
    X = pd.DataFrame({"size": 1e9 + random.random(600), "colour": random.choice(["red", "blue", None], 600)})
    y = 1e6 + 100 * (X["size"] - 1e9) + 50 * X.colour.isna()
    fitted = pickle.loads(pickle.dumps(bspmine.MLPRegressor(20, learning_rate_init=0.01, n_ranks=2).fit(X, y)))
    assert fitted.score(X, y) > 0.99
    assert fitted.model_.features == ["size", "colour=blue", "colour=red", "colour="]
    strange = fitted.predict(pd.DataFrame({"size": [np.nan, 1e300], "colour": ["red", "green"]}))
    assert (strange[0], np.isfinite(strange[1])) == (pytest.approx(1e6 + 50, abs=5), True)


def test_one_class_is_certain():
    fitted = bspmine.MLPClassifier(max_iter=1).fit([[0.0], [1.0]], ["x", "x"])
    assert fitted.predict_proba([[5.0]]).tolist() == [[1.0]]


@pytest.mark.parametrize(
    ("options", "chosen"),
    [
        ({"hidden": (100,), "batch_size": 256}, "exemplar"),
        ({"hidden": (2000, 2000), "batch_size": 16}, "column"),
        ({"hidden": (2000, 2000), "batch_size": 16, "reproducible": True}, "exemplar"),
        ({"micro_batches": 4}, "layer"),
    ],
)
def test_auto_splits_the_weights_only_for_a_large_network_and_a_small_batch(options, chosen):
    assert run(auto_choice, FAMILIES["mlp"], table_of(1000), settings_of(**options), n_ranks=2).result[0] == chosen


@pytest.mark.parametrize("kind", ["mlp", "rbf"])
def test_a_stored_model_opens_whole_and_predicts_as_it_did(tmp_path, kind):
    model = bspmine.load(STORED / kind)
    files.save(model, tmp_path)
    for name in ("model.json", "model.npy", "history.csv"):
        assert (tmp_path / name).read_bytes() == (STORED / kind / name).read_bytes()
    with open(STORED / kind / "applied.csv", newline="") as file:
        rows = list(csv.reader(file))[1:]
    assert model.predict(STORED / "cars.csv").tolist() == [row[0] for row in rows]
    np.testing.assert_allclose(model.predict_proba(STORED / "cars.csv"), np.array(rows)[:, 1:].astype(float), 1e-9)


@pytest.mark.parametrize(
    ("name", "damage"),
    [
        ("model.npy", lambda data: data[:-4]),
        ("model.npy", lambda data: data[:-1] + b"\1"),
        ("model.npy", lambda data: pickle.dumps([1])),
        ("model.json", lambda data: data.replace(b"relu", b"rule")),
        ("model.json", lambda data: json.dumps(json.loads(data) | {"features": 3}).encode()),
        ("model.json", lambda data: json.dumps(json.loads(data) | {"kept_epoch": 999}).encode()),
        ("model.json", lambda data: json.dumps(json.loads(data) | {"offset": 10**400}).encode()),
    ],
)
def test_a_damaged_file_is_named(tmp_path, name, damage):
    path = shutil.copytree(STORED / "mlp", tmp_path / "run") / name
    path.write_bytes(damage(path.read_bytes()))
    with pytest.raises((FormatError, bspmine.InputError), match=f"{name}: is not as its run wrote it"):
        bspmine.load(path.parent)


def test_an_option_of_one_strategy_is_refused_for_another_but_not_for_auto():
    X = np.arange(20.0)[:, None]
    y = np.arange(20) % 2
    assert bspmine.MLPClassifier(3, max_iter=2, micro_batches=2).fit(X, y).n_iter_ == 2
    with pytest.raises(bspmine.InputError, match="`micro_batches` has no meaning for exemplar"):
        bspmine.MLPClassifier(3, micro_batches=2, strategy="exemplar").fit(X, y)
    with pytest.raises(bspmine.InputError, match="`micro_batches` has no meaning"):
        bspmine.MLPClassifier(3, micro_batches=2, reproducible=True).fit(X, y)
