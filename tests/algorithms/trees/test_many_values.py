"""The penalty on splits of many-valued columns: its exact rule, what it learns and what it refuses."""

from contextlib import nullcontext

import numpy as np
import pandas as pd
import pytest

import bspmine
from bspmine.algorithms.trees.job import TreeJob
from bspmine.runtime import Checkpoints, run
from tests.algorithms.trees import naive
from tests.algorithms.trees.ways import as_bytes, cramped, grow, job, mixed, small_blocks, with_customers

PENALTY = 0.73
"""No small table has an exact tie under this penalty, which floats might settle otherwise than the oracle."""


def categories(codes):
    return pd.Categorical(np.char.zfill(codes.astype(str), 4))


def small_problem(seed, criterion, n_classes):
    """Return rows for the oracle, which have a number and one of seven categories of very different sizes."""
    random = np.random.default_rng(seed)
    codes = np.minimum(random.geometric(0.35, 50), 7) - 1
    numbers = random.integers(0, 4, 50)
    amounts = numbers / 2 + random.normal(size=7)[codes] + random.normal(size=50)
    targets = amounts if criterion == "squared_error" else pd.qcut(amounts, n_classes, labels=False)
    weights = random.integers(1, 2 + 3 * (seed % 2), 50)
    values = zip(numbers.tolist(), codes.tolist(), strict=True)
    return list(zip(values, targets.tolist(), weights.tolist(), strict=True))


def check_subtree(tree, node, rows, criterion):
    """Check that each node has the oracle's best gain after the discount. Return the attributes that were chosen."""
    gains = {}
    if len({target for _, target, _ in rows}) > 1:
        by_number = naive.best_split(rows, [False], criterion, 1)
        if by_number:
            gains[0] = (by_number[0] - naive.purity(rows, criterion),) * 2
        by_category = naive.penalised_gain(rows, 1, criterion, PENALTY)
        if by_category:
            gains[1] = by_category
    attribute = int(tree.attribute[node])
    if attribute < 0:
        assert not gains
        return []

    def goes_left(row):
        value = row[0][attribute]
        return value in tree.left_categories(node) if attribute else value < tree.threshold[node]

    left = [row for row in rows if goes_left(row)]
    right = [row for row in rows if not goes_left(row)]
    discounted, plain = gains[attribute]
    gain = naive.purity(left, criterion) + naive.purity(right, criterion) - naive.purity(rows, criterion)
    assert float(gain) == pytest.approx(float(plain))
    assert float(discounted) == pytest.approx(max(float(each) for each, _ in gains.values()))
    on_left = check_subtree(tree, tree.left[node], left, criterion)
    return [attribute, *on_left, *check_subtree(tree, tree.left[node] + 1, right, criterion)]


@pytest.mark.parametrize(
    ("criterion", "n_classes"), [("gini", 2), ("gini", 4), ("entropy", 2), ("entropy", 3), ("squared_error", 0)]
)
def test_every_split_is_the_oracle_s_best(criterion, n_classes):
    kind = bspmine.DecisionTreeClassifier if n_classes else bspmine.DecisionTreeRegressor
    chosen = []
    for seed in range(8):
        rows = small_problem(seed, criterion, n_classes)
        # Rows of no weight make the column many-valued, and leave few enough categories for the oracle to try all.
        padding = [((0, code), rows[0][1], 0) for code in range(40)]
        values, targets, weights = zip(*rows, *padding, strict=True)
        numbers, codes = np.array(values).T
        X = pd.DataFrame({"number": numbers, "code": categories(codes)})
        fit = kind(criterion=criterion, category_penalty=PENALTY).fit(X, targets, weights)
        chosen += check_subtree(fit.model_.trees[0], 0, rows, criterion)
    assert min(chosen.count(0), chosen.count(1)) > 10


def problem(task, n_categories, effect, n_rows=6000):
    """Return a number and a category, and a target to which each category adds a normal number times `effect`."""
    random = np.random.default_rng(0)
    codes = random.integers(0, n_categories, n_rows)
    X = pd.DataFrame({"id": categories(codes), "number": random.normal(size=n_rows)})
    amounts = X.number + effect * random.normal(size=n_categories)[codes] + random.normal(size=n_rows) / 2
    targets = {"two": amounts > 0, "five": pd.qcut(amounts, 5, labels=False), "amount": amounts}
    return X, targets[task].to_numpy()


def fitted(task, X, y, weights=None, **options):
    kind = bspmine.RandomForestRegressor if task == "amount" else bspmine.RandomForestClassifier
    return kind(5, min_samples_leaf=10, **options).fit(X[:4000], y[:4000], weights)


@pytest.mark.parametrize("task", ["two", "five", "amount"])
def test_a_column_of_noise_takes_no_importance_and_does_no_harm(task):
    X, y = problem(task, 1000, effect=0)
    penalised = fitted(task, X, y)
    plain = fitted(task, X, y, category_penalty=0)
    without = fitted(task, X[["number"]], y)
    assert penalised.feature_importances_[0] < 0.05
    assert plain.feature_importances_[0] > 0.2
    assert penalised.score(X[4000:], y[4000:]) > without.score(X[["number"]][4000:], y[4000:]) - 0.01


def test_a_column_of_noise_takes_no_importance_among_many_classes():
    X, amounts = problem("amount", 1000, effect=0)
    assert fitted("classes", X, pd.qcut(amounts, 60, labels=False)).feature_importances_[0] < 0.05


@pytest.mark.parametrize("way", ["class weights", "row weights by class", "skewed row weights"])
def test_weights_do_not_pass_noise_off_as_signal(way):
    X, amounts = problem("amount", 1000, effect=0)
    y = amounts > 1.8
    weights = {
        "row weights by class": np.where(y[:4000], 18.5, 1.0),
        "skewed row weights": np.random.default_rng(1).lognormal(0, 2, 4000),
    }
    fit = fitted("two", X, y, weights.get(way), class_weight="balanced" if way == "class weights" else None)
    assert fit.feature_importances_[0] < 0.1


@pytest.mark.parametrize("task", ["two", "five", "amount"])
def test_a_column_that_carries_the_signal_is_learnt(task):
    X, y = problem(task, 300, effect=3)
    penalised = fitted(task, X, y)
    plain = fitted(task, X, y, category_penalty=0)
    assert penalised.feature_importances_[0] > 0.75
    assert penalised.score(X[4000:], y[4000:]) > plain.score(X[4000:], y[4000:]) - 0.03


@pytest.mark.parametrize("n_classes", [2, 40])
def test_a_rule_of_two_rows_to_a_category_is_learnt_exactly(n_classes):
    codes = np.arange(2000) // 2
    y = np.random.default_rng(0).integers(0, n_classes, 1000)[codes]
    X = pd.DataFrame({"id": categories(codes)})
    assert bspmine.DecisionTreeClassifier().fit(X, y).score(X, y) == 1


def test_a_few_large_categories_are_found_among_many_rare_ones_which_new_ones_follow():
    random = np.random.default_rng(0)
    codes = np.where(np.arange(3000) < 2200, random.integers(0, 4, 3000), random.integers(4, 500, 3000))
    y = random.random(3000) < np.where(codes < 4, 0.15, 0.6)
    fit = bspmine.DecisionTreeClassifier(max_depth=1).fit(pd.DataFrame({"id": categories(codes)}), y)
    assert fit.model_.trees[0].left_categories(0) == [0, 1, 2, 3]
    assert fit.predict(pd.DataFrame({"id": ["0000", "new"]})).tolist() == [False, True]


def test_an_outlier_does_not_hide_the_signal():
    X, y = problem("amount", 100, effect=3)
    spoilt = np.where(np.arange(len(y)) == 0, 1e9, y)
    fit = bspmine.DecisionTreeRegressor().fit(X[["id"]], spoilt)
    is_other = (X.id != X.id[0]).to_numpy()
    assert fit.score(X[["id"]][is_other], y[is_other]) > 0.8


@pytest.mark.parametrize("target", ["two", "five", "amount"])
def test_the_penalty_leaves_columns_of_few_categories_alone(target):
    assert as_bytes(grow(mixed(target, 300))) == as_bytes(grow(mixed(target, 300), category_penalty=0))


@pytest.mark.parametrize("target", ["two", "five", "amount"])
@pytest.mark.parametrize("options", [{"max_depth": 6}, {"max_depth": 4, "trees": 2}], ids=["tree", "forest"])
def test_the_same_bytes_by_every_way(target, options):
    table = with_customers(target)
    expected = as_bytes(grow(table, **options))
    assert expected != as_bytes(grow(table, **options, category_penalty=0))
    third_strategy = "trees" if "trees" in options else "subtree"
    for strategy, ranks, is_on_disk in [("rows", 2, True), ("rows", 5, False), (third_strategy, 3, False)]:
        with cramped() if is_on_disk else nullcontext() as budget:
            assert as_bytes(grow(table, strategy, ranks, budget, **options)) == expected
    with small_blocks():
        assert as_bytes(grow(table, threads=3, **options)) == expected


@pytest.mark.parametrize("first_penalty", [0, None], ids=["without a penalty", "with one"])
@pytest.mark.parametrize(("begun", "whole"), [({"max_depth": 2}, {"max_depth": 6}), ({"trees": 1}, {"trees": 3})])
def test_a_checkpoint_is_finished_under_the_rule_that_it_began_with(tmp_path, monkeypatch, first_penalty, begun, whole):
    """A shallower tree or a smaller forest leaves the checkpoint of an unfinished one."""
    table = with_customers("two")

    def run_job(**options):
        _, strategy, settings = job("attributes", options)
        checkpoints = Checkpoints(tmp_path / "checkpoint.npz", "job", every_seconds=0)
        return run(lambda world: strategy.load().program(world, table, settings, checkpoints))

    with monkeypatch.context() as patch:
        if first_penalty == 0:  # These are the names in the checkpoints of version 0.4.0.
            patch.setattr(TreeJob, "checkpoint_name", lambda _, number: f"tree {number}")
        run_job(**begun, category_penalty=first_penalty)
    assert as_bytes(run_job(**whole)) == as_bytes(grow(table, **whole, category_penalty=first_penalty))


@pytest.mark.parametrize("penalty", [-1, float("nan"), "much"])
def test_a_bad_penalty_is_refused(penalty):
    with pytest.raises(ValueError, match="`category_penalty` must be a finite number"):
        bspmine.DecisionTreeClassifier(category_penalty=penalty).fit([[0], [1]], [0, 1])
