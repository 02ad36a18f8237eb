"""A tree while it grows: its nodes so far, and the frontier of those that are yet to be split."""

from collections.abc import Callable, Sequence

import numpy as np

from bspmine.algorithms.trees.kernels.arrays import GOES_LEFT, MISSING, NONE_MISSING, Splits
from bspmine.algorithms.trees.settings import Settings
from bspmine.algorithms.trees.tree import Tree
from bspmine.device.arrays import Array, Flags, Floats, Int64s, Int64Table

NODE, SCORE, ATTRIBUTE, SIDE, RIGHT, LEFT = range(6)
"""The columns of a split: its node's place in the frontier, the bits of its score, and the two entries around it."""


class Shape:
    """`totals` are the frontier's sums. A node `is_retried` if the attributes that it drew had no split for it."""

    def __init__(self, root: Int64s, settings: Settings, is_regression: bool) -> None:
        self._settings, self._is_regression = settings, is_regression
        self._sums, self.nodes = [root[None]], 1
        self._splits: list[Int64Table] = [np.empty((0, 6), np.int64)]
        self._listed: list[Int64s] = [np.empty(0, np.int64)]
        is_open = self._may_split(root[None], np.zeros(1, np.int64))
        self.frontier, self._depths = np.flatnonzero(is_open), np.flatnonzero(is_open)
        self.totals, self.is_retried = root[None][is_open], ~is_open[is_open]

    def _may_split(self, sums: Int64Table, depths: Int64s) -> Flags:
        settings = self._settings
        fits = (sums[:, 0] >= max(settings.min_samples_split, 2 * settings.min_samples_leaf)) & (
            depths < settings.max_depth
        )
        return fits if self._is_regression else fits & ((sums[:, 1:] > 0).sum(axis=1) > 1)

    def splits(self, winners: Int64Table, listed: Int64Table) -> Splits:
        """`listed` has (attribute, node, key) for the left sides that this rank knows of."""
        attribute, key, side = np.full((3, len(self.frontier)), -1, np.int64)
        nodes = winners[:, NODE]
        attribute[nodes], key[nodes], side[nodes] = winners[:, ATTRIBUTE], winners[:, RIGHT] >> 32, winners[:, SIDE]
        won = listed[attribute[listed[:, 1]] == listed[:, 0]]
        return Splits(attribute, key, side, np.sort(won[:, 1] << 32 | won[:, 2]))

    def advance(self, winners: Int64Table, splits: Splits, right: Int64Table, has_more: Flags) -> Array:
        """Add the children. Returns whether each node's left and right side is in the new frontier.

        A node that found no split, and `has_more` attributes to try, stays in it as its own left side.
        """
        sides = np.stack([self.totals - right, right], axis=1)
        is_split, again = splits.attribute >= 0, (splits.attribute < 0) & has_more
        if self._is_regression:  # the sums cannot show that a node is pure, but its sides then have one whole mean
            means, rests = np.divmod(sides[:, :, 2], np.maximum(sides[:, :, 1], 1))
            is_split &= (means[:, 0] != means[:, 1]) | rests.any(axis=1)
        made, children = winners[is_split[winners[:, NODE]]], sides[is_split].reshape(-1, sides.shape[2])
        made[:, NODE] = self.frontier[made[:, NODE]]
        listed = splits.listed[is_split[splits.listed >> 32]]
        self._splits.append(made)
        self._sums.append(children)
        self._listed.append(self.frontier[listed >> 32] << 32 | listed & 2**32 - 1)
        numbers, depths = np.stack([self.frontier] * 2, axis=1), np.stack([self._depths + is_split] * 2, axis=1)
        numbers[is_split] = np.arange(self.nodes, self.nodes + len(children)).reshape(-1, 2)
        kept = np.zeros(numbers.shape, bool)
        kept[is_split], kept[again, 0] = self._may_split(children, depths[is_split].ravel()).reshape(-1, 2), True
        self.nodes += len(children)
        self.frontier, self._depths, self.totals = numbers[kept], depths[kept], sides[kept]
        self.is_retried = np.stack([again] * 2, axis=1)[kept]
        return kept

    def tree(
        self, kinds: Sequence[int], values: Callable[[Int64s, Int64s], Floats], subsets: Callable[[Int64s], Int64s]
    ) -> Tree:
        """`values(attributes, rows)` looks those up in the table, and `subsets` gives all ranks' from this one's."""
        splits, sums, listed = np.concatenate(self._splits), np.concatenate(self._sums), np.concatenate(self._listed)
        nodes, lefts, is_number = (
            splits[:, NODE],
            np.arange(1, self.nodes, 2),
            np.take(kinds, splits[:, ATTRIBUTE]) == 0,
        )
        attribute, left = np.full(self.nodes, -1, np.int32), np.zeros(self.nodes, np.int32)
        threshold, missing_left = np.zeros(self.nodes), np.zeros(self.nodes, bool)
        attribute[nodes], left[nodes], threshold[nodes] = splits[:, ATTRIBUTE], lefts, np.nan
        around = splits[is_number]
        rows = (around[:, [LEFT, RIGHT]].T.ravel() & 2**32 - 1) >> 1
        low, high = values(np.tile(around[:, ATTRIBUTE], 2), rows).reshape(2, -1) + 0.0
        middle = low / 2 + high / 2
        threshold[around[:, NODE]] = np.where(np.isnan(high), np.inf, np.where(middle > low, middle, high))
        is_larger = sums[lefts, 0] > sums[lefts + 1, 0]
        missing_left[nodes] = is_number & np.where(
            splits[:, SIDE] == NONE_MISSING, is_larger, splits[:, SIDE] == GOES_LEFT
        )
        listed = np.unique(subsets(listed) if any(kinds) else listed)
        is_missing = listed & 2**32 - 1 == MISSING
        missing_left[listed[is_missing] >> 32], listed = True, listed[~is_missing]
        first = np.searchsorted(listed >> 32, np.arange(self.nodes + 1))
        return Tree(attribute, threshold, missing_left, left, first, (listed & 2**32 - 1).astype(np.int32), sums)
