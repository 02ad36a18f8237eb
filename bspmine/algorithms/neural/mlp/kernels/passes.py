"""Whole passes through a perceptron that one rank holds. Each is one compiled call, even for many batches.

Rows go through the layers in *tiles*: groups that are small enough for their values to stay in the cache. A *delta* is
the derivative of a row's loss by one of its values.
"""

from functools import lru_cache
from types import ModuleType

import numpy as np
from numpy.typing import DTypeLike

from bspmine.algorithms.neural.architectures.mlp import N_INPUTS, N_NEURONS, MLPArchitecture
from bspmine.algorithms.neural.kernels import WORKLOAD
from bspmine.algorithms.neural.kernels.losses import copy_rows, loss_and_deltas
from bspmine.algorithms.neural.kernels.optimiser import Optimiser, take_step
from bspmine.algorithms.neural.mlp.kernels import GPU
from bspmine.algorithms.neural.mlp.kernels.layers import backward, forward
from bspmine.algorithms.neural.mlp.kernels.units import PASS_UNITS, MLPRowWork
from bspmine.backend.arrays import Array, Floats, Int32s, Int32Table, Int64Table, ReadRealTable, Reals
from bspmine.backend.jit import compiled
from bspmine.backend.kernel import kernel
from bspmine.backend.linking import linked
from bspmine.preprocessing.rows import DenseBlock

_copy_rows = linked(copy_rows)
_forward = linked(forward)
_loss_and_deltas = linked(loss_and_deltas)
_backward = linked(backward)
_take_step = linked(take_step)


def values_per_row(architecture: MLPArchitecture) -> int:
    """Return the values that a workspace has for each row of its tile."""
    widths = architecture.dense_widths
    return 2 * max(widths[1:]) + 1 + sum(widths)


class MLPWorkspace:
    """The working memory of `propagate`, on the device of `xp`, which is NumPy or CuPy.

    For `tile_rows` rows, `scratch` holds in this order: two buffers of deltas, each as wide as the widest layer of
    neurons; the targets; the inputs; and each layer's outputs.
    """

    def __init__(self, architecture: MLPArchitecture, dtype: DTypeLike, xp: ModuleType, tile_rows: int) -> None:
        self.architecture = architecture
        self.layers = architecture.layer_table()
        self.tile_rows = tile_rows
        self.scratch: Array = xp.empty(tile_rows * values_per_row(architecture), dtype)
        row_work = MLPRowWork.of(architecture, np.dtype(dtype).itemsize)
        self._pass_units = lru_cache(row_work.pass_units)  # Nearly all batches are alike.

    def units(self, rows: Array, gradient: Reals | Optimiser) -> tuple[int, ...]:
        """Return the `PASS_UNITS` of a call to `propagate` with these arguments."""
        batch_size = rows.shape[-1]
        n_tiles = -(-batch_size // self.tile_rows)
        if isinstance(gradient, Optimiser):
            n_batches = len(rows)
            stepped = n_batches * gradient.values_per_step
            return self._pass_units(n_batches * batch_size, n_batches * n_tiles, True, stepped)
        return self._pass_units(batch_size, n_tiles, len(gradient) > 0)


@compiled
def _loss_and_gradient(
    layers: Int64Table,
    weights: Reals,
    features: ReadRealTable,
    labels: ReadRealTable,
    rows: Int32s,
    scratch: Reals,
    tile_rows: int,
    gradient: Reals,
    adds: bool,
) -> float:
    """Return the rows' summed loss. Unless `gradient` is empty, set it to their summed gradient, or add that to it."""
    max_neurons = 0
    for layer in layers:
        max_neurons = max(max_neurons, layer[N_NEURONS])
    delta_length = tile_rows * max_neurons
    targets = scratch[2 * delta_length :]
    values = targets[tile_rows:]

    loss = 0.0
    for first in range(0, len(rows), tile_rows):
        n_rows = min(tile_rows, len(rows) - first)
        deltas = scratch[:delta_length]
        next_deltas = scratch[delta_length : 2 * delta_length]
        _copy_rows(features, labels, rows[first : first + n_rows], values, targets)

        offset = 0  # Where the values that were computed last begin.
        for k in range(len(layers)):
            inputs = values[offset:]
            offset += tile_rows * layers[k, N_INPUTS]
            _forward(layers[k], weights, inputs, n_rows, values[offset:])
        loss += _loss_and_deltas(values[offset:], targets, n_rows, layers[-1, N_NEURONS], deltas)
        if len(gradient) == 0:
            continue

        tile_adds = adds or first > 0
        for k in range(len(layers) - 1, -1, -1):
            outputs = values[offset:]
            offset -= tile_rows * layers[k, N_INPUTS]
            input_deltas = next_deltas if k > 0 else next_deltas[:0]  # The network's inputs need none.
            _backward(layers[k], weights, values[offset:], n_rows, outputs, deltas, gradient, tile_adds, input_deltas)
            deltas, next_deltas = next_deltas, deltas
    return loss


_batch_gradient = linked(_loss_and_gradient)


@compiled
def _descend(
    layers: Int64Table,
    weights: Reals,
    features: ReadRealTable,
    labels: ReadRealTable,
    batches: Int32Table,
    scratch: Reals,
    tile_rows: int,
    gradient: Reals,
    first_moments: Reals,
    second_moments: Reals,
    parameters: Floats,
) -> float:
    """Take a step of the optimiser for each row of `batches`, and return the summed loss."""
    loss = 0.0
    for batch in range(len(batches)):
        loss += _batch_gradient(layers, weights, features, labels, batches[batch], scratch, tile_rows, gradient, False)
        _take_step(weights, gradient, first_moments, second_moments, parameters, batches.shape[1])
    return loss


@kernel(*PASS_UNITS, workload=WORKLOAD, gpu=GPU)
def propagate(
    workspace: MLPWorkspace,
    weights: Reals,
    block: DenseBlock,
    rows: Array,
    gradient: Reals | Optimiser,
    adds: bool = False,
) -> tuple[float, tuple[int, ...]]:
    """Take some rows of a block through the network, and return their summed loss. It counts `PASS_UNITS`.

    Parameters
    ----------
    rows
        The int32 indices of the rows in the block. With an optimiser, their shape is (batches, batch size).
    gradient, adds
        An array like the weights is set to the rows' summed gradient, or with `adds`, added to. An empty array asks
        for the loss alone. An optimiser in its place takes a step after each batch.
    """
    arguments = workspace.layers, weights, block.values, block.beside, rows, workspace.scratch, workspace.tile_rows
    if isinstance(gradient, Optimiser):
        optimiser = gradient
        moments = optimiser.first_moments, optimiser.second_moments
        loss = _descend(*arguments, optimiser.gradient, *moments, optimiser.parameters)
    else:
        loss = _loss_and_gradient(*arguments, gradient, adds)
    return loss, workspace.units(rows, gradient)
