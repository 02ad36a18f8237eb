"""Draw a random sample of a source's baskets for a pilot, and estimate the work of reading them all.

A pilot is a short run on a sample, from which a job's cost is predicted.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from bspmine.backend.arrays import Array
from bspmine.data.baskets.blocks import BLOCK_ITEMS, BasketBlock, Baskets, cut_into_blocks, offsets_of, size_of, whole
from bspmine.data.baskets.read import read_share, read_spans, without_unwanted
from bspmine.data.baskets.source import BasketSource
from bspmine.data.baskets.warnings import check_partitions
from bspmine.data.chunks import Span
from bspmine.data.layout import Layout
from bspmine.data.sampling import KernelWork, draw_rows, scaled_work
from bspmine.runtime import World, random_stream
from bspmine.runtime.memory_budget import MemoryBudget
from costmodel.trace import KernelTotals, Trace

_WINDOW_BYTES = 256
_LONG_TABLE_WINDOW_BYTES = 2**16
"""A sample is read in windows of at least so many bytes. A long table's are large, so that few baskets are cut."""


@dataclass
class BasketSample:
    """A sample, and what it stands for.

    Attributes
    ----------
    baskets
        The sample itself.
    total_rows
        The number of baskets to predict for, which is an estimate if only a part of the files was read.
    rows_read, read_fraction
        The number of baskets that were parsed, and the fraction of the `total_rows` that the sample was chosen from.
    least_kept_support
        If the reader left out names for lack of memory, it kept those in this fraction of the baskets. Else it is 0.
    """

    baskets: Baskets
    total_rows: int
    rows_read: int
    read_fraction: float
    least_kept_support: float


def draw(world: World, source: BasketSource, wanted: Callable[[int], int], seed: int) -> BasketSample:
    """Return a sample of about `wanted(total rows)` baskets, on a World of one rank."""

    def read(spans: list[Span] | None) -> Baskets:
        if spans is None:
            return read_share(world, source)
        return _read_windows(world, source, spans)

    # The lines of one basket may be scattered over a long table.
    is_long = source.format == "long"
    least_window = _LONG_TABLE_WINDOW_BYTES if is_long else _WINDOW_BYTES
    drawn = draw_rows(world, source.files, source.sample_limit, read, wanted, seed, least_window, not is_long)

    baskets = drawn.rows
    least_kept_support = baskets.least_count / baskets.rows if baskets.n_left_out else 0.0
    n_wanted = min(drawn.total, wanted(drawn.total))
    if n_wanted < baskets.rows:
        rows = random_stream(seed, "thinning").choice(baskets.rows, n_wanted, replace=False)
        baskets = _select_rows(baskets, np.sort(rows))
    return BasketSample(baskets, drawn.total, drawn.seen, drawn.fraction, least_kept_support)


def _read_windows(world: World, source: BasketSource, spans: list[Span]) -> Baskets:
    """Read some spans, and refuse or leave out what a run would."""
    baskets = read_spans(world, source, spans, Layout.even(1))
    check_partitions(world, source, baskets)
    return without_unwanted(baskets, source)


def _select_rows(baskets: Baskets, rows: Array) -> Baskets:
    """Return the data set of only these rows, whose numbers rise."""
    blocks: list[BasketBlock] = []
    for block in baskets.loaded():
        start, stop = np.searchsorted(rows, [block.first_row, block.first_row + block.rows])
        is_chosen = np.zeros(block.rows, bool)
        is_chosen[rows[start:stop] - block.first_row] = True
        lengths = block.lengths()
        blocks += cut_into_blocks(offsets_of(lengths[is_chosen]), block.items[np.repeat(is_chosen, lengths)])
    return whole(blocks, baskets.names)


def take_rows(baskets: Baskets, rows: Array) -> Baskets:
    """Return the data set of these rows in this order. A row may be named more than once."""
    distinct, positions = np.unique(rows, return_inverse=True)
    blocks = list(_select_rows(baskets, distinct).loaded())
    items = np.concatenate([block.items for block in blocks])
    distinct_lengths = np.concatenate([block.lengths() for block in blocks])

    lengths = distinct_lengths[positions]
    offsets = offsets_of(lengths)
    shifts = offsets_of(distinct_lengths)[positions] - offsets[:-1]
    return whole(cut_into_blocks(offsets, items[np.repeat(shifts, lengths) + np.arange(offsets[-1])]), baskets.names)


def reading_work(
    trace: Trace, sample: BasketSample, names: int, source: BasketSource, budget: MemoryBudget
) -> tuple[KernelWork, KernelWork]:
    """Estimate the kernel work of reading a whole source, from the trace of drawing its sample.

    `names` is the estimated number of distinct items. Return the work that the ranks divide, and the work that each
    rank repeats.
    """
    divided, repeated = scaled_work(trace, sample.read_fraction, source)
    if "parse_lines" in divided:
        # New names do not grow with the rows, and every rank meets nearly all of them.
        del divided["parse_lines"].units["names"]
        repeated["parse_lines"] = KernelTotals(units={"names": names})
    if not source.cache:
        return divided, repeated

    from bspmine.data.baskets.cache_index import usable_index

    n_rows, n_items = (amount * sample.total_rows / sample.baskets.rows for amount in size_of(sample.baskets.blocks))
    n_blocks = math.ceil((n_rows + n_items) / BLOCK_ITEMS)
    index = usable_index(source, budget)
    if index:
        cached_bytes = sum(block.n_bytes for block in index.cached_blocks())
        loading = {
            "fetch": KernelTotals(n_blocks, units={"bytes": cached_bytes}),
            "from_vertical": KernelTotals(n_blocks, units={"items": n_items, "rows": n_rows}),
        }
        return loading, {}
    # The run will parse the files, and then write the cache.
    n_names_seen = n_blocks * min(names, BLOCK_ITEMS)
    divided["to_vertical"] = KernelTotals(n_blocks, units={"items": n_items, "names": n_names_seen})
    return divided, repeated
