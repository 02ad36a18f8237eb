"""Parse a chunk of CSV once, with Arrow told the type of each column: float64 for numbers, and a dictionary for text.

A column counts as numbers until a *word* turns up in it, which is a cell that is neither a number nor missing. A chunk
is *plain* if every cell fits its column's type and no row is blank, as nearly all chunks are. Any other is left to
`arrow_pieces.collect_as_strings`, which finds the stray cell and its line.

A column's *field* is its place in a record. Its *index* is its place among the columns that are read.
Nothing here loads `pyarrow.compute` or pandas, which would take longer than reading a small table does. Only a
column of times needs the former.
"""

import csv
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import partial
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from bspmine.backend.arrays import Array
from bspmine.backend.kernel import kernel
from bspmine.data.arrow_buffers import ArrowColumn, ArrowType, to_floats, to_integers, to_matrix
from bspmine.data.arrow_csv import read_columns
from bspmine.data.records import Records, split_records
from bspmine.data.tables.blocks import NumberBatch
from bspmine.data.tables.cells import is_surely_word, trimmed
from bspmine.data.tables.collected_column import Padding
from bspmine.data.tables.collector import WORKLOAD, Collector
from bspmine.data.tables.padding import padded_fields
from bspmine.data.tables.text_columns import add_kept_cells, add_text
from bspmine.runtime.memory_budget import MemoryBudget

MAX_NARROW_WIDTH = 512
"""Past so many fields, Arrow takes longer to set up a chunk's columns than `wide_csv` takes to do without them."""
_PARSER_COLUMN_BYTES = 10_000
_PARSER_DIVISOR = 8
"""Arrow's parser holds about `_PARSER_COLUMN_BYTES` for each column, and may take the budget divided by this."""
_BLOCK_BYTES = 2**19
"""Arrow passes over a block once for each column, so a block should stay in the processor's cache."""
_BLOCK_BYTES_PER_FIELD = 2**12
_FIRST_BYTES = 2**14
"""So much of a rank's first chunk is searched for words before it is parsed."""

_SIMPLE_NUMBER = re.compile(r"[-+]?(\d+\.?\d*|\.\d+)(e[-+]?\d+)?", re.IGNORECASE | re.ASCII)
_LINE_END = re.compile(rb"[\r\n]")
_DICTIONARY = pa.dictionary(pa.int32(), pa.string())


class TypedChunk(NamedTuple):
    """A chunk's `numbers` in batches of shape (columns, rows), and its columns of `text` by their fields."""

    numbers: list[Array]
    text: dict[int, ArrowColumn]

    @property
    def n_rows(self) -> int:
        return sum(matrix.shape[1] for matrix in self.numbers)


def is_wide(width: int, budget: MemoryBudget) -> bool:
    """Tell whether a file has too many fields for Arrow to give each a column."""
    exceeds_budget = _PARSER_COLUMN_BYTES * width > budget.bytes // _PARSER_DIVISOR
    return width > MAX_NARROW_WIDTH or (bool(budget.limit) and exceeds_budget)


@kernel("bytes", "cells", workload=WORKLOAD)
def parse_plain(
    collector: Collector, records: Records, wide: bool, key_values: Sequence[str | None] = ()
) -> tuple[bool, tuple[int, int]]:
    """Give the collector a chunk's rows and return True, or return False and give it none if the chunk is not plain.

    The `key_values` of the file's partition folders count as further fields of each record.
    The units are the bytes of a plain chunk, and its cells in all fields.
    """
    records.check_encoding()
    if not collector.rows:
        _note_first_words(collector, records)
    plan = collector.plan
    number_fields = [plan.wanted[index] for index in _own_numbers(collector, records)]
    text_types = {field: kind for field, kind in _text_types(collector).items() if field < records.width}
    if not number_fields and not text_types:
        return False, (0, 0)
    parse = _parse_wide if wide else _parse_narrow
    try:
        chunk = parse(records, number_fields, text_types, plan.marks.usual_spellings)
    except pa.ArrowInvalid:
        return False, (0, 0)
    if _may_have_blank_row(chunk):
        return False, (0, 0)
    if key_values:
        from bspmine.data.tables.key_cells import key_columns, with_key_numbers

        numbers = with_key_numbers(collector, chunk.numbers, key_values, records.width)
        if numbers is None:
            return False, (0, 0)
        chunk = TypedChunk(numbers, chunk.text | key_columns(key_values, records.width, chunk.n_rows, missing=""))

    if chunk.n_rows:
        collector.note_infinities(chunk.numbers, records.place)
        if number_fields and not plan.like:
            _note_padding(collector, records)
        for index in collector.layout.times:
            from bspmine.data.tables.time_columns import read_times

            read_times(collector, index, chunk.text[plan.wanted[index]], records.place)
        for index in collector.text_indices:
            add_text(collector, index, chunk.text[plan.wanted[index]])
        add_kept_cells(collector, [chunk.text[field] for field in plan.kept])
        collector.add_rows([NumberBatch(matrix, matrix.shape[1]) for matrix in chunk.numbers])
    return True, (len(records.chunk.text), chunk.n_rows * records.width)


def _own_numbers(collector: Collector, records: Records) -> list[int]:
    """Return the indices of the columns of numbers that are fields of the records, and not keys of folders."""
    return [index for index in collector.layout.numbers if collector.plan.wanted[index] < records.width]


def _note_padding(collector: Collector, records: Records) -> None:
    """Note the leading zeros in the columns of numbers, which Arrow has dropped."""
    padded = padded_fields(records.text, records.separator, records.width)
    if not padded.counts.any():
        return
    for index in _own_numbers(collector, records):
        field = collector.plan.wanted[index]
        if padded.counts[field]:
            padding = Padding(int(padded.counts[field]), int(padded.least[field]), int(padded.most[field]))
            collector.columns[index].note_padding(padding)


def _text_types(collector: Collector) -> dict[int, ArrowType]:
    """Return the Arrow type of each field that is read as text. A dictionary would be wasted on ids."""
    types = dict.fromkeys(collector.plan.kept, pa.string())
    for index in collector.layout.times:
        types[collector.plan.wanted[index]] = pa.string()
    for index in collector.text_indices:
        has_categories = collector.columns[index].categories is not None
        types[collector.plan.wanted[index]] = _DICTIONARY if has_categories else pa.string()
    return types


def _parse_narrow(
    records: Records, number_fields: list[int], text_types: dict[int, ArrowType], marks: list[str]
) -> TypedChunk:
    types = dict.fromkeys(number_fields, pa.float64()) | text_types
    block_bytes = max(_BLOCK_BYTES, _BLOCK_BYTES_PER_FIELD * records.width)
    table = read_columns(records, types, marks, block_bytes)

    numbers = [np.empty((0, table.num_rows))]
    if number_fields:
        batches = table.select(range(len(number_fields))).to_batches()
        numbers = [to_matrix(batch) for batch in batches if batch.num_rows]

    # Each block has a dictionary of its own. Joining them here spares naming each category once for each block.
    text = {field: pa.chunked_array([table[str(field)].combine_chunks()]) for field in text_types}
    return TypedChunk(numbers, text)


def _parse_wide(
    records: Records, number_fields: list[int], text_types: dict[int, ArrowType], marks: list[str]
) -> TypedChunk:
    from bspmine.data.wide_csv import read_cells, read_strings

    text = {}
    if text_types:
        columns = read_strings(records, list(text_types))
        text = {field: pa.chunked_array([column]) for field, column in zip(text_types, columns, strict=True)}
    if not number_fields:
        return TypedChunk([np.empty((0, len(columns[0])))], text)

    rising = np.sort(number_fields)
    cells = to_floats(read_cells(records, rising, pa.float64(), marks))
    numbers = cells.reshape(-1, len(rising)).T
    if not np.array_equal(rising, number_fields):  # The target comes last, wherever it stands in the file.
        numbers = numbers[np.searchsorted(rising, number_fields)]
    return TypedChunk([numbers], text)


def _may_have_blank_row(chunk: TypedChunk) -> bool:
    """Tell whether some row has no value in any column that was read. It may then be a line of separators only."""
    may_be_blank = np.ones(chunk.n_rows, np.bool_)
    for is_empty in _empty_cells(chunk):
        may_be_blank &= is_empty
        if not may_be_blank.any():
            return False
    return bool(may_be_blank.any())


def _empty_cells(chunk: TypedChunk) -> Iterator[Array]:
    """Yield for one column after another which of its cells may be empty."""
    for batches in zip(*chunk.numbers, strict=True):
        yield np.isnan(np.concatenate(batches))
    for column in chunk.text.values():
        array = column.chunk(0)
        if array.type == _DICTIONARY:
            yield _are_blank(array.dictionary.to_pylist())[to_integers(array.indices)]
        else:
            yield _are_blank(array.to_pylist())


def _are_blank(cells: Sequence[str]) -> Array:
    return np.array([not cell.strip() for cell in cells], np.bool_)


def _note_first_words(collector: Collector, records: Records) -> None:
    """Make text of the columns whose first word stands in the chunk's first rows, so that the chunk can be plain."""
    columns = list(zip(*_first_rows(records), strict=True))
    if not columns:
        return
    marks = collector.plan.marks.words
    for index in _own_numbers(collector, records):
        cells = columns[collector.plan.wanted[index]]
        if _are_floats(cells):
            continue
        for row, written in enumerate(cells):
            cell = trimmed(written)
            if _SIMPLE_NUMBER.fullmatch(cell) or cell.lower() in marks:
                continue
            if is_surely_word(cell, marks):
                collector.note_word(index, written, partial(records.place, row))
            break  # Only Arrow can tell about any other cell, which may then be the column's first word.


def _are_floats(cells: Sequence[str]) -> bool:
    """Tell whether Python reads every cell as a number. That is far quicker than a look at each."""
    try:
        list(map(float, cells))
    except ValueError:
        return False
    return True


def _first_rows(records: Records) -> list[list[str]]:
    """Return the fields of the records that begin in the first `_FIRST_BYTES`, up to any that is faulty."""
    line_end = None if records.scan.has_quoted_line_end else _LINE_END.search(records.text.data, _FIRST_BYTES)
    n_bytes = line_end.end() if line_end else len(records.text)
    rows = []
    with suppress(csv.Error):
        text = str(records.text[:n_bytes].data, "utf-8")
        for start, fields in split_records(text, records.separator, records.width):
            if start > _FIRST_BYTES or len(fields) != records.width:
                break
            rows.append(fields)
    return rows
