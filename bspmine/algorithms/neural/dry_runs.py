"""The dry runs that show what a network's strategy does before it trains: preparing the rows, and moving them.

Training is stated in closed form, since a dry run of a large network would take as long as the job's own batches. So a
dry run trains a tiny network for one step.
"""

from dataclasses import replace
from fractions import Fraction

from bspmine.algorithms.dry_runs import Trial
from bspmine.algorithms.neural.settings import DEFAULT_VALIDATION, FULL_BATCH, NetworkSettings
from bspmine.algorithms.neural.training_data import NetworkTrainingData
from bspmine.data.tables.sample import thinned

RANKS = (2, 4, 8)
_MOST_VALUES = 2**20
_LEAST_ROWS = 32
_LEAST_VALIDATION_ROWS = 16
"""Rows are set aside at random. Where so many are expected, there will be some."""


def preparation_trials(
    data: NetworkTrainingData, settings: NetworkSettings, strategy: str, wanted_rows: int, **tiny_network: object
) -> list[Trial]:
    """Return a trial of about `wanted_rows` of the training rows, or fewer if those are wide, and one of twice as many.

    The rows are a power of two, and none is set aside unless the strategy needs that. So they lie evenly on the ranks.
    Otherwise a few would move by chance, and be taken for a fixed part of the job's rows.
    """
    row_values = data.encoding.n_inputs + data.encoding.n_outputs
    affordable_rows = max(_LEAST_ROWS, min(wanted_rows, _MOST_VALUES // row_values))
    n_rows = 2 ** (affordable_rows - 1).bit_length()

    one_step = type(settings)(
        task=settings.task, dtype=settings.dtype, seed=settings.seed, epochs=1, batch_size=FULL_BATCH
    )
    one_step = replace(one_step, **tiny_network)
    if strategy == "restarts":
        validation = max(DEFAULT_VALIDATION, Fraction(_LEAST_VALIDATION_ROWS, n_rows))
        one_step = replace(one_step, restarts=1, validation=validation)
    return [Trial(thinned(data.training, data.training.rows / rows), one_step) for rows in (n_rows, 2 * n_rows)]
