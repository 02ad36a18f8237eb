"""Find each node's best subset in the lists of categories.

A *run* is a row (list, node, key, sums…) for the entries of one category in one node.
"""

from typing import Any

import numpy as np
from numba import uint64

from bspmine.algorithms.trees.kernels import GPU, WORKLOAD
from bspmine.algorithms.trees.kernels.arrays import (
    SQUARED_ERROR,
    FlagTable,
    Level,
    Piece,
    Targets,
    add_entries,
    first_with_key,
)
from bspmine.algorithms.trees.kernels.scores import score
from bspmine.algorithms.trees.kernels.segments import work_in
from bspmine.algorithms.trees.schemes import Schedule
from bspmine.device.arrays import Array, Flags, FloatTable, Int32s, Int64s, Int64Table, Words
from bspmine.device.intrinsics import trailing_zeros
from bspmine.device.jit import at, compiled, inlined
from bspmine.device.kernel import kernel
from bspmine.device.sorting import ordered_bits, shell_sort

EXHAUSTIVE = 8
"""All subsets of up to so many categories are tried."""
_PLACE = np.uint64(2**17 - 1)


@compiled
def _runs(
    lists: Int64s, first: int, stop: int, entries: Int64s, start: Int64Table, end: Int64Table, wanted: FlagTable,
    labels: Int32s, weights: Int32s, amounts: Int64s, out: Int64Table,
) -> int:  # fmt: skip
    runs = 0
    for j in lists:
        for node in range(first, stop):
            begin = start[j, node]
            while wanted[j, node] and begin < end[j, node]:
                key = entries[at(begin)] >> 32
                close = first_with_key(entries, begin, end[j, node], key + 1)
                out[runs, 0], out[runs, 1], out[runs, 2], out[runs, 3:] = j, node, key, 0
                add_entries(out[runs, 3:], entries, begin, close, labels, weights, amounts)
                runs, begin = runs + 1, close
    return runs


@kernel("segments", "entries", "cells", workload=WORKLOAD, gpu=GPU)
def list_runs(
    piece: Piece, lists: Int64s, kinds: Int64s, level: Level, targets: Targets, schedule: Schedule
) -> tuple[Int64Table, tuple[int, int, int]]:
    """In order. List j has `kinds[j]` categories."""
    parts = {}

    def task(own: Int64s, first: int, stop: int) -> None:
        where = own, slice(first, stop)
        most = np.minimum(piece.end[where] - piece.start[where], kinds[own, None] + 1)
        out = np.empty((np.vdot(most, level.wanted[where]), 3 + level.totals.shape[1]), np.int64)
        parts[own[0], first] = out[: _runs(own, first, stop, *piece, level.wanted, *targets, out)]

    schedule.run(task, lists, level.totals[:, 0])
    runs = [parts[key] for key in sorted(parts)]
    return runs[0] if len(runs) == 1 else np.concatenate(runs), work_in(piece, lists, level, targets)


def joined_runs(runs: Int64Table) -> Int64Table:
    """In order, with those of one category in one node added up."""
    runs = runs[np.lexsort(runs[:, 2::-1].T)]
    firsts = np.flatnonzero(np.diff(runs[:, :3], axis=0, prepend=-1).any(axis=1))
    return np.hstack([runs[firsts, :3], np.add.reduceat(runs[:, 3:], firsts)]) if len(runs) else runs


@inlined
def _scored(left: Any, run: Any, sign: Any, total: Any, rule: Any, least: Any) -> Any:
    """Move a run into `left` or out of it."""
    for column in range(len(left)):
        left[column] += sign * run[3 + column]
    return score(rule, left, total) if least <= left[0] <= total[0] - least else -np.inf


@inlined
def _try_all(runs: Any, total: Any, rule: Any, least: Any, left: Any, listed: Any) -> Any:
    """In Gray's order, where each subset differs from the last in one category."""
    high, chosen, left[:] = -np.inf, 0, 0
    for step in range(1, 1 << len(runs) - 1):
        moved, subset = trailing_zeros(uint64(step)), step ^ step >> 1
        value = _scored(left, runs[moved], 2 * (subset >> moved & 1) - 1, total, rule, least)
        high, chosen = (value, subset) if value > high else (high, chosen)
    for run in range(len(runs)):
        listed[run] = chosen >> run & 1
    return high


@inlined
def _try_greedily(runs: Any, total: Any, rule: Any, least: Any, left: Any, order: Any, listed: Any) -> Any:
    """Add the categories in the order of one class's share, or of the mean. With two classes, that is exact."""
    high = -np.inf
    for column in range(4 + (len(total) == 3), 3 + len(total)):
        for run in range(len(runs) if rule[0] == SQUARED_ERROR or total[column - 3] else 0):
            weight = runs[run, 4]
            for other in range(5, 5 if rule[0] == SQUARED_ERROR else runs.shape[1]):
                weight += runs[run, other]
            order[run] = ordered_bits(runs[run, column] / weight) & ~_PLACE | uint64(run)
        if rule[0] == SQUARED_ERROR or total[column - 3]:
            shell_sort(order, len(runs))
            taken, left[:] = 0, 0
            for place in range(len(runs) - 1):
                value = _scored(left, runs[order[place] & _PLACE], 1, total, rule, least)
                high, taken = (value, place + 1) if value > high else (high, taken)
            for place in range(len(runs) if taken else 0):
                listed[order[place] & _PLACE] = place < taken
    return high


@compiled
def _search(
    runs: Int64Table, totals: Int64Table, criterion: int, least: int, lightest: float, left: Int64s, order: Words,
    scores: FloatTable, listed: Flags,
) -> None:  # fmt: skip
    begin, rule = 0, (criterion, lightest)
    while begin < len(runs):
        end, total = begin + 1, totals[runs[begin, 1]]
        while end < len(runs) and runs[end, 0] == runs[begin, 0] and runs[end, 1] == runs[begin, 1]:
            end += 1
        if end - begin <= EXHAUSTIVE:
            high = _try_all(runs[begin:end], total, rule, least, left, listed[begin:end])
        else:
            high = _try_greedily(runs[begin:end], total, rule, least, left, order, listed[begin:end])
        scores[runs[begin, 0], runs[begin, 1]], rows = high, 0
        for run in range(begin, end):
            rows += runs[run, 3] * listed[run]
        for run in range(begin, end if 2 * rows > total[0] else begin):
            listed[run] = not listed[run]
        begin = end


@kernel("runs", "cells", workload=WORKLOAD)
def search_subsets(runs: Int64Table, level: Level, scores: Array) -> tuple[Flags, tuple[int, int]]:
    """Set the `scores`, and mark the runs that go left. That is the smaller side, as new categories go right."""
    listed = np.zeros(len(runs), bool)
    scratch = np.empty(level.totals.shape[1], np.int64), np.empty(min(len(runs), 2**17), np.uint64)
    _search(runs, level.totals, *level[2:], *scratch, scores, listed)
    return listed, (len(runs), runs.size)
