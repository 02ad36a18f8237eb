"""The initial weights of an RBF network: centres from k-means, and widths from the distances between those centres.

A neuron's activation for a row x is exp(−|x − c|² / 2σ²), with its centre c and its width σ. Its *heights* are the
weights with which it enters the outputs. All of this is the same at any rank count.
"""

from dataclasses import dataclass, replace
from itertools import pairwise

import numpy as np

from bspmine.algorithms.lloyd.footprint import allowance_for_rows
from bspmine.algorithms.lloyd.frame import SumFormat
from bspmine.algorithms.lloyd.iteration import kmeans
from bspmine.algorithms.neural.architectures.rbf import RBFArchitecture
from bspmine.algorithms.neural.kernels.initial_weights import draw_weights
from bspmine.algorithms.neural.rbf.kernels.spacing import measure_gaps
from bspmine.algorithms.neural.rbf.memory import why_too_large
from bspmine.algorithms.neural.rbf.settings import RBFSettings
from bspmine.algorithms.neural.training_data import NetworkTrainingData
from bspmine.backend.arrays import Array
from bspmine.data.tables.sparse import with_rows
from bspmine.data.tables.sparse_budget import check_expansion_fits
from bspmine.data.tables.table import ColumnValues, Table, ValueStore
from bspmine.errors import InputError
from bspmine.preprocessing.batches import shares
from bspmine.preprocessing.rows import DenseRows
from bspmine.preprocessing.sharding import dense_rows
from bspmine.runtime import World
from bspmine.runtime.randomness import random_stream, stream_key

# A rough k-means on a sample is enough, since the gradient moves the centres anyway.
KMEANS_ITERATIONS = 5
SAMPLE_ROWS_PER_CENTRE = 50
MIN_SAMPLE_ROWS = 10_000

WIDTH_FACTOR = 0.25
"""σ² starts as this times the sum of two mean squared distances: to the nearest centres, and of a row to its centre."""
_MIN_SQUARED_WIDTH = 1e-12
"""A smaller σ² means that all rows are the same. It is then set to 1."""
_CHUNK_ROWS = 2**15
"""The sample is copied out of so many of the table's rows at a time."""


@dataclass(frozen=True)
class InitialNeurons:
    """The `centres`, of shape (neurons, inputs), and the `squared_widths` of some of a network's `neurons`."""

    architecture: RBFArchitecture
    neurons: range
    centres: Array
    squared_widths: Array
    seed: int

    def weights(self, start_number: int = 0) -> Array:
        """Return these neurons' initial weights, laid out as a whole network's are.

        Under `restarts`, each later start draws heights of its own, and scales all widths by a factor from ½ to 2.
        """
        n_outputs = self.architecture.n_outputs
        height_ids = self.architecture.weight_ids(self.neurons)[: n_outputs * len(self.neurons)]
        bound = 1 / np.sqrt(self.architecture.n_centres)
        key = stream_key(self.seed, "heights", start_number)
        heights = draw_weights(key, height_ids, group_starts=np.zeros(1, np.int64), bounds=np.array([bound]))

        squared_factor = 1.0
        if start_number > 0:
            squared_factor = 4 ** random_stream(self.seed, "widths", start_number).uniform(-1, 1)
        log_sharpness = -np.log(2 * squared_factor * self.squared_widths)  # The sharpness is 1 / 2σ².

        biases = np.zeros(n_outputs if 0 in self.neurons else 0)  # They go with the first neuron.
        return np.concatenate([heights, self.centres.T.ravel(), log_sharpness, biases])


def largest_architecture(data: NetworkTrainingData, settings: RBFSettings) -> RBFArchitecture:
    """Return the network that the job has if k-means leaves no cluster empty."""
    return RBFArchitecture(data.encoding.n_inputs, settings.centres, data.encoding.n_outputs)


def neuron_blocks(n_neurons: int, n_ranks: int) -> list[range]:
    """Return each rank's neurons under the strategy `neuron`. No rank has more than the first.

    >>> neuron_blocks(5, n_ranks=2)
    [range(0, 3), range(3, 5)]
    """
    return [range(start, stop) for start, stop in pairwise(shares(n_neurons, n_ranks))]


def initial_neurons(world: World, data: NetworkTrainingData, settings: RBFSettings, strategy: str) -> InitialNeurons:
    """Run k-means on all ranks, and return the neurons that this rank holds under a strategy.

    A cluster with no rows gets no neuron. If the network may not fit on a rank, the job is refused first.
    """
    largest = largest_architecture(data, settings).for_rows(data.training.rows)
    problem = why_too_large(largest, settings, strategy, world.size, data.batch_size(settings), world.budget)
    if problem:
        raise InputError(problem)

    rows, sum_format = kmeans_rows(world, data, settings)
    centres, clustering = kmeans(world, rows, sum_format, settings.centres, settings.seed, KMEANS_ITERATIONS)
    centres = centres[clustering.weights > 0]
    architecture = replace(largest, n_centres=len(centres))

    neurons = range(len(centres))
    if strategy == "neuron":
        neurons = neuron_blocks(len(centres), world.size)[world.rank]
    mean_row_distance = clustering.inertia / clustering.weights.sum()
    squared_widths = WIDTH_FACTOR * (measure_gaps(centres, neurons) + mean_row_distance)
    squared_widths = np.where(squared_widths > _MIN_SQUARED_WIDTH, squared_widths, 1)
    local_centres = centres[neurons.start : neurons.stop].copy()
    return InitialNeurons(architecture, neurons, local_centres, squared_widths, settings.seed)


def kmeans_sample_size(n_rows: int, n_centres: int) -> int:
    """Return the rows that k-means takes of a table's `n_rows`."""
    return min(n_rows, max(MIN_SAMPLE_ROWS, SAMPLE_ROWS_PER_CENTRE * n_centres))


def kmeans_rows(world: World, data: NetworkTrainingData, settings: RBFSettings) -> tuple[DenseRows, SumFormat]:
    """Return this rank's encoded rows of k-means' sample, and the format in which k-means adds them up exactly."""
    features = data.encoding.features
    sample = data.training
    n_sampled = kmeans_sample_size(sample.rows, settings.centres)
    if n_sampled < sample.rows:
        sample = _stratified_sample(world, sample, n_sampled, settings.seed)
    check_expansion_fits(sample, settings.itemsize, world.size, world.budget)
    sum_format = SumFormat.of(features, data.column_statistics, data.training.rows)
    allowance = allowance_for_rows(settings.centres, features.width, world.budget, sum_format.extra_sum_words)
    return dense_rows(world, sample, features, allowance=allowance), sum_format


def _stratified_sample(world: World, table: Table, n_sampled: int, seed: int) -> Table:
    """Draw one row from each of `n_sampled` equal ranges of the table. The rows stay on their ranks."""
    edges = np.arange(n_sampled + 1) * table.rows // n_sampled
    chosen = random_stream(seed, "start rows").integers(edges[:-1], edges[1:])

    rank_bounds = np.searchsorted(chosen, table.bounds).tolist()
    if table.sparse is not None:
        first, last = rank_bounds[world.rank : world.rank + 2]
        return replace(with_rows(table, chosen[first:last], rank_bounds, first), is_whole=False)

    start, stop = table.local_range(world.rank)
    chunk_edges = [*range(start, stop, _CHUNK_ROWS), stop]
    sample_edges = np.unique(np.searchsorted(chosen, chunk_edges)).tolist()
    store = ValueStore(world.budget)
    sampled_columns = [ColumnValues() for _ in table.values]
    for first, last in pairwise(sample_edges):
        rows = chosen[first:last]
        for sampled, column in zip(sampled_columns, table.values, strict=True):
            chunk = column.between(int(rows[0]), int(rows[-1]) + 1)
            sampled.add(first, store.keep(chunk[rows - rows[0]]))
    return replace(table, values=sampled_columns, bounds=rank_bounds, is_whole=False)
