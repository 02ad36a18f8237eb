"""Prepare a table for training: set rows aside for validation, fit the encoding, and shard the encoded rows."""

import math
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from bspmine.algorithms.neural.batches import BatchSplit, ExampleShard
from bspmine.algorithms.neural.encoding import NetworkEncoding, raw_targets
from bspmine.algorithms.neural.rare_columns import count_nonzeros, with_rare_columns
from bspmine.algorithms.neural.settings import NetworkSettings
from bspmine.algorithms.tabular.targets import classes_and_training_rows, is_trained_on
from bspmine.backend.arrays import Array
from bspmine.data.tables.sparse_budget import COLUMN_BYTES, sparse_allowance
from bspmine.data.tables.subset import only
from bspmine.data.tables.table import Table
from bspmine.errors import InputError
from bspmine.numerics.splitmix import drawn
from bspmine.preprocessing.rows import held_bytes
from bspmine.preprocessing.scaling import warn_of_flattening
from bspmine.preprocessing.statistics import Statistics, statistics
from bspmine.runtime import World
from costmodel.words import plural

_MIN_OUTLIER_BOUND = 1000.0
"""A validation row's number counts as an outlier only beyond at least so many standard deviations."""


@dataclass(frozen=True)
class NetworkShards:
    """This rank's encoded rows to train on, and to validate on if there are any."""

    training: ExampleShard
    validation: ExampleShard | None

    @property
    def all(self) -> list[ExampleShard]:
        """The one or two shards, in the order of an epoch's losses."""
        return [self.training] if self.validation is None else [self.training, self.validation]

    @property
    def max_batch_size(self) -> int:
        """The rows of the largest batch, over all ranks."""
        return max(shard.batch_size for shard in self.all)

    @property
    def max_local_batch_size(self) -> int:
        """The most rows that this rank has of any batch."""
        return max(shard.local_batch_size for shard in self.all)


@dataclass(frozen=True)
class NetworkTrainingData:
    """The rows to train on and to validate on, which are not yet encoded, and lie on the ranks that read them.

    The training rows alone decide the `column_statistics`, and so the `encoding`. If they are sparse, they have so
    many `entries_per_row` on average. Otherwise that is None. `sparse_bytes` are those that this rank holds of a sparse
    table, with the copies that the two sets of rows are.
    """

    encoding: NetworkEncoding
    training: Table
    validation: Table | None
    column_statistics: Statistics
    entries_per_row: float | None = None
    sparse_bytes: int = 0

    @property
    def n_validation_rows(self) -> int:
        return 0 if self.validation is None else self.validation.rows

    def batch_size(self, settings: NetworkSettings) -> int:
        """Return the rows of a whole training batch."""
        return min(settings.batch_size, self.training.rows)

    def shard(
        self, world: World, settings: NetworkSettings, split: BatchSplit, takes_sparse_rows: bool = False
    ) -> NetworkShards:
        """Encode the rows, and move each to the ranks that take its position in a batch. All ranks call this.

        Unless the caller `takes_sparse_rows`, all batches come in dense blocks.
        """
        free_bytes = held_bytes(world.budget)
        if self.entries_per_row is not None:
            free_bytes = sparse_allowance(world.budget) - self.sparse_bytes
        bytes_per_row = free_bytes / (self.training.rows + self.n_validation_rows)

        def shard_of(table: Table, outlier_bound: float | None) -> ExampleShard:
            allowance = bytes_per_row * table.rows
            return ExampleShard(
                world, table, self.encoding, settings, split, allowance, outlier_bound, takes_sparse_rows
            )

        training = shard_of(self.training, None)
        validation = None
        if self.validation is not None:
            # No training row can be over √n deviations out. A validation row that is would make up all of its loss.
            validation = shard_of(self.validation, max(_MIN_OUTLIER_BOUND, math.sqrt(self.training.rows)))

        world.note("places", training.local_batch_size)
        return NetworkShards(training, validation)


def prepare_training_data(world: World, table: Table, settings: NetworkSettings, strategy: str) -> NetworkTrainingData:
    """Choose the rows to train on and to validate on, and fit the encoding. All ranks call this.

    Rows that lack the target, or that --holdout keeps back, are in neither set. The name of the `strategy` decides
    whether rows are validated on by default.
    """
    if not table.has_target:
        raise InputError("a network needs a column to predict; give --target")
    classes, n_usable_rows = classes_and_training_rows(world, table, settings)
    validation_fraction = float(settings.validation_fraction(strategy))

    def select_rows(for_validation: bool, start: int, stop: int) -> Array:
        is_usable = is_trained_on(settings, table, raw_targets(table, classes, start, stop), start)
        is_for_training = drawn(settings.seed, ("validation",), start, stop, np.array([validation_fraction]))
        return is_usable & (is_for_training != for_validation)

    training = table
    validation = None
    with world.phase("read"):
        if n_usable_rows < table.rows or validation_fraction:
            training = only(world, table, partial(select_rows, False))
        if validation_fraction:
            validation = only(world, table, partial(select_rows, True))
    if validation is not None:
        _check_both_have_rows(training, validation)
    world.note("examples", training.rows, 0 if validation is None else validation.rows)

    column_statistics = statistics(world, training)
    if world.rank == 0:
        n_scaled_columns = len(table.columns) - 1 if classes else len(table.columns)
        warn_of_flattening(training, column_statistics, range(n_scaled_columns))
    encoding = NetworkEncoding.of(training, classes, column_statistics, settings.dtype)
    if training.sparse is None:
        return NetworkTrainingData(encoding, training, validation, column_statistics)

    n_nonzeros = count_nonzeros(world, training)
    n_entries = int(n_nonzeros.sum())
    world.note("entries", n_entries)
    features = with_rare_columns(encoding.features, column_statistics, n_nonzeros, training.rows)
    encoding = replace(encoding, features=features)
    sparse_bytes = _sparse_bytes(world, table, [training, validation])
    entries_per_row = n_entries / training.rows
    return NetworkTrainingData(encoding, training, validation, column_statistics, entries_per_row, sparse_bytes)


def _sparse_bytes(world: World, table: Table, subsets: list[Table | None]) -> int:
    """Return the bytes of this rank's shard of a sparse table, and of those `subsets` that are copies."""
    assert table.sparse is not None
    n_bytes = COLUMN_BYTES * len(table.columns) + table.sparse.between(*table.local_range(world.rank)).nbytes
    for subset in subsets:
        if subset is not None and subset is not table and subset.sparse is not None:
            n_bytes += subset.sparse.nbytes
    return n_bytes


def _check_both_have_rows(training: Table, validation: Table) -> None:
    all_rows = plural(training.rows + validation.rows, "row")
    if training.rows == 0:
        raise InputError(f"of {all_rows}, none is left to train on; give a smaller --validation")
    if validation.rows == 0:
        raise InputError(f"of {all_rows}, none is left to validate on; give a larger --validation")
