"""From Arrow columns to numbers and category codes."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from bspmine.data.arrow import Piece
from bspmine.data.names import MISSING, as_text
from bspmine.data.tables.binary import holds_categories
from bspmine.data.tables.collector import BLANKS, WORKLOAD, Collected, Collector
from bspmine.device.arrays import Array
from bspmine.device.kernel import kernel
from bspmine.errors import InputError


def _trimmed(column: Any) -> Any:
    """Arrow leaves the quotes on a field that has a space before it."""
    trimmed = pc.utf8_trim(column, BLANKS)
    if not pc.any(pc.starts_with(column, ' "')).as_py():
        return trimmed
    inner = pc.replace_substring(pc.utf8_slice_codeunits(trimmed, 1, -1), '""', '"')
    return pc.if_else(pc.match_substring_regex(column, r'^ +".*" *$'), pc.utf8_trim(inner, BLANKS), trimmed)


def _is_string(column: Any) -> bool:
    return column.type in (pa.string(), pa.large_string())


def _as_strings(column: Any) -> Any:
    return pa.chunked_array([[None if value is None else as_text(value) for value in column.to_pylist()]], pa.string())


def _numbers(column: Any, decimal: str | None) -> Array | None:
    """None if some value is no number."""
    if not _is_string(column):
        is_number = not holds_categories(column.type) or column.type == pa.bool_()
        return column.cast(pa.float64(), safe=False).to_numpy() if is_number else _numbers(_as_strings(column), decimal)
    if decimal is None:
        try:
            return column.cast(pa.float64()).to_numpy()
        except pa.ArrowInvalid:
            pass
    column = _trimmed(column)
    column = pc.if_else(pc.is_in(pc.ascii_lower(column), pa.array(MISSING, column.type)), None, column)
    if decimal:
        group = "," if decimal == "." else "."
        grouped = pc.match_substring_regex(column, rf"^[-+]?[1-9]\d{{0,2}}(\{group}\d{{3}})+(\{decimal}\d*)?$")
        column = pc.replace_substring(pc.if_else(grouped, pc.replace_substring(column, group, ""), column), ",", ".")
    try:
        return column.cast(pa.float64()).to_numpy()
    except pa.ArrowInvalid:
        return None


def _first_word(column: Any, decimal: str | None) -> int:
    low, high = 0, len(column)
    while high - low > 1:
        middle = (low + high) // 2
        low, high = (low, middle) if _numbers(column[low:middle], decimal) is None else (middle, high)
    return low


def _converted(own: Collected, column: Any, decimal: str | None, place: Callable[[int], str]) -> Array | None:
    if own.codes is None:
        if (numbers := _numbers(column, decimal)) is not None:
            own.check_finite(numbers, place)
            return numbers
        row = _first_word(column, decimal)
        own.meet_word(as_text(column[row].as_py()), place(row))
    if own.overflows:
        return None
    if pa.types.is_dictionary(column.type) and _is_string(column.chunk(0).dictionary):
        column = column.cast(column.type.value_type)
    elif not (_is_string(column) or pa.types.is_primitive(column.type)) or pa.types.is_null(column.type):
        column = _as_strings(column)
    encoded = pc.dictionary_encode(column.combine_chunks(), null_encoding="encode")
    distinct = _trimmed(encoded.dictionary) if _is_string(column) else encoded.dictionary
    return own.coded("" if name is None else as_text(name) for name in distinct.to_pylist())[encoded.indices.to_numpy()]


@kernel("cells", workload=WORKLOAD)
def collect_typed(collector: Collector, piece: Piece, decimals: Sequence[str | None]) -> tuple[None, tuple[int]]:
    """As `collect`, of a file that has numbers as numbers."""
    return collect.cpu(collector, piece, decimals)  # type: ignore[return-value]


@kernel("cells", workload=WORKLOAD)
def collect(collector: Collector, piece: Piece, decimals: Sequence[str | None]) -> tuple[None, tuple[int]]:
    """Add a piece that has the wanted columns then the kept ones, and any others. A blank line is no row."""
    table, place = piece.table, piece.place
    if piece.from_text:
        is_blank = np.ones(table.num_rows, bool)
        for column in table.columns:
            if is_blank.any():
                is_blank &= pc.binary_length(pc.ascii_trim_whitespace(column)).to_numpy() == 0
        if is_blank.any() and table.num_columns > 1:
            table, rows = table.filter(~is_blank), np.flatnonzero(~is_blank)
            place = lambda row: piece.place(int(rows[row]))  # noqa: E731
    if not table.num_rows:
        return None, (0,)
    converted = []
    for own, decimal, column, name in zip(collector.columns, decimals, table.columns, table.column_names, strict=False):
        if pa.types.is_nested(column.type):
            raise InputError(f"{place(0)}: column {name!r} holds nested values; leave it out with --ignore")
        converted.append(_converted(own, column, decimal, place))
    for kept, column in zip(collector.kept, table.columns[len(collector.columns) :], strict=False):
        kept += ("" if value is None else as_text(value).strip() for value in column.to_pylist())
    collector.add(converted, table.num_rows)
    return None, (table.num_rows * len(collector.columns),)
