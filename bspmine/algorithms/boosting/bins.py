"""Choose the bins of every attribute from a sample of the training rows.

Only the seed decides which rows are in the sample, so the bins are the same on any number of ranks. Each rank gets the
sample of some attributes and chooses their bins, and then all ranks share what they chose.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property, partial

import numpy as np

from bspmine.algorithms.boosting.kernels import WORKLOAD
from bspmine.algorithms.boosting.kernels.binning import bin_categories, bin_numbers, choose_categories, choose_edges
from bspmine.algorithms.boosting.kernels.layout import ByteTable
from bspmine.algorithms.boosting.settings import BoostingSettings
from bspmine.algorithms.boosting.training_rows import TrainingRows
from bspmine.backend.arrays import Array, Flags, FloatTable, Int64s
from bspmine.backend.kernel import kernel
from bspmine.data.tables.table import Table
from bspmine.numerics.splitmix import drawn
from bspmine.runtime import World
from bspmine.runtime.transport import even_block

SAMPLE_ROWS = 2**17
ROUND_VALUES = 2**20
"""A rank sends and receives about so many values of the sample in one superstep, or fewer under a memory limit."""
_BUDGET_BYTES_PER_VALUE = 128


@dataclass(frozen=True)
class Bins:
    """The bins of the attributes that trees may test. The kernels number only these attributes, from 0.

    Attributes
    ----------
    columns
        The table's column of each attribute.
    is_categorical
        Whether each holds categories.
    edges : (attributes, most bins)
        For a number, the rising thresholds between its bins. For categories, the code in each bin from bin 1 on. The
        rest of a row is NaN.
    """

    columns: Int64s
    is_categorical: Flags
    edges: FloatTable

    def __len__(self) -> int:
        return len(self.columns)

    @cached_property
    def n_edges(self) -> Int64s:
        return np.count_nonzero(~np.isnan(self.edges), axis=1)

    @cached_property
    def n_cells(self) -> Int64s:
        """The bins of each attribute, with that of missing values."""
        return self.n_edges + np.where(self.is_categorical, 1, 2)


@kernel("values", workload=WORKLOAD)
def bin_rows(table: Table, start: int, stop: int, bins: Bins) -> tuple[ByteTable, tuple[int]]:
    """Return the bins of these rows, with the shape (attributes, rows). Its own work is to copy their values."""
    binned = np.empty((len(bins), stop - start), np.uint8)
    for first, values in table.chunks(start, stop, bins.columns.tolist()):
        rows = slice(first - start, first - start + values.shape[1])
        for attribute, column in enumerate(values):
            binning = bin_categories if bins.is_categorical[attribute] else bin_numbers
            binning(column, bins.edges[attribute, : bins.n_edges[attribute]], binned[attribute, rows])
    return binned, (binned.size,)


def choose_bins(world: World, training: TrainingRows, settings: BoostingSettings) -> Bins:
    """Return the bins. It takes an alltoall "sample" for every few attributes of a rank, and an allgather "bins"."""
    table = training.table
    columns = _splittable_columns(world, table, settings.min_samples_leaf)
    is_categorical = np.array([table.columns[column].categories is not None for column in columns.tolist()])
    sample_rows = _local_sample_rows(training, settings.seed)
    shard = table.local_range(world.rank)

    own = even_block(len(columns), world.rank, world.size)
    own_edges = np.full((own.stop - own.start, settings.bins), np.nan)

    def choose(first: int, sample: FloatTable, offset: int) -> None:
        chooser = choose_categories if is_categorical[own][first + offset] else choose_edges
        edges = chooser(sample[offset], settings.bins)
        own_edges[first + offset, : len(edges)] = edges

    bounds = np.arange(world.size + 1) * len(columns) // world.size
    step = attributes_per_round(training.n_training, world.budget.bytes)
    firsts = range(0, int(np.diff(bounds).max()), step)
    world.note("sample", min(training.n_training, SAMPLE_ROWS), len(firsts))
    for first in firsts:
        widths = np.clip(np.diff(bounds) - first, 0, step)
        starts = bounds[:-1] + first
        wanted = [column for rank in widths.nonzero()[0] for column in columns[starts[rank] :][: widths[rank]].tolist()]
        sample = exchange_columns(world, sample_values(table, shard, sample_rows, wanted), widths, "sample")
        world.parallel_for(partial(choose, first, sample), len(sample))
    return Bins(columns, is_categorical, world.allgather(own_edges, label="bins"))


def attributes_per_round(n_training: float, budget_bytes: int) -> int:
    """Return how many attributes' samples a rank gets in one superstep."""
    n_values = min(ROUND_VALUES, budget_bytes // _BUDGET_BYTES_PER_VALUE)
    return max(1, int(n_values // min(n_training, SAMPLE_ROWS)))


def exchange_columns(world: World, local: Array, widths: Int64s, label: str) -> Array:
    """Send each rank so many of the columns of `local`, whose shape is (columns, this rank's rows).

    Return this rank's columns, with all ranks' rows.
    """
    received, lengths = world.alltoall(local.reshape(-1), widths * local.shape[1], label=label)
    width = int(widths[world.rank])
    if world.size == 1 or not width:
        return received.reshape(width, len(received) // max(1, width))
    parts = np.split(received, np.cumsum(lengths)[:-1])
    return np.concatenate([part.reshape(width, len(part) // width) for part in parts], axis=1)


def _splittable_columns(world: World, table: Table, least_rows: int) -> Int64s:
    """Return the attributes' columns. A sparse one is left out if it has fewer entries than a leaf has rows."""
    if table.sparse is None:
        return np.arange(len(table.attributes))
    rows = table.sparse.between(*table.local_range(world.rank))
    n_entries = world.allreduce(np.bincount(rows.indices[rows.entries], minlength=rows.n_columns), label="entries")
    return np.flatnonzero(n_entries >= min(least_rows, n_entries.max()))


def _local_sample_rows(training: TrainingRows, seed: int) -> Int64s:
    """Return this rank's rows of the sample, in rising order."""
    fraction = np.array([SAMPLE_ROWS / training.n_training])
    parts = [np.empty(0, np.int64)]
    for start, stop in training.chunk_ranges():
        _, weights = training.between(start, stop)
        is_drawn = drawn(seed, ("bins",), start, stop, fraction) == 0
        parts.append(start + np.flatnonzero(is_drawn & (weights > 0)))
    return np.concatenate(parts)


@kernel("values", "sampled", workload=WORKLOAD)
def sample_values(
    table: Table, shard: tuple[int, int], rows: Int64s, columns: Sequence[int]
) -> tuple[FloatTable, tuple[int, int]]:
    """Return some rows of a shard, with the shape (columns, rows). It counts the shard's values, and those returned."""
    sample = np.empty((len(columns), len(rows)))
    for first, values in table.chunks(*shard, columns):
        low, high = rows.searchsorted([first, first + values.shape[1]])
        sample[:, low:high] = values.take(rows[low:high] - first, axis=1)
    return sample, (len(columns) * (shard[1] - shard[0]), sample.size)
