"""Turn Arrow tables into baskets. The tables come from CSV, Parquet, ARFF or a frame, a *piece* of rows at a time.

A piece has only its schema's stored columns, with the ids first. An *entry* is one item in one basket.
"""

import math
from collections.abc import Collection, Iterable, Iterator
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from bspmine.backend.arrays import Array
from bspmine.backend.kernel import kernel
from bspmine.data.arrow import Piece
from bspmine.data.baskets.blocks import Baskets, offsets_of
from bspmine.data.baskets.grouping import group
from bspmine.data.baskets.item_encoder import BLANKS, ItemEncoder, check_exact
from bspmine.data.baskets.list_cells import split_cells
from bspmine.data.baskets.long import LongTable
from bspmine.data.baskets.long_lines import encode_long, with_keys, without_repeated_headers
from bspmine.data.baskets.source import BasketPart, BasketSchema
from bspmine.data.baskets.spill import BlockStore
from bspmine.data.baskets.table_cells import encode_cells
from bspmine.data.chunks import WORKLOAD
from bspmine.data.layout import Layout
from bspmine.runtime.world import World

if TYPE_CHECKING:
    from bspmine.data.arff_rows import ArffRows

MOST_ENTRIES = 2**16
"""Under a memory limit, so many entries are encoded at a time, as each may bring a new name."""
_ONEHOT_FACTOR = 4
"""A one-hot cell brings no new name, so this many times as many are encoded at a time."""
_UNLIMITED = 2**62


class BasketTableReader:
    """Collects the baskets of a rank's pieces in a `store`.

    With `names_are_text`, as for files, an item that is a number becomes its text. With `has_given_marks`, the user
    has named the words for a missing value, so they are no ids either.
    """

    def __init__(self, store: BlockStore, names_are_text: bool, has_given_marks: bool = False) -> None:
        self._has_given_marks = has_given_marks
        self._store = store
        self._encoder = ItemEncoder(store.budget, names_are_text)
        self._long_table = LongTable(store.budget)
        self._most_entries = MOST_ENTRIES if store.has_limit else _UNLIMITED

    def add(self, piece: Piece, schema: BasketSchema, part: BasketPart | None = None) -> None:
        """Add the next piece. If it comes from a file, that `part` gives the keys of its partition."""
        if not piece.table.num_rows:
            return
        if schema.format == "lines" and schema.item_column is not None:
            self._add_lists(*_flattened_lists(piece, schema))
            return
        most_cells = self._most_entries
        if schema.format == "onehot":
            most_cells *= _ONEHOT_FACTOR
        for rows in _slices(piece, max(1, most_cells // piece.table.num_columns)):
            if schema.format == "long":
                self._add_long_lines(rows, schema, part)
            else:
                self._add_entries(*encode_cells(self._encoder, rows, schema, part.key_items if part else ()))

    def add_arff(self, chunks: Iterable["ArffRows"], part: BasketPart) -> None:
        """Add the rows of a one-hot table in ARFF."""
        from bspmine.data.baskets.arff_entries import ArffItems, encode_arff

        items = ArffItems(part)
        for rows in chunks:
            for chosen in items.slices(rows, self._most_entries):
                self._add_entries(*encode_arff(self._encoder, items, rows, chosen))

    def baskets(
        self, world: World, format: str, layout: Layout, needed: Collection[str] | None = None, needs_ids: bool = False
    ) -> Baskets:
        """Make one data set of all ranks' pieces, and return this rank's shard. All ranks call this.

        Only a long table's rows move between ranks, to where `layout` puts them. Their ids follow if the job
        `needs_ids`. If not all names fit in the budget, only the `needed` ones are kept, or else the commonest.
        """
        names = self._encoder.take_names()
        if format == "long":
            baskets = self._long_table.baskets(world, layout, self._encoder.vocabulary, names, needed, needs_ids)
        else:
            baskets = self._store.baskets(world, self._encoder.vocabulary, names, needed)
        if self._store.has_limit:
            pa.default_memory_pool().release_unused()
        return baskets

    def _add_long_lines(self, piece: Piece, schema: BasketSchema, part: BasketPart | None) -> None:
        self._long_table.marks.update(schema.marks)
        lines = with_keys(piece, part) if part else piece
        if piece.from_text and part and part.skipped:
            lines = without_repeated_headers(lines, schema)
        id_marks = schema.marks if self._has_given_marks else ("",)
        encode_long(self._encoder, lines, self._long_table, id_marks, part.partition_number if part else None)
        if self._encoder.vocabulary.is_full:
            # The codes start again, so the lines that have the old ones must be in a run of their own.
            names = self._encoder.take_names()
            self._long_table.spill()
            self._encoder.vocabulary.spill(names, self._long_table.spilled_runs)

    def _add_entries(self, rows: Array, codes: Array, n_rows: int) -> None:
        """Add so many rows, where entry i puts the item `codes[i]` in the row `rows[i]`."""
        for block in group(rows, codes, n_rows):
            self._store.add(block)
        if self._encoder.vocabulary.is_full:
            self._encoder.vocabulary.spill(self._encoder.take_names(), self._store.blocks)

    def _add_lists(self, offsets: Array, items: pa.ChunkedArray) -> None:
        """Add rows in CSR form, as many at a time as have the most entries between them."""
        start = 0
        while start < len(offsets) - 1:
            stop = int(np.searchsorted(offsets, offsets[start] + self._most_entries, side="right")) - 1
            if stop > start:
                lengths = np.diff(offsets[start : stop + 1])
                self._add_entries(*encode_lists(self._encoder, lengths, items[offsets[start] : offsets[stop]]))
            else:
                stop = start + 1
                self._add_in_fragments(items[offsets[start] : offsets[stop]])
            start = stop

    def _add_in_fragments(self, items: pa.ChunkedArray) -> None:
        """Add one row that has more than the most entries."""
        for start in range(0, len(items), self._most_entries):
            fragment = items[start : start + self._most_entries]
            self._add_entries(*encode_lists(self._encoder, np.array([len(fragment)]), fragment))
            if start > 0:
                self._store.continue_row()


def _slices(piece: Piece, most_rows: int) -> Iterator[Piece]:
    """Cut a piece into as few equal ones as have at most so many rows each."""
    n_rows = piece.table.num_rows
    if n_rows <= most_rows:
        yield piece
        return

    def place(start: int, row: int) -> str:
        return piece.place(start + row)

    step = math.ceil(n_rows / math.ceil(n_rows / most_rows))
    for start in range(0, n_rows, step):
        yield replace(piece, table=piece.table.slice(start, step), place=partial(place, start))


def _flattened_lists(piece: Piece, schema: BasketSchema) -> tuple[Array, pa.ChunkedArray]:
    """Return a column of whole baskets in CSR form: the int64 offsets of its rows, and all their items."""
    if schema.inner_separator:
        return _split_text(piece, schema)
    lists = piece.table.column(0)
    items = pc.list_flatten(lists)
    offsets = offsets_of(pc.list_value_length(lists).fill_null(0).to_numpy())

    def place_of_item(index: int) -> str:
        return piece.place(int(np.searchsorted(offsets, index, side="right")) - 1)

    check_exact(items, place_of_item)
    return offsets, items


def _split_text(piece: Piece, schema: BasketSchema) -> tuple[Array, pa.ChunkedArray]:
    """Do as `_flattened_lists` for a column of text. A line of text that has neither items nor an id is no basket."""
    *ids, cells = (
        pc.ascii_trim(column.cast(pa.large_string()).fill_null(""), BLANKS) for column in piece.table.columns
    )
    rows = np.arange(len(cells))
    if piece.from_text:
        rows = np.flatnonzero(sum(pc.binary_length(column).to_numpy() for column in (*ids, cells)))
    kept = cells.combine_chunks() if len(rows) == len(cells) else cells.take(rows).combine_chunks()
    lengths, items = split_cells(kept, schema, lambda index: piece.place(int(rows[index])))
    return offsets_of(lengths), pa.chunked_array([items])


@kernel("entries", workload=WORKLOAD)
def encode_lists(
    encoder: ItemEncoder, lengths: Array, items: pa.ChunkedArray
) -> tuple[tuple[Array, Array, int], tuple[int]]:
    """Return the row and the code of each of the `items`, and the number of rows, for rows of these `lengths`.

    The units are the items.
    """
    names, name_indices = encoder.distinct(items)
    rows = np.repeat(np.arange(len(lengths)), lengths)
    return (rows, encoder.codes(names)[name_indices], len(lengths)), (len(rows),)
