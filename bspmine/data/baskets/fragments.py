"""Break a line of items that is longer than a chunk into *fragments*, so that it can be read within a memory budget.

A fragment ends after a whole field. It is given a line end, so the parser takes it for a line of its own, and the rows
of one line's fragments are joined afterwards.
"""

import re
from collections.abc import Iterable, Iterator

import numpy as np

from bspmine.data.chunks import Cut, TextChunk
from bspmine.data.files import LINE_LIMIT, File

_LF = ord("\n")
_CR = ord("\r")
_BLANKS = rb"\x01-\x20"


def after_last_field(separator: str) -> Cut:
    """Return a function that finds the end of the last separator outside quotes, in a buffer that holds part of a line.

    >>> after_last_field(",")(bytearray(b'tea,"milk, whole'), 16)
    4
    """
    # All repeats are possessive, so that a giant line takes no memory for backtracking.
    signs = _BLANKS if separator == " " else b"\\x%02x" % ord(separator)
    leading_blanks = rb"(?:(?![%b])[%b])*+" % (signs, _BLANKS)
    closed_quotes_or_none = rb'(?:"(?:[^"]++|"")*+"|(?!"))'
    up_to_separator = rb"[^%b]*+[%b]" % (signs, signs)
    whole_fields = re.compile(b"(?:%b%b%b)*+" % (leading_blanks, closed_quotes_or_none, up_to_separator))

    def cut(buffer: bytearray, filled: int) -> int:
        has_quotes = buffer.find(b'"', 0, filled) >= 0
        if not has_quotes:
            last_separator = buffer.rfind(separator.encode(), 0, filled)
            if last_separator >= 0:
                return last_separator + 1
        found = whole_fields.match(buffer, 0, filled)
        return found.end() if found else 0

    return cut


def fragments(file: File, chunks: Iterable[TextChunk]) -> Iterator[tuple[TextChunk, bool]]:
    """Yield chunks that all have a line end, each with whether it continues the line of the chunk before.

    A fragment is a chunk of its own, which holds no other line.
    """
    open_line_start: int | None = None
    for chunk in chunks:
        text = chunk.text
        ends_inside_line = text[-1] not in (_LF, _CR)
        if ends_inside_line:
            text[-1] = _LF  # That byte is a separator.
            yield chunk, open_line_start is not None
            if open_line_start is None:
                open_line_start = chunk.position
            if chunk.position + len(text) - open_line_start >= LINE_LIMIT:
                raise file.line_too_long(open_line_start)
        elif open_line_start is not None:
            # The chunk has the line's last fragment, and then other lines.
            end = int(np.argmax((text == _LF) | (text == _CR))) + 1
            yield TextChunk(text[:end], chunk.position), True
            yield TextChunk(text[end:], chunk.position + file.length_of(text[:end])), False
            open_line_start = None
        else:
            yield chunk, False
