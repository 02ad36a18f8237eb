"""Files as format version 1 wrote them, which every release must open. Never regenerate `stored/`."""

import csv
import json
import shutil

import numpy as np
import pandas as pd
import pytest

import bspmine
from bspmine.runtime import Checkpoints, run
from tests.runtime.test_driver import program
from tests.support import STORED, command, record, succeeds

_CARS = "cars.csv", "--target=last"
INTERRUPTED = {
    "tree": _CARS,
    "forest": (*_CARS, "--trees=3"),
    "mlp": (*_CARS, "--hidden=3", "--epochs=3"),
    "kmeans": ("cars.csv", "--clusters=3"),
    "ga": (*_CARS, "--population=8", "--generations=5"),
    "apriori": ("baskets.dat", "--min-count=2", "--strategy=prefix-search"),
}


def test_a_run_opens_whole():
    assert list(bspmine.load(STORED / "run")) == list(bspmine.frequent_itemsets(STORED / "baskets.dat", min_count=2))


def test_a_prediction_compares_with_its_run(tmp_path):
    (case,) = bspmine.compare(STORED / "plan", STORED / "run", out=tmp_path).cases
    assert (case.formula_is_exact, case.trace.supersteps, case.trace.h_bytes) == (True, 4, 48)
    assert (tmp_path / "report.html").exists()


@pytest.mark.parametrize(
    ("algorithm", "label", "kernel"), [("rbf", "outputs", "forward_gaussians"), ("mlp", "deltas", "backward_layer")]
)
def test_kernels_and_labels_that_were_renamed_are_loaded_under_their_present_names(algorithm, label, kernel, tmp_path):
    folder = STORED / "compared" / algorithm
    (case,) = bspmine.compare(folder / "plan", folder / "run", out=tmp_path).cases
    assert case.formula_is_exact
    assert case.predicted[label].supersteps == case.measured[label].supersteps > 0
    assert min(case.trace.work(kernel, "products", label)) > 0
    assert sum(times.seconds for times in case.predicted.values()) == pytest.approx(case.estimate.seconds.algorithm)
    assert "bells" not in json.dumps([bspmine.load(folder / "plan").as_stored(), case.trace.as_stored()])


def test_a_profile_keeps_its_rates_for_a_kernel_that_was_renamed(tmp_path):
    prediction = json.loads((STORED / "compared" / "rbf" / "plan" / "prediction.json").read_text())
    (old,) = [rate for rate in prediction["borrowed"] if rate["kernel"] == "forward_bells"]
    profile = json.loads((STORED / "machine.json").read_text()) | {"kernels": [old]}
    (tmp_path / "machine.json").write_text(json.dumps(profile))
    seconds = bspmine.load(tmp_path / "machine.json").kernel_seconds("forward_gaussians", {"activations": 1000}, 2)
    assert seconds == pytest.approx(old["per_call"] + 1000 * old["per_unit"]["bells"])


def test_a_sketch_may_name_a_kernel_that_was_renamed(tmp_path):
    seconds = []
    for work in ("pass_bells = { bells = 1e9 }", "pass_gaussians = { activations = 1e9 }"):
        (tmp_path / "sketch.toml").write_text(f"[[strategies.only.steps]]\nkernels = {{ {work} }}\n")
        seconds.append(
            bspmine.predict("sketch", tmp_path / "sketch.toml", ranks=[1], machine="workstation").best.seconds.total
        )
    assert seconds[0] == seconds[1] > 0.1


def test_a_profile_predicts():
    prediction = bspmine.predict("apriori", STORED / "baskets.dat", min_count=2, machine=STORED / "machine.json")
    assert prediction.machine == bspmine.load(STORED / "machine.json")
    assert [estimate.h_bytes for estimate in prediction.predictions[:2]] == [0, 48]
    assert (len(prediction.predictions), "whose rates are nominal" in prediction.warnings[0]) == (8, True)
    (case,) = bspmine.compare(prediction, STORED / "run").cases
    assert not case.mismatches
    assert sum(case.causes.values()) == pytest.approx(case.error)


def test_a_checkpoint_resumes():
    resumed = run(program, Checkpoints(STORED / "checkpoint.npz", "job"), n_ranks=2)
    assert resumed.result == (run(program, None).result[0], [4, 5])


def test_a_run_s_closed_sets_and_rules_open_whole():
    found = bspmine.frequent_itemsets(STORED / "baskets.dat", min_count=2, closed=True, min_confidence=0.5)
    loaded = bspmine.load(STORED / "rules")
    assert (loaded.kind, list(loaded), list(loaded.rules)) == ("closed", list(found), list(found.rules))


@pytest.mark.parametrize("name", ["tree", "forest"])
def test_a_model_opens_whole_and_predicts_as_it_did(tmp_path, name):
    model = bspmine.load(STORED / name)
    model.save(tmp_path / "model.json")
    stored, saved = (json.loads((folder / "model.json").read_text()) for folder in (STORED / name, tmp_path))
    if not model.classes:  # its weighted targets are saved as means, in version 2
        stored["format"] = "bspmine-trees/2"
        scale = stored.pop("scale")
        for old, new in zip(stored["trees"], saved["trees"], strict=True):
            rows, weights, amounts = np.reshape(old.pop("sums"), (-1, 3)).T
            sums = np.ldexp(new.pop("sums"), new.pop("exponents")).reshape(-1, 3)
            assert sums == pytest.approx(np.column_stack([rows, weights, amounts / weights / scale]), rel=1e-15)
    assert saved == stored
    with open(STORED / name / "applied.csv", newline="") as file:
        assert list(map(str, model.predict(STORED / "cars.csv"))) == [row["prediction"] for row in csv.DictReader(file)]


def test_boosted_trees_open_whole_and_predict_as_they_did(tmp_path):
    """The model has three classes, missing numbers and splits of categories."""
    folder = STORED / "boosting"
    model = bspmine.load(folder)
    assert (model.classes, model.n_rounds, len(model.history)) == (["low", "mid", "top"], 4, 5)
    model.save(tmp_path / "model.json")
    assert json.loads((tmp_path / "model.json").read_text()) == json.loads((folder / "model.json").read_text())

    succeeds(command("apply", folder, STORED / "trees" / "sales.csv", "--out", tmp_path / "applied.csv"))
    pd.testing.assert_frame_equal(
        pd.read_csv(tmp_path / "applied.csv"), pd.read_csv(folder / "applied.csv"), rtol=1e-12
    )


@pytest.mark.parametrize("ranks", [None, 3])
def test_interrupted_boosting_resumes_to_the_stored_model(tmp_path, ranks):
    """The checkpoint has the first two of the four rounds."""
    cut = shutil.copytree(STORED / "interrupted" / "boosting", tmp_path / "cut")
    options = "--target=grade --ignore=price --trees=4 --max-leaves=4 --min-samples-leaf=3 --subsample=0.8"
    job = "run", "boosting", "sales.csv", *options.split(), "--resume", "--out", cut
    assert "resumed from" in succeeds(command(*job, cwd=STORED / "trees", ranks=ranks))
    stored = pd.read_csv(STORED / "boosting" / "applied.csv").drop(columns="prediction")
    np.testing.assert_allclose(bspmine.load(cut).predict_proba(STORED / "trees" / "sales.csv"), stored, rtol=1e-6)


@pytest.mark.parametrize("algorithm", ["tree", "forest", "mlp", "kmeans", "ga", "apriori"])
def test_an_interrupted_run_resumes(tmp_path, algorithm):
    job = "run", algorithm, *INTERRUPTED[algorithm]
    cut = shutil.copytree(STORED / "interrupted" / algorithm, tmp_path / "cut")
    assert "resumed from" in succeeds(command(*job, "--resume", "--out", cut, cwd=STORED))
    succeeds(command(*job, "--out", tmp_path / "whole", cwd=STORED))
    results = [record(tmp_path / name)["result"] for name in ("cut", "whole")]
    numbers = [{name: value for name, value in each.items() if isinstance(value, int | float)} for each in results]
    assert numbers[0] == pytest.approx(numbers[1], rel=1e-4)


@pytest.mark.parametrize(
    ("name", "job", "result"),
    [
        ("csv", "kmeans days.csv --clusters=3", "centres.csv"),
        ("parquet", "kmeans days.parquet --clusters=3", "centres.csv"),
        ("baskets", "apriori marked.csv --format=lines --min-count=2", "itemsets.csv"),
    ],
)
def test_a_resumed_run_reads_its_data_as_it_began(tmp_path, name, job, result):
    """The data has dates, codes with leading zeros and NA, all of which a new run reads otherwise."""
    folder = STORED / "editions"
    cut = shutil.copytree(folder / name, tmp_path / "cut")
    assert "resumed from" in succeeds(command("run", *job.split(), "--resume", "--out", cut, cwd=folder))
    pd.testing.assert_frame_equal(pd.read_csv(cut / result), pd.read_csv(folder / f"{name}-{result}"))


@pytest.mark.parametrize("option", ["--missing=NA,EU", "--date-format=%Y-%m-%d"])
def test_a_checkpoint_is_refused_under_other_marks_or_dates(tmp_path, option):
    folder = STORED / "editions"
    cut = shutil.copytree(folder / "csv", tmp_path / "cut")
    refused = command("run", "kmeans", "days.csv", "--clusters=3", option, "--resume", "--out", cut, cwd=folder)
    assert refused.returncode == 2
    assert "was saved from other data" in refused.stderr
