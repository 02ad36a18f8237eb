"""Gradient boosting with 100 trees of 31 leaves on 255 bins. Each returns its classes for the fresh rows."""

from typing import Any

from races.entry import Entry

ROUNDS = 100


def fit_lightgbm(X: Any, y: Any, cores: int, layout: str) -> Any:
    """`layout` is "row" or "col", for how it sums histograms. Left to itself, it would spend time on trying both."""
    import lightgbm

    options = {"objective": "binary", "num_threads": cores, "verbose": -1, f"force_{layout}_wise": True}
    return lightgbm.train(options, lightgbm.Dataset(X, y), ROUNDS)


def fit_xgboost(X: Any, y: Any, cores: int) -> Any:
    import xgboost

    options = {"objective": "binary:logistic", "tree_method": "hist", "grow_policy": "lossguide", "max_bin": 255}
    options |= {"max_leaves": 31, "max_depth": 0, "eta": 0.1, "lambda": 0, "nthread": cores}
    return xgboost.train(options, xgboost.QuantileDMatrix(X, y, max_bin=255, nthread=cores), ROUNDS)


def by_lightgbm(entry: Entry, layout: str) -> Any:
    model = entry.fitted(lambda X, y: fit_lightgbm(X, y, entry.cores, layout), *entry.labelled())
    entry.finish(model)
    return model.predict(entry.unseen()) > 0.5


def by_xgboost(entry: Entry) -> Any:
    model = entry.fitted(lambda X, y: fit_xgboost(X, y, entry.cores), *entry.labelled())
    entry.finish(model)
    return model.inplace_predict(entry.unseen()) > 0.5
