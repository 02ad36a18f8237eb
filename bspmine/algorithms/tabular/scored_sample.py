"""Draw a sample of the rows that a model was scored on, which every rank holds whole, and shuffle its attributes.

The sample depends on the seed and on the table, but not on the ranks.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np

from bspmine.backend.arrays import Array
from bspmine.data.tables.sparse import sparse_values
from bspmine.data.tables.sparse_rows import SparseRows, offsets_of
from bspmine.data.tables.table import CHUNK_ROWS, ColumnValues, Table
from bspmine.runtime import World
from bspmine.runtime.randomness import random_stream

Targets = Callable[[int, int], Array]
"""A function that returns the target of each row of a range as float64, with NaN for a row that is not scored."""

MOST_VALUES = 2**19
"""A sample has about so many values at most, whatever rows are asked for. Of sparse rows, only the entries count."""
_LABEL = "importance rows"


@dataclass(frozen=True, eq=False)
class ScoredSample:
    """Some rows of a `table`: their `targets`, and their `values`, which are sparse or of shape (attributes, rows)."""

    table: Table
    targets: Array
    values: Array | SparseRows

    @property
    def rows(self) -> int:
        return len(self.targets)

    def shuffled(self, attributes: Sequence[int | None], orders: Array) -> Table:
        """Return a table of copies of the sample: for each of the `attributes`, one for each of the `orders`.

        `orders` has the shape (repeats, rows). In a copy, row i has that attribute from row `order[i]`, and the others
        as they were. For None, nothing is shuffled.
        """
        copies = [(attribute, order) for attribute in attributes for order in orders]
        n_rows = len(copies) * self.rows
        if isinstance(self.values, SparseRows):
            columns = sparse_values(SparseRows.joined([_shuffled_rows(self.values, *copy) for copy in copies]))
        else:
            values = np.tile(self.values, len(copies))
            for number, (attribute, order) in enumerate(copies):
                if attribute is not None:
                    values[attribute, number * self.rows :][: self.rows] = self.values[attribute, order]
            columns = list(map(_as_column, values))
        return replace(
            self.table,
            columns=self.table.attributes,
            values=columns,
            bounds=[0, n_rows],
            has_target=False,
            is_whole=True,
            weights=None,
            held_out=None,
        )


def _as_column(values: Array) -> ColumnValues:
    column = ColumnValues()
    column.add(0, values)
    return column


def _shuffled_rows(rows: SparseRows, attribute: int | None, order: Array) -> SparseRows:
    """Return sparse rows in which the entries of one attribute have moved to other rows."""
    entry_rows = rows.entry_rows()
    is_moved = rows.indices == attribute
    entry_rows[is_moved] = order.argsort()[entry_rows[is_moved]]
    entries = (entry_rows * rows.n_columns + rows.indices).argsort(kind="stable")
    indptr = offsets_of(np.bincount(entry_rows, minlength=len(rows)))
    return SparseRows(indptr, rows.indices[entries], rows.data[entries], rows.n_columns)


def draw_sample(world: World, table: Table, targets_of: Targets, most_rows: int, seed: int) -> ScoredSample:
    """Return up to so many of the rows that have a target, drawn evenly. All ranks call this together."""
    start, stop = table.local_range(world.rank)
    ranges = [(first, min(first + CHUNK_ROWS, stop)) for first in range(start, stop, CHUNK_ROWS)]
    counts = [int(np.count_nonzero(~np.isnan(targets_of(*rows)))) for rows in ranges]
    local_values = (stop - start) * len(table.attributes)
    if table.sparse is not None:
        local_values = table.sparse.between(start, stop).n_entries
    n_scored, n_values = world.allreduce([sum(counts), local_values], label=_LABEL).tolist()
    n_before = world.prefix_sum(sum(counts), label=_LABEL).item()

    # A scored row's *place* is the number of scored rows before it in the whole table.
    n_rows = min(n_scored, most_rows, max(2, MOST_VALUES * table.rows // max(1, n_values)))
    places = np.sort(random_stream(seed, "importance rows").choice(n_scored, n_rows, replace=False))
    rows_by_range = []
    targets = [np.empty(0)]
    for (first, end), count in zip(ranges, counts, strict=True):
        low, high = places.searchsorted([n_before, n_before + count])
        if low < high:
            of_range = targets_of(first, end)
            drawn = np.flatnonzero(~np.isnan(of_range))[places[low:high] - n_before]
            rows_by_range.append(first + drawn)
            targets.append(of_range[drawn])
        n_before += count

    all_targets = world.allgather(np.concatenate(targets), label=_LABEL)
    if table.sparse is None:
        return ScoredSample(table, all_targets, _gather_dense(world, table, rows_by_range))
    return ScoredSample(table, all_targets, _gather_sparse(world, table.sparse, rows_by_range))


def _gather_dense(world: World, table: Table, rows_by_range: list[Array]) -> Array:
    """Return all ranks' drawn rows with the shape (attributes, rows). Each array has the rising rows of one range."""
    columns = table.values[: len(table.attributes)]
    parts = [np.empty((0, len(columns)))]
    for rows in rows_by_range:
        first = int(rows[0])
        end = int(rows[-1]) + 1
        offsets = rows - first
        parts.append(np.column_stack([column.between(first, end)[offsets] for column in columns]))
    return np.ascontiguousarray(world.allgather(np.concatenate(parts), label=_LABEL).T)


def _gather_sparse(world: World, sparse: SparseRows, rows_by_range: list[Array]) -> SparseRows:
    local = sparse.take(np.concatenate([np.empty(0, np.int64), *rows_by_range]))
    lengths = world.allgather(local.lengths, label=_LABEL)
    indices = world.allgather(local.indices, label=_LABEL)
    data = world.allgather(local.data, label=_LABEL)
    return SparseRows(offsets_of(lengths), indices, data, sparse.n_columns)
