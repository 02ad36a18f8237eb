"""The GPU forms of the kernels that pass over a block's rows. Their CPU forms describe the arguments and the units.

A block's arrays stay on the device. The nodes and the segments are on the host, and each call copies what it needs of
them. Only sums come back, so nothing that is copied grows with the rows.
"""

from pathlib import Path
from typing import Any

import numpy as np

from bspmine.algorithms.boosting.kernels.gradients import Losses
from bspmine.algorithms.boosting.kernels.histograms import FIRST_CELL, N_CELLS, OWNER, PANEL_ATTRIBUTES
from bspmine.algorithms.boosting.kernels.layout import (
    ATTRIBUTE,
    COUNT,
    LEFT,
    LEFT_BINS,
    N_SUMS,
    SMALLER,
    SPLIT_WORDS,
    START,
    STOP,
    OwnedHistograms,
)
from bspmine.algorithms.boosting.kernels.medians import N_DIGITS
from bspmine.algorithms.boosting.kernels.row_lists import MARK_BITS
from bspmine.backend.arrays import Floats, Int64s, Int64Table
from bspmine.backend.cuda import BLOCK, DeviceArray, Gpu

SOURCE = Path(__file__).with_suffix(".cu")

_WARP = 32
_TASK_ATTRIBUTES = 4
_TASK_ROWS = 2**14
"""A block of threads sums so many attributes of so many rows in its shared memory. blocks.cu has the same numbers."""


def _zeros(gpu: Gpu, *shape: int) -> DeviceArray:
    return gpu.xp.zeros(shape, np.int64)


def _spans(segments: Int64Table, nodes: Int64s, unit: int) -> tuple[Int64Table, Int64s]:
    """Return some nodes' segments. If each is cut into tasks of `unit` rows, also return the tasks before each."""
    chosen = segments[nodes]
    n_tasks = -((chosen[:, START] - chosen[:, STOP]) // unit)
    return chosen, np.append(0, np.cumsum(n_tasks))


def _lengths(spans: Int64Table) -> Int64s:
    return spans[:, STOP] - spans[:, START]


def _fill_gradients(gpu: Gpu, name: str, scores: Any, targets: Any, *arguments: Any) -> Losses:
    losses = _zeros(gpu, 2)
    gpu.launch(SOURCE, name, len(targets), len(targets), scores, targets, *arguments, losses)
    training_loss, validation_loss = losses.get().tolist()
    return training_loss, validation_loss


def logistic_gradients(gpu: Gpu, scores: Any, targets: Any, weights: Any, gradients: Any) -> tuple[Losses, tuple[int]]:
    """Fill `gradients` for the log loss of two classes."""
    return _fill_gradients(gpu, "logistic", scores, targets, weights, gradients), (len(targets),)


def softmax_gradients(
    gpu: Gpu, scores: Any, targets: Any, weights: Any, gradients: Any
) -> tuple[Losses, tuple[int, int]]:
    """Fill `gradients` for the log loss of any number of classes."""
    losses = _fill_gradients(gpu, "softmax", scores, targets, weights, gradients, len(scores))
    return losses, (len(targets), scores.size)


def regression_gradients(
    gpu: Gpu, scores: Any, targets: Any, weights: Any, gradients: Any, scales: Floats, is_squared: bool
) -> tuple[Losses, tuple[int]]:
    """Fill `gradients` for the squared or the absolute error."""
    losses = _fill_gradients(gpu, "regression", scores, targets, weights, gradients, *scales.tolist(), int(is_squared))
    return losses, (len(targets),)


def largest_residuals(gpu: Gpu, scores: Any, targets: Any, weights: Any) -> tuple[Floats, tuple[int]]:
    """Return the largest magnitude of a residual among the training rows, and among the validation rows."""
    bits = _zeros(gpu, 2)
    gpu.launch(SOURCE, "largest_residuals", len(targets), len(targets), scores, targets, weights, bits)
    return bits.get().view(np.float64), (len(targets),)


def subsample_rows(gpu: Gpu, gradients: Any, row_numbers: Any, key: int, fraction: float) -> tuple[None, tuple[int]]:
    """Keep each row's gradients with the probability `fraction`."""
    n_outputs, n_rows, _ = gradients.shape
    gpu.launch(SOURCE, "subsample", n_rows, n_rows, n_outputs, gradients, row_numbers, key, fraction)
    return None, (n_outputs * n_rows,)


def total_gradients(gpu: Gpu, gradients: Any) -> tuple[Int64Table, tuple[int]]:
    """Return the sums of all rows."""
    n_outputs, n_rows, _ = gradients.shape
    totals = _zeros(gpu, n_outputs, N_SUMS)
    gpu.launch(SOURCE, "total_gradients", n_rows, n_rows, n_outputs, gradients, totals)
    return totals.get(), (n_outputs * n_rows,)


def mark_left_rows(
    gpu: Gpu, columns: Any, first_attribute: int, order: Any, segments: Int64Table, nodes: Int64Table, parents: Int64s
) -> tuple[DeviceArray, tuple[int]]:
    """Return the marks of the parents' rows. A warp makes one word."""
    spans, first_words = _spans(segments, parents, MARK_BITS)
    tested = nodes[parents, ATTRIBUTE] - first_attribute
    is_at_hand = (tested >= 0) & (tested < len(columns))
    splits = np.column_stack([np.where(is_at_hand, tested, -1), nodes[parents, LEFT_BINS:SPLIT_WORDS]])
    n_words = int(first_words[-1])
    marks = gpu.xp.zeros(n_words, np.uint64)
    about_parents = len(parents), *gpu.put(spans, first_words, splits)
    gpu.launch(SOURCE, "mark", _WARP * n_words, *about_parents, columns, columns.shape[1], order, marks)
    return marks, (int(_lengths(spans)[is_at_hand].sum()),)


def move_marked_rows(
    gpu: Gpu, marks: Any, order: Any, segments: Int64Table, nodes: Int64Table, parents: Int64s, spare: Any
) -> tuple[None, tuple[int]]:
    """Put each parent's marked rows before its others. A prefix sum over the words' marks gives each row its place."""
    spans, first_words = _spans(segments, parents, MARK_BITS)
    n_words = int(first_words[-1])
    marks, *on_device = gpu.put(marks, spans, first_words)
    n_marked = _zeros(gpu, n_words)
    gpu.launch(SOURCE, "count_marks", n_words, n_words, marks, n_marked)

    moved = gpu.xp.empty(MARK_BITS * n_words, np.int32)
    n_left = _zeros(gpu, len(parents))
    about_parents = len(parents), *on_device
    gpu.launch(SOURCE, "move", len(moved), *about_parents, marks, gpu.offsets(n_marked), order, moved, n_left)
    gpu.launch(SOURCE, "copy_back", len(moved), *about_parents, moved, order)

    middles = spans[:, START] + n_left.get()
    left = nodes[parents, LEFT]
    segments[left] = np.column_stack([spans[:, START], middles])
    segments[left + 1] = np.column_stack([middles, spans[:, STOP]])
    return None, (int(_lengths(spans).sum()),)


def add_leaf_values(
    gpu: Gpu, order: Any, segments: Int64Table, leaves: Int64s, values: Floats, scores: Any
) -> tuple[None, tuple[int]]:
    """Add each leaf's value to the scores of its rows, and put all rows back in the root's order."""
    on_device = gpu.put(*_spans(segments, leaves, 1), values)
    gpu.launch(SOURCE, "add_values", len(order), len(leaves), *on_device, order, scores)
    return None, (len(order),)


def sum_histograms(
    gpu: Gpu, bins: Any, gradients: Any, order: Any, segments: Int64Table, siblings: Int64Table, places: Int64Table,
    is_first: bool, out: OwnedHistograms, buffers: Any,
) -> tuple[None, tuple[int, int, int]]:  # fmt: skip
    """Add a block's rows to the histogram of the smaller of each pair of siblings. `out` is on the host."""
    spans, first_tasks = _spans(segments, siblings[:, SMALLER], _TASK_ROWS)
    _, n_nodes, n_cells, _ = out.shape
    first_cells = places[:, OWNER] * n_nodes * n_cells + places[:, FIRST_CELL]
    n_tasks = int(first_tasks[-1]) * -(-len(places) // _TASK_ATTRIBUTES)
    sums = _zeros(gpu, *out.shape)
    about_nodes = n_nodes, *gpu.put(spans, first_tasks)
    about_cells = len(places), *gpu.put(first_cells), n_cells
    gpu.launch(SOURCE, "histograms", BLOCK * n_tasks, *about_nodes, *about_cells, bins, gradients, order, sums)

    summed = sums.get()
    out[:] = summed if is_first else out + summed
    n_rows = int(_lengths(spans).sum()) * -(-len(places) // PANEL_ATTRIBUTES)
    return None, (n_rows, int(summed[..., COUNT].sum()), n_nodes * int(places[:, N_CELLS].sum()))


def weigh_digits(
    gpu: Gpu, order: Any, segments: Int64Table, leaves: Int64s, scores: Any, targets: Any, gradients: Any,
    scale: float, prefixes: Int64s, shift: int,
) -> tuple[Int64Table, tuple[int]]:  # fmt: skip
    """Return the weight of each leaf's rows by one digit of their residuals."""
    weights = _zeros(gpu, len(leaves), N_DIGITS)
    about_leaves = len(leaves), *gpu.put(*_spans(segments, leaves, 1), prefixes)
    of_rows = order, scores, targets, gradients
    gpu.launch(SOURCE, "weigh_digits", len(order), *about_leaves, *of_rows, scale, shift, weights)
    return weights.get(), (len(order),)
