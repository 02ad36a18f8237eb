"""The strategy `prefix-search`, after the parallel Eclat of Zaki, Parthasarathy, Ogihara and Li (1997).

A *class* holds the itemsets that begin with the same item, where items are ordered by rising count. The classes are
independent, so they are divided among the ranks. Every rank gets all baskets, searches its own classes depth first with
no exchange, and at the end the ranks gather the itemsets. That takes five supersteps, whatever the depth.

Baskets travel as *packed rows*, each a length followed by its frequent items. Dense data travels as bitmaps instead.
"""

from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np

from bspmine.algorithms.itemsets.class_assignment import assign_classes, weights_from_sample
from bspmine.algorithms.itemsets.class_search import SearchCheckpoint, search_breadth_first, search_depth_first
from bspmine.algorithms.itemsets.counting import INDEXED_ENTRY_BYTES, SupportCounter
from bspmine.algorithms.itemsets.kernels.packed import unpack_rows
from bspmine.algorithms.itemsets.kernels.rows import build_dense
from bspmine.algorithms.itemsets.kernels.visit_index import index_rows, measure_visits
from bspmine.algorithms.itemsets.memory import MiningMemory
from bspmine.algorithms.itemsets.model import Itemsets
from bspmine.algorithms.itemsets.prefix_tree import PrefixTree
from bspmine.algorithms.itemsets.results import LocalItemsets, allgather_large, gather_result
from bspmine.algorithms.itemsets.search_memory import check_all_rows_fit, starts_from_bitmaps
from bspmine.algorithms.itemsets.settings import AprioriSettings
from bspmine.backend.arrays import Flags, Int32s, Words
from bspmine.backend.intrinsics import LANES
from bspmine.data.baskets.blocks import Baskets, in_parts
from bspmine.runtime import Checkpoints, World
from bspmine.runtime.task_checkpoints import open_task_checkpoint

if TYPE_CHECKING:
    from bspmine.algorithms.costing import Cost
    from costmodel.program import Program


def program(
    world: World, baskets: Baskets, settings: AprioriSettings, checkpoints: Checkpoints | None = None
) -> Itemsets:
    """Return the frequent itemsets of all ranks' baskets."""
    with open_task_checkpoint(world, checkpoints) as task_checkpoint:
        checkpoint = SearchCheckpoint(world, task_checkpoint, baskets.names)
        counter = SupportCounter(world, baskets, MiningMemory.of(world.budget, settings))

        tree = PrefixTree.empty(settings.threshold(baskets.rows), settings.max_level)
        tree = tree.with_items(world.allreduce(counter.count_items(), label="count 1"))
        tree = checkpoint.in_saved_order(tree)
        if settings.paths is None:  # A pilot checks the whole data, and not its sample.
            check_all_rows_fit(tree.item_counts, baskets.rows, world.size, settings.search_condenses, counter.memory)

        # All ranks get the same weights, so they work out the same owners.
        local_weights = weights_from_sample(baskets, tree) if world.size > 1 else np.zeros(tree.n_items, np.int64)
        is_unfinished = checkpoint.unfinished_classes(tree.n_items)
        weights = np.where(is_unfinished, world.allreduce(local_weights, label="weigh"), 0)
        owners = assign_classes(weights, baskets.speeds or [1] * world.size)
        is_local = (owners == world.rank) & is_unfinished

        local_sets = _search_all_rows(world, counter, tree, is_local, settings, checkpoint)
        del counter
        local_sets = checkpoint.with_saved_sets(local_sets)
        return gather_result(world, baskets, settings, tree.code_of_item, local_sets, settings.search_condenses)


def _search_all_rows(
    world: World,
    counter: SupportCounter,
    tree: PrefixTree,
    is_local: Flags,
    settings: AprioriSettings,
    checkpoint: SearchCheckpoint,
) -> LocalItemsets:
    """Gather all ranks' rows, and return the itemsets of this rank's classes."""
    condenses = settings.search_condenses
    # If any rank searches on a GPU, it needs packed rows, and so all ranks must send those.
    uses_gpus = world.budget.device_bytes is not None and not condenses
    from_bitmaps = starts_from_bitmaps(tree.item_counts, counter.baskets.rows, condenses)
    if settings.paths:
        from_bitmaps = settings.paths.starts_from_bitmaps
    if from_bitmaps and not uses_gpus:
        bitmaps = _gather_bitmaps(world, counter, tree)
        return search_depth_first(world, bitmaps, tree, is_local, settings, checkpoint)

    cells = _gather_packed_rows(world, counter, tree)
    if uses_gpus and world.gpu:
        all_baskets = replace(counter.baskets, blocks=unpack_rows(cells, tree.code_of_item, out=cells))
        counter.release()
        counter = SupportCounter(world, all_baskets, counter.memory, has_some_classes=True)
        return search_breadth_first(world, counter, tree, is_local)

    # Whether a set is closed or maximal also depends on the items before its first, so that needs whole rows.
    sizes = measure_visits(cells, tree.n_items, whole_rows=condenses)
    index = index_rows(cells, sizes, is_local, whole_rows=condenses)
    return search_depth_first(world, index, tree, is_local, settings, checkpoint)


def _gather_packed_rows(world: World, counter: SupportCounter, tree: PrefixTree) -> Int32s:
    chunks = list(counter.packed_chunks(tree, counter.n_chunks(INDEXED_ENTRY_BYTES)))
    cells = chunks[0] if len(chunks) == 1 else np.concatenate(chunks)
    del chunks
    world.note("packed", len(cells))
    return allgather_large(world, cells, label="rows")


def _gather_bitmaps(world: World, counter: SupportCounter, tree: PrefixTree) -> Words:
    """Return a bitmap over all ranks' rows for each item, as uint64 of shape (n_items, n_words).

    The ranks' bitmaps are joined in whole SIMD vectors. The zeros that this leaves between them change no count.
    """
    baskets = counter.baskets
    gpu = world.gpu
    world.use(None)  # The search reads the bitmaps on the CPU, so they are built there.
    chunks = in_parts(baskets.blocks, counter.n_chunks(INDEXED_ENTRY_BYTES))
    bitmaps = (build_dense(chunk, tree.code_of_item, len(baskets.names)) for chunk in chunks)
    # An allgather joins along the first axis, so the shape is (n_vectors, n_items, LANES) for now.
    vectors = np.concatenate([words.reshape(tree.n_items, -1, LANES).swapaxes(0, 1) for words in bitmaps])
    world.note("vectors", len(vectors))
    vectors = allgather_large(world, vectors, label="rows")
    world.use(gpu)
    return np.ascontiguousarray(vectors.swapaxes(0, 1)).reshape(tree.n_items, -1)


def cost(settings: AprioriSettings, memory_limit: int | None) -> "Cost":
    """Return the formulas, for m distinct items of which f are frequent.

    A rank sends T_c packed cells or, if z is 1, T_v vectors for each item. It has T_g words of itemsets to gather. The
    work, and the small exchange of the itemsets' numbers, are inferred from dry runs.
    """
    from sympy import Max

    from bspmine.algorithms.itemsets import formulas
    from bspmine.algorithms.itemsets.formulas import BUSIEST, CELL_BYTES, N_g, T_c, T_v, c, f, n, z
    from bspmine.algorithms.itemsets.kernels.visit_index import VISIT_BYTES
    from bspmine.algorithms.itemsets.kernels.words import VECTOR_BYTES
    from costmodel.collectives import allgather, allreduce
    from costmodel.expressions import s
    from costmodel.program import Repeat, Sequence, Superstep

    exchanges = Sequence(
        formulas.COUNT_ITEMS,
        Superstep("weigh", [], allreduce(f, formulas.NUMBER_BYTES)),
        Repeat(Superstep("rows", [], allgather(T_c, CELL_BYTES)), 1 - z),
        Repeat(Superstep("rows", [], allgather(f * T_v, VECTOR_BYTES)), z),
        formulas.GATHER_ITEMSETS,
    )

    bitmap_bytes = f * n * (2 + s) / 8  # A rank holds its own bits, and all bits as gathered and as searched.
    index_bytes = c * (CELL_BYTES + VISIT_BYTES * BUSIEST)
    arena_bytes = 8 * c**2 / Max(1, n * f)  # A class has c/f visits of half a row, and a cell in them takes 16 bytes.
    record_bytes = CELL_BYTES * N_g * (1 + BUSIEST)
    mining_bytes = z * bitmap_bytes + (1 - z) * (index_bytes + arena_bytes) + record_bytes
    cost = formulas.whole_cost(settings, memory_limit, exchanges, mining_bytes, settings.search_condenses)

    added = [formulas.COPY_FOR_ITEMS, _weighing()]
    if not settings.search_condenses:
        all_row_bytes = CELL_BYTES * (formulas.t + n)
        added.append(formulas.on_gpu("sizes", all_row_bytes, copied_out=formulas.NODE_BYTES * BUSIEST * formulas.N))
    return replace(
        cost, fraction_by_label={"sizes": BUSIEST}, added=Sequence(*added), paper_formula=formulas.INDEPENDENT_IN_PAPER
    )


def _weighing() -> "Program":
    """Return the work of weighing the classes. The bounds on a rank's sample are far from any dry run's size."""
    from sympy import Max, Min

    from bspmine.algorithms.itemsets.class_assignment import MAX_SAMPLE_ITEMS, MIN_SAMPLE_ROWS, SAMPLE_DIVISOR
    from bspmine.algorithms.itemsets.formulas import f, n, t
    from costmodel.expressions import p, s
    from costmodel.program import Repeat, Superstep, Work

    items = Min(s * t, Max(MIN_SAMPLE_ROWS * t / Max(1, n), s * t / SAMPLE_DIVISOR), MAX_SAMPLE_ITEMS)
    work = [
        Work("pack_rows", items=items, cells=items),
        Work("index_rows", cells=items, visits=items),
        Work("list_pairs", visits=items, cells=items * Min(f, t / Max(1, n)) / 2),
    ]
    return Repeat(Superstep("weigh", work), Min(1, p - 1))
