"""A prediction's work, stated and inferred, against the priced trace of a job that is larger than its dry runs."""

import tracemalloc
from collections import Counter

import numpy as np
import pytest

import bspmine
from bspmine.algorithms import FAMILIES
from bspmine.algorithms.dry_runs import DryRunner
from bspmine.algorithms.neural.mlp import MLP
from bspmine.algorithms.neural.rbf.formulas import KMEANS_LABELS
from bspmine.execution.jobs import Job
from bspmine.prediction.calibration import profiles
from bspmine.prediction.simulating import rehearse
from bspmine.preprocessing.dense_counts import traced_streaming
from bspmine.runtime import run
from bspmine.runtime.simulation import Simulation
from costmodel.expressions import evaluate
from costmodel.measuring import total
from costmodel.pricing import priced_times
from costmodel.program_json import from_json
from costmodel.timing import planned_classes, predicted_times
from costmodel.trace_checks import differences, work_as_traced, work_by_formula
from tests.algorithms.neural.ways import CRAMPED, run_strategy, settings_of, table_of

PREPARING = "column_ranges", "column_moments", "encode_rows"
"""The kernels that prepare the rows."""
EXACT = 1e-5
"""An inferred formula's numbers have six digits."""
N_ROWS = 30_000
JOBS = {
    "mlp": {"target": "last", "hidden": "96,48", "epochs": 3, "batch_size": 16384},
    "rbf": {"target": "last", "centres": 220, "epochs": 1, "batch_size": 16384},
}


@pytest.fixture(scope="module")
def path(tmp_path_factory):
    values = np.random.default_rng(0).normal(size=(N_ROWS, 7))
    values[:, -1] = values[:, 0] * values[:, 1] > values[:, -1]
    path = tmp_path_factory.mktemp("work") / "table.npy"
    np.save(path, values)
    return path


def units_of(program, counts, kernel):
    """Return the amount of each of a kernel's units in a whole program."""
    amounts = Counter()
    for step in program.steps(counts, lambda step: 0):
        for work in step.work:
            if work.kernel == kernel:
                amounts.update({unit: step.times * amount for unit, amount in work.units.items()})
    return amounts


def assert_work_is_predicted(path, algorithm, strategy, ranks, options):
    """Hold the whole time to the priced trace, and the inferred kernels' units to an average rank's."""
    options = {**JOBS[algorithm], **options, "strategy": strategy}
    plan = bspmine.predict(algorithm, path, ranks=[ranks], machine="infiniband", **options)
    trace = rehearse(Job.of(FAMILIES[algorithm], path, **options), ranks, Simulation(profiles.find("infiniband"))).trace
    program = from_json(plan.formulas[strategy])
    profile = plan.best.place(plan.rates)

    predicted = predicted_times(program, plan.best.counts, profile, planned_classes(profile, ranks))
    assert total(predicted).seconds == pytest.approx(total(priced_times(trace, profile)).seconds, rel=0.1)

    counts = {**plan.best.counts, "p": ranks, "s": 1 / ranks}
    for kernel in PREPARING if algorithm == "mlp" else (*PREPARING, "choose_centres", "measure_rows"):
        amounts = +units_of(program, counts, kernel)
        assert amounts
        for unit, amount in amounts.items():
            assert amount == pytest.approx(np.mean(trace.work(kernel, unit)), rel=0.1), (kernel, unit)


@pytest.mark.parametrize(
    ("algorithm", "strategy", "ranks", "options"),
    [
        ("mlp", "exemplar", 1, {"early_stopping": True}),
        ("mlp", "exemplar", 24, {"validation": 0.3, "epochs": 10}),
        ("mlp", "layer", 24, {}),
        ("mlp", "column", 24, {}),
        ("mlp", "restarts", 12, {"restarts": 12}),
        ("rbf", "exemplar", 1, {}),
        pytest.param("rbf", "exemplar", 24, {}, marks=pytest.mark.slow),
        pytest.param("rbf", "neuron", 24, {"centres": 20}, marks=pytest.mark.slow),
        pytest.param("rbf", "restarts", 12, {"restarts": 12}, marks=pytest.mark.slow),
    ],
)
def test_the_predicted_work_is_that_of_the_whole_job(path, algorithm, strategy, ranks, options):
    assert_work_is_predicted(path, algorithm, strategy, ranks, options)


@pytest.mark.parametrize(
    ("algorithm", "strategy", "ranks", "options", "tolerance"),
    [
        ("mlp", "exemplar", 1, {}, EXACT),
        ("mlp", "exemplar", 2, {"exchange": "total"}, EXACT),
        ("mlp", "exemplar", 2, {"reproducible": True}, EXACT),
        ("mlp", "exemplar", 16, {"activation": "tanh", "optimizer": "sgd", "dtype": "float64"}, EXACT),
        ("mlp", "exemplar", 1, {"hidden": "200,100", "batch_size": 2560}, EXACT),  # A batch has five tiles.
        ("mlp", "exemplar", 2, {"hidden": "none", "batch_size": "full"}, EXACT),
        ("mlp", "exemplar", 2, {"validation": 0.2}, 0.12),
        ("mlp", "restarts", 1, {"restarts": 2}, 0.12),
        ("mlp", "column", 2, {}, EXACT),
        ("mlp", "layer", 1, {}, EXACT),
        ("rbf", "exemplar", 1, {}, EXACT),
        ("rbf", "exemplar", 2, {"reproducible": True}, EXACT),
        ("rbf", "exemplar", 2, {"centres": 100}, EXACT),
        ("rbf", "neuron", 2, {}, EXACT),
        ("rbf", "restarts", 1, {"restarts": 2}, 0.12),
    ],
)
def test_the_formula_gives_each_unit_of_training(tmp_path, algorithm, strategy, ranks, options, tolerance):
    values = np.random.default_rng(0).normal(size=(5120, 7))
    values[:, -1] = np.arange(len(values)) % 7 % 4
    path = tmp_path / "table.npy"
    np.save(path, values)
    network = {"hidden": "12,6"} if algorithm == "mlp" else {"centres": 10}
    options = {"target": "last", "epochs": 3, "batch_size": 640, **network, **options, "strategy": strategy}
    plan = bspmine.predict(algorithm, path, ranks=[ranks], machine="infiniband", **options)
    finished = rehearse(Job.of(FAMILIES[algorithm], path, **options), ranks, Simulation(profiles.find("infiniband")))

    trace = finished.trace
    predicted = work_by_formula(from_json(plan.formulas[strategy]), finished.record.counts, trace, "cpu")
    labels = trace.ranks[0].labels
    of_kmeans = [kernel for totals in labels if totals.label in KMEANS_LABELS for kernel in totals.kernels]
    miscounts = differences(predicted, work_as_traced(trace, "cpu"), tolerance)
    assert [str(each) for each in miscounts if each.kernel not in (*PREPARING, *of_kmeans)] == []


@pytest.mark.slow
@pytest.mark.parametrize("algorithm", JOBS)
def test_a_wide_table_is_predicted_from_some_of_its_columns(tmp_path, monkeypatch, algorithm):
    path = tmp_path / "wide.npy"
    np.save(path, np.random.default_rng(0).normal(size=(3000, 400)))
    n_columns = []
    dry_run = DryRunner.run

    def noting_columns(runner, strategy, trial, n_ranks):
        n_columns.append(len(trial.data.columns))
        return dry_run(runner, strategy, trial, n_ranks)

    monkeypatch.setattr(DryRunner, "run", noting_columns)
    assert_work_is_predicted(path, algorithm, "neuron", 3, {})
    assert max(n_columns) == 65


def test_k_means_does_not_grow_with_the_rows_beyond_its_sample(path):
    job = {**JOBS["rbf"], "strategy": "neuron", "ranks": [1], "machine": "infiniband"}
    products = []
    for rows in (10**5, 10**10):
        plan = bspmine.predict("rbf", path, rows=rows, **job)
        counts = {**plan.best.counts, "p": 1, "s": 1}
        products.append(units_of(from_json(plan.formulas["neuron"]), counts, "search_rows")["products"])
    assert products[0] == products[1] > 0


@pytest.mark.parametrize(
    ("algorithm", "options"),
    [("mlp", {"hidden": "20000,20000"}), ("rbf", {"centres": 60_000})],
)
@pytest.mark.parametrize("strategy", ["exemplar", "neuron"])
def test_dry_runs_stay_small_for_a_huge_network(path, monkeypatch, algorithm, options, strategy):
    sizes = []
    dry_run = DryRunner.run

    def noting_sizes(runner, strategy, trial, n_ranks):
        finished = dry_run(runner, strategy, trial, n_ranks)
        sizes.append((len(finished.result.weights), finished.trace.supersteps))
        return finished

    monkeypatch.setattr(DryRunner, "run", noting_sizes)
    job = {"target": "last", "strategy": strategy, "batch_size": 1, "rows": 10**9, **options}
    bspmine.predict(algorithm, path, ranks=[1024], machine="infiniband", **job)
    most_weights, most_supersteps = np.max(sizes, axis=0)
    assert most_weights < 1000
    assert most_supersteps < 50


def test_the_pilot_trains_no_network_of_thousands_of_centres(path):
    job = {"target": "last", "centres": 3000, "epochs": 7, "early_stopping": True, "strategy": "exemplar"}
    plan = bspmine.predict("rbf", path, ranks=[1], machine="infiniband", **job)
    assert plan.best.counts["E"] == 7
    assert "could not compare batch sizes" in plan.remarks[0]


@pytest.mark.parametrize("batch_size", [512, "full"])
def test_the_scratch_traffic_is_known_beforehand(path, batch_size):
    job = Job.of(MLP, path, target="last", hidden="4", epochs=3, batch_size=batch_size, strategy="exemplar")
    pilot = run(lambda world: MLP.pilot(world, job.open(), job.settings, job.strategies, world.budget)).result
    estimated = pilot.estimate_counts("exemplar", 1, CRAMPED).counts
    table = run(lambda world: MLP.data.read(world, job.open())).result
    traced = traced_streaming(run_strategy(MLP, "exemplar", table, job.settings, budget=CRAMPED).trace)
    assert (estimated["F_w"], estimated["F_r"]) == (traced["F_w"], traced["F_r"])
    assert traced["F_w"] > 0


def test_the_memory_of_a_partitioned_network_includes_ordering_its_weights():
    table = table_of()
    settings = settings_of(hidden=(1000, 1000), epochs=1, dtype="float32")
    tracemalloc.start()
    try:
        outcome = run_strategy(MLP, "column", table, settings)
        _, peak_bytes = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    counts = MLP.true_counts("column", outcome.trace, table, settings, outcome.result)
    formula = MLP.strategies_named("column")[0].load().cost(settings, None).memory
    assert evaluate(formula, {**counts, "p": 1}) == pytest.approx(peak_bytes, rel=0.15)
