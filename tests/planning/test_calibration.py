import pytest

import bspmine
from bspmine.device.kernel import KERNELS
from bspmine.planning.calibration import kernels, nominal, profiles
from costmodel import Profile
from tests.support import STORED

COLLECTIVES = {
    "barrier",
    "allreduce",
    "prefix_sum",
    "broadcast",
    "allgather",
    "gather",
    "scatter",
    "alltoall",
    "shift",
    "sync",
}


def test_calibration_on_threads_covers_every_kernel_and_collective(monkeypatch):
    monkeypatch.setattr(kernels, "MOST_ROUNDS", 1)
    profile = profiles.measure(3, "threads")
    assert (profile.ranks, profile.transport, [load.ranks for load in profile.loads]) == (3, "threads", [1, 3])
    assert {(rate.collective, rate.ranks) for rate in profile.exchanges} == {
        (c, p) for c in COLLECTIVES for p in (1, 2, 3)
    }
    for name, kernel in KERNELS.items():
        if kernel.workload:
            units = dict.fromkeys(kernel.units, 1e6)
            assert all(profile.kernel_seconds(name, units, p) > 0 for p in (1, 3)), name
            assert Profile.load(nominal.PATH).kernel_seconds(name, units, 1) > 0, name


def test_predict_calibrates_once_and_keeps_the_profile(tmp_path, monkeypatch):
    calls = []
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    monkeypatch.setattr(profiles, "measure", lambda ranks: calls.append(ranks) or Profile.load(STORED / "machine.json"))
    with pytest.raises(bspmine.InputError):
        bspmine.predict("apriori", tmp_path / "absent.dat", min_count=2)
    assert calls == []
    first, second = (bspmine.predict("apriori", STORED / "baskets.dat", min_count=2) for _ in range(2))
    assert (len(calls), first.machine, first.predictions) == (1, second.machine, second.predictions)
    assert [estimate.ranks for estimate in first.predictions] == [1, 2] * 4
