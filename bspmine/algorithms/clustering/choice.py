"""What "auto" weighs for k-means: the leading terms of an iteration under `rows` and under `centroids`."""

import math
from dataclasses import replace

from bspmine.algorithms.choosing import CandidateStrategies, StrategyChoice
from bspmine.algorithms.clustering.settings import KMeansSettings
from bspmine.algorithms.lloyd.footprint import sparse_shortage
from bspmine.data.tables.table import Table
from bspmine.runtime import World
from costmodel.leading_terms import LeadingTerms

_MOVED_FRACTION = 0.15
"""About so many of the rows change their cluster in one of the early iterations."""
_SPARSE_ROW_BYTES = 64
_SPARSE_ENTRY_BYTES = 12


def choose(world: World, table: Table, settings: KMeansSettings) -> StrategyChoice:
    """There are n rows, d features, k clusters and p ranks."""
    p = world.size
    n = table.rows
    k = settings.clusters
    if p == 1:
        return "rows", "one rank has nothing to share"
    if table.sparse is not None:
        return _choose_for_sparse(world, table, k)
    d = sum(len(column.categories) if column.categories else 1 for column in table.attributes)
    all_rows_bytes = n * d * (4 if settings.dtype == "float32" else 8)
    if all_rows_bytes > world.budget.bytes // 2:
        return "rows", "all rows may not fit in a rank's memory"

    def assigning(n_rows: float, n_centres: int) -> LeadingTerms:
        terms = LeadingTerms(p)
        pairs = n_rows * n_centres
        terms.work("pack_centres", cells=n_centres * d)
        terms.work("search_rows", rows=n_rows, searched=n_rows, values=2 * n_rows * d, pairs=pairs, coarse=pairs * d)
        terms.work("average_clusters", cells=k * d)
        return terms

    rows = assigning(n / p, k)
    rows.exchange("allreduce", 16 * k * (d + 1))

    centroids = assigning(n, math.ceil(k / p))
    centroids.work("measure_rows", rows=n, bytes=all_rows_bytes)
    centroids.exchange("allreduce", 8 * n)
    centroids.work("follow_keys", rows=n, moved=_MOVED_FRACTION * n, summed=_MOVED_FRACTION * n * d)
    return CandidateStrategies({"rows": rows, "centroids": centroids}, per="an iteration")


def _choose_for_sparse(world: World, table: Table, k: int) -> StrategyChoice:
    """A row has z entries. The ranks add up theirs in one superstep."""
    from bspmine.algorithms.lloyd.sparse.centres import GROUP_CENTRES, count_groups

    assert table.sparse is not None
    p = world.size
    n = table.rows
    d = table.sparse.n_columns
    z = world.allreduce(table.sparse.between(*table.local_range(world.rank)).n_entries, label="entries").item() / n
    all_rows_bytes = n * (_SPARSE_ROW_BYTES + z * _SPARSE_ENTRY_BYTES)
    if sparse_shortage(k, d, all_rows_bytes, replace(world.budget, bytes=world.budget.bytes // 2)):
        return "rows", "all rows may not fit in a rank's memory"

    def assigning(n_rows: float, n_centres: int, n_moved: float) -> LeadingTerms:
        terms = LeadingTerms(p)
        n_groups = count_groups(n_centres)
        visits = n_rows * n_groups
        terms.work("transpose_centres", cells=n_centres * d, padded=GROUP_CENTRES * n_groups * d)
        terms.work(
            "search_sparse_rows", rows=n_rows, visits=visits, products=visits * z, moved=n_moved, summed=n_moved * z
        )
        terms.work("average_clusters", cells=k * d)
        return terms

    n_moved = _MOVED_FRACTION * n
    rows = assigning(n / p, k, n_moved / p)
    rows.exchange("allreduce", 16 * k * (d + 1))

    centroids = assigning(n, math.ceil(k / p), n_moved=0)
    centroids.work("measure_sparse_rows", rows=n, entries=n * z)
    centroids.exchange("allreduce", 8 * n)
    centroids.work("follow_sparse_keys", rows=n, moved=n_moved, summed=n_moved * z)
    return CandidateStrategies({"rows": rows, "centroids": centroids}, per="an iteration")
