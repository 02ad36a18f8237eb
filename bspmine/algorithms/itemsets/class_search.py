"""A rank's search of its own classes under `prefix-search`, with its checkpoints. There is no exchange here.

A *class* holds the itemsets that begin with the same item, its *head*. The itemsets are kept as *records*, which are
one flat array (see `kernels.records`).
"""

import logging
from collections.abc import Hashable, Sequence
from itertools import zip_longest

import numpy as np

from bspmine.algorithms.itemsets.candidates import select_pairs
from bspmine.algorithms.itemsets.class_assignment import note_efforts
from bspmine.algorithms.itemsets.counting import SupportCounter
from bspmine.algorithms.itemsets.digests import codes_in_saved_order, digests_of
from bspmine.algorithms.itemsets.kernels.depth_first.search import ClassSearch, search_classes
from bspmine.algorithms.itemsets.kernels.visit_index import VisitIndex
from bspmine.algorithms.itemsets.levelwise import finish_classes, local_itemsets
from bspmine.algorithms.itemsets.listed_pairs import list_all_pairs
from bspmine.algorithms.itemsets.memory import MiningMemory, TooLargeError
from bspmine.algorithms.itemsets.prefix_tree import PrefixTree
from bspmine.algorithms.itemsets.results import EarlyStop, LocalItemsets
from bspmine.algorithms.itemsets.settings import AprioriSettings
from bspmine.backend.arrays import Array, Flags, Floats, Words
from bspmine.runtime import World
from bspmine.runtime.task_checkpoints import TaskCheckpoint
from bspmine.runtime.transport import even_block

_SAVED_GROUPS = 32
"""With checkpoints, a rank's classes are finished and saved in so many groups. A pilot takes them so too."""

_log = logging.getLogger("bspmine")


class SearchCheckpoint:
    """The groups of classes that are finished, as the pieces of a task checkpoint.

    A group is named by its first head H. It has the pieces "classes H", "sizes H" and "records H". The piece "digests"
    identifies the items by their `names`.
    """

    def __init__(self, world: World, task_checkpoint: TaskCheckpoint, names: Sequence[Hashable]) -> None:
        self.is_kept = task_checkpoint.is_kept
        self._world = world
        self._task_checkpoint = task_checkpoint
        self._saved = task_checkpoint.done
        self._names = names

    def in_saved_order(self, tree: PrefixTree) -> PrefixTree:
        """Return a tree of one level with its items numbered as an earlier run had them. Ties may differ otherwise."""
        if "digests" not in self._saved:
            return tree
        return tree.with_codes(codes_in_saved_order(self._saved["digests"], self._names, tree.code_of_item))

    def unfinished_classes(self, n_items: int) -> Flags:
        """Return which classes no earlier run has finished. All ranks call this together."""
        is_finished = np.zeros(n_items, np.int32)
        if len(self._saved):
            with self._world.phase("checkpoint"):
                for group in self._local_groups():
                    is_finished[self._saved[f"classes {group}"]] = 1
                is_finished = self._world.allreduce(is_finished, "max", label="finished classes")
        return is_finished == 0

    def with_saved_sets(self, local_sets: LocalItemsets) -> LocalItemsets:
        """Add to this rank's itemsets its part of those that earlier runs found."""
        records = [local_sets.records]
        by_size = local_sets.by_size
        for group in self._local_groups():
            both_sizes = zip_longest(by_size, self._saved[f"sizes {group}"].tolist(), fillvalue=0)
            by_size = [sum(pair) for pair in both_sizes]
            records.append(self._saved[f"records {group}"])
        if len(records) == 1:
            return local_sets
        return LocalItemsets(np.concatenate(records), by_size, local_sets.early_stop)

    def add_group(self, heads: Array, tree: PrefixTree, search: ClassSearch, start: int, by_size: Floats) -> None:
        """Save the classes that were just searched. Their records begin at `start`, and `by_size` at size 0."""
        end = len(search.records)
        pieces = {
            "digests": lambda: digests_of(self._names, tree.code_of_item),
            f"classes {heads[0]}": lambda: heads,
            f"sizes {heads[0]}": lambda: np.trim_zeros(by_size[1:], "b"),
            f"records {heads[0]}": lambda: search.records[start:end],
        }
        self._task_checkpoint.add(pieces)

    def forget_unsaved(self) -> None:
        self._task_checkpoint.forget()

    def _local_groups(self) -> list[str]:
        """Return the saved groups that this rank reads. They are consecutive ones, which lie in few files."""
        groups = [name.removeprefix("records ") for name in self._saved if name.startswith("records ")]
        return groups[even_block(len(groups), self._world.rank, self._world.size)]


def search_depth_first(
    world: World,
    all_rows: VisitIndex | Words,
    tree: PrefixTree,
    is_local: Flags,
    settings: AprioriSettings,
    checkpoint: SearchCheckpoint,
) -> LocalItemsets:
    """Return the itemsets of the classes that `is_local` marks. The `tree` has only level 1.

    If the itemsets outgrow their memory, the largest are given up, and the search goes on for the smaller ones.
    """
    memory = MiningMemory.of(world.budget, settings)
    search = ClassSearch(all_rows, tree.item_counts, settings.search_kind, tree.min_count, settings.search_max_size)
    local_heads = np.flatnonzero(is_local)
    n_groups = min(_SAVED_GROUPS, max(1, len(local_heads))) if checkpoint.is_kept or settings.paths else 1
    early_stop = None
    for heads in np.array_split(local_heads, n_groups):
        records_start = len(search.records)
        by_size_before = search.by_size.copy()
        is_in_group = np.zeros_like(is_local)
        is_in_group[heads] = True

        search.start(is_in_group)
        while not search.is_done:
            search_classes(search)
            by_size = search.sizes_found()
            max_size = memory.max_fitting_size(by_size)
            if max_size < len(by_size):
                reason = memory.too_many(max_size + 1, by_size[max_size], "itemsets", is_exact=False)
                early_stop = EarlyStop(max_size, reason)
                checkpoint.forget_unsaved()  # Their records are about to move.
                search.lower_max_size(max_size)
            if world.rank == 0 and not search.is_done:
                _log.info("searching: %d itemsets", sum(by_size[:max_size]))

        if len(heads) and not early_stop:
            checkpoint.add_group(heads, tree, search, records_start, search.by_size - by_size_before)

    note_efforts(world, search.class_efforts)
    return LocalItemsets(search.records, by_size[:max_size], early_stop)


def search_breadth_first(world: World, counter: SupportCounter, tree: PrefixTree, is_local: Flags) -> LocalItemsets:
    """Return the same itemsets level by level, from a `counter` of all rows. Only whole levels keep a GPU busy."""
    if not tree.is_complete:
        try:
            if counter.lists_pairs(tree):
                tree = tree.with_pieces([list_all_pairs(counter, tree)])
            else:
                tree = select_pairs(tree, counter.count_pairs(tree), counter.memory)
        except TooLargeError as error:
            return local_itemsets(tree, is_local, EarlyStop(1, str(error)))
        tree = tree.with_only_classes(is_local)
    return finish_classes(world, counter, tree, is_local)
