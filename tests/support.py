"""Real processes, and the public data."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

from bspmine.runtime.launcher import find_mpiexec

ROOT = Path(__file__).parent.parent
DATA = ROOT.parent / "shared" / "data"
STORED = ROOT / "tests" / "stored"


def python(*arguments, ranks=None, cwd=None, env=None, timeout=240):
    """Run Python, under mpiexec if `ranks` is given."""
    launcher = [find_mpiexec(), "-n", str(ranks)] if ranks else []
    return subprocess.run(
        [*launcher, sys.executable, *map(str, arguments)],
        cwd=cwd,
        env={**os.environ, "PYTHONPATH": str(ROOT), **(env or {})},
        stdin=subprocess.DEVNULL,
        capture_output=True,
        text=True,
        timeout=timeout,
    )


def command(*arguments, **how):
    return python("-m", "bspmine", *arguments, **how)


def succeeds(finished):
    assert finished.returncode == 0, finished.stderr
    return finished.stdout


def refusal(finished):
    """The one line with which a command refused its input."""
    lines = [line for line in finished.stderr.splitlines() if not line.startswith(("…", "bspmine: compiling"))]
    assert (finished.returncode, len(lines)) == (2, 1), finished.stderr
    assert lines[0].startswith("bspmine: error: ")
    return lines[0]


def need(present, what):
    """Skip without it, except in CI."""
    if not present:
        (pytest.fail if os.environ.get("BSPMINE_REQUIRE_ALL") else pytest.skip)(f"needs {what}")


def public_data():
    need((DATA / "expected.json").exists(), f"the public data in {DATA}")
    return DATA


def expected_cases():
    return json.loads((public_data() / "expected.json").read_text())["baskets"]
