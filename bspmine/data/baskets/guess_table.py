"""Guess the header and the columns of a table of baskets in a text file, once its format is known.

The table is long, one-hot or categorical, or has the format "lines". In that it has a whole basket in each cell of one
column, or is padded. Where the first rows allow two readings, the file is refused, with the option that settles it.
"""

import re
from collections.abc import Sequence
from dataclasses import replace

from bspmine.data.baskets import columns, printed_lists
from bspmine.data.baskets.columns import has_long_table_names, id_keys, is_name
from bspmine.data.baskets.headers import (
    HEADER_ROWS,
    find_numbered_header,
    find_onehot_header,
    has_only_flags,
)
from bspmine.data.baskets.options import BasketReading
from bspmine.data.baskets.source import BasketSchema
from bspmine.data.baskets.table_sample import SampledCells, without_marks
from bspmine.data.files import File
from bspmine.data.head import Row, numeric, table_from, table_top
from bspmine.data.names import ColumnKey, find
from bspmine.data.partitions import keys_of
from bspmine.errors import InputError

_OPENING_BRACKET = re.compile(r"[\[({]")


def table_schema(file: File, rows: list[Row], format: str, reading: BasketReading) -> tuple[BasketSchema, int]:
    """Return the schema of a table that begins with these rows, and the index of its first row of data."""
    sample, first_row = text_sample(file, rows, format, reading)
    list_columns = columns_of_printed_lists(rows) if format == "lines" else []
    if format == "lines" and (list_columns or reading.item_column is not None):
        guesses = [column for column in columns.named_like_items(sample.columns) if column in list_columns]
        item_column = columns.choose_column(sample, "item", reading.item_column, guesses or list_columns)
        # Another column tells an empty basket from an empty row.
        id_columns = tuple(sample.other_than([item_column])[:1])
        return replace(columns.cells_schema(sample, item_column), id_columns=id_columns), first_row

    schema = columns.schema_of(sample, format, reading)
    if format == "onehot":
        named_columns = [column for column in schema.item_columns if sample.columns[column]]
        body = [row.cells for row in rows[first_row:] if len(row.cells) == len(sample.columns)]
        schema = replace(schema, has_blanks=any(not cells[column] for cells in body for column in named_columns))
    return replace(schema, has_whole_floats=format == "lines"), first_row


def columns_of_printed_lists(rows: list[Row]) -> list[int]:
    """Return the columns that hold printed lists, if the rows are a table."""
    if not any(_OPENING_BRACKET.search(row.text) for row in rows[: 2 * HEADER_ROWS] + rows[-HEADER_ROWS:]):
        return []
    table = table_from(rows, table_top(rows))
    if 2 * len(table) <= len(rows):
        return []
    are_lists = printed_lists.are_surely_lists
    return [index for index, cells in enumerate(zip(*table, strict=True)) if are_lists(cells[1:]) or are_lists(cells)]


def text_sample(file: File, rows: list[Row], format: str, reading: BasketReading) -> tuple[SampledCells, int]:
    """Return the sample of a table that begins with these rows, and the index of its first row of data."""
    marks = reading.marks(is_text=True)
    keys = keys_of(file)
    top = _find_known_header(rows, reading, keys)
    if top is None and format == "lines":
        numbered = find_numbered_header(without_marks(rows, marks))
        top = numbered.position if numbered else None
    is_known_header = top is not None
    if top is None:
        top = _find_top(rows, format, marks)
    if reading.header is False:
        # With no header, every row that has a separator is data.
        top = next((index for index, row in enumerate(rows[:top]) if len(row.cells) > 1), top)
    table = table_from(rows, top)
    width = len(table[0])
    where = f"{file.path}, line {rows[top].line}"

    has_full_row_above = top > 0 and not rows[top].after_gap and len(rows[top - 1].filled) == width
    if format == "onehot" and has_full_row_above:
        raise InputError(f"{where}: this row and the one above both look like headers; remove one")

    has_header = reading.header
    if has_header is None:
        is_named = is_known_header or bool(_given_names(reading, table[0], keys))
        has_header = is_named or _has_header(where, table, format, marks)
    names = table[0] if has_header else [str(number) for number in range(1, width + 1)]
    body = table[1:] if has_header else table
    return SampledCells.of_rows(where, names, body, marks, keys), top + 1 if has_header else top


def _find_top(rows: list[Row], format: str, marks: tuple[str, ...]) -> int:
    """Return the index of the table's first row, below any titles, where no name shows it."""
    top = find_onehot_header(without_marks(rows, marks)) if format == "onehot" else None
    if top is None:
        top = table_top(rows)
    if format == "categorical" and _begins_with_group_names(table_from(rows, top)):
        top += 1
    return top


def _given_names(reading: BasketReading, cells: list[str], keys: Sequence[str]) -> list[ColumnKey]:
    """Return the names that the user gave for a file's own columns, if its header has these `cells`."""
    given = [*id_keys(reading.basket_column, cells), reading.item_column]
    return [key for key in given if key is not None and is_name(key) and not find(key, keys)]


def _find_known_header(rows: list[Row], reading: BasketReading, keys: Sequence[str]) -> int | None:
    """Return the index of the first row that has the given names or, if there are none, a long table's usual ones."""
    for index, row in enumerate(rows[:HEADER_ROWS]):
        given_names = _given_names(reading, row.cells, keys)
        if given_names:
            is_header = all(find(name, row.cells) for name in given_names)
        else:
            is_header = has_long_table_names([*row.cells, *keys]) and not has_long_table_names(keys)
        if is_header:
            return index
    return None


def _is_repetitive(column: Sequence[str]) -> bool:
    """Return whether a column has its values twice or more on average, as a column of categories does."""
    return 2 * len(set(column)) <= len(column)


def _begins_with_group_names(table: list[list[str]]) -> bool:
    """Return whether the first row names groups of columns, above the real header.

    Such a row has the gaps that merged cells leave. Neither its names nor the header's recur in their columns.
    """
    if len(table) < 4:
        return False
    groups, header, *body = table
    if all(groups[1:]) or not all(header) or numeric(header):
        return False
    by_column = list(zip(*body, strict=True))
    is_mostly_categorical = 2 * sum(map(_is_repetitive, by_column)) > len(by_column)
    has_recurring_name = any(
        name in column or (group and group in column)
        for group, name, column in zip(groups, header, by_column, strict=True)
    )
    return is_mostly_categorical and not has_recurring_name


def _has_header(where: str, table: list[list[str]], format: str, marks: tuple[str, ...]) -> bool:
    """Return whether a table's first row is a header, or refuse a table that does not show it."""
    first, *body = table
    blanked = [["" if cell.lower() in marks else cell for cell in cells] for cells in table]
    if format == "onehot":
        return _has_onehot_header(blanked)
    if has_long_table_names(first):
        return True
    by_column = list(zip(*blanked[1:], strict=True))
    if format == "lines":
        is_list = [printed_lists.inside_brackets(cell) is not None for cell in first]
        list_columns = [index for index, cells in enumerate(by_column) if printed_lists.are_lists(cells)]
        if list_columns or any(is_list):
            return not any(is_list) and all(blanked[0][column] for column in list_columns)
        if len(first) == 1:
            return bool(columns.named_like_items(first))

    if body:
        cells_and_columns = [(cell, column) for cell, column in zip(blanked[0], by_column, strict=True) if any(column)]
        has_word_above_numbers = any(numeric(column) and not numeric([cell]) for cell, column in cells_and_columns)
        if has_word_above_numbers:
            return True
        # A value is likely to recur in a repetitive column, but a name is not.
        n_repetitive = sum(_is_repetitive(column) for _, column in cells_and_columns)
        n_recurring = sum(cell in column for cell, column in cells_and_columns)
        recurs_like_data = n_recurring > 0 and (format == "long" or 2 * n_recurring >= n_repetitive)
        if numeric(first) or recurs_like_data:
            return False
        if n_repetitive and not n_recurring:
            return True
    raise InputError(f"{where}: cannot tell whether this is a header; give --header or --no-header")


def _has_onehot_header(table: list[list[str]]) -> bool:
    """Return whether a one-hot table's first row has names. Items called x and y are no flags above 0 and 1."""
    first, *body = table
    # The first of several columns may hold ids.
    first_column = 1 if len(first) > 1 else 0
    if not has_only_flags([first], first_column):
        return True
    has_numbers_below = any(map(any, body)) and all(numeric(cells[first_column:]) for cells in body)
    return has_numbers_below and not numeric(first[first_column:])
