"""The contents of a tree or a forest, and what its nodes predict. The exports and the file are made from this."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from bspmine.algorithms.trees.kernels.descent import add_node_values
from bspmine.algorithms.trees.tree import Tree
from bspmine.backend.arrays import FloatTable
from bspmine.data.tables.source import Schema

CHUNK_OUTPUTS = 2**18
"""A chunk of outputs has at most so many numbers, however many classes there are."""


@dataclass(repr=False, eq=False)
class FittedTrees:
    """Grown trees with the names of their columns and classes. `TreeModel` adds the methods that users call.

    Attributes
    ----------
    schema
        The columns of the training table.
    classes
        The classes' names, or None for regression.
    criterion
        What the splits minimise: GINI, ENTROPY or SQUARED_ERROR.
    trees, is_forest
        The trees, and whether they were grown as a forest, even one of a single tree.
    offset
        For regression, a node's value is this plus the mean in its sums.
    with_missing
        The attributes of numbers that had missing values in the training table, or None if that is not known.
    """

    schema: Schema
    classes: list[str] | None
    criterion: int
    trees: list[Tree]
    is_forest: bool = False
    offset: float = 0.0
    with_missing: list[int] | None = None

    def had_missing(self, attribute: int) -> bool:
        """Return whether an attribute of numbers may have had missing values in the training table."""
        return self.with_missing is None or attribute in self._with_missing_set

    @cached_property
    def _with_missing_set(self) -> frozenset[int]:
        return frozenset(self.with_missing or ())

    @property
    def n_nodes(self) -> int:
        """The number of nodes in all trees, with the leaves."""
        return sum(len(tree.left) for tree in self.trees)

    @cached_property
    def depth(self) -> int:
        """The most splits from a root to a leaf."""
        return max(int(tree.depths().max()) for tree in self.trees)

    @property
    def n_outputs(self) -> int:
        """The number of values that a node predicts: one for each class, or one for regression."""
        return len(self.classes) if self.classes else 1

    @property
    def _rows_per_chunk(self) -> int:
        return max(1, CHUNK_OUTPUTS // self.n_outputs)

    def node_values(self, tree: Tree, nodes: slice = slice(None)) -> FloatTable:
        """Return the classes' proportions or the value in some nodes, with the shape (nodes, n_outputs)."""
        indices = np.arange(*nodes.indices(len(tree.left)), dtype=np.int32)
        values = np.zeros((len(indices), self.n_outputs))
        add_node_values(tree.sums, indices, not self.classes, self.offset, 1.0, values, np.zeros(len(indices)))
        return values

    def leading_classes(self, tree: Tree) -> tuple[list[int], list[float]]:
        """Return each node's class and that class's proportion. The proportions of all are never held at once."""
        labels = []
        proportions = []
        for first in range(0, len(tree.left), self._rows_per_chunk):
            values = self.node_values(tree, slice(first, first + self._rows_per_chunk))
            labels += values.argmax(axis=1).tolist()
            proportions += values.max(axis=1).tolist()
        return labels, proportions
