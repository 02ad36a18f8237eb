"""The predicted work of rule learning, against the priced traces of simulated jobs."""

import functools
import math

import numpy as np
import pytest

import bspmine
from bspmine.algorithms.genetic.kernels.matching import TILE_WORDS
from bspmine.algorithms.genetic.rules import GA, pilot
from bspmine.algorithms.genetic.settings import RuleListSettings
from bspmine.data.tables.agrawal import Agrawal
from bspmine.execution.jobs import Job
from bspmine.prediction.calibration import profiles
from bspmine.prediction.simulating import rehearse
from bspmine.runtime import run
from bspmine.runtime.memory_budget import MemoryBudget
from bspmine.runtime.simulation import Simulation
from costmodel.measuring import total
from costmodel.pricing import priced_times
from costmodel.program import ANY_RANK
from costmodel.program_json import from_json
from costmodel.timing import planned_classes, predicted_times
from tests.algorithms.genetic.ways import PREPARING_KERNELS, inferred_formula
from tests.formula_check import assert_stated_gives_trace

MACHINE = "infiniband"
SEARCH = {"target": "last", "generations": 30, "population": 60}


def saved_loans(folder, rows):
    np.save(folder / "loans.npy", np.column_stack(Agrawal(rows, 2).arrays()))
    return folder / "loans.npy"


@pytest.fixture(scope="module")
def small(tmp_path_factory):
    """The pilot takes all of these rows, and so makes the job's own search."""
    return saved_loans(tmp_path_factory.mktemp("small"), 30_000)


@pytest.fixture(scope="module")
def large(tmp_path_factory):
    return saved_loans(tmp_path_factory.mktemp("large"), 200_000)


def predicted(data, ranks, **options):
    return bspmine.predict("ga", data, ranks=[ranks], machine=MACHINE, **SEARCH | options)


def predicted_and_priced(data, ranks, **options):
    """Return the prediction, the simulated run, and the times by label of each."""
    plan = predicted(data, ranks, **options)
    finished = rehearse(Job.of(GA, data, **SEARCH | options), ranks, Simulation(profiles.find(MACHINE)))
    (estimate,) = plan.predictions
    profile = estimate.place(plan.rates)
    formula = from_json(plan.formulas[estimate.strategy])
    by_formula = predicted_times(formula, estimate.counts, profile, planned_classes(profile, ranks))
    return plan, finished, by_formula, priced_times(finished.trace, profile)


@pytest.mark.parametrize("strategy", ["rows", "population", "columns"])
def test_with_the_job_s_own_search_every_label_is_predicted(small, strategy):
    _, _, by_formula, priced = predicted_and_priced(small, 7, strategy=strategy)
    assert by_formula.keys() >= priced.keys()
    assert total(by_formula).seconds == pytest.approx(total(priced).seconds, rel=0.05)
    for label, times in priced.items():
        assert by_formula[label].supersteps == times.supersteps, label
        assert by_formula[label].h_bytes == pytest.approx(times.h_bytes, rel=0.1), label


@pytest.mark.slow
@pytest.mark.parametrize("strategy", [strategy.name for strategy in GA.strategies])
def test_from_a_tenth_of_the_rows_the_work_is_predicted_as_far_as_chance_allows(large, strategy):
    plan, _, by_formula, priced = predicted_and_priced(large, 10, strategy=strategy)
    assert plan.pilot.rows_mined <= 0.101 * 200_000
    assert total(by_formula).seconds == pytest.approx(total(priced).seconds, rel=2 * pilot.SEARCH_SPREAD)


@pytest.mark.parametrize("strategy", ["rows", "population", "columns"])
def test_the_inferred_preparation_holds_for_any_size(small, strategy):
    plan = predicted(small, 1000, strategy=strategy)
    n_rows = 10**10
    counts = {**ANY_RANK, **plan.predictions[0].counts, "p": 1000, "s": 1 / 1000}
    counts |= {"n": n_rows, "n_t": n_rows, "a": 50, "B": 2000}
    steps = list(from_json(plan.formulas[strategy]).steps(counts, lambda step: step.h_bytes))
    h_bytes = {step.label: step.h_bytes for step in steps if step.collective}
    units = {work.kernel: work.units for step in steps for work in step.work if work.kernel in PREPARING_KERNELS}

    held_fraction = {"rows": 1 / 1000, "population": 1, "columns": 1 / 50}[strategy]
    built = {"values": held_fraction * 50 * n_rows, "words": held_fraction * 2000 * n_rows / 64}
    assert units["choose_codes"] == pytest.approx({"attributes": 1, "values": 8192})
    assert units["code_rows"] == pytest.approx({"values": 50 * n_rows / 1000})
    assert units["build_code_bitmaps"] == pytest.approx(built)
    assert h_bytes["sample"] == pytest.approx(8 * 8192 * 50, rel=0.01)
    assert h_bytes["codings"] == pytest.approx(2 * (8 * 64 + 8192) * 50, rel=0.02)
    if strategy != "rows":
        assert h_bytes["labels"] == pytest.approx(4 * n_rows, rel=0.01)
        assert h_bytes["codes"] == pytest.approx(built["values"], rel=0.01)


@pytest.mark.parametrize(
    ("strategy", "ranks", "n_populations", "lists_of_a_generation", "rows"),
    [
        ("rows", 8, 1, 7000, 2**27),
        ("population", 1000, 1, 7, 2**30),
        ("columns", 8, 1, 7000, 2**27),
        ("restarts", 1000, 3, 7000, 2**30),
        ("islands", 1, 2001, 7000, 2**30),
    ],
)
def test_the_inferred_generations_hold_for_any_size(strategy, ranks, n_populations, lists_of_a_generation, rows):
    counts = {**ANY_RANK, "p": ranks, "s": 1 / ranks, "n": 2**30, "n_t": 2**30, "a": 50, "B": 2000, "c": 8, "R": 16}
    counts |= {"T": 10**4, "P": 7001, "E": 1, "L": 96, "d": 19, "m": 2, "N": 2001, "M": 25, "k": 2, "Q": 5}
    counts |= {"A": 3, "C": 5, "F": 0.5, "X_m": 1, "X_p": 1}
    steps = inferred_formula(strategy).steps(counts, lambda step: step.h_bytes)
    label_work = [(step, work) for step in steps if step.label != "finish" for work in step.work]
    done = {work.kernel: work for _, work in label_work}
    assert {step.imbalance for step, _ in label_work} == {1}

    n_bred = n_populations * 7000 * 10**4
    n_lists = n_populations * lists_of_a_generation * 10**4
    words = n_lists * rows / 64
    close = functools.partial(pytest.approx, rel=0.01)
    assert done["select_parents"].units == close({"individuals": n_bred, "draws": 19 * n_bred})
    assert done["breed_rules"].units == close({"individuals": n_bred, "words": 96 * n_bred, "changes": 2 * n_bred})
    assert done["plan_matching"].units == close({"words": 96 * n_lists, "steps": 8 * n_lists})
    assert done["judge_rules"].units == close({"words": 96 * n_lists, "cells": 128 * n_lists})
    assert done["count_matches"].calls == close(n_populations * 10**4 * math.ceil(lists_of_a_generation / 5))
    matched = {"loops": 8 * words / TILE_WORDS, "anded": 3 * words, "counted": 5 * words, "read": words / 2}
    assert done["count_matches"].units == close({"cells": 128 * n_lists, **matched})


def test_lists_in_small_batches_share_less(small):
    job = Job.of(GA, small, **SEARCH, max_rules=50, max_conditions=16)
    tight = MemoryBudget(12 * 2**20, limit=2**30)
    estimate = run(
        lambda world: GA.pilot(world, job.open(), job.settings, GA.strategies[:1], tight)
    ).result.estimate_counts
    counts = estimate("rows", 1, tight).counts
    table = bspmine.read_table(small, target="last")
    true_counts = assert_stated_gives_trace(GA, GA.strategies[0], lambda _: table, job.settings, 1, budget=tight)
    assert counts["Q"] == true_counts["Q"] < 20
    assert counts["A"] == pytest.approx(true_counts["A"], rel=0.1)
    assert counts["A"] > 1.3 * estimate("rows", 1, MemoryBudget(2**32)).counts["A"]


def test_a_search_that_ends_early_gets_its_generations(small):
    plan, finished, _, _ = predicted_and_priced(small, 1, strategy="rows", generations=500, patience=3)
    assert plan.predictions[0].counts["T"] == finished.record.counts["T"] < 100


def test_a_population_of_millions_is_predicted_in_batches(small):
    (estimate,) = predicted(small, 64, strategy="rows", population=10**6, generations=2).predictions
    counts = estimate.counts
    assert counts["Q"] < 10**6
    assert counts["F"] <= counts["B"] / (counts["Q"] / 2)
    assert estimate.supersteps >= 3 * 10**6 / counts["Q"]


@pytest.mark.parametrize(
    ("options", "list_size", "population", "generations"),
    [
        ({}, 120, 200, 500),
        ({"population": 10**7, "generations": 10**7}, 120, 2000, 50),
        ({"max_rules": 1000, "max_conditions": 32}, 66_000, 15, 202),
    ],
)
def test_the_pilot_s_search_is_bounded(options, list_size, population, generations):
    short = pilot._shortened(RuleListSettings(**options), list_size)
    assert (short.population, short.generations) == (population, generations)


@pytest.mark.parametrize(("n_searches", "n_ranks"), [(8, 1), (8, 2), (8, 3), (8, 8), (8, 100), (500, 500)])
def test_the_busiest_rank_of_restarts_has_the_longest_lists(n_searches, n_ranks):
    works = np.random.default_rng(0).normal(1, pilot.SEARCH_SPREAD, (2000, n_searches))
    by_rank = [block.sum(axis=1) for block in np.array_split(works, n_ranks, axis=1)]
    ratio = np.max(by_rank, axis=0).mean() / -(-n_searches // n_ranks)
    assert pilot._busiest_restarts(n_searches, n_ranks) == pytest.approx(ratio, abs=0.005)
