"""Find where the records of CSV text end, given that a quoted field may hold a line end.

A quote opens a field only at the field's start. Inside such a field, two quotes stand for one. Arrow reads them so too.
A line *starts quoted* if the line end before it lies inside such a field. Otherwise it begins a record.
Text in which a backslash escapes a quote must be rewritten first, and `scan_quotes` tells where that may be needed.
"""

from typing import NamedTuple

from bspmine.backend.arrays import Bytes
from bspmine.backend.jit import compiled, unsigned
from bspmine.backend.kernel import kernel
from bspmine.data.chunks import WORKLOAD

QUOTE = ord('"')
LF = ord("\n")
CR = ord("\r")
_BACKSLASH = ord("\\")
_SPACE = ord(" ")
_TAB = ord("\t")
_MAX_ASCII = 127


class TextScan(NamedTuple):
    """Where the last whole record of some text `end`s, or 0 if none does, and what a parser should know of the text."""

    end: int
    is_ascii: bool
    has_quote: bool
    has_quoted_line_end: bool
    has_backslash_quote: bool = False


@kernel("bytes", workload=WORKLOAD)
def scan_quotes(text: Bytes, separator: str, starts_quoted: bool = False) -> tuple[TextScan, tuple[int]]:
    """Scan text that begins with a line. It is uint8.

    The unit is its bytes, which count only if it has a quote. Otherwise one quick pass shows that, and just its last
    line needs a closer look.
    """
    is_ascii, has_quote = _survey(text)
    if has_quote:
        end, has_quoted_line_end = _follow_quotes(text, ord(separator), starts_quoted)
        return TextScan(end, is_ascii, has_quote, has_quoted_line_end, has_backslash_quote(text)), (len(text),)
    end = last_line_end(text)
    if starts_quoted:
        return TextScan(0, is_ascii, has_quote, has_quoted_line_end=end > 0), (0,)
    return TextScan(end, is_ascii, has_quote, has_quoted_line_end=False), (0,)


def double_escaped_quotes(text: Bytes, separator: str) -> None:
    """Rewrite escaped quotes as doubled ones, in place, in whole lines whose quoted fields hold no line end."""
    if has_backslash_quote(text):
        from bspmine.data.escapes import rewrite_lines

        rewrite_lines(text, len(text), ord(separator), False, False)


@compiled
def has_backslash_quote(text: Bytes) -> bool:
    """Tell whether a quote follows a backslash anywhere in the text. With no early exit, the loop is vectorised."""
    is_found = False
    for i in range(len(text) - 1):
        is_found |= (text[unsigned(i)] == _BACKSLASH) & (text[unsigned(i + 1)] == QUOTE)
    return is_found


@compiled
def _survey(text: Bytes) -> tuple[bool, bool]:
    """Tell whether the text is ASCII, and whether it has a quote. With no early exit, the loop is vectorised."""
    has_high_byte = False
    has_quote = False
    for i in range(len(text)):
        has_high_byte |= text[i] > _MAX_ASCII
        has_quote |= text[i] == QUOTE
    return not has_high_byte, has_quote


@compiled
def _follow_quotes(text: Bytes, separator: int, starts_quoted: bool) -> tuple[int, bool]:
    record_end = 0
    has_quoted_line_end = False
    is_quoted = starts_quoted
    may_open = True
    for i in range(len(text)):
        byte = text[i]
        is_line_end = (byte == LF) | (byte == CR)
        if is_quoted:
            is_quoted = byte != QUOTE
            may_open = True  # A doubled quote closes the field, and opens it again.
            has_quoted_line_end |= is_line_end
        else:
            is_quoted = may_open and byte == QUOTE
            may_open = is_line_end or byte == separator
            if is_line_end:
                record_end = i + 1
    return record_end, has_quoted_line_end


@compiled
def last_line_end(text: Bytes) -> int:
    """Return where the last whole line of the text ends, or 0 if it has none."""
    end = len(text)
    while end and text[end - 1] != LF and text[end - 1] != CR:
        end -= 1
    return end


@compiled
def first_record_end(text: Bytes, separator: int, starts_quoted: bool) -> int:
    """Return where the first record ends in text that begins with a line, or 0 if none does."""
    is_quoted = starts_quoted
    may_open = True
    for i in range(len(text)):
        byte = text[i]
        if is_quoted:
            is_quoted = byte != QUOTE
            may_open = True
        elif (byte == LF) | (byte == CR):
            return i + 1
        else:
            is_quoted = may_open and byte == QUOTE
            may_open = byte == separator
    return 0


@compiled
def count_oddities(text: Bytes, separator: int, width: int, starts_quoted: bool) -> tuple[int, int, int]:
    """Follow text that begins with a line, and count what shows whether that line really `starts_quoted`.

    Return the whole records that are not blank and have another width, the quotes that stand inside a field, and the
    fields that a quote opens.
    """
    n_misfits = 0
    n_stray_quotes = 0
    n_quoted_fields = 0
    n_fields = 1
    is_whole = not starts_quoted
    is_blank = True
    is_quoted = starts_quoted
    is_after_quote = False
    may_open = True
    for i in range(len(text)):
        byte = text[i]
        is_line_end = (byte == LF) | (byte == CR)
        ends_field = is_line_end | (byte == separator)
        if is_quoted:
            is_quoted = byte != QUOTE
            is_after_quote = True
            may_open = True
            continue

        is_quoted = may_open and byte == QUOTE
        if byte == QUOTE:
            n_stray_quotes += not is_quoted
            n_quoted_fields += is_quoted and not is_after_quote
        else:
            n_stray_quotes += is_after_quote and not ends_field
        is_after_quote = False
        may_open = ends_field
        is_blank &= ends_field | (byte == _SPACE) | (byte == _TAB)
        n_fields += byte == separator
        if is_line_end:
            n_misfits += is_whole and not is_blank and n_fields != width
            n_fields = 1
            is_whole = True
            is_blank = True
    return n_misfits, n_stray_quotes, n_quoted_fields
