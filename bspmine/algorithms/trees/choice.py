"""What "auto" weighs for a tree or a forest: the leading terms of the strategies that give the same model."""

import math

from bspmine.algorithms.choosing import CandidateStrategies, StrategyChoice
from bspmine.algorithms.trees.kernels.candidates import CANDIDATE_WORDS
from bspmine.algorithms.trees.row_share import spreads_rows
from bspmine.algorithms.trees.segment_owners import WORTH_MOVING
from bspmine.algorithms.trees.settings import SEARCHES_PER_LEAF, TreeSettings
from bspmine.algorithms.trees.tiling import lists_per_block
from bspmine.data.tables.table import Table
from bspmine.runtime import World
from costmodel.leading_terms import LeadingTerms

_ROWS_PER_SPLIT = 20
"""A tree that nothing limits is taken to have one split for so many rows. Noisy data has more, and clean data fewer."""


def choose(world: World, table: Table, settings: TreeSettings) -> StrategyChoice:
    """There are n rows, a attributes and p ranks. An *entry* is one row of one attribute, in 8 bytes."""
    p = world.size
    n = table.rows
    a = len(table.attributes)
    if p == 1:
        return "trees" if settings.is_forest else "attributes", "one rank has nothing to share"

    # An uneven tree has about 2 log₂ n levels, and a row passes a third of them. These are sums over all trees.
    most_searched = SEARCHES_PER_LEAF * settings.max_leaf_nodes
    depth_bits = math.log2(min(n + 1, most_searched))
    levels = settings.trees * max(1, min(settings.max_depth, 2 * depth_bits))
    passes = settings.trees * min(settings.max_depth, 2 / 3 * depth_bits)
    rows_per_split = max(_ROWS_PER_SPLIT, 2 * settings.min_samples_leaf)
    nodes = settings.trees * min(2 ** min(settings.max_depth, 64), n / rows_per_split, most_searched)
    n_classes = len(table.columns[-1].categories or ()) or 2
    local_lists = math.ceil(a / p)

    def growing(lists: float, segmented_lists: float, tree_fraction: float = 1) -> LeadingTerms:
        """Pass over the entries of so many lists. For each node, a rank has a segment of the `segmented_lists`."""
        terms = LeadingTerms(p)
        entries = tree_fraction * passes * lists * n
        cells = entries * n_classes if n_classes > 2 else 0
        terms.work("scan_lists", entries=entries, cells=cells, segments=tree_fraction * nodes * segmented_lists)
        terms.work("partition_lists", entries=entries)
        return terms

    def sorting_columns(terms: LeadingTerms, n_columns: int) -> None:
        if not table.is_whole:
            terms.exchange("alltoall", 8 * n * n_columns)
        for kernel in ("key_words", "sort_words", "make_list"):
            terms.work(kernel, n_columns, entries=n * n_columns)

    def agreeing(terms: LeadingTerms, n_splits: float) -> None:
        terms.exchange("allgather", 8 * CANDIDATE_WORDS * n_splits / levels, times=levels)
        terms.exchange("allreduce", n / 8, times=levels)

    attributes = growing(local_lists, local_lists)
    sorting_columns(attributes, local_lists)
    agreeing(attributes, p * nodes)

    rows = growing(a / p, a)
    rows.work("find_buckets", a, values=n * a / p, steps=n * a / p * math.log2(p))
    rows.work("distribute_values", a, values=n * a / p)
    rows.exchange("allreduce", 0, times=2 * a)  # The splitters and the buckets' sizes are short.
    rows.exchange("alltoall", 16 * n / p, times=a)
    for kernel in ("unzip_pairs", "key_words", "sort_words", "make_bucket_list"):
        rows.work(kernel, a, entries=n * a / p)
    rows.work("sum_lists", entries=passes * n * a / p)
    rows.exchange("prefix_sum", 4 * a * (n_classes + 1) * nodes / levels, times=2 * levels)
    if spreads_rows(p, a):
        rows.work("answer_marks", slots=levels * n * a / p)
        rows.exchange("allreduce", 8 * nodes / levels, times=4 * levels)
        rows.exchange("alltoall", n * a / p / 8, times=2 * levels)
    else:
        agreeing(rows, p * nodes)

    terms = {"attributes": attributes, "rows": rows}
    if settings.is_forest:
        terms["trees"] = growing(a, a, tree_fraction=math.ceil(settings.trees / p) / settings.trees)
        sorting_columns(terms["trees"], a)
    elif lists_per_block(n, a, world.budget) == a:  # `subtree` keeps a table of all lists and nodes in memory.
        # The load is evened out after about two levels. Half of the entries move each time that the groups are halved.
        even_lists = min(local_lists, WORTH_MOVING * a / p)
        lists = even_lists + (local_lists - even_lists) * 2 / max(2, passes)
        moved = local_lists * n * math.log2(p) / 2
        terms["subtree"] = subtree = growing(lists, a / p)
        sorting_columns(subtree, local_lists)
        agreeing(subtree, nodes)
        subtree.work("copy_segments", levels / 2, entries=2 * moved)
        subtree.exchange("alltoall", 8 * moved / levels, times=levels)
    return CandidateStrategies(terms)
