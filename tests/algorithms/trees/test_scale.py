"""What a rank of the strategy `rows` holds and sends on many ranks, in simulations and in predictions."""

import numpy as np
import pytest

import bspmine
from bspmine.algorithms import FAMILIES
from bspmine.execution.jobs import Job
from bspmine.prediction.simulating import rehearse
from bspmine.runtime.simulation import Simulation
from costmodel.expressions import evaluate
from tests.algorithms.trees.ways import grow, mixed

pytestmark = pytest.mark.slow

SIMULATED = {"transport": "simulated"}


@pytest.mark.parametrize(("target", "options"), [("two", {}), ("amount", {"trees": 2})])
def test_what_a_rank_sends_and_sorts_does_not_grow_with_the_ranks(target, options):
    rows_a_rank = 2000
    few, many = (
        grow(mixed(target, ranks * rows_a_rank), "rows", ranks, where=SIMULATED, max_depth=3, **options).trace
        for ranks in (8, 64)
    )
    assert many.h_bytes < 1.5 * few.h_bytes
    assert max(many.work("sort_words", "entries")) < 1.1 * 6 * rows_a_rank
    assert max(totals.h_bytes for totals in many.by_label()["samples"]) < 16 * 3 * 6 * 256


@pytest.mark.parametrize("name", ["tree", "forest"])
@pytest.mark.parametrize("task", ["classify", "regress"])
def test_a_simulation_confirms_the_memory_formula(name, task, tmp_path):
    n_ranks = 12
    values = np.random.default_rng(0).random((n_ranks * 40_000, 9))
    values[:, -1] += values[:, :4].sum(axis=1)
    if task == "classify":
        values[:, -1] = values[:, -1] > 2.5
    np.save(tmp_path / "table.npy", values)
    options = {"target": "last", "task": task, "max_depth": 8, "strategy": "rows"}
    if name == "forest":
        options["trees"] = 2
    job = Job.of(FAMILIES[name], str(tmp_path / "table.npy"), **options)

    rehearse(job, 1, Simulation())  # This loads the code, which would count for the rank that does so.
    run = rehearse(job, n_ranks, Simulation(counts_memory=True))
    simulated = max(rank.peak_memory_bytes for rank in run.trace.ranks)
    cost = job.strategies[0].load().cost(job.settings, None)
    by_formula = float(evaluate(cost.memory + cost.unfilled, {**run.record.counts, "p": n_ranks, "s": 1 / n_ranks}))
    assert 0.9 < by_formula / simulated < 1.2


@pytest.mark.parametrize("name", ["tree", "forest"])
@pytest.mark.parametrize("task", ["classify", "regress"])
def test_a_billion_rows_of_100_columns_are_predicted_to_fit_on_4096_ranks(name, task, monkeypatch):
    monkeypatch.setattr("bspmine.data.tables.synthetic.CELLS", 200_000)
    plan = bspmine.predict(name, rows=1e9, columns=100, max_depth=12, task=task, ranks=[4096], machine="infiniband")
    assert plan.recommended.strategy == "rows"
    table_and_lists = 2 * 8 * 100 * 1e9 / 4096
    assert table_and_lists < plan.best.peak_memory_bytes < 1.5 * 2**30
    assert plan.best.seconds.write < plan.best.seconds.algorithm  # The ranks share the out-of-bag score.
