import pytest

import bspmine
from bspmine.algorithms import FAMILIES
from bspmine.backend.kernel import KERNELS
from bspmine.machines import nominal
from bspmine.prediction.calibration import kernels, machine, profiles
from bspmine.prediction.calibration.exchanges import measure_exchanges
from bspmine.runtime import run
from costmodel import Profile
from tests.support import STORED

COLLECTIVES = {
    "barrier",
    "allreduce",
    "reduce_scatter",
    "prefix_sum",
    "broadcast",
    "allgather",
    "gather",
    "scatter",
    "alltoall",
    "shift",
    "sync",
}


def disturbed(watch, stage):
    watch.other_load = 2.0
    return stage()


@pytest.mark.slow
def test_calibration_covers_every_kernel_and_so_do_the_nominal_rates(monkeypatch, tmp_path):
    monkeypatch.setattr(kernels, "MOST_ROUNDS", 1)
    monkeypatch.setattr(machine.LoadWatch, "undisturbed", disturbed)
    profile = bspmine.calibrate(1, files=tmp_path, out=tmp_path / "machine.json")
    for name, kernel in KERNELS.items():
        if kernel.workload:
            units = dict.fromkeys(kernel.units, 1e6)
            assert profile.kernel_seconds(name, units, 1) > 0, name
            assert Profile.load(nominal.PATH).kernel_seconds(name, units, 1) > 0, name
    assert FAMILIES.keys() == profile.overheads.keys() == nominal.overheads().keys() < profile.libraries.keys()
    assert min(profile.libraries["arrow_csv"]) > 0
    assert profile.file_bandwidth > 0
    assert profile.memory_bandwidth > 0
    assert profile.other_load == 2
    assert profile.load_figure("spread", 1) >= machine.BUSY_SPREAD


@pytest.mark.slow
def test_every_collective_is_timed_in_groups_of_each_size():
    rates = run(measure_exchanges, n_ranks=3).result
    assert {(rate.collective, rate.ranks) for rate in rates} == {(c, p) for c in COLLECTIVES for p in (1, 2, 3)}
    assert all(rate.latency > 0 for rate in rates)


def test_predict_calibrates_once_and_keeps_the_profile(tmp_path, monkeypatch):
    calls = []
    monkeypatch.setattr(profiles, "is_login_node", bool)
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    monkeypatch.setattr(profiles, "measure", lambda ranks: calls.append(ranks) or Profile.load(STORED / "machine.json"))
    with pytest.raises(bspmine.InputError):
        bspmine.predict("apriori", tmp_path / "absent.dat", min_count=2)
    assert calls == []
    first, second = (bspmine.predict("apriori", STORED / "baskets.dat", min_count=2) for _ in range(2))
    assert (len(calls), first.machine, first.predictions) == (1, second.machine, second.predictions)
    assert [estimate.ranks for estimate in first.predictions] == [1, 2] * 4


def test_a_profile_that_lacks_the_csv_parser_borrows_its_nominal_cost():
    current = Profile.load(nominal.PATH)
    older = Profile.load(nominal.PATH)
    del older.libraries["arrow_csv"]
    older.kernels = [rate.scaled(0.5) if rate.kernel == "parse_plain" else rate for rate in older.kernels]
    found = profiles.find(older)
    units = {"bytes": 1e8, "cells": 1e7}
    assert found.libraries == current.libraries
    assert found.kernel_seconds("parse_plain", units, 2) == current.kernel_seconds("parse_plain", units, 2)
