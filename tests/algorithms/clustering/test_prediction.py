"""Predictions of k-means, against simulated jobs that have more rows, clusters and ranks than any dry run."""

import numpy as np
import pandas as pd
import pytest

import bspmine
from bspmine.algorithms import dry_runs
from bspmine.algorithms.clustering import KMEANS
from bspmine.algorithms.clustering.convergence_estimate import SearchLength
from bspmine.execution.jobs import Job
from bspmine.prediction.simulating import rehearse
from bspmine.runtime.memory_budget import LEAST, RESERVE
from bspmine.runtime.simulation import Simulation
from costmodel.measuring import total
from costmodel.pricing import priced_times
from costmodel.program_json import from_json
from costmodel.timing import planned_classes, predicted_times
from costmodel.trace_checks import work_as_traced, work_by_formula
from tests.algorithms.clustering.ways import blobs, with_strays
from tests.prediction.drawn_jobs import IDLE_BYTES, DrawnJob, small_machine

VALUES = blobs(24_000, columns=20, clusters=30, spread=0.8)
FIXED = {"iterations": 8, "tolerance": 0}


@pytest.fixture(scope="module")
def path(tmp_path_factory):
    path = tmp_path_factory.mktemp("blobs") / "blobs.npy"
    np.save(path, VALUES)
    return path


def predict(path, ranks=(1,), **options):
    return bspmine.predict("kmeans", path, ranks=ranks, machine="infiniband", **options)


def predicted_and_priced(path, plan, estimate, options):
    """Return each label's times as they were predicted, and as one profile prices the simulated job's trace."""
    trace = rehearse(Job.of(KMEANS, path, **options), estimate.ranks, Simulation(plan.machine)).trace
    profile = estimate.place(plan.rates)
    program = from_json(plan.formulas[estimate.strategy])
    predicted = predicted_times(program, estimate.counts, profile, planned_classes(profile, estimate.ranks))
    return predicted, priced_times(trace, profile)


def assert_predicts_trace(path, options, ranks):
    options = {**FIXED, **options}
    plan = predict(path, ranks, **options)
    assert [estimate.ranks for estimate in plan.predictions] == ranks
    for estimate in plan.predictions:
        predicted, priced = map(total, predicted_and_priced(path, plan, estimate, options))
        assert predicted.w == pytest.approx(priced.w, rel=0.07), estimate.ranks
        assert predicted.supersteps == pytest.approx(priced.supersteps, abs=1), estimate.ranks
        assert predicted.h_bytes == pytest.approx(priced.h_bytes, rel=0.02), estimate.ranks


@pytest.mark.slow
@pytest.mark.parametrize(
    ("options", "ranks"),
    [
        ({"strategy": "rows", "clusters": 300}, [1, 11]),
        ({"strategy": "rows", "init": "random", "dtype": "float32", "holdout": 0.2, "restarts": 3}, [7]),
        ({"strategy": "rows", "clusters": 60, "init": VALUES[:60], "scale": True}, [7]),
        ({"strategy": "centroids", "clusters": 200}, [1, 5, 10]),
        ({"strategy": "restarts", "clusters": 100, "restarts": 5}, [1, 3, 7]),
    ],
    ids=["many clusters", "searches", "given centres", "centroids", "restarts"],
)
def test_the_predicted_work_is_that_of_the_trace(path, options, ranks):
    assert_predicts_trace(path, options, ranks)


@pytest.mark.slow
@pytest.mark.parametrize(("width", "strategy"), [(600, "restarts"), (4100, "rows")])
def test_so_with_more_features_than_a_dry_run_has(tmp_path, width, strategy):
    np.save(tmp_path / "t.npy", blobs(600, width, clusters=10, spread=0.1))
    assert_predicts_trace(tmp_path / "t.npy", {"strategy": strategy, "clusters": 40, "restarts": 2}, [2])


@pytest.mark.slow
def test_so_with_many_categories_a_rare_missing_one_and_given_centres(tmp_path):
    frame = pd.DataFrame(VALUES[:3000, :3], columns=["a", "b", "c"])
    frame["shop"] = [f"s{row % 500}" for row in range(3000)]
    frame.loc[1, "shop"] = None
    frame.to_csv(tmp_path / "t.csv", index=False)
    centres = np.pad(VALUES[:12, :3], [(0, 0), (0, 501)])
    assert_predicts_trace(tmp_path / "t.csv", {"strategy": "rows", "clusters": 12, "init": centres}, [5])


@pytest.mark.slow
@pytest.mark.parametrize("strategy", ["rows", "centroids"])
def test_the_exchanges_for_outliers_and_empty_clusters_are_inferred(tmp_path, strategy):
    values = np.vstack([VALUES[:2000, :3], [[1e30, 0, 0]]])
    np.save(tmp_path / "t.npy", values)
    options = {**FIXED, "strategy": strategy, "clusters": 6, "init": with_strays(values)}
    plan = predict(tmp_path / "t.npy", [8], **options)
    predicted, priced = predicted_and_priced(tmp_path / "t.npy", plan, plan.best, options)
    for label in ("distances", "farthest", "farthest rows"):
        assert predicted[label].supersteps == priced[label].supersteps > 0


@pytest.mark.slow
def test_scratch_traffic_is_predicted_under_a_memory_limit(tmp_path):
    np.save(tmp_path / "t.npy", blobs(300_000, columns=4))
    options = {**FIXED, "strategy": "rows", "memory": IDLE_BYTES + RESERVE + LEAST}
    job = DrawnJob("kmeans", tmp_path / "t.npy", options, small_machine(2**32))
    plan = job.predict(ranks=[1])
    trace = job.simulate(plan.best).trace
    predicted = work_by_formula(from_json(plan.formulas["rows"]), plan.best.counts, trace, "cpu")
    traced = work_as_traced(trace, "cpu")
    for kernel, tolerance in (("await_block", 0.01), ("write_scratch", 0.15), ("read_scratch", 0.2)):
        assert predicted[kernel].units["bytes"] == pytest.approx(traced[kernel].units["bytes"], rel=tolerance), kernel


@pytest.mark.slow
def test_a_sample_with_fewer_rows_than_clusters_stands_for_a_large_job(tmp_path):
    seconds = []
    for n_rows in (40, 4000):
        np.save(tmp_path / "t.npy", VALUES[:n_rows, :5])
        plan = predict(tmp_path / "t.npy", [16], rows=10**8, clusters=100, strategy="rows", iterations=1)
        seconds.append(plan.best.seconds.algorithm)
    assert seconds[0] == pytest.approx(seconds[1], rel=0.1)


def test_a_sample_that_is_the_whole_job_gives_its_true_counts(tmp_path):
    np.save(tmp_path / "t.npy", VALUES[:1500, :4])
    estimate = predict(tmp_path / "t.npy", strategy="rows").best
    run = rehearse(Job.of(KMEANS, tmp_path / "t.npy", strategy="rows"), 1, Simulation()).record
    assert {**estimate.counts, "shares": [1]} == run.counts


@pytest.mark.slow
def test_free_iterations_grow_with_the_rows_of_a_cluster_and_widen_the_interval(tmp_path):
    values = np.random.default_rng(0).normal(size=(30_000, 6))
    np.save(tmp_path / "all.npy", values)
    np.save(tmp_path / "few.npy", values[:1500])
    job = {"strategy": "rows", "clusters": 50}
    true = predict(tmp_path / "all.npy", **job).best
    on_sample = predict(tmp_path / "few.npy", **job).best
    extrapolated = predict(tmp_path / "few.npy", rows=30_000, **job).best
    assert true.counts["A"] > 2 * on_sample.counts["A"]
    assert true.counts["A"] / 1.5 < extrapolated.counts["A"] < 1.5 * true.counts["A"]

    def width(**options):
        low, high = predict(tmp_path / "few.npy", rows=10**9, **job, **options).best.interval
        return high / low

    assert width() > 1.5 * width(iterations=5)


@pytest.mark.slow
def test_the_dry_runs_of_a_job_with_many_clusters_stay_small(path, monkeypatch):
    made = []
    run = dry_runs.DryRunner.run

    def recording(runner, strategy, trial, n_ranks):
        made.append((trial.settings.clusters, trial.data.rows, n_ranks))
        return run(runner, strategy, trial, n_ranks)

    monkeypatch.setattr(dry_runs.DryRunner, "run", recording)
    plan = predict(path, [4096], rows=10**9, clusters=50_000, iterations=3)
    assert {estimate.counts["k"] for estimate in plan.predictions} == {50_000}
    assert (np.max(made, axis=0) <= [144, 8000, 4]).all()


def test_a_search_s_length_is_stretched_only_up_to_the_limit():
    length = SearchLength(iterations=10, searches_per_row=5, moves_per_row=2)
    assert length.stretched(3, most_iterations=10) == length
    assert length.stretched(3, most_iterations=20) == pytest.approx((20, 5 * 2**0.7, 1 + 2**0.7))
    assert length.longest_of(1, 300) == length
    assert length.longest_of(8, 300).iterations == pytest.approx(17, abs=0.1)
    assert [length.in_block(block, 8).searches_per_row for block in (1, 8)] == [1, 5]
