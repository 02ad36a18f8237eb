"""The strategy `candidate-distribution`, after Agrawal and Shafer, "Parallel Mining of Association Rules" (1996).

Level k finds the frequent itemsets of k items. The levels up to --split-level are count distribution: each rank counts
all candidates in its own baskets, and an allreduce sums the counts.

Then the *classes* are divided among the ranks. A class holds the itemsets that begin with the same item, its *head*.
One all-to-all gives each rank the baskets that its classes need. From there on a rank finishes its classes alone, and
the ranks only meet again to gather the result.

Baskets travel as *packed rows*: one array of *cells*, with each row's length followed by its items.
"""

from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np

from bspmine.algorithms.itemsets.class_assignment import assign_classes, note_efforts, weights_from_pairs
from bspmine.algorithms.itemsets.count_distribution import count_levels, level_exchanges
from bspmine.algorithms.itemsets.counting import SupportCounter, redistributed_entry_bytes
from bspmine.algorithms.itemsets.kernels.packed import unpack_rows
from bspmine.algorithms.itemsets.levelwise import finish_classes, run_levels
from bspmine.algorithms.itemsets.memory import MiningMemory
from bspmine.algorithms.itemsets.model import Itemsets
from bspmine.algorithms.itemsets.prefix_tree import PrefixTree
from bspmine.algorithms.itemsets.redistribution import MOST_RANKS_SCANNED_FOR, RowPacker
from bspmine.algorithms.itemsets.results import gather_result, result_of_tree
from bspmine.algorithms.itemsets.settings import AprioriSettings
from bspmine.backend.arrays import Int32s
from bspmine.data.baskets.blocks import Baskets, in_parts, size_of
from bspmine.data.baskets.spill import BlockStore
from bspmine.runtime import Checkpoints, World

if TYPE_CHECKING:
    from bspmine.algorithms.costing import Cost


def program(
    world: World, baskets: Baskets, settings: AprioriSettings, checkpoints: Checkpoints | None = None
) -> Itemsets:
    """Return the frequent itemsets of all ranks' baskets."""
    memory = MiningMemory.of(world.budget, settings)
    counter = SupportCounter(world, baskets, memory)
    tree = PrefixTree.empty(settings.threshold(baskets.rows), settings.last_shared_level)
    tree, early_stop = run_levels(count_levels, world, counter, tree, checkpoints)
    if early_stop or settings.last_shared_level == settings.max_level:
        return result_of_tree(world, baskets, settings, tree, early_stop)
    n_rounds = counter.n_chunks(redistributed_entry_bytes(world.size))
    del counter  # The baskets that arrive need the memory of its bitmaps.

    # Every rank has the same tree, so all work out the same owners with no exchange.
    weights = weights_from_pairs(tree)  # A class's weight is an estimate of its work.
    owners = assign_classes(weights, baskets.speeds or [1] * world.size)
    is_local = owners == world.rank
    note_efforts(world, weights[is_local])

    needed_baskets = _redistribute(world, baskets, tree, owners, n_rounds)
    counter = SupportCounter(world, needed_baskets, memory, has_some_classes=True)
    tree = replace(tree.with_only_classes(is_local), max_depth=settings.max_level)
    local_sets = finish_classes(world, counter, tree, is_local)
    del counter, needed_baskets
    return gather_result(world, baskets, settings, tree.code_of_item, local_sets)


def _redistribute(world: World, baskets: Baskets, tree: PrefixTree, owners: Int32s, n_rounds: int) -> Baskets:
    """Return the baskets of all ranks that hold a head of this rank's classes, with only those classes' items.

    Under a limit on memory the baskets go in several rounds, and those that arrive may wait on disk.
    """
    if world.budget.limit:
        n_rounds = world.allreduce(n_rounds, "max", label="rounds").item()
    packer = RowPacker(tree, owners, world.size, len(baskets.names))
    shard_bytes = np.int32().nbytes * sum(size_of(baskets.blocks))
    store = BlockStore(world.budget, held=shard_bytes)
    for chunk in in_parts(baskets.blocks, n_rounds):
        outgoing, send_lengths = packer.pack(chunk)
        arrived, receive_lengths = world.alltoall(outgoing, send_lengths, label="redistribute")
        del outgoing
        world.note("moved", max(sum(send_lengths), len(arrived)) - receive_lengths[world.rank])
        for block in unpack_rows(arrived, tree.code_of_item, out=arrived):
            store.add(block)
    return replace(baskets, blocks=store.blocks)


def cost(settings: AprioriSettings, memory_limit: int | None) -> "Cost":
    """Return the formulas: count distribution's first levels, the all-to-all, and an allgather of T_g words.

    The work and the all-to-all are inferred from dry runs. Only under a limit on memory is that exchange stated: a rank
    then sends or receives at most T[j] cells in each of r rounds.
    """
    from sympy import Max, Min

    from bspmine.algorithms.itemsets import count_distribution, formulas, level_formulas
    from bspmine.algorithms.itemsets.formulas import BUSIEST, CELL_BYTES, C_o, N, N_g, T, U_o, c_o, j, r
    from costmodel.collectives import alltoall
    from costmodel.expressions import p
    from costmodel.program import Repeat, Sequence, Superstep

    if settings.last_shared_level == settings.max_level:
        return count_distribution.cost(settings, memory_limit)

    steps = [level_exchanges(settings.last_shared_level, memory_limit)]
    if memory_limit:
        rounds = Repeat(Superstep("redistribute", [], alltoall(T[j], CELL_BYTES)), r, j, first=0)
        steps += [formulas.AGREE_ON_ROUNDS, rounds]
    exchanges = Sequence(*steps, formulas.GATHER_ITEMSETS)

    # A rank sends about as many cells as it gets. A node of its own tree takes 40 bytes with its copy for gathering.
    arrived_bytes = CELL_BYTES * c_o
    classes_bytes = BUSIEST * (formulas.BITMAP_WORD_BYTES * U_o + formulas.CANDIDATE_BYTES * C_o + 40 * N)
    own_levels_bytes = arrived_bytes + Max(arrived_bytes, classes_bytes + CELL_BYTES * N_g)
    cost = formulas.whole_cost(settings, memory_limit, exchanges, Max(level_formulas.PAIRS_BYTES, own_levels_bytes))

    # A rank that scans its rows for each of a few ranks has a buffer in which every one could get them all.
    is_scanned = Max(0, Min(1, MOST_RANKS_SCANNED_FOR + 1 - p))
    unfilled = cost.unfilled + is_scanned * Max(0, p * formulas.LOCAL_ROW_BYTES - arrived_bytes)
    own_copies = formulas.on_gpu("sizes", uploaded=arrived_bytes, copied_out=formulas.NODE_BYTES * BUSIEST * N)
    return replace(
        cost,
        unfilled=unfilled,
        sizes=formulas.growing_with(formulas.a, memory_limit),
        fraction_by_label={"sizes": BUSIEST},
        added=Sequence(level_formulas.gpu_work(settings.last_shared_level), own_copies),
        paper_formula=formulas.PARTITIONED_IN_PAPER,
    )
