"""What a model needs to know about any kind of network."""

from abc import ABC, abstractmethod
from typing import Any, ClassVar, Self

from bspmine.backend.arrays import Array


class Architecture(ABC):
    """The sizes of a network, which give a meaning to its weights. The weights are always one flat array.

    `str` of an architecture describes it for messages, as in "a 64-100-10 perceptron (relu)".
    """

    ALGORITHM: ClassVar[str]
    """The name of the algorithm that trains such a network, as model.json stores it."""
    has_sparse_inputs: bool = False
    """Whether training takes its rows as they are in a sparse table. It is no part of a stored model."""

    @property
    @abstractmethod
    def n_weights(self) -> int:
        """The length of the array of weights, biases included."""

    @property
    @abstractmethod
    def max_width(self) -> int:
        """The most values that any layer has for one row. The inputs count as a layer."""

    @abstractmethod
    def outputs(self, weights: Array, inputs: Array) -> Array:
        """Return the outputs, of shape (rows, outputs), for float64 `inputs` of shape (rows, features).

        They are the classes' scores before the softmax, or for regression the one standardised value.
        """

    @abstractmethod
    def stored(self) -> dict[str, Any]:
        """Return the entry "architecture" of model.json. The numbers of inputs and outputs are not part of it."""

    @classmethod
    @abstractmethod
    def restored(cls, stored: dict[str, Any], n_inputs: int, n_outputs: int) -> Self:
        """Return the architecture that `stored` gave. Raise ValueError, KeyError or TypeError if that is damaged."""
