"""Read a rank's rows of a store, straight into the arrays that the table will hold.

With no memory limit, a span's rows are one *batch* as a rule. A batch is read in *pieces*, each of which is checked
while it is still in the processor's cache. A column's *position* is its place among all the store's columns.
"""

import dataclasses
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from itertools import groupby, pairwise
from typing import NamedTuple

import numpy as np

from bspmine.backend.arrays import Array
from bspmine.data.scratch import Scratch
from bspmine.data.stores.arrays import ReadInto, Store, StoredArray
from bspmine.data.stores.fields import StoredField, StoreFile
from bspmine.data.stores.numbers import check_in_place, convert_numbers
from bspmine.data.stores.staging import StagedArray, check_chunks_fit, needs_staging
from bspmine.runtime.memory_budget import MemoryBudget
from bspmine.runtime.world import World

PIECE_BYTES = 2**21
BATCH_DIVISOR = 16
"""Under a limit, a batch may take the budget divided by this, up to `MAX_BATCH_BYTES`."""
MAX_BATCH_BYTES = 2**25
MAX_MIXED_ROWS = 2**20
"""With no limit, a batch has about so many rows at most if it has other columns than numbers."""
_FLOAT_BYTES = 8
_TASK_BYTES = 2**24
_LEAST_WANTED = 0.75
"""If so much of a matrix is wanted, the other columns are held too, since that spares a copy."""


@dataclass
class Batch:
    """Some `rows` of a store's columns, by their positions.

    `numbers` are floats already, of which some are infinite only if the batch `may_have_infinity`. `others` are still
    as they are stored, each with its field.
    """

    rows: range
    numbers: dict[int, Array] = dataclasses.field(default_factory=dict)
    others: dict[int, tuple[StoredField, Array]] = dataclasses.field(default_factory=dict)
    may_have_infinity: bool = False


class _Wanted(NamedTuple):
    """The columns of a field that are read as `numbers`, and the `others`. Both count from the field's first."""

    field: StoredField
    numbers: Sequence[int]
    others: Sequence[int]

    @property
    def is_direct(self) -> bool:
        """Whether the stored rows can serve as the table's own."""
        decoding = self.field.decoding
        is_as_held = self.field.array.dtype == decoding.float_type and decoding.packing is None
        return is_as_held and len(self.numbers) >= _LEAST_WANTED * self.field.width


class BatchReader:
    """Reads some `rows` of an open store in batches, in order. `positions` are all the columns that may be wanted."""

    def __init__(self, world: World, store: Store, file: StoreFile, rows: range, positions: Collection[int]) -> None:
        budget = world.budget
        self._world = world
        self._store = store
        self._fields = fields_with(file, positions)
        arrays = _arrays_of(self._fields)
        check_chunks_fit(file.path, arrays, budget)
        batch_rows = _batch_rows(self._fields, budget) or file.n_rows
        self.batches = list(_cut(rows, batch_rows))

        long_arrays = [array for array in arrays if needs_staging(array, batch_rows, len(rows), budget)]
        self._staged: dict[str, StagedArray] = {}
        if long_arrays:
            scratch = Scratch(budget.scratch)
            self._staged = {array.path: StagedArray(store, array, rows, scratch) for array in long_arrays}

    def read(self, rows: range, numbers: Collection[int], others: Collection[int]) -> Batch:
        """Return one of the `batches`, with the columns at these positions."""
        batch = Batch(rows)
        wanted_fields = [_Wanted(field, _among(field, numbers), _among(field, others)) for field in self._fields]
        spaces = _allocate([each.field for each in wanted_fields if each.is_direct], len(rows))
        for path, of_array in groupby(wanted_fields, key=lambda each: each.field.array.path):
            wanted = list(of_array)
            array = wanted[0].field.array
            read_into = self._staged[path].read_into if path in self._staged else self._store.reader(array)
            if wanted[0].is_direct:
                _read_directly(self._world, read_into, wanted[0], spaces[wanted[0].field.first], batch)
            else:
                _read_converting(read_into, wanted, batch)
        return batch


def fields_with(file: StoreFile, positions: Collection[int]) -> list[StoredField]:
    """Return the fields that have any of these columns."""
    return [field for field in file.fields if any(position in positions for position in field.positions)]


def _arrays_of(fields: Sequence[StoredField]) -> list[StoredArray]:
    return list({field.array.path: field.array for field in fields}.values())


def _among(field: StoredField, positions: Collection[int]) -> list[int]:
    return [position - field.first for position in field.positions if position in positions]


def _batch_rows(fields: Sequence[StoredField], budget: MemoryBudget) -> int | None:
    """Return the rows of a batch, which are whole chunks if it can hold one, or None if they have no bound."""
    arrays = _arrays_of(fields)
    chunk_rows = max((array.chunk_rows for array in arrays), default=1)
    if budget.limit:
        row_bytes = sum(array.row_bytes for array in arrays) + _FLOAT_BYTES * sum(field.width for field in fields)
        n_rows = max(1, min(budget.bytes // BATCH_DIVISOR, MAX_BATCH_BYTES) // max(1, row_bytes))
        return n_rows if n_rows < chunk_rows else _whole_chunks(n_rows, chunk_rows)
    if all(field.decoding.meaning == "number" for field in fields):
        return None
    return _whole_chunks(MAX_MIXED_ROWS, chunk_rows)


def _whole_chunks(n_rows: int, chunk_rows: int) -> int:
    return max(1, n_rows // chunk_rows) * chunk_rows


def _cut(rows: range, step: int) -> Iterator[range]:
    """Cut rows at the multiples of a step."""
    inner_edges = range(rows.start - rows.start % step + step, rows.stop, step)
    return (range(start, stop) for start, stop in pairwise([rows.start, *inner_edges, rows.stop]) if start < stop)


def _piece_rows(array: StoredArray) -> int:
    return _whole_chunks(PIECE_BYTES // max(1, array.row_bytes), array.chunk_rows)


def _allocate(fields: Sequence[StoredField], n_rows: int) -> dict[int, Array]:
    """Return the space for so many rows of each field's array, by the field's first position.

    Single columns lie in one allocation, since its large pages are far cheaper to fill than many small ones.
    """
    spaces: dict[int, Array] = {}
    for float_type in np.float32, np.float64:
        of_type = [field for field in fields if field.decoding.float_type is float_type]
        columns = [field.first for field in of_type if not field.array.row_shape]
        spaces.update(zip(columns, np.empty((len(columns), n_rows), float_type), strict=True))
        for field in of_type:
            if field.array.row_shape:
                spaces[field.first] = np.empty((n_rows, *field.array.row_shape), float_type)
    return spaces


def _read_directly(world: World, read_into: ReadInto, wanted: _Wanted, stored: Array, batch: Batch) -> None:
    """Read a batch's rows of an array of floats into `stored`, and add views of the wanted columns to the batch."""
    rows = batch.rows
    field = wanted.field
    array = field.array
    check = check_in_place(field.decoding)

    def read(piece: range) -> None:
        out = stored[piece.start - rows.start : piece.stop - rows.start]
        if read_into(array.corner(piece.start), out, check):
            batch.may_have_infinity = True

    if array.chunks:
        for piece in _cut(rows, _piece_rows(array)):
            read(piece)
    elif stored.nbytes < 2 * _TASK_BYTES or world.threads == 1:
        read(rows)  # Its reader cuts it into pieces, and is quicker at that.
    else:
        # Such an array comes as fast as memory is filled, so that the check shows. A spare core makes up for it.
        tasks = list(_cut(rows, max(1, _TASK_BYTES // array.row_bytes)))
        with world.using_threads(2):
            world.parallel_for(lambda number: read(tasks[number]), len(tasks))

    columns = field.columns_in(stored).T
    batch.numbers.update((field.first + column, columns[column]) for column in wanted.numbers)
    batch.others.update((field.first + column, (field, columns[column])) for column in wanted.others)


def _read_converting(read_into: ReadInto, wanted: list[_Wanted], batch: Batch) -> None:
    """Add the wanted columns of one array's fields to the batch, through a buffer that holds one piece."""
    rows = batch.rows
    array = wanted[0].field.array
    buffer = np.empty((min(_piece_rows(array), len(rows)), *array.row_shape), array.dtype)
    matrices = [np.empty((len(rows), len(each.numbers)), each.field.decoding.float_type) for each in wanted]
    others = [np.empty((len(each.others), len(rows)), each.field.columns_in(buffer).dtype) for each in wanted]

    for piece in _cut(rows, _piece_rows(array)):
        own = slice(piece.start - rows.start, piece.stop - rows.start)
        stored = buffer[: len(piece)]
        read_into(array.corner(piece.start), stored)
        for each, matrix, other in zip(wanted, matrices, others, strict=True):
            if each.others:
                other[:, own] = each.field.columns_in(stored)[:, each.others].T
            if each.numbers:
                columns = _number_columns(each, stored)
                batch.may_have_infinity |= convert_numbers(each.field.decoding, columns, matrix[own])

    for each, matrix, other in zip(wanted, matrices, others, strict=True):
        first = each.field.first
        batch.numbers.update((first + column, values) for column, values in zip(each.numbers, matrix.T, strict=True))
        for column, values in zip(each.others, other, strict=True):
            batch.others[first + column] = each.field, values


def _number_columns(wanted: _Wanted, stored: Array) -> Array:
    columns = wanted.field.columns_in(stored)
    return columns if len(wanted.numbers) == wanted.field.width else columns.take(wanted.numbers, axis=1)
