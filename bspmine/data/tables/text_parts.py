"""Decide from its head how to read a text file of a table.

A file's *head* is its first 64 KiB or so. Where the head allows two readings, the user is asked to choose.
"""

import re
from collections.abc import Sequence
from dataclasses import replace
from itertools import pairwise

from bspmine.data.arff import is_arff
from bspmine.data.files import File
from bspmine.data.head import (
    COMMENT_SIGNS,
    Row,
    commonest_width,
    guess_separator,
    skipped_above,
    split_rows,
    table_from,
)
from bspmine.data.short_header import align_short_header, without_last_cells
from bspmine.data.tables import arff
from bspmine.data.tables.decimals import decimal_signs
from bspmine.data.tables.header import HeaderHints, first_table_row, is_header
from bspmine.data.tables.marks import missing_marks
from bspmine.data.tables.plan import ColumnPlan
from bspmine.data.tables.reading import TableReading
from bspmine.data.tables.schema import numbered
from bspmine.data.tables.source import TablePart
from bspmine.errors import InputError

ENOUGH_HEAD_BYTES = 2**20
"""Where lines are long, the few that fit in so many bytes tell enough."""

_DATE = r"\d{1,4}[-/.]\w{1,3}[-/.]\d{1,4}|\d\d? [a-z]{3,9} \d{4}|[a-z]{3,9} \d\d? \d{4}|-?\d+ days?"
_CLOCK = r"\+?\d\d?:\d\d[-+:.\dz]*( ?[ap]m)?( utc| gmt| [-+][\d:]+)?"
_TIME = re.compile(f"({_DATE})( {_CLOCK})?|{_CLOCK}", re.IGNORECASE)
"""The usual spellings of times that have blanks in them."""
_DATE_AND_CLOCK = re.compile(f"({_DATE}) {_CLOCK}", re.IGNORECASE)
_JSON_OBJECT = re.compile(r'[\ufeff\s\[]*\{\s*"[^"\n]*"\s*:')


def look_at_text(file: File, reading: TableReading, first_part: TablePart | None) -> tuple[TablePart | None, list[Row]]:
    """Return the file as a part, or None if it has no rows. For CSV, also return the rows of data in its head."""
    head, is_whole_file = file.head(ENOUGH_HEAD_BYTES)
    if is_arff(file, head):
        return arff.look_at(file), []

    if _JSON_OBJECT.match(head):
        raise InputError(f"{file.path}: is JSON, which is not read; save it as Parquet or CSV")

    separator = reading.separator or guess_separator(file, head) or _space_or_comma(head)
    rows = split_rows(file, head, separator)
    if not rows:
        if is_whole_file:
            return None, []
        raise InputError(f"{file.path}: has no rows near the top; remove the empty lines")

    if separator == " " and reading.header is not False:
        _refuse_split_timestamps(file, rows, reading)
    aligned = align_short_header(file, rows, reading.header)
    if aligned:
        file, rows, top = aligned
        names, has_header, first_data_row = tuple(rows[top].cells), True, top + 1
    else:
        file, rows = _without_unnamed_padding(file, rows, reading, first_part)
        names, has_header, first_data_row = _find_header(file, rows, reading, first_part)
    if first_data_row == len(rows):
        if is_whole_file:
            return None, []
        raise InputError(f"{file.path}: no rows follow the header near the top; remove the empty lines")

    body, _ = skipped_above(file, head, rows, first_data_row)
    part = TablePart(file, "text", names, has_header, separator, body, rows[first_data_row].line - 1)
    return part, [row for row in rows[first_data_row:] if len(row.cells) == len(names)]


def _refuse_split_timestamps(file: File, rows: list[Row], reading: TableReading) -> None:
    """Refuse timestamps that blanks divide in two fields under one name, as R's `write.table` leaves them.

    The header would pass for a title, or the first column for row names.
    """
    width = commonest_width(rows)
    top = next(index for index, row in enumerate(rows) if len(row.cells) == width)
    if top == 0 or rows[top - 1].cells[0].startswith(COMMENT_SIGNS):
        return
    names, first = rows[top - 1 : top + 1]
    n_split = sum(bool(_DATE_AND_CLOCK.fullmatch(" ".join(pair))) for pair in pairwise(first.cells))
    n_unnamed = width - n_split - len(names.cells)
    is_numbered_by_r = first.is_quoted and first.cells[0].isdigit()
    if n_split and (n_unnamed == 1 or (n_unnamed == 0 and not is_numbered_by_r)):  # Row names have no name above them.
        raise InputError(
            f"{file.path}, line {first.line}: has a blank inside a timestamp, and blanks also separate the fields; "
            f"save it with another separator, or give {reading.spelled('header', False)} "
            f"if line {names.line} is a title"
        )


def _space_or_comma(head: str) -> str:
    """Return the separator of text that shows no usual one: a space if most lines have one, or else any at all."""
    lines = [line.strip() for line in head.splitlines() if line.strip()]
    n_with_space = sum(" " in line for line in lines)
    if 2 * n_with_space <= len(lines):
        return ","
    # A column of times has blanks inside its cells, unless a header names the parts between them.
    first, *others = lines
    is_mostly_times = 2 * sum(1 for line in others if _TIME.fullmatch(line)) > len(others)
    names_parts = not _TIME.fullmatch(first) and len(first.split()) == len(lines[-1].split())
    return "," if is_mostly_times and not names_parts else " "


def _without_unnamed_padding(
    file: File, rows: list[Row], reading: TableReading, first_part: TablePart | None
) -> tuple[File, list[Row]]:
    """Drop the separator that ends every row, where no header shows the empty column after it for what it is."""
    width = commonest_width(rows)
    if width < 2 or any(row.cells[-1] for row in rows if len(row.cells) == width):
        return file, rows
    closed = replace(file, closes_rows=True), without_last_cells(rows, width)
    if first_part:
        return closed if len(first_part.names) == width - 1 else (file, rows)
    if reading.like and len(reading.like.names) == width:  # The target's cells may have been left empty.
        return file, rows
    _, has_header, _ = _find_header(*closed, reading, first_part)
    return (file, rows) if has_header else closed


def _find_header(
    file: File, rows: list[Row], reading: TableReading, first_part: TablePart | None
) -> tuple[tuple[str, ...], bool, int]:
    """Return the names of the columns, whether they come from a header, and the index of the first row of data."""
    hints = _header_hints(reading, first_part)
    top = first_table_row(file.path, rows, hints, reading.header)
    table = table_from(rows, top)
    has_header = is_header(table, hints) if reading.header is None else reading.header
    if has_header is None:
        options = f"{reading.spelled('header', True)} or {reading.spelled('header', False)}"
        raise InputError(f"{file.path}, line {rows[top].line}: cannot tell whether this is a header; give {options}")
    if has_header:
        return tuple(table[0]), True, top + 1

    width = len(table[0])
    if first_part and len(first_part.names) == width:  # Often only the first of many files has the header.
        return first_part.names, False, top
    return tuple(numbered(width)), False, top


def _header_hints(reading: TableReading, first_part: TablePart | None) -> HeaderHints:
    keys = reading.target or "", *reading.ignore, *reading.categorical, *reading.keep
    known: Sequence[str] = ()
    if first_part:
        known = first_part.names
    elif reading.like:
        known = reading.like.names
    given = {str(key).casefold() for key in keys} - {"last"}
    return HeaderHints(given, set(caseless(known)), missing_marks(reading).words)


def caseless(names: Sequence[str]) -> list[str]:
    return [name.casefold() for name in names]


def count_padding(part: TablePart, rows: list[Row]) -> int:
    """Count the last columns that have neither a name nor a value. Separators at the ends of the lines make them."""
    if not rows:
        return 0
    for n_padding, position in enumerate(reversed(range(len(part.names)))):
        if part.names[position] or any(row.cells[position] for row in rows):
            return n_padding
    return 0


def decimals_of(part: TablePart, rows: list[Row], plan: ColumnPlan, reading: TableReading) -> dict[int, str]:
    """Return the decimal sign of each column whose numbers may not be plain ones with a point."""
    may_be_numbers = [position for position in plan.wanted if position not in plan.text]
    return decimal_signs(part.file.path, rows, may_be_numbers, plan.numeric, part.separator, reading)
