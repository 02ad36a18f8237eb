"""Tables for the tests of boosting, and ways to boost on them."""

from dataclasses import replace

import numpy as np

from bspmine.algorithms.boosting import BOOSTING
from bspmine.algorithms.boosting.settings import BoostingSettings
from bspmine.runtime import run
from bspmine.runtime.memory_budget import MemoryBudget
from tests.preprocessing.test_dense import share_of

CRAMPED = MemoryBudget(2**19, limit=2**30)
"""With few bins and leaves, this cuts 3,000 rows into several blocks, of which most go to a scratch file."""
N_CATEGORIES = {3: 3, 4: 14}
"""These columns of `mixed` hold so many categories."""


def mixed(n_rows=3000, n_classes=2, seed=0):
    """Return numbers, numbers with gaps and ties, and categories, and last the target. 0 classes is regression."""
    random = np.random.default_rng(seed)
    values = random.normal(size=(n_rows, 7))
    values[:, 2] = values[:, 2].round()
    for column, n_categories in N_CATEGORIES.items():
        values[:, column] = random.integers(n_categories, size=n_rows)
    signal = values[:, 0] * values[:, 2] + np.sin(2 * values[:, 1]) + np.cos(7 * values[:, 4]) + (values[:, 3] == 1)
    is_missing = random.random((n_rows, 2)) < 0.15
    signal += is_missing @ [1, -1] + 0.3 * values[:, -1]
    values[is_missing[:, 0], 1] = np.nan
    values[is_missing[:, 1], 4] = np.nan
    values[:, -1] = signal
    if n_classes:
        values[:, -1] = np.searchsorted(np.quantile(signal, np.arange(1, n_classes) / n_classes), signal)
    return values


def shard(world, values, weights=None):
    """Return this rank's uneven shard of a table like `mixed`."""
    table = replace(share_of(world, values), has_target=True)
    for column, n_categories in N_CATEGORIES.items():
        if column < len(table.attributes):
            table.columns[column].categories = [f"c{code:02}" for code in range(n_categories)]
    if weights is not None:
        table.weights = weights[slice(*table.local_range(world.rank))]
    return table


def boost(
    values, strategy="rows", ranks=1, threads=1, budget=None, where=None, checkpoints=None, weights=None, **options
):
    settings = replace(BoostingSettings.parse(**{"trees": 4, **options}), threads=threads)

    def job(world):
        world.budget = budget or world.budget
        (chosen,) = BOOSTING.strategies_named(strategy)
        return chosen.load().program(world, shard(world, values, weights), settings, checkpoints)

    return run(job, n_ranks=ranks, **where or {})


def as_bytes(outcome):
    """Return all that a model holds, in a form that compares bit by bit."""
    model = outcome.result
    return [values.tobytes() for values in (model.initial, *model.trees, *model.history.series.values())]
