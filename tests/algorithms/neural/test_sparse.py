"""Networks on sparse tables, against NumPy and against the same tables held dense."""

import tracemalloc
from dataclasses import replace
from functools import partial
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn.datasets import dump_svmlight_file

import bspmine
from bspmine.algorithms.neural import expansion, sparse_scoring
from bspmine.algorithms.neural.architectures.mlp import MLPArchitecture
from bspmine.algorithms.neural.mlp import MLP
from bspmine.algorithms.neural.mlp.kernels.passes import MLPWorkspace
from bspmine.algorithms.neural.mlp.kernels.sparse_passes import propagate_sparse
from bspmine.algorithms.neural.rbf import RBF, initialisation
from bspmine.algorithms.neural.rbf.settings import RBFSettings
from bspmine.data.tables.sparse_rows import SparseRows
from bspmine.errors import InputError
from bspmine.execution.jobs import Job
from bspmine.prediction.calibration import profiles
from bspmine.prediction.simulating import rehearse
from bspmine.preprocessing import batches
from bspmine.preprocessing.sparse_shards import SparseBlock, offset_row
from bspmine.runtime.checkpoints import Checkpoints
from bspmine.runtime.memory_budget import MemoryBudget
from bspmine.runtime.simulation import Simulation
from costmodel.program_json import from_json
from costmodel.trace_checks import differences, work_as_traced, work_by_formula
from tests.algorithms.neural.sparse_ways import dense_and_sparse, own_rows, run_strategy, train, values_of
from tests.algorithms.neural.ways import CRAMPED, SAME_STEPS, assert_agree, settings_of
from tests.formula_check import assert_stated_gives_trace

ACTIVATIONS = {
    "relu": (lambda x: np.maximum(x, 0), lambda y: y > 0),
    "tanh": (np.tanh, lambda y: 1 - y**2),
    "sigmoid": (lambda x: 1 / (1 + np.exp(-x)), lambda y: y * (1 - y)),
}
"""Each activation, and its derivative by its output."""


def naive_loss_and_gradient(architecture, weights, inputs, targets):
    activate, derivative = ACTIVATIONS[architecture.activation]
    layers = architecture.layers(weights)
    levels = [inputs]
    for matrix, biases in layers[:-1]:
        levels.append(activate(levels[-1] @ matrix + biases))
    outputs = levels[-1] @ layers[-1][0] + layers[-1][1]
    if outputs.shape[1] == 1:
        deltas = outputs - targets[:, None]
        loss = (deltas**2).sum() / 2
    else:
        probabilities = np.exp(outputs) / np.exp(outputs).sum(axis=1, keepdims=True)
        one_hot = np.eye(outputs.shape[1])[targets.astype(int)]
        deltas = probabilities - one_hot
        loss = -(one_hot * np.log(probabilities)).sum()

    gradient = np.empty_like(weights)
    for number, (of_matrix, of_biases) in reversed(list(enumerate(architecture.layers(gradient)))):
        of_matrix[:] = levels[number].T @ deltas
        of_biases[:] = deltas.sum(axis=0)
        deltas = deltas @ layers[number][0].T * derivative(levels[number])
    return loss, gradient


@pytest.mark.parametrize(
    ("widths", "activation", "dtype"),
    [
        ((30, 37, 3), "relu", np.float64),
        ((30, 5, 70, 1), "tanh", np.float64),
        ((30, 4), "relu", np.float64),
        ((30, 1), "relu", np.float32),
        ((30, 100, 2), "sigmoid", np.float32),
    ],
)
def test_the_gradient_is_that_of_the_dense_rows(widths, activation, dtype):
    random = np.random.default_rng(0)
    values = (random.normal(size=(40, 30)) * (random.random((40, 30)) < np.linspace(0, 0.5, 40)[:, None])).astype(dtype)
    offset = (random.normal(size=30) * (random.random(30) < 0.3)).astype(dtype)
    targets = random.integers(max(2, widths[-1]), size=40).astype(dtype)
    block = SparseBlock(SparseRows.of_dense(values), targets[:, None], offset_row(offset))
    architecture = MLPArchitecture(widths, activation, has_sparse_inputs=True)
    weights = random.normal(0, 0.3, architecture.n_weights).astype(dtype)
    rows = random.integers(40, size=25, dtype=np.int32)
    right_loss, right = naive_loss_and_gradient(architecture, weights, values[rows] + offset, targets[rows])

    workspace = MLPWorkspace(architecture, dtype, np, tile_rows=8)
    gradient = np.full_like(weights, np.nan)
    loss = propagate_sparse(workspace, weights, block, rows[:17], gradient)
    loss += propagate_sparse(workspace, weights, block, rows[17:], gradient, True)
    tolerance = 1000 * float(np.finfo(dtype).eps)
    np.testing.assert_allclose(gradient, right, rtol=tolerance, atol=tolerance)
    assert loss == pytest.approx(right_loss, rel=tolerance)
    assert propagate_sparse(workspace, weights, block, rows, gradient[:0]) == pytest.approx(right_loss, rel=tolerance)


@pytest.mark.parametrize("strategy", [*SAME_STEPS, "restarts"])
@pytest.mark.parametrize(
    ("ranks", "classes", "options"),
    [
        (1, 3, {"weight_decay": 0.01}),
        (3, 0, {"early_stopping": True, "holdout": 0.2, "optimizer": "sgd", "activation": "tanh"}),
        (5, 3, {"hidden": "none", "batch_size": "full"}),
        (4, 3, {"hidden": (2,), "batch_size": 3, "epochs": 1}),
    ],
)
def test_a_perceptron_is_that_of_the_dense_table(strategy, ranks, classes, options):
    dense, table = dense_and_sparse(values_of(101, classes))
    if strategy == "restarts":
        options = {**options, "restarts": 2}
    outcome = train(table, strategy, ranks, **options)
    assert_agree(outcome.result, train(dense, strategy, **options).result)
    assert (sum(outcome.trace.work("expand_batch", "inputs")) > 0) == (strategy == "layer")


@pytest.mark.parametrize(("strategy", "ranks"), [("exemplar", 1), ("neuron", 3), ("restarts", 2)])
def test_an_rbf_network_is_that_of_the_dense_table(monkeypatch, strategy, ranks):
    monkeypatch.setattr(initialisation, "MIN_SAMPLE_ROWS", 100)
    monkeypatch.setattr(expansion, "MAX_PIECE_BYTES", 2**10)
    settings = RBFSettings.parse(centres=3, epochs=2, batch_size=48, dtype="float64", validation=0.1)
    dense, table = dense_and_sparse(values_of())
    model = run_strategy(RBF, strategy, table, settings, ranks).result
    assert_agree(model, run_strategy(RBF, strategy, dense, settings).result)


def test_a_validation_outlier_counts_as_missing():
    values = values_of()
    huge = values.copy()
    for row in range(20):  # Find a row that is validated on: it does not change the features.
        huge[:, 0] = values[:, 0]
        huge[row, 0] = 1e9
        dense, table = dense_and_sparse(huge)
        model = train(table, epochs=1, validation=0.5).result
        if model.encoding.features.scale[0] < 100:
            break
    assert model.losses["validation loss"] < 2
    assert_agree(model, train(dense, epochs=1, validation=0.5).result)


def test_only_a_table_with_a_rare_column_is_scaled_without_centring():
    values = values_of(has_rare_column=True)
    values[:, 5] = values[:, 5] > 0
    values[:, 6] /= 4
    values[:, 7] /= 1e6
    values[:, -1] = np.nan_to_num(values[:, -1])
    features = train(dense_and_sparse(values)[1], epochs=1).result.encoding.features
    for column, typical_value in {0: 1, 4: 1, 5: 1, 7: 1 / 16}.items():
        scaled = values[np.nan_to_num(values[:, column]) != 0, column] / features.scale[column]
        assert features.shift[column] == 0
        assert np.sqrt(np.mean(scaled**2)) == pytest.approx(typical_value)
    assert (features.shift[6], features.scale[6]) == (0, 1)
    assert features.shift[2] == pytest.approx(np.nanmean(values[:, 2]))
    assert features.scale[2] == pytest.approx(np.nanstd(values[:, 2]))


@pytest.mark.parametrize("family", [MLP, RBF])
def test_reproducible_gives_the_same_bits_at_any_rank_count_and_budget(monkeypatch, family):
    monkeypatch.setattr(batches, "WINDOW_VALUES", 2**10)
    _, table = dense_and_sparse(values_of(1001, has_rare_column=True))
    settings = family.settings.parse(epochs=2, batch_size=600, reproducible=True, early_stopping=True)
    settings = replace(settings, **({"hidden": (5,)} if family is MLP else {"centres": 4}))
    first, *others = (
        run_strategy(family, "exemplar", table, settings, ranks, budget).result
        for ranks, budget in [(1, None), (3, None), (4, CRAMPED)]
    )
    for other in others:
        assert_agree(other, first, tolerance=0)


def test_more_ranks_than_rows_and_a_table_of_zeros():
    values = np.zeros((3, 5))
    values[:, -1] = [0, 1, 1]
    dense, table = dense_and_sparse(values)
    for strategy in SAME_STEPS:
        assert_agree(train(table, strategy, 5).result, train(dense).result)


@pytest.mark.parametrize("strategy", ["exemplar", "column"])
def test_a_checkpoint_resumes_on_other_ranks(tmp_path, strategy):
    _, table = dense_and_sparse(values_of(has_rare_column=True))
    saving = Checkpoints(tmp_path / "saved.npz", "the job", every_seconds=0)
    train(table, strategy, 2, checkpoints=saving, epochs=2)
    resumed = train(table, strategy, 3, checkpoints=saving, epochs=4)
    whole = train(table, strategy, 3, epochs=4)
    assert_agree(resumed.result, whole.result)
    assert resumed.trace.work("step_weights", "weights")[0] < whole.trace.work("step_weights", "weights")[0]


def test_rows_that_do_not_fit_are_refused_and_more_ranks_take_them():
    _, table = dense_and_sparse(values_of(3000))
    budget = MemoryBudget(2**18, limit=2**28)
    with pytest.raises(InputError, match=r"the sparse rows to learn from must stay in memory.* or more ranks"):
        train(table, budget=budget, epochs=1)
    assert_agree(train(table, ranks=8, budget=budget, epochs=1).result, train(table, epochs=1).result)


@pytest.mark.parametrize("estimator", [bspmine.MLPClassifier, bspmine.MLPRegressor, bspmine.RBFClassifier])
@pytest.mark.parametrize("as_trained", [sparse.csr_array, np.asarray])
def test_a_stored_model_gives_the_same_for_sparse_and_dense_rows(monkeypatch, tmp_path, estimator, as_trained):
    monkeypatch.setattr(sparse_scoring, "_CHUNK_VALUES", 50)
    values = values_of(has_rare_column=True)
    X, y = values[:, :-1], np.nan_to_num(values[:, -1])
    estimator(7, max_iter=3, n_ranks=1).fit(as_trained(X), y).model_.save(tmp_path / "model.json")
    model = bspmine.load(tmp_path / "model.json")
    X[0, 0] = 1e60
    predict = model.predict_proba if model.classes else model.predict
    np.testing.assert_allclose(predict(sparse.csr_array(X)), predict(X), rtol=1e-10)


def test_a_wide_table_is_never_expanded():
    n_rows, n_columns = 4000, 5000
    X = sparse.random_array((n_rows, n_columns), density=0.001, format="csr", rng=0)
    y = np.arange(n_rows) % 2
    fit = partial(bspmine.MLPClassifier, 2, max_iter=1, batch_size="full", early_stopping=True, n_ranks=1)
    fit().fit(X[:50], y[:50])  # It loads the code.
    tracemalloc.start()
    try:
        fit().fit(X, y).predict(X)
        _, peak_bytes = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert peak_bytes < n_rows * n_columns / 2


@pytest.mark.parametrize("estimator", [bspmine.MLPRegressor, bspmine.RBFRegressor])
def test_times_are_standardised_before_they_become_float32(estimator):
    seconds = np.random.default_rng(0).permutation(200) / 10  # A float32 near 1.4e9 has steps of 128.
    times = pd.DataFrame({"when": pd.Timestamp("2014-05-13") + pd.to_timedelta(seconds, unit="s")})
    network = estimator(20, max_iter=60, batch_size=20, learning_rate_init=0.01, n_ranks=1).fit(times, seconds)
    assert network.score(times, seconds) > 0.99


@pytest.mark.parametrize(
    ("family", "name"), [(family, strategy.name) for family in (MLP, RBF) for strategy in family.strategies]
)
def test_the_stated_formula_gives_the_trace(family, name):
    values = values_of(401)
    values[:, :-1] = np.arange(12) % 3 == np.arange(401)[:, None] % 3
    _, table = dense_and_sparse(values)
    code = family.strategies_named(name)[0].load()
    for_sparse = SimpleNamespace(program=code.program, cost=partial(code.cost, is_sparse=True))
    settings = settings_of(validation=0.2) if family is MLP else RBFSettings.parse(centres=3, epochs=2, batch_size=48)
    strategy = SimpleNamespace(name=name, load=lambda: for_sparse)
    tolerance = 0.5 if name == "layer" else 0.1  # Its formula has the busiest stage's work for all.
    read = partial(own_rows, table=table)
    counts = assert_stated_gives_trace(family, strategy, read, settings, ranks=2, tolerance=tolerance)
    assert counts["z"] == 4


@pytest.fixture(scope="module")
def libsvm_path(tmp_path_factory):
    path = tmp_path_factory.mktemp("sparse") / "table.svm"
    X = sparse.random(2000, 1500, density=0.02, format="csr", random_state=0)
    dump_svmlight_file(X, np.arange(2000) % 3, str(path), zero_based=False)
    return path


@pytest.mark.parametrize(("strategy", "ranks"), [("exemplar", 1), ("column", 2), ("layer", 1)])
def test_the_predicted_work_is_that_of_a_libsvm_file(libsvm_path, strategy, ranks):
    options = {"hidden": "12,6", "epochs": 2, "batch_size": 500, "strategy": strategy}
    plan = bspmine.predict("mlp", libsvm_path, ranks=[ranks], machine="infiniband", **options)
    finished = rehearse(Job.of(MLP, libsvm_path, **options), ranks, Simulation(profiles.find("infiniband")))
    assert plan.best.counts["z"] == finished.record.counts["z"] == 30
    predicted = work_by_formula(from_json(plan.formulas[strategy]), plan.best.counts, finished.trace, "cpu")
    assert [str(each) for each in differences(predicted, work_as_traced(finished.trace, "cpu"), 0.05)] == []


def test_auto_divides_the_neurons_of_a_wide_table(tmp_path):
    path = tmp_path / "wide.svm"
    X = sparse.random_array((300, 10_000), density=0.001, format="csr", rng=0)
    dump_svmlight_file(X, np.arange(300) % 2, str(path), zero_based=False)
    finished = rehearse(Job.of(MLP, path, epochs=1), 2, Simulation(profiles.find("infiniband")))
    assert finished.record.strategy == "column"
