"""Importance by permutation: how far a model's score drops when one attribute is shuffled among the scored rows.

It is measured on a sample of those rows and for at most `MOST_ATTRIBUTES`, so its cost is bounded on any table. The
first rank draws a *donor* for each row of the sample, and deals the pairs out. Each rank predicts its rows once for
each attribute, with that attribute taken from the donor. The first rank then scores the answers.
"""

from typing import Any, NamedTuple

import numpy as np

from bspmine.algorithms.tabular import row_samples
from bspmine.algorithms.tabular.model import TableModel
from bspmine.algorithms.tabular.row_samples import Rows
from bspmine.algorithms.tabular.scored_sample import MOST_VALUES, ScoredSample, Targets, draw_sample
from bspmine.algorithms.tabular.screening import likely_attributes
from bspmine.algorithms.tabular.settings import SupervisedSettings
from bspmine.algorithms.tabular.targets import in_training
from bspmine.backend.arrays import Array
from bspmine.data.layout import Layout
from bspmine.data.tables.table import Table
from bspmine.metrics.sample_measures import answers_of, measure_for, measured
from bspmine.metrics.targets import TrueClasses, TrueNumbers
from bspmine.runtime import World
from bspmine.runtime.randomness import random_stream

MOST_ATTRIBUTES = 100
LIKELY_ATTRIBUTES = 20
"""Of more than `MOST_ATTRIBUTES`, only so many are shuffled."""
TRAINING_ROWS_DIVISOR = 3
"""By default the model predicts the training table's rows divided by this, for all attributes together."""
LEAST_ROWS = 500
MOST_ROWS = 5000
"""These bound the default size of the sample."""
MOST_REPEATS = 5
"""If the scored rows are fewer than the sample may have, each attribute is shuffled up to so many times."""
_BATCH_ROWS = 2**14
"""A model is given up to about so many rows at a time, since a call has a fixed cost for each column or tree."""
_DIGITS = 6
"""A drop is rounded to so many decimals, which is far below what the sample can tell."""


class _Shuffles(NamedTuple):
    """Each of the `attributes` is shuffled among `n_rows`, and that is done `n_repeats` times."""

    attributes: list[int]
    n_rows: int
    n_repeats: int


def permutation_importance(
    world: World, model: TableModel, table: Table, settings: SupervisedSettings, training_rows: int
) -> dict[str, Any]:
    """Return the entries that a score gains, or none if its targets are all equal. All ranks call this together.

    The table is the one that the model was trained on under --holdout, and otherwise the test table. By default the
    sample's size follows from the `training_rows`, so that its cost is small beside that of training.
    """
    most_rows = settings.importance_rows
    if most_rows is None:
        affordable_rows = training_rows // (TRAINING_ROWS_DIVISOR * len(table.attributes))
        most_rows = min(max(affordable_rows, LEAST_ROWS), MOST_ROWS)
    if not most_rows:
        return {}
    sample = draw_sample(world, table, _scored_targets(model, table, settings), most_rows, settings.seed)
    shuffles = _planned(model, table, sample, most_rows) if world.rank == 0 else None
    shuffles = world.broadcast_object(shuffles, label="importance plan")
    if shuffles is None:
        return {}

    measure = measure_for(model.classes)
    rows, donors = _dealt(world, sample, shuffles, settings.seed)
    local_answers = _answers(model, table, rows, donors, shuffles.attributes, measure)
    answers = world.gather(local_answers, label="importance answers")
    drops = None if answers is None else _drops(answers, sample.targets, measure)
    drops = world.broadcast_object(drops, label="importance")

    names = [table.columns[attribute].name for attribute in shuffles.attributes]
    return {
        "permutation_importance": dict(sorted(zip(names, drops, strict=True), key=lambda entry: -entry[1])),
        "importance_measure": measure,
        "importance_rows": shuffles.n_rows,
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


def _planned(model: TableModel, table: Table, sample: ScoredSample, most_rows: int) -> _Shuffles | None:
    if len(np.unique(sample.targets)) < 2:
        return None
    attributes = list(range(len(table.attributes)))
    if len(attributes) > MOST_ATTRIBUTES:
        attributes = likely_attributes(model, table, sample, LIKELY_ATTRIBUTES)
    n_rows = len(sample.targets)
    n_repeats = min(MOST_REPEATS, most_rows // n_rows, MOST_VALUES // row_samples.n_values(sample.rows))
    return _Shuffles(attributes, n_rows, max(1, n_repeats))


def _dealt(world: World, sample: ScoredSample, shuffles: _Shuffles, seed: int) -> tuple[Rows, Rows]:
    """Return this rank's share of the sample's rows in all repeats, and their donors."""
    numbers = np.empty(0, np.intp)
    donor_numbers = numbers
    if world.rank == 0:
        random = random_stream(seed, "importance donors")
        numbers = np.tile(np.arange(shuffles.n_rows), shuffles.n_repeats)
        donor_numbers = np.concatenate([random.permutation(shuffles.n_rows) for _ in range(shuffles.n_repeats)])
    bounds = Layout.even(world.size).boundaries(shuffles.n_rows * shuffles.n_repeats)
    rows = row_samples.scattered(world, row_samples.taken(sample.rows, numbers), bounds)
    donors = row_samples.scattered(world, row_samples.taken(sample.rows, donor_numbers), bounds)
    return rows, donors


def _answers(model: TableModel, table: Table, rows: Rows, donors: Rows, attributes: list[int], measure: str) -> Array:
    """Return an array of shape (rows, 1 + attributes): the answers as the rows are, and with each attribute changed."""
    changes = [None, *attributes]
    answers = np.empty((len(rows), len(changes)))
    if not len(rows):
        return answers
    batch_size = max(1, min(_BATCH_ROWS // len(rows), MOST_VALUES // row_samples.n_values(rows)))
    for first in range(0, len(changes), batch_size):
        batch = slice(first, first + batch_size)
        copies = [row_samples.with_attribute_of(rows, donors, attribute) for attribute in changes[batch]]
        changed = row_samples.as_table(copies, table)
        chunks = [answers_of(measure, chunk) for _, chunk in model.outputs(changed, 0, changed.rows)]
        answers[:, batch] = np.concatenate(chunks).reshape(-1, len(rows)).T
    return answers


def _drops(answers: Array, targets: Array, measure: str) -> list[float]:
    """Return each attribute's drop in the measure, as a mean over the repeats. `answers` are all ranks' `_answers`."""
    means = []
    for of_change in answers.T:
        repeats = of_change.reshape(-1, len(targets))
        means.append(sum(measured(measure, of_repeat, targets) for of_repeat in repeats) / len(repeats))
    unchanged, *changed = means
    return [round(unchanged - mean, _DIGITS) + 0.0 for mean in changed]  # Adding zero turns −0 into 0.
