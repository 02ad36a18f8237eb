"""What "auto" weighs for itemsets: the leading terms of count distribution and of prefix search.

The amounts follow from the items' own counts, as if the items were independent. The partitioned strategies are left to
`predict`, since they repeat count distribution's work and move the rows as well.
"""

import math
from typing import NamedTuple

import numpy as np

from bspmine.algorithms.choosing import CandidateStrategies, StrategyChoice
from bspmine.algorithms.itemsets.counting import DENSE_FROM
from bspmine.algorithms.itemsets.kernels.class_sizes import estimate_itemsets
from bspmine.algorithms.itemsets.kernels.rows import count_items
from bspmine.algorithms.itemsets.kernels.words import INT32_BYTES, WORD_BITS
from bspmine.algorithms.itemsets.memory import MiningMemory
from bspmine.algorithms.itemsets.search_memory import all_rows_bytes, starts_from_bitmaps
from bspmine.algorithms.itemsets.settings import AprioriSettings
from bspmine.backend.arrays import Int32s
from bspmine.data.baskets.blocks import Baskets, in_parts, size_of
from bspmine.runtime import World
from costmodel.leading_terms import LeadingTerms
from costmodel.words import size

COUNT_DISTRIBUTION = "count-distribution"
PREFIX_SEARCH = "prefix-search"

_BUDGET_DIVISOR = 16
"""Under a limit on memory, the rows whose items are being counted take the budget divided by this."""
_CANDIDATES_PER_SPARSE_SET = 20
"""Among sparse items, about so many candidates are counted for each that is frequent."""
_LONGEST_COUNTED = 64
"""There are more sets of up to so many items than any estimate, so a higher limit on their size changes nothing."""
_MIN_CLASSES_PER_RANK = 5
"""Classes differ in size, so a rank needs about so many for the load to be even."""


class _RoughJob(NamedTuple):
    """`item_counts` has the rows of each frequent item, and `n_entries` counts all items of all rows."""

    item_counts: Int32s
    n_entries: int
    n_rows: int
    min_count: int
    n_itemsets: float
    n_ranks: int


def choose(world: World, baskets: Baskets, settings: AprioriSettings) -> StrategyChoice:
    """Apply the rules on memory, condensed sets and GPUs, and else return the two candidates."""
    code_counts = _count_codes(world, baskets)
    min_count = settings.threshold(baskets.rows)
    item_counts = np.sort(code_counts[code_counts >= min_count])

    memory = MiningMemory.of(world.budget, settings)
    needed = all_rows_bytes(item_counts, baskets.rows, world.size, settings.search_condenses, memory)
    if needed > memory.all_rows_bytes:
        amount = f" in about {size(needed)}" if math.isfinite(needed) else ""
        available = f"{memory.budget} leaves it {size(memory.all_rows_bytes)}"
        return COUNT_DISTRIBUTION, f"{PREFIX_SEARCH} would hold all baskets{amount}, and {available}"
    if settings.search_condenses:
        return PREFIX_SEARCH, f"it finds the {settings.kind} sets without making all frequent ones"
    if world.budget.device_bytes:
        return COUNT_DISTRIBUTION, "it keeps a GPU busiest, and sends no baskets"

    n_itemsets = _estimate_itemsets(item_counts, baskets.rows, min_count, settings.max_level)
    job = _RoughJob(item_counts, int(code_counts.sum()), baskets.rows, min_count, n_itemsets, world.size)
    terms = {COUNT_DISTRIBUTION: _count_distribution(job, memory), PREFIX_SEARCH: _prefix_search(job)}
    return CandidateStrategies(terms)


def _count_codes(world: World, baskets: Baskets) -> Int32s:
    """Return the number of all ranks' rows that hold each code. They are counted on the CPU, outside the trace."""
    n_chunks = 1
    if world.budget.limit:
        row_bytes = INT32_BYTES * sum(size_of(baskets.blocks))
        n_chunks += _BUDGET_DIVISOR * row_bytes // world.budget.bytes
    counts = np.zeros(len(baskets.names), np.int32)
    for chunk in in_parts(baskets.blocks, n_chunks):
        chunk_counts, _ = count_items.cpu(chunk, len(counts))
        counts += chunk_counts
    return world.allreduce(counts, label="item counts", out=counts)


def _estimate_itemsets(item_counts: Int32s, n_rows: int, min_count: int, max_size: int) -> float:
    """All itemsets are one class whose head is in every row. They are no more than all sets of up to `max_size`."""
    n_items = len(item_counts)
    offsets = np.array([0, n_items], np.int32)
    (n_itemsets,), _ = estimate_itemsets.cpu(offsets, item_counts, np.array([n_rows], np.int32), min_count)
    longest = min(max_size, _LONGEST_COUNTED)
    return min(float(n_itemsets), math.comb(n_items + longest, longest))


def _count_distribution(job: _RoughJob, memory: MiningMemory) -> LeadingTerms:
    item_counts, n_entries, n_rows, min_count, n_itemsets, p = job
    dense_counts = item_counts[item_counts >= n_rows / DENSE_FROM]
    n_pairs = _pair_occurrences(item_counts, n_rows) - _pair_occurrences(dense_counts, n_rows)
    n_counters = len(item_counts) ** 2 / 2
    scan = {"rows": n_rows / p, "items": n_entries / p, "pairs": n_pairs / p}

    terms = LeadingTerms(p)
    if memory.lists_pairs(len(item_counts), int(item_counts.sum()), n_rows):
        terms.work("list_pairs", visits=n_entries / p, cells=n_pairs / p)
        terms.work("sum_pairs", pairs=2 * n_pairs / p)
        terms.exchange("alltoall", 3 * INT32_BYTES * n_pairs / p)
        terms.work("project_by_class", **scan)
    else:
        terms.work("build_dense", items=n_entries / p)
        terms.work("count_dense_pairs", words=len(dense_counts) ** 2 / 2 * n_rows / WORD_BITS / p)
        terms.exchange("allreduce", INT32_BYTES * n_counters)
        if len(dense_counts) < len(item_counts):
            terms.work("count_sparse_pairs", **scan, counters=n_counters)
            terms.work("project", **scan)

    n_candidates = n_itemsets * (1 if 2 * len(dense_counts) > len(item_counts) else _CANDIDATES_PER_SPARSE_SET)
    n_levels = math.log2(n_itemsets + 1)
    terms.work("join_and_prune", n_levels, prefixes=n_itemsets / 2, probes=n_candidates)
    terms.work("count_support", n_levels, candidates=n_candidates, words=n_candidates * min_count / WORD_BITS / p)
    terms.exchange("allreduce", INT32_BYTES * n_candidates / n_levels, times=n_levels)
    terms.work("plan_level", n_levels, nodes=n_itemsets)
    terms.work("select_level", n_levels, nodes=n_itemsets, candidates=n_candidates, itemsets=n_itemsets)
    return terms


def _prefix_search(job: _RoughJob) -> LeadingTerms:
    item_counts, n_entries, n_rows, min_count, n_itemsets, p = job
    n_items = len(item_counts)
    n_busy = min(p, max(1, n_items / _MIN_CLASSES_PER_RANK))
    n_words = n_itemsets * min_count / WORD_BITS

    terms = LeadingTerms(p)
    terms.exchange("allreduce", 2 * INT32_BYTES * n_items, times=2)  # The items' counts, and the classes' weights.
    if starts_from_bitmaps(item_counts, n_rows, condenses=False):
        terms.work("build_dense", items=n_entries / p)
        terms.exchange("allgather", n_items * n_rows / 8)
        n_words += n_items**2 / 2 * n_rows / WORD_BITS
        visiting = {}
    else:
        n_cells = float(item_counts.sum()) + n_rows  # A packed row begins with its length.
        terms.work("pack_rows", rows=n_rows / p, items=n_entries / p, cells=n_cells / p)
        terms.exchange("allgather", INT32_BYTES * n_cells)
        terms.work("measure_visits", cells=n_cells)
        # A class is never divided among ranks.
        n_visits = float(max(item_counts.sum() / n_busy, item_counts.max(initial=0)))
        terms.work("index_rows", cells=n_cells, visits=n_visits)
        visiting = {"visits": n_visits, "cells": _pair_occurrences(item_counts, n_rows) / n_busy}
    terms.work("search_classes", **visiting, words=n_words / n_busy, nodes=n_itemsets / n_busy)
    terms.exchange("allgather", 2 * INT32_BYTES * n_itemsets)
    terms.work("expand_nodes", itemsets=n_itemsets)
    return terms


def _pair_occurrences(item_counts: Int32s, n_rows: int) -> float:
    """Return how often any two of the items with these counts are in the same row."""
    return float(item_counts.sum()) ** 2 / (2 * n_rows)
