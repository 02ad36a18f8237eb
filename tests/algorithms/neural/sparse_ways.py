"""Sparse tables, and the way to train a network on them."""

from dataclasses import replace

import numpy as np

from bspmine.algorithms.neural.mlp import MLP
from bspmine.data.layout import Layout
from bspmine.data.tables.memory import from_numbers
from bspmine.data.tables.sparse import sparse_values, with_rows
from bspmine.data.tables.sparse_rows import SparseRows
from bspmine.runtime import run
from tests.algorithms.neural.ways import settings_of


def values_of(n_rows=203, classes=3, has_rare_column=False):
    """Return attributes that are mostly 0, with the target last. With 0 classes, that is a number.

    One column is a time, another is empty, some rows have no other entry, and some values are missing.
    """
    random = np.random.default_rng(n_rows)
    values = random.normal(1, size=(n_rows, 13)) * (random.random((n_rows, 13)) < 0.3)
    values[::7] = 0
    values[:, 2] = 1.4e9 + 60 * random.normal(size=n_rows)
    values[:, 3] = 0
    target = values[:, 0] - values[:, 1] + random.normal(size=n_rows)
    values[:, -1] = np.argsort(np.argsort(target)) * classes // n_rows if classes else 50 + 9 * target
    values[random.random(values.shape) < 0.02] = np.nan
    if has_rare_column:
        values[:, 4] = 0
        values[: 1 + n_rows // 300, 4] = 5
    return values


def dense_and_sparse(values):
    """Return the two tables of these values."""
    dense = replace(from_numbers(np.asfortranarray(values)), has_target=True)
    attributes = sparse_values(SparseRows.of_dense(values[:, :-1]))
    return dense, replace(dense, values=[*attributes, dense.values[-1]])


def own_rows(world, table):
    """Return the table as a rank would read it from a file, with no rows but its own."""
    bounds = Layout.even(world.size).boundaries(table.rows)
    start, stop = bounds[world.rank : world.rank + 2]
    return replace(with_rows(table, np.arange(start, stop), bounds, start), is_whole=world.size == 1)


def run_strategy(family, strategy, table, settings, ranks=1, budget=None, where=None, checkpoints=None):
    code = family.strategies_named(strategy)[0].load()

    def program(world):
        world.budget = budget or world.budget
        return code.program(world, own_rows(world, table), settings, checkpoints)

    return run(program, n_ranks=ranks, **(where or {}))


def train(table, strategy="exemplar", ranks=1, budget=None, where=None, checkpoints=None, **options):
    return run_strategy(MLP, strategy, table, settings_of(**options), ranks, budget, where, checkpoints)
