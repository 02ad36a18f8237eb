"""A run prints its result and then one line of cost, and writes result.html."""

import re

import pytest

import bspmine
from bspmine.algorithms.display.page import Display
from bspmine.algorithms.itemsets import AprioriFamily
from tests.support import command, record, refusal, succeeds

JOB = "run", "apriori", "b.csv", "--min-count=1", "--min-confidence=60%"


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "b.csv").write_text("jam,scone\njam,scone,tea\ntea,milk\n")
    return tmp_path


def test_the_result_comes_first_and_the_details_only_when_asked(folder):
    how_read, *result, cost, wrote = succeeds(command(*JOB, "--out=run", cwd=folder)).splitlines()
    assert how_read.startswith("b.csv: 3 baskets")
    assert result == str(bspmine.load(folder / "run").display()).splitlines()
    assert re.fullmatch(r" +100.0% +1.50 +66.67% +2  \{jam\} → \{scone\}", result[3])
    assert re.fullmatch(r"took .* in the algorithm\) and .* a rank, by the '[a-z-]+' strategy on 1 rank", cost)
    assert wrote == "wrote run; see run/result.html"

    verbose = succeeds(command(*JOB, "--out=verbose", "-v", cwd=folder))
    assert all(words in verbose for words in ("on the CPU", "h = 0 B", record(folder / "run")["provenance"]["chosen"]))


def test_the_page_needs_no_other_file_and_is_the_same_on_more_ranks_than_rows(folder):
    succeeds(command(*JOB, "--out=one", cwd=folder))
    succeeds(command(*JOB, "--out=many", cwd=folder, ranks=4))
    page = (folder / "one" / "result.html").read_text()
    assert page == (folder / "many" / "result.html").read_text()
    assert "{jam} → {scone}" in page and "<svg" in page
    assert not re.search(r"<script|<link|<img|src=|href=|url\(|@import", page)


@pytest.mark.parametrize(("owner", "method"), [(AprioriFamily, "display"), (Display, "to_page")])
def test_a_fault_in_showing_does_not_lose_the_result(folder, monkeypatch, owner, method):
    monkeypatch.setattr(owner, method, lambda *_: 1 / 0)
    finished = command(*JOB, "--out=run", cwd=folder)
    assert "of 3 baskets; 5 rules" in succeeds(finished)
    assert "ZeroDivisionError" in finished.stderr and "Traceback" not in finished.stderr
    assert len(bspmine.load(folder / "run").rules) == 5
    assert {*record(folder / "run")["provenance"]["files"], "run.json"} == {path.name for path in folder.glob("run/*")}


def test_a_user_s_own_page_is_not_replaced(folder):
    (folder / "run").mkdir()
    (folder / "run" / "result.html").write_text("mine")
    assert "result.html: is not from a run" in refusal(command(*JOB, "--out=run", cwd=folder))
