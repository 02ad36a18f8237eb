"""The steps of Lloyd's iteration on one rank's rows. A strategy puts them into its loop:

    local_sums = lloyd.assign_and_sum(centres)
    sums = world.allreduce(local_sums, label="sums")
    centres = lloyd.update_centres(centres, sums).centres

The clusters' sums are whole numbers, so they have the same bits on any number of ranks.

The *inertia* is the sum of the rows' squared distances from their centres, and the *scatter* is the same sum from the
data's mean. The *loss* is the inertia less the scatter. It comes from the clusters' sums alone, with no pass over the
rows. A row's *key* is an int64 that holds its squared distance from its centre, and that centre's number.
"""

from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from bspmine.algorithms.lloyd.convergence import has_converged
from bspmine.algorithms.lloyd.frame import SumFormat
from bspmine.algorithms.lloyd.keys import NO_KEY, NO_LABEL, label_mask_for
from bspmine.algorithms.lloyd.picking import FARTHEST, KeyedBlock, PickedRows
from bspmine.algorithms.lloyd.row_kernels import DENSE_KERNELS, RowKernels
from bspmine.algorithms.lloyd.start import plus_plus
from bspmine.algorithms.lloyd.sums import RunningSums, average_clusters, cluster_means, move_rows, zero_sums
from bspmine.backend.arrays import Array, to_host
from bspmine.numerics.binned_sums import N_BIN_WORDS, bin_exactly, binned_total
from bspmine.preprocessing.row_state import RowState, full_on_device, weights_of
from bspmine.preprocessing.rows import DenseBlock, DenseRows
from bspmine.runtime import World

_DEFAULT_TOLERANCE = 1e-4
_CHUNK_CELLS = 2**17


class CentreUpdate(NamedTuple):
    """The new `centres` after an iteration, the `loss` of the old ones, and whether the search has converged."""

    centres: Array
    loss: float
    has_converged: bool


class FinalAssignment(NamedTuple):
    """The `inertia` and `loss` of the last centres, each cluster's total weight, and this rank's labels if wanted."""

    inertia: float
    loss: float
    weights: Array
    labels: Array | None


class IterationWork(NamedTuple):
    """The rows that a rank searched in one iteration, and those that changed their cluster."""

    n_searched: int
    n_moved: int


class Lloyd:
    """One rank's state in one search: its rows' labels and bounds, and the clusters' sums over those rows.

    Parameters
    ----------
    world, rows
        The ranks that search together, and this rank's rows.
    sum_format
        The layout of the sums.
    tolerance
        The search has converged when the centres' squared moves add up to this fraction of the features' variance.
    is_weighted
        Whether the rows' extra column holds weights. They are at most 1.
    kernels
        The steps that read the rows' values.

    Attributes
    ----------
    work
        An entry for each iteration so far, for the counts of the cost formulas.
    """

    def __init__(
        self,
        world: World,
        rows: DenseRows,
        sum_format: SumFormat,
        n_clusters: int,
        tolerance: float,
        is_weighted: bool = False,
        kernels: RowKernels = DENSE_KERNELS,
    ) -> None:
        self._world = world
        self._rows = rows
        self._sum_format = sum_format
        self._tolerance = tolerance
        self._is_weighted = is_weighted
        self._kernels = kernels
        self._label_mask = label_mask_for(n_clusters)
        self._row_state = RowState(rows, labels=(np.int32, NO_LABEL), margins=(rows.dtype, 0))
        self._sums = zero_sums(world, sum_format, n_clusters)
        self._previous_centres: Array | None = None
        self.work: list[IterationWork] = []

    def assign_and_sum(self, centres: Array) -> Array:
        """Assign this rank's rows to their nearest centres, and return their sums by cluster. Nothing is sent."""
        packed = self._pack(centres)
        n_searched = 0
        n_moved = 0
        for block, labels, margins in self._row_state.blocks():
            searched_in_block, moved_in_block = self._assign(packed, block, labels, margins)
            n_searched += searched_in_block
            n_moved += moved_in_block
        self.work.append(IterationWork(n_searched, n_moved))
        return self._local_sums()

    def update_centres(self, centres: Array, sums: Array) -> CentreUpdate:
        """Move the centres to their clusters' means, given the sums over all ranks.

        Nothing is sent unless a cluster is empty. Then it takes the row that is farthest from its centre, in the
        supersteps "farthest" and "farthest rows".
        """
        means, weights, loss = average_clusters(self._sum_format, sums, centres)
        was_refilled = False
        empty_clusters = np.flatnonzero(weights == 0)
        if len(empty_clusters):
            farthest = self._farthest_rows(centres, len(empty_clusters))
            was_refilled = len(farthest.values) > 0
            means = self._means_after_refill(sums, means, empty_clusters, farthest)

        squared_moves = _squared_moves(centres, means)
        if not squared_moves.any():
            return CentreUpdate(means, loss, has_converged=True)
        if was_refilled:
            return CentreUpdate(means, loss, has_converged=False)
        is_converged = has_converged(means, weights, squared_moves, self._tolerance, self._sum_format.variance)
        return CentreUpdate(means, loss, is_converged)

    def iterate(self, centres: Array, label: str = "sums") -> CentreUpdate:
        """Make one whole iteration with the rows split over the ranks."""
        sums = self._world.allreduce(self.assign_and_sum(centres), label=label)
        return self.update_centres(centres, sums)

    def measure_inertia(self, centres: Array) -> float:
        """Add up every row's own distance, for when the loss has too few digits. It is one superstep, "distances"."""
        local_bins, _ = self._bin_distances(centres, wants_labels=False)
        return binned_total(self._world.allreduce(local_bins, label="distances"))

    def finish(self, centres: Array, wants_labels: bool = False) -> FinalAssignment:
        """Assign the rows to the last centres, and add up every row's own distance. It is one superstep, "inertia"."""
        local_bins, labels = self._bin_distances(centres, wants_labels)
        totals = np.append(local_bins, self._local_sums())
        self._world.allreduce(totals, label="inertia", out=totals)
        inertia = binned_total(totals[:N_BIN_WORDS])
        sums = totals[N_BIN_WORDS:].reshape(self._sum_format.sums_shape(len(centres)))
        _, weights, loss = cluster_means(self._sum_format, sums, centres)
        self._note_counts()
        return FinalAssignment(inertia, loss, weights, labels)

    def _local_sums(self) -> Array:
        """Return the sums on the host, without the spare cluster."""
        return to_host(self._sums[:-1])

    def _pack(self, centres: Array) -> Any:
        """Prepare the centres for a pass over all of this rank's rows, whose bounds date from the previous pass."""
        origin = self._sum_format.origin
        packed = self._kernels.pack_centres(centres, origin, self._label_mask, previous=self._previous_centres)
        self._previous_centres = centres
        return packed

    def _assign(self, centres: Any, block: DenseBlock, labels: Array, margins: Array) -> tuple[int, int]:
        running = RunningSums(self._sums, self._sum_format, weights_of(block, self._is_weighted))
        return self._kernels.search_rows(block.values, labels, margins, centres, running)

    def _keyed_blocks(self, centres: Array) -> Iterator[KeyedBlock]:
        """Assign this rank's rows to the centres, and yield them with their keys."""
        packed = self._pack(centres)
        for block, labels, margins in self._row_state.blocks(small=True):
            self._assign(packed, block, labels, margins)
            keys = full_on_device(self._world, len(labels), np.int64, NO_KEY)
            self._kernels.measure_rows(block.values, labels, keys, packed)
            yield KeyedBlock(block.first, block.values, weights_of(block, self._is_weighted), keys)

    def _farthest_rows(self, centres: Array, count: int) -> PickedRows:
        """Pick up to so many of the rows that are farthest from their centres, and by more than rounding."""
        blocks = self._keyed_blocks(centres)
        width = self._rows.width
        farthest = self._kernels.pick_rows(self._world, blocks, count, width, self._label_mask, FARTHEST, "farthest")
        their_centres = centres[farthest.labels]
        rounding_error = self._sum_format.rounding_error(their_centres)
        is_apart = (np.abs(farthest.values - their_centres) > rounding_error).any(axis=1)
        return PickedRows(*(array[is_apart] for array in farthest))

    def _means_after_refill(self, sums: Array, means: Array, empty_clusters: Array, farthest: PickedRows) -> Array:
        """Return the means after each of the farthest rows has left its cluster for an empty one."""
        values = farthest.values.astype(means.dtype, order="C", copy=False)
        weights = farthest.weights[:, None].astype(means.dtype, order="C")
        # Only the sums of the clusters that gain or lose a row are copied.
        changed, places = np.unique(np.append(empty_clusters[: len(values)], farthest.labels), return_inverse=True)
        new_places, old_places = places.astype(np.int32).reshape(2, len(values))
        changed_sums = sums[changed]
        layout = self._sum_format.scales, self._sum_format.base, self._sum_format.deep_columns
        move_rows(values, weights, np.arange(len(values)), new_places, old_places, changed_sums, *layout)
        means[changed] = cluster_means(self._sum_format, changed_sums, means[changed]).means
        return means

    def _bin_distances(self, centres: Array, wants_labels: bool) -> tuple[Array, Array | None]:
        """Assign this rank's rows. Return the exact sum of their squared distances, and their labels if wanted."""
        bins = np.zeros(N_BIN_WORDS, np.int64)
        labels = [np.empty(0, np.int32)]
        for block in self._keyed_blocks(centres):
            keys = to_host(block.keys)
            bin_exactly(bins, keys, self._label_mask, to_host(block.weights))
            if wants_labels:
                labels.append(np.bitwise_and(keys, self._label_mask, dtype=np.int32, casting="unsafe"))
        return bins, np.concatenate(labels) if wants_labels else None

    def _note_counts(self) -> None:
        """Put this search's counts into the trace, from which a run's true counts are read."""
        self._world.note("iterations", len(self.work))
        self._world.note("searched", sum(iteration.n_searched for iteration in self.work))
        self._world.note("moved", sum(iteration.n_moved for iteration in self.work))
        self._world.note("deep words", self._sum_format.extra_sum_words)


def _squared_moves(centres: Array, means: Array) -> Array:
    """Return the squared distance by which each centre moves. Only a few centres are copied at a time."""
    squared_moves = np.empty(len(centres))
    step = max(1, _CHUNK_CELLS // centres.shape[1])
    for start in range(0, len(centres), step):
        chunk = slice(start, start + step)
        differences = np.subtract(means[chunk], centres[chunk], dtype=np.float64)
        squared_moves[chunk] = np.square(differences, out=differences).sum(axis=1)
    return squared_moves


def kmeans(
    world: World, rows: DenseRows, sum_format: SumFormat, n_clusters: int, seed: int, max_iterations: int
) -> tuple[Array, FinalAssignment]:
    """Make one whole search on all ranks' rows, from a k-means‖ start. Return its centres and their assignment."""
    centres = plus_plus(world, rows, sum_format, n_clusters, seed)
    lloyd = Lloyd(world, rows, sum_format, n_clusters, _DEFAULT_TOLERANCE)
    for _ in range(max_iterations):
        centres, _, is_converged = lloyd.iterate(centres)
        if is_converged:
            break
    return centres, lloyd.finish(centres)
