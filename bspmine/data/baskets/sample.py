"""A random sample of a source's baskets, for a pilot run."""

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from bspmine.data.baskets.blocks import BLOCK_ITEMS, Baskets, Block, cut_into_blocks, size_of, whole
from bspmine.data.baskets.read import read_share, read_spans
from bspmine.data.baskets.source import Source
from bspmine.data.layout import Layout
from bspmine.data.sampling import PROBE_BYTES, WHOLE_BELOW, Works, scaled_work, windows
from bspmine.runtime import World, random_stream
from costmodel.trace import KernelTotals, Trace

_WINDOWS = 256


@dataclass
class Sample:
    """`total_rows` is an estimate if only part was read. `rows_read` counts all that were parsed."""

    baskets: Baskets
    total_rows: int
    rows_read: int
    read_fraction: float


def draw(world: World, source: Source, wanted: Callable[[int], int], seed: int) -> Sample:
    """About `wanted(total rows)` baskets, on one rank.

    Plain text is read in windows spread over all its bytes. gzip and Parquet cannot be entered at any byte,
    and a long table's baskets may be scattered, so those are read whole and then thinned.
    """
    random = random_stream(seed, "pilot sample")
    in_windows = source.format != "long" and all(part.file.kind == "text" for part in source.parts)
    if in_windows and source.size > WHOLE_BELOW:
        with world.phase("probe"):
            probe, covered = _read_windows(world, source, PROBE_BYTES / source.size, random)
        rows = max(1, round(probe.rows / covered))
        # The probe's rows have been seen too, and its estimate may be a few percent out.
        fraction = (0.95 * wanted(rows) - probe.rows) / rows
        if wanted(rows) < rows and fraction > 0:
            sample, covered = _read_windows(world, source, fraction, random)
            if sample.rows:
                return Sample(sample, round(sample.rows / covered), sample.rows + probe.rows, covered)
    everything = read_share(world, source)
    rows = everything.rows
    if wanted(rows) >= rows:
        return Sample(everything, rows, rows, 1.0)
    return Sample(_thinned(everything, np.sort(random.choice(rows, wanted(rows), replace=False))), rows, rows, 1.0)


def reading_work(trace: Trace, sample: Sample, names: int, source: Source) -> tuple[Works, Works]:
    """From the "read" phase that drew a sample, the kernel work of reading everything: what ranks share out,
    and what each repeats. Every rank meets nearly every name."""
    shared, serial = scaled_work(trace, sample.read_fraction)
    if "parse_lines" in shared:
        del shared["parse_lines"].units["names"]
        serial["parse_lines"] = KernelTotals(units={"names": names})
    if source.cache:
        from bspmine.data.baskets.cache import current

        rows, items = (each * sample.total_rows / sample.baskets.rows for each in size_of(sample.baskets.blocks))
        blocks = math.ceil((rows + items) / BLOCK_ITEMS)
        if index := current(source):
            stored = KernelTotals(blocks, units={"bytes": sum(entry[2] for entry in index.blocks)})
            return {"fetch": stored, "from_vertical": KernelTotals(blocks, units={"items": items, "rows": rows})}, {}
        shared["to_vertical"] = KernelTotals(blocks, units={"items": items, "names": blocks * names})
    return shared, serial


def _read_windows(world: World, source: Source, fraction: float, random: np.random.Generator) -> tuple[Baskets, float]:
    """The rows in some windows, and the fraction that those cover."""
    spans, covered = windows(source.size, fraction, _WINDOWS, random)
    return read_spans(world, source, spans, Layout.even(1)).without(source.drop_items), covered


def _thinned(baskets: Baskets, rows: np.ndarray) -> Baskets:
    blocks: list[Block] = []
    for block in baskets.loaded():
        start, stop = np.searchsorted(rows, [block.first_row, block.first_row + block.rows])
        chosen, lengths = np.zeros(block.rows, bool), np.diff(block.offsets)
        chosen[rows[start:stop] - block.first_row] = True
        blocks += cut_into_blocks(np.append(0, np.cumsum(lengths[chosen])), block.items[np.repeat(chosen, lengths)])
    return whole(blocks, baskets.names)
