"""Parquet and NumPy files, which name and type their own columns."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from bspmine.data.chunks import Span
from bspmine.data.files import File
from bspmine.data.tables.source import Part, numbered
from bspmine.errors import InputError

_CHUNK_BYTES = 2**22


def look_at(file: File) -> Part | None:
    """None for any other file."""
    if file.kind == "parquet":
        from bspmine.data.arrow import parquet

        with parquet(file) as opened:
            schema = opened.schema_arrow
        index = (schema.pandas_metadata or {}).get("index_columns", ())
        fields = [field for field in schema if field.name not in index]
        if len({field.name for field in fields}) < len(fields):
            raise InputError(f"{file.path}: two columns have one name; rename one")
        text = frozenset(i for i, field in enumerate(fields) if holds_categories(field.type))
        return Part(file, "parquet", tuple(field.name for field in fields), text=text)
    with file.open() as (content, _):
        if content.read(6) != b"\x93NUMPY":
            return None
    array = _mapped(file)
    return Part(file, "numpy", array.dtype.names or tuple(numbered(array.shape[1])), bool(array.dtype.names))


def holds_categories(kind: Any) -> bool:
    import pyarrow as pa

    return not any(
        test(kind) for test in (pa.types.is_integer, pa.types.is_floating, pa.types.is_decimal, pa.types.is_null)
    )


def _mapped(file: File) -> Any:
    try:
        array = np.load(file.path, mmap_mode="r")
    except ValueError:
        raise InputError(f"{file.path}: is damaged, gzipped or holds Python objects; save plain numbers") from None
    if array.ndim != (1 if array.dtype.names else 2) or array.dtype.kind not in "biufUSV" or not array.shape[-1]:
        raise InputError(f"{file.path}: is {array.dtype} of shape {array.shape}; save rows and columns of numbers")
    return array


def numpy_chunks(file: File, span: Span) -> Iterator[tuple[int, Any]]:
    """Each with the number of its first row. Mapping the file anew lets go of the pages before."""
    rows = len(_mapped(file))
    start, stop = (edge * rows // file.size for edge in span)
    step = max(1, _CHUNK_BYTES * rows // file.size)
    for first in range(start, stop, step):
        yield first, np.asarray(_mapped(file)[first : min(first + step, stop)])
