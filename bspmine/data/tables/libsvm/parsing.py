"""Turn chunks of LIBSVM's text into labels and entries.

Compiled code finds the lines, reads the indices, and copies the numbers' letters. Arrow then rounds those to floats.
"""

from enum import IntEnum
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from bspmine.backend.arrays import Array, Bytes, Int32s, Int64s
from bspmine.backend.jit import compiled, inlined, unsigned
from bspmine.backend.kernel import kernel
from bspmine.data.arrow_buffers import POOL, ArrowArray, from_strings, to_floats
from bspmine.data.tables.marks import MissingMarks
from bspmine.data.tables.sparse_rows import MAX_COLUMNS, SparseRows

WORKLOAD = "bspmine.data.tables.libsvm.workload:reading"

_LF, _CR, _SPACE, _HASH, _COLON, _PLUS, _MINUS, _ZERO, _NINE, _Q, _I, _D = b"\n\r #:+-09qid"
_SHOWN_LETTERS = 40


class _Fault(IntEnum):
    NONE = 0
    NO_LABEL = 1
    NO_ENTRY = 2
    LARGE_INDEX = 3


_PROBLEMS = {
    _Fault.NO_LABEL: "begins with {!r}, where LIBSVM has a label; begin each line with one number, such as 0",
    _Fault.NO_ENTRY: "has {!r}, where LIBSVM has an entry such as 3:0.5; mend the line",
    _Fault.LARGE_INDEX: (
        f"has {{!r}}, and LIBSVM's indices may reach {MAX_COLUMNS - 1:,}; number the features without gaps"
    ),
}


class BadLine(Exception):
    """A `problem` with the line that has the byte `offset` of a chunk. Of several, the first line's is raised."""

    def __init__(self, offset: int, problem: str) -> None:
        self.offset = offset
        self.problem = problem


class ParsedChunk(NamedTuple):
    """Some rows, whose columns are the file's own indices, with the label of each and the byte at which it `starts`."""

    labels: Array
    rows: SparseRows
    starts: Array


@inlined
def _ends_line(letter: int) -> bool:
    return (letter == _LF) | (letter == _CR) | (letter == _HASH)


@inlined
def _is_in_word(letter: int, separator: int) -> bool:
    return letter > _SPACE and letter != separator and letter != _HASH


@inlined
def _copy_number(text: Bytes, at: int, separator: int, letters: Bytes, n_letters: int) -> tuple[int, int]:
    """Append the word at `at` to the `letters`, without a plus sign. Return the word's end and the new length."""
    if text[at] == _PLUS and text[at + 1] != _MINUS and _is_in_word(text[at + 1], separator):
        at += 1
    while _is_in_word(text[unsigned(at)], separator):
        letters[unsigned(n_letters)] = text[unsigned(at)]
        n_letters += 1
        at += 1
    return at, n_letters


@compiled
def _scan(
    text: Bytes,
    separator: int,
    starts: Int64s,
    indptr: Int64s,
    indices: Int32s,
    label_letters: Bytes,
    label_offsets: Int32s,
    value_letters: Bytes,
    value_offsets: Int32s,
) -> tuple[int, int, int]:
    """Read whole lines up to the first that is malformed. Return the rows, a `_Fault`, and the byte of its word."""
    n_rows = 0
    n_entries = 0
    n_value_letters = 0
    has_label = False
    at = 0
    while at < len(text):
        letter = text[unsigned(at)]
        word_start = at
        if _ends_line(letter):
            while text[at] != _LF and text[at] != _CR:
                at += 1
            at += 1
            if has_label:
                n_rows += 1
                indptr[n_rows] = n_entries
            has_label = False
        elif not _is_in_word(letter, separator):
            at += 1
        elif not has_label:
            at, n_letters = _copy_number(text, at, separator, label_letters, int(label_offsets[n_rows]))
            for position in range(word_start, at):
                if text[position] == _COLON:
                    return n_rows, _Fault.NO_LABEL.value, word_start
            label_offsets[n_rows + 1] = n_letters
            starts[n_rows] = word_start
            has_label = True
        elif letter == _Q and text[at + 1] == _I and text[at + 2] == _D and text[at + 3] == _COLON:
            while _is_in_word(text[at], separator):
                at += 1
        else:
            index = 0
            while _ZERO <= text[unsigned(at)] <= _NINE:
                index = min(10 * index + int(text[unsigned(at)]) - _ZERO, MAX_COLUMNS)
                at += 1
            if at == word_start or text[at] != _COLON or not _is_in_word(text[at + 1], separator):
                return n_rows, _Fault.NO_ENTRY.value, word_start
            if index == MAX_COLUMNS:
                return n_rows, _Fault.LARGE_INDEX.value, word_start
            at, n_value_letters = _copy_number(text, at + 1, separator, value_letters, n_value_letters)
            indices[unsigned(n_entries)] = index
            n_entries += 1
            value_offsets[unsigned(n_entries)] = n_value_letters
    return n_rows, _Fault.NONE.value, 0


@kernel("bytes", "entries", workload=WORKLOAD)
def parse_libsvm(
    text: Bytes, separator: str, marks: MissingMarks, least_index: int
) -> tuple[ParsedChunk, tuple[int, int]]:
    """Parse whole lines, of which the last has its line end. Raise `BadLine` for the first that is at fault.

    The `marks` stand for a missing value. An index below `least_index` is a fault.
    """
    most_rows = len(text) // 2 + 1
    most_entries = len(text) // 4 + 1
    starts, indptr = np.empty((2, most_rows + 1), np.int64)
    label_offsets = np.empty(most_rows + 1, np.int32)
    indices, value_offsets = np.empty((2, most_entries + 1), np.int32)
    label_letters, value_letters = np.empty((2, len(text)), np.uint8)
    indptr[0] = label_offsets[0] = value_offsets[0] = 0
    n_rows, fault, fault_start = _scan(
        text, ord(separator), starts, indptr, indices, label_letters, label_offsets, value_letters, value_offsets
    )
    n_entries = int(indptr[n_rows])
    label_words = _strings(label_letters, label_offsets, n_rows)
    value_words = _strings(value_letters, value_offsets, n_entries)
    labels, bad_label = _numbers(label_words, marks)
    values, bad_value = _numbers(value_words, marks)
    rows = SparseRows(indptr[: n_rows + 1], indices[:n_entries], values, MAX_COLUMNS)

    problems = []
    if fault:
        word = text[fault_start : fault_start + _SHOWN_LETTERS].tobytes().split()[0]
        problems.append((fault_start, _PROBLEMS[_Fault(fault)].format(word.decode(errors="replace"))))
    if bad_label is not None:
        problems.append((starts[bad_label], _label_problem(_shown(label_words, bad_label))))
    if bad_value is not None:
        entry = f"{indices[bad_value]}:{_shown(value_words, bad_value)}"
        problem = f"has {entry!r}, whose value is not a finite number as LIBSVM writes it; mend the line"
        problems.append((starts[_row_of(rows, bad_value)], problem))
    problems += [(starts[_row_of(rows, entry)], problem) for entry, problem in _order_entries(rows, least_index)]
    if problems:
        offset, problem = min(problems, key=lambda found: found[0])
        raise BadLine(int(offset), problem)
    return ParsedChunk(labels, rows, starts[:n_rows]), (len(text), n_entries)


def _row_of(rows: SparseRows, entry: int) -> int:
    return int(np.searchsorted(rows.indptr, entry, side="right")) - 1


def _label_problem(label: str) -> str:
    if "," in label:
        return f"has the labels {label!r}, and multi-label LIBSVM is not read; give each line one number as its label"
    return f"has the label {label!r}, where LIBSVM has a finite number; number the classes"


def _order_entries(rows: SparseRows, least_index: int) -> list[tuple[int, str]]:
    """Sort each row's entries in place. Return the first entry of each kind whose index is at fault, with why."""
    problems = []
    indices = rows.indices
    if indices.min(initial=least_index) < least_index:
        problem = (
            "has the index 0, and the model's features count from 1; number them as in training, "
            "or if both files count from 0, add 0:0 to a line of the training file"
        )
        problems.append((int(indices.argmin()), problem))

    is_rising = np.ones(len(indices) + 1, bool)
    np.greater(indices[1:], indices[:-1], out=is_rising[1:-1])
    is_rising[rows.indptr] = True
    if is_rising.all():
        return problems
    places = rows.entry_rows() * MAX_COLUMNS + indices
    order = np.argsort(places)
    indices[:] = indices[order]
    rows.data[:] = rows.data[order]
    for entry in np.flatnonzero(np.diff(places[order]) == 0)[:1].tolist():
        problems.append((entry, f"has the index {indices[entry]} twice; give each feature one value"))
    return problems


def _strings(letters: Bytes, offsets: Int32s, n_words: int) -> ArrowArray:
    return pa.Array.from_buffers(pa.string(), n_words, [None, pa.py_buffer(offsets), pa.py_buffer(letters)])


def _shown(words: ArrowArray, position: int) -> str:
    return words.view(pa.binary())[position].as_py()[:_SHOWN_LETTERS].decode(errors="replace")


def _numbers(words: ArrowArray, marks: MissingMarks) -> tuple[Array, int | None]:
    """Return the words as floats, with NaN for a missing one, and the position of the first that is no finite number.

    If there is such a word, the floats mean nothing.
    """
    numbers = _finite_numbers(words)
    if numbers is None:
        is_mark = pc.is_in(pc.ascii_lower(words), from_strings(marks.words))
        words = pc.if_else(is_mark, pa.nulls(len(words), pa.string()), words)
        numbers = _finite_numbers(words)
    if numbers is not None:
        for mark in marks.numbers:
            numbers[numbers == mark] = np.nan
        return numbers, None

    start = 0
    stop = len(words)
    while stop - start > 1:  # Arrow does not say which word it was.
        middle = (start + stop) // 2
        if _finite_numbers(words[start:middle]) is None:
            stop = middle
        else:
            start = middle
    return np.zeros(len(words)), start


def _finite_numbers(words: ArrowArray) -> Array | None:
    try:
        numbers = np.array(to_floats(pa.chunked_array([pc.cast(words, pa.float64(), memory_pool=POOL)])))
    except (pa.ArrowInvalid, UnicodeDecodeError):
        return None
    return None if np.isinf(numbers).any() else numbers
