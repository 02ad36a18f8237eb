"""Whatever names a class, a category or an id keeps all its digits."""

import csv
import json
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import bspmine
from bspmine.algorithms.trees.model_reader import open_model
from bspmine.data.tables.schema import Schema
from bspmine.data.tables.table import Column
from tests.data.test_tables import rows_of
from tests.support import STORED, command, record, refusal, succeeds

BIG, HUGE = 2**60, 10**24


def neighbours(first):
    return [first + row % 3 for row in range(12)]


def saved(folder, form, first):
    """A table of x and y, where y is `first` + x."""
    x, y = neighbours(0), neighbours(first)
    if form == "csv":
        (folder / "t").write_text("x,y\n" + "".join(f"{a},{b}\n" for a, b in zip(x, y, strict=True)))
    elif form == "npy":
        with open(folder / "t", "wb") as file:
            np.save(file, np.array([x, y], np.uint64).T)
    else:
        pq.write_table(pa.table({"x": x, "y": pa.array(y, form)}), folder / "t")
    return folder / "t"


FILES = [
    ("csv", BIG),
    ("csv", -BIG),
    ("csv", HUGE),
    ("npy", 2**63),
    (pa.int64(), BIG),
    (pa.uint64(), 2**63),
    (pa.decimal128(25, 0), HUGE),
]


@pytest.mark.slow
@pytest.mark.parametrize("ranks", [1, 2, 3, 13])
@pytest.mark.parametrize(("form", "first"), FILES, ids=str)
def test_targets_and_categories_in_files(tmp_path, form, first, ranks):
    path, expected = saved(tmp_path, form, first), list(map(str, neighbours(first)))
    for reading in ({"target": 2}, {"target": 2, "task": "classify"}, {"categorical": 2}):
        assert [y for _, y in rows_of(path, ranks, **reading)] == expected
    assert [y for _, y in rows_of(path, ranks, target=2, task="regress")] == list(map(float, expected))


def test_all_spellings_of_a_number_are_one_class(tmp_path):
    cells = [f"{BIG + 1}", f"{BIG + 1}.0", f"+{BIG + 1}", "1.152921504606846977e18", "NA", "-nan", "7.00"]
    (tmp_path / "t").write_text("x,y\n" + "".join(f"1,{cell}\n" for cell in cells))
    assert [y for _, y in rows_of(tmp_path / "t", 2, target="y")] == [str(BIG + 1)] * 4 + [None, None, "7"]


def test_fractions_as_classes(tmp_path):
    (tmp_path / "t").write_text("x;y\n1;1,5\n2;1,50\n3;2\n")
    assert rows_of(tmp_path / "t", target="y", task="classify") == [[1, 1.5], [2, 1.5], [3, 2]]
    cells = ["1234567890.123456781", "1234567890.123456782"]
    (tmp_path / "t").write_text("x,y\n" + "".join(f"1,{cell}\n" for cell in cells))
    assert [y for _, y in rows_of(tmp_path / "t", target="y", task="classify")] == cells


@pytest.mark.slow
def test_many_labels_that_a_float_would_merge_need_a_task(tmp_path):
    (tmp_path / "t.csv").write_text("x,y\n" + "".join(f"{row},{BIG + row}\n" for row in range(40)))
    job = "run", "tree", "t.csv", "--target=y"
    assert "give --task classify" in refusal(command(*job, "--out=a", cwd=tmp_path))
    for name, option in (("b", "--task=classify"), ("c", "--criterion=gini")):
        succeeds(command(*job, option, f"--out={name}", cwd=tmp_path))
        assert bspmine.load(tmp_path / name).classes == [str(BIG + row) for row in range(40)]


@pytest.mark.slow
@pytest.mark.parametrize("family", ["tree", "ga", "mlp"])
def test_the_commands_train_score_and_apply(tmp_path, family):
    (tmp_path / "t.csv").write_text("id,y\n" + "".join(f"{HUGE + x},{BIG + x}\n" for x in neighbours(0) * 5))
    (tmp_path / "new.csv").write_text(f"id,y\n{HUGE + 1},{BIG + 1}\n{HUGE + 2},{BIG + 3}\n{HUGE},{BIG + 4}\n")
    options = {"tree": [], "ga": ["--generations=30"], "mlp": ["--epochs=60", "--learning-rate=0.05"]}[family]
    testing = "--test=new.csv", f"--map-label={BIG + 3}={BIG + 2}"
    job = "run", family, "t.csv", "--target=y", "--categorical=id", *options, *testing, "--out=run"
    succeeds(command(*job, cwd=tmp_path, ranks=2 if family == "tree" else None))
    score = record(tmp_path / "run")["result"]["test"]
    assert (score["rows"], score["accuracy"], score["unseen_labels"]) == (2, 1, {str(BIG + 4): 1})
    succeeds(command("apply", "run", "new.csv", "--keep=id", "--out=out.csv", cwd=tmp_path))
    with open(tmp_path / "out.csv") as file:
        found = [(int(row["id"]) - HUGE, int(row["prediction"]) - BIG) for row in csv.DictReader(file)]
    assert found == [(1, 1), (2, 2), (0, 0)]


def test_a_long_label_is_mapped_to_a_short_class_and_scored_as_a_number(tmp_path):
    (tmp_path / "t.csv").write_text("x,y\n0,0\n1,1\n")
    (tmp_path / "new.csv").write_text(f"x,y\n0,{BIG}\n1,{BIG + 1}\n")
    job = "run", "tree", "t.csv", "--target=y", "--test=new.csv"
    succeeds(command(*job, f"--map-label={BIG}=0", f"--map-label={BIG + 1}=1", "--out=a", cwd=tmp_path))
    assert record(tmp_path / "a")["result"]["test"]["confusion"] == [[1, 0], [0, 1]]
    succeeds(command(*job, "--task=regress", "--out=b", cwd=tmp_path))
    assert record(tmp_path / "b")["result"]["test"]["mae"] == pytest.approx(BIG)


@pytest.mark.parametrize("ranks", [1, 3])
def test_a_new_id_is_not_its_neighbour(tmp_path, warned, ranks):
    known = [str(BIG), str(HUGE), "0.1", "True"]
    like = Schema([Column("id", 0, known)], ["id"], has_target=False)
    cells = [f"{BIG}.0", f"{BIG + 1}", "1e24", f"{HUGE + 1}", "0.10000000000000001", "TRUE", "1e999999999"]
    (tmp_path / "t").write_text("id\n" + "\n".join(cells))
    names = [name for (name,) in rows_of(tmp_path / "t", ranks, like=like)]
    assert [name if name in known else None for name in names] == [known[0], None, known[1], None, *known[2:], None]
    assert f"has '{BIG + 1}', '{HUGE + 1}', '1e999999999', which training never saw" in warned.text


COLUMNS = {
    "nullable": (BIG, lambda ids: pd.DataFrame({"id": pd.array(ids, "Int64"), "x": 0.5})),
    "objects": (HUGE, lambda ids: pd.DataFrame({"id": np.array(ids, object), "x": 0.5})),
    "categorical": (HUGE, lambda ids: pd.DataFrame({"id": pd.Categorical(np.array(ids, object)), "x": 0.5})),
    "polars": (2**63, lambda ids: pl.DataFrame({"id": pl.Series(ids, dtype=pl.UInt64), "x": 0.5})),
    "128 bits": (HUGE, lambda ids: pl.DataFrame({"id": pl.Series(ids, dtype=pl.Int128), "x": 0.5})),
    "object array": (HUGE, lambda ids: np.array([[each, 0.5] for each in ids], object)),
    "among floats": (BIG, lambda ids: [[0.5 if each is None else each, 0.5] for each in ids]),
}


@pytest.mark.parametrize(("first", "form"), COLUMNS.values(), ids=COLUMNS)
def test_an_estimator_s_categories(first, form):
    X, y = form([*neighbours(first), None]), [*neighbours(0), 3]
    tree = bspmine.DecisionTreeClassifier(categorical=[0]).fit(X, y)
    assert tree.predict(X).tolist() == y
    assert tree.model_.predict(X).tolist() == list(map(str, y))


LABELS = {
    "list": (2**63 - 2, list),
    "long list": (HUGE, list),
    "array": (2**63, lambda y: np.array(y, np.uint64)),
    "nullable": (BIG, lambda y: pd.Series(y, dtype="Int64")),
    "categorical": (BIG, lambda y: pd.Series(y, dtype="category")),
    "long categorical": (HUGE, lambda y: pd.Series(y, dtype="category")),
    "nullable array": (BIG, lambda y: pd.array(y, "Int64")),
    "nullable index": (BIG, lambda y: pd.Index(y, "Int64")),
    "polars": (BIG, pl.Series),
    "decimals": (HUGE, lambda y: pa.array(map(Decimal, y))),
}


@pytest.mark.parametrize(("first", "form"), LABELS.values(), ids=LABELS)
def test_an_estimator_s_labels(first, form):
    X, y = np.array([neighbours(0)]).T, neighbours(first)
    tree = bspmine.DecisionTreeClassifier().fit(X, form(y))
    assert (tree.predict(X).tolist(), tree.model_.classes) == (y, list(map(str, y[:3])))
    assert (tree.score(X, form(y)), tree.score(X, form(y[1:] + y[:1]))) == (1, 0)


def test_a_stored_model_with_long_categories_predicts_as_it_did(tmp_path):
    folder = STORED / "labels"
    with open(folder / "applied.csv") as file:
        expected = [row["prediction"] for row in csv.DictReader(file)]
    assert open_model(folder / "model.json").predict(folder / "accounts.csv").tolist() == expected
    job = "run", "tree", folder / "accounts.csv", "--target=y", "--task=classify", "--categorical=account"
    succeeds(command(*job, "--out=run", cwd=tmp_path))
    old, new = (json.loads((each / "model.json").read_text()) for each in (folder, tmp_path / "run"))
    assert (new["columns"], new["classes"]) == (old["columns"], old["classes"])
