"""The sample of the training rows from which the bins are chosen. Only the seed decides which rows are in it."""

from collections.abc import Sequence

import numpy as np

from bspmine.algorithms.boosting.kernels import WORKLOAD
from bspmine.algorithms.boosting.training_rows import TrainingRows
from bspmine.backend.arrays import FloatTable, Int64s
from bspmine.backend.kernel import kernel
from bspmine.data.tables.sparse_rows import SparseRows
from bspmine.data.tables.table import Table
from bspmine.numerics.splitmix import drawn

SAMPLE_ROWS = 2**17


class LocalSample:
    """A rank's rows of the sample. A sparse table's entries in them are sorted by column once."""

    def __init__(self, training: TrainingRows, shard: tuple[int, int], seed: int) -> None:
        self._table = training.table
        self._shard = shard
        self._rows = _sample_rows(training, seed)
        sparse = self._table.sparse
        self._entries = None if sparse is None else _SparseColumns(sparse.take(self._rows))

    def values(self, columns: Sequence[int]) -> FloatTable:
        """Return some columns of the sample, with the shape (columns, rows)."""
        if self._entries:
            return self._entries.dense(columns)
        return sample_values(self._table, self._shard, self._rows, columns)


class _SparseColumns:
    """The entries of some sparse rows, column by column."""

    def __init__(self, rows: SparseRows) -> None:
        order = np.argsort(rows.indices)
        self._n_rows = len(rows)
        self._starts = rows.indices[order].searchsorted(np.arange(rows.n_columns + 1))
        self._rows = np.repeat(np.arange(len(rows), dtype=np.int32), rows.lengths)[order]
        self._values = rows.data[order]

    def dense(self, columns: Sequence[int]) -> FloatTable:
        values = np.zeros((len(columns), self._n_rows))
        for place, column in enumerate(columns):
            entries = slice(self._starts[column], self._starts[column + 1])
            values[place, self._rows[entries]] = self._values[entries]
        return values


def _sample_rows(training: TrainingRows, seed: int) -> Int64s:
    """Return this rank's rows of the sample, in rising order."""
    fraction = np.array([SAMPLE_ROWS / training.n_training])
    parts = [np.empty(0, np.int64)]
    for start, stop in training.chunk_ranges():
        _, weights = training.between(start, stop)
        is_drawn = drawn(seed, ("bins",), start, stop, fraction) == 0
        parts.append(start + np.flatnonzero(is_drawn & (weights > 0)))
    return np.concatenate(parts)


@kernel("values", "sampled", workload=WORKLOAD)
def sample_values(
    table: Table, shard: tuple[int, int], rows: Int64s, columns: Sequence[int]
) -> tuple[FloatTable, tuple[int, int]]:
    """Return some rows of a shard, with the shape (columns, rows). It counts the shard's values, and those returned."""
    sample = np.empty((len(columns), len(rows)))
    for first, values in table.chunks(*shard, columns):
        low, high = rows.searchsorted([first, first + values.shape[1]])
        sample[:, low:high] = values.take(rows[low:high] - first, axis=1)
    return sample, (len(columns) * (shard[1] - shard[0]), sample.size)
