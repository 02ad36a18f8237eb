"""The strategy `centroids`: Lloyd's algorithm with the centres split over the ranks.

Every rank holds all the rows, and compares them with its own block of the centres. For each row it makes a *key*, an
int64 that holds the squared distance from the nearest of those centres, with that centre's number in its lowest bits.
One allreduce takes each row's least key, which names its nearest centre of all. Few rows change their cluster, so every
rank then updates all the clusters' sums itself, and works out the same new centres.

For n rows, an iteration exchanges n words, however many centres there are. The start, the refilling of empty clusters
and the final inertia go by shards of rows, as under the strategy `rows`, which gives the same bits.

A *search* is one run of Lloyd's algorithm from its own start, and the one with the least inertia wins.
"""

from collections.abc import Iterator
from typing import TYPE_CHECKING

import numpy as np

from bspmine.algorithms.clustering.model import Clusters
from bspmine.algorithms.clustering.problem import KMeansProblem
from bspmine.algorithms.clustering.searches import KMeansSearch, best_of_searches
from bspmine.algorithms.clustering.settings import KMeansSettings
from bspmine.algorithms.lloyd.iteration import IterationWork
from bspmine.algorithms.lloyd.keys import NO_KEY, NO_LABEL, label_mask_for
from bspmine.algorithms.lloyd.sums import RunningSums, zero_sums
from bspmine.backend.arrays import Array, to_host
from bspmine.data.tables.table import Table
from bspmine.errors import InputError
from bspmine.preprocessing.batches import shares
from bspmine.preprocessing.row_state import RowState, full_on_device, weights_of
from bspmine.preprocessing.rows import DenseRows
from bspmine.runtime import Checkpoints, World
from bspmine.runtime.memory_budget import MemoryBudget

if TYPE_CHECKING:
    from bspmine.algorithms.costing import Cost

_KEY_BYTES = 16
"""The bytes of a row's key, and of what MPI holds of it."""
_ROW_STATE_BYTES = 16
"""The bytes of a row's two labels and its margin, which `_CentreBlock` keeps."""


def program(world: World, table: Table, settings: KMeansSettings, checkpoints: Checkpoints | None = None) -> Clusters:
    """Cluster the table, of which this rank has read a shard. Every rank returns the same model."""
    problem = KMeansProblem.of(world, table, settings)
    check_keys_fit(problem.table.rows, world.budget)
    all_rows = problem.dense_rows(world, [(0, problem.table.rows)] * world.size)
    local_rows = all_rows.subrange(*problem.table.local_range(world.rank))

    def iterate(search: KMeansSearch) -> Iterator[None]:
        """Run Lloyd's loop for one search, which has drawn its first centres."""
        block = _CentreBlock(world, problem, all_rows)
        while not search.has_ended:
            local_keys, n_searched = block.nearest_keys(search.centres)
            keys = world.allreduce(local_keys, "min", label="keys", out=local_keys)
            sums, n_moved = block.sum_by_keys(keys)
            search.lloyd.work.append(IterationWork(n_searched, n_moved))
            search.move_centres(sums)
            yield  # A checkpoint may be saved here.

    return best_of_searches(world, problem, local_rows, iterate, checkpoints)


def cost(settings: KMeansSettings, memory_limit: int | None) -> "Cost":
    """Return the formulas. Each iteration is an allreduce of n keys, and a rank holds all n rows."""
    from bspmine.algorithms.clustering.cost import n, n_iterations, whole_cost
    from costmodel.collectives import allreduce
    from costmodel.program import Repeat, Superstep

    iteration = Superstep("keys", exchange=allreduce(n, 8))
    row_bytes = _KEY_BYTES + _ROW_STATE_BYTES
    return whole_cost(settings, memory_limit, Repeat(iteration, n_iterations), row_fraction=1, more_bytes=row_bytes * n)


def check_keys_fit(n_rows: int, budget: MemoryBudget) -> None:
    """Refuse a table whose keys would fill more than a quarter of a rank's budget."""
    if _KEY_BYTES * n_rows > budget.bytes // 4:
        raise InputError(f"`centroids` keeps a key for each of {n_rows:,} rows, too many for {budget}; use `rows`")


class _CentreBlock:
    """This rank's block of the centres in one search, and what the rank keeps for all rows between iterations."""

    def __init__(self, world: World, problem: KMeansProblem, all_rows: DenseRows) -> None:
        n_clusters = problem.settings.clusters
        boundaries = shares(n_clusters, world.size, 1, problem.table.speeds)
        self._block = slice(boundaries[world.rank], boundaries[world.rank + 1])
        self._kernels = problem.kernels
        self._sum_format = problem.sum_format
        self._is_weighted = problem.is_weighted
        self._label_mask = label_mask_for(n_clusters)  # These are the bits of a key that hold the centre's number.
        self._previous_centres: Array | None = None
        # A row's nearest centre within the block, and its margin: the bound that spares most rows a new search.
        self._nearest_in_block = RowState(all_rows, labels=(np.int32, NO_LABEL), margins=(all_rows.dtype, 0))
        self._clusters = RowState(all_rows, labels=(np.int32, NO_LABEL))
        self._sums = zero_sums(world, problem.sum_format, n_clusters)
        self._keys = full_on_device(world, len(all_rows), np.int64, NO_KEY)

    def nearest_keys(self, all_centres: Array) -> tuple[Array, int]:
        """Return each row's key for the nearest centre of this block, and the number of rows that were searched."""
        centres = all_centres[self._block]
        self._keys.fill(NO_KEY)
        if not len(centres):
            return self._keys, 0
        origin = self._sum_format.origin
        packed = self._kernels.pack_centres(
            centres, origin, self._label_mask, self._block.start, self._previous_centres
        )
        self._previous_centres = centres
        n_searched = 0
        for rows, labels, margins in self._nearest_in_block.blocks():
            # The search updates the labels and margins.
            n_searched += self._kernels.search_rows(rows.values, labels, margins, packed)[0]
            row_keys = self._keys[rows.first : rows.first + len(labels)]
            self._kernels.measure_rows(rows.values, labels, row_keys, packed)  # This writes the keys.
        return self._keys, n_searched

    def sum_by_keys(self, keys: Array) -> tuple[Array, int]:
        """Move each row to the cluster that its key names. Return all clusters' sums, and the number of rows moved."""
        n_moved = 0
        for rows, labels in self._clusters.blocks():
            running = RunningSums(self._sums, self._sum_format, weights_of(rows, self._is_weighted))
            row_keys = keys[rows.first : rows.first + len(labels)]
            n_moved += self._kernels.follow_keys(rows.values, labels, row_keys, self._label_mask, running)
        without_spare_cluster = self._sums[:-1]  # A row that had no cluster is subtracted from the spare one.
        return to_host(without_spare_cluster), n_moved
