"""Decode a Parquet row group within a memory budget, however many rows and columns it has."""

import pickle
from collections.abc import Iterator
from typing import Any

import numpy as np
import pyarrow as pa

from bspmine.data.scratch import Scratch, Stored, read_scratch, write_scratch
from bspmine.runtime.room import Room

BATCH_PART, BUFFER_PART = 64, 8
"""A batch may take one part in so many of the room, and so may the buffers of the columns that are open."""
MOST_ROWS = 2**15
_PROBE_ROWS = 64
_COLUMN_BUFFER_BYTES = 2**22
"""About what Arrow holds for an open column: its read buffer, its dictionary, and a page before and after inflating."""


def batches_within(opened: Any, group: int, columns: list[str], rows: int, room: Room) -> Iterator[Any]:
    """Record batches of at least the first so many `rows` of a row group of a `ParquetFile`.

    If the columns cannot all be open at once, they are decoded a few at a time, and wait in a scratch file.
    """
    metadata = opened.metadata.row_group(group)
    sizes = {}
    for leaf in map(metadata.column, range(metadata.num_columns)):
        sizes[leaf.path_in_schema] = leaf.total_uncompressed_size
    stored = [sizes.get(name, metadata.total_byte_size) for name in columns]  # a nested column has other leaves
    buffer_bytes = min(_COLUMN_BUFFER_BYTES, 3 * max(stored) + 2**14)
    at_once = max(1, room.bytes // BUFFER_PART // buffer_bytes)
    bands = [columns[first : first + at_once] for first in range(0, len(columns), at_once)]
    probed = sum(_row_bytes(opened, group, band) for band in bands)
    row_bytes = max(probed, sum(stored) // max(1, metadata.num_rows), 8 * len(columns))
    batch_rows = min(MOST_ROWS, max(1, room.bytes // BATCH_PART // row_bytes))
    if len(bands) == 1:
        yield from opened.iter_batches(batch_rows, [group], columns, use_threads=False)
        return
    scratch = Scratch(room.scratch)
    waiting = [list(_stored(opened, group, band, batch_rows, rows, scratch)) for band in bands]
    for parts in zip(*waiting, strict=True):
        batches = [pickle.loads(read_scratch.cpu(part)[0].data) for part in parts]
        arrays = [array for batch in batches for array in batch.columns]
        yield pa.RecordBatch.from_arrays(arrays, [name for batch in batches for name in batch.schema.names])


def _row_bytes(opened: Any, group: int, columns: list[str]) -> int:
    """The size of a decoded row by the first few, since a file stores a text that repeats only once."""
    batch = next(opened.iter_batches(_PROBE_ROWS, [group], columns, use_threads=False), None)
    if batch is None or not batch.num_rows:
        return 0
    return sum(getattr(array, "indices", array).nbytes for array in batch.columns) // batch.num_rows


def _stored(
    opened: Any, group: int, columns: list[str], batch_rows: int, rows: int, scratch: Scratch
) -> Iterator[Stored]:
    """Write the batches of some columns to `scratch`. This runs inside a kernel, so it calls no other as one."""
    for batch in opened.iter_batches(batch_rows, [group], columns, use_threads=False):
        packed = np.frombuffer(pickle.dumps(batch), np.uint8)
        stored = scratch.reserve(len(packed), np.uint8)
        write_scratch.cpu(stored, packed)
        yield stored
        rows -= batch.num_rows
        if rows <= 0:
            return
