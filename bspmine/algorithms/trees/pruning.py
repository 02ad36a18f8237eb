"""Prune a grown tree: by minimum description length (MDL), by cost and complexity, or at given nodes."""

import numpy as np

from bspmine.algorithms.trees.impurity import ROUNDING_MARGIN, node_weights, root_drops, weight_of_classes
from bspmine.algorithms.trees.kernels.arrays import CLASS_0, N_ROWS
from bspmine.algorithms.trees.kernels.scores import log, logs_into
from bspmine.algorithms.trees.tree import Tree
from bspmine.backend.arrays import Array, Flags, Floats, FloatTable, Int32s, Int64s
from bspmine.backend.jit import compiled

_TINY = 1e-300
"""The logarithm of anything smaller is taken to be that of this number."""


def prune_by_mdl(tree: Tree, n_categories: Int64s) -> Tree:
    """Return the tree without the subtrees that take no less to describe than their rows do as one leaf.

    `n_categories` counts each attribute's categories.

    Costs are in nats. Every node costs one bit, to say whether it is a leaf. A leaf of n rows then costs n times its
    entropy, and half of log n for each class that it has beyond the first. A test names its attribute, and either one
    of n - 1 thresholds or a subset of the categories. The logarithm is that of the scores, so all machines prune alike.
    """
    rows = tree.sums[:, N_ROWS]
    entropies, n_classes = np.empty((2, len(rows)))
    _fill_entropies(tree.sums, entropies, n_classes)
    bit = float(_log(np.array(2.0)))
    leaf_costs = bit + rows * entropies + n_classes * _log(rows) / 2
    leaf_costs -= _log(rows) / 2

    attribute_cost = _log(np.array(float(len(n_categories))))
    subset_costs = bit * np.minimum(np.take(n_categories, tree.attribute), rows)
    test_costs = bit + attribute_cost + np.where(np.isnan(tree.threshold), subset_costs, _log(rows - 1))
    return _cheapest_subtree(tree, leaf_costs, test_costs)


def prune_by_cost_complexity(tree: Tree, criterion: int, alpha: float) -> Tree:
    """Return the smallest subtree that minimises the mean impurity plus `alpha` for each leaf, as CART does."""
    inner = np.flatnonzero(tree.attribute >= 0)
    roots = root_drops(tree.sums, tree.left[inner], criterion, node_weights(tree.sums[:1], criterion))

    # Costs are in units of alpha, and relative to that of leaving the node a leaf.
    test_costs = np.zeros(len(tree.left))
    with np.errstate(over="ignore"):
        test_costs[inner] = ROUNDING_MARGIN - (roots / np.sqrt(alpha)) ** 2
    return _cheapest_subtree(tree, np.zeros(len(tree.left)), test_costs)


def cut_below(tree: Tree, is_leaf: Flags) -> Tree:
    """Return the tree in which the nodes with this flag are leaves."""
    return _cheapest_subtree(tree, np.zeros(len(is_leaf)), np.where(is_leaf, np.inf, -1.0))


def _cheapest_subtree(tree: Tree, leaf_costs: Floats, test_costs: Floats) -> Tree:
    """Return the subtree whose leaves and tests cost least in all. This overwrites `leaf_costs`."""
    attribute = tree.attribute.copy()
    is_kept = np.zeros(len(attribute), bool)
    _cut_subtrees(attribute, tree.left, leaf_costs, test_costs, is_kept)
    return _keep_nodes(tree, attribute, is_kept)


def _keep_nodes(tree: Tree, attribute: Int32s, is_kept: Flags) -> Tree:
    """Return the tree of the nodes that are kept, in which those with an `attribute` of -1 are leaves."""
    is_inner = attribute >= 0
    new_index = np.cumsum(is_kept, dtype=np.int32) - 1
    n_listed = np.diff(tree.first)
    return Tree(
        attribute=attribute[is_kept],
        threshold=np.where(is_inner, tree.threshold, 0.0)[is_kept],
        missing_left=(tree.missing_left & is_inner)[is_kept],
        left=np.where(is_inner, new_index[tree.left], 0)[is_kept],
        first=np.append(0, np.cumsum(np.where(is_inner, n_listed, 0)[is_kept])),
        listed=tree.listed[np.repeat(is_kept & is_inner, n_listed)],
        sums=tree.sums[is_kept],
    )


def _log(values: Array) -> Array:
    out = np.empty(values.shape)
    logs_into(np.maximum(values, _TINY).astype(np.float64).ravel(), out.reshape(-1))
    return out


@compiled
def _fill_entropies(sums: FloatTable, entropies: Floats, n_classes: Floats) -> None:
    """Set each node's entropy, and the number of classes that it has."""
    for node in range(len(sums)):
        weight = weight_of_classes(sums[node])
        entropies[node] = 0.0
        n_classes[node] = 0.0
        for column in range(CLASS_0, sums.shape[1]):
            if sums[node, column] > 0:
                proportion = sums[node, column] / weight
                entropies[node] -= proportion * log(max(proportion, _TINY))
                n_classes[node] += 1


@compiled
def _cut_subtrees(attribute: Int32s, left: Int32s, costs: Floats, test_costs: Floats, is_kept: Flags) -> None:
    """Make leaves from the bottom up, and flag the nodes that are left. `costs` come in as those of being a leaf."""
    for node in range(len(left) - 1, -1, -1):
        if attribute[node] >= 0:
            subtree_cost = test_costs[node] + costs[left[node]] + costs[left[node] + 1]
            if subtree_cost < costs[node]:
                costs[node] = subtree_cost
            else:
                attribute[node] = -1
    is_kept[0] = True
    for node in range(len(left)):
        if is_kept[node] and attribute[node] >= 0:
            is_kept[left[node]] = True
            is_kept[left[node] + 1] = True
