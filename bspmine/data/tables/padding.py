"""Find the numbers in text that are *padded*, which means that they begin with a zero and another digit, as 007 does.

A padded number's *width* is the count of its digits before any decimal sign. `agreement.codes` decides by the widths
whether a column holds codes.
"""

from typing import NamedTuple

import numpy as np
from numba import uint64

from bspmine.backend.arrays import Bytes, Int64s
from bspmine.backend.byte_masks import MASK_BYTES, equal_bytes
from bspmine.backend.intrinsics import address, trailing_zeros
from bspmine.backend.jit import compiled, inlined, unsigned
from bspmine.data.quotes import CR, LF, QUOTE

_ZERO, _NINE, _SPACE, _TAB, _COLON, _SLASH, _MINUS = b"09 \t:/-"


class PaddedFields(NamedTuple):
    """For each field of a record, the `counts` of its padded cells, and their `least` and `most` widths."""

    counts: Int64s
    least: Int64s
    most: Int64s


def padded_fields(text: Bytes, separator: str, width: int) -> PaddedFields:
    """Scan whole records of CSV that have `width` fields. What it finds in fields that are no numbers means nothing."""
    found = PaddedFields(np.zeros(width, np.int64), np.full(width, len(text), np.int64), np.zeros(width, np.int64))
    _scan_padding(text, ord(separator), *found)
    return found


@inlined
def _is_digit(byte: int) -> bool:
    return (byte >= _ZERO) & (byte <= _NINE)


@inlined
def _may_have_padding(text: Bytes, separator: int) -> bool:
    """Look for a zero and a digit at the start of a word that is no date or clock. The loop is vectorised."""
    is_found = len(text) > 1 and text[0] == _ZERO and _is_digit(text[1])
    sign = np.uint8(separator)
    for i in range(len(text) - 3):
        before = text[unsigned(i)]
        after = text[unsigned(i + 3)]
        begins_word = (before <= QUOTE) | (before == sign)
        is_time = (after != sign) & ((after == _COLON) | (after == _SLASH) | (after == _MINUS))
        is_padded = (text[unsigned(i + 1)] == _ZERO) & _is_digit(text[unsigned(i + 2)])
        is_found |= begins_word & is_padded & (not is_time)
    return is_found


@inlined
def _delimiters(text: Bytes, start: int, separator: int) -> int:
    """Return a word with a bit for each separator, line end and quote among the `MASK_BYTES` bytes from `start` on."""
    if start + MASK_BYTES <= len(text):
        block = address(text) + start
        line_ends = equal_bytes(block, LF) | equal_bytes(block, CR)
        return line_ends | equal_bytes(block, separator) | equal_bytes(block, QUOTE)
    found = uint64(0)
    for i in range(start, len(text)):
        byte = text[unsigned(i)]
        is_delimiter = (byte == LF) | (byte == CR) | (byte == separator) | (byte == QUOTE)
        found |= uint64(is_delimiter) << uint64(i - start)
    return found


@inlined
def _padded_width(text: Bytes, start: int, separator: int) -> int:
    """Return the width of the cell that begins at `start`, or 0 if it is not padded."""
    while start < len(text) and text[unsigned(start)] <= QUOTE:
        byte = text[unsigned(start)]
        is_skipped = (byte == QUOTE) | (byte == _SPACE) | (byte == _TAB)
        if byte == separator or not is_skipped:
            return 0
        start += 1
    if start + 1 >= len(text):
        return 0
    is_padded = (text[unsigned(start)] == _ZERO) & _is_digit(text[unsigned(start + 1)])
    if not is_padded:
        return 0
    end = start + 2
    while end < len(text) and _is_digit(text[unsigned(end)]):
        end += 1
    return end - start


@compiled
def _scan_padding(text: Bytes, separator: int, counts: Int64s, least: Int64s, most: Int64s) -> None:
    """Step from one delimiter to the next, and look only at the first bytes of each cell."""
    if not _may_have_padding(text, separator):
        return
    width = _padded_width(text, 0, separator)
    if width:
        counts[0] = 1
        least[0] = width
        most[0] = width

    field = 0
    is_quoted = False
    may_open_at = 0
    for block_start in range(0, len(text), MASK_BYTES):
        delimiters = _delimiters(text, block_start, separator)
        while delimiters:
            i = block_start + trailing_zeros(delimiters)
            delimiters &= delimiters - uint64(1)
            byte = text[unsigned(i)]
            if byte == QUOTE:
                if is_quoted:
                    may_open_at = i + 1  # A doubled quote closes the field, and opens it again.
                is_quoted = not is_quoted and i == may_open_at
                continue
            if is_quoted:
                continue

            field = field + 1 if byte == separator else 0
            may_open_at = i + 1
            width = _padded_width(text, i + 1, separator)
            if width and field < len(counts):
                counts[unsigned(field)] += 1
                least[unsigned(field)] = min(least[unsigned(field)], width)
                most[unsigned(field)] = max(most[unsigned(field)], width)
