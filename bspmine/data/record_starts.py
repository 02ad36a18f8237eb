"""Find the first record in a span of a CSV file, without reading the file from its top.

A *span* is a range of the file's bytes. Its first line either begins a record, or *starts quoted*: inside a field that
an earlier line opened. Only the text above can prove which, but the text below nearly always shows it.
"""

from collections.abc import Sequence
from typing import BinaryIO, Protocol

import numpy as np

from bspmine.backend.arrays import Bytes
from bspmine.data.chunks import Span, next_line_start, read_chunks
from bspmine.data.files import File
from bspmine.data.quotes import count_oddities, first_record_end, has_backslash_quote, last_line_end
from bspmine.data.records import rest_of_record, scan_records
from bspmine.data.rewriting import single_blanks, with_doubled_quotes

_WINDOW_BYTES = 2**12
_MAX_WINDOW_BYTES = 2**20
"""A guess looks at `_WINDOW_BYTES`, and at up to so many where they are odd and yet end no quoted field."""


class CsvPart(Protocol):
    """One CSV file of a source, whose records begin at byte `body` of its content."""

    @property
    def file(self) -> File: ...

    @property
    def body(self) -> int: ...

    @property
    def separator(self) -> str: ...


def first_record(
    part: CsvPart, content: BinaryIO, stored: BinaryIO, span: Span, width: int, starts_quoted: bool | None
) -> tuple[int, bool] | None:
    """Return where a record first begins from a span's start on, and whether the span's first line starts quoted.

    The span begins past the part's body. If `starts_quoted` is None, it is guessed from the records' `width`.
    Return None if no line begins in the span.
    """
    start, stop = span
    line_start = next_line_start(part.file, stored, start, stop)
    if line_start >= stop:
        return None
    if starts_quoted is None:
        content.seek(line_start)
        starts_quoted = _seems_to_start_quoted(content, part.separator, width + part.file.closes_rows)
    if not starts_quoted:
        return line_start, False
    rest = rest_of_record(part.file, content, line_start, part.separator, starts_quoted=True)
    return min(rest.stop, part.file.size), True


def _seems_to_start_quoted(content: BinaryIO, separator: str, width: int) -> bool:
    """Tell whether the text from here on is better CSV if it starts quoted than if it does not."""
    sign = ord(separator)
    window = bytearray(content.read(_WINDOW_BYTES))
    while True:
        n_misfits, n_stray_quotes, _ = count_oddities(_as_parsed(window, separator, False), sign, width, False)
        if not n_misfits and not n_stray_quotes:
            return False
        text = _as_parsed(window, separator, True)
        if first_record_end(text, sign, True):
            break
        more = content.read(len(window)) if len(window) < _MAX_WINDOW_BYTES else b""
        if not more:
            return False
        window = window + more

    n_misfits_if_quoted, n_stray_quotes_if_quoted, n_quoted_fields = count_oddities(text, sign, width, True)
    if n_misfits or n_misfits_if_quoted:
        return not n_misfits_if_quoted
    # A lone quote, as in 5", is legal. It is taken for the end of a field only if other fields are quoted.
    return not n_stray_quotes_if_quoted and n_quoted_fields > 0


def _as_parsed(window: bytearray, separator: str, starts_quoted: bool) -> Bytes:
    """Return the window's whole lines as a parser would get them."""
    text = np.frombuffer(window, np.uint8)
    if has_backslash_quote(text):
        text = with_doubled_quotes(text[: last_line_end(text)], separator, starts_quoted)
    return single_blanks(text, starts_quoted) if separator == " " else text


def ends_quoted(part: CsvPart, span: Span, starts_quoted: Sequence[bool]) -> list[bool]:
    """Scan the lines of a span. For each way in which they may start, tell whether the next line starts quoted."""
    is_quoted = list(starts_quoted)
    for chunk in read_chunks(part.file, part.body, span):
        after = {}
        for before in set(is_quoted):
            _, scan = scan_records(part.file, chunk, part.separator, before)
            after[before] = scan.end < len(chunk.text)
        is_quoted = [after[before] for before in is_quoted]
    return is_quoted
