"""One tree as arrays."""

from typing import NamedTuple

import numpy as np

from bspmine.algorithms.trees.kernels.arrays import ENTROPY, GINI
from bspmine.algorithms.trees.kernels.rows import descend
from bspmine.algorithms.trees.kernels.scores import logs_into
from bspmine.device.arrays import Array, Flags, Floats, FloatTable, Int32s, Int64s, Int64Table
from bspmine.device.jit import compiled


class Tree(NamedTuple):
    """Children come after their parents, level by level. A leaf's `attribute` is -1.

    A row goes to node `left` if its value is below the `threshold`, and else to the next one. Where the threshold
    is NaN, it goes left if its category is among `listed[first[node]:first[node + 1]]`. `sums` are of each node's
    training rows: their count, and each class's weight, or their weight and their weighted target.
    """

    attribute: Int32s
    threshold: Floats
    missing_left: Flags
    left: Int32s
    first: Int64s
    listed: Int32s
    sums: Int64Table

    def leaves(self, values: FloatTable, skipped: Int32s | None = None) -> Int32s:
        """For each column of `values`; -1 where `skipped` is not 0."""
        leaves = np.zeros(values.shape[1], np.int32) if skipped is None else skipped.copy()
        descend(values, self, leaves)
        return leaves

    def depths(self) -> Int32s:
        depths = np.zeros(len(self.left), np.int32)
        _depths(self.attribute, self.left, depths)
        return depths

    def packed(self) -> Int64s:
        """As one array, to send."""
        columns = self.attribute, self.threshold.view(np.int64), self.missing_left, self.left, self.first[1:]
        return np.concatenate(
            [[len(self.left), len(self.listed)], *columns, self.listed, self.sums.ravel()], dtype=np.int64
        )

    @classmethod
    def unpacked(cls, words: Int64s, width: int) -> tuple["Tree", Int64s]:
        """The first tree, and the words that follow it."""
        nodes, listed = words[:2].tolist()
        *parts, rest = np.split(words[2:], np.cumsum([*[nodes] * 5, listed, nodes * width]))
        small = (parts[index].astype(kind) for index, kind in ((0, np.int32), (2, bool), (3, np.int32), (5, np.int32)))
        attribute, missing_left, left, codes = small
        threshold, first, sums = (
            parts[1].view(np.float64).copy(),
            np.append(0, parts[4]),
            parts[6].reshape(nodes, width),
        )
        return cls(attribute, threshold, missing_left, left, first, codes, sums.copy()), rest


@compiled
def _depths(attribute: Int32s, left: Int32s, depths: Int32s) -> None:
    for node in range(len(left)):
        if attribute[node] >= 0:
            depths[left[node]] = depths[left[node] + 1] = depths[node] + 1


def _log(values: Array) -> Array:
    out = np.empty(values.shape)
    logs_into(np.maximum(values, 1e-300).astype(np.float64).ravel(), out.reshape(-1))
    return out


def impurity_drops(tree: Tree, criterion: int) -> Floats:
    """By how much each split lowers the weighted impurity; 0 at a leaf."""
    sums = tree.sums[:, 1:].astype(np.float64)
    if criterion == GINI:
        purity = (sums**2).sum(axis=1) / sums.sum(axis=1)
    elif criterion == ENTROPY:
        purity = (sums * _log(sums / sums.sum(axis=1, keepdims=True))).sum(axis=1)
    else:
        purity = sums[:, 1] ** 2 / sums[:, 0]
    inner, drops = np.flatnonzero(tree.attribute >= 0), np.zeros(len(sums))
    drops[inner] = np.maximum(purity[tree.left[inner]] + purity[tree.left[inner] + 1] - purity[inner], 0)
    return drops


@compiled
def _prune(attribute: Int32s, left: Int32s, costs: Floats, tests: Floats, kept: Flags) -> None:
    """`costs` come in as those of being a leaf."""
    for node in range(len(left) - 1, -1, -1):
        if attribute[node] >= 0:
            below = tests[node] + costs[left[node]] + costs[left[node] + 1]
            attribute[node], costs[node] = attribute[node] if below < costs[node] else -1, min(below, costs[node])
    kept[0] = True
    for node in range(len(left)):
        if kept[node] and attribute[node] >= 0:
            kept[left[node]] = kept[left[node] + 1] = True


def pruned(tree: Tree, kinds: Int64s) -> Tree:
    """Cut each subtree that takes no fewer nats to describe than its rows do as one leaf.

    A leaf of n rows costs n times its entropy, and half of log n for each further class that it has. A test names
    its attribute, and one of n - 1 thresholds or a subset of the attribute's `kinds` of category. A node costs a bit.
    """
    rows, weights = tree.sums[:, 0].astype(np.float64), tree.sums[:, 1:].astype(np.float64)
    shares, bit = weights / weights.sum(axis=1, keepdims=True), float(_log(np.array(2.0)))
    costs = (
        bit
        - rows * np.cumsum(shares * _log(shares), axis=1)[:, -1]
        + np.count_nonzero(weights, axis=1) * _log(rows) / 2
    )
    costs -= _log(rows) / 2
    choices = np.where(np.isnan(tree.threshold), bit * np.minimum(np.take(kinds, tree.attribute), rows), _log(rows - 1))
    attribute, kept = tree.attribute.copy(), np.zeros(len(rows), bool)
    _prune(attribute, tree.left, costs, bit + _log(np.array(float(len(kinds)))) + choices, kept)
    is_inner, sizes = attribute >= 0, np.diff(tree.first)
    return Tree(
        attribute[kept],
        np.where(is_inner, tree.threshold, 0.0)[kept],
        (tree.missing_left & is_inner)[kept],
        np.where(is_inner, np.cumsum(kept, dtype=np.int32)[tree.left] - 1, 0)[kept],
        np.append(0, np.cumsum((sizes * is_inner)[kept])),
        tree.listed[np.repeat(kept & is_inner, sizes)],
        tree.sums[kept],
    )
