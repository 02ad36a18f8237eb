"""What the strategies that go level by level have in common: checkpoints, and stopping when memory runs out.

Level k of the prefix tree has the frequent itemsets of k items. A *class* is the subtree below one item.
"""

from collections.abc import Callable, Iterator
from dataclasses import replace

import numpy as np

from bspmine.algorithms.itemsets.candidates import NextLevel, join_and_prune, note_join
from bspmine.algorithms.itemsets.counting import SupportCounter
from bspmine.algorithms.itemsets.digests import codes_in_saved_order, digests_of, other_items_error
from bspmine.algorithms.itemsets.kernels.records import NODE_LENGTH, flatten_classes
from bspmine.algorithms.itemsets.memory import TooLargeError
from bspmine.algorithms.itemsets.prefix_tree import PrefixTree
from bspmine.algorithms.itemsets.results import EarlyStop, LocalItemsets
from bspmine.backend.arrays import Flags
from bspmine.runtime import Checkpoints, State, World, drive

LevelLoop = Callable[[World, SupportCounter, PrefixTree], Iterator[PrefixTree]]
"""A strategy's loop. It grows a tree until that is complete, and yields it after each level."""


def run_levels(
    loop: LevelLoop, world: World, counter: SupportCounter, tree: PrefixTree, checkpoints: Checkpoints | None = None
) -> tuple[PrefixTree, EarlyStop | None]:
    """Run a strategy's loop from the empty `tree`, or from a checkpoint. Between levels, log and save checkpoints.

    Return the levels that were finished, and why the next one did not fit in memory if it did not.
    """
    levels = loop(world, counter, tree)

    def resume(arrays: State) -> State:
        nonlocal tree, levels
        tree = _with_current_codes(world, counter, replace(tree, arrays=arrays))
        levels = loop(world, counter, tree)
        return tree.arrays

    def add_level(_world: World, _arrays: State) -> State:
        nonlocal tree
        note_join(world, "joins", tree, counter.memory)
        tree = next(levels)
        if checkpoints and tree.depth == 1:
            # This is set in place, so that the loop's own tree passes it on to all later levels.
            tree.arrays["digests"] = digests_of(counter.baskets.names, tree.code_of_item)
        return tree.arrays

    try:
        drive(
            world,
            add_level,
            tree.arrays,
            until=lambda _: tree.is_complete,
            describe=lambda _: f"level {tree.depth}: {tree.by_size[-1]:,} frequent itemsets",
            checkpoints=checkpoints,
            migrate=resume,
        )
    except TooLargeError as error:
        return tree, EarlyStop(tree.depth, str(error))
    return tree, None


def _with_current_codes(world: World, counter: SupportCounter, tree: PrefixTree) -> PrefixTree:
    """Give a checkpoint's items the codes that the reader gave their names in this run, and check their counts."""
    with world.phase("checkpoint"):
        code_counts = world.allreduce(counter.count_items(), label="resumed items")
    codes = tree.code_of_item
    # The first release stored no digests. Its codes serve if they have the same counts in this run.
    if "digests" in tree.arrays and len(codes):
        frequent_codes = np.flatnonzero(code_counts >= tree.item_counts.min()).astype(np.int32)
        codes = codes_in_saved_order(tree.arrays["digests"], counter.baskets.names, frequent_codes)
    if codes.max(initial=-1) >= len(code_counts) or not np.array_equal(code_counts[codes], tree.item_counts):
        raise other_items_error()
    return tree.with_codes(codes)


def finish_classes(world: World, counter: SupportCounter, tree: PrefixTree, is_local: Flags) -> LocalItemsets:
    """Grow this rank's classes to their end with no exchange, and return their itemsets.

    The `counter` has all rows of those classes, and the nodes that they do not need are dormant in the `tree`.
    """
    early_stop = None
    try:
        while not tree.is_complete:
            note_join(world, "own joins", tree, counter.memory)
            tree = _add_level_alone(counter, tree)
    except TooLargeError as error:
        early_stop = EarlyStop(tree.depth, str(error))
    return local_itemsets(tree, is_local, early_stop)


def _add_level_alone(counter: SupportCounter, tree: PrefixTree) -> PrefixTree:
    level = NextLevel(tree, counter.memory)
    for batch in join_and_prune(tree, counter.memory):
        level.select_frequent(batch, counter.count_support(batch))
    return level.finish()


def local_itemsets(tree: PrefixTree, is_local: Flags, early_stop: EarlyStop | None) -> LocalItemsets:
    """Return the itemsets of this rank's classes in the form in which they are gathered."""
    levels = tree.host_levels()
    records = flatten_classes(levels, np.flatnonzero(is_local)) if levels else np.empty(0, np.int32)
    sizes = records[::NODE_LENGTH]
    return LocalItemsets(records, np.bincount(sizes, minlength=1)[1:].tolist(), early_stop)
