"""Move sparse rows between the clusters' exact sums. The sums are those that the same rows would give if dense."""

import numpy as np

from bspmine.algorithms.lloyd.frame import DEEP_COLUMN, DEEP_FIRST_WORD, DEEP_STOP_WORD
from bspmine.algorithms.lloyd.keys import NO_LABEL
from bspmine.algorithms.lloyd.sparse import WORKLOAD
from bspmine.algorithms.lloyd.sums import RunningSums
from bspmine.backend.arrays import (
    Array,
    Floats,
    Int32s,
    Int64s,
    Int64Table,
    ReadInt32s,
    ReadInt64s,
    ReadReals,
    ReadRealTable,
)
from bspmine.backend.intrinsics import address
from bspmine.backend.jit import compiled, inlined, unsigned
from bspmine.backend.kernel import kernel
from bspmine.backend.pointers import prefetch
from bspmine.data.tables.sparse_rows import SparseRows
from bspmine.numerics.compensated import two_product
from bspmine.numerics.limbs import next_limb, two_limbs

_NOT_DEEP = -1
_ROWS_AHEAD = 2
_PREFETCHED_ENTRIES = 64
_ENTRIES_PER_LINE = 8


@inlined
def _add_deep_value(value: float, weight: float, sign: int, base: float, words: Array, deep_column: Array) -> None:
    """Add the limbs of value × weight to a deep column's run of words. The product and its error are exact."""
    for term in two_product(value, weight):
        for word in range(deep_column[DEEP_FIRST_WORD], deep_column[DEEP_STOP_WORD]):
            limb, term = next_limb(term, base)
            words[unsigned(word)] += sign * limb


@compiled
def _add_rows(
    indptr: ReadInt64s,
    indices: ReadInt32s,
    data: ReadReals,
    weights: ReadRealTable,
    rows: Int64s,
    clusters: Int64s,
    sign: int,
    sums: Int64Table,
    scales: Floats,
    base: float,
    deep_columns: Int64Table,
    deep_places: Int32s,
) -> None:
    """Add each of the rows to its cluster's sums, or with a `sign` of −1 take it from them."""
    width = len(scales)
    for position in range(len(rows)):
        later_row = rows[min(position + _ROWS_AHEAD, len(rows) - 1)]
        first = indptr[later_row]
        for entry in range(first, min(indptr[later_row + 1], first + _PREFETCHED_ENTRIES), _ENTRIES_PER_LINE):
            prefetch(address(indices) + entry * indices.itemsize)
            prefetch(address(data) + entry * data.itemsize)

        row = rows[position]
        words = sums[clusters[position]]
        lows = words[width + 1 :]
        weight = np.float64(weights[row, 0]) if weights.shape[1] else 1.0
        for entry in range(indptr[row], indptr[row + 1]):
            column = unsigned(indices[unsigned(entry)])
            value = data[unsigned(entry)] * scales[column]
            high, low = two_limbs(value * weight, base)
            words[column] += sign * high
            if low:  # Counts and most float32 have none, which spares a cache line.
                lows[column] += sign * low
            if len(deep_columns) and deep_places[column] != _NOT_DEEP:
                _add_deep_value(value, weight, sign, base, words, deep_columns[deep_places[column]])

        high, low = two_limbs(weight, base)
        words[width] += sign * high
        lows[width] += sign * low
        if deep_places[width] != _NOT_DEEP:
            _add_deep_value(1.0, weight, sign, base, words, deep_columns[deep_places[width]])


def move_sparse_rows(values: SparseRows, rows: Array, new_labels: Array, labels: Array, running: RunningSums) -> int:
    """Move these rows from the sums that their `labels` name to those of the new labels. Return their entries."""
    sums, sum_format, weights = running
    deep_columns = sum_format.deep_columns
    deep_places = np.full(values.n_columns + 1, _NOT_DEEP, np.int32)
    deep_places[deep_columns[:, DEEP_COLUMN]] = np.arange(len(deep_columns))
    layout = sum_format.scales, sum_format.base, deep_columns, deep_places

    def add(added_rows: Array, clusters: Array, sign: int) -> None:
        # One cluster's sums fit in the cache, where all of them would not. Sixteen bits sort in linear time.
        order = np.argsort(clusters.astype(np.uint16), kind="stable")
        ordered_rows = added_rows[order]
        ordered_clusters = clusters[order].astype(np.int64)
        _add_rows(
            values.indptr, values.indices, values.data, weights, ordered_rows, ordered_clusters, sign, sums, *layout
        )

    leaving = rows[labels[rows] != NO_LABEL]
    add(leaving, labels[leaving], sign=-1)
    add(rows, new_labels, sign=1)
    return int((values.indptr[rows + 1] - values.indptr[rows]).sum())


@kernel("rows", "moved", "summed", workload=WORKLOAD)
def follow_sparse_keys(
    values: SparseRows, labels: Array, keys: Array, label_mask: int, running: RunningSums
) -> tuple[int, tuple[int, int, int]]:
    """Move each row to the cluster that its key names, in `labels` and in the sums. Return how many rows moved.

    The units are all rows, the rows that moved, and the entries of those.
    """
    new_labels = (keys & label_mask).astype(np.int32)
    rows = np.flatnonzero(new_labels != labels)
    n_summed = move_sparse_rows(values, rows, new_labels[rows], labels, running)
    labels[:] = new_labels
    return len(rows), (len(values), len(rows), n_summed)
