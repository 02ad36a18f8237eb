"""Trees from the command line."""

import csv

import numpy as np
import pytest

import bspmine
from bspmine.data.tables.agrawal import BLOCK_ROWS, Agrawal
from tests.support import STORED, command, public_data, record, refusal, slow, succeeds

CARS = "id,Age,CarType,Risk\n" + "".join(
    f"c{row},{line}\n"
    for row, line in enumerate(
        ["23,family,High", "17,sports,High", "43,sports,High", "68,family,=Low", "32,truck,=Low"]
    )
)


def write(path, data):
    path.write_bytes(b"".join(data.text(first, data.rows) for first in range(0, data.rows, BLOCK_ROWS)))
    return path


@pytest.fixture(scope="module")
def adult(tmp_path_factory):
    folder, tables = tmp_path_factory.mktemp("adult"), public_data() / "tables"
    job = "run", "tree", tables / "adult.data", "--target", "last", "--prune", "mdl"
    return folder, job, command(*job, "--test", tables / "adult.test", "--out", folder)


def test_labels_that_training_never_saw_are_not_scored_as_errors(adult):
    folder, _, finished = adult
    assert "no row can be scored; 16,281 have labels that training never saw" in succeeds(finished)
    assert "'<=50K.', '>50K.'" in finished.stderr
    assert "--map-label" in finished.stderr
    assert record(folder)["result"]["test"]["accuracy"] is None
    assert {path.name for path in folder.iterdir()} == {
        "run.json",
        "trace.json",
        "result.html",
        "model.json",
        "tree.txt",
        "tree.sql",
        "tree.svg",
    }


@pytest.mark.parametrize(
    ("ranks", "flags"),
    [
        (2, ("--strategy=subtree",)),
        (3, ("--threads=2", "--scheme=mwk")),
        (4, ("--strategy=rows",)),
        slow(7, ("--strategy=rows",)),
    ],
)
def test_mpi_ranks_write_the_same_model_and_mapped_labels_are_scored(adult, tmp_path, ranks, flags):
    folder, job, _ = adult
    test = (
        "--test",
        public_data() / "tables" / "adult.test",
        "--map-label",
        "<=50K.=<=50K",
        "--map-label",
        ">50K.=>>50K",
    )
    printed = succeeds(command(*job, *flags, *test, "--out", tmp_path, ranks=ranks))
    assert (tmp_path / "model.json").read_bytes() == (folder / "model.json").read_bytes()
    score = record(tmp_path)["result"]["test"]
    assert np.sum(score["confusion"], axis=1).tolist() == [12_435, 3846]
    assert score["accuracy"] == np.trace(score["confusion"]) / 16_281 > 0.85
    assert "true \\ predicted" in printed


@pytest.mark.slow
def test_apply_gives_the_model_s_predictions_in_order_on_any_ranks(adult, tmp_path):
    test = public_data() / "tables" / "adult.test"
    succeeds(command("apply", adult[0], test, "--keep", 3, "--out", "out.csv", ranks=3, cwd=tmp_path))
    with open(tmp_path / "out.csv", newline="") as file:
        header, *rows = csv.reader(file)
    model = bspmine.load(adult[0])
    assert (header, rows[0][0]) == (["3", "prediction", "probability <=50K", "probability >50K"], "226802")
    assert [row[1] for row in rows] == model.predict(test).tolist()
    assert [list(map(float, row[2:])) for row in rows] == model.predict_proba(test).tolist()
    assert [path.name for path in tmp_path.iterdir()] == ["out.csv"]


@pytest.mark.slow
def test_apply_goes_by_the_training_columns(tmp_path):
    (tmp_path / "cars.csv").write_text(CARS)
    succeeds(command("run", "tree", "cars.csv", "--target=risk", "--ignore=id", "-n", 7, "--out=run", cwd=tmp_path))
    (tmp_path / "new.csv").write_text("cartype;who;AGE\nboat;@x;50\nsports;y;NA\n")
    succeeds(command("apply", "run", "new.csv", "--keep", "who", "--out", "out.csv", cwd=tmp_path))
    assert (tmp_path / "out.csv").read_text().splitlines()[1:] == ["'@x,'=Low,1.0,0.0", "y,High,0.0,1.0"]
    for text, flags, cause in [
        ("Age,Car\n1,a\n", (), "has no column 'CarType', which the model needs"),
        ("Age,CarType\n1,a\nold,b\n", (), "line 3 has 'old' in column 'Age', where the model needs a number"),
        (CARS, ("--top", 2), "--top has no meaning for a model of tree"),
    ]:
        (tmp_path / "new.csv").write_text(text)
        assert cause in refusal(command("apply", "run", "new.csv", *flags, "--out", "out.csv", cwd=tmp_path))


def test_a_forest_s_regression_is_scored_out_of_bag_and_on_held_out_rows(tmp_path):
    wine = public_data() / "tables" / "winequality-white.csv"
    job = "forest", wine, "--target=quality", "--task=regress", "--trees=20", "--holdout=25%", "--out", tmp_path
    assert "trees: roughly" in succeeds(command("run", *job, "-v", ranks=2))
    found = record(tmp_path)["result"]
    assert found["holdout"]["rows"] + found["out_of_bag"]["rows"] == pytest.approx(4898, abs=3)
    assert 0.4 < found["out_of_bag"]["r2"] < found["holdout"]["r2"] + 0.05 < 0.65
    assert max(found["importances"], key=found["importances"].get) == "alcohol"


@pytest.mark.slow
@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        ((), "which column is to be predicted? give --target"),
        (("--target=Cost",), "cars.csv: has no column 'Cost'"),
        (("--target=Risk", "--task=regress"), "line 2 has 'High' in column 'Risk', where regression needs"),
        (("--target=Risk", "--class-weight=Mid=2"), "--class-weight names 'Mid'"),
        (("--target=Risk", "--test=absent.csv"), "absent.csv: No such file"),
        (("--target=Risk", "--holdout=20"), "--holdout must be above 0 and below 100%"),
    ],
)
def test_mistakes(tmp_path, flags, cause):
    (tmp_path / "cars.csv").write_text(CARS)
    assert cause in refusal(command("run", "tree", "cars.csv", *flags, "-n", 2, "--out=run", cwd=tmp_path))


@pytest.fixture(scope="module")
def large(tmp_path_factory):
    return write(tmp_path_factory.mktemp("large") / "f7.csv", Agrawal(900_000, 7, perturbation=0.02))


@pytest.mark.slow
def test_lists_larger_than_the_budget_stay_within_it(adult, large, tmp_path):
    memory_limit = record(adult[0])["peak_memory_bytes"] // 2**20 + 60
    job = "run", "tree", large, "--target=class", "--max-depth=6"
    succeeds(command(*job, "--memory", f"{memory_limit}M", "--scratch=.", "--out=cramped", cwd=tmp_path))
    succeeds(command(*job, "--out=free", cwd=tmp_path))
    assert (
        record(tmp_path / "cramped")["peak_memory_bytes"]
        <= memory_limit * 2**20
        < record(tmp_path / "free")["peak_memory_bytes"]
    )
    assert (tmp_path / "cramped" / "model.json").read_bytes() == (tmp_path / "free" / "model.json").read_bytes()
    assert sorted(path.name for path in tmp_path.iterdir()) == ["cramped", "free"]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("algorithm", "strategy", "options"),
    [
        ("tree", "rows", {"max_depth": 10}),
        ("tree", "attributes", {}),
        ("tree", "subtree", {"max_depth": 14}),
        ("forest", "trees", {"trees": 4, "max_depth": 8}),
    ],
)
def test_a_pilot_of_a_tenth_foresees_the_counts(large, tmp_path, algorithm, strategy, options):
    flags = [f"--{name.replace('_', '-')}={value}" for name, value in options.items()]
    succeeds(
        command("run", algorithm, large, "--target=class", *flags, "--strategy", strategy, "--out", tmp_path, ranks=2)
    )
    plan = bspmine.predict(
        algorithm, large, target="class", strategy=strategy, ranks=[2], machine=STORED / "machine.json", **options
    )
    (case,) = bspmine.compare(plan, tmp_path, out=tmp_path if strategy == "rows" else None).cases
    assert (plan.pilot.rows_read <= 90_000, case.formula_is_exact) == (True, True)
    assert case.count_error == pytest.approx(0, abs=0.2)
    assert case.estimate.h_bytes == pytest.approx(case.run.h_bytes, rel=0.35)
    assert case.estimate.counts["N"] == pytest.approx(case.run.counts["N"], rel=0.35)
