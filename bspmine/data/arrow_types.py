"""Convert Arrow columns to plain types, so that the readers have few types to deal with.

A *plain* type is no view, run-end encoded, half-precision, interval or extension type, nor a list or a dictionary
of one.
"""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from bspmine.data.arrow_buffers import ArrowArray, ArrowColumn, ArrowTable, ArrowType
from bspmine.data.arrow_times import intervals_as_durations

_PLAIN_TYPES = {
    pa.string_view(): pa.large_string(),
    pa.binary_view(): pa.large_binary(),
    pa.float16(): pa.float32(),
    pa.month_day_nano_interval(): pa.duration("us"),
}
_PLAIN_EXTENSIONS = {"arrow.bool8": pa.bool_(), "arrow.uuid": pa.string()}
"""The extension types that would mean something else as the type that stores them."""


def plain_table(table: ArrowTable) -> ArrowTable:
    """Return the table with each column in the plain type that holds its values."""
    if all(_plain_type(column_type) == column_type for column_type in set(table.schema.types)):
        return table
    return pa.Table.from_arrays([plain_column(column) for column in table.columns], table.column_names)


def plain_column(column: ArrowColumn) -> ArrowColumn:
    """Return the column in the plain type that holds its values."""
    plain_type = _plain_type(column.type)
    if plain_type == column.type:
        return column
    return pa.chunked_array([_converted(chunk, plain_type) for chunk in column.chunks], plain_type)


def _plain_type(given: ArrowType) -> ArrowType:
    if isinstance(given, pa.BaseExtensionType):
        return _PLAIN_EXTENSIONS.get(given.extension_name) or _plain_type(given.storage_type)
    if pa.types.is_run_end_encoded(given):
        return _plain_type(given.value_type)
    if pa.types.is_dictionary(given):
        value_type = _plain_type(given.value_type)
        return given if value_type == given.value_type else pa.dictionary(pa.int32(), value_type)
    if pa.types.is_list_view(given) or pa.types.is_large_list_view(given):
        return pa.large_list(_plain_type(given.value_type))
    if pa.types.is_list(given) or pa.types.is_large_list(given) or pa.types.is_fixed_size_list(given):
        value_type = _plain_type(given.value_type)
        return given if value_type == given.value_type else pa.large_list(value_type)
    return _PLAIN_TYPES.get(given, given)


def _converted(array: ArrowArray, plain_type: ArrowType) -> ArrowArray:
    if isinstance(array, pa.ExtensionArray) and array.type.extension_name == "arrow.uuid":
        return pa.array([None if uuid is None else str(uuid) for uuid in array.to_pylist()], plain_type)
    if isinstance(array, pa.ExtensionArray):
        return _converted(array.storage, plain_type)
    if pa.types.is_run_end_encoded(array.type):
        return _converted(pc.run_end_decode(array), plain_type)
    if pa.types.is_interval(array.type):
        return intervals_as_durations(array)
    if pa.types.is_large_list(plain_type):
        lengths = pc.list_value_length(array).fill_null(0).to_numpy()
        offsets = np.append(0, np.cumsum(lengths, dtype=np.int64))
        values = _converted(array.flatten(), plain_type.value_type)
        return pa.LargeListArray.from_arrays(offsets, values, mask=array.is_null())
    return array.cast(plain_type)
