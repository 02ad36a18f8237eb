"""The counts on which the cost of k-means depends, by their symbols in the formulas, and their true values in a run.

A count is a total over the searches that the busiest rank takes part in.
"""

import math
from collections.abc import Sequence
from itertools import zip_longest

from bspmine.algorithms.clustering.model import Clusters
from bspmine.algorithms.clustering.settings import KMeansSettings
from bspmine.data.tables.table import Table
from bspmine.preprocessing.dense_counts import STREAMING_MEANINGS, totals_by_rank, traced_streaming
from costmodel.records import StoredCounts
from costmodel.trace import Trace

MEANINGS = {
    "n": "rows that are clustered",
    "a": "columns, with the target",
    "d": "features",
    "k": "clusters",
    "R_s": "searches that a rank takes part in",
    "C": "candidates that are drawn for their starts",
    "I": "iterations",
    "A": "iterations in which a row is compared with the centres, as its bound leaves it in doubt",
    "M": "iterations in which a row changes its cluster",
    "d_w": "words of a cluster's sums beyond two for each column",
    "z": "entries of a sparse row",
    "o": "columns in which both a sparse row and a candidate have an entry",
    "k_g": "groups of 16 centres that a rank compares a sparse row with",
    "B": "bytes of a rank's budget under --memory",
    **STREAMING_MEANINGS,
    "F_s": "the most bytes that a rank reads from its other scratch files",
}
GROWING = frozenset({"n", "F_s", *STREAMING_MEANINGS})
"""The counts that grow in step with the rows."""


def true_counts(strategy: str, trace: Trace, table: Table, settings: KMeansSettings, model: Clusters) -> StoredCounts:
    """Return the values that the counts had in a finished run. "shares" is each rank's fraction of the rows."""
    shards = [table.local_range(rank) for rank in range(len(trace.ranks))]
    n_rows = round(model.sizes.sum()) if settings.holdout else table.rows

    def per_row(note: str) -> float:
        by_search = zip_longest(*(rank.notes.get(note, ()) for rank in trace.ranks), fillvalue=0)
        return sum(_of_all_rows(strategy, by_rank) for by_rank in by_search) / n_rows

    iterations_by_search = trace.most("iterations")
    counts: StoredCounts = {
        "n": n_rows,
        "a": len(table.columns),
        "d": model.features.width,
        "k": settings.clusters,
        "R_s": len(iterations_by_search),
        "C": sum(trace.most("candidates")),
        "I": sum(iterations_by_search),
        "A": per_row("searched"),
        "M": per_row("moved"),
        "d_w": max(trace.most("deep words"), default=0),
        **traced_streaming(trace),
        "F_s": max(totals.units.get("bytes", 0) for totals in totals_by_rank(trace, "read_scratch")),
        "shares": [(stop - start) / table.rows for start, stop in shards],
    }
    if table.sparse is None:
        return counts
    meetings = [totals.units for totals in totals_by_rank(trace, "meet_candidates")]
    n_matches = sum(units.get("matches", 0) for units in meetings)
    n_pairs = sum(units.get("pairs", 0) for units in meetings)
    return counts | {
        "z": max(trace.most("entries")) / n_rows,
        "o": n_matches / max(1, n_pairs),
        "k_g": searched_groups(strategy, settings.clusters, len(trace.ranks)),
    }


def searched_groups(strategy: str, n_clusters: int, n_ranks: int) -> int:
    """Return the groups of centres that the busiest rank compares a sparse row with in an iteration."""
    from bspmine.algorithms.lloyd.sparse.centres import count_groups

    return count_groups(math.ceil(n_clusters / n_ranks) if strategy == "centroids" else n_clusters)


def _of_all_rows(strategy: str, by_rank: Sequence[float]) -> float:
    """Return a search's count for all rows, from those of the ranks."""
    if strategy == "restarts":  # Each rank has made a search of its own, and the round waits for the longest.
        return max(by_rank)
    if strategy == "centroids":  # Each rank that has centres goes through all rows.
        return sum(by_rank) / max(1, sum(map(bool, by_rank)))
    return sum(by_rank)
