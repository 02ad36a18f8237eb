"""No command replaces a file that it did not write."""

import json
import os

import pytest

import bspmine
from bspmine import InputError
from bspmine.algorithms import FAMILIES
from bspmine.execution import outputs
from tests.support import STORED, command, need, record, refusal, succeeds

TABLE = "x,z,y\n" + "".join(f"{row % 9},{row % 7},{row % 2}\n" for row in range(60))
JOBS = {
    "apriori": ("--min-count=2", "--min-confidence=0.5"),
    "tree": ("--target=y",),
    "forest": ("--target=y", "--trees=2"),
    "boosting": ("--target=y", "--trees=2"),
    "mlp": ("--target=y", "--epochs=1"),
    "rbf": ("--target=y", "--epochs=1", "--centres=3"),
    "kmeans": ("--clusters=2",),
    "ga": ("--target=y", "--generations=2", "--population=8"),
}
TREE = "run", "tree", "t.csv", "--target=y"
SKETCH = "predict", "sketch", "pagerank", "--machine=workstation", "--ranks=1,2"


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "t.csv").write_text(TABLE)
    return tmp_path


def contents(folder):
    return {str(path.relative_to(folder)): path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def refused_and_untouched(folder, *words):
    before = contents(folder)
    message = refusal(command(*words, cwd=folder))
    assert contents(folder) == before
    return message


@pytest.mark.slow
@pytest.mark.parametrize("name", FAMILIES)
def test_a_run_writes_only_the_files_that_its_family_declares_and_replaces_none(folder, name):
    (folder / "b.dat").write_text("a b\na b c\n")
    data = "b.dat" if name == "apriori" else "t.csv"
    options = JOBS[name]
    succeeds(command("run", name, data, *options, "--out=first", cwd=folder))
    written = set(os.listdir(folder / "first"))
    assert written <= {"run.json", "trace.json", "result.html", *FAMILIES[name].files}
    for taken in written:
        (folder / taken).write_text("mine")
        assert taken in refused_and_untouched(folder, "run", name, data, *options, "--overwrite", "--out=.")
        (folder / taken).unlink()


@pytest.mark.parametrize("flags", [(), ("--overwrite",), ("--resume",)])
def test_a_run_does_not_replace_its_input(folder, flags):
    (folder / "t.csv").rename(folder / "history.csv")
    message = refused_and_untouched(folder, "run", "kmeans", "history.csv", "--out=.", *flags)
    assert "history.csv: is read by this command" in message


def test_a_run_does_not_replace_an_earlier_result_that_it_reads(folder):
    succeeds(command("run", "kmeans", "t.csv", "--clusters=3", "--out=o", cwd=folder))
    message = refused_and_untouched(folder, "run", "kmeans", "o/centres.csv", "--clusters=2", "--out=o", "--overwrite")
    assert "centres.csv: is read by this command" in message


@pytest.mark.parametrize("flags", [(), ("--overwrite",), ("--resume",)])
def test_a_file_with_a_checkpoint_s_name_is_left_alone(folder, flags):
    (folder / "checkpoint.npz").write_text("mine")
    assert "checkpoint.npz" in refused_and_untouched(folder, *TREE, "--out=.", *flags)


def test_overwriting_removes_the_earlier_run_s_files_and_no_others(folder):
    succeeds(command(*TREE, "--out=.", cwd=folder))
    (folder / "notes.txt").write_text("mine")
    succeeds(command("run", "forest", "t.csv", "--target=y", "--trees=2", "--out=.", "--overwrite", cwd=folder))
    assert set(os.listdir(folder)) == {"t.csv", "notes.txt", "run.json", *record(folder)["provenance"]["files"]}
    assert not (folder / "tree.txt").exists()


@pytest.mark.slow
@pytest.mark.parametrize("ranks", [1, 2])
def test_a_second_run_into_one_folder_is_refused_at_once(folder, ranks):
    (folder / "o").mkdir()
    with outputs.claimed(folder / "o"):
        finished = command(*TREE, "--out=o", "--overwrite", cwd=folder, ranks=ranks)
    assert "another run is writing here" in refusal(finished)


def test_where_locks_fail_the_later_of_two_results_is_kept_beside_the_first(folder, warned):
    out = folder / "o"
    out.mkdir()
    with pytest.raises(InputError, match="another run has finished here"), outputs.drafting(out, None) as draft:
        (draft.path / "model.json").write_text("the slower run's")
        draft.has_result = True
        succeeds(command(*TREE, "--out=other", cwd=folder))
        for path in (folder / "other").iterdir():
            path.rename(out / path.name)
    (kept,) = out.glob("kept-*")
    assert (kept / "model.json").read_text() == "the slower run's"
    assert str(kept) in warned.text
    assert bspmine.load(out).n_nodes > 1


@pytest.mark.slow
@pytest.mark.parametrize(
    "words",
    [
        ("apply", "run", "t.csv"),
        ("export", "run"),
        ("generate", "quest", "--rows=9"),
        ("generate", "agrawal", "--rows=9"),
        ("generate", "blobs", "--rows=9"),
    ],
    ids=" ".join,
)
def test_a_single_file_is_replaced_only_if_it_is_that_command_s_own_or_on_request(folder, words):
    succeeds(command(*TREE, "--out=run", cwd=folder))
    out = folder / "out.csv"
    out.write_text("mine")
    assert "give --overwrite" in refused_and_untouched(folder, *words, "--out=out.csv")
    succeeds(command(*words, "--out=out.csv", "--overwrite", cwd=folder))
    own = out.read_bytes()
    assert own != b"mine"

    need(os.listxattr(out), "a file system with extended attributes")
    succeeds(command(*words, "--out=out.csv", cwd=folder))
    assert out.read_bytes() == own
    out.write_bytes(own + b"my note\n")
    assert "give --overwrite" in refused_and_untouched(folder, *words, "--out=out.csv")


@pytest.mark.parametrize("out", ["t.csv", "run/model.json", "run/../t.csv"])
def test_apply_never_replaces_what_it_reads(folder, out):
    succeeds(command(*TREE, "--out=run", cwd=folder))
    message = refused_and_untouched(folder, "apply", "run", "t.csv", "--out", out, "--overwrite")
    assert "is read by this command" in message


def test_a_profile_replaces_only_a_profile(folder):
    assert "is not a profile" in refused_and_untouched(folder, "calibrate", "-n", 1, "--out=t.csv")
    with pytest.raises(InputError, match="is not a profile"):
        bspmine.calibrate(out=folder / "t.csv", from_runs=[STORED / "run"])
    assert (folder / "t.csv").read_text() == TABLE


@pytest.mark.slow
def test_a_report_replaces_only_its_own_unedited_files(folder):
    for _ in range(2):
        succeeds(command(*SKETCH, "--out=.", cwd=folder))
    for name in ("report.html", "report.md", "tables.tex", "figures/scaling.svg", "prediction.json"):
        own = (folder / name).read_bytes()
        (folder / name).write_text(json.dumps({"note": "mine"}))
        assert f"{name}: is not as a report wrote it" in refused_and_untouched(folder, *SKETCH, "--out=.")
        (folder / name).write_bytes(own)
