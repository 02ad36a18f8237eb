"""Send rows down all trees of a model, and add up the values of their leaves.

A batch of rows goes down a tree together. Each node divides its rows between its children in one loop that has no
branch, so the time does not depend on how well the processor guesses the rows' ways.
"""

import numpy as np

from bspmine.algorithms.boosting.kernels import WORKLOAD
from bspmine.backend.arrays import Flags, Floats, FloatTable, Int32s, Int32Table, Int64s, Int64Table
from bspmine.backend.jit import compiled, inlined, unsigned
from bspmine.backend.kernel import kernel

_BATCH_ROWS = 2048
_START, _STOP, _SIDE = range(3)
"""A node's rows are a segment of one of two lists. Its children's are the same segment of the other list."""

TreeArrays = tuple[Int64s, Int32s, Floats, Flags, Int32s, Int64s, Int32s, Floats]
"""The `roots`, `attribute`, `threshold`, `missing_left`, `left`, `first`, `listed` and `value` of some trees."""


@inlined
def _divide_by_number(column: Floats, threshold: float, missing_left: bool, rows: Int32s, out: Int32s) -> int:
    """Write the rows that go left from the front of `out`, and the others from its back. Count the first kind."""
    n_left = unsigned(0)
    last_free = unsigned(len(rows) - 1)
    for row in rows:
        value = column[unsigned(row)]
        goes_left = unsigned(not value >= threshold if missing_left else value < threshold)
        out[n_left] = row
        out[last_free] = row
        n_left += goes_left
        last_free += goes_left - unsigned(1)
    return int(np.int64(n_left))


@inlined
def _divide_by_category(column: Floats, listed: Int32s, is_listed: Flags, rows: Int32s, out: Int32s) -> int:
    """Do as `_divide_by_number`. All of `is_listed` is false between calls, and its last entry is always."""
    for code in listed:
        is_listed[code] = True
    unlisted = np.float64(len(is_listed) - 1)
    n_left = unsigned(0)
    last_free = unsigned(len(rows) - 1)
    for row in rows:
        value = column[unsigned(row)]
        goes_left = unsigned(is_listed[unsigned(np.int64(value if value < unlisted else unlisted))])
        out[n_left] = row
        out[last_free] = row
        n_left += goes_left
        last_free += goes_left - unsigned(1)
    for code in listed:
        is_listed[code] = False
    return int(np.int64(n_left))


@compiled
def _add_trees(
    values: FloatTable, roots: Int64s, attribute: Int32s, threshold: Floats, missing_left: Flags, left: Int32s,
    first: Int64s, listed: Int32s, value: Floats, scores: FloatTable, lists: Int32Table, segments: Int64Table,
    is_listed: Flags,
) -> int:  # fmt: skip
    n_steps = 0
    for start in range(0, values.shape[1], lists.shape[1]):
        n_rows = min(lists.shape[1], values.shape[1] - start)
        for tree in range(len(roots) - 1):
            tree_scores = scores[tree % len(scores), start:]
            for row in range(n_rows):
                lists[0, row] = row
            segments[0, _START], segments[0, _STOP], segments[0, _SIDE] = 0, n_rows, 0

            for number in range(roots[tree + 1] - roots[tree]):
                node = roots[tree] + number
                begin, end, side = segments[number, _START], segments[number, _STOP], segments[number, _SIDE]
                rows = lists[side, begin:end]
                if attribute[node] < 0:
                    leaf_value = value[node]
                    for row in rows:
                        tree_scores[unsigned(row)] += leaf_value
                    continue

                column = values[attribute[node], start:]
                out = lists[1 - side, begin:end]
                if np.isnan(threshold[node]):
                    n_left = _divide_by_category(column, listed[first[node] : first[node + 1]], is_listed, rows, out)
                else:
                    n_left = _divide_by_number(column, threshold[node], missing_left[node], rows, out)
                child = left[node]
                segments[child, _START], segments[child, _STOP] = begin, begin + n_left
                segments[child + 1, _START], segments[child + 1, _STOP] = begin + n_left, end
                segments[child, _SIDE] = segments[child + 1, _SIDE] = 1 - side
                n_steps += len(rows)
    return n_steps


@kernel("rows", "steps", workload=WORKLOAD)
def add_boosted_trees(values: FloatTable, trees: TreeArrays, scores: FloatTable) -> tuple[None, tuple[int, int]]:
    """Add tree t's value for each row to the scores of the output t mod the outputs, tree by tree.

    `values` has the shape (attributes, rows), and `scores` the shape (outputs, rows). It counts the rows of each tree,
    and their steps from a node to a child.
    """
    roots, *_, listed, _ = trees
    lists = np.empty((2, _BATCH_ROWS), np.int32)
    segments = np.empty((np.diff(roots).max(initial=0), 3), np.int64)
    is_listed = np.zeros(int(listed.max(initial=0)) + 2, bool)
    n_steps = _add_trees(values, *trees, scores, lists, segments, is_listed)
    return None, (values.shape[1] * (len(roots) - 1), n_steps)
