"""Look at the head of a text file: guess its separator, split it into rows, and find where a table starts.

The *head* is the file's first lines, as one string. *Titles* are the lines of prose that exports often have above the
header or the data.
"""

import csv
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from bspmine.data.files import BOM, LINE_LIMIT, File
from bspmine.data.separators import SEPARATORS
from bspmine.errors import InputError

TITLE_LINES = 8
"""The most rows that may stand above a header or the first row of data."""
COMMENT_SIGNS = ("#", "%", "@")

_SHORT_FILE_LINES = 20
"""In a file with fewer lines, a separator may show only in the lines that could be titles."""
_RARE_ONE_IN = 20
"""A sign that is in less than one line in so many may be part of a name, in a file that blanks separate."""
_SEPARATOR_LINE = re.compile(r'\ufeff?"?sep=([\t -~])"?[,;\t]*(?=[\r\n])', re.IGNORECASE)
"""A first line such as "sep=;", by which Excel names the separator."""
_LINE = re.compile(r"[^\r\n]+(?:\r\n?|\n)?|\r\n?|\n")
_NUMBER = re.compile(r"[-+]?\d+(\.\d*)?")
_DECIMAL_COMMA = re.compile(r"[-+]?\d[\d.\s]*,\d+")
_QUOTED = re.compile(r'(?<![^\s,;|])"(?:[^"\\\r\n]++|\\.)*+"(?![^\s,;|])|"[^"]*"')
"""A whole field in quotes, in which a backslash may escape one; or else any text between two quotes."""
_BARE_NUMBER = re.compile(r"(?<![^\s,;|])[-+]?[\d.]+(?![^\s,;|])")


class Row(NamedTuple):
    """A record of the head that is not empty.

    Attributes
    ----------
    cells
        Its fields, trimmed.
    line, start
        The number of its first line, from 1, and the index of its first character in the head.
    after_gap
        Whether an empty line stands right above it.
    text
        The record as it is written, but for any escaped quotes.
    """

    cells: list[str]
    line: int
    start: int
    after_gap: bool
    text: str = ""

    @property
    def is_quoted(self) -> bool:
        """Whether its first field is in quotes."""
        return self.text.lstrip(" ").startswith('"')

    @property
    def has_bare_number(self) -> bool:
        """Whether one of its fields is a number without quotes."""
        return bool(_BARE_NUMBER.search(_QUOTED.sub("_", self.text)))

    @property
    def filled(self) -> list[str]:
        """The cells that are not empty."""
        return [cell for cell in self.cells if cell]


class Fields(NamedTuple):
    """A record's `fields`, which lie from the index `start` to `stop` of a text, and end on its `last_line`."""

    fields: list[str]
    start: int
    stop: int
    last_line: int


class Lines:
    """Iterates over a text's lines for `csv.reader`, and keeps the `position` at which the next one begins.

    `io.StringIO` would do the same, but with a copy of the text that takes four bytes a character.
    """

    def __init__(self, text: str, position: int = 0) -> None:
        csv.field_size_limit(max(csv.field_size_limit(), LINE_LIMIT))
        self._text = text
        self.position = position

    def __iter__(self) -> Iterator[str]:
        for line in _LINE.finditer(self._text, self.position):
            self.position = line.end()
            yield line[0]


def numeric(cells: Iterable[str]) -> bool:
    """Return whether all cells that are not empty are plain decimal numbers."""
    return all(_NUMBER.fullmatch(cell) for cell in cells if cell)


def split_fields(text: str, separator: str, start: int = 0, skips_spaces: bool = False) -> Iterator[Fields]:
    """Yield the records of standard CSV from the index `start` on. This is slow, and meant for a few of them.

    Spaces before a field are dropped if it `skips_spaces`. If a space is the separator, any run of blanks separates.
    """
    is_by_blanks = separator == " "
    if is_by_blanks:
        text = text.replace("\t", " ")
    lines = Lines(text, start)
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=skips_spaces or is_by_blanks)
    for fields in reader:
        if is_by_blanks and text[start : lines.position].rstrip("\r\n").endswith(" ") and not fields[-1]:
            fields.pop()
        yield Fields(fields, start, lines.position, reader.line_num)
        start = lines.position


def split_rows(file: File, head: str, separator: str) -> list[Row]:
    """Split a file's head into rows as CSV. Empty rows, and a line that names the separator, are left out."""
    start = len(BOM) if head.startswith(BOM) else 0
    text = head[:start] + _with_doubled_quotes(head[start:], separator) if '\\"' in head else head
    rows = []
    line = 1
    after_gap = False
    try:
        for record in split_fields(text, separator, start, skips_spaces=True):
            cells = [field.strip() for field in record.fields]
            is_empty = not any(cells)
            if not is_empty:
                rows.append(Row(cells, line, record.start, after_gap, text[record.start : record.stop]))
            line = record.last_line + 1
            after_gap = is_empty
    except csv.Error as error:
        raise InputError(f"{file.path}, line {line}: {error}; check the quotes and --separator") from None
    return rows[1:] if _SEPARATOR_LINE.match(head) else rows


def _with_doubled_quotes(head: str, separator: str) -> str:
    """Return a head whose escaped quotes are doubled, as the readers will have it. It keeps its length."""
    import numpy as np

    from bspmine.data.rewriting import with_doubled_quotes

    text = np.frombuffer(f"{head}\n".encode(), np.uint8)
    return with_doubled_quotes(text, separator)[:-1].tobytes().decode()


def skipped_above(file: File, head: str, rows: list[Row], first: int) -> tuple[int, int]:
    """Return the position at which a reader must begin, and the lines above it, if the data begins at `rows[first]`."""
    if first > 0 or _SEPARATOR_LINE.match(head):
        return file.length_of(head[: rows[first].start]), rows[first].line - 1
    if head.startswith(BOM):
        return file.length_of(BOM), 0
    return 0, 0


def guess_separator(file: File, head: str) -> str:
    """Return the separator of a file with this head, or "" if its lines show none. Refuse a file that allows two.

    It is the one that the file names; or a space, if that stands between numbers; or the sign that is in most lines.
    """
    named = _SEPARATOR_LINE.match(head)
    if named:
        return named[1]

    unquoted = _QUOTED.sub("_", head.removeprefix(BOM))
    lines = [line for line in unquoted.splitlines() if line.strip()]
    lines = [line for line in lines if not line.startswith(COMMENT_SIGNS)] or lines
    body = lines[min(TITLE_LINES, len(lines) // 2) :]
    has_spaces = any(" " in line.strip() for line in body)
    if has_spaces and numeric(word for line in body for word in line.split()):
        return " "

    n_lines_with = _count_lines_with_signs(body)
    if not n_lines_with and len(lines) < _SHORT_FILE_LINES:
        n_lines_with = _count_lines_with_signs(lines)
    if not n_lines_with:
        return ""

    most_lines = max(n_lines_with.values())
    candidates = [sign for sign, n_lines in n_lines_with.items() if 2 * n_lines >= most_lines]
    if len(candidates) > 1:
        candidates = _most_regular(candidates, lines[: TITLE_LINES + 1], body) or candidates
    if len(candidates) == 2 and "," in candidates:
        (other,) = set(candidates) - {","}
        candidates = [other] if _has_only_decimal_commas(body, other) else candidates
    is_rare = _RARE_ONE_IN * n_lines_with[candidates[0]] < len(body)
    if len(candidates) > 1 or is_rare:
        first, second, *_ = (SEPARATORS[sign] for sign in [*candidates, " "])
        raise InputError(f"{file.path}: cannot tell whether {first} or {second} separates the fields; give --separator")
    return candidates[0]


def _count_lines_with_signs(lines: list[str]) -> dict[str, int]:
    """Return, for each usual separator but the space that occurs at all, the number of lines that have it."""
    counts = {sign: sum(sign in line for line in lines) for sign in SEPARATORS if sign != " "}
    return {sign: n_lines for sign, n_lines in counts.items() if n_lines}


def _most_regular(signs: list[str], top_lines: list[str], body: list[str]) -> list[str]:
    """Return the signs that occur equally often in each line of the body, and that often in the most top lines.

    A table's separator is as often in its header as in every row, which a decimal comma is not.
    """
    n_matching = {}
    for sign in signs:
        counts = {line.count(sign) for line in body}
        if len(counts) == 1:
            n_matching[sign] = sum(line.count(sign) in counts for line in top_lines)
    return [sign for sign, n_lines in n_matching.items() if n_lines == max(n_matching.values())]


def _has_only_decimal_commas(lines: list[str], sign: str) -> bool:
    """Tell whether a sign splits all lines alike into three fields or more, in which any comma is that of a number."""
    rows = [line.split(sign) for line in lines]
    is_table = len({len(row) for row in rows}) == 1 and len(rows[0]) > 2
    return is_table and all(_DECIMAL_COMMA.fullmatch(cell.strip()) for row in rows for cell in row if "," in cell)


def commonest_width(rows: list[Row]) -> int:
    """Return the number of cells that most rows have. In a tie, that of the last rows wins."""
    ((width, _),) = Counter(len(row.cells) for row in reversed(rows)).most_common(1)
    return width


def table_top(rows: list[Row]) -> int:
    """Return the index of a table's first row, below any titles. It is the first that has the commonest width."""
    width = commonest_width(rows)
    for index, row in enumerate(rows[: TITLE_LINES + 1]):
        # A spreadsheet pads a title to the table's width, but fills only one cell.
        if len(row.cells) == width and len(row.filled) >= min(2, width):
            return index
    return 0


def table_from(rows: list[Row], top: int) -> list[list[str]]:
    """Return the cells of `rows[top]`, and of the rows below it that have the same width."""
    return [row.cells for row in rows[top:] if len(row.cells) == len(rows[top].cells)]
