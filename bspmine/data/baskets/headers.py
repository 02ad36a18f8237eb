"""Recognise headers among the first rows of a text file of baskets.

These tests serve the guesses at a file's format and at where its data begins. A *flag* is a cell of a one-hot table,
such as 1, 0, yes or nothing. The rows have an empty cell for each mark of a missing value.
"""

import re
from collections.abc import Sequence
from typing import NamedTuple

from bspmine.data.baskets.flags import are_flags
from bspmine.data.head import COMMENT_SIGNS, TITLE_LINES, Row, numeric

HEADER_ROWS = TITLE_LINES + 1
"""A header is among the first so many rows."""

_NUMBERED_NAME = re.compile(r"(\D*)(\d{1,18})")


class NumberedHeader(NamedTuple):
    """A header that only numbers its columns of items, each after the same `stem`.

    It has this `position` among the rows. Its first column is no such column if the table `has_ids` there. `items` has
    the cells of the other columns, for each row below it.
    """

    position: int
    stem: str
    has_ids: bool
    items: list[list[str]]


def has_only_flags(table: Sequence[Sequence[str]], first_column: int = 0) -> bool:
    """Return whether all cells of a table are flags, from `first_column` on."""
    return are_flags({cell for row in table for cell in row[first_column:]})


def find_onehot_header(rows: list[Row]) -> int | None:
    """Return the index of a one-hot table's header, or None if the rows are no such table.

    The header is the last row near the top that is not all flags. The first column is ignored, as it may hold ids.
    """
    if not has_only_flags([row.cells for row in rows[HEADER_ROWS:]], first_column=1):
        return None
    worded = [index for index, row in enumerate(rows[:HEADER_ROWS]) if not has_only_flags([row.cells], first_column=1)]
    if not worded:
        return None
    header = worded[-1]
    body = rows[header + 1 :]
    has_flags_below = any(len(row.filled) > 1 for row in body)
    is_widest = all(len(row.cells) <= len(rows[header].cells) for row in body)
    return header if has_flags_below and is_widest else None


def numbered_stem(names: Sequence[str]) -> str | None:
    """Return the word before the numbers, if these names only number two columns or more from 0 or 1. Else None.

    >>> numbered_stem(["Item 1", "Item 2"]), numbered_stem(["0", "1", "2"]), numbered_stem(["1", "3"])
    ('Item ', '', None)
    """
    series = set()
    for index, name in enumerate(names):
        numbered = _NUMBERED_NAME.fullmatch(name)
        if not numbered:
            return None
        series.add((numbered[1], int(numbered[2]) - index))
    if len(names) < 2 or len(series) > 1:
        return None
    ((stem, first_number),) = series
    return stem if first_number <= 1 else None


def find_numbered_header(rows: list[Row]) -> NumberedHeader | None:
    """Return the header of padded baskets, if there is one with only titles above it.

    Spreadsheets have headers such as "Item 1, Item 2, …", and pandas writes "0, 1, 2, …", perhaps after its index.
    """
    for position, row in enumerate(rows[: min(HEADER_ROWS, len(rows) - 1)]):
        header = _as_numbered_header(rows, position) if len(row.cells) > 1 else None
        is_title = row.cells[0].startswith(COMMENT_SIGNS) or (len(row.filled) == 1 and not numeric(row.cells))
        if header or not is_title:
            return header
    return None


def _as_numbered_header(rows: list[Row], position: int) -> NumberedHeader | None:
    names = rows[position].cells
    body = [row.cells for row in rows[position + 1 :]]
    # A separator at the end of every line makes no column.
    while names and not names[-1] and not any(any(cells[len(names) - 1 :]) for cells in body):
        names = names[:-1]
    stem = numbered_stem(names)
    has_ids = stem is None
    if stem is None:
        stem = numbered_stem(names[1:])
        if stem is None or re.search(r"\d", names[0]) or not _begin_with_ids(body):
            return None

    is_of_one_width = all(len(cells) == len(rows[position].cells) for cells in body)
    items = [cells[has_ids : len(names)] if is_of_one_width else cells[has_ids:] for cells in body]
    like_header = re.compile(rf"{re.escape(stem)}\d+")
    is_unlike_body = not any(like_header.fullmatch(cell) for cells in items for cell in cells)
    # pandas pads rows of different lengths with empty cells, so its header is known even above rows of numbers.
    is_padded = is_of_one_width and not all(map(all, items))
    is_by_pandas = not stem and is_padded and (has_ids or names[0] == "0")
    return NumberedHeader(position, stem, has_ids, items) if is_unlike_body or is_by_pandas or not names[0] else None


def _begin_with_ids(rows: list[list[str]]) -> bool:
    ids = [cells[0] for cells in rows]
    return all(ids) and len(set(ids)) == len(ids)
