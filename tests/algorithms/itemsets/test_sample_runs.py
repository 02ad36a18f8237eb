"""A pilot that runs out of time. Its clock here counts the itemsets that it has found, so no test is timed."""

import pytest

import bspmine
from bspmine.algorithms.dry_runs import DryRunner
from bspmine.algorithms.itemsets import sample_runs
from bspmine.data.baskets.quest import Quest, QuestText
from bspmine.runtime.time_limit import OutOfTimeError

JOB = {"min_count": 6, "ranks": [1, 4], "machine": "workstation"}


@pytest.fixture(scope="module")
def path(tmp_path_factory):
    path = tmp_path_factory.mktemp("explosive") / "baskets.dat"
    path.write_bytes(QuestText(Quest(basket_size=10, items=100, patterns=60)).rows(0, 3000))
    return path


@pytest.fixture(scope="module")
def exact(path):
    return bspmine.predict("apriori", path, **JOB)


def give_time_for(monkeypatch, n_itemsets):
    """Let finding so many itemsets take all of the pilot's time."""
    clock = [0.0]
    limits = []
    dry_run = DryRunner.run

    class Limit:
        def __init__(self, world, seconds):
            limits.append(clock[0] + seconds)

        def __enter__(self):
            pass

        def __exit__(self, *error):
            if clock[0] > limits.pop():
                raise OutOfTimeError

    def timed_run(runner, *arguments):
        finished = dry_run(runner, *arguments)
        clock[0] += sample_runs.SECONDS * finished.counts["N"] / n_itemsets
        return finished

    monkeypatch.setattr(sample_runs, "cpu_time_limit", Limit)
    monkeypatch.setattr(sample_runs, "process_time", lambda: clock[0])
    monkeypatch.setattr(DryRunner, "run", timed_run)


def strategies_of(plan):
    return {estimate.strategy for estimate in plan.predictions}


def test_rivals_for_which_no_time_is_left_are_named(path, exact, monkeypatch):
    give_time_for(monkeypatch, 2.5 * exact.counts["N"])
    plan = bspmine.predict("apriori", path, **JOB)
    assert len(strategies_of(exact)) == 4
    assert strategies_of(plan) == {"prefix-search", "count-distribution"}
    assert "out of memory or time for data-distribution, candidate-distribution" in " ".join(plan.warnings)


@pytest.mark.parametrize("strategy", ["auto", "count-distribution", "data-distribution", "candidate-distribution"])
def test_a_support_that_is_out_of_reach_is_extrapolated(path, exact, monkeypatch, strategy):
    give_time_for(monkeypatch, exact.counts["N"])
    plan = bspmine.predict("apriori", path, strategy=strategy, **JOB)
    assert strategies_of(plan) == {"prefix-search" if strategy == "auto" else strategy}
    assert "give --pilot-seconds for a closer estimate" in plan.warnings[0]
    for estimate in plan.predictions:
        truth = exact.find(estimate.configuration)
        assert truth.counts["N"] / 2 < estimate.counts["N"] < 2 * truth.counts["N"]
        assert truth.seconds.algorithm / 2 < estimate.seconds.algorithm < 2 * truth.seconds.algorithm
        assert estimate.interval[1] / estimate.interval[0] > truth.interval[1] / truth.interval[0]


def test_pilot_seconds_reach_a_lower_support(path, exact, monkeypatch):
    give_time_for(monkeypatch, exact.counts["N"])
    plan = bspmine.predict("apriori", path, pilot_seconds=100 * sample_runs.SECONDS, **JOB)
    assert [estimate.counts for estimate in plan.predictions] == [estimate.counts for estimate in exact.predictions]
