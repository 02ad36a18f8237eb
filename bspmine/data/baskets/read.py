"""Read a rank's share of a source."""

import logging
from collections.abc import Sequence
from dataclasses import replace
from importlib import import_module

import numpy as np

from bspmine.data.baskets.blocks import Baskets, join_shares
from bspmine.data.baskets.doubts import doubts
from bspmine.data.baskets.lines import Lines, parse_lines
from bspmine.data.baskets.source import Part, Source
from bspmine.data.chunks import Span, read_chunks, spans_by_file
from bspmine.data.layout import Layout
from bspmine.errors import InputError
from bspmine.runtime.world import World

_log = logging.getLogger("bspmine")


def prepare(source: Source) -> None:
    """Load the code that reading this source needs, so that it counts as start-up."""
    if source.needs_arrow:
        import_module("bspmine.data.baskets.long")
        import_module("pyarrow").array([0])  # on first use it loads pandas, if that is installed


def read_share(world: World, source: Source, layout: Layout | None = None) -> Baskets:
    """Each rank parses its stretch of the files' bytes, and keeps only its own rows."""
    layout = layout or Layout.even(world.size)
    baskets = read_spans(world, source, [layout.stretch(source.size, world.rank)], layout)
    if not baskets.rows:
        raise InputError(f"{source.name}: has no baskets; check the file and the reading options")
    for doubt in doubts(world, source, baskets):
        _log.warning(f"{source.name}: {doubt}")
    return replace(baskets.without(source.drop_items), description=str(source))


def read_spans(world: World, source: Source, spans: Sequence[Span], layout: Layout) -> Baskets:
    """The rows that begin in these spans of all the files laid end to end."""
    mine = list(spans_by_file([part.file for part in source.parts], spans))
    if source.needs_arrow:
        return _read_tables(world, source, mine, layout)
    lines = Lines()
    for index, span in mine:
        part = source.parts[index]
        for chunk in read_chunks(part.file, part.body, span):
            parse_lines(lines, part.file, chunk, part.separator, part.shape.basket is not None)
            _progress(world, part, lines.blocks)
    return join_shares(world, lines.blocks, lines.names, own=True)


def _progress(world: World, part: Part, blocks: Sequence[object]) -> None:
    if world.rank == 0:
        _log.info("reading %s: block %d", part.file.path, len(blocks))


def _read_tables(world: World, source: Source, mine: list[tuple[int, Span]], layout: Layout) -> Baskets:
    from bspmine.data import arrow
    from bspmine.data.baskets.long import join_lines
    from bspmine.data.baskets.tables import Tables

    from_top = np.array([part.file.kind == "gzip" for part in source.parts], np.uint8)
    for index, span in mine:
        part = source.parts[index]
        if part.file.kind == "text" and not from_top[index]:
            from_top[index] = arrow.has_quoted_line_end(part.file, part.body, span, part.separator)
    world.allreduce(from_top, "max", label="quoted line ends", out=from_top)

    tables = Tables(as_text=True)
    for index, span in mine:
        part = source.parts[index]
        shape = part.shape
        if part.file.kind == "parquet":
            pieces = arrow.parquet_pieces(part.file, span, [shape.columns[i] for i in shape.wanted])
        else:
            width = len(shape.columns)
            pieces = arrow.csv_pieces(part.file, part.body, span, part.separator, width, shape.wanted, from_top[index])
        for piece in pieces:
            tables.add(piece, shape)
            _progress(world, part, tables.blocks or tables.basket_ids)
    if source.format == "long":
        return join_lines(world, tables, layout)
    return join_shares(world, tables.blocks, list(tables.codes), own=True)
