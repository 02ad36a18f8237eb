"""Notice mpirun or srun from the environment, and start ranks with mpiexec. None of this starts MPI."""

import functools
import numbers
import os
import re
import shutil
import subprocess
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from bspmine.errors import InputError
from bspmine.lazy import resolve

TRANSPORTS = ("auto", "mpi", "threads")
MAX_OWN_RANKS = 256
MAX_THREADS = 4096
"""The most threads of one rank, and of all the ranks that bspmine starts itself."""

# Innermost launcher first: mpirun inside a SLURM step inherits the step's variables. sbatch sets
# SLURM_NTASKS for a plain script too, so only a step's own count is taken.
_SIZES = ("OMPI_COMM_WORLD_SIZE", "MV2_COMM_WORLD_SIZE", "PMI_SIZE", "BSPMINE_RANKS", "SLURM_STEP_NUM_TASKS")
_RANKS = ("OMPI_COMM_WORLD_RANK", "MV2_COMM_WORLD_RANK", "PMI_RANK", "PMIX_RANK", "SLURM_PROCID")
_PREFIXES = ("OMPI_", "MV2_", "PMI_", "PMIX_", "HYDRA_", "SLURM_STEP_", "SLURM_PROCID", "BSPMINE_")


class Launcher(NamedTuple):
    size: int | None
    variable: str


def detect() -> Launcher | None:
    """The launcher that started this process, if any. PMIx alone does not tell the size."""
    for variable in _SIZES:
        if os.environ.get(variable, "").isdecimal():
            return Launcher(int(os.environ[variable]), variable)
    return Launcher(None, "PMIX_RANK") if "PMIX_RANK" in os.environ else None


def is_one_of_many() -> bool:
    launcher = detect()
    return launcher is not None and launcher.size != 1


def is_first() -> bool:
    """Whether this is the process that speaks for the job."""
    return not is_one_of_many() or next((os.environ[v] for v in _RANKS if v in os.environ), "0") == "0"


def outside_launcher() -> dict[str, str]:
    """The environment for a child process that is not one of the launcher's ranks."""
    return {name: value for name, value in os.environ.items() if not name.startswith(_PREFIXES)}


def find_mpiexec() -> str | None:
    """The one beside this Python comes first, since mpi4py loads the library that is installed there."""
    return shutil.which("mpiexec", path=os.pathsep.join([os.path.dirname(sys.executable), *os.get_exec_path()]))


def uses_mpi(n_ranks: int | None, transport: str) -> bool:
    """Whether this process takes part as one rank of an MPI job."""
    return transport == "mpi" or (transport == "auto" and n_ranks != 1 and is_one_of_many())


def check_request(n_ranks: int | None, threads: int | None, transport: str) -> None:
    if transport not in TRANSPORTS:
        raise InputError(f"there is no transport {transport!r}; choose from {', '.join(TRANSPORTS)}")
    for name, value in (("ranks", n_ranks), ("threads", threads)):
        if value is not None and (not isinstance(value, numbers.Integral) or value < 1):
            raise InputError(f"the number of {name} must be a whole number of 1 or more, not {value!r}")
    is_launched = is_one_of_many() and uses_mpi(n_ranks, transport)
    own_ranks = 1 if is_launched else int(n_ranks or 1)
    if own_ranks > MAX_OWN_RANKS:
        raise InputError(f"bspmine starts at most {MAX_OWN_RANKS} ranks itself; use mpirun or srun for more")
    check_threads(int(threads or 1), own_ranks)


def check_threads(threads: int, n_ranks: int = 1) -> None:
    """Refuse more threads than any node has cores for. Each of `n_ranks` on one node has so many."""
    if threads * n_ranks > MAX_THREADS:
        whose = "a rank" if n_ranks == 1 else f"each of {n_ranks} ranks"
        raise InputError(f"{whose} may have at most {MAX_THREADS // n_ranks:,} threads, not {threads:,}; give fewer")


def needs_mpiexec(n_ranks: int | None, transport: str) -> bool:
    """Whether these ranks have to be started as new processes."""
    if is_one_of_many() or "BSPMINE_RANKS" in os.environ:
        return False
    return transport == "mpi" or (transport == "auto" and (n_ranks or 1) > 1 and find_mpiexec() is not None)


def own_command(*arguments: str, module: str = "bspmine") -> list[str]:
    """The bspmine command. It imports nothing from the working folder, unless that is where bspmine lies."""
    is_here = os.path.samefile(Path(__file__).parents[2], os.curdir)
    return [sys.executable, *["-P"] * (not is_here), "-m", module, *arguments]


def mpiexec(n_ranks: int, arguments: Sequence[str]) -> tuple[list[str], dict[str, str]]:
    """The command and environment that run bspmine on `n_ranks` ranks."""
    program = find_mpiexec()
    if program is None:
        raise InputError("no mpiexec found: load your MPI, `pip install mpich`, or use --transport threads")
    command = [program, "-n", str(n_ranks), *own_command(*arguments)]
    return command, {**outside_launcher(), "BSPMINE_RANKS": str(n_ranks)}


@functools.cache
def mpi_library() -> str | None:
    """The name and version of the one that mpi4py finds, if it finds one."""
    try:
        return resolve("bspmine.runtime.mpi:library")()
    except (ImportError, RuntimeError):
        return None


@functools.cache
def srun_plugins() -> list[str]:
    """Where there is a SLURM that answers."""
    try:
        listed = subprocess.run(["srun", "--mpi=list"], capture_output=True, text=True, timeout=3)
    except (OSError, subprocess.TimeoutExpired):
        return []
    return list(dict.fromkeys(re.findall(r"\b(?:pmi2|pmix|cray_shasta)\b", listed.stdout + listed.stderr)))


def srun_mpi() -> str:
    """The plugin through which srun's tasks become the ranks of one job. With `none` each is a job of its own."""
    library = (mpi_library() or "").upper()
    return "cray_shasta" if "CRAY" in library else "pmix" if "OPEN MPI" in library else "pmi2"
