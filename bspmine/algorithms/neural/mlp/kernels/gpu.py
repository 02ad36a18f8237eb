"""The GPU forms of the perceptron's kernels, which layers.py and passes.py describe.

A GPU form has the name, the arguments and the counts of its CPU form, and takes the rank's `Gpu` first. The matrix
products are CuPy's, and so cuBLAS's. All else is in layers.cu. A *delta* is the derivative of a row's loss by a value.
"""

from itertools import accumulate, pairwise
from pathlib import Path

import numpy as np

from bspmine.algorithms.neural.architectures.mlp import IDENTITY
from bspmine.algorithms.neural.kernels.gpu import (
    GpuArray,
    add_losses,
    as_matrix,
    for_dtype,
    pick_rows,
    product,
    step_weights,
)
from bspmine.algorithms.neural.kernels.optimiser import Optimiser
from bspmine.algorithms.neural.mlp.kernels.layers import backward_units, forward_units
from bspmine.algorithms.neural.mlp.kernels.passes import MLPWorkspace
from bspmine.backend.arrays import Array, Int64s
from bspmine.backend.cuda import Gpu
from bspmine.preprocessing.rows import DenseBlock

SOURCE = Path(__file__).with_name("layers.cu")


def activate(gpu: Gpu, layer: Int64s, weights: GpuArray, n_rows: int, outputs: GpuArray) -> None:
    """Add the biases to the product of a layer's inputs and its matrix, and apply the activation in place."""
    _, n_neurons, _, bias_start, activation = layer.tolist()
    arguments = outputs, weights[bias_start:], n_rows, n_neurons, activation
    gpu.launch(SOURCE, for_dtype("activate", weights), n_rows * n_neurons, *arguments)


def differentiate(
    gpu: Gpu, layer: Int64s, n_rows: int, outputs: GpuArray, deltas: GpuArray, gradient: GpuArray, adds: bool
) -> None:
    """Take a layer's deltas back through its activation, in place, and find the gradient of its biases."""
    _, n_neurons, _, bias_start, activation = layer.tolist()
    if activation != IDENTITY:
        n_values = n_rows * n_neurons
        gpu.launch(SOURCE, for_dtype("apply_derivative", deltas), n_values, deltas, outputs, n_values, activation)
    ones = gpu.xp.empty((1, n_rows), deltas.dtype)
    ones.fill(1)
    product(gpu, gradient[bias_start:], ones, as_matrix(deltas, n_rows, n_neurons), adds)


def forward_layer(
    gpu: Gpu, layer: Int64s, weights: GpuArray, inputs: GpuArray, n_rows: int, outputs: GpuArray
) -> tuple[None, tuple[int, ...]]:
    n_inputs, n_neurons, matrix_start, _, _ = layer.tolist()
    if n_neurons:
        matrix = as_matrix(weights[matrix_start:], n_inputs, n_neurons)
        product(gpu, outputs, as_matrix(inputs, n_rows, n_inputs), matrix)
        activate(gpu, layer, weights, n_rows, outputs)
    return None, forward_units(layer, weights.itemsize, n_rows)


def backward_layer(
    gpu: Gpu,
    layer: Int64s,
    weights: GpuArray,
    inputs: GpuArray,
    n_rows: int,
    outputs: GpuArray,
    deltas: GpuArray,
    gradient: GpuArray,
    adds: bool,
    input_deltas: GpuArray,
) -> tuple[None, tuple[int, ...]]:
    n_inputs, n_neurons, matrix_start, _, _ = layer.tolist()
    units = backward_units(layer, weights.itemsize, n_rows, input_deltas)
    if n_neurons == 0:
        input_deltas[: n_rows * n_inputs].fill(0)
        return None, units

    differentiate(gpu, layer, n_rows, outputs, deltas, gradient, adds)
    delta_matrix = as_matrix(deltas, n_rows, n_neurons)
    product(gpu, gradient[matrix_start:], as_matrix(inputs, n_rows, n_inputs).T, delta_matrix, adds)
    if len(input_deltas):
        product(gpu, input_deltas, delta_matrix, as_matrix(weights[matrix_start:], n_inputs, n_neurons).T)
    return None, units


def move_columns(
    gpu: Gpu, whole: GpuArray, parts: GpuArray, n_rows: int, neurons: GpuArray, bounds: GpuArray, joins: bool
) -> tuple[None, tuple[int]]:
    width = len(neurons)
    n_ranks = len(bounds) - 1
    arguments = whole, parts, n_rows, width, neurons, bounds, n_ranks, int(joins)
    gpu.launch(SOURCE, for_dtype("move_columns", whole), n_rows * width, *arguments)
    return None, (n_rows * width,)


def _add_losses_and_gradient(
    gpu: Gpu,
    workspace: MLPWorkspace,
    weights: GpuArray,
    block: DenseBlock,
    rows: GpuArray,
    gradient: GpuArray,
    adds: bool,
    losses: GpuArray,
) -> None:
    """Take one batch through the network, a tile of rows at a time. `losses` has an entry for each row of a tile."""
    tile_rows = workspace.tile_rows
    layers = workspace.layers
    widths = workspace.architecture.widths
    buffer_widths = max(widths[1:]), max(widths[1:]), 1, *widths
    edges = accumulate((tile_rows * width for width in buffer_widths), initial=0)
    deltas, next_deltas, targets, *values = (workspace.scratch[start:stop] for start, stop in pairwise(edges))

    for first in range(0, len(rows), tile_rows):
        n_rows = min(tile_rows, len(rows) - first)
        pick_rows(gpu, block, rows[first : first + n_rows], values[0], targets)
        for k, layer in enumerate(layers):
            forward_layer(gpu, layer, weights, values[k], n_rows, values[k + 1])
        add_losses(gpu, values[-1], targets, n_rows, widths[-1], deltas, losses)
        if len(gradient) == 0:
            continue

        tile_adds = adds or first > 0
        for k in reversed(range(len(layers))):
            input_deltas = next_deltas if k > 0 else next_deltas[:0]  # The network's inputs need none.
            backward_layer(
                gpu, layers[k], weights, values[k], n_rows, values[k + 1], deltas, gradient, tile_adds, input_deltas
            )
            deltas, next_deltas = next_deltas, deltas


def propagate(
    gpu: Gpu,
    workspace: MLPWorkspace,
    weights: GpuArray,
    block: DenseBlock,
    rows: Array,
    gradient: GpuArray | Optimiser,
    adds: bool = False,
) -> tuple[float, tuple[int, ...]]:
    """Only the rows' indices go to the device, and only their losses come back."""
    (device_rows,) = gpu.put(rows.ravel())
    losses = gpu.xp.zeros(workspace.tile_rows, np.float64)
    if isinstance(gradient, Optimiser):
        optimiser = gradient
        batch_size = rows.shape[1]
        for first in range(0, len(device_rows), batch_size):
            batch = device_rows[first : first + batch_size]
            _add_losses_and_gradient(gpu, workspace, weights, block, batch, optimiser.gradient, False, losses)
            step_weights(gpu, optimiser, batch_size)
    else:
        _add_losses_and_gradient(gpu, workspace, weights, block, device_rows, gradient, adds, losses)
    return float(losses.get().sum()), workspace.units(rows, gradient)
