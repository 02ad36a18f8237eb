"""What is predicted for trees from a sample and its dry runs, against the whole job on more ranks."""

import functools

import numpy as np
import pandas as pd
import pytest

import bspmine
from bspmine.algorithms import FAMILIES
from bspmine.algorithms.trees import TREE, pilot
from bspmine.algorithms.trees.growth_laws import GrowthLaws
from bspmine.algorithms.trees.trials import TreeTrials
from bspmine.data.tables.sample import thinned
from bspmine.execution.jobs import Job
from bspmine.prediction.calibration import profiles
from bspmine.prediction.simulating import rehearse
from bspmine.runtime.memory_budget import MemoryBudget
from bspmine.runtime.simulation import Simulation
from costmodel.expressions import evaluate
from costmodel.measuring import total
from costmodel.pricing import priced_times
from costmodel.program_json import from_json
from costmodel.timing import planned_classes, predicted_times
from tests.algorithms.trees.ways import grow, job, mixed

MACHINE = "infiniband"


def noisy_values(n_rows, n_attributes, task="classify"):
    """Return uniform attributes, and last a target that depends on four of them and on noise."""
    values = np.random.default_rng(0).random((n_rows, n_attributes + 1))
    values[:, -1] += values[:, :4].sum(axis=1)
    if task == "classify":
        values[:, -1] = values[:, -1] > 2.5
    return values


def saved(values, folder):
    np.save(folder / "table.npy", values)
    return str(folder / "table.npy")


def times_by_label(plan, estimate):
    profile = estimate.place(plan.rates)
    program = from_json(plan.formulas[estimate.strategy])
    return predicted_times(program, estimate.counts, profile, planned_classes(profile, estimate.ranks))


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "strategy", "shape", "n_ranks", "options"),
    [
        ("tree", "rows", (240_000, 6), 24, {"max_depth": 7}),
        ("tree", "rows", (60_000, 40), 8, {"max_depth": 4, "task": "regress"}),
        ("tree", "subtree", (240_000, 6), 24, {"max_depth": 7}),
        ("tree", "restarts", (120_000, 6), 6, {"max_depth": 5, "restarts": 9}),
        ("forest", "attributes", (60_000, 40), 16, {"max_depth": 4, "trees": 4}),
        ("forest", "trees", (120_000, 6), 6, {"min_samples_leaf": 400, "trees": 9}),
    ],
    ids=str,
)
def test_the_predicted_work_is_that_of_the_whole_job(name, strategy, shape, n_ranks, options, tmp_path, monkeypatch):
    monkeypatch.setattr(pilot, "sample_size", lambda rows: rows // 10)
    path = saved(noisy_values(*shape, options.get("task", "classify")), tmp_path)
    options = {"target": "last", "strategy": strategy, "threads": 1, **options}
    plan = bspmine.predict(name, path, ranks=[n_ranks], machine=MACHINE, **options)
    trace = rehearse(Job.of(FAMILIES[name], path, **options), n_ranks, Simulation(profiles.find(MACHINE))).trace

    predicted = total(times_by_label(plan, plan.best))
    priced = total(priced_times(trace, plan.best.place(plan.rates)))
    assert predicted.seconds == pytest.approx(priced.seconds, rel=0.12)
    assert predicted.h_bytes == pytest.approx(priced.h_bytes, rel=0.25)
    assert predicted.supersteps == pytest.approx(priced.supersteps, rel=0.25)


@pytest.mark.slow
def test_chance_in_the_dry_runs_does_not_grow_with_a_billion_rows_and_thousands_of_ranks():
    frame = mixed("two", 6000).to_pandas()
    options = {"target": "target", "trees": 10, "max_depth": 8, "strategy": "rows", "rows": 10**9, "threads": 1}
    plan = bspmine.predict("forest", frame, ranks=[4096], machine=MACHINE, **options)
    times = times_by_label(plan, plan.best)
    local_entries = 6 * 10**9 / 4096
    assert times["slot values"].h_bytes == pytest.approx(10 * local_entries, rel=0.35)
    assert times["marks"].h_bytes == pytest.approx(10 * 7 * local_entries / 8, rel=0.35)
    assert times["subsets"].supersteps <= 1.1 * 80
    assert times["runs"].h_bytes < times["marks"].h_bytes


def test_a_wide_table_is_dry_run_on_a_few_columns_of_each_kind():
    frame = pd.DataFrame(noisy_values(200, 500)).rename(columns=str)
    frame["7"] = np.where(frame["7"] < 0.5, "low", "high")
    frame.loc[0, "9"] = np.nan
    table = bspmine.read_table(frame, target="500")
    _, _, settings = job("attributes", {"max_depth": 2, "task": "classify"})
    (on_one_rank,) = TreeTrials(TREE, table, table.rows, settings).ranges("attributes", 1)
    ((run,), *_) = on_one_rank.trials
    assert (run.counts["a"], run.counts["a_n"]) == (14, 13)
    assert sum(run.trace.work("sum_lists", "entries")) > 0  # Only a list with missing values is added up.


@functools.cache
def noisy_table():
    return bspmine.read_table(pd.DataFrame(noisy_values(100_000, 5)).rename(columns=str), target="5")


@pytest.mark.parametrize(
    "options", [{}, {"max_depth": 10}, {"min_samples_leaf": 5}, {"min_samples_leaf": 30}, {"min_samples_leaf": 500}],
    ids=str,
)  # fmt: skip
def test_a_tenth_of_the_rows_foretells_the_size_of_the_model(options):
    table = noisy_table()
    _, _, settings = job("attributes", options)
    counts = GrowthLaws(thinned(table, 10), table.rows, settings, is_restarts=False).counts_for(table.rows)
    outcome = grow(table, **options)
    assert counts["N"] == pytest.approx(outcome.result.n_nodes, rel=0.12)
    assert counts["E_m"] == pytest.approx(sum(outcome.trace.work("mark_rows", "entries")), rel=0.12)


@pytest.mark.parametrize(
    "options",
    [
        {"max_leaf_nodes": 31},
        {"max_leaf_nodes": 2000},
        {"min_impurity_decrease": 3e-5},
        {"trees": 2, "bootstrap": False},
        {"trees": 2, "max_samples": 0.2},
        {"trees": 2, "max_samples": 4000},
    ],
    ids=str,
)
def test_a_sample_foretells_the_work_under_limits_on_leaves_and_draws(options):
    table = noisy_table()
    _, _, settings = job("attributes", options)
    counts = GrowthLaws(thinned(table, 20), table.rows, settings, is_restarts=False).counts_for(table.rows)
    outcome = grow(table, **options)
    assert 0.5 < counts["N"] / outcome.result.n_nodes < 3  # A sample keeps more splits of noise than the whole.
    assert counts["E_m"] == pytest.approx(sum(outcome.trace.work("mark_rows", "entries")), rel=0.25)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "strategy", "n_rows", "n_ranks", "options"),
    [
        ("forest", "trees", 8000, 1, {"trees": 40}),
        ("forest", "trees", 8000, 2, {"trees": 40}),
        ("tree", "attributes", 300_000, 2, {"max_depth": 6}),
        ("tree", "rows", 8000, 1, {"task": "regress"}),
    ],
    ids=str,
)
def test_a_simulation_confirms_the_memory_on_few_ranks(name, strategy, n_rows, n_ranks, options, tmp_path):
    path = saved(noisy_values(n_rows, 8, options.get("task", "classify")), tmp_path)
    checked = Job.of(FAMILIES[name], path, target="last", strategy=strategy, **options)
    rehearse(checked, 1, Simulation())  # This loads the code, which would count for the rank that does so.
    run = rehearse(checked, n_ranks, Simulation(counts_memory=True))
    cost = checked.strategies[0].load().cost(checked.settings, None)
    by_formula = float(evaluate(cost.memory + cost.unfilled, {**run.record.counts, "p": n_ranks, "s": 1 / n_ranks}))
    # The peak of the deep regression tree is in its exports. A simulation leaves out what their small strings waste.
    most = 1.4 if "task" in options else 1.25
    assert 0.9 < by_formula / max(rank.peak_memory_bytes for rank in run.trace.ranks) < most


@pytest.mark.slow
def test_lists_on_the_disk_add_their_traffic_and_take_less_memory(tmp_path):
    path = saved(noisy_values(400_000, 8), tmp_path)
    options = {"target": "last", "strategy": "attributes", "max_depth": 4, "threads": 1}
    free, limited = (
        bspmine.predict("tree", path, ranks=[1], machine=MACHINE, **options, **limit)
        for limit in ({}, {"memory": "256M"})
    )
    assert limited.best.peak_memory_bytes < free.best.peak_memory_bytes
    assert times_by_label(limited, limited.best)["scratch"].w > 0
    assert "scratch" not in times_by_label(free, free.best)

    budget = MemoryBudget(limited.best.counts["M"], limit=256 * 2**20)
    trace = grow(bspmine.read_table(path, target="last"), budget=budget, max_depth=4).trace
    for symbol, kernel in (("F_r", "read_scratch"), ("F_w", "write_scratch")):
        assert limited.best.counts[symbol] == pytest.approx(sum(trace.work(kernel, "bytes")), rel=0.3)
