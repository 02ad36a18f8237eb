"""One model by every way, and the formula of each."""

import functools
import math
from contextlib import nullcontext

import pandas as pd
import pytest

import bspmine
from bspmine.algorithms.trees import tiling
from bspmine.runtime.memory_budget import MemoryBudget
from tests.algorithms.trees.ways import PROBLEMS, as_bytes, cramped, grow, job, mixed, own_rows, small_blocks
from tests.formula_check import assert_stated_gives_trace

each_problem = pytest.mark.parametrize("problem", PROBLEMS)
each_strategy = pytest.mark.parametrize("strategy", ["rows", "attributes", "subtree"])


def grown(problem, *arguments, **how):
    target, options = PROBLEMS[problem]
    return grow(mixed(target), *arguments, **options, **how)


@functools.cache
def expected(problem, **options):
    return as_bytes(grown(problem, **options))


@each_problem
@each_strategy
@pytest.mark.parametrize("ranks", [1, 2, 3, 7])
def test_the_same_bytes_in_memory_and_on_disk(problem, strategy, ranks):
    assert as_bytes(grown(problem, strategy, ranks)) == expected(problem)
    if ranks < 7:
        with cramped() as budget:
            outcome = grown(problem, strategy, ranks, budget)
        assert as_bytes(outcome) == expected(problem)
        assert min(outcome.trace.work("read_scratch", "bytes")) > 0


@each_problem
@pytest.mark.parametrize("scheme", ["basic", "fwk", "mwk", "subtree"])
def test_the_same_bytes_by_every_scheme(problem, scheme):
    with small_blocks():
        assert as_bytes(grown(problem, threads=3, scheme=scheme, window=2)) == expected(problem)
        assert as_bytes(grown(problem, "rows", 2, threads=2, scheme=scheme)) == expected(problem)


@pytest.mark.parametrize("problem", ["entropy and weights", "regression"])
@pytest.mark.parametrize(
    ("strategy", "ranks"), [("trees", 1), ("trees", 2), ("trees", 7), ("rows", 3), ("attributes", 2)]
)
def test_a_forest_has_the_same_bytes_by_every_strategy(problem, strategy, ranks):
    with cramped() if ranks == 2 else nullcontext() as budget:
        assert as_bytes(grown(problem, strategy, ranks, budget, trees=3)) == expected(problem, trees=3)


@pytest.mark.parametrize("rows", [4, 300])
@each_problem
def test_trees_that_grow_together_are_those_that_grow_apart(problem, rows, monkeypatch):
    """Of four rows, some samples are empty or pure, so that only some of the roots are split."""
    monkeypatch.setattr(tiling, "MAX_BATCH_TREES", 5)
    target, problem_options = PROBLEMS[problem]
    table = mixed(target, rows)
    options = {"trees": 12, "prune": problem_options.get("prune")}
    together = grow(table, "trees", **options)
    apart = grow(table, "attributes", **options)
    assert as_bytes(together) == as_bytes(apart)
    assert len(together.trace.most("frontier")) < len(apart.trace.most("frontier"))


@pytest.mark.parametrize("problem", ["gini", "regression"])
def test_restarts_have_their_own_answer_at_any_rank_count(problem):
    found = {as_bytes(grown(problem, "restarts", ranks, restarts=16)) for ranks in (1, 2, 3, 7)}
    assert len(found - {expected(problem), as_bytes(grown(problem, "restarts", restarts=1))}) == len(found) == 1


@pytest.mark.parametrize("strategy", ["rows", "attributes", "subtree", "restarts"])
@pytest.mark.parametrize("rows", [1, 2])
def test_more_ranks_than_rows(strategy, rows):
    table = bspmine.read_table(pd.DataFrame({"x": [1, 2], "k": ["a", "a"], "y": ["p", "q"]})[:rows], target="y")
    assert as_bytes(grow(table, strategy, 5)) == as_bytes(grow(table, strategy))


def test_under_rows_no_rank_has_much_of_any_list_even_a_constant_one():
    table = bspmine.read_table(pd.DataFrame({"constant": 0.0, "y": [0, 1] * 5000}), target="y")
    assert max(grow(table, "rows", 4).trace.work("sort_words", "entries")) < 2700


def test_subtree_s_groups_end_as_single_ranks_and_stay_even():
    trace = grown("gini", "subtree", 4).trace
    work = trace.work("partition_lists", "entries")
    assert max(work) < 1.25 * sum(work) / 4
    assert trace.by_label()["segments"][0].supersteps >= 2

    def probe_bytes(n_probe_words):
        return sum(2 * 3 * 8 * math.ceil((n_probe_words + 3 * nodes) / 4) for nodes in trace.most("frontier"))

    # The probe travels at the first levels, and at the later ones only the sides' sums do.
    assert probe_bytes(0) < trace.by_label()["probe"][0].h_bytes < probe_bytes(math.ceil(1500 / 64))


@each_strategy
def test_supersteps_grow_with_the_depth_and_not_with_the_nodes(strategy):
    outcome = grown("gini", strategy, 3)
    assert outcome.trace.supersteps < 25 + 6 * outcome.result.depth < outcome.result.n_nodes / 2


@pytest.mark.parametrize(
    ("strategy", "options"),
    [
        *((name, {}) for name in ("rows", "attributes", "subtree", "restarts")),
        *((name, {"trees": 3}) for name in ("rows", "attributes", "trees")),
    ],
    ids=str,
)
@pytest.mark.parametrize(("ranks", "target"), [(1, "two"), (2, "amount"), (3, "five"), (5, "two"), (16, "five")])
def test_the_formula_gives_the_traced_supersteps_and_bytes(strategy, options, ranks, target):
    family, chosen, settings = job(strategy, {"max_depth": 5, **options})
    with cramped() if ranks == 3 else nullcontext() as budget:
        read = functools.partial(own_rows, table=mixed(target))
        assert_stated_gives_trace(family, chosen, read, settings, ranks, budget=budget)


@pytest.mark.parametrize(("budget", "cause"), [(5000, "all rows' targets and weights"), (60_000, "no longer fits")])
def test_what_cannot_go_to_disk_is_refused(budget, cause):
    with pytest.raises(bspmine.InputError, match=cause):
        grown("gini", budget=MemoryBudget(budget, limit=2**30))
