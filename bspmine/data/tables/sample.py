"""A sample of a table's rows, for a pilot run."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from bspmine.data.sampling import PROBE_BYTES, WHOLE_BELOW, windows
from bspmine.data.tables.read import read_share, read_spans
from bspmine.data.tables.source import Source
from bspmine.data.tables.table import Table, Values
from bspmine.runtime import World, random_stream

_WINDOWS = 64


def draw(world: World, source: Source, wanted: Callable[[int], int], seed: int) -> tuple[Table, int, int]:
    """About `wanted(all rows)` rows; all rows, which is an estimate unless they were read; and the rows read.

    Plain text and NumPy files are read in windows. Others cannot be entered at any byte, and are thinned.
    """
    random = random_stream(seed, "pilot sample")
    if source.size > WHOLE_BELOW and all(part.file.kind == "text" for part in source.parts):
        lines = source.size // len(source.parts[0].names) // 8
        spans, covered = windows(source.size, max(PROBE_BYTES / source.size, 4 * _WINDOWS / lines), _WINDOWS, random)
        with world.phase("probe"):
            rows = round(read_spans(world, source, spans).rows / covered)
        if wanted(rows) < rows:
            spans, covered = windows(source.size, 0.95 * wanted(rows) / rows, _WINDOWS, random)
            table = read_spans(world, source, spans)
            return table, round(table.rows / covered), table.rows
    table = read_share(world, source)
    return thinned(table, table.rows / wanted(table.rows)), table.rows, table.rows


def thinned(table: Table, factor: float) -> Table:
    """One row in so many, evenly spaced."""
    rows = np.arange(0, table.rows, factor).astype(np.int64)
    kept = [Values() for _ in table.values]
    for own, values in zip(kept, table.values, strict=True):
        own.add(0, values.between(0, table.rows)[rows])
    return replace(table, values=kept, bounds=[0, len(rows)])
