"""Rousseeuw's silhouette, on a seeded sample of the rows. It says how well each row lies within its cluster.

If a is a row's mean distance from the rest of its cluster, and b that from the nearest other cluster, its silhouette is
(b − a) / max(a, b). That needs the distances between all rows, so only a sample is taken. The first rank alone holds
it, and measures its distances once for all clusterings. No sum here depends on the ranks or on BLAS's threads.
"""

from collections.abc import Iterator

import numpy as np

from bspmine.algorithms.clustering.model import Clusters
from bspmine.backend.arrays import Array
from bspmine.backend.kernel import kernel
from bspmine.data.tables.sparse_rows import SparseRows
from bspmine.data.tables.subset import only
from bspmine.data.tables.table import Table
from bspmine.preprocessing.features import Features
from bspmine.runtime import World, random_stream

_MOST_ROWS = 2000
_LEAST_ROWS = 200
_MOST_VALUES = 2**20
"""A wide table's sample has fewer rows, so that it has about so many values."""
_BLOCK_VALUES = 2**16

Distances = list[Array]
"""Entry i has the distances of row i from the rows before it. They are float32, and in a unit of their own."""


def sample_size(n_rows: int, dense_width: int) -> int:
    """Return the rows in the sample of a table. A sparse table's `dense_width` is 1."""
    return min(n_rows, _MOST_ROWS, max(_LEAST_ROWS, _MOST_VALUES // dense_width))


def sample_numbers(n_rows: int, dense_width: int, seed: int) -> Array:
    """Return the rising numbers of the sample's rows."""
    return np.sort(random_stream(seed, "silhouette").choice(n_rows, sample_size(n_rows, dense_width), replace=False))


class SilhouetteSample:
    """The sample of a table's rows. All ranks create it together, and call `silhouette` together."""

    def __init__(self, world: World, table: Table, features: Features, seed: int) -> None:
        is_sparse = features.keeps_sparse(table)
        numbers = sample_numbers(table.rows, 1 if is_sparse else features.width, seed)

        def is_drawn(start: int, stop: int) -> Array:
            flags = np.zeros(stop - start, bool)
            flags[numbers[(start <= numbers) & (numbers < stop)] - start] = True
            return flags

        self.n_rows = len(numbers)
        self._world = world
        self._table = only(world, table, is_drawn)
        self._local_range = self._table.local_range(world.rank)
        encode = features.encode_sparse if is_sparse else features.encode
        start, stop = self._local_range
        local_rows = encode(self._table, start, stop) if start < stop else None
        if isinstance(local_rows, SparseRows):
            local_rows = SparseRows.joined([local_rows])  # A view would be sent with all of the arrays under it.

        self._distances: Distances = []
        by_rank = world.gather_objects(local_rows, label="silhouette rows")
        if by_rank:
            parts = [part for part in by_rank if part is not None]
            self._distances = pair_distances(SparseRows.joined(parts) if is_sparse else np.concatenate(parts))

    def silhouette(self, model: Clusters) -> float:
        """Return the mean silhouette of the sample in a model's clusters, or NaN if it has none."""
        start, stop = self._local_range
        chunks = [outputs[:, 0] for _, outputs in model.outputs(self._table, start, stop)] if start < stop else []
        labels = self._world.gather(np.concatenate([np.empty(0), *chunks]), label="silhouette labels")
        own = np.nan if labels is None else mean_silhouette(self._distances, labels)
        return self._world.broadcast(own, label="silhouette").item()


@kernel("pairs")
def pair_distances(rows: Array | SparseRows) -> tuple[Distances, tuple[int]]:
    """Measure the distances between all rows, dense or sparse. The unit is a pair of rows.

    The largest value becomes the unit of length, so that float32 neither overflows nor underflows.
    """
    squares = _sparse_squares(rows) if isinstance(rows, SparseRows) else _dense_squares(rows)
    return [np.sqrt(row).astype(np.float32) for row in squares], (n_pairs(len(rows)),)


def n_pairs(n_rows: int) -> int:
    return n_rows * (n_rows - 1) // 2


def _dense_squares(rows: Array) -> Iterator[Array]:
    """Yield each row's squared distances from the earlier ones."""
    values = rows.astype(np.float64) - rows[0]
    values /= np.abs(values).max() or 1
    block_rows = max(1, _BLOCK_VALUES // values.shape[1])
    for number, row in enumerate(values):
        squares = np.empty(number)
        for first in range(0, number, block_rows):
            differences = values[first : min(number, first + block_rows)] - row
            squares[first : first + block_rows] = np.einsum("ij,ij->i", differences, differences)
        yield squares


def _sparse_squares(rows: SparseRows) -> Iterator[Array]:
    """Yield the same for sparse rows that begin at entry 0, from |x|² − 2 x·y + |y|²."""
    data = rows.data.astype(np.float64)
    data /= np.abs(data).max(initial=0) or 1
    row_of_entry = rows.entry_rows()
    squared_norms = np.bincount(row_of_entry, data * data, len(rows))
    expanded = np.zeros(rows.n_columns)
    for number in range(len(rows)):
        start, stop = rows.indptr[number : number + 2]
        expanded[rows.indices[start:stop]] = data[start:stop]
        products = np.bincount(row_of_entry[:start], data[:start] * expanded[rows.indices[:start]], number)
        expanded[rows.indices[start:stop]] = 0
        yield (squared_norms[:number] + squared_norms[number] - 2 * products).clip(0)


@kernel("pairs")
def mean_silhouette(distances: Distances, labels: Array) -> tuple[float, tuple[int]]:
    """Return the rows' mean silhouette, or NaN for a single cluster. A row that is alone in its cluster counts as 0.

    The unit is a pair of rows.
    """
    _, clusters, sizes = np.unique(labels, return_inverse=True, return_counts=True)
    n_rows = len(clusters)
    if len(sizes) < 2:
        return np.nan, (0,)
    sums = np.zeros((len(sizes), n_rows))
    for row, to_earlier in enumerate(distances):
        sums[:, row] += np.bincount(clusters[:row], to_earlier, len(sizes))
        sums[clusters[row], :row] += to_earlier

    own = clusters, np.arange(n_rows)
    within = sums[own] / np.maximum(1, sizes[clusters] - 1)
    sums /= sizes[:, None]
    sums[own] = np.inf
    nearest = sums.min(axis=0)
    larger = np.maximum(within, nearest)
    is_defined = (sizes[clusters] > 1) & (larger > 0)
    silhouettes = np.divide(nearest - within, larger, out=np.zeros(n_rows), where=is_defined)
    return float(silhouettes.mean()), (n_pairs(n_rows),)
