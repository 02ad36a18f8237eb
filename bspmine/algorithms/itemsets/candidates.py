"""Apriori's steps before and after counting: make a level's candidates, and select those that are frequent.

A *candidate* is an itemset that must be counted. Usually all candidates of a level are made at once. If they do not fit
in memory, or are divided among ranks, they come in *batches*. A batch extends a range of the last level's nodes, while
the other nodes are *dormant*. Its frequent candidates become a *piece* of the new level.
"""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from bspmine.algorithms.itemsets.kernels import join, pieces, selection
from bspmine.algorithms.itemsets.kernels.levels import DORMANT, CandidateSets, ItemsetLevel, LevelFrontier, LevelPlan
from bspmine.algorithms.itemsets.memory import MAX_ENTRIES, MiningMemory, TooLargeError
from bspmine.algorithms.itemsets.prefix_tree import PrefixTree
from bspmine.backend.arrays import Int32s, Int32Table, to_host
from bspmine.runtime import World

_RANGES_PER_RANK = 4
"""A batch is cut into so many ranges for each rank, because a candidate costs more the commoner its first item is."""

_CHILD_BYTES = 24
"""A possible child of a node takes this much while it is made, counted and selected."""


@dataclass(frozen=True)
class CandidateBatch:
    """Candidates that are counted together.

    Attributes
    ----------
    tree
        The itemsets that they extend. Its nodes outside the batch are dormant.
    number, n_batches
        The batch's number from 0, and the number of batches in its level.
    """

    tree: PrefixTree
    candidates: CandidateSets
    number: int = 0
    n_batches: int = 1

    @property
    def is_last(self) -> bool:
        return self.number == self.n_batches - 1

    def plan(self, counts: Int32s) -> LevelPlan:
        """Find the number of new itemsets from the candidates' counts over all rows, without making them yet."""
        before, level = self.tree.last_two_levels()
        link = self.tree.frontier.link
        return selection.plan_level(before, level, link, self.candidates, counts, self.tree.min_count)

    def select(self, plan: LevelPlan, counts: Int32s) -> tuple[ItemsetLevel, LevelFrontier]:
        """Return the new itemsets as a level of the tree."""
        level = self.tree.level(self.tree.depth)
        return selection.select_level(level, plan, self.candidates, counts, self.tree.min_count)

    def select_piece(self, plan: LevelPlan, counts: Int32s) -> Int32Table:
        """Return the new itemsets as a piece of a level."""
        level, frontier = self.select(plan, counts)
        return pieces.as_piece(level.on_host(), to_host(frontier.link))


def join_and_prune(tree: PrefixTree, memory: MiningMemory) -> Iterator[CandidateBatch]:
    """Yield all candidates of the next level, in as few batches as fit in memory."""
    bounds = _bounds(tree)
    n_batches = batches_needed(tree.depth + 1, bounds, memory, n_ranks=1)
    if n_batches == 1:
        yield CandidateBatch(tree, _join(tree, bounds))
    else:
        yield from _batches(tree, n_batches, rank=0, n_ranks=1)


def join_and_prune_locally(tree: PrefixTree, memory: MiningMemory, rank: int, n_ranks: int) -> Iterator[CandidateBatch]:
    """Yield one rank's part of the candidates of the next level. All ranks get the same number of batches."""
    n_batches = batches_needed(tree.depth + 1, _bounds(tree), memory, n_ranks)
    return _batches(tree, max(n_batches, memory.least_passes), rank, n_ranks)


def note_join(world: World, name: str, tree: PrefixTree, memory: MiningMemory) -> None:
    """In a pilot, note the size and the bounds of the next level's candidates, for checks against other budgets."""
    if memory.paths and tree.depth >= 2:
        bounds, _ = join.most_children.cpu(*tree.last_two_levels(), tree.frontier)  # A run does not do this work.
        world.note(name, tree.depth + 1, *bounds)


def _bounds(tree: PrefixTree) -> tuple[int, int]:
    """Return upper bounds on the nodes that get children, and on those children."""
    return join.most_children(*tree.last_two_levels(), tree.frontier)


def _join(tree: PrefixTree, bounds: tuple[int, int]) -> CandidateSets:
    return join.join_and_prune(*tree.last_two_levels(), tree.frontier, tree.n_items, bounds)


def batches_needed(size: int, bounds: tuple[int, int], memory: MiningMemory, n_ranks: int) -> int:
    """Return the batches that each rank needs for candidates of a size. Only a limit allows more than one."""
    n_prefixes, n_children = bounds
    prefix_bytes = 4 * (size + 2)  # A prefix has its items, its node and two offsets, all int32.
    total_bytes = prefix_bytes * n_prefixes + _CHILD_BYTES * n_children
    n_to_fit_memory = -(-total_bytes // (memory.batch_bytes * n_ranks))
    n_to_fit_indices = -(-n_children // MAX_ENTRIES)
    n_batches = max(1, int(n_to_fit_memory), n_to_fit_indices)
    if n_batches > 1 and not memory.budget.limit:
        raise TooLargeError(memory.too_many(size, n_children, "candidates"))
    return n_batches


def _batches(tree: PrefixTree, n_batches: int, rank: int, n_ranks: int) -> Iterator[CandidateBatch]:
    """Cut the last level into ranges with about as many candidates each, and yield a rank's part of each batch."""
    before, level = (level.on_host() for level in tree.last_two_levels())
    frontier = tree.frontier.on_host()
    n_turns = _RANGES_PER_RANK if n_ranks > 1 else 1
    cuts = pieces.cut_level(before, level, frontier, n_batches * n_turns * n_ranks)

    for number in range(n_batches):
        link = np.full(len(frontier.link), DORMANT, np.int32)
        for turn in range(n_turns):
            # Every other turn goes through the ranks backwards, so that none always gets the dearest range.
            position = n_ranks - 1 - rank if turn % 2 else rank
            cut = (number * n_turns + turn) * n_ranks + position
            nodes = slice(cuts[cut], cuts[cut + 1])
            link[nodes] = frontier.link[nodes]
        batch_tree = tree.with_links(link)
        yield CandidateBatch(batch_tree, _join(batch_tree, _bounds(batch_tree)), number, n_batches)


def select_pairs(tree: PrefixTree, pair_counts: Int32s, memory: MiningMemory) -> PrefixTree:
    """Return the tree with level 2 added, from the table of all pairs' counts over all rows."""
    pairs, frontier = selection.select_pairs(pair_counts, tree.n_items, tree.min_count)
    memory.check_fits([*tree.by_size, len(pairs.item)])
    return tree.with_level(pairs, frontier)


class NextLevel:
    """Collects the frequent itemsets of the next `size`. It raises `TooLargeError` before it takes too many."""

    def __init__(self, tree: PrefixTree, memory: MiningMemory) -> None:
        self.size = tree.depth + 1
        self._tree = tree
        self._memory = memory
        self._whole: tuple[ItemsetLevel, LevelFrontier] | None = None
        self._pieces: list[Int32Table] = []

    def select_frequent(self, batch: CandidateBatch, counts: Int32s) -> None:
        """Take the frequent candidates of a batch, given their counts over all rows."""
        plan = batch.plan(counts)
        self.check_fits(plan.size, batch.is_last)
        if batch.n_batches == 1:
            self._whole = batch.select(plan, counts)
        else:
            self.add_piece(batch.select_piece(plan, counts))

    def check_fits(self, n_new_sets: int, are_last: bool) -> None:
        """Raise `TooLargeError` if so many more itemsets do not fit."""
        n_sets = sum(map(len, self._pieces)) + n_new_sets
        self._memory.check_fits([*self._tree.by_size, n_sets], is_exact=are_last)

    def add_piece(self, piece: Int32Table) -> None:
        self._pieces.append(piece)

    def finish(self) -> PrefixTree:
        """Return the tree with this level added."""
        if self._whole is not None:
            return self._tree.with_level(*self._whole)
        return self._tree.with_pieces(self._pieces)
