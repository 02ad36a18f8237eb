"""The formulas for a rank's peak memory while it grows trees, and while the first rank writes them.

A rank always has its shard of the table. It adds the attribute lists with the nodes that are growing, and it frees
those before it writes. The constants are the bytes of the arrays that the code allocates.
"""

from sympy import Max, Min, ceiling, floor

from bspmine.algorithms.trees.cost import FILLED, IS_PARALLEL, TREE_FRACTION, WORD, L, M, N, R, S, T, W, a, c, n, y, z
from bspmine.algorithms.trees.limits import RUN_BYTES
from bspmine.algorithms.trees.segment_owners import OWNER_BYTES
from bspmine.algorithms.trees.settings import TreeSettings
from bspmine.algorithms.trees.tiling import BATCH_ENTRIES, MAX_BATCH_TREES
from bspmine.algorithms.trees.tree import NODE_WORDS
from bspmine.data.tables.columns import ROUND_VALUES
from bspmine.data.tables.table import VALUES_BUDGET_DIVISOR
from costmodel.expressions import Expr, p, s

_WEIGHT_BYTES = 4
_PAIR_BUFFER_BYTES = 36
"""A sample sort takes these bytes for each of a rank's rows, for the pairs that leave and those that arrive."""
_SLOT_BYTES = 8
_REQUEST_BYTES = 4
_SLOT_WEIGHT_BYTES = 5
"""With spread rows, an entry takes these bytes beside its target: always, while it is asked for, and for a weight."""

_PIECES_OF_BUDGET = 0.4
"""A piece of lists on the disk takes a tenth of the budget. Its copies, or a bucket's sort, make that about this."""

_SEGMENT_BYTES = 100
_SHARED_SEGMENT_BYTES = _SEGMENT_BYTES + 32 * c
"""A level takes these bytes for each list and node. Ranks that share a list also keep the sums before their parts."""
_SPLIT_NODE_BYTES = 64 * c
_GROWING_NODE_BYTES = 32 + WORD * c
_ASSEMBLED_NODE_BYTES = 75
"""A node takes these bytes while its sides are added up, until its tree is grown, and while that is put together."""
_MODEL_BYTES = N * (25 + WORD * c) + 4 * L
_EXPORTED_NODE_BYTES = 270
"""The text and the SQL of a single tree take these bytes for each node, mostly in Python's strings."""


def with_shared_lists(settings: TreeSettings, memory_limit: int | None) -> Expr:
    """Return the memory of a rank that has a p-th of every list. If z is 1, no term has n without a division by p."""
    entries = a * n / p
    sample_bytes = WORD * entries * FILLED if settings.is_forest else 0
    nodes = _node_bytes(settings, _SHARED_SEGMENT_BYTES, run_fraction=1 - z + z / p)
    growing = sample_bytes + nodes

    sorting = IS_PARALLEL * _PAIR_BUFFER_BYTES * n / p
    bucket_numbers = IS_PARALLEL * entries
    unspread = _row_bytes(settings) * n + bucket_numbers + Max(sorting, growing + WORD * n / p)

    if settings.is_forest:
        growing += entries * _SLOT_WEIGHT_BYTES
    fetching = entries * Max(_REQUEST_BYTES, y)
    spread = (_row_bytes(settings) + WORD) * n / p + entries * (_SLOT_BYTES + y) + Max(fetching, growing)
    unspilled = nodes + _row_bytes(settings) * ((1 - z) * n + z * 2 * entries)
    return _peak(settings, memory_limit, WORD * entries + (1 - z) * unspread + z * spread, unspilled)


def with_whole_lists(settings: TreeSettings, memory_limit: int | None, moves_segments: bool = False) -> Expr:
    """Return the memory of a rank that has ⌈a/p⌉ whole columns and lists."""
    n_lists = ceiling(a / p)
    entries = n_lists * n
    segment_bytes = _SEGMENT_BYTES
    if settings.is_forest:
        entries += n_lists * n * FILLED
    if moves_segments:  # They are held where they were, packed for sending, and as they arrive.
        entries += IS_PARALLEL * (n_lists * n + a * n / p)
        segment_bytes += OWNER_BYTES
    unspilled = _row_bytes(settings) * n + _node_bytes(settings, segment_bytes, run_fraction=n_lists / a)
    return _peak(settings, memory_limit, _column_bytes(n_lists) + WORD * (entries + n) + unspilled, unspilled)


def with_all_lists(settings: TreeSettings, memory_limit: int | None) -> Expr:
    """Return the memory of a rank that has all columns and lists, and a sample of those for each tree of a batch."""
    n_trees = Max(1, Min(ceiling(T / p), MAX_BATCH_TREES, floor(BATCH_ENTRIES / (a * n))))
    if memory_limit:
        n_trees = 1
    samples = n_trees * n * (WORD * a * FILLED + _WEIGHT_BYTES)
    nodes = _node_bytes(settings, _SEGMENT_BYTES, n_trees=n_trees, model_fraction=TREE_FRACTION)

    # The trees travel as words, which a rank holds beside the model: its own, and then those of all ranks.
    packed_bytes = WORD * (N * (NODE_WORDS + c) + L)
    gathering = _MODEL_BYTES + IS_PARALLEL * packed_bytes * (1 + TREE_FRACTION)
    mining = _column_bytes(a) + WORD * a * n + y * n + Max(samples + WORD * n + nodes, gathering)
    return _peak(settings, memory_limit, mining, _row_bytes(settings) * n + Max(nodes, gathering))


def _peak(settings: TreeSettings, memory_limit: int | None, mining_bytes: Expr, unspilled_bytes: Expr) -> Expr:
    """Return the shard's bytes, and the larger of what mining and writing add.

    Under a limit, the values and the lists have parts of the budget M. The `unspilled_bytes` cannot go to the disk.
    """
    shard_bytes = WORD * (a + 1) * n * s
    if memory_limit:
        most_values = M / VALUES_BUDGET_DIVISOR
        shard_bytes = Min(shard_bytes, most_values)
        mining_bytes = Min(mining_bytes, IS_PARALLEL * most_values + _PIECES_OF_BUDGET * M + unspilled_bytes)
    writing_bytes = _MODEL_BYTES if settings.is_forest else _MODEL_BYTES + N * _EXPORTED_NODE_BYTES
    return shard_bytes + Max(mining_bytes, writing_bytes)


def _row_bytes(settings: TreeSettings) -> Expr:
    """Return the bytes of a row's target, and of its weights in the training data and in a bootstrap sample."""
    return y + _WEIGHT_BYTES * (bool(settings.holdout) + settings.is_forest)


def _column_bytes(n_columns: Expr) -> Expr:
    """Return the bytes of other ranks' rows in so many whole columns, and of the buffer from which a rank sends."""
    received = n_columns * n * (p - 1) / p
    return WORD * (received + Min(received, ROUND_VALUES * (p - 1)))


def _node_bytes(
    settings: TreeSettings, segment_bytes: Expr, n_trees: Expr = 1, run_fraction: Expr = 1, model_fraction: Expr = 1
) -> Expr:
    """Return the bytes for the nodes of `n_trees` that grow at once, and for a rank's part of the finished forest.

    They are the most at the widest level, when about half of the nodes exist, or else at the end.
    """
    n_nodes = 2 * S * n_trees / T
    runs_of_node = run_fraction * R / Max(1, S)
    level_bytes = W * (a * segment_bytes + _SPLIT_NODE_BYTES + RUN_BYTES * runs_of_node)
    at_widest_level = level_bytes + n_nodes * _GROWING_NODE_BYTES / 2
    at_end = n_nodes * (_GROWING_NODE_BYTES + _ASSEMBLED_NODE_BYTES)
    finished = _MODEL_BYTES * model_fraction if settings.is_forest else 0
    return finished + Max(at_widest_level, at_end)
