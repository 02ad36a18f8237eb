"""The sample jobs by which calibration times the kernels of boosting."""

import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from fractions import Fraction
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np

from bspmine.algorithms.boosting import rows
from bspmine.algorithms.boosting.files import save
from bspmine.algorithms.boosting.kernels.binning import bin_entries
from bspmine.algorithms.boosting.kernels.histograms import add_histograms
from bspmine.algorithms.boosting.settings import BoostingSettings
from bspmine.algorithms.family import SampleJob
from bspmine.data.tables.memory import from_numbers
from bspmine.data.tables.sparse_rows import SparseRows
from bspmine.data.tables.table import Table
from bspmine.runtime import World, random_stream

_SEED = 101
_TELLING_ATTRIBUTES = 6
_SCORED_ROWS = 20_000
_SPARSE_EDGES = 100


class NoisyTable(NamedTuple):
    """A table of uniform numbers, some of which decide the target. `n_classes` is 0 for regression.

    With `n_levels`, every value is one of so many, and the last `n_categorical` attributes are categories.
    """

    n_rows: int
    n_attributes: int
    n_classes: int = 2
    n_levels: int = 0
    n_categorical: int = 0

    def generate(self, scale: int = 1) -> Table:
        """Return the table with `scale` times the rows. Its columns lie apart, as those from a file do."""
        stream = random_stream(_SEED, "boosting")
        columns = stream.random((self.n_attributes + 1, self.n_rows * scale), np.float32)
        signal = np.sin(4 * columns[:_TELLING_ATTRIBUTES]).sum(axis=0) + 4 * columns[0] * columns[-2] + columns[-1]
        if self.n_levels:
            columns = np.floor(columns * self.n_levels)
        columns[-1] = np.floor(signal) % self.n_classes if self.n_classes else signal
        table = replace(from_numbers(columns.T), has_target=True)
        for column in table.attributes[self.n_attributes - self.n_categorical :]:
            column.categories = list(map(str, range(self.n_levels)))
        return table


_JOBS = (
    (NoisyTable(250_000, 24), BoostingSettings(trees=3)),
    (NoisyTable(300_000, 6, n_classes=0), BoostingSettings(trees=3)),
    (NoisyTable(20_000, 120), BoostingSettings(trees=2)),
    (NoisyTable(60_000, 12, n_levels=40, n_categorical=6), BoostingSettings(trees=4, subsample=Fraction(1, 2))),
    (NoisyTable(20_000, 16, n_classes=6, n_levels=12), BoostingSettings(trees=2)),
    (NoisyTable(40_000, 8, 3, n_levels=200, n_categorical=2), BoostingSettings(trees=2, max_leaves=8)),
    (NoisyTable(50_000, 9, n_classes=0), BoostingSettings(trees=3, loss="absolute_error")),
    (NoisyTable(3_000, 20), BoostingSettings(trees=15, max_leaves=63)),
)
_SPARSE_SHAPES = ((2000, 300, 0.01), (4000, 40, 0.3))
"""The rows, the columns and the density of each sparse table that is binned."""
_ADDED_WORDS = (2**12, 2**20)
_PROBE_TABLE = NoisyTable(40_000, 16)


def probe(scale: int) -> SampleJob:
    """Return a typical job, by which a rank's speed is judged."""
    return partial(rows.program, table=_PROBE_TABLE.generate(scale), settings=BoostingSettings(trees=10))


@contextmanager
def boosting(scale: int) -> Iterator[list[SampleJob]]:
    """Give jobs that between them call every kernel of boosting. They write their models to a temporary folder."""
    with tempfile.TemporaryDirectory(prefix="bspmine-") as folder:
        jobs: list[SampleJob] = []
        for table, settings in _JOBS:
            jobs.append(partial(_boost_and_save, table.generate(scale), settings, Path(folder)))
        for shape in _SPARSE_SHAPES:
            jobs.append(_sparse_job(*shape))
        for n_words in _ADDED_WORDS:
            jobs.append(partial(_add_up, np.ones((2, n_words), np.int64)))
        yield jobs


def _boost_and_save(table: Table, settings: BoostingSettings, folder: Path, world: World) -> None:
    model = rows.program(world, table, settings)
    with world.phase("write"):
        save(model, folder)
        for _chunk in model.raw_scores(table, 0, min(table.rows, _SCORED_ROWS)):
            pass


def _sparse_job(n_rows: int, n_columns: int, density: float) -> SampleJob:
    values = random_stream(_SEED, "sparse").random((n_rows, n_columns))
    sparse_rows = SparseRows.of_dense(values * (values < density))
    edges = np.tile(np.linspace(0, density, _SPARSE_EDGES), (n_columns, 1))

    def bin_them(world: World) -> None:
        with world.phase("bin"):
            bin_entries(sparse_rows, np.arange(n_columns), edges, np.full(n_columns, _SPARSE_EDGES))

    return bin_them


def _add_up(histograms: np.ndarray, world: World) -> None:
    with world.phase("threads"):
        add_histograms(*histograms)
