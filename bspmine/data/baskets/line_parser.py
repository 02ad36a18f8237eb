"""The compiled parser of text that has one basket a line. It turns bytes into rows of item codes, in CSR form.

A field is trimmed of *blanks*, which are the space and all bytes below it. It may be quoted as in CSV, but cannot
hold a line end. If the separator is a space, any run of blanks separates.
"""

from typing import Any

import numpy as np
from numba import uint64

from bspmine.backend.arrays import Bytes, Int32s, Int64s, Words
from bspmine.backend.intrinsics import address, trailing_zeros, word_at
from bspmine.backend.jit import compiled, inlined, unsigned
from bspmine.data.baskets.tokens import FULL, STAMP, WORD_BYTES, intern, key_of, short_key

# The parser's status.
DONE = 0
TABLE_FULL = 1
OPEN_QUOTE = 2
TEXT_AFTER_QUOTE = 3
NUL_BYTE = 4

# The values of `comments.Comments`.
_NO_COMMENTS = 0
_ANY_SIGN = 2

_SPACE = ord(" ")
_QUOTE = ord('"')
_LF = ord("\n")
_CR = ord("\r")
_HASH = ord("#")
_PERCENT = ord("%")
_AT = ord("@")
_ONE_IN_EACH_BYTE = np.uint64(0x0101010101010101)


@inlined
def _bytes_before_blank(word: Any) -> int:
    """Return how many of a word's bytes come before its first blank, or 8 if it has none."""
    # Subtracting from all bytes at once sets the top bit of a blank. Bytes that had that bit already are masked out.
    borrowed = word - _ONE_IN_EACH_BYTE * uint64(_SPACE + 1)
    return trailing_zeros(borrowed & ~word & (_ONE_IN_EACH_BYTE << uint64(7))) >> 3


@inlined
def _ends_field(byte: int, separator: int) -> bool:
    if separator == _SPACE:
        return byte <= _SPACE
    return (byte == separator) | (byte == _LF) | (byte == _CR) | (byte == 0)


@inlined
def _unquote(text: Bytes, position: int, separator: int, unquoted: Bytes) -> tuple[int, int, int]:
    """Copy the quoted field that opens at `position` to `unquoted`, trimmed and with each doubled quote as one.

    Return the name's length, the position of the byte that ends the field, and a status.
    """
    n_copied = 0
    length = 0
    while True:
        position += 1
        byte = text[unsigned(position)]
        if (byte == _LF) | (byte == _CR):
            return 0, position, OPEN_QUOTE
        if byte == _QUOTE:
            position += 1
            if text[unsigned(position)] != _QUOTE:
                break
        if n_copied or byte > _SPACE:
            unquoted[unsigned(n_copied)] = byte
            n_copied += 1
            length = n_copied if byte > _SPACE else length
    while text[unsigned(position)] <= _SPACE and not _ends_field(text[unsigned(position)], separator):
        position += 1
    status = DONE if _ends_field(text[unsigned(position)], separator) else TEXT_AFTER_QUOTE
    return length, position, status


@compiled
def comment_length(text: Bytes, line_start: int, separator: int, comments: int) -> int:
    """Return the bytes that a line has before its end if it is a comment, and otherwise 0."""
    position = line_start
    while position < len(text) and text[position] == _SPACE:
        position += 1
    if comments == _ANY_SIGN and position < len(text) and text[position] == _QUOTE:
        position += 1
    if comments == _NO_COMMENTS or position + 1 >= len(text):
        return 0
    sign = text[position]
    if comments == _ANY_SIGN:
        is_comment = (sign == _HASH) | (sign == _PERCENT) | (sign == _AT)
    else:
        is_alone = (text[position + 1] <= _SPACE) | (text[position + 1] == separator)
        is_comment = ((sign == _HASH) | (sign == _PERCENT)) & is_alone
    if not is_comment:
        return 0
    while (text[position] != _LF) & (text[position] != _CR):
        position += 1
    return position - line_start


@inlined
def _may_begin_comment(byte: int) -> bool:
    """Return False for the first byte of most lines, at the cost of two comparisons."""
    return (byte <= _PERCENT) | (byte == _AT)


@compiled
def parse_baskets(
    text: Bytes,
    position: int,
    separator: int,
    has_ids: bool,
    comments: int,
    slots: Words,
    store: Words,
    starts: Int64s,
    state: Int64s,
    offsets: Int32s,
    n_rows: int,
    items: Int32s,
    unquoted: Bytes,
) -> tuple[int, int, int]:
    """Parse the lines of `text` from `position` on, and append their baskets to the `n_rows` rows so far.

    Parameters
    ----------
    text
        Whole lines, in a buffer that has 8 spare bytes after them.
    has_ids
        Whether the first field of each line is an id, which is skipped. A line that has only an id is an empty basket.
    comments
        Which lines are comments, and are skipped. The line at `position` is not looked at for that.
    slots, store, starts, state
        The arrays of the table of names in `tokens`.
    offsets, items
        The rows in CSR form. Each has space for all that the text can hold.
    unquoted
        Work space, 8 bytes longer than the text.

    Returns
    -------
    A status, the start of the first line that was not parsed, and the new number of rows. After TABLE_FULL, the caller
    grows the table and calls again with those two.
    """
    text_address = address(text)
    line_start = position
    n_items = np.int64(offsets[n_rows])
    stamp = state[STAMP] + 1
    expects_id = has_ids
    while position < len(text):
        byte = text[unsigned(position)]
        begins_field = byte > _SPACE and byte != separator
        if begins_field:
            name = text_address + position
            word = word_at(name)
            length = _bytes_before_blank(word)
            if byte == _QUOTE:
                length, position, status = _unquote(text, position, separator, unquoted)
                if status != DONE:
                    return status, line_start, n_rows
                name = address(unquoted)
                key = key_of(name, length)
            elif separator == _SPACE and length < WORD_BYTES:
                # The usual case of a short number needs no loop over its bytes.
                key = short_key(word, length)
                position += length
            else:
                field_start = position
                while not _ends_field(text[unsigned(position)], separator):
                    position += 1
                length = position - field_start
                while text[unsigned(field_start + length - 1)] <= _SPACE:
                    length -= 1
                key = key_of(name, length)

            if expects_id:
                expects_id = False
            elif length:
                code = intern(slots, store, starts, state, stamp, key, name, length)
                if code == FULL:
                    state[STAMP] = stamp
                    return TABLE_FULL, line_start, n_rows
                # A repeated item has a negative code, and the next item overwrites it.
                items[unsigned(n_items)] = code
                n_items += code >= 0
            byte = text[unsigned(position)]

        position += 1
        if byte < _SPACE:
            if (byte == _LF) | (byte == _CR):
                line_start = position
                has_items = n_items > offsets[unsigned(n_rows)]
                if has_items or expects_id != has_ids:
                    n_rows += 1
                    stamp += 1
                    expects_id = has_ids
                    offsets[unsigned(n_rows)] = n_items
                if comments and _may_begin_comment(text[unsigned(position)]):
                    position += comment_length(text, position, separator, comments)
            elif byte == 0:
                return NUL_BYTE, line_start, n_rows
    state[STAMP] = stamp - 1
    return DONE, position, n_rows
