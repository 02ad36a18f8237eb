"""The first rows of a text file: its separator, its records, and where a table starts among them."""

import csv
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from bspmine.data.files import LINE_LIMIT, File
from bspmine.errors import InputError

TITLE_LINES = 8
"""The most rows that may stand above a header or the first row of data."""
SEPARATORS = {",": "comma", ";": "semicolon", "\t": "tab", "|": "pipe", " ": "space"}
BOM = "\ufeff"
COMMENT_SIGNS = ("#", "%", "@")

_SEPARATOR_LINE = re.compile(r'\ufeff?"?sep=([\t -~])"?[,;\t]*(?=[\r\n])', re.IGNORECASE)
"""Excel's way to name the separator."""
_LINE = re.compile(r"[^\r\n]+(?:\r\n?|\n)?|\r\n?|\n")
_NUMBER = re.compile(r"[-+]?\d+(\.\d*)?")


class Row(NamedTuple):
    """A record that is not empty. It starts at character `start` of the head, on `line`."""

    cells: list[str]
    line: int
    start: int
    after_gap: bool

    @property
    def filled(self) -> list[str]:
        return [cell for cell in self.cells if cell]


class Lines:
    """A text's lines for `csv.reader`, with the `position` of the next. StringIO would take four bytes a letter."""

    def __init__(self, text: str, position: int = 0) -> None:
        csv.field_size_limit(max(csv.field_size_limit(), LINE_LIMIT))
        self._text = text
        self.position = position

    def __iter__(self) -> Iterator[str]:
        for line in _LINE.finditer(self._text, self.position):
            self.position = line.end()
            yield line[0]


def parse_separator(given: str | None) -> str | None:
    if given is None:
        return None
    separator = {"\\t": "\t", **{name: sign for sign, name in SEPARATORS.items()}}.get(given.lower(), given)
    if len(separator) != 1 or not separator.isascii() or separator in '"\r\n\0':
        raise InputError(f"--separator is one ASCII character, `tab` or `space`, not {separator!r}")
    return separator


def numeric(cells: Iterable[str]) -> bool:
    return all(_NUMBER.fullmatch(cell) for cell in cells if cell)


def split_rows(file: File, head: str, separator: str) -> list[Row]:
    text = Lines(head.replace("\t", " ") if separator == " " else head, int(head.startswith(BOM)))
    start = text.position
    reader = csv.reader(text, delimiter=separator, skipinitialspace=True)
    rows, line, gap = [], 1, False
    try:
        for cells in reader:
            cells = [cell.strip() for cell in cells if cell or separator != " "]
            if any(cells):
                rows.append(Row(cells, line, start, gap))
            line, start, gap = reader.line_num + 1, text.position, not any(cells)
    except csv.Error as error:
        raise InputError(f"{file.path}, line {line}: {error}; check the quotes and --separator") from None
    return rows[1:] if _SEPARATOR_LINE.match(head) else rows


def above(head: str, rows: list[Row], first: int) -> tuple[int, int]:
    """The bytes and the lines to skip, where the data begins with that row."""
    if first or _SEPARATOR_LINE.match(head):
        return len(head[: rows[first].start].encode()), rows[first].line - 1
    return len(BOM.encode()) * head.startswith(BOM), 0


def guess_separator(file: File, head: str) -> str:
    """The sign that the file names, or that is in most lines outside quotes; a space between numbers; else nothing."""
    if named := _SEPARATOR_LINE.match(head):
        return named[1]
    lines = [line for line in re.sub(r'"[^"]*"', "_", head.removeprefix(BOM)).splitlines() if line.strip()]
    lines = [line for line in lines if not line.startswith(COMMENT_SIGNS)] or lines
    body = lines[min(TITLE_LINES, len(lines) // 2) :]
    if any(" " in line.strip() for line in body) and numeric(word for line in body for word in line.split()):
        return " "
    counts = {sign: [line.count(sign) for line in body] for sign in SEPARATORS if sign != " "}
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
    if len(rivals) > 1 or 20 * seen[rivals[0]] < len(body):
        names = " or ".join(SEPARATORS[sign] for sign in [*rivals, " "][:2])
        raise InputError(f"{file.path}: cannot tell whether {names} separates the fields; give --separator")
    return rivals[0]


def table_top(rows: list[Row]) -> int:
    """The first row, below any titles, that has the commonest width."""
    width = Counter(len(row.cells) for row in reversed(rows)).most_common(1)[0][0]
    fits = (i for i, row in enumerate(rows) if len(row.cells) == width and len(row.filled) >= min(2, width))
    top = next(fits, 0)
    return top if top <= TITLE_LINES else 0


def table_from(rows: list[Row], top: int) -> list[list[str]]:
    """That row, and those below it that have its width."""
    return [row.cells for row in rows[top:] if len(row.cells) == len(rows[top].cells)]
