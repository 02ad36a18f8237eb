"""Tables for the tests, and every way to grow from them."""

import functools
import tempfile
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import bspmine
from bspmine.algorithms.trees import FOREST, TREE, buckets, schemes, tiling
from bspmine.data.layout import Layout
from bspmine.data.tables import columns
from bspmine.data.tables import table as tables
from bspmine.data.tables.table import ColumnValues
from bspmine.runtime import run
from bspmine.runtime.memory_budget import MemoryBudget

PROBLEMS = {
    "gini": ("two", {}),
    "entropy and weights": ("five", {"criterion": "entropy", "class_weight": {"c": 2.7}, "min_samples_leaf": 3}),
    "regression": ("amount", {"max_depth": 7, "holdout": 0.1}),
    "pruned": ("two", {"prune": "mdl", "class_weight": "balanced", "max_features": 2}),
}


@functools.cache
def mixed(target, rows=1500):
    """Return a table with ties, missing values, adjacent floats, a constant, and few and many categories."""
    random = np.random.default_rng(0)
    frame = pd.DataFrame(
        {
            "smooth": random.normal(size=rows),
            "tied": np.where(random.random(rows) < 0.1, np.nan, random.integers(-2, 3, rows)),
            "close": 1e9 + random.integers(0, 40, rows) * 2.0**-23,
            "constant": 1.0,
            "few": random.choice(["x", "y", "z", None], rows),
            "many": random.choice(list("abcdefghijklmnop"), rows),
        }
    )
    amount = frame.smooth + frame.tied.fillna(3) / 2 + (frame.close - 1e9) * 4e5 + frame.many.isin(list("aeiko"))
    amount += frame.few.isna() + random.normal(size=rows) / 3
    labels = {"amount": amount, "two": np.where(amount > 2, "yes", "no"), "five": pd.qcut(amount, 5, list("abcde"))}
    return bspmine.read_table(frame.assign(target=labels[target]), target="target")


@functools.cache
def with_customers(target, rows=700):
    """Return a table with a number and two many-valued columns: one of noise, and one whose sizes follow Zipf's law."""
    random = np.random.default_rng(0)
    customers = random.zipf(1.3, rows) % 300
    frame = pd.DataFrame(
        {
            "noise": pd.Categorical(random.integers(0, 60, rows).astype(str)),
            "number": random.normal(size=rows),
            "customer": pd.Categorical(np.where(customers == 3, None, customers.astype(str))),
        }
    )
    amount = frame.number + random.normal(size=300)[customers] + random.normal(size=rows) / 3
    labels = {"amount": amount, "two": np.where(amount > 0, "yes", "no"), "five": pd.qcut(amount, 5, list("abcde"))}
    return bspmine.read_table(frame.assign(target=labels[target]), target="target")


@functools.cache
def skewed_table(name, rows=600):
    """Return `mixed`, with the outliers among its targets and the heavy rows or classes that the `name` asks for."""
    target = {"heavy rows": "two", "heavy classes": "five"}.get(name, "amount")
    frame = mixed(target, rows).to_pandas()
    if "outliers" in name:
        frame.loc[:3, "target"] = 1e300, -1e40, 1e12, 1e6
    table = bspmine.read_table(frame, target="target")
    weights = np.random.default_rng(0).uniform(0.5, 2, rows)
    weights[3:6] = 1e-200, 1e15, 1e40
    return replace(table, weights=weights) if "heavy" in name else table


def own_rows(world, table):
    """Return the table as a rank would read it from a file, with no rows but its own."""
    bounds = Layout.even(world.size).boundaries(table.rows)
    start, stop = bounds[world.rank : world.rank + 2]
    values = [ColumnValues() for _ in table.values]
    for shard, column in zip(values, table.values, strict=True):
        shard.add(start, column.between(start, stop))
    weights = None if table.weights is None else table.weights[start:stop]
    return replace(table, values=values, bounds=bounds, weights=weights, is_whole=world.size == 1)


def job(strategy, options, threads=1):
    """Return the family, the strategy and the settings. The option `trees` makes it a forest."""
    family = FOREST if "trees" in options else TREE
    settings = replace(family.settings.parse(**options), threads=threads)
    return family, family.strategies_named(strategy)[0], settings


def grow(table, strategy="attributes", ranks=1, budget=None, threads=1, where=None, **options):
    """Run a strategy on thread ranks, and return the outcome. `where` has further keywords for `run`."""
    _, chosen, settings = job(strategy, options, threads)

    def program(world):
        world.budget = budget or world.budget
        return chosen.load().program(world, own_rows(world, table), settings)

    return run(program, n_ranks=ranks, **(where or {}))


def as_bytes(outcome):
    """Return the model file of an outcome."""
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "model.json")
        outcome.result.save(path)
        return path.read_bytes()


@contextmanager
def cramped():
    """Give a budget under which a small table is on disk, and in several pieces and buckets."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(tables, "VALUES_BUDGET_DIVISOR", 2**30)
        patch.setattr(buckets, "CHUNK_ROWS", 200)
        patch.setattr(tiling, "ENTRY_BYTES", 40_000)
        patch.setattr(buckets, "BUCKET_BYTES", 160_000)
        patch.setattr(columns, "VALUE_BYTES", 96_000)
        yield MemoryBudget(50_000_000, limit=2**30)


@contextmanager
def small_blocks():
    """Make threads divide even a small table into many tasks."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(schemes, "BLOCK_ROWS", 40)
        yield
