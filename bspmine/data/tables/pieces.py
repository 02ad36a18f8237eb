"""Any part of a table through Arrow."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
import pyarrow as pa

from bspmine.data import arrow
from bspmine.data.chunks import Span
from bspmine.data.names import numbered_rows
from bspmine.data.records import Records
from bspmine.data.tables import arff
from bspmine.data.tables.collector import Collector
from bspmine.data.tables.convert import collect, collect_typed
from bspmine.data.tables.source import Part, Plan
from bspmine.device.arrays import Array
from bspmine.runtime.room import Room


def prepare() -> None:
    pa.array([0])  # on first use it loads pandas, if that is installed


def release() -> None:
    """Arrow would keep tens of megabytes, which no formula counts."""
    pa.default_memory_pool().release_unused()


def take(collector: Collector, plan: Plan, part: Part, piece: arrow.Piece) -> None:
    kernel = collect_typed if part.kind in ("numpy", "parquet") else collect
    kernel(collector, piece, [part.decimals.get(position) for position in plan.wanted])


def _selected(piece: arrow.Piece, present: list[int], wanted: list[int]) -> arrow.Piece:
    place = {position: index for index, position in enumerate(present)}
    return replace(piece, table=piece.table.select([place[position] for position in wanted]))


def of_text(plan: Plan, records: Records) -> arrow.Piece:
    """The columns that are left out come last, to see if a row is blank."""
    wanted, fields = plan.wanted + plan.kept, list(range(records.width))
    return _selected(arrow.csv_piece(records, fields), fields, wanted + sorted({*fields} - {*wanted}))


def of_array(plan: Plan, part: Part, first: int, chunk: Array) -> arrow.Piece:
    wanted = plan.wanted + plan.kept
    columns = (chunk[chunk.dtype.names[i]] if chunk.dtype.names else chunk[:, i] for i in wanted)
    typed = [
        pa.array(c.astype({"S": str, "f": np.float64}.get(c.dtype.kind, c.dtype.newbyteorder("=")))) for c in columns
    ]
    return arrow.Piece(pa.table(typed, [part.names[i] for i in wanted]), numbered_rows(part.file.path, first))


def of_span(plan: Plan, part: Part, span: Span, room: Room) -> Iterator[arrow.Piece]:
    """Of ARFF or Parquet."""
    wanted = plan.wanted + plan.kept
    if part.kind == "arff":
        for columns, starts in arff.records(part, span, wanted):
            table = pa.table([pa.array(column, pa.string()) for column in columns], [part.names[i] for i in wanted])
            yield arrow.Piece(table, lambda row, starts=starts: part.file.place(starts[row]))  # type: ignore[misc]
    else:
        distinct = list(dict.fromkeys(wanted))
        for piece in arrow.parquet_pieces(part.file, span, [part.names[i] for i in distinct], room):
            yield _selected(replace(piece, table=arrow.plain_table(piece.table)), distinct, wanted)
