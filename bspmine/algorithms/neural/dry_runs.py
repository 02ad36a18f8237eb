"""The dry runs that show how a network's strategy prepares and moves the rows, and which kernels train on them.

Every simulated rank holds and steps its own weights. So a dry run trains a small network, for a few batches.
"""

from dataclasses import replace
from fractions import Fraction
from typing import Any, TypeVar

import numpy as np

from bspmine.algorithms.dry_runs import Trial
from bspmine.algorithms.neural.counts import TrainingExtent
from bspmine.algorithms.neural.settings import DEFAULT_VALIDATION, FULL_BATCH, NetworkSettings
from bspmine.algorithms.neural.training_data import NetworkTrainingData
from bspmine.data.tables.sample import thinned
from bspmine.data.tables.table import Table
from bspmine.preprocessing.sparse_workload import random_sparse_table

SettingsT = TypeVar("SettingsT", bound=NetworkSettings)

RANKS = (2, 4, 8)
_MOST_ATTRIBUTES = 64
_ROW_ENTRIES = 4
"""The entries in each row of the first trial, if the job's table is sparse."""
_MOST_VALUES = 2**20
_LEAST_ROWS = 32
_LEARNING_RATE = 1e-9
"""The work is the same at any rate, and at this one no network diverges."""
_RESTARTS_BATCH_SIZE = 8
"""A start's batches cost no supersteps. Among many of them, the short one and the validation count for little."""
_LEAST_VALIDATION_ROWS = 16
"""Rows are set aside at random. Where so many are expected, there will be some."""


def network_trials(
    data: NetworkTrainingData, extent: TrainingExtent, networks: list[SettingsT], strategy: str, wanted_rows: int
) -> list[Trial]:
    """Return a trial of the first of these small `networks`, and one more for each way in which the job may be larger.

    The first has about `wanted_rows` of the training rows, or fewer if those are wide. The rows are a power of two, and
    none is set aside unless the strategy needs that, so they lie evenly on the ranks. Otherwise a few would move by
    chance, and be taken for a fixed part of the job's rows.
    """
    row_values = n_trial_inputs(data) + data.encoding.n_outputs
    affordable_rows = max(_LEAST_ROWS, min(wanted_rows, _MOST_VALUES // row_values))
    n_rows = 2 ** (affordable_rows - 1).bit_length()

    options: dict[str, Any] = {"epochs": 1, "batch_size": n_rows // 2}
    if strategy == "restarts":
        validation = max(DEFAULT_VALIDATION, Fraction(_LEAST_VALIDATION_ROWS, n_rows))
        options |= {"restarts": 1, "validation": validation, "batch_size": _RESTARTS_BATCH_SIZE}
    if extent.batch_size == extent.n_training_rows:  # A lone batch is not shuffled.
        options["batch_size"] = FULL_BATCH
    first, *others = (replace(network, **options) for network in networks)

    table, longer, *differing = _trial_tables(data.training, n_rows)
    trials = [Trial(table, first), Trial(longer, replace(first, epochs=2))]
    trials += [Trial(other, first) for other in differing]
    return trials + [Trial(table, settings) for settings in others]


def small_network(settings: SettingsT, strategy: str, **sizes: Any) -> SettingsT:
    """Return settings with these `sizes`, and with those of the job's options that decide which kernels run."""
    names = ["task", "seed", "dtype", "optimizer"]
    if strategy == "exemplar":
        names += ["exchange", "reproducible"]
    return type(settings)(**{name: getattr(settings, name) for name in names}, **sizes, learning_rate=_LEARNING_RATE)


def n_trial_inputs(data: NetworkTrainingData) -> int:
    """Return the features of the first trial."""
    if data.training.sparse is not None:
        return _MOST_ATTRIBUTES
    features_by_attribute = np.diff(data.encoding.features.offsets)
    return int(features_by_attribute[_trial_attributes(data.training)].sum())


def _trial_tables(table: Table, n_rows: int) -> list[Table]:
    """Return the first trial's table, one with twice the rows, and any that have fewer attributes or more entries."""
    if table.sparse is not None:
        return [
            _with_random_entries(table, n_rows, _MOST_ATTRIBUTES, _ROW_ENTRIES),
            _with_random_entries(table, 2 * n_rows, _MOST_ATTRIBUTES, _ROW_ENTRIES),
            _with_random_entries(table, n_rows, _MOST_ATTRIBUTES // 2, _ROW_ENTRIES),
            _with_random_entries(table, n_rows, _MOST_ATTRIBUTES, 2 * _ROW_ENTRIES),
        ]
    attributes = _trial_attributes(table)
    tables = [_resampled(table, n_rows, attributes), _resampled(table, 2 * n_rows, attributes)]
    if len(attributes) < len(table.attributes):
        tables.append(_resampled(table, n_rows, attributes[::2]))
    return tables


def _with_random_entries(table: Table, n_rows: int, n_attributes: int, row_entries: int) -> Table:
    """Return so many of a table's targets, beside random sparse attributes. A few of its own would be nearly empty."""
    attributes = random_sparse_table(n_rows, n_attributes, row_entries)
    targets = _resampled(table, n_rows, [])
    target = replace(targets.columns[0], position=n_attributes)
    return replace(
        targets,
        columns=[*attributes.columns, target],
        values=[*attributes.values, *targets.values],
        names=[*attributes.names, target.name],
    )


def _trial_attributes(table: Table) -> list[int]:
    """Return the numbers of a few evenly spaced attributes, since every simulated rank spends time on each."""
    n_attributes = len(table.attributes)
    n_taken = min(n_attributes, _MOST_ATTRIBUTES)
    return [number * n_attributes // n_taken for number in range(n_taken)]


def _resampled(table: Table, n_rows: int, attributes: list[int]) -> Table:
    """Return so many rows of these attributes and the target. Rows are repeated if the table has too few."""
    kept = [*attributes, -1]
    columns = [table.columns[number] for number in kept]
    values = [table.values[number] for number in kept]
    return thinned(replace(table, columns=columns, values=values), table.rows / n_rows)
