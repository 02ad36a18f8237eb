"""What "auto" weighs for k-means: the leading terms of an iteration under `rows` and under `centroids`."""

import math

from bspmine.algorithms.choosing import CandidateStrategies, StrategyChoice
from bspmine.algorithms.clustering.settings import KMeansSettings
from bspmine.data.tables.table import Table
from bspmine.runtime import World
from costmodel.leading_terms import LeadingTerms

_MOVED_FRACTION = 0.15
"""About so many of the rows change their cluster in one of the early iterations."""


def choose(world: World, table: Table, settings: KMeansSettings) -> StrategyChoice:
    """There are n rows, d features, k clusters and p ranks."""
    p = world.size
    n = table.rows
    k = settings.clusters
    d = sum(len(column.categories) if column.categories else 1 for column in table.attributes)
    all_rows_bytes = n * d * (4 if settings.dtype == "float32" else 8)
    if p == 1:
        return "rows", "one rank has nothing to share"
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
