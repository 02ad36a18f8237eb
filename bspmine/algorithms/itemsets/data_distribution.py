"""The strategy `data-distribution`, after Agrawal and Shafer, "Parallel Mining of Association Rules" (1996).

Every rank holds a shard of the baskets and all frequent itemsets, but makes only a p-th of each level's candidates. To
count those it needs all baskets. So at each level the shards pass round a ring, in p - 1 shifts. The ranks then gather
each other's frequent candidates. Level k finds the frequent itemsets of k items.

Baskets travel as *packed rows*: one array of *cells*, with each row's length followed by its frequent items.
"""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING

from bspmine.algorithms.itemsets.candidates import CandidateBatch, NextLevel, join_and_prune_locally
from bspmine.algorithms.itemsets.counting import RING_ENTRY_BYTES, SupportCounter
from bspmine.algorithms.itemsets.kernels.packed import ANY_LENGTH, unpack_rows
from bspmine.algorithms.itemsets.kernels.pair_lists import sum_pairs
from bspmine.algorithms.itemsets.levelwise import run_levels
from bspmine.algorithms.itemsets.listed_pairs import PairBands, list_pairs_in
from bspmine.algorithms.itemsets.memory import MiningMemory
from bspmine.algorithms.itemsets.model import Itemsets
from bspmine.algorithms.itemsets.prefix_tree import PrefixTree
from bspmine.algorithms.itemsets.results import result_of_tree
from bspmine.algorithms.itemsets.settings import AprioriSettings
from bspmine.backend.arrays import Int32s
from bspmine.data.baskets.blocks import Baskets, Slab
from bspmine.runtime import Checkpoints, World

if TYPE_CHECKING:
    from bspmine.algorithms.costing import Cost


def program(
    world: World, baskets: Baskets, settings: AprioriSettings, checkpoints: Checkpoints | None = None
) -> Itemsets:
    """Return the frequent itemsets of all ranks' baskets."""
    counter = SupportCounter(world, baskets, MiningMemory.of(world.budget, settings))
    ring = _BasketRing(world, counter)
    tree = PrefixTree.empty(settings.threshold(baskets.rows), settings.max_level)
    tree, early_stop = run_levels(partial(_count_levels, ring), world, counter, tree, checkpoints)
    return result_of_tree(world, baskets, settings, tree, early_stop)


def _count_levels(ring: "_BasketRing", world: World, counter: SupportCounter, tree: PrefixTree) -> Iterator[PrefixTree]:
    """Yield the tree of frequent itemsets after each new level. A resumed tree has some levels already."""
    while not tree.is_complete:
        if tree.depth == 0:
            tree = tree.with_items(world.allreduce(counter.count_items(), label="count 1"))
        elif tree.depth == 1:
            tree = _count_pairs(world, counter, ring, tree)
        else:
            tree = _count_candidates(world, counter.memory, ring, tree)
        yield tree


def _count_candidates(world: World, memory: MiningMemory, ring: "_BasketRing", tree: PrefixTree) -> PrefixTree:
    """Add a level from the third on. A rank's candidates are one batch, unless --memory is too small for that."""
    level = NextLevel(tree, memory)
    for batch in join_and_prune_locally(tree, memory, world.rank, world.size):
        if batch.number == 0:
            world.note("batches", batch.n_batches)
        counts = None
        for cells in ring.all_rows(tree):
            counts = ring.count_support(batch, cells, counts)
        assert counts is not None

        # The ranks agree that the new itemsets fit, before any of them takes the memory.
        plan = batch.plan(counts)  # Its size is the number of this rank's candidates that are frequent.
        n_frequent = world.allreduce(plan.size, label=f"size {level.size}").item()
        level.check_fits(n_frequent, batch.is_last)
        # A piece holds a rank's frequent candidates.
        level.add_piece(world.allgather(batch.select_piece(plan, counts), label=f"share {level.size}"))
    return level.finish()


def _count_pairs(world: World, counter: SupportCounter, ring: "_BasketRing", tree: PrefixTree) -> PrefixTree:
    """Add level 2. A rank lists and counts the pairs that occur and whose *head*, or first item, is every p-th item.

    The heads are taken in *bands*, ranges whose pairs fit in memory. Very long rows have too many pairs to list, so
    they stay out of the ring, and `bands.gather` adds their counts.
    """
    bands = PairBands(world, counter, tree, lists_own_rows=False)
    for band in bands:
        local_heads = slice(band[0] + world.rank, band[-1], world.size)
        passing_rows = ring.all_rows(tree, too_long=bands.long_rows.min_length)
        pairs = list_pairs_in(passing_rows, tree.n_items, local_heads)
        pairs = sum_pairs([pairs], bands.min_listed_count)  # This drops the pairs that cannot be frequent.
        bands.gather(pairs)  # This is an allreduce of the number of frequent pairs, and an allgather of them.
    return bands.finish()


class _BasketRing:
    """The ring of ranks that the baskets pass round. Under a limit on memory, a shard goes one chunk in each round."""

    def __init__(self, world: World, counter: SupportCounter) -> None:
        self._world = world
        self._counter = counter
        self._n_rounds = counter.n_chunks(RING_ENTRY_BYTES)
        if counter.memory.paths:
            self._n_rounds = max(self._n_rounds, counter.memory.paths.least_rounds)
        if world.budget.limit:
            self._n_rounds = world.allreduce(self._n_rounds, "max", label="rounds").item()
        world.note("rounds", self._n_rounds)
        # Every level fills the same memory, since new pages are slow to get.
        self._packed = Slab()
        self._unpacked = Slab()

    def all_rows(self, tree: PrefixTree, too_long: int = ANY_LENGTH) -> Iterator[Int32s]:
        """Yield every rank's packed rows, this one's first, without those that are too short for the next level.

        Rows of `too_long` frequent items or more are left out too.
        """
        size = tree.depth + 1
        for cells in self._counter.packed_chunks(tree, self._n_rounds, size, too_long, self._packed):
            self._world.note(f"passed {size}", len(cells))
            yield cells
            for _ in range(self._world.size - 1):
                cells = self._world.shift(cells, label=f"count {size}")
                yield cells

    def count_support(self, batch: CandidateBatch, cells: Int32s, counts: Int32s | None) -> Int32s:
        """Add the candidates' counts in some passing rows to `counts`, or to zeros."""
        blocks = unpack_rows(cells, batch.tree.code_of_item, self._unpacked.peek(len(cells)))
        baskets = replace(self._counter.baskets, blocks=blocks)
        counter = SupportCounter(self._world, baskets, self._counter.memory, has_some_classes=True, is_used_once=True)
        return counter.count_support(batch, counts)


def cost(settings: AprioriSettings, memory_limit: int | None) -> "Cost":
    """Return the formulas. At each level k from the second to K, the rows go round the ring in p - 1 shifts.

    They do so in r rounds for each of the level's A[k + 1] - A[k] batches, and T has the cells of all levels' rounds.
    The work, and the exchanges that share each level's new itemsets, are inferred from dry runs.
    """
    from sympy import Max, Min

    from bspmine.algorithms.itemsets import formulas
    from bspmine.algorithms.itemsets.formulas import CELL_BYTES, COUNTER_BYTES, A, H, K, N, Q_l, T, U, c, i, k, m, r
    from costmodel.collectives import shift
    from costmodel.expressions import p, s
    from costmodel.program import Program, Repeat, Sequence, Superstep

    shifts = Repeat(Superstep("count {k}", [], shift(T[(k - 2) * r + i], CELL_BYTES)), p - 1)
    level = Repeat(Repeat(shifts, r, i, first=0), A[k + 1] - A[k])
    steps: list[Program] = [formulas.COUNT_ITEMS, Repeat(level, K - 1, k, first=2)]
    if memory_limit:
        steps.insert(0, formulas.AGREE_ON_ROUNDS)

    # A rank holds its own packed rows, and up to two other ranks' during a shift. In these, a bare factor is bytes.
    ring_bytes = CELL_BYTES * s * c * Min(p, 3)
    pairs_bytes = 8 * s * c / p + 24 * Q_l / p**2
    counting_bytes = CELL_BYTES * s * c + formulas.BITMAP_WORD_BYTES * U / p**2
    mining_bytes = ring_bytes + Max(pairs_bytes, counting_bytes + formulas.CANDIDATE_BYTES * H / p + 24 * N)
    cost = formulas.whole_cost(settings, memory_limit, Sequence(*steps), mining_bytes)

    passing_rows = formulas.on_gpu("count {k}", uploaded=CELL_BYTES * T[(k - 2) * r], copied_out=COUNTER_BYTES * m)
    uploads = Repeat(Repeat(passing_rows, p * r * (A[k + 1] - A[k])), K - 2, k, first=3)
    fetching_sets = formulas.on_gpu("finish", copied_out=formulas.NODE_BYTES * N / p)
    added = Sequence(formulas.COPY_FOR_ITEMS, uploads, fetching_sets)
    cost = replace(cost, added=added, paper_formula=formulas.PARTITIONED_IN_PAPER)
    by_bands = dict.fromkeys(("count 2", "size 2", "share 2"), formulas.growing_with(formulas.a, memory_limit, r))
    by_batches = formulas.growing_with(A[K + 1] - formulas.a, memory_limit, r)
    return replace(cost, sizes=by_batches, sizes_by_label=by_bands)
