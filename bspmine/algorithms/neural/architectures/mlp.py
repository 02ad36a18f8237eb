"""A multilayer perceptron's layers, and where their weights lie in the one flat array.

The array holds all layers' matrices, and then all layers' biases. A matrix has a row for each of the layer's inputs
and a column for each of its neurons. A rank that has only some neurons lays their weights out in the same way.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import pairwise
from typing import Any, Self

import numpy as np

from bspmine.algorithms.neural.architectures.base import Architecture
from bspmine.backend.arrays import Array, Int64Table

ACTIVATIONS = "identity", "relu", "tanh", "sigmoid"
IDENTITY, RELU, TANH, SIGMOID = range(4)
"""The kernels know an activation function by its index in `ACTIVATIONS`."""

N_INPUTS, N_NEURONS, MATRIX_START, BIAS_START, ACTIVATION = range(5)
"""The columns of `MLPArchitecture.layer_table`."""


@dataclass(frozen=True)
class MLPArchitecture(Architecture):
    """A perceptron whose `widths` run from the inputs to the outputs. Only the hidden layers have the `activation`.

    >>> architecture = MLPArchitecture((4, 5, 3), "relu")
    >>> str(architecture), architecture.n_weights
    ('a 4-5-3 perceptron (relu)', 43)
    """

    ALGORITHM = "mlp"

    widths: tuple[int, ...]
    activation: str
    has_sparse_inputs: bool = field(default=False, compare=False)

    @property
    def dense_widths(self) -> tuple[int, ...]:
        """The values that training holds for a row at each level. Sparse inputs stay in their block, and count as 0."""
        return (0, *self.widths[1:]) if self.has_sparse_inputs else self.widths

    @property
    def matrix_sizes(self) -> list[int]:
        """The entries of each layer's matrix."""
        return [n_inputs * n_neurons for n_inputs, n_neurons in pairwise(self.widths)]

    @property
    def n_weights(self) -> int:
        return sum(self.matrix_sizes) + sum(self.widths[1:])

    @property
    def max_width(self) -> int:
        return max(self.widths)

    def layer_table(self, local_widths: Sequence[int] | None = None) -> Int64Table:
        """Return the layers as the kernels take them: a row for each, with the columns `N_INPUTS` to `ACTIVATION`.

        `local_widths` are the neurons that a rank has of each layer. By default it has them all.

        >>> MLPArchitecture((4, 5, 3), "relu").layer_table().tolist()
        [[4, 5, 0, 35, 1], [5, 3, 20, 40, 0]]
        """
        n_inputs = np.array(self.widths[:-1])
        n_neurons = np.array(self.widths[1:] if local_widths is None else local_widths)
        matrix_sizes = n_inputs * n_neurons
        matrix_starts = np.cumsum(matrix_sizes) - matrix_sizes
        bias_starts = matrix_sizes.sum() + np.cumsum(n_neurons) - n_neurons
        activations = np.full(len(n_neurons), ACTIVATIONS.index(self.activation))
        activations[-1] = IDENTITY
        return np.column_stack([n_inputs, n_neurons, matrix_starts, bias_starts, activations]).astype(np.int64)

    def weight_ids(self, neurons_by_layer: Sequence[Array]) -> Array:
        """Return the indices, in the whole network, of the weights of these neurons: matrices first, then biases."""
        matrix_ids = []
        bias_ids = []
        for layer, neurons in zip(self.layer_table(), neurons_by_layer, strict=True):
            if len(neurons):
                row_starts = layer[MATRIX_START] + layer[N_NEURONS] * np.arange(layer[N_INPUTS])
                matrix_ids.append((row_starts[:, None] + neurons).ravel())
            bias_ids.append(layer[BIAS_START] + neurons)
        return np.concatenate([*matrix_ids, *bias_ids])

    def layers(self, weights: Array) -> list[tuple[Array, Array]]:
        """Return each layer's matrix and biases, as views of the weights."""
        layers = []
        for n_inputs, n_neurons, matrix_start, bias_start, _ in self.layer_table().tolist():
            matrix = weights[matrix_start : matrix_start + n_inputs * n_neurons].reshape(n_inputs, n_neurons)
            layers.append((matrix, weights[bias_start : bias_start + n_neurons]))
        return layers

    def outputs(self, weights: Array, inputs: Array) -> Array:
        first_matrix, _ = self.layers(weights)[0]
        return self.outputs_of_products(weights, inputs @ first_matrix)

    def outputs_of_products(self, weights: Array, products: Array) -> Array:
        """Return the `outputs`, given the inputs times the first layer's matrix. Those `products` are overwritten."""
        (_, first_biases), *later_layers = self.layers(weights)
        values = products
        values += first_biases
        for matrix, biases in later_layers:
            if self.activation == "relu":
                np.maximum(values, 0, out=values)
            elif self.activation == "tanh":
                values = np.tanh(values)
            elif self.activation == "sigmoid":
                values = 0.5 + 0.5 * np.tanh(0.5 * values)  # Unlike an exponential, this cannot overflow.
            values = values @ matrix
            values += biases
        return values

    def stored(self) -> dict[str, Any]:
        return {"hidden": list(self.widths[1:-1]), "activation": self.activation}

    @classmethod
    def restored(cls, stored: dict[str, Any], n_inputs: int, n_outputs: int) -> Self:
        has_valid_widths = all(type(width) is int and width > 0 for width in stored["hidden"])
        if not has_valid_widths or stored["activation"] not in ACTIVATIONS:
            raise ValueError
        return cls((n_inputs, *stored["hidden"], n_outputs), stored["activation"])

    def __str__(self) -> str:
        name = f"a {'-'.join(map(str, self.widths))} perceptron"
        has_hidden_layers = len(self.widths) > 2
        return f"{name} ({self.activation})" if has_hidden_layers else name
