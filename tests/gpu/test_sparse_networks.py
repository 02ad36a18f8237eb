"""The GPU forms of a perceptron's sparse first layer against its CPU forms."""

import pytest

from bspmine.algorithms.neural.mlp import memory
from tests.algorithms.neural.sparse_ways import dense_and_sparse, train, values_of
from tests.algorithms.neural.ways import SAME_STEPS, assert_agree
from tests.gpu.conftest import REAL

ROWS = 20_003 if REAL else 103


@pytest.mark.parametrize(
    ("classes", "options"),
    [(3, {"early_stopping": True}), (0, {"hidden": "none", "batch_size": "full", "dtype": "float32"})],
)
def test_the_same_weights_and_work(cupy, monkeypatch, classes, options):
    monkeypatch.setattr(memory, "_GPU_TILE_ROWS", 32)
    _, table = dense_and_sparse(values_of(ROWS, classes))
    cpu, gpu = (train(table, where=where, epochs=2, **options) for where in (None, {"device": "gpu"}))
    assert_agree(gpu.result, cpu.result, 1e-5 if "dtype" in options else 1e-9)
    assert gpu.trace.work("propagate_sparse", "gathered") == cpu.trace.work("propagate_sparse", "gathered")


@pytest.mark.parametrize("strategy", SAME_STEPS)
def test_the_same_weights_in_a_mixed_job(cupy, strategy):
    _, table = dense_and_sparse(values_of(ROWS, has_rare_column=True))
    options = {"epochs": 1, "hidden": (2, 5), "early_stopping": True}
    mixed = train(table, strategy, 3, where={"device": "gpu", "gpu_ranks": [0, 2]}, **options)
    assert_agree(mixed.result, train(table, strategy, **options).result)
