"""Importance by permutation: how far a model's score drops when one attribute is shuffled among the scored rows.

It is measured on a sample of those rows and for at most `MOST_ATTRIBUTES`, so its cost is bounded on any table.
The attributes are put into batches, which do not depend on the ranks, and the ranks take turns at the batches.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np

from bspmine.algorithms.tabular.model import TableModel
from bspmine.algorithms.tabular.scored_sample import ScoredSample, Targets, draw_sample
from bspmine.algorithms.tabular.screening import likely_attributes
from bspmine.algorithms.tabular.settings import SupervisedSettings
from bspmine.algorithms.tabular.targets import in_training
from bspmine.backend.arrays import Array
from bspmine.data.tables.sparse_rows import SparseRows
from bspmine.data.tables.table import Table
from bspmine.metrics.sample_measures import SampleMeasure
from bspmine.metrics.targets import TrueClasses, TrueNumbers
from bspmine.runtime import World
from bspmine.runtime.randomness import random_stream

MOST_ATTRIBUTES = 100
LIKELY_ATTRIBUTES = 20
"""Of more than `MOST_ATTRIBUTES`, only so many are shuffled."""
_TRAINING_ROWS_DIVISOR = 3
"""By default the model predicts the training table's rows divided by this, for all attributes together."""
_LEAST_ROWS = 500
_MOST_ROWS = 5000
"""These bound the default size of the sample."""
_MOST_REPEATS = 5
"""If the scored rows are fewer than the sample may have, each attribute is shuffled up to so many times."""
_BATCH_ROWS = 2**14
_BATCH_VALUES = 2**19
"""A batch's table has up to about so many rows and values. A call of a model has a fixed cost for each column."""
_DIGITS = 6
"""A drop is rounded to so many decimals, which is far below what the sample can tell."""


def permutation_importance(
    world: World, model: TableModel, table: Table, settings: SupervisedSettings, training_rows: int
) -> dict[str, Any]:
    """Return the entries that a score gains, or none if its rows allow no measure. All ranks call this together.

    The table is the one that the model was trained on under --holdout, and otherwise the test table. By default the
    sample's size follows from the `training_rows`, so that its cost is small beside that of training.
    """
    most_rows = settings.importance_rows
    if most_rows is None:
        affordable_rows = training_rows // (_TRAINING_ROWS_DIVISOR * len(table.attributes))
        most_rows = min(max(affordable_rows, _LEAST_ROWS), _MOST_ROWS)
    if not most_rows:
        return {}
    sample = draw_sample(world, table, _scored_targets(model, table, settings), most_rows, settings.seed)
    measure = SampleMeasure.of(sample.targets, model.classes)
    if measure is None:
        return {}

    random = random_stream(settings.seed, "importance orders")
    orders = np.array([random.permutation(sample.rows) for _ in range(_repeats(sample, most_rows))])
    attributes = list(range(len(table.attributes)))
    if len(attributes) > MOST_ATTRIBUTES:
        chosen = likely_attributes(model, sample, LIKELY_ATTRIBUTES) if world.rank == 0 else np.empty(0, np.int64)
        attributes = world.broadcast(chosen, label="importance attributes").tolist()

    unshuffled, *shuffled = _measures(world, model, sample, measure, [None, *attributes], orders).tolist()
    drops = {}
    for attribute, value in zip(attributes, shuffled, strict=True):
        drops[table.columns[attribute].name] = round(unshuffled - value, _DIGITS) + 0.0  # Adding zero turns −0 into 0.
    return {
        "permutation_importance": dict(sorted(drops.items(), key=lambda entry: -entry[1])),
        "importance_measure": measure.name,
        "importance_rows": sample.rows,
    }


def _scored_targets(model: TableModel, table: Table, settings: SupervisedSettings) -> Targets:
    """Return the function that gives the scored rows their class's index or their number, and the others NaN."""
    label_map = {} if settings.holdout else settings.label_map
    truth = TrueClasses(table, model.classes, label_map) if model.classes else TrueNumbers(table)

    def targets_of(start: int, stop: int) -> Array:
        targets = truth.between(start, stop)
        if model.classes:
            targets = np.where(targets >= 0, targets, np.nan)
        if settings.holdout:
            targets = np.where(in_training(settings, table, start, stop), np.nan, targets)
        return targets

    return targets_of


def _repeats(sample: ScoredSample, most_rows: int) -> int:
    """Return how often each attribute is shuffled. The repeats of a wide sample still fit in a batch."""
    return max(1, min(_MOST_REPEATS, most_rows // sample.rows, _BATCH_VALUES // _n_values(sample)))


def _n_values(sample: ScoredSample) -> int:
    return sample.values.n_entries + sample.rows if isinstance(sample.values, SparseRows) else sample.values.size


def _measures(
    world: World,
    model: TableModel,
    sample: ScoredSample,
    measure: SampleMeasure,
    attributes: Sequence[int | None],
    orders: Array,
) -> Array:
    """Return the measure with each of the attributes shuffled, as a mean over the orders."""
    copies_in_batch = min(_BATCH_ROWS // sample.rows, _BATCH_VALUES // _n_values(sample))
    batch_size = max(1, copies_in_batch // len(orders))
    measures = np.zeros(len(attributes))
    for first in range(world.rank * batch_size, len(attributes), world.size * batch_size):
        batch = slice(first, first + batch_size)
        shuffled = sample.shuffled(attributes[batch], orders)
        answers = np.concatenate([measure.answers(chunk) for _, chunk in model.outputs(shuffled, 0, shuffled.rows)])
        of_copies = np.array([measure(of_copy) for of_copy in answers.reshape(-1, sample.rows)])
        measures[batch] = of_copies.reshape(-1, len(orders)).mean(axis=1)
    return world.allreduce(measures, label="importance")
