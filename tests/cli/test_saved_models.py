"""What is saved opens, and `apply` writes the format that the file's name asks for."""

import pickle

import numpy as np
import pandas as pd
import pyarrow.parquet
import pytest

import bspmine
from bspmine import InputError
from bspmine.data.writers import Field, ParquetWriter
from bspmine.runtime.memory_budget import MemoryBudget
from tests.support import command, python, refusal, succeeds

ESTIMATORS = {
    "DecisionTreeClassifier": {},
    "DecisionTreeRegressor": {},
    "RandomForestClassifier": {"n_estimators": 3},
    "RandomForestRegressor": {"n_estimators": 3},
    "GradientBoostingClassifier": {"n_estimators": 3},
    "GradientBoostingRegressor": {"n_estimators": 3},
    "MLPClassifier": {"max_iter": 3},
    "MLPRegressor": {"max_iter": 3},
    "RBFClassifier": {"max_iter": 3},
    "RBFRegressor": {"max_iter": 3},
    "GeneticRuleClassifier": {"generations": 5},
    "KMeans": {"n_clusters": 3},
}


@pytest.fixture(scope="module")
def frame():
    rng = np.random.default_rng(0)
    frame = pd.DataFrame(rng.normal(size=(200, 2)).round(2), columns=["a", "b"])
    frame["id"] = [f"{10**18 + row}" for row in range(200)]
    frame["label"] = np.where(frame.a > frame.b, "=up", "down")
    return frame


@pytest.mark.parametrize("name", ESTIMATORS)
def test_a_saved_model_opens_and_applies(frame, tmp_path, name):
    features = frame[["a", "b"]]
    estimator = getattr(bspmine, name)(**ESTIMATORS[name])
    estimator.fit(features, frame.label if "Classifier" in name else frame.a * 3)
    expected = estimator.predict(features).tolist()
    if "Regressor" in name:
        expected = pytest.approx(expected, rel=1e-6)
    estimator.model_.save(tmp_path / "saved")
    frame[["id", "b", "a"]].to_csv(tmp_path / "new.csv", index=False)

    succeeds(command("apply", "saved", "new.csv", "--keep=id", "--out=p.parquet", cwd=tmp_path))
    applied = pyarrow.parquet.read_table(tmp_path / "p.parquet").to_pydict()
    assert applied["id"] == frame.id.tolist()
    assert applied["prediction"] == expected
    for model in (bspmine.load(tmp_path / "saved"), pickle.loads(pickle.dumps(estimator))):
        assert model.predict(features).tolist() == expected


@pytest.fixture(scope="module")
def folder(frame, tmp_path_factory):
    folder = tmp_path_factory.mktemp("saved")
    frame.to_csv(folder / "t.csv", index=False)
    frame[:2].to_csv(folder / "two.csv", index=False)
    succeeds(command("run", "tree", "t.csv", "--target=label", "--ignore=id", "--out=run", cwd=folder))
    return folder


@pytest.mark.slow
@pytest.mark.parametrize(("data", "ranks"), [("t.csv", 2), ("t.csv", 3), ("two.csv", 3)])
@pytest.mark.parametrize("name", ["p.parquet", "p.csv.gz"])
def test_the_ranks_parts_are_joined_in_order(frame, folder, tmp_path, data, ranks, name):
    succeeds(command("apply", "run", data, "--keep=id", "--out", tmp_path / name, cwd=folder, ranks=ranks))
    expected = frame if data == "t.csv" else frame[:2]
    if name.endswith(".parquet"):
        applied = pd.read_parquet(tmp_path / name)
        assert applied.prediction.tolist() == expected.label.tolist()
    else:
        applied = pd.read_csv(tmp_path / name, dtype={"id": str})
        assert applied.prediction.tolist() == expected.label.replace("=up", "'=up").tolist()
    assert list(applied) == ["id", "prediction", "probability =up", "probability down"]
    assert applied.id.tolist() == expected.id.tolist()
    assert [path.name for path in tmp_path.iterdir()] == [name]


def test_suggestions_as_parquet(tmp_path):
    (tmp_path / "b.dat").write_text("tea milk\ntea milk\ntea\nsalt\n")
    succeeds(command("run", "apriori", "b.dat", "--min-count=2", "--min-confidence=0.5", "--out=run", cwd=tmp_path))
    succeeds(command("apply", "run", "b.dat", "--out=p.parquet", cwd=tmp_path))
    applied = pyarrow.parquet.read_table(tmp_path / "p.parquet").to_pydict()
    assert applied["basket"] == [1, 2, 3, 4]
    assert applied["prediction"] == ["[]", "[]", '["milk"]', "[]"]
    assert applied["confidence"] == [None, None, 2 / 3, None]


@pytest.mark.parametrize("name", ["t.csv", "run/trace.json"])
def test_another_file_is_no_model(folder, name):
    assert f"{name}: is not a model" in refusal(command("apply", name, "t.csv", "--out=never.csv", cwd=folder))
    with pytest.raises(InputError, match="is no model, prediction or profile"):
        bspmine.load(folder / name)


def test_a_model_is_not_saved_over_a_folder(folder):
    with pytest.raises(IsADirectoryError, match="run: is a folder; give the name of a file"):
        bspmine.load(folder / "run").save(folder / "run")


def test_a_parquet_index_that_outgrows_the_memory_is_refused(tmp_path):
    writer = ParquetWriter(tmp_path / "p", [Field(f"c{index}", float) for index in range(100)], MemoryBudget(2**20))
    with pytest.raises(InputError, match="write CSV"):
        writer.write([0.0] * 100 for _ in range(10_000))
    writer.close()


PEAK = """
from bspmine.cli.main import main
from bspmine.runtime.resources import peak_memory
main()
print(peak_memory())
"""


@pytest.mark.slow
@pytest.mark.parametrize("name", ["p.csv", "p.parquet"])
def test_apply_keeps_to_a_budget_with_many_classes_and_long_text(tmp_path, name):
    """The outputs alone take 92 MiB, and the notes 57 MiB."""
    classes = pd.DataFrame({"x": range(400), "y": [f"c{number}" for number in range(400)]})
    classes = pd.concat([classes] * 3)
    bspmine.DecisionTreeClassifier().fit(classes[["x"]], classes.y).model_.save(tmp_path / "saved")
    new = pd.DataFrame({"note": [f"note {row:5}" * 200 for row in range(30_000)], "x": np.arange(30_000) % 400})
    new.to_csv(tmp_path / "new.csv", index=False)
    words = "apply", "saved", "new.csv", "--keep=note", "--memory=300M", "--out", name
    assert int(succeeds(python("-c", PEAK, *words, cwd=tmp_path)).split()[-1]) <= 300 * 2**20
    if name == "p.csv":
        applied = pd.read_csv(tmp_path / name, usecols=["note", "prediction"])
    else:
        applied = pd.read_parquet(tmp_path / name, columns=["note", "prediction"])
    assert applied.note.tolist() == new.note.tolist()
    assert applied.prediction.tolist() == [f"c{number}" for number in new.x]
