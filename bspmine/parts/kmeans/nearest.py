"""Each row's nearest centre, and the exact sums of the clusters.

A search scores a tile of rows against all centres in the rows' own precision. Where rounding leaves a doubt, the keys
of the centres in question decide, so the answer is the same on any processor. A row keeps its *gap*, the least by which
other centres are farther than its own, and is not searched again until the centres' moves have used that up (Hamerly,
"Making k-means even faster", 2010).
"""

from typing import Any, NamedTuple

import numpy as np

from bspmine.device.arrays import Array, Floats, Int32s, Int64s, Int64Table, ReadRealTable, Reals
from bspmine.device.intrinsics import address
from bspmine.device.jit import at, compiled, inlined
from bspmine.device.kernel import kernel
from bspmine.device.pointers import prefetch
from bspmine.parts.exact import limbs
from bspmine.parts.kmeans import WORKLOAD
from bspmine.parts.kmeans.centres import Centres, Frame
from bspmine.parts.kmeans.vectors import (
    GROUP,
    MOST_LANES,
    VECTORS,
    distance,
    judge_tile,
    load_tile,
    score_tile,
    tile_rows,
)

NO_KEY = 2**63 - 1
FADING = 1 - 2.0**-21
"""Keeps the rounding of a gap from adding to it."""
_GPU = "bspmine.parts.gpu.nearest"
_CHUNK, _TILE, _LINE = 2**13, VECTORS * MOST_LANES, 64


class Summing(NamedTuple):
    """Where a row that changes its cluster is taken out and added. `weights` has one column, or none if all are 1."""

    sums: Array
    frame: Frame
    weights: Array


@inlined
def _key(values: Any, row: Any, centres: Any, centre: Any, first: Any, mask: Any) -> Any:
    return np.float64(distance(values, row, centres, centre, values.shape[1])).view(np.int64) & ~mask | first + centre


@inlined
def _add(sums: Any, cluster: Any, row: Any, origin: Any, factors: Any, weight: Any, size: Any) -> Any:
    """The limbs of −x are minus those of x, so a negative weight takes a row out exactly."""
    highs, lows, width = sums[at(2 * cluster)], sums[at(2 * cluster + 1)], len(row)
    for f in range(width):
        high, low = limbs((np.float64(row[at(f)]) - origin[at(f)]) * factors[at(f)] * weight, size)
        highs[at(f)] += high
        lows[at(f)] += low
    high, low = limbs(weight, size)
    highs[at(width)] += high
    lows[at(width)] += low


@compiled
def _move(
    values: ReadRealTable, weights: ReadRealTable, rows: Int64s, news: Int32s, labels: Int32s,
    sums: Int64Table, origin: Reals, factors: Floats, size: float,
) -> None:  # fmt: skip
    for i in range(len(rows)):
        row = at(rows[i])
        weight = np.float64(weights[row, 0]) if weights.shape[1] else 1.0
        for turn in range((1 + (labels[row] >= 0)) * (len(sums) > 0)):
            _add(sums, labels[row] if turn else news[i], values[row], origin, factors, -weight if turn else weight, size)
        labels[row] = news[i]


@compiled
def _assign(
    values: ReadRealTable, labels: Int32s, gaps: Reals,
    centres: ReadRealTable, first: int, mask: int, origin: Reals, packed: Reals, errors: Reals, shrinks: Reals,
    weights: ReadRealTable, sums: Int64Table, factors: Floats, size: float,
    tile: Reals, scores: Reals, found: Reals, due: Int64s, movers: Int64s, news: Int32s,
) -> tuple[int, int]:  # fmt: skip
    (count, width), lanes, fading = centres.shape, tile_rows(tile), gaps.dtype.type(FADING)
    row_bytes, searched, moved = width * values.itemsize, 0, 0
    for start in range(0, len(values), _CHUNK):
        length = 0
        for i in range(start, min(start + _CHUNK, len(values))):
            gaps[at(i)] = gap = gaps[at(i)] * fading - shrinks[at(labels[at(i)] + 1)]
            due[at(length)] = i
            length += not gap > 0
        searched += length
        for i in range(length, length + 2 * lanes if length else 0):
            due[i] = due[length - 1]
        for place in range(0, length, lanes):
            load_tile(tile, found, values, due[place:], origin, width)
            for lane in range(lanes):
                coming = address(values) + due[at(place + lanes + lane)] * row_bytes
                for offset in range(0, min(row_bytes, 8 * _LINE), _LINE):
                    prefetch(coming + offset)
            score_tile(scores, tile, packed, (count + GROUP - 1) // GROUP, width)
            judge_tile(found, scores, count, errors)
            changes = 0
            for lane in range(min(lanes, length - place)):
                row, label, gap = due[at(place + lane)], np.int64(found[at(lanes + lane)]), found[at(2 * lanes + lane)]
                if not gap > 0:
                    least, limit = NO_KEY, found[3 * lanes + lane]
                    for centre in range(count):
                        if not scores[at(centre * lanes + lane)] > limit:
                            least = min(least, _key(values, row, centres, centre, first, mask))
                    label = (least & mask) - first
                gaps[at(row)], movers[at(changes)], news[at(changes)] = gap, row, label
                changes += label != labels[at(row)]
            if changes:
                _move(values, weights, movers[:changes], news, labels, sums, origin, factors, size)
                moved += changes
    return searched, moved


def _aligned(length: int, dtype: Any) -> Array:
    """No vector of it straddles two cache lines."""
    spare = np.empty(length + _LINE, dtype)
    return spare[-spare.ctypes.data % _LINE // spare.itemsize :][:length]


def assigning_work(rows: int, searched: int, moved: int, centres: Centres, is_summed: bool) -> tuple[int, ...]:
    count, width = centres.values.shape
    moved *= is_summed
    return rows, searched, searched * width, searched * count, searched * count * width, moved, moved * width


@kernel("rows", "searched", "values", "pairs", "products", "moved", "summed", workload=WORKLOAD, gpu=_GPU)
def assign_rows(
    values: Array, labels: Array, gaps: Array, centres: Centres, summing: Summing | None = None
) -> tuple[tuple[int, int], tuple[int, ...]]:
    """Bring `labels`, which count from the first of these centres and are −1 for none, and `gaps` up to date.

    Returns how many rows were searched and how many moved. Units: those, and their values; and the searched rows'
    pairs with a centre, and products.
    """
    (count, width), real = centres.values.shape, values.dtype
    adding = (values, np.empty((0, 0), np.int64), np.empty(0), 0.0)
    if summing:
        adding = summing.weights, summing.sums, summing.frame.factors, summing.frame.size
    floats = (_aligned(_TILE * length, real) for length in (width + MOST_LANES, count + GROUP, 4))
    whole = np.empty(_CHUNK + 2 * _TILE, np.int64), np.empty(_TILE + 1, np.int64), np.empty(_TILE + 1, np.int32)
    counts = _assign(values, labels, gaps, *centres, *adding, *floats, *whole)  # type: ignore[call-arg]
    return counts, assigning_work(len(values), *counts, centres, bool(summing))


@compiled
def _measure(values: ReadRealTable, labels: Int32s, keys: Int64s, centres: ReadRealTable, first: int, mask: int) -> None:
    for row in range(len(values)):
        keys[row] = min(keys[row], _key(values, row, centres, labels[row], first, mask))


@kernel("rows", "values", workload=WORKLOAD, gpu=_GPU)
def measure_rows(values: Array, labels: Array, keys: Array, centres: Centres) -> tuple[None, tuple[int, int]]:
    """Lower each row's key to the one for the centre that it is labelled with."""
    _measure(values, labels, keys, centres.values, centres.first, centres.mask)
    return None, (len(values), values.size)


@kernel("rows", "moved", "summed", workload=WORKLOAD, gpu=_GPU)
def follow_keys(values: Array, labels: Array, keys: Array, mask: int, summing: Summing) -> tuple[int, tuple[int, ...]]:
    """Move each row to the cluster that its key names. Returns how many moved."""
    (sums, frame, weights), news = summing, (keys & mask).astype(np.int32)
    rows = np.flatnonzero(news != labels)
    _move(values, weights, rows, news[rows], labels, sums, frame.origin, frame.factors, frame.size)
    return len(rows), (len(values), len(rows), len(rows) * values.shape[1])


def nearest(values: Array, centres: Centres) -> Array:
    """The keys of rows on the host."""
    labels, keys = np.full(len(values), -1, np.int32), np.full(len(values), NO_KEY)
    assign_rows.cpu(values, labels, np.zeros(len(values), values.dtype), centres)
    measure_rows.cpu(values, labels, keys, centres)
    return keys
