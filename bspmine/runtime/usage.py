"""What a rank has used of its machine: time, memory, and the bytes that it has read."""

import socket
from time import perf_counter
from typing import TYPE_CHECKING

from bspmine.runtime import resources

if TYPE_CHECKING:
    from costmodel.profile import Profile


class Usage:
    """The operating system's figures for a rank that runs for real. `n_process_ranks` ranks share its process.

    Attributes
    ----------
    clock, kernel_clock
        Each returns the rank's time in seconds, from an arbitrary origin. The second is read around each kernel's call.
    is_simulated
        Whether the rank belongs to a simulation, whose subclass has its own figures.
    simulated_machine
        The profile of the machine that is being simulated, if there is one.
    """

    is_simulated = False
    simulated_machine: "Profile | None" = None

    def __init__(self, n_process_ranks: int = 1) -> None:
        self.clock = perf_counter
        self.kernel_clock = perf_counter
        self._n_process_ranks = n_process_ranks

    def host(self) -> str:
        """Return the name of the rank's node."""
        return socket.gethostname()

    def resident_bytes(self) -> int:
        """Return the rank's part of the memory that its process holds now."""
        return resources.resident_memory() // self._n_process_ranks

    def peak_bytes(self) -> int:
        """Return the most memory that the rank's process has held."""
        return resources.peak_memory()

    def read_bytes(self) -> int:
        """Return the bytes that the rank has read so far, also from the page cache. Only Linux counts them."""
        return bytes_read("self" if self._n_process_ranks == 1 else "thread-self")

    def opened_files(self) -> int | None:
        """Return how often the rank has opened a file, or None if that is not counted."""
        return None


def bytes_read(task: str) -> int:
    """Return the bytes that Linux has counted for /proc's "self" or "thread-self", or 0 if it keeps no such count."""
    try:
        with open(f"/proc/{task}/io", "rb", buffering=0) as counters:
            _name, n_bytes, *_ = counters.read().split()
    except FileNotFoundError:
        return 0
    return int(n_bytes)
