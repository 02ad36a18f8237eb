"""Trees of sparse tables and of times, against those of the same values as plain numbers."""

from xml.etree import ElementTree

import numpy as np
import pandas as pd
import pytest
from scipy import sparse

import bspmine
from bspmine.algorithms.trees import tiling
from bspmine.data.tables.sparse import SparseRows, sparse_table
from bspmine.runtime import run
from bspmine.runtime.memory_budget import MemoryBudget
from tests.algorithms.trees.ways import job

ESTIMATORS = {
    "tree": lambda **options: bspmine.DecisionTreeClassifier(max_depth=4, **options),
    "forest": lambda **options: bspmine.RandomForestRegressor(2, max_depth=3, oob_score=True, **options),
}


def wide_problem():
    X = sparse.random(300, 90, density=0.1, format="csr", random_state=0)
    X.data[::17] = np.nan
    return X, (np.nan_to_num(X[:, 40::7].toarray()).sum(axis=1) > 0.3).astype(int)


def saved(estimator, path):
    estimator.model_.save(path)
    return path.read_bytes()


@pytest.mark.parametrize("kind", ESTIMATORS)
@pytest.mark.parametrize(
    "options",
    [{}, {"n_ranks": 3, "strategy": "rows"}, {"n_ranks": 2, "strategy": "attributes", "memory": "2G"}],
    ids=str,
)
def test_a_sparse_table_gives_the_dense_one_s_model_and_outputs(tmp_path, monkeypatch, kind, options):
    X, y = wide_problem()
    dense = ESTIMATORS[kind]().fit(X.toarray(), y)
    monkeypatch.setattr(tiling, "BLOCK_ROW_BYTES", 2**40)  # Under a limit, the lists then go to the disk in blocks.
    fit = ESTIMATORS[kind](**options).fit(X, y)
    assert saved(fit, tmp_path / "sparse.json") == saved(dense, tmp_path / "dense.json")
    assert fit.predict(X).tolist() == dense.predict(X.toarray()).tolist()
    assert getattr(fit, "oob_score_", 0) == pytest.approx(getattr(dense, "oob_score_", 0))


def test_a_tree_without_splits_predicts_from_a_sparse_table():
    X, _ = wide_problem()
    assert bspmine.DecisionTreeRegressor().fit(X, np.full(300, 7.0)).predict(X).tolist() == [7.0] * 300


def test_a_sparse_table_whose_lists_cannot_fit_is_refused():
    X, _ = wide_problem()
    table = sparse_table(SparseRows.of_dense(X.toarray()), [0, 300])
    _, strategy, settings = job("trees", {"trees": 2})

    def program(world):
        world.budget = MemoryBudget(300_000)
        return strategy.load().program(world, table, settings)

    with pytest.raises(bspmine.InputError, match="expands the 300 sparse rows of 90 columns"):
        run(program)


def test_times_have_their_importance_and_are_drawn_as_dates():
    days = np.arange(60)
    waits = days * 7 % 10
    y = (days >= 30) & (waits < 8)
    times = {"day": pd.Timestamp("2024-01-01") + pd.to_timedelta(days, "D"), "wait": pd.to_timedelta(waits, "h")}
    fit = bspmine.DecisionTreeClassifier().fit(pd.DataFrame(times), y)
    plain = bspmine.DecisionTreeClassifier().fit(np.column_stack([days, waits]), y)
    assert fit.feature_importances_.tolist() == plain.feature_importances_.tolist()
    assert "day < 2024-01-3" in "".join(ElementTree.fromstring(fit.model_.to_svg()).itertext())
    later = pd.DataFrame({"day": pd.to_datetime(["2025-06-01"] * 2), "wait": pd.to_timedelta([1, 20], "h")})
    assert fit.predict(later).tolist() == [True, False]
