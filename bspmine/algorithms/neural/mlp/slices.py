"""The local work of `column` and `neuron`, under which a rank has a *slice* of every layer: some of its neurons.

Layer k takes the values of level k to those of level k + 1, and level 0 is the inputs. A *delta* is the derivative of a
row's loss by one of those values. All arrays are flat matrices with a row for each of the batch's `n_rows`. An array
that is *in parts* holds one such matrix for each rank, with the columns of that rank's neurons, as exchanges need it.
"""

import numpy as np

from bspmine.algorithms.neural.kernels.losses import score_rows
from bspmine.algorithms.neural.kernels.optimiser import add_parts
from bspmine.algorithms.neural.mlp.kernels.layers import backward_layer, forward_layer, move_columns
from bspmine.algorithms.neural.mlp.kernels.sparse_layer import backward_sparse, forward_sparse
from bspmine.algorithms.neural.mlp.part import PerceptronPart
from bspmine.algorithms.neural.mlp.placement import NeuronPlacement
from bspmine.algorithms.neural.mlp.sparse_batch import SparseBatch
from bspmine.backend.arrays import Array
from bspmine.runtime import World


class LayerSlices(PerceptronPart):
    """This rank's neurons of every layer. A method named `..._buffer` returns an array for an exchange to fill.

    Attributes
    ----------
    neurons_by_rank
        For each layer, the number of its neurons that each rank has.
    sparse_batch
        If the inputs are sparse, it holds them in place of level 0.
    """

    def _make_buffers(self, world: World, placement: NeuronPlacement) -> None:
        self._n_ranks = world.size
        self.neurons_by_rank = [np.bincount(ranks, minlength=world.size) for ranks in placement]

        # For each layer, `move_columns` takes its neurons in the order of their ranks, and where each rank's begin.
        self._column_orders = []
        for ranks, counts in zip(placement, self.neurons_by_rank, strict=True):
            neurons = np.argsort(ranks, kind="stable")
            bounds = np.append(0, np.cumsum(counts))
            self._column_orders.append((self._xp.asarray(neurons), self._xp.asarray(bounds)))
        self._outputs_on_lower_ranks = int(self.neurons_by_rank[-1][: world.rank].sum())

        max_neurons = max(self.widths[1:])
        self._values = [self._batch_buffer(width) for width in self._architecture.dense_widths]
        self.sparse_batch = SparseBatch() if self._architecture.has_sparse_inputs else None
        self._local_outputs = [self._batch_buffer(width) for width in self.local_widths]
        self._targets = self._batch_buffer(1)
        self._deltas = self._batch_buffer(max_neurons)
        self._parts = self._batch_buffer(max_neurons)
        self._delta_terms = self._batch_buffer(world.size * max(self.local_widths[:-1], default=0))

    def inputs_buffer(self, n_rows: int) -> Array:
        return self._values[0][: n_rows * self.widths[0]]

    def targets_buffer(self, n_rows: int) -> Array:
        return self._targets[:n_rows]

    def forward(self, layer: int, n_rows: int) -> Array:
        """Return the outputs of this rank's neurons of a layer."""
        outputs = self._local_outputs[layer]
        if layer == 0 and self.sparse_batch:
            forward_sparse(self.layers[0], self.optimiser.weights, *self.sparse_batch.inputs, outputs)
        else:
            forward_layer(self.layers[layer], self.optimiser.weights, self._values[layer], n_rows, outputs)
        return outputs[: n_rows * self.local_widths[layer]]

    def outputs_buffer(self, layer: int, n_rows: int) -> Array:
        """Return the space for all ranks' outputs of a layer, in parts."""
        return self._parts[: n_rows * self.widths[layer + 1]]

    def join_outputs(self, layer: int, n_rows: int) -> None:
        """Put the columns of the filled `outputs_buffer` in their order, as the next level's values."""
        move_columns(self._values[layer + 1], self._parts, n_rows, *self._column_orders[layer], True)

    def score(self, n_rows: int) -> float:
        """Return the batch's summed loss, once the last layer's outputs are joined."""
        return score_rows(self._values[-1], self._targets, n_rows, self.widths[-1], self._deltas)

    def output_deltas(self, n_rows: int) -> Array:
        """Return the deltas of this rank's neurons of the last layer, after `score`."""
        move_columns(self._deltas, self._parts, n_rows, *self._column_orders[-1], False)
        return self._parts[n_rows * self._outputs_on_lower_ranks :]

    def backward(self, layer: int, n_rows: int, deltas: Array) -> None:
        """From the deltas of this rank's neurons of a layer, find their gradient, and terms of the inputs' deltas."""
        if layer == 0 and self.sparse_batch:
            gradient = self.optimiser.gradient
            backward_sparse(self.layers[0], *self.sparse_batch.inputs, self._local_outputs[0], deltas, gradient, False)
            return
        input_deltas = self._deltas if layer > 0 else self._deltas[:0]  # The network's inputs need none.
        backward_layer(
            self.layers[layer],
            self.optimiser.weights,
            self._values[layer],
            n_rows,
            self._local_outputs[layer],
            deltas,
            self.optimiser.gradient,
            False,
            input_deltas,
        )

    def delta_terms(self, layer: int, n_rows: int) -> Array:
        """Return this rank's terms of a whole layer's deltas, in parts, after the next layer's `backward`."""
        move_columns(self._deltas, self._parts, n_rows, *self._column_orders[layer], False)
        return self._parts[: n_rows * self.widths[layer + 1]]

    def delta_terms_buffer(self, layer: int, n_rows: int) -> Array:
        """Return the space for every rank's terms of the deltas of this rank's neurons of a layer."""
        return self._delta_terms[: self._n_ranks * n_rows * self.local_widths[layer]]

    def sum_delta_terms(self, layer: int, n_rows: int) -> Array:
        """Return the deltas of this rank's neurons of a layer, from the filled `delta_terms_buffer`."""
        add_parts(self._delta_terms, self._n_ranks, n_rows * self.local_widths[layer], self._parts)
        return self._parts
