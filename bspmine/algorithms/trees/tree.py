"""One grown tree, as arrays with an element for each node."""

from typing import NamedTuple

import numpy as np

from bspmine.algorithms.trees.kernels.arrays import N_ROWS
from bspmine.algorithms.trees.kernels.descent import descend
from bspmine.backend.arrays import Flags, Floats, FloatTable, Int32s, Int64s
from bspmine.backend.jit import compiled

NODE_WORDS = 5
"""A node has so many numbers besides its sums."""


class Tree(NamedTuple):
    """Node 0 is the root, and children come after their parents, level by level. A model file has the same arrays.

    Attributes
    ----------
    attribute
        The attribute that a node tests, or -1 at a leaf.
    threshold
        A row goes left if its value is below this. It is NaN if the node tests a category.
    missing_left
        Whether a row whose value is missing goes left.
    left
        A node's left child. The right child is the next node.
    first, listed
        A row goes left if its category's code is among `listed[first[node]:first[node + 1]]`.
    sums : (nodes, width)
        The count of a node's training rows, and then each class's weight. For regression they are the count, the
        weight, and the mean target less the model's offset.
    """

    attribute: Int32s
    threshold: Floats
    missing_left: Flags
    left: Int32s
    first: Int64s
    listed: Int32s
    sums: FloatTable

    @property
    def rows(self) -> Int64s:
        """The number of training rows in each node."""
        return self.sums[:, N_ROWS].astype(np.int64)

    def left_categories(self, node: int) -> list[int]:
        """Return the codes of the categories that go left at a node."""
        return self.listed[self.first[node] : self.first[node + 1]].tolist()

    def leaves(self, values: FloatTable, skipped: Int32s | None = None) -> Int32s:
        """Return each row's leaf, or -1 where `skipped` is not 0. `values` has the shape (attributes, rows)."""
        leaves = np.zeros(values.shape[1], np.int32) if skipped is None else skipped.copy()
        splits = (self.attribute, self.threshold, self.missing_left, self.left, self.first, self.listed)
        descend(values, splits, leaves)
        return leaves

    def depths(self) -> Int32s:
        """Return the number of splits above each node."""
        depths = np.zeros(len(self.left), np.int32)
        _fill_depths(self.attribute, self.left, depths)
        return depths

    def packed(self, sum_type: type = np.float64) -> Int64s:
        """Return the tree as one array to send or to save, which has the bits of the sums in a 64-bit `sum_type`."""
        lengths = [len(self.left), len(self.listed)]
        by_node = (self.attribute, self.threshold.view(np.int64), self.missing_left, self.left, self.first[1:])
        sums = self.sums.astype(sum_type, copy=False).view(np.int64).ravel()
        return np.concatenate([lengths, *by_node, self.listed, sums], dtype=np.int64)

    @classmethod
    def unpacked(cls, words: Int64s, width: int, sum_type: type = np.float64) -> tuple["Tree", Int64s]:
        """Return the packed tree that `words` begin with, and the words that follow it. A node has `width` sums."""
        n_nodes, n_listed = words[:2].tolist()
        lengths = [n_nodes] * NODE_WORDS + [n_listed, n_nodes * width]
        attribute, threshold, missing_left, left, first, listed, sums, rest = np.split(words[2:], np.cumsum(lengths))
        tree = cls(
            attribute.astype(np.int32),
            threshold.view(np.float64).copy(),
            missing_left.astype(bool),
            left.astype(np.int32),
            np.append(0, first),
            listed.astype(np.int32),
            sums.view(sum_type).astype(np.float64).reshape(n_nodes, width),
        )
        return tree, rest


def with_tested_attributes(trees: list[Tree]) -> tuple[list[Tree], list[int]]:
    """Return trees that number only the attributes that any of these tests, and the old number of each of those."""
    tested = np.unique(np.concatenate([tree.attribute[tree.attribute >= 0] for tree in trees]))
    renumbered = []
    for tree in trees:
        attribute = np.where(tree.attribute >= 0, tested.searchsorted(tree.attribute), -1)
        renumbered.append(tree._replace(attribute=attribute.astype(np.int32)))
    return renumbered, tested.tolist()


@compiled
def _fill_depths(attribute: Int32s, left: Int32s, depths: Int32s) -> None:
    for node in range(len(left)):
        if attribute[node] >= 0:
            depths[left[node]] = depths[node] + 1
            depths[left[node] + 1] = depths[node] + 1
