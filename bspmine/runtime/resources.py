"""A rank's cores and memory."""

import ctypes
import functools
import os
import re
import resource
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any


def own_cores() -> set[int]:
    """The cores that the scheduler or the launcher has left this process."""
    return os.sched_getaffinity(0) if sys.platform == "linux" else set(range(os.cpu_count() or 1))


def processor() -> str:
    listed = Path("/proc/cpuinfo").read_text() if sys.platform == "linux" else ""
    found = re.search(r"^model name\s*: (.*)", listed, re.MULTILINE)
    return found[1] if found else os.uname().machine


def node_memory() -> int:
    return os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")


def address_space() -> float:
    """What `ulimit -v` allows this process."""
    limit = resource.getrlimit(resource.RLIMIT_AS)[0]
    return float("inf") if limit == resource.RLIM_INFINITY else limit


def peak_memory() -> int:
    """The largest resident size of this process so far, in bytes."""
    if sys.platform != "linux":
        return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    # Linux's ru_maxrss starts at the size of the process that forked this one.
    return _status("VmHWM")


def resident_memory() -> int:
    return _status("VmRSS") if sys.platform == "linux" else peak_memory()


def release_memory() -> None:
    """Hand the heap's free pages back to the system, if the C library can."""
    getattr(ctypes.CDLL(None), "malloc_trim", int)(0)


def _status(field: str) -> int:
    return int(Path("/proc/self/status").read_text().split(f"{field}:")[1].split()[0]) * 1024


@functools.lru_cache(maxsize=1)
def _pools(modules_loaded: int) -> Any:
    """Finding the libraries takes milliseconds, so it is done again only after an import."""
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController()


@contextmanager
def limited(threads: int) -> Iterator[None]:
    """Cap the threads of the libraries loaded so far: BLAS for the process, OpenMP and numba for this thread."""
    with ExitStack() as stack:
        for pool in _pools(len(sys.modules)).lib_controllers:
            if (before := pool.num_threads or 0) > threads:
                stack.callback(pool.set_num_threads, before)
                pool.set_num_threads(threads)
        numba = sys.modules.get("numba")
        if numba is not None and threads < numba.config.NUMBA_NUM_THREADS:
            stack.callback(numba.set_num_threads, numba.get_num_threads())
            numba.set_num_threads(threads)
        yield
