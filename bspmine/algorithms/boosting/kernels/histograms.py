"""Sum the gradients of a node's rows by bin. This is where boosting spends most of its time.

A row's bins lie side by side, eight to a word. Some rows are *gathered* at a time: their words are copied so that those
of the same eight attributes follow one another. Each word then makes one pass over the gathered rows, during which its
eight histograms stay in the first-level cache.

Those passes add to *packed* cells of two words, which one vector addition updates: the gradient, and the hessian above
the count. They are unpacked into the real histogram before they could overflow.
"""

from typing import Any, NamedTuple

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic

from bspmine.algorithms.boosting.kernels import GPU_FORMS, WORKLOAD
from bspmine.algorithms.boosting.kernels.layout import (
    COUNT,
    GRADIENT,
    HESSIAN,
    MOST_CELLS,
    SMALLER,
    START,
    STOP,
    Histograms,
    OwnedHistograms,
)
from bspmine.backend.arrays import Array, Int32s, Int32Table, Int64Table, WordTable
from bspmine.backend.codegen import I32, I64, elements_at, emit_prefetch, pointer_to
from bspmine.backend.intrinsics import address
from bspmine.backend.jit import compiled, inlined, unsigned
from bspmine.backend.kernel import kernel
from bspmine.backend.pointers import prefetch

WORD_BINS = 8
OWNER, FIRST_CELL, N_CELLS = range(3)
"""The columns of `places`, which says where each attribute's cells are."""

_PANEL_WORDS = 8
"""So many of a row's words are gathered together. They are one cache line."""
PANEL_ATTRIBUTES = _PANEL_WORDS * WORD_BINS
_GATHERED_ROWS = 1024
_PREFETCHED_ROWS = 24
_COUNT_BITS = 19
_PACKED_ROWS = 2**18
"""A packed cell holds the sums of so many rows."""
_PACKED_CELLS = MOST_CELLS + 4
"""The padding keeps the same bin of eight attributes from competing for one set of the cache."""

_PAIR = ir.VectorType(I64, 2)


class HistogramBuffers(NamedTuple):
    """The work space of one thread: the packed cells, which are 0 between calls, and the gathered rows."""

    packed: Histograms
    words: WordTable
    pairs: Int64Table

    @classmethod
    def new(cls) -> "HistogramBuffers":
        packed = np.zeros((PANEL_ATTRIBUTES, _PACKED_CELLS, 2), np.int64)
        words = np.empty((_PANEL_WORDS, _GATHERED_ROWS + WORD_BINS), np.uint64)
        return cls(packed, words, np.empty((_GATHERED_ROWS, 2), np.int64))


@intrinsic
def _add_pairs(
    typing_context: Any, cells: Any, words: Any, pairs: Any, n_rows: Any, n_attributes: Any, coming: Any
) -> Any:
    """Add each row's pair to the packed cell of its bin, for up to eight attributes. The first three are addresses.

    These additions leave the memory idle, so it meanwhile fetches what the next gathering needs. `coming` has the
    address of a list of as many rows, that of the first row's word, the bytes of a row, and the gradients' address.
    """

    def generate(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        cells, words, pairs, n_rows, n_attributes, coming = arguments
        coming_rows, first_word, row_bytes, gradients = cgutils.unpack_tuple(builder, coming)
        for width in range(1, WORD_BINS + 1):  # Each number of attributes gets a loop with no branch in it.
            is_width = builder.icmp_signed("==", n_attributes, I64(width))
            with builder.if_then(is_width), cgutils.for_range(builder, n_rows) as loop:
                (row_place,) = elements_at(builder, [coming_rows], I32, loop.index)
                row = builder.zext(builder.load(row_place), I64)
                emit_prefetch(builder, builder.add(first_word, builder.mul(row, row_bytes)), locality=2)
                emit_prefetch(builder, builder.add(gradients, builder.mul(row, I64(8))), locality=2)

                (pair_place,) = elements_at(builder, [pairs], _PAIR, loop.index)
                pair = builder.load(pair_place, align=8)
                (word_place,) = elements_at(builder, [words], I64, loop.index)
                word = builder.load(word_place)
                for attribute in range(width):
                    its_bin = builder.and_(builder.lshr(word, I64(8 * attribute)), I64(255))
                    first_cell = builder.gep(pointer_to(builder, cells, _PAIR), [I64(attribute * _PACKED_CELLS)])
                    cell = builder.gep(first_cell, [its_bin])
                    builder.store(builder.add(builder.load(cell, align=8), pair), cell, align=8)

    return types.none(*[types.int64] * 5, types.UniTuple(types.int64, 4)), generate


@inlined
def _gather(
    bins: WordTable, first_word: int, n_words: int, gradients: Int32Table, rows: Int32s, words: WordTable,
    pairs: Int64Table,
) -> int:  # fmt: skip
    """Copy some words of those rows that the tree learns from, and their gradients. Return how many they are."""
    row_bytes = 8 * bins.shape[1]
    first_byte = address(bins) + 8 * first_word
    n_gathered = unsigned(0)
    for place in range(len(rows)):
        coming = rows[unsigned(min(place + _PREFETCHED_ROWS, len(rows) - 1))]
        prefetch(first_byte + coming * row_bytes)
        prefetch(first_byte + coming * row_bytes + 8 * n_words - 1)
        prefetch(address(gradients) + 8 * coming)

        row = unsigned(rows[place])
        hessian = np.int64(gradients[row, HESSIAN])
        pairs[n_gathered, 0] = gradients[row, GRADIENT]
        pairs[n_gathered, 1] = (hessian << _COUNT_BITS) + 1
        for word in range(_PANEL_WORDS):
            if word == n_words:
                break
            words[word, n_gathered] = bins[row, unsigned(first_word + word)]
        n_gathered += unsigned(hessian > 0)  # The next row overwrites this one unless it is counted.
    return int(np.int64(n_gathered))


@inlined
def _unpack(packed: Histograms, places: Int64Table, number: int, is_first: bool, out: OwnedHistograms) -> None:
    """Move the packed cells of these attributes to the histogram `number`. The first sums overwrite what is there."""
    kept = 0 if is_first else -1
    for attribute in range(len(places)):
        cells = out[places[attribute, OWNER], number, places[attribute, FIRST_CELL] :]
        for cell in range(places[attribute, N_CELLS]):
            both = unsigned(packed[attribute, cell, 1])
            cells[cell, GRADIENT] = (cells[cell, GRADIENT] & kept) + packed[attribute, cell, 0]
            cells[cell, HESSIAN] = (cells[cell, HESSIAN] & kept) + np.int64(both >> unsigned(_COUNT_BITS))
            cells[cell, COUNT] = (cells[cell, COUNT] & kept) + np.int64(both & unsigned(2**_COUNT_BITS - 1))
            packed[attribute, cell, 0] = 0
            packed[attribute, cell, 1] = 0


@compiled
def _sum_panel(
    bins: WordTable, first_word: int, n_attributes: int, gradients: Int32Table, rows: Int32s, packed: Histograms,
    words: WordTable, pairs: Int64Table,
) -> int:  # fmt: skip
    """Add the rows to the packed cells of so many attributes. Return how many of the rows the tree learns from."""
    n_words = (n_attributes + WORD_BINS - 1) // WORD_BINS
    n_summed = 0
    for start in range(0, len(rows), _GATHERED_ROWS):
        n_rows = _gather(bins, first_word, n_words, gradients, rows[start : start + _GATHERED_ROWS], words, pairs)
        coming_rows = rows[min(start + _GATHERED_ROWS, len(rows) - n_rows) :]
        for word in range(n_words):
            first = word * WORD_BINS
            width = min(WORD_BINS, n_attributes - first)
            coming_word = address(bins) + 8 * (first_word + word)
            coming = address(coming_rows), coming_word, 8 * bins.shape[1], address(gradients)
            _add_pairs(address(packed[first]), address(words[word]), address(pairs), n_rows, width, coming)
        n_summed += n_rows
    return n_summed


@compiled
def _sum_nodes(
    bins: WordTable, gradients: Int32Table, order: Int32s, segments: Int64Table, siblings: Int64Table,
    places: Int64Table, is_first: bool, out: OwnedHistograms, packed: Histograms, words: WordTable, pairs: Int64Table,
) -> tuple[int, int, int]:  # fmt: skip
    n_rows = 0
    n_values = 0
    n_cells = 0
    for number in range(len(siblings)):
        start = segments[siblings[number, SMALLER], START]
        stop = segments[siblings[number, SMALLER], STOP]
        for first_word in range(0, bins.shape[1], _PANEL_WORDS):
            panel = places[first_word * WORD_BINS : (first_word + _PANEL_WORDS) * WORD_BINS]
            # A node with no rows here takes one turn too, which writes its zeros.
            for first in range(start, max(stop, start + 1), _PACKED_ROWS):
                rows = order[first : min(first + _PACKED_ROWS, stop)]
                n_values += len(panel) * _sum_panel(bins, first_word, len(panel), gradients, rows, packed, words, pairs)
                _unpack(packed, panel, number, is_first and first == start, out)
                n_rows += len(rows)
                for attribute in range(len(panel)):
                    n_cells += panel[attribute, N_CELLS]
    return n_rows, n_values, n_cells


@kernel("rows", "values", "cells", workload=WORKLOAD, gpu=GPU_FORMS)
def sum_histograms(
    bins: WordTable, gradients: Int32Table, order: Int32s, segments: Int64Table, siblings: Int64Table,
    places: Int64Table, is_first: bool, out: OwnedHistograms, buffers: HistogramBuffers,
) -> tuple[None, tuple[int, int, int]]:  # fmt: skip
    """Add a block's rows to the histogram of the smaller of each pair of siblings.

    Parameters
    ----------
    bins : (rows, words)
        Each row's bins, with a byte for each of the `places`.
    gradients : (rows, 2)
        The gradients and hessians of the tree's output.
    is_first
        Whether `out` is overwritten, as this is the first block.

    It counts the rows that it gathers, their bins, and the cells that it unpacks.
    """
    return None, _sum_nodes(bins, gradients, order, segments, siblings, places, is_first, out, *buffers)


@kernel("words", workload=WORKLOAD)
def add_histograms(total: Array, part: Array) -> tuple[None, tuple[int]]:
    """Add one thread's histograms to another's."""
    total += part
    return None, (part.size,)
