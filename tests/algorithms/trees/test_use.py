"""Estimators, exports and files."""

import json
import sqlite3
from xml.etree import ElementTree

import numpy as np
import pandas as pd
import pytest
from sklearn import ensemble, tree
from sklearn.datasets import load_breast_cancer, load_diabetes
from sklearn.model_selection import GridSearchCV, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import check_estimator

import bspmine
from bspmine.algorithms.trees.model_reader import open_model
from costmodel.files import FormatError
from tests.algorithms.trees.test_learner import TABLES
from tests.algorithms.trees.ways import grow, mixed
from tests.support import public_data

# scikit-learn's own forests are excused from these too.
BOOTSTRAPPED = {
    f"check_sample_weight_equivalence_on_{kind}_data": "a bootstrap sample draws a weighted row as one"
    for kind in ("dense", "sparse")
}


@pytest.mark.slow
@pytest.mark.parametrize("task", ["Classifier", "Regressor"])
def test_scikit_learn_s_checks(task):
    for estimator, excused in (
        (getattr(bspmine, f"DecisionTree{task}")(), None),
        (getattr(bspmine, f"RandomForest{task}")(n_estimators=5), BOOTSTRAPPED),
    ):
        results = check_estimator(estimator, expected_failed_checks=excused, on_fail=None, on_skip=None)
        assert len(results) > 40
        assert [(each["check_name"], each["exception"]) for each in results if each["status"] == "failed"] == []


def test_in_a_pipeline_and_a_grid_search():
    X, y = load_breast_cancer(return_X_y=True)
    pipeline = make_pipeline(StandardScaler(), bspmine.DecisionTreeClassifier())
    search = GridSearchCV(pipeline, {"decisiontreeclassifier__max_depth": [0, 3]}, cv=3).fit(X, y)
    assert (search.best_params_["decisiontreeclassifier__max_depth"], search.best_score_ > 0.9) == (3, True)


def test_importances_and_predictions_are_scikit_learn_s_where_nothing_ties():
    X, y = load_diabetes(return_X_y=True)
    X = X.astype(np.float32)
    for kind, target in (("Regressor", y), ("Classifier", y > 140)):
        ours, theirs = (getattr(each, f"DecisionTree{kind}")(max_depth=3).fit(X, target) for each in (bspmine, tree))
        assert ours.feature_importances_ == pytest.approx(theirs.feature_importances_)
        assert ours.predict(X).astype(float) == pytest.approx(theirs.predict(X).astype(float))


@pytest.mark.slow
@pytest.mark.parametrize(("task", "load"), [("Classifier", load_breast_cancer), ("Regressor", load_diabetes)])
def test_a_forest_is_as_good_as_scikit_learn_s_and_its_out_of_bag_score_says_so(task, load):
    X, y = load(return_X_y=True)
    ours, theirs = (
        getattr(each, f"RandomForest{task}")(60, oob_score=True, random_state=0) for each in (bspmine, ensemble)
    )
    held_out = cross_val_score(ours, X, y, cv=3).mean()
    assert held_out > cross_val_score(theirs, X, y, cv=3).mean() - 0.02
    assert ours.fit(X, y).oob_score_ == pytest.approx(held_out, abs=0.04)


def test_a_new_category_and_a_first_missing_value_go_with_the_most_rows():
    frame = pd.DataFrame({"kind": [*"aaabbbbb"], "size": [1.0] * 3 + [1, 1, 1, 1, 9]})
    fit = bspmine.DecisionTreeClassifier().fit(frame, [*"xxxyyyyz"])
    assert fit.predict(pd.DataFrame({"kind": ["new", None, "a"], "size": [np.nan, 9, 9]})).tolist() == ["y", "z", "x"]


def by_sqlite(model, frame):
    with sqlite3.connect(":memory:") as database:
        frame.astype(object).where(frame.notna(), None).infer_objects().to_sql("data", database, index=False)
        return [value for (value,) in database.execute(f"SELECT {model.to_sql()} FROM data")]


@pytest.mark.parametrize("name", TABLES)
def test_the_sql_predicts_the_same_on_the_public_tables(name):
    frame = bspmine.read_table(public_data() / "tables" / name, **TABLES[name]).to_pandas()
    model = grow(bspmine.read_table(frame[::2], target="last"), task="classify").result
    assert by_sqlite(model, frame[1:8000:2]) == model.predict(frame[1:8000:2]).tolist()


@pytest.mark.parametrize("target", ["five", "amount"])
def test_a_user_s_text_stays_text_in_sql_and_in_the_picture(target):
    frame = mixed(target).to_pandas().drop(columns="close")
    frame.columns = ['a "b"', "it's", "<script>", "x; DROP TABLE data; --", "&\nü", "t'"]
    for column in frame.select_dtypes("category"):
        frame[column] = frame[column].cat.rename_categories(lambda name: f"{name}'\"<b>")
    model = grow(bspmine.read_table(frame[:1000], target="last")).result
    assert by_sqlite(model, frame) == pytest.approx(model.predict(frame).tolist())
    tags = {element.tag.split("}")[1] for element in ElementTree.fromstring(model.to_svg(max_depth=99)).iter()}
    assert tags == {"svg", "g", "rect", "path", "text", "title"}


def test_a_model_file_loads_whole_and_a_damaged_one_is_refused(tmp_path):
    model, path, frame = grow(mixed("five"), trees=2).result, tmp_path / "model.json", mixed("five").to_pandas()
    model.save(path)
    assert open_model(path).predict_proba(frame).tolist() == model.predict_proba(frame).tolist()
    sound = path.read_text()
    for name, value in (
        ("left", 0),
        ("left", 10**6),
        ("attribute", 6),
        ("first", 10**6),
        ("listed", 99),
        ("sums", "x"),
    ):
        stored = json.loads(sound)
        stored["trees"][1][name][0] = value
        path.write_text(json.dumps(stored))
        with pytest.raises(FormatError, match="is not as its run wrote it"):
            open_model(path)


def test_any_column_of_a_data_frame_can_be_learnt_from():
    y = np.arange(12) % 3
    columns = {
        " spaced": np.array(["01", "1", "K1A"])[y],
        "cut": pd.cut(y, 3),
        "period": pd.period_range("2024-01", periods=3, freq="M")[y],
        "date": pd.to_datetime(y, unit="D"),
    }
    for name, column in columns.items():
        frame = pd.DataFrame({name: column})
        assert bspmine.DecisionTreeClassifier().fit(frame, y).predict(frame).tolist() == y.tolist(), name


def test_lists_with_text_a_mask_and_weights_for_an_absent_class():
    rows = [[1, "a", 5], [1, "b", 6], [2, None, 7]]
    fit = bspmine.DecisionTreeClassifier(categorical=[False, False, True], class_weight={0: 1, 1: 2, 2: 3})
    columns = fit.fit(rows, [0, 1, 1]).model_.schema.columns
    assert [column.categories for column in columns[:3]] == [None, ["a", "b"], ["5", "6", "7"]]
    assert fit.model_.predict(pd.DataFrame(rows, columns=[*"xyz"])).tolist() == ["0", "1", "1"]
    with pytest.raises(ValueError, match="infinity"):
        bspmine.DecisionTreeRegressor().fit([[1], [2]], np.array([1, np.inf], object))


def test_categories_in_another_spelling_are_known_and_new_ones_are_named(tmp_path, warned):
    frame = pd.DataFrame({"id": range(4), "zip": [1, 1, 2, 2], "ok": [True, False] * 2, "y": [*"abcd"]})
    model = grow(bspmine.read_table(frame, target="y", ignore="id", categorical="zip")).result
    (path := tmp_path / "new.csv").write_text("zip,ok\n2.0,FALSE\n1.0,1\n")
    assert (model.predict(path).tolist(), warned.text) == (["d", "a"], "")
    path.write_text("zip,ok\n3,True\n")
    model.predict(path)
    assert "column 'zip' has '3', which training never saw" in warned.text
    path.write_text("1,True,a\n")
    with pytest.raises(bspmine.InputError, match="may be the target or one that was left out"):
        model.predict(path, header=False)
