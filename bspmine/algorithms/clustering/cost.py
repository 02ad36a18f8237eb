"""What the costs of all k-means strategies have in common. Each strategy adds the supersteps of its own loop.

The kernels' work and the other exchanges are inferred from the dry runs in `trials`. `counts.MEANINGS` says what each
symbol counts: there are n rows, d features, k clusters and p ranks.
"""

import numpy as np
from sympy import Max, Min, Rational, Symbol, ceiling, floor

from bspmine.algorithms.clustering.centre_text import CELLS_PER_NAME, LARGE_MODEL_CELLS
from bspmine.algorithms.clustering.counts import GROWING, MEANINGS
from bspmine.algorithms.clustering.settings import KMeansSettings
from bspmine.algorithms.costing import Cost
from bspmine.algorithms.lloyd import cost as lloyd
from bspmine.algorithms.lloyd.coarse import LEAST_CENTRES, LEAST_WIDTH, MOST_WIDTH
from bspmine.algorithms.lloyd.cost import d, k
from bspmine.algorithms.lloyd.picking import RECORD_EXTRAS
from bspmine.algorithms.lloyd.tiles import GROUP_CENTRES
from bspmine.numerics.binned_sums import N_BIN_WORDS
from bspmine.preprocessing import dense_cost
from costmodel.expressions import Expr, log2, p, s
from costmodel.program import Program, Sequence, Superstep, Work

n = Symbol("n")
n_searches = Symbol("R_s")
n_candidates = Symbol("C")
n_iterations = Symbol("I")
searches_per_row = Symbol("A")
moves_per_row = Symbol("M")

SUM_WORDS = k * (2 * (d + 1) + Symbol("d_w"))
"""The words of the clusters' exact sums: two for each feature and for the weight, and more if there are outliers."""

TRIALS_PER_CENTRE = 2 + floor(Rational("0.693") * log2(k))
_LATER_ITERATIONS = Max(1, n_iterations - n_searches)
_START_SIZES = (n_searches * n, n_candidates * n, n_candidates, n_candidates * k * TRIALS_PER_CENTRE)
_ROW_SIZES = (
    n_iterations * n,
    _LATER_ITERATIONS * n,
    searches_per_row * n,
    searches_per_row * n * k,
    moves_per_row * n,
)
_CENTRE_SIZES = (n_iterations, n_iterations * k, _LATER_ITERATIONS, _LATER_ITERATIONS * k)
_END_SIZES = (n_searches * n * k, n_searches, n_searches * k)
_SIZES_AT_ANY_WIDTH = (1, n, *_START_SIZES, *_ROW_SIZES, *_CENTRE_SIZES, *_END_SIZES)
_MESSAGE_SIZES = (
    n_candidates * (d + RECORD_EXTRAS),
    n_searches * k * (d + RECORD_EXTRAS),
    n_searches * (N_BIN_WORDS + SUM_WORDS),
)
SIZES = (*_SIZES_AT_ANY_WIDTH, *(size * d for size in _SIZES_AT_ANY_WIDTH), n * dense_cost.n_columns, *_MESSAGE_SIZES)
"""All that an amount of work or of bytes may be in proportion to. The dry runs show which it is."""

_READ_BYTES = Symbol("F_s")
_READING_BACK = Work("read_scratch", bytes=_READ_BYTES).called(ceiling(_READ_BYTES / 2**15))
"""The reading of the table and of the rows' labels and bounds, where those are on disk. A call reads about 32 KiB."""


def whole_cost(
    settings: KMeansSettings, memory_limit: int | None, loop: Program, row_fraction: Expr = s, more_bytes: Expr = 0
) -> Cost:
    """Complete a strategy's `loop` with what no dry run shows: memory, scratch files, writing and scoring.

    A rank holds the features of `row_fraction` of the rows. `more_bytes` is the memory that only this strategy needs.
    """
    float_bytes = np.dtype(settings.dtype).itemsize
    all_rows = dense_cost.with_held_out(n, settings.holdout)
    algorithm = Sequence(loop, Superstep("scratch", [*dense_cost.STREAMING, _READING_BACK]))
    scoring: Program = Sequence()
    if settings.holdout:
        algorithm = Sequence(dense_cost.KEPT_ROWS, algorithm)
        scoring = _scoring(all_rows / p, float_bytes)

    dense_bytes = float_bytes * d * n * row_fraction
    received_bytes = float_bytes * d * n * (row_fraction - s)
    budget_bytes = Symbol("B") if memory_limit else None
    table_and_rows = dense_cost.memory(all_rows, dense_bytes, budget_bytes, received_bytes)
    return Cost(
        algorithm=algorithm,
        writing=_writing(),
        memory=table_and_rows + lloyd.memory(float_bytes, budget_bytes, n * row_fraction) + more_bytes,
        symbols=MEANINGS,
        growing=GROWING,
        scoring=scoring,
        sizes=SIZES,
        sizes_by_unit=dict.fromkeys(("rows", "searched", "moved", "pairs"), _SIZES_AT_ANY_WIDTH),
    )


def _writing() -> Program:
    """Return the work of writing the model, for which a large one has a kernel of its own."""
    is_large = Min(1, floor((k + CELLS_PER_NAME) * d / LARGE_MODEL_CELLS))
    small = Work("write_centres", cells=(1 - is_large) * k * d).called(1 - is_large)
    large = Work("write_large_centres", cells=is_large * k * d, features=is_large * d).called(is_large)
    return Superstep("write", [small, large])


def _scoring(rows: Expr, float_bytes: int) -> Program:
    """Return the work of scoring the held-out rows. A rank assigns all `rows` of its shard, and keeps only those."""
    float32_rows = rows * float_bytes / 4
    padded_cells = GROUP_CENTRES * ceiling(k / GROUP_CENTRES) * d
    is_coarse = Min(1, floor(k / LEAST_CENTRES), floor(d / LEAST_WIDTH), floor(MOST_WIDTH / d))
    searching = Work(
        "search_rows",
        rows=rows,
        searched=rows,
        values=float32_rows * d,
        pairs=float32_rows * k,
        products=(1 - is_coarse) * float32_rows * padded_cells,
        coarse=is_coarse * rows * padded_cells,
    )
    measuring = Work("measure_rows", rows=rows, bytes=rows * d * float_bytes)
    return Superstep("scores", [dense_cost.encoding_for_scores(rows, d), searching, measuring])
