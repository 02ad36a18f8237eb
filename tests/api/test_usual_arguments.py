"""`n_jobs`, `n_ranks=-1` and `verbose`, which the estimators get from their base class."""

import logging
import re

import pytest
from sklearn.base import clone

import bspmine
from bspmine.api import estimators, progress
from bspmine.runtime import resources
from tests.api.test_estimators import ESTIMATORS, X, Y, each_estimator
from tests.support import python, succeeds

THREADED = [estimator for estimator in ESTIMATORS if "n_threads" in estimator.get_params()]


@pytest.fixture
def started(monkeypatch):
    """The ranks and the threads of each fit, on a machine of six cores."""
    monkeypatch.setattr(resources, "own_cores", lambda: set(range(6)))
    monkeypatch.setattr(resources, "n_usable_cores", lambda: 6)
    counts = []
    call = estimators.call

    def noting(job, read, n_ranks, checkpoint):
        counts.append((n_ranks, job.settings.threads))
        return call(job, read, n_ranks, checkpoint)

    monkeypatch.setattr(estimators, "call", noting)
    return counts


@pytest.mark.parametrize(
    ("n_ranks", "n_jobs", "counts"),
    [(None, 3, (None, 3)), (None, -1, (None, 6)), (1, -2, (1, 5)), (2, -1, (2, 3)), (-1, -1, (6, 1)), (1, -9, (1, 1))],
)
def test_negative_counts_are_of_the_cores(started, n_ranks, n_jobs, counts):
    bspmine.RandomForestClassifier(3, n_ranks=n_ranks, n_jobs=n_jobs, oob_score=True).fit(X, Y)
    assert started == [counts]


@pytest.mark.parametrize("estimator", THREADED, ids=lambda estimator: type(estimator).__name__)
def test_n_jobs_gives_threads_and_the_same_predictions(estimator, started):
    on_two = clone(estimator).set_params(n_jobs=2).fit(X, Y)
    assert on_two.predict(X).tolist() == clone(estimator).fit(X, Y).predict(X).tolist()
    assert started == [(None, 2), (None, 1)]


UNDER_MPIRUN = """
import numpy as np
import bspmine

X = np.random.default_rng(0).random((50, 3))
forest = bspmine.RandomForestClassifier(3, n_ranks=-1, n_jobs=-1, verbose=1, oob_score=True)
forest.fit(bspmine.local(X), X[:, 0] > 0.5)
print(forest.model_.trees[0].rows[0] > len(X))
"""


def test_under_mpirun_all_ranks_fit_and_the_first_prints():
    finished = python("-c", UNDER_MPIRUN, ranks=2)
    assert succeeds(finished).count("True") == 2
    assert finished.stderr.count("] done") == 1


@each_estimator
def test_verbose_prints_each_step_or_a_few_lines_or_nothing(estimator, capsys, monkeypatch):
    monkeypatch.setattr(progress, "_INTERVAL_SECONDS", 3600)
    clone(estimator).fit(X, Y)  # This may say that it compiles.
    capsys.readouterr()
    level = logging.getLogger("bspmine").level
    printed = {}
    for verbose in (2, True, 0):
        clone(estimator).set_params(verbose=verbose).fit(X, Y)
        printed[verbose] = re.findall(r"^\[bspmine \d+\.\d s\] (.*)", capsys.readouterr().err, re.MULTILINE)
    assert len(printed[2]) > 3
    assert printed[True] == [printed[2][0], "done"]
    assert printed[0] == []
    assert logging.getLogger("bspmine").level == level


@pytest.mark.parametrize(
    ("parameters", "message"),
    [
        ({"n_jobs": 0}, "`n_jobs` is a number of threads"),
        ({"n_jobs": 1.5}, "`n_jobs` is a number of threads"),
        ({"n_jobs": 2, "n_threads": 3}, "leave one of them out"),
        ({"n_ranks": -2}, "ranks must be a whole number"),
        ({"verbose": "yes"}, "`verbose` is 0, 1 or 2"),
    ],
)
def test_bad_counts_are_refused(parameters, message):
    with pytest.raises(bspmine.InputError, match=message):
        bspmine.DecisionTreeClassifier(**parameters).fit(X, Y)
