"""How much each split lowers the impurity. Importances, the best-first order and pruning are made from this."""

import math

import numpy as np

from bspmine.algorithms.trees.kernels.arrays import AMOUNT, CLASS_0, GINI, SQUARED_ERROR, WEIGHT
from bspmine.algorithms.trees.kernels.scores import log
from bspmine.algorithms.trees.tree import Tree
from bspmine.backend.arrays import Floats, FloatTable, Int32s, Int64s
from bspmine.backend.jit import compiled, inlined

ROUNDING_MARGIN = 1 + 1e-10
"""A drop within this factor of a user's bound counts as equal to it, as another program would round it otherwise."""
_MOST_GAIN = 1e38
"""A float32 holds this, and LightGBM keeps a gain in one."""


def impurity_drops(tree: Tree, criterion: int) -> Floats:
    """Return numbers in proportion to how much each node's split lowers the weighted impurity, with 0 at a leaf."""
    drops = np.zeros(len(tree.left))
    inner = np.flatnonzero(tree.attribute >= 0)
    if criterion == SQUARED_ERROR:
        drops[inner] = _squared_error_drops(tree, inner)
    else:
        drops[inner] = _class_drops(tree.sums, tree.left[inner], criterion)
    return drops


def split_gains(tree: Tree, criterion: int) -> Floats:
    """Return how much each node's split lowers the tree's mean impurity, with 0 at a leaf. It is capped at 1e38."""
    inner = np.flatnonzero(tree.attribute >= 0)
    roots = root_drops(tree.sums, tree.left[inner], criterion, node_weights(tree.sums[:1], criterion))
    gains = np.zeros(len(tree.left))
    gains[inner] = np.minimum(roots, math.sqrt(_MOST_GAIN)) ** 2
    return gains


def root_drops(sums: FloatTable, left: Int32s, criterion: int, tree_weights: Floats) -> Floats:
    """Return the square root of how much each of some splits lowers its tree's mean impurity. Entropy is in bits.

    A split's sides have the rows `left` and `left + 1` of `sums`. `tree_weights` has the weight of each split's tree,
    or one weight for all. The drops themselves could overflow for huge targets.
    """
    if criterion != SQUARED_ERROR:
        unit = 1.0 if criterion == GINI else math.log(2)
        return np.sqrt(_class_drops(sums, left, criterion) / tree_weights / unit)
    lighter = np.minimum(sums[left, WEIGHT], sums[left + 1, WEIGHT])
    heavier = np.maximum(sums[left, WEIGHT], sums[left + 1, WEIGHT])
    half_differences = np.abs(sums[left, AMOUNT] / 2 - sums[left + 1, AMOUNT] / 2)
    return half_differences * np.sqrt(heavier / (lighter + heavier) * (lighter / tree_weights)) * 2


def node_weights(sums: FloatTable, criterion: int) -> Floats:
    """Return the weight of each of some nodes."""
    if criterion == SQUARED_ERROR:
        return sums[:, WEIGHT].copy()
    return np.cumsum(sums[:, CLASS_0:], axis=1)[:, -1].copy()  # Unlike `sum`, `cumsum` adds in a fixed order.


def _class_drops(sums: FloatTable, left: Int32s, criterion: int) -> Floats:
    drops = np.empty(len(left))
    _fill_class_drops(left, sums, criterion, drops)
    return drops


def _squared_error_drops(tree: Tree, inner: Int64s) -> Floats:
    """Return w₁·w₂ / (w₁ + w₂) × (mean₁ - mean₂)² for the `inner` nodes' children, scaled so that the largest is 1."""
    left = tree.left[inner]
    weights = tree.sums[:, WEIGHT]
    means = tree.sums[:, AMOUNT]
    lighter = np.minimum(weights[left], weights[left + 1])
    heavier = np.maximum(weights[left], weights[left + 1])
    # The square roots of the drops are scaled before they are squared, which could overflow.
    differences = _scaled_to_one(np.abs(means[left] / 2 - means[left + 1] / 2))
    return _scaled_to_one(differences * np.sqrt(heavier / (lighter + heavier) * lighter)) ** 2


def _scaled_to_one(values: Floats) -> Floats:
    return values / (values.max(initial=0) or 1)


@inlined
def weight_of_classes(sums: Floats) -> float:
    """Return a node's weight from its sums, which are its rows and then each class's weight."""
    weight = 0.0
    for column in range(CLASS_0, len(sums)):
        weight += sums[column]
    return weight


@compiled
def _fill_class_drops(left: Int32s, sums: FloatTable, criterion: int, drops: Floats) -> None:
    """Find the drops from the classes' proportions. A difference of impurities would cancel where one row is heavy."""
    for split in range(len(left)):
        left_sums = sums[left[split]]
        right_sums = sums[left[split] + 1]
        left_weight = weight_of_classes(left_sums)
        right_weight = weight_of_classes(right_sums)
        weight = left_weight + right_weight
        drop = 0.0
        for column in range(CLASS_0, len(left_sums)):
            on_left = left_sums[column] / left_weight
            on_right = right_sums[column] / right_weight
            in_node = (left_sums[column] + right_sums[column]) / weight
            if criterion == GINI:
                drop += (on_left - on_right) ** 2
            elif in_node > 0:
                drop += left_sums[column] * log(on_left / in_node) if on_left > 0 else 0.0
                drop += right_sums[column] * log(on_right / in_node) if on_right > 0 else 0.0
        if criterion == GINI:
            drop *= max(left_weight, right_weight) / weight * min(left_weight, right_weight)
        drops[split] = max(drop, 0.0)
