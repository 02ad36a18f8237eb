"""Turn the rows of each file format into pieces, which are Arrow tables, and give them to the collector.

A piece has the plan's wanted columns and then its kept ones. A *span* is a range of a file's bytes.
"""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace

import numpy as np
import pyarrow as pa

from bspmine.backend.arrays import Array
from bspmine.data.arrow import Piece, csv_piece, parquet_pieces
from bspmine.data.arrow_buffers import ArrowArray, ArrowColumn, ArrowTable
from bspmine.data.arrow_times import intervals_as_durations
from bspmine.data.arrow_types import plain_table
from bspmine.data.chunks import Span
from bspmine.data.records import Records
from bspmine.data.series import from_series
from bspmine.data.tables.binary import INTERVAL_BYTES
from bspmine.data.tables.collect import Decimals, collect, collect_typed, without_blank_rows
from bspmine.data.tables.collector import Collector
from bspmine.data.tables.key_cells import key_columns
from bspmine.data.tables.plan import ColumnPlan
from bspmine.data.tables.source import TablePart


def finish_loading() -> None:
    """Have Arrow import pandas, as it does on its first conversion of Python values if pandas is installed."""
    pa.array([0])


def collect_as_strings(collector: Collector, part: TablePart, records: Records, wide: bool) -> None:
    """Collect a chunk of CSV with every cell parsed as a string, so that each can be looked at."""
    positions = _positions(collector)
    all_fields = range(records.width)
    left_out = sorted(set(all_fields).difference(positions))  # They come last, and show whether a row is blank.
    piece = csv_piece(records, all_fields, wide)
    if part.key_values:
        piece = without_blank_rows(piece)
        keys = key_columns(part.key_values, part.width, piece.table.num_rows, missing="")
        piece.table = pa.table([*piece.table.columns, *keys.values()], part.names)
    collect(collector, replace(piece, table=piece.table.select(positions + left_out)), _decimals(collector, part))


def parquet_columns(part: TablePart, plan: ColumnPlan) -> list[str]:
    """Return the names of the columns to decode, which are one at least. One that is wanted and kept is there once."""
    positions = [position for position in dict.fromkeys(plan.wanted + plan.kept) if position < part.width]
    return [part.names[position] for position in positions or [0]]


def collect_parquet(
    collector: Collector, part: TablePart, span: Span, decoded: dict[int, ArrowTable]
) -> Iterator[None]:
    """Collect the rows of a span of a Parquet file, and yield after each batch. `decoded` is as in `parquet_pieces`."""
    names = parquet_columns(part, collector.plan)
    position_of = {name: position for position, name in enumerate(part.names)}
    positions = [position_of[name] for name in names]
    for piece in parquet_pieces(part.file, span, names, collector.budget, decoded):
        columns = dict(zip(positions, plain_table(piece.table).columns, strict=True))
        for position, column in columns.items():
            if column.type == pa.binary(INTERVAL_BYTES) and position not in part.text:
                columns[position] = pa.chunked_array(map(intervals_as_durations, column.chunks), pa.duration("us"))
        collect_columns(collector, part, columns, piece.table.num_rows, piece.place)
        yield


def collect_array(collector: Collector, part: TablePart, chunk: Array, place: Callable[[int], str]) -> None:
    """Collect a chunk of a NumPy file that has named fields or text, or some of whose columns hold categories."""
    columns = {}
    for position in _positions(collector):
        if position < part.width:
            columns[position] = _to_arrow(
                chunk[chunk.dtype.names[position]] if chunk.dtype.names else chunk[:, position]
            )
    collect_columns(collector, part, columns, len(chunk), place)


def collect_columns(
    collector: Collector,
    part: TablePart,
    columns: Mapping[int, ArrowArray | ArrowColumn],
    n_rows: int,
    place: Callable[[int], str],
    ready: Mapping[int, Array] | None = None,
) -> None:
    """Collect some rows of a file's typed `columns`, by their positions, with the keys of its folders.

    `ready` is as in `collect_typed`.
    """
    positions = _positions(collector)
    columns = {**columns, **key_columns(part.key_values, part.width, n_rows, missing=None)}
    table = pa.table([columns[position] for position in positions], [part.names[position] for position in positions])
    collect_typed(collector, Piece(table, place), _decimals(collector, part), ready)


def _to_arrow(column: Array) -> ArrowArray:
    """Convert a column of a NumPy file, which may hold bytes, floats of any width, or another byte order."""
    if column.dtype.kind == "S":
        return pa.array(column.astype(str))
    if column.dtype.kind in "Mm":
        return from_series("times", column)
    if column.dtype.kind == "f":
        return pa.array(column.astype(np.float64))
    return pa.array(column.astype(column.dtype.newbyteorder("=")))


def _positions(collector: Collector) -> list[int]:
    """Return the places in the file of a piece's columns."""
    return collector.plan.wanted + collector.plan.kept


def _decimals(collector: Collector, part: TablePart) -> Decimals:
    return [part.decimals.get(position) for position in collector.plan.wanted]
