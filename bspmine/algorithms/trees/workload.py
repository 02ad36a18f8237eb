"""The sample jobs by which calibration times the tree kernels. Their tables are Agrawal's generated loan data."""

import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import NamedTuple

import numpy as np

from bspmine.algorithms.family import SampleJob
from bspmine.algorithms.trees import attributes, rows, spread_rows, trees
from bspmine.algorithms.trees.buckets import BUCKET_BYTES
from bspmine.algorithms.trees.evaluation import with_out_of_bag_score
from bspmine.algorithms.trees.files import save
from bspmine.algorithms.trees.model import TreeModel
from bspmine.algorithms.trees.settings import ForestSettings, TreeSettings
from bspmine.algorithms.trees.sorting import sort_whole_columns
from bspmine.algorithms.trees.tiling import ListTiling
from bspmine.data.tables.agrawal import NAMES, Agrawal
from bspmine.data.tables.memory import from_numbers
from bspmine.data.tables.table import Table
from bspmine.runtime import World
from bspmine.runtime.memory_budget import MemoryBudget

_SEED = 101
_SALARY = NAMES.index("salary")
_AGE = NAMES.index("age")
_CAR = NAMES.index("car")
_N_CAR_CODES = 21
_GROUP_A_BONUS = 50_000
_YEARS_PER_CLASS = 7


class LoanTable(NamedTuple):
    """The rows, Agrawal's function and perturbation, and the number of classes, which is 0 for regression."""

    n_rows: int
    function: int
    perturbation: float = 0.0
    n_classes: int = 2

    def generate(self, scale: int = 1) -> Table:
        """Return the table with `scale` times the rows. If it is perturbed, the make of the car is a category."""
        generator = Agrawal(self.n_rows * scale, self.function, perturbation=self.perturbation, seed=_SEED)
        values, is_in_group_a = generator.arrays()
        if self.n_classes:
            target = (is_in_group_a + 2 * (values[:, _AGE] // _YEARS_PER_CLASS)) % self.n_classes
        else:
            target = is_in_group_a * _GROUP_A_BONUS + values[:, _SALARY]
        table = replace(from_numbers(np.column_stack([values, target])), has_target=True)
        if self.perturbation:
            table.columns[_CAR].categories = list(map(str, range(_N_CAR_CODES)))
        return table


TreeProgram = Callable[[World, Table, TreeSettings], TreeModel]

_JOBS: tuple[tuple[LoanTable, TreeSettings, TreeProgram], ...] = (
    (LoanTable(120_000, 7), TreeSettings(), rows.program),
    (LoanTable(800_000, 3, 0.1), TreeSettings(max_depth=6), attributes.program),
    (LoanTable(250_000, 8, 0.1), ForestSettings(trees=2, max_depth=7), rows.program),
    (LoanTable(40_000, 5, 0.3), TreeSettings(), attributes.program),
    (LoanTable(60_000, 9, 0.1, n_classes=0), TreeSettings(max_depth=9), rows.program),
    (LoanTable(25_000, 6, 0.2, n_classes=6), TreeSettings(max_depth=12), rows.program),
    (LoanTable(15_000, 4, 0.1), ForestSettings(trees=5), trees.program),
    (LoanTable(3_000, 2, 0.2), ForestSettings(trees=8), rows.program),
    (LoanTable(10_000, 7), ForestSettings(trees=2, max_depth=4), spread_rows.program),
    (LoanTable(100_000, 9, n_classes=0), TreeSettings(max_depth=3), spread_rows.program),
)
_BUCKET_SORTS = ((20_000, 2), (100_000, 8), (1_000_000, 2))
"""The rows and the buckets of each sort."""
_PROBE_TABLE = LoanTable(30_000, 7)


def probe(scale: int) -> SampleJob:
    """Return a typical job, by which a rank's speed is judged."""
    return partial(attributes.program, table=_PROBE_TABLE.generate(scale), settings=TreeSettings())


@contextmanager
def growing(scale: int) -> Iterator[list[SampleJob]]:
    """Give jobs that between them call every tree kernel. They write their models to a temporary folder."""
    with tempfile.TemporaryDirectory(prefix="bspmine-") as folder:
        jobs: list[SampleJob] = []
        for loans, settings, program in _JOBS:
            jobs.append(partial(_grow_and_save, program, loans.generate(scale), settings, Path(folder)))
        for n_rows, n_buckets in _BUCKET_SORTS:
            jobs.append(partial(_sort_in_buckets, LoanTable(n_rows, 1).generate(), n_buckets))
        yield jobs


def _grow_and_save(program: TreeProgram, table: Table, settings: TreeSettings, folder: Path, world: World) -> None:
    model = program(world, table, settings)
    with world.phase("write"):
        save(model, folder)
        with_out_of_bag_score(world, model, table, settings)


def _sort_in_buckets(table: Table, n_buckets: int, world: World) -> None:
    """Sort two columns under a limit that takes so many buckets, as a sample sort on so many ranks would."""
    with world.phase("sort"):
        budget = MemoryBudget(table.rows * BUCKET_BYTES // n_buckets, limit=2**40)
        columns = dict(enumerate(table.values[:2]))
        class_bits = np.zeros(table.rows, np.uint8)
        tiling = ListTiling(block_lists=2, n_pieces=1)
        sort_whole_columns(columns, [False, False], table.rows, class_bits, tiling, budget)
