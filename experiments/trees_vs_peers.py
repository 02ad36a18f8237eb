"""An exact tree against scikit-learn, XGBoost's exact method and YDF's CART, and a forest against scikit-learn's.

    python experiments/trees_vs_peers.py [--rounds N] [--forest-rows N]

Agrawal's function 7 in float32, from arrays in memory, with sorting included. Trees are of depth 12 on one core,
and forests of 100 unlimited trees on two. The sides alternate, and each one's median counts. All must reach the same
accuracy on fresh rows, to within a fifth of a point.
"""

import argparse
import os
import statistics
from collections.abc import Callable
from typing import Any

import numpy as np
import xgboost
import ydf
from common import CORES, machine, timed
from sklearn import ensemble, tree

import bspmine
from bspmine.data.tables.agrawal import Agrawal

DEPTH = 12
Learner = Callable[[Any, Any], Callable[[Any], Any]]


def estimator(unfitted: Any) -> Learner:
    return lambda X, y: unfitted.fit(X, y).predict


def by_xgboost(X: Any, y: Any) -> Callable[[Any], Any]:
    """Squared error on 0 and 1 is the Gini index."""
    options = {"tree_method": "exact", "max_depth": DEPTH, "eta": 1, "lambda": 0, "min_child_weight": 0, "nthread": 1}
    booster = xgboost.train({**options, "base_score": 0.5}, xgboost.DMatrix(X, y, nthread=1), 1)
    return lambda X: booster.predict(xgboost.DMatrix(X)) > 0.5


def by_ydf(X: Any, y: Any) -> Callable[[Any], Any]:
    """It counts the root as a level."""
    learner = ydf.CartLearner(label="y", max_depth=DEPTH + 1, min_examples=1, validation_ratio=0.0, num_threads=1)
    model = learner.train({"x": X, "y": y.astype(int)}, verbose=0)
    return lambda X: model.predict({"x": X}) > 0.5


def race(title: str, learners: dict[str, Learner], rows: int, attributes: int, rounds: int) -> None:
    made = (Agrawal(count, 7, attributes - 9, seed=seed).arrays() for count, seed in ((rows, 0), (100_000, 1)))
    (X, y), (fresh, truth) = ((np.ascontiguousarray(values, np.float32), labels) for values, labels in made)
    times, accuracy = {name: [] for name in learners}, {}
    for name, learn in list(learners.items()) * rounds:
        seconds, predict = timed(lambda: learn(X, y))  # noqa: B023
        times[name].append(seconds)
        accuracy[name] = accuracy.get(name) or np.mean(predict(fresh) == truth)
    if max(accuracy.values()) - accuracy["bspmine"] > 0.002:
        raise SystemExit(f"bspmine's model is worse: {accuracy}")
    ours = statistics.median(times["bspmine"])
    for name, each in times.items():
        median, data = statistics.median(each), f"{rows:,} × {attributes}"
        print(f"| {title} | {data} | {name} | {median:.2f} | {median / ours:.1f} | {accuracy[name]:.2%} |")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--forest-rows", type=int, default=250_000)
    options = parser.parse_args()
    bspmine.DecisionTreeClassifier().fit([[0], [1]], [0, 1])
    print(f"{machine()}\n\n| model | rows × attributes | by | seconds | ratio | accuracy |\n|---|--:|---|--:|--:|--:|")
    os.sched_setaffinity(0, CORES[:1])
    trees = {
        "bspmine": estimator(bspmine.DecisionTreeClassifier(max_depth=DEPTH)),
        "scikit-learn": estimator(tree.DecisionTreeClassifier(max_depth=DEPTH)),
        "XGBoost": by_xgboost,
        "YDF": by_ydf,
    }
    for rows, attributes in ((1_000_000, 9), (250_000, 32)):
        race("tree", trees, rows, attributes, options.rounds)
    os.sched_setaffinity(0, CORES[:2])
    forests = {
        "bspmine": estimator(bspmine.RandomForestClassifier(n_ranks=2)),
        "scikit-learn": estimator(ensemble.RandomForestClassifier(n_jobs=2)),
    }
    if options.forest_rows:
        for attributes in (9, 32):
            race("forest", forests, options.forest_rows, attributes, 1)


if __name__ == "__main__":
    main()
