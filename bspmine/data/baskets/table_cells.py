"""Find the items in the cells of a one-hot, categorical or padded table, in which each row is a basket.

A one-hot cell that is set gives its column's name as an item. A categorical cell gives the item "column=value".
A cell of a padded table is an item itself.

A call to Arrow for each of thousands of columns would outweigh the work. So the columns of one type are laid end to end
as one *group*, whose cell i is in its column `i // n_rows` and in the row `i % n_rows`.
"""

from collections.abc import Hashable, Iterator, Sequence
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from bspmine.backend.arrays import Array
from bspmine.backend.kernel import kernel
from bspmine.data.arrow import Piece
from bspmine.data.baskets.flags import is_missing, parse_flag
from bspmine.data.baskets.guess_typed import is_text_type
from bspmine.data.baskets.item_encoder import ItemEncoder, check_exact
from bspmine.data.baskets.padding import WHOLE_FLOAT
from bspmine.data.baskets.source import BasketSchema
from bspmine.data.baskets.wide import cells_by_column, is_packed
from bspmine.data.chunks import WORKLOAD
from bspmine.data.names import as_text
from bspmine.errors import InputError


class _ColumnGroup(NamedTuple):
    """The `cells` of some columns, which have these `indices` among the table's columns of items."""

    indices: Sequence[int]
    cells: pa.ChunkedArray


class _GroupEntries(NamedTuple):
    """The items of a group. Entry i puts the item `names[name_indices[i]]` in the row `rows[i]`."""

    rows: Array
    name_indices: Array
    names: list[Hashable]


@kernel("cells", "entries", workload=WORKLOAD)
def encode_cells(
    encoder: ItemEncoder, piece: Piece, schema: BasketSchema, key_items: Sequence[str] = ()
) -> tuple[tuple[Array, Array, int], tuple[int, int]]:
    """Return the row and the code of each entry in a piece of a table, and the number of rows that are baskets.

    The piece has the schema's stored columns, and every basket also gets the `key_items`. A line of text with nothing
    in it, not even an id, is no basket. The units are the cells that may hold items, and the entries that they give.
    """
    n_rows = piece.table.num_rows
    column_names = [schema.columns[column] or str(column + 1) for column in schema.item_columns]
    n_ids = len(schema.stored_columns) - len(column_names)
    is_basket = np.full(n_rows, not piece.from_text)
    id_columns, groups = _id_columns_and_groups(piece.table, n_ids)
    if piece.from_text:
        for id_column in id_columns:
            is_basket |= _is_filled(*encoder.distinct(id_column))
    has_text = any(is_text_type(group.cells.type) for group in groups)

    rows = []
    codes = []
    for group in groups:
        values, value_indices = encoder.distinct(group.cells)
        is_basket |= _is_filled(values, value_indices).reshape(-1, n_rows).any(axis=0)
        group_names = [column_names[index] for index in group.indices]
        if schema.format == "onehot":
            entries = _onehot_entries(piece, group_names, values, value_indices, schema.marks)
        elif schema.format == "categorical":
            entries = _categorical_entries(n_rows, group_names, values, value_indices, schema.marks)
        else:
            check_exact(group.cells, lambda cell: piece.place(cell % n_rows))
            names = [_padded_item(value, schema, has_text) for value in values]
            filled_cells = np.flatnonzero(_is_filled(values, value_indices))
            entries = _GroupEntries(filled_cells % n_rows, value_indices[filled_cells], names)
        rows.append(entries.rows)
        codes.append(encoder.codes(entries.names)[entries.name_indices])

    for code in encoder.codes(list(key_items) if is_basket.any() else []):
        rows.append(np.flatnonzero(is_basket))
        codes.append(np.full(len(rows[-1]), code))

    if schema.has_blanks and not n_ids and not is_basket.all():
        raise InputError(
            f"{piece.place(int(np.argmin(is_basket)))}: an empty row may be an empty basket or none; put a 0 in it, "
            "or remove it"
        )
    basket_of_row = np.cumsum(is_basket) - 1
    baskets = basket_of_row[np.concatenate(rows)]
    return (baskets, np.concatenate(codes), int(is_basket.sum())), (n_rows * len(column_names), len(baskets))


def _is_filled(values: list[Hashable], value_indices: Array) -> Array:
    """Return whether each cell has a value, where cell i has `values[value_indices[i]]`."""
    return np.array([value is not None for value in values])[value_indices]


def _padded_item(value: Hashable, schema: BasketSchema, has_text: bool) -> Hashable:
    """Return the item in a cell of a padded table, so that it is the same whatever the type of its column.

    Gaps make pandas store whole numbers as floats, and a word in a column makes it store that one's numbers as text.
    """
    if isinstance(value, str):
        whole_float = WHOLE_FLOAT.fullmatch(value) if schema.has_whole_floats else None
        return whole_float[1] if whole_float else value
    if has_text and isinstance(value, int | float):
        return as_text(value)
    return int(value) if isinstance(value, float) and value.is_integer() else value


def _onehot_entries(
    piece: Piece, column_names: list[str], values: list[Hashable], value_indices: Array, marks: Sequence[str]
) -> _GroupEntries:
    """Return the entries of a group of one-hot columns, or refuse a cell that is neither set nor unset."""
    n_rows = piece.table.num_rows
    flags = [parse_flag(value, marks) for value in values]
    if None in flags:
        wrong_value = flags.index(None)
        column, row = divmod(int(np.argmax(value_indices == wrong_value)), n_rows)
        raise InputError(
            f"{piece.place(row)}: column {column_names[column]!r} has {values[wrong_value]!r}, "
            "which is neither 0 nor 1; mend it, name it with --missing or its column with --basket-column, "
            "or give --format"
        )
    set_cells = np.flatnonzero(np.array(flags)[value_indices])
    columns, rows = np.divmod(set_cells, n_rows)
    used_columns, name_indices = np.unique(columns, return_inverse=True)
    return _GroupEntries(rows, name_indices, [column_names[column] for column in used_columns])


def _categorical_entries(
    n_rows: int, column_names: list[str], values: list[Hashable], value_indices: Array, marks: Sequence[str]
) -> _GroupEntries:
    """Return the entries of a group of categorical columns. A missing value gives none."""
    is_present = np.array([not is_missing(value, marks) for value in values])
    present_cells = np.flatnonzero(is_present[value_indices])
    columns, rows = np.divmod(present_cells, n_rows)
    # Each pair of a column and a value is one item.
    pairs, name_indices = np.unique(columns * len(values) + value_indices[present_cells], return_inverse=True)
    names: list[Hashable] = []
    for pair in pairs.tolist():
        column, value = divmod(pair, len(values))
        names.append(f"{column_names[column]}={values[value]}")
    return _GroupEntries(rows, name_indices, names)


def _id_columns_and_groups(table: pa.Table, n_ids: int) -> tuple[list[pa.ChunkedArray], list[_ColumnGroup]]:
    """Return a table's first so many columns, which hold the ids, and the others in groups."""
    if not is_packed(table):
        id_columns = [table.column(index) for index in range(n_ids)]
        for _ in id_columns:
            table = table.remove_column(0)
        return id_columns, list(_groups_by_type(table))
    n_rows = table.num_rows
    cells = cells_by_column(table)
    id_columns = [cells[index * n_rows : (index + 1) * n_rows] for index in range(n_ids)]
    item_cells = cells[n_ids * n_rows :]
    return id_columns, [_ColumnGroup(range(len(item_cells) // n_rows), item_cells)]


def _groups_by_type(table: pa.Table) -> Iterator[_ColumnGroup]:
    indices_by_type: dict[pa.DataType, list[int]] = {}
    for index, dtype in enumerate(table.schema.types):
        indices_by_type.setdefault(dtype, []).append(index)
    column_chunks = [column.chunks for column in table.columns]
    for dtype, indices in indices_by_type.items():
        chunks = [chunk for index in indices for chunk in column_chunks[index]]
        yield _ColumnGroup(indices, pa.chunked_array(chunks, dtype))
