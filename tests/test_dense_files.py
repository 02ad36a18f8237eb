"""Saved clusters and networks, and those that version 0.4.0 stored."""

import json
import pickle
import shutil

import numpy as np
import pandas as pd
import pytest

import bspmine
from bspmine.algorithms.clustering import files as clustering_files
from bspmine.algorithms.neural import files as neural_files
from costmodel.files import FormatError
from tests.support import STORED, command, record, succeeds

DENSE = STORED / "dense"
RATES = pd.read_csv(DENSE / "rates.csv")
OPENERS = {"kmeans": clustering_files.open_model, "mlp": neural_files.open_model, "rbf": neural_files.open_model}
INTERRUPTED = {
    "reproducible": "mlp rates.csv --target y --ignore rate --hidden 3 --epochs 4 --reproducible",
    "rbf": "rbf rates.csv --target y --ignore rate --centres 3 --epochs 4",
    "searches": "kmeans rates.csv --clusters 5 --restarts 2 --tolerance 0 --init random",
    "restarts": "kmeans rates.csv --clusters 5 --restarts 3 --strategy restarts",
}


def fitted_model(kind):
    X = RATES[["x", "rate", "kind"]]
    if kind == "kmeans":
        return bspmine.KMeans(3, scale=True).fit(X).model_
    if kind == "mlp":
        return bspmine.MLPClassifier(4, max_iter=3, early_stopping=True).fit(X, RATES.y > 9).model_
    return bspmine.RBFRegressor(4, max_iter=3, dtype="float64").fit(X, RATES.y).model_


@pytest.mark.parametrize("kind", OPENERS)
@pytest.mark.parametrize("name", ["mine", "model.json", "model.npy"])
def test_a_saved_model_is_one_file_that_opens_and_pickles(tmp_path, kind, name):
    (tmp_path / "history.csv").write_text("someone else's")
    model = fitted_model(kind)
    model.save(tmp_path / name)
    assert {path.name for path in tmp_path.iterdir()} == {name, "history.csv"}
    assert (tmp_path / "history.csv").read_text() == "someone else's"
    opened = OPENERS[kind](tmp_path / name)
    for copy in (opened, pickle.loads(pickle.dumps(opened))):
        assert np.array_equal(copy.predict(RATES), model.predict(RATES))
        assert repr(copy) == repr(model)


@pytest.mark.parametrize("name", ["KMeans", "MLPClassifier", "MLPRegressor", "RBFClassifier", "RBFRegressor"])
def test_a_fitted_estimator_pickles_after_it_has_predicted(name):
    X = RATES[["x", "rate", "kind"]]
    y = RATES.y > 9 if name.endswith("Classifier") else RATES.y
    fitted = getattr(bspmine, name)(3, max_iter=2, n_ranks=2).fit(X, y)
    expected = fitted.predict(X)
    buffers = []
    pickled = pickle.dumps(fitted, protocol=5, buffer_callback=buffers.append)
    read_only = [bytes(buffer.raw()) for buffer in buffers]  # as joblib maps them into its workers
    for copy in (pickle.loads(pickle.dumps(fitted)), pickle.loads(pickled, buffers=read_only)):
        assert np.array_equal(copy.predict(X), expected)


@pytest.mark.parametrize("kind", OPENERS)
def test_a_released_model_predicts_as_it_did_with_or_without_its_run(tmp_path, kind):
    for path in (DENSE / kind).glob("model.*"):
        shutil.copy(path, tmp_path)
    alone = OPENERS[kind](tmp_path / "model.json")
    alone.save(tmp_path / "again")
    expected = pd.read_csv(DENSE / kind / "applied.csv")["prediction"]
    for model in (bspmine.load(DENSE / kind), alone, OPENERS[kind](tmp_path / "again")):
        np.testing.assert_allclose(model.predict(DENSE / "rates.csv"), expected, rtol=1e-12)
        assert "nan" not in repr(model)


def test_a_run_s_network_names_the_weights_that_it_lacks(tmp_path):
    shutil.copy(DENSE / "mlp" / "model.json", tmp_path)
    with pytest.raises(FormatError, match=r"needs its model\.npy beside it"):
        neural_files.open_model(tmp_path / "model.json")


@pytest.mark.parametrize(
    ("kind", "damage"),
    [
        ("mlp", {"weights": "AAAA"}),
        ("mlp", {"weights": "é"}),
        ("mlp", {"checksum": 1}),
        ("mlp", {"losses": [1, 2]}),
        ("mlp", {"kept_epoch": 99}),
        ("mlp", {"algorithm": "rbf"}),
        ("rbf", {"algorithm": "tree"}),
        ("kmeans", {"inertias": "x"}),
        ("kmeans", {"centres": [[1.0]]}),
    ],
)
def test_a_damaged_saved_model_is_named(tmp_path, kind, damage):
    path = tmp_path / "mine.json"
    fitted_model(kind).save(path)
    path.write_text(json.dumps(json.loads(path.read_text()) | damage))
    with pytest.raises(FormatError, match=r"mine\.json: "):
        OPENERS[kind](path)


@pytest.mark.parametrize("name", INTERRUPTED)
def test_a_released_checkpoint_resumes(tmp_path, name):
    job = "run", *INTERRUPTED[name].split()
    cut = shutil.copytree(DENSE / "interrupted" / name, tmp_path / "cut")
    assert "resumed from" in succeeds(command(*job, "--resume", "--out", cut, cwd=DENSE))
    succeeds(command(*job, "--out", tmp_path / "whole", cwd=DENSE))
    measure = "inertia" if job[1] == "kmeans" else "loss"
    assert record(cut)["result"][measure] == pytest.approx(record(tmp_path / "whole")["result"][measure], rel=1e-5)
    histories = [pd.read_csv(folder / "history.csv")[measure] for folder in (cut, tmp_path / "whole")]
    if name == "searches":  # both end in the same clusters, so the last bit of the stored one decides which is kept
        assert histories[0].is_monotonic_decreasing
        histories = [history.iloc[-3:] for history in histories]
    np.testing.assert_allclose(*histories, rtol=1e-5)
