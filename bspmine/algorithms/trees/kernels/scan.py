"""Find each node's best threshold in the lists of numbers."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from bspmine.algorithms.trees.kernels import GPU, WORKLOAD
from bspmine.algorithms.trees.kernels.arrays import (
    MISSING,
    NONE_MISSING,
    SQUARED_ERROR,
    Best,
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
from bspmine.algorithms.trees.schemes import Schedule
from bspmine.device.arrays import Flags, Floats, Int32s, Int64s, Int64Table
from bspmine.device.jit import at, compiled, inlined
from bspmine.device.kernel import kernel

BLOCK = 32
"""With two classes, a block of entries is looked into only if the best that it could hold would do."""
_NO_SUMS = np.empty((0, 0), np.int64)


@compiled
def _sum(
    entries: Int64s, start: Int64s, end: Int64s, first: int, stop: int, wanted: Flags, labels: Int32s, weights: Int32s,
    amounts: Int64s, present: Int64Table, last: Int64s, missing: Int64Table,
) -> None:  # fmt: skip
    for node in range(first, stop):
        if wanted[node] and start[node] < end[node]:
            middle, last[node] = first_with_key(entries, start[node], end[node], MISSING), entries[end[node] - 1]
            add_entries(present[node], entries, start[node], middle, labels, weights, amounts)
            add_entries(missing[node], entries, middle, end[node], labels, weights, amounts)


def work_in(piece: Piece, lists: Sequence[int], wanted: Any, targets: Targets, width: int) -> tuple[int, int, int]:
    """The segments; their entries; and the sums that have to be looked up for those."""
    sizes = (piece.end - piece.start)[lists] * wanted[lists]
    entries, looked_up = (
        int(sizes.sum()),
        width - 1 if len(targets.labels) else 2 * bool(len(targets.weights) + len(targets.amounts)),
    )
    return int(np.count_nonzero(sizes)), entries, entries * looked_up


@kernel("segments", "entries", "cells", workload=WORKLOAD, gpu=GPU)
def sum_lists(
    piece: Piece, lists: Sequence[int], level: Level, targets: Targets, sums: Sums, schedule: Schedule
) -> tuple[None, tuple[int, int, int]]:
    """Add a piece to the `sums` of those before it."""

    def task(j: int, first: int, stop: int) -> None:
        own = sums.present[j], sums.last[j], sums.missing[j]
        _sum(piece.entries, piece.start[j], piece.end[j], first, stop, level.wanted[j], *targets, *own)

    schedule.run(task, lists, level.totals[:, 0])
    return None, work_in(piece, lists, level.wanted, targets, level.totals.shape[1])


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
    blocks, ahead[0, 0], ahead[0, 1] = (stop - start + BLOCK - 1) // BLOCK, left[1], left[2]
    for block in range(blocks):
        begin, first, second = start + block * BLOCK, ahead[at(block), 0], ahead[at(block), 1]
        before, rows = entries[at(begin - 1)] if block else previous, left[0] + block * BLOCK
        if (entries[at(begin)] ^ before) >> 32 and least <= rows <= total[0] - least:
            value = score_of_two(rule, first, second, total[1], total[2])
            _offer(value, side, entries[at(begin)], before, scores, found, node)
        more_first, more_second = two_sums(entries, begin, min(begin + BLOCK, stop), weights, amounts)
        ahead[at(block + 1), 0], ahead[at(block + 1), 1] = first + more_first, second + more_second
    slack = 1e-10 * float(total[1] + total[2])
    for block in range(blocks):
        begin, end = start + block * BLOCK, min(start + (block + 1) * BLOCK, stop)
        if (entries[at(begin)] ^ entries[at(end - 1)]) >> 32:
            bound = -np.inf
            for corner in range(4):
                first, second = ahead[at(block + (corner & 1)), 0], ahead[at(block + (corner >> 1)), 1]
                bound = max(bound, score_of_two((rule[0], 0.0), first, second, total[1], total[2]))
            if bound + slack >= scores[node]:
                sums = left[0] + block * BLOCK, ahead[at(block), 0], ahead[at(block), 1]
                _sweep_two(entries, begin, end, entries[at(begin)], sums, job, best)


@compiled
def _scan(
    entries: Int64s, start: Int64s, end: Int64s, first: int, stop: int, wanted: Flags, totals: Int64Table,
    criterion: int, least: int, lightest: float, labels: Int32s, weights: Int32s, amounts: Int64s,
    before: Int64Table, last: Int64s, missing: Int64Table, left: Int64s, ahead: Int64Table, scores: Floats,
    found: Int64Table,
) -> None:  # fmt: skip
    rule = criterion, lightest
    for node in range(first, stop):
        total, has_missing = totals[node], len(missing) > 0 and missing[node, 0] > 0
        for sweep in range(wanted[node] * (start[node] < end[node]) * (1 + has_missing)):
            for column in range(len(left)):
                left[column] = (before[node, column] if len(before) else 0) + (missing[node, column] if sweep else 0)
            previous = last[node] if len(before) and before[node, 0] else entries[start[node]]
            close = first_with_key(entries, start[node], end[node], MISSING) if sweep else end[node]
            side = sweep if has_missing else NONE_MISSING
            job, best = (total, least, rule, weights, amounts), (side, scores, found, node)
            if len(labels):
                for i in range(start[node], close):
                    if (entries[at(i)] ^ previous) >> 32 and least <= left[0] <= total[0] - least:
                        _offer(score(rule, left, total), side, entries[at(i)], previous, scores, found, node)
                    previous = entries[at(i)]
                    add_entry(left, previous, labels, weights, amounts)
            elif criterion == SQUARED_ERROR or close - start[node] < 4 * BLOCK:
                _sweep_two(entries, start[node], close, previous, (left[0], left[1], left[2]), job, best)
            else:
                _sweep_blocks(entries, start[node], close, previous, left, job, best, ahead)


@kernel("segments", "entries", "cells", workload=WORKLOAD, gpu=GPU)
def scan_lists(
    piece: Piece, lists: Sequence[int], level: Level, targets: Targets, before: Sums | None, missing: Any, best: Best,
    schedule: Schedule,
) -> tuple[None, tuple[int, int, int]]:  # fmt: skip
    """Better `best` by the thresholds in a piece, given the sums `before` it and those of all `missing` values."""
    width, blocks = level.totals.shape[1], int((piece.end - piece.start).max()) // BLOCK + 2

    def task(j: int, first: int, stop: int) -> None:
        known = (before.present[j], before.last[j]) if before else (_NO_SUMS, _NO_SUMS.ravel())
        scratch = np.empty(width, np.int64), np.empty((blocks, 2), np.int64)
        nodes: Any = piece.start[j], piece.end[j], first, stop, level.wanted[j], level.totals, *level[2:]
        absent = _NO_SUMS if missing is None else missing[j]
        rest: Any = *targets, *known, absent, *scratch, best.scores[j], best.found[j]
        _scan(piece.entries, *nodes, *rest)

    schedule.run(task, lists, level.totals[:, 0])
    return None, work_in(piece, lists, level.wanted, targets, width)
