"""Ask the operating system about this process's cores and memory, and cap the threads of its numerical libraries."""

import ctypes
import functools
import math
import os
import re
import resource
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from threadpoolctl import ThreadpoolController

CPU_FOLDER = Path("/sys/devices/system/cpu")
_KIB = 1024


def own_cores() -> set[int]:
    """Return the cores that the scheduler or the launcher has left this process."""
    if sys.platform == "linux":
        return os.sched_getaffinity(0)
    return set(range(os.cpu_count() or 1))


def physical_cores() -> set[str]:
    """Return a name for each physical core among `own_cores`, in which every hardware thread counts as a core."""
    names = set()
    for core in own_cores():
        try:
            names.add((CPU_FOLDER / f"cpu{core}/topology/thread_siblings_list").read_text().strip())
        except OSError:  # Only Linux says, and a sandbox may hide it.
            names.add(str(core))
    return names


def n_usable_cores() -> int:
    """Return the number of `physical_cores`, but no more than SLURM has allocated. It need not bind a job to those."""
    n_cores = len(physical_cores())
    allocated = os.environ.get("SLURM_CPUS_ON_NODE", "")
    return min(n_cores, int(allocated)) if allocated.isdecimal() else n_cores


def processor() -> str:
    """Return the name of the processor's model, or else of its architecture."""
    cpu_info = Path("/proc/cpuinfo").read_text() if sys.platform == "linux" else ""
    model = re.search(r"^model name\s*: (.*)", cpu_info, re.MULTILINE)
    return model[1] if model else os.uname().machine


def node_memory() -> int:
    """Return the bytes of this node's physical memory."""
    return os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")


def address_space() -> float:
    """Return the bytes that `ulimit -v` allows this process, or infinity."""
    soft_limit, _ = resource.getrlimit(resource.RLIMIT_AS)
    return math.inf if soft_limit == resource.RLIM_INFINITY else soft_limit


def peak_memory() -> int:
    """Return the largest resident size of this process so far, in bytes."""
    if sys.platform != "linux":
        return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    # Linux's ru_maxrss starts at the size of the process that forked this one.
    return _status_bytes("VmHWM")


def resident_memory() -> int:
    """Return the resident size of this process in bytes. Outside Linux, only its peak is known."""
    return _status_bytes("VmRSS") if sys.platform == "linux" else peak_memory()


def _status_bytes(field: str) -> int:
    _, _, after_field = Path("/proc/self/status").read_text().partition(f"{field}:")
    return int(after_field.split()[0]) * _KIB


def release_memory() -> None:
    """Hand the heap's free pages back to the system. Only glibc can."""
    malloc_trim = getattr(ctypes.CDLL(None), "malloc_trim", None)
    if malloc_trim is not None:
        malloc_trim(0)


def size_thread_pools(n_node_ranks: int) -> None:
    """Have OpenBLAS and numba start only this rank's part of the node's threads. Call this before they are loaded.

    Each starts a thread for every core that the process may use. For ranks that are not bound to cores, that is the
    square of a node's cores in all, which passes a usual limit on processes. The user's own settings stay.
    """
    n_threads = math.ceil((os.cpu_count() or 1) / n_node_ranks)
    if n_threads >= len(own_cores()):
        return
    if "OMP_NUM_THREADS" not in os.environ:  # OpenBLAS obeys that too.
        os.environ.setdefault("OPENBLAS_NUM_THREADS", str(n_threads))
    os.environ.setdefault("NUMBA_NUM_THREADS", str(n_threads))


@functools.lru_cache(maxsize=1)
def _thread_controller(n_modules_loaded: int) -> "ThreadpoolController":
    """Find the loaded libraries that have threads. That takes milliseconds, so only an import makes it happen again."""
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController()


@contextmanager
def limited(threads: int) -> Iterator[None]:
    """Cap the threads of the libraries that are loaded by now, within the block. A lower cap is left as it is.

    The cap on BLAS holds for the whole process. Those on OpenMP and numba hold for the calling thread.
    """
    with ExitStack() as restoring:
        for library in _thread_controller(len(sys.modules)).lib_controllers:
            earlier_threads = library.num_threads or 0
            if earlier_threads > threads:
                restoring.callback(library.set_num_threads, earlier_threads)
                library.set_num_threads(threads)
        if "numba" in sys.modules:
            import numba  # If another rank's thread is still loading it, this waits for that.

            if threads < numba.config.NUMBA_NUM_THREADS:
                restoring.callback(numba.set_num_threads, numba.get_num_threads())
                numba.set_num_threads(threads)
        yield
