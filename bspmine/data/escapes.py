r"""Rewrite quotes that a backslash escapes, as Spark and R write them, into the doubled quotes of standard CSV.

Nothing in a file says which way it has, and `"C:\dir\"` is a whole field of standard CSV. So each line that has `\"`
is followed both ways, and is rewritten only if it is better CSV with escapes. That needs nothing from far above, so the
result is the same wherever a rank begins. The text keeps its length.
"""

from bspmine.backend.arrays import Bytes
from bspmine.backend.jit import compiled, inlined

LOOKAHEAD_BYTES = 2**12
"""If one way leaves a field open at the line's end, the lines within so many bytes show which is right."""

# How a line ends.
_MALFORMED = 0
_OPEN = 1
_CLOSED = 2

_QUOTE = ord('"')
_BACKSLASH = ord("\\")
_LF = ord("\n")
_CR = ord("\r")
_SPACE = ord(" ")


@inlined
def is_line_end(byte: int) -> bool:
    """Tell whether a byte is a line feed or a carriage return."""
    return (byte == _LF) | (byte == _CR)


@inlined
def _is_padding(byte: int, separator: int) -> bool:
    return byte <= _SPACE and byte != separator and not is_line_end(byte)


@inlined
def _is_escape(text: Bytes, position: int) -> bool:
    if text[position] != _BACKSLASH:
        return False
    return (text[position + 1] == _QUOTE) | (text[position + 1] == _BACKSLASH)


@inlined
def _closing_quote(text: Bytes, position: int, has_escapes: bool) -> int:
    """Return the position of the quote that ends a quoted field, or else of the line's end."""
    while not is_line_end(text[position]):
        if has_escapes and _is_escape(text, position):
            position += 2
        elif text[position] != _QUOTE:
            position += 1
        elif not has_escapes and text[position + 1] == _QUOTE:
            position += 2
        else:
            break
    return position


@compiled
def _double_quotes(text: Bytes, start: int, stop: int) -> None:
    """Rewrite the inside of a quoted field, or its part on one line.

    A whole field that has an escaped quote also loses one of each two backslashes. Blanks at its end make up for them.
    """
    has_quote = False
    for i in range(start, stop):
        has_quote |= text[i] == _QUOTE
    halves_backslashes = has_quote and text[stop] == _QUOTE and start > 0 and text[start - 1] == _QUOTE

    position = start
    written = start
    while position < stop:
        if _is_escape(text, position):
            position += 1
            if text[position] == _QUOTE or not halves_backslashes:
                text[written] = text[position]
                written += 1
        text[written] = text[position]
        written += 1
        position += 1
    for i in range(written, stop):
        text[i] = _SPACE


@compiled
def _follow_line(text: Bytes, position: int, separator: int, is_quoted: bool, has_escapes: bool, rewrites: bool) -> int:
    """Return how the line at `position` ends, if it `has_escapes` or if it has not. It may begin inside quotes."""
    while True:
        if not is_quoted:
            while _is_padding(text[position], separator):
                position += 1
            is_quoted = text[position] == _QUOTE
            position += is_quoted
        if is_quoted:
            stop = _closing_quote(text, position, has_escapes)
            if rewrites:
                _double_quotes(text, position, stop)
            if text[stop] != _QUOTE:
                return _OPEN
            position = stop + 1
            while _is_padding(text[position], separator):
                position += 1
            if text[position] != separator and not is_line_end(text[position]):
                return _MALFORMED

        while text[position] != separator and not is_line_end(text[position]):
            if text[position] == _QUOTE:
                return _MALFORMED
            position += 1
        if is_line_end(text[position]):
            return _CLOSED
        position += 1
        is_quoted = False


@compiled
def _is_better_with_escapes(
    text: Bytes, start: int, end: int, separator: int, is_quoted: bool, fields_span_lines: bool
) -> bool:
    """Judge the line from `start` to `end`. Where both ways are as good, standard CSV wins."""
    standard = _follow_line(text, start, separator, is_quoted, False, False)
    escaped = _follow_line(text, start, separator, is_quoted, True, False)
    if escaped == _MALFORMED or (standard == _CLOSED and escaped == _CLOSED):
        return False
    if not fields_span_lines:
        return escaped == _CLOSED
    if standard == _MALFORMED:
        return True

    # A field is left open, so both ways go on through the next lines, and the first to be malformed loses.
    has_standard_closed = standard == _CLOSED
    has_escaped_closed = escaped == _CLOSED
    line_start = end + 1
    for i in range(end + 1, min(end + LOOKAHEAD_BYTES, len(text))):
        if is_line_end(text[i]):
            standard = _follow_line(text, line_start, separator, standard == _OPEN, False, False)
            escaped = _follow_line(text, line_start, separator, escaped == _OPEN, True, False)
            if (standard == _MALFORMED) != (escaped == _MALFORMED):
                return standard == _MALFORMED
            if standard == _MALFORMED:
                break
            has_standard_closed |= standard == _CLOSED
            has_escaped_closed |= escaped == _CLOSED
            line_start = i + 1
    return has_escaped_closed and not has_standard_closed


@inlined
def _ends_quoted(text: Bytes, start: int, end: int, separator: int, is_quoted: bool) -> bool:
    """Follow a line's quotes as the parsers will, and tell whether it ends inside a field."""
    may_open = True
    for i in range(start, end):
        if is_quoted:
            is_quoted = text[i] != _QUOTE
            may_open = True
        else:
            is_quoted = may_open and text[i] == _QUOTE
            may_open = text[i] == separator
    return is_quoted


@compiled
def rewrite_lines(text: Bytes, size: int, separator: int, starts_quoted: bool, fields_span_lines: bool) -> None:
    """Rewrite the whole lines in `text[:size]`, in place. Any text after those is only looked at."""
    is_quoted = starts_quoted
    start = 0
    while True:
        end = start
        has_escaped_quote = False
        while end < size and not is_line_end(text[end]):
            has_escaped_quote |= end > start and text[end] == _QUOTE and text[end - 1] == _BACKSLASH
            end += 1
        if end == size:
            return
        if has_escaped_quote and _is_better_with_escapes(text, start, end, separator, is_quoted, fields_span_lines):
            _follow_line(text, start, separator, is_quoted, True, True)

        if fields_span_lines:
            is_quoted = _ends_quoted(text, start, end, separator, is_quoted)
        start = end + 1
