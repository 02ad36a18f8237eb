"""Lloyd's iteration with the rows split: assign and sum, one exchange, and new centres on every rank.

Sums are whole numbers, so only a row that changes its cluster is touched, and no rank count changes a bit.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from bspmine.device.arrays import Array, Floats, Int64Table, ReadRealTable, Reals, RealTable, to_host
from bspmine.device.jit import compiled
from bspmine.device.kernel import kernel
from bspmine.parts.exact import BINS, bin_exactly, total_of
from bspmine.parts.kmeans import WORKLOAD
from bspmine.parts.kmeans.centres import Centres, Frame, mask_for, pack_centres
from bspmine.parts.kmeans.nearest import NO_KEY, Summing, measure_rows, search_rows
from bspmine.parts.kmeans.picking import Measured, Picked, pick
from bspmine.parts.kmeans.start import plus_plus
from bspmine.parts.marks import Marks, filled, weights_of
from bspmine.parts.rows import Block, Rows
from bspmine.runtime import World


class Step(NamedTuple):
    """`centres` are the new ones. `loss` is the inertia of the old ones, less a constant."""

    centres: Array
    loss: float
    is_last: bool


class Ending(NamedTuple):
    """`loss` is as a `Step`'s, and `labels` are those of the rank's own rows, if they were asked for."""

    inertia: float
    loss: float
    weights: Array
    labels: Array | None


@compiled
def _average(
    sums: Int64Table,
    weights: Floats,
    origin: Reals,
    units: Floats,
    size: float,
    centres: ReadRealTable,
    means: RealTable,
) -> float:
    """Returns the loss: Σ weight × |c|² − 2 c·sum, from the origin. Empty clusters are left as they are."""
    loss, step = 0.0, 1 / size
    for cluster in range(len(centres)):
        highs, lows, centre, mean = sums[2 * cluster], sums[2 * cluster + 1], centres[cluster], means[cluster]
        for f in range(len(centre) if weights[cluster] > 0 else 0):
            total, old = (highs[f] + lows[f] * step) * step * units[f], np.float64(centre[f]) - origin[f]
            loss += old * (old * weights[cluster] - 2 * total)
            mean[f] = origin[f] + total / weights[cluster]
    return loss


@kernel("cells", workload=WORKLOAD)
def average_clusters(frame: Frame, sums: Array, centres: Array) -> tuple[tuple[Array, float], tuple[int]]:
    """The means, and the loss of the old centres."""
    return _averaged(frame, sums, centres), (centres.size,)


def _averaged(frame: Frame, sums: Array, centres: Array) -> tuple[Array, float]:
    means, centres = centres.copy(), np.ascontiguousarray(centres)
    return means, _average(sums, frame.weights(sums), frame.origin, 1 / frame.factors, frame.size, centres, means)


def _refill(means: Array, weights: Array, far: Picked) -> None:
    """Each empty cluster takes one of the `far` rows out of the mean that it is in."""
    for cluster, row, weight, label in zip(np.flatnonzero(weights == 0), *far, strict=False):
        if (left := weights[label] - weight) > 1e-9 * weight:
            means[label] += (means[label] - row) * (weight / left)
        means[cluster], weights[label] = row, left


class Lloyd:
    """One search on each rank's own `rows`. If it `is_weighted`, the column beside them has weights of at most 1.

    It ends when the centres' squared moves add up to at most `tolerance` × the features' mean variance.
    """

    label = "sums"

    def __init__(
        self, world: World, rows: Rows, frame: Frame, clusters: int, tolerance: float, is_weighted: bool = False
    ) -> None:
        self.world, self.rows, self.frame, self.is_weighted = world, rows, frame, is_weighted
        self.mask, self._least_move = mask_for(clusters), tolerance * frame.variance
        self._marks = Marks(rows, labels=(np.int32, -1), gaps=(rows.dtype, 0))
        self._sums = (world.gpu.xp if world.gpu else np).zeros(frame.sums_shape(clusters + 1), np.int64)
        self._before: Array | None = None
        self._far: list[int] = []
        self.work: list[tuple[int, int]] = []
        """For each iteration, the rows that this rank searched and those that changed their cluster."""

    def _packed(self, values: Array) -> Centres:
        before, self._before = self._before, values
        return pack_centres(values, self.frame.origin, self.mask, before=before)

    def _assign(self, centres: Centres, block: Block, labels: Array, gaps: Array) -> tuple[int, int]:
        summing = Summing(self._sums, self.frame, weights_of(block, self.is_weighted))
        return search_rows(block.values, labels, gaps, centres, summing)

    def _measured(self, values: Array) -> Iterator[Measured]:
        centres = self._packed(values)
        for block, labels, gaps in self._marks.walk(True):
            self._assign(centres, block, labels, gaps)
            measure_rows(block.values, labels, keys := filled(self.world, len(labels), np.int64, NO_KEY), centres)
            yield Measured(block.first, block.values, weights_of(block, self.is_weighted), keys)

    def sums(self, centres: Array) -> Array:
        """Of all ranks' rows, by nearest centre. One superstep, under the `label`."""
        packed = self._packed(centres)
        done = [self._assign(packed, *marked) for marked in self._marks]
        self.work.append((sum(searched for searched, _ in done), sum(moved for _, moved in done)))
        return self.world.allreduce(to_host(self._sums[:-2]), label=self.label)

    def step(self, centres: Array) -> Step:
        """Where clusters are empty, they take the rows that are farthest from their centres, in a `pick`."""
        sums, is_refilled = self.sums(centres), False
        (means, loss), weights = average_clusters(self.frame, sums, centres), self.frame.weights(sums)
        if empty := len(weights) - int(np.count_nonzero(weights)):
            shape, least = (empty, self.rows.width), self.frame.resolution
            _refill(
                means,
                weights,
                far := pick(self.world, "farthest", self._measured(centres), shape, self.mask, -1, least),
            )
            is_refilled = len(far.values) > 0
            self._far.append(empty)
        move = float(np.square(np.subtract(means, centres, dtype=np.float64)).sum())
        return Step(means, loss, move == 0 or (move <= self._least_move and not is_refilled))

    def end(self, centres: Array, wants_labels: bool = False) -> Ending:
        """One more assignment, and each row's own distance. One superstep, "inertia"."""
        bins, labels = np.zeros(BINS, np.int64), [np.empty(0, np.int32)]
        for _, _, weights, keys in self._measured(centres):
            bin_exactly(bins, keys := to_host(keys), self.mask, to_host(weights))
            labels += [np.bitwise_and(keys, self.mask, dtype=np.int32, casting="unsafe")] if wants_labels else []
        both = self.world.allreduce(np.append(bins, to_host(self._sums[:-2])), label="inertia")
        sums = both[BINS:].reshape(self.frame.sums_shape(len(centres)))
        loss, weights = _averaged(self.frame, sums, centres)[1], self.frame.weights(sums)
        self._note()
        return Ending(total_of(both[:BINS]), loss, weights, np.concatenate(labels) if wants_labels else None)

    def _note(self) -> None:
        searched, moved = np.array(self.work, np.int64).reshape(-1, 2).sum(axis=0).tolist()
        slices = sum(-(-empty * (self.rows.width + 2) // self.world.size) for empty in self._far)
        counts = {"iterations": len(self.work), "searched": searched, "moved": moved, "own rows": len(self.rows)}
        counts |= {"refills": len(self._far), "empty": sum(self._far), "far": slices, "float": self.rows.dtype.itemsize}
        for name, count in counts.items():
            self.world.note(name, count)


def kmeans(world: World, rows: Rows, frame: Frame, clusters: int, seed: int, iterations: int) -> tuple[Array, Ending]:
    """The centres of one search from a k-means++ start, to a tolerance of 10⁻⁴."""
    centres = plus_plus(world, rows, frame, clusters, seed)
    lloyd = Lloyd(world, rows, frame, clusters, 1e-4)
    for _ in range(iterations):
        centres = (step := lloyd.step(centres)).centres
        if step.is_last:
            break
    return centres, lloyd.end(centres)
