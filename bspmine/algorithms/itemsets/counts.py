"""The counts that Apriori's cost depends on, and their true values in a run."""

from bspmine.algorithms.itemsets.model import Itemsets
from bspmine.data.baskets.blocks import Baskets
from costmodel.records import StoredCounts
from costmodel.trace import Trace

MEANINGS = {
    "n": "baskets",
    "t": "items in all baskets",
    "m": "distinct items",
    "f": "frequent items",
    "K": "levels, at least 3, of which the last finds nothing",
    "C": "candidates counted at level k ≥ 3",
    "L": "frequent itemsets at level k",
    "P": "prefixes that have candidates at level k",
    "J": "subset look-ups in the join at level k",
    "W": "words ANDed for the candidates of level k",
    "V": "words ANDed for their prefixes",
    "X": "words searched for dead rows at level k",
    "d": "1 if any item is dense, else 0",
    "e": "1 if any item is sparse, else 0",
    "D": "words ANDed for pairs of dense items",
    "Q": "pairs with a sparse item, in all baskets",
    "b": "1 if sparse items need bitmaps, else 0",
    "M": "bitmaps of sparse items",
    "R": "pairs of live items visited to build them",
    "B": "bits set in them",
    "U": "words in them",
    "N": "frequent itemsets",
    "Z": "items in them all",
    "Y": "items in the itemsets of the largest level",
    "H": "candidates at the level that has the most",
}

# Work that each rank does on its own rows: (kernel, unit, label) by symbol. It grows in step with the rows.
OVER_ROWS = {
    "t": ("count_items", "items", "count 1"),
    "D": ("count_dense_pairs", "words", "count 2"),
    "Q": ("count_sparse_pairs", "pairs", "count 2"),
    "R": ("project", "pairs", "count 3"),
    "B": ("project", "bits", "count 3"),
    "U": ("project", "words", "count 3"),
}
OVER_ROWS_BY_LEVEL = {
    "W": ("count_support", "words"),
    "V": ("count_support", "prefix_words"),
    "X": ("drop_dead_rows", "words"),
}
# Work that every rank repeats.
_JOINED = {"C": "candidates", "P": "prefixes", "J": "probes"}


def true_counts(trace: Trace, baskets: Baskets, itemsets: Itemsets) -> StoredCounts:
    """None of these comes from the trace's supersteps or bytes, which the formula is checked against."""
    last = max(3, len(itemsets.by_size) + 1)
    labels = [f"count {k}" for k in range(last + 1)]
    found: list[float] = [0, *itemsets.by_size, *[0] * (last - len(itemsets.by_size))]
    items = trace.work(*OVER_ROWS["t"])
    joined = {
        symbol: [max(trace.work("join_and_prune", unit, label)) for label in labels] for symbol, unit in _JOINED.items()
    }
    return {
        "n": baskets.rows,
        "shares": [own / sum(items) if sum(items) else 1 / len(items) for own in items],
        "m": len(baskets.names),
        "f": found[1],
        "K": last,
        "L": found,
        **joined,
        **{symbol: sum(trace.work(*work)) for symbol, work in OVER_ROWS.items()},
        **{symbol: [sum(trace.work(*work, label)) for label in labels] for symbol, work in OVER_ROWS_BY_LEVEL.items()},
        "d": int(any(trace.work("build_dense", "rows"))),
        "e": int(any(trace.work("count_sparse_pairs", "rows"))),
        "b": int(any(trace.work("project", "rows"))),
        "M": max(trace.work("project", "bitmaps", "count 3")),
        "N": len(itemsets),
        "Z": sum(k * size for k, size in enumerate(found)),
        "Y": max(k * size for k, size in enumerate(found)),
        "H": max(joined["C"]),
    }
