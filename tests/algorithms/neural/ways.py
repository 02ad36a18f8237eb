"""Tables, and the ways to train a network on them."""

from dataclasses import replace

import numpy as np

from bspmine.algorithms.neural.mlp import MLP
from bspmine.algorithms.neural.mlp.settings import MLPSettings
from bspmine.data.tables.memory import from_numbers
from bspmine.runtime import run
from bspmine.runtime.memory_budget import MemoryBudget
from tests.algorithms.trees.ways import own_rows

SAME_STEPS = "exemplar", "layer", "column", "neuron"
"""The strategies that train one and the same perceptron."""
CRAMPED = MemoryBudget(2**18, limit=2**28)


def table_of(rows=203, classes=3, columns=5, gaps=True):
    """Return numbers far from the origin and one column of categories, sorted by the target.

    With 0 classes, the target is a number.
    """
    random = np.random.default_rng(rows)
    values = random.normal(size=(rows, columns))
    values[:, -1] = random.integers(3, size=rows)
    target = values[:, 0] * values[:, 1] + values[:, -1]
    if classes:
        places_in_order = np.argsort(np.argsort(target))
        target = (places_in_order * classes // rows).astype(float)
    else:
        target = 50 + 9 * target
    values[:, 0] = 1000 + 40 * values[:, 0]
    both = np.column_stack([values, target])[np.argsort(target, kind="stable")]
    if gaps:
        both[random.random(both.shape) < 0.03] = np.nan
    table = replace(from_numbers(both), has_target=True)
    table.columns[-2].categories = ["a", "b", "c"]
    return table


def settings_of(seed=0, **options):
    usual = {"hidden": (6, 4), "epochs": 3, "batch_size": 48, "dtype": "float64", "learning_rate": 0.02}
    return replace(MLPSettings.parse(**(usual | options)), seed=seed)


def run_strategy(family, strategy, table, settings, ranks=1, budget=None, where=None, checkpoints=None):
    """Run a strategy on so many ranks, each with its shard of the table. `where` has more keywords for `run`."""
    settings.check_strategy(strategy)
    code = family.strategies_named(strategy)[0].load()

    def program(world):
        world.budget = budget or world.budget
        return code.program(world, own_rows(world, table), settings, checkpoints)

    return run(program, n_ranks=ranks, **(where or {}))


def train(table, strategy="exemplar", ranks=1, budget=None, where=None, checkpoints=None, **options):
    """Train a small perceptron."""
    return run_strategy(MLP, strategy, table, settings_of(**options), ranks, budget, where, checkpoints)


def assert_agree(model, other, tolerance=1e-9):
    np.testing.assert_allclose(model.weights, other.weights, rtol=0, atol=tolerance)
    for name, values in other.history.series.items():
        np.testing.assert_allclose(model.history[name], values, rtol=0, atol=tolerance)
