"""Recognise a table whose header has one field fewer or more than its rows, and give both the same width.

R's `write.table` puts no name above the *row names* in its first column. Some exports put a *closing separator* after
each row and none after the header, or the reverse. The values tell the two apart: row names are distinct and never
empty, and the field after a closing separator always is.
"""

import re
from collections.abc import Sequence
from dataclasses import replace
from itertools import pairwise
from typing import NamedTuple

from bspmine.data.files import File
from bspmine.data.head import COMMENT_SIGNS, TITLE_LINES, Row, commonest_width
from bspmine.data.names import MISSING

_NUMERAL = re.compile(r"[-+]?[.,]?\d[\d.,:/ -]*(e[-+]?\d+|T[\d:.+Z-]+)?|[-+]?inf", re.IGNORECASE)
"""A number with either decimal sign, or a date or a time in digits."""
_FRACTION = re.compile(r"[-+]?\d*[.,]\d+")
_FEW_ROWS = 8
"""In so few rows, a word that is not seen again says nothing."""


class AlignedTable(NamedTuple):
    """The `rows` of a head, of which the header has the index `top`, and the `file` to read the others from."""

    file: File
    rows: list[Row]
    top: int


def align_short_header(file: File, rows: list[Row], header: bool | None = None) -> AlignedTable | None:
    """Return the table if its header is one field short or long, or else None. `header` is what the user said of one.

    Row names get an empty name, as the index of pandas has. Closing separators are dropped.
    """
    if header is False or len(rows) < 2:
        return None
    width = commonest_width(rows)
    top = _find_row_above(rows, width, width - 1)
    if top is None:
        return _align_closed_header(file, rows, width)
    names = rows[top]
    body = [row for row in rows[top + 1 :] if len(row.cells) == width]
    if not header and (not _may_be_names(names, body) or _begins_with_header(body)):
        return None

    has_row_names = _are_row_names([row.cells[0] for row in body])
    is_last_column_empty = not any(row.cells[-1] for row in body)
    if is_last_column_empty and not (has_row_names and _are_numbered_by_r(body)):
        return AlignedTable(replace(file, closes_rows=True), without_last_cells(rows, width), top)
    # One cell above two columns is as likely to be a title, unless it is quoted as R does it.
    may_be_title = width == 2 and not header and not (names.is_quoted and body[0].is_quoted)
    if has_row_names and not may_be_title:
        named = names._replace(cells=["", *names.cells])
        return AlignedTable(file, [*rows[:top], named, *rows[top + 1 :]], top)
    return None


def without_last_cells(rows: list[Row], width: int) -> list[Row]:
    """Return the rows without the empty cell that ends each one of this width."""
    return [row._replace(cells=row.cells[:-1]) if len(row.cells) == width else row for row in rows]


def _align_closed_header(file: File, rows: list[Row], width: int) -> AlignedTable | None:
    """Return the table if only its header has a closing separator."""
    top = _find_row_above(rows, width, width + 1)
    if top is None or rows[top].cells[-1]:
        return None
    names = rows[top]._replace(cells=rows[top].cells[:-1])
    body = [row for row in rows[top + 1 :] if len(row.cells) == width]
    if not _may_be_names(names, body) or _begins_with_header(body):
        return None
    return AlignedTable(file, [*rows[:top], names, *rows[top + 1 :]], top)


def _find_row_above(rows: list[Row], width: int, n_fields: int) -> int | None:
    """Return the index of a row of so many fields that stands between any titles and a table of this width."""
    for index, (row, next_row) in enumerate(pairwise(rows[: TITLE_LINES + 2])):
        is_comment = row.cells[0].startswith(COMMENT_SIGNS) and not row.is_quoted
        if len(row.cells) == n_fields and len(next_row.cells) == width and not is_comment:
            return index
        may_be_of_table = len(row.cells) >= width - 1 and len(row.filled) > 1
        if may_be_of_table and not is_comment:
            return None
    return None


def _is_word(cell: str) -> bool:
    return cell.lower() not in MISSING and not _NUMERAL.fullmatch(cell)


def _may_be_names(row: Row, body: Sequence[Row]) -> bool:
    """Tell whether a row is unlike the data below it, so that it is no row of data that has lost a field."""
    if row.is_quoted and not row.has_bare_number and any(below.has_bare_number for below in body):
        return True  # R quotes every name, even one that is a number, and no number of the data.
    cells_below = {cell for below in body for cell in below.cells}
    names = row.cells[: len(row.filled)]  # Only the last cells may be empty.
    return all(_is_word(name) and name not in cells_below for name in names)


def _begins_with_header(body: Sequence[Row]) -> bool:
    """Tell whether the first of these rows is a header itself, so that the short row above it is a title."""
    first, *others = (row.cells for row in body)
    if not others or not all(map(_is_word, filter(None, first))):
        return False
    columns = list(zip(first, zip(*others, strict=True), strict=True))
    for name, below in columns:
        if name and any(map(_NUMERAL.fullmatch, below)) and not any(map(_is_word, below)):
            return True
    recurs = [name in below for name, below in columns if name and 2 * len(set(below)) <= len(below)]
    return len(body) > _FEW_ROWS and bool(recurs) and not any(recurs)


def _are_row_names(cells: Sequence[str]) -> bool:
    """Tell whether cells are distinct, and none is empty or a fraction, as a first column of measurements would be."""
    are_fractions = all(map(_FRACTION.fullmatch, cells))
    return all(cells) and len(set(cells)) == len(cells) and not are_fractions


def _are_numbered_by_r(body: Sequence[Row]) -> bool:
    """Tell whether each row begins with a whole number in quotes, where other numbers have none."""
    return all(row.is_quoted and row.cells[0].isdigit() and row.has_bare_number for row in body)
