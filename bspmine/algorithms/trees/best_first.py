"""Keep only the splits that a best-first tree would make, while the trees grow level by level.

A best-first tree always splits the leaf whose split lowers the impurity most, until it has --max-leaf-nodes leaves.
That would take an exchange for each split. Here a whole level is split, and the best-first order is then played through
on all splits that are known. A split that is found later can only push the known ones back in that order. So a split
that is already too late will never be made, and its children grow no further. A level therefore has fewer than twice as
many nodes as the tree has leaves.

Of k trees that grow at once, node i of tree t has the *number* i × k + t.
"""

import numpy as np

from bspmine.algorithms.trees.impurity import ROUNDING_MARGIN, node_weights, root_drops
from bspmine.algorithms.trees.settings import TreeSettings
from bspmine.backend.arrays import Flags, Floats, FloatTable, Int32s, Int64s
from bspmine.backend.jit import compiled, inlined

_NO_SPLIT = -1
_NOT_MADE = 2**31 - 1
"""This is the place in the order of a split that is not made."""


class BestFirstOrder:
    """The known splits of some trees, given the sums of their `roots`.

    A split that falls short of --min-impurity-decrease counts as no split.
    """

    def __init__(self, roots: FloatTable, settings: TreeSettings, criterion: int) -> None:
        self._n_trees = len(roots)
        self._criterion = criterion
        self._tree_weights = node_weights(roots, criterion)
        self._most_splits = settings.max_leaf_nodes - 1
        self._least_priority = np.sqrt(settings.min_impurity_decrease / ROUNDING_MARGIN)

        # These are indexed by a node's number.
        self._priority = np.zeros(self._n_trees)
        self._left = np.full(self._n_trees, _NO_SPLIT, np.int64)
        self._place = np.full(self._n_trees, _NOT_MADE, np.int32)

    def add_level(self, parents: Int64s, children: Int64s, sums: FloatTable) -> Flags:
        """Enter the splits of some nodes, and return whether each of their children could still be split.

        `children` has the numbers of each parent's left and right child in turn, and `sums` has their sums.
        """
        n_new = max(0, children.max(initial=0) + 1 - len(self._left))
        self._priority = np.append(self._priority, np.zeros(n_new))
        self._left = np.append(self._left, np.full(n_new, _NO_SPLIT))

        left_positions = np.arange(0, len(children), 2, dtype=np.int32)
        priority = root_drops(sums, left_positions, self._criterion, self._tree_weights[parents % self._n_trees])
        self._priority[parents] = priority
        self._left[parents] = np.where(priority >= self._least_priority, children[::2], _NO_SPLIT)

        self._place = np.full(len(self._left), _NOT_MADE, np.int32)
        heap = np.empty(len(self._left), np.int64)
        _play_through(self._priority, self._left, self._n_trees, self._most_splits, heap, self._place)
        leaves_a_turn = self._place[parents] < self._most_splits - 1
        return leaves_a_turn.repeat(2)

    def is_split(self, tree_index: int) -> Flags:
        """Return whether each node of one of the trees is split in the end."""
        return self._place[tree_index :: self._n_trees] != _NOT_MADE


@inlined
def _comes_first(priority: Floats, node: int, other: int) -> bool:
    """Return whether a node is split before another. Of equal ones, that is the one that was made first."""
    if priority[node] != priority[other]:
        return bool(priority[node] > priority[other])
    return node < other


@inlined
def _push(heap: Int64s, size: int, priority: Floats, node: int) -> None:
    """Add a node to a binary heap that has `size` nodes."""
    position = size
    while position > 0 and _comes_first(priority, node, heap[(position - 1) // 2]):
        heap[position] = heap[(position - 1) // 2]
        position = (position - 1) // 2
    heap[position] = node


@inlined
def _remove_first(heap: Int64s, size: int, priority: Floats) -> None:
    """Remove the top of a binary heap, which then has `size` nodes."""
    node = heap[size]
    position = 0
    while 2 * position + 1 < size:
        child = 2 * position + 1
        if child + 1 < size and _comes_first(priority, heap[child + 1], heap[child]):
            child += 1
        if _comes_first(priority, node, heap[child]):
            break
        heap[position] = heap[child]
        position = child
    heap[position] = node


@compiled
def _play_through(priority: Floats, left: Int64s, n_trees: int, most_splits: int, heap: Int64s, place: Int32s) -> None:
    """Write the `place` in its tree's best-first order of each split that is made."""
    for root in range(n_trees):
        heap[0] = root
        size = 0 if left[root] == _NO_SPLIT else 1
        n_splits = 0
        while size > 0 and n_splits < most_splits:
            node = heap[0]
            size -= 1
            _remove_first(heap, size, priority)
            place[node] = n_splits
            n_splits += 1
            for side in range(2):
                child = left[node] + side * n_trees
                if left[child] != _NO_SPLIT:
                    _push(heap, size, priority, child)
                    size += 1
