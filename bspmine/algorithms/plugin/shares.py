"""A rank's rows as the plain arrays that a plug-in's functions get."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import NoReturn, Self

import numpy as np

from bspmine.backend.arrays import Array
from bspmine.data.baskets.blocks import Baskets, size_of
from bspmine.data.tables.source import Schema
from bspmine.data.tables.table import Table
from bspmine.errors import InputError
from bspmine.runtime.memory_budget import MemoryBudget
from costmodel.words import size


@dataclass(frozen=True)
class TableShare:
    """Some of a table's `rows`, from the row `first` on.

    `x` has shape (rows here, columns) and `y` has shape (rows here,). Both are float64, with NaN for a missing value. A
    category's value is its index in `categories[column]`.
    """

    rows: int
    first: int
    x: Array
    y: Array | None
    columns: list[str]
    categories: dict[str, list[str]]

    def __len__(self) -> int:
        return len(self.x)

    def blocks(self) -> Iterator[Self]:
        """Yield the rows in blocks that fit in memory. These are in memory already, so they are one block."""
        yield self

    def between(self, start: int, stop: int) -> Self:
        """Return some of the rows here."""
        y = None if self.y is None else self.y[start:stop]
        return replace(self, first=self.first + start, x=self.x[start:stop], y=y)

    def copy(self) -> Self:
        """Return the same rows in arrays of their own."""
        return replace(self, x=self.x.copy(), y=None if self.y is None else self.y.copy())


@dataclass(frozen=True)
class BasketShare:
    """Some of all `rows` baskets, from the basket `first` on.

    Basket i holds `items[offsets[i]:offsets[i + 1]]`, which are indices of `names`.
    """

    rows: int
    first: int
    offsets: Array
    items: Array
    names: list[str]

    def __len__(self) -> int:
        return len(self.offsets) - 1

    def blocks(self) -> Iterator[Self]:
        """Yield the baskets in blocks that fit in memory. These are in memory already, so they are one block."""
        yield self

    def between(self, start: int, stop: int) -> Self:
        """Return some of the baskets here."""
        offsets = self.offsets[start : stop + 1]
        items = self.items[offsets[0] : offsets[-1]]
        return replace(self, first=self.first + start, offsets=offsets - offsets[0], items=items)

    def copy(self) -> Self:
        """Return the same baskets in arrays of their own."""
        return replace(self, offsets=self.offsets.copy(), items=self.items.copy())


class ArraysTooLargeError(InputError):
    """A program asked for a rank's rows as whole arrays, which do not fit."""


def why_no_arrays(n_bytes: int, budget: MemoryBudget) -> str:
    """Return the message for a program that asks for arrays of so many bytes."""
    return (
        f"a rank's rows take {size(n_bytes)} as arrays, which is too much for {budget}; "
        "loop over share.blocks() in the algorithm, or give more ranks or memory"
    )


class _StreamedShare:
    """A share that is too large for the memory budget. Its arrays exist only block by block."""

    def __init__(self, n_bytes: int, budget: MemoryBudget) -> None:
        self._n_bytes = n_bytes
        self._budget = budget

    def _refuse(self) -> NoReturn:
        raise ArraysTooLargeError(why_no_arrays(self._n_bytes, self._budget))


class StreamedTableShare(_StreamedShare):
    """A rank's rows of a table, which stay on the disk."""

    x = y = property(_StreamedShare._refuse)

    def __init__(self, table: Table, rank: int, n_bytes: int, budget: MemoryBudget) -> None:
        super().__init__(n_bytes, budget)
        self._table = table
        self._rank = rank
        self.rows = table.rows
        self.first, _ = table.local_range(rank)
        self.columns = [column.name for column in table.attributes]
        self.categories = _categories(table)

    def blocks(self) -> Iterator[TableShare]:
        """Yield the rows in order, in blocks of a few MiB."""
        return table_blocks(self._table, self._rank)


class StreamedBasketShare(_StreamedShare):
    """A rank's baskets, which stay on the disk."""

    offsets = items = property(_StreamedShare._refuse)

    def __init__(self, baskets: Baskets, n_bytes: int, budget: MemoryBudget) -> None:
        super().__init__(n_bytes, budget)
        self._baskets = baskets
        self.rows = baskets.rows
        self.first = baskets.blocks[0].first_row
        self.names = baskets.names

    def blocks(self) -> Iterator[BasketShare]:
        """Yield the baskets in order, in blocks of a few MiB."""
        return basket_blocks(self._baskets)


Share = TableShare | BasketShare | StreamedTableShare | StreamedBasketShare


def share_of(data: Table | Baskets, rank: int, budget: MemoryBudget) -> Share:
    """Return a rank's rows: in memory if the budget allows that, and else as a stream of blocks."""
    n_bytes = array_bytes(data, rank)
    is_too_large_expanded = isinstance(data, Table) and data.sparse is not None and n_bytes > budget.bytes
    if arrays_fit(n_bytes, budget) and not is_too_large_expanded:
        return in_memory(data, rank)
    if isinstance(data, Table):
        return StreamedTableShare(data, rank, n_bytes, budget)
    return StreamedBasketShare(data, n_bytes, budget)


def array_bytes(data: Table | Baskets, rank: int) -> int:
    """Return the bytes of a rank's rows as arrays."""
    if isinstance(data, Table):
        start, stop = data.local_range(rank)
        return 8 * (stop - start) * len(data.columns)
    n_baskets, n_items = size_of(data.blocks)
    return 8 * n_baskets + 4 * n_items


def arrays_fit(n_bytes: int, budget: MemoryBudget) -> bool:
    """Under --memory, the arrays may fill half the budget. The reader's blocks and the algorithm have the rest."""
    if not budget.limit:
        return True
    return n_bytes <= (budget.bytes if budget.is_implied else budget.bytes // 2)


def in_memory(data: Table | Baskets, rank: int) -> TableShare | BasketShare:
    """Return all of a rank's rows as arrays."""
    if isinstance(data, Table):
        return _table_rows(data, *data.local_range(rank))
    n_baskets, n_items = size_of(data.blocks)
    offsets = np.zeros(n_baskets + 1, np.int64)
    items = np.empty(n_items, np.int32)
    row = 0
    for block in data.loaded():
        filled = offsets[row]
        items[filled : filled + block.entries] = block.items
        offsets[row : row + block.rows + 1] = filled + block.offsets
        row += block.rows
    first = data.blocks[0].first_row if data.blocks else 0
    return BasketShare(data.rows, first, offsets, items, list(map(str, data.names)))


def table_blocks(table: Table, rank: int) -> Iterator[TableShare]:
    """Yield a rank's rows of a table in blocks of a few MiB."""
    for first, values in table.chunks(*table.local_range(rank), range(len(table.columns))):
        x = np.ascontiguousarray(values[: len(table.attributes)].T)
        yield _table_share(table, first, x, values[-1] if table.has_target else None)


def basket_blocks(baskets: Baskets) -> Iterator[BasketShare]:
    """Yield a rank's baskets in blocks of a few MiB."""
    names = list(map(str, baskets.names))
    for block in baskets.loaded():
        yield BasketShare(baskets.rows, block.first_row, block.offsets.astype(np.int64), block.items, names)


def _table_rows(table: Table, start: int, stop: int) -> TableShare:
    x = np.empty((stop - start, len(table.attributes)))
    for first, values in table.chunks(start, stop, range(x.shape[1])):
        x[first - start : first - start + values.shape[1]] = values.T
    y = table.values[-1].between(start, stop).astype(np.float64) if table.has_target else None
    return _table_share(table, start, x, y)


def _table_share(table: Table, first: int, x: Array, y: Array | None) -> TableShare:
    return TableShare(table.rows, first, x, y, [column.name for column in table.attributes], _categories(table))


def _categories(table: Table) -> dict[str, list[str]]:
    return {column.name: column.categories for column in table.columns if column.categories is not None}


def schema_of(data: Table | Baskets) -> Schema | None:
    """Return the columns by which new data must be read. Baskets have none."""
    return Schema(data.columns, data.names, data.has_target) if isinstance(data, Table) else None
