"""Decide which nodes a growing tree expands next. All ranks do this alike.

A best-first tree splits the leaf with the highest gain, one at a time. Here that order is *replayed* over the nodes
that are known. It comes upon some leaves that are not expanded yet, and counts each as one split. Those are the leaves
that could still be chosen, since whatever is found below them can only push others out. When the replay meets no such
leaf, it has given the best-first tree, and all other nodes are dropped.
"""

import numpy as np

from bspmine.algorithms.boosting.kernels import WORKLOAD
from bspmine.algorithms.boosting.kernels.layout import (
    COUNT,
    DEPTH,
    GAIN,
    LARGER,
    LEFT,
    LEFT_SUMS,
    N_SUMS,
    NO_NODE,
    NODE_WORDS,
    SLOT,
    SMALLER,
    SPLIT_WORDS,
    SUMS,
    SplitsBySource,
)
from bspmine.backend.arrays import Flags, Int64s, Int64Table
from bspmine.backend.jit import compiled, inlined
from bspmine.backend.kernel import kernel

_UNKNOWN = -1


class Replay:
    """The order in which a best-first tree of so many leaves would split the known nodes.

    The tree's nodes are numbered as they arise: the root is 0, and split i makes the nodes 2i + 1 and 2i + 2.

    Attributes
    ----------
    known
        For each of the tree's nodes, its row in the table of known nodes, or -1 if its parent is not expanded yet.
    split
        For each split, the number of its node in the tree.
    """

    def __init__(self, max_leaves: int) -> None:
        self.known = np.zeros(2 * max_leaves - 1, np.int64)
        self.split = np.zeros(max_leaves - 1, np.int64)
        self.n_splits = 0
        self.heap = np.empty(max_leaves, np.int64)


@inlined
def _goes_first(one: int, other: int, known: Int64s, nodes: Int64Table) -> bool:
    """Return whether one leaf is split before another. Of equal gains, the older leaf's is."""
    gain = nodes[known[one], GAIN]
    other_gain = nodes[known[other], GAIN]
    return gain > other_gain or (gain == other_gain and one < other)


@inlined
def _push(heap: Int64s, length: int, leaf: int, known: Int64s, nodes: Int64Table) -> int:
    """Add a leaf to a binary heap if it has a split, and return the heap's length."""
    if known[leaf] == _UNKNOWN or nodes[known[leaf], GAIN] == 0:
        return length
    place = length
    while place and _goes_first(leaf, heap[(place - 1) // 2], known, nodes):
        heap[place] = heap[(place - 1) // 2]
        place = (place - 1) // 2
    heap[place] = leaf
    return length + 1


@inlined
def _pop(heap: Int64s, length: int, known: Int64s, nodes: Int64Table) -> int:
    """Remove the first leaf of a binary heap, and return the heap's length."""
    length -= 1
    last = heap[length]
    place = 0
    while 2 * place + 1 < length:
        child = 2 * place + 1
        if child + 1 < length and _goes_first(heap[child + 1], heap[child], known, nodes):
            child += 1
        if _goes_first(last, heap[child], known, nodes):
            break
        heap[place] = heap[child]
        place = child
    heap[place] = last
    return length


@compiled
def _replay(nodes: Int64Table, known: Int64s, split: Int64s, heap: Int64s) -> int:
    """Fill `known` and `split` as `Replay` describes them, and return the number of splits."""
    known[0] = 0
    n_waiting = _push(heap, 0, 0, known, nodes)
    n_splits = 0
    while n_waiting and n_splits < len(split):
        leaf = heap[0]
        n_waiting = _pop(heap, n_waiting, known, nodes)
        split[n_splits] = leaf
        left = nodes[known[leaf], LEFT]
        for side in range(2):
            child = 2 * n_splits + 1 + side
            known[child] = left + side if left else _UNKNOWN
            n_waiting = _push(heap, n_waiting, child, known, nodes)
        n_splits += 1
    return n_splits


@compiled
def _choose_parents(nodes: Int64Table, known: Int64s, split: Int64s, parents: Int64s, is_taken: Flags) -> int:
    """List the leaves to expand, and flag the slots of all that could be chosen. Return how many are listed."""
    for slot in range(len(is_taken)):
        is_taken[slot] = False
    n_parents = 0
    for leaf in split:
        node = known[leaf]
        if not nodes[node, LEFT]:
            is_taken[nodes[node, SLOT]] = True
            if n_parents < len(parents):
                parents[n_parents] = node
                n_parents += 1
    return n_parents


@compiled
def _add_children(
    nodes: Int64Table, n_nodes: int, parents: Int64s, least_rows: int, max_depth: int, is_taken: Flags,
    siblings: Int64Table,
) -> int:  # fmt: skip
    """Give each parent two nodes. List the pairs of which one could be split in turn, and return how many they are."""
    n_pairs = 0
    free_slot = 0
    for number, node in enumerate(parents):
        parent = nodes[node]
        left = n_nodes + 2 * number
        parent[LEFT] = left
        for child in range(left, left + 2):
            for word in range(NODE_WORDS):
                nodes[child, word] = 0
            nodes[child, DEPTH] = parent[DEPTH] + 1
        for kind in range(N_SUMS):
            nodes[left, SUMS + kind] = parent[LEFT_SUMS + kind]
            nodes[left + 1, SUMS + kind] = parent[SUMS + kind] - parent[LEFT_SUMS + kind]

        is_left_larger = nodes[left, SUMS + COUNT] > nodes[left + 1, SUMS + COUNT]
        smaller = left + is_left_larger
        larger = left + 1 - is_left_larger
        if nodes[larger, SUMS + COUNT] >= 2 * least_rows and parent[DEPTH] + 1 < max_depth:
            while is_taken[free_slot]:
                free_slot += 1
            is_taken[free_slot] = True
            nodes[smaller, SLOT] = free_slot
            nodes[larger, SLOT] = parent[SLOT]
            siblings[n_pairs, SMALLER] = smaller
            siblings[n_pairs, LARGER] = larger
            n_pairs += 1
    return n_pairs


@kernel("splits", workload=WORKLOAD)
def plan_batch(
    nodes: Int64Table, n_nodes: int, replay: Replay, most_parents: int, least_rows: int, max_depth: int
) -> tuple[tuple[Int64s, Int64Table], tuple[int]]:
    """Return the leaves that are expanded next, and those pairs of their children that need a search.

    The children are entered after the first `n_nodes` of the table, which must have room for them.
    It counts the splits that it replays.
    """
    replay.n_splits = _replay(nodes, replay.known, replay.split, replay.heap)
    parents = np.empty(most_parents, np.int64)
    is_taken = np.empty(len(replay.split) + most_parents, bool)
    splits = replay.split[: replay.n_splits]
    parents = parents[: _choose_parents(nodes, replay.known, splits, parents, is_taken)]
    siblings = np.empty((len(parents), 2), np.int64)
    n_pairs = _add_children(nodes, n_nodes, parents, least_rows, max_depth, is_taken, siblings)
    return (parents, siblings[:n_pairs]), (replay.n_splits,)


@compiled
def best_splits(candidates: SplitsBySource, best: Int64Table) -> None:
    """Fill `best` with each node's split of the highest gain. The sources are in the order of their attributes."""
    for node in range(len(best)):
        winner = 0
        for source in range(len(candidates)):
            if candidates[source, node, GAIN] > candidates[winner, node, GAIN]:
                winner = source
        for word in range(SPLIT_WORDS):
            best[node, word] = candidates[winner, node, word]


@compiled
def enter_splits(splits: Int64Table, siblings: Int64Table, nodes: Int64Table) -> None:
    """Copy the two splits of each pair of siblings into their nodes."""
    for number in range(len(splits)):
        node = siblings[number // 2, number % 2]
        if node != NO_NODE:
            for word in range(SPLIT_WORDS):
                nodes[node, word] = splits[number, word]
