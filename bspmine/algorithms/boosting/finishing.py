"""Turn a grown tree, which speaks of bins and whole numbers, into one of thresholds and values."""

import sys

import numpy as np

from bspmine.algorithms.boosting.binned_rows import BinnedRows
from bspmine.algorithms.boosting.bins import Bins
from bspmine.algorithms.boosting.ensemble import BoostedTrees
from bspmine.algorithms.boosting.growth import GrowingTree
from bspmine.algorithms.boosting.kernels.elementary import float_of
from bspmine.algorithms.boosting.kernels.layout import (
    ATTRIBUTE,
    COUNT,
    GAIN,
    GRADIENT_ONE,
    HESSIAN,
    HESSIAN_ONE,
    IS_SMOOTHED,
    LAST_LEFT_BIN,
    LEFT_BINS,
    MOST_CELLS,
    N_SUMS,
    SPLIT_WORDS,
    SUMS,
)
from bspmine.algorithms.boosting.kernels.search import CATEGORY_L2, L2, LEAST_HESSIAN
from bspmine.algorithms.boosting.losses import Loss
from bspmine.backend.arrays import Flags, Floats, FloatTable, Int32s, Int64s, Int64Table
from bspmine.backend.jit import compiled

_LARGEST = sys.float_info.max


class TreeFinisher:
    """It finishes the trees of one job. The `limits` are those of its search."""

    def __init__(self, bins: Bins, loss: Loss, limits: Floats, learning_rate: float, weight_scale: float) -> None:
        self._bins = bins
        self._loss = loss
        self._limits = limits
        self._learning_rate = learning_rate
        self._hessian_unit = weight_scale / HESSIAN_ONE

    def finish(self, tree: GrowingTree, rows: BinnedRows) -> BoostedTrees:
        """Give the leaves their values, add those to the rows' scores, and return the tree."""
        nodes = tree.nodes[tree.chosen]
        sums = nodes[:, SUMS : SUMS + N_SUMS]
        n_nodes = len(nodes)
        attribute, left, n_listed = np.empty((3, n_nodes), np.int32)
        threshold, gain, l2 = np.empty((3, n_nodes))
        missing_left = np.empty(n_nodes, bool)
        listed = np.empty(len(tree.inner) * MOST_CELLS, np.int32)
        splits = attribute, threshold, missing_left, left, n_listed
        n_all_listed = _describe_splits(nodes, tree.inner, self._bins.columns, self._bins.edges, *splits, listed)
        _fill_gains_and_penalties(nodes, tree.inner, self._gain_unit, self._limits, gain, l2)

        is_leaf = attribute < 0
        leaves = tree.chosen[is_leaf]
        value = self._loss.newton_steps(sums, l2, self._limits[LEAST_HESSIAN])
        leaf_values = self._learning_rate * self._loss.leaf_values(rows, leaves, value[is_leaf])
        rows.add_values(tree.output, leaves, leaf_values)
        value[is_leaf] = leaf_values
        _average_upwards(nodes, left, value)

        n_rows = sums[:, COUNT].copy()
        hessian = np.multiply(sums[:, HESSIAN], self._hessian_unit)
        return BoostedTrees(np.array([n_nodes]), *splits, listed[:n_all_listed].copy(), value, n_rows, hessian, gain)

    @property
    def _gain_unit(self) -> float:
        gradient_unit = self._loss.gradient_bound * HESSIAN_ONE / GRADIENT_ONE
        return gradient_unit * gradient_unit * self._hessian_unit


@compiled
def _describe_splits(
    nodes: Int64Table, inner: Int64s, columns: Int64s, edges: FloatTable, attribute: Int32s, threshold: Floats,
    missing_left: Flags, left: Int32s, n_listed: Int32s, listed: Int32s,
) -> int:  # fmt: skip
    """Fill the last six arrays as `BoostedTrees` has them, and return the length of `listed`."""
    for node in range(len(nodes)):
        attribute[node] = -1
        threshold[node] = np.nan
        missing_left[node] = False
        left[node] = 0
        n_listed[node] = 0
    for number, node in enumerate(inner):
        left[node] = 2 * number + 1

    n_all_listed = 0
    for node in range(len(nodes)):
        if not left[node]:
            continue
        attribute[node] = columns[nodes[node, ATTRIBUTE]]
        its_edges = edges[nodes[node, ATTRIBUTE]]
        left_bins = nodes[node, LEFT_BINS:SPLIT_WORDS]
        last_left_bin = nodes[node, LAST_LEFT_BIN]
        if last_left_bin >= 0:
            edge = its_edges[last_left_bin - 1]
            threshold[node] = np.inf if np.isnan(edge) else edge  # The last bin has no edge above it.
            missing_left[node] = left_bins[0] & 1
            continue
        for cell in range(1, len(its_edges) + 1):
            if left_bins[cell // 64] >> (cell % 64) & 1:
                listed[n_all_listed] = its_edges[cell - 1]
                n_all_listed += 1
                n_listed[node] += 1
    return n_all_listed


@compiled
def _fill_gains_and_penalties(
    nodes: Int64Table, inner: Int64s, gain_unit: float, limits: Floats, gain: Floats, l2: Floats
) -> None:
    for node in range(len(nodes)):
        gain[node] = 0.0
        l2[node] = limits[L2]
    for number, node in enumerate(inner):
        gain[node] = min(_LARGEST, float_of(nodes[node, GAIN]) * gain_unit)
        for child in (2 * number + 1, 2 * number + 2):
            l2[child] += nodes[node, IS_SMOOTHED] * limits[CATEGORY_L2]


@compiled
def _average_upwards(nodes: Int64Table, left: Int32s, value: Floats) -> None:
    """Give each inner node the mean of its rows' values."""
    for node in range(len(nodes) - 1, -1, -1):
        child = left[node]
        if child:
            left_fraction = nodes[child, SUMS + COUNT] / nodes[node, SUMS + COUNT]
            value[node] = left_fraction * value[child] + (1 - left_fraction) * value[child + 1]
