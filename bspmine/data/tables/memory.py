"""Make tables of data that is in memory already: arrays of floats, other arrays, and data frames.

An array of floats becomes a table without being copied, and without Arrow, which is imported only for the others.
"""

from collections.abc import Callable
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np

from bspmine.backend.arrays import Array
from bspmine.data.frames import arrow_table, is_frame
from bspmine.data.names import numbered_rows
from bspmine.data.tables.binary import holds_categories, is_string
from bspmine.data.tables.libsvm.columns import without_label
from bspmine.data.tables.plan import ColumnPlan, SourceColumns, plan_columns
from bspmine.data.tables.reading import TableReading
from bspmine.data.tables.schema import numbered
from bspmine.data.tables.table import Column, ColumnValues, Table
from bspmine.errors import InputError
from bspmine.runtime.world import World

if TYPE_CHECKING:
    from bspmine.data.arrow_buffers import ArrowTable

WHERE = "the table"
"""What messages call data that has no file."""
_FILE_OPTIONS = "separator", "header", "decimal", "encoding", "dataset"
_INEXACT_FROM = 2.0**53


def from_numbers(array: Array, names: list[str] | None = None) -> Table:
    """Return a table whose columns are views of a float array of shape (rows, columns), which every rank holds.

    >>> from_numbers(np.zeros((5, 2)))
    5 rows of 2 numeric and 0 categorical attributes
    """
    table = _view_of(array, names or numbered(array.shape[1]), [0, len(array)], first_row=0)
    table.is_whole = True
    is_plain_matrix = array.flags.c_contiguous and array.flags.aligned and array.dtype in (np.float32, np.float64)
    if is_plain_matrix:
        for values in table.values:
            values.matrix = array
    return table


def from_local_numbers(array: Array, names: list[str], bounds: list[int], rank: int) -> Table:
    """Return a table of which rank r holds the rows `bounds[r]:bounds[r + 1]`. `array` has those of this `rank`."""
    n_ranks = len(bounds) - 1
    if n_ranks == 1:
        return from_numbers(array, names)
    return _view_of(array, names, bounds, first_row=bounds[rank])


def _view_of(array: Array, names: list[str], bounds: list[int], first_row: int) -> Table:
    columns = [Column(name, position) for position, name in enumerate(names)]
    values = [ColumnValues() for _ in range(array.shape[1])]
    for column_values, cells in zip(values, array.T, strict=True):
        column_values.add(first_row, cells)
    return Table(columns, values, bounds, has_target=False, names=names, is_float32=array.dtype == np.float32)


def without_mask(data: Any) -> Any:
    """Return a masked array, as netCDF4 gives them, with a missing value in each masked cell. Other data is kept."""
    if not isinstance(data, np.ndarray) or not hasattr(data, "mask") or data.dtype.names or not np.any(data.mask):
        return data
    if data.dtype.kind in "Mm":
        return np.ma.filled(data, data.dtype.type("NaT", "s"))
    if data.dtype.kind == "f":
        return np.ma.filled(data, np.nan)
    if data.dtype.kind in "iu" and not (np.abs(np.ma.filled(data, 0)) >= _INEXACT_FROM).any():
        return np.ma.filled(data.astype(np.float64), np.nan)
    cells = np.asarray(data).astype(object)
    cells[data.mask] = None
    return cells


def exact_array(data: Any) -> Array:
    """Do as `np.asarray`, but keep the whole numbers of a list as objects where floats would round them."""
    array = np.asarray(without_mask(data))
    is_list_of_floats = isinstance(data, list | tuple) and array.dtype.kind == "f"
    if is_list_of_floats and (np.abs(array) >= _INEXACT_FROM).any():
        return np.array(data, object)
    return array


def from_array(data: Any) -> "ArrowTable":
    """Return a 2-D array, or a list of rows, as an Arrow table whose columns are named by their numbers from 1."""
    import pyarrow as pa

    from bspmine.data.series import from_series

    array = exact_array(data)
    if array.ndim != 2:
        raise InputError(f"cannot read a table from {array.ndim}-dimensional data; give rows and columns")
    columns = [from_series(number, cells) for number, cells in enumerate(array.T, start=1)]
    return pa.table(columns, numbered(array.shape[1]))


def from_frame(world: World, data: Any, reading: TableReading) -> Table:
    """Return the table of all ranks' frames or 2-D arrays, in rank order. All ranks call this together.

    Each rank gives its own rows, which may be none, with the same columns as the others.
    """
    from bspmine.data.arrow_types import plain_table

    refuse_file_options(reading)
    has_names = is_frame(data)
    table = arrow_table(data) if has_names else plain_table(from_array(data))
    if not table.num_columns:
        raise InputError("the table has no columns; give rows and columns")
    plan = plan_in_memory(agreed_columns(world, table, has_names), reading)
    return from_columns(world, table.select(plan.wanted + plan.kept), table.column_names, plan)


def refuse_file_options(reading: TableReading) -> None:
    """Refuse the options that say how a file is written."""
    for name in _FILE_OPTIONS:
        if getattr(reading, name) is not None:
            raise InputError(f"{name} applies to files only; leave it out")


def plan_in_memory(columns: SourceColumns, reading: TableReading) -> ColumnPlan:
    """Return the plan for data in memory. For a model of a LIBSVM file, a matrix has the features and no label."""
    if reading.like and not columns.has_header and len(columns.names) == len(reading.like.names) - 1:
        reading = replace(reading, like=without_label(reading.like))
    return plan_columns(WHERE, columns, reading)


def from_columns(world: World, columns: "ArrowTable", names: list[str], plan: ColumnPlan) -> Table:
    """Return the table of all ranks' `columns`: the plan's wanted ones, and then its kept ones, of all `names`."""
    from bspmine.data.arrow import Piece
    from bspmine.data.tables.agreement import agreed_table
    from bspmine.data.tables.collect import collect
    from bspmine.data.tables.collector import Collector

    piece = Piece(columns, numbered_rows(WHERE, 0))
    no_decimals = [None] * len(plan.wanted)

    def read_rows(new_collector: Callable[[], Collector]) -> Collector:
        collector = new_collector()
        collect(collector, piece, no_decimals)
        return collector

    return agreed_table(world, WHERE, names, plan, read_rows)


def agreed_columns(world: World, table: "ArrowTable", has_names: bool) -> SourceColumns:
    """Agree on the columns whose type is text. One may be text on one rank, and numbers or nulls on another."""
    is_text = [holds_categories(column_type) for column_type in table.schema.types]
    is_plain_text = [is_string(column_type) for column_type in table.schema.types]
    on_any_rank = world.allreduce(np.array([is_text, is_plain_text], np.uint8), "max", label="column types")
    text, strings = (frozenset(np.flatnonzero(flags).tolist()) for flags in on_any_rank)
    if not has_names:  # An array has one type for all its columns, so its strings may well be numbers.
        return SourceColumns(table.column_names, has_header=False, text=text - strings, strings=frozenset())
    return SourceColumns(table.column_names, has_header=True, text=text, strings=strings)
