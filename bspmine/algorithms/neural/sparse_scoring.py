"""A trained perceptron's outputs for the rows of a sparse table, whose work grows with their entries."""

from collections.abc import Callable, Iterator
from dataclasses import replace

import numpy as np

from bspmine.algorithms.neural.architectures.mlp import MLPArchitecture
from bspmine.algorithms.neural.encoding import MAX_INPUT
from bspmine.algorithms.neural.kernels.sparse_products import add_float64_product
from bspmine.algorithms.tabular.model import Outputs
from bspmine.backend.arrays import Array
from bspmine.data.tables.sparse_rows import SparseRows
from bspmine.data.tables.table import Table
from bspmine.preprocessing.features import Features

RowFilter = Callable[[int, int], Array]
"""Given a start and a stop, it returns a flag for each of those rows."""

_CHUNK_VALUES = 2**18
"""A chunk has at most so many entries, and so many values in its widest layer, unless it is one row."""


def sparse_outputs(
    architecture: MLPArchitecture,
    weights: Array,
    features: Features,
    table: Table,
    start: int,
    stop: int,
    is_wanted: RowFilter | None,
) -> Outputs:
    """Yield the last layer's values for these rows, in float64. Rows that are not wanted get NaN.

    Each feature is rounded to the model's dtype, as it is in a dense row. So both give the same outputs.
    """
    assert table.sparse is not None
    wide_weights = weights.astype(np.float64)
    matrix, _ = architecture.layers(wide_weights)[0]
    n_neurons = matrix.shape[1]
    unrounded = replace(features, dtype=np.dtype(np.float64))
    offset = unrounded.sparse_offset
    rounded_offset = _rounded(offset, features)
    offset_products = rounded_offset @ matrix
    most_rows = max(1, _CHUNK_VALUES // max(architecture.widths[1:]))

    for first, last in _chunk_ranges(table.sparse, start, stop, most_rows):
        encoded = unrounded.encode_sparse(table, first, last)
        entries = encoded.entries
        indices = encoded.indices[entries]
        data = _rounded(encoded.data[entries] + offset[indices], features) - rounded_offset[indices]

        rows = np.arange(last - first, dtype=np.int32)
        if is_wanted:
            rows = rows[is_wanted(first, last)]
        products = np.tile(offset_products, (len(rows), 1))
        # The first matrix begins the weights. It is read in its own dtype, as its rows come from beyond the caches.
        add_float64_product(encoded.indptr - entries.start, indices, data, rows, weights, n_neurons, products.ravel())

        outputs = np.full((last - first, architecture.widths[-1]), np.nan)
        outputs[rows] = architecture.outputs_of_products(wide_weights, products)
        yield first, outputs


def _rounded(values: Array, features: Features) -> Array:
    return values.clip(-MAX_INPUT, MAX_INPUT).astype(features.dtype).astype(np.float64)


def _chunk_ranges(rows: SparseRows, start: int, stop: int, most_rows: int) -> Iterator[tuple[int, int]]:
    while start < stop:
        indptr = rows.between(start, min(stop, start + most_rows)).indptr
        n_fitting = int(np.searchsorted(indptr, indptr[0] + _CHUNK_VALUES, side="right")) - 1
        end = start + max(1, n_fitting)
        yield start, end
        start = end
