"""The strategy `rows` on more ranks than attributes, where targets and the probe are kept with the entries."""

import functools
from contextlib import nullcontext
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

import bspmine
from bspmine.algorithms.trees import splitters
from bspmine.algorithms.trees.splitters import RowSample
from bspmine.data.layout import Layout
from bspmine.runtime.memory_budget import MemoryBudget
from tests.algorithms.trees.ways import PROBLEMS, as_bytes, cramped, grow, job, mixed, own_rows, skewed_table
from tests.formula_check import assert_stated_gives_trace

RANKS = 7
"""This is one more than the attributes of `mixed`."""


def assert_same_as_on_one_rank(table, ranks=RANKS, budget=None, **options):
    outcome = grow(table, "rows", ranks, budget, **options)
    assert sum(outcome.trace.work("number_slots", "entries")) == table.rows * len(table.attributes)
    assert as_bytes(outcome) == as_bytes(grow(table, **options))
    return outcome


@pytest.mark.parametrize("problem", PROBLEMS)
def test_a_forest_has_the_same_bytes(problem):
    target, options = PROBLEMS[problem]
    assert_same_as_on_one_rank(mixed(target, 600), **options | {"trees": 2, "max_depth": 5})


@pytest.mark.parametrize("name", ["outliers", "outliers and heavy rows", "heavy rows", "heavy classes"])
@pytest.mark.parametrize("options", [{"holdout": 0.2}, {"trees": 2}], ids=str)
def test_extremes_that_one_rank_has_give_the_same_bytes(name, options):
    assert_same_as_on_one_rank(skewed_table(name), max_depth=4, min_weight_fraction_leaf=1e-50, **options)


@pytest.mark.parametrize("last_weight", [0, 0.5, 300, 2**17])
def test_one_rank_s_weight_decides_the_kind_of_sums_for_all(last_weight):
    weights = np.append(np.ones(299), last_weight)
    assert_same_as_on_one_rank(replace(mixed("five", 300), weights=weights), max_depth=4, class_weight="balanced")


def test_rows_without_a_target_are_counted_over_all_ranks():
    frame = mixed("two", 300).to_pandas()
    frame.loc[250:, "target"] = None
    with pytest.warns(bspmine.InputWarning, match="left out 50 rows"):
        assert_same_as_on_one_rank(bspmine.read_table(frame, target="target"), max_depth=4)


def test_shards_may_be_uneven_or_empty(monkeypatch):
    expected = as_bytes(grow(mixed("amount", 600), max_depth=5))
    monkeypatch.setattr(Layout, "even", lambda n_ranks: Layout([0, 9, 0, 0, 1, 20, 0]))
    assert as_bytes(grow(mixed("amount", 600), "rows", RANKS, max_depth=5)) == expected


@pytest.mark.parametrize("problem", ["gini", "regression"])
def test_lists_on_disk_give_the_same_bytes(problem):
    target, options = PROBLEMS[problem]
    with cramped() as budget:
        outcome = assert_same_as_on_one_rank(mixed(target, 3000), RANKS, budget, **options | {"max_depth": 4})
    assert min(outcome.trace.work("read_scratch", "bytes")) > 0


def test_a_forest_of_few_rows_takes_every_row_if_its_sample_is_empty_on_all_ranks():
    table = bspmine.read_table(pd.DataFrame({"x": [1, 2], "y": ["p", "q"]}), target="y")
    assert_same_as_on_one_rank(table, 3, trees=12)


@pytest.mark.parametrize(("ranks", "target", "options"), [(7, "amount", {"holdout": 0.1}), (13, "two", {"trees": 2})])
def test_the_formula_gives_the_traced_supersteps_and_bytes(ranks, target, options, monkeypatch):
    monkeypatch.setattr(splitters, "BATCH_COLUMNS", 4)
    family, chosen, settings = job("rows", {"max_depth": 3, **options})
    with cramped() if ranks == RANKS else nullcontext() as budget:
        read = functools.partial(own_rows, table=mixed(target, 3000))
        counts = assert_stated_gives_trace(family, chosen, read, settings, ranks, budget=budget)
    assert counts["z"] == 1


def test_targets_that_do_not_fit_are_refused_and_more_ranks_help():
    table = bspmine.read_table(pd.DataFrame({"x": np.arange(40_000), "y": np.arange(40_000) / 7}), target="y")
    budget = MemoryBudget(300_000, limit=2**30)
    with pytest.raises(bspmine.InputError, match=r"for each of its values.*or more ranks"):
        grow(table, "rows", 3, budget, max_depth=2)
    assert grow(table, "rows", 6, budget, max_depth=2).result.depth == 2


@pytest.mark.parametrize(("n_rows", "size"), [(1, 1), (10, 10), (1000, 37), (2**31 - 2, 4096)])
def test_each_sample_belongs_to_exactly_one_range_of_rows(n_rows, size):
    sample = RowSample(n_rows, size)
    bounds = [0, 0, n_rows // 7, n_rows // 3, n_rows // 3, n_rows, n_rows]
    numbers = np.concatenate([sample.among(range(*bounds[i : i + 2])) for i in range(6)])
    assert numbers.tolist() == list(range(size))
