"""Read a rank's shard of a source of baskets.

The files are thought of as laid end to end. Each rank parses the rows that begin in its *span* of their bytes, and the
ranks then agree on the items' codes and the rows' numbers. All ranks call the functions that take a World together.
"""

import logging
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING

from bspmine.data.baskets.blocks import Baskets
from bspmine.data.baskets.lines import LineReader
from bspmine.data.baskets.missing import missing_items
from bspmine.data.baskets.source import BasketPart, BasketSource
from bspmine.data.baskets.spill import BlockStore
from bspmine.data.baskets.warnings import check_partitions, reading_warnings
from bspmine.data.chunks import Span, span_of_rank, spans_by_file
from bspmine.data.layout import Layout
from bspmine.data.records import Records, within_budget
from bspmine.data.span_reader import SpanReader
from bspmine.errors import InputError, warn
from bspmine.runtime.memory_budget import MemoryBudget
from bspmine.runtime.world import World

if TYPE_CHECKING:
    from bspmine.data.arff_rows import ArffRows
    from bspmine.data.arrow import Piece

_log = logging.getLogger("bspmine")


def prepare(source: BasketSource) -> None:
    """Load the code that reading this source needs, so that its time and memory count as start-up.

    The cache and Arrow are imported only for the sources that use them.
    """
    if source.cache:
        from bspmine.data.baskets import cache  # noqa: F401
    if source.needs_arrow:
        import pyarrow as pa

        from bspmine.data.baskets import tables  # noqa: F401

        if any(part.arff for part in source.parts):
            from bspmine.data.baskets import arff_entries  # noqa: F401

        pa.array([0])  # Its first call imports pandas, if that is installed.


def read_share(world: World, source: BasketSource, layout: Layout | None = None) -> Baskets:
    """Return this rank's shard, from the files or from the cache. Without a `layout`, the shards are even."""
    layout = layout or Layout.even(world.size)

    def parse() -> Baskets:
        baskets = read_spans(world, source, [span_of_rank(source.files, layout, world.rank)], layout)
        if not baskets.rows:
            raise InputError(f"{source.name}: has no baskets; check the file and the reading options")
        check_partitions(world, source, baskets)
        return baskets

    if source.cache:
        from bspmine.data.baskets.cache import through_cache

        baskets = through_cache(world, source, layout, parse)
    else:
        baskets = parse()
    for message in reading_warnings(world, source, baskets):
        warn(f"{source.name}: {message}")
    return replace(without_unwanted(baskets, source), description=f"{source}{baskets.description}")


def without_unwanted(baskets: Baskets, source: BasketSource) -> Baskets:
    """Return the baskets without the items that the user drops, and without those that stand for a missing one."""
    return baskets.without([*source.drop_items, *missing_items(source, baskets.names)])


def read_spans(world: World, source: BasketSource, spans: Sequence[Span], layout: Layout) -> Baskets:
    """Return the shard of the rows that begin in this rank's spans. A long table's rows go where `layout` says."""
    file_spans = list(spans_by_file(source.files, spans))
    if source.needs_arrow:
        return _read_tables(world, source, file_spans, layout)
    return _read_lines(world, source, file_spans)


def _read_lines(world: World, source: BasketSource, file_spans: list[tuple[int, Span]]) -> Baskets:
    """Read text that has one basket a line. Each of the `file_spans` comes with the index of its file."""
    reader = LineReader(BlockStore(world.budget))
    for index, span in file_spans:
        part = source.parts[index]
        for _ in reader.read(part, span):
            _log_progress(world, part, len(reader.store.blocks))
    return reader.store.baskets(world, reader.vocabulary, reader.names, source.needed_items)


def _read_tables(world: World, source: BasketSource, file_spans: list[tuple[int, Span]], layout: Layout) -> Baskets:
    """Read tables in CSV, Parquet or ARFF. Each of the `file_spans` comes with the index of its file."""
    from bspmine.data.baskets.tables import BasketTableReader

    parts = {index: source.parts[index] for index, _ in file_spans}
    parts = {index: replace(part, file=within_budget(part.file, world.budget)) for index, part in parts.items()}
    span_reader = SpanReader(world, parts, file_spans)

    def read_pieces() -> BasketTableReader:
        reader = BasketTableReader(
            BlockStore(world.budget), names_are_text=True, has_given_marks=source.missing is not None
        )
        n_pieces = 0
        for index, span in file_spans:
            part = parts[index]
            if part.arff and part.schema.format == "onehot":
                reader.add_arff(_arff_rows(part, span), part)
                continue
            chunks = span_reader.records(index, span, len(part.schema.columns))
            for piece in _pieces(part, span, chunks, world.budget):
                reader.add(piece, part.schema, part)
                n_pieces += 1
                _log_progress(world, part, n_pieces)
        return reader

    reader = span_reader.read(read_pieces)
    return reader.baskets(world, source.format, layout, source.needed_items, source.needs_ids)


def _pieces(part: BasketPart, span: Span, chunks: Iterator[Records], budget: MemoryBudget) -> Iterator["Piece"]:
    """Yield a span's rows as Arrow tables of the stored columns. `chunks` are its records, if the file is CSV."""
    from bspmine.data import arrow
    from bspmine.data.baskets import wide

    columns = part.schema.stored_columns
    width = len(part.schema.columns)
    if part.file.kind == "parquet":
        wide.check_parquet(part.file, width, budget)
        yield from arrow.parquet_pieces(part.file, span, [part.schema.columns[column] for column in columns], budget)
    elif part.arff:
        for rows in _arff_rows(part, span):
            yield from rows.pieces(columns)
    elif part.schema.item_column is None and wide.is_too_wide(len(columns), budget):
        for records in chunks:
            yield from wide.packed_pieces(records, columns)
    else:
        yield from arrow.csv_pieces(chunks, columns)


def _arff_rows(part: BasketPart, span: Span) -> Iterator["ArffRows"]:
    from bspmine.data.arff_rows import read_rows

    assert part.arff
    return read_rows(part.file, part.arff, span)


def _log_progress(world: World, part: BasketPart, n_blocks: int) -> None:
    if world.rank == 0:
        _log.info("reading %s: block %d", part.file.path, n_blocks)
