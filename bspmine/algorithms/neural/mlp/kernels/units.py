"""The units in which the perceptron's kernels count their work.

Calibration finds the seconds that each unit takes. The kernels call `layer_units` with numbers, and the cost formulas
call it with symbols, so the two cannot disagree. A float64 counts as two *words*, and a float32 as one.
"""

from itertools import pairwise
from typing import NamedTuple

from bspmine.algorithms.neural.architectures.mlp import ACTIVATIONS, IDENTITY, SIGMOID, TANH, MLPArchitecture
from bspmine.algorithms.neural.settings import Amount

LAYER_UNITS = "products", "values", "inputs", "weights"
"""The units of one layer: multiply-adds, neurons' values, input values read, and weights read."""
PASS_UNITS = "products", "values", "inputs", "outputs", "weights", "layers", "stepped"
"""A whole pass also counts the outputs that are scored, the layers entered, and the optimiser's values updated."""
SPARSE_FORWARD_UNITS = "entries", "gathered", "values"
"""The units of a layer with sparse inputs: their entries, the weights that those select, and the neurons' values."""
SPARSE_BACKWARD_UNITS = *SPARSE_FORWARD_UNITS, "cleared"
"""Backwards, it also counts the words of the gradient that are set to 0."""
SPARSE_PASS_UNITS = "products", "values", "outputs", "weights", "layers", "stepped", "entries", "gathered", "cleared"
"""In a whole pass over sparse rows, "products" and "weights" leave out the first layer."""

_LOSS_OUTPUTS = 4
"""Apart from its outputs, a row's loss costs as much as so many more outputs would."""
_EXPONENTIAL_VALUES = {4: 2, 8: 12}
"""For each size of float in bytes, the plain values that cost as much as one exponential."""
_PASSES_WITH_GRADIENT = 3
"""A layer is gone through forwards, for the gradient of its weights, and for the deltas of its inputs."""


def value_cost(activation: int, itemsize: int) -> int:
    """Return the plain float32 values that one neuron's value counts as, given its activation's index."""
    words = itemsize // 4
    if activation in (TANH, SIGMOID):
        return words + _EXPONENTIAL_VALUES[itemsize]
    return words


def layer_units(
    n_inputs: Amount, n_neurons: Amount, n_rows: Amount, itemsize: int, n_products: int, cost_of_value: int
) -> tuple[Amount, ...]:
    """Return the `LAYER_UNITS` of taking rows through a layer with so many matrix products."""
    input_words = itemsize // 4 * n_products * n_inputs
    multiply_adds = n_rows * input_words * n_neurons
    values = n_rows * n_neurons * cost_of_value
    return multiply_adds, values, n_rows * input_words, input_words * n_neurons


def sparse_forward_units(
    n_neurons: Amount, n_rows: Amount, n_entries: Amount, itemsize: int, activation: int
) -> tuple[Amount, ...]:
    """Return the `SPARSE_FORWARD_UNITS` of rows that have so many entries in all."""
    return n_entries, itemsize // 4 * n_entries * n_neurons, n_rows * n_neurons * value_cost(activation, itemsize)


def sparse_backward_units(
    n_cleared_inputs: Amount, n_neurons: Amount, n_rows: Amount, n_entries: Amount, itemsize: int
) -> tuple[Amount, ...]:
    """Return the `SPARSE_BACKWARD_UNITS` of such rows, if the gradient is first cleared for so many inputs."""
    cleared = itemsize // 4 * n_cleared_inputs * n_neurons
    return *sparse_forward_units(n_neurons, n_rows, n_entries, itemsize, IDENTITY), cleared


class MLPRowWork(NamedTuple):
    """The work of taking one row through a whole perceptron, apart from the products of sparse inputs."""

    forward_products: int
    backward_products: int
    hidden_values: int
    inputs: int
    outputs: int
    n_layers: int

    @classmethod
    def of(cls, architecture: MLPArchitecture, itemsize: int) -> "MLPRowWork":
        words = itemsize // 4
        widths = architecture.dense_widths
        matrix_sizes = [n_inputs * n_neurons for n_inputs, n_neurons in pairwise(widths)]
        return cls(
            forward_products=words * sum(matrix_sizes),
            # Backwards, each layer has two products. The first has only one, since the inputs need no deltas.
            backward_products=words * (2 * sum(matrix_sizes) - matrix_sizes[0]),
            hidden_values=value_cost(ACTIVATIONS.index(architecture.activation), itemsize) * sum(widths[1:-1]),
            inputs=words * widths[0],
            outputs=_LOSS_OUTPUTS + widths[-1],
            n_layers=len(matrix_sizes),
        )

    def pass_units(self, n_rows: int, n_tiles: int, with_gradient: bool, stepped: int = 0) -> tuple[int, ...]:
        """Return the `PASS_UNITS` of so many rows. They pass in `n_tiles` groups, each of which reads all weights."""
        products = self.forward_products
        n_passes = 1
        if with_gradient:
            products += self.backward_products
            n_passes = _PASSES_WITH_GRADIENT
        return (
            n_rows * products,
            n_rows * (n_passes * self.hidden_values),
            n_rows * self.inputs,
            n_rows * self.outputs,
            n_tiles * products,
            n_tiles * n_passes * self.n_layers,
            stepped,
        )
