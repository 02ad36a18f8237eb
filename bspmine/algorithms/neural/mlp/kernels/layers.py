"""One layer of a perceptron, forwards and backwards. Each way takes matrix products and one pass over the values.

`layer` is a row of `MLPArchitecture.layer_table`. It gives the layer's inputs and neurons, where its matrix and its
biases start among the weights, and its activation. A *delta* is the derivative of a row's loss by one of its values.
Matrices are flat arrays with a row for each of `n_rows` examples, and all floats of a call have one dtype.
"""

import math

from bspmine.algorithms.neural.architectures.mlp import (
    ACTIVATION,
    BIAS_START,
    IDENTITY,
    MATRIX_START,
    N_INPUTS,
    N_NEURONS,
    RELU,
    TANH,
)
from bspmine.algorithms.neural.kernels import WORKLOAD
from bspmine.algorithms.neural.kernels.exponential import exp
from bspmine.algorithms.neural.mlp.kernels import GPU
from bspmine.algorithms.neural.mlp.kernels.units import LAYER_UNITS, layer_units, value_cost
from bspmine.backend.arrays import Int64s, Reals
from bspmine.backend.gemm import product
from bspmine.backend.jit import compiled, inlined, unsigned
from bspmine.backend.kernel import kernel
from bspmine.backend.linking import linked

# Its arguments are out, left, right, m, k, n, whether the left and the right are transposed, and whether it adds.
_product = linked(product)


@inlined
def activate(layer: Int64s, biases: Reals, n_rows: int, outputs: Reals) -> None:
    """Add the biases to the product of a layer's inputs and its matrix, and apply the activation in place."""
    real = outputs.dtype.type
    n_neurons = layer[N_NEURONS]
    activation = layer[ACTIVATION]

    # A relu is applied in the same pass as the biases.
    floor = real(0) if activation == RELU else real(-math.inf)
    for i in range(n_rows):
        row = outputs[i * n_neurons :]
        for j in range(n_neurons):
            value = row[j] + biases[j]
            row[j] = floor if value < floor else value

    if activation != IDENTITY and activation != RELU:
        # One loop serves the sigmoid σ(x) and tanh x = 2σ(2x) − 1.
        scale = real(2) if activation == TANH else real(1)
        shift = real(1) if activation == TANH else real(0)
        for j in range(n_rows * n_neurons):
            outputs[j] = scale / (real(1) + exp(-scale * outputs[j])) - shift


@compiled
def forward(layer: Int64s, weights: Reals, inputs: Reals, n_rows: int, outputs: Reals) -> None:
    """Do the work of `forward_layer`, for callers in compiled code."""
    n_neurons = layer[N_NEURONS]
    if n_neurons == 0:
        return
    _product(outputs, inputs, weights[layer[MATRIX_START] :], n_rows, layer[N_INPUTS], n_neurons, False, False, False)
    activate(layer, weights[layer[BIAS_START] :], n_rows, outputs)


@inlined
def differentiate(layer: Int64s, n_rows: int, outputs: Reals, deltas: Reals, gradient: Reals, adds: bool) -> None:
    """Take a layer's deltas back through its activation, in place, and find the gradient of its biases."""
    real = outputs.dtype.type
    n_neurons = layer[N_NEURONS]
    activation = layer[ACTIVATION]

    # Multiply the deltas by the activation's derivative, which its outputs y give.
    if activation == RELU:
        for j in range(n_rows * n_neurons):
            delta = deltas[j]
            deltas[j] = delta if outputs[j] > real(0) else real(0)
    elif activation != IDENTITY:
        # That is (1 − y)(1 + y) for tanh, and (1 − y)y for the sigmoid.
        shift = real(1) if activation == TANH else real(0)
        for j in range(n_rows * n_neurons):
            deltas[j] *= (real(1) - outputs[j]) * (shift + outputs[j])

    bias_gradient = gradient[layer[BIAS_START] : layer[BIAS_START] + n_neurons]
    if not adds:
        bias_gradient[:] = 0
    for i in range(n_rows):
        row = deltas[i * n_neurons :]
        for j in range(n_neurons):
            bias_gradient[j] += row[j]


@compiled
def backward(
    layer: Int64s,
    weights: Reals,
    inputs: Reals,
    n_rows: int,
    outputs: Reals,
    deltas: Reals,
    gradient: Reals,
    adds: bool,
    input_deltas: Reals,
) -> None:
    """Do the work of `backward_layer`, for callers in compiled code."""
    n_inputs = layer[N_INPUTS]
    n_neurons = layer[N_NEURONS]
    if n_neurons == 0:
        input_deltas[: n_rows * n_inputs] = 0
        return
    differentiate(layer, n_rows, outputs, deltas, gradient, adds)

    # The matrix's gradient is inputsᵀ · deltas, and the inputs' deltas are deltas · matrixᵀ.
    _product(gradient[layer[MATRIX_START] :], inputs, deltas, n_inputs, n_rows, n_neurons, True, False, adds)
    if len(input_deltas):
        matrix = weights[layer[MATRIX_START] :]
        _product(input_deltas, deltas, matrix, n_rows, n_neurons, n_inputs, False, True, False)


def forward_units(layer: Int64s, itemsize: int, n_rows: int) -> tuple[int, ...]:
    """Return the `LAYER_UNITS` of a call to `forward_layer`."""
    n_inputs, n_neurons, _, _, activation = layer.tolist()
    return layer_units(n_inputs, n_neurons, n_rows, itemsize, 1, value_cost(activation, itemsize))


def backward_units(layer: Int64s, itemsize: int, n_rows: int, input_deltas: Reals) -> tuple[int, ...]:
    """Return the `LAYER_UNITS` of a call to `backward_layer`. No derivative needs an exponential."""
    n_inputs, n_neurons, *_ = layer.tolist()
    n_products = 2 if len(input_deltas) else 1
    return layer_units(n_inputs, n_neurons, n_rows, itemsize, n_products, value_cost(IDENTITY, itemsize))


@kernel(*LAYER_UNITS, workload=WORKLOAD, gpu=GPU)
def forward_layer(
    layer: Int64s, weights: Reals, inputs: Reals, n_rows: int, outputs: Reals
) -> tuple[None, tuple[int, ...]]:
    """Set `outputs`, n_rows × neurons, to activation(inputs · matrix + biases). It counts `LAYER_UNITS`."""
    forward(layer, weights, inputs, n_rows, outputs)
    return None, forward_units(layer, weights.itemsize, n_rows)


@kernel(*LAYER_UNITS, workload=WORKLOAD, gpu=GPU)
def backward_layer(
    layer: Int64s,
    weights: Reals,
    inputs: Reals,
    n_rows: int,
    outputs: Reals,
    deltas: Reals,
    gradient: Reals,
    adds: bool,
    input_deltas: Reals,
) -> tuple[None, tuple[int, ...]]:
    """Backpropagate through a layer. It counts `LAYER_UNITS`.

    Parameters
    ----------
    layer, weights, inputs, n_rows, outputs
        The arguments of the `forward_layer` that came before.
    deltas
        The deltas of the outputs, n_rows × neurons. They are overwritten.
    gradient, adds
        An array like the weights. The layer's entries are set to their sums over the rows, or with `adds`, added to.
    input_deltas
        Gets the deltas of the inputs, n_rows × inputs, unless it is empty.
    """
    backward(layer, weights, inputs, n_rows, outputs, deltas, gradient, adds, input_deltas)
    return None, backward_units(layer, weights.itemsize, n_rows, input_deltas)


@compiled
def _move_columns(whole: Reals, parts: Reals, n_rows: int, neurons: Int64s, bounds: Int64s, joins: bool) -> None:
    width = len(neurons)
    for rank in range(len(bounds) - 1):
        columns = neurons[bounds[rank] : bounds[rank + 1]]
        for i in range(n_rows):
            whole_row = whole[i * width :]
            part_row = parts[n_rows * bounds[rank] + i * len(columns) :]
            if joins:
                for j in range(len(columns)):
                    whole_row[unsigned(columns[j])] = part_row[j]
            else:
                for j in range(len(columns)):
                    part_row[j] = whole_row[unsigned(columns[j])]


@kernel("values", workload=WORKLOAD, gpu=GPU)
def move_columns(
    whole: Reals, parts: Reals, n_rows: int, neurons: Int64s, bounds: Int64s, joins: bool
) -> tuple[None, tuple[int]]:
    """Split the matrix `whole`, n_rows × neurons, by its columns into `parts`, or with `joins`, do the reverse.

    `parts` holds one matrix for each rank, in the ranks' order. That of rank r has the columns
    `neurons[bounds[r] : bounds[r + 1]]`. It counts the values that are moved.
    """
    _move_columns(whole, parts, n_rows, neurons, bounds, joins)
    return None, (n_rows * len(neurons),)
