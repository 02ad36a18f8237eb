"""The GPU forms of the kernels in sparse_layer.py and sparse_passes.py.

A block of sparse rows stays on the host, and only the entries of the rows in a call go to the device. The offset goes
with them as one more row. The two sparse products are in sparse.cu.
"""

from itertools import accumulate, pairwise
from pathlib import Path

import numpy as np

from bspmine.algorithms.neural.kernels.gpu import GpuArray, add_losses, for_dtype, step_weights
from bspmine.algorithms.neural.kernels.optimiser import Optimiser
from bspmine.algorithms.neural.mlp.kernels.gpu import activate, backward_layer, differentiate, forward_layer
from bspmine.algorithms.neural.mlp.kernels.passes import MLPWorkspace
from bspmine.algorithms.neural.mlp.kernels.sparse_layer import backward_units, forward_units
from bspmine.algorithms.neural.mlp.kernels.sparse_passes import pass_units
from bspmine.backend.arrays import Array, Int32s, Int64s
from bspmine.backend.cuda import Gpu
from bspmine.data.tables.sparse_rows import SparseRows
from bspmine.preprocessing.sparse_shards import SparseBlock

SOURCE = Path(__file__).with_name("sparse.cu")


def _with_offset(block: SparseBlock, rows: Int32s) -> SparseRows:
    """Return these rows of a block, and then its offset."""
    return SparseRows.joined([block.values.take(rows), block.offset], 0)


def forward_sparse(
    gpu: Gpu, layer: Int64s, weights: GpuArray, block: SparseBlock, rows: Int32s, outputs: GpuArray
) -> tuple[None, tuple[int, ...]]:
    _, n_neurons, matrix_start, _, _ = layer.tolist()
    inputs = _with_offset(block, rows)
    arrays = gpu.put(inputs.indptr, inputs.indices, inputs.data)
    arguments = *arrays, len(rows), weights[matrix_start:], n_neurons, outputs
    gpu.launch(SOURCE, for_dtype("multiply", weights), len(rows) * n_neurons, *arguments)
    activate(gpu, layer, weights, len(rows), outputs)
    return None, forward_units(layer, weights.itemsize, block, rows)


def backward_sparse(
    gpu: Gpu,
    layer: Int64s,
    block: SparseBlock,
    rows: Int32s,
    outputs: GpuArray,
    deltas: GpuArray,
    gradient: GpuArray,
    adds: bool,
) -> tuple[None, tuple[int, ...]]:
    """The entries are sorted by their columns, so that one thread adds up each sum, in the same order in every run."""
    n_inputs, n_neurons, matrix_start, _, _ = layer.tolist()
    units = backward_units(layer, gradient.itemsize, block, rows, adds)
    if n_neurons == 0:
        return None, units
    differentiate(gpu, layer, len(rows), outputs, deltas, gradient, adds)
    matrix = gradient[matrix_start : matrix_start + n_inputs * n_neurons]
    if not adds:
        matrix.fill(0)

    inputs = _with_offset(block, rows)
    order = np.argsort(inputs.indices, kind="stable")
    columns, starts = np.unique(inputs.indices[order], return_index=True)
    entry_rows = inputs.entry_rows().astype(np.int32)
    arrays = gpu.put(columns, np.append(starts, len(order)), entry_rows[order], inputs.data[order])
    arguments = *arrays, len(columns), len(rows), deltas, n_neurons, matrix
    gpu.launch(SOURCE, for_dtype("add_transposed", gradient), len(columns) * n_neurons, *arguments)
    return None, units


def _add_losses_and_gradient(
    gpu: Gpu,
    workspace: MLPWorkspace,
    weights: GpuArray,
    block: SparseBlock,
    rows: Int32s,
    gradient: GpuArray,
    adds: bool,
    losses: GpuArray,
) -> None:
    """Take one batch through the network, a tile of rows at a time. `losses` has an entry for each row of a tile."""
    tile_rows = workspace.tile_rows
    layers = workspace.layers
    widths = workspace.architecture.widths[1:]
    edges = accumulate((tile_rows * width for width in (max(widths), max(widths), *widths)), initial=0)
    deltas, next_deltas, *outputs = (workspace.scratch[start:stop] for start, stop in pairwise(edges))

    for first in range(0, len(rows), tile_rows):
        tile = rows[first : first + tile_rows]
        n_rows = len(tile)
        (targets,) = gpu.put(block.beside[tile, 0])
        forward_sparse(gpu, layers[0], weights, block, tile, outputs[0])
        for k in range(1, len(layers)):
            forward_layer(gpu, layers[k], weights, outputs[k - 1], n_rows, outputs[k])
        add_losses(gpu, outputs[-1], targets, n_rows, widths[-1], deltas, losses)
        if len(gradient) == 0:
            continue

        tile_adds = adds or first > 0
        for k in reversed(range(1, len(layers))):
            backward_layer(
                gpu, layers[k], weights, outputs[k - 1], n_rows, outputs[k], deltas, gradient, tile_adds, next_deltas
            )
            deltas, next_deltas = next_deltas, deltas
        backward_sparse(gpu, layers[0], block, tile, outputs[0], deltas, gradient, tile_adds)


def propagate_sparse(
    gpu: Gpu,
    workspace: MLPWorkspace,
    weights: GpuArray,
    block: SparseBlock,
    rows: Array,
    gradient: GpuArray | Optimiser,
    adds: bool = False,
) -> tuple[float, tuple[int, ...]]:
    losses = gpu.xp.zeros(workspace.tile_rows, np.float64)
    if isinstance(gradient, Optimiser):
        optimiser = gradient
        for batch in rows:
            _add_losses_and_gradient(gpu, workspace, weights, block, batch, optimiser.gradient, False, losses)
            step_weights(gpu, optimiser, len(batch))
    else:
        _add_losses_and_gradient(gpu, workspace, weights, block, rows, gradient, adds, losses)
    return float(losses.get().sum()), pass_units(workspace, block, rows, gradient, adds)
