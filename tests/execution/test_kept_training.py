"""Training is never thrown away, and a run counts as finished only for the files that it read."""

import os

import pytest

import bspmine
from bspmine import InputError
from bspmine.algorithms import FAMILIES
from bspmine.execution import outputs
from bspmine.execution.jobs import Job
from tests.execution.test_resuming import Killed, killed_at_save, mined
from tests.support import command, record, refusal, succeeds

ROWS = [f"{row % 9},{row % 13},{row % 9 % 2}\n" for row in range(3000)]
HEADER = "x,z,y\n"


@pytest.fixture
def folder(tmp_path):
    for name in ("t.csv", "test.csv"):
        (tmp_path / name).write_text(HEADER + "".join(ROWS))
    (tmp_path / "init.csv").write_text("x,z,y\n0,0,0\n1,1,1\n")
    return tmp_path


def job_of(folder, name, **options):
    if name != "kmeans":
        options["target"] = "y"
    return Job.of(FAMILIES[name], folder / "t.csv", **options, strategy="auto", device="cpu")


@pytest.mark.parametrize("ranks", [1, 3])
@pytest.mark.parametrize("name", ["tree", "forest", "boosting", "mlp", "rbf", "kmeans", "ga"])
def test_a_bad_cell_in_the_test_table_is_found_before_training(folder, monkeypatch, name, ranks):
    (folder / "test.csv").write_text(HEADER + "".join(ROWS) + "oops,1,1\n")
    monkeypatch.setattr("bspmine.execution.resuming.Stopper.checkpoints", lambda *_: pytest.fail("training began"))
    with pytest.raises(InputError, match=r"test\.csv, line 3002.*oops"):
        mined(job_of(folder, name, test=str(folder / "test.csv")), folder / "out", ranks)


@pytest.mark.parametrize("ranks", [1, 2])
def test_a_model_outlives_an_error_in_scoring(folder, monkeypatch, warned, ranks):
    def fail(*_):
        raise InputError("the test table has vanished")

    monkeypatch.setattr("bspmine.algorithms.tabular.model.TableModel.scored", fail)
    with pytest.raises(InputError, match="vanished"):
        mined(job_of(folder, "tree", test=str(folder / "test.csv")), folder / "out", ranks)
    monkeypatch.undo()
    (kept,) = (folder / "out").glob("kept-*")
    assert str(kept) in warned.text
    assert bspmine.load(kept).predict(folder / "t.csv").tolist() == [row[-2] for row in ROWS]
    succeeds(command("apply", kept, "t.csv", "--out=p.csv", cwd=folder))


@pytest.mark.parametrize(
    ("job", "changed", "text", "cause"),
    [
        (("tree", "t.csv", "--target=y", "--test=test.csv"), "test.csv", HEADER + ROWS[0], "another --test table"),
        (("kmeans", "t.csv", "--clusters=2", "--init=init.csv"), "init.csv", HEADER + ROWS[5] + ROWS[6], "--init"),
    ],
    ids=["test", "init"],
)
def test_a_finished_run_is_not_this_job_once_a_file_has_changed(folder, job, changed, text, cause):
    words = "run", *job, "--resume", "--out=out"
    succeeds(command(*words, cwd=folder))
    assert "holds the finished run of this job" in succeeds(command(*words, cwd=folder))
    (folder / changed).write_text(text)
    assert cause in refusal(command(*words, cwd=folder))
    succeeds(command(*words, "--overwrite", cwd=folder))
    assert "holds the finished run of this job" in succeeds(command(*words, cwd=folder))


def test_a_checkpoint_is_refused_for_other_starting_centres(folder, monkeypatch):
    job = job_of(folder, "kmeans", clusters=2, init=str(folder / "init.csv"))
    killed_at_save(monkeypatch, 1, job, folder / "out", ranks=1)
    (folder / "init.csv").write_text(HEADER + ROWS[5] + ROWS[6])
    with pytest.raises(InputError, match="other --init centres"):
        mined(job, folder / "out", 1, resume=True)


def test_a_checkpoint_is_still_good_for_another_test_table(folder, monkeypatch):
    job = job_of(folder, "tree", test=str(folder / "test.csv"))
    killed_at_save(monkeypatch, 1, job, folder / "out", ranks=1)
    (folder / "test.csv").write_text(HEADER + "".join(ROWS[:20]))
    mined(job, folder / "out", 1, resume=True)
    run = record(folder / "out")
    assert (run["provenance"]["resumed"], run["result"]["test"]["rows"]) == (True, 20)


def test_a_run_that_is_killed_while_its_files_move_in_is_completed_by_the_next(folder, monkeypatch):
    out = folder / "out"
    mined(job_of(folder, "kmeans"), out, 1)
    job = job_of(folder, "tree")
    replace = os.replace

    def die_at_the_trace(source, target):
        if os.fspath(target) == str(out / "trace.json"):
            raise Killed
        replace(source, target)

    with monkeypatch.context() as patch, pytest.raises(Killed):
        patch.setattr(os, "replace", die_at_the_trace)
        mined(job, out, 1, overwrite=True)
    assert outputs.recorded_run(out) is None
    monkeypatch.setattr("bspmine.execution.resuming.Stopper.checkpoints", lambda *_: pytest.fail("training began"))
    mined(job, out, 1, resume=True)
    assert set(os.listdir(out)) == {"run.json", *record(out)["provenance"]["files"]}
    assert bspmine.load(out).n_nodes > 1
