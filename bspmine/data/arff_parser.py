"""The compiled parser of ARFF's rows. It turns lines into *entries*, each of which is one attribute's cell in one row.

A *dense* row lists a cell for each attribute. A *sparse* one, such as `{0 1.5, 3 red}`, lists an index and a cell for
some. Either may end with a weight such as `{2}`, and with a comment that begins with %.

Weka takes commas and blanks alike for separators. Other writers leave cells empty, or do not quote those that hold
blanks. So a dense row is split at its commas, and at its blanks too only if that gives too few cells.
"""

from bspmine.backend.arrays import Bytes, Flags, Int32s, Int64s
from bspmine.backend.jit import compiled, inlined
from bspmine.data.escapes import is_line_end

# The parser's status.
DONE = 0
OTHER_WIDTH = 1
OPEN_QUOTE = 2
TEXT_AFTER_QUOTE = 3
BAD_SPARSE_ROW = 4
BAD_INDEX = 5
BAD_WEIGHT = 6
WEIGHTED = 7

_LF = ord("\n")
_CR = ord("\r")
_TAB = ord("\t")
_SPACE = ord(" ")
_COMMA = ord(",")
_PERCENT = ord("%")
_APOSTROPHE = ord("'")
_QUOTE = ord('"')
_BACKSLASH = ord("\\")
_QUESTION_MARK = ord("?")
_OPEN_BRACE = ord("{")
_CLOSE_BRACE = ord("}")
_POINT = ord(".")
_ZERO = ord("0")
_ONE = ord("1")
_NINE = ord("9")
_LETTER_N = ord("n")
_LETTER_R = ord("r")
_LETTER_T = ord("t")


@inlined
def _ends_row(byte: int) -> bool:
    return is_line_end(byte) | (byte == _PERCENT)


@inlined
def _is_brace(byte: int) -> bool:
    return (byte == _OPEN_BRACE) | (byte == _CLOSE_BRACE)


@inlined
def _is_blank(byte: int) -> bool:
    return byte <= _SPACE and not is_line_end(byte)


@inlined
def _after_blanks(text: Bytes, position: int) -> int:
    while _is_blank(text[position]):
        position += 1
    return position


@inlined
def _after_separators(text: Bytes, position: int) -> int:
    while _is_blank(text[position]) or text[position] == _COMMA:
        position += 1
    return position


@inlined
def _unescaped(byte: int) -> int:
    if byte == _LETTER_N:
        return _LF
    if byte == _LETTER_R:
        return _CR
    return _TAB if byte == _LETTER_T else byte


@inlined
def _read_cell(
    text: Bytes, position: int, at_blank: bool, at_brace: bool, entry: int, cells: Bytes, ends: Int32s, is_valid: Flags
) -> tuple[int, int]:
    """Store the cell that begins at `position` as this `entry`. Return a status, and the position after the cell.

    One without quotes ends at a comma or with the row, and may also end `at_blank` or `at_brace`.
    """
    start = ends[entry]
    size = start
    quote = text[position]
    if (quote == _APOSTROPHE) | (quote == _QUOTE):
        position += 1
        while text[position] != quote:
            is_escaped = text[position] == _BACKSLASH
            position += is_escaped
            byte = text[position]
            if is_line_end(byte):
                return OPEN_QUOTE, position
            cells[size] = _unescaped(byte) if is_escaped else byte
            size += 1
            position += 1
        ends[entry + 1] = size
        is_valid[entry] = True
        byte = text[position + 1]
        is_closed = byte <= _SPACE or byte == _COMMA or _ends_row(byte) or _is_brace(byte)
        return DONE if is_closed else TEXT_AFTER_QUOTE, position + 1

    trimmed_size = size
    while True:
        byte = text[position]
        if byte == _COMMA or _ends_row(byte) or (at_blank and byte <= _SPACE) or (at_brace and _is_brace(byte)):
            break
        cells[size] = byte
        size += 1
        position += 1
        if byte > _SPACE:
            trimmed_size = size
    is_missing = trimmed_size == start or (trimmed_size == start + 1 and cells[start] == _QUESTION_MARK)
    ends[entry + 1] = start if is_missing else trimmed_size
    is_valid[entry] = not is_missing
    return DONE, position


@compiled
def _read_dense_row(
    text: Bytes, position: int, width: int, at_blank: bool, first: int, cells: Bytes, ends: Int32s, is_valid: Flags
) -> tuple[int, int, int]:
    """Store a row's cells from the entry `first` on. Commas separate them, and so do blanks if cells end `at_blank`.

    Return a status, the position of the row's weight or end, and the number of its cells.
    """
    n_cells = 0
    while True:
        may_have_weight = n_cells == width - 1
        status, position = _read_cell(text, position, at_blank, may_have_weight, first + n_cells, cells, ends, is_valid)
        if status != DONE:
            return status, position, n_cells
        n_cells += 1
        position = _after_blanks(text, position)
        rest = _after_separators(text, position)
        if n_cells == width and (_ends_row(text[rest]) or text[rest] == _OPEN_BRACE):
            return DONE, rest, n_cells
        if at_blank:
            position = rest
        if _ends_row(text[position]):
            return OTHER_WIDTH, position, n_cells
        if not at_blank:
            if text[position] != _COMMA:
                return TEXT_AFTER_QUOTE, position, n_cells
            position = _after_blanks(text, position + 1)


@compiled
def _read_sparse_row(
    text: Bytes, position: int, width: int, first: int, attributes: Int32s, cells: Bytes, ends: Int32s, is_valid: Flags
) -> tuple[int, int, int]:
    """Do as `_read_dense_row` for a row whose brace opens at `position`, and store the attribute of each cell."""
    n_cells = 0
    last_index = -1
    position = _after_separators(text, position + 1)
    while text[position] != _CLOSE_BRACE:
        index = 0
        index_start = position
        while _ZERO <= text[position] <= _NINE:
            index = min(10 * index + text[position] - _ZERO, width)
            position += 1
        if position == index_start or not _is_blank(text[position]):
            return BAD_SPARSE_ROW, position, n_cells
        if not last_index < index < width:
            return BAD_INDEX, position, n_cells

        cell_start = _after_blanks(text, position)
        status, position = _read_cell(text, cell_start, True, True, first + n_cells, cells, ends, is_valid)
        if status != DONE:
            return status, position, n_cells
        if position == cell_start:
            return BAD_SPARSE_ROW, position, n_cells
        attributes[first + n_cells] = index
        last_index = index
        n_cells += 1
        position = _after_separators(text, position)
    return DONE, _after_separators(text, position + 1), n_cells


@compiled
def _check_weight(text: Bytes, position: int, refuses_weights: bool) -> int:
    """Return the status of what follows a row's cells, which may be a weight in braces."""
    if _ends_row(text[position]):
        return DONE
    if text[position] != _OPEN_BRACE:
        return BAD_WEIGHT
    start = _after_blanks(text, position + 1)
    position = start
    is_one = text[start] == _ONE
    while text[position] > _SPACE and text[position] != _CLOSE_BRACE:
        if position > start:
            is_one &= text[position] == (_POINT if position == start + 1 else _ZERO)
        position += 1
    position = _after_blanks(text, position)
    if text[position] != _CLOSE_BRACE or not _ends_row(text[_after_separators(text, position + 1)]):
        return BAD_WEIGHT
    return WEIGHTED if refuses_weights and not is_one else DONE


@compiled
def parse_rows(
    text: Bytes,
    width: int,
    refuses_weights: bool,
    starts: Int32s,
    offsets: Int64s,
    is_sparse: Flags,
    attributes: Int32s,
    cells: Bytes,
    ends: Int32s,
    is_valid: Flags,
) -> tuple[int, int, int]:
    """Parse whole lines of a file that has `width` attributes. Each array has more places than `text` has bytes.

    Parameters
    ----------
    refuses_weights
        Whether a weight other than 1 is a fault.
    starts, offsets, is_sparse
        They get each row's first byte in `text`, its first entry, and its form.
    attributes, is_valid
        They get each entry's attribute, and whether it has a value. A bare ? has none.
    cells, ends
        The text of entry i, without quotes, goes to `cells[ends[i]:ends[i + 1]]`.

    Returns
    -------
    A status, the number of good rows, and the number of cells in the faulty row that may follow them.
    """
    offsets[0] = 0
    ends[0] = 0
    n_rows = 0
    position = 0
    while position < len(text):
        position = _after_blanks(text, position)
        first_word = _after_separators(text, position)
        if not _ends_row(text[first_word]):
            starts[n_rows] = position
            first = offsets[n_rows]
            is_sparse[n_rows] = text[position] == _OPEN_BRACE
            if is_sparse[n_rows]:
                status, end, n_cells = _read_sparse_row(text, position, width, first, attributes, cells, ends, is_valid)
            else:
                status, end, n_cells = _read_dense_row(text, position, width, False, first, cells, ends, is_valid)
                if status == TEXT_AFTER_QUOTE or (status == OTHER_WIDTH and n_cells < width):
                    status, end, n_cells = _read_dense_row(text, first_word, width, True, first, cells, ends, is_valid)
                for index in range(n_cells):
                    attributes[first + index] = index
            if status == DONE:
                status = _check_weight(text, end, refuses_weights)
            if status != DONE:
                return status, n_rows, n_cells
            n_rows += 1
            offsets[n_rows] = first + n_cells
            position = end
        while not is_line_end(text[position]):
            position += 1
        position += 1
    return DONE, n_rows, 0
