"""Split the lists: the winning lists set the probe, a bit for each row that goes right, and all lists follow it."""

from collections.abc import Sequence

import numpy as np
from numba import uint64

from bspmine.algorithms.trees.kernels import GPU, WORKLOAD
from bspmine.algorithms.trees.kernels.arrays import (
    GOES_LEFT,
    MISSING,
    Piece,
    Splits,
    Targets,
    add_entries,
    first_with_key,
    row_of,
)
from bspmine.algorithms.trees.schemes import Schedule
from bspmine.device.arrays import Array, Flags, Int32s, Int64s, Int64Table, Words
from bspmine.device.jit import at, compiled
from bspmine.device.kernel import kernel


@compiled
def _mark(
    entries: Int64s, start: Int64Table, end: Int64Table, first: int, stop: int, attribute: Int64s, keys: Int64s,
    sides: Int64s, listed: Int64s, is_category: Flags, labels: Int32s, weights: Int32s, amounts: Int64s,
    probe: Words, right: Int64Table,
) -> None:  # fmt: skip
    for node in range(first, stop):
        j = attribute[node]
        begin, close = (start[j, node], end[j, node]) if j >= 0 else (0, 0)
        if j >= 0 and not is_category[j]:
            begin = first_with_key(entries, begin, close, keys[node])
            close = first_with_key(entries, begin, close, MISSING) if sides[node] == GOES_LEFT else close
        place = first_with_key(listed, 0, len(listed), node)
        while begin < close:
            category = node << 32 | entries[at(begin)] >> 32
            run_end = first_with_key(entries, begin, close, (entries[at(begin)] >> 32) + 1) if is_category[j] else close
            while place < len(listed) and listed[place] < category:
                place += 1
            if place == len(listed) or listed[place] != category:
                add_entries(right[node], entries, begin, run_end, labels, weights, amounts)
                for i in range(at(begin), at(run_end)):
                    probe[row_of(entries[i]) >> uint64(6)] |= uint64(1) << (row_of(entries[i]) & uint64(63))
            begin = run_end


def marking_work(piece: Piece, splits: Splits) -> tuple[int, int]:
    nodes = np.flatnonzero(splits.attribute >= 0)
    return len(nodes), int((piece.end - piece.start)[splits.attribute[nodes], nodes].sum())


@kernel("nodes", "entries", workload=WORKLOAD, gpu=GPU)
def mark_rows(
    piece: Piece, splits: Splits, is_category: Flags, targets: Targets, probe: Words, right: Int64Table
) -> tuple[None, tuple[int, int]]:
    """Set the probe, and add up each node's `right` side. Nodes share its words, so one thread does it all."""
    _mark(*piece, 0, len(right), *splits, is_category, *targets, probe, right)
    return None, marking_work(piece, splits)


@compiled
def _partition(
    entries: Int64s, start: Int64s, end: Int64s, first: int, stop: int, goes_on: Flags, probe: Words, spare: Int64s,
    middle: Int64s,
) -> None:  # fmt: skip
    for node in range(first, stop):
        left, right = at(start[node]), at(0)
        for i in range(at(start[node]), at(end[node] if goes_on[node] else start[node])):
            entries[left] = spare[right] = entry = entries[i]
            is_right = probe[row_of(entry) >> uint64(6)] >> (row_of(entry) & uint64(63)) & uint64(1)
            left, right = left + (is_right ^ uint64(1)), right + is_right
        middle[node] = left
        for i in range(right):
            entries[left + i] = spare[i]


def children_of(piece: Piece, entries: Int64s, middle: Int64Table, kept: Array) -> tuple[Piece, tuple[int, int]]:
    nodes, is_right = np.nonzero(kept)
    start, end = (
        np.where(is_right, *(each.take(nodes, axis=1) for each in sides))
        for sides in ((middle, piece.start), (piece.end, middle))
    )
    goes_on = kept[:, 0] | kept[:, 1]
    return Piece(entries, start, end), (
        len(middle) * int(goes_on.sum()),
        int((piece.end - piece.start).sum(axis=0) @ goes_on),
    )


@kernel("segments", "entries", workload=WORKLOAD, gpu=GPU)
def partition_lists(
    piece: Piece, lists: Sequence[int], kept: Array, probe: Words, rows: Int64s, schedule: Schedule
) -> tuple[Piece, tuple[int, int]]:
    """In place and in order. `kept` says for each node whether its left and its right side go on to the next level."""
    middle, goes_on, longest = piece.start.copy(), kept[:, 0] | kept[:, 1], int((piece.end - piece.start).max())

    def task(j: int, first: int, stop: int) -> None:
        spare = schedule.scratch(longest)
        _partition(piece.entries, piece.start[j], piece.end[j], first, stop, goes_on, probe, spare, middle[j])

    schedule.run(task, lists, rows)
    return children_of(piece, piece.entries, middle, kept)


@compiled
def _copy(entries: Int64s, start: Int64s, end: Int64s, weights: Int32s, out: Int64s, bounds: Int64s) -> None:
    filled = 0
    for segment in range(len(start)):
        for i in range(at(start[segment]), at(end[segment])):
            out[at(filled)] = entries[i]
            filled += len(weights) == 0 or weights[row_of(entries[i])] > 0
        bounds[segment + 1] = filled


@kernel("entries", workload=WORKLOAD)
def copy_segments(
    entries: Int64s, start: Array, end: Array, weights: Int32s | None = None, out: Int64s | None = None
) -> tuple[Piece, tuple[int]]:
    """End to end, in the order of `start`, and without the rows whose weight is 0."""
    size, bounds = int((end - start).sum()), np.zeros(start.size + 1, np.int64)
    out = np.empty(size, np.int64) if out is None else out
    _copy(entries, start.ravel(), end.ravel(), np.empty(0, np.int32) if weights is None else weights, out, bounds)
    return Piece(out[: bounds[-1]], bounds[:-1].reshape(start.shape), bounds[1:].reshape(start.shape)), (size,)
