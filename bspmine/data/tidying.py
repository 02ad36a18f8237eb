"""Compiled passes that leave exactly one separator between two fields of a record, and none after the last.

Each copies whole records from `text` to `tidy`, which is as long, and returns the bytes that it wrote. What stands in
quotes is left as it is.
"""

from bspmine.backend.arrays import Bytes
from bspmine.backend.jit import compiled
from bspmine.data.quotes import CR, LF, QUOTE

_SPACE = ord(" ")
_TAB = ord("\t")
_EMPTY_QUOTES_BYTES = 2


@compiled
def squeeze_blanks(text: Bytes, starts_quoted: bool, tidy: Bytes) -> int:
    """Write one space for each run of spaces and tabs, and none at either end of a line."""
    size = 0
    is_quoted = starts_quoted
    may_open = True
    is_after_field = starts_quoted
    needs_space = False
    for i in range(len(text)):
        byte = text[i]
        if is_quoted:
            is_quoted = byte != QUOTE
            may_open = True  # A doubled quote closes the field, and opens it again.
        elif (byte == _SPACE) | (byte == _TAB):
            needs_space = is_after_field
            may_open = True
            continue
        else:
            is_after_field = (byte != LF) & (byte != CR)
            if needs_space and is_after_field:
                tidy[size] = _SPACE
                size += 1
            needs_space = False
            is_quoted = may_open and byte == QUOTE
            may_open = not is_after_field
        tidy[size] = byte
        size += 1
    return size


@compiled
def drop_closing_separators(text: Bytes, separator: int, width: int, tidy: Bytes) -> int:
    """Leave out each separator that follows a record's `width` fields, if only blanks or empty quotes follow it."""
    size = 0
    n_separators = 0
    closing_separator = -1
    is_quoted = False
    may_open = True
    for i in range(len(text)):
        byte = text[i]
        if is_quoted:
            is_quoted = byte != QUOTE
            may_open = True
            if is_quoted or size > closing_separator + _EMPTY_QUOTES_BYTES:
                closing_separator = -1
        elif (byte == LF) | (byte == CR):
            if closing_separator >= 0:
                size = closing_separator
            closing_separator = -1
            n_separators = 0
            may_open = True
        else:
            is_quoted = may_open and byte == QUOTE
            may_open = byte == separator
            if may_open:
                n_separators += 1
                closing_separator = size if n_separators == width else -1
            elif byte > _SPACE and not is_quoted:
                closing_separator = -1
        tidy[size] = byte
        size += 1
    return size
