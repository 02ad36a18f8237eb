"""A rank's rows as sparse features, in the form in which Lloyd's algorithm goes through dense ones."""

from typing import Self

import numpy as np

from bspmine.backend.arrays import Array
from bspmine.data.tables.sparse_rows import SparseRows, offsets_of
from bspmine.preprocessing.rows import DenseBlock, DenseRows
from bspmine.runtime import World


class SparseValues(SparseRows):
    """Sparse rows that stand in for the matrix of a block. They have its `dtype`, and a slice gives a view."""

    @classmethod
    def of(cls, rows: SparseRows) -> Self:
        return cls(rows.indptr, rows.indices, rows.data, rows.n_columns, rows.first_row)

    @property
    def dtype(self) -> np.dtype:
        return self.data.dtype

    def __getitem__(self, rows: slice) -> Self:
        start, stop, _ = rows.indices(len(self))
        return self.between(self.first_row + start, self.first_row + stop)


def resident_rows(world: World, rows: SparseRows, weights: Array) -> DenseRows:
    """Return the rows as one block in memory. `weights` has shape (n_rows, 1), or (n_rows, 0) if there are none."""
    row_range = rows.first_row, rows.first_row + len(rows)
    resident = DenseRows(world, row_range, rows.n_columns, weights.shape[1], rows.data.dtype)
    resident.resident = DenseBlock(rows.first_row, SparseValues.of(rows), weights)  # type: ignore[arg-type]
    return resident


def gather_rows(world: World, rows: SparseRows, weights: Array) -> tuple[SparseRows, Array]:
    """Return all ranks' rows and weights on every rank. It takes three supersteps "rows", or four with weights."""
    lengths = world.allgather(rows.lengths, label="rows")
    indices = world.allgather(rows.indices[rows.entries], label="rows")
    data = world.allgather(rows.data[rows.entries], label="rows")
    all_weights = (
        world.allgather(weights, label="rows") if weights.shape[1] else np.empty((len(lengths), 0), data.dtype)
    )
    return SparseRows(offsets_of(lengths), indices, data, rows.n_columns), all_weights
