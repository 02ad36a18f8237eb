"""Pick the sparse rows of the highest priority among all ranks. `lloyd.picking` explains the priorities."""

from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np

from bspmine.algorithms.lloyd.picking import KeyedBlock, PickedRows, agree_on_winners, highest, top_rows
from bspmine.backend.arrays import Array
from bspmine.data.tables.sparse_rows import SparseRows, offsets_of
from bspmine.runtime import World

RECORD_WORDS = 3
"""A picked row's record holds its number of entries, its weight and its label."""
ENTRY_WORDS = 2
"""An entry travels as its column and its value."""


class PickedSparseRows(NamedTuple):
    """Rows in order of falling priority, as in `PickedRows`. Their entries are float64, and none is 0."""

    values: SparseRows
    weights: Array
    labels: Array
    priorities: Array


def pick_sparse_rows(
    world: World, blocks: Iterable[KeyedBlock], n_picks: int, width: int, label_mask: int, stream: int, label: str
) -> PickedSparseRows:
    """Return on every rank the rows with the highest priorities. The parameters are those of `pick_rows`.

    The rows' records travel in a superstep with " records" added to the label, and then their entries with " entries".
    """
    best = _best_local_rows(blocks, n_picks, width, label_mask, stream)
    priorities, is_local, places = agree_on_winners(world, best.priorities, n_picks, label)
    own = best.values.take(places)

    # Each rank fills in its own winners and leaves zeros for the others, so the sum has them all.
    records = np.zeros((len(priorities), RECORD_WORDS))
    records[is_local] = np.column_stack([own.lengths, best.weights[places], best.labels[places]])
    lengths, weights, labels = world.allreduce(records, label=f"{label} records").T
    lengths = lengths.astype(np.int64)
    entries = np.zeros((lengths.sum(), ENTRY_WORDS))
    entries[np.repeat(is_local, lengths)] = np.column_stack([own.indices, own.data])
    columns, values = world.allreduce(entries, label=f"{label} entries").T

    indptr = offsets_of(lengths)
    indptr -= np.searchsorted(np.flatnonzero(values == 0), indptr)
    rows = SparseRows(indptr, columns[values != 0].astype(np.int32), values[values != 0], width)
    return PickedSparseRows(rows, weights, labels.astype(np.int64), priorities)


def pick_and_expand_rows(
    world: World, blocks: Iterable[KeyedBlock], n_picks: int, width: int, label_mask: int, stream: int, label: str
) -> PickedRows:
    """Pick sparse rows that are to become centres, and return them dense."""
    picked = pick_sparse_rows(world, blocks, n_picks, width, label_mask, stream, label)
    return PickedRows(picked.values.dense(), picked.weights, picked.labels, picked.priorities)


def _best_local_rows(
    blocks: Iterable[KeyedBlock], n_picks: int, width: int, label_mask: int, stream: int
) -> PickedSparseRows:
    """Return this rank's rows with the highest priorities."""
    best = PickedSparseRows(SparseRows.of_dense(np.empty((0, width))), np.empty(0), np.empty(0), np.empty(0))
    for block in blocks:
        values: Any = block.values
        threshold = best.priorities[-1] if len(best.priorities) == n_picks else 0.0
        rows, priorities = top_rows(block.keys, block.weights, block.first, label_mask, stream, threshold, n_picks)
        weights = block.weights[rows, 0] if block.weights.size else np.ones(len(rows))
        priorities = np.append(best.priorities, priorities)
        survivors = highest(priorities, n_picks)
        best = PickedSparseRows(
            SparseRows.joined([best.values, values.take(block.first + rows)]).take(survivors),
            np.append(best.weights, weights)[survivors],
            np.append(best.labels, block.keys[rows] & label_mask)[survivors],
            priorities[survivors],
        )
    return best
