"""What one core of this machine can do, and how much of it the hot kernels reach."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from common import timed
from threadpoolctl import threadpool_limits

from bspmine.backend.arrays import Words
from bspmine.backend.intrinsics import LANES, address, and_count
from bspmine.backend.jit import compiled
from costmodel.trace import ALGORITHM, KernelTotals, Trace

HOT = 0.15
"""The least share of the algorithm's time."""
MEMORY, POPCOUNT, SGEMM = "memory bandwidth", "popcount rate", "sgemm rate"
UNITS = {MEMORY: "GB/s", POPCOUNT: "G words/s", SGEMM: "GFLOP/s"}

WORK: dict[str, tuple[str, dict[str, int]]] = {
    "count_support": (POPCOUNT, {"words": 1, "prefix_words": 1}),
    "count_dense_pairs": (POPCOUNT, {"words": 1}),
    "search_classes": (POPCOUNT, {"words": 1}),
    "count_matches": (POPCOUNT, {"anded": 1, "counted": 1}),
    "search_rows": (SGEMM, {"products": 2, "coarse": 1}),
    "propagate": (SGEMM, {"products": 2}),
    "pass_gaussians": (SGEMM, {"products": 2, "mixes": 2}),
    "scan_lists": (MEMORY, {"entries": 8}),
    "mark_rows": (MEMORY, {"entries": 8}),
    "partition_lists": (MEMORY, {"entries": 16}),
    "sort_words": (MEMORY, {"entries": 16}),
    "project": (MEMORY, {"items": 4}),
    "count_sparse_pairs": (MEMORY, {"items": 4, "pairs": 8}),
    "list_pairs": (MEMORY, {"cells": 4, "visits": 8}),
    "expand_nodes": (MEMORY, {"records": 12, "itemsets": 12}),
    "code_rows": (MEMORY, {"values": 5}),
    "build_code_bitmaps": (MEMORY, {"values": 1, "words": 8}),
}
"""The limit that each kernel is held to, and the least bytes, words or flops that each of its units stands for."""


@compiled
def _count(left: Words, right: Words, vectors: int, times: int) -> int:
    total = 0
    for turn in range(times):
        total += and_count(address(left), address(right) + 64 * (turn & 1), vectors)
    return total


def measure() -> dict[str, float]:
    """The best of five: negating 256 MiB in place, counting the bits of an AND in the first cache, a square product."""
    values, square, words = np.ones(2**26, np.float32), np.ones((1024, 1024), np.float32), np.ones(1024, np.uint64)
    probes = {
        MEMORY: (2 * values.nbytes, lambda: np.negative(values, out=values)),
        POPCOUNT: (512 * 100_000, lambda: _count(words, words.copy(), 512 // LANES, 100_000)),
        SGEMM: (2 * len(square) ** 3, lambda: square @ square),
    }
    with threadpool_limits(1):
        return {name: amount / min(timed(probe)[0] for _ in range(5)) for name, (amount, probe) in probes.items()}


class Hot(NamedTuple):
    """`rate` is in the units of its `limit`, if it has one."""

    kernel: str
    share: float
    limit: str | None
    rate: float


def hot_kernels(traces: list[Trace]) -> Iterator[Hot]:
    labels = [totals for trace in traces for rank in trace.ranks for totals in rank.labels if totals.phase == ALGORITHM]
    kernels: dict[str, KernelTotals] = {}
    for name, work in (entry for totals in labels for entry in totals.kernels.items()):
        kernels.setdefault(name, KernelTotals()).add(work)
    whole = sum(totals.computing + totals.waiting + totals.exchanging for totals in labels)
    for name, work in sorted(kernels.items(), key=lambda entry: -entry[1].seconds):
        if work.seconds >= HOT * whole:
            limit, worths = WORK.get(name, (None, {}))
            amount = sum(worth * work.units[unit] for unit, worth in worths.items())
            yield Hot(name, work.seconds / whole, limit, amount / work.seconds)
