"""The strategy `rows`: every rank sums its own rows by class, and the sums are added up."""

import numpy as np

from bspmine.algorithms.tabular.targets import is_trained_on, local_targets
from bspmine.backend.arrays import Array
from bspmine.data.tables.table import Table
from bspmine.runtime import Checkpoints, World

from .model import MeanModel
from .settings import MeanSettings


def program(world: World, table: Table, settings: MeanSettings, checkpoints: Checkpoints | None = None) -> MeanModel:
    """Train in one pass, which needs no checkpoint."""
    classes, targets = local_targets(world, table, settings)
    assert classes is not None
    start, stop = table.local_range(world.rank)
    n_columns = len(table.attributes)

    local_sums = np.zeros((2, len(classes), n_columns))
    for first, values in table.chunks(start, stop, range(n_columns)):
        chunk_targets = targets[first - start : first - start + values.shape[1]]
        is_used = is_trained_on(settings, table, chunk_targets, first)
        add_to_class_sums(local_sums, values[:, is_used], chunk_targets[is_used])
    sums = world.allreduce(local_sums, label="class sums")
    return MeanModel.of_sums(table, classes, sums, settings.shrink)


def add_to_class_sums(sums: Array, values: Array, classes: Array) -> None:
    """Add rows to the `sums` of their `classes`. A missing value adds nothing.

    `values` has shape (columns, rows). `sums` has shape (2, classes, columns): the totals, and then the counts.
    """
    n_classes = sums.shape[1]
    for column, column_values in enumerate(values):
        is_known = ~np.isnan(column_values)
        sums[0, :, column] += np.bincount(classes[is_known], column_values[is_known], n_classes)
        sums[1, :, column] += np.bincount(classes[is_known], minlength=n_classes)
