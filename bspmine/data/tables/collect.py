"""Give the collector a piece of a table, whose Arrow columns may have any type and any cells.

A column counts as numbers until a *word* turns up in it, which is a cell that is neither a number nor missing.
A column's *index* is its place among those that are read, and its *decimal* is its decimal sign if that is not plain.
"""

from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from functools import partial

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from bspmine.backend.arrays import Array
from bspmine.backend.kernel import kernel
from bspmine.data.arrow import Piece
from bspmine.data.arrow_buffers import ArrowColumn, ArrowType, from_integers, to_integers
from bspmine.data.arrow_times import time_kind
from bspmine.data.names import as_text
from bspmine.data.tables.binary import is_string
from bspmine.data.tables.blocks import NumberBatch
from bspmine.data.tables.cells import BLANKS, FoundCell
from bspmine.data.tables.collector import WORKLOAD, Collector
from bspmine.data.tables.decimals import NUMBER
from bspmine.data.tables.number_columns import are_marks, first_word, numbers_of, padding_of
from bspmine.data.tables.text_columns import add_kept_cells, add_text
from bspmine.data.tables.time_columns import read_times
from bspmine.errors import InputError

_FEW_ROWS = 2**11
_FEW_ROWS_PER_COLUMN = 8
"""In a piece with fewer rows than both of these, a call to Arrow for each column takes longer than its cells do."""
_FIRST_CELLS = 32
"""So many cells of a column of text are looked at for a time. The ranks find any later ones when they agree."""

Decimals = Sequence[str | None]


@kernel("cells", workload=WORKLOAD)
def collect(collector: Collector, piece: Piece, decimals: Decimals) -> tuple[None, tuple[int]]:
    """Add a piece whose numbers may be written as text, and count the cells of its wanted columns.

    The piece has the wanted columns, then the kept ones, and then any others.
    """
    return None, (_add_piece(collector, piece, decimals, {}),)


@kernel("cells", workload=WORKLOAD)
def collect_typed(
    collector: Collector, piece: Piece, decimals: Decimals, ready: Mapping[int, Array] | None = None
) -> tuple[None, tuple[int]]:
    """Do as `collect`, for a file that stores numbers as numbers. That is far quicker, so it has rates of its own.

    `ready` has, by index, the columns of numbers that the reader has already made floats and checked for infinities.
    They are handed over, the piece has nulls in their place, and their cells are not counted.
    """
    return None, (_add_piece(collector, piece, decimals, ready or {}),)


def _add_piece(collector: Collector, piece: Piece, decimals: Decimals, ready: Mapping[int, Array]) -> int:
    if piece.from_text:
        piece = without_blank_rows(piece)
    n_rows = piece.table.num_rows
    if not n_rows:
        return 0
    n_wanted = len(collector.columns)
    columns = piece.table.columns
    _refuse_nested(collector, piece)
    if collector.finds_times:
        _find_times(collector, columns)

    numbers: Sequence[Array] | Array | None = None
    if n_rows < min(_FEW_ROWS, _FEW_ROWS_PER_COLUMN * n_wanted) and not ready:
        numbers = _numbers_together(collector, columns, decimals)
    if numbers is None:
        numbers = _numbers_by_column(collector, columns, decimals, piece.place, ready)

    for index in collector.layout.times:
        read_times(collector, index, columns[index], piece.place)
    for index in collector.text_indices:
        add_text(collector, index, columns[index])
        if not piece.from_text:
            _note_missing_mark(collector, index, columns[index], piece.place)
    add_kept_cells(collector, columns[n_wanted : n_wanted + len(collector.kept)])
    collector.add_rows([NumberBatch(numbers, n_rows, is_handed_over=bool(ready))])
    return n_rows * (n_wanted - len(ready))


def _find_times(collector: Collector, columns: Sequence[ArrowColumn]) -> None:
    """Take for times the columns that have such a type, and those of declared text that begin with a time."""
    for index in list(collector.layout.numbers):
        is_time = time_kind(columns[index].type) and collector.plan.may_be_time(index)
        if is_time and not collector.may_have_numbers(index):
            collector.begin_times(index)
    if collector.rows:
        return
    for index in collector.text_indices:
        if is_string(columns[index].type):
            first_cell = next(filter(None, columns[index][:_FIRST_CELLS].to_pylist()), "")
            if collector.may_begin_times(index, first_cell):
                collector.begin_times(index)


def without_blank_rows(piece: Piece) -> Piece:
    """Drop the rows of strings that are blank in every column. In a table of one column, they are missing values."""
    table = piece.table
    if table.num_columns == 1:
        return piece
    is_blank = np.ones(table.num_rows, np.bool_)
    for column in table.itercolumns():
        lengths = pc.binary_length(pc.ascii_trim_whitespace(column))
        is_blank &= to_integers(lengths.combine_chunks()) == 0
        if not is_blank.any():
            return piece
    rows = np.flatnonzero(~is_blank)
    return Piece(table.take(from_integers(rows)), lambda row: piece.place(int(rows[row])), from_text=True)


def _refuse_nested(collector: Collector, piece: Piece) -> None:
    for index, column_type in enumerate(piece.table.schema.types[: len(collector.columns)]):
        if pa.types.is_nested(column_type):
            name = piece.table.field(index).name
            remedy = collector.messages.how_to_do_without(index)
            raise InputError(f"{piece.place(0)}: column {name!r} holds nested values; {remedy}")


def _numbers_by_column(
    collector: Collector,
    columns: Sequence[ArrowColumn],
    decimals: Decimals,
    place: Callable[[int], str],
    ready: Mapping[int, Array],
) -> list[Array]:
    """Return the values of the columns of numbers. One with a word is left out, and is text or times from now on."""
    marks = collector.plan.marks.words
    numbers = []
    for index in list(collector.layout.numbers):
        if index in ready:
            numbers.append(ready[index])
            continue
        cells = columns[index]
        values = numbers_of(cells, decimals[index], marks)
        if values is None:
            row = first_word(cells, decimals[index], marks)
            collector.note_word(index, as_text(cells[row].as_py()), partial(place, row))
            continue
        collector.columns[index].note_infinity(values, place)
        numbers.append(values)
        padding = padding_of(cells) if is_string(cells.type) and collector.plan.may_be_codes(index) else None
        if padding:
            collector.columns[index].note_padding(padding)
    return numbers


def _numbers_together(collector: Collector, columns: Sequence[ArrowColumn], decimals: Decimals) -> Array | None:
    """Return the columns of numbers as one array, with one conversion for all that have the same type and decimal.

    Return None if any cell is a word, is infinite or has leading zeros, since `_numbers_by_column` must then find it.
    """
    slots = collector.layout.numbers
    groups: dict[tuple[int, str | None], list[int]] = defaultdict(list)
    for index in slots:
        groups[columns[index].type.id, decimals[index]].append(index)

    numbers = np.empty((len(slots), len(columns[0])))
    for (_, decimal), indices in groups.items():
        if not _has_no_parameters(columns[indices[0]].type):
            return None
        joined = pa.chunked_array([pa.concat_arrays([chunk for index in indices for chunk in columns[index].chunks])])
        values = numbers_of(joined, decimal, collector.plan.marks.words)
        if values is None or np.isinf(values).any():
            return None
        if is_string(joined.type) and not collector.plan.like and padding_of(joined):
            return None
        numbers[[slots[index] for index in indices]] = values.reshape(len(indices), -1)
    return numbers


def _has_no_parameters(column_type: ArrowType) -> bool:
    """Tell whether columns with this type's id are sure to have the very same type, so that they can be joined."""
    return is_string(column_type) or pa.types.is_integer(column_type) or pa.types.is_floating(column_type)


def _note_missing_mark(collector: Collector, index: int, cells: ArrowColumn, place: Callable[[int], str]) -> None:
    """Note the first cell such as `?` in a column that its source holds as text, perhaps for that reason alone."""
    column = collector.columns[index]
    marks = collector.plan.marks.words
    if column.first_missing_mark or column.needs_names or not is_string(cells.type) or _begins_with_word(cells, marks):
        return
    row = pc.index(are_marks(pc.utf8_trim(cells, BLANKS), marks - {""}), True).as_py()
    if row >= 0:
        column.first_missing_mark = FoundCell(cells[row].as_py().strip(), partial(place, row))


def _begins_with_word(cells: ArrowColumn, marks: frozenset[str]) -> bool:
    cell = (cells[0].as_py() or "").strip(BLANKS)
    return cell.lower() not in marks and not NUMBER.fullmatch(cell)
