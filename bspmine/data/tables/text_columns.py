"""Give the collector a chunk of an Arrow column that holds categories, or whose cells are copied to the output.

A column that may be ids has only a *summary*, of a few kilobytes, once its categories have grown too many.
A dictionary of strings, which is how CSV is parsed, gets by without loading `pyarrow.compute`.
"""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa

from bspmine.backend.arrays import Array
from bspmine.data.arrow_buffers import ArrowArray, ArrowColumn, ArrowType, from_strings, to_integers
from bspmine.data.names import as_text
from bspmine.data.tables.binary import is_string
from bspmine.data.tables.cells import trimmed
from bspmine.data.tables.collector import TRIAL_CATEGORIES, Collector
from bspmine.data.tables.marks import MissingMarks
from bspmine.data.tables.summary import PackedCells, TextSummary

_OFFSET_BYTES = 8


def add_text(collector: Collector, index: int, cells: ArrowColumn) -> None:
    """Give the collector a chunk of the column with this `index`: as codes, for its summary, or both."""
    column = collector.columns[index]
    marks = collector.plan.marks
    if column.categories is None and column.summary is None:
        return
    if column.summary is not None and column.categories is None and is_string(cells.type):
        # Ids hardly repeat, so a dictionary would save nothing.
        column.summary.add(_packed(cells.combine_chunks(), marks))
        return

    distinct, positions = dictionary_encoded(cells)
    if column.categories is not None and not column.needs_names:
        if column.summary is None and _is_summarised_by_bytes(distinct.type):
            column.summary = TextSummary()  # One that was made later from the names would hash other bytes.
        if len(distinct) > TRIAL_CATEGORIES:
            collector.forget_names(index)
    if column.summary is not None:
        column.summary.add(_packed(distinct, marks), np.bincount(positions, minlength=len(distinct)))
    if column.categories is not None:
        codes = collector.encode(index, _names(distinct))
        collector.add_codes(index, codes.take(positions))


def add_kept_cells(collector: Collector, columns: Sequence[ArrowColumn]) -> None:
    """Give the collector a chunk of each column that is copied to the output."""
    for kept, column in zip(collector.kept, columns, strict=True):
        kept.extend(["" if value is None else as_text(value).strip() for value in column.to_pylist()])


def dictionary_encoded(column: ArrowColumn) -> tuple[ArrowArray, Array]:
    """Return the distinct values that a column has, and the position of each row's value among them."""
    if pa.types.is_dictionary(column.type):
        if column.num_chunks == 1:
            return _used_entries(column.chunk(0))
        column = column.cast(column.type.value_type)
    if pa.types.is_null(column.type):
        column = column.cast(pa.string())
    encoded = column.combine_chunks().dictionary_encode(null_encoding="encode")
    return encoded.dictionary, to_integers(encoded.indices)


def _used_entries(array: ArrowArray) -> tuple[ArrowArray, Array]:
    """Do as `dictionary_encoded` for a dictionary array, which may have nulls, and entries that no row uses."""
    if not array.null_count and len(array.dictionary) <= len(array):
        positions = to_integers(array.indices).astype(np.intp)
        if np.bincount(positions, minlength=len(array.dictionary)).all():
            return array.dictionary, positions
    used, positions = dictionary_encoded(pa.chunked_array([array.indices]))
    return array.dictionary.take(used), positions


def _names(values: ArrowArray) -> list[str]:
    """Return the name of the category that each value stands for. That of a null is empty."""
    name_of = trimmed if is_string(values.type) else as_text
    return ["" if value is None else name_of(value) for value in values.to_pylist()]


def _is_summarised_by_bytes(value_type: ArrowType) -> bool:
    """Tell whether a summary takes values of this type as they are stored, since naming each in Python is slow."""
    if pa.types.is_temporal(value_type):
        return value_type.bit_width <= 64
    tests = pa.types.is_binary, pa.types.is_large_binary, pa.types.is_fixed_size_binary
    return any(test(value_type) for test in tests)


def _packed(values: ArrowArray, marks: MissingMarks) -> PackedCells:
    """Return an array's values in the form that a summary takes. It knows only the default marks."""
    import pyarrow.compute as pc

    from bspmine.data.tables.number_columns import are_marks, as_strings, trimmed_column

    if is_string(values.type):
        values = trimmed_column(values)
        if marks.named:
            values = pc.if_else(are_marks(values, marks.words), from_strings([""])[0], values)
    elif not _is_summarised_by_bytes(values.type):
        values = as_strings(values).combine_chunks()
    elif pa.types.is_temporal(values.type):
        integer_type = pa.int64() if values.type.bit_width == 64 else pa.int32()
        values = values.view(integer_type).cast(pa.string())

    values = values.cast(pa.large_binary())
    if values.null_count:
        values = values.fill_null(b"")
    _, offsets, text = values.buffers()
    edges = np.frombuffer(offsets, np.int64, len(values) + 1, _OFFSET_BYTES * values.offset)
    return PackedCells.from_buffer(text or b"", edges)
