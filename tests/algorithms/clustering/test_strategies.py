"""Every strategy gives the same bits, and the traffic that its formula says."""

import numpy as np
import pytest

import bspmine
from bspmine.algorithms.clustering import KMEANS
from bspmine.algorithms.clustering.settings import KMeansSettings
from bspmine.runtime import Checkpoints
from bspmine.runtime.memory_budget import MemoryBudget
from tests.algorithms.clustering.ways import CRAMPED, as_bytes, blobs, cluster, with_strays
from tests.formula_check import assert_stated_gives_trace
from tests.preprocessing.test_dense import share_of

VALUES = blobs(2500)
NAMES = [strategy.name for strategy in KMEANS.strategies]
OPTIONS = {
    "searches": {"restarts": 3, "holdout": "10%", "scale": True, "iterations": 9},
    "random": {"restarts": 1, "init": "random", "dtype": "float32", "iterations": 9},
    "empty clusters": {"init": with_strays(VALUES), "iterations": 9},
}


@pytest.mark.slow
@pytest.mark.parametrize("problem", OPTIONS)
def test_the_same_bits_at_any_rank_count_strategy_and_budget(problem):
    expected = as_bytes(cluster(VALUES, **OPTIONS[problem]))
    for strategy in NAMES:
        for ranks, budget in ((2, None), (7, None), (1, CRAMPED), (3, CRAMPED)):
            budget = MemoryBudget(160_000, limit=2**30) if budget and strategy == "centroids" else budget
            outcome = cluster(VALUES, strategy, ranks, budget, **OPTIONS[problem])
            assert as_bytes(outcome) == expected, (strategy, ranks, budget)
            assert ranks > 1 or problem == "random" or outcome.trace.work("await_block", "bytes")[0] > VALUES.nbytes


@pytest.mark.parametrize("strategy", NAMES)
def test_so_with_more_ranks_than_rows_and_with_weights(strategy):
    assert as_bytes(cluster(VALUES[:4], strategy, 6, clusters=2, restarts=2)) == as_bytes(
        cluster(VALUES[:4], clusters=2, restarts=2)
    )
    one, many = (
        bspmine.KMeans(5, n_init=2, max_iter=9, **where).fit(VALUES, sample_weight=np.arange(2500) % 4 / 3)
        for where in ({}, {"n_ranks": 3, "strategy": strategy})
    )
    assert (one.inertia_, one.labels_.tolist()) == (many.inertia_, many.labels_.tolist())


def test_more_searches_keep_the_best():
    inertias = [cluster(VALUES, clusters=12, init="random", restarts=n, iterations=3).result.inertia for n in (1, 3, 8)]
    assert inertias == sorted(inertias, reverse=True)
    assert (
        inertias[0]
        > inertias[2]
        == cluster(VALUES, "restarts", 3, clusters=12, init="random", iterations=3).result.inertia
    )


def test_an_iteration_is_one_exchange():
    for strategy in ("rows", "centroids"):
        few, many = (cluster(VALUES, strategy, 3, iterations=n, tolerance=0).trace.supersteps for n in (2, 7))
        assert many - few == 5


@pytest.mark.parametrize("strategy", KMEANS.strategies, ids=NAMES)
@pytest.mark.parametrize(
    ("problem", "ranks", "budget"),
    [("searches", 1, None), ("searches", 2, None), ("random", 7, None), ("empty clusters", 3, None),
     ("searches", 3, MemoryBudget(160_000, limit=2**30))],
)  # fmt: skip
def test_the_formula_gives_the_trace(strategy, problem, ranks, budget):
    settings = KMeansSettings.parse(clusters=6, **OPTIONS[problem])
    assert_stated_gives_trace(KMEANS, strategy, lambda world: share_of(world, VALUES), settings, ranks, budget=budget)


@pytest.mark.parametrize(("strategy", "steps"), [("rows", 4), ("centroids", 13), ("restarts", 1)])
def test_a_run_resumes_at_another_rank_count(tmp_path, monkeypatch, strategy, steps):
    checkpoints, taken = Checkpoints(tmp_path / "state.npz", "blobs", every_seconds=0), []

    def failing(progress):
        taken.append(progress)
        if len(taken) > steps:
            raise OSError("the node is gone")

    monkeypatch.setattr("bspmine.runtime.driver._log.isEnabledFor", lambda level: True)
    monkeypatch.setattr("bspmine.runtime.driver._log.info", failing)
    with pytest.raises(OSError, match="gone"):
        cluster(VALUES, strategy, 2, checkpoints=checkpoints, **OPTIONS["searches"])
    monkeypatch.undo()
    resumed, whole = (cluster(VALUES, strategy, 3, checkpoints=c, **OPTIONS["searches"]) for c in (checkpoints, None))
    assert as_bytes(resumed) == as_bytes(whole)
    assert sum(resumed.trace.work("search_rows", "rows")) < sum(whole.trace.work("search_rows", "rows"))


def test_what_does_not_fit_is_refused():
    with pytest.raises(bspmine.InputError, match="use `rows`"):
        cluster(VALUES, "centroids", budget=CRAMPED)
    with pytest.raises(bspmine.InputError, match="give fewer --clusters"):
        cluster(VALUES, budget=CRAMPED, clusters=500)
