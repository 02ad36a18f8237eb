"""Decide from the first lines of each file how it holds its baskets, or say what is ambiguous."""

import csv
import io
import os
import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from itertools import pairwise
from typing import Any, NamedTuple

from bspmine.data.baskets import columns
from bspmine.data.baskets.source import SEPARATORS, Part, Reading, Shape, Source
from bspmine.data.files import File, find_files
from bspmine.errors import InputError

TITLE_LINES = 8
"""The most rows that may stand above a header or the first basket."""

_BOM = "\ufeff"
_NUMBER = re.compile(r"[-+]?\d+(\.\d*)?")
_LINES = Shape("lines")


class Row(NamedTuple):
    """A record that is not empty. It starts at character `start` of the head, on `line`."""

    cells: list[str]
    line: int
    start: int
    after_gap: bool

    @property
    def filled(self) -> list[str]:
        return [cell for cell in self.cells if cell]


def open_source(data: str | os.PathLike[str], **options: Any) -> Source:
    """Look at the files that `data` names, without reading them through. `options` are those of `Reading`."""
    reading = Reading.parse(**options)
    parts: list[Part] = []
    for file in find_files(data):
        part = _parquet_part(file, reading) if file.kind == "parquet" else _text_part(file, reading, parts)
        if part is None:
            continue
        if parts and _meaning(part.shape) != _meaning(parts[0].shape):
            first = f"{parts[0].file.path} is {parts[0].shape}"
            raise InputError(f"{file.path}: is {part.shape}, but {first}; give files of one kind")
        parts.append(part)
    if not parts:
        raise InputError(f"{os.fspath(data)}: is empty; give a file that has baskets in it")
    return Source(os.fspath(data), _with_common_separator(parts), tuple(str(i).strip() for i in reading.drop_items))


def _meaning(shape: Shape) -> tuple[object, ...]:
    """What parts must share. Wide tables may differ in their columns, but not in having a header."""
    named = [shape.columns[i].casefold() for i in shape.wanted if shape.format == "long"]
    return shape.format, named, bool(shape.columns), shape.columns[-1:] == (str(len(shape.columns)),)


def _with_common_separator(parts: list[Part]) -> list[Part]:
    """A part whose baskets all have one item shows no separator, yet its names may hold spaces."""
    shown = next((part.separator for part in parts if part.separator), " ")
    return [replace(p, separator=shown) if not p.separator and p.shape == _LINES else p for p in parts]


def _parquet_part(file: File, reading: Reading) -> Part | None:
    from bspmine.data.arrow import parquet

    with parquet(file) as opened:
        schema, rows = opened.schema_arrow, opened.metadata.num_rows
    for name in (schema.pandas_metadata or {}).get("index_columns", ()):
        if isinstance(name, str) and name.startswith("__index_level"):
            schema = schema.remove(schema.get_field_index(name))
    return Part(file, columns.shape_of_typed(file.path, schema, reading)) if rows else None


def _text_part(file: File, reading: Reading, earlier: Sequence[Part]) -> Part | None:
    head, whole = file.head()
    if arff := re.search(r"^@relation\b", head, re.IGNORECASE | re.MULTILINE):
        raise InputError(f"{file.place(len(head[: arff.start()].encode()))}: ARFF is not read; save it as CSV")
    shown = reading.separator or _guess_separator(file, head)
    separator = shown or " "
    rows = _rows(file, head, separator)
    if not rows:
        return None if whole else Part(file, _LINES, shown)
    kind = earlier[0].shape.format if earlier else reading.format or _guess_format(file, rows, separator, reading)
    if kind == "lines":
        if reading.basket_column is not None or reading.item_column is not None:
            raise InputError(f"{file.path}: one basket a line has no columns; leave out the column options")
        shape, first, separator = _LINES, _first_basket(file, rows, reading.header), shown
    else:
        shape, first = _table_shape(file, rows, kind, reading)
    if first == len(rows):
        if whole:
            return None
        raise InputError(f"{file.path}: no rows follow the header near the top; remove the empty lines")
    start = rows[first].start if first else int(head.startswith(_BOM))
    return Part(file, shape, separator, len(head[:start].encode()), rows[first].line - 1 if first else 0)


def _rows(file: File, head: str, separator: str) -> list[Row]:
    text = io.StringIO(head.replace("\t", " ") if separator == " " else head, newline="")
    start = text.seek(int(head.startswith(_BOM)))
    reader = csv.reader(text, delimiter=separator, skipinitialspace=True)
    rows, line, gap = [], 1, False
    try:
        for cells in reader:
            cells = [cell.strip() for cell in cells if cell or separator != " "]
            if any(cells):
                rows.append(Row(cells, line, start, gap))
            line, start, gap = reader.line_num + 1, text.tell(), not any(cells)
    except csv.Error as error:
        raise InputError(f"{file.path}, line {line}: {error}; check the quotes and --separator") from None
    return rows


def _guess_separator(file: File, head: str) -> str:
    """The sign that is in the most lines, outside quotes; a space between numbers; else nothing."""
    lines = [line for line in re.sub(r'"[^"]*"', "_", head.removeprefix(_BOM)).splitlines() if line.strip()]
    below_title = lines[min(TITLE_LINES, len(lines) // 2) :]
    if all(_NUMBER.fullmatch(word) for line in below_title for word in line.split()) and any(
        " " in line.strip() for line in below_title
    ):
        return " "
    counts = {sign: [line.count(sign) for line in below_title] for sign in SEPARATORS if sign != " "}
    seen = {sign: sum(map(bool, each)) for sign, each in counts.items() if any(each)}
    seen = seen or {sign: n for sign in counts if (n := sum(sign in line for line in lines)) and len(lines) < 20}
    if not seen:
        return ""
    rivals = [sign for sign in seen if 2 * seen[sign] >= max(seen.values())]
    if len(rivals) > 1:
        # A table's separator is as often in its header as in every row, which a decimal comma is not.
        top = lines[: TITLE_LINES + 1]
        even = {s: sum(line.count(s) == counts[s][0] for line in top) for s in rivals if len(set(counts[s])) == 1}
        rivals = [sign for sign in even if even[sign] == max(even.values())] or rivals
    if len(rivals) > 1 or 20 * seen[rivals[0]] < len(below_title):
        names = " or ".join(SEPARATORS[sign] for sign in [*rivals, " "][:2])
        raise InputError(f"{file.path}: cannot tell whether {names} separates the items; give --separator")
    return rivals[0]


def _table(rows: list[Row]) -> tuple[int, list[list[str]]]:
    """The index of a table's first row, below any titles, and the rows from there on that have its width."""
    width = Counter(len(row.cells) for row in reversed(rows)).most_common(1)[0][0]
    for top, row in enumerate(rows[: TITLE_LINES + 1]):
        if len(row.cells) == width and len(row.filled) >= min(2, width):
            return top, [row.cells for row in rows[top:] if len(row.cells) == width]
    return 0, [row.cells for row in rows if len(row.cells) == width]


def _numeric(cells: Sequence[str]) -> bool:
    return all(_NUMBER.fullmatch(cell) for cell in cells if cell)


def _flags(table: Sequence[Sequence[str]], first_column: int = 0) -> bool:
    return all(columns.flag(cell) is not None for cell in {cell for row in table for cell in row[first_column:]})


def _guess_format(file: File, rows: list[Row], separator: str, reading: Reading) -> str:
    if reading.item_column is not None or any(columns.names_long_table(r.cells) for r in rows[: TITLE_LINES + 1]):
        return "long"
    top, table = _table(rows)
    width, body = len(table[0]), table[1:] or table
    if width < 2 or len(table) < 0.95 * (len(rows) - top):
        return "lines"
    has_ids = len({row[0] for row in body}) == len(body) and not _flags(table[:1], 1)
    if len(table) > 1 and _flags(body, int(has_ids)) and any(any(row[1:]) for row in body):
        return "onehot"
    if reading.basket_column is not None:
        return "long"
    if not _looks_like_baskets(table, separator):
        raise InputError(f"{file.path}: {columns.ASK_FORMAT}")
    return "lines"


def _looks_like_baskets(table: list[list[str]], separator: str) -> bool:
    """Whether rows of one width are baskets all the same: of one size, or padded by a spreadsheet."""
    body = table[1:] or table
    filled = [[cell for cell in row if cell] for row in body]
    if (
        len(table[0]) == 2
        and len(body) > 4
        and 3 * sum(a[0] == b[0] and a != b for a, b in pairwise(body)) >= len(body)
    ):
        return False  # runs in the first column: ids
    if any(row[: len(cells)] != cells for row, cells in zip(body, filled, strict=True)):
        return False
    if 2 * sum(len(cells) < len(table[0]) for cells in filled) >= len(body):
        return True
    if 10 * sum(len(set(cells)) < len(cells) for cells in filled) > len(body) + 10:
        return False
    if separator == " " or len(table) == 1:
        return True
    if all(map(_numeric, filled)):
        return all(float(a) < float(b) for cells in filled for a, b in pairwise(cells)) and _numeric(table[0])
    by_column = [set(column) - {""} for column in zip(*table, strict=True)]
    wandering = sum(count > 1 for count in Counter(cell for column in by_column for cell in column).values())
    return 5 * wandering >= len(set().union(*by_column))


def _first_basket(file: File, rows: list[Row], header: bool | None) -> int:
    """The index of the first row that is a basket."""
    if header is False:
        return 0
    top = rows[: min(TITLE_LINES, len(rows) // 3)]
    words = next((i for i, row in enumerate(top) if any(_numeric([cell]) for cell in row.filled[:1])), len(top))
    if words and all(_numeric(row.cells) for row in rows[words:]):
        return words
    uses = Counter(cell for row in rows for cell in set(row.filled))
    lonely = [all(uses[cell] == 1 for cell in row.filled) for row in rows]
    titles = next((i for i, alone in enumerate(lonely[:TITLE_LINES]) if not alone), 0)
    if header:
        return max(1, titles if 30 * sum(lonely[titles:]) <= len(rows) else 1)
    if titles and not _numeric(rows[0].cells):
        set_apart = rows[titles].after_gap and not any(row.after_gap for row in rows[titles + 1 :])
        if set_apart or (len(rows) >= 20 and 30 * sum(lonely[titles:]) <= len(rows)):
            raise InputError(
                f"{file.path}, line {rows[0].line}: looks like a title or a header, as no basket below shares "
                "its items; give --header to skip it, or --no-header to keep it"
            )
    return 0


def _table_shape(file: File, rows: list[Row], kind: str, reading: Reading) -> tuple[Shape, int]:
    """The table's shape and the index of its first row of data."""
    top, table = _table(rows)
    named = [c for c in (reading.basket_column, reading.item_column) if c is not None and not columns.is_position(c)]
    for index, row in enumerate(rows[: TITLE_LINES + 1]):
        if all(columns.find(c, row.cells) for c in named) if named else columns.names_long_table(row.cells):
            top, table = (index, [row.cells, *(r.cells for r in rows[index + 1 :] if len(r.cells) == len(row.cells))])
            break
    if reading.header is False:
        top = next(i for i, row in enumerate(rows) if len(row.cells) > 1 or i == top)
    where = f"{file.path}, line {rows[top].line}"
    header = reading.header if reading.header is not None else bool(named) or _has_header(where, table, kind)
    names = table[0] if header else [str(number + 1) for number in range(len(table[0]))]
    body = table[header:]
    id_first = kind == "onehot" and not _flags([row[:1] for row in body]) and len({r[0] for r in body}) == len(body)
    return columns.shape_of(where, kind, names, reading, id_first), top + header


def _has_header(where: str, table: list[list[str]], kind: str) -> bool:
    first, body = table[0], table[1:]
    if kind == "onehot":
        return not _flags([first], int(len(first) > 1))
    if columns.names_long_table(first):
        return True
    if body:
        below = [list(column) for column in zip(*body, strict=True)]
        if any(any(column) and _numeric(column) and not _numeric([c]) for c, column in zip(first, below, strict=True)):
            return True
        repeating = [
            (cell, column) for cell, column in zip(first, below, strict=True) if 2 * len(set(column)) <= len(column)
        ]
        recurring = sum(cell in column for cell, column in zip(first, below, strict=True))
        if _numeric(first) or (recurring and (kind == "long" or 2 * recurring >= len(repeating))):
            return False
        if repeating and not recurring:
            return True
    raise InputError(f"{where}: cannot tell whether this is a header; give --header or --no-header")
