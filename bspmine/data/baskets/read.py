"""Read a rank's share of a source."""

import logging
from collections.abc import Sequence
from dataclasses import replace
from importlib import import_module

from bspmine.data.baskets.blocks import Baskets, join_shares
from bspmine.data.baskets.doubts import doubts
from bspmine.data.baskets.lines import Lines, parse_lines
from bspmine.data.baskets.shelf import ROWS_PART, Shelf
from bspmine.data.baskets.source import Part, Source
from bspmine.data.chunks import Span, read_chunks, spans_by_file
from bspmine.data.layout import Layout
from bspmine.data.records import read_from_top
from bspmine.errors import InputError, warn
from bspmine.lazy import resolve
from bspmine.runtime.world import World

NAME_BYTES, LONG_LINE_BYTES = 300, 120
"""What an item's name takes, and a line of a long table at the height of grouping."""

_THROUGH_CACHE = "bspmine.data.baskets.cache:through_cache"
_log = logging.getLogger("bspmine")


def prepare(source: Source) -> None:
    """Load the code that reading this source needs, so that it counts as start-up."""
    if source.cache:
        resolve(_THROUGH_CACHE)
    if source.needs_arrow:
        import_module("bspmine.data.baskets.long")
        import_module("pyarrow").array([0])  # on first use it loads pandas, if that is installed


def read_share(world: World, source: Source, layout: Layout | None = None) -> Baskets:
    """Each rank parses its stretch of the files' bytes, or takes its rows from the cache, and keeps only those."""
    layout = layout or Layout.even(world.size)

    def parse() -> Baskets:
        baskets = read_spans(world, source, [layout.stretch(source.size, world.rank)], layout)
        if not baskets.rows:
            raise InputError(f"{source.name}: has no baskets; check the file and the reading options")
        return baskets

    baskets = resolve(_THROUGH_CACHE)(world, source, layout, parse) if source.cache else parse()
    for doubt in doubts(world, source, baskets):
        warn(f"{source.name}: {doubt}")
    return replace(baskets.without(source.drop_items), description=f"{source}{baskets.description}")


def read_spans(world: World, source: Source, spans: Sequence[Span], layout: Layout) -> Baskets:
    """The rows that begin in these spans of all the files laid end to end."""
    mine = list(spans_by_file([part.file for part in source.parts], spans))
    if source.needs_arrow:
        return _read_tables(world, source, mine, layout)
    lines = Lines(Shelf(world.room))
    for index, span in mine:
        part = source.parts[index]
        for chunk in read_chunks(part.file, part.body, span):
            parse_lines(lines, part.file, chunk, part.separator, part.shape.basket is not None)
            _keep_watch(world, part, len(lines.shelf.blocks), len(lines.names))
    return join_shares(world, lines.shelf.blocks, lines.names, own=True)


def _keep_watch(world: World, part: Part, blocks: int, names: int, long_lines: int = 0) -> None:
    """Rows can wait on disk, but not their items' names, nor the lines of a long table until they are grouped."""
    room, path = world.room, part.file.path
    if room.budget and NAME_BYTES * names > room.bytes // ROWS_PART:
        raise InputError(f"{path}: its {names:,} or more item names do not fit in {room}; give more memory")
    if room.budget and LONG_LINE_BYTES * long_lines > room.bytes:
        raise InputError(
            f"{path}: a long table is grouped in memory, and {long_lines:,} lines are too many for {room}; "
            "give more memory or ranks, or save one basket a line"
        )
    if world.rank == 0:
        _log.info("reading %s: block %d", path, blocks)


def _read_tables(world: World, source: Source, mine: list[tuple[int, Span]], layout: Layout) -> Baskets:
    from bspmine.data import arrow
    from bspmine.data.baskets.long import join_lines
    from bspmine.data.baskets.tables import Tables

    from_top = read_from_top(world, source.parts, mine)
    tables = Tables(True, Shelf(world.room))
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
            blocks = len(tables.shelf.blocks or tables.line_codes)
            _keep_watch(world, part, blocks, len(tables.codes), sum(map(len, tables.line_codes)))
    if source.format == "long":
        return join_lines(world, tables, layout)
    return join_shares(world, tables.shelf.blocks, list(tables.codes), own=True)
