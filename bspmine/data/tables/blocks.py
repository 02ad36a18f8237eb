"""Store a rank's rows in *blocks*, each of which holds all columns of some rows.

A block has one array for its columns of numbers, one for the codes of its columns of categories, and one for its
times, which are float64 even beside float32. So the bookkeeping grows with the blocks alone, and not with columns ×
chunks. A column is known by its index in the table.
"""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from bspmine.backend.arrays import Array, Int32s
from bspmine.data.scratch import SpilledArray
from bspmine.data.tables.table import ColumnValues, ValueStore
from bspmine.runtime.memory_budget import MemoryBudget

MAX_RESERVED_CELLS = 2**27
"""The most cells that are set aside on the evidence of the first rows, which may be much shorter than the rest."""
BLOCK_DIVISOR = 16
"""Under a budget, the block that is being filled may take the budget divided by this, up to `MAX_BLOCK_BYTES`."""
MAX_BLOCK_BYTES = 2**25
_GROWTH_DIVISOR = 4
"""A new block holds at least the rows so far divided by this, so there are few blocks even if the estimate was low."""
_CELL_BYTES = 8


class BlockLayout(NamedTuple):
    """The slot of each column among a block's columns of `numbers`, of `codes` or of `times`."""

    numbers: dict[int, int]
    codes: dict[int, int]
    times: dict[int, int]

    @classmethod
    def of(cls, numbers: Sequence[int], codes: Sequence[int], times: Sequence[int]) -> "BlockLayout":
        """Give the columns with these indices their slots, in order."""
        return cls(*({index: slot for slot, index in enumerate(indices)} for indices in (numbers, codes, times)))


class NumberBatch(NamedTuple):
    """So many rows of the `columns` of numbers, in the order of their slots. `columns` may be one 2-D array.

    If the batch `is_handed_over`, its reader has no more use for the arrays, so they need not be copied.
    """

    columns: Sequence[Array] | Array
    n_rows: int
    is_handed_over: bool = False


class RowBlock(NamedTuple):
    """So many `rows` of each column. In the flat `numbers`, `codes` and `times`, one begins every `stride` values."""

    layout: BlockLayout
    rows: int
    stride: int
    numbers: Array | SpilledArray
    codes: Array | SpilledArray
    times: Array | SpilledArray

    def column(self, index: int) -> Array | SpilledArray:
        """Return a view of one column's values."""
        if index in self.layout.numbers:
            values = self.numbers
            start = self.layout.numbers[index] * self.stride
        elif index in self.layout.times:
            values = self.times
            start = self.layout.times[index] * self.stride
        else:
            values = self.codes
            start = self.layout.codes[index] * self.stride
        stop = start + self.rows
        return values.part(start, stop) if isinstance(values, SpilledArray) else values[start:stop]


class AdoptedBlock(NamedTuple):
    """So many `rows` of each column, in the arrays into which a reader has read them."""

    layout: BlockLayout
    rows: int
    numbers: Sequence[Array] | Array
    codes: Sequence[Int32s]
    times: Sequence[Array]

    def column(self, index: int) -> Array:
        """Return one column's values."""
        if index in self.layout.numbers:
            return self.numbers[self.layout.numbers[index]]
        if index in self.layout.times:
            return self.times[self.layout.times[index]]
        return self.codes[self.layout.codes[index]]


class _ColumnOfBlocks:
    """Stands for the list of one column's chunks, and cuts each from its block when it is asked for."""

    def __init__(self, blocks: list[RowBlock | AdoptedBlock], index: int) -> None:
        self._blocks = blocks
        self._index = index

    def __getitem__(self, number: int) -> Array | SpilledArray:
        return self._blocks[number].column(self._index)


class RowBlocks:
    """Copies chunks of rows into blocks. One block at a time is *open*, and is being filled.

    With no budget there are a few large blocks, since large pages are far cheaper to fill. Under a budget, each full
    block is handed to the `store`, which may put it in a scratch file.
    """

    def __init__(self, budget: MemoryBudget, store: ValueStore) -> None:
        self.rows = 0
        self._budget = budget
        self._store = store
        self._closed: list[RowBlock | AdoptedBlock] = []
        self._first_rows: list[int] = []
        self._open(BlockLayout({}, {}, {}), 0, np.dtype(np.float64))

    def add(
        self, layout: BlockLayout, batch: NumberBatch, codes: Sequence[Int32s], times: Sequence[Array], n_expected: int
    ) -> None:
        """Take a batch of rows with their `codes` and `times`. They are the first of about `n_expected` to come."""
        numbers, n_rows, is_handed_over = batch
        if is_handed_over and not self._budget.limit:
            self._close()
            self._closed.append(AdoptedBlock(layout, n_rows, numbers, codes, times))
            self._first_rows.append(self.rows)
            self.rows += n_rows
            return

        dtype = _float_type(numbers)
        fits = self._n_filled + n_rows <= self._capacity
        if not (fits and layout is self._layout and dtype == self._numbers.dtype):
            self._close()
            capacity = self._next_capacity(len(numbers) + len(codes) + len(times), n_expected)
            self._open(layout, max(n_rows, capacity), dtype)

        new_rows = slice(self._n_filled, self._n_filled + n_rows)
        _copy_columns(numbers, self._numbers[:, new_rows])
        _copy_columns(codes, self._codes[:, new_rows])
        _copy_columns(times, self._times[:, new_rows])
        self._n_filled += n_rows
        self.rows += n_rows

    def codes_of(self, index: int) -> Iterator[Array | SpilledArray]:
        """Yield the codes that a column has had so far, block by block."""
        for block in (*self._closed, self._open_block()):
            if block.rows and index in block.layout.codes:
                yield block.column(index)

    def numbers_of(self, index: int) -> Iterator[Array | SpilledArray]:
        """Yield the numbers that a column has had so far, block by block."""
        for block in (*self._closed, self._open_block()):
            if block.rows and index in block.layout.numbers:
                yield block.column(index)

    def finish(self, indices: Sequence[int], first_row: int) -> list[ColumnValues]:
        """Return the values of the columns with these indices, with their rows numbered from `first_row`."""
        self._close()
        first_rows = [first_row + first for first in self._first_rows]
        columns = []
        for index in indices:
            values = ColumnValues()
            values.first_rows = first_rows
            values.chunks = _ColumnOfBlocks(self._closed, index)  # type: ignore[assignment]
            columns.append(values)
        return columns

    @property
    def _capacity(self) -> int:
        """The rows that the open block has space for."""
        return self._codes.shape[1]

    def _next_capacity(self, n_columns: int, n_expected: int) -> int:
        n_columns = max(1, n_columns)
        by_growth = self.rows // _GROWTH_DIVISOR
        if self._budget.limit:
            block_bytes = min(self._budget.bytes // BLOCK_DIVISOR, MAX_BLOCK_BYTES)
            return min(block_bytes // (_CELL_BYTES * n_columns), max(by_growth, n_expected))
        return max(by_growth, min(n_expected, MAX_RESERVED_CELLS // n_columns))

    def _open(self, layout: BlockLayout, capacity: int, dtype: np.dtype) -> None:
        self._layout = layout
        self._numbers: Array = np.empty((len(layout.numbers), capacity), dtype)
        self._codes: Array = np.empty((len(layout.codes), capacity), np.int32)
        self._times: Array = np.empty((len(layout.times), capacity))
        self._n_filled = 0

    def _open_block(self) -> RowBlock:
        arrays = self._numbers.ravel(), self._codes.ravel(), self._times.ravel()
        return RowBlock(self._layout, self._n_filled, self._capacity, *arrays)

    def _close(self) -> None:
        """Hand the open block to the store, if it has any rows."""
        if not self._n_filled:
            return
        is_half_empty = 2 * self._n_filled < self._capacity
        if self._budget.limit or is_half_empty:
            self._numbers = np.ascontiguousarray(self._numbers[:, : self._n_filled])
            self._codes = np.ascontiguousarray(self._codes[:, : self._n_filled])
            self._times = np.ascontiguousarray(self._times[:, : self._n_filled])
        numbers = self._store.keep(self._numbers.ravel())
        codes = self._store.keep(self._codes.ravel())
        times = self._store.keep(self._times.ravel())
        self._closed.append(RowBlock(self._layout, self._n_filled, self._capacity, numbers, codes, times))
        self._first_rows.append(self.rows - self._n_filled)
        self._open(self._layout, 0, self._numbers.dtype)


def _float_type(columns: Sequence[Array] | Array) -> np.dtype:
    """Return float32 if there are columns and all have that type, or else float64."""
    arrays = [columns] if isinstance(columns, np.ndarray) else columns
    is_float32 = len(columns) > 0 and all(array.dtype == np.float32 for array in arrays)
    return np.dtype(np.float32 if is_float32 else np.float64)


def _copy_columns(columns: Sequence[Array] | Array, out: Array) -> None:
    if isinstance(columns, np.ndarray):
        out[:] = columns
        return
    for space, column in zip(out, columns, strict=True):
        space[:] = column
