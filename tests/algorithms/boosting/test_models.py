"""The estimators, the model's file, and its export, with scikit-learn, LightGBM and SHAP as oracles."""

import json
import pickle

import lightgbm
import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn.metrics import roc_auc_score
from sklearn.utils.estimator_checks import parametrize_with_checks

import bspmine
from costmodel.files import FormatError
from tests.algorithms.boosting.ways import N_CATEGORIES, mixed
from tests.support import public_data


@parametrize_with_checks([bspmine.GradientBoostingClassifier(30), bspmine.GradientBoostingRegressor(30)])
def test_scikit_learns_checks(estimator, check):
    check(estimator)


def frame(n_rows, n_classes, seed=0):
    values = mixed(n_rows, n_classes, seed)
    X = pd.DataFrame(values[:, :-1]).add_prefix("x ")
    for column in N_CATEGORIES:
        X[f"x {column}"] = X[f"x {column}"].map("kind {:.0f}".format, na_action="ignore")
    return X, values[:, -1]


def fitted(n_classes, **parameters):
    kind = bspmine.GradientBoostingClassifier if n_classes else bspmine.GradientBoostingRegressor
    return kind(8, **parameters).fit(*frame(2000, n_classes))


def new_rows():
    X, _ = frame(300, 0, seed=1)
    X.loc[:20, "x 4"] = "never seen"
    X.loc[10:40, ["x 0", "x 3"]] = np.nan
    return X


def scores_of(estimator, X):
    return estimator.decision_function(X) if hasattr(estimator, "classes_") else estimator.predict(X)


MODELS = [(0, {}), (0, {"loss": "absolute_error", "subsample": 0.5}), (2, {}), (4, {"max_leaf_nodes": 7})]
each_model = pytest.mark.parametrize(("n_classes", "parameters"), MODELS)


@each_model
def test_lightgbm_loads_the_export_and_gives_our_predictions(n_classes, parameters):
    estimator = fitted(n_classes, **parameters)
    X = new_rows()
    theirs = lightgbm.Booster(model_str=estimator.model_.to_lightgbm()).predict(estimator.model_.encode(X))
    ours = estimator.predict_proba(X) if n_classes else estimator.predict(X)
    np.testing.assert_allclose(theirs, ours[:, 1] if n_classes == 2 else ours, atol=1e-12)


@pytest.mark.slow
@each_model
def test_shap_explains_the_export(n_classes, parameters):
    import shap

    estimator = fitted(n_classes, **parameters)
    X = new_rows()
    explainer = shap.TreeExplainer(lightgbm.Booster(model_str=estimator.model_.to_lightgbm()))
    explanation = explainer(estimator.model_.encode(X))
    np.testing.assert_allclose(explanation.values.sum(axis=1) + explanation.base_values, scores_of(estimator, X))


def test_on_numbers_with_a_bin_each_the_regression_is_lightgbms():
    random = np.random.default_rng(0)
    X = random.integers(1, 30, size=(3000, 5)).astype(float)
    y = np.sin(X[:, 0] / 3) * X[:, 1] + (X[:, 2] > 9) * 8 + random.normal(size=3000)
    theirs = lightgbm.LGBMRegressor(n_estimators=15, reg_lambda=2, n_jobs=1, verbose=-1).fit(X, y)
    ours = bspmine.GradientBoostingRegressor(15, l2_regularization=2).fit(X, y)
    np.testing.assert_allclose(ours.predict(X), theirs.booster_.predict(X), atol=1e-4)
    gains = theirs.booster_.feature_importance("gain")
    np.testing.assert_allclose(ours.feature_importances_, gains / gains.sum(), atol=1e-5)


def test_the_auc_on_adult_is_lightgbms():
    table = bspmine.read_table(public_data() / "tables" / "adult.data", target="last").to_pandas()
    X, y = table.iloc[:, :-1], table.iloc[:, -1]
    sides = bspmine.GradientBoostingClassifier(), lightgbm.LGBMClassifier(n_jobs=1, verbose=-1)
    ours, theirs = (
        roc_auc_score(y[24_000:], side.fit(X[:24_000], y[:24_000]).predict_proba(X[24_000:])[:, 1]) for side in sides
    )
    assert ours > theirs - 0.002 > 0.9


@each_model
def test_a_saved_model_opens_whole(n_classes, parameters, tmp_path):
    estimator = fitted(n_classes, **parameters)
    estimator.model_.save(tmp_path / "model.json")
    json.loads((tmp_path / "model.json").read_text(), parse_constant=pytest.fail)
    opened = bspmine.load(tmp_path / "model.json")
    assert [values.tobytes() for values in opened.trees] == [values.tobytes() for values in estimator.model_.trees]
    assert opened.predict(new_rows()).tolist() == estimator.model_.predict(new_rows()).tolist()
    assert pickle.loads(pickle.dumps(estimator)).predict(new_rows()).tolist() == estimator.predict(new_rows()).tolist()


def test_a_split_of_missing_from_all_numbers_is_saved_and_exported(tmp_path):
    X = np.where(np.arange(100) < 50, np.nan, np.arange(100.0))[:, None]
    model = bspmine.GradientBoostingClassifier(20).fit(X, np.isnan(X[:, 0])).model_
    model.save(tmp_path / "model.json")
    new = np.array([[-1e300], [1e200], [np.nan]])
    assert bspmine.load(tmp_path / "model.json").predict(new).tolist() == ["False", "False", "True"]
    assert (lightgbm.Booster(model_str=model.to_lightgbm()).predict(new) > 0.5).tolist() == [False, False, True]


@pytest.mark.parametrize(
    ("field", "place", "value"),
    [
        ("attribute", 0, 6),
        ("attribute", -1, 0),
        ("left", 0, 0),
        ("left", 0, 10**6),
        ("left", 0, 10**30),
        ("listed", 0, 99),
        ("listed", 0, -1),
        ("n_listed", -1, 3),
        ("value", -1, None),
        ("threshold", 0, "high"),
        ("rows", 0, [1]),
    ],
)
def test_a_damaged_tree_is_refused(tmp_path, field, place, value):
    path = tmp_path / "model.json"
    fitted(2).model_.save(path)
    stored = json.loads(path.read_text())
    stored["trees"][0][field][place] = value
    path.write_text(json.dumps(stored))
    with pytest.raises((FormatError, bspmine.InputError), match="is not as its run wrote it"):
        bspmine.load(path)


@pytest.mark.parametrize("fields", [{"trees": []}, {"trees": 3}, {"initial": [0, 1]}, {"loss": "squared_error"}])
def test_a_damaged_model_is_refused(tmp_path, fields):
    path = tmp_path / "model.json"
    fitted(2).model_.save(path)
    path.write_text(json.dumps(json.loads(path.read_text()) | fields))
    with pytest.raises((FormatError, bspmine.InputError), match="is not as its run wrote it"):
        bspmine.load(path)


@pytest.mark.parametrize("n_ranks", [1, 3])
def test_a_sparse_table_gives_the_dense_ones_model_and_leaves_out_its_rare_columns(n_ranks):
    X = sparse.hstack([sparse.random_array((900, 60), density=d, rng=0) for d in (0.004, 0.2)], format="csr")
    y = X.sum(axis=1) > 6
    of_sparse = bspmine.GradientBoostingClassifier(5, n_ranks=n_ranks).fit(X, y)
    of_dense = bspmine.GradientBoostingClassifier(5).fit(X.toarray(), y)
    assert of_sparse.predict_proba(X).tolist() == of_dense.predict_proba(X.toarray()).tolist()
    assert of_sparse.model_.trees.attribute.max() >= 60


def test_one_class_and_a_constant_target():
    X = np.arange(100.0)[:, None]
    assert bspmine.GradientBoostingClassifier(3).fit(X, ["a"] * 100).predict_proba(X[:1]).tolist() == [[1]]
    assert bspmine.GradientBoostingRegressor(3).fit(X, [0.1] * 100).predict(X[:1]).tolist() == [0.1]


def test_early_stopping_by_the_estimators_parameters():
    estimator = bspmine.GradientBoostingClassifier(300, learning_rate=0.5, n_iter_no_change=4).fit(*frame(600, 2))
    assert estimator.n_estimators_ + 4 == len(estimator.validation_score_) == len(estimator.train_score_) < 300


@pytest.mark.parametrize(
    ("parameters", "y", "message"),
    [
        ({"max_bins": 256}, 1, "`max_bins` must be a whole number from 2 to 255"),
        ({"max_leaf_nodes": None}, 1, "`max_leaf_nodes` cannot be None"),
        ({"max_features": 1}, 1, "`max_features` is a fraction"),
        ({"loss": "log_loss"}, 1, "is for classes"),
        ({"n_iter_no_change": 3, "validation_fraction": 1e-9}, 1, "no row was drawn for validation"),
        ({}, 1e200, "too large for boosting"),
    ],
)
def test_refusals(parameters, y, message):
    with pytest.raises(bspmine.InputError, match=message):
        bspmine.GradientBoostingRegressor(**parameters).fit(np.arange(50.0)[:, None], np.full(50, y))


@pytest.mark.parametrize("n_jobs", [3, -1])
def test_threads_predict_the_same(n_jobs):
    estimator = fitted(3)
    X, _ = frame(15_000, 0, seed=2)
    assert estimator.predict_proba(X).tolist() == estimator.set_params(n_jobs=n_jobs).predict_proba(X).tolist()
