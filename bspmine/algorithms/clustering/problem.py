"""What every strategy of k-means prepares first: the rows to train on, their features, and the format of their sums."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from bspmine.algorithms.clustering.column_warnings import warn_of_columns
from bspmine.algorithms.clustering.features import fit_features
from bspmine.algorithms.clustering.given import given_centres
from bspmine.algorithms.clustering.settings import KMeansSettings
from bspmine.algorithms.clustering.sparse_size import SparseSize
from bspmine.algorithms.lloyd.footprint import allowance_for_rows, shortage, sparse_shortage
from bspmine.algorithms.lloyd.frame import SumFormat, WeightRange
from bspmine.algorithms.lloyd.row_kernels import DENSE_KERNELS, RowKernels
from bspmine.algorithms.lloyd.start import plus_plus, random_rows
from bspmine.algorithms.tabular.targets import in_training
from bspmine.backend.arrays import Array
from bspmine.data.tables.subset import only
from bspmine.data.tables.table import Table
from bspmine.errors import InputError, warn
from bspmine.numerics.limbs import unit_scale
from bspmine.preprocessing.features import Features
from bspmine.preprocessing.rows import DenseRows, RowRange
from bspmine.preprocessing.scaling import warn_of_flattening
from bspmine.preprocessing.sharding import dense_rows
from bspmine.preprocessing.statistics import statistics
from bspmine.runtime import World
from bspmine.runtime.memory_budget import MemoryBudget
from bspmine.runtime.randomness import stream_key
from costmodel.words import plural


@dataclass(frozen=True)
class KMeansProblem:
    """A clustering job, ready for its searches, each of which is one run of k-means.

    All but the table's values are the same on every rank.

    Attributes
    ----------
    table
        This rank's shard of the training rows, without any that are held out.
    features
        How those rows become numbers.
    sum_format
        The layout of the clusters' exact sums.
    given_centres
        The user's first centres as features, if there are any.
    weight_scale
        The power of two by which sample weights are multiplied, since exact sums need them to be at most 1.
    sparse_size
        The size of the rows, if they are sparse.
    kernels
        The steps of Lloyd's algorithm for this form of rows.
    """

    settings: KMeansSettings
    table: Table
    features: Features
    sum_format: SumFormat
    given_centres: Array | None
    weight_scale: float
    sparse_size: SparseSize | None = None
    kernels: RowKernels = DENSE_KERNELS

    @classmethod
    def of(cls, world: World, table: Table, settings: KMeansSettings, n_rows: int | None = None) -> "KMeansProblem":
        """Prepare the job on all ranks, or refuse it.

        If the table is only a sample, `n_rows` is the number of rows in the real job.

        It takes two supersteps for the columns' statistics, and one before them if rows are held out. Sparse rows
        take one more, "entries".
        """
        weighing = world.solo() if table.is_whole else world  # These ranks together have each weight once.
        if table.weights is not None and not _heaviest(weighing, table.weights):
            raise InputError("the sample weights are all zero; give some above zero")
        keeps_float32 = settings.for_estimator and table.is_float32
        if settings.holdout:
            table = only(world, table, partial(in_training, settings, table))

        weight_scale = 1.0
        weight_range = None
        if table.weights is not None:
            weight_scale = float(unit_scale(_heaviest(weighing, table.weights)))
            weight_range = WeightRange.of(weighing, table.weights, weight_scale)
            # The weights are held in the dtype of the rows, so the least of them must not underflow.
            keeps_float32 &= weight_range.least >= float(np.finfo(np.float32).tiny)

        column_statistics = statistics(world, table)
        features = fit_features(
            table, column_statistics, np.float32 if keeps_float32 else settings.dtype, settings.scale
        )
        if settings.scale and world.rank == 0:  # An outlier may make a column's other values look alike once scaled.
            warn_of_flattening(table, column_statistics, range(len(table.attributes)))
        warn_of_columns(world, table, column_statistics, features, settings.scale, settings.for_estimator)
        sum_format = SumFormat.of(features, column_statistics, table.rows, weight_range)

        _check_enough_rows(table.rows if n_rows is None else n_rows, settings)
        with world.phase("read"):
            centres = given_centres(settings, features)
        problem = cls(settings, table, features, sum_format, centres, weight_scale)
        if table.sparse is None:
            problem.check_centres_fit(world.budget)
            return problem

        with world.phase("startup"):  # Dense tables are spared the loading of this code.
            from bspmine.algorithms.lloyd.sparse.kernels import SPARSE_KERNELS

        sparse_size = SparseSize.of(world, table, features, settings.for_estimator)
        _leave_gpus(world)
        return replace(problem, sparse_size=sparse_size, kernels=SPARSE_KERNELS)

    @property
    def is_weighted(self) -> bool:
        """Whether the rows have sample weights."""
        return self.table.weights is not None

    def check_centres_fit(self, budget: MemoryBudget) -> None:
        """Refuse the job if its centres need more than a rank with this budget has for them."""
        # A cluster's sums have extra words for columns whose values span many orders of magnitude.
        reason = shortage(self.settings.clusters, self.features.width, budget, self.sum_format.extra_sum_words)
        if reason:
            raise InputError(f"{reason}; give fewer --clusters, or more memory")

    def check_sparse_rows_fit(self, budget: MemoryBudget, rows_bytes: float, holds_all_rows: bool) -> None:
        """Refuse the job if its centres and so many bytes of sparse rows, which never go to disk, exceed the budget."""
        shortage_beside = partial(
            sparse_shortage,
            self.settings.clusters,
            self.features.width,
            budget=budget,
            extra_sum_words=self.sum_format.extra_sum_words,
        )
        reason = shortage_beside(rows_bytes)
        if reason is None:
            return
        if shortage_beside(0):
            raise InputError(f"{reason}; give fewer --clusters, or more memory")
        spreading = "--strategy rows" if holds_all_rows else "more ranks"
        raise InputError(f"{reason}; give more memory, fewer --clusters, or {spreading}")

    def dense_rows(self, world: World, row_ranges: Sequence[RowRange] | None = None) -> DenseRows:
        """Return this rank's rows as features, with their weights. Rank r gets `row_ranges[r]`, or else its shard.

        The rows of a sparse table stay sparse. If there are ranges, every rank then gets all of them.
        """
        if self.sparse_size:
            return self._sparse_rows(world, self.sparse_size, holds_all_rows=row_ranges is not None and world.size > 1)
        n_clusters = self.settings.clusters
        allowance = allowance_for_rows(n_clusters, self.features.width, world.budget, self.sum_format.extra_sum_words)
        if world.size == 1:
            row_ranges = None  # The shard is then the whole table, and no superstep is needed to get that.
        weights = partial(self._scaled_weights, self.table.first_held_row(world.rank)) if self.is_weighted else None
        return dense_rows(world, self.table, self.features, row_ranges, weights, allowance=allowance)

    def _sparse_rows(self, world: World, sparse_size: SparseSize, holds_all_rows: bool) -> DenseRows:
        from bspmine.algorithms.lloyd.sparse.rows import gather_rows, resident_rows

        table = self.table
        self.check_sparse_rows_fit(world.budget, sparse_size.held_bytes(holds_all_rows), holds_all_rows)
        start, stop = (0, table.rows) if holds_all_rows and table.is_whole else table.local_range(world.rank)
        rows = self.features.encode_sparse(table, start, stop)
        weights = np.empty((len(rows), 0), self.features.dtype)
        if self.is_weighted:
            weights = self._scaled_weights(table.first_held_row(world.rank), start, stop).astype(self.features.dtype)
        if holds_all_rows and not table.is_whole:
            rows, weights = gather_rows(world, rows, weights)
        return resident_rows(world, rows, weights)

    def _scaled_weights(self, first_held_row: int, start: int, stop: int) -> Array:
        """Return the scaled weights of the rows from `start` up to `stop`, with shape (rows, 1)."""
        assert self.table.weights is not None
        return self.table.weights[start - first_held_row : stop - first_held_row, None] * self.weight_scale

    def first_centres(self, world: World, rows: DenseRows, search: int) -> Array:
        """Return the first centres of search number `search`. Unless given, all ranks draw them from their `rows`."""
        if self.given_centres is not None:
            return self.given_centres
        seed = stream_key(self.settings.seed, "search", search)
        n_clusters = self.settings.clusters
        if self.settings.init == "random":
            return random_rows(world, rows, n_clusters, seed, self.is_weighted, self.kernels.pick_rows)
        return plus_plus(world, rows, self.sum_format, n_clusters, seed, self.is_weighted, self.kernels.candidates)


def _leave_gpus(world: World) -> None:
    """Make the rest of the job run on the CPU, as the kernels of sparse rows have no GPU forms."""
    if world.gpu and world.rank == 0:
        warn("k-means clusters a sparse table on the CPUs, so the GPUs stay idle; ask for none")
    world.use(None)


def _check_enough_rows(n_rows: int, settings: KMeansSettings) -> None:
    """Refuse more clusters than rows. An estimator leaves the spare clusters empty instead."""
    least_rows = 1 if settings.for_estimator else settings.clusters
    if n_rows < least_rows:
        rows = plural(n_rows, "row")
        if settings.holdout:
            rows += " left by --holdout"
        raise InputError(f"--clusters {settings.clusters:,} is more than the {rows}; give fewer")


def _heaviest(world: World, weights: Array) -> Array:
    """Return the largest weight of all ranks."""
    return world.allreduce(weights.max(initial=0), "max", label="weights")[0]
