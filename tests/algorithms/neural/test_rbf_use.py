"""The RBF estimators, the model's files, and prediction."""

import pickle
import shutil

import numpy as np
import pandas as pd
import pytest
from sklearn.datasets import load_digits
from sklearn.model_selection import train_test_split
from sklearn.utils.estimator_checks import check_estimator

import bspmine
from costmodel.files import FormatError
from tests.support import STORED


@pytest.mark.parametrize("name", ["RBFClassifier", "RBFRegressor"])
def test_scikit_learn_s_checks(name):
    results = check_estimator(getattr(bspmine, name)(max_iter=30), on_fail=None, on_skip=None)
    assert len(results) > 40
    assert [(each["check_name"], each["exception"]) for each in results if each["status"] == "failed"] == []


def test_it_learns_digits():
    X, fresh, y, truth = train_test_split(*load_digits(return_X_y=True), random_state=0)
    fitted = bspmine.RBFClassifier().fit(X, y)
    assert fitted.score(fresh, truth) > 0.96
    parts = fitted.centres_, fitted.widths_, fitted.heights_, fitted.intercept_
    assert [each.shape for each in parts] == [(128, 64), (128,), (128, 10), (10,)]


def test_a_frame_with_categories_gaps_and_large_numbers():
    random = np.random.default_rng(0)
    X = pd.DataFrame({"size": 1e9 + random.random(900), "colour": random.choice(["red", "blue", None], 900)})
    y = 1e6 + 100 * np.sin(20 * (X["size"] - 1e9)) + 50 * X.colour.isna()
    fitted = pickle.loads(pickle.dumps(bspmine.RBFRegressor(40, n_ranks=2, strategy="neuron").fit(X, y)))
    assert fitted.score(X, y) > 0.98
    far = fitted.predict(pd.DataFrame({"size": [1e300, -1e300], "colour": ["red", "green"]}))
    np.testing.assert_allclose(far, y.mean() + y.std(ddof=0) * fitted.intercept_[0], rtol=1e-7)


@pytest.mark.parametrize(("centres", "named"), [("0", "json"), ('"3"', "json"), ("2", "npy")])
def test_a_damaged_file_is_named(tmp_path, centres, named):
    path = shutil.copytree(STORED / "rbf", tmp_path / "run") / "model.json"
    path.write_text(path.read_text().replace('"centres": 3', f'"centres": {centres}'))
    with pytest.raises((FormatError, bspmine.InputError), match=f"model.{named}: is not as its run wrote it"):
        bspmine.load(path.parent)
