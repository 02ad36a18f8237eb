"""Recognise headers among the first rows of a text file of baskets.

These tests serve the guesses at a file's format and at where its data begins. A *flag* is a cell of a one-hot table,
such as 1, 0, yes or nothing. The rows have an empty cell for each mark of a missing value.
"""

import re
from collections.abc import Sequence

from bspmine.data.baskets.flags import are_flags
from bspmine.data.head import TITLE_LINES, Row

HEADER_ROWS = TITLE_LINES + 1
"""A header is among the first so many rows."""

_NUMBERED_NAME = re.compile(r"(\D*)(\d{1,18})")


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


def is_numbered_header(cells: list[str], body: Sequence[list[str]]) -> bool:
    """Return whether a row only numbers the columns of a `body` that is not like it.

    Spreadsheets have headers such as "Item 1, Item 2, …", and pandas writes "0, 1, 2, …".
    """
    stem = numbered_stem(cells)
    if stem is None or not body:
        return False
    # pandas pads rows of different lengths with empty cells, so its header is known even above rows of numbers.
    is_padded = all(len(row) == len(cells) for row in body) and not all(map(all, body))
    if not stem and is_padded:
        return True
    like_header = re.compile(rf"{re.escape(stem)}\d+")
    return not any(like_header.fullmatch(cell) for row in body for cell in row)


def is_numbered_header_after_id(cells: list[str], body: Sequence[list[str]]) -> bool:
    """Return whether a row numbers all columns but the first, in which each row of the `body` has its own id.

    That is how pandas and R write a padded frame with its index.
    """
    ids = [row[0] for row in body]
    has_ids = all(ids) and len(set(ids)) == len(ids) and not cells[0].isdecimal()
    if not has_ids or numbered_stem(cells) is not None or numbered_stem(cells[1:]) is None:
        return False
    return not cells[0] or is_numbered_header(cells[1:], [row[1:] for row in body])
