"""LightGBM loads the export and predicts as the model does, and SHAP explains it."""

import itertools
import math

import lightgbm
import numpy as np
import pandas as pd
import pytest
import shap
from scipy.special import expit, softmax
from sklearn.tree import DecisionTreeClassifier

import bspmine
from bspmine.algorithms.tabular.lightgbm import ExportedTree, lightgbm_text
from bspmine.data.tables.source import Schema
from bspmine.data.tables.table import Column
from bspmine.errors import InputWarning
from tests.algorithms.trees.ways import grow, mixed, skewed_table, with_customers
from tests.support import STORED, command, refusal, succeeds

MODELS = {
    "tree of two classes": (mixed, "two", {}),
    "forest of five classes": (mixed, "five", {"trees": 3, "class_weight": "balanced"}),
    "regression forest": (mixed, "amount", {"trees": 3}),
    "many categories": (with_customers, "amount", {"trees": 2, "category_penalty": 0}),
    "pooled categories": (with_customers, "five", {}),
    "one leaf": (mixed, "five", {"max_depth": 0}),
}


def model_and_rows(name):
    make_table, target, options = MODELS[name]
    table = make_table(target)
    return grow(table, **options).result, table.to_pandas().drop(columns="target")


def booster_of(model):
    return lightgbm.Booster(model_str=model.to_lightgbm())


def outputs(model, rows):
    """Return what the booster should: the value, the second of two classes' probabilities, or those of all classes."""
    if not model.classes:
        return model.predict(rows)
    probabilities = model.predict_proba(rows)
    return probabilities[:, 1] if len(model.classes) == 2 else probabilities


def assert_same_outputs(model, rows, for_booster=None):
    given = model.encode(rows) if for_booster is None else for_booster
    predicted = booster_of(model).predict(given, num_threads=1)
    np.testing.assert_allclose(predicted, outputs(model, rows), rtol=1e-13, atol=1e-13)


def awkward(model, rows):
    """Return rows with missing values and unseen categories in all columns, and values at and beside the thresholds."""
    random = np.random.default_rng(0)
    rows = rows.copy()
    for attribute, column in enumerate(model.schema.attributes):
        if column.categories is None:
            cuts = np.concatenate([tree.threshold[tree.attribute == attribute] for tree in model.trees])
            cuts = cuts[np.isfinite(cuts) & (cuts != 0)]
            values = [*cuts, *np.nextafter(cuts, -np.inf), *np.nextafter(cuts, np.inf), 0.0, -0.0, 1e308, -1e308]
            cells = np.where(random.random(len(rows)) < 0.1, np.nan, random.choice(values, len(rows)))
        else:
            cells = np.where(random.random(len(rows)) < 0.3, random.choice([None, "new"], len(rows)), rows[column.name])
        rows[column.name] = cells
    return rows


@pytest.mark.filterwarnings("ignore::bspmine.errors.InputWarning")
@pytest.mark.parametrize("name", MODELS)
def test_lightgbm_predicts_as_the_model_does(name):
    model, rows = model_and_rows(name)
    assert_same_outputs(model, rows)
    assert_same_outputs(model, rows, for_booster=rows)
    assert_same_outputs(model, awkward(model, rows))


def test_the_cases_have_every_kind_of_split():
    model, _ = model_and_rows("regression forest")
    (tree, *_) = model.trees
    kinds = {
        ("categories" if math.isnan(cut) else "presence" if math.isinf(cut) else "number", missing_left)
        for cut, missing_left, attribute in zip(tree.threshold, tree.missing_left, tree.attribute, strict=True)
        if attribute >= 0
    }
    assert kinds == {("presence", False), *itertools.product(["categories", "number"], [False, True])}


@pytest.mark.parametrize("name", MODELS)
def test_shap_values_add_up_to_the_prediction(name):
    model, rows = model_and_rows(name)
    rows = rows[:20]
    explanation = shap.TreeExplainer(booster_of(model))(model.encode(rows))
    totals = explanation.values.sum(axis=1) + explanation.base_values
    np.testing.assert_allclose(totals, outputs(model, rows), atol=1e-9)


def test_shap_values_are_those_of_the_same_tree_in_scikit_learn():
    X = np.random.default_rng(0).normal(size=(600, 3)).astype(np.float32)
    y = np.digitize(X[:, 0] + X[:, 1] * X[:, 2] / 2, [-1, 0, 1])
    ours = bspmine.DecisionTreeClassifier(max_depth=3, min_samples_leaf=25).fit(X, y)
    theirs = DecisionTreeClassifier(max_depth=3, min_samples_leaf=25, random_state=0).fit(X, y)
    booster = booster_of(ours.model_)
    expected = shap.TreeExplainer(theirs).shap_values(X)
    np.testing.assert_allclose(shap.TreeExplainer(booster).shap_values(X), expected, atol=1e-9)
    gains = booster.feature_importance("gain")
    np.testing.assert_allclose(gains / gains.sum(), theirs.feature_importances_, atol=1e-5)


def test_a_frame_may_hold_its_categories_as_text_numbers_or_truth_values():
    random = np.random.default_rng(0)
    frame = pd.DataFrame(
        {
            "text": random.choice(['a "b"', "ü\n,", "(unseen)"], 300),
            "digits": random.choice(["1", "2", "30"], 300),
            "whole": random.integers(0, 5, 300),
            "fraction": random.choice([0.1, 2.0, np.nan], 300),
            "truth": random.random(300) < 0.5,
        }
    )
    model = bspmine.DecisionTreeRegressor(categorical=list(frame)).fit(frame, random.normal(size=300)).model_
    assert_same_outputs(model, frame, for_booster=frame.astype("category"))


def test_dates_and_any_names_are_exported():
    names = ["net pay", "net,pay", 'a\n"b"\\', "x=", "{[:]}", "größe"]
    frame = pd.DataFrame(np.random.default_rng(0).normal(size=(100, 6)), columns=names)
    frame["day"] = pd.date_range("2013-01-01", periods=100)
    model = bspmine.DecisionTreeRegressor().fit(frame, np.arange(100.0) % 17).model_
    assert_same_outputs(model, frame)
    written = ["net_pay", "net_pay_", "a__b__", "x_", "_____", "größe", "day"]
    assert booster_of(model).dump_model()["feature_names"] == written


def test_a_threshold_of_zero_holds_and_tinier_values_get_a_warning():
    model = bspmine.DecisionTreeRegressor().fit([[-1], [1]], [0, 1]).model_
    assert_same_outputs(model, np.array([[-1e-30], [-0.0], [0.0], [1e-300]]))
    tiny = bspmine.DecisionTreeRegressor().fit([[0], [1e-40]], [0, 1]).model_
    with pytest.warns(InputWarning, match="column '1' is split between values that LightGBM reads as 0"):
        tiny.to_lightgbm()


def test_one_class_and_huge_values_are_exported():
    model = bspmine.RandomForestClassifier(2).fit([[1], [2]], ["a", "a"]).model_
    assert booster_of(model).predict(np.zeros((1, 1))).tolist() == [1]
    table = skewed_table("outliers and heavy rows")
    assert_same_outputs(grow(table).result, table.to_pandas().drop(columns="target"))


@pytest.mark.parametrize(
    ("objective", "n_outputs", "link"),
    [
        ("regression", 1, lambda scores: scores.sum(axis=1)),
        ("regression_l1", 1, lambda scores: scores.sum(axis=1)),
        ("binary", 1, lambda scores: expit(scores.sum(axis=1))),
        ("multiclass", 3, lambda scores: softmax(scores[:, :3] + scores[:, 3:], axis=1)),
        ("average", 3, lambda scores: (scores[:, :3] + scores[:, 3:]) / 2),
    ],
)
def test_each_objective_has_its_link(objective, n_outputs, link):
    """Each stump sends missing and unseen categories left, with the first of the two that are known."""
    schema = Schema([Column("kind", 0, ["a", "b"]), Column("y", 1)], ["kind", "y"])
    values = np.random.default_rng(0).normal(size=(6, 3))
    splits = [0, -1, -1], [np.nan, 0, 0], [True, False, False], [1, 0, 0], [0, 2, 2, 2], [0, 2]
    rows = np.array([5, 2, 3])
    stumps = (ExportedTree(*map(np.array, splits), value, rows, rows * 1.0, np.ones(3)) for value in values)
    booster = lightgbm.Booster(model_str=lightgbm_text(schema, objective, stumps, n_outputs))
    predicted = booster.predict(np.array([[0], [1], [2], [np.nan]]))
    np.testing.assert_allclose(predicted, link(values.T[[1, 2, 1, 1]]), atol=1e-14)


def test_the_command_exports_a_run_or_a_model_s_file(tmp_path):
    run = STORED / "trees" / "balanced-forest" / "model.json"
    for source in (STORED / "forest", run):
        succeeds(command("export", source, "--format=lightgbm", "--out=model.txt", cwd=tmp_path))
        assert (tmp_path / "model.txt").read_text() == bspmine.load(source).to_lightgbm()
    model = bspmine.load(run)
    sales = STORED / "trees" / "sales.csv"
    predicted = lightgbm.Booster(model_file=tmp_path / "model.txt").predict(model.encode(sales))
    np.testing.assert_allclose(predicted, outputs(model, sales), atol=1e-14)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ([STORED / "kmeans", "--out=x"], "is a model of kmeans, and LightGBM's format holds only trees"),
        ([STORED / "rules", "--out=x"], "LightGBM's format holds only trees"),
        ([STORED / "tree", STORED / "forest", "--out=x"], "holds one model"),
        ([STORED / "cars.csv", "--out=x"], "is not a model"),
        (["model.json", "--out=model.json", "--overwrite"], "would be replaced"),
    ],
)
def test_the_command_refuses(tmp_path, arguments, message):
    bspmine.load(STORED / "tree").save(tmp_path / "model.json")
    assert message in refusal(command("export", *arguments, "--format=lightgbm", cwd=tmp_path))


def test_a_model_s_file_needs_the_format_to_be_named(tmp_path):
    with pytest.raises(bspmine.InputError, match=r"is a model, and has no trace.*format='lightgbm'"):
        bspmine.export(STORED / "tree" / "model.json", out=tmp_path / "model.txt")
