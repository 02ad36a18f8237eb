"""Draw a sample of a table's rows, on which a pilot runs the algorithm to predict its cost on all rows."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial

import numpy as np

from bspmine.data.chunks import Span
from bspmine.data.layout import Layout
from bspmine.data.records import MAX_CHUNK_BYTES
from bspmine.data.sampling import draw_rows
from bspmine.data.tables.dates.repeats import parsed_times
from bspmine.data.tables.holdout.marking import read_keys
from bspmine.data.tables.libsvm.source import LibsvmSource
from bspmine.data.tables.read import read_share, read_spans
from bspmine.data.tables.source import TableSource
from bspmine.data.tables.sparse import sparse_values, with_rows
from bspmine.data.tables.table import ColumnValues, Table
from bspmine.runtime import World

_FEW_LINES_BYTES_PER_COLUMN = 512
"""So many bytes for each column make a range of a file that surely has a few whole lines."""


def draw(world: World, source: TableSource, wanted: Callable[[int], int], seed: int) -> tuple[Table, int, int]:
    """Read random ranges of the source's bytes, on a world of one rank.

    `wanted` gives the size of the sample for the number of rows in the source.

    Returns
    -------
    sample
        A table of about that many rows.
    n_rows
        The number of rows in the source, which is an estimate unless all were read.
    n_read
        The number of rows that were read to get the sample.
    """

    def read(spans: list[Span] | None) -> Table:
        if spans is None:
            return read_share(world, source)
        fraction = sum(stop - start for start, stop in spans) / source.size
        table = read_spans(world, source, spans, fraction)
        if source.holdout:  # Its column may take another pass. A sample's own rows are held out at random.
            read_keys(world, table, source, partial(read_spans, world, spans=spans, fraction=fraction))
        return table

    n_fields = source.line_entries if isinstance(source, LibsvmSource) else len(source.parts[0].names)
    few_lines_bytes = _FEW_LINES_BYTES_PER_COLUMN * n_fields
    drawn = draw_rows(world, source.files, source.sample_limit, read, wanted, seed, few_lines_bytes)
    table = drawn.rows
    if all(file.kind == "text" for file in source.files):  # The windows of other files are as long as a run's chunks.
        limit = source.sample_limit
        n_chunks = max(len(source.files), source.size / MAX_CHUNK_BYTES)
        limit.parsed_times = parsed_times(table, drawn.total, chunk_rows=limit.real_rows / n_chunks)
    n_wanted = min(drawn.total, wanted(drawn.total))
    return thinned(table, max(1, table.rows / n_wanted)), drawn.total, table.rows


def thinned(table: Table, factor: float, first_row: int = 0) -> Table:
    """Return one row in every `factor`, evenly spaced from `first_row` on, of a table that this rank holds whole."""
    n_rows = max(1, round(table.rows / factor))
    rows = (first_row + np.arange(n_rows) * table.rows // n_rows) % table.rows
    return with_rows(table, rows, [0, len(rows)])


def with_attributes(table: Table, attributes: list[int]) -> Table:
    """Return a table with only these attributes, and its target."""
    kept = [*attributes, len(table.columns) - 1]
    return replace(table, columns=[table.columns[j] for j in kept], values=[table.values[j] for j in kept])


def shard_of(table: Table, rank: int, n_ranks: int) -> Table:
    """Return one of so many ranks' even shards of a table that this process holds whole. No value is copied."""
    layout = Layout.even(n_ranks)
    bounds = [0, *(layout.local_range(table.rows, number)[1] for number in range(n_ranks))]
    columns = [] if table.sparse is None else sparse_values(table.sparse.between(bounds[rank], bounds[rank + 1]))
    for values in table.values[len(columns) :]:
        column = ColumnValues()
        column.add(bounds[rank], values.between(bounds[rank], bounds[rank + 1]))
        columns.append(column)
    return replace(table, values=columns, bounds=bounds, is_whole=n_ranks == 1)
