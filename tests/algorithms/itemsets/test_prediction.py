"""The work that is inferred from dry runs, against the priced traces of whole jobs on simulated ranks."""

from typing import NamedTuple

import numpy as np
import pytest

import bspmine
from bspmine.algorithms.dry_runs import DryRunner
from bspmine.algorithms.itemsets import APRIORI, dry_runs, results
from bspmine.data.baskets.quest import Quest, QuestText
from bspmine.data.baskets.sample import take_rows
from bspmine.execution.jobs import Job
from bspmine.prediction.simulating import rehearse
from bspmine.runtime.memory_budget import LEAST, RESERVE
from bspmine.runtime.simulation import Simulation
from costmodel.measuring import total
from costmodel.pricing import priced_times
from costmodel.program_json import from_json
from costmodel.timing import planned_classes, predicted_times
from tests.algorithms.itemsets.ways import each_strategy, listing
from tests.prediction.drawn_jobs import IDLE_BYTES, small_machine

MACHINE = small_machine(2**36, cores=64)


class Times(NamedTuple):
    """Each label's times as they were predicted, and as they are priced from the job's trace."""

    predicted: dict
    priced: dict

    @property
    def ratio(self):
        return total(self.predicted).seconds / total(self.priced).seconds


def times_of(path, strategy, ranks, **options):
    plan = bspmine.predict("apriori", path, strategy=strategy, ranks=[ranks], machine=MACHINE, **options)
    (estimate,) = plan.predictions
    profile = estimate.place(plan.rates)
    formula = from_json(plan.formulas[strategy])
    job = Job.of(APRIORI, path, strategy=strategy, **options)
    trace = rehearse(job, ranks, Simulation(MACHINE, 0.0, IDLE_BYTES)).trace
    predicted = predicted_times(formula, estimate.counts, profile, planned_classes(profile, ranks))
    return Times(predicted, priced_times(trace, profile))


def written(folder, baskets):
    path = folder / "baskets.dat"
    path.write_text("".join(" ".join(map(str, basket)) + "\n" for basket in baskets))
    return path


@pytest.fixture(scope="module")
def large(tmp_path_factory):
    path = tmp_path_factory.mktemp("large") / "baskets.dat"
    path.write_bytes(QuestText(Quest(basket_size=8, items=400, patterns=300)).rows(0, 200_000))
    return path


@pytest.fixture(scope="module")
def small(tmp_path_factory):
    path = tmp_path_factory.mktemp("small") / "baskets.dat"
    path.write_bytes(QuestText(Quest(basket_size=8, items=120, patterns=50)).rows(0, 2000))
    return path


@pytest.mark.slow
@each_strategy
def test_a_tenth_of_the_rows_gives_the_work_on_more_ranks_than_were_dry_run(large, strategy):
    ranks = 12 if strategy == "data-distribution" else 40
    assert times_of(large, strategy, ranks, min_support="0.5%", max_size=4).ratio == pytest.approx(1, abs=0.12)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("strategy", "options"),
    [
        ("count-distribution", {"min_confidence": 0.9}),
        ("data-distribution", {}),
        ("candidate-distribution", {"maximal": True}),
        ("prefix-search", {"closed": True}),
    ],
    ids=str,
)
def test_a_light_trial_with_far_fewer_itemsets_is_scaled_to_the_job(small, monkeypatch, strategy, options):
    monkeypatch.setattr(dry_runs, "_RESULT_BUDGET", dry_runs.MemoryBudget(2**18))
    assert times_of(small, strategy, 4, min_count=3, **options).ratio == pytest.approx(1, abs=0.2)


@pytest.mark.slow
def test_the_bands_of_pairs_under_a_limit_multiply_the_work(tmp_path):
    path = tmp_path / "wide.dat"
    path.write_bytes(QuestText(Quest(basket_size=10, items=20_000, patterns=8000)).rows(0, 30_000))
    options = {"min_count": 10, "max_size": 2, "memory": IDLE_BYTES + RESERVE + LEAST}
    times = times_of(path, "count-distribution", 4, **options)
    assert times.predicted["route 2"].supersteps == pytest.approx(times.priced["route 2"].supersteps, rel=0.3)
    assert times.ratio == pytest.approx(1, abs=0.15)


@pytest.mark.slow
def test_so_do_the_rounds_of_a_ring(large):
    options = {"min_support": "0.5%", "max_size": 4, "memory": IDLE_BYTES + RESERVE + LEAST}
    assert times_of(large, "data-distribution", 4, **options).ratio == pytest.approx(1, abs=0.15)


@pytest.mark.parametrize("strategy", ["count-distribution", "data-distribution"])
def test_the_exchanges_that_are_not_stated_are_inferred(small, strategy):
    with listing():
        predicted, priced = times_of(small, strategy, 2, min_count=40, max_size=3, min_confidence=0.7)
    del priced["finish"]
    assert {"weigh 2", "share 2", "gather rules"} < priced.keys()
    for label, times in priced.items():
        assert predicted[label].supersteps == times.supersteps, label
        assert predicted[label].h_bytes == pytest.approx(times.h_bytes, rel=0.05), label


def test_so_is_an_extra_exchange(small, monkeypatch):
    make_result = results._make_result

    def with_extra_exchange(world, *arguments):
        world.allreduce(np.zeros(100), label="extra")
        return make_result(world, *arguments)

    monkeypatch.setattr(results, "_make_result", with_extra_exchange)
    extra = times_of(small, "count-distribution", 2, min_count=40, max_size=2).predicted["extra"]
    assert (extra.supersteps, extra.h_bytes) == (1, 800)


def test_the_dry_runs_of_an_explosive_job_find_few_of_its_itemsets(tmp_path, monkeypatch):
    n_found = {}
    simulate = DryRunner._simulate

    def recording(runner, strategy, trial, n_ranks):
        finished = simulate(runner, strategy, trial, n_ranks)
        n_found[n_ranks] = max(n_found.get(n_ranks, 0), finished.counts["N"])
        return finished

    monkeypatch.setattr(DryRunner, "_simulate", recording)
    path = written(tmp_path, [range(21), [1, 2]])
    bspmine.predict("apriori", path, min_count=1, strategy="count-distribution", ranks=[2], machine=MACHINE)
    assert n_found[1] == 2**21 - 1
    assert 1000 < n_found[2] < 2**18


@pytest.mark.slow
@pytest.mark.parametrize("baskets", [[[1]], [[1], [2]], [[1, 2, 3]] * 2], ids=str)
@pytest.mark.parametrize("min_count", [1, 9])
def test_data_with_fewer_rows_than_the_dry_runs_have_ranks_is_predicted(tmp_path, baskets, min_count):
    plan = bspmine.predict("apriori", written(tmp_path, baskets), min_count=min_count, ranks=[1, 64], machine=MACHINE)
    assert len(plan.predictions) == 8
    assert all(0 < estimate.seconds.algorithm < 0.2 for estimate in plan.predictions)


@pytest.mark.slow
@each_strategy
@pytest.mark.parametrize("n_items", [40, 1500])
@pytest.mark.parametrize("memory", [None, IDLE_BYTES + RESERVE + LEAST])
def test_a_job_that_would_stop_early_is_predicted_to(tmp_path, strategy, n_items, memory):
    path = written(tmp_path, [range(n_items), [1, 2]])
    machine = small_machine(IDLE_BYTES + RESERVE + LEAST, cores=1, nodes=2)
    options = {"min_count": 1, "strategy": strategy, "memory": memory}
    (estimate,) = bspmine.predict("apriori", path, ranks=[2], machine=machine, **options).predictions
    assert "too many" in estimate.problem


def test_rows_are_taken_in_the_order_in_which_they_are_named():
    baskets = bspmine.read_baskets([[1, 2], [], [3], [4, 5, 6]])
    rows = list(baskets)
    assert list(take_rows(baskets, np.array([3, 1, 0, 3]))) == [rows[3], rows[1], rows[0], rows[3]]
