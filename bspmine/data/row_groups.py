"""Decode a Parquet row group within a memory budget, however many rows and columns it has.

Arrow holds buffers for each column that it has open. If those of all columns do not fit, the columns are decoded a
*band* at a time. The bands wait in a scratch file, and are then joined again batch by batch.
"""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pyarrow as pa

from bspmine.data.arrow_buffers import ArrowBatch, ArrowType
from bspmine.data.scratch import Scratch, SpilledArray, read_scratch, write_scratch
from bspmine.runtime.memory_budget import MemoryBudget

ParquetReader = Any
"""An open `pyarrow.parquet.ParquetFile`."""

BUFFER_DIVISOR = 8
"""The buffers of the open columns may take the budget divided by this."""
BATCH_DIVISOR = 64
"""A batch usually takes at most the budget divided by this."""
WIDE_BATCH_DIVISOR = 16
"""Each column of a batch has a fixed cost, so a batch may take the budget divided by this to reach `FEW_ROWS`."""
FEW_ROWS = 2**10
MAX_BATCH_ROWS = 2**15

_PROBE_ROWS = 128
_FIXED_CELL_BYTES = 8
_COPIES_OF_A_PAGE = 3
_MIN_BUFFER_BYTES = 2**14
_MAX_BUFFER_BYTES = 2**22
"""About what Arrow holds for an open column: its read buffer, its dictionary, and a page before and after inflating."""


def batches_within(
    reader: ParquetReader, group: int, columns: list[str], n_rows: int, budget: MemoryBudget
) -> Iterator[ArrowBatch]:
    """Yield some `columns` of a row group in batches, which have at least its first `n_rows` rows."""
    band_width = max(1, budget.bytes // BUFFER_DIVISOR // _buffer_bytes(reader, group, columns))
    batch_rows = _batch_rows(_row_bytes(reader, group, columns, n_rows, band_width), budget)
    if len(columns) <= band_width:
        yield from reader.iter_batches(batch_rows, [group], columns, use_threads=False)
        return

    # This counts as the calling kernel's work, so the scratch file is used through `.cpu`.
    scratch = Scratch(budget.scratch)
    spilled_bands = []
    for band in _bands(columns, band_width):
        batches = _first_batches(reader, group, band, batch_rows, n_rows)
        spilled_bands.append([_spill(batch, scratch) for batch in batches])
    for spilled_batches in zip(*spilled_bands, strict=True):
        yield _side_by_side([_load(spilled) for spilled in spilled_batches])


def _buffer_bytes(reader: ParquetReader, group: int, columns: list[str]) -> int:
    """Return about how much Arrow holds while the largest of these columns is open."""
    metadata = reader.metadata.row_group(group)
    leaves = map(metadata.column, range(metadata.num_columns))
    sizes = {leaf.path_in_schema: leaf.total_uncompressed_size for leaf in leaves}
    # The leaves of a nested column have other names, so it counts as large as the whole group.
    largest = max(sizes.get(name, metadata.total_byte_size) for name in columns)
    return min(_MAX_BUFFER_BYTES, _COPIES_OF_A_PAGE * largest + _MIN_BUFFER_BYTES)


def _row_bytes(reader: ParquetReader, group: int, columns: list[str], n_rows: int, band_width: int) -> int:
    """Return the bytes of a decoded row where the rows are longest.

    Columns of text are decoded to find that out, since a file stores a text that repeats only once.
    """
    of_varying_width = {field.name for field in reader.schema_arrow if not _has_fixed_width(field.type)}
    row_bytes = _FIXED_CELL_BYTES * len(columns)
    for band in _bands([name for name in columns if name in of_varying_width], band_width):
        probes = _first_batches(reader, group, band, _PROBE_ROWS, n_rows)
        row_bytes += max((batch.get_total_buffer_size() // batch.num_rows for batch in probes), default=0)
    return row_bytes


def _has_fixed_width(column_type: ArrowType) -> bool:
    """Tell whether all rows take the same few bytes. Those of a dictionary are its indices."""
    return pa.types.is_primitive(column_type) or pa.types.is_dictionary(column_type) or pa.types.is_decimal(column_type)


def _batch_rows(row_bytes: int, budget: MemoryBudget) -> int:
    usual = min(MAX_BATCH_ROWS, budget.bytes // BATCH_DIVISOR // row_bytes)
    if_wide = min(FEW_ROWS, budget.bytes // WIDE_BATCH_DIVISOR // row_bytes)
    return max(1, usual, if_wide)


def _bands(columns: list[str], width: int) -> list[list[str]]:
    return [columns[first : first + width] for first in range(0, len(columns), width)]


def _first_batches(
    reader: ParquetReader, group: int, columns: list[str], batch_rows: int, n_rows: int
) -> Iterator[ArrowBatch]:
    """Yield a row group's batches until they have covered `n_rows` rows."""
    for batch in reader.iter_batches(batch_rows, [group], columns, use_threads=False):
        yield batch
        n_rows -= batch.num_rows
        if n_rows <= 0:
            return


def _spill(batch: ArrowBatch, scratch: Scratch) -> SpilledArray:
    sink = pa.BufferOutputStream()
    with pa.ipc.new_stream(sink, batch.schema) as writer:
        writer.write_batch(batch)
    packed = np.frombuffer(sink.getvalue(), np.uint8)
    spilled = scratch.reserve(len(packed), np.uint8)
    write_scratch.cpu(spilled, packed)
    return spilled


def _load(spilled: SpilledArray) -> ArrowBatch:
    packed, _ = read_scratch.cpu(spilled)
    return pa.ipc.open_stream(pa.py_buffer(packed)).read_next_batch()


def _side_by_side(batches: list[ArrowBatch]) -> ArrowBatch:
    arrays = [array for batch in batches for array in batch.columns]
    names = [name for batch in batches for name in batch.schema.names]
    return pa.RecordBatch.from_arrays(arrays, names)
