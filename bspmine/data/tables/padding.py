"""Find the numbers in text that are *padded*, which means that they begin with a zero and another digit, as 007 does.

A padded number's *width* is the count of its digits before any decimal sign. `agreement.codes` decides by the widths
whether a column holds codes.
"""

from typing import NamedTuple

import numpy as np

from bspmine.backend.arrays import Bytes, Int64s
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


@compiled
def _scan_padding(text: Bytes, separator: int, counts: Int64s, least: Int64s, most: Int64s) -> None:
    if not _may_have_padding(text, separator):
        return
    field = 0
    is_at_start = True
    is_quoted = False
    may_open = True
    for i in range(len(text) - 1):
        byte = text[unsigned(i)]
        if is_at_start & (byte == _ZERO) & _is_digit(text[unsigned(i + 1)]) & (field < len(counts)):
            end = i + 2
            while end < len(text) and _is_digit(text[unsigned(end)]):
                end += 1
            counts[field] += 1
            least[field] = min(least[field], end - i)
            most[field] = max(most[field], end - i)

        # The rest has no branch, since the ends of fields cannot be predicted.
        is_quote = byte == QUOTE
        is_outside = not is_quoted
        ends_record = is_outside & ((byte == LF) | (byte == CR))
        ends_field = ends_record | (is_outside & (byte == separator))
        opens = is_outside & may_open & is_quote
        may_open = is_quoted | ends_field  # A doubled quote closes the field, and opens it again.
        is_quoted = opens | (is_quoted & (not is_quote))
        is_at_start = ends_field | (is_at_start & (is_quote | (byte == _SPACE) | (byte == _TAB)))
        field = (field + ends_field) * (not ends_record)
