"""Find each node's best threshold in the lists of numbers."""

from typing import Any

import numpy as np

from bspmine.algorithms.trees.kernels import GPU, WORKLOAD
from bspmine.algorithms.trees.kernels.arrays import (
    MISSING,
    NONE_MISSING,
    SQUARED_ERROR,
    Best,
    FlagTable,
    Int64Cube,
    Level,
    Piece,
    Sums,
    Targets,
    add_entries,
    add_entry,
    first_with_key,
    two_sums,
)
from bspmine.algorithms.trees.kernels.scores import score, score_of_two
from bspmine.algorithms.trees.kernels.segments import longest_in, work_in
from bspmine.algorithms.trees.schemes import Schedule
from bspmine.device.arrays import FloatTable, Int32s, Int64s, Int64Table
from bspmine.device.jit import at, compiled, inlined
from bspmine.device.kernel import kernel

BLOCK = 32
"""With two classes, a block of entries is looked into only if the best that it could hold would do."""
_NONE = Sums.zeros(0, 0, 0)


@compiled
def _sum(
    lists: Int64s, first: int, stop: int, entries: Int64s, start: Int64Table, end: Int64Table, wanted: FlagTable,
    labels: Int32s, weights: Int32s, amounts: Int64s, present: Int64Cube, last: Int64Table, missing: Int64Cube,
) -> None:  # fmt: skip
    for j in lists:
        for node in range(first, stop):
            begin, close = start[j, node], end[j, node]
            if wanted[j, node] and begin < close:
                middle, last[j, node] = first_with_key(entries, begin, close, MISSING), entries[close - 1]
                add_entries(present[j, node], entries, begin, middle, labels, weights, amounts)
                add_entries(missing[j, node], entries, middle, close, labels, weights, amounts)


@kernel("segments", "entries", "cells", workload=WORKLOAD, gpu=GPU)
def sum_lists(
    piece: Piece, lists: Int64s, level: Level, targets: Targets, sums: Sums, schedule: Schedule
) -> tuple[None, tuple[int, int, int]]:
    """Add a piece to the `sums` of those before it."""
    given: Any = *piece, level.wanted, *targets, *sums
    schedule.run(lambda own, first, stop: _sum(own, first, stop, *given), lists, level.totals[:, 0])
    return None, work_in(piece, lists, level, targets)


@inlined
def _offer(value: Any, side: Any, entry: Any, previous: Any, scores: Any, found: Any, node: Any) -> Any:
    """Ties go to missing values on the right, and then to the lowest threshold, in whatever order they are met."""
    if value >= scores[node] and (
        value > scores[node] or side < found[node, 0] or (side == found[node, 0] and entry < found[node, 1])
    ):
        scores[node], found[node, 0], found[node, 1], found[node, 2] = value, side, entry, previous


@inlined
def _sweep_two(entries: Any, start: Any, stop: Any, previous: Any, left: Any, job: Any, best: Any) -> Any:
    """`left` is the sums ahead of `start`, as a tuple."""
    (rows, first, second), (total, least, rule, weights, amounts), (side, scores, found, node) = left, job, best
    most, all_first, all_second, high = total[0] - least, total[1], total[2], scores[node]
    for i in range(start, stop):
        entry = entries[at(i)]
        if (entry ^ previous) >> 32 and least <= rows <= most:
            value = score_of_two(rule, first, second, all_first, all_second)
            if value >= high:
                _offer(value, side, entry, previous, scores, found, node)
                high = value
        more_first, more_second = two_sums(entries, i, i + 1, weights, amounts)
        rows, first, second, previous = rows + 1, first + more_first, second + more_second, entry


@inlined
def _sweep_blocks(
    entries: Any, start: Any, stop: Any, previous: Any, left: Any, job: Any, best: Any, ahead: Any
) -> Any:
    """Try the blocks' starts, and then look into those blocks whose corners, and so insides, could beat that."""
    (total, least, rule, weights, amounts), (side, scores, found, node) = job, best
    blocks, ahead[0], ahead[1] = (stop - start + BLOCK - 1) // BLOCK, left[1], left[2]
    for block in range(blocks):
        begin, first, second = start + block * BLOCK, ahead[at(2 * block)], ahead[at(2 * block + 1)]
        before, rows = entries[at(begin - 1)] if block else previous, left[0] + block * BLOCK
        if (entries[at(begin)] ^ before) >> 32 and least <= rows <= total[0] - least:
            value = score_of_two(rule, first, second, total[1], total[2])
            _offer(value, side, entries[at(begin)], before, scores, found, node)
        more_first, more_second = two_sums(entries, begin, min(begin + BLOCK, stop), weights, amounts)
        ahead[at(2 * block + 2)], ahead[at(2 * block + 3)] = first + more_first, second + more_second
    slack = 1e-10 * float(total[1] + total[2])
    for block in range(blocks):
        begin, end = start + block * BLOCK, min(start + (block + 1) * BLOCK, stop)
        if (entries[at(begin)] ^ entries[at(end - 1)]) >> 32:
            bound = -np.inf
            for corner in range(4):
                first, second = ahead[at(2 * (block + (corner & 1)))], ahead[at(2 * block + (corner | 1))]
                bound = max(bound, score_of_two((rule[0], 0.0), first, second, total[1], total[2]))
            if bound + slack >= scores[node]:
                sums = left[0] + block * BLOCK, ahead[at(2 * block)], ahead[at(2 * block + 1)]
                _sweep_two(entries, begin, end, entries[at(begin)], sums, job, best)


@compiled
def _scan(
    lists: Int64s, first: int, stop: int, entries: Int64s, starts: Int64Table, ends: Int64Table, totals: Int64Table,
    wanted: FlagTable, criterion: int, least: int, lightest: float, labels: Int32s, weights: Int32s, amounts: Int64s,
    before: Int64Cube, last: Int64Table, missing: Int64Cube, scores: FloatTable, found: Int64Cube, left: Int64s,
    ahead: Int64s,
) -> None:  # fmt: skip
    rule = criterion, lightest
    for j in lists:
        for node in range(first, stop):
            start, end = starts[j, node], ends[j, node]
            if not wanted[j, node] or start == end:
                continue
            total, has_missing = totals[node], len(missing) > 0 and missing[j, node, 0] > 0
            for sweep in range(1 + has_missing):
                previous = last[j, node] if len(before) and before[j, node, 0] else entries[start]
                close = first_with_key(entries, start, end, MISSING) if sweep else end
                if close == start or not (previous ^ entries[close - 1]) >> 32:
                    continue
                for k in range(len(left)):
                    left[k] = (before[j, node, k] if len(before) else 0) + (missing[j, node, k] if sweep else 0)
                side = sweep if has_missing else NONE_MISSING
                job, best = (total, least, rule, weights, amounts), (side, scores[j], found[j], node)
                if len(labels):
                    for i in range(start, close):
                        if (entries[at(i)] ^ previous) >> 32 and least <= left[0] <= total[0] - least:
                            _offer(score(rule, left, total), side, entries[at(i)], previous, scores[j], found[j], node)
                        previous = entries[at(i)]
                        add_entry(left, previous, labels, weights, amounts)
                elif criterion == SQUARED_ERROR or close - start < 4 * BLOCK:
                    _sweep_two(entries, start, close, previous, (left[0], left[1], left[2]), job, best)
                else:
                    _sweep_blocks(entries, start, close, previous, left, job, best, ahead)


@kernel("segments", "entries", "cells", workload=WORKLOAD, gpu=GPU)
def scan_lists(
    piece: Piece, lists: Int64s, level: Level, targets: Targets, before: Sums | None, missing: Any, best: Best,
    schedule: Schedule,
) -> tuple[None, tuple[int, int, int]]:  # fmt: skip
    """Better `best` by the thresholds in a piece, given the sums `before` it and those of all `missing` values."""
    absent, blocks = _NONE.missing if missing is None else missing, longest_in(piece, level.totals[:, 0]) // BLOCK + 2
    given: Any = *piece, *level, *targets, *(before or _NONE)[:2], absent, *best

    def task(own: Int64s, first: int, stop: int) -> None:
        scratch: Any = np.empty(level.totals.shape[1], np.int64), schedule.scratch(2 * blocks)
        _scan(own, first, stop, *given, *scratch)

    schedule.run(task, lists, level.totals[:, 0])
    return None, work_in(piece, lists, level, targets)
