"""Lloyd's iteration with the rows split: assign and sum, one exchange, and new centres on every rank.

Sums are whole numbers, so only a row that changes its cluster is touched, and no rank count changes a bit.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from bspmine.device.arrays import Array, to_host
from bspmine.device.kernel import kernel
from bspmine.parts.exact import BINS, bin_exactly, total_of
from bspmine.parts.kmeans import WORKLOAD
from bspmine.parts.kmeans.centres import Centres, Frame, mask_for, pack_centres
from bspmine.parts.kmeans.nearest import NO_KEY, Summing, assign_rows, measure_rows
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


def _loss(frame: Frame, centres: Array, totals: Array, weights: Array) -> float:
    shifted = centres.astype(np.float64) - frame.origin
    return float((shifted * (shifted * weights[:, None] - 2 * totals)).sum())


@kernel("cells", workload=WORKLOAD)
def average_clusters(
    frame: Frame, sums: Array, centres: Array, far: Picked | None
) -> tuple[tuple[Array, float, float], tuple[int]]:
    """The means, the sum of their squared moves, and the loss. Empty clusters take the `far` rows, or else stay."""
    totals, weights = frame.totals(sums)
    loss = _loss(frame, centres, totals, weights)
    means, empty = centres.copy(), np.flatnonzero(weights == 0)
    for cluster, row, weight, label in zip(empty, *far, strict=False) if far else ():
        means[cluster] = row
        totals[label] -= weight * (row - frame.origin)
        weights[label] = left if (left := weights[label] - weight) > 1e-9 * weight else 0
    np.copyto(means, frame.origin + totals / np.where(weights, weights, 1)[:, None], "same_kind", weights[:, None] > 0)
    return (means, float(np.square(means.astype(np.float64) - centres).sum()), loss), (centres.size,)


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
        return assign_rows(block.values, labels, gaps, centres, summing)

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
        sums, far = self.sums(centres), None
        if empty := int(np.count_nonzero((sums[::2, -1] == 0) & (sums[1::2, -1] == 0))):
            shape, least = (empty, self.rows.width), self.frame.resolution
            far = pick(self.world, "farthest", self._measured(centres), shape, self.mask, -1, least)
            self._far.append(empty)
        means, move, loss = average_clusters(self.frame, sums, centres, far)
        return Step(means, loss, move == 0 or (move <= self._least_move and not (far and len(far.values))))

    def end(self, centres: Array, wants_labels: bool = False) -> Ending:
        """One more assignment, and each row's own distance. One superstep, "inertia"."""
        bins, labels = np.zeros(BINS, np.int64), [np.empty(0, np.int32)]
        for _, _, weights, keys in self._measured(centres):
            bin_exactly(bins, keys := to_host(keys), self.mask, to_host(weights))
            labels += [np.bitwise_and(keys, self.mask, dtype=np.int32, casting="unsafe")] if wants_labels else []
        both = self.world.allreduce(np.append(bins, to_host(self._sums[:-2])), label="inertia")
        totals, weights = self.frame.totals(both[BINS:].reshape(self.frame.sums_shape(len(centres))))
        loss = _loss(self.frame, centres, totals, weights)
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
