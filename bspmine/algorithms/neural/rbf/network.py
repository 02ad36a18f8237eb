"""A whole RBF network on one rank, as the strategies `exemplar` and `restarts` train it."""

from bspmine.algorithms.neural.architectures.rbf import RBFArchitecture
from bspmine.algorithms.neural.devices import array_module
from bspmine.algorithms.neural.kernels.optimiser import Optimiser
from bspmine.algorithms.neural.network import Network
from bspmine.algorithms.neural.rbf.initialisation import InitialNeurons, initial_neurons
from bspmine.algorithms.neural.rbf.kernels.passes import pass_gaussians
from bspmine.algorithms.neural.rbf.kernels.workspace import RBFWorkspace
from bspmine.algorithms.neural.rbf.memory import TILE_ROWS, fitting_tile_rows, sizes_of
from bspmine.algorithms.neural.rbf.settings import RBFSettings
from bspmine.algorithms.neural.training_data import NetworkTrainingData
from bspmine.backend.arrays import Array, Int32s, Int32Table
from bspmine.preprocessing.rows import DenseBlock
from bspmine.runtime import World

_GPU_TILE_ROWS = 2**14
"""The most rows that pass through the network together on a GPU."""


class RBFNetwork(Network[DenseBlock]):
    """All `initial` neurons on this rank's device, with working memory for batches of `batch_size` rows.

    The kernel `pass_gaussians` takes rows through the Gaussian neurons, a tile of rows at a time.
    """

    architecture: RBFArchitecture

    def __init__(self, world: World, initial: InitialNeurons, settings: RBFSettings, batch_size: int) -> None:
        architecture = initial.architecture
        self.architecture = architecture
        self.n_decayed = architecture.n_outputs * architecture.n_centres  # Only the weights to the outputs decay.
        self._initial = initial

        tile_rows = TILE_ROWS
        if world.gpu:
            tile_rows = min(max(batch_size, TILE_ROWS), _GPU_TILE_ROWS)
        tile_rows = fitting_tile_rows(architecture, settings, world.size, world.budget, tile_rows)
        sizes = sizes_of(architecture, architecture.n_centres, settings)
        self._workspace = RBFWorkspace(sizes, array_module(world), tile_rows)

    def initial_weights(self, start_number: int) -> Array:
        return self._initial.weights(start_number)

    def loss_and_gradient(self, weights: Array, block: DenseBlock, rows: Int32s, gradient: Array, adds: bool) -> float:
        return pass_gaussians(self._workspace, weights, block, rows, gradient, adds)

    def descend(self, optimiser: Optimiser, block: DenseBlock, batches: Int32Table) -> float:
        return pass_gaussians(self._workspace, optimiser.weights, block, batches, optimiser)


def whole_network_from_kmeans(world: World, data: NetworkTrainingData, settings: RBFSettings) -> RBFNetwork:
    """Return the job's whole network, whose centres all ranks find together. Refuse the job if it does not fit."""
    initial = initial_neurons(world, data, settings, "exemplar")
    return RBFNetwork(world, initial, settings, data.batch_size(settings))
