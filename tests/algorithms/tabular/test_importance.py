"""Importance by permutation, against `sklearn.inspection`."""

import numpy as np
import pandas as pd
import pytest
import scipy.sparse
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin
from sklearn.datasets import dump_svmlight_file
from sklearn.inspection import permutation_importance

from bspmine.algorithms import FAMILIES
from bspmine.algorithms.tabular.scored_sample import draw_sample
from bspmine.algorithms.trees.model import TreeModel
from bspmine.data.tables.memory import from_numbers
from bspmine.data.tables.sample import shard_of
from bspmine.runtime import run
from tests.algorithms.tabular.scored_jobs import scored_model


class Numbers(RegressorMixin, BaseEstimator):
    """A trained model as scikit-learn takes it."""

    def __init__(self, model):
        self.model = model

    def fit(self, X, y):
        return self

    def predict(self, X):
        return self.model.predict(X)


class Classes(ClassifierMixin, Numbers):
    @property
    def classes_(self):
        return np.array(self.model.classes)

    def predict_proba(self, X):
        return self.model.predict_proba(X)


def drawn(n_rows, measure, seed):
    random = np.random.default_rng(seed)
    frame = pd.DataFrame(random.normal(size=(n_rows, 3)).round(3), columns=["strong", "weak", "noise"])
    frame["colour"] = random.choice(["red", "green", "blue"], n_rows)
    amount = 2 * frame.strong + frame.weak / 2 + 2 * (frame.colour == "red") + random.normal(size=n_rows) / 2
    targets = {"auc": np.where(amount > 1, "b", "a"), "accuracy": pd.qcut(amount, 3, list("abc")), "r2": amount}
    return frame.assign(y=targets[measure])


def files(tmp_path, measure, n_test=1000):
    drawn(600, measure, 0).to_csv(tmp_path / "train.csv", index=False)
    drawn(n_test, measure, 1).to_csv(tmp_path / "test.csv", index=False)
    return tmp_path / "train.csv", tmp_path / "test.csv"


@pytest.mark.parametrize(
    ("algorithm", "measure", "options"),
    [
        ("forest", "auc", {"trees": 5}),
        ("boosting", "auc", {"trees": 10}),
        ("boosting", "r2", {"trees": 10}),
        ("tree", "accuracy", {"max_depth": 5}),
        ("tree", "r2", {"max_depth": 5}),
        ("mlp", "auc", {"hidden": "4", "epochs": 30, "learning_rate": 0.1, "reproducible": True}),
        ("ga", "accuracy", {"generations": 10}),
    ],
)
def test_the_drops_are_scikit_learn_s_and_the_same_on_any_ranks(tmp_path, algorithm, measure, options):
    train, test = files(tmp_path, measure)
    options = {**options, "importance_rows": 5000}
    model = scored_model(algorithm, train, target="y", test=test, **options)
    score = model.scores["test"]
    assert score == scored_model(algorithm, train, ranks=3, target="y", test=test, **options).scores["test"]
    assert (score["importance_measure"], score["importance_rows"]) == (measure, 1000)

    X = pd.read_csv(test)
    y = X.pop("y")
    estimator = Classes(model) if model.classes else Numbers(model)
    scoring = "roc_auc" if measure == "auc" else measure
    expected = permutation_importance(estimator, X, y, scoring=scoring, n_repeats=10, random_state=0)
    assert next(iter(score["permutation_importance"])) == "strong"
    for name, mean, deviation in zip(X, expected.importances_mean, expected.importances_std, strict=True):
        assert score["permutation_importance"][name] == pytest.approx(mean, abs=2.5 * deviation + 1e-6), name


def test_only_held_out_rows_count(tmp_path):
    """An unpruned tree has learnt its training rows' noise by heart, so that shuffling it would hurt there."""
    frame = drawn(3000, "auc", 0)[["noise", "y"]]
    frame.to_csv(tmp_path / "noise.csv", index=False)
    score = scored_model("tree", tmp_path / "noise.csv", target="y", holdout=0.3, importance_rows=3000).scores[
        "holdout"
    ]
    assert score["importance_rows"] == score["rows"]
    assert abs(score["permutation_importance"]["noise"]) < 0.06


@pytest.mark.parametrize("ranks", [1, 4])
def test_the_sample_has_whole_rows_that_are_scored_and_is_spread_over_all_of_them(ranks):
    numbers = np.arange(150_000.0)

    def sample_on(n_ranks):
        def program(world):
            table = shard_of(from_numbers(np.column_stack([numbers, -numbers])), world.rank, world.size)
            targets = np.where(numbers % 3, np.nan, numbers)
            return draw_sample(world, table, lambda start, stop: targets[start:stop], 600, seed=0)

        return run(program, n_ranks=n_ranks).result

    sample = sample_on(ranks)
    assert np.array_equal(sample.rows.T, [sample.targets, -sample.targets])
    assert (len(set(sample.targets)), set(sample.targets % 3)) == (600, {0})
    assert np.histogram(sample.targets, 3)[0] == pytest.approx([200] * 3, abs=40)
    assert np.array_equal(sample.targets, sample_on(3).targets)


def wide(n_rows, n_columns):
    """Return sparse rows whose class follows from the columns 7 and 120 alone."""
    random = np.random.default_rng(0)
    X = scipy.sparse.random_array((n_rows, n_columns), density=5 / n_columns, random_state=random).tolil()
    X[:, [6, 119]] = random.random((n_rows, 2)).round(2) * (random.random((n_rows, 2)) < 0.6)
    return X.tocsr(), X.tocsc()[:, [6, 119]].sum(axis=1) > 0.5


@pytest.mark.parametrize(
    ("algorithm", "options"),
    [("tree", {"max_depth": 4}), ("mlp", {"hidden": "4", "epochs": 40, "learning_rate": 0.05})],
)
def test_of_many_columns_the_likely_ones_are_shuffled_alike_whether_sparse_or_dense(tmp_path, algorithm, options):
    X, y = wide(1200, 150)
    dump_svmlight_file(scipy.sparse.csr_matrix(X), y, str(tmp_path / "wide.svm"), zero_based=False)
    pd.DataFrame(X.toarray(), columns=range(1, 151)).assign(label=y * 1).to_csv(tmp_path / "wide.csv", index=False)
    job = {"target": "label", "holdout": 0.25, **options}
    sparse = scored_model(algorithm, tmp_path / "wide.svm", ranks=2, **job).scores["holdout"]["permutation_importance"]
    dense = scored_model(algorithm, tmp_path / "wide.csv", header=True, **job).scores["holdout"]
    assert (len(sparse), set(list(sparse)[:2])) == (20, {"7", "120"})
    assert set(list(dense["permutation_importance"])[:2]) == {"7", "120"}
    if algorithm == "tree":
        assert sparse == dense["permutation_importance"]


def test_the_rows_that_are_predicted_do_not_grow_with_the_table(tmp_path, monkeypatch):
    X, y = wide(2000, 5000)
    dump_svmlight_file(scipy.sparse.csr_matrix(X), y, str(tmp_path / "wide.svm"), zero_based=False)
    predicted = []
    outputs = TreeModel.outputs

    def counted(model, table, start, stop, *skipped):
        predicted.append(0 if skipped else stop - start)
        return outputs(model, table, start, stop, *skipped)

    monkeypatch.setattr(TreeModel, "outputs", counted)
    scored_model("tree", tmp_path / "wide.svm", holdout=0.5, max_depth=2)
    assert sum(predicted) == 21 * 500
    assert len(predicted) == 2


def test_the_option_sets_the_sample_or_turns_it_off(tmp_path, warned):
    train, test = files(tmp_path, "auc")
    job = {"target": "y", "max_depth": 2}
    assert scored_model("tree", train, test=test, importance_rows=40, **job).scores["test"]["importance_rows"] == 40
    assert "importance_rows" not in scored_model("tree", train, test=test, importance_rows=0, **job).scores["test"]
    scored_model("tree", train, importance_rows=40, **job)
    assert "--importance-rows has no effect" in warned.text
    settings = FAMILIES["tree"].settings
    assert settings.parse(importance_rows=40).scoring_options != settings.parse().scoring_options == {}


def test_rows_of_one_known_class_have_no_importance_until_their_labels_are_mapped(tmp_path, warned):
    train, test = files(tmp_path, "auc", n_test=8)
    pd.read_csv(test).assign(y=list("az") * 4).to_csv(test, index=False)
    job = {"target": "y", "test": test, "max_depth": 2, "ranks": 10}
    assert "permutation_importance" not in scored_model("tree", train, **job).scores["test"]
    assert scored_model("tree", train, map_label={"z": "b"}, **job).scores["test"]["importance_rows"] == 8
