"""What every strategy for trees sets up before it grows anything."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from bspmine.algorithms.trees.attribute_lists import AttributeLists
from bspmine.algorithms.trees.footprint import budget_for_growing
from bspmine.algorithms.trees.kernels.categories import are_many_valued
from bspmine.algorithms.trees.limits import check_lists_fit, model_allowance
from bspmine.algorithms.trees.model import TreeModel
from bspmine.algorithms.trees.row_slots import RowSlots
from bspmine.algorithms.trees.schemes import PassSchedule
from bspmine.algorithms.trees.settings import TreeSettings
from bspmine.algorithms.trees.sorting import sort_whole_columns
from bspmine.algorithms.trees.tiling import ListTiling, tiling_for
from bspmine.algorithms.trees.training_data import TreeTrainingData, gather_training_data
from bspmine.algorithms.trees.tree import Tree
from bspmine.backend.arrays import Bytes, Floats, Int64s
from bspmine.data.layout import Layout
from bspmine.data.tables.source import Schema
from bspmine.data.tables.table import ColumnValues, Table
from bspmine.runtime import Checkpoints, World
from bspmine.runtime.memory_budget import using_budget
from bspmine.runtime.task_checkpoints import TaskCheckpoint, open_task_checkpoint

_PENALISED = "with a penalty"
"""A checkpoint's names have these words if the trees were grown with a penalty for some many-valued column."""


@dataclass(frozen=True)
class TreeJob:
    """One rank's view of a job that grows a tree or a forest.

    Attributes
    ----------
    world, table, settings
        All ranks of the job, this rank's shard of the rows, and the options.
    training
        The targets and weights of all rows, or if the rows are spread, of this rank's shard.
    checkpoint
        The trees or the levels that an earlier run finished. New ones are saved to it.
    schedule
        How this rank's threads divide a pass over the lists.
    slots
        If the rows are spread, the numbers that the sorted entries have in place of their rows.
    """

    world: World
    table: Table
    settings: TreeSettings
    training: TreeTrainingData
    checkpoint: TaskCheckpoint
    schedule: PassSchedule
    slots: RowSlots | None = None

    @cached_property
    def are_categorical(self) -> list[bool]:
        """Whether each attribute holds categories."""
        return [column.categories is not None for column in self.table.attributes]

    @cached_property
    def n_categories(self) -> Int64s:
        """The number of each attribute's categories, with one for a missing value. It is 0 for numbers."""
        counts = [0 if column.categories is None else len(column.categories) + 1 for column in self.table.attributes]
        return np.array(counts)

    @cached_property
    def penalties(self) -> Floats:
        """Each attribute's penalty for the freedom of its subsets. It is 0 unless the attribute is many-valued."""
        return np.where(are_many_valued(self.n_categories), self.settings.category_penalty, 0.0)

    @property
    def n_attributes(self) -> int:
        """The number of columns that a split may test."""
        return len(self.n_categories)

    @cached_property
    def model_allowance(self) -> int:
        """The bytes of the budget that the model may take."""
        return model_allowance(self.table, self.world.budget)

    def attribute_ranges(self) -> list[range]:
        """Return a range of the attributes for each rank, in proportion to its speed."""
        speeds = self.table.speeds or [1] * self.world.size
        bounds = Layout(speeds).boundaries(self.n_attributes)
        return [range(bounds[rank], bounds[rank + 1]) for rank in range(self.world.size)]

    def tiling(self, held_rows: float, held_lists: int) -> ListTiling:
        """Return how the lists are cut up to fit the budget, if a rank holds at most so many rows of so many lists."""
        return tiling_for(self.table.rows, self.n_attributes, held_rows, held_lists, self.world.budget)

    def sort_columns(self, columns: Mapping[int, ColumnValues], held_lists: int) -> AttributeLists:
        """Sort whole columns into lists, with no exchange. The pieces are sized for a rank with `held_lists`."""
        n_rows = self.table.rows
        tiling = self.tiling(n_rows, held_lists)
        class_bits = self.training.class_bits
        return sort_whole_columns(columns, self.are_categorical, n_rows, class_bits, tiling, self.world.budget)

    def checkpoint_name(self, tree_number: int) -> str:
        """Return the name of a tree in the checkpoint, which says from what sums and by what rule it was grown."""
        name = f"tree {tree_number}"
        if not self.training.has_whole_sums:
            name += " of floats"
        if self.penalties.any():
            name += f" {_PENALISED}"
        return name

    def model(self, trees: list[Tree], has_missing: Bytes) -> TreeModel:
        """Return the job's result. `has_missing` says which attributes have missing values on any rank."""
        schema = Schema(self.table.columns, self.table.names, decimals=self.table.decimals)
        training = self.training
        with_missing = np.flatnonzero((has_missing > 0) & (self.n_categories == 0)).tolist()
        is_forest = self.settings.is_forest
        return TreeModel(schema, training.classes, training.criterion, trees, is_forest, training.offset, with_missing)


@contextmanager
def start_job(
    world: World,
    table: Table,
    settings: TreeSettings,
    checkpoints: Checkpoints | None,
    strategy: str,
    is_spread: bool = False,
) -> Iterator[TreeJob]:
    """Open the checkpoint, give the ranks their targets, and set the budget and the threads for the block.

    The targets take the supersteps "classes" and "targets", unless every rank has the whole table already. If the job
    `is_spread`, a rank keeps only its own rows' targets, and some small exchanges "all rows" replace the second.
    """
    check_lists_fit(table, settings, strategy, world.size, world.budget)
    with open_task_checkpoint(world, checkpoints) as checkpoint:
        if any(_PENALISED not in name for name in checkpoint.done):
            # A job ends under the rule that it began with, and version 0.4.0 had no penalty.
            settings = replace(settings, category_penalty=0.0)
        training = gather_training_data(world, table, settings, is_spread)
        budget = budget_for_growing(world.budget, table, settings, training.width, strategy, world.size)
        with using_budget(world, budget), world.using_threads(settings.threads) as pool:
            schedule = PassSchedule(pool, settings.scheme, settings.window)
            yield TreeJob(world, table, settings, training, checkpoint, schedule)
