"""Convert Arrow columns to float64, or find the first *word* in one: a cell that is neither a number nor missing."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from bspmine.backend.arrays import Array
from bspmine.data.arrow_buffers import ArrowColumn, from_strings, to_floats, to_integers
from bspmine.data.arrow_times import time_kind
from bspmine.data.names import MISSING, as_text
from bspmine.data.tables.binary import holds_categories, is_string
from bspmine.data.tables.cells import BLANKS, QUOTED_AFTER_SPACE
from bspmine.data.tables.collected_column import Padding
from bspmine.data.tables.decimals import GAP, OTHER_SIGN, gapped_number, grouped_number


def numbers_of(column: ArrowColumn, decimal: str | None = None, marks: frozenset[str] = MISSING) -> Array | None:
    """Return the column as float64 with NaN for what is missing, or None if it has a word.

    If a `decimal` sign is given, text may have that sign, and the other one or a gap between groups of three
    digits. The `marks` stand for a missing value in text. A time is a word here.
    """
    if time_kind(column.type):
        return np.full(len(column), np.nan) if column.null_count == len(column) else None
    if pa.types.is_decimal(column.type):  # Arrow's own cast may miss the nearest float.
        column = column.cast(pa.string())
    elif not holds_categories(column.type) or column.type == pa.bool_():
        return to_floats(column.cast(pa.float64(), safe=False))
    elif not is_string(column.type):
        column = as_strings(column)

    if decimal is None:
        numbers = _parsed(column)
        if numbers is not None:
            return numbers

    column = trimmed_column(column)
    column = pc.if_else(are_marks(column, marks), pa.nulls(len(column), column.type), column)
    if not decimal:
        return _parsed(column)
    numbers = _parsed(_with_points(column, decimal))
    if numbers is None:  # Few files have gaps, and the others are spared the search for them.
        numbers = _parsed(_with_points(_without_gaps(column, decimal), decimal))
    return numbers


def are_marks(cells: ArrowColumn, marks: frozenset[str]) -> ArrowColumn:
    """Tell for each trimmed string whether it is one of the marks for a missing value, in any letter case."""
    lower = pc.ascii_lower if all(map(str.isascii, marks)) else pc.utf8_lower
    return pc.is_in(lower(cells), from_strings(marks).cast(cells.type))


def padding_of(numbers: ArrowColumn) -> Padding | None:
    """Return what leading zeros there are in a column of strings that are all numbers or missing."""
    cells = trimmed_column(numbers)
    cells = cells.filter(pc.starts_with(cells, "0"))
    if not len(cells):  # To combine no chunks, Arrow would import pandas.
        return None
    cells = cells.combine_chunks()
    after_digits = pc.ascii_ltrim(cells, "0123456789")
    widths = to_integers(pc.binary_length(cells)) - to_integers(pc.binary_length(after_digits))
    widths = widths[widths > 1]
    return Padding(len(widths), int(widths.min()), int(widths.max())) if len(widths) else None


def first_word(column: ArrowColumn, decimal: str | None, marks: frozenset[str]) -> int:
    """Return the row of the first word in a column that has one. Arrow does not name the row, so this bisects."""
    start = 0
    stop = len(column)
    while stop - start > 1:
        middle = (start + stop) // 2
        if numbers_of(column[start:middle], decimal, marks) is None:
            stop = middle
        else:
            start = middle
    return start


def trimmed_column(column: ArrowColumn) -> ArrowColumn:
    """Trim each string of a column, as `cells.trimmed` does."""
    stripped = pc.utf8_trim(column, BLANKS)
    if not pc.any(pc.starts_with(stripped, '"')).as_py():
        return stripped
    unquoted = pc.replace_substring(pc.utf8_slice_codeunits(stripped, 1, -1), '""', '"')
    is_quoted = pc.match_substring_regex(column, QUOTED_AFTER_SPACE)
    return pc.if_else(is_quoted, pc.utf8_trim(unquoted, BLANKS), stripped)


def as_strings(column: ArrowColumn) -> ArrowColumn:
    """Return a column of any type as the text that names each of its values."""
    texts = [None if value is None else as_text(value) for value in column.to_pylist()]
    return pa.chunked_array([texts], pa.string())


def _parsed(strings: ArrowColumn) -> Array | None:
    try:
        return to_floats(strings.cast(pa.float64()))
    except pa.ArrowInvalid:
        return None


def _without_gaps(strings: ArrowColumn, decimal: str) -> ArrowColumn:
    """Remove the blanks or apostrophes that group the digits of a number."""
    has_gaps = pc.match_substring_regex(strings, gapped_number(decimal))
    return pc.if_else(has_gaps, pc.replace_substring_regex(strings, GAP, ""), strings)


def _with_points(strings: ArrowColumn, decimal: str) -> ArrowColumn:
    """Remove the signs that group digits, and make each decimal sign a point."""
    is_grouped = pc.match_substring_regex(strings, grouped_number(decimal))
    ungrouped = pc.if_else(is_grouped, pc.replace_substring(strings, OTHER_SIGN[decimal], ""), strings)
    return pc.replace_substring(ungrouped, ",", ".")
