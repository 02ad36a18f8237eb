"""Rule learning from the command line."""

import pandas as pd
import pytest

import bspmine
from bspmine.data.tables.agrawal import Agrawal
from tests.cli.test_trees import write
from tests.support import command, record, refusal, succeeds

OPTIONS = {"target": "class", "holdout": "20%", "generations": 40, "population": 60}
FLAGS = [f"--{name}={value}" for name, value in OPTIONS.items()]


@pytest.fixture(scope="module")
def loans(tmp_path_factory):
    folder = tmp_path_factory.mktemp("loans")
    data = write(folder / "loans.csv", Agrawal(9000, 2))
    return data, folder / "run", succeeds(command("run", "ga", data, *FLAGS, "--out", folder / "run"))


def test_a_run_prints_its_rules_and_writes_its_files(loans):
    _, folder, printed = loans
    names = "run.json trace.json result.html model.json rules.txt rules.sql history.csv history.svg"
    assert {path.name for path in folder.iterdir()} == set(names.split())
    model, summary = bspmine.load(folder), record(folder)["result"]
    assert str(model) in printed and (folder / "rules.txt").read_text() == model.to_text()
    assert summary["holdout"]["accuracy"] == pytest.approx(model.training_accuracy, abs=0.04)
    assert model.training_accuracy > 0.7 and summary["generations"] == 40  # the commoner class has 61%
    assert summary["holdout"]["rows"] + sum(sum(rule.counts) for rule in model.rules) == 9000


@pytest.mark.slow
@pytest.mark.parametrize(("ranks", "strategy"), [(2, "rows"), (3, "columns")])
def test_mpi_ranks_write_the_same_model(loans, tmp_path, ranks, strategy):
    data, folder, _ = loans
    succeeds(command("run", "ga", data, *FLAGS, "--strategy", strategy, "--out", tmp_path, ranks=ranks))
    assert (tmp_path / "model.json").read_bytes() == (folder / "model.json").read_bytes()
    assert record(tmp_path)["result"] == record(folder)["result"]


def test_apply_predicts_each_row(loans, tmp_path):
    data, folder, _ = loans
    assert "new data: accuracy" in succeeds(command("apply", folder, data, "--keep=age", "--out", tmp_path / "a.csv"))
    applied = pd.read_csv(tmp_path / "a.csv")
    assert list(applied) == ["age", "prediction", "probability A", "probability B"]
    assert applied.prediction.tolist() == bspmine.load(folder).predict(data).tolist()


def test_a_prediction_has_the_run_s_traffic_and_about_its_work(loans):
    data, folder, _ = loans
    prediction = bspmine.predict("ga", data, ranks=[1, 3], machine="workstation", **OPTIONS)
    (case,), run = bspmine.compare(prediction, folder).cases, record(folder)
    assert case.formula_is_exact and prediction.predictions[0].supersteps == run["supersteps"]
    counts = prediction.predictions[0].counts
    assert counts == pytest.approx({name: run["counts"][name] for name in counts}, rel=0.1)
    assert [each.strategy for each in prediction.predictions[::2]] == ["rows", "population", "columns"]


def test_another_strategy_s_option_is_refused(loans, tmp_path):
    line = refusal(command("run", "ga", loans[0], *FLAGS, "--islands=4", "--out", tmp_path))
    assert "--islands is for --strategy islands" in line
