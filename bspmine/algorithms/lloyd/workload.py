"""The sample jobs by which calibration times the kernels of Lloyd's algorithm. They cluster generated blobs.

The jobs differ in shape, so that the rate of each unit of work can be fitted apart from the others.
"""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import NamedTuple

import numpy as np

from bspmine.algorithms.lloyd.frame import SumFormat
from bspmine.algorithms.lloyd.iteration import Lloyd
from bspmine.algorithms.lloyd.keys import label_mask_for
from bspmine.algorithms.lloyd.nearest import follow_keys
from bspmine.algorithms.lloyd.start import plus_plus
from bspmine.algorithms.lloyd.sums import RunningSums, zero_sums
from bspmine.data.tables.blobs import Blobs
from bspmine.data.tables.memory import from_numbers
from bspmine.data.tables.table import Table
from bspmine.preprocessing.features import Features
from bspmine.preprocessing.row_state import full_on_device, weights_of
from bspmine.preprocessing.rows import DenseRows
from bspmine.preprocessing.sharding import dense_rows
from bspmine.preprocessing.statistics import statistics
from bspmine.runtime import World


class _ClusteringCase(NamedTuple):
    """A search. It starts from the table's first rows, unless it `draws_start` by k-means‖."""

    n_rows: int
    width: int
    n_clusters: int
    n_iterations: int
    dtype: type
    draws_start: bool = False


_CASES = (
    _ClusteringCase(500_000, 4, 4, 10, np.float32),
    _ClusteringCase(200_000, 8, 32, 6, np.float64),
    _ClusteringCase(120_000, 64, 12, 9, np.float32),
    _ClusteringCase(80_000, 32, 20, 9, np.float64),
    _ClusteringCase(150_000, 14, 56, 24, np.float32),
    _ClusteringCase(3_000, 100, 160, 3, np.float64),
    _ClusteringCase(8_000, 100, 160, 3, np.float32),
    _ClusteringCase(30_000, 12, 120, 3, np.float32),
    _ClusteringCase(60_000, 3, 12, 3, np.float64, draws_start=True),
    _ClusteringCase(3_000, 64, 60, 3, np.float32, draws_start=True),
    _ClusteringCase(200, 5, 3, 40, np.float64, draws_start=True),
)
_PROBE = _ClusteringCase(20_000, 32, 24, 8, np.float64)
_SEED = 101
_RELABELLED_AFTER = (0, 2, 5)
"""Each label of the trace is one sample of timing. These cuts part the iterations in which all rows move, many are
searched, and few are."""


def _job(case: _ClusteringCase, scale: int) -> Callable[[World], object]:
    """Generate a case's table with `scale` times its rows, and return the job that clusters it."""
    spread = 4 / case.width**0.5  # The blobs then overlap about as much at any width.
    blobs = Blobs(case.n_rows * scale, case.width, case.n_clusters, spread, _SEED)
    return partial(_cluster, table=from_numbers(blobs.array(case.dtype)), case=case)


def _cluster(world: World, table: Table, case: _ClusteringCase) -> None:
    matrix = table.matrix
    assert matrix is not None
    with world.phase("read"):  # The time outside kernels is fitted to the loop, which is most of a real job.
        column_statistics = statistics(world, table)
        features = Features.of(table, column_statistics, matrix.dtype, scaled=False)
        rows = dense_rows(world, table, features)
        sum_format = SumFormat.of(features, column_statistics, table.rows)
    centres = matrix[: case.n_clusters]
    if case.draws_start:
        centres = plus_plus(world, rows, sum_format, case.n_clusters, seed=0)

    lloyd = Lloyd(world, rows, sum_format, case.n_clusters, tolerance=0)
    label = "sums"
    for iteration in range(case.n_iterations):
        centres = lloyd.iterate(centres, label).centres
        if iteration in _RELABELLED_AFTER:
            label = f"sums {iteration}"
    lloyd.finish(centres)
    with world.phase("keys"):
        _follow_some_keys(world, rows, sum_format, stride=3 + case.n_clusters)


def _follow_some_keys(world: World, rows: DenseRows, sum_format: SumFormat, stride: int) -> None:
    """Call the kernel of the strategy `centroids`, with keys that move every `stride`-th row from cluster 0 to 1."""
    (block,) = rows
    labels = full_on_device(world, len(rows), np.int32, 0)
    keys = full_on_device(world, len(rows), np.int64, 0)
    keys[::stride] = 1
    running = RunningSums(zero_sums(world, sum_format, 2), sum_format, weights_of(block, is_weighted=False))
    follow_keys(block.values, labels, keys, label_mask_for(2), running)


def probe(scale: int) -> Callable[[World], object]:
    """Return a typical job, by which a rank's speed at k-means is judged. `scale` multiplies its rows."""
    return _job(_PROBE, scale)


@contextmanager
def clustering_jobs(scale: int) -> Iterator[list[Callable[[World], object]]]:
    """Give the jobs, each for a World of one rank. `scale` multiplies their rows."""
    yield [_job(case, scale) for case in _CASES]
