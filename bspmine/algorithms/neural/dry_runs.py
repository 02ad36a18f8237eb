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

SettingsT = TypeVar("SettingsT", bound=NetworkSettings)

RANKS = (2, 4, 8)
_MOST_ATTRIBUTES = 64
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

    attributes = _trial_attributes(data.training)
    table = _resampled(data.training, n_rows, attributes)
    trials = [Trial(table, first), Trial(_resampled(data.training, 2 * n_rows, attributes), replace(first, epochs=2))]
    if len(attributes) < len(data.training.attributes):
        trials.append(Trial(_resampled(data.training, n_rows, attributes[::2]), first))
    return trials + [Trial(table, settings) for settings in others]


def small_network(settings: SettingsT, strategy: str, **sizes: Any) -> SettingsT:
    """Return settings with these `sizes`, and with those of the job's options that decide which kernels run."""
    names = ["task", "seed", "dtype", "optimizer"]
    if strategy == "exemplar":
        names += ["exchange", "reproducible"]
    return type(settings)(**{name: getattr(settings, name) for name in names}, **sizes, learning_rate=_LEARNING_RATE)


def n_trial_inputs(data: NetworkTrainingData) -> int:
    """Return the features of the first trial."""
    features_by_attribute = np.diff(data.encoding.features.offsets)
    return int(features_by_attribute[_trial_attributes(data.training)].sum())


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
