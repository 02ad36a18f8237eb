"""These tests run on the emulator, or under `make test-gpu` on real hardware."""

import importlib
import os
import shutil
import sys
from pathlib import Path

import pytest

from tests.support import ROOT, need

collect_ignore = ["emulator"]
EMULATOR = Path(__file__).parent / "emulator"
REAL = bool(os.environ.get("BSPMINE_REAL_GPU"))


@pytest.fixture(scope="module")
def cupy():
    if REAL:
        yield importlib.import_module("cupy")
        return
    need(shutil.which("g++"), "g++, for the GPU emulator")
    with pytest.MonkeyPatch.context() as patch:
        patch.syspath_prepend(EMULATOR)
        patch.delitem(sys.modules, "cupy", raising=False)
        yield importlib.import_module("cupy")
        del sys.modules["cupy"]


@pytest.fixture
def emulated(cupy):
    """The emulator's state, for tests that steer it or look inside."""
    if REAL:
        pytest.skip("looks inside the emulator")
    vars(cupy.state).update(order=0, launches=[], copies=[], peak=cupy.state.held)
    return cupy.state


@pytest.fixture
def with_gpu(cupy):
    """The environment in which a new process has the GPU."""
    return {} if REAL else {"PYTHONPATH": os.pathsep.join([str(ROOT), str(EMULATOR)])}
