"""Turn Arrow tables into blocks of baskets."""

from collections.abc import Hashable, Iterator
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from bspmine.data.arrow import Piece
from bspmine.data.baskets import columns
from bspmine.data.baskets.blocks import Block, cut_into_blocks
from bspmine.data.baskets.shelf import Shelf
from bspmine.data.baskets.source import Shape
from bspmine.data.chunks import WORKLOAD
from bspmine.data.names import MISSING, as_text
from bspmine.device.arrays import Array, Int32s, Int64s
from bspmine.device.jit import at, compiled
from bspmine.device.kernel import kernel
from bspmine.errors import InputError

_BLANKS = "".join(map(chr, range(33)))  # what the reader of lines trims too


@compiled
def _group(rows: Int64s, codes: Int32s, offsets: Int64s, last_row: Int64s, items: Int32s) -> None:
    """`offsets` comes in zeroed, with two entries more than there are rows."""
    for i in range(len(rows)):
        offsets[at(rows[i] + 2)] += 1
    for row in range(2, len(offsets)):
        offsets[row] += offsets[row - 1]
    for i in range(len(rows)):
        items[at(offsets[at(rows[i] + 1)])] = codes[i]
        offsets[at(rows[i] + 1)] += 1
    begin = kept = 0
    for row in range(len(offsets) - 2):
        for i in range(begin, offsets[row + 1]):
            items[at(kept)] = code = items[at(i)]
            kept += code >= 0 and last_row[at(code + 1)] != row
            last_row[at(code + 1)] = row
        begin, offsets[row + 1] = offsets[row + 1], kept


@kernel("entries", workload=WORKLOAD)
def group(rows: Array, codes: Array, total_rows: int) -> tuple[list[Block], tuple[int]]:
    """Blocks from (row, code) entries in any order. Repeats and codes of -1 drop out."""
    offsets, items = np.zeros(total_rows + 2, np.int64), np.empty(len(codes), np.int32)
    last_row = np.full(int(codes.max(initial=0)) + 2, -1, np.int64)
    _group(rows.astype(np.int64), codes.astype(np.int32), offsets, last_row, items)
    return cut_into_blocks(offsets[:-1], items), (len(codes),)


class Tables:
    """The baskets of the tables seen so far. Names from files are text; a DataFrame's stay as they are."""

    def __init__(self, are_text: bool, shelf: Shelf) -> None:
        self.shelf = shelf
        self.codes: dict[Hashable, int] = {}
        self.basket_ids: list[Any] = []  # a long table's lines wait here until all have been read
        self.line_codes: list[Array] = []
        self._are_text = are_text

    def add(self, piece: Piece, shape: Shape) -> None:
        if not piece.table.num_rows:
            return
        if shape.format == "long":
            encode_long(self, piece)
        else:
            for block in group(*(encode_lists if shape.format == "lines" else encode_cells)(self, piece, shape)):
                self.shelf.add(block)

    def distinct(self, column: Any) -> tuple[list[Any], Array]:
        """A column's distinct values, trimmed and None where empty, and the index of each cell's."""
        if pa.types.is_dictionary(column.type) or pa.types.is_null(column.type):
            column = column.cast(getattr(column.type, "value_type", pa.string()))
        column = column.combine_chunks()
        encoded = pc.dictionary_encode(getattr(column, "storage", column), null_encoding="encode")
        return [self._cleaned(value) for value in encoded.dictionary.to_pylist()], encoded.indices.to_numpy()

    def _cleaned(self, value: Any) -> Any:
        if isinstance(value, str):
            text = value.strip(_BLANKS)
            if value[:1] == " " and len(text) > 1 and text[0] == text[-1] == '"':  # Arrow leaves these quotes on
                text = text[1:-1].replace('""', '"').strip(_BLANKS)
            return text or None
        if value is None or value != value:
            return None
        return as_text(value) if self._are_text else value

    def coded(self, names: list[Any]) -> Array:
        return np.array([-1 if n is None else self.codes.setdefault(n, len(self.codes)) for n in names], np.int32)


@kernel("lines", workload=WORKLOAD)
def encode_long(tables: Tables, piece: Piece) -> tuple[None, tuple[int]]:
    """A line with no item still makes its basket a row."""
    names, indices = tables.distinct(piece.table.column(1))
    codes = tables.coded(names)[indices]
    ids = piece.table.column(0)
    if not (pa.types.is_integer(ids.type) or ids.type in (pa.string(), pa.large_string())):
        values, which = tables.distinct(ids)
        ids = pa.chunked_array([pa.array([None if v is None else as_text(v) for v in values], pa.string()).take(which)])
    ids = pc.ascii_trim(ids.cast(pa.large_string()).fill_null(""), _BLANKS).combine_chunks()
    has_id = pc.binary_length(ids).to_numpy() > 0
    if not has_id.all():
        if (orphans := np.flatnonzero(~has_id & (codes >= 0))).size:
            raise InputError(f"{piece.place(orphans[0])}: an item has no basket id; fill it in or remove the line")
        ids, codes = ids.filter(has_id), codes[has_id]
    tables.basket_ids.append(ids)
    tables.line_codes.append(codes)
    return None, (len(indices),)


@kernel("entries", workload=WORKLOAD)
def encode_lists(tables: Tables, piece: Piece, shape: Shape) -> tuple[tuple[Array, Array, int], tuple[int]]:
    lists = piece.table.column(0)
    if shape.inner:
        cells = pc.ascii_trim(lists, _BLANKS)
        cells = cells.filter(pc.not_equal(cells, ""))
        is_listing = pc.all(pc.match_substring_regex(cells, r"^[\[{].*[\]}]$")).as_py()  # as Python or R prints one
        lists = pc.split_pattern(pc.utf8_slice_codeunits(cells, 1, -1) if is_listing else cells, shape.inner)
        entries = pc.ascii_trim(pc.list_flatten(lists), _BLANKS + "'\"" * bool(is_listing))
    else:
        entries = pc.list_flatten(lists)
    names, indices = tables.distinct(entries)
    rows = np.repeat(np.arange(len(lists)), pc.list_value_length(lists).fill_null(0).to_numpy())
    return (rows, tables.coded(names)[indices], len(lists)), (len(rows),)


def _by_type(table: Any) -> Iterator[tuple[list[int], Any]]:
    """Columns of one type laid end to end, since a call for each of thousands would outweigh the work."""
    groups: dict[Any, list[int]] = {}
    for index, kind in enumerate(table.schema.types):
        groups.setdefault(kind, []).append(index)
    chunks = [column.chunks for column in table.columns]
    for kind, indices in groups.items():
        yield indices, pa.chunked_array([chunk for index in indices for chunk in chunks[index]], kind)


@kernel("cells", "entries", workload=WORKLOAD)
def encode_cells(tables: Tables, piece: Piece, shape: Shape) -> tuple[tuple[Array, Array, int], tuple[int, int]]:
    """A one-hot cell gives its column's name, and a categorical one "column=value".

    A line of text with nothing in it, not even an id, is no basket.
    """
    table, names = piece.table, [shape.columns[column] or str(column + 1) for column in shape.wanted]
    height = table.num_rows
    rows, codes, is_row = [], [], np.full(height, not piece.from_text)
    if shape.basket is not None:
        values, which = tables.distinct(table.column(0))
        is_row |= np.array([value is not None for value in values])[which]
        table, names = table.remove_column(0), names[1:]
    for indices, cells in _by_type(table):
        values, which = tables.distinct(cells)
        is_row |= np.array([value is not None for value in values])[which].reshape(-1, height).any(axis=0)
        if shape.format == "onehot":
            flags = [columns.flag(value) for value in values]
            if None in flags:
                column, row = divmod(int(np.argmax(which == flags.index(None))), height)
                raise InputError(
                    f"{piece.place(row)}: column {names[indices[column]]!r} has {values[flags.index(None)]!r}, "
                    "which is neither 0 nor 1; mend it, name an id column with --basket-column, or give --format"
                )
            column_of, row_of = np.divmod(np.flatnonzero(np.array(flags)[which]), height)
            used, item_of = np.unique(column_of, return_inverse=True)
            items = [names[indices[column]] for column in used]
        else:
            present = np.array([v is not None and str(v).lower() not in MISSING for v in values])
            column_of, row_of = np.divmod(found := np.flatnonzero(present[which]), height)
            used, item_of = np.unique(column_of * len(values) + which[found], return_inverse=True)
            items = [f"{names[indices[key // len(values)]]}={values[key % len(values)]}" for key in used.tolist()]
        rows.append(row_of)
        codes.append(tables.coded(items)[item_of])
    if shape.has_blanks and shape.basket is None and not is_row.all():
        raise InputError(
            f"{piece.place(int(np.argmin(is_row)))}: an empty row may be an empty basket or none; put a 0 in it, "
            "or remove it"
        )
    numbers = np.cumsum(is_row) - 1
    entries = numbers[np.concatenate(rows)], np.concatenate(codes), int(is_row.sum())
    return entries, (height * len(names), len(entries[0]))
