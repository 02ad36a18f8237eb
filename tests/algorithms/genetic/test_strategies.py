"""One list of rules by every way, and the formula of each."""

import numpy as np
import pandas as pd
import pytest

import bspmine
from bspmine.algorithms.genetic.rules import GA
from bspmine.runtime import run
from bspmine.runtime.memory_budget import MemoryBudget
from tests.algorithms.genetic.ways import (
    PADDING_TOLERANCE,
    PROBLEMS,
    as_bytes,
    assert_formula_gives_trace,
    evolved,
    expected,
    job,
    solved,
)
from tests.algorithms.trees.ways import mixed, own_rows

STRATEGIES = [strategy.name for strategy in GA.strategies]
STRATEGY_OPTIONS = {"restarts": {"restarts": 5, "generations": 27}, "islands": {"islands": 5, "migrate_every": 5}}


@pytest.mark.parametrize("problem", PROBLEMS)
@pytest.mark.parametrize("strategy", ["rows", "population", "columns"])
@pytest.mark.parametrize("ranks", [1, 2, 3, 7])
def test_the_same_bytes(problem, strategy, ranks):
    assert as_bytes(solved(problem, strategy, ranks)) == expected(problem) != expected(problem, seed=1)


@pytest.mark.parametrize("strategy", ["rows", "columns"])
def test_so_they_are_with_a_sample_and_many_tiles(strategy):
    assert as_bytes(solved("two", strategy, 3, rows=70_000)) == expected("two", rows=70_000)


@pytest.mark.parametrize("strategy", STRATEGY_OPTIONS)
def test_independent_searches_have_their_own_answer_at_any_rank_count(strategy):
    found = {as_bytes(solved("two", strategy, ranks, **STRATEGY_OPTIONS[strategy])) for ranks in (1, 2, 3, 7)}
    assert (
        len(found - {expected("two", generations=STRATEGY_OPTIONS[strategy].get("generations", 12))}) == len(found) == 1
    )


def test_each_attribute_s_codes_are_chosen_by_one_rank():
    n_attributes = len(mixed("two", 1500).attributes)
    by_rank = solved("two", "rows", 3).trace.work("choose_codes", "attributes")
    assert (sum(by_rank), max(by_rank)) == (n_attributes, -(-n_attributes // 3))


def test_one_restart_is_the_plain_search():
    assert expected("two", "restarts", restarts=1) == expected("two")


@pytest.mark.parametrize("strategy", STRATEGIES)
@pytest.mark.parametrize("rows", [1, 2])
def test_more_ranks_than_rows_attributes_and_individuals(strategy, rows):
    table = bspmine.read_table(pd.DataFrame({"x": [1, 2], "k": ["a", "a"], "y": ["p", "q"]})[:rows], target="y")
    many, one = (evolved(table, strategy, ranks, population=4, generations=8) for ranks in (5, 1))
    assert (as_bytes(many), many.result.training_accuracy, many.result.n_rules) == (as_bytes(one), 1, rows - 1)


def test_a_rank_has_only_its_shard():
    whole = solved("two", rows=70_000).trace.work("build_code_bitmaps", "values")[0]
    for strategy in ("rows", "columns"):
        shares = solved("two", strategy, 2, rows=70_000).trace.work("build_code_bitmaps", "values")
        assert shares == [whole / 2] * 2
    assert solved("two", "population", 2).trace.work("judge_rules", "words") == [(12 + 12 * 11) * 80] * 2


@pytest.mark.parametrize("strategy", STRATEGIES)
@pytest.mark.parametrize(
    ("ranks", "problem", "options"),
    [(1, "two", {}), (2, "five", {"generations": 0}), (3, "five", {"generations": 10}), (7, "two", {"patience": 3})],
    ids=str,
)
def test_the_formula_gives_the_traced_supersteps_bytes_and_kernels(strategy, ranks, problem, options):
    options = PROBLEMS[problem] | STRATEGY_OPTIONS.get(strategy, {}) | options
    assert_formula_gives_trace(mixed(problem), strategy, ranks, tolerance=PADDING_TOLERANCE, **options)


@pytest.mark.parametrize("strategy", STRATEGIES)
def test_on_many_vectors_the_formula_gives_the_work_closely(strategy):
    assert_formula_gives_trace(mixed("two", 140_000), strategy, 2, population=100, **STRATEGY_OPTIONS.get(strategy, {}))


@pytest.mark.parametrize(
    ("budget", "options", "cause"),
    [(10**6, {"population": 5000}, "smaller --population"), (10**6, {"population": 4}, "fewer --bins")],
)
def test_what_does_not_fit_is_refused(budget, options, cause):
    chosen, settings = job("rows", **options)

    def program(world):
        world.budget = MemoryBudget(budget)
        chosen.load().program(world, own_rows(world, mixed("two", 70_000)), settings)

    with pytest.raises(bspmine.InputError, match=cause):
        run(program)


def test_rows_with_no_target_change_nothing_but_the_row_count(warned):
    frame = mixed("two").to_pandas()
    gapped = pd.concat([frame, frame[:100].assign(target=np.nan, smooth=1e9)], ignore_index=True)
    assert as_bytes(evolved(bspmine.read_table(gapped, target="target"), ranks=2)) == expected("two")
    assert "left out 100 rows with no 'target'" in warned.text
