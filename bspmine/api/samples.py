"""Check an estimator's X as scikit-learn does, and turn it into a table."""

import datetime
import zlib
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from sklearn.utils import get_tags
from sklearn.utils.validation import check_array, check_consistent_length, validate_data

from bspmine.api.labels import as_vector
from bspmine.backend.arrays import Array
from bspmine.data.frames import arrow_table, is_frame, is_pandas
from bspmine.data.layout import Layout
from bspmine.data.names import ColumnKey
from bspmine.data.sparse_matrices import has_sparse_columns, is_sparse, sparse_rows
from bspmine.data.tables.binary import holds_categories
from bspmine.data.tables.memory import from_array, from_numbers, without_mask
from bspmine.data.tables.schema import Schema, numbered
from bspmine.data.tables.sparse import sparse_table
from bspmine.data.tables.sparse_rows import SparseRows
from bspmine.data.tables.table import Column, ColumnValues, Table
from bspmine.data.tables.whole import whole_table
from bspmine.errors import InputError
from bspmine.runtime import World

_FLOATS: dict[str, Any] = {"dtype": [np.float64, np.float32], "ensure_all_finite": "allow-nan"}
_EXACT_IN_FLOAT32 = {"float", "bool", "int8", "uint8", "int16", "uint16"}
"""Arrow's names for the types whose values a float32 holds exactly."""
_TEXT_AND_TIMES = str, datetime.date, datetime.time, datetime.timedelta, np.datetime64, np.timedelta64
_COMPARED_ROWS = 4096
"""Ranks that should each hold all rows compare about so many of them."""


@dataclass(frozen=True)
class TrainingSet:
    """The table that an estimator is fitted on, and y as the user gave it.

    `held_rows` are the start and the stop of the rows that this rank was given. y has only their targets.
    """

    table: Table
    y: Any
    held_rows: tuple[int, int]

    def with_target(self, target: Array, classes: list[str] | None) -> Self:
        """Return the set with a last column, which holds numbers, or else indices of `classes`."""
        table = self.table
        name = "target"
        while name in table.names:
            name += "_"
        values = ColumnValues()
        values.add(self.held_rows[0], target)
        table = replace(
            table,
            columns=[*table.columns, Column(name, len(table.names), classes)],
            values=[*table.values, values],
            names=[*table.names, name],
            has_target=True,
        )
        return replace(self, table=table)


def for_fitting(estimator: Any, X: Any, y: Any, weights: Any, categorical: Any, is_one_hot: bool) -> TrainingSet:
    """Check all rows of X, y and the weights, and set the estimator's `n_features_in_` and `feature_names_in_`."""
    y = checked_target(estimator, y)  # This comes first, as it makes scikit-learn forget the names of the features.
    X = reusable(X)
    matrix = as_floats(estimator, X, reset=True) if categorical is None else None
    if matrix is not None:
        table = _table_of(matrix, feature_names(estimator))
    else:
        data = with_feature_names(estimator, X)
        table = whole_table(data, categorical=column_keys(categorical), caller="estimator", is_one_hot=is_one_hot)
    check_consistent_length(range(table.rows), y)
    return TrainingSet(replace(table, weights=checked_weights(weights, table.rows)), y, (0, table.rows))


def for_predicting(estimator: Any, X: Any, schema: Schema) -> Table:
    """Check new rows against those that the estimator was fitted on, and return them in the model's `schema`."""
    X = reusable(X)
    uses_all_columns = len(schema.columns) == len(schema.names)
    if uses_all_columns and all(column.categories is None for column in schema.attributes):
        matrix = as_floats(estimator, X, reset=False)
        if matrix is not None:
            return _table_of(matrix, schema.names[: len(schema.attributes)])
    X = _checked_for_shape(estimator, X, reset=False)
    names = schema.names[:-1] if schema.has_target else schema.names
    return whole_table(_named(X, names), like=schema, caller="estimator")


def _table_of(matrix: Array | SparseRows, names: list[str]) -> Table:
    """Return the table of what `as_floats` gave."""
    if isinstance(matrix, SparseRows):
        return sparse_table(matrix, [0, len(matrix)], names)
    return from_numbers(matrix, names)


def shard(training: TrainingSet, world: World, layout: Layout | None) -> Table:
    """Return the table with the range of rows that each rank works on. Rows that are local stay where they are."""
    if not training.table.is_whole:
        return training.table
    return shard_of_whole(world, training.table, layout)


def shard_of_whole(world: World, table: Table, layout: Layout | None = None) -> Table:
    """Give each rank a range of a table that all of them hold. Ranks that are processes check that they agree."""
    if world.size > 1 and world.transport != "threads":
        digest = _sample_digest(table)
        if not all_agree(world, digest * 2**31 + table.rows, "same data"):
            raise InputError("the ranks were given different data; wrap each rank's own rows in bspmine.local()")
    return replace(table, bounds=(layout or Layout.even(world.size)).boundaries(table.rows))


def _sample_digest(table: Table) -> int:
    """Return a checksum of some evenly spaced rows of a table that this rank holds whole."""
    step = max(1, table.rows // _COMPARED_ROWS)
    digest = 0
    dense_values = table.values
    if table.sparse is not None:
        sample = table.sparse.take(np.arange(0, table.rows, step))
        digest = zlib.crc32(b"".join(array.tobytes() for array in (sample.indptr, sample.indices, sample.data)))
        dense_values = table.values[sample.n_columns :]
    for values in dense_values:
        digest = zlib.crc32(values.between(0, table.rows)[::step].tobytes(), digest)
    return digest


def all_agree(world: World, number: int, label: str) -> bool:
    """Tell whether all ranks have the same number, which is from 0 to 2⁶³ − 1."""
    most, negated_least = world.allreduce([number, -number], "max", label=label).tolist()
    return most == -negated_least


def reusable(X: Any) -> Any:
    """Return X in a form that can be read twice. A frame other than pandas' becomes an Arrow table."""
    if is_frame(X) and not is_pandas(X):
        return arrow_table(X)
    return X


def as_floats(estimator: Any, X: Any, reset: bool, min_rows: int = 1) -> Array | SparseRows | None:
    """Return X as a checked matrix of floats or as sparse rows, or None if it has a column that holds no numbers."""
    checks = {**_FLOATS, "ensure_min_samples": min_rows}
    if is_sparse(X):
        return _as_sparse_rows(estimator, X, reset, checks)
    if not is_frame(X):
        X = without_mask(X)
        return None if _has_text_or_times(X) else validate_data(estimator, X, reset=reset, **checks)
    if is_pandas(X):
        if all(isinstance(dtype, np.dtype) and dtype.kind in "biuf" for dtype in X.dtypes):
            return validate_data(estimator, X, reset=reset, **checks)
        if any(dtype.name in ("str", "category") for dtype in X.dtypes):  # This spares a conversion to Arrow.
            return None
    matrix = _matrix_of(arrow_table(X))
    if matrix is None:
        return None
    validate_data(estimator, X, reset=reset, skip_check_array=True)
    return check_array(matrix, input_name="X", estimator=estimator, **checks)


def _as_sparse_rows(estimator: Any, X: Any, reset: bool, checks: dict[str, Any]) -> SparseRows:
    rows = sparse_rows(X)
    check_array(rows.to_scipy(), accept_sparse="csr", input_name="X", estimator=estimator, **checks)
    validate_data(estimator, X, reset=reset, skip_check_array=True)
    return rows


def _has_text_or_times(X: Any) -> bool:
    """Tell whether an array or a list of rows holds any text or times."""
    array = np.asarray(X) if isinstance(X, list | tuple) else X
    if not isinstance(array, np.ndarray):
        return False
    if array.dtype == object:
        cell_types = set(map(type, array.flat))
        return any(issubclass(cell_type, _TEXT_AND_TIMES) or cell_type.__name__ == "Period" for cell_type in cell_types)
    return array.dtype.kind in "USMm"


def _matrix_of(frame: Any) -> Array | None:
    """Return an Arrow table of numbers and booleans as a matrix. As for pandas, it is float32 if that is exact."""
    from pyarrow.types import is_temporal

    from bspmine.data.tables.number_columns import numbers_of

    types = {str(column_type): column_type for column_type in frame.schema.types}
    if any(holds_categories(column_type) and name != "bool" for name, column_type in types.items()):
        return None
    if any(map(is_temporal, types.values())):
        return None
    is_single = "float" in types and types.keys() <= _EXACT_IN_FLOAT32
    matrix = np.empty(frame.shape, np.float32 if is_single else np.float64, order="F")
    for values, column in zip(matrix.T, frame.itercolumns(), strict=True):
        values[:] = numbers_of(column)
    return matrix


def with_feature_names(estimator: Any, X: Any) -> Any:
    """Set the estimator's feature names from an X that may hold text. A frame is returned under those names."""
    X = _checked_for_shape(estimator, X, reset=True)
    return _named(X, feature_names(estimator)) if is_frame(X) or has_sparse_columns(X) else X


def _checked_for_shape(estimator: Any, X: Any, reset: bool) -> Any:
    """Have scikit-learn check the width and the column names of X. Rows in lists become an array."""
    if isinstance(X, list | tuple):
        X = np.array(X, object)
    validate_data(estimator, X, reset=reset, skip_check_array=True)
    return X


def feature_names(estimator: Any) -> list[str]:
    """Return the names of the columns that the estimator is fitted on. An array's columns are numbered from 1."""
    return list(getattr(estimator, "feature_names_in_", numbered(estimator.n_features_in_)))


def _named(X: Any, names: list[str]) -> Any:
    """Return X with these names. scikit-learn has checked its own, so only the order counts."""
    from bspmine.data.tables.sparse_input import as_sparse_input  # This loads Arrow.

    sparse_input = as_sparse_input(X)
    if sparse_input:
        return sparse_input.named(names)
    frame = arrow_table(X) if is_frame(X) else from_array(X)
    return frame.rename_columns(names)


def column_keys(categorical: Any) -> list[ColumnKey]:
    """Turn names, positions from 0 or a mask, as scikit-learn has them, into names and numbers from 1."""
    if categorical is None:
        return []
    listed: list[Any] = [categorical] if isinstance(categorical, str | int | np.integer) else list(categorical)
    if listed and all(isinstance(entry, bool | np.bool_) for entry in listed):
        listed = list(np.flatnonzero(listed))
    return [entry if isinstance(entry, str) else int(entry) + 1 for entry in listed]


def checked_target(estimator: Any, y: Any) -> Any:
    """Return y as a checked vector, or None for an estimator that takes none."""
    if y is None and not get_tags(estimator).target_tags.required:
        return None
    return validate_data(estimator, y=as_vector(y, "y"))


def checked_weights(weights: Any, rows: int) -> Array | None:
    """Return `sample_weight` as float64 with shape (rows,), or None if it is not given."""
    if weights is None:
        return None
    weights = np.full(rows, weights) if np.isscalar(weights) else as_vector(weights, "sample_weight")
    weights = check_array(weights, ensure_2d=False, dtype=np.float64, ensure_min_samples=0, input_name="sample_weight")
    if weights.shape != (rows,) or (weights < 0).any():
        raise InputError("sample_weight must have one weight of 0 or more for each row")
    return weights
