"""A pilot on the calibrated host corrects the rates of a job's main kernels, as far as their misfit allows."""

import itertools
import math
import socket
from dataclasses import replace

import numpy as np
import pytest

import bspmine
from bspmine.machines import nominal
from bspmine.prediction import piloting
from bspmine.prediction.pilot_rates import rate_factors
from bspmine.runtime import resources, usage
from costmodel.overrides import overridden
from costmodel.trace import ALGORITHM, KernelTotals, LabelTotals, RankTrace, Trace
from tests.costmodel.machines import BYTE, FLOP, textbook
from tests.support import command, succeeds

JOB = {"clusters": 8, "iterations": 5, "strategy": "rows", "ranks": 1}


def trace_of(phase=ALGORITHM, flops_ratio=2.0):
    """Return a trace whose flops are priced at 100 s, and whose bytes are priced at 1 s but took 9 s."""
    kernels = {
        "flops": KernelTotals(1, 100 * flops_ratio, {"flops": 100 / FLOP}),
        "bytes": KernelTotals(1, 9.0, {"bytes": 1 / BYTE}),
        "unknown": KernelTotals(1, 500.0, {"things": 1}),
    }
    return Trace(0, 0, [RankTrace(0, "host", "cpu", 1, [LabelTotals(phase, "all", None, kernels=kernels)], 1, [])])


@pytest.mark.parametrize(("misfit", "factor"), [(0.1, 2), (0.1 / math.sqrt(2), math.sqrt(2)), (0.01, 2**0.01)])
def test_a_main_kernel_is_corrected_by_the_part_of_the_spread_that_is_no_noise(misfit, factor):
    factors = rate_factors(replace(textbook(), misfit=misfit), [trace_of()])
    assert factors == {"flops": pytest.approx(factor, rel=1e-3)}


@pytest.mark.parametrize(("ratio", "factor"), [(1000, 2.5), (0, 0.4)])
def test_a_stall_moves_the_rates_only_so_far(ratio, factor):
    factors = rate_factors(replace(textbook(), misfit=0.1), [trace_of(flops_ratio=ratio)])
    assert factors["flops"] == pytest.approx(factor, rel=1e-3)


def test_work_outside_the_algorithm_corrects_nothing():
    assert rate_factors(replace(textbook(), misfit=0.1), [trace_of(phase="read")]) == {}


@pytest.mark.parametrize(
    ("figures", "is_corrected"), [({"speed": 2}, False), ({"flops.flops": "1ns"}, False), ({"latency": "1us"}, True)]
)
def test_rates_that_the_user_has_set_stay(figures, is_corrected):
    profile = overridden(replace(textbook(), misfit=0.1), figures)
    assert bool(rate_factors(profile, [trace_of()])) == is_corrected


@pytest.fixture
def path(tmp_path):
    np.save(tmp_path / "points.npy", np.random.default_rng(0).normal(size=(20_000, 6)))
    return tmp_path / "points.npy"


@pytest.fixture
def this_host(monkeypatch):
    """Return a profile of this host, on which every reading of a rank's clock seems to take a second."""
    monkeypatch.setattr(usage, "perf_counter", itertools.count(0.0).__next__)
    monkeypatch.setattr(piloting, "_LEAST_CPU_PART", 0)
    profile = nominal.machine("workstation")
    identity = {"host": socket.gethostname(), "processor": resources.processor()}
    return replace(profile, **identity, nominal=False, misfit=profile.load_figure("spread", 1))


def test_a_prediction_has_the_corrected_rates_and_so_has_its_comparison(path, this_host, tmp_path):
    elsewhere = bspmine.predict("kmeans", path, machine=replace(this_host, host="another"), **JOB)
    bspmine.predict("kmeans", path, machine=this_host, out=tmp_path / "plan", **JOB)
    plan = bspmine.load(tmp_path / "plan")
    assert elsewhere.rate_factors == {}
    assert plan.rate_factors["search_rows"] > 1
    assert plan.best.seconds.algorithm > elsewhere.best.seconds.algorithm
    assert plan.formulas == elsewhere.formulas
    assert plan.machine.kernels == this_host.kernels

    succeeds(command("run", *plan.command, "--out", tmp_path / "run"))
    (case,) = bspmine.compare(plan, tmp_path / "run").cases
    assert sum(times.seconds for times in case.predicted.values()) == pytest.approx(plan.best.seconds.algorithm)


def test_a_pilot_that_shared_its_core_corrects_nothing(path, this_host, monkeypatch):
    monkeypatch.setattr(piloting.time, "process_time", lambda: 0.0)
    assert bspmine.predict("kmeans", path, machine=this_host, **JOB).rate_factors == {}
