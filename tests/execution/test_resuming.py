"""Every strategy goes on from any of its checkpoints to the uninterrupted answer, on other ranks too."""

import os
import shutil
from contextlib import contextmanager
from dataclasses import replace

import pytest

from bspmine import InputError
from bspmine.algorithms import FAMILIES
from bspmine.data.baskets.quest import Quest, QuestText
from bspmine.data.tables.agrawal import Agrawal
from bspmine.execution import resuming
from bspmine.execution.admission import RunOptions
from bspmine.execution.jobs import Job
from bspmine.execution.runs import execute
from bspmine.runtime import Checkpoints, run
from costmodel.records import load_run

TABLE = {"target": "class", "categorical": ["car", "zipcode"]}
JOBS = [
    ("apriori", "b.dat", {"min_support": "1%"}),
    ("apriori", "long.csv", {"min_support": "1%", "closed": True}),
    ("tree", "t.csv", {**TABLE, "max_depth": 7, "max_features": "2"}),
    ("forest", "t.csv", {**TABLE, "max_depth": 4, "trees": 9}),
    ("boosting", "t.csv", {**TABLE, "trees": 6, "max_leaves": 6}),
    ("boosting", "t.csv", {**TABLE, "trees": 8, "subsample": 0.6, "max_features": 0.5, "patience": 3}),
    ("mlp", "t.csv", {**TABLE, "hidden": "6,5", "epochs": 4, "dtype": "float64"}),
    ("rbf", "t.csv", {**TABLE, "centres": 6, "epochs": 4, "dtype": "float64"}),
    ("kmeans", "t.csv", {"clusters": 5, "scale": True}),
    ("kmeans", "t.csv", {"clusters": "2-4", "scale": True, "restarts": 4, "iterations": 4}),
    ("ga", "t.csv", {**TABLE, "generations": 60, "population": 16}),
]
CASES = [
    pytest.param(name, data, options, strategy.name, id=f"{name} {strategy.name} {data}")
    for name, data, options in JOBS
    for strategy in FAMILIES[name].strategies
]


class Killed(Exception):
    pass


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("resuming")
    (folder / "b.dat").write_bytes(baskets := QuestText(Quest(basket_size=8, items=60, patterns=30)).rows(0, 400))
    lines = [f"{row},i{item}\n" for row, line in enumerate(baskets.decode().splitlines()) for item in line.split()]
    (folder / "long.csv").write_text("order,item\n" + "".join(lines))
    (folder / "t.csv").write_bytes(Agrawal(600, 5, perturbation=0.2).text(0, 600))
    return folder


def mined(job, out, ranks, every=600.0, **how):
    order = RunOptions(out, 0.0, resuming.Stopper(out, every), **how)
    run(execute, job, order, lambda _: None, n_ranks=ranks, threads=1)
    return {path.name: path.read_bytes() for path in out.iterdir() if path.name not in ("run.json", "trace.json")}


def killed_at_save(monkeypatch, number, job, out, ranks):
    write, saves = Checkpoints._new_archive, []

    @contextmanager
    def write_and_die(*arguments):
        with write(*arguments) as archive:
            yield archive
        saves.append(arguments)
        if len(saves) >= number:
            raise Killed

    with monkeypatch.context() as patch, pytest.raises(Killed):
        patch.setattr(Checkpoints, "_new_archive", write_and_die)
        mined(job, out, ranks, every=0, resume=True)


def work(out):
    labels = [totals for rank in load_run(out)[1].ranks for totals in rank.labels if totals.phase == "algorithm"]
    return sum(sum(kernel.units.values()) for totals in labels for kernel in totals.kernels.values())


@pytest.mark.parametrize(("name", "data", "options", "strategy"), CASES)
def test_a_run_that_is_killed_twice_gives_the_same_files_for_less_work(
    folder, tmp_path, monkeypatch, name, data, options, strategy
):
    """Networks are the same to the bit on other ranks only where each start is alone, or they are reproducible."""
    monkeypatch.setattr("bspmine.algorithms.trees.tiling.MAX_BATCH_TREES", 2)
    is_rounded = name in ("mlp", "rbf") and strategy not in ("exemplar", "restarts")
    options = options | ({"reproducible": True} if strategy == "exemplar" else {})
    job = Job.of(FAMILIES[name], folder / data, **options, strategy=strategy, device="cpu")
    for ranks in (2, 2) if is_rounded else (3, 1):
        killed_at_save(monkeypatch, 1, job, tmp_path / "cut", ranks)
    assert mined(job, tmp_path / "cut", 2, resume=True) == mined(job, tmp_path / "whole", 2)
    assert work(tmp_path / "cut") < work(tmp_path / "whole")


@pytest.mark.parametrize(("name", "data", "options"), [job for job in JOBS if job[0] in ("tree", "forest", "boosting")])
def test_trees_resume_between_few_ranks_and_more_ranks_than_attributes(
    folder, tmp_path, monkeypatch, name, data, options
):
    job = Job.of(FAMILIES[name], folder / data, **options | {"max_depth": 3}, strategy="rows", device="cpu")
    for ranks in (10, 2):
        killed_at_save(monkeypatch, 1, job, tmp_path / "cut", ranks)
    assert mined(job, tmp_path / "cut", 10, resume=True) == mined(job, tmp_path / "whole", 1)


def test_a_checkpoint_of_another_job_is_refused_and_auto_keeps_its_strategy(folder, tmp_path, monkeypatch):
    data, out = shutil.copy(folder / "b.dat", tmp_path), tmp_path / "out"

    def job(strategy="data-distribution", support="1%"):
        return Job.of(FAMILIES["apriori"], data, **{"min_support": support}, strategy=strategy, device="cpu")

    killed_at_save(monkeypatch, 2, job(), out, ranks=1)
    for other, cause in ((job(support="2%"), "other options"), (job("prefix-search"), "strategy data-distribution")):
        with pytest.raises(InputError, match=cause):
            mined(other, out, 1, resume=True)
    (changed := tmp_path / "changed.dat").write_text((folder / "b.dat").read_text().replace("1", "2", 1))
    with pytest.raises(InputError, match="other data"):
        mined(replace(job(), data=changed), out, 1, resume=True)
    mined(job("auto"), out, 1, resume=True)
    assert load_run(out)[0].strategy == "data-distribution"
    with pytest.raises(InputError, match="holds a finished run"):
        mined(job("prefix-search"), out, 1, resume=True)
    (out / "checkpoint_best.npz").write_text("mine")
    assert mined(job(), out, 1, overwrite=True)["checkpoint_best.npz"] == b"mine"


def test_an_input_that_vanishes_before_it_is_read(folder, tmp_path, monkeypatch):
    data = shutil.copy(folder / "b.dat", tmp_path)
    monkeypatch.setattr("bspmine.execution.outputs.tidy", lambda _: os.remove(data))
    with pytest.raises(InputError, match=r"b\.dat: No such file"):
        mined(Job.of(FAMILIES["apriori"], data, **{"min_count": 9}, strategy="auto", device="cpu"), tmp_path / "out", 3)
    assert not list((tmp_path / "out").iterdir())
