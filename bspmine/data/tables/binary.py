"""Look at Parquet and NumPy files, which name and type their own columns. Arrow is imported only for Parquet."""

from typing import TYPE_CHECKING

import numpy as np

from bspmine.backend.arrays import Array
from bspmine.data.files import File
from bspmine.data.tables.schema import numbered
from bspmine.data.tables.source import TablePart
from bspmine.errors import InputError

if TYPE_CHECKING:
    from bspmine.data.arrow_buffers import ArrowType
    from bspmine.data.row_groups import ParquetReader

INTERVAL_BYTES = 12
"""The size of an interval in Parquet."""
_NUMPY_MAGIC = b"\x93NUMPY"
_READABLE_KINDS = "biufMmUSV"
"""NumPy's letters for booleans, integers, floats, times, durations, text and records."""
_UNREAD_FORMATS = {
    (b"CDF\x01", b"CDF\x02", b"CDF\x05"): "is classic NetCDF; convert it to NetCDF-4 with nccopy -k nc4",
    (b"ARROW1",): "is a Feather or Arrow file; save it as Parquet",
    (b"BZh91A", b"\xfd7zXZ", b"\x28\xb5\x2f\xfd"): "is packed by bzip2, xz or zstd; unpack it, or use gzip",
    (b"PK\x03\x04",): (
        "is a zip archive, as .npz and .xlsx are; unzip a CSV file or a Zarr folder, save one array as .npy, "
        "or save a sparse matrix with sklearn.datasets.dump_svmlight_file"
    ),
}
"""The cause and the remedy for a file that begins with any of these bytes."""


def look_at(file: File, edition: int) -> TablePart | None:
    """Return a Parquet or NumPy file as a part of a table, or None for any other file.

    In the first `edition` of the rules for reading, times are categories.
    """
    if file.kind == "parquet":
        return _look_at_parquet(file, edition)
    with file.open() as (content, _):
        start = content.read(len(_NUMPY_MAGIC))
    for magics, problem in _UNREAD_FORMATS.items():
        if start.startswith(magics):
            raise InputError(f"{file.path}: {problem}")
    if start != _NUMPY_MAGIC:
        return None
    array = map_array(file)
    names = array.dtype.names or tuple(numbered(array.shape[1]))
    types = [array.dtype[name] if array.dtype.names else array.dtype for name in names]
    float32 = frozenset(position for position, dtype in enumerate(types) if dtype.kind == "f" and dtype.itemsize <= 4)
    return TablePart(file, "numpy", names, has_header=bool(array.dtype.names), float32=float32)


def _look_at_parquet(file: File, edition: int) -> TablePart:
    import pyarrow as pa

    from bspmine.data.arrow import parquet, with_footer_index
    from bspmine.data.arrow_times import time_kind

    with parquet(file) as reader:
        schema = reader.schema_arrow
        file = with_footer_index(file, reader)
        intervals = _interval_names(reader) if pa.binary(INTERVAL_BYTES) in schema.types else set()
    pandas_index = (schema.pandas_metadata or {}).get("index_columns", ())
    fields = [field for field in schema if field.name not in pandas_index]
    fields = [field.with_type(pa.duration("us")) if field.name in intervals else field for field in fields]
    names = tuple(field.name for field in fields)
    if len(set(names)) < len(names):
        raise InputError(f"{file.path}: two columns have one name; rename one")
    text = frozenset(position for position, field in enumerate(fields) if holds_categories(field.type))
    if edition == 1:
        text |= {position for position, field in enumerate(fields) if time_kind(field.type)}
    strings = frozenset(position for position, field in enumerate(fields) if is_string(field.type))
    float32 = frozenset(position for position, field in enumerate(fields) if field.type in (pa.float16(), pa.float32()))
    return TablePart(file, "parquet", names, text=text, strings=strings, float32=float32)


def _interval_names(reader: "ParquetReader") -> set[str]:
    """Return the columns of intervals, as DuckDB saves its durations. Arrow gives them as plain bytes."""
    return {column.path for column in reader.schema if column.converted_type == "INTERVAL"}


def holds_categories(column_type: "ArrowType") -> bool:
    """Tell whether an Arrow column of this type is read as categories, as all are but numbers and times."""
    from pyarrow import types

    from bspmine.data.arrow_times import time_kind

    if getattr(column_type, "extension_name", None) == "pandas.period":  # It is read as its ordinal.
        return False
    is_number = types.is_integer(column_type) or types.is_floating(column_type) or types.is_decimal(column_type)
    return not is_number and not types.is_null(column_type) and not time_kind(column_type)


def is_string(column_type: "ArrowType") -> bool:
    """Tell whether this is one of Arrow's types for plain text."""
    from pyarrow import types

    return types.is_string(column_type) or types.is_large_string(column_type) or types.is_string_view(column_type)


def map_array(file: File) -> "np.memmap":
    """Map a NumPy file into memory. It must hold a 2-D array, or a 1-D array of records."""
    try:
        array = np.load(file.path, mmap_mode="r")
    except ValueError:
        raise InputError(f"{file.path}: is damaged, gzipped or holds Python objects; save plain numbers") from None
    if not _is_table(array):
        raise InputError(f"{file.path}: is {array.dtype} of shape {array.shape}; save rows and columns of numbers")
    return array


def _is_table(array: Array) -> bool:
    n_axes = 1 if array.dtype.names else 2
    return array.ndim == n_axes and array.dtype.kind in _READABLE_KINDS and array.shape[-1] > 0
