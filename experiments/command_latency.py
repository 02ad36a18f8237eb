"""How long the user waits for help, and for a calibration with and without compiled kernels.

python experiments/command_latency.py
"""

import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from common import machine


def seconds(*arguments: str, **environment: str) -> float:
    began = time.perf_counter()
    command = [Path(sys.executable).with_name("bspmine"), *arguments]
    subprocess.run(command, env={**os.environ, **environment}, capture_output=True, check=True)
    return time.perf_counter() - began


if __name__ == "__main__":
    print(f"{machine()}\n--help: {statistics.median(seconds('--help') for _ in range(21)):.2f} s, median of 21")
    with tempfile.TemporaryDirectory() as folder:
        for state in ("compiling all kernels", "from the cache"):
            taken = seconds("calibrate", "-n", "2", "--out", f"{folder}/machine.json", NUMBA_CACHE_DIR=folder)
            print(f"calibrate -n 2, {state}: {taken:.0f} s")
