"""The manual's programs run, and print what it says."""

import re

import pytest

from tests.support import ROOT, forked, succeeds

EXAMPLES = [
    pytest.param(code, printed, id=f"{page.name} {number}")
    for page in [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
    for number, (code, printed) in enumerate(
        re.findall(r"```python\n((?:(?!```).)*)```\n\n```text\n(.*?)```", page.read_text(), re.DOTALL)
    )
]


def without_times(text):
    return re.sub(r" +\d+\.\d{6}\b", "", text)


@pytest.mark.parametrize(("code", "printed"), EXAMPLES)
def test_example(code, printed, tmp_path):
    assert without_times(succeeds(forked(lambda: exec(code, {"__name__": "__main__"}), tmp_path))) == without_times(
        printed
    )
