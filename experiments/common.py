"""What the benchmarks share."""

import json
import os
import statistics
import subprocess
import sys
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from bspmine.runtime import resources
from bspmine.runtime.launcher import find_mpiexec

CORES = sorted(resources.own_cores())


def machine() -> str:
    vectors = " with AVX-512" * ("avx512f" in Path("/proc/cpuinfo").read_text())
    return f"{resources.processor()}{vectors}, {os.cpu_count()} cores"


def timed(call: Callable[[], Any]) -> tuple[float, Any]:
    began = time.perf_counter()
    result = call()
    return time.perf_counter() - began, result


def least_seconds(call: Callable[[], object], repeats: int = 3) -> float:
    """Return the least CPU time of so many calls."""
    seconds = []
    for _ in range(repeats):
        began = time.process_time()
        call()
        seconds.append(time.process_time() - began)
    return min(seconds)


def summarise(ratios: Sequence[Sequence[float]], blanks: int) -> None:
    """The last rows of a table that has so many columns between its first and its ratios."""
    for name, summary in (("geometric mean", statistics.geometric_mean), ("least", min)):
        print(f"| **{name}** |{' |' * blanks}", *(f"**{summary(each):.1f}** |" for each in zip(*ratios, strict=True)))


def start(
    *arguments: object, ranks: int = 1, threads: int = 1, first_core: int = 0, launcher: Sequence[str] | None = None
) -> subprocess.Popen[bytes]:
    """Start the command with each rank pinned to cores of its own. A `launcher` puts each on a host of its own."""
    cores = CORES[first_core : first_core + ranks * threads]
    command = [sys.executable, "-m", "bspmine", *map(str, arguments)]
    if launcher:
        pinning = [f"{rank}) core={core};;" for rank, core in enumerate(cores)]
        command = [
            *launcher,
            "sh",
            "-c",
            f'case $PMI_RANK in {" ".join(pinning)} esac; exec taskset -c $core "$@"',
            "-",
            *command,
        ]
    elif ranks > 1:
        binding = ",".join("+".join(map(str, cores[at : at + threads])) for at in range(0, len(cores), threads))
        command = [str(find_mpiexec()), "-n", str(ranks), "-bind-to", f"user:{binding}", *command]
    return subprocess.Popen(
        command, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, preexec_fn=lambda: os.sched_setaffinity(0, cores)
    )


def finish(process: subprocess.Popen[bytes]) -> None:
    _, errors = process.communicate()
    if process.returncode:
        sys.exit(errors.decode())


def record(folder: Path) -> dict[str, Any]:
    return json.loads((folder / "run.json").read_text())


def generate(path: Path, *options: object) -> Path:
    finish(start("generate", "quest", *options, "--out", path, ranks=min(2, len(CORES))))
    return path
