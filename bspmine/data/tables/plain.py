"""Read plain text and arrays of numbers without Arrow, which is slower and takes long to load.

A chunk of text is plain if its rows are whole and not blank, its quotes only enclose fields, and its numbers have at
most 19 digits. Any other is left to Arrow, which also finds what is wrong with one.
"""

import re
from collections import defaultdict
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numba import uint64

from bspmine.data.baskets.tokens import CODES, FULL, STAMP, Tokens, intern, key_of
from bspmine.data.names import MISSING
from bspmine.data.records import CR, LF, QUOTE, Records, single_blanks
from bspmine.data.tables.collector import BLANKS, WORKLOAD, Collector
from bspmine.data.tables.numerals import number_at
from bspmine.device.arrays import Array, Bytes, Flags, Int32s, Int64s, Int64Table, Words
from bspmine.device.intrinsics import address
from bspmine.device.jit import at, compiled, inlined
from bspmine.device.kernel import kernel

_SPACE, _A, _Z = b" AZ"
_WHOLE, _NOT_PLAIN = -1, -2
_C_NAN = re.compile(r"[-+]?nan\(\w*\)", re.IGNORECASE | re.ASCII)
"""Such as -nan(ind), which C prints on Windows. Arrow takes it for NaN, though Python does not."""
_ABSENT = np.array(sorted(int.from_bytes(b"\1" + word.encode()) for word in MISSING))


@inlined
def _ends(byte: Any, separator: Any) -> Any:
    return (byte == separator) | (byte == LF) | (byte == CR)


@inlined
def _field(text: Any, i: Any, separator: Any) -> Any:
    """Its start and stop, without spaces or quotes around it, and its end; or a start of -1 if it is not plain."""
    if text[at(i)] == QUOTE:
        start = stop = i + 1
        while stop < len(text) - 2 and text[at(stop)] != QUOTE:
            stop += 1
        if text[at(stop)] != QUOTE:
            return -1, i, i
        end = stop + 1
    else:
        start = end = i
        while not _ends(text[at(end)], separator):
            end += 1
        stop = end
    while start < stop and text[at(start)] == _SPACE:
        start += 1
    while start < stop and text[at(stop - 1)] == _SPACE:
        stop -= 1
    return -1 if start < stop and text[at(start)] == QUOTE else start, stop, end


@inlined
def _is_absent(text: Any, start: Any, stop: Any, absent: Any) -> Any:
    word, found = 1, False
    for i in range(start, min(stop, start + 7)):
        word = word << 8 | text[at(i)] + 32 * (_A <= text[at(i)] <= _Z)
    for each in absent:
        found |= word == each
    return found


@compiled
def _parse(
    text: Bytes, separator: int, slots: Int64s, is_number: Flags, absent: Int64s, cells: Int64Table
) -> tuple[int, int]:
    """Field f goes to row `slots[f]` of `cells`: a number's bits, or else start << 32 | stop.

    Returns the rows, and _WHOLE, _NOT_PLAIN or else the slot where the next row has something other than a number.
    """
    i = row = 0
    while True:
        while i < len(text) and (text[at(i)] == LF or text[at(i)] == CR):
            i += 1
        if i == len(text) or row == cells.shape[1]:
            return row, _WHOLE if i == len(text) else _NOT_PLAIN
        is_filled = False
        for field in range(len(slots)):
            value, end, slot = np.nan, i, slots[field]
            if is_number[field]:
                value, end = number_at(text, i)
            cell, after = np.float64(value).view(np.int64), text[at(end)]
            if value == value and _ends(after, separator):
                is_filled = True
            else:
                start, stop, end = _field(text, i, separator)
                after = text[at(end)]
                if start < 0 or not _ends(after, separator):
                    return row, _NOT_PLAIN
                cell, is_filled = start << 32 | stop, is_filled | (start < stop and text[at(start)] > _SPACE)
                if is_number[field]:
                    value, close = number_at(text, start)
                    if _is_absent(text, start, stop, absent):
                        value = np.nan
                    elif value != value or close != stop:
                        cells[slot, row] = cell
                        return row, slot
                    cell = np.float64(value).view(np.int64)
            if (after == separator) != (field + 1 < len(slots)):
                return row, _NOT_PLAIN
            cells[at(slot), at(row)], i = cell, end + 1
        if not is_filled:
            return row, _NOT_PLAIN
        row += 1


@compiled
def _intern(text: Bytes, cells: Int64s, slots: Words, store: Words, starts: Int64s, state: Int64s, out: Int32s) -> int:
    """Returns how many there was room for."""
    for i in range(len(cells)):
        name, length = address(text) + (cells[i] >> 32), (cells[i] & 2**32 - 1) - (cells[i] >> 32)
        state[STAMP] += 1
        code = intern(slots, store, starts, state, uint64(state[STAMP]), key_of(name, length), name, length)
        if code == FULL:
            return i
        out[i] = code
    return len(cells)


def _is_word(text: str) -> bool:
    try:
        float(text)
    except ValueError:
        return text.lower() not in MISSING and not _C_NAN.fullmatch(text)
    return False


def _is_utf8(text: Bytes) -> bool:
    try:
        return bool(text.max() < 128 or str(text.data, "utf-8"))
    except UnicodeDecodeError:
        return False


class Parser:
    """Fills a collector with the `wanted` fields, and keeps its buffers and its tables of names between chunks."""

    def __init__(self, collector: Collector, wanted: Sequence[int]) -> None:
        self.collector, self._wanted = collector, list(wanted)
        self._cells = np.empty((len(wanted) + 1, 0), np.int64)  # the last row takes the fields that are left out
        self._tokens: dict[int, Tokens] = defaultdict(Tokens)
        self._codes: dict[int, Int32s] = defaultdict(lambda: np.empty(0, np.int32))

    def parsed(self, text: Bytes, records: Records) -> int | None:
        """The rows, if the chunk is plain. A column's first word makes it text, and the chunk is begun again."""
        columns, (slots, is_number) = self.collector.columns, np.zeros((2, records.width), np.int64)
        slots[:] = len(columns)
        slots[self._wanted] = range(len(columns))
        if self._cells.shape[1] < (most := min(int(np.count_nonzero(text <= CR)), len(text) // records.width)):
            self._cells = np.empty((len(self._cells), most + most // 8), np.int64)
        is_number[self._wanted] = [own.codes is None for own in columns]
        while True:
            rows, slot = _parse(text, ord(records.separator), slots, is_number > 0, _ABSENT, self._cells)
            if slot < 0:
                return rows if slot == _WHOLE else None
            start, stop = divmod(int(self._cells[slot, rows]), 2**32)
            if not _is_word(word := str(text[start:stop].data, "utf-8").strip(BLANKS)):
                return None
            columns[slot].meet_word(word, records.place(rows))
            is_number[self._wanted[slot]] = False

    def column(self, text: Bytes, slot: int, rows: int) -> Array | None:
        own, cells = self.collector.columns[slot], self._cells[slot, :rows]
        if own.codes is None or own.overflows:
            return None if own.overflows else cells.view(np.float64)
        tokens, done, found = self._tokens[slot], 0, np.empty(rows, np.int32)
        while (done := done + _intern(text, cells[done:], *tokens.arrays, found[done:])) < rows:
            tokens.grow()
        if tokens.state[CODES] > len(known := self._codes[slot]):
            new = own.coded(name.decode().strip(BLANKS) for name in tokens.names(len(known)))
            self._codes[slot] = np.append(known, new)
        return self._codes[slot].take(found)


@kernel("bytes", "cells", workload=WORKLOAD)
def parse_plain(parser: Parser, records: Records) -> tuple[bool, tuple[int, int]]:
    """Returns whether the chunk was plain. If not, none of it was taken."""
    size, width = len(records.chunk.text), len(parser.collector.columns)
    text = single_blanks(records.chunk.text) if records.separator == " " else records.chunk.text
    if not _is_utf8(text) or (rows := parser.parsed(text, records)) is None:
        return False, (0, 0)
    if rows:
        parser.collector.add([parser.column(text, slot, rows) for slot in range(width)], rows)
    return True, (size, rows * records.width)


@kernel("cells", workload=WORKLOAD)
def collect_numbers(
    collector: Collector, chunk: Array, wanted: Sequence[int], place: Callable[[int], str]
) -> tuple[None, tuple[int]]:
    """From a 2-D array. Single precision stays so."""
    numbers = chunk.astype(np.float32 if chunk.dtype == np.float32 else np.float64, copy=False)
    columns = [numbers[:, position] for position in wanted]
    for own, column in zip(collector.columns, columns, strict=True) if np.isinf(numbers).any() else ():
        own.check_finite(column, place)
    collector.add(columns, len(chunk))
    return None, (len(chunk) * len(wanted),)
