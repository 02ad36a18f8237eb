"""Trees while they grow: their nodes so far, and the frontier of those that are yet to be split."""

from collections.abc import Callable
from itertools import pairwise

import numpy as np

from bspmine.algorithms.trees.kernels.arrays import GOES_LEFT, MISSING, NONE_MISSING, Splits
from bspmine.algorithms.trees.settings import Settings
from bspmine.algorithms.trees.tree import Tree
from bspmine.device.arrays import Array, Flags, Floats, Int64s, Int64Table

NODE, SCORE, ATTRIBUTE, SIDE, RIGHT, LEFT = range(6)
"""The columns of a split: its node's place in the frontier, the bits of its score, and the two entries around it."""


class Shape:
    """Of k trees at once, whose `roots` have these sums. Node i of tree t has the number i × k + t.

    `totals` are the frontier's sums. A node `is_retried` if the attributes that it drew had no split for it.
    """

    def __init__(self, roots: Int64Table, settings: Settings, is_regression: bool) -> None:
        self._settings, self._is_regression = settings, is_regression
        self._sums, self._numbers, self.nodes = [roots], [np.arange(len(roots))], np.ones(len(roots), np.int64)
        self._splits: list[Int64Table] = [np.empty((0, 6), np.int64)]
        self._listed: list[Int64s] = [np.empty(0, np.int64)]
        self.frontier = np.flatnonzero(self._may_split(roots, np.zeros(len(roots), np.int64)))
        self._depths, self.is_retried = np.zeros_like(self.frontier), np.zeros(len(self.frontier), bool)
        self.totals = roots[self.frontier]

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
        numbers, depths = (each.repeat(2).reshape(-1, 2) for each in (self.frontier, self._depths + is_split))
        numbers[is_split] = self._numbered(self.frontier[is_split].repeat(2) % len(self.nodes)).reshape(-1, 2)
        kept = np.zeros(numbers.shape, bool)
        kept[is_split], kept[again, 0] = self._may_split(children, depths[is_split].ravel()).reshape(-1, 2), True
        self.frontier, self._depths, self.totals = numbers[kept], depths[kept], sides[kept]
        self.is_retried = again.repeat(2)[kept.ravel()]
        return kept

    def _numbered(self, trees: Int64s) -> Int64s:
        """New nodes, given their trees in rising order."""
        counts = np.bincount(trees, minlength=len(self.nodes))
        self.nodes += counts
        self._numbers.append((np.arange(len(trees)) + (self.nodes - counts.cumsum())[trees]) * len(counts) + trees)
        return self._numbers[-1]

    def trees(
        self, kinds: Int64s, values: Callable[[Int64s, Int64s], Floats], subsets: Callable[[Int64s], Int64s]
    ) -> list[Tree]:
        """`values(attributes, rows)` looks those up in the table, and `subsets` gives all ranks' from this one's."""
        splits, numbers, listed = map(np.concatenate, (self._splits, self._numbers, self._listed))
        count, total, firsts = len(self.nodes), len(numbers), np.append(0, self.nodes.cumsum())

        def placed(numbers: Int64s) -> Int64s:
            """With the trees end to end."""
            return firsts[numbers % count] + numbers // count

        nodes, lefts, is_number = placed(splits[:, NODE]), placed(numbers[count::2]), kinds[splits[:, ATTRIBUTE]] == 0
        attribute, left = np.full(total, -1, np.int32), np.zeros(total, np.int32)
        threshold, missing_left = np.zeros(total), np.zeros(total, bool)
        attribute[nodes], left[nodes], threshold[nodes] = splits[:, ATTRIBUTE], numbers[count::2] // count, np.nan
        sums = np.empty((total, self.totals.shape[1]), np.int64)
        sums[placed(numbers)] = np.concatenate(self._sums)
        around = splits[is_number]
        rows = (around[:, [LEFT, RIGHT]].T.ravel() & 2**32 - 1) >> 1
        low, high = values(np.tile(around[:, ATTRIBUTE], 2), rows).reshape(2, -1) + 0.0
        middle = low / 2 + high / 2
        threshold[nodes[is_number]] = np.where(np.isnan(high), np.inf, np.where(middle > low, middle, high))
        is_larger = sums[lefts, 0] > sums[lefts + 1, 0]
        missing_left[nodes] = is_number & np.where(
            splits[:, SIDE] == NONE_MISSING, is_larger, splits[:, SIDE] == GOES_LEFT
        )
        listed = subsets(listed) if kinds.any() else listed
        listed = np.sort(placed(listed >> 32) << 32 | listed & 2**32 - 1)
        is_new, is_missing = np.diff(listed, prepend=-1) > 0, listed & 2**32 - 1 == MISSING
        missing_left[listed[is_missing] >> 32], listed = True, listed[is_new & ~is_missing]
        first, codes = np.searchsorted(listed >> 32, np.arange(total + 1)), (listed & 2**32 - 1).astype(np.int32)
        return [
            Tree(
                attribute[a:b],
                threshold[a:b],
                missing_left[a:b],
                left[a:b],
                first[a : b + 1] - first[a],
                codes[first[a] : first[b]],
                sums[a:b],
            )
            for a, b in pairwise(firsts.tolist())
        ]
