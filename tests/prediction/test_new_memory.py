"""The first touch of new memory, and intervals that come from measured errors."""

import math
from dataclasses import replace

import numpy as np
import pytest

import bspmine
from bspmine.prediction.calibration import kernel_fits, node_memory
from bspmine.runtime import run
from costmodel.estimates import DEVIATIONS, FirstTouch, OtherPhases, estimate_run
from costmodel.fit import fit_rates
from costmodel.measuring import StepTimes, total
from costmodel.overrides import overridden
from costmodel.pricing import priced_times
from costmodel.records import Configuration, load_run
from costmodel.refinement import refined
from tests.support import STORED, command, succeeds

ROWS = 4000
COLUMNS = 6
JOB = {"clusters": 3, "iterations": 2, "strategy": "rows", "ranks": 1, "machine": "workstation"}


def test_only_what_the_first_filling_takes_longer_counts(monkeypatch):
    timings = iter([1.0, 0.2, 0.25, 0.2, 0.3, 0.2])
    monkeypatch.setattr(node_memory, "_fill_seconds", lambda n_bytes: next(timings))
    assert run(node_memory.measure_first_touch).result == 0.75 / 2**28
    assert run(node_memory.measure_first_touch).result == 0


def test_the_bytes_beyond_the_shard_are_charged_as_work_and_blamed_on_the_rates(tmp_path):
    data = tmp_path / "points.npy"
    np.save(data, np.random.default_rng(0).normal(size=(ROWS, COLUMNS)))
    without = bspmine.predict("kmeans", data, **JOB)
    plan = bspmine.predict("kmeans", data, set={"memory.first_touch": "1ms/B"}, **JOB)
    _, idle_bytes = plan.machine.startup(1, "kmeans", [])
    seconds = 1e-3 * (plan.best.peak_memory_bytes - idle_bytes - 8 * ROWS * COLUMNS)
    assert seconds > 1e-3 * 4 * ROWS * COLUMNS, "the features are new"
    assert plan.best.seconds.algorithm - without.best.seconds.algorithm == pytest.approx(seconds)
    assert plan.best.terms.w - without.best.terms.w == pytest.approx(seconds)
    assert "new memory" in plan._repr_html_()

    succeeds(command("run", *plan.command, "--out", tmp_path / "run"))
    comparison = bspmine.compare(plan, tmp_path / "run")
    (case,) = comparison.cases
    assert case.causes["rates"] == pytest.approx(case.error, rel=1e-3)
    assert "new memory" in comparison._repr_html_()


@pytest.mark.parametrize("warm_bytes", [1000, 2**30])
def test_warm_bytes_are_not_charged(tmp_path, warm_bytes):
    data = tmp_path / "points.npy"
    np.save(data, np.random.default_rng(0).normal(size=(ROWS, COLUMNS)))
    cold = bspmine.predict("kmeans", data, set={"memory.first_touch": "1ms/B"}, **JOB)
    warm = bspmine.predict("kmeans", data, **{**JOB, "machine": replace(cold.machine, warm_bytes=warm_bytes)})
    assert warm.best.first_touch == pytest.approx(max(0, cold.best.first_touch - 1e-3 * warm_bytes))
    assert cold.best.first_touch > 1


def test_the_misfit_of_rates_is_not_that_of_the_worst_job():
    measured = np.ones(10)
    fitted = np.exp([0.1, -0.1] * 4 + [0.1, 2.0])
    assert kernel_fits._misfit(fitted, measured, np.arange(10)) == pytest.approx(0.1)


@pytest.mark.parametrize(("n_runs", "is_learnt"), [(7, False), (8, True)])
def test_enough_runs_give_the_interval_their_scatter(n_runs, is_learnt):
    record, trace = load_run(STORED / "run")
    machine = bspmine.load(STORED / "machine.json")
    machine = replace(machine, kernels=[rate.scaled(1e5) for rate in machine.kernels], overheads={})
    seconds = total(priced_times(trace, record.configuration.place(machine))).seconds
    factors = [3 * math.exp(0.05 * (-1) ** number) for number in range(n_runs)]
    runs = [(replace(record, seconds=replace(record.seconds, algorithm=factor * seconds)), trace) for factor in factors]
    expected = 0.05 * math.sqrt(8 / 7) if is_learnt else machine.load_figure("spread", 2)
    assert refined(machine, [], runs).load_figure("spread", 2) == pytest.approx(expected)


def test_the_memory_of_ordering_itemsets_is_charged_to_writing(tmp_path):
    (tmp_path / "one.dat").write_text(" ".join(map(str, range(14))) + "\n1 2\n")
    job = {"min_count": 1, "strategy": "count-distribution", "ranks": 1, "machine": "workstation"}
    without = bspmine.predict("apriori", tmp_path / "one.dat", **job).best
    best = bspmine.predict("apriori", tmp_path / "one.dat", set={"memory.first_touch": "1ms/B"}, **job).best
    assert best.seconds.write - without.seconds.write > best.first_touch > 0


def test_the_phases_of_a_measured_machine_err_apart():
    machine = bspmine.load(STORED / "machine.json")
    machine = replace(machine, loads=[replace(load, spread=0.2) for load in machine.loads])

    def log_ratio(profile):
        phases = OtherPhases(startup=3.0)
        low, high = estimate_run(Configuration("rows", 1, 0), StepTimes(w=4.0), {}, profile, phases, 0).interval
        return math.log(high / low)

    assert log_ratio(replace(machine, nominal=True)) == pytest.approx(2 * DEVIATIONS * 0.2)
    assert log_ratio(machine) == pytest.approx(2 * DEVIATIONS * 0.2 * 5 / 7)


def test_the_start_and_new_memory_have_errors_of_their_own():
    machine = bspmine.load(STORED / "machine.json")
    machine = replace(machine, loads=[replace(load, spread=0.25) for load in machine.loads], startup_spread=0.1)

    def reach(profile, seconds, **touch):
        """Return the seconds that the interval's error stands for."""
        place = Configuration("rows", 1, 0)
        phases = OtherPhases(startup=30.0)
        estimate = estimate_run(place, StepTimes(w=seconds), {}, profile, phases, 0, first_touch=FirstTouch(**touch))
        return estimate.seconds.total * math.log(estimate.interval[1] / estimate.seconds.total)

    assert reach(machine, 16.0) == pytest.approx(DEVIATIONS * 5)
    assert reach(replace(machine, startup_spread=0.0), 0.0, charged=7.0, spared=2.0) == pytest.approx(7)
    assert reach(replace(machine, startup_spread=0.0), 0.0, spared=2.0) == pytest.approx(2)
    assert reach(overridden(machine, {"spread": 0.2}), 40.0) == pytest.approx(DEVIATIONS * 10)


def test_the_first_round_is_no_part_of_the_noise_if_two_runs_remain():
    rounds = np.exp([[5.0], [0.1], [-0.1]]) / 1000
    assert kernel_fits._noise(rounds[None]) == pytest.approx(0.1 * math.sqrt(2))
    assert kernel_fits._noise(rounds[None, :2]) == pytest.approx(4.9 / math.sqrt(2))


def test_noise_does_not_make_the_fitted_rates_too_low():
    stream = np.random.default_rng(0)
    amounts = stream.uniform(1, 10, (2000, 1))
    (rate,) = fit_rates(amounts, amounts[:, 0] * stream.choice([1.0, 1.7], len(amounts)))
    assert rate == pytest.approx(1.35, rel=0.02)
