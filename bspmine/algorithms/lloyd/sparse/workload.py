"""The sample jobs by which calibration times the kernels of Lloyd's algorithm on sparse rows.

The jobs differ in shape, so that the rate of each unit of work can be fitted apart from the others. Most are wide, as
the kernels' time goes to fetching the centres' columns.
"""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import NamedTuple

import numpy as np

from bspmine.algorithms.lloyd.frame import SumFormat
from bspmine.algorithms.lloyd.iteration import Lloyd
from bspmine.algorithms.lloyd.keys import label_mask_for
from bspmine.algorithms.lloyd.sparse.kernels import SPARSE_KERNELS
from bspmine.algorithms.lloyd.sparse.rows import resident_rows
from bspmine.algorithms.lloyd.start import plus_plus
from bspmine.algorithms.lloyd.sums import RunningSums, zero_sums
from bspmine.data.tables.sparse_rows import SparseRows
from bspmine.preprocessing.features import Features
from bspmine.preprocessing.sparse_workload import random_sparse_table
from bspmine.preprocessing.statistics import statistics
from bspmine.runtime import World
from bspmine.runtime.start import start


class _SparseCase(NamedTuple):
    n_rows: int
    width: int
    row_entries: int
    n_clusters: int
    n_iterations: int


_CASES = (
    _SparseCase(20_000, 40_000, 50, 6, 3),
    _SparseCase(6_000, 20_000, 40, 40, 2),
    _SparseCase(40_000, 5_000, 4, 20, 3),
    _SparseCase(3_000, 100, 25, 64, 3),
    _SparseCase(200, 40, 5, 3, 20),
)


def _job(case: _SparseCase) -> Callable[[World], object]:
    """Generate a case's table, and return the job that clusters it."""
    table = random_sparse_table(case.n_rows, case.width, case.row_entries)
    column_statistics = start(partial(statistics, table=table), n_ranks=1)
    features = Features.of(table, column_statistics, np.float64, scaled=False)
    sum_format = SumFormat.of(features, column_statistics, table.rows)
    return partial(_cluster, values=features.encode_sparse(table, 0, table.rows), sum_format=sum_format, case=case)


def _cluster(world: World, values: SparseRows, sum_format: SumFormat, case: _SparseCase) -> None:
    no_weights = np.empty((len(values), 0))
    rows = resident_rows(world, values, no_weights)
    centres = plus_plus(world, rows, sum_format, case.n_clusters, seed=0, new_candidates=SPARSE_KERNELS.candidates)
    lloyd = Lloyd(world, rows, sum_format, case.n_clusters, tolerance=0, kernels=SPARSE_KERNELS)
    for iteration in range(case.n_iterations):
        # Each label is one sample of timing, and all rows move in the first iteration.
        centres = lloyd.iterate(centres, "sums" if iteration else "first sums").centres
    lloyd.finish(centres)

    # The strategy `centroids` calls this kernel. The keys move some of the rows from cluster 0 to 1.
    labels = np.zeros(len(values), np.int32)
    keys = np.zeros(len(values), np.int64)
    keys[:: case.n_clusters] = 1
    running = RunningSums(zero_sums(world, sum_format, 2), sum_format, no_weights)
    SPARSE_KERNELS.follow_keys(values, labels, keys, label_mask_for(2), running)


@contextmanager
def sparse_clustering_jobs(scale: int) -> Iterator[list[Callable[[World], object]]]:
    """Give the jobs, each for a World of one rank. These kernels have no GPU forms, so `scale` changes nothing."""
    yield [_job(case) for case in _CASES]
