"""Whole passes through a perceptron whose inputs are sparse rows. They are those of passes.py but for the first layer.

That layer reads its rows straight from their block, so a workspace has no room for inputs.
"""

from bspmine.algorithms.neural.architectures.mlp import N_INPUTS, N_NEURONS
from bspmine.algorithms.neural.kernels import SPARSE_WORKLOAD
from bspmine.algorithms.neural.kernels.losses import loss_and_deltas
from bspmine.algorithms.neural.kernels.optimiser import Optimiser, take_step
from bspmine.algorithms.neural.kernels.sparse_products import arrays_of
from bspmine.algorithms.neural.mlp.kernels import SPARSE_GPU
from bspmine.algorithms.neural.mlp.kernels.layers import backward, forward
from bspmine.algorithms.neural.mlp.kernels.passes import MLPWorkspace
from bspmine.algorithms.neural.mlp.kernels.sparse_layer import backward_entries, forward_entries
from bspmine.algorithms.neural.mlp.kernels.units import SPARSE_PASS_UNITS
from bspmine.backend.arrays import (
    Array,
    Floats,
    Int32s,
    Int32Table,
    Int64Table,
    ReadInt32s,
    ReadInt64s,
    ReadReals,
    ReadRealTable,
    Reals,
)
from bspmine.backend.jit import compiled
from bspmine.backend.kernel import kernel
from bspmine.backend.linking import linked
from bspmine.preprocessing.sparse_shards import SparseBlock

_forward_entries = linked(forward_entries)
_forward = linked(forward)
_loss_and_deltas = linked(loss_and_deltas)
_backward = linked(backward)
_backward_entries = linked(backward_entries)
_take_step = linked(take_step)


@compiled
def _loss_and_gradient(
    layers: Int64Table,
    weights: Reals,
    indptr: ReadInt64s,
    indices: ReadInt32s,
    data: ReadReals,
    offset_indices: ReadInt32s,
    offset_data: ReadReals,
    labels: ReadRealTable,
    scratch: Reals,
    tile_rows: int,
    rows: Int32s,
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
        tile = rows[first : first + tile_rows]
        n_rows = len(tile)
        deltas = scratch[:delta_length]
        next_deltas = scratch[delta_length : 2 * delta_length]
        for i in range(n_rows):
            targets[i] = labels[tile[i], 0]

        _forward_entries(layers[0], weights, indptr, indices, data, offset_indices, offset_data, tile, values)
        start = 0  # Where the values that were computed last begin.
        for k in range(1, len(layers)):
            inputs = values[start:]
            start += tile_rows * layers[k, N_INPUTS]
            _forward(layers[k], weights, inputs, n_rows, values[start:])
        loss += _loss_and_deltas(values[start:], targets, n_rows, layers[-1, N_NEURONS], deltas)
        if len(gradient) == 0:
            continue

        tile_adds = adds or first > 0
        for k in range(len(layers) - 1, 0, -1):
            outputs = values[start:]
            start -= tile_rows * layers[k, N_INPUTS]
            _backward(layers[k], weights, values[start:], n_rows, outputs, deltas, gradient, tile_adds, next_deltas)
            deltas, next_deltas = next_deltas, deltas
        _backward_entries(
            layers[0], indptr, indices, data, offset_indices, offset_data, tile, values, deltas, gradient, tile_adds
        )
    return loss


_batch_gradient = linked(_loss_and_gradient)


@compiled
def _descend(
    layers: Int64Table,
    weights: Reals,
    indptr: ReadInt64s,
    indices: ReadInt32s,
    data: ReadReals,
    offset_indices: ReadInt32s,
    offset_data: ReadReals,
    labels: ReadRealTable,
    scratch: Reals,
    tile_rows: int,
    batches: Int32Table,
    gradient: Reals,
    first_moments: Reals,
    second_moments: Reals,
    parameters: Floats,
) -> float:
    """Take a step of the optimiser for each row of `batches`, and return the summed loss."""
    loss = 0.0
    for batch in range(len(batches)):
        loss += _batch_gradient(
            layers,
            weights,
            indptr,
            indices,
            data,
            offset_indices,
            offset_data,
            labels,
            scratch,
            tile_rows,
            batches[batch],
            gradient,
            False,
        )
        _take_step(weights, gradient, first_moments, second_moments, parameters, batches.shape[1])
    return loss


def pass_units(
    workspace: MLPWorkspace, block: SparseBlock, rows: Array, gradient: Reals | Optimiser, adds: bool
) -> tuple[int, ...]:
    """Return the `SPARSE_PASS_UNITS` of a call to `propagate_sparse` with these arguments."""
    n_inputs, n_neurons = workspace.architecture.widths[:2]
    words = workspace.scratch.itemsize // 4
    if isinstance(gradient, Optimiser):
        n_ways = 2
        n_clearings = len(rows)
    else:
        n_ways = 2 if len(gradient) else 1
        n_clearings = int(n_ways == 2 and not adds)

    entries = n_ways * block.count_entries(rows)
    products, values, _, *others = workspace.units(rows, gradient)
    return products, values, *others, entries, entries * n_neurons * words, n_clearings * n_inputs * n_neurons * words


@kernel(*SPARSE_PASS_UNITS, workload=SPARSE_WORKLOAD, gpu=SPARSE_GPU)
def propagate_sparse(
    workspace: MLPWorkspace,
    weights: Reals,
    block: SparseBlock,
    rows: Array,
    gradient: Reals | Optimiser,
    adds: bool = False,
) -> tuple[float, tuple[int, ...]]:
    """Do as `propagate` does, for a block of sparse rows. It counts `SPARSE_PASS_UNITS`."""
    arguments = workspace.layers, weights, *arrays_of(block), block.beside, workspace.scratch, workspace.tile_rows, rows
    if isinstance(gradient, Optimiser):
        optimiser = gradient
        moments = optimiser.first_moments, optimiser.second_moments
        loss = _descend(*arguments, optimiser.gradient, *moments, optimiser.parameters)
    else:
        loss = _loss_and_gradient(*arguments, gradient, adds)
    return loss, pass_units(workspace, block, rows, gradient, adds)
