"""Choose the bins of every attribute from a sample of the training rows.

The sample is the same on any number of ranks, and so are the bins. Each rank gets the sample of some columns and
chooses their bins, and then all ranks share what they chose.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property, partial

import numpy as np

from bspmine.algorithms.boosting.kernels import WORKLOAD
from bspmine.algorithms.boosting.kernels.binning import (
    bin_categories,
    bin_entries,
    bin_numbers,
    choose_categories,
    choose_edges,
)
from bspmine.algorithms.boosting.kernels.layout import ByteTable
from bspmine.algorithms.boosting.kernels.search import LEAST_CATEGORY_ROWS
from bspmine.algorithms.boosting.sampling import SAMPLE_ROWS, LocalSample
from bspmine.algorithms.boosting.settings import BoostingSettings
from bspmine.algorithms.boosting.training_rows import TrainingRows
from bspmine.backend.arrays import Array, Flags, Floats, FloatTable, Int64s
from bspmine.backend.kernel import kernel
from bspmine.data.tables.sparse_budget import check_expansion_fits
from bspmine.data.tables.table import Table
from bspmine.runtime import World
from bspmine.runtime.transport import even_block

ROUND_VALUES = 2**20
"""A rank sends and receives about so many values of the sample in one superstep, or fewer under a memory limit."""
_BUDGET_BYTES_PER_VALUE = 128
_VALUE_BYTES = 2


@dataclass(frozen=True)
class Bins:
    """The bins of the attributes that trees may test. The kernels number only these attributes, from 0.

    Attributes
    ----------
    columns
        The table's column of each attribute. A column with more categories than bins has several attributes.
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


def bins_of_rows(table: Table, start: int, stop: int, bins: Bins) -> ByteTable:
    """Return the bins of these rows, with the shape (attributes, rows)."""
    if table.sparse is None or bins.is_categorical.any():
        return bin_rows(table, start, stop, bins)
    return bin_entries(table.sparse.between(start, stop), bins.columns, bins.edges, bins.n_edges)


@kernel("values", workload=WORKLOAD)
def bin_rows(table: Table, start: int, stop: int, bins: Bins) -> tuple[ByteTable, tuple[int]]:
    """Do as `bins_of_rows` for any table. Its own work is to copy the values."""
    binned = np.empty((len(bins), stop - start), np.uint8)
    for first, values in table.chunks(start, stop, bins.columns.tolist()):
        rows = slice(first - start, first - start + values.shape[1])
        for attribute, column in enumerate(values):
            binning = bin_categories if bins.is_categorical[attribute] else bin_numbers
            binning(column, bins.edges[attribute, : bins.n_edges[attribute]], binned[attribute, rows])
    return binned, (binned.size,)


def choose_bins(world: World, training: TrainingRows, settings: BoostingSettings, row_factor: float = 1) -> Bins:
    """Return the bins. It takes an alltoall "sample" for every few columns of a rank, and an allgather "bins".

    A pilot gives the `row_factor` by which its job has more rows than its table.
    """
    table = training.table
    columns = _splittable_columns(world, table, settings.min_samples_leaf / row_factor)
    check_expansion_fits(table, _VALUE_BYTES, world.size, world.budget, len(columns))
    local_sample = LocalSample(training, table.local_range(world.rank), settings.seed)
    n_sampled = min(training.n_training, SAMPLE_ROWS)
    least_count = LEAST_CATEGORY_ROWS * n_sampled / (training.n_training * row_factor)
    own_columns = columns[even_block(len(columns), world.rank, world.size)].tolist()
    chosen: dict[int, FloatTable] = {}

    def choose(first: int, sample: FloatTable, offset: int) -> None:
        column = own_columns[first + offset]
        if table.columns[column].categories is None:
            edges = [choose_edges(sample[offset], settings.bins)]
        else:
            edges = choose_categories(sample[offset], settings.bins, least_count)
        chosen[column] = _records(column, edges, settings.bins)

    bounds = np.arange(world.size + 1) * len(columns) // world.size
    step = attributes_per_round(n_sampled, world.budget.bytes)
    firsts = range(0, int(np.diff(bounds).max()), step)
    world.note("sample", n_sampled, len(firsts))
    for first in firsts:
        widths = np.clip(np.diff(bounds) - first, 0, step)
        starts = bounds[:-1] + first
        wanted = [column for rank in widths.nonzero()[0] for column in columns[starts[rank] :][: widths[rank]].tolist()]
        sample = exchange_columns(world, local_sample.values(wanted), widths, "sample")
        world.parallel_for(partial(choose, first, sample), len(sample))

    own_records = np.concatenate([np.empty((0, 1 + settings.bins)), *(chosen[column] for column in own_columns)])
    records = world.allgather(own_records, label="bins")
    binned_columns = records[:, 0].astype(np.int64)
    is_categorical = np.array([table.columns[column].categories is not None for column in binned_columns.tolist()])
    return Bins(binned_columns, is_categorical, records[:, 1:].copy())


def _records(column: int, edges: Sequence[Floats], n_bins: int) -> FloatTable:
    """Return a row for each of a column's attributes, with the column's number and then the attribute's edges."""
    records = np.full((len(edges), 1 + n_bins), np.nan)
    records[:, 0] = column
    for record, its_edges in zip(records, edges, strict=True):
        record[1 : 1 + len(its_edges)] = its_edges
    return records


def attributes_per_round(n_sampled: float, budget_bytes: int) -> int:
    """Return how many attributes' samples a rank gets in one superstep."""
    n_values = min(ROUND_VALUES, budget_bytes // _BUDGET_BYTES_PER_VALUE)
    return max(1, int(n_values // n_sampled))


def exchange_columns(world: World, local: Array, widths: Int64s, label: str) -> Array:
    """Send each rank so many of the columns of `local`, whose shape is (columns, this rank's rows).

    Return this rank's columns, with all ranks' rows.
    """
    received, lengths = world.alltoall(local.reshape(-1), widths * local.shape[1], label=label)
    width = int(widths[world.rank])
    if world.size == 1 or width <= 1:
        return received.reshape(width, len(received) // max(1, width))
    parts = np.split(received, np.cumsum(lengths)[:-1])
    return np.concatenate([part.reshape(width, len(part) // width) for part in parts], axis=1)


def _splittable_columns(world: World, table: Table, least_rows: float) -> Int64s:
    """Return the attributes' columns. A sparse one is left out if it has fewer entries than a leaf has rows."""
    if table.sparse is None:
        return np.arange(len(table.attributes))
    rows = table.sparse.between(*table.local_range(world.rank))
    n_entries = world.allreduce(np.bincount(rows.indices[rows.entries], minlength=rows.n_columns), label="entries")
    return np.flatnonzero(n_entries >= min(least_rows, n_entries.max()))
