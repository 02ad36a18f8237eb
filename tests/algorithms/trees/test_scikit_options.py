"""The options that scikit-learn's trees and forests have too, against those, and by every way of growing."""

import functools
from contextlib import nullcontext

import numpy as np
import pytest
from sklearn import ensemble
from sklearn import tree as sklearn_trees
from sklearn.base import clone

import bspmine
from bspmine.algorithms.trees import FOREST, TREE
from bspmine.algorithms.trees.kernels.sampling import bag_rows
from tests.algorithms.trees.ways import as_bytes, cramped, grow, mixed, skewed_table
from tests.api.test_estimators import interrupt

RANDOM = np.random.default_rng(4)
X = RANDOM.normal(size=(1200, 5)).astype(np.float32).astype(np.float64)
AMOUNT = X[:, 0] + X[:, 1] * X[:, 2] + RANDOM.normal(size=len(X)) / 2
CLASSES = np.digitize(AMOUNT, [-0.7, 0.7])
WEIGHTS = RANDOM.uniform(0.5, 2, len(X))
"""Fractional weights keep two splits from having the same gain, where scikit-learn would choose at random."""

each_criterion = pytest.mark.parametrize("criterion", ["gini", "log_loss", "squared_error"])


def fitted_pair(criterion, weights=WEIGHTS, **options):
    """Return our tree and scikit-learn's, fitted alike."""
    name, y = ("DecisionTreeRegressor", AMOUNT) if criterion == "squared_error" else ("DecisionTreeClassifier", CLASSES)
    options = {"criterion": criterion, "min_samples_leaf": 3, "random_state": 0, **options}
    return [getattr(package, name)(**options).fit(X, y, weights) for package in (bspmine, sklearn_trees)]


def outputs(estimator):
    return getattr(estimator, "predict_proba", estimator.predict)(X)


def assert_same_tree(ours, theirs):
    assert ours.model_.n_nodes == theirs.tree_.node_count
    np.testing.assert_allclose(outputs(ours), outputs(theirs), atol=1e-12)


@each_criterion
@pytest.mark.parametrize(
    "options",
    [
        {"max_leaf_nodes": 2},
        {"max_leaf_nodes": 3},
        {"max_leaf_nodes": 17},
        {"max_leaf_nodes": 90},
        {"max_leaf_nodes": 20, "max_depth": 5},
        {"max_leaf_nodes": 5000, "max_depth": 4},
        {"min_impurity_decrease": 0.003},
        {"min_impurity_decrease": 5},
        {"min_impurity_decrease": 0.002, "max_leaf_nodes": 25},
        {"ccp_alpha": 0.002},
        {"ccp_alpha": 5},
        {"ccp_alpha": 0.004, "max_leaf_nodes": 30},
    ],
    ids=str,
)
def test_the_tree_is_scikit_learn_s(criterion, options):
    assert_same_tree(*fitted_pair(criterion, **options))


@each_criterion
def test_without_weights_too(criterion):
    assert_same_tree(*fitted_pair(criterion, None, max_leaf_nodes=12, ccp_alpha=0.008))


@each_criterion
def test_each_alpha_on_scikit_learn_s_pruning_path_gives_its_tree(criterion):
    _, whole = fitted_pair(criterion, max_depth=4)
    path = whole.cost_complexity_pruning_path(X, AMOUNT if criterion == "squared_error" else CLASSES, WEIGHTS)
    assert len(path.ccp_alphas) > 8
    for alpha in path.ccp_alphas:
        assert_same_tree(*fitted_pair(criterion, max_depth=4, ccp_alpha=alpha))


def test_a_tree_of_few_leaves_searches_few_nodes():
    limited = grow(mixed("amount"), max_leaf_nodes=8).trace.most("frontier")
    unlimited = grow(mixed("amount")).trace.most("frontier")
    assert max(limited) <= 2 * (8 - 2)
    assert sum(limited) < sum(unlimited) / 40


def test_huge_targets_keep_the_order_of_the_splits():
    small, huge = (
        bspmine.DecisionTreeRegressor(max_leaf_nodes=12).fit(X, AMOUNT * scale).predict(X) for scale in (1, 2.0**1000)
    )
    assert (huge / 2.0**1000).tolist() == small.tolist()


def test_a_large_alpha_keeps_only_the_splits_that_set_outliers_apart():
    table = skewed_table("outliers")
    predicted = grow(table, ccp_alpha=1e6).result.predict(table)
    assert predicted[:4].tolist() == [1e300, -1e40, 1e12, 1e6]
    assert len(set(predicted)) < 20


def test_without_bootstrap_samples_the_forest_is_scikit_learn_s():
    options = {"n_estimators": 2, "bootstrap": False, "max_features": None, "max_leaf_nodes": 20}
    ours, theirs = (kind.RandomForestRegressor(**options).fit(X, AMOUNT) for kind in (bspmine, ensemble))
    np.testing.assert_allclose(ours.predict(X), theirs.predict(X), atol=1e-12)


@pytest.mark.parametrize("max_samples", [0.25, 300])
def test_small_samples_have_scikit_learn_s_size_and_score(max_samples):
    options = {"n_estimators": 60, "max_samples": max_samples, "oob_score": True, "random_state": 0}
    ours, theirs = (kind.RandomForestRegressor(**options).fit(X, AMOUNT) for kind in (bspmine, ensemble))
    rows, draws, _ = np.mean([tree.sums[0] for tree in ours.model_.trees], axis=0)
    assert rows == pytest.approx(np.mean([each.tree_.n_node_samples[0] for each in theirs.estimators_]), rel=0.03)
    assert draws == pytest.approx(300, rel=0.03)
    assert ours.oob_score_ == pytest.approx(theirs.oob_score_, abs=0.02)


def test_the_rows_out_of_a_small_bag_are_those_that_the_tree_did_not_learn_from():
    forest = bspmine.RandomForestRegressor(1, max_samples=0.3, oob_score=True).fit(X, AMOUNT)
    is_learnt = np.isclose(forest.predict(X), AMOUNT, rtol=0, atol=1e-12)
    assert np.isnan(forest.oob_prediction_).tolist() == is_learnt.tolist()


@pytest.mark.parametrize(("strategy", "ranks"), [("trees", 1), ("rows", 7)])
def test_a_small_sample_that_is_empty_takes_one_row(strategy, ranks):
    table = mixed("two", 200)
    drawn = [np.count_nonzero(bag_rows(0, number, 0, 200, 1 / 200)) for number in range(8)]
    trees = grow(table, strategy, ranks, trees=8, max_samples=1).result.trees
    assert 0 in drawn
    assert [tree.rows[0] for tree in trees] == [max(1, n_rows) for n_rows in drawn]


TREES = {
    "leaves": ("five", {"max_leaf_nodes": 24, "criterion": "log_loss", "class_weight": "balanced", "max_features": 1}),
    "pruned": ("amount", {"ccp_alpha": 0.004, "min_impurity_decrease": 0.001, "holdout": 0.1}),
}
FORESTS = {
    "small samples": ("two", {"trees": 4, "max_samples": 400, "max_leaf_nodes": 20, "holdout": 0.1}),
    "all rows": ("amount", {"trees": 3, "bootstrap": False, "max_features": 2, "max_leaf_nodes": 30}),
}


def grown(problem, *arguments):
    target, options = (TREES | FORESTS)[problem]
    return as_bytes(grow(mixed(target), *arguments, **options))


expected = functools.cache(grown)


@pytest.mark.parametrize(
    ("problem", "strategy"),
    [
        *((problem, strategy) for problem in TREES for strategy in ("rows", "attributes", "subtree", "restarts")),
        *((problem, strategy) for problem in FORESTS for strategy in ("rows", "attributes", "trees")),
    ],
)
@pytest.mark.parametrize("ranks", [2, 3, 7])
def test_the_same_bytes_by_every_way(problem, strategy, ranks):
    on_one_rank = expected(problem, "restarts" if strategy == "restarts" else "attributes")
    with cramped() if ranks == 2 else nullcontext() as budget:
        assert grown(problem, strategy, ranks, budget) == on_one_rank


@pytest.mark.parametrize(
    "estimator",
    [
        bspmine.DecisionTreeClassifier(max_leaf_nodes=30, ccp_alpha=0.003, max_features=2),
        bspmine.RandomForestClassifier(5, max_samples=0.5, max_leaf_nodes=30, strategy="rows"),
    ],
    ids=["tree", "forest"],
)
def test_a_resumed_fit_gives_the_same_model(estimator, tmp_path, monkeypatch):
    saving = clone(estimator).set_params(checkpoint=tmp_path, checkpoint_every=0)
    interrupt(monkeypatch, lambda: saving.fit(X, CLASSES))
    with pytest.raises(bspmine.InputError, match="saved from other options"):
        clone(saving).set_params(max_leaf_nodes=31).fit(X, CLASSES)
    resumed = saving.set_params(n_ranks=3).fit(X, CLASSES)
    assert resumed.model_.to_text() == clone(estimator).fit(X, CLASSES).model_.to_text()


def test_options_that_change_nothing_leave_a_job_s_identity():
    as_default = {"bootstrap": True, "max_samples": 1.0, "ccp_alpha": 0, "min_impurity_decrease": 0}
    assert FOREST.settings.parse(**as_default).identity() == {"trees": "100", "seed": "0"}
    assert TREE.settings.parse(criterion="log_loss") == TREE.settings.parse(criterion="entropy")


@pytest.mark.parametrize("task", ["Classifier", "Regressor"])
@pytest.mark.parametrize(("package", "kind"), [(sklearn_trees, "DecisionTree"), (ensemble, "RandomForest")])
def test_all_of_scikit_learn_s_parameters_are_taken_and_ours_are_documented(package, kind, task):
    ours = getattr(bspmine, kind + task)(**getattr(package, kind + task)().get_params())
    assert ours.fit(X[:30], CLASSES[:30]).score(X[:30], CLASSES[:30]) > 0.8
    only_at_defaults = {"warm_start", "monotonic_cst", "splitter"}
    assert {name for name in ours.get_params() if name not in ours.__doc__} <= only_at_defaults


@pytest.mark.parametrize(
    ("estimator", "message"),
    [
        (bspmine.RandomForestClassifier(warm_start=True), "`warm_start` is not supported"),
        (bspmine.RandomForestClassifier(class_weight="balanced_subsample"), "give 'balanced'"),
        (bspmine.RandomForestClassifier(bootstrap=False, oob_score=True), "`oob_score` needs rows"),
        (bspmine.RandomForestClassifier(oob_score=max), "`oob_score` is True or False"),
        (bspmine.RandomForestClassifier(bootstrap=False, max_samples=9), "`max_samples` is the size of a bootstrap"),
        (bspmine.RandomForestClassifier(bootstrap="no"), "`bootstrap` is True or False"),
        (bspmine.RandomForestClassifier(max_samples=0), "`max_samples` is a number of rows"),
        (bspmine.RandomForestClassifier(max_samples=1.5), "`max_samples` is a number of rows"),
        (bspmine.RandomForestClassifier(max_samples=1201), "max_samples=1201 is more than the table's 1,200 rows"),
        (bspmine.DecisionTreeClassifier(splitter="random"), "`splitter` can only be 'best'"),
        (bspmine.DecisionTreeClassifier(criterion="squared_error"), "'gini', 'entropy' or 'log_loss'"),
        (bspmine.DecisionTreeClassifier(max_leaf_nodes=1), "`max_leaf_nodes` must be a whole number from 2"),
        (bspmine.DecisionTreeRegressor(criterion="poisson"), "can only be 'squared_error'"),
        (bspmine.DecisionTreeRegressor(monotonic_cst=[1, 0, 0, 0, 0]), "`monotonic_cst` is not supported"),
        (bspmine.DecisionTreeRegressor(ccp_alpha=-1), "`ccp_alpha` must be a finite number, 0 or more"),
    ],
)
def test_a_refusal_names_the_keyword(estimator, message):
    with pytest.raises(bspmine.InputError, match=message) as refusal:
        estimator.fit(X, CLASSES)
    assert "--" not in str(refusal.value)


def test_the_text_mentions_missing_values_only_for_columns_that_had_some(tmp_path):
    grow(mixed("amount"), "attributes", 3, max_depth=7).result.save(tmp_path / "model.json")
    lines = bspmine.load(tmp_path / "model.json").to_text().splitlines()
    assert {line.split()[1] for line in lines if " or missing" in line} == {"tied", "few"}
