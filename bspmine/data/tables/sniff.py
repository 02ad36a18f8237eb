"""Look at each file of a table. Where its first rows allow two readings, the user is asked."""

import os
import re
from collections.abc import Sequence
from typing import Any

from bspmine.data.files import File, find_files
from bspmine.data.head import BOM, COMMENT_SIGNS, Row, guess_separator, split_rows, table_from, table_top
from bspmine.data.names import MISSING
from bspmine.data.tables import arff, binary
from bspmine.data.tables.source import Part, Plan, Reading, Source, numbered
from bspmine.errors import InputError

NUMBER = re.compile(r"[-+]?(\d[\d.,]*|[.,]\d+)(e[-+]?\d+)?|[-+]?inf(inity)?", re.IGNORECASE)
_GROUPED = re.compile(r"[-+]?[1-9]\d{0,2}(,\d{3})+(\.\d*)?")
_WITH_COMMA = re.compile(r"[-+]?(\d*|[1-9]\d{0,2}(\.\d{3})+),\d+(e[-+]?\d+)?", re.IGNORECASE)


def open_table(data: str | os.PathLike[str], **options: Any) -> Source:
    """Look at the files that `data` names, without reading them through. `options` are those of `Reading`."""
    reading = Reading.parse(**options)
    parts: list[Part] = []
    for file in find_files(data):
        if part := binary.look_at(file) or _text_part(file, reading, parts[0] if parts else None):
            parts.append(part)
            if [name.casefold() for name in part.names] != [name.casefold() for name in parts[0].names]:
                raise InputError(f"{file.path}: has other columns than {parts[0].file.path}; give files of one kind")
    if not parts:
        raise InputError(f"{os.fspath(data)}: is empty; give a file that has rows in it")
    first, text = parts[0], frozenset().union(*(part.text for part in parts))
    return Source(os.fspath(data), parts, Plan.of(first.file.path, first.names, first.has_header, text, reading))


def _text_part(file: File, reading: Reading, first_part: Part | None) -> Part | None:
    head, whole = file.head()
    if arff.is_arff(head):
        return arff.look_at(file)
    separator = reading.separator or guess_separator(file, head) or _blanks_or_one_column(head)
    if not (rows := split_rows(file, head, separator)):
        if whole:
            return None
        raise InputError(f"{file.path}: has no rows near the top; remove the empty lines")
    top = _below_titles(file, rows)
    table = table_from(rows, top)
    has_header = reading.header
    if has_header is None:
        has_header = _is_header(f"{file.path}, line {rows[top].line}", table, reading, first_part)
    names = tuple(table[0] if has_header else numbered(len(table[0])))
    if not has_header and first_part and len(names) == len(first_part.names):
        names = first_part.names
    if (first := top + has_header) == len(rows):
        if whole:
            return None
        raise InputError(f"{file.path}: no rows follow the header near the top; remove the empty lines")
    start = rows[first].start if first else int(head.startswith(BOM))
    decimal = reading.decimal or _decimal_sign(file, rows[first:])
    return Part(file, "text", names, has_header, separator, len(head[:start].encode()), rows[first].line - 1, decimal)


def _blanks_or_one_column(head: str) -> str:
    lines = [line.strip() for line in head.splitlines() if line.strip()]
    return " " if lines and 2 * sum(" " in line for line in lines) > len(lines) else ","


def _below_titles(file: File, rows: list[Row]) -> int:
    """A row above the table that is nearly as wide as it is no title, but a row or a header that has gone wrong."""
    top = table_top(rows)
    width = len(rows[top].cells)
    for row in rows[:top]:
        is_wide = len(row.filled) > max(2, width // 2) or any(NUMBER.fullmatch(cell) for cell in row.cells[:1])
        if is_wide and not row.cells[0].startswith(COMMENT_SIGNS):
            raise InputError(
                f"{file.path}, line {row.line}: has {len(row.cells)} fields where the table has {width}; "
                "mend the line, or remove it if it is a title"
            )
    return top


def _is_header(where: str, table: list[list[str]], reading: Reading, first_part: Part | None) -> bool:
    first, below = table[0], list(zip(*table[1:], strict=True)) or [()] * len(table[0])
    known = first_part.names if first_part and first_part.has_header else reading.like.names if reading.like else []
    named = {
        str(name).casefold() for name in (reading.target, *reading.ignore, *reading.categorical, *reading.keep, *known)
    }
    if any(cell.casefold() in named and not NUMBER.fullmatch(cell) for cell in first if cell):
        return True
    numeric = [_are_numbers(column) for column in below]
    if any(is_numeric and _is_word(cell) for cell, is_numeric in zip(first, numeric, strict=True)):
        return True
    counts_columns = len(first) > 2 and first in (numbered(len(first)), ["0", *numbered(len(first) - 1)])
    recurring = sum(cell in column for cell, column in zip(first, below, strict=True))
    repeating = sum(0 < 2 * len(set(column)) <= len(column) for column in below)
    if not counts_columns and (any(NUMBER.fullmatch(cell) for cell in first) or 2 * recurring > repeating):
        return False
    if repeating and not recurring:
        return True
    raise InputError(f"{where}: cannot tell whether this is a header; give --header or --no-header")


def _is_word(cell: str) -> bool:
    return cell.lower() not in MISSING and not NUMBER.fullmatch(cell)


def _are_numbers(column: Sequence[str]) -> bool:
    return any(NUMBER.fullmatch(cell) for cell in column) and not any(map(_is_word, column))


def _decimal_sign(file: File, rows: list[Row]) -> str | None:
    """Which sign is the decimal one, if any number has a comma. In 1,234 alone it may be either."""
    cells = [(row.line, cell) for row in rows for cell in row.cells if "," in cell or "." in cell]
    commas = [(line, cell) for line, cell in cells if _WITH_COMMA.fullmatch(cell) or _GROUPED.fullmatch(cell)]
    if any(not _GROUPED.fullmatch(cell) for _, cell in commas):
        return ","
    if not commas:
        return None
    if any(cell.count(",") > 1 or ("." in cell and NUMBER.fullmatch(cell)) for _, cell in cells):
        return "."
    line, cell = commas[0]
    raise InputError(
        f"{file.path}, line {line}: cannot tell what the comma in {cell} is; give --decimal , or --decimal ."
    )
