"""An estimator's y and weights as NumPy vectors, with every digit of their whole numbers."""

import math
import sys
from datetime import date, time, timedelta
from decimal import Decimal
from typing import Any

import numpy as np
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_array

from bspmine.backend.arrays import Array
from bspmine.data.frames import arrow_column, arrow_table, is_arrow, is_frame, is_pandas
from bspmine.data.tables.memory import exact_array, without_mask
from bspmine.errors import InputError


def as_vector(values: Any, name: str) -> Any:
    """Return a list, a series of any library or a frame as an array. What scikit-learn converts exactly is kept."""
    if isinstance(values, list | tuple):
        return exact_array(values)
    if is_frame(values):
        columns = [column for _, column in values.items()] if is_pandas(values) else arrow_table(values).columns
        return np.column_stack([as_vector(column, name) for column in columns]) if columns else np.empty((0, 0))
    kind = getattr(values, "dtype", None)
    if isinstance(kind, np.dtype):
        return without_mask(values)
    if hasattr(kind, "na_value"):  # scikit-learn would take a pandas array or index of such a type for floats
        values = sys.modules["pandas"].Series(values)
    elif not is_arrow(values):
        return values
    column = arrow_column(values, name)
    if column.null_count:
        row = int(column.is_null().to_numpy().argmax())
        raise InputError(f"{name}, row {row + 1}: is missing or NaN; fill it in, or leave the row out")
    return column.to_numpy()


def are_whole_objects(labels: Array) -> bool:
    """Tell whether the labels are whole numbers held as objects, which scikit-learn does not take for classes."""
    if labels.dtype != object:
        return False
    return all(isinstance(label, int | np.integer | float | Decimal) and _is_whole(label) for label in labels.flat)


def _is_whole(number: Any) -> bool:
    return isinstance(number, int | np.integer) or (math.isfinite(number) and number == int(number))


def made_comparable(truth: Array, predicted: Array) -> tuple[Array, Array]:
    """Return labels that scikit-learn's metrics take. Whole numbers that are held as objects become their digits."""
    sides = truth, predicted
    are_whole = all(side.dtype.kind in "iu" or are_whole_objects(side) for side in sides)
    if are_whole and any(side.dtype == object for side in sides):
        return _as_digits(truth), _as_digits(predicted)
    return sides


def _as_digits(labels: Array) -> Array:
    return np.array([str(int(label)) for label in labels.flat])


def as_classes(y: Array) -> tuple[Array, Array]:
    """Return the distinct labels, and the index among them of each row's label."""
    if y.dtype.kind in "biu" and y.min() >= 0 and y.max() < 2**16:  # Small whole numbers need no sort.
        numbers = y.astype(np.intp)
        is_present = np.bincount(numbers) > 0
        index_of = np.cumsum(is_present, dtype=np.float32) - 1
        return np.flatnonzero(is_present).astype(y.dtype), index_of[numbers]
    if are_whole_objects(y):
        return np.unique(np.array([int(label) for label in y], object), return_inverse=True)
    check_classification_targets(y)
    return np.unique(y, return_inverse=True)


def as_numbers(y: Array) -> Array:
    """Return the targets of a regression as float64. Dates and durations become seconds."""
    if _holds_times(y):
        y = _as_seconds(y)
    for row, cell in enumerate(y.tolist() if y.dtype.kind in "OU" else ()):
        try:
            float(cell)
        except (TypeError, ValueError):
            raise InputError(
                f"y, row {row + 1} has {cell!r}, where regression needs a number; mend it, or use a classifier"
            ) from None
    return check_array(y, ensure_2d=False, dtype=np.float64, ensure_min_samples=0, input_name="y")


def _holds_times(y: Array) -> bool:
    if y.dtype == object:
        return len(y) > 0 and all(isinstance(cell, date | time | timedelta) for cell in y)
    return y.dtype.kind in "Mm"


def _as_seconds(times: Array) -> Array:
    import pyarrow as pa

    from bspmine.data.arrow_times import seconds_of
    from bspmine.data.series import from_series

    return seconds_of(pa.chunked_array([from_series("y", times)]))
