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
"""A pass over fewer words of histograms is not worth waking the threads for."""


class _ThreadSpace:
    """The blocks of one thread, by their numbers, and its work space."""

    def __init__(self, numbers: range, block_rows: int, histogram_words: int) -> None:
        self.numbers = numbers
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
        numbers = range(len(blocks))
        self._spaces = [_ThreadSpace(numbers[thread::n_threads], block_rows, n_words) for thread in range(n_threads)]

    def map(self, task: Callable[[BinnedBlock], T]) -> list[T]:
        """Call a task with each block on the threads, and return the results in the order of the blocks."""
        results: dict[int, T] = {}

        def work(thread: int) -> None:
            for number in self._spaces[thread].numbers:
                results[number] = task(self._blocks[number])

        self.sharing.parallel_for(work, len(self._spaces))
        return [results[number] for number in range(len(results))]

    def total(self, task: Callable[[BinnedBlock], Array], label: str) -> Array:
        """Return the sum of a task's arrays over the blocks of all ranks."""
        totals: list[Any] = [0] * len(self._spaces)

        def work(thread: int) -> None:
            for number in self._spaces[thread].numbers:
                totals[thread] += task(self._blocks[number])

        self.sharing.parallel_for(work, len(self._spaces))
        return self.sharing.allreduce(sum(totals), label=label)

    def marks(self, tree: GrowingTree) -> Words:
        """Return the marks of all blocks' rows in the tree's `parents`, as far as this rank's attributes tell."""
        return np.concatenate(self.map(lambda block: to_host(self._mark(block, block.load("order"), tree))))

    def expand(self, tree: GrowingTree, marks: Words | None = None) -> OwnedHistograms:
        """Divide the rows of the tree's `parents`, and return the histograms of the smaller of its `siblings`.

        The rows are marked here, unless all blocks' `marks` are given.
        """
        shape = (self._n_owners, len(tree.siblings), self._n_cells, N_SUMS)
        sums = [space.histogram_words[: math.prod(shape)].reshape(shape) for space in self._spaces]
        given_marks = None if marks is None else self._by_block(marks, tree.parents)

        def work(thread: int) -> None:
            space = self._spaces[thread]
            for number in space.numbers:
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

        self.sharing.parallel_for(work, len(self._spaces))
        return self._add_up(sums)

    def add_values(self, output: int, leaves: Int64s, values: Floats) -> None:
        """Add each leaf's value to its rows' scores, and put the rows back in the root."""

        def add(block: BinnedBlock) -> None:
            order = block.load("order")
            scores = block.load("scores", output)
            add_leaf_values(order, block.segments, leaves, values, scores)
            block.store("order", order)
            block.store("scores", scores, output)

        self.map(add)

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

        if others:
            self.sharing.parallel_for(add_part, n_parts)
        return sums[0]
