"""An estimator's X and y as a table."""

import zlib
from dataclasses import replace
from typing import Any

import numpy as np
from sklearn.utils import get_tags
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_array, check_consistent_length, validate_data

from bspmine.data.layout import Layout
from bspmine.data.tables.memory import from_numbers
from bspmine.data.tables.source import Schema, numbered
from bspmine.data.tables.table import Column, Table, Values
from bspmine.data.tables.whole import whole_table
from bspmine.device.arrays import Array
from bspmine.errors import InputError
from bspmine.runtime import World

_NUMBERS: dict[str, Any] = {"dtype": [np.float64, np.float32], "ensure_all_finite": "allow-nan"}


def _has_categories(X: Any) -> bool:
    if hasattr(X, "columns") and hasattr(X, "dtypes"):
        return any(getattr(kind, "kind", "O") not in "biuf" for kind in X.dtypes)
    if isinstance(X, list | tuple) or getattr(X, "dtype", None) == np.dtype(object):
        return any(isinstance(cell, str) for cell in np.array(X[:1000], object).flat)
    return getattr(getattr(X, "dtype", None), "kind", "f") in "US"


def _named(X: Any, names: list[str]) -> Any:
    """scikit-learn has checked the names, so only the order counts from here on."""
    import pandas as pd

    return pd.DataFrame(X).set_axis(names, axis=1)


def _names(estimator: Any) -> list[str]:
    return list(getattr(estimator, "feature_names_in_", numbered(estimator.n_features_in_)))


def for_fitting(estimator: Any, X: Any, y: Any, weights: Any, categorical: Any) -> tuple[Table, Array, Array | None]:
    """`categorical` are names, or as in scikit-learn positions from 0 or a mask."""
    if categorical is None and not _has_categories(X):
        checked = validate_data(estimator, X, y, **_NUMBERS)
        X, y = (checked, None) if y is None else checked
        table = from_numbers(X, _names(estimator))
    else:
        y = None if y is None and not get_tags(estimator).target_tags.required else validate_data(estimator, y=y)
        validate_data(estimator, X := X if hasattr(X, "shape") else np.array(X, object), skip_check_array=True)
        check_consistent_length(X, y)
        listed: list[Any] = []
        if categorical is not None:
            listed = [categorical] if isinstance(categorical, str | int | np.integer) else list(categorical)
        if listed and all(isinstance(each, bool | np.bool_) for each in listed):
            listed = [*np.flatnonzero(listed)]
        chosen = [each if isinstance(each, str) else int(each) + 1 for each in listed]
        table = whole_table(_named(X, _names(estimator)) if hasattr(X, "columns") else X, categorical=chosen)
    if weights is not None:
        weights = check_array(
            np.full(table.rows, weights) if np.isscalar(weights) else weights, ensure_2d=False, dtype=np.float64
        )
        if weights.shape != (table.rows,) or weights.min() < 0:
            raise InputError("sample_weight must have one weight of 0 or more for each row")
    return table, y, weights


def as_classes(y: Array) -> tuple[Array, Array]:
    """The distinct labels, and each row's place among them. Small whole numbers need no sort."""
    if y.dtype.kind in "biu" and y.min() >= 0 and y.max() < 2**16:
        is_present = np.bincount(numbers := y.astype(np.intp)) > 0
        return np.flatnonzero(is_present).astype(y.dtype), (np.cumsum(is_present, dtype=np.float32) - 1)[numbers]
    check_classification_targets(y)
    return np.unique(y, return_inverse=True)


def with_target(table: Table, target: Array, classes: list[str] | None) -> Table:
    (values := Values()).add(0, target)
    name = next(
        name for name in ("target" + "_" * extra for extra in range(len(table.names) + 1)) if name not in table.names
    )
    columns = [*table.columns, Column(name, len(table.names), classes)]
    return replace(table, columns=columns, values=[*table.values, values], names=[*table.names, name], has_target=True)


def for_predicting(estimator: Any, X: Any, schema: Schema) -> Table:
    if len(schema.columns) == len(schema.names) and all(column.categories is None for column in schema.attributes):
        return from_numbers(validate_data(estimator, X, reset=False, **_NUMBERS))
    validate_data(estimator, X := X if hasattr(X, "shape") else np.array(X, object), reset=False, skip_check_array=True)
    return whole_table(_named(X, schema.names[: len(schema.names) - schema.has_target]), like=schema)


def shared_out(world: World, table: Table) -> Table:
    """Every rank has all rows, and a stretch of them as its own. Ranks that are processes check that they agree."""
    if world.size > 1 and world.transport != "threads":
        step = max(1, table.rows // 4096)
        digest = zlib.crc32(b"".join(values.between(0, table.rows)[::step].tobytes() for values in table.values))
        if len(set(world.allgather([digest * 2**31 + table.rows], label="same data").tolist())) > 1:
            raise InputError("the ranks were given different data; give each all of it, or use `bspmine run`")
    return replace(table, bounds=Layout.even(world.size).boundaries(table.rows))
