"""Which profile "auto" prices its candidates with."""

import json
import os
from dataclasses import replace

import numpy as np
import pytest

import bspmine
from bspmine.algorithms import FAMILIES
from bspmine.execution.jobs import Job
from bspmine.execution.weighing import fastest
from bspmine.machines import nominal
from bspmine.machines.cache import cache_path
from bspmine.prediction.simulating import rehearse
from bspmine.runtime import run
from bspmine.runtime.simulation import Simulation
from costmodel.overrides import overridden
from costmodel.profile import Profile
from tests.algorithms.neural.ways import table_of
from tests.choosing import auto_choice

KMEANS = FAMILIES["kmeans"]
POINTS = np.random.default_rng(0).normal(size=(3000, 100))
"""With 100 clusters, `rows` does less work on these, and `centroids` sends fewer bytes."""
SLOW_EXCHANGES = {"g": "100ns/B"}


@pytest.fixture(autouse=True)
def empty_cache(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    cache_path().parent.mkdir()


def measured(**figures):
    return overridden(Profile.load(nominal.PATH), figures)


def kmeans_choice(n_ranks=2):
    def program(world):
        choice = auto_choice(world, KMEANS, bspmine.read_table(POINTS), KMEANS.settings.parse(clusters=100))
        assert world.allgather_objects(choice, label="choices") == [choice] * n_ranks
        return choice

    return run(program, n_ranks=n_ranks).result


def test_without_a_cached_profile_a_nominal_one_decides_and_nothing_is_calibrated():
    strategy, reason = kmeans_choice()
    assert strategy == "rows"
    assert " an iteration by the nominal machine workstation, against " in reason
    assert not cache_path().exists()


def test_the_cached_profile_decides_and_so_does_the_one_that_replaces_it():
    measured().save(cache_path())
    assert kmeans_choice()[0] == "rows"
    measured(**SLOW_EXCHANGES).save(cache_path())
    os.utime(cache_path(), (0, 0))  # The file system's clock may not have moved.
    strategy, reason = kmeans_choice()
    assert strategy == "centroids"
    assert "by this machine's profile, against" in reason


def test_only_the_first_rank_looks_for_a_profile_and_only_if_there_is_something_to_weigh(monkeypatch):
    looks = []
    monkeypatch.setattr("bspmine.execution.weighing.cache_path", lambda: looks.append(1) or cache_path())
    assert kmeans_choice(1) == ("rows", "one rank has nothing to share")
    assert not looks
    kmeans_choice(3)
    assert len(looks) == 1


def changed(**fields):
    return json.dumps(measured().as_stored() | fields)


UNUSABLE = {
    "empty": lambda: "",
    "cut short": lambda: changed()[:5000],
    "another kind": lambda: changed(format="bspmine-trace/1"),
    "a later release": lambda: changed(format="bspmine-profile/99"),
    "wrong types": lambda: changed(kernels=[3]),
    "no loads": lambda: changed(loads=[]),
    "one rank": lambda: changed(exchanges=[rate for rate in measured().as_stored()["exchanges"] if rate["ranks"] == 1]),
    "no g": lambda: changed(exchanges=[{"collective": "allreduce", "ranks": 2, "latency": 0}]),
}


@pytest.mark.parametrize("fault", UNUSABLE)
def test_an_unusable_profile_gives_way_to_a_nominal_one(fault):
    expected = kmeans_choice()
    cache_path().write_text(UNUSABLE[fault]())
    assert kmeans_choice() == expected


def test_an_old_profile_borrows_the_rates_that_it_lacks():
    profile = measured(**SLOW_EXCHANGES)
    replace(profile, kernels=[rate for rate in profile.kernels if rate.kernel != "search_rows"]).save(cache_path())
    strategy, reason = kmeans_choice()
    assert strategy == "centroids"
    assert "by this machine's profile" in reason


@pytest.mark.parametrize(
    ("cached", "expected", "source"),
    [
        (None, "rows", "the nominal machine infiniband,"),
        ({}, "rows", "this machine's profile with a nominal network,"),
        ({"network.latency": "25us", "network.bandwidth": "100Mbit/s"}, "centroids", "this machine's profile,"),
    ],
)
def test_ranks_on_several_nodes_are_priced_with_a_network(monkeypatch, cached, expected, source):
    def program(world):
        world.transport = "mpi"
        candidates = KMEANS.choose(world, bspmine.read_table(POINTS), KMEANS.settings.parse(clusters=100))
        return fastest(world, "kmeans", candidates)

    if cached is not None:
        measured(**cached).save(cache_path())
    monkeypatch.setattr("bspmine.runtime.launcher.ranks_on_node", lambda: 1)
    strategy, reason = run(program, n_ranks=2).result
    assert strategy == expected
    assert source in reason


def test_a_simulation_goes_by_the_simulated_machine_and_the_result_is_the_same(tmp_path):
    measured(**SLOW_EXCHANGES).save(cache_path())
    np.save(tmp_path / "points.npy", POINTS)
    job = Job.of(KMEANS, tmp_path / "points.npy", clusters=100, iterations=2, init="random")
    quick, slow = (rehearse(job, 2, Simulation(measured(**figures))).record for figures in ({}, SLOW_EXCHANGES))
    assert (quick.strategy, slow.strategy) == ("rows", "centroids")
    assert "by the simulated machine's profile" in quick.provenance["chosen"]
    assert quick.result == slow.result


@pytest.mark.parametrize("algorithm", ["mlp", "rbf"])
def test_a_network_s_strategy_does_not_depend_on_the_cached_profile(algorithm):
    family = FAMILIES[algorithm]
    job = (family, table_of(1000), family.settings.parse(batch_size=16))
    strategy, reason = run(auto_choice, *job, n_ranks=2).result
    assert "a batch by the nominal machine infiniband" in reason
    measured(g="1ms/B", latency=0).save(cache_path())
    assert run(auto_choice, *job, n_ranks=2).result == (strategy, reason)
