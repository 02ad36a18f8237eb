"""The GPU forms of the kernels that pass over the attribute lists. Their CPU forms describe the arguments.

The lists stay on the device. The host keeps the bounds of the *segments*, each of which is one node's part of one list,
and gets back a few numbers for each. It cuts the segments into *chunks*, and a GPU thread takes one chunk, so a whole
level needs one launch. A prefix sum over the chunks' sums tells each thread what comes before its chunk.
"""

from pathlib import Path
from typing import Any

import numpy as np

from bspmine.algorithms.trees.kernels.arrays import (
    CUT_SIDE,
    CUT_WORDS,
    FRAME_COLUMNS,
    FlagTable,
    Int64Cube,
    ListPiece,
    NodeSplits,
    RowLookup,
    SegmentBest,
    SegmentSums,
    TreeLevel,
)
from bspmine.algorithms.trees.kernels.categories import RUN_WORDS, merge_runs
from bspmine.algorithms.trees.kernels.segments import SearchWork, children_of, marking_work, search_work
from bspmine.algorithms.trees.schemes import PassSchedule
from bspmine.backend.arrays import Array, Flags, FloatTable, Int64s, Int64Table, Words
from bspmine.backend.cuda import Gpu

SOURCE = Path(__file__).with_suffix(".cu")
CHUNK_ENTRIES = 64
_WARP_THREADS = 32

DeviceArray = Any
"""A CuPy array. CuPy is optional, so its type cannot be named here."""


class _SegmentChunks:
    """The chunks of those segments of a piece that are chosen, by list and node, and are not empty.

    `frames` has a row for each node. `segments` indexes the tables by list and node. `first_chunk` has each segment's
    first chunk, and then the number of chunks.
    """

    def __init__(self, gpu: Gpu, piece: ListPiece, is_chosen: Array, frames: Array | None = None) -> None:
        self.gpu = gpu
        self.segments = np.nonzero(is_chosen & (piece.end > piece.start))
        self.lists, self.nodes = self.segments
        start = piece.start[self.segments]
        end = piece.end[self.segments]
        chunks_per_segment = (end - start + CHUNK_ENTRIES - 1) // CHUNK_ENTRIES
        self.host_first_chunk = np.append(0, np.cumsum(chunks_per_segment))
        segment_of = np.repeat(np.arange(len(start)), chunks_per_segment)
        self.n_segments = len(start)
        self.n_chunks = len(segment_of)

        index_in_segment = np.arange(self.n_chunks) - self.host_first_chunk[segment_of]
        chunk_begin = start[segment_of] + CHUNK_ENTRIES * index_in_segment
        chunk_end = np.minimum(chunk_begin + CHUNK_ENTRIES, end[segment_of])
        self.entries, self.begin, self.end = gpu.put(piece.entries, chunk_begin, chunk_end)
        self.segment_of, self.first_chunk = gpu.put(segment_of, self.host_first_chunk)
        (self.frames,) = gpu.put(np.empty(0) if frames is None else frames[self.nodes])

    def launch(self, name: str, lookup: RowLookup, *arguments: DeviceArray | int) -> None:
        """Launch a kernel whose first arguments are the chunks, the lookup and the frames, with a thread a chunk."""
        chunks = (self.entries, self.begin, self.end, self.segment_of, self.n_chunks)
        rows = (*self.gpu.put(*lookup), lookup.present)
        self.gpu.launch(SOURCE, name, self.n_chunks, *chunks, *rows, self.frames, *arguments)

    def zeros(self, *shape: int) -> DeviceArray:
        """Return int64 zeros on the device."""
        return self.gpu.xp.zeros(shape, np.int64)

    def add_up(self, lookup: RowLookup, width: int) -> tuple[DeviceArray, DeviceArray, DeviceArray]:
        """Return the prefix sums of the chunks' present values, and each segment's missing sums and last entry."""
        present = self.zeros(width * self.n_chunks)
        missing = self.zeros(self.n_segments, width)
        last = self.zeros(self.n_segments)
        self.launch("sum_chunks", lookup, width, present, missing, last)
        return self.gpu.offsets(present), missing, last

    def segment_totals(self, prefix_sums: DeviceArray, width: int) -> Int64Table:
        """Return each segment's sums on the host, from the prefix sums over all chunks."""
        sums = self.zeros(self.n_segments, width)
        self.gpu.launch(
            SOURCE,
            "sum_segments",
            sums.size,
            prefix_sums,
            self.first_chunk,
            self.n_segments,
            self.n_chunks,
            width,
            sums,
        )
        return sums.get()


def _searched_chunks(gpu: Gpu, piece: ListPiece, lists: Int64s, level: TreeLevel) -> _SegmentChunks:
    """Return the chunks of the segments that are searched in the numbered `lists`."""
    is_listed = np.isin(np.arange(len(level.is_searched)), lists)
    return _SegmentChunks(gpu, piece, level.is_searched & is_listed[:, None], level.frames)


def _winning_chunks(gpu: Gpu, piece: ListPiece, attribute: Int64s, frames: Array) -> _SegmentChunks:
    """Return the chunks of each node's segment in the list `attribute[node]`."""
    is_winning = np.arange(len(piece.start))[:, None] == attribute
    return _SegmentChunks(gpu, piece, is_winning, frames)


def sort_words(gpu: Gpu, keyed: Words, spare: Words | None) -> tuple[Words, tuple[int]]:
    """Sort the words on the device, and return them on the host."""
    (words,) = gpu.put(keyed)
    words.sort()
    return words.get(), (len(keyed),)


def sum_lists(
    gpu: Gpu, piece: ListPiece, lists: Int64s, level: TreeLevel, lookup: RowLookup, sums: SegmentSums,
    schedule: PassSchedule,
) -> tuple[None, SearchWork]:  # fmt: skip
    """Add the segments of a piece to the host's `sums`."""
    chunks = _searched_chunks(gpu, piece, lists, level)
    prefix_sums, missing, last = chunks.add_up(lookup, level.width)
    sums.present[chunks.segments] += chunks.segment_totals(prefix_sums, level.width)
    sums.missing[chunks.segments] += missing.get()
    sums.last[chunks.segments] = last.get()
    return None, search_work(piece, lists, level, lookup)


def scan_lists(
    gpu: Gpu, piece: ListPiece, lists: Int64s, level: TreeLevel, lookup: RowLookup, before: SegmentSums | None,
    missing: Int64Cube | None, best: SegmentBest, schedule: PassSchedule,
) -> tuple[None, SearchWork]:  # fmt: skip
    """Find the best threshold of each chunk and then of each segment, and keep those that improve `best`."""
    chunks = _searched_chunks(gpu, piece, lists, level)
    segments = chunks.segments
    zeros = np.zeros((chunks.n_segments, level.width), np.int64)
    sums_before = zeros if before is None else before.present[segments]
    last_before = zeros if before is None else before.last[segments]
    missing_sums = zeros if missing is None else missing[segments]
    by_segment = gpu.put(level.totals[chunks.nodes], sums_before, last_before, missing_sums)
    has_factors = len(level.class_factors) > 0
    rules = (level.criterion, level.min_rows, *gpu.put(level.class_factors), int(has_factors))

    prefix_sums, _, _ = chunks.add_up(lookup, level.width)
    left = chunks.zeros(level.width * chunks.n_chunks)
    chunk_scores = gpu.xp.empty(chunks.n_chunks, np.float64)
    chunk_cuts = chunks.zeros(chunks.n_chunks, CUT_WORDS)
    chunks.launch(
        "scan_chunks", lookup, level.width, prefix_sums, chunks.first_chunk, *by_segment, *rules, left, chunk_scores,
        chunk_cuts,
    )  # fmt: skip

    segment_scores = gpu.xp.empty(chunks.n_segments, np.float64)
    segment_cuts = chunks.zeros(chunks.n_segments, CUT_WORDS)
    gpu.launch(
        SOURCE, "best_chunks", _WARP_THREADS * chunks.n_segments, chunk_scores, chunk_cuts, chunks.first_chunk,
        chunks.n_segments, segment_scores, segment_cuts,
    )  # fmt: skip

    # Earlier pieces have lower thresholds, so this one wins a tie only by the side of the missing values.
    scores = segment_scores.get()
    cuts = segment_cuts.get()
    scores_so_far = best.scores[segments]
    wins_tie = (scores == scores_so_far) & (cuts[:, CUT_SIDE] < best.cuts[segments][:, CUT_SIDE])
    is_better = (scores > scores_so_far) | wins_tie
    improved = (chunks.lists[is_better], chunks.nodes[is_better])
    best.scores[improved] = scores[is_better]
    best.cuts[improved] = cuts[is_better]
    return None, search_work(piece, lists, level, lookup)


def list_runs(
    gpu: Gpu, piece: ListPiece, lists: Int64s, n_categories: Int64s, level: TreeLevel, lookup: RowLookup,
    schedule: PassSchedule,
) -> tuple[Int64Table, SearchWork]:  # fmt: skip
    """Count each chunk's runs in one launch and write them in a second. The host merges those that span chunks."""
    chunks = _searched_chunks(gpu, piece, lists, level)
    counts = chunks.zeros(chunks.n_chunks)
    (totals,) = gpu.put(level.totals[chunks.nodes])
    chunks.launch("chunk_runs", lookup, level.width, totals, 0, counts, counts)
    first_run = gpu.offsets(counts)
    n_runs = int(first_run[-1:].get()[0])
    out = chunks.zeros(n_runs, RUN_WORDS - 1)  # One word names the segment, in place of its list and its node.
    chunks.launch("chunk_runs", lookup, level.width, totals, 1, first_run, out)

    by_segment = out.get()
    segment = by_segment[:, 0]
    runs = np.column_stack([chunks.lists[segment], chunks.nodes[segment], by_segment[:, 1:]])
    return merge_runs(runs, level.width), search_work(piece, lists, level, lookup)


def mark_rows(
    gpu: Gpu, piece: ListPiece, splits: NodeSplits, is_categorical: Flags, lookup: RowLookup, probe: Words,
    right_sums: Int64Table,
) -> tuple[None, tuple[int, int]]:  # fmt: skip
    """Set the probe on the device and copy it back, and add up each node's right side."""
    n_nodes, width = right_sums.shape
    unused_frames = np.zeros((n_nodes, FRAME_COLUMNS))
    chunks = _winning_chunks(gpu, piece, splits.attribute, unused_frames)
    nodes = np.ascontiguousarray(chunks.nodes)
    keys = np.where(is_categorical[chunks.lists], -1, splits.key[nodes])
    by_segment = gpu.put(nodes, keys, splits.missing_side[nodes])
    left_categories, device_probe = gpu.put(splits.left_categories, probe)
    chunk_sums = chunks.zeros(width * chunks.n_chunks)
    n_left = len(splits.left_categories)
    chunks.launch("mark_chunks", lookup, *by_segment, left_categories, n_left, device_probe, chunk_sums)
    probe[:] = device_probe.get()
    right_sums[nodes] += chunks.segment_totals(gpu.offsets(chunk_sums), width)
    return None, marking_work(piece.start, piece.end, splits.attribute)


def measure_sides(
    gpu: Gpu, piece: ListPiece, attribute: Int64s, slots: Int64Table, probe: Words, frames: FloatTable,
    lookup: RowLookup, measured: Int64Table, extremes: FloatTable,
) -> tuple[None, tuple[int, int]]:  # fmt: skip
    """Measure both sides of each chunk, and add the wanted ones to the host's `measured` and `extremes`."""
    work = marking_work(piece.start, piece.end, attribute)
    chunks = _winning_chunks(gpu, piece, attribute, frames[slots])
    if not chunks.n_chunks:
        return None, work
    segment_slots = slots[chunks.nodes]
    is_wanted = segment_slots >= 0
    side_words = measured.shape[1]
    chunk_sums = chunks.zeros(2 * side_words * chunks.n_chunks)
    chunk_extremes = gpu.xp.empty((chunks.n_chunks, 2, 2), np.float64)
    wanted_flags, device_probe = gpu.put(is_wanted.astype(np.int64), probe)
    chunks.launch("measure_chunks", lookup, side_words // 2, wanted_flags, device_probe, chunk_sums, chunk_extremes)

    wanted_slots = segment_slots[is_wanted]
    both_sides = chunks.segment_totals(gpu.offsets(chunk_sums), 2 * side_words)
    measured[wanted_slots] += both_sides.reshape(-1, 2, side_words)[is_wanted]
    if len(extremes):
        segment_extremes = np.maximum.reduceat(chunk_extremes.get(), chunks.host_first_chunk[:-1])
        extremes[wanted_slots] = np.maximum(extremes[wanted_slots], segment_extremes[is_wanted])
    return None, work


def partition_lists(
    gpu: Gpu, piece: ListPiece, lists: Int64s, is_kept: FlagTable, probe: Words, node_rows: Int64s,
    schedule: PassSchedule,
) -> tuple[ListPiece, tuple[int, int]]:  # fmt: skip
    """Count each chunk's entries that go left, and then scatter all entries into a new array on the device."""
    chunks = _SegmentChunks(gpu, piece, is_kept[:, 0] | is_kept[:, 1])
    (device_probe,) = gpu.put(probe)
    bounds = (chunks.entries, chunks.begin, chunks.end)
    left_counts = chunks.zeros(chunks.n_chunks)
    gpu.launch(SOURCE, "count_left", chunks.n_chunks, *bounds, chunks.n_chunks, device_probe, left_counts)

    lefts_before = gpu.offsets(left_counts)
    out = gpu.xp.empty(len(piece.entries), np.int64)
    gpu.launch(
        SOURCE, "scatter_chunks", chunks.n_chunks, *bounds, chunks.segment_of, chunks.n_chunks, device_probe,
        lefts_before, chunks.first_chunk, out,
    )  # fmt: skip
    middle = piece.start.copy()
    middle[chunks.segments] += chunks.segment_totals(lefts_before, 1)[:, 0]
    return children_of(piece, out, middle, is_kept)
