"""Data frames of any library as Arrow tables. Arrow is imported only once there is a frame to convert."""

import re
import sys
from typing import Any

from bspmine.errors import InputError

_PANDAS_INDEX = re.compile(r"__index_level_\d+__")
"""The column in which Arrow stores a pandas index that has no name."""


def is_pandas(data: object) -> bool:
    """Whether `data` is a pandas DataFrame. If the user has not imported pandas, it cannot be one."""
    return "pandas" in sys.modules and isinstance(data, sys.modules["pandas"].DataFrame)


def is_arrow(data: object) -> bool:
    """Whether `data` offers the Arrow interface, as a stream or as an array."""
    return hasattr(type(data), "__arrow_c_stream__") or hasattr(type(data), "__arrow_c_array__")


def is_frame(data: object) -> bool:
    """Whether `data` has named columns, which `arrow_table` either converts or refuses with a remedy.

    Only the type is looked at, so a stream is not consumed and a lazy frame is not evaluated.
    """
    kind = type(data)
    if hasattr(kind, "columns") or hasattr(kind, "to_table"):
        return True
    is_one_column = hasattr(kind, "dtype") or hasattr(kind, "num_chunks")
    return hasattr(kind, "__arrow_c_stream__") and not is_one_column


def arrow_table(frame: Any) -> Any:
    """Convert a pandas frame, or any that has `__arrow_c_stream__`, to a `pyarrow.Table` of plain types.

    The result has no view, run-end encoded, half-precision or extension types, also inside lists and dictionaries.
    Its columns may have any number of chunks, and its names may repeat. A pandas index is left out.
    """
    import pyarrow as pa

    from bspmine.data.arrow import from_series, plain_table

    if is_pandas(frame):
        columns = [from_series(label, column) for label, column in frame.items()]
        return plain_table(pa.Table.from_arrays(columns, [str(label) for label in frame.columns]))
    kind = type(frame).__name__
    if not hasattr(type(frame), "__arrow_c_stream__"):
        raise InputError(f"cannot read a {kind}, which does not hold its rows as Arrow data; {_remedy(frame)}")
    if "polars" in sys.modules and isinstance(frame, sys.modules["polars"].DataFrame):
        frame = _without_private_types(frame)
    try:
        table = frame if isinstance(frame, pa.Table) else pa.RecordBatchReader.from_stream(frame).read_all()
    except pa.ArrowException as error:
        cause = str(error).splitlines()[0]
        raise InputError(f"cannot read this {kind} ({cause}); give columns of numbers or text") from None
    columns = [place for place, name in enumerate(table.column_names) if not _PANDAS_INDEX.fullmatch(name)]
    return plain_table(table.select(columns))


def arrow_column(series: Any, name: str) -> Any:
    """Convert one column, such as a series of any library, to a `pyarrow.ChunkedArray` that has no dictionary."""
    import pyarrow as pa

    from bspmine.data.arrow import plain_column

    if hasattr(series, "to_frame"):
        column = arrow_table(series.to_frame(name)).column(0)
    else:
        column = plain_column(pa.chunked_array(series if hasattr(series, "__arrow_c_stream__") else [pa.array(series)]))
    return column.cast(column.type.value_type) if pa.types.is_dictionary(column.type) else column


def _remedy(frame: Any) -> str:
    for method in ("toArrow", "collect", "compute", "to_table"):
        if hasattr(type(frame), method):
            return f"pass the result of its .{method}()"
    return "convert it to an Arrow table, or save it as Parquet"


def _without_private_types(frame: Any) -> Any:
    """polars exports Python objects as their addresses, and 128-bit integers in a format that Arrow lacks."""
    polars = sys.modules["polars"]
    for name, kind in frame.schema.items():
        if kind == polars.Object:
            raise InputError(f"column {name!r} holds Python objects; convert it to numbers or text, or drop it")
        if str(kind) in ("Int128", "UInt128"):
            frame = frame.with_columns(frame[name].cast(polars.Decimal(38, 0)))
    return frame
