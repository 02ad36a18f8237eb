"""Convert a pandas Series, or a column of a NumPy array, to Arrow without losing a digit of any value."""

from contextlib import suppress
from datetime import date, datetime
from decimal import Decimal
from typing import Any

import numpy as np
import pyarrow as pa

from bspmine.data.arrow_buffers import ArrowArray
from bspmine.data.names import MISSING, as_text
from bspmine.errors import InputError


def from_series(label: object, column: Any) -> ArrowArray:
    """Return a Series, an Index or a 1-D array as an Arrow array. A message names it by its `label`."""
    dtype_text = repr(column.dtype)
    if dtype_text.startswith("Sparse["):
        column = column.sparse.to_dense()
    if dtype_text.startswith("period[Y"):  # The name of a year is a number, and orders the years as one.
        column = column.astype(object).map(lambda period: period.year, na_action="ignore")
    elif "interval[" in dtype_text or "period[" in dtype_text:  # Arrow would keep only the numbers that store them.
        column = column.astype(object).map(str, na_action="ignore")
    if column.dtype.name == "category" and column.dtype.categories.dtype == object:
        return _from_categorical(label, column)
    if column.dtype == object:
        column = _convertible_objects(list(column))
    elif isinstance(column, np.ndarray) and column.dtype.kind in "Mm":
        column = _in_arrow_unit(column)

    with suppress(pa.ArrowException, OverflowError):
        return pa.array(column, from_pandas=True)
    array = _from_mixed(column) if isinstance(column, list) else None
    if array is None:
        raise InputError(f"column {label!r} has no one type that a table can hold; use .astype(str)")
    return array


def _convertible_objects(cells: list[Any]) -> list[Any]:
    """Replace the objects that Arrow would refuse or cut short. It drops the clocks that follow a plain date."""
    cell_types = set(map(type, cells))
    if any(issubclass(cell_type, set | frozenset) for cell_type in cell_types):
        cells = [list(cell) if isinstance(cell, set | frozenset) else cell for cell in cells]
    if any(cell_type.__name__ == "Period" for cell_type in cell_types):
        cells = [str(cell) if type(cell).__name__ == "Period" else cell for cell in cells]
    if cell_types & {np.datetime64, np.timedelta64}:
        cells = [_as_python_time(cell) if isinstance(cell, np.datetime64 | np.timedelta64) else cell for cell in cells]
    has_clocks = (
        any(isinstance(cell, datetime) and not _is_missing(cell) for cell in cells) if date in cell_types else False
    )
    if has_clocks:
        cells = [datetime(cell.year, cell.month, cell.day) if type(cell) is date else cell for cell in cells]
    return cells


def _as_python_time(time: Any) -> object:
    return time.astype(f"{time.dtype.kind}8[us]").item()


def _in_arrow_unit(times: Any) -> Any:
    """Return a NumPy array of times in a unit that Arrow has, and in this machine's byte order."""
    kind = times.dtype.kind
    unit, _ = np.datetime_data(times.dtype)
    if kind == "M" and unit in ("Y", "M", "W", "D"):
        return times.astype("M8[D]")
    if unit in ("ps", "fs", "as"):
        unit = "ns"
    return times.astype(f"{kind}8[{unit if unit in ('ms', 'us', 'ns') else 's'}]")


def _from_categorical(label: object, column: Any) -> ArrowArray:
    """Convert a pandas categorical of objects, such as whole numbers that no machine type holds."""
    codes = column.cat.codes.to_numpy()
    categories = from_series(label, column.cat.categories)
    return pa.DictionaryArray.from_arrays(pa.array(codes, mask=codes < 0), categories)


def _from_mixed(cells: list[object]) -> ArrowArray | None:
    """Convert objects for which Arrow finds no one type, or return None if they are not all numbers or text.

    Numbers that no machine type holds become decimals. Numbers among words become text.
    """
    cells = [cell.item() if isinstance(cell, np.generic) else cell for cell in cells]
    cells = [None if _is_missing(cell) else cell for cell in cells]

    has_words = any(cell.strip().lower() not in MISSING for cell in cells if isinstance(cell, str))
    if not has_words:
        cells = [None if isinstance(cell, str) else cell for cell in cells]
        with suppress(pa.ArrowException, OverflowError):
            return pa.array(cells)

    cell_types = {type(cell) for cell in cells if cell is not None}
    if not all(issubclass(cell_type, str | int | float | Decimal) for cell_type in cell_types):
        return None
    texts = [None if cell is None else as_text(cell) for cell in cells]
    are_numbers = not any(issubclass(cell_type, str | bool) for cell_type in cell_types)
    if are_numbers:
        with suppress(pa.ArrowException, TypeError):  # A decimal has at most 76 digits, and is finite.
            return pa.array([None if text is None else Decimal(text) for text in texts])
    return pa.array(texts, pa.string())


def _is_missing(cell: object) -> bool:
    """Tell whether a cell is None, NaN, or pandas' NA or NaT. NA will not say whether it equals itself."""
    is_nan = isinstance(cell, float) and cell != cell
    return cell is None or is_nan or type(cell).__name__ in ("NAType", "NaTType")
