"""Exact trees and forests. Each returns its classes for the fresh rows."""

from typing import Any

from races.entry import Entry


def _by_estimator(entry: Entry, unfitted: Any) -> Any:
    entry.finish(model := entry.fitted(unfitted.fit, *entry.labelled()))
    return model.predict(entry.unseen())


def by_sklearn(entry: Entry, depth: int) -> Any:
    from sklearn.tree import DecisionTreeClassifier

    return _by_estimator(entry, DecisionTreeClassifier(max_depth=depth, random_state=0))


def by_sklearn_forest(entry: Entry) -> Any:
    from sklearn.ensemble import RandomForestClassifier

    return _by_estimator(entry, RandomForestClassifier(n_jobs=entry.cores, random_state=0))


def by_xgboost(entry: Entry, depth: int) -> Any:
    """Squared error on 0 and 1 is the Gini index."""
    import xgboost

    options = {"tree_method": "exact", "max_depth": depth, "eta": 1, "lambda": 0, "min_child_weight": 0}
    options |= {"nthread": entry.cores, "base_score": 0.5}
    entry.finish(
        model := entry.fitted(lambda X, y: xgboost.train(options, xgboost.DMatrix(X, y), 1), *entry.labelled())
    )
    return model.predict(xgboost.DMatrix(entry.unseen())) > 0.5


def _by_ydf(entry: Entry, learner: Any) -> Any:
    model = entry.fitted(lambda X, y: learner.train({"x": X, "y": y}, verbose=0), *entry.labelled())
    entry.finish(model.serialize())
    return model.predict({"x": entry.unseen()}) > 0.5


def by_ydf(entry: Entry, depth: int) -> Any:
    """It counts the root as a level."""
    import ydf

    options = {"max_depth": depth + 1, "min_examples": 1, "validation_ratio": 0.0, "num_threads": entry.cores}
    return _by_ydf(entry, ydf.CartLearner(label="y", **options))


def by_ydf_forest(entry: Entry) -> Any:
    import ydf

    options = {"num_trees": 100, "max_depth": -1, "min_examples": 1, "compute_oob_performances": False}
    return _by_ydf(entry, ydf.RandomForestLearner(label="y", num_threads=entry.cores, **options))
