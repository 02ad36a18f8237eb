"""`bspmine run boosting` under a real mpiexec, and the commands that take its folder."""

import os
import subprocess
import sys

import lightgbm
import numpy as np
import pandas as pd
import pytest

import bspmine
from bspmine.runtime.launcher import find_mpiexec
from tests.cluster.slurm import until
from tests.support import ROOT, command, record, refusal, slow, succeeds

JOBS = {
    "two classes": ("--target=late", "--ignore=grade,delay", "--subsample=0.8", "--class-weight=balanced"),
    "three classes": ("--target=grade", "--ignore=late,delay", "--max-features=0.5", "--early-stopping"),
    "a number": ("--target=delay", "--ignore=late,grade", "--loss=absolute_error"),
}
COMMON = "--trees=8", "--holdout=20%", "--holdout-latest=day"
MIB = 2**20


def trips(n_rows):
    """Return a table with a date, a category, missing values and three targets. Its rows are sorted by the targets."""
    random = np.random.default_rng(0)
    frame = pd.DataFrame(random.normal(size=(n_rows, 2)).round(3), columns=["load", "wind"])
    frame["line"] = random.choice(list("abcdef"), n_rows)
    frame["day"] = pd.Timestamp("2024-01-01") + pd.to_timedelta(random.integers(0, 300, n_rows), "D")
    noise = 0.3 * random.normal(size=n_rows)
    frame["delay"] = (frame["load"] + abs(frame["wind"]) + frame["line"].isin(["b", "e"]) + noise).round(2)
    frame["late"] = np.where(frame["delay"] > 1.5, "yes", "no")
    frame["grade"] = pd.cut(frame["delay"], [-np.inf, 0.5, 2, np.inf], labels=["good", "fair", "poor"])
    frame.loc[::13, "wind"] = np.nan
    frame.loc[::17, "line"] = None
    return frame.sort_values("delay")


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    """It has trips.csv, and a run of each job in one process."""
    folder = tmp_path_factory.mktemp("boosting")
    trips(1500).to_csv(folder / "trips.csv", index=False)
    for name, flags in JOBS.items():
        succeeds(command("run", "boosting", "trips.csv", *flags, *COMMON, "--out", name, cwd=folder))
    return folder


def results(run):
    return {path.name: path.read_bytes() for path in run.iterdir() if path.name not in ("run.json", "trace.json")}


@pytest.mark.parametrize(
    ("name", "strategy", "ranks"),
    [
        slow("two classes", "rows", 1),
        ("two classes", "rows", 2),
        slow("two classes", "attributes", 3),
        ("three classes", "attributes", 2),
        slow("three classes", "rows", 3),
        slow("a number", "attributes", 2),
        slow("a number", "rows", 3),
    ],
)
def test_any_ranks_write_the_same_files_and_scores(folder, tmp_path, name, strategy, ranks):
    job = "run", "boosting", "trips.csv", *JOBS[name], *COMMON, "--strategy", strategy
    succeeds(command(*job, "--out", tmp_path, cwd=folder, ranks=ranks))
    run = record(tmp_path)
    assert (run["ranks"], run["strategy"]) == (ranks, strategy)
    assert results(tmp_path) == results(folder / name)
    assert run["result"] == record(folder / name)["result"]
    assert next(iter(run["result"]["holdout"]["permutation_importance"])) == "load"


@pytest.mark.slow
@pytest.mark.parametrize("strategy", ["rows", "attributes"])
def test_more_ranks_than_rows(tmp_path, strategy):
    (tmp_path / "t.csv").write_text("x,line,y\n1,a,no\n2,a,no\n8,b,yes\n")
    job = "run", "boosting", "t.csv", "--target=y", "--trees=10", "--min-samples-leaf=1"
    succeeds(command(*job, "--out=one", cwd=tmp_path))
    succeeds(command(*job, "--strategy", strategy, "--out=four", cwd=tmp_path, ranks=4))
    assert results(tmp_path / "four") == results(tmp_path / "one")
    assert bspmine.load(tmp_path / "four").predict(tmp_path / "t.csv").tolist() == ["no", "no", "yes"]


@pytest.mark.parametrize("name", JOBS)
def test_apply_and_lightgbm_give_the_same_predictions(folder, tmp_path, name):
    new = trips(200)
    new.loc[:20, "line"] = "never seen"
    new.to_csv(tmp_path / "new.csv", index=False)
    assert "new data: " in succeeds(command("apply", folder / name, "new.csv", "--out=p.csv", cwd=tmp_path))
    succeeds(command("export", folder / name, "--format=lightgbm", "--out=model.txt", cwd=tmp_path))

    model = bspmine.load(folder / name)
    applied = pd.read_csv(tmp_path / "p.csv")
    columns = {
        "two classes": "probability yes",
        "three classes": ["probability fair", "probability good", "probability poor"],
        "a number": "prediction",
    }
    expected = lightgbm.Booster(model_file=tmp_path / "model.txt").predict(model.encode(tmp_path / "new.csv"))
    assert len(np.unique(expected)) > 10
    np.testing.assert_allclose(applied[columns[name]], expected, rtol=1e-9)


@pytest.mark.slow
def test_apply_writes_the_same_file_on_any_ranks(folder, tmp_path):
    for name, ranks in ("one.csv", None), ("three.csv", 3):
        succeeds(command("apply", "three classes", "trips.csv", "--out", tmp_path / name, cwd=folder, ranks=ranks))
    assert (tmp_path / "three.csv").read_bytes() == (tmp_path / "one.csv").read_bytes()


@pytest.mark.slow
def test_a_run_keeps_to_its_memory_and_writes_the_same_model(tmp_path):
    values = np.random.default_rng(0).random((1_500_000, 16), np.float32)
    values[:, -1] = values[:, 0] > values[:, 1]
    np.save(tmp_path / "t.npy", values)
    job = "run", "boosting", "t.npy", "--target=last", "--task=classify", "--trees=3"
    succeeds(command(*job, "--out=free", cwd=tmp_path, ranks=1))
    limit = record(tmp_path / "free")["peak_memory_bytes"] - 80 * MIB
    succeeds(command(*job, "--memory", f"{limit // MIB}M", "--out=held", cwd=tmp_path, ranks=1))
    assert record(tmp_path / "held")["peak_memory_bytes"] <= limit
    assert results(tmp_path / "held") == results(tmp_path / "free")


def test_too_little_memory_is_one_error(folder, tmp_path):
    job = "run", "boosting", "trips.csv", *JOBS["a number"], "--memory", "20M", "--out", tmp_path
    assert "too little" in refusal(command(*job, cwd=folder))
    assert not list(tmp_path.iterdir())


@pytest.mark.slow
def test_sigterm_saves_and_the_job_resumes_on_other_ranks(folder, tmp_path):
    job = "run", "boosting", str(folder / "trips.csv"), *JOBS["two classes"], "--trees=1500", "--max-leaves=4"
    words = find_mpiexec(), "-n", "2", sys.executable, "-m", "bspmine", *job, "--checkpoint-every=0", "--out=cut"
    pipes = {"stdin": subprocess.DEVNULL, "stdout": subprocess.DEVNULL, "stderr": subprocess.PIPE, "text": True}
    with subprocess.Popen(words, cwd=tmp_path, env=os.environ | {"PYTHONPATH": str(ROOT)}, **pipes) as launcher:
        try:
            until((tmp_path / "cut" / "checkpoint.npz").exists)
        finally:
            launcher.terminate()
        _, errors = launcher.communicate(timeout=60)
    assert (errors.count("stopped by a signal"), os.listdir(tmp_path / "cut")) == (1, ["checkpoint.npz"])
    assert launcher.returncode != 0

    assert "give --resume" in refusal(command(*job, "--out=cut", cwd=tmp_path))
    assert "other options" in refusal(command(*job, "--l2=1", "--resume", "--out=cut", cwd=tmp_path))
    assert "resumed from the checkpoint" in succeeds(command(*job, "--resume", "--out=cut", cwd=tmp_path))
    succeeds(command(*job, "--out=whole", cwd=tmp_path))
    assert results(tmp_path / "cut") == results(tmp_path / "whole")


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        (["--target=late", "--bins=256"], "--bins"),
        (["--target=late", "--learning-rate=0"], "--learning-rate"),
        (["--target=late", "--loss=squared_error"], "'late'"),
        (["--target=delay", "--task=regress", "--loss=log_loss"], "--loss log_loss is for classes"),
        (["--target=late", "--class-weight=maybe=2"], "maybe"),
        (["--target=late", "--strategy=trees"], "attributes"),
    ],
)
def test_refusals(folder, tmp_path, flags, cause):
    assert cause in refusal(command("run", "boosting", "trips.csv", *flags, "--out", tmp_path, cwd=folder))
    assert not list(tmp_path.iterdir())
