"""A machine's profile: what calibration measured, and the seconds that follow for any work or exchange.

A superstep costs w + h·g + ℓ. The work w is timed by each kernel's *rates*, which are its seconds per call and per unit
of work. h is the most bytes that one rank moves, g the seconds per byte, and ℓ the latency of the exchange.
"""

import math
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

from costmodel import exchange_times
from costmodel.exchange_times import ExchangeRate
from costmodel.files import Document, FormatError
from costmodel.interpolation import at_least, interpolate
from costmodel.kernel_times import KernelRate as KernelRate
from costmodel.kernel_times import NodeShare, seconds_on_node
from costmodel.network import Interconnect
from costmodel.renaming import rename_in_rates
from costmodel.trace import READ
from costmodel.words import duration, plural, size

OTHER = "other"
"""In `Profile.libraries`, this stands for the code of any algorithm that is not named there."""
FILE_CALLS_OF_RANK = 1000
FILE_CALLS_OF_NODE = 5400
"""A small run opens about the first number of files, and looks up the second, as strace counts them. Every opening
reaches a shared file system's server, while a node's cache answers all look-ups but the first rank's."""
_SHOWN_H_BYTES = 2**22


@dataclass
class Overhead:
    """The time outside kernels: `step_seconds` for each superstep, and the fraction `glue` of the kernels' time."""

    step_seconds: float
    glue: float


@dataclass
class LoadFigures:
    """The figures that hold for any algorithm while so many `ranks` are busy.

    Attributes
    ----------
    startup_seconds, idle_bytes
        The time and the memory that a rank takes before it loads an algorithm.
    step_seconds, glue
        The time outside kernels, as in `Overhead`.
    imbalance
        The fraction by which the slowest rank takes longer than the average one, when all have equal work.
    spread
        The relative error of a predicted time.
    slowdown
        The usual time of the slowest rank's work, as a multiple of the better of two timings on an idle node. A
        simulation measures the latter, and multiplies it by this.
    """

    ranks: int
    startup_seconds: float
    idle_bytes: int
    step_seconds: float
    glue: float
    imbalance: float
    spread: float
    slowdown: float = 1.0


@dataclass
class GpuFigures:
    """The GPUs of all ranks that were calibrated.

    `speed` is that of one GPU as a multiple of a CPU rank's, and rows are divided in proportion to it.
    `startup_seconds` is what using a GPU adds to a rank's start.
    """

    name: str
    count: int
    memory_bytes: int
    speed: float
    startup_seconds: float


@dataclass
class Profile(Document):
    """The measurements of a machine.

    Attributes
    ----------
    host, processor, cores, ranks, transport, created
        Where, on how many ranks and when it was calibrated.
    cores_per_node
        The cores of a node. If it is None, the machine is one node of `cores`.
    ranks_per_node, threads
        How a job is placed on the nodes. If the first is None, ranks fill a node's cores.
    loads, exchanges, kernels
        The measurements, each for several numbers of ranks.
    libraries
        The seconds and bytes that a rank takes to load a reader's library or an algorithm's code, by its name.
    overheads
        Each algorithm's time outside kernels.
    misfit
        The part of the `spread` on one rank that comes from rates which do not suit every job. A pilot on the same host
        may correct that part. It is 0 if the rates were set, or have learnt from runs.
    startup_spread
        The relative error of the start-up's time. If it is None, that has the `spread` of all other times.
    memory_bandwidth, cache_bytes
        The bytes per second that a node's cores stream together, and the node's last-level caches, if they are known.
    first_touch_seconds, warm_bytes
        What it takes to fill a byte of new memory, beyond what the kernels' rates have of that, and the bytes that a
        rank usually fills without that time, since an earlier program has just freed them.
    timed_cache_bytes
        The last-level caches of the node on which the kernels were timed.
    serial_fractions
        For each kind of threaded work, the fraction that more threads do not shorten, as in Amdahl's law.
    launch_seconds
        What each doubling of the ranks, past those that were timed, adds to launching and joining them.
    file_call_seconds
        The time that a shared file system takes for each call on the install. It is 0 if every node has its own.
    other_load
        The cores that other programs kept busy, if they disturbed the calibration.
    file_bandwidth
        The bytes per second that all nodes together can read. If it is None, files count as being in the page cache.
    nominal
        Whether it describes a typical machine, and was not measured.
    overrides
        The figures that the user set, as NAME=VALUE.
    refined_from
        The number of past runs that have corrected it.
    """

    KIND = "profile"
    MADE_BY = "bspmine calibrate"

    host: str
    processor: str
    cores: int
    ranks: int
    transport: str
    created: str
    loads: list[LoadFigures]
    exchanges: list[ExchangeRate]
    kernels: list[KernelRate]
    gpus: GpuFigures | None = None
    libraries: dict[str, tuple[float, int]] = field(default_factory=dict)
    overheads: dict[str, Overhead] = field(default_factory=dict)
    misfit: float = 0.0
    startup_spread: float | None = None
    nodes: int = 1
    cores_per_node: int | None = None
    ranks_per_node: int | None = None
    threads: int = 1
    node_memory_bytes: int | None = None
    memory_bandwidth: float | None = None
    first_touch_seconds: float = 0.0
    warm_bytes: int = 0
    cache_bytes: int | None = None
    timed_cache_bytes: int | None = None
    serial_fractions: dict[str, float] = field(default_factory=dict)
    launch_seconds: float = 0.0
    file_call_seconds: float = 0.0
    other_load: float = 0.0
    network: Interconnect | None = None
    file_bandwidth: float | None = None
    nominal: bool = False
    overrides: list[str] = field(default_factory=list)
    refined_from: int = 0

    def __post_init__(self) -> None:
        exchange_times.move_remote_rates_to_network(self)

    @classmethod
    def upgrade_fields(cls, stored: dict[str, Any]) -> None:
        rename_in_rates(stored.get("kernels"))
        if "cores_per_node" not in stored:  # Such a profile counted a node's cores as its ranks.
            stored["cores_per_node"] = stored.pop("ranks_per_node", None)

    @property
    def node_cores(self) -> int:
        """The cores of one node."""
        return max(1, self.cores_per_node or self.cores)

    @property
    def per_node(self) -> int:
        """The number of ranks on a node."""
        return max(1, self.ranks_per_node or self.node_cores // self.threads)

    def nodes_for(self, ranks: int) -> int:
        """Return the number of nodes that so many ranks need."""
        return math.ceil(ranks / self.per_node)

    def ranks_on_node(self, ranks: int) -> int:
        """Return the ranks on the fullest node of a job of so many."""
        return min(ranks, self.per_node)

    def share_for(self, ranks: int) -> NodeShare:
        """Return what one of so many ranks has of its node. Threads beyond the node's cores take turns."""
        node_ranks = self.ranks_on_node(ranks)
        cores = max(1, min(self.threads, self.node_cores / node_ranks))
        return NodeShare(
            node_ranks, cores, self.memory_bandwidth, self.cache_bytes, self.timed_cache_bytes, self.serial_fractions
        )

    def gpus_for(self, ranks: int) -> int:
        """Return the number of GPUs on the nodes of so many ranks. A machine with no network has no further nodes."""
        if not self.gpus:
            return 0
        if not self.network:
            return self.gpus.count
        return math.ceil(self.gpus.count / max(1, self.nodes)) * self.nodes_for(ranks)

    def memory_for(self, ranks: int) -> int | None:
        """Return the bytes of a node's memory that each of so many ranks can have, if that is known."""
        if not self.node_memory_bytes:
            return None
        return self.node_memory_bytes // self.ranks_on_node(ranks)

    def is_extrapolated(self, ranks: int) -> bool:
        """Return whether figures for so many ranks go beyond what was measured."""
        return self.nominal or ranks * self.threads > self.ranks

    def placed(self, threads: int, ranks_per_node: int | None = None) -> "Profile":
        """Return the profile for ranks of so many threads. Unless it is given, `ranks_per_node` stays as it is."""
        return replace(self, threads=threads, ranks_per_node=ranks_per_node or self.ranks_per_node)

    def with_rates(self, kernels: list[KernelRate], overhead: Overhead | None = None) -> "Profile":
        """Return the profile with the rates of further kernels, and with one algorithm's time outside kernels."""
        loads = self.loads
        if overhead:
            loads = [replace(load, step_seconds=overhead.step_seconds, glue=overhead.glue) for load in loads]
        return replace(self, kernels=self.kernels + kernels, loads=loads)

    def with_factors(self, factors: Mapping[str, float]) -> "Profile":
        """Return the profile in which each of these kernels takes so many times as long on a CPU."""
        kernels = [
            rate.scaled(factors[rate.kernel]) if rate.kernel in factors and rate.rank_class == "cpu" else rate
            for rate in self.kernels
        ]
        return replace(self, kernels=kernels)

    def load_figure(self, name: str, ranks: int) -> float:
        """Return a field of `LoadFigures`, interpolated for so many ranks."""
        if not self.loads:
            raise FormatError("the profile has no figures for start-up; run `bspmine calibrate` again")
        return interpolate([(load.ranks, getattr(load, name)) for load in self.loads], ranks)

    def startup(self, ranks: int, algorithm: str, libraries: Iterable[str]) -> tuple[float, int]:
        """Return a rank's seconds and bytes before it reads, once it has loaded an algorithm and these libraries."""
        names = [algorithm if algorithm in self.libraries else OTHER, *libraries]
        loaded = [self.libraries[name] for name in names if name in self.libraries]
        total_seconds = self.load_figure("startup_seconds", ranks) + sum(seconds for seconds, _ in loaded)
        total_bytes = round(self.load_figure("idle_bytes", ranks)) + sum(n_bytes for _, n_bytes in loaded)
        return total_seconds + self.launching_seconds(ranks) + self.loading_seconds(ranks), total_bytes

    def launching_seconds(self, ranks: int) -> float:
        """Return what launching so many ranks takes beyond the start-up that was timed."""
        return self.launch_seconds * max(0.0, math.log2(ranks / self._ranks_started))

    def loading_seconds(self, ranks: int) -> float:
        """Return how long so many ranks queue for a shared install, beyond the start-up that was timed."""
        further_ranks = max(0, ranks - self._ranks_started)
        further_nodes = max(0, self.nodes_for(ranks) - self.nodes_for(self._ranks_started))
        return self.file_call_seconds * (further_ranks * FILE_CALLS_OF_RANK + further_nodes * FILE_CALLS_OF_NODE)

    @property
    def _ranks_started(self) -> int:
        """The most ranks whose start-up was timed."""
        return max((load.ranks for load in self.loads), default=1)

    def file_seconds(self, bytes_per_rank: float, ranks: int) -> float:
        """Return the least time in which all ranks can read. The file system or a node's link is the limit."""
        if not self.file_bandwidth:
            return 0.0
        link_g = self.network.g if self.network else 0
        return bytes_per_rank * max(ranks / self.file_bandwidth, self.ranks_on_node(ranks) * link_g)

    def kernel_seconds(
        self, kernel: str, units: Mapping[str, float], ranks: int, calls: float = 1, rank_class: str = "cpu"
    ) -> float:
        """Return the time of a kernel's calls, which do these units in all, on one rank of a job of so many.

        The rank has its threads, and its share of the node's memory bandwidth and cache. The amounts may be arrays.
        """
        if kernel == READ:
            from_page_cache = self.kernel_seconds("fetch", units, ranks, calls)
            return at_least(from_page_cache, self.file_seconds(units["bytes"], ranks))
        return seconds_on_node(self.rates_of(kernel, units, rank_class), units, calls, self.share_for(ranks)).elapsed

    def has_rates(self, kernel: str, units: Collection[str], rank_class: str) -> bool:
        """Return whether `rates_of` would succeed."""
        try:
            return bool(self.rates_of(kernel, units, rank_class))
        except FormatError:
            return False

    def rates_of(self, kernel: str, units: Collection[str], rank_class: str) -> list[KernelRate]:
        """Return a kernel's rates on one kind of device. Refuse if there are none for one of these units."""
        rates = [rate for rate in self.kernels if rate.kernel == kernel and rate.rank_class == rank_class]
        if not rates or any(unit not in rate.per_unit for rate in rates for unit in units):
            raise FormatError(f"the profile has no figures for the kernel {kernel}; run `bspmine calibrate` again")
        return rates

    def exchange_seconds(self, collective: str, ranks: int, h_bytes: float) -> tuple[float, float]:
        """Return h·g and ℓ of one of the runtime's exchanges. `h_bytes` may be an array."""
        return exchange_times.exchange_seconds(self, collective, ranks, h_bytes)

    def collective_seconds(self, collective: str, nodes: int, ranks_per_node: int, nbytes: int) -> float:
        """Return the seconds of a bare MPI call, such as "allreduce" or "alltoallv".

        `nbytes` is the whole array for a reduction or a broadcast, and otherwise what one rank has for one peer.
        """
        return exchange_times.collective_seconds(self, collective, nodes, ranks_per_node, nbytes)

    def __str__(self) -> str:
        return "\n".join(_description(self))


def _description(profile: Profile) -> Iterable[str]:
    """Yield the lines that a profile prints as."""
    machine = f"{profile.host}: {profile.processor}"
    if profile.nominal:
        yield f"{machine}; nominal, not measured"
    else:
        yield f"{machine}, {profile.cores} cores; {profile.ranks} ranks over {profile.transport}"
    if profile.node_memory_bytes:
        node = f"{plural(profile.node_cores, 'core')} and {size(profile.node_memory_bytes)}"
        files = f"; files at {size(profile.file_bandwidth)}/s" if profile.file_bandwidth else ""
        yield f"{plural(profile.nodes, 'node')} of {node}{files}"
    if profile.memory_bandwidth:
        cache = f" and {size(profile.cache_bytes)} of cache" if profile.cache_bytes else ""
        yield f"a node's cores share {size(profile.memory_bandwidth)}/s of memory bandwidth{cache}"
    if profile.first_touch_seconds:
        beyond = f" beyond a rank's first {size(profile.warm_bytes)}" if profile.warm_bytes else ""
        yield f"new memory takes {duration(2**20 * profile.first_touch_seconds)} more for each MiB{beyond}"
    if profile.serial_fractions:
        fractions = [f"{fraction:.0%} of {kind}" for kind, fraction in profile.serial_fractions.items()]
        yield f"threads leave {' and '.join(fractions)} serial"
    if profile.ranks > 1:
        ranks = min(profile.ranks, max(2, profile.per_node)) if profile.network else profile.ranks
        hg, latency = profile.exchange_seconds("allreduce", ranks, _SHOWN_H_BYTES)
        where = "on two nodes" if profile.network and ranks > profile.per_node else "within a node"
        yield f"allreduce {where}: ℓ = {latency * 1e6:.1f} µs, g = {hg / _SHOWN_H_BYTES * 1e9:.2f} ns a byte at 4 MiB"
    if network := profile.network:
        yield f"between nodes: {duration(network.latency)} a message, {network.g * 1e9:.3g} ns a byte"
        if network.curves:
            curves = plural(len(network.curves), "curve")
            yield f"{curves} of up to {plural(network.most_nodes, 'node')}, from {network.origin}"

    n_kernels = len({rate.kernel for rate in profile.kernels})
    startup_seconds, _ = profile.startup(profile.ranks, OTHER, ())
    startup = f"start-up {startup_seconds:.2f} s on {plural(profile.ranks, 'rank')}"
    spread = profile.load_figure("spread", profile.ranks)
    yield f"{n_kernels} kernels timed; {startup}; times vary by {spread:.0%}"
    if profile.gpus:
        yield f"{profile.gpus.count} × {profile.gpus.name}, each {profile.gpus.speed:.3g} times as fast as a CPU rank"
    if profile.other_load:
        yield f"not to be trusted: other programs kept {profile.other_load:.1f} cores busy; calibrate when it is idle"
    if profile.refined_from:
        yield f"refined from {plural(profile.refined_from, 'run')}"
    if profile.overrides:
        yield f"with: {', '.join(profile.overrides)}"
