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
from bspmine.parts.kmeans.picking import Keyed, Picked, pick
from bspmine.parts.marks import Marks, filled, weights_of
from bspmine.parts.rows import Rows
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


@kernel("cells", workload=WORKLOAD)
def average_clusters(
    frame: Frame, sums: Array, centres: Array, far: Picked | None
) -> tuple[tuple[Array, float, float], tuple[int]]:
    """The means, the sum of their squared moves, and the loss. Empty clusters take the `far` rows, or else stay."""
    (totals, weights), shifted = frame.totals(sums), centres.astype(np.float64) - frame.origin
    loss = float((shifted * (shifted * weights[:, None] - 2 * totals)).sum())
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

    def __init__(
        self, world: World, rows: Rows, frame: Frame, clusters: int, tolerance: float, is_weighted: bool = False
    ) -> None:
        self.world, self.rows, self.frame, self.is_weighted = world, rows, frame, is_weighted
        self.mask, self._least_move = mask_for(clusters), tolerance * frame.variance
        self._marks = Marks(rows, labels=(np.int32, -1), gaps=(rows.dtype, 0))
        self._sums = (world.gpu.xp if world.gpu else np).zeros(frame.sums_shape(clusters + 1), np.int64)
        self._before: Array | None = None

    def _assigned(self, values: Array) -> Iterator[tuple[Keyed, Centres]]:
        """Each block once it is assigned, with its labels in place of keys."""
        centres = pack_centres(values, self.frame.origin, self.mask, before=self._before)
        self._before, work = values, np.zeros(2, np.int64)
        for block, labels, gaps in self._marks:
            weights = weights_of(block, self.is_weighted)
            work += assign_rows(block.values, labels, gaps, centres, Summing(self._sums, self.frame, weights))
            yield Keyed(block.first, block.values, weights, labels), centres
        self.searched, self.moved = work.tolist()

    def _measured(self, values: Array) -> Iterator[Keyed]:
        for block, centres in self._assigned(values):
            keys = filled(self.world, len(block.values), np.int64, NO_KEY)
            measure_rows(block.values, block.keys, keys, centres)
            yield block._replace(keys=keys)

    def sums(self, centres: Array) -> Array:
        """Of all ranks' rows, by nearest centre. One superstep, "sums"."""
        for _ in self._assigned(centres):
            pass
        return self.world.allreduce(to_host(self._sums[:-2]), label="sums")

    def step(self, centres: Array) -> Step:
        """Where clusters are empty, they take the rows that are farthest from their centres, in a `pick`."""
        sums, far = self.sums(centres), None
        self.world.note("searched", self.searched)
        self.world.note("moved", self.moved)
        if empty := int(np.count_nonzero((sums[::2, -1] == 0) & (sums[1::2, -1] == 0))):
            self.world.note("empty clusters", empty)
            far = pick(self.world, self._measured(centres), empty, self.rows.width, self.mask, -1, self.frame.resolution)
        means, move, loss = average_clusters(self.frame, sums, centres, far)
        return Step(means, loss, move == 0 or (move <= self._least_move and not (far and len(far.values))))

    def end(self, centres: Array, wants_labels: bool = False) -> Ending:
        """One more assignment, and each row's own distance. One superstep, "inertia"."""
        bins, labels = np.zeros(BINS, np.int64), [np.empty(0, np.int32)]
        for _, _, weights, keys in self._measured(centres):
            bin_exactly(bins, keys := to_host(keys), self.mask, to_host(weights))
            labels += [np.bitwise_and(keys, self.mask, dtype=np.int32, casting="unsafe")] if wants_labels else []
        both = self.world.allreduce(np.append(bins, to_host(self._sums[:-2])), label="inertia")
        sums = both[BINS:].reshape(self.frame.sums_shape(len(centres)))
        loss, weights = average_clusters(self.frame, sums, centres, None)[2], self.frame.totals(sums)[1]
        return Ending(total_of(both[:BINS]), loss, weights, np.concatenate(labels) if wants_labels else None)
