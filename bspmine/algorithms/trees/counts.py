"""The counts that the cost of trees depends on, and their true values in a finished run.

An attribute list has an *entry* for each row. The counts of entries are totals over all ranks, levels and trees.
"""

import numpy as np

from bspmine.algorithms.trees.model import TreeModel
from bspmine.algorithms.trees.node_sums import probe_words
from bspmine.algorithms.trees.row_share import takes_spread_path
from bspmine.algorithms.trees.settings import TreeSettings
from bspmine.data.tables.table import Table
from costmodel.records import StoredCounts
from costmodel.trace import Trace

MEANINGS = {
    "n": "rows",
    "n_o": "the most rows that a rank has",
    "a": "attributes",
    "a_n": "attributes that are numbers",
    "m": "attributes that a node draws",
    "c": "sums for a node: its rows, and each class's weight",
    "y": "bytes of a row's target",
    "T": "trees",
    "D": "levels, over all trees; those that a rank grows together count as one",
    "S": "nodes that are evaluated",
    "W": "nodes of the widest level",
    "N": "nodes of the model",
    "L": "categories that the model's splits list",
    "R": "runs: categories in a node, each once for every class that it has if there are over two",
    "E_m": "entries of the winning lists",
    "E_s": "entries scanned for thresholds",
    "E_r": "entries of categories",
    "E_p": "entries partitioned",
    "z": "1 if targets and the probe are spread over the ranks, else 0",
    "B": "buckets that a rank sorts for each attribute",
    "D_n": "times that the counts before a rank's part of the lists are summed",
    "X_p": "a p-th of the sides' sums and of a whole probe's words, rounded up at each level",
    "X_f": "the most words of trees that a rank sends",
    "M": "bytes of a rank's budget",
    "F_r": "bytes read from scratch files",
    "F_w": "bytes written to scratch files",
}

ENTRY_COUNTS = {"E_m": "mark_rows", "E_s": "scan_lists", "E_r": "list_runs", "E_p": "partition_lists"}
"""The kernel whose entries each of these symbols counts."""

INDEPENDENT_STRATEGIES = ("trees", "restarts")


def true_counts(strategy: str, trace: Trace, table: Table, settings: TreeSettings, model: TreeModel) -> StoredCounts:
    """Return the symbols' values in a run. M is left out, as only the formulas for memory have it."""
    n_ranks = len(trace.ranks)
    n_attributes = len(table.attributes)
    width = model.trees[0].sums.shape[1]
    is_spread = strategy == "rows" and takes_spread_path(settings, n_ranks, n_attributes)

    # Ranks that grow their trees together all note the same levels. Ranks that grow them apart each note their own.
    noting_ranks = trace.ranks if strategy in INDEPENDENT_STRATEGIES else trace.ranks[:1]
    level_nodes = [int(n_nodes) for rank in noting_ranks for n_nodes in rank.notes.get("frontier", ())]

    runs_by_rank = trace.work("search_subsets", "runs")
    all_search_every_run = strategy == "rows" and not is_spread
    by_label = trace.by_label()
    supersteps = {label: by_rank[0].supersteps for label, by_rank in by_label.items()}
    kernels = [totals.kernels for by_rank in by_label.values() for totals in by_rank]
    n_sorts = sum(by_name["sort_words"].calls for by_name in kernels if "sort_words" in by_name)

    counts: StoredCounts = {
        "n": table.rows,
        "n_o": int(np.diff(table.bounds).max()),
        "a": n_attributes,
        "a_n": sum(column.categories is None for column in table.attributes),
        "m": settings.n_features(n_attributes, bool(model.classes), is_restart=strategy == "restarts"),
        "c": width,
        "y": _target_bytes(model),
        "T": settings.restarts if strategy == "restarts" else settings.trees,
        "D": len(level_nodes),
        "S": sum(level_nodes),
        "W": max(level_nodes, default=0),
        "N": model.n_nodes,
        "L": sum(len(tree.listed) for tree in model.trees),
        "R": max(runs_by_rank) if all_search_every_run else sum(runs_by_rank),
        "z": int(is_spread),
        "B": n_sorts // (n_attributes if strategy in ("attributes", "subtree") else n_attributes * n_ranks),
        "D_n": supersteps.get("counts before", 0),
        "X_f": sum(trace.most("trees")),
        "F_r": sum(trace.work("read_scratch", "bytes")),
        "F_w": sum(trace.work("write_scratch", "bytes")),
    }
    for symbol, kernel in ENTRY_COUNTS.items():
        counts[symbol] = sum(trace.work(kernel, "entries"))
    if strategy in ("rows", "attributes"):
        n_probe_words = 0 if is_spread else probe_words(table.rows)
        counts["X_p"] = sum(-(-(n_probe_words + n_nodes * width) // n_ranks) for n_nodes in level_nodes)
    return counts


def _target_bytes(model: TreeModel) -> int:
    if not model.classes:
        return 8
    return 1 if len(model.classes) <= 2 else 4
