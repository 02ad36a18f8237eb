"""Finished trees, as flat arrays with an element for each node."""

from collections.abc import Iterator
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from bspmine.algorithms.boosting.kernels.prediction import TreeArrays, add_boosted_trees
from bspmine.backend.arrays import Flags, Floats, FloatTable, Int32s, Int64s, writable
from bspmine.data.tables.table import Table

_MOST_SCORES = 2**19
"""So many scores are computed at a time, however many outputs there are."""


class BoostedTrees(NamedTuple):
    """Some trees, one after another. With k outputs, tree t adds to the output t mod k.

    A tree's first node is its root, and its split i made its nodes 2i + 1 and 2i + 2.

    Attributes
    ----------
    n_nodes
        The nodes of each tree.
    attribute
        The table's column that a node tests, or -1 at a leaf.
    threshold
        A row goes left if its value is below this. It is NaN at a leaf, and if the node tests a category.
    missing_left
        Whether a row whose value is missing goes left. A missing category never does.
    left
        The number of a node's left child within its tree. The right child is the next node.
    n_listed, listed
        How many categories go left at each node, and their codes, node by node.
    value
        What a leaf adds to the score, with the learning rate in it. An inner node has its rows' mean.
    rows, hessian
        The rows that a node was grown from, and the sum of their weighted hessians.
    gain
        The gain of a node's split, or 0 at a leaf.
    """

    n_nodes: Int64s
    attribute: Int32s
    threshold: Floats
    missing_left: Flags
    left: Int32s
    n_listed: Int32s
    listed: Int32s
    value: Floats
    rows: Int64s
    hessian: Floats
    gain: Floats

    def first_trees(self, n_trees: int) -> "BoostedTrees":
        """Return the first so many trees."""
        n_nodes = self.n_nodes[:n_trees]
        by_node = self._sliced(slice(n_nodes.sum()))
        return by_node._replace(n_nodes=n_nodes, listed=self.listed[: by_node.n_listed.sum()])

    def each_tree(self) -> Iterator["BoostedTrees"]:
        """Yield each tree by itself, as views of these arrays."""
        first = self.first
        for start, stop in pairwise(self.roots.tolist()):
            by_node = self._sliced(slice(start, stop))
            yield by_node._replace(n_nodes=np.array([stop - start]), listed=self.listed[first[start] : first[stop]])

    def _sliced(self, nodes: slice) -> "BoostedTrees":
        """Return the same slice of all arrays, which is right only for those that have an element for each node."""
        arrays: list[Any] = [values[nodes] for values in self]
        return BoostedTrees(*arrays)

    @property
    def roots(self) -> Int64s:
        """The place of each tree's root in the arrays, and then their length."""
        return np.append(0, np.cumsum(self.n_nodes))

    @property
    def first(self) -> Int64s:
        """The place of each node's categories in `listed`, and then its length."""
        return np.append(0, np.cumsum(self.n_listed, dtype=np.int64))


class TreeScorer:
    """It gives the scores of a table's rows under some trees. It reads only the columns that those test."""

    def __init__(self, trees: BoostedTrees, initial: Floats) -> None:
        self._initial = initial
        is_inner = trees.attribute >= 0
        tested = np.unique(trees.attribute[is_inner])
        self._columns = tested.tolist()
        attribute = np.where(is_inner, tested.searchsorted(trees.attribute), -1).astype(np.int32)
        splits = attribute, writable(trees.threshold), writable(trees.missing_left), writable(trees.left)
        self._arrays: TreeArrays = (trees.roots, *splits, trees.first, writable(trees.listed), writable(trees.value))

    def scores(self, table: Table, start: int, stop: int) -> Iterator[tuple[int, FloatTable]]:
        """Yield each chunk of these rows: its first row, and its scores with the shape (outputs, rows)."""
        step = max(1, _MOST_SCORES // len(self._initial))
        for first, values in table.chunks(start, stop, self._columns):
            for row in range(0, values.shape[1], step):
                chunk = np.ascontiguousarray(values[:, row : row + step])
                scores = np.repeat(self._initial[:, None], chunk.shape[1], axis=1)
                add_boosted_trees(chunk, self._arrays, scores)
                yield first + row, scores
