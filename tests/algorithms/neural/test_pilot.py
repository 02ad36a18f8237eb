"""The pilot's counts, epochs and batch sizes, against real runs."""

import numpy as np
import pytest

import bspmine
from bspmine.algorithms.neural import pilot
from bspmine.algorithms.neural.convergence import BatchSizeLaw
from bspmine.algorithms.neural.mlp import MLP
from bspmine.execution.jobs import Job
from bspmine.runtime import run
from bspmine.runtime.memory_budget import MemoryBudget

BUDGET = MemoryBudget(2**32)


@pytest.fixture(scope="module")
def path(tmp_path_factory):
    values = np.random.default_rng(0).normal(size=(2048, 4))
    path = tmp_path_factory.mktemp("pilot") / "rings.csv"
    np.savetxt(path, np.column_stack([values, (values**2).sum(axis=1) > 3.4]), "%.4g", ",")
    return path


def job_of(path, strategy="auto", **options):
    return Job.of(MLP, str(path), **{"target": "last", "hidden": "16", **options}, strategy=strategy, device="cpu")


def piloted(job):
    return run(lambda world: MLP.pilot(world, job.open(), job.settings, job.strategies, world.budget)).result


def ran(job, ranks=1):
    def program(world):
        with world.phase("read"):
            table = MLP.data.read(world, job.open())
        return job.strategies[0].load().program(world, table, job.settings)

    return run(program, n_ranks=ranks)


@pytest.mark.parametrize("strategy", [each.name for each in MLP.strategies])
def test_with_the_epochs_fixed_the_traffic_is_known_beforehand(path, strategy):
    options = {"target": "last", "hidden": "16", "epochs": 6, "batch_size": 100, "validation": 0.25}
    job = job_of(path, strategy, **options)
    plan = bspmine.predict("mlp", path, ranks=[3], machine="workstation", strategy=strategy, **options)
    trace = ran(job, 3).trace
    traffic = plan.best.supersteps, plan.best.h_bytes
    assert (piloted(job).uncertainty, *traffic) == (0, trace.supersteps, pytest.approx(trace.h_bytes, rel=0.05))


def test_each_batch_size_reaches_the_loss_in_about_the_epochs_that_are_advised(path):
    job = job_of(path, "exemplar", epochs=40, batch_size=256)
    estimates = piloted(job)
    goal = ran(job).result.losses["loss"]
    variants = estimates.estimate_counts("exemplar", 4, BUDGET).variants
    assert "--batch-size 256 --epochs 40" in variants
    assert {counts["B"] for counts in variants.values()} >= {16, 32, 64, 128, 256}
    for counts in variants.values():
        taken = len(ran(job_of(path, "exemplar", epochs=999, batch_size=counts["B"], target_loss=goal)).result.history)
        assert counts["E"] == pytest.approx(taken, rel=0.25, abs=1)
    assert "times as many epochs as batches of 16 " in estimates.about_variants


@pytest.mark.parametrize("stopping", [{"target_loss": 0.3}, {"early_stopping": True, "patience": 2, "tolerance": 0.02}])
@pytest.mark.parametrize("most_rows", [2048, 1024])
def test_free_epochs_are_estimated_and_called_uncertain(path, monkeypatch, stopping, most_rows):
    monkeypatch.setattr(pilot, "MAX_SAMPLE_ROWS", most_rows)
    job = job_of(path, "column", epochs=500, batch_size=32, **stopping)
    estimates = piloted(job)
    ratio = estimates.estimate_counts("column", 2, BUDGET).counts["E"] / len(ran(job).result.history)
    assert (ratio, estimates.uncertainty) == ((1, 0.1) if most_rows == 2048 else (pytest.approx(1, abs=0.4), 0.6))


def test_no_batch_is_advised_below_the_one_that_did_best():
    law = BatchSizeLaw.fit({16: 9000, 64: 5000, 256: 4000, 1024: 4400})
    assert (law.sizes, law.critical_size) == ([256, 512, 1024], 1024)
    assert BatchSizeLaw.fit({256: 4000}) is None


def test_the_remark_gives_the_savings_of_the_fitted_line():
    remark = BatchSizeLaw(min_rows=1280, min_steps=5, smallest_size=64, largest_size=1024).remark
    assert "batches of 1,024 rows take 4.0 times as many epochs as batches of 64" in remark  # 6,400 rows against 1,600
    assert "near 256 rows: from there down to 64 it is 38%" in remark  # 2,560 rows against 1,600


def test_an_option_rules_out_the_strategies_that_have_no_use_for_it(path):
    job = {"target": "last", "hidden": "16", "reproducible": True, "epochs": 1}
    plan = bspmine.predict("mlp", path, ranks=[2], machine="workstation", **job)
    problems = {estimate.strategy: estimate.problem for estimate in plan.predictions}
    assert problems["exemplar"] is None
    assert "--reproducible has no meaning for layer" in problems["layer"]
    with pytest.raises(bspmine.InputError, match="--restarts has no meaning for exemplar"):
        piloted(job_of(path, restarts=3))


def test_more_ranks_are_advised_a_larger_batch(path):
    job = {"target": "last", "hidden": "64,64", "epochs": 12, "strategy": "exemplar"}
    plan = bspmine.predict("mlp", path, ranks=[1, 64], machine="infiniband", **job)
    alone, many = (
        int(each.variant.flags.split()[1]) if each.variant else each.counts["B"] for each in plan.predictions
    )
    assert (alone < many, plan.printed["exemplar"][0]) == (True, "C_EP")


def test_the_advice_never_repeats_the_job_s_own_flags(path):
    job = {"target": "last", "hidden": "64,64", "strategy": "exemplar", "ranks": [64], "machine": "infiniband"}
    assert bspmine.predict("mlp", path, batch_size=2048, epochs=1, **job).best.variant is None


def test_no_batch_size_is_advised_from_made_up_rows():
    job = {"hidden": "8", "epochs": 6, "batch_size": 16, "ranks": [64], "machine": "infiniband"}
    plan = bspmine.predict("mlp", rows=10**6, columns=3, strategy="exemplar", **job)
    assert (plan.best.variant, plan.remarks) == (None, [])
