"""The GPU forms of boosting against its CPU forms."""

from dataclasses import replace

import numpy as np
import pytest

from bspmine.runtime.memory_budget import UNLIMITED, MemoryBudget
from tests.algorithms.boosting.test_strategies import JOBS, SMALL
from tests.algorithms.boosting.ways import CRAMPED, as_bytes, boost, mixed
from tests.gpu.conftest import REAL

ROWS = 200_000 if REAL else 500
GPU = {"device": "gpu"}


@pytest.mark.parametrize(("order", "job"), list(enumerate(JOBS)))
@pytest.mark.parametrize("strategy", ["rows", "attributes"])
def test_the_same_bits_in_a_mixed_job(cupy, order, job, strategy):
    if not REAL:
        cupy.state.order = order
    n_classes, options = JOBS[job]
    values = mixed(ROWS, n_classes)
    options = {**options, "trees": 2, "max_leaves": 6, "weights": np.random.default_rng(0).exponential(size=ROWS)}
    found = boost(values, strategy, 2, where={**GPU, "gpu_ranks": [1]}, **options)
    assert as_bytes(found) == as_bytes(boost(values, **options))


@pytest.mark.slow
@pytest.mark.parametrize("budget", [MemoryBudget(UNLIMITED, 2**17), replace(CRAMPED, device_bytes=2**17)])
def test_so_with_blocks_on_the_device_on_the_host_and_on_disk(cupy, budget):
    values = mixed(3000)
    options = {**SMALL, "trees": 2, "max_leaves": 3}
    assert as_bytes(boost(values, threads=2, budget=budget, where=GPU, **options)) == as_bytes(boost(values, **options))


@pytest.mark.slow
def test_so_with_a_node_of_several_tasks(cupy):
    values = mixed(20_000, 0)
    assert as_bytes(boost(values, where=GPU, trees=1, max_leaves=2)) == as_bytes(boost(values, trees=1, max_leaves=2))


def test_the_rows_are_copied_in_once_and_a_batch_is_one_launch_of_histograms(emulated):
    short, long = (boost(mixed(ROWS), where=GPU, trees=trees, max_leaves=4).trace for trees in (1, 3))
    assert short.work("copy_in", "bytes") == long.work("copy_in", "bytes")
    n_searches = sum(trace.most("growth")[1] for trace in (short, long))
    assert emulated.launches.count("histograms") == n_searches
