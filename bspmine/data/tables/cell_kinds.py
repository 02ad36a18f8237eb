"""The compiled loop of a column's summary: it tells each cell's kind, and enters its hash in a HyperLogLog sketch.

A cell is `text[start:stop]`, in UTF-8. It is missing, a whole number, a fraction, or else a word.
"""

import numpy as np
from numba import uint64

from bspmine.backend.arrays import Bytes, Int64s
from bspmine.backend.intrinsics import address, trailing_zeros
from bspmine.backend.jit import compiled, inlined, unsigned
from bspmine.data.baskets.tokens import key_of
from bspmine.data.names import MISSING
from bspmine.data.tables.decimals import GAPS, PHONE_DIGITS

N_KINDS = 4
ABSENT, WHOLE, FRACTION, WORD = range(N_KINDS)

_MISSING_KEYS = np.array(sorted(int.from_bytes(b"\1" + mark.encode()) for mark in MISSING))
"""Each mark for a missing value as one integer: a byte 1, which keeps the length, and then its bytes in lower case."""
_MAX_KEY_BYTES = 7
_GAP_KEYS = np.array([int.from_bytes(gap.encode()) for gap in GAPS])
"""The bytes of each gap as one integer."""
_MAX_GAP_BYTES = 3
_A, _Z, _ZERO, _NINE, _PLUS, _MINUS, _POINT, _COMMA, _E = b"AZ09+-.,e"
_LOWER_CASE_BIT = 32
_GROUP_DIGITS = 3
_MAX_EXPONENT_DIGITS = 3
_MIXING_FACTOR = np.uint64(0xD6E8FEB86659FD93)
_MAX_ZEROS = 48
"""The hash's lowest bits give the run of zeros, and its highest bits the register. The two must not overlap."""


def classify_and_hash(text: Bytes, starts: Int64s, stops: Int64s, registers: Bytes, has_default_marks: bool) -> Bytes:
    """Return the kind of each cell, and enter those that are not missing in the `registers`, which number 2ᵏ.

    `text` must have eight bytes to spare after the last cell. Without the default marks, only an empty cell is missing.
    """
    kinds = np.empty(len(starts), np.uint8)
    register_bits = len(registers).bit_length() - 1
    missing_keys = _MISSING_KEYS if has_default_marks else _MISSING_KEYS[:1]
    _classify_and_hash(text, starts, stops, missing_keys, _GAP_KEYS, kinds, registers, register_bits)
    return kinds


@inlined
def _is_missing(text: Bytes, start: int, stop: int, missing_keys: Int64s) -> bool:
    key = 1
    for i in range(start, min(stop, start + _MAX_KEY_BYTES)):
        byte = text[unsigned(i)]
        is_capital = _A <= byte <= _Z
        key = key << 8 | (byte + _LOWER_CASE_BIT * is_capital)
    is_found = False
    for missing_key in missing_keys:
        is_found |= key == missing_key
    return is_found


@inlined
def _after_sign(text: Bytes, i: int, stop: int) -> int:
    has_sign = i < stop and (text[unsigned(i)] == _PLUS or text[unsigned(i)] == _MINUS)
    return i + 1 if has_sign else i


@inlined
def _after_digits(text: Bytes, i: int, stop: int) -> int:
    while i < stop and _ZERO <= text[unsigned(i)] <= _NINE:
        i += 1
    return i


@inlined
def _kind_of(text: Bytes, start: int, stop: int) -> int:
    """Return the kind of a cell that is not missing. A number may have either decimal sign, and the other in groups."""
    start = _after_sign(text, start, stop)
    end = _after_digits(text, start, stop)
    n_digits = end - start
    kind = WHOLE
    group_sign = -1
    while end < stop and (text[unsigned(end)] == _POINT or text[unsigned(end)] == _COMMA):
        sign = int(text[unsigned(end)])
        start = end + 1
        end = _after_digits(text, start, stop)
        n_digits += end - start
        kind = FRACTION
        if end - start != _GROUP_DIGITS:  # So this sign is the decimal one.
            if sign == group_sign:
                return WORD
            break
        group_sign = sign

    has_exponent = end < stop and text[unsigned(end)] | _LOWER_CASE_BIT == _E
    if has_exponent:
        start = _after_sign(text, end + 1, stop)
        end = _after_digits(text, start, stop)
        if not 0 < end - start <= _MAX_EXPONENT_DIGITS:
            return WORD
    return kind if n_digits and end == stop else WORD


@inlined
def _after_gap(text: Bytes, i: int, stop: int, gap_keys: Int64s) -> int:
    """Return where the gap that begins at `i` ends, or `i` if there is none."""
    key = 0
    for last in range(i, min(stop, i + _MAX_GAP_BYTES)):
        key = key << 8 | text[unsigned(last)]
        for gap_key in gap_keys:
            if key == gap_key:
                return last + 1
    return i


@inlined
def _kind_with_gaps(text: Bytes, first: int, stop: int, gap_keys: Int64s) -> int:
    """Return the kind of a cell that is a word unless gaps group its digits. This follows `decimals.is_number`."""
    start = _after_sign(text, first, stop)
    end = _after_digits(text, start, stop)
    n_digits = end - start
    if not 0 < n_digits <= _GROUP_DIGITS or text[unsigned(start)] == _ZERO:
        return WORD
    start = _after_gap(text, end, stop, gap_keys)
    while start > end:
        end = _after_digits(text, start, stop)
        if end - start != _GROUP_DIGITS:
            return WORD
        n_digits += _GROUP_DIGITS
        start = _after_gap(text, end, stop, gap_keys)

    if end == stop:
        may_be_phone = n_digits >= PHONE_DIGITS and text[unsigned(first)] != _MINUS
        return WORD if may_be_phone else WHOLE
    has_decimal_sign = text[unsigned(end)] == _POINT or text[unsigned(end)] == _COMMA
    return FRACTION if has_decimal_sign and _after_digits(text, end + 1, stop) == stop else WORD


@inlined
def _hash_of(text: Bytes, start: int, stop: int) -> int:
    """Return a hash whose 64 bits are all well mixed, which those of a key for a hash table need not be."""
    key = key_of(address(text) + start, stop - start)
    for _ in range(2):
        key = (key ^ key >> uint64(32)) * _MIXING_FACTOR
    return key ^ key >> uint64(32)


@compiled
def _classify_and_hash(
    text: Bytes,
    starts: Int64s,
    stops: Int64s,
    missing_keys: Int64s,
    gap_keys: Int64s,
    kinds: Bytes,
    registers: Bytes,
    register_bits: int,
) -> None:
    for cell in range(len(starts)):
        start = starts[cell]
        stop = stops[cell]
        if _is_missing(text, start, stop, missing_keys):
            kinds[cell] = ABSENT
            continue
        kind = _kind_of(text, start, stop)
        kinds[cell] = _kind_with_gaps(text, start, stop, gap_keys) if kind == WORD else kind

        # Each register keeps the longest run of zeros among the hashes that it has been given, plus one.
        hashed = _hash_of(text, start, stop)
        register = hashed >> uint64(64 - register_bits)
        n_zeros = trailing_zeros(hashed | uint64(1 << _MAX_ZEROS))
        registers[register] = max(registers[register], 1 + n_zeros)
