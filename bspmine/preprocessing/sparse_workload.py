"""The sample jobs by which calibration times the kernels that summarise and encode sparse rows."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial

import numpy as np

from bspmine.data.tables.sparse import sparse_table
from bspmine.data.tables.sparse_rows import SparseRows
from bspmine.data.tables.table import Table
from bspmine.preprocessing.features import Features
from bspmine.preprocessing.statistics import statistics
from bspmine.runtime import World, random_stream

_CASES = ((40_000, 2_000, 20), (20_000, 50_000, 50), (500, 100_000, 10), (200, 100, 5))
"""The rows, the columns and the entries in each row of a random table."""
_SEED = 103


def random_sparse_table(n_rows: int, n_columns: int, row_entries: int) -> Table:
    """Return a table whose rows have one entry in each of `row_entries` equal ranges of the columns."""
    stream = random_stream(_SEED, "sparse")
    width = n_columns // row_entries
    indices = stream.integers(width, size=(n_rows, row_entries)) + width * np.arange(row_entries)
    indptr = row_entries * np.arange(n_rows + 1)
    rows = SparseRows(indptr, indices.astype(np.int32).ravel(), stream.random(indices.size), n_columns)
    return sparse_table(rows, [0, n_rows])


def _summarise_and_encode(world: World, table: Table) -> None:
    features = Features.of(table, statistics(world, table), np.float32, scaled=True)
    features.encode_sparse(table, 0, table.rows)
    world.barrier(label="rows")


@contextmanager
def sparse_jobs(scale: int) -> Iterator[list[Callable[[World], object]]]:
    """Give the jobs, each for a World of one rank. These kernels have no GPU forms, so `scale` changes nothing."""
    yield [partial(_summarise_and_encode, table=random_sparse_table(*case)) for case in _CASES]
