"""The counts on which the cost of making and streaming dense rows depends.

Each is a symbol of the formulas in `dense_cost`. `true_counts` reads their values from the trace of a finished run, and
`estimated` works them out for a pilot. Prediction files store the symbols' names.
"""

import math

from bspmine.data.tables.table import Table
from bspmine.preprocessing.features import Features
from bspmine.preprocessing.rows import held_bytes, rows_per_block
from bspmine.preprocessing.sharding import count_rounds
from bspmine.preprocessing.statistics import count_categories
from bspmine.runtime.memory_budget import MemoryBudget
from costmodel.trace import ALGORITHM, KernelTotals, Trace

MEANINGS = {
    "a": "columns, with the target",
    "a_k": "categories of the attributes",
    "d": "features",
    "V_r": "the most values that a rank summarises from a matrix of rows",
    "V_c": "the most values that a rank summarises column by column",
    "E_r": "the most numbers that a rank encodes from a matrix of rows",
    "E_n": "the most numbers that a rank encodes column by column",
    "E_c": "the most categories that a rank encodes",
    "E_f": "the most features that a rank writes",
    "D_x": "rounds in which rows move between ranks",
    "X_x": "the most values that a rank sends or receives in a round, summed over the rounds",
    "F_w": "the most bytes that a rank writes to scratch files",
    "F_r": "the most bytes of blocks that a rank loads",
    "B_r": "the most blocks that a rank loads",
}
GROWING = frozenset(MEANINGS) - {"a", "a_k", "d"}
"""The counts that grow in step with the rows."""

STREAMING_MEANINGS = {
    "F_w": "the most bytes that a rank writes to scratch files",
    "F_r": "the most bytes of blocks that a rank loads",
    "B_r": "the most blocks that a rank loads",
}

_KERNEL_UNITS = {
    "V_r": ("column_ranges", "in_rows"),
    "V_c": ("column_ranges", "in_columns"),
    "E_r": ("encode_rows", "in_rows"),
    "E_n": ("encode_rows", "in_columns"),
    "E_c": ("encode_rows", "categories"),
    "E_f": ("encode_rows", "features"),
    "F_w": ("write_scratch", "bytes"),
    "F_r": ("await_block", "bytes"),
}
"""The counts that are a unit of some kernel."""


def true_counts(trace: Trace, table: Table, features: Features) -> dict[str, float]:
    """Return the values that the counts had in a finished run."""
    moved_per_round = trace.most("moved rows")
    counts = {
        "a": len(table.columns),
        "a_k": count_categories(table),
        "d": features.width,
        "D_x": len(moved_per_round),
        "X_x": sum(moved_per_round),
        "B_r": max(totals.calls for totals in _totals_by_rank(trace, "await_block")),
    }
    for symbol, (kernel, unit) in _KERNEL_UNITS.items():
        counts[symbol] = max(totals.units.get(unit, 0) for totals in _totals_by_rank(trace, kernel))
    return counts


def _totals_by_rank(trace: Trace, kernel: str) -> list[KernelTotals]:
    """Return what each rank did with a kernel in the algorithm itself, and so not while it read or wrote files."""
    by_rank = []
    for rank in trace.ranks:
        totals = KernelTotals(0, 0.0, {})
        for label in rank.labels:
            if label.phase == ALGORITHM and kernel in label.kernels:
                totals.add(label.kernels[kernel])
        by_rank.append(totals)
    return by_rank


def estimated(
    sample: Table,
    features: Features,
    shard_rows: float,
    local_values: float,
    moved_values: float | None,
    n_passes: float,
    budget: MemoryBudget,
) -> dict[str, float]:
    """Estimate the counts for a table that is read from files.

    Parameters
    ----------
    sample, features
        A sample of the table, and its features.
    shard_rows
        The rows that a rank reads.
    local_values
        The values of the dense rows that a rank ends up with.
    moved_values
        The values that the busiest rank sends or receives. It is None if every rank keeps its shard.
    n_passes
        How many times a rank goes through its dense rows.
    budget
        A rank's memory budget, which decides whether the rows stream from disk.
    """
    n_categorical = sum(column.categories is not None for column in sample.attributes)
    value_bytes = features.dtype.itemsize
    local_bytes = local_values * value_bytes
    spilled_bytes = 0 if local_bytes <= held_bytes(budget) else local_bytes
    block_bytes = rows_per_block(1, budget)
    return {
        "a": len(sample.columns),
        "a_k": count_categories(sample),
        "d": features.width,
        "V_r": 0,
        "V_c": shard_rows * len(sample.columns),
        "E_r": 0,
        "E_n": shard_rows * (len(sample.attributes) - n_categorical),
        "E_c": shard_rows * n_categorical,
        "E_f": shard_rows * features.width,
        "D_x": 0 if moved_values is None else count_rounds(moved_values, value_bytes, budget),
        "X_x": moved_values or 0,
        "F_w": spilled_bytes,
        "F_r": spilled_bytes * n_passes,
        "B_r": math.ceil(spilled_bytes / block_bytes) * n_passes,
    }


def traced_streaming(trace: Trace) -> dict[str, float]:
    """Return the values that the counts had in a finished run."""
    written = _totals_by_rank(trace, "write_scratch")
    loaded = _totals_by_rank(trace, "await_block")
    return {
        "F_w": max(totals.units.get("bytes", 0) for totals in written),
        "F_r": max(totals.units.get("bytes", 0) for totals in loaded),
        "B_r": max(totals.calls for totals in loaded),
    }


def estimated_streaming(spilled_bytes: float, n_passes: float, budget: MemoryBudget) -> dict[str, float]:
    """Estimate the counts of a rank that has so many bytes of dense rows on disk, and goes through them so often."""
    n_blocks = math.ceil(spilled_bytes / rows_per_block(1, budget))
    return {"F_w": spilled_bytes, "F_r": spilled_bytes * n_passes, "B_r": n_blocks * n_passes}
