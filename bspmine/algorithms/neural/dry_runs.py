"""The dry runs that show what a network's strategy does before it trains: preparing the rows, and moving them.

Training is stated in closed form, since every simulated rank would have to hold and step the job's whole network. So a
dry run trains a tiny network for one step.
"""

from dataclasses import replace
from fractions import Fraction

import numpy as np

from bspmine.algorithms.dry_runs import Trial
from bspmine.algorithms.neural.settings import DEFAULT_VALIDATION, FULL_BATCH, NetworkSettings
from bspmine.algorithms.neural.training_data import NetworkTrainingData
from bspmine.data.tables.sample import thinned
from bspmine.data.tables.table import Table

RANKS = (2, 4, 8)
_MOST_ATTRIBUTES = 64
_MOST_VALUES = 2**20
_LEAST_ROWS = 32
_LEAST_VALIDATION_ROWS = 16
"""Rows are set aside at random. Where so many are expected, there will be some."""


def preparation_trials(
    data: NetworkTrainingData, tiny_network: NetworkSettings, strategy: str, wanted_rows: int
) -> list[Trial]:
    """Return a trial of about `wanted_rows` of the training rows, or fewer if those are wide, and one of twice as many.

    If they leave attributes out, a third has half as many again. The rows are a power of two, and none is set aside
    unless the strategy needs that, so they lie evenly on the ranks. Otherwise a few would move by chance, and be taken
    for a fixed part of the job's rows.
    """
    row_values = n_trial_inputs(data) + data.encoding.n_outputs
    affordable_rows = max(_LEAST_ROWS, min(wanted_rows, _MOST_VALUES // row_values))
    n_rows = 2 ** (affordable_rows - 1).bit_length()

    settings = replace(tiny_network, epochs=1, batch_size=FULL_BATCH)
    if strategy == "restarts":
        validation = max(DEFAULT_VALIDATION, Fraction(_LEAST_VALIDATION_ROWS, n_rows))
        settings = replace(settings, restarts=1, validation=validation)

    attributes = _trial_attributes(data.training)
    shapes = [(n_rows, attributes), (2 * n_rows, attributes)]
    if len(attributes) < len(data.training.attributes):
        shapes.append((n_rows, attributes[::2]))
    return [Trial(_resampled(data.training, *shape), settings) for shape in shapes]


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
