"""A table as the algorithms see it: named columns of floats, whose rows are spread over the ranks.

A rank's *shard* is its range of the rows. A category is held as its position among the column's categories, and a
missing value as NaN. Under a memory budget, some chunks of a column lie in a scratch file until they are asked for.
"""

import math
from bisect import bisect_right
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from bspmine.backend.arrays import Array
from bspmine.data.names import some_of
from bspmine.data.scratch import Scratch, SpilledArray, read_scratch
from bspmine.data.tables.holdout.rule import HeldOutRows
from bspmine.data.tables.sparse_rows import SparseRows
from bspmine.runtime.memory_budget import MemoryBudget
from costmodel.files import STORED_IF_SET
from costmodel.words import plural

MAX_ROWS = 2**31 - 2
"""The most rows of a table. Their numbers fit in an int32."""
CHUNK_ROWS = 2**16
"""The rows that are worked on at a time, of a table that has up to `_NARROW_WIDTH` columns."""
VALUES_BUDGET_DIVISOR = 8
"""Under a budget, the values in memory may take the budget divided by this."""
_NARROW_WIDTH = 8
"""A table with more columns than this gets fewer rows in a chunk, in proportion."""
_MIN_CHUNK_ROWS = 64
"""The fewest rows of a chunk, since each column has a fixed cost. It gives way to `_MAX_CHUNK_VALUES`."""
_MAX_CHUNK_VALUES = 2**20
_FLOAT_BYTES = 8


@dataclass
class Column:
    """A column of numbers, or else of `categories`. Its `position` is its place in the source, from 0.

    Attributes
    ----------
    time
        If the numbers are times, their kind: "date", "timestamp", "time" or "duration". `times` gives their units.
    date_format
        How the times were spelled, if they were text that is not ISO 8601.
    missing
        The words that stood for a missing value, if the user named them.
    """

    name: str
    position: int
    categories: list[str] | None = None
    time: str | None = field(default=None, metadata=STORED_IF_SET)
    date_format: str | None = field(default=None, metadata=STORED_IF_SET)
    missing: list[str] | None = field(default=None, metadata=STORED_IF_SET)


class ColumnValues:
    """The values of one column, in chunks of consecutive rows.

    Attributes
    ----------
    first_rows
        The number of each chunk's first row among all ranks' rows, in rising order.
    chunks
        Each chunk's values, in memory or as a `SpilledArray`, which is a place in a scratch file.
    recoding
        If the chunks hold a rank's own codes for categories, the value that each code stands for.
    matrix
        The 2-D array whose column this is, if the table is a view of one.
    sparse, index
        The sparse rows whose column this is, if there are any, and its index among their columns.
    """

    recoding: Array | None = None
    matrix: Array | None = None
    sparse: SparseRows | None = None
    index = 0

    def __init__(self) -> None:
        self.first_rows: list[int] = []
        self.chunks: list[Array | SpilledArray] = []

    def add(self, first_row: int, chunk: Array | SpilledArray) -> None:
        """Add the values of the rows from `first_row` on. Chunks may come in any order."""
        place = bisect_right(self.first_rows, first_row)
        self.first_rows.insert(place, first_row)
        self.chunks.insert(place, chunk)

    def between(self, start: int, stop: int) -> Array:
        """Return the rows from `start` up to `stop` as float64, or as float32 where that is how they are held.

        The result may be a view of the table, so it must not be written to.
        """
        first_chunk = max(0, bisect_right(self.first_rows, start) - 1)
        stop_chunk = bisect_right(self.first_rows, stop - 1)
        parts = [self._part(number, start, stop) for number in range(first_chunk, stop_chunk)]
        if not parts:
            return np.empty(0)
        values = parts[0] if len(parts) == 1 else np.concatenate(parts)
        if self.recoding is None or not len(values):
            return values
        return self.recoding[values]

    def _part(self, number: int, start: int, stop: int) -> Array:
        """Return those of the rows from `start` up to `stop` that the chunk with this number has."""
        chunk = self.chunks[number]
        begin = max(0, start - self.first_rows[number])
        end = stop - self.first_rows[number]
        if isinstance(chunk, SpilledArray):
            return read_scratch(chunk.part(begin, end))
        return chunk[begin:end]


class ValueStore:
    """A store that keeps arrays in memory while the budget allows, and puts the rest in one scratch file."""

    def __init__(self, budget: MemoryBudget | None = None) -> None:
        self._free_bytes = budget.bytes // VALUES_BUDGET_DIVISOR if budget and budget.limit else math.inf
        self._folder = budget.scratch if budget else None
        self._scratch: Scratch | None = None

    def keep(self, values: Array) -> Array | SpilledArray:
        """Return the array itself, or its copy in the scratch file."""
        self._free_bytes -= values.nbytes
        if self._free_bytes >= 0 or not values.nbytes:
            return values
        return self._scratch_file().store(np.ascontiguousarray(values))

    def reserve(self, length: int) -> Array | SpilledArray:
        """Return space for so many float64 values, in memory or in the scratch file, to be filled in parts."""
        self._free_bytes -= _FLOAT_BYTES * length
        if self._free_bytes >= 0:
            return np.empty(length)
        return self._scratch_file().reserve(length, np.float64)

    def _scratch_file(self) -> Scratch:
        if self._scratch is None:
            self._scratch = Scratch(self._folder)
        return self._scratch


class TableChunk(NamedTuple):
    """Some rows, from `first_row` on. `values` is float64, of shape (columns, rows)."""

    first_row: int
    values: Array


@dataclass(repr=False)
class Table:
    """A table of numbers and categories. `bspmine.read_table` returns one.

    Attributes
    ----------
    columns, values
        Each column, and its values on this rank. If the table `has_target`, that is the last column.
    bounds
        Rank r's shard is the rows from `bounds[r]` up to `bounds[r + 1]`.
    names
        The names of all columns in the source, whether they are used or not.
    is_whole
        Whether every rank holds the other ranks' shards too.
    description
        How the source was read, in words.
    weights
        If the rows are weighted, the weight of each row of this rank's shard, or of all rows if the table `is_whole`.
    kept
        This rank's cells of the columns that are copied to the output, by name.
    speeds
        The ranks' relative speeds, if they differ.
    decimals
        The position and the decimal sign of each column whose numbers were written with commas.
    is_float32
        Whether the attributes are the columns of a float32 array.
    held_out
        The rows that are kept out of training, if a column decides that.
    """

    columns: list[Column]
    values: list[ColumnValues]
    bounds: list[int]
    has_target: bool
    names: list[str]
    is_whole: bool = False
    description: str = ""
    weights: Array | None = None
    kept: dict[str, Iterable[str]] = field(default_factory=dict)
    speeds: Sequence[float] | None = None
    decimals: tuple[tuple[int, str], ...] = ()
    is_float32: bool = False
    held_out: HeldOutRows | None = None

    @property
    def rows(self) -> int:
        """The number of rows on all ranks."""
        return self.bounds[-1]

    @property
    def attributes(self) -> list[Column]:
        """The columns without the target."""
        return self.columns[:-1] if self.has_target else self.columns[:]

    @property
    def matrix(self) -> Array | None:
        """All rows of the attributes, if they lie row by row in one array of floats."""
        matrix = self.values[0].matrix
        if matrix is None or matrix.shape[1] != len(self.attributes):
            return None
        return matrix if all(values.matrix is matrix for values in self.values[: matrix.shape[1]]) else None

    @cached_property
    def sparse(self) -> SparseRows | None:
        """The rows of the attributes that this rank holds, if they are all the columns of some sparse rows."""
        rows = self.values[0].sparse if self.values else None
        if rows is None or rows.n_columns != len(self.columns) - self.has_target:
            return None
        attribute_values = enumerate(self.values[: rows.n_columns])
        are_in_place = all(values.sparse is rows and values.index == index for index, values in attribute_values)
        return rows if are_in_place else None

    @property
    def row_bytes(self) -> float:
        """The bytes that a row takes in memory, on average, in a table that this rank holds whole."""
        if self.sparse is None:
            return sum(values.between(0, 1).itemsize for values in self.values)
        target_bytes = sum(values.between(0, 1).itemsize for values in self.values[self.sparse.n_columns :])
        return self.sparse.nbytes / self.rows + target_bytes

    def local_range(self, rank: int) -> tuple[int, int]:
        """Return the first row of a rank's shard, and the row after its last."""
        return self.bounds[rank], self.bounds[rank + 1]

    def first_held_row(self, rank: int) -> int:
        """Return the first row that a rank holds, with which its `weights` begin."""
        return 0 if self.is_whole else self.bounds[rank]

    def chunks(self, start: int, stop: int, columns: Sequence[int]) -> Iterator[TableChunk]:
        """Yield copies of the rows from `start` up to `stop`, of the columns with these indices."""
        width = max(_NARROW_WIDTH, len(columns))
        min_rows = min(_MIN_CHUNK_ROWS, max(1, _MAX_CHUNK_VALUES // width))
        chunk_rows = max(min_rows, CHUNK_ROWS * _NARROW_WIDTH // width)
        sparse, places, others = self._sparse_places(columns)
        for first in range(start, stop, chunk_rows):
            end = min(first + chunk_rows, stop)
            if sparse is None:
                values = np.empty((len(columns), end - first))
            else:
                values = sparse.between(first, end).dense_columns(places, len(columns))
            for place in others:
                values[place] = self.values[columns[place]].between(first, end)
            yield TableChunk(first, values)

    def _sparse_places(self, columns: Sequence[int]) -> tuple[SparseRows | None, Array, Sequence[int]]:
        """Return the sparse rows from which some of these columns can be expanded together, if there are any.

        With them come the place of each of their columns among `columns`, or −1, and the places of all other columns.
        """
        wanted = [self.values[column] for column in columns]
        rows = next((values.sparse for values in wanted if values.sparse is not None), None)
        if rows is None:
            return None, np.empty(0), range(len(columns))
        places = [-1] * rows.n_columns
        others = []
        for place, values in enumerate(wanted):
            if values.sparse is rows and places[values.index] < 0:
                places[values.index] = place
            else:
                others.append(place)
        return rows, np.array(places), others

    def __len__(self) -> int:
        return self.rows

    def __repr__(self) -> str:
        n_categorical = sum(column.categories is not None for column in self.attributes)
        n_numeric = len(self.attributes) - n_categorical
        phrases = [f"{plural(self.rows, 'row')} of {n_numeric:,} numeric and {n_categorical:,} categorical attributes"]
        with_times = [column.name for column in self.attributes if column.time]
        if with_times:
            phrases.append(f"times in {some_of(with_times)}")
        if self.has_target:
            phrases.append(f"target {self.columns[-1].name!r}")
        if self.description:
            phrases.append(self.description)
        if self.held_out:
            phrases.append(f"holding out {self.held_out.description}")
        return ", ".join(phrases)

    def to_arrow(self) -> Any:
        """Return a `pyarrow.Table` of floats, times and dictionaries, with the target last."""
        import pyarrow as pa

        from bspmine.data.tables.exporting import arrow_array

        arrays = []
        for column, values in zip(self.columns, self.values, strict=True):
            arrays.append(arrow_array(values.between(0, self.rows), column.categories, column.time))
        return pa.Table.from_arrays(arrays, [column.name for column in self.columns])

    def to_pandas(self) -> Any:
        """Return a pandas DataFrame of floats, times and categoricals, with the target last. Sparse columns stay so."""
        import pandas as pd

        from bspmine.data.tables.exporting import pandas_array

        series = []
        for column, values in zip(self.columns, self.values, strict=True):
            is_sparse = values.sparse is not None
            cells = pandas_array(values.between(0, self.rows), column.categories, column.time, is_sparse)
            series.append(pd.Series(cells, name=column.name))
        return pd.concat(series, axis=1)
