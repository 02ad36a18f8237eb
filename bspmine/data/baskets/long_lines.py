"""Encode the lines of a long table. Each has a basket's id, in one column or several, and then one of its items."""

from collections.abc import Collection
from dataclasses import replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from bspmine.backend.arrays import Array
from bspmine.backend.kernel import kernel
from bspmine.data.arrow import Piece
from bspmine.data.baskets.item_encoder import BLANKS, ItemEncoder, check_exact
from bspmine.data.baskets.long import LongTable
from bspmine.data.baskets.source import BasketPart, BasketSchema
from bspmine.data.chunks import WORKLOAD
from bspmine.data.names import as_text
from bspmine.errors import InputError


def with_keys(piece: Piece, part: BasketPart) -> Piece:
    """Return a piece of a part's stored columns with all the used ones, of which some may be its partition's keys."""
    schema = part.schema
    if schema.used_columns == schema.stored_columns:
        return piece
    stored = dict(zip(schema.stored_columns, piece.table.columns, strict=True))
    values = dict(part.file.partition)
    columns = []
    for column in schema.used_columns:
        if column in stored:
            columns.append(stored[column])
        else:
            columns.append(pa.repeat(pa.scalar(values[schema.names[column]], pa.string()), piece.table.num_rows))
    return replace(piece, table=pa.table(columns, list(map(str, schema.used_columns))))


def without_repeated_headers(piece: Piece, schema: BasketSchema) -> Piece:
    """Blank the lines of text that repeat the header, as they do in files that were joined end to end."""
    names = [schema.names[column] for column in schema.used_columns]
    is_header = pc.equal(piece.table.column(0), names[0])
    if names[0].isdecimal() or not pc.any(is_header).as_py():
        return piece
    for column, name in zip(piece.table.columns, names, strict=True):
        is_header = pc.and_(is_header, pc.equal(column, name))
    blanked = [pc.if_else(is_header, "", column) for column in piece.table.columns]
    return replace(piece, table=pa.table(blanked, piece.table.column_names))


@kernel("lines", workload=WORKLOAD)
def encode_long(
    encoder: ItemEncoder, piece: Piece, long_table: LongTable, id_marks: Collection[str], partition: int | None
) -> tuple[None, tuple[int]]:
    """Add a piece to a long table. The units are its lines, once for each column of ids.

    A line with an id and no item still makes its basket a row. A line with neither is passed over. An id that is one
    of the `id_marks` is missing. The lines are in the `partition` of this number, if the table must know that.
    """
    *id_columns, item_column = piece.table.columns
    for column in piece.table.columns:
        check_exact(column, piece.place)
    names, name_indices = encoder.distinct(item_column)
    codes = encoder.codes(names)[name_indices]
    id_texts = [_ids_as_text(encoder, column) for column in id_columns]

    has_id = np.logical_and.reduce([_is_present(texts, id_marks) for texts in id_texts])
    if not has_id.all():
        is_item = np.array([name is not None and as_text(name).lower() not in long_table.marks for name in names])
        orphans = np.flatnonzero(~has_id & is_item[name_indices])
        if orphans.size:
            raise InputError(f"{piece.place(orphans[0])}: an item has no basket id; fill it in or remove the line")
        id_texts = [texts.filter(has_id) for texts in id_texts]
        codes = codes[has_id]
    if len(id_texts) > 1:
        for texts in id_texts:
            long_table.look_for_blank_ids(pc.unique(texts))
    long_table.add(_joined(id_texts), codes, partition)
    return None, (piece.table.num_rows * len(id_columns),)


def _ids_as_text(encoder: ItemEncoder, ids: pa.ChunkedArray) -> pa.Array:
    """Return ids of any type as trimmed large strings, with a missing one as the empty string."""
    arrow_can_cast = pa.types.is_integer(ids.type) or ids.type in (pa.string(), pa.large_string())
    if not arrow_can_cast:
        values, value_indices = encoder.distinct(ids)
        texts = pa.array([None if value is None else as_text(value) for value in values], pa.string())
        ids = pa.chunked_array([texts.take(value_indices)])
    return pc.ascii_trim(ids.cast(pa.large_string()).fill_null(""), BLANKS).combine_chunks()


def _is_present(ids: pa.Array, marks: Collection[str]) -> Array:
    """Return whether each id is none of the marks, among which the empty string always is."""
    if len(marks) == 1:
        return pc.binary_length(ids).to_numpy() > 0
    return ~pc.is_in(pc.utf8_lower(ids), pa.array(marks, ids.type)).to_numpy(zero_copy_only=False)


def _joined(id_texts: list[pa.Array]) -> pa.Array:
    """Return the ids of several columns as one, with commas between. A backslash marks a comma of their own."""
    if len(id_texts) == 1:
        return id_texts[0]
    escaped = [pc.replace_substring(pc.replace_substring(texts, "\\", "\\\\"), ",", "\\,") for texts in id_texts]
    return pc.binary_join_element_wise(*escaped, pa.scalar(",", pa.large_string()))
