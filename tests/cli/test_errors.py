"""One line and status 2, before any work, however the ranks are started."""

import os

import pytest

from tests.support import STORED, command, python, refusal, slow, succeeds

GOOD = "good.dat", "--min-support", "50%"
CASES = {
    "a missing file": (("absent.dat", *GOOD[1:], "--out", "out"), "absent.dat: No such file"),
    "an empty file": (("empty.dat", *GOOD[1:], "--out", "out"), "empty.dat: is empty"),
    "a binary file": (("binary.dat", *GOOD[1:], "--out", "out"), "binary.dat, line 1: not UTF-8 text"),
    "a support of 0": (("good.dat", "--min-support", "0", "--out", "out"), "--min-support must be above 0"),
    "a support of 150%": (("good.dat", "--min-support", "150%", "--out", "out"), "at most 100%"),
    "an --out inside a file": ((*GOOD, "--out", "good.dat/out"), "cannot be written"),
    "an --out that takes no files": ((*GOOD, "--out", "/proc"), "cannot be written"),
    "an unknown flag": ((*GOOD, "--out", "out", "--fast"), "--fast"),
}


@pytest.fixture
def folder(tmp_path):
    for name, content in (("good.dat", b"1 2\n2\n"), ("empty.dat", b""), ("binary.dat", b"\x7fELF\2\1\1\0\0\0")):
        (tmp_path / name).write_bytes(content)
    return tmp_path


@pytest.mark.parametrize(
    ("mpirun", "flags"),
    [pytest.param(None, (), id="alone"), slow(None, ("-n", 2), id="-n 2"), slow(3, (), id="mpirun")],
)
@pytest.mark.parametrize("case", CASES)
def test_run(folder, case, mpirun, flags):
    arguments, cause = CASES[case]
    cold = {"NUMBA_CACHE_DIR": str(folder / "cache")}
    finished = command("run", "apriori", *arguments, *flags, ranks=mpirun, cwd=folder, env=cold)
    assert cause in refusal(finished)
    assert (finished.stdout, "compiling" in finished.stderr, (folder / "out").exists()) == ("", False, False)


@pytest.mark.slow
@pytest.mark.parametrize("case", CASES)
def test_predict(folder, case):
    arguments, cause = CASES[case]
    finished = command("predict", "apriori", *arguments, cwd=folder, env={"XDG_CACHE_HOME": str(folder)})
    assert cause in refusal(finished)


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (("run", "jungle", *GOOD, "--out", "out"), "No such command 'jungle'"),
        (("run", "apriori", *GOOD), "--out"),
        (("run", "apriori", *GOOD, "-n", 0, "--out", "out"), "number of ranks"),
        (("run", "apriori", *GOOD, "--device", "gpu", "--out", "out"), "GPU"),
        (("predict", "apriori", *GOOD, "--ranks", "1,x", "--out", "out"), "--ranks"),
        (("predict", "apriori", *GOOD, "--machine", "good.dat", "--out", "out"), "good.dat, line 1: not JSON"),
        (("calibrate", "--out", "."), "give --out a file name"),
    ],
)
def test_other_mistakes(folder, arguments, cause):
    assert cause in refusal(command(*arguments, cwd=folder))


@pytest.mark.slow
def test_a_fault_in_one_rank_s_share(folder):
    (folder / "late.dat").write_bytes(b"1 2 3\n4 5\n" * 20_000 + b"6 \xff\n")
    finished = command("run", "apriori", "late.dat", *GOOD[1:], "--out", "out", ranks=3, cwd=folder)
    assert "late.dat, line 40001: not UTF-8" in refusal(finished)
    assert list((folder / "out").iterdir()) == []


@pytest.mark.slow
def test_two_rank_counts(folder):
    assert "this MPI job has 2" in refusal(command("run", "apriori", *GOOD, "-n", 3, "--out", "o", ranks=2, cwd=folder))


@pytest.mark.slow
def test_a_finished_run_is_replaced_only_when_asked(folder):
    succeeds(command("run", "apriori", *GOOD, "-n", 3, "--out", "out", cwd=folder))  # more ranks than rows
    before = (folder / "out" / "itemsets.csv").read_text()
    again = "run", "apriori", STORED / "baskets.dat", "--min-count", 2, "--out", "out"
    assert "--overwrite" in refusal(command(*again, cwd=folder))
    assert (folder / "out" / "itemsets.csv").read_text() == before
    succeeds(command(*again, "--overwrite", cwd=folder))
    assert (folder / "out" / "itemsets.csv").read_bytes() == (STORED / "run" / "itemsets.csv").read_bytes()


@pytest.mark.slow
def test_ranks_import_nothing_from_the_working_folder(folder):
    (folder / "random.py").write_text("raise SystemExit('the wrong random')")
    succeeds(python("-P", "-m", "bspmine", "run", "apriori", *GOOD, "-n", 2, "--out", "out", cwd=folder))


@pytest.mark.slow
def test_odd_names_and_items_in_another_order(folder):
    name = os.fsdecode(b"caf\xe9.dat")
    (folder / "good.dat").rename(folder / name)
    job = "apriori", name, *GOOD[1:], "--drop-items"
    succeeds(command("predict", *job, "1\n7", "--machine", STORED / "machine.json", "--out", "plan", cwd=folder))
    succeeds(command("run", *job, "7,1", "--out", "run", cwd=folder))
    assert "algorithm predicted" in succeeds(command("compare", "plan", "run", "--out", "report", cwd=folder))
