"""The interface of a whole network on one rank, through which the strategies `exemplar` and `restarts` train any kind.

A `Network` has the sizes and the working memory, but no weights. Several sets of weights can thus share one.
"""

from abc import ABC, abstractmethod
from typing import Any, Generic, TypeVar

from bspmine.algorithms.neural.architectures.base import Architecture
from bspmine.algorithms.neural.kernels.optimiser import Optimiser
from bspmine.backend.arrays import Array, Int32s, Int32Table
from bspmine.preprocessing.batches import Block

BlockT = TypeVar("BlockT", bound=Block)


class Network(ABC, Generic[BlockT]):
    """Computes losses and gradients on the rank's device. Rows are given by their indices in a block of encoded rows.

    Attributes
    ----------
    architecture
        The network's sizes.
    n_decayed
        Weight decay applies to so many of the weights, which come first in their array.
    """

    architecture: Architecture
    n_decayed: int

    @abstractmethod
    def initial_weights(self, start_number: int) -> Array:
        """Return the weights that training begins with, on the host. Only `restarts` has other starts than 0."""

    @abstractmethod
    def loss_and_gradient(self, weights: Array, block: BlockT, rows: Int32s, gradient: Array, adds: bool) -> float:
        """Return the summed loss of one or more rows. Set `gradient` to their summed gradient, or with `adds`, add it.

        An empty `gradient` asks for the loss alone.
        """

    @abstractmethod
    def descend(self, optimiser: Optimiser, block: BlockT, batches: Int32Table) -> float:
        """Take a step for each row of `batches`, which lists the rows of a whole batch. Return the summed loss."""

    def loss(self, weights: Array, block: BlockT, rows: Int32s) -> float:
        """Return the summed loss of one or more rows."""
        return self.loss_and_gradient(weights, block, rows, weights[:0], False)


AnyNetwork = Network[Any]
"""A network that takes dense or sparse blocks, as its architecture says."""
