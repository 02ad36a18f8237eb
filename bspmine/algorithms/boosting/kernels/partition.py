"""Divide a block's rows among the nodes of a growing tree.

The block's `order` lists its rows so that each node's are one *segment*, in rising order. A node is divided in two
steps. The first gives each of its rows a *mark*, which is a bit that is set if the row goes left. The second moves the
rows by their marks. Between the two, ranks that hold different attributes can exchange the marks.

The marks of the `parents` follow one another, and each parent's begin at a new word.
"""

import numpy as np

from bspmine.algorithms.boosting.kernels import GPU_FORMS, WORKLOAD
from bspmine.algorithms.boosting.kernels.layout import ATTRIBUTE, LEFT, LEFT_BINS, START, STOP, ByteTable
from bspmine.algorithms.boosting.kernels.row_lists import MARK_BITS, split_by_bits
from bspmine.backend.arrays import Bytes, Floats, Int32s, Int64s, Int64Table, Words
from bspmine.backend.intrinsics import address
from bspmine.backend.jit import compiled, inlined, unsigned
from bspmine.backend.kernel import kernel


@inlined
def _words_for(n_rows: int) -> int:
    return (n_rows + MARK_BITS - 1) // MARK_BITS


@compiled
def count_mark_words(segments: Int64Table, parents: Int64s) -> int:
    """Return the words that the marks of these nodes' rows take."""
    n_words = 0
    for node in parents:
        n_words += _words_for(segments[node, STOP] - segments[node, START])
    return n_words


@inlined
def _look_up_marks(column: Bytes, left_bins: Int64s, rows: Int32s, marks: Words) -> None:
    """Plain loads beat a vector's gather here, as more of them can wait for memory at once."""
    for number in range(_words_for(len(rows))):
        word_rows = rows[number * MARK_BITS : (number + 1) * MARK_BITS]
        word = unsigned(0)
        for bit in range(len(word_rows)):
            its_bin = unsigned(column[unsigned(word_rows[bit])])
            goes_left = unsigned(left_bins[its_bin >> unsigned(6)]) >> (its_bin & unsigned(63)) & unsigned(1)
            word |= goes_left << unsigned(bit)
        marks[number] = word


@compiled
def _mark(
    columns: ByteTable, first_attribute: int, order: Int32s, segments: Int64Table, nodes: Int64Table, parents: Int64s,
    marks: Words,
) -> int:  # fmt: skip
    first_word = 0
    n_marked = 0
    for node in parents:
        rows = order[segments[node, START] : segments[node, STOP]]
        column = nodes[node, ATTRIBUTE] - first_attribute
        if 0 <= column < len(columns):
            _look_up_marks(columns[column], nodes[node, LEFT_BINS:], rows, marks[first_word:])
            n_marked += len(rows)
        first_word += _words_for(len(rows))
    return n_marked


@kernel("rows", workload=WORKLOAD, gpu=GPU_FORMS)
def mark_left_rows(
    columns: ByteTable, first_attribute: int, order: Int32s, segments: Int64Table, nodes: Int64Table, parents: Int64s
) -> tuple[Words, tuple[int]]:
    """Return the marks of the parents' rows. They are 0 for a node that tests an attribute which is not at hand.

    `columns` has the bins of the attributes from `first_attribute` on, with the shape (attributes, rows).
    """
    marks = np.zeros(count_mark_words(segments, parents), np.uint64)
    return marks, (_mark(columns, first_attribute, order, segments, nodes, parents, marks),)


@compiled
def _move(marks: Words, order: Int32s, segments: Int64Table, nodes: Int64Table, parents: Int64s, spare: Int32s) -> int:
    first_word = 0
    n_moved = 0
    for node in parents:
        start = segments[node, START]
        stop = segments[node, STOP]
        n_left = split_by_bits(address(order[start:]), stop - start, address(marks[first_word:]), address(spare))
        right_rows = order[start + n_left : stop]
        for place in range(len(right_rows)):
            right_rows[place] = spare[place]

        left = nodes[node, LEFT]
        segments[left, START] = start
        segments[left, STOP] = start + n_left
        segments[left + 1, START] = start + n_left
        segments[left + 1, STOP] = stop
        first_word += _words_for(stop - start)
        n_moved += stop - start
    return n_moved


@kernel("rows", workload=WORKLOAD, gpu=GPU_FORMS)
def move_marked_rows(
    marks: Words, order: Int32s, segments: Int64Table, nodes: Int64Table, parents: Int64s, spare: Int32s
) -> tuple[None, tuple[int]]:
    """Put each parent's marked rows before its others, and enter its children's segments.

    `spare` is work space that is at least as long as the order.
    """
    return None, (_move(marks, order, segments, nodes, parents, spare),)


@compiled
def _add_values(order: Int32s, segments: Int64Table, leaves: Int64s, values: Floats, scores: Floats) -> None:
    for number, node in enumerate(leaves):
        value = values[number]
        for row in order[segments[node, START] : segments[node, STOP]]:
            scores[unsigned(row)] += value
    for row in range(len(order)):
        order[row] = row


@kernel("rows", workload=WORKLOAD, gpu=GPU_FORMS)
def add_leaf_values(
    order: Int32s, segments: Int64Table, leaves: Int64s, values: Floats, scores: Floats
) -> tuple[None, tuple[int]]:
    """Add each leaf's value to the scores of its rows, and put all rows back in the root's order."""
    _add_values(order, segments, leaves, values, scores)
    return None, (len(order),)
