"""Apriori's GPU forms against its CPU forms."""

from dataclasses import replace
from functools import partial

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import bspmine
from bspmine.algorithms.itemsets import APRIORI, chunks, counting
from bspmine.algorithms.itemsets.count_distribution import program as mine
from bspmine.algorithms.itemsets.settings import AprioriSettings
from bspmine.backend import cuda
from bspmine.data.baskets.memory import share_of_whole
from bspmine.data.baskets.quest import Quest, quest_baskets
from bspmine.runtime import Checkpoints, run
from costmodel.trace_checks import work_as_traced, work_by_formula
from tests.algorithms.itemsets.ways import cramped, each_strategy, listing
from tests.formula_check import assert_stated_gives_trace
from tests.gpu.conftest import REAL
from tests.gpu.test_sources import SOURCES

QUEST = Quest(500, 7, 3, items=150, patterns=40)


def mined(baskets, min_count, device, memory=None):
    def program(world):
        if memory:
            world.gpu.memory = memory
        return mine(world, baskets, AprioriSettings(min_count=min_count))

    return run(program, device=device)


def work(trace):
    return {
        (label, kernel): totals.units
        for label, (rank,) in trace.by_label().items()
        for kernel, totals in rank.kernels.items()
        if kernel not in ("copy_in", "copy_out", "await_rows")
    }


def assert_same_as_cpu(cupy, baskets, min_count, order, dense_from):
    """The itemsets, and the work that each kernel counted at each level."""
    if not REAL:
        cupy.state.order = order
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(counting, "DENSE_FROM", dense_from)
        cpu, gpu = (mined(bspmine.read_baskets(baskets), min_count, device) for device in ("cpu", "gpu"))
    assert gpu.trace.ranks[0].device == "gpu"
    assert list(gpu.result) == list(cpu.result)
    assert work(gpu.trace) == work(cpu.trace)


@pytest.mark.slow
@settings(max_examples=50)
@given(
    st.lists(st.lists(st.integers(0, 11), max_size=9), min_size=1, max_size=40),
    st.integers(1, 5),
    st.integers(0, 3),
    st.sampled_from([1, 3, 1000]),
)
def test_on_random_baskets(cupy, baskets, min_count, order, dense_from):
    assert_same_as_cpu(cupy, baskets, min_count, order, dense_from)


def with_dead_rows():
    random = np.random.default_rng(0)
    return [random.choice(12, 10 if row % 9 == 0 else 3, replace=False).tolist() for row in range(1500)]


@pytest.mark.parametrize("order", [0, 1, 2])
def test_every_kernel_in_each_order(cupy, order):
    assert_same_as_cpu(cupy, with_dead_rows(), 12, order, dense_from=1)
    assert_same_as_cpu(cupy, quest_baskets(QUEST), 12, order, dense_from=8)


def test_those_cases_launch_every_kernel_and_a_level_in_one_launch(emulated):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(counting, "DENSE_FROM", 1)
        mined(bspmine.read_baskets(with_dead_rows()), 12, "gpu")
    before = emulated.launches.count("count_support")
    levels = len(mined(quest_baskets(QUEST), 12, "gpu").result.by_size)
    assert 0 < emulated.launches.count("count_support") - before <= levels - 1
    assert set(emulated.launches) == {
        "probe",
        *(name for path in SOURCES if path.match("itemsets/kernels/gpu/*") for name in cuda.signatures(path)),
    }


@pytest.mark.parametrize("dense_from", [1, 8])
def test_bitmaps_of_several_tiles(cupy, dense_from):
    rows = (np.random.default_rng(1).random((400_000 if REAL else 19_000, 4)) < [0.99, 0.98, 0.97, 0.96]).astype(bool)
    assert_same_as_cpu(cupy, rows, 100, 2, dense_from)


def test_long_rows_many_codes_and_many_candidates_to_a_prefix(cupy):
    random = np.random.default_rng(2)
    baskets = [list(range(100, 4300))[row::60] + random.choice(70, 22, replace=False).tolist() for row in range(60)]
    assert_same_as_cpu(cupy, baskets, 5, 3, dense_from=1)


@pytest.mark.skipif(not REAL, reason="too large for the emulator")
@pytest.mark.parametrize(("quest", "min_count"), [(Quest(2_000_000), 1000), (Quest(500_000, 40, 10), 5000)])
def test_at_full_size(cupy, quest, min_count):
    baskets = quest_baskets(quest)
    assert_same_as_cpu(cupy, baskets, min_count, 0, dense_from=8)
    assert list(mined(baskets, min_count, "gpu", memory=2**28).result) == list(mined(baskets, min_count, "cpu").result)


def test_compacting_a_bitmap_longer_than_a_block(cupy):
    gpu = cuda.Gpu(0)
    bits, alive = np.random.default_rng(3).random((2, 64 * 300)) < 0.6
    path = next(path for path in SOURCES if path.name == "support.cu")
    words, mask = (np.packbits(flags, bitorder="little").view(np.uint64) for flags in (bits, alive))
    ones_before = np.append(0, np.cumsum(np.bitwise_count(mask), dtype=np.int64))
    for order in range(4):
        if not REAL:
            cupy.state.order = order
        zero, width, *rest = gpu.put(np.zeros(1, np.int64), np.array([300]), mask, ones_before, words)
        gpu.launch(path, "compact", 128, zero, zero, width, 1, *rest)
        compacted = np.unpackbits(rest[-1].get().view(np.uint8), bitorder="little")
        assert np.flatnonzero(compacted).tolist() == np.flatnonzero(bits[alive]).tolist()


def test_rows_larger_than_the_device_stream_within_it(emulated):
    baskets = quest_baskets(Quest(6000, 5, 2, 40, 30))
    memory = 130_000
    before = emulated.held
    outcome = mined(baskets, 150, "gpu", memory)
    assert list(outcome.result) == list(mined(baskets, 150, "cpu").result)
    assert all(outcome.trace.by_label()[f"count {k}"][0].kernels["await_rows"].calls > 1 for k in (1, 2, 3, 4))
    assert emulated.peak - before <= memory
    assert {thread.partition("_")[0] for thread in emulated.copies} == {"upload"}


def test_rows_that_fit_stream_once_their_bitmaps_do_not(cupy, monkeypatch):
    monkeypatch.setattr(counting, "DENSE_FROM", 1)
    monkeypatch.setattr(chunks, "GPU_DIVISOR", 2**30 // 1500)
    random = np.random.default_rng(4)
    baskets = bspmine.read_baskets([random.choice(14, 6, replace=False).tolist() for _ in range(40)])
    outcome = mined(baskets, 3, "gpu", memory=2**30)
    assert list(outcome.result) == list(mined(baskets, 3, "cpu").result)
    assert [sum(outcome.trace.work("await_rows", "bytes", f"count {k}")) > 0 for k in (1, 2, 3)] == [True, False, True]


@pytest.mark.parametrize("where", [{}, {"gpu_ranks": [0]}], ids=["all", "mixed"])
@pytest.mark.parametrize("strategy", APRIORI.strategies, ids=lambda strategy: strategy.name)
def test_the_formula_has_the_traffic_and_the_copies(cupy, strategy, where):
    baskets = quest_baskets(QUEST)
    job = AprioriSettings(min_count=12)
    traces = []

    def program(world, shard, settings):
        result = strategy.load().program(world, shard, settings)
        traces.append(world.trace())
        return result

    read = partial(share_of_whole, baskets=baskets)
    counts = assert_stated_gives_trace(APRIORI, strategy, read, job, 3, program, device="gpu", **where)
    added = work_by_formula(strategy.load().cost(job, None).added, counts, traces[0], "gpu")
    traced = work_as_traced(traces[0], "gpu")
    assert added["await_rows"].units == pytest.approx(traced["await_rows"].units, rel=0.25)
    if strategy.name == "count-distribution":
        for kernel in ("copy_in", "copy_out"):
            assert added[kernel].units == pytest.approx(traced[kernel].units, rel=0.1)


@pytest.mark.slow
def test_more_gpu_ranks_than_rows(cupy):
    found = bspmine.frequent_itemsets([[1, 2, 3], [1, 2]], min_count=2, n_ranks=4, device="gpu")
    assert list(found) == [((1,), 2), ((2,), 2), ((1, 2), 2)]


@each_strategy
@pytest.mark.parametrize("options", [{}, {"gpu_ranks": [1], "max_size": 3}, {"maximal": True}], ids=str)
def test_every_strategy_gives_what_the_cpu_does(cupy, strategy, options):
    baskets = quest_baskets(QUEST)
    before = 0 if REAL else len(cupy.state.launches)
    found = bspmine.frequent_itemsets(
        baskets, min_count=12, n_ranks=2, strategy=strategy, device="gpu", shares="even", **options
    )
    if not REAL:
        is_searched = strategy == "prefix-search" and "maximal" in options
        assert ("count_support" in cupy.state.launches[before:]) != is_searched
    same = {name: value for name, value in options.items() if name != "gpu_ranks"}
    assert list(found) == list(bspmine.frequent_itemsets(baskets, min_count=12, device="cpu", **same))


@each_strategy
def test_so_it_does_in_chunks_and_batches(cupy, strategy):
    def program(world):
        world.budget = replace(budget, device_bytes=world.budget.device_bytes)
        mine = APRIORI.strategies_named(strategy)[0].load().program
        return mine(world, share_of_whole(world, baskets), AprioriSettings(min_count=14))

    baskets = quest_baskets(Quest(200, 6, 3, items=60, patterns=20))
    with cramped(chunk_bytes=12_000, batch_bytes=2000) as budget:
        found = run(program, n_ranks=2, device="gpu").result
    assert list(found) == list(bspmine.frequent_itemsets(baskets, min_count=14, device="cpu"))


def test_projecting_by_class(cupy):
    with listing():
        assert_same_as_cpu(cupy, quest_baskets(QUEST), 12, 2, dense_from=4)


@pytest.mark.parametrize(("before", "after"), [("cpu", "gpu"), ("gpu", "cpu")])
def test_a_checkpoint_resumes_on_the_other_device(cupy, tmp_path, before, after):
    class Interrupted(Checkpoints):
        def save(self, world, state, steps):
            super().save(world, state, steps)
            if steps == 3:
                raise KeyError("planted")

    job = mine, quest_baskets(QUEST), AprioriSettings(min_count=12)
    with pytest.raises(KeyError):
        run(*job, Interrupted(tmp_path / "state.npz", "job", 0), device=before)
    resumed = run(*job, Checkpoints(tmp_path / "state.npz", "job"), device=after)
    assert list(resumed.result) == list(run(*job).result)
