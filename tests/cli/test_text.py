"""Users' text stays text, in CSV files and on the terminal, in any locale."""

import csv
import io
import os
import subprocess
import sys

import pytest
from hypothesis import given
from hypothesis import strategies as st

from bspmine.data.csv_text import as_cell, write_csv
from tests.support import ROOT, command, record, refusal, succeeds

ASCII_LOCALE = {"LC_ALL": "C", "LANG": "C", "PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0"}
HOSTILE = "a\r=1+1\x1b[2J\u202e"


def write_table(path, rows):
    with open(path, "w", encoding="utf-8", newline="") as file:
        csv.writer(file).writerows(rows)


def read_table(path):
    with open(path, encoding="utf-8", newline="") as file:
        return list(csv.reader(file))


@given(st.lists(st.lists(st.text('a1=+-@,"\r\n\t .'), min_size=2, max_size=3), max_size=4))
def test_any_cells_come_back_whole_and_none_is_a_formula(rows):
    file = io.StringIO(newline="")
    write_csv(file, [map(as_cell, row) for row in rows])
    file.seek(0)
    found = list(csv.reader(file))
    assert [[cell.removeprefix("'") for cell in row] for row in found] == rows
    for row in found:
        assert not any(cell.lstrip().startswith(("=", "@")) and len(cell.strip()) > 1 for cell in row)


@given(st.floats(allow_nan=False), st.sampled_from(["{}", "{:+}", "{:E}", "{:,.2f}"]))
def test_a_number_is_never_altered(number, spelling):
    text = spelling.format(number)
    assert as_cell(text) == text


def test_kept_cells_and_labels_stay_in_their_cells(tmp_path):
    notes = ["see\r=1+1", "-1.5e-05", "=A1", "two\nlines", "+44"]
    labels = ["z", f"{HOSTILE}z", "z", f"{HOSTILE}z", "z"]
    write_table(tmp_path / "t.csv", [["note", "x", "y"], *zip(notes, [0, 1, 0, 1, 0], labels, strict=True)])
    succeeds(command("run", "tree", "t.csv", "--target=y", "--ignore=note", "--out=o", cwd=tmp_path))
    succeeds(command("apply", "o", "t.csv", "--keep=note", "--out=p.csv", cwd=tmp_path))
    header, *rows = read_table(tmp_path / "p.csv")
    assert header == ["note", "prediction", f"probability {HOSTILE}z", "probability z"]
    assert [row[0] for row in rows] == ["see\r=1+1", "-1.5e-05", "'=A1", "two\nlines", "+44"]
    assert [row[1] for row in rows] == labels


def test_the_header_of_the_centres_stays_one_row_that_init_reads(tmp_path):
    write_table(tmp_path / "t.csv", [[HOSTILE, "=b"], [0, 0], [1, 1], [9, 9]])
    succeeds(command("run", "kmeans", "t.csv", "--clusters=2", "--out=o", cwd=tmp_path))
    header, *centres = read_table(tmp_path / "o" / "centres.csv")
    assert (header, len(centres)) == ([HOSTILE, "'=b"], 2)
    succeeds(command("run", "kmeans", "t.csv", "--clusters=2", "--init=o/centres.csv", "--out=again", cwd=tmp_path))
    assert read_table(tmp_path / "again" / "centres.csv")[1:] == centres


@pytest.mark.parametrize(
    "job",
    [("tree",), ("boosting", "--trees=2"), ("ga", "--generations=3"), ("mlp", "--epochs=1")],
    ids=lambda job: job[0],
)
def test_the_terminal_gets_no_control_characters(tmp_path, job):
    name = "t\x1b[31m.csv"
    write_table(tmp_path / name, [[HOSTILE, "y"], *([row % 2, HOSTILE + str(row % 2)] for row in range(40))])
    printed = succeeds(command("run", job[0], name, *job[1:], "--target=y", "--test", name, "--out=o", cwd=tmp_path))
    assert r"a\r=1+1\x1b[2J\u202e0" in printed
    assert printed.replace("\n", "").isprintable()
    assert refusal(command("run", "tree", name, "--target=absent", "--out=never", cwd=tmp_path)).isprintable()


@pytest.mark.slow
def test_an_ascii_locale_stops_nothing(tmp_path):
    write_table(tmp_path / "t.csv", [["größe", "y"], *([row % 2, "日本"[row % 2]] for row in range(40))])
    how = {"cwd": tmp_path, "env": ASCII_LOCALE}
    printed = succeeds(command("run", "tree", "t.csv", "--target=y", "--test=t.csv", "--out=o", **how))
    assert r"\u65e5" in printed
    succeeds(command("apply", "o", "t.csv", "--out=p.csv", **how))
    assert read_table(tmp_path / "p.csv")[1][0] == "日"
    succeeds(command("predict", "sketch", "networks", "--machine=workstation", "--ranks=1,2", "--out=plan", **how))
    assert "ℓ" in (tmp_path / "plan" / "report.html").read_text(encoding="utf-8")
    assert r"gr\xf6\xdfe" in refusal(command("run", "tree", "t.csv", "--target=absent", "--out=never", **how))


def test_a_run_goes_on_when_its_reader_has_gone(tmp_path):
    write_table(tmp_path / "t.csv", [["x", "y"], [0, "a"], [1, "b"]])
    reader, writer = os.pipe()
    os.close(reader)
    finished = subprocess.run(
        [sys.executable, "-m", "bspmine", "run", "tree", "t.csv", "--target=y", "--out=o"],
        cwd=tmp_path,
        env={**os.environ, "PYTHONPATH": str(ROOT)},
        stdout=writer,
        stderr=subprocess.PIPE,
        text=True,
    )
    os.close(writer)
    assert finished.returncode == 0, finished.stderr
    assert "pipe" not in finished.stderr.lower()
    assert record(tmp_path / "o")["result"]["leaves"] == 2
