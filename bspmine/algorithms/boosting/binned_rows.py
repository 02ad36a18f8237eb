"""The rows that a rank grows trees on, and the passes over them. Each of its threads has some of the blocks."""

import math
from collections.abc import Callable
from typing import Any, TypeVar

import numpy as np

from bspmine.algorithms.boosting.blocks import BinnedBlock
from bspmine.algorithms.boosting.growth import GrowingTree
from bspmine.algorithms.boosting.kernels.histograms import HistogramBuffers, add_histograms, sum_histograms
from bspmine.algorithms.boosting.kernels.layout import N_SUMS, OwnedHistograms
from bspmine.algorithms.boosting.kernels.partition import (
    add_leaf_values,
    count_mark_words,
    mark_left_rows,
    move_marked_rows,
)
from bspmine.backend.arrays import Array, Floats, Int64s, Int64Table, Words, to_host
from bspmine.runtime import World

T = TypeVar("T")

LEAST_SHARED_WORDS = 2**17
LEAST_SHARED_VALUES = 2**21
"""A pass over fewer words of histograms, or over rows with fewer values, is not worth waking the threads for."""
_VALUES_OF_ROW = 8
"""Dividing a row takes about as long as summing so many of its values."""


class _ThreadSpace:
    """The work space of one thread."""

    def __init__(self, block_rows: int, histogram_words: int) -> None:
        self.spare = np.empty(block_rows, np.int32)
        self.buffers = HistogramBuffers.new()
        self.histogram_words = np.zeros(histogram_words, np.int64)


class BinnedRows:
    """A rank's blocks.

    Parameters
    ----------
    sharing
        The ranks among which the rows are divided. If each has all rows, it is this rank alone.
    first_attribute, places
        The first of the attributes that the blocks hold, and where the cells of each are.
    largest_batch
        The shape of the most histograms that are summed at once: (owners, nodes, cells).
    """

    def __init__(
        self,
        sharing: World,
        blocks: list[BinnedBlock],
        n_threads: int,
        first_attribute: int,
        places: Int64Table,
        largest_batch: tuple[int, int, int],
    ) -> None:
        self.sharing = sharing
        self._blocks = blocks
        self._first_attribute = first_attribute
        self._places = places
        self._n_owners, _, self._n_cells = largest_batch
        block_rows = max(block.n_rows for block in blocks)
        n_words = math.prod(largest_batch) * N_SUMS
        self._spaces = [_ThreadSpace(block_rows, n_words) for _ in range(n_threads)]
        self._n_values = sum(block.n_rows for block in blocks) * (len(places) + _VALUES_OF_ROW)

    def map(self, task: Callable[[BinnedBlock], T]) -> list[T]:
        """Call a task with each block, and return the results in the order of the blocks."""
        results: dict[int, T] = {}

        def work(thread: int, number: int) -> None:
            results[number] = task(self._blocks[number])

        self._each_block(work, self._threads_for(1))
        return [results[number] for number in range(len(results))]

    def total(self, task: Callable[[BinnedBlock], Array], label: str) -> Array:
        """Return the sum of a task's arrays over the blocks of all ranks."""
        totals: list[Any] = [0] * len(self._spaces)

        def work(thread: int, number: int) -> None:
            totals[thread] += task(self._blocks[number])

        self._each_block(work, self._threads_for(1))
        return self.sharing.allreduce(sum(totals), label=label)

    def marks(self, tree: GrowingTree) -> Words:
        """Return the marks of all blocks' rows in the tree's `parents`, as far as this rank's attributes tell."""
        return np.concatenate(self.map(lambda block: to_host(self._mark(block, block.load("order"), tree))))

    def expand(self, tree: GrowingTree, marks: Words | None = None) -> OwnedHistograms:
        """Divide the rows of the tree's `parents`, and return the histograms of the smaller of its `siblings`.

        The rows are marked here, unless all blocks' `marks` are given.
        """
        n_threads = self._threads_for(tree.batch_fraction) if len(self._spaces) > 1 else 1
        shape = (self._n_owners, len(tree.siblings), self._n_cells, N_SUMS)
        sums = [space.histogram_words[: math.prod(shape)].reshape(shape) for space in self._spaces[:n_threads]]
        given_marks = None if marks is None else self._by_block(marks, tree.parents)

        def work(thread: int, number: int) -> None:
            space = self._spaces[thread]
            block = self._blocks[number]
            order = block.load("order")
            if len(tree.parents):
                block_marks = given_marks[number] if given_marks else self._mark(block, order, tree)
                block.make_room(len(tree.nodes))
                move_marked_rows(block_marks, order, block.segments, tree.nodes, tree.parents, space.spare)
                block.store("order", order)
            if len(tree.siblings):
                rows = block.load("bins"), block.load("gradients", tree.output), order, block.segments
                is_first = number == thread
                sum_histograms(*rows, tree.siblings, self._places, is_first, sums[thread], space.buffers)

        self._each_block(work, n_threads)
        return self._add_up(sums) if n_threads > 1 else sums[0]

    def add_values(self, output: int, leaves: Int64s, values: Floats) -> None:
        """Add each leaf's value to its rows' scores, and put the rows back in the root."""

        def add(block: BinnedBlock) -> None:
            order = block.load("order")
            scores = block.load("scores", output)
            add_leaf_values(order, block.segments, leaves, values, scores)
            block.store("order", order)
            block.store("scores", scores, output)

        self.map(add)

    def _threads_for(self, fraction: float) -> int:
        """Return the threads for a pass over this fraction of the rows, which are all or one."""
        return len(self._spaces) if fraction * self._n_values >= LEAST_SHARED_VALUES else 1

    def _each_block(self, work: Callable[[int, int], None], n_threads: int) -> None:
        """Call `work(thread, block's number)` for every block. Thread t begins with block t."""

        def take_turns(thread: int) -> None:
            for number in range(thread, len(self._blocks), n_threads):
                work(thread, number)

        self.sharing.parallel_for(take_turns, n_threads)

    def _mark(self, block: BinnedBlock, order: Array, tree: GrowingTree) -> Words:
        return mark_left_rows(
            block.load("columns"), self._first_attribute, order, block.segments, tree.nodes, tree.parents
        )

    def _by_block(self, marks: Words, parents: Int64s) -> list[Words]:
        parts = []
        start = 0
        for block in self._blocks:
            n_words = count_mark_words(block.segments, parents)
            parts.append(marks[start : start + n_words])
            start += n_words
        return parts

    def _add_up(self, sums: list[OwnedHistograms]) -> OwnedHistograms:
        """Add the other threads' histograms to the first thread's, and return those."""
        total, *others = [histograms.reshape(-1) for histograms in sums]
        n_parts = min(len(sums), 1 + len(total) // LEAST_SHARED_WORDS)

        def add_part(part: int) -> None:
            words = slice(len(total) * part // n_parts, len(total) * (part + 1) // n_parts)
            for other in others:
                add_histograms(total[words], other[words])

        self.sharing.parallel_for(add_part, n_parts)
        return sums[0]
