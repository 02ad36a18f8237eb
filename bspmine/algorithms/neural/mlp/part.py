"""A rank's part of a perceptron, under the strategies `layer`, `column` and `neuron`.

The rank trains the weights of the neurons that a placement gives it. It also holds a shard of the rows, and brings its
rows of each batch. Nothing here exchanges anything; the strategies' own files do that.
"""

from abc import ABC, abstractmethod
from collections.abc import Iterator

import numpy as np

from bspmine.algorithms.neural.architectures.mlp import MLPArchitecture
from bspmine.algorithms.neural.batches import MiniBatch
from bspmine.algorithms.neural.devices import array_module
from bspmine.algorithms.neural.kernels.losses import pick_rows
from bspmine.algorithms.neural.kernels.optimiser import Optimiser
from bspmine.algorithms.neural.mlp.network import glorot_weights
from bspmine.algorithms.neural.mlp.placement import NeuronPlacement, local_neurons
from bspmine.algorithms.neural.mlp.settings import MLPSettings
from bspmine.backend.arrays import Array
from bspmine.preprocessing.rows import DenseBlock
from bspmine.runtime import World


class PerceptronPart(ABC):
    """This rank's weights. No batch has more than `batch_size` rows, of which this rank brings `local_batch_size`.

    Attributes
    ----------
    widths, local_widths
        The widths of the whole network from the inputs on, and the neurons that this rank has of each later layer.
    layers
        This rank's neurons of each layer, as the kernels take them. A layer may have none.
    weight_ids
        The index of each of this rank's weights in the whole network.
    optimiser
        This rank's weights, with their gradient and their moments.
    """

    def __init__(
        self,
        world: World,
        architecture: MLPArchitecture,
        placement: NeuronPlacement,
        settings: MLPSettings,
        batch_size: int,
        local_batch_size: int,
    ) -> None:
        self._architecture = architecture
        self._placement = placement
        self._dtype = settings.dtype
        self._batch_size = batch_size
        self._xp = array_module(world)
        self.widths = architecture.widths

        neurons = local_neurons(placement, world.rank)
        self.local_widths = [len(layer_neurons) for layer_neurons in neurons]
        self.layers = architecture.layer_table(self.local_widths)
        self.weight_ids = architecture.weight_ids(neurons)
        weights = glorot_weights(architecture, self.weight_ids, settings.seed)
        n_biases = sum(self.local_widths)  # They come last, and do not decay.
        self.optimiser = Optimiser(self._xp, weights, len(weights) - n_biases, settings)

        self._local_inputs = self._xp.empty(local_batch_size * architecture.dense_widths[0], self._dtype)
        self._local_targets = self._xp.empty(local_batch_size, self._dtype)
        self._make_buffers(world, placement)

    @abstractmethod
    def _make_buffers(self, world: World, placement: NeuronPlacement) -> None:
        """Make the working memory that a subclass's passes need."""

    def _batch_buffer(self, width: int) -> Array:
        """Return a flat array on the rank's device, with `width` values for each row of the largest batch."""
        return self._xp.empty(self._batch_size * width, self._dtype)

    def local_rows(self, batch: MiniBatch) -> tuple[Array, Array]:
        """Return the flat inputs and the targets of this rank's rows of a batch. The next call overwrites them."""
        n_inputs = self.widths[0]
        n_rows = 0
        for block, rows in batch.pieces:
            assert isinstance(block, DenseBlock)
            pick_rows(block, rows, self._local_inputs[n_rows * n_inputs :], self._local_targets[n_rows:])
            n_rows += len(rows)
        return self._local_inputs[: n_rows * n_inputs], self._local_targets[:n_rows]

    def weight_ids_by_rank(self) -> Iterator[Array]:
        """Yield the `weight_ids` of each rank that has any neurons, in the order of the ranks."""
        for rank in np.unique(np.concatenate(self._placement)).tolist():
            yield self._architecture.weight_ids(local_neurons(self._placement, rank))
