"""What the costs of both strategies have in common. Each strategy states the exchanges of its own loop.

The kernels' work and the other exchanges are inferred from dry runs. `counts.MEANINGS` says what each symbol counts.
"""

from collections.abc import Callable

from sympy import Max, Min, ceiling, symbols

from bspmine.algorithms.boosting.bins import ROUND_VALUES
from bspmine.algorithms.boosting.counts import MEANINGS
from bspmine.algorithms.boosting.footprint import CELL_BYTES, OUTPUT_BYTES, ROW_BYTES
from bspmine.algorithms.boosting.kernels.histograms import PANEL_ATTRIBUTES
from bspmine.algorithms.boosting.kernels.layout import SPLIT_WORDS
from bspmine.algorithms.boosting.settings import BoostingSettings
from bspmine.algorithms.costing import Cost
from bspmine.algorithms.tabular.scoring_cost import shuffled_rows, tallying
from bspmine.data.tables.table import VALUES_BUDGET_DIVISOR
from costmodel.collectives import Exchange, allgather, reduce_scatter
from costmodel.expressions import Expr, p, s
from costmodel.program import Program, Repeat, Sequence, Superstep, Work
from costmodel.repetition import repeated_superstep

n, n_s, a, c, c_o, k, R, D, S, P, U, V, N = symbols("n n_s a c c_o k R D S P U V N")
c_s, c_c, V_o, E, z, b, b_s, B, F = symbols("c_s c_c V_o E z b b_s B F")

SPLIT_WORDS_OF_PAIRS = 2 * P * SPLIT_WORDS
_TREES = R * k
_PASSES = R + 1
_OWNED_FRACTION = ceiling(a / p) / a
_NODE_BYTES = 150
"""A node's arrays are held twice when the trees are joined."""
_FIXED_BYTES = 2**22

_BY_ROWS = (V * n, _PASSES * n, R * n, _PASSES * k * n, _TREES * n, n)
_BY_NODES = (S, D, S + _TREES, _TREES, _PASSES, _TREES + k, _PASSES * k, N, 1, a, b_s)
_SIZES_BY_UNIT = {
    "calls": _BY_NODES,
    "rows": _BY_ROWS,
    "scores": _BY_ROWS,
    "steps": (n * a,),
    "entries": (n,),
    "values": (n * a,),
    "sampled": (n_s * a,),
    "splits": (S,),
    "h of sample": (n_s * a,),
    "h of bins": (a,),
    "h of columns": (n * a,),
    "h of targets": (n,),
    "h of loss": (_PASSES * k, _PASSES),
    "h of medians": (N,),
}
"""A job may have a million times the rows of a dry run, and the same nodes. So no chance may mix the two kinds."""


def in_batches(
    label: str, times: Expr, collective: Callable[[Expr, int], Exchange], entries: Expr, item: int, *work: Work
) -> Program:
    """Return so many supersteps of a collective, each of the mean size. The entries and the work are totals."""
    name, all_bytes = collective(entries, item)
    return repeated_superstep(label, times, work, Exchange(name, all_bytes / Max(1, times)))


def best_splits(*work: Work) -> Program:
    """Return the supersteps in which every rank offers a split for both siblings of each pair."""
    return in_batches("splits", S, allgather, SPLIT_WORDS_OF_PAIRS, 8, *work)


def summing(settings: BoostingSettings, has_all_rows: bool) -> Work:
    """Return the work of summing all histograms. It is stated, as a dry run has one block and few attributes."""
    local_rows, local_attributes, summed_cells = _local_sizes(has_all_rows)
    learning_fraction = (1 - (settings.holdout or 0)) * (1 - settings.validation_fraction) * settings.subsample
    work = Work(
        "sum_histograms",
        rows=U * local_rows * ceiling(local_attributes / PANEL_ATTRIBUTES),
        values=U * local_rows * local_attributes * learning_fraction,
        cells=b * P * summed_cells,
    )
    return work.called(b * S)


def searching(settings: BoostingSettings) -> Work:
    """Return the work of searching both siblings of all pairs. A tree's root has no sibling."""
    n_searches = (2 * P - _TREES) * ceiling(settings.max_features * a) / a
    return Work("search_histograms", cells=n_searches * c_s, categories=n_searches * c_c).called(S)


def _local_sizes(has_all_rows: bool) -> tuple[Expr, Expr, Expr]:
    """Return the rows, the attributes and the cells of a histogram that the busiest rank sums."""
    return (n, ceiling(a / p), c_o) if has_all_rows else (n * s, a, c)


def boosting_cost(settings: BoostingSettings, memory_limit: int | None, algorithm: Program, has_all_rows: bool) -> Cost:
    """Complete what a strategy states with its memory, writing and scoring."""
    local_rows, local_attributes, summed_cells = _local_sizes(has_all_rows)
    block_bytes = local_attributes + 8 * ceiling(local_attributes / 8) + ROW_BYTES + OUTPUT_BYTES * k
    return Cost(
        algorithm=algorithm,
        exact=_exact_exchanges(has_all_rows),
        writing=Superstep("write", [Work("write_boosted_trees", trees=_TREES, nodes=N)]),
        memory=_memory(settings, memory_limit, local_rows * block_bytes, summed_cells, has_all_rows),
        symbols=MEANINGS,
        scoring=_scoring(settings) if settings.holdout else Sequence(),
        sizes=(*_BY_ROWS, *_BY_NODES),
        sizes_by_unit=_SIZES_BY_UNIT,
        fractions=(s, _OWNED_FRACTION),
        added=_further_blocks(local_rows, local_attributes),
    )


def _exact_exchanges(has_all_rows: bool) -> Program:
    """Return the exchanges whose bytes a trace must show exactly. Those are totals, as a mean would be rounded."""
    splits = repeated_superstep("splits", S, [], allgather(0, 8), first_exchange=allgather(SPLIT_WORDS_OF_PAIRS, 8))
    if has_all_rows:
        return splits
    all_cells = reduce_scatter(p * P * c_o, CELL_BYTES)
    histograms = repeated_superstep("histograms", S, [], reduce_scatter(0, CELL_BYTES), first_exchange=all_cells)
    return Repeat(Sequence(histograms, splits), 1 - z)


def _further_blocks(local_rows: Expr, local_attributes: Expr) -> Program:
    """Return what a dry run's one block in memory does not show: the calls for other blocks, and the scratch files.

    A block's order is read and written when it is divided, and its bins and gradients are read when it is summed.
    """
    read_bytes = D * (local_attributes + 4) + S * (local_attributes + 8) + _TREES * 28 + R * 12
    written_bytes = 2 * local_attributes + D * 4 + _TREES * 20
    work = [
        Work("move_marked_rows", rows=0).called((b - 1) * D),
        Work("read_scratch", bytes=F * local_rows * read_bytes).called(F * b * 2 * (D + S)),
        Work("write_scratch", bytes=F * local_rows * written_bytes).called(F * b * D),
    ]
    return Superstep("blocks", work)


def _memory(
    settings: BoostingSettings, memory_limit: int | None, row_bytes: Expr, summed_cells: Expr, has_all_rows: bool
) -> Expr:
    """Return the bytes of the table's shard, and of the sample for the bins or else of the blocks and histograms."""
    shard_bytes = 8 * (a + 1) * n * s
    if memory_limit:
        shard_bytes = Min(shard_bytes, B / VALUES_BUDGET_DIVISOR)
    sample_bytes = 8 * Min(ROUND_VALUES, n_s * ceiling(a / p)) * (2 + Min(1, p - 1))

    # A batch may have half of the leaves. Trees that stay small have fewer.
    n_leaves = Min(settings.max_leaves, P / _TREES)
    received_cells = 0 if has_all_rows else (1 - z) * c_o
    histogram_cells = n_leaves * c_s + n_leaves / 2 * (settings.threads * summed_cells + received_cells)
    working_bytes = Min(1, ceiling(F)) * settings.threads * row_bytes / b
    growing_bytes = (1 - F) * row_bytes + working_bytes + CELL_BYTES * histogram_cells + _NODE_BYTES * N
    return shard_bytes + _FIXED_BYTES + Max(sample_bytes, growing_bytes)


def _scoring(settings: BoostingSettings) -> Program:
    """Return a rank's work in scoring the held-out rows. All rows of its shard go down the trees."""
    descending = Work("add_boosted_trees", rows=_TREES * n / p, steps=E * n / p)
    n_shuffled = shuffled_rows(settings, n, a)
    shuffling = Work("add_boosted_trees", rows=_TREES * n_shuffled, steps=E * n_shuffled)
    return Sequence(Superstep("scores", [descending, tallying(n / p)]), Superstep("importance answers", [shuffling]))
