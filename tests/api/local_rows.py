"""A program for mpirun. Each estimator, fitted on every rank's own rows, must equal the one fitted on all rows."""

import sys

import numpy as np
import pandas as pd
import pytest
from mpi4py import MPI
from sklearn.base import clone, is_classifier, is_regressor

import bspmine

RANK = MPI.COMM_WORLD.rank
ROWS = 240
UNEVEN = {1: [0, 240], 2: [0, 1, 240], 3: [0, 30, 170, 240]}
WITH_EMPTY_RANKS = {1: [0, 240], 2: [0, 0, 240], 3: [0, 0, 100, 240]}

NETWORK = {"max_iter": 3, "reproducible": True, "batch_size": 64}
ESTIMATORS = [
    bspmine.DecisionTreeClassifier(class_weight="balanced", min_samples_leaf=0.02),
    bspmine.DecisionTreeRegressor(max_depth=5),
    bspmine.RandomForestClassifier(6, oob_score=True),
    bspmine.RandomForestRegressor(6, oob_score=True, max_depth=4),
    bspmine.GradientBoostingClassifier(4, min_samples_leaf=5, class_weight="balanced", n_iter_no_change=2),
    bspmine.GradientBoostingRegressor(4, min_samples_leaf=5, loss="absolute_error", subsample=0.7),
    bspmine.KMeans(4, n_init=2),
    bspmine.MLPClassifier(6, **NETWORK),
    bspmine.MLPRegressor(6, **NETWORK),
    bspmine.RBFClassifier(5, **NETWORK),
    bspmine.RBFRegressor(5, **NETWORK),
    bspmine.GeneticRuleClassifier(population=20, generations=5),
]

random = np.random.default_rng(5)
NUMBERS = random.normal(size=(ROWS, 3))
NUMBERS[::11, 1] = np.nan
AMOUNTS = NUMBERS[:, 0] * 2 + NUMBERS[:, 2]
LABELS = np.where(AMOUNTS > 0, "up", "down").astype(object)
LABELS[-20:] = "only on the last rank"
WEIGHTS = random.integers(1, 5, ROWS) / 2
FRAME = pd.DataFrame(NUMBERS, columns=["a", "b", "c"])
FRAME["colour"] = pd.Series([None] * 40 + ["red", "blue"] * 80 + ["green"] * 40, dtype=object)


def local_part(values, cuts):
    start, stop = cuts[MPI.COMM_WORLD.size][RANK : RANK + 2]
    return None if values is None else values[start:stop]


def outputs(estimator, X):
    if is_classifier(estimator):
        return estimator.predict_proba(X)
    return estimator.predict(X) if is_regressor(estimator) else estimator.transform(X)


def check(estimator, X, cuts, weights=None):
    y = LABELS if is_classifier(estimator) else AMOUNTS if is_regressor(estimator) else None
    whole = clone(estimator).set_params(n_ranks=1)
    local = clone(estimator)
    if weights is None:
        whole.fit(X, y)
        local.fit(bspmine.local(local_part(X, cuts)), local_part(y, cuts))
    else:
        whole.fit(X, y, sample_weight=weights)
        local.fit(bspmine.local(local_part(X, cuts)), local_part(y, cuts), sample_weight=local_part(weights, cuts))

    np.testing.assert_array_equal(outputs(local, X), outputs(whole, X), err_msg=repr(estimator), strict=True)
    for name in ("classes_", "feature_names_in_", "n_features_in_", "oob_score_", "inertia_"):
        np.testing.assert_array_equal(getattr(local, name, None), getattr(whole, name, None), err_msg=name)
    for name in ("labels_", "oob_prediction_", "oob_decision_function_"):
        np.testing.assert_array_equal(getattr(local, name, None), local_part(getattr(whole, name, None), cuts))


def default_strategies():
    for estimator in ESTIMATORS:
        check(estimator, NUMBERS, UNEVEN)
        check(estimator, FRAME, WITH_EMPTY_RANKS)
    for estimator in ESTIMATORS[:7]:
        check(estimator, NUMBERS.astype(np.float32), WITH_EMPTY_RANKS, WEIGHTS)
        check(estimator, FRAME, UNEVEN, WEIGHTS)


def every_strategy():
    for estimator in ESTIMATORS:
        for strategy in estimator._FAMILY.strategies:
            is_network = "reproducible" in estimator.get_params()
            if not (is_network and strategy.kind == "partitioned"):
                check(clone(estimator).set_params(strategy=strategy.name), FRAME, WITH_EMPTY_RANKS)
                check(clone(estimator).set_params(strategy=strategy.name), NUMBERS, UNEVEN)


def refusals():
    tree = bspmine.DecisionTreeClassifier()
    X = local_part(NUMBERS, UNEVEN)
    y = local_part(LABELS, UNEVEN)
    with pytest.raises(bspmine.InputError, match="different columns"):
        tree.fit(bspmine.local(X[:, : 2 + (RANK == 1)]), y)
    with pytest.raises(bspmine.InputError, match="only some have sample_weight"):
        tree.fit(bspmine.local(X), y, sample_weight=np.ones(len(X)) if RANK else None)
    with pytest.raises(ValueError, match="inconsistent numbers of samples"):
        tree.fit(bspmine.local(X), y[1:] if RANK == 1 else y)
    with pytest.raises(bspmine.InputError, match="text on some ranks"):
        tree.fit(bspmine.local(X), y if RANK else np.zeros(len(X), int))
    with pytest.raises(bspmine.InputError, match="0 rows in all"):
        tree.fit(bspmine.local(X[:0]), y[:0])
    with pytest.raises(bspmine.InputError, match=r"bspmine.local\(\)"):
        tree.fit(X, y)


def random_seeds():
    forest = bspmine.RandomForestRegressor(3, random_state=np.random.RandomState(RANK)).fit(NUMBERS, AMOUNTS)
    alone = bspmine.RandomForestRegressor(3, random_state=np.random.RandomState(0), n_ranks=1).fit(NUMBERS, AMOUNTS)
    np.testing.assert_array_equal(forest.predict(NUMBERS), alone.predict(NUMBERS))


def fewer_rows_than_ranks():
    rows = slice(RANK, RANK + 1 if RANK < 2 else RANK)
    tree = bspmine.DecisionTreeRegressor().fit(bspmine.local(NUMBERS[rows]), AMOUNTS[rows])
    assert tree.predict(NUMBERS[:2]) == pytest.approx(AMOUNTS[:2])


if __name__ == "__main__":
    for check_name in sys.argv[1:]:
        globals()[check_name]()
    print("checked")
