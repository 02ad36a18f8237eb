"""One model, byte for byte, however the job is run. And the stated formulas give the traces."""

from contextlib import closing

import numpy as np
import pytest

import bspmine
from bspmine.algorithms.boosting import BOOSTING, binned_rows, splits
from bspmine.algorithms.boosting.settings import BoostingSettings
from bspmine.data.scratch import Scratch, read_scratch
from bspmine.runtime import Checkpoints, run
from bspmine.runtime.thread_pool import ThreadPool
from costmodel.trace_checks import miscounts
from tests.algorithms.boosting.ways import CRAMPED, as_bytes, boost, mixed, shard
from tests.formula_check import assert_stated_gives_trace
from tests.support import python, succeeds

SMALL = {"bins": 20, "max_leaves": 12}
JOBS = {
    "logistic": (2, {}),
    "softmax": (3, {"subsample": "70%", "max_features": "60%", "trees": 3}),
    "squared": (0, {"holdout": "20%", "patience": 2, "l2": 3.0}),
    "absolute": (0, {"loss": "absolute_error", "subsample": "80%"}),
}
WEIGHTS = np.random.default_rng(1).exponential(size=3000)
each_strategy = pytest.mark.parametrize("strategy", ["rows", "attributes"])
each_job = pytest.mark.parametrize("job", JOBS)


def boost_job(job, *how, **more):
    n_classes, options = JOBS[job]
    return boost(mixed(3000, n_classes), *how, weights=WEIGHTS, **SMALL, **options, **more)


@each_job
@each_strategy
@pytest.mark.parametrize("ranks", [1, 2, 3, 7])
def test_any_ranks(job, strategy, ranks):
    assert as_bytes(boost_job(job, strategy, ranks)) == as_bytes(boost_job(job))


@each_job
@each_strategy
def test_threads_and_a_budget(job, strategy, monkeypatch):
    expected = as_bytes(boost_job(job))
    for module in (binned_rows, splits):
        monkeypatch.setattr(module, "LEAST_SHARED_WORDS", 1)
    monkeypatch.setattr(binned_rows, "LEAST_SHARED_VALUES", 5000)  # Some passes are shared, and some are not.
    assert as_bytes(boost_job(job, strategy, 2, threads=3)) == expected
    for ranks, threads in ((1, 1), (1 + (strategy == "attributes"), 2)):
        cramped = boost_job(job, strategy, ranks, threads, budget=CRAMPED)
        assert as_bytes(cramped) == expected
        assert sum(cramped.trace.work("read_scratch", "bytes")) > 0


@each_strategy
def test_a_budget_that_allows_only_small_batches(strategy):
    values = mixed()
    options = {"bins": 34, "max_leaves": 56}
    cramped = boost(values, strategy, budget=CRAMPED, **options)
    roomy = boost(values, strategy, **options)
    assert as_bytes(cramped) == as_bytes(roomy)
    assert cramped.trace.supersteps > 1.3 * roomy.trace.supersteps


def test_histograms_that_do_not_fit_are_refused():
    with pytest.raises(bspmine.InputError, match="lower --max-leaves or --bins"):
        boost(mixed(), budget=CRAMPED)


def test_no_memory_is_asked_for_leaves_that_cannot_exist():
    values = mixed(100)
    assert as_bytes(boost(values, budget=CRAMPED, max_leaves=2**16)) == as_bytes(boost(values))


@each_strategy
def test_a_column_with_several_groups_of_categories(strategy):
    values = mixed()
    expected = boost(values, bins=5)
    assert expected.trace.most("shape")[0] == 8  # The 14 categories of one column are three attributes.
    assert as_bytes(boost(values, strategy, 4, bins=5)) == as_bytes(expected)


@each_strategy
def test_more_ranks_than_rows(strategy):
    values = mixed(5, 0)
    expected = boost(values, min_samples_leaf=1)
    assert expected.result.n_leaves > 8
    assert as_bytes(boost(values, strategy, 9, min_samples_leaf=1)) == as_bytes(expected)


@each_strategy
def test_a_wide_table_with_more_rows_than_the_sample_for_the_bins(strategy, monkeypatch):
    monkeypatch.setattr("bspmine.algorithms.boosting.sampling.SAMPLE_ROWS", 300)
    monkeypatch.setattr("bspmine.algorithms.boosting.bins.ROUND_VALUES", 5000)
    monkeypatch.setattr("bspmine.algorithms.boosting.bins.SAMPLE_ROWS", 300)
    values = mixed(1000, 0)
    noise = np.random.default_rng(0).normal(size=(1000, 140))
    wide = np.column_stack([values[:, :-1], noise, values[:, -1] + 3 * noise[:, -1]])
    expected = boost(wide)
    assert expected.result.trees.attribute[0] == 145
    assert as_bytes(boost(wide, strategy, 3)) == as_bytes(expected)


def test_a_block_with_more_rows_than_a_packed_cell_can_count(monkeypatch):
    n_rows = 2**19 + 1000
    values = np.column_stack([np.arange(n_rows) < 100, np.arange(n_rows) < 100]).astype(float)
    expected = as_bytes(boost(values, trees=1, task="regress"))
    monkeypatch.setattr("bspmine.algorithms.boosting.footprint._BLOCK_ROWS", n_rows)
    in_one_block = boost(values, trees=1, task="regress")
    assert in_one_block.result.trees.rows.tolist() == [n_rows, n_rows - 100, 100]
    assert as_bytes(in_one_block) == expected


@each_job
@each_strategy
def test_a_run_resumes_on_other_ranks(job, strategy, tmp_path, monkeypatch):
    checkpoints = Checkpoints(tmp_path / "state.npz", "mixed", every_seconds=0)

    def fail_in_round_three(progress):
        if progress.startswith("round 3"):
            raise OSError("the node is gone")

    with monkeypatch.context() as patch:
        patch.setattr("bspmine.runtime.driver._log.isEnabledFor", lambda level: True)
        patch.setattr("bspmine.runtime.driver._log.info", fail_in_round_three)
        with pytest.raises(OSError, match="gone"):
            boost_job(job, strategy, 2, checkpoints=checkpoints)
    resumed = boost_job(job, strategy, 3, checkpoints=checkpoints, budget=CRAMPED)
    whole = boost_job(job, strategy, 3)
    assert as_bytes(resumed) == as_bytes(whole)
    assert sum(resumed.trace.work("plan_batch", "splits")) < 0.6 * sum(whole.trace.work("plan_batch", "splits"))


@pytest.mark.slow
def test_a_processor_without_wide_vectors_gives_the_same_model(tmp_path):
    code = (
        "import hashlib; from tests.algorithms.boosting.test_strategies import *; "
        "print([hashlib.sha1(b''.join(as_bytes(boost_job(job)))).hexdigest() for job in JOBS])"
    )
    generic = {"NUMBA_CPU_NAME": "generic", "NUMBA_CACHE_DIR": str(tmp_path)}
    assert succeeds(python("-c", code, env=generic)) == succeeds(python("-c", code))


@each_strategy
@pytest.mark.parametrize("ranks", [1, 2, 3, 5])
@pytest.mark.parametrize("job", ["logistic", "softmax"])
def test_the_stated_exchanges_are_the_traced_ones(strategy, ranks, job):
    n_classes, options = JOBS[job]
    settings = BoostingSettings.parse(**{"trees": 3, **options})
    (chosen,) = BOOSTING.strategies_named(strategy)
    assert_stated_gives_trace(BOOSTING, chosen, lambda world: shard(world, mixed(3000, n_classes)), settings, ranks)


@each_strategy
@pytest.mark.parametrize("ranks", [1, 3, 8])
def test_the_stated_work_and_the_rounded_exchanges_are_near_the_traced_ones(strategy, ranks):
    values = mixed(12_000)
    options = {"trees": 3, "subsample": "60%"}
    settings = BoostingSettings.parse(**options)
    outcome = boost(values, strategy, ranks, **options)
    table = run(lambda world: shard(world, values), n_ranks=ranks).result
    counts = {**BOOSTING.true_counts(strategy, outcome.trace, table, settings, outcome.result), "p": ranks}
    stated = BOOSTING.strategies_named(strategy)[0].load().cost(settings, None).algorithm
    assert miscounts(stated, counts, outcome.trace) == []

    labels = {step.label for _, step in stated.walk()}
    traced = [by_rank[0] for label, by_rank in outcome.trace.by_label().items() if label in labels]
    supersteps, h_bytes = stated.traffic(counts)
    assert supersteps == sum(totals.supersteps for totals in traced)
    assert h_bytes == pytest.approx(sum(totals.h_bytes for totals in traced), rel=0.05)


def test_threads_may_read_one_scratch_file_at_once():
    """They do so when they bin a table that is on the disk."""
    spilled = Scratch(None).store(np.arange(2**16))
    parts = [None] * 4000

    def read(number):
        parts[number] = read_scratch(spilled.part(16 * number, 16 * number + 3000))[0]

    with closing(ThreadPool(4)) as pool:
        pool.parallel_for(read, len(parts))
    assert parts == list(range(0, 16 * len(parts), 16))
