"""A job's perceptron: its architecture, its initial weights, and the whole network on one rank."""

import numpy as np

from bspmine.algorithms.neural.architectures.mlp import BIAS_START, MATRIX_START, N_INPUTS, N_NEURONS, MLPArchitecture
from bspmine.algorithms.neural.devices import array_module
from bspmine.algorithms.neural.kernels.initial_weights import draw_weights
from bspmine.algorithms.neural.kernels.optimiser import Optimiser
from bspmine.algorithms.neural.mlp.kernels.passes import MLPWorkspace, propagate
from bspmine.algorithms.neural.mlp.kernels.sparse_passes import propagate_sparse
from bspmine.algorithms.neural.mlp.memory import fitting_tile_rows, why_too_large
from bspmine.algorithms.neural.mlp.settings import MLPSettings
from bspmine.algorithms.neural.network import Network
from bspmine.algorithms.neural.training_data import NetworkTrainingData
from bspmine.backend.arrays import Array, Int32s, Int32Table
from bspmine.errors import InputError
from bspmine.preprocessing.batches import Block
from bspmine.preprocessing.sparse_shards import SparseBlock
from bspmine.runtime import World
from bspmine.runtime.randomness import stream_key


def architecture_for(data: NetworkTrainingData, settings: MLPSettings, strategy: str) -> MLPArchitecture:
    """Return the perceptron that has the data's inputs and outputs, and the settings' hidden layers.

    Every strategy but `layer` keeps a sparse table's rows sparse.
    """
    widths = (data.encoding.n_inputs, *settings.hidden, data.encoding.n_outputs)
    has_sparse_inputs = data.entries_per_row is not None and strategy != "layer"
    return MLPArchitecture(widths, settings.activation, has_sparse_inputs)


def checked_architecture(
    world: World, data: NetworkTrainingData, settings: MLPSettings, strategy: str
) -> MLPArchitecture:
    """Return `architecture_for` the job, or refuse the job if that does not fit on a rank under this strategy."""
    architecture = architecture_for(data, settings, strategy)
    problem = why_too_large(architecture, settings, strategy, world.size, data.batch_size(settings), world.budget)
    if problem:
        raise InputError(problem)
    return architecture


def glorot_weights(architecture: MLPArchitecture, ids: Array, seed: int, start_number: int = 0) -> Array:
    """Return the initial weights at `ids`, which are ascending indices into the whole network's flat array of weights.

    As in scikit-learn, each weight and bias is uniform within Glorot's bound for its layer. Each `start_number` draws
    other weights, for the independent trainings of the strategy `restarts`.
    """
    layers = architecture.layer_table()  # It has a row for each layer.
    gain = 2 if architecture.activation == "sigmoid" else 6
    bounds = np.sqrt(gain / (layers[:, N_INPUTS] + layers[:, N_NEURONS]))
    # A group is a range of the flat array that has one bound: a layer's matrix, or its biases.
    group_starts = np.concatenate([layers[:, MATRIX_START], layers[:, BIAS_START]])
    group_bounds = np.concatenate([bounds, bounds])
    return draw_weights(stream_key(seed, "weights", start_number), ids, group_starts, group_bounds)


class MLPNetwork(Network[Block]):
    """A whole perceptron on this rank's device, with working memory for batches of `batch_size` rows."""

    architecture: MLPArchitecture

    def __init__(self, world: World, architecture: MLPArchitecture, settings: MLPSettings, batch_size: int) -> None:
        self.architecture = architecture
        self.n_decayed = sum(architecture.matrix_sizes)  # The biases do not decay.
        self._seed = settings.seed
        on_gpu = world.gpu is not None
        # A batch passes through the network in tiles of so many rows, which fit in the budget.
        tile_rows = fitting_tile_rows(architecture, settings, world.size, batch_size, world.budget, on_gpu)
        self._workspace = MLPWorkspace(architecture, settings.dtype, array_module(world), tile_rows)

    def initial_weights(self, start_number: int) -> Array:
        """Return all the weights that this start of the training begins with."""
        return glorot_weights(self.architecture, np.arange(self.architecture.n_weights), self._seed, start_number)

    def loss_and_gradient(self, weights: Array, block: Block, rows: Int32s, gradient: Array, adds: bool) -> float:
        """Return the summed loss of the block's `rows`. Set `gradient` to their gradient, or with `adds`, add it."""
        return self._propagate(weights, block, rows, gradient, adds)

    def descend(self, optimiser: Optimiser, block: Block, batches: Int32Table) -> float:
        """Take a step for each row of `batches`, which lists one batch's rows of the block. Return the summed loss."""
        return self._propagate(optimiser.weights, block, batches, optimiser, False)

    def _propagate(self, weights: Array, block: Block, rows: Array, gradient: Array | Optimiser, adds: bool) -> float:
        if isinstance(block, SparseBlock):
            return propagate_sparse(self._workspace, weights, block, rows, gradient, adds)
        return propagate(self._workspace, weights, block, rows, gradient, adds)


def whole_perceptron(world: World, data: NetworkTrainingData, settings: MLPSettings) -> MLPNetwork:
    """Return the job's whole network on this rank, or refuse the job if that does not fit."""
    architecture = checked_architecture(world, data, settings, "exemplar")
    return MLPNetwork(world, architecture, settings, data.batch_size(settings))
