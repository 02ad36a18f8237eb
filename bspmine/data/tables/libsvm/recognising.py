"""Tell from its head whether a text file is LIBSVM.

Times of day and scores are also written as two numbers with a colon between, so the shape of one line is not enough.
"""

import re
from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple

from bspmine.data.files import File
from bspmine.data.head import BOM, TITLE_LINES, Lines
from bspmine.data.tables import binary
from bspmine.data.tables.cells import may_be_time
from bspmine.data.tables.reading import TableReading
from bspmine.errors import InputError

FIRST_LINE = "# LIBSVM"
"""A file that begins with this comment is LIBSVM, whatever else it might be taken for."""

_ENOUGH_HEAD_BYTES = 2**20
_JUDGED_LINES = 200
_SEPARATORS = " ,;|"
"""The format has blanks, but a spreadsheet may have saved it with another sign."""
_MANY_ENTRIES = 3
"""So many rising indices in each line are no accident."""

_SUFFIX = re.compile(r"\.(lib)?svm(light)?(\.gz)?$", re.IGNORECASE)
_ENTRY = re.compile(r"([0-9]+):([^:]*)")
_NUMBER = r"[-+]?(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE][-+]?[0-9]+)?"
_NUMERIC_ENTRY = re.compile(rf"[0-9]+:{_NUMBER}")
_LABEL = re.compile(rf"{_NUMBER}(?:,{_NUMBER})*")
"""A number, or several with commas between. The parser refuses those by name."""
_CLOCK = re.compile(r"([01]?[0-9]|2[0-4]):[0-5][0-9](\.[0-9]+)?")
_PADDED = re.compile(r"0[0-9]:.*|.*:0[0-9].*")
"""Only a time has a 0 before the digit of its hour or minute."""
_ARFF_DATA = re.compile(r"^@data", re.MULTILINE | re.IGNORECASE)
_ZERO_BASED = re.compile(r"^# Column indices are zero-based", re.MULTILINE)
"""scikit-learn writes this line."""


class LibsvmHead(NamedTuple):
    """What the head of a LIBSVM file shows.

    Attributes
    ----------
    separator
        The sign between the entries, beside blanks.
    body, skipped_lines
        The byte of the content at which the rows begin, and the lines above them.
    least_index, most_index
        The range of its indices. With no entry, they are 1 and 0.
    line_entries
        The most entries in one of its lines.
    """

    separator: str
    body: int
    skipped_lines: int
    least_index: int
    most_index: int
    line_entries: int


class _Line(NamedTuple):
    """A line that is neither blank nor a comment, which begins at the character `start` of the head.

    `entries` are its words of the form index:value, and `others` are the rest but for a query id.
    """

    number: int
    start: int
    entries: list[str]
    others: list[str]

    @property
    def indices(self) -> list[int]:
        return [int(entry.partition(":")[0][:20]) for entry in self.entries]

    @property
    def has_number_as_label(self) -> bool:
        return len(self.others) == 1 and bool(_LABEL.fullmatch(self.others[0]))

    @property
    def is_title(self) -> bool:
        return not self.entries and not _LABEL.fullmatch(self.others[0])


def look_at(file: File, reading: TableReading, is_expected: bool = False) -> LibsvmHead | None:
    """Return what a file's head shows if it is LIBSVM, or else None.

    Less is asked of a file that `is_expected` to be so, or whose name says so.
    """
    if file.kind not in ("text", "gzip") or binary.look_at(file, reading.edition):
        return None
    head, _ = file.head(_ENOUGH_HEAD_BYTES)
    is_expected = is_expected or bool(_SUFFIX.search(file.path)) or head.startswith(FIRST_LINE)
    if (":" not in head and not is_expected) or _ARFF_DATA.search(head):
        return None
    for separator in _SEPARATORS:
        if separator != " " and separator not in head:
            continue
        lines = _split(head, separator)
        n_titles = next((number for number, line in enumerate(lines) if not line.is_title), len(lines))
        titles = lines[:n_titles]
        rows = lines[n_titles:]
        if n_titles > TITLE_LINES or (titles and not rows) or not _have_the_shape(rows):
            continue
        if is_expected or _are_libsvm(file, titles, rows, separator, reading):
            return _summary(file, head, rows, separator)
    return None


def _split(head: str, separator: str) -> list[_Line]:
    lines = []
    start = len(BOM) if head.startswith(BOM) else 0
    for number, text in enumerate(Lines(head, start), start=1):
        words = text.partition("#")[0].replace(separator, " ").split()
        entries = [word for word in words if _ENTRY.fullmatch(word)]
        others = [word for word in words if not _ENTRY.fullmatch(word) and not word.startswith("qid:")]
        if others and entries and words[0] != others[0]:
            others.append("")  # A label after the entries is none, so this line does not have the shape.
        if entries or others:
            lines.append(_Line(number, start, entries, others))
        if len(lines) == _JUDGED_LINES and any(line.entries for line in lines):
            break
        start += len(text)
    return lines


def _have_the_shape(rows: Sequence[_Line]) -> bool:
    """Tell whether at least half of the lines have nothing but a label and entries. The parser names any other."""
    return 2 * sum(len(row.others) <= 1 for row in rows) >= len(rows)


def _are_libsvm(
    file: File, titles: Sequence[_Line], rows: Sequence[_Line], separator: str, reading: TableReading
) -> bool:
    """Tell whether lines that have the shape of LIBSVM are not rather a table of times or scores."""
    rows = [row for row in rows if len(row.others) <= 1]
    entries = [entry for row in rows for entry in row.entries]
    indices = [row.indices for row in rows if row.entries]
    if not entries:
        return False
    # In CSV, the blank within a timestamp parts what looks like a label from what looks like an entry.
    if any(may_be_time(word) for row in rows if row.entries and not row.has_number_as_label for word in row.others):
        return False

    has_commas_in_label = any("," in word for row in rows for word in row.others)
    values_as_written = entries if has_commas_in_label else [entry.replace(",", ".") for entry in entries]
    if 2 * sum(bool(_NUMERIC_ENTRY.fullmatch(entry)) for entry in values_as_written) < len(entries):
        return False

    widths = {len(row.entries) + len(row.others) for row in rows}
    is_ragged = len(widths) > 1
    has_header = bool(titles) and widths == {len(titles[-1].others)}
    have_labels = 2 * sum(row.has_number_as_label for row in rows) >= len(rows)
    are_rising = all(first < second for row in indices for first, second in pairwise(row))
    are_dense = len(indices) > 1 and all(row == indices[0] for row in indices) and indices[0][0] <= 1
    is_usual = separator == " " and have_labels and not has_header

    if all(map(_CLOCK.fullmatch, entries)):
        if not (is_usual and are_rising) or any(map(_PADDED.fullmatch, entries)):
            return False
        if are_dense or reading.separator:
            return are_dense
        raise InputError(
            f"{file.path}, line {rows[0].number}: cannot tell whether {entries[0]!r} is a time or an entry of LIBSVM; "
            f"give {reading.spelled('separator', 'space')} for times, or end the file's name in .svm"
        )
    if is_usual:
        return True
    are_many = len(entries) >= _MANY_ENTRIES * len(indices)
    return are_rising and (are_dense or are_many or is_ragged)


def _summary(file: File, head: str, rows: Sequence[_Line], separator: str) -> LibsvmHead:
    indices = [index for row in rows if len(row.others) <= 1 for index in row.indices]
    least_index = 0 if _ZERO_BASED.search(head) else min(indices, default=1)
    start, number = (rows[0].start, rows[0].number) if rows else (len(head), 1)
    line_entries = max((len(row.entries) for row in rows), default=0)
    body = file.length_of(head[:start])
    return LibsvmHead(separator, body, number - 1, least_index, max(indices, default=0), line_entries)
