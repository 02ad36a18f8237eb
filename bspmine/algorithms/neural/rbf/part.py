"""The local work of the RBF network's strategy `neuron`, under which a rank has a block of the neurons.

A row x travels *lifted*, as (x, |x|², target), which is the form that the kernels take. All arrays are flat matrices
with a row for each of a batch's `n_rows`. Nothing here exchanges anything; neuron.py does that.
"""

from collections.abc import Iterator

from bspmine.algorithms.neural.batches import MiniBatch
from bspmine.algorithms.neural.devices import array_module
from bspmine.algorithms.neural.kernels.losses import score_rows
from bspmine.algorithms.neural.kernels.optimiser import Optimiser
from bspmine.algorithms.neural.rbf.initialisation import InitialNeurons, neuron_blocks
from bspmine.algorithms.neural.rbf.kernels.neurons import backward_gaussians, forward_gaussians, lift_rows
from bspmine.algorithms.neural.rbf.kernels.workspace import RBFWorkspace
from bspmine.algorithms.neural.rbf.memory import sizes_of
from bspmine.algorithms.neural.rbf.settings import RBFSettings
from bspmine.backend.arrays import Array
from bspmine.preprocessing.rows import DenseBlock
from bspmine.runtime import World


class NeuronBlock:
    """This rank's neurons. No batch has more than `batch_size` rows, of which this rank brings `local_batch_size`.

    Attributes
    ----------
    weight_ids
        The index of each of this rank's weights in the whole network.
    optimiser
        This rank's weights, with their gradient and their moments.
    """

    def __init__(
        self, world: World, initial: InitialNeurons, settings: RBFSettings, batch_size: int, local_batch_size: int
    ) -> None:
        xp = array_module(world)
        self._n_ranks = world.size
        self._architecture = initial.architecture
        self._lifted_width = initial.architecture.n_inputs + 2
        self.weight_ids = initial.architecture.weight_ids(initial.neurons)

        sizes = sizes_of(initial.architecture, len(initial.neurons), settings)
        n_decayed = sizes.n_outputs * sizes.n_neurons  # Only the weights to the outputs decay.
        self.optimiser = Optimiser(xp, initial.weights(), n_decayed, settings)
        self._workspace = RBFWorkspace(sizes, xp, tile_rows=batch_size)
        self._local_rows: Array = xp.empty(local_batch_size * self._lifted_width, settings.dtype)

    def local_rows(self, batch: MiniBatch) -> Array:
        """Return this rank's lifted rows of a batch. The next call overwrites them."""
        n_values = 0
        for block, rows in batch.pieces:
            assert isinstance(block, DenseBlock)
            lift_rows(block, rows, self._local_rows[n_values:])
            n_values += len(rows) * self._lifted_width
        return self._local_rows[:n_values]

    def rows_buffer(self, n_rows: int) -> Array:
        """Return the space for the lifted rows of the whole batch."""
        return self._workspace.buffers.lifted_rows[: n_rows * self._lifted_width]

    def forward(self, n_rows: int) -> Array:
        """Return these neurons' partial sums of the outputs, for the rows in the filled `rows_buffer`."""
        forward_gaussians(self._workspace, self.optimiser.weights, n_rows)
        return self._workspace.buffers.outputs[: n_rows * self._architecture.n_outputs]

    def score(self, outputs: Array, n_rows: int) -> float:
        """Return the batch's summed loss, given the whole network's outputs. Keep its derivatives for `backward`."""
        buffers = self._workspace.buffers
        return score_rows(outputs, buffers.targets, n_rows, self._architecture.n_outputs, buffers.output_deltas)

    def backward(self, n_rows: int) -> None:
        """Set the optimiser's gradient for the batch that has just been scored."""
        backward_gaussians(self._workspace, self.optimiser.weights, n_rows, self.optimiser.gradient)

    def weight_ids_by_rank(self) -> Iterator[Array]:
        """Yield the `weight_ids` of each rank that has any neurons, in the order of the ranks."""
        for neurons in neuron_blocks(self._architecture.n_centres, self._n_ranks):
            if neurons:
                yield self._architecture.weight_ids(neurons)
