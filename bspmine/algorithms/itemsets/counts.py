"""The values that the symbols of Apriori's formulas had in a finished run. `formulas` says what each means.

They come from the units that the kernels counted, and from the figures that the ranks gave to `world.note`. None comes
from the trace's supersteps or bytes, since the formulas are checked against those. A kernel's work is traced under the
label of the exchange that follows it.
"""

from collections.abc import Sequence
from itertools import accumulate
from typing import Any

from bspmine.algorithms.itemsets.model import Itemsets
from bspmine.algorithms.itemsets.settings import AprioriSettings
from bspmine.data.baskets.blocks import Baskets
from costmodel.records import StoredCounts
from costmodel.trace import Trace

SymbolValues = dict[str, Any]
"""A number for each symbol, or a list of numbers for one that has an index."""

_LEVELS_ALWAYS_COUNTED = 3


def true_counts(
    strategy: str, trace: Trace, baskets: Baskets, settings: AprioriSettings, itemsets: Itemsets
) -> StoredCounts:
    """Return the values that the symbols of a strategy's formula had in a run."""
    counts_of_strategy = {
        "count-distribution": _count_distribution,
        "data-distribution": _data_distribution,
        "candidate-distribution": _candidate_distribution,
        "prefix-search": _prefix_search,
    }
    return _data_and_result(trace, baskets, itemsets) | counts_of_strategy[strategy](trace, settings)


def bitmap_total(trace: Trace, unit: str, *labels: str) -> float:
    """Return all ranks' "words" or "bitmaps" of sparse classes that were built under these labels."""
    return _total(trace, "project", unit, *labels) + _total(trace, "project_by_class", unit, *labels)


def _total(trace: Trace, kernel: str, unit: str, *labels: str) -> float:
    return sum(sum(trace.work(kernel, unit, label)) for label in labels)


def _count_distribution(trace: Trace, settings: AprioriSettings) -> SymbolValues:
    return _shared_levels(trace, settings.max_level)


def _data_distribution(trace: Trace, settings: AprioriSettings) -> SymbolValues:
    batches_from_level_3 = trace.most("batches")  # A run that stops early has none for the levels that it left.
    counts = _levels(trace, min(settings.max_level, 2 + len(batches_from_level_3)))
    levels = range(2, counts["K"] + 1)
    n_rounds = int(sum(trace.most("rounds")))
    return {
        **counts,
        "r": n_rounds,
        "A": list(accumulate([0, 0, counts["a"], *batches_from_level_3], initial=0)),
        # Every batch of a level passes the same rows, so the notes of the first are enough.
        "T": [cells for k in levels for cells in trace.most(f"passed {k}")[:n_rounds]],
        "U": bitmap_total(trace, "words", "count 3", "size 3"),
        "H": max((_total(trace, "join_and_prune", "candidates", f"count {k}", f"size {k}") for k in levels), default=0),
    }


def _candidate_distribution(trace: Trace, settings: AprioriSettings) -> SymbolValues:
    return {
        **_shared_levels(trace, settings.last_shared_level),
        **_local_classes(trace),
        "r": len(trace.most("moved")),
        "T": trace.most("moved"),
        "c_o": max(trace.work("unpack_rows", "cells")),
        "U_o": bitmap_total(trace, "words", "sizes"),
        "C_o": _total(trace, "join_and_prune", "candidates", "sizes"),
    }


def _prefix_search(trace: Trace, settings: AprioriSettings) -> SymbolValues:
    return {
        **_local_classes(trace),
        "z": len(trace.most("vectors")),
        "T_v": sum(trace.most("vectors")),
        "T_c": sum(trace.most("packed")),
        "c": _total(trace, "pack_rows", "cells", "rows"),
    }


def _data_and_result(trace: Trace, baskets: Baskets, itemsets: Itemsets) -> SymbolValues:
    """Return the counts that all strategies have."""
    items_by_rank = trace.work("count_items", "items", "count 1")
    n_items = sum(items_by_rank)
    even_fraction = 1 / len(items_by_rank)
    found_by_size = trace.most("found")
    return {
        "n": baskets.rows,
        "t": n_items,
        "shares": [local / n_items if n_items else even_fraction for local in items_by_rank],
        "m": len(baskets.names),
        "f": trace.most("frequent items")[0],
        "N": sum(found_by_size),
        "Z": sum(_items_by_size(found_by_size)),
        "Y": max(_items_by_size(found_by_size), default=0),
        "N_w": len(itemsets),
        "Z_w": sum(_items_by_size(itemsets.by_size)),
        "N_r": len(itemsets.rules or ()),
        "F_r": _most_disk_bytes(trace, "read_scratch"),
        "F_w": _most_disk_bytes(trace, "write_scratch"),
    }


def _items_by_size(by_size: Sequence[float]) -> list[float]:
    return [size * n_sets for size, n_sets in enumerate(by_size, 1)]


def _most_disk_bytes(trace: Trace, kernel: str) -> float:
    """Return the bytes that the busiest rank moved by a kernel while it mined. Reading the input does not count."""
    by_rank = []
    for rank in trace.ranks:
        mining = [totals for totals in rank.labels if totals.phase == "algorithm" and kernel in totals.kernels]
        by_rank.append(sum(totals.kernels[kernel].units["bytes"] for totals in mining))
    return max(by_rank)


def _levels(trace: Trace, max_level: int) -> SymbolValues:
    """Return the number of levels that were counted, and the counts of level 2 if its pairs were listed."""
    return {
        "K": min(max_level, max(_LEVELS_ALWAYS_COUNTED, len(trace.most("found")) + 1)),
        "a": sum(trace.most("bands")),
        "c": _total(trace, "pack_rows", "cells", "weigh 2"),
        "Q_l": _total(trace, "list_pairs", "pairs", "route 2", "count 2", "size 2"),
    }


def _shared_levels(trace: Trace, max_level: int) -> SymbolValues:
    """Return the counts of the levels that are counted as under count distribution."""
    counts = _levels(trace, max_level)
    levels = range(counts["K"] + 1)
    candidates = [max(trace.work("join_and_prune", "candidates", f"count {k}")) for k in levels]
    later_batches = [trace.most(f"later batches {k}") for k in levels]
    return {
        **counts,
        "o": min(1, counts["a"]),
        "C": candidates,
        "H": max(candidates),
        "U": bitmap_total(trace, "words", "count 3"),
        "C_l": [sum(batches) for batches in later_batches],
        "C_b": [n_candidates for batches in later_batches for n_candidates in batches],
        "A": list(accumulate(map(len, later_batches), initial=0)),
    }


def _local_classes(trace: Trace) -> SymbolValues:
    """Return the counts of ranks that finish their classes alone."""
    total_effort = sum(sum(rank.notes.get("effort", ())) for rank in trace.ranks)
    return {
        "x": sum(trace.most("heaviest")) / max(1, total_effort),
        "T_g": sum(trace.most("records")),
        "N_g": sum(sum(rank.notes.get("records", ())) for rank in trace.ranks),
    }
