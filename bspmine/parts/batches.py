"""Shuffled mini-batches that are the same at any rank count, and in memory or from disk.

The rows are cut into as many piles of consecutive rows as a batch has, and a batch takes one row from each. A rank
holds whole piles, so it has an equal part of every batch. Once and for all, each pile is dealt out over some windows,
which are small enough to load. An epoch takes the windows in a new order, and shuffles each pile within each.
"""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from numba import uint64

from bspmine.data.layout import Layout
from bspmine.device.arrays import Array, Int32s, Int32Table, Int64s, to_host
from bspmine.device.jit import compiled, inlined
from bspmine.device.kernel import kernel
from bspmine.parts.exact import WORKLOAD
from bspmine.parts.rows import Block, Rows
from bspmine.runtime.randomness import random_stream, stream_key

WINDOW_VALUES, LEAST_STEPS = 2**19, 2
"""A window has about so many values on all ranks together, unless that is fewer steps than these."""


def shares(batch: int, ranks: int, multiple: int = 1, speeds: Sequence[float] | None = None) -> list[int]:
    """Where each rank's positions in a batch begin, at multiples of so many, and then the batch.

    Without `speeds`, no rank has more than the first.

    >>> shares(100, 3), shares(100, 3, 32)
    ([0, 34, 67, 100], [0, 64, 96, 100])
    """
    from_end = Layout((speeds or [1] * ranks)[::-1]).boundaries(units := -(-batch // multiple))
    return [min(batch, (units - edge) * multiple) for edge in from_end[::-1]]


def stretch(rows: int, batch: int, first: int, last: int) -> tuple[int, int]:
    """The global rows that fill these positions of the batches."""
    return first * rows // batch, last * rows // batch


def windows_for(rows: int, batch: int, width: int) -> int:
    return max(1, (rows // batch) // max(LEAST_STEPS, WINDOW_VALUES // (batch * max(1, width))))


@inlined
def _below(bound: Any, key: Any, pile: Any, number: Any) -> Any:
    """A random whole number, by the finaliser of SplitMix64."""
    word = uint64(key) + (uint64(pile) << uint64(32) | uint64(number)) * uint64(0x9E3779B97F4A7C15)
    word = (word ^ word >> uint64(30)) * uint64(0xBF58476D1CE4E5B9)
    word = (word ^ word >> uint64(27)) * uint64(0x94D049BB133111EB)
    return np.int64((word >> uint64(32)) * uint64(bound) >> uint64(32))


@inlined
def _turn(group: Any, pile: Any, windows: Any, whole_groups: Any, key: Any) -> Any:
    """Each group of `windows` rows of a pile gives one to every window, beginning with this one."""
    return _below(windows, key, pile, group) if group < whole_groups else 0


@compiled
def _order(
    order: Int32Table, edges: Int64s, first_pile: int, window: int, windows: int, whole: int, dealing: int, key: int
) -> None:
    """Each pile's rows in this window, shuffled, and then −1. If `windows` is 1, the edges are the window's own."""
    for j in range(order.shape[1]):
        pile, count = first_pile + j, (edges[j + 1] - edges[j] - window + windows - 1) // windows
        for slot in range(count):
            place = window - _turn(slot, pile, windows, whole, dealing)
            other = _below(slot + 1, key, pile, slot)
            order[slot, j] = order[other, j]
            order[other, j] = edges[j] + slot * windows + (place + windows if place < 0 else place)
        for slot in range(count, len(order)):
            order[slot, j] = -1


@kernel("rows", workload=WORKLOAD)
def shuffle_piles(steps: int, edges: Array, *how: int) -> tuple[Array, tuple[int]]:
    _order(order := np.empty((steps, len(edges) - 1), np.int32), edges, *how)
    return order, (order.size,)


@compiled
def _windows(out: Int32s, first: int, edges: Int64s, first_pile: int, windows: int, whole: int, dealing: int) -> None:
    j = 0
    for i in range(len(out)):
        while edges[j + 1] <= first + i:
            j += 1
        group, place = divmod(first + i - edges[j], windows)
        out[i] = (place + _turn(group, first_pile + j, windows, whole, dealing)) % windows


class Batches:
    """Positions `first` to `last` of each batch of `batch` out of `total` rows; `rows` is their `stretch`.

    Rows on disk are written once more, by window.
    """

    def __init__(self, rows: Rows, total: int, batch: int, first: int, last: int, seed: int) -> None:
        self.steps, self._first, self._seed = -(-total // batch), first, seed
        self._windows = windows_for(total, batch, rows.width)
        self._dealing = (total // batch) // self._windows, stream_key(seed, "windows")
        self._edges = np.arange(first, last + 1) * total // batch - rows.start
        self._rows = rows if rows.is_held else self._by_window(rows)

    def _edges_in(self, window: int) -> Array:
        return np.append(0, np.cumsum(-((window - np.diff(self._edges)) // self._windows)))

    def _by_window(self, rows: Rows) -> Rows:
        self._starts = np.cumsum([rows.start, *(self._edges_in(window)[-1] for window in range(self._windows))])
        dealt = Rows(rows.world, (rows.start, rows.stop), rows.width, rows.extra, rows.dtype)
        dealt.reserve()
        ends = self._starts.tolist()
        for first, *arrays in rows:
            values, beside = map(to_host, arrays)
            where = np.empty(len(values), np.int32)
            _windows(where, first - rows.start, self._edges, self._first, self._windows, *self._dealing)
            groups = np.split(np.argsort(where, kind="stable"), np.cumsum(np.bincount(where))[:-1])
            for window, chosen in enumerate(groups):
                dealt.write(ends[window], values[chosen], beside[chosen])
                ends[window] += len(chosen)
        return dealt

    def epoch(self, number: int) -> Iterator[tuple[Block, Array]]:
        """For each window, a block and a host array: row `order[t, j]` of the block is at position j of step t.

        Only the last step of all is short, with −1 for the rows that it lacks. A block's `first` has no meaning.
        """
        count, rows, short = self._windows, self._rows, (self.steps - 1) % self._windows
        shuffled = random_stream(self._seed, "windows", number).permutation(count).tolist()
        turns = sorted(shuffled, key=lambda window: window == short)
        blocks = (
            [rows.held] * count
            if rows.held
            else rows.streamed([tuple(self._starts[w : w + 2].tolist()) for w in turns])
        )
        for block, window in zip(blocks, turns, strict=True):
            edges, among = (self._edges, (window, count)) if rows.held else (self._edges_in(window), (0, 1))
            steps, key = -((window - self.steps) // count), stream_key(self._seed, "piles", number, window)
            yield block, shuffle_piles(steps, edges, self._first, *among, *self._dealing, key)
