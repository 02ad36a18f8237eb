"""Make one table of the rows that each rank was given with `bspmine.local`. The rows stay on their ranks."""

import zlib
from collections.abc import Callable
from dataclasses import replace
from itertools import accumulate
from typing import Any, TypeVar

import numpy as np
from sklearn.utils.validation import check_consistent_length

from bspmine.api import labels, samples
from bspmine.api.samples import TrainingSet
from bspmine.backend.arrays import Array
from bspmine.data.sparse_matrices import has_sparse_columns
from bspmine.data.tables.memory import from_local_numbers
from bspmine.data.tables.reading import TableReading
from bspmine.data.tables.sparse import sparse_table
from bspmine.data.tables.sparse_rows import SparseRows
from bspmine.data.tables.table import MAX_ROWS, Table
from bspmine.data.tables.whole import from_memory
from bspmine.errors import InputError
from bspmine.runtime import World, run
from bspmine.runtime.start import start

T = TypeVar("T")


def for_fitting(
    world: World, estimator: Any, X: Any, y: Any, weights: Any, categorical: Any, is_one_hot: bool
) -> TrainingSet:
    """Do as `samples.for_fitting`, with this rank's rows of X, y and the weights. All ranks call this together."""
    y = _checked_target(estimator, y)
    X = samples.reusable(X)
    matrix = samples.as_floats(estimator, X, reset=True, min_rows=0) if categorical is None else None
    has_text_anywhere = world.allreduce(int(matrix is None), "max", label="text").item()
    data: Any = samples.with_feature_names(estimator, X) if has_text_anywhere else None

    names = samples.feature_names(estimator)
    sparse_columns = data.is_sparse.tolist() if has_text_anywhere and has_sparse_columns(X) else None
    call = ascii([names, sparse_columns, samples.column_keys(categorical), weights is None])
    if not samples.all_agree(world, zlib.crc32(call.encode()), "same columns"):
        raise InputError("the ranks were given different columns, or only some have sample_weight; give each the same")

    if matrix is None or has_text_anywhere:
        keys = samples.column_keys(categorical)
        reading = TableReading.parse(categorical=keys, caller="estimator", is_one_hot=is_one_hot)
        table = from_memory(world, data, reading)
    else:
        table = _numeric_table(world, matrix, names)

    first, stop = table.local_range(world.rank)
    check_consistent_length(range(first, stop), y)
    table = replace(table, weights=samples.checked_weights(weights, stop - first))
    return TrainingSet(table, y, (first, stop))


def _checked_target(estimator: Any, y: Any) -> Any:
    """scikit-learn refuses an empty y, which a rank with no rows has."""
    if y is not None and len(y) == 0:
        return np.empty(0)
    return samples.checked_target(estimator, y)


def _numeric_table(world: World, matrix: Array | SparseRows, names: list[str]) -> Table:
    """Return the table of all ranks' matrices.

    It is float32 only if every rank that has rows has that type, and it is sparse if any rank's rows are.
    """
    sizes = world.allgather(np.array([len(matrix)], np.int64), label="rows").tolist()
    if not 0 < sum(sizes) <= MAX_ROWS:
        raise InputError(f"the ranks have {sum(sizes):,} rows in all; give from 1 to {MAX_ROWS:,}")
    bounds = list(accumulate(sizes, initial=0))

    values = matrix.data if isinstance(matrix, SparseRows) else matrix
    local_form = [values.itemsize if len(matrix) else 0, isinstance(matrix, SparseRows)]
    value_bytes, is_sparse = world.allreduce(local_form, "max", label="value bytes").tolist()
    values = values.astype(np.float32 if value_bytes == 4 else np.float64, copy=False)
    if not is_sparse:
        return from_local_numbers(values, names, bounds, world.rank)
    rows = replace(matrix, data=values) if isinstance(matrix, SparseRows) else SparseRows.of_dense(values)
    return sparse_table(replace(rows, first_row=bounds[world.rank]), bounds, names)


def as_classes(world: World, y: Array) -> tuple[Array, Array]:
    """Return the distinct labels of all ranks, and the index among them of each of this rank's labels."""
    local_classes, codes = labels.as_classes(y) if len(y) else (y, np.empty(0, np.intp))
    by_rank = [classes for classes in world.allgather_objects(local_classes, label="classes") if len(classes)]
    if len({isinstance(classes[0], str) for classes in by_rank}) > 1:
        raise InputError("y has text on some ranks and numbers on others; give every rank's labels the same type")
    classes = np.unique(np.concatenate(by_rank))
    if not len(y):
        return classes, codes
    return classes, np.searchsorted(classes, local_classes)[codes.astype(np.intp)]


def over_ranks(training: TrainingSet, function: Callable[[World], T], n_ranks: int | None) -> T:
    """Call a function with the World of the ranks that hold the rows. That is this rank alone if it has them all."""
    if training.table.is_whole:
        return run(function, n_ranks=1).result
    return start(function, n_ranks)
