"""The papers' experiments run at their quick size, and each ends with a figure and verdicts."""

import re

import pytest

from tests.support import ROOT, public_data, python, succeeds


@pytest.mark.parametrize("paper", ["skillicorn", "zaki", "cudt", "cell", "ptfim"])
def test_a_paper(paper, tmp_path):
    succeeds(python(ROOT / "experiments" / "papers.py", paper, "--data", public_data(), "--out", tmp_path))
    page = (tmp_path / f"{paper}.md").read_text()
    assert re.search(r"^- \*\*(Held|Did not hold):", page, re.MULTILINE)
    figures = re.findall(r"\]\((.*\.svg)\)", page)
    assert figures
    assert sorted(path.name for path in tmp_path.iterdir()) == sorted([f"{paper}.md", *figures])
