"""Baskets as a rank holds them.

Each item has an integer *code*, its index in a list of names that all ranks share. A *row* is a basket, and an *entry*
is one item in one row. A rank's rows are a list of *blocks*, each in compressed sparse row (CSR) form. Under a memory
budget, a block may be spilled to a scratch file.
"""

from collections.abc import Collection, Hashable, Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from bspmine.backend.arrays import Array, Int32s, writable
from bspmine.data.scratch import Scratch, SpilledArray, read_scratch
from bspmine.errors import InputError
from costmodel.words import plural

BLOCK_ITEMS = 2**17
"""About so many rows and entries make a block. That is small enough for a kernel's work space to stay in the cache."""
MAX_ROWS = 2**31 - 1
MOST_SLAB_ENTRIES = 2**24
SLAB_GROWTH = 4
"""A new slab has so many times the entries that have been kept so far."""


class BasketBlock(NamedTuple):
    """Rows in memory. Row r has the codes `items[offsets[r]:offsets[r + 1]]`, with none twice.

    In the whole data set, that row has the number `first_row + r`.
    """

    offsets: Int32s
    items: Int32s
    first_row: int = 0

    @property
    def rows(self) -> int:
        return len(self.offsets) - 1

    @property
    def entries(self) -> int:
        return len(self.items)

    def lengths(self) -> Int32s:
        """Return the number of items in each row."""
        return np.diff(self.offsets)

    def codes(self) -> Int32s:
        """Return the codes of all entries."""
        return self.items

    def load(self) -> "BasketBlock":
        """Return the block itself, which is in memory already."""
        return self

    def part(self, start: int, stop: int) -> "BasketBlock":
        """Return the rows `[start:stop]` of this block. Their items are not copied."""
        offsets = self.offsets[start : stop + 1]
        return BasketBlock(offsets - offsets[0], self.items[offsets[0] : offsets[-1]], self.first_row + start)

    def recoded(self, codes: Int32s) -> "BasketBlock":
        """Return a copy in which each item becomes `codes[item]`, without the items that become -1."""
        items = codes[self.items]
        kept = np.flatnonzero(items >= 0)
        offsets = np.searchsorted(kept, self.offsets).astype(np.int32)
        return BasketBlock(offsets, items[kept], self.first_row)


class SpilledBlock(NamedTuple):
    """A block in a scratch file. Its methods do as those of `BasketBlock` do, and read what they need."""

    offsets: SpilledArray
    items: SpilledArray
    first_row: int

    @classmethod
    def of(cls, block: BasketBlock, scratch: Scratch) -> "SpilledBlock":
        """Write a block to a scratch file."""
        return cls(scratch.store(block.offsets), scratch.store(block.items), block.first_row)

    @property
    def rows(self) -> int:
        return self.offsets.length - 1

    @property
    def entries(self) -> int:
        return self.items.length

    def lengths(self) -> Int32s:
        return np.diff(read_scratch(self.offsets))

    def codes(self) -> Int32s:
        return read_scratch(self.items)

    def load(self) -> BasketBlock:
        return BasketBlock(read_scratch(self.offsets), read_scratch(self.items), self.first_row)

    def recoded(self, codes: Int32s) -> "SpilledBlock":
        return SpilledBlock.of(self.load().recoded(codes), self.items.scratch)


AnyBlock = BasketBlock | SpilledBlock


@dataclass(repr=False)
class Baskets:
    """A rank's shard of a data set of baskets. It iterates over that shard's baskets, as lists of names.

    Attributes
    ----------
    blocks
        This rank's rows.
    names, rows
        The name of each code, and the number of baskets. Both are of the whole data set, and the same on all ranks.
    description
        How the data was read, in words.
    speeds
        The ranks' relative speeds, if they differ.
    ids
        The ids of this rank's baskets in order, if they come from a long table and were kept.
    has_blank_id
        Whether this rank read an id that may stand for a missing one, such as NA.
    has_id_across_partitions
        Whether one of this rank's baskets has lines in several partitions of a folder.
    least_count, n_left_out
        If not all names fitted in the budget, `n_left_out` items are missing, each in under `least_count` baskets.
    """

    blocks: Sequence[AnyBlock]
    names: list[Hashable]
    rows: int
    description: str = ""
    speeds: Sequence[float] | None = None
    ids: Iterable[str] | None = None
    has_blank_id: bool = False
    has_id_across_partitions: bool = False
    least_count: int = 1
    n_left_out: int = 0

    def __setstate__(self, state: dict[str, Any]) -> None:
        # joblib maps large arrays read-only when it unpickles them, and compiled code takes only writable ones.
        vars(self).update(state)
        self.blocks = [
            BasketBlock(writable(block.offsets), writable(block.items), block.first_row) for block in self.loaded()
        ]

    def __len__(self) -> int:
        return self.rows

    def __iter__(self) -> Iterator[list[Hashable]]:
        for block in self.loaded():
            items = [self.names[code] for code in block.items.tolist()]
            yield from (items[start:stop] for start, stop in pairwise(block.offsets.tolist()))

    def __repr__(self) -> str:
        sizes = f"{plural(self.rows, 'basket')} of {plural(len(self.names) + self.n_left_out, 'item')}"
        return f"{sizes}, {self.description}" if self.description else sizes

    def loaded(self) -> Iterator[BasketBlock]:
        """Yield the blocks in memory, reading each spilled one in its turn."""
        return (block.load() for block in self.blocks)

    def stretch(self, start: int, stop: int) -> "Baskets":
        """Return the shard that has only the rows `[start:stop]`, by their numbers in the whole data set."""
        blocks = []
        for block in self.blocks:
            start_in_block = max(start - block.first_row, 0)
            stop_in_block = min(stop - block.first_row, block.rows)
            if start_in_block < stop_in_block:
                blocks.append(_load_rows(block, start_in_block, stop_in_block))
        return replace(self, blocks=blocks)

    def without(self, unwanted: Collection[Hashable]) -> "Baskets":
        """Return the same rows without the items of these names. The other items get new codes."""
        if not unwanted:
            return self
        dropped = set(unwanted)
        is_kept = np.array([name not in dropped for name in self.names], bool)
        new_codes = np.where(is_kept, np.cumsum(is_kept) - 1, -1).astype(np.int32)
        names = [name for name in self.names if name not in dropped]
        return replace(self, blocks=[block.recoded(new_codes) for block in self.blocks], names=names)


class Slab:
    """Allocates int32 arrays as slices of large ones, which the system maps in huge pages.

    A writer that does not know its output's size in advance takes the most that it may need with `peek`, and then
    claims what it has filled with `keep`.
    """

    def __init__(self) -> None:
        self._free: Array = np.empty(0, np.int32)
        self._n_kept = 0

    def peek(self, entries: int) -> Int32s:
        """Return space for so many entries, which the next `peek` may hand out again."""
        if len(self._free) < entries:
            # Slabs grow with what has been kept, so that small data takes little memory.
            slab_entries = min(SLAB_GROWTH * self._n_kept, MOST_SLAB_ENTRIES)
            self._free = np.empty(max(entries, slab_entries), np.int32)
        return self._free[:entries]

    def keep(self, entries: int) -> Int32s:
        """Claim and return the first so many entries of what `peek` last returned."""
        kept = self._free[:entries]
        self._free = self._free[entries:]
        self._n_kept += entries
        return kept


def size_of(blocks: Sequence[AnyBlock]) -> tuple[int, int]:
    """Return the numbers of rows and of entries in some blocks."""
    return sum(block.rows for block in blocks), sum(block.entries for block in blocks)


def in_parts(blocks: Sequence[AnyBlock], parts: int) -> Iterator[list[BasketBlock]]:
    """Yield the rows in so many parts of about equal size. Each part is loaded only when it is asked for."""
    if parts == 1:
        yield [block.load() for block in blocks]
        return
    rows_before = np.cumsum([0, *(block.rows for block in blocks)])
    size_before = rows_before + np.cumsum([0, *(block.entries for block in blocks)])
    # Within one block, the rows count as equally long.
    part_size = size_before[-1] / parts
    part_starts = np.interp(np.arange(parts) * part_size, size_before, rows_before).round().astype(np.int64)
    for start, stop in pairwise([*part_starts.tolist(), int(rows_before[-1])]):
        first_block = int(np.searchsorted(rows_before, start, "right")) - 1
        stop_block = int(np.searchsorted(rows_before, stop)) if start < stop else first_block
        yield [
            _load_rows(blocks[index], max(start - int(rows_before[index]), 0), stop - int(rows_before[index]))
            for index in range(first_block, stop_block)
        ]


def _load_rows(block: AnyBlock, start: int, stop: int) -> BasketBlock:
    """Return the rows `[start:stop]` of a block, in memory."""
    if start == 0 and stop >= block.rows:
        return block.load()
    return block.load().part(start, stop)


def offsets_of(lengths: Array) -> Array:
    """Return, as int64, the start of each of some consecutive ranges of these lengths, and the end of the last."""
    return np.append(0, np.cumsum(lengths, dtype=np.int64))


def cut_into_blocks(offsets: Array, items: Array) -> list[BasketBlock]:
    """Cut any number of rows in CSR form into blocks of the usual size. Each block's `first_row` is 0.

    `items` may go on beyond the last row, as it does once repeats have been dropped.
    """
    n_rows = len(offsets) - 1
    size_before = offsets + np.arange(n_rows + 1)
    block_starts = np.searchsorted(size_before, np.arange(0, size_before[-1], BLOCK_ITEMS))
    blocks = []
    for start, stop in pairwise(sorted({*block_starts.tolist(), n_rows})):
        block_offsets = offsets[start : stop + 1] - offsets[start]
        block_items = items[offsets[start] : offsets[stop]]
        blocks.append(BasketBlock(block_offsets.astype(np.int32), block_items.astype(np.int32, copy=False)))
    return blocks


def numbered(blocks: Sequence[AnyBlock], first_row: int = 0) -> list[AnyBlock]:
    """Return the blocks with their rows numbered consecutively, from `first_row` on."""
    numbered_blocks: list[AnyBlock] = []
    for block in blocks:
        numbered_blocks.append(block._replace(first_row=first_row))
        first_row += block.rows
    return numbered_blocks


def whole(blocks: Sequence[AnyBlock], names: list[Hashable]) -> Baskets:
    """Return the data set that consists of these blocks alone."""
    return Baskets(numbered(blocks), names, checked_rows(sum(block.rows for block in blocks)))


def checked_rows(rows: int) -> int:
    """Return a number of baskets, or refuse it if an int32 cannot count them."""
    if rows > MAX_ROWS:
        raise InputError(f"{rows:,} baskets are more than the limit of {MAX_ROWS:,}; mine a sample of them")
    return rows
