"""The tree kernels' GPU forms against their CPU forms."""

from contextlib import nullcontext

import pytest

from bspmine.backend import cuda
from tests.algorithms.trees.ways import PROBLEMS, as_bytes, cramped, grow, mixed, skewed_table, with_customers
from tests.gpu.conftest import REAL
from tests.gpu.test_sources import SOURCES

ROWS = 200_000 if REAL else 500
KERNELS = "sort_words", "scan_lists", "sum_lists", "list_runs", "mark_rows", "measure_sides", "partition_lists"


def grown(problem, *arguments, rows=ROWS, **how):
    target, options = PROBLEMS[problem]
    return grow(mixed(target, rows), *arguments, **{"max_depth": 6, **options, **how})


@pytest.mark.parametrize(("order", "problem"), list(enumerate(PROBLEMS)))
def test_the_same_bytes_and_work(cupy, order, problem):
    if not REAL:
        cupy.state.order = order
    cpu, gpu = grown(problem), grown(problem, where={"device": "gpu"})
    assert as_bytes(gpu) == as_bytes(cpu)
    assert [gpu.trace.work(kernel, "entries") for kernel in KERNELS] == [
        cpu.trace.work(kernel, "entries") for kernel in KERNELS
    ]


@pytest.mark.parametrize(("strategy", "on_disk"), [("rows", False), ("subtree", False), ("attributes", True)])
def test_the_same_bytes_in_a_mixed_job(cupy, strategy, on_disk):
    with cramped() if on_disk else nullcontext() as budget:
        found = grown("entropy and weights", strategy, 3, budget, rows=900, where={"device": "gpu", "gpu_ranks": [1]})
    assert as_bytes(found) == as_bytes(grown("entropy and weights", rows=900))


@pytest.mark.parametrize("problem", ["gini", "regression"])
def test_the_same_bytes_if_the_rows_are_spread(cupy, problem):
    options = {"rows": 400, "max_depth": 3, "trees": 2}
    found = grown(problem, "rows", 7, where={"device": "gpu", "gpu_ranks": [0, 4]}, **options)
    assert as_bytes(found) == as_bytes(grown(problem, **options))


def test_the_same_bytes_for_a_forest_and_a_node_of_more_chunks_than_a_warp_has_lanes(cupy):
    options = {"rows": 5000, "max_depth": 2, "trees": 2}
    assert as_bytes(grown("gini", "trees", where={"device": "gpu"}, **options)) == as_bytes(grown("gini", **options))


@pytest.mark.parametrize("name", ["outliers", "outliers and heavy rows", "heavy rows", "heavy classes"])
def test_the_same_bytes_for_skewed_targets_and_weights(cupy, name):
    table = skewed_table(name, ROWS)
    options = {"max_depth": 5, "min_weight_fraction_leaf": 1e-50}
    assert as_bytes(grow(table, where={"device": "gpu"}, **options)) == as_bytes(grow(table, **options))


@pytest.mark.parametrize("target", ["two", "five", "amount"])
def test_the_same_bytes_for_many_valued_columns(cupy, target):
    table = with_customers(target, ROWS)
    options = {"max_depth": 4, "trees": 1, "max_features": 3}
    assert as_bytes(grow(table, where={"device": "gpu"}, **options)) == as_bytes(grow(table, **options))


def test_every_kernel_is_launched_and_a_level_takes_one_launch(emulated):
    model = grown("gini", where={"device": "gpu"}).result
    assert emulated.launches.count("scan_chunks") == model.depth < model.n_nodes / 4
    grown("regression", where={"device": "gpu"}, max_depth=1)
    assert set(emulated.launches) == {"probe", *cuda.signatures(next(p for p in SOURCES if p.name == "lists.cu"))}
