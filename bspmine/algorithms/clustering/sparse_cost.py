"""The cost of k-means on a sparse table. The supersteps of the loop are those of a dense one, and the rest differs.

`counts.MEANINGS` says what each symbol counts. A row has z entries, and shares o columns with a candidate of the start.
"""

from dataclasses import replace

from sympy import Max, Symbol, ceiling

from bspmine.algorithms.clustering.cost import (
    SUM_WORDS,
    TRIALS_PER_CENTRE,
    moves_per_row,
    n,
    n_candidates,
    n_iterations,
    n_searches,
    searches_per_row,
)
from bspmine.algorithms.clustering.problem import KMeansProblem
from bspmine.algorithms.clustering.settings import KMeansSettings
from bspmine.algorithms.clustering.sparse_size import COLUMN_BYTES, ROW_BYTES
from bspmine.algorithms.costing import Cost
from bspmine.algorithms.lloyd.cost import d, k
from bspmine.algorithms.lloyd.footprint import SPARSE_CELL_BYTES, SPARSE_FEATURE_BYTES
from bspmine.algorithms.lloyd.sparse.centres import GROUP_CENTRES
from bspmine.numerics.binned_sums import N_BIN_WORDS
from bspmine.preprocessing.dense_cost import WORD, n_columns, with_held_out
from costmodel.expressions import Expr, p, s
from costmodel.program import Sequence, Superstep, Work

z = Symbol("z")
shared_columns = Symbol("o")
searched_groups = Symbol("k_g")

_ALL_GROUPS = ceiling(k / GROUP_CENTRES)
_PASSES = n_iterations + n_searches
_ROWS = (1, n, n_searches * n, n_iterations * n, _PASSES * n, moves_per_row * n)
_VISITS = (searches_per_row * n * searched_groups, n_searches * n * _ALL_GROUPS * searches_per_row / n_iterations)
_PAIRS = (n_candidates * n, n_candidates * k * TRIALS_PER_CENTRE)
_CALLS = (1, n_searches, n_iterations, _PASSES, Max(1, n_iterations - n_searches))
_ENTRIES = (*(rows * z for rows in _ROWS[1:]), n_candidates * z, n_searches * k * z)
_SIZES_BY_UNIT = {
    "rows": _ROWS,
    "moved": _ROWS,
    "visits": _VISITS,
    "products": tuple(visits * z for visits in _VISITS),
    "entries": _ENTRIES,
    "summed": _ENTRIES,
    "candidates": (n_candidates,),
    "pairs": _PAIRS,
    "matches": tuple(pairs * shared_columns for pairs in _PAIRS),
    "columns": (d, n_searches * d),
    "cells": tuple(calls * k * d for calls in _CALLS),
    "padded": (n_iterations * searched_groups * d, _PASSES * searched_groups * d, n_searches * _ALL_GROUPS * d),
    "h of drawn": (n_candidates, n_searches * k),
    "h of drawn records": (n_candidates, n_searches * k),
    "h of drawn entries": (n_candidates * z, n_searches * k * z),
    "h of inertia": (n_searches * (N_BIN_WORDS + SUM_WORDS),),
    "h of rows": (n * z, n),
    "h of losses": (n_searches,),
}
_OTHER_SIZES = (*_CALLS, *_ROWS[1:], n_candidates, n_columns, n_searches * k * d)


def sparse_cost(dense: Cost, problem: KMeansProblem, settings: KMeansSettings, strategy: str) -> Cost:
    """Turn a strategy's formulas for a dense table into those for the sparse table of which `problem` has a sample."""
    all_rows = with_held_out(n, settings.holdout)
    return replace(
        dense,
        memory=_memory(problem, settings, strategy, all_rows),
        scoring=_scoring(all_rows / p) if settings.holdout else Sequence(),
        sizes=_OTHER_SIZES,
        sizes_by_unit=_SIZES_BY_UNIT,
        sizes_by_label={},
    )


def _memory(problem: KMeansProblem, settings: KMeansSettings, strategy: str, all_rows: Expr) -> Expr:
    """Return the bytes of a rank's shard of the table, of the copies of its entries, and of the centres."""
    size = problem.sparse_size
    assert size is not None
    assert problem.table.sparse is not None
    table_row_bytes = 2 * WORD + (COLUMN_BYTES + problem.table.sparse.data.itemsize) * z
    rows_bytes = table_row_bytes * all_rows * s + (ROW_BYTES + size.copy_entry_bytes * z) * n * s
    if settings.holdout:  # The rows that are kept are copied.
        rows_bytes += table_row_bytes * n * s
    if strategy != "rows":
        rows_bytes += (2 * ROW_BYTES + size.feature_entry_bytes * z) * n * ceiling(1 - s)
    return rows_bytes + (SPARSE_CELL_BYTES * k + SPARSE_FEATURE_BYTES) * d


def _scoring(rows: Expr) -> Superstep:
    """Return the work of scoring the held-out rows. A rank assigns all `rows` of its shard, and keeps only those."""
    transposing = Work("transpose_centres", cells=k * d, padded=GROUP_CENTRES * _ALL_GROUPS * d)
    visits = rows * _ALL_GROUPS
    searching = Work("search_sparse_rows", rows=rows, visits=visits, products=visits * z, moved=0, summed=0)
    return Superstep("scores", [transposing, searching])
