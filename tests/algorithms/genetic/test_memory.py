"""In any budget, rules are learnt in blocks and come out the same."""

import functools
import tracemalloc

import numpy as np
import pandas as pd
import pytest

import bspmine
from bspmine.algorithms import FAMILIES
from bspmine.algorithms.genetic.rules import GA
from bspmine.runtime import run
from bspmine.runtime.memory_budget import MemoryBudget
from tests.algorithms.genetic.ways import PADDING_TOLERANCE, as_bytes, assert_formula_gives_trace, evolved, job
from tests.algorithms.trees.ways import mixed, own_rows
from tests.choosing import auto_choice
from tests.formula_check import assert_stated_gives_trace
from tests.support import command, record, succeeds

OPTIONS = {"population": 12, "generations": 3, "holdout": 0.1}
STRATEGY_OPTIONS = {"restarts": {"restarts": 2}, "islands": {"islands": 3, "migrate_every": 2}}


def memory_limit(free_bytes):
    return MemoryBudget(free_bytes, limit=2**30)


def evolved_in(budget, table, strategy, ranks=1, **options):
    chosen, settings = job(strategy, **options)

    def program(world):
        world.budget = budget
        return chosen.load().program(world, own_rows(world, table), settings)

    return run(program, n_ranks=ranks)


@functools.cache
def of_classes(rows, attributes, classes):
    values = np.random.default_rng(0).random((rows, attributes))
    frame = pd.DataFrame(values).assign(kind=[f"k{int(value * classes)}" for value in values[:, -1]])
    return bspmine.read_table(frame, target="kind", categorical="kind")


@pytest.mark.parametrize("strategy", ["rows", "population", "restarts", "islands"])
@pytest.mark.parametrize("ranks", [1, 2, 3])
def test_bitmaps_in_a_scratch_file_give_the_same_bytes_and_their_formula(strategy, ranks):
    table, budget, options = (
        mixed("five", 70_000),
        memory_limit(1_000_000),
        OPTIONS | STRATEGY_OPTIONS.get(strategy, {}),
    )
    limited = evolved_in(budget, table, strategy, ranks, **options)
    assert min(limited.trace.work("read_scratch", "bytes")) > 0
    assert as_bytes(limited) == as_bytes(evolved(table, strategy, **options))
    chosen, settings = job(strategy, **options)
    counts = assert_stated_gives_trace(GA, chosen, lambda world: own_rows(world, table), settings, ranks, budget=budget)
    assert counts["Q"] < 12
    n_blocks = [
        totals.kernels["code_rows"].calls for totals in limited.trace.ranks[0].labels if "code_rows" in totals.kernels
    ]
    assert sum(n_blocks) > 1


@pytest.mark.parametrize("ranks", [1, 3])
def test_so_do_the_columns_strategy_s_batches(ranks):
    table, budget = mixed("five"), memory_limit(600_000)
    assert as_bytes(evolved_in(budget, table, "columns", ranks, **OPTIONS)) == as_bytes(evolved(table, **OPTIONS))
    counts = assert_formula_gives_trace(table, "columns", ranks, budget, PADDING_TOLERANCE, **OPTIONS)
    assert counts["Q"] < 12


@pytest.mark.parametrize(("strategy", "ranks"), [("rows", 1), ("rows", 9), ("population", 9)])
def test_so_do_many_classes_and_more_ranks_than_rows(strategy, ranks):
    table = of_classes(7 if ranks > 1 else 3000, 300 if ranks > 1 else 3, 100)
    limited = evolved_in(memory_limit(800_000), table, strategy, ranks, max_rules=3, **OPTIONS)
    assert ranks == 9 or max(limited.trace.work("read_scratch", "bytes")) > 0
    assert as_bytes(limited) == as_bytes(evolved(table, max_rules=3, **OPTIONS))


@pytest.mark.parametrize("strategy", ["rows", "columns"])
def test_a_wide_table_s_sample_goes_in_blocks(strategy):
    table = of_classes(200, 150, 2)
    assert_formula_gives_trace(table, strategy, 3, tolerance=PADDING_TOLERANCE, **OPTIONS)
    assert evolved(table, strategy, 3, population=100, generations=60).result.rules[0].conditions[-1].attribute == 149


@pytest.mark.parametrize(
    ("shape", "options"),
    [((200_000, 20, 2), {}), ((20_000, 4, 2000), {}), ((3000, 600, 2), {}), ((2000, 5, 2), {"population": 5000})],
    ids=["rows", "classes", "columns", "population"],
)
def test_training_keeps_to_its_budget(shape, options):
    table, budget = of_classes(*shape), memory_limit(20 * 2**20)
    evolved(of_classes(50, 2, 2))
    tracemalloc.start()
    try:
        evolved_in(budget, table, "rows", **OPTIONS | options)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert peak < budget.bytes


def test_outputs_come_in_small_chunks_whatever_the_classes():
    table = of_classes(20_000, 4, 2000)
    model = evolved(table, **OPTIONS).result
    end = 0
    for first, found in model.outputs(table, 0, table.rows):
        assert first == end
        assert found.nbytes <= 2**21
        end += len(found)
    assert end == table.rows


def test_auto_avoids_holding_all_rows_in_a_small_budget():
    def chosen(world, budget):
        world.budget = budget
        return auto_choice(world, FAMILIES["ga"], of_classes(20_000, 4, 2000), job("rows")[1])[0]

    assert run(chosen, memory_limit(10**9), n_ranks=2).result == "population"
    assert run(chosen, memory_limit(10**6), n_ranks=2).result == "rows"


@pytest.mark.parametrize(
    ("strategy", "options", "remedy", "followed"),
    [
        ("columns", {}, "give --strategy rows", ("rows", {})),
        ("rows", {"population": 5000}, "smaller --population", ("rows", {"population": 50})),
        ("islands", {"islands": 500}, "smaller --islands", ("islands", {"islands": 2})),
        ("rows", {"max_rules": 500}, "--max-rules", ("rows", {"max_rules": 5})),
    ],
)
def test_a_refusal_s_remedy_works(strategy, options, remedy, followed):
    table, budget = mixed("five", 70_000), memory_limit(1_000_000)
    with pytest.raises(bspmine.InputError, match=remedy):
        evolved_in(budget, table, strategy, **OPTIONS | options)
    assert evolved_in(budget, table, followed[0], **OPTIONS | followed[1]).result.n_rules > 0


@pytest.mark.slow
def test_the_command_keeps_to_its_budget_on_two_ranks(tmp_path):
    of_classes(20_000, 4, 2000).to_pandas().to_csv(tmp_path / "data.csv", index=False)
    arguments = "run", "ga", tmp_path / "data.csv", "--target=kind", "--generations=1", "--population=100"
    succeeds(command(*arguments, "--memory", "250M", "--out", tmp_path / "small", ranks=2))
    succeeds(command(*arguments, "--out", tmp_path / "free"))
    assert record(tmp_path / "small")["peak_memory_bytes"] <= 250 * 2**20
    assert (tmp_path / "small" / "model.json").read_bytes() == (tmp_path / "free" / "model.json").read_bytes()
