"""Read a rank's rows of a table's files."""

import logging
from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np
import pyarrow as pa

from bspmine.data import arrow
from bspmine.data.chunks import Span, spans_by_file
from bspmine.data.layout import Layout
from bspmine.data.tables import arff, binary
from bspmine.data.tables.agree import agreed
from bspmine.data.tables.convert import Collector, collect, collect_typed
from bspmine.data.tables.source import Part, Source
from bspmine.data.tables.table import Keeper, Table
from bspmine.runtime.world import World


def prepare(source: Source) -> None:
    pa.array([0])  # on first use it loads pandas, if that is installed


def read_share(world: World, source: Source, layout: Layout | None = None) -> Table:
    """Each rank parses its stretch of the files' bytes."""
    return read_spans(world, source, [(layout or Layout.even(world.size)).stretch(source.size, world.rank)])


def read_spans(world: World, source: Source, spans: Sequence[Span]) -> Table:
    mine, plan = list(spans_by_file([part.file for part in source.parts], spans)), source.plan
    from_top = arrow.read_from_top(world, [part if part.kind == "text" else None for part in source.parts], mine)

    def read(text: frozenset[int]) -> Collector:
        collector = Collector(plan, text, Keeper(world.room))
        for index, span in mine:
            part = source.parts[index]
            for piece in _pieces(part, span, plan.wanted + plan.kept, from_top[index]):
                take = collect_typed if part.kind in ("numpy", "parquet") else collect
                take(collector, piece, [part.decimals.get(position) for position in plan.wanted])
                if world.rank == 0:
                    logging.getLogger("bspmine").info(f"reading {part.file.path}: {collector.rows:,} rows")
        return collector

    return replace(agreed(world, source.name, source.parts[0].names, plan, read), description=str(source))


def _pieces(part: Part, span: Span, wanted: list[int], from_top: bool) -> Iterator[arrow.Piece]:
    file, distinct, names = part.file, list(dict.fromkeys(wanted)), [part.names[i] for i in wanted]
    if part.kind == "arff":
        for columns, starts in arff.records(part, span, wanted):
            table = pa.table([pa.array(column, pa.string()) for column in columns], names)
            yield arrow.Piece(table, lambda row, starts=starts: file.place(starts[row]))  # type: ignore[misc]
    elif part.kind == "numpy":
        for first, arrays in binary.numpy_columns(file, span, wanted):
            typed = [
                pa.array(each.astype({"S": str, "f": np.float64}.get(each.dtype.kind, each.dtype))) for each in arrays
            ]
            yield arrow.Piece(pa.table(typed, names), arrow.numbered_rows(file.path, first))
    else:
        if part.kind == "parquet":
            pieces = arrow.parquet_pieces(file, span, [part.names[i] for i in distinct])
        else:
            wanted = wanted + [i for i in range(len(part.names)) if i not in distinct]  # to see if a row is blank
            distinct = list(dict.fromkeys(wanted))
            pieces = arrow.csv_pieces(file, part.body, span, part.separator, len(part.names), distinct, from_top)
        for piece in pieces:
            yield replace(piece, table=piece.table.select([distinct.index(i) for i in wanted]))
