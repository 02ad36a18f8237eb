"""The worked examples of docs/architecture.md, each added to a copy of the package as that page says."""

import re
import shutil

import numpy as np
import pandas as pd
import pytest
from sklearn.neighbors import NearestCentroid

import bspmine
from tests.support import ROOT, command, python, record, refusal, succeeds

PAGE = (ROOT / "docs" / "architecture.md").read_text()
FAMILY = ROOT / "examples" / "nearest_mean"
TABLE = "t.csv", "--target", "y"


@pytest.fixture
def table(tmp_path):
    random = np.random.default_rng(0)
    frame = pd.DataFrame(random.normal(size=(600, 3)).round(3), columns=["a", "b", "c"])
    frame["y"] = np.digitize(frame["a"] + frame["b"], [-1, 1])
    frame.to_csv(tmp_path / "t.csv", index=False)
    return frame


@pytest.fixture
def algorithms(tmp_path):
    """The folder of families in a copy of the package, with its compiled kernels."""
    for package in ("bspmine", "costmodel"):
        shutil.copytree(ROOT / package, tmp_path / "copy" / package)
    return tmp_path / "copy" / "bspmine" / "algorithms"


def in_copy(folder, *words):
    return succeeds(python("-m", "bspmine", *words, cwd=folder, env={"PYTHONPATH": str(folder / "copy")}))


def apply_diff(path, number):
    """Make the change that the page shows in its diff of this number. Each added line follows the line above it."""
    lines = path.read_text().splitlines()
    place = 0
    for line in re.findall(r"```diff\n(.*?)```", PAGE, re.DOTALL)[number].splitlines():
        if line.startswith("+"):
            place += 1
            lines.insert(place, line[1:])
        elif line.strip() != "…":
            place = lines.index(line[1:])
    path.write_text("\n".join(lines) + "\n")


def test_the_page_quotes_the_examples_as_they_are():
    quotes = re.findall(r"```python\n# (examples/\S+)\n(.*?)```", PAGE, re.DOTALL)
    assert len(quotes) >= 4
    for path, quote in quotes:
        assert quote in (ROOT / path).read_text(), path


@pytest.mark.slow
def test_a_new_strategy_is_one_file_and_one_line(tmp_path, table, algorithms):
    shutil.copy(ROOT / "examples" / "strategy" / "total_exchange.py", algorithms / "clustering")
    apply_diff(algorithms / "clustering" / "__init__.py", 0)
    in_copy(tmp_path, "predict", "kmeans", "t.csv", "--ranks", 3, "--machine", "workstation", "--out", "plan")
    for strategy in ("rows", "total-exchange"):
        in_copy(tmp_path, "run", "kmeans", "t.csv", "--strategy", strategy, "-n", 3, "--out", strategy)

    by_rows, by_total = bspmine.compare(tmp_path / "plan", tmp_path / "rows", tmp_path / "total-exchange").cases
    assert (by_total.run.strategy, by_total.formula_is_exact) == ("total-exchange", True)
    assert by_total.run.h_bytes > by_rows.run.h_bytes
    assert by_total.estimate.h_bytes > by_rows.estimate.h_bytes
    assert (tmp_path / "total-exchange" / "model.json").read_bytes() == (tmp_path / "rows" / "model.json").read_bytes()


@pytest.mark.slow
def test_a_new_family_is_one_folder_and_its_entry(tmp_path, table, algorithms):
    shutil.copytree(FAMILY, algorithms / "nearest_mean")
    apply_diff(algorithms / "__init__.py", 1)
    assert "By default 0.0." in in_copy(tmp_path, "run", "nearest-mean", "--help")

    threads = "-n", 2, "--transport", "threads"
    in_copy(tmp_path, "calibrate", "--algorithm", "nearest-mean", *threads, "--out", "machine.json")
    in_copy(tmp_path, "predict", "nearest-mean", *TABLE, "--ranks", "2", "--machine", "machine.json", "--out", "plan")
    in_copy(tmp_path, "run", "nearest-mean", *TABLE, "-n", 2, "--out", "run")
    (case,) = bspmine.compare(tmp_path / "plan", tmp_path / "run").cases
    assert 'label = "class sums"' in (tmp_path / "plan" / "sketch.toml").read_text()
    assert (case.formula_is_exact, case.estimate.h_bytes) == (True, record(tmp_path / "run")["h_bytes"])

    in_copy(tmp_path, "apply", "run", "t.csv", "--memory", "1G", "--out", "p.csv")
    X = table[["a", "b", "c"]]
    expected = NearestCentroid().fit(X, table["y"]).predict(X)
    assert pd.read_csv(tmp_path / "p.csv")["prediction"].tolist() == expected.tolist()


@pytest.mark.slow
def test_the_same_folder_is_a_plug_in(tmp_path, table):
    plugin = f"{FAMILY / '__init__.py'}:NEAREST_MEAN"
    printed = succeeds(command("run", plugin, *TABLE, "--holdout", "20%", "-n", 3, "--out", "run", cwd=tmp_path))
    assert re.search(r"holdout: accuracy [89]\d", printed)
    succeeds(command("apply", "run", "t.csv", "--algorithm", plugin, "--out", "p.csv", cwd=tmp_path))
    assert len(pd.read_csv(tmp_path / "p.csv")) == len(table)
    with pytest.raises(bspmine.InputError, match="that family's `load`"):
        bspmine.load(tmp_path / "run")
    assert "--shrink must be" in refusal(command("run", plugin, *TABLE, "--shrink", 1, "--out", "x", cwd=tmp_path))
