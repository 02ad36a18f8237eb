"""Make a table of data in memory that has sparse columns, as the options or a model's schema ask.

The sparse columns that are plain attributes stay sparse. All other columns, such as text and the target, are read as
those of any frame. A column's *position* is its place in the data, from 0.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from bspmine.backend.arrays import Array
from bspmine.data.arrow_buffers import ArrowTable
from bspmine.data.arrow_types import plain_table
from bspmine.data.frames import arrow_table, is_pandas
from bspmine.data.sparse_matrices import has_sparse_columns, is_sparse_dtype, rows_of_columns, sparse_rows
from bspmine.data.tables import memory
from bspmine.data.tables.plan import ColumnPlan, SourceColumns
from bspmine.data.tables.reading import TableReading
from bspmine.data.tables.schema import numbered
from bspmine.data.tables.sparse import sparse_values
from bspmine.data.tables.sparse_rows import SparseRows
from bspmine.data.tables.table import Column, ColumnValues, Table
from bspmine.errors import InputError
from bspmine.runtime.world import World


@dataclass(frozen=True)
class SparseInput:
    """A rank's rows of a matrix, a frame or a table, of which some columns or all are sparse.

    Attributes
    ----------
    names, has_names
        The columns' names, and whether they are more than their numbers.
    is_sparse
        A flag for each column.
    compressed, expanded
        They return the columns at some rising positions: as sparse rows if all of them are sparse, and as Arrow's.
    """

    names: list[str]
    has_names: bool
    is_sparse: Array
    compressed: Callable[[Sequence[int]], SparseRows]
    expanded: Callable[[Sequence[int]], ArrowTable]

    def named(self, names: list[str]) -> "SparseInput":
        return replace(self, names=names, has_names=True)


def as_sparse_input(data: Any) -> SparseInput | None:
    """Return any data that has sparse columns as a `SparseInput`, and None for other data."""
    if isinstance(data, SparseInput):
        return data
    if isinstance(data, Table):
        return None if data.sparse is None else _of_table(data, data.sparse)
    if not has_sparse_columns(data):
        return None
    if is_pandas(data):
        return _of_frame(data)
    rows = sparse_rows(data)
    return SparseInput(
        numbered(rows.n_columns),
        has_names=False,
        is_sparse=np.ones(rows.n_columns, bool),
        compressed=lambda positions: _chosen(rows, positions),
        expanded=lambda positions: memory.from_array(rows.with_columns(positions).dense(data.dtype)),
    )


def _of_frame(frame: Any) -> SparseInput:
    columns = [column for _, column in frame.items()]
    return SparseInput(
        [str(label) for label in frame.columns],
        has_names=True,
        is_sparse=np.array([is_sparse_dtype(column.dtype) for column in columns]),
        compressed=lambda positions: rows_of_columns([columns[position] for position in positions], len(frame)),
        expanded=lambda positions: arrow_table(frame.iloc[:, list(positions)]),
    )


def _of_table(table: Table, rows: SparseRows) -> SparseInput:
    def expanded(positions: Sequence[int]) -> ArrowTable:
        columns = [table.columns[position] for position in positions]
        return replace(table, columns=columns, values=[table.values[position] for position in positions]).to_arrow()

    is_sparse = np.arange(len(table.columns)) < rows.n_columns
    is_sparse &= [column.time is None for column in table.columns]
    names = [column.name for column in table.columns]
    return SparseInput(names, True, is_sparse, lambda positions: _chosen(rows, positions), expanded)


def _chosen(rows: SparseRows, positions: Sequence[int]) -> SparseRows:
    return rows if len(positions) == rows.n_columns else rows.with_columns(positions)


def from_sparse_input(world: World, data: SparseInput, reading: TableReading) -> Table:
    """Do as `memory.from_frame`. All ranks call this together, and the same columns are sparse on each."""
    memory.refuse_file_options(reading)
    plan = memory.plan_in_memory(_source_columns(world, data), reading)
    attributes = plan.wanted[:-1] if plan.has_target else plan.wanted
    stay_sparse = sorted(position for position in attributes if data.is_sparse[position] and position not in plan.text)
    if plan.like:
        with_times = {position for index, position in enumerate(plan.wanted) if plan.known_time(index)}
        stay_sparse = [position for position in stay_sparse if position not in with_times]
    if 0 in plan.marks.numbers:  # Every absent value is then missing.
        stay_sparse = []

    # One sparse column is read with the dense ones, so that those have an attribute.
    left_out = set(stay_sparse[1:])
    dense_plan = _plan_of(plan, [index for index, position in enumerate(plan.wanted) if position not in left_out])
    piece = _expanded(data, dense_plan.wanted + dense_plan.kept)
    dense = memory.from_columns(world, piece, data.names, dense_plan)
    if not stay_sparse:
        return dense

    rows = replace(data.compressed(stay_sparse), first_row=dense.bounds[world.rank])
    if plan.marks.numbers:
        rows = replace(rows, data=np.where(np.isin(rows.data, plan.marks.numbers), np.nan, rows.data))
    _refuse_infinity(rows, [data.names[position] for position in stay_sparse])
    return _joined(dense, rows, stay_sparse, plan.wanted)


def _source_columns(world: World, data: SparseInput) -> SourceColumns:
    """Agree on the types of the dense columns. The sparse ones hold numbers."""
    positions = np.flatnonzero(~data.is_sparse).tolist()
    if not positions:
        return SourceColumns(data.names, data.has_names, text=frozenset(), strings=frozenset())
    dense = memory.agreed_columns(world, _expanded(data, positions), data.has_names)
    text = frozenset(positions[index] for index in dense.text)
    strings = frozenset(positions[index] for index in dense.strings)
    return SourceColumns(data.names, data.has_names, text, strings)


def _expanded(data: SparseInput, positions: list[int]) -> ArrowTable:
    """Return the columns at these positions, which may be in any order and may repeat."""
    distinct, order = np.unique(positions, return_inverse=True)
    table = plain_table(data.expanded(distinct.tolist())).select(order.tolist())
    return table.rename_columns([data.names[position] for position in positions])


def _plan_of(plan: ColumnPlan, indices: list[int]) -> ColumnPlan:
    """Return the plan for some of the wanted columns."""
    like = plan.like and replace(plan.like, columns=[plan.like.columns[index] for index in indices])
    return replace(plan, wanted=[plan.wanted[index] for index in indices], like=like)


def _refuse_infinity(rows: SparseRows, names: list[str]) -> None:
    for block in rows.blocks():
        for entry in np.flatnonzero(np.isinf(block.data[block.entries]))[:1]:
            row = block.first_row + block.entry_rows()[entry]
            name = names[block.indices[block.entries][entry]]
            raise InputError(
                f"{memory.WHERE}, row {row + 1}: column {name!r} is infinite; give a finite number, or none"
            )


def _joined(dense: Table, rows: SparseRows, sparse_positions: list[int], wanted: list[int]) -> Table:
    """Return the table of the dense columns and the sparse ones, in the `wanted` order.

    Dense attributes of numbers join the sparse rows, so that a table of only numbers is wholly sparse.
    """
    marks = dense.columns[0].missing
    columns = {position: Column(dense.names[position], position, missing=marks) for position in sparse_positions}
    values: dict[int, ColumnValues] = {}
    numbers: dict[int, ColumnValues] = {}
    for index, (column, column_values) in enumerate(zip(dense.columns, dense.values, strict=True)):
        if column.position not in columns:
            columns[column.position] = column
            holds_numbers = column.categories is None and index < len(dense.columns) - dense.has_target
            (numbers if holds_numbers else values)[column.position] = column_values

    order = [position for position in wanted if position in columns]
    in_rows = [position for position in order if position not in values]
    if in_rows != sparse_positions:
        place_of = {position: place for place, position in enumerate(in_rows)}
        places = np.array([place_of[position] for position in [*sparse_positions, *numbers]])
        rows = _with_more_columns(rows, list(numbers.values())).renumbered(places, len(places))
    values.update(zip(in_rows, sparse_values(rows), strict=True))
    return replace(
        dense,
        columns=[columns[position] for position in order],
        values=[values[position] for position in order],
        is_float32=rows.data.dtype == np.float32,
    )


def _with_more_columns(rows: SparseRows, columns: list[ColumnValues]) -> SparseRows:
    """Return the rows with these columns after their own."""
    from scipy.sparse import csr_array, hstack

    if not columns:
        return rows
    more = np.column_stack([column.between(rows.first_row, rows.first_row + len(rows)) for column in columns])
    joined = sparse_rows(hstack([rows.to_scipy(), csr_array(more)], "csr"))
    return replace(joined, first_row=rows.first_row)
