"""The counts of streaming dense rows from disk, which are the symbols of `dense_cost.STREAMING`."""

import math

from bspmine.preprocessing.rows import rows_per_block
from bspmine.runtime.memory_budget import MemoryBudget
from costmodel.trace import ALGORITHM, KernelTotals, Trace

STREAMING_MEANINGS = {
    "F_w": "the most bytes that a rank writes to scratch files",
    "F_r": "the most bytes of blocks that a rank loads",
    "B_r": "the most blocks that a rank loads",
}


def traced_streaming(trace: Trace) -> dict[str, float]:
    """Return the values that the counts had in a finished run."""
    written = totals_by_rank(trace, "write_scratch")
    loaded = totals_by_rank(trace, "await_block")
    return {
        "F_w": max(totals.units.get("bytes", 0) for totals in written),
        "F_r": max(totals.units.get("bytes", 0) for totals in loaded),
        "B_r": max(totals.calls for totals in loaded),
    }


def estimated_streaming(spilled_bytes: float, n_passes: float, budget: MemoryBudget) -> dict[str, float]:
    """Estimate the counts of a rank that has so many bytes of dense rows on disk, and goes through them so often."""
    n_blocks = math.ceil(spilled_bytes / rows_per_block(1, budget))
    return {"F_w": spilled_bytes, "F_r": spilled_bytes * n_passes, "B_r": n_blocks * n_passes}


def totals_by_rank(trace: Trace, kernel: str) -> list[KernelTotals]:
    """Return what each rank did with a kernel in the algorithm itself, and so not while it read or wrote files."""
    by_rank = []
    for rank in trace.ranks:
        totals = KernelTotals(0, 0.0, {})
        for label in rank.labels:
            if label.phase == ALGORITHM and kernel in label.kernels:
                totals.add(label.kernels[kernel])
        by_rank.append(totals)
    return by_rank
