"""What all estimators get from the pipeline: local rows, a memory budget, checkpoints and errors in their words."""

import logging

import numpy as np
import pytest
from sklearn.base import clone

import bspmine
from bspmine.execution import resuming
from tests.support import python, slow, succeeds

RANDOM = np.random.default_rng(2)
X = RANDOM.normal(size=(400, 4))
Y = (X[:, 0] + X[:, 1] * X[:, 2] > 0).astype(int)
ESTIMATORS = [
    bspmine.DecisionTreeClassifier(),
    bspmine.RandomForestClassifier(4, strategy="rows"),
    bspmine.GradientBoostingClassifier(6),
    bspmine.KMeans(5),
    bspmine.MLPClassifier(5, max_iter=4, reproducible=True),
    bspmine.RBFClassifier(5, max_iter=4, reproducible=True),
    bspmine.GeneticRuleClassifier(population=20, generations=6),
]
each_estimator = pytest.mark.parametrize("estimator", ESTIMATORS, ids=lambda estimator: type(estimator).__name__)


@pytest.mark.parametrize(
    ("ranks", "checks"),
    [
        (3, "default_strategies refusals random_seeds fewer_rows_than_ranks"),
        slow(3, "every_strategy"),
        slow(2, "default_strategies"),
        slow(1, "default_strategies"),
    ],
)
def test_local_rows_under_mpirun(ranks, checks):
    assert succeeds(python("-m", "tests.api.local_rows", *checks.split(), ranks=ranks)).count("checked") == ranks


@each_estimator
def test_without_mpirun_local_rows_are_all_rows(estimator):
    fitted = clone(estimator).set_params(n_ranks=2).fit(bspmine.local(X), bspmine.local(Y))
    assert fitted.predict(bspmine.local(X)).tolist() == clone(estimator).fit(X, Y).predict(X).tolist()


def interrupt(monkeypatch, fit):
    """Run a fit that fails once it has saved two checkpoints."""
    write = resuming.Checkpoints._new_archive
    saves = []

    def failing(self, *arguments):
        saves.append(arguments)
        if len(saves) > 2:
            raise ZeroDivisionError
        return write(self, *arguments)

    with monkeypatch.context() as patch:
        patch.setattr(resuming.Checkpoints, "_new_archive", failing)
        with pytest.raises(ZeroDivisionError):
            fit()


@each_estimator
def test_a_fit_resumes_on_other_ranks(estimator, tmp_path, monkeypatch):
    saving = clone(estimator).set_params(checkpoint=tmp_path, checkpoint_every=0)
    interrupt(monkeypatch, lambda: saving.fit(X, Y))
    assert resuming.files_in(tmp_path)

    changed = X.copy()
    changed[-1, -1] += 1
    with pytest.raises(bspmine.InputError, match=r"saved from other data.*empty folder as `checkpoint`"):
        saving.fit(changed, Y)
    with pytest.raises(bspmine.InputError, match="saved from other options"):
        clone(saving).set_params(random_state=1).fit(X, Y)

    read = resuming.Checkpoints.read
    files_read = []
    monkeypatch.setattr(resuming.Checkpoints, "read", lambda self, path: files_read.append(path) or read(self, path))
    resumed = saving.set_params(n_ranks=3).fit(X, Y)
    assert files_read
    assert resumed.predict(X).tolist() == clone(estimator).fit(X, Y).predict(X).tolist()
    assert not list(tmp_path.iterdir())


def test_mining_resumes(tmp_path, monkeypatch):
    baskets = [np.flatnonzero(row).tolist() for row in RANDOM.random((200, 9)) < 0.6]
    how = {"min_count": 5, "strategy": "count-distribution", "checkpoint": tmp_path, "checkpoint_every": 0}
    interrupt(monkeypatch, lambda: bspmine.frequent_itemsets(baskets, **how))
    with pytest.raises(bspmine.InputError, match="saved from other data"):
        bspmine.frequent_itemsets([*baskets, []], **how)
    resumed = bspmine.frequent_itemsets(baskets, n_ranks=2, **how)
    assert list(resumed) == list(bspmine.frequent_itemsets(baskets, min_count=5))


WITHIN_A_BUDGET = """
import sys
import numpy as np
import bspmine

def high_water_mark():
    return int(open("/proc/self/status").read().split("VmHWM:")[1].split()[0]) * 1024

X = np.random.default_rng(0).random((2_000_000, 12))
y = X[:, 0] > X[:, 1]
bspmine.DecisionTreeClassifier().fit(X[:100], y[:100])
limit = high_water_mark() + 120 * 2**20
held = bspmine.DecisionTreeClassifier(max_depth=3, memory=limit, scratch=sys.argv[1]).fit(X, y)
assert high_water_mark() < limit
free = bspmine.DecisionTreeClassifier(max_depth=3).fit(X, y)
assert high_water_mark() > limit
assert held.model_.to_text() == free.model_.to_text()
"""


@pytest.mark.slow
def test_a_fit_keeps_to_its_memory(tmp_path):
    assert python("-c", WITHIN_A_BUDGET, tmp_path).returncode == 0


@each_estimator
def test_resources_reach_the_job(estimator, tmp_path):
    with pytest.raises(bspmine.InputError, match=r"memory=1\.0 MiB is too little"):
        clone(estimator).set_params(memory="1M").fit(X, Y)
    with pytest.raises(bspmine.InputError, match=r"cannot take scratch files.*`scratch`"):
        clone(estimator).set_params(memory="1T", scratch=tmp_path / "absent").fit(X, Y)
    with pytest.raises(bspmine.InputError, match="`gpu_ranks` has no meaning"):
        clone(estimator).set_params(gpu_ranks=[0], device="cpu").fit(X, Y)


@pytest.mark.parametrize(
    ("estimator", "message"),
    [
        (bspmine.KMeans(0), "`n_clusters` must be a whole number from 1 to 1,048,576, not 0"),
        (bspmine.MLPClassifier(max_iter=0), "`max_iter` must be a whole number"),
        (bspmine.RandomForestClassifier(n_threads=0), "`n_threads` must be a whole number"),
        (bspmine.GradientBoostingClassifier(max_bins=256), "`max_bins` must be a whole number from 2 to 255"),
        (bspmine.GradientBoostingRegressor(l2_regularization=-1), "`l2_regularization` must be"),
        (bspmine.GeneticRuleClassifier(islands=2), "`islands` is for strategy='islands'"),
    ],
)
def test_errors_name_the_parameter(estimator, message):
    with pytest.raises(bspmine.InputError, match=message):
        estimator.fit(X, Y)


def test_the_chosen_strategy_is_logged(caplog):
    with caplog.at_level(logging.INFO, "bspmine"):
        bspmine.KMeans(2, strategy="centroids").fit(X)
    assert "centroids: as asked" in caplog.text
