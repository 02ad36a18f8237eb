"""The first rank writes a result, and all ranks score it, each on its own rows."""

from collections import Counter

import numpy as np
import pytest

from bspmine.algorithms import FAMILIES
from bspmine.execution.jobs import Job
from tests.prediction.drawn_jobs import DrawnJob, small_machine

RANKS = 3
TREES = ("tree", "forest", "boosting")
JOBS = {
    "out of bag": ("forest", {"trees": 3, "max_depth": 6, "strategy": "attributes"}),
    "forest": ("forest", {"trees": 3, "max_depth": 6, "strategy": "trees", "holdout": 0.25}),
    "tree": ("tree", {"max_depth": 6, "strategy": "rows", "holdout": 0.25}),
    "boosting": ("boosting", {"trees": 3, "max_leaves": 8, "strategy": "rows", "holdout": 0.25}),
    "kmeans": ("kmeans", {"clusters": 4, "iterations": 2, "strategy": "rows", "holdout": 0.25}),
    "mlp": ("mlp", {"hidden": "4", "epochs": 1, "strategy": "exemplar", "holdout": 0.25}),
    "rbf": ("rbf", {"centres": 4, "epochs": 1, "strategy": "exemplar", "holdout": 0.25}),
    "ga": ("ga", {"generations": 2, "strategy": "rows", "holdout": 0.25}),
}


@pytest.fixture(scope="module")
def path(tmp_path_factory):
    values = np.random.default_rng(0).normal(size=(6000, 5))
    values[:, -1] = values[:, 0] * values[:, 1] > values[:, -1]
    path = tmp_path_factory.mktemp("scoring") / "table.npy"
    np.save(path, values)
    return path


def job_named(name, path):
    algorithm, options = JOBS[name]
    return DrawnJob(algorithm, path, {"target": "last", "threads": 1, **options}, small_machine(2**34, cores=16))


@pytest.mark.parametrize("name", [name for name in JOBS if name != "ga"])  # Rules are applied without any kernel.
def test_the_formula_gives_each_rank_s_traced_work(path, name):
    job = job_named(name, path)
    estimate = job.predict(ranks=[RANKS]).best
    checked = Job.of(FAMILIES[job.algorithm], path, **job.options)
    scoring = checked.strategies[0].load().cost(checked.settings, None).scoring
    predicted = Counter()
    for step in scoring.steps({**estimate.counts, "p": RANKS}, lambda step: 0):
        for kernel, units, _ in step.work:
            predicted.update({(step.label, kernel, unit): amount for unit, amount in units.items()})

    compared = [("encode_rows", "features")]
    if job.algorithm in ("tree", "forest"):
        compared = [("descend", "rows"), ("descend", "steps"), ("bag_rows", "rows")]
    if job.algorithm == "boosting":
        compared = [("add_boosted_trees", "rows"), ("add_boosted_trees", "steps")]
    trace = job.simulate(estimate).trace
    assert predicted["scores", *compared[0]] > 0
    for label in ("scores", "importance answers") if job.algorithm in TREES else ("scores",):
        for kernel, unit in compared:
            expected = [predicted[label, kernel, unit]] * RANKS
            assert trace.work(kernel, unit, label) == pytest.approx(expected, rel=0.1)


@pytest.mark.parametrize("name", JOBS)
def test_scoring_shrinks_with_the_ranks(path, name):
    on_one, on_four = job_named(name, path).predict(ranks=[1, 4], rows=10**8).predictions[:2]
    assert (on_one.ranks, on_four.ranks) == (1, 4)
    assert on_one.seconds.write / on_four.seconds.write == pytest.approx(4, rel=0.25)
