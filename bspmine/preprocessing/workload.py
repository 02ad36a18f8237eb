"""The sample jobs by which calibration times the kernels of preprocessing and of exact sums.

The jobs differ in shape, so that the rate of each unit of work can be fitted apart from the others.
"""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import NamedTuple

import numpy as np

from bspmine.data.tables.memory import from_numbers
from bspmine.data.tables.table import Table
from bspmine.numerics.exact_sums import ExactSum
from bspmine.preprocessing.batches import Batches
from bspmine.preprocessing.features import Features
from bspmine.preprocessing.sharding import dense_rows
from bspmine.preprocessing.statistics import statistics
from bspmine.runtime import World, random_stream
from bspmine.runtime.memory_budget import MemoryBudget


class _EncodingCase(NamedTuple):
    """A random table. It lies column by column unless it `is_matrix`, and its dense rows may be forced to disk."""

    n_rows: int
    n_columns: int
    n_categorical: int = 0
    is_matrix: bool = False
    is_on_disk: bool = False


_ENCODING_CASES = (
    _EncodingCase(60_000, 32, is_matrix=True),
    _EncodingCase(100_000, 6),
    _EncodingCase(360_000, 24),
    _EncodingCase(40_000, 60, is_on_disk=True),
    _EncodingCase(40_000, 12, n_categorical=6),
    _EncodingCase(300, 4, is_matrix=True),
)
_SUM_CASES = ((500, 40), (20_000, 16), (300_000, 3))
"""The size of each exact sum, and its number of terms."""
_SEED = 101
_CATEGORIES = "abcdefghij"
_BATCH_SIZE = 64
_SUM_REPEATS = 3


def _random_table(case: _EncodingCase) -> Table:
    columns = random_stream(_SEED, "dense").random((case.n_columns, case.n_rows))
    columns[: case.n_categorical] //= 1 / len(_CATEGORIES)
    table = from_numbers(np.ascontiguousarray(columns.T, np.float32) if case.is_matrix else columns.T)
    for column in table.columns[: case.n_categorical]:
        column.categories = list(_CATEGORIES)
    return table


def _encode_and_shuffle(world: World, table: Table, is_on_disk: bool) -> None:
    """Encode the table and go through one epoch. The barriers end supersteps, each of which is a sample of timing."""
    if is_on_disk:
        world.budget = MemoryBudget(2**24, limit=2**28)
    features = Features.of(table, statistics(world, table), np.float32, scaled=True)
    rows = dense_rows(world, table, features)
    batches = Batches(rows, table.rows, _BATCH_SIZE, first_position=0, stop_position=_BATCH_SIZE, seed=0)
    world.barrier(label="rows")
    for block, _, _ in batches.epoch(0):
        np.asarray(block.values).sum()  # This stands for the work that hides some of the loading.
    world.barrier(label="epoch")


def _sum_exactly(world: World, size: int, n_terms: int) -> None:
    xp = world.gpu.xp if world.gpu else np
    values = xp.zeros(size, np.float32)
    total = ExactSum(world, size, n_terms)
    for _ in range(_SUM_REPEATS):
        for _ in range(n_terms):
            total.add(values)
        total.reduce("sum", values)


@contextmanager
def preprocessing_jobs(scale: int) -> Iterator[list[Callable[[World], object]]]:
    """Give the jobs, each for a World of one rank. `scale` enlarges the sums, as only they have GPU forms."""
    jobs: list[Callable[[World], object]] = []
    for case in _ENCODING_CASES:
        jobs.append(partial(_encode_and_shuffle, table=_random_table(case), is_on_disk=case.is_on_disk))
    for size, n_terms in _SUM_CASES:
        jobs.append(partial(_sum_exactly, size=size * scale, n_terms=n_terms))
    yield jobs
