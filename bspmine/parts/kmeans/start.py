"""The first centres: k-means++ in parallel, as k-means‖ does it.

A few rounds each draw some candidates, rows far from those so far being likelier. Every rank then runs the same greedy
k-means++ on the candidates, each weighted by the rows that are nearest to it.
"""

import math
from collections.abc import Iterator

import numpy as np

from bspmine.device.arrays import Array, Floats, FloatTable, Int64s, ReadRealTable, to_host
from bspmine.device.jit import compiled
from bspmine.device.kernel import kernel
from bspmine.parts.draws import uniform
from bspmine.parts.kmeans import WORKLOAD
from bspmine.parts.kmeans.centres import Frame, pack_centres
from bspmine.parts.kmeans.nearest import NO_KEY, measure_rows, search_rows
from bspmine.parts.kmeans.picking import Measured, pick
from bspmine.parts.kmeans.vectors import distance
from bspmine.parts.marks import Marks, filled, weights_of
from bspmine.parts.rows import Rows
from bspmine.runtime import World
from bspmine.runtime.randomness import stream_key

ROUNDS = 4
_MASK = 2**24 - 1


def drawn_for(clusters: int) -> int:
    """The candidates that a round draws."""
    return 2 * clusters + 8


def trials_for(clusters: int) -> int:
    return 2 + int(math.log(clusters))


@compiled
def _greedy(points: ReadRealTable, masses: Floats, key: int, trials: int, spare: FloatTable, chosen: Int64s) -> None:
    """Of some points drawn in proportion to mass × squared distance, take the one that lowers the sum of those most."""
    (count, width), near, running, tried, best = points.shape, spare[0], spare[1], spare[2], spare[3]
    for number in range(len(chosen)):
        total, least = 0.0, np.inf
        for i in range(count):
            running[i] = total = total + masses[i] * (near[i] if number else 1.0)
        for trial in range(trials if number else 1):
            point, cost, mark = 0, 0.0, uniform(key, number * trials + trial) * total
            for i in range(count - 1):
                point += running[i] <= mark
            for i in range(count):
                tried[i] = min(near[i], distance(points, i, points, point, width))
                cost += masses[i] * tried[i]
            if trial == 0 or cost < least:
                least, chosen[number], tried, best = cost, point, best, tried
        near, best = best, near


@kernel("pairs", "products", workload=WORKLOAD)
def choose_centres(points: Array, masses: Array, clusters: int, key: int) -> tuple[Array, tuple[int, int]]:
    order, chosen = np.lexsort(points.T), np.empty(clusters, np.int64)
    points, trials = points[order], trials_for(clusters)
    _greedy(points, masses[order].astype(np.float64), key, trials, np.full((4, len(points)), np.inf), chosen)
    return points[chosen], (clusters * trials * len(points), clusters * trials * points.size)


@kernel("rows", workload=WORKLOAD)
def weigh_candidates(masses: Array, keys: Array, weights: Array) -> tuple[None, tuple[int]]:
    """In whole numbers, which add up exactly. Weights are at most 1."""
    for start in range(0, len(keys), 2**16):
        part = slice(start, start + 2**16)
        whole = np.ceil(weights[part, 0] * 2.0**30) if weights.size else None
        masses += np.bincount(keys[part] & _MASK, whole, len(masses)).astype(np.int64)
    return None, (len(keys),)


def _distinct(values: Array) -> Array:
    return values[list({row.tobytes(): place for place, row in enumerate(values)}.values())]


def plus_plus(world: World, rows: Rows, frame: Frame, clusters: int, seed: int, is_weighted: bool = False) -> Array:
    """If there are fewer distinct rows than clusters, the first centre stands in for the rest.

    Each round has the supersteps of `pick`, and one more, "masses", ends them.
    """
    marks, count = Marks(rows, keys=(np.int64, NO_KEY)), drawn_for(clusters)
    candidates = fresh = np.empty((0, rows.width), rows.dtype)

    def measured() -> Iterator[Measured]:
        centres = len(fresh) and pack_centres(fresh, frame.origin, _MASK, len(candidates) - len(fresh))
        for block, keys in marks.walk(True):
            if centres:
                labels = filled(world, len(keys), np.int32, -1)
                search_rows(block.values, labels, filled(world, len(keys), rows.dtype, 0), centres)
                measure_rows(block.values, labels, keys, centres)
            yield Measured(block.first, block.values, weights_of(block, is_weighted), keys)

    rounds = 0
    while rounds < ROUNDS or (len(fresh) and len(candidates) < clusters):  # repeated rows may take more rounds
        picked = pick(world, "drawn", measured(), (count, rows.width), _MASK, stream_key(seed, "candidates", rounds))
        fresh, rounds = _distinct(picked.values.astype(rows.dtype)), rounds + 1
        candidates = np.vstack([candidates, fresh])
    masses = np.zeros(ROUNDS * count, np.int64)
    for _, _, weights, keys in measured():
        weigh_candidates(masses, to_host(keys), to_host(weights))
    masses = world.allreduce(masses, label="masses")[: len(candidates)]
    world.note("start rounds", rounds)
    world.note("candidates", len(candidates))
    chosen = choose_centres(candidates, masses, min(clusters, len(candidates)), stream_key(seed, "centres"))
    return _padded(chosen, clusters)


def at_random(world: World, rows: Rows, clusters: int, seed: int, is_weighted: bool = False) -> Array:
    """Rows drawn in proportion to their weights, in the supersteps of `pick`."""
    blocks = (
        Measured(block.first, block.values, weights_of(block, is_weighted), np.full(len(block.values), NO_KEY))
        for block in rows
    )
    picked = pick(world, "drawn", blocks, (clusters, rows.width), 0, stream_key(seed, "rows"))
    world.note("start rounds", 1)
    return _padded(picked.values.astype(rows.dtype), clusters)


def _padded(centres: Array, clusters: int) -> Array:
    return np.vstack([centres, np.repeat(centres[:1], clusters - len(centres), axis=0)])
