"""A few rows of a table's attributes, held by one rank: how they move between ranks, and how they become a table.

They are `SparseRows` that count from 0, or an array of shape (rows, attributes).
"""

from collections.abc import Sequence
from dataclasses import replace
from itertools import pairwise

import numpy as np

from bspmine.backend.arrays import Array
from bspmine.data.tables.sparse import sparse_values
from bspmine.data.tables.sparse_rows import SparseRows, offsets_of
from bspmine.data.tables.table import ColumnValues, Table
from bspmine.runtime import World

Rows = Array | SparseRows

LABEL = "importance rows"


def copied_from(table: Table, numbers_by_range: Sequence[Array]) -> Rows:
    """Return some of this rank's rows of a table. Each array has rising numbers that lie close together."""
    if table.sparse is not None:
        return table.sparse.take(np.concatenate([np.empty(0, np.int64), *numbers_by_range]))
    columns = table.values[: len(table.attributes)]
    parts = [np.empty((0, len(columns)))]
    for numbers in numbers_by_range:
        first = int(numbers[0])
        end = int(numbers[-1]) + 1
        offsets = numbers - first
        parts.append(np.column_stack([column.between(first, end)[offsets] for column in columns]))
    return np.concatenate(parts)


def taken(rows: Rows, numbers: Array) -> Rows:
    """Return a copy of the rows with these numbers, which may repeat."""
    return rows.take(numbers) if isinstance(rows, SparseRows) else rows[numbers]


def n_values(rows: Rows) -> int:
    """Return how many numbers the rows hold, which is at least one for each."""
    return rows.n_entries + len(rows) if isinstance(rows, SparseRows) else rows.size


def on_first_rank(world: World, local: Array) -> Array:
    """Return all ranks' arrays, joined, on the first rank, and an empty one on the others."""
    joined = world.gather(local, label=LABEL)
    return local[:0] if joined is None else joined


def gathered(world: World, local: Rows) -> Rows:
    """Return all ranks' rows on the first rank, and none on the others."""
    if not isinstance(local, SparseRows):
        return on_first_rank(world, local)
    lengths, indices, data = (on_first_rank(world, part) for part in (local.lengths, local.indices, local.data))
    return SparseRows(offsets_of(lengths), indices, data, local.n_columns)


def scattered(world: World, rows: Rows, bounds: Sequence[int]) -> Rows:
    """Give rank r the first rank's rows from `bounds[r]` up to `bounds[r + 1]`."""
    n_rows = [stop - start for start, stop in pairwise(bounds)]
    if not isinstance(rows, SparseRows):
        return world.scatter(rows, n_rows, label=LABEL)
    n_entries = np.diff(rows.indptr[list(bounds)]) if world.rank == 0 else None
    lengths = world.scatter(rows.lengths, n_rows, label=LABEL)
    indices = world.scatter(rows.indices, n_entries, label=LABEL)
    data = world.scatter(rows.data, n_entries, label=LABEL)
    return SparseRows(offsets_of(lengths), indices, data, rows.n_columns)


def with_attribute_of(rows: Rows, donors: Rows, attribute: int | None) -> Rows:
    """Return rows in each of which one attribute is that of its donor. For None, they are the rows themselves."""
    if attribute is None:
        return rows
    if not isinstance(rows, SparseRows):
        assert not isinstance(donors, SparseRows)
        changed = rows.copy()
        changed[:, attribute] = donors[:, attribute]
        return changed

    assert isinstance(donors, SparseRows)
    is_own = rows.indices != attribute
    is_given = donors.indices == attribute
    entry_rows = np.concatenate([rows.entry_rows()[is_own], donors.entry_rows()[is_given]])
    indices = np.concatenate([rows.indices[is_own], donors.indices[is_given]])
    data = np.concatenate([rows.data[is_own], donors.data[is_given]])
    order = (entry_rows * rows.n_columns + indices).argsort(kind="stable")
    indptr = offsets_of(np.bincount(entry_rows, minlength=len(rows)))
    return SparseRows(indptr, indices[order], data[order], rows.n_columns)


def as_table(parts: Sequence[Rows], like: Table) -> Table:
    """Return the rows of all parts, which are of one kind, as a whole table that has another's attributes."""
    sparse_parts = [part for part in parts if isinstance(part, SparseRows)]
    if sparse_parts:
        values = sparse_values(SparseRows.joined(sparse_parts))
    else:
        by_attribute = np.hstack([part.T for part in parts if not isinstance(part, SparseRows)])
        values = list(map(_as_column, np.ascontiguousarray(by_attribute)))
    bounds = [0, sum(map(len, parts))]
    own = replace(like, columns=like.attributes, has_target=False, weights=None, held_out=None)
    return replace(own, values=values, bounds=bounds, is_whole=True)


def _as_column(values: Array) -> ColumnValues:
    column = ColumnValues()
    column.add(0, values)
    return column
