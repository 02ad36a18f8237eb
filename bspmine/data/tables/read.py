"""Read a rank's shard of a table's files.

The files are laid end to end, and each rank takes the rows that begin in its *spans*, which are ranges of their bytes.
The code for each format is imported only when a source has that format, since loading Arrow takes time and memory.
"""

import logging
import sys
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING

from bspmine.data.chunks import Span, span_of_rank, spans_by_file, starts_of
from bspmine.data.layout import Layout
from bspmine.data.names import numbered_rows
from bspmine.data.records import MAX_CHUNK_BYTES, Records, within_budget
from bspmine.data.span_reader import SpanReader
from bspmine.data.tables.agreement import agreed_table
from bspmine.data.tables.collector import Collector
from bspmine.data.tables.holdout.marking import with_held_out_rows
from bspmine.data.tables.libraries import ARROW, ARROW_CSV
from bspmine.data.tables.libsvm.source import LibsvmSource
from bspmine.data.tables.npy import array_chunks, collect_numbers
from bspmine.data.tables.source import TablePart, TableSource
from bspmine.data.tables.table import Table
from bspmine.runtime.world import World

if TYPE_CHECKING:
    from bspmine.data.arrow_buffers import ArrowTable

CSV_CHUNK_BYTES = MAX_CHUNK_BYTES
"""With no budget, CSV is read in chunks of so many bytes, since Arrow sets up each column anew for each chunk."""
_NUMBER_KINDS = "biuf"
"""NumPy's letters for booleans, integers and floats."""

ReadRecords = Callable[[int, int], Iterator[Records]]
"""A function that yields the records of a span of CSV, given their width and the size of a chunk."""
DecodedGroups = dict[int, "ArrowTable"]
"""A rank's rows of some row groups of a Parquet file, by each group's first row."""

_log = logging.getLogger("bspmine")


def prepare(source: TableSource) -> None:
    """Load the code that reading this source needs, so that it counts as start-up."""
    if isinstance(source, LibsvmSource):
        from bspmine.data.tables.libsvm import reading  # noqa: F401
    elif ARROW in source.libraries or ARROW_CSV in source.libraries:
        from bspmine.data.tables import typed_csv  # noqa: F401
    if ARROW in source.libraries:
        from bspmine.data.tables import arrow_pieces

        arrow_pieces.finish_loading()
    if any(part.format == "arff" for part in source.parts):
        from bspmine.data.tables import arff_pieces  # noqa: F401
    if source.has_parquet:
        import pyarrow.parquet  # noqa: F401

        from bspmine.data import shared_groups  # noqa: F401
    if source.has_stores:
        from bspmine.data.tables import store_parts

        store_parts.prepare(source)


def read_share(world: World, source: TableSource, layout: Layout | None = None) -> Table:
    """Return the table, of which each rank has parsed and holds the fraction that the `layout` gives it."""
    layout = layout or Layout.even(world.size)
    span = span_of_rank(source.files, layout, world.rank)
    decoded = _decode_shared_groups(world, source, layout, span) if source.has_parquet and world.size > 1 else {}
    table = read_spans(world, source, [span], decoded=decoded)
    if source.holdout:
        return with_held_out_rows(world, table, source, partial(read_share, world, layout=layout))
    return table


def _decode_shared_groups(world: World, source: TableSource, layout: Layout, span: Span) -> dict[int, DecodedGroups]:
    """Return this rank's rows of the row groups that it shares with other ranks, by the index of their file."""
    from bspmine.data.shared_groups import ParquetSpan, decode_shared_groups
    from bspmine.data.tables.arrow_pieces import parquet_columns

    files = source.files
    file_starts = starts_of(files)
    spans = {}
    for index, span_in_file in spans_by_file(files, [span]):
        part = source.parts[index]
        if part.format == "parquet":
            spans[index] = ParquetSpan(part.file, file_starts[index], span_in_file, parquet_columns(part, source.plan))
    decoded = decode_shared_groups(world, list(spans.values()), layout.boundaries(file_starts[-1]))
    return dict(zip(spans, decoded, strict=True))


def read_spans(
    world: World,
    source: TableSource,
    spans: Sequence[Span],
    fraction: float = 1.0,
    decoded: dict[int, DecodedGroups] | None = None,
) -> Table:
    """Return the table of the rows in this rank's `spans` and the others', which are a `fraction` of the source.

    `decoded` has those of its rows of Parquet that the rank has already, by the index of their file.
    """
    if isinstance(source, LibsvmSource):
        from bspmine.data.tables.libsvm.reading import read_libsvm

        return read_libsvm(world, source, spans, is_sample=fraction < 1)

    local_spans = list(spans_by_file(source.files, spans))
    parts = {index: source.parts[index] for index, _ in local_spans}
    parts = {index: replace(part, file=within_budget(part.file, world.budget)) for index, part in parts.items()}
    reader = SpanReader(world, parts, local_spans)

    def collect_spans(new_collector: Callable[[], Collector]) -> Collector:
        collector = new_collector()
        collector.bytes_expected = sum(stop - start for _, (start, stop) in local_spans)
        for index, span in local_spans:
            part = parts[index]
            records = partial(reader.records, index, span)
            groups = decoded.get(index, {}) if decoded else {}
            for _ in _collect_span(world, collector, part, span, source.is_plain(part), records, groups):
                if world.rank == 0:
                    _log.info(f"reading {part.file.path}: {collector.rows:,} rows")
        _release_arrow_memory()
        return collector

    def read_rows(new_collector: Callable[[], Collector]) -> Collector:
        return reader.read(partial(collect_spans, new_collector))

    plan = replace(source.plan, target_decimal=source.decimals.get(source.plan.wanted[-1]))
    table = agreed_table(world, source.name, source.parts[0].names, plan, read_rows, fraction, source.sample_limit.rows)
    if source.has_stores and not world.budget.limit:  # Under a limit, the rows were copied into blocks of columns.
        from bspmine.data.tables.row_matrices import arrange

        arrange(table)
    decimals = tuple(sorted(source.decimals.items()))
    return replace(table, description=str(source), decimals=decimals, is_float32=source.is_float32)


def _collect_span(
    world: World,
    collector: Collector,
    part: TablePart,
    span: Span,
    is_plain: bool,
    read_records: ReadRecords,
    groups: DecodedGroups,
) -> Iterator[None]:
    """Return an iterator that gives the collector one chunk of a span's rows with each step."""
    if part.format == "text":
        return _collect_csv(collector, part, is_plain, read_records)
    if part.format == "numpy":
        return _collect_array(collector, part, span, is_plain)
    if part.format == "store":
        from bspmine.data.tables.store_parts import collect_store

        return collect_store(world, collector, part, span)
    if part.format == "arff":
        from bspmine.data.tables.arff_pieces import collect_arff

        return collect_arff(collector, part, span)
    from bspmine.data.tables import arrow_pieces

    return arrow_pieces.collect_parquet(collector, part, span, groups)


def _collect_csv(collector: Collector, part: TablePart, is_plain: bool, read_records: ReadRecords) -> Iterator[None]:
    from bspmine.data.tables.typed_csv import is_wide, parse_plain

    wide = is_wide(part.width, collector.budget)
    chunk_bytes = CSV_CHUNK_BYTES if is_plain and not collector.budget.limit else 0
    key_values = part.key_values if part.reads_keys(collector.plan) else ()
    for records in read_records(part.width, chunk_bytes):
        collector.bytes_read += len(records.chunk.text)
        is_collected = is_plain and parse_plain(collector, records, wide, key_values)
        if not is_collected:
            from bspmine.data.tables import arrow_pieces

            arrow_pieces.collect_as_strings(collector, part, records, wide)
        yield


def _collect_array(collector: Collector, part: TablePart, span: Span, is_plain: bool) -> Iterator[None]:
    wanted = collector.plan.wanted
    for first_row, chunk in array_chunks(part.file, span, collector.budget):
        collector.bytes_read += chunk.nbytes
        place = numbered_rows(part.file.path, first_row)
        wants_only_numbers = len(collector.layout.numbers) == len(wanted)
        if is_plain and wants_only_numbers and chunk.dtype.kind in _NUMBER_KINDS:
            collect_numbers(collector, chunk, wanted, place)
        else:
            from bspmine.data.tables import arrow_pieces

            arrow_pieces.collect_array(collector, part, chunk, place)
        yield


def _release_arrow_memory() -> None:
    """Arrow would keep tens of megabytes for its next use, which no formula for memory counts."""
    arrow = sys.modules.get("pyarrow")
    if arrow:
        arrow.default_memory_pool().release_unused()
