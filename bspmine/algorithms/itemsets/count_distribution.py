"""The strategy `count-distribution`, after Agrawal and Shafer, "Parallel Mining of Association Rules" (1996).

Every rank holds a shard of the baskets, and all of the itemsets. Level k finds the frequent itemsets of k items. All
ranks make the same candidates for it, each counts them in its own baskets, and one allreduce sums the counts. So only
counts travel, and no basket does.
"""

from collections.abc import Iterator
from dataclasses import replace
from typing import TYPE_CHECKING

from bspmine.algorithms.itemsets.candidates import NextLevel, join_and_prune, select_pairs
from bspmine.algorithms.itemsets.counting import SupportCounter
from bspmine.algorithms.itemsets.levelwise import run_levels
from bspmine.algorithms.itemsets.listed_pairs import count_listed_pairs
from bspmine.algorithms.itemsets.memory import MiningMemory
from bspmine.algorithms.itemsets.model import Itemsets
from bspmine.algorithms.itemsets.prefix_tree import PrefixTree
from bspmine.algorithms.itemsets.results import result_of_tree
from bspmine.algorithms.itemsets.settings import AprioriSettings
from bspmine.data.baskets.blocks import Baskets
from bspmine.runtime import Checkpoints, World

if TYPE_CHECKING:
    from bspmine.algorithms.costing import Cost
    from costmodel.program import Program


def program(
    world: World, baskets: Baskets, settings: AprioriSettings, checkpoints: Checkpoints | None = None
) -> Itemsets:
    """Return the frequent itemsets of all ranks' baskets."""
    counter = SupportCounter(world, baskets, MiningMemory.of(world.budget, settings))
    tree = PrefixTree.empty(settings.threshold(baskets.rows), settings.max_level)
    tree, early_stop = run_levels(count_levels, world, counter, tree, checkpoints)
    del counter  # This frees its bitmaps of the baskets, since the result needs that memory.
    return result_of_tree(world, baskets, settings, tree, early_stop)


def count_levels(world: World, counter: SupportCounter, tree: PrefixTree) -> Iterator[PrefixTree]:
    """Yield the tree of frequent itemsets after each new level. A resumed tree has some levels already."""
    while not tree.is_complete:
        if tree.depth == 0:
            tree = tree.with_items(world.allreduce(counter.count_items(), label="count 1"))
        elif tree.depth == 1:
            tree = _count_pairs(world, counter, tree)
        else:
            tree = _count_candidates(world, counter, tree)
        yield tree


def _count_candidates(world: World, counter: SupportCounter, tree: PrefixTree) -> PrefixTree:
    """Add a level from the third on. Its candidates are one batch, unless --memory is too small for that."""
    level = NextLevel(tree, counter.memory)
    for batch in join_and_prune(tree, counter.memory):
        local_counts = counter.count_support(batch)
        counts = world.allreduce(local_counts, label=f"count {level.size}", out=local_counts)
        if batch.number > 0:
            world.note(f"later batches {level.size}", len(counts))
        level.select_frequent(batch, counts)
    return level.finish()


def _count_pairs(world: World, counter: SupportCounter, tree: PrefixTree) -> PrefixTree:
    """Add level 2. Every pair of frequent items is a candidate, so there is nothing to join or prune."""
    if counter.lists_pairs(tree):
        # There are too many pairs to give each a counter. The ranks list those that occur, and sum them by an alltoall.
        return count_listed_pairs(world, counter, tree)
    local_counts = counter.count_pairs(tree)
    counts = world.allreduce(local_counts, label="count 2", out=local_counts)
    return select_pairs(tree, counts, counter.memory)


def cost(settings: AprioriSettings, memory_limit: int | None) -> "Cost":
    """Return the formulas. The levels' exchanges are stated here, and their work is inferred from dry runs."""
    from sympy import Max

    from bspmine.algorithms.itemsets import formulas, level_formulas
    from costmodel.program import Sequence

    exchanges = level_exchanges(settings.max_level, memory_limit)
    mining_bytes = Max(level_formulas.PAIRS_BYTES, level_formulas.LATER_LEVELS_BYTES)
    cost = formulas.whole_cost(settings, memory_limit, exchanges, mining_bytes)
    fetching_tree = formulas.on_gpu("finish", copied_out=formulas.NODE_BYTES * formulas.N)
    added = Sequence(level_formulas.gpu_work(settings.max_level), fetching_tree)
    sizes = formulas.growing_with(formulas.a, memory_limit)
    return replace(cost, sizes=sizes, added=added, paper_formula=formulas.REPLICATED_IN_PAPER)


def level_exchanges(max_level: int, memory_limit: int | None) -> "Program":
    """Return one allreduce for each of K levels: of m distinct items, of all pairs, and then of C[k] candidates.

    `o` is 1 if the ranks exchange lists of the pairs that occur instead, and otherwise 0. So `Repeat(..., 1 - o)` is a
    condition. Under a limit on memory, level k has A[k + 1] - A[k] further batches, each with its own allreduce.
    """
    from bspmine.algorithms.itemsets.formulas import COUNT_ITEMS, COUNTER_BYTES, PAIRS, A, C, C_b, C_l, K, j, k, o
    from costmodel.collectives import allreduce
    from costmodel.program import Program, Repeat, Sequence, Superstep

    level: Program = Superstep("count {k}", [], allreduce(C[k], COUNTER_BYTES))
    if memory_limit:
        first_batch = Superstep("count {k}", [], allreduce(C[k] - C_l[k], COUNTER_BYTES))
        later_batch = Superstep("count {k}", [], allreduce(C_b[j], COUNTER_BYTES))
        level = Sequence(first_batch, Repeat(later_batch, A[k + 1] - A[k], j, first=A[k]))

    pairs = Repeat(Superstep("count 2", [], allreduce(PAIRS, COUNTER_BYTES)), 1 - o)
    levels = [COUNT_ITEMS, pairs, Repeat(level, K - 2, k, first=3)]
    return Sequence(*levels[:max_level])
