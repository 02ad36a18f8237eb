"""A machine profile: what calibration measured, and its figures between and beyond the measured points."""

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import pairwise
from operator import itemgetter
from typing import Any

from costmodel.files import Document, FormatError
from costmodel.network import Network
from costmodel.words import duration, plural, size

OTHER = "other"
"""Among a profile's libraries, the code of any algorithm that is not named there."""
READ = "read"
"""In a formula, the kernel that reads so many `bytes` from the file system."""
_place = itemgetter(0)


@dataclass
class KernelRate:
    """Seconds for a call and for each unit, with `busy_ranks` ranks of the node all working.

    If a kernel's rates depend on its `working_set` in bytes, that is `unit_bytes` for each unit `sized_by`.
    """

    kernel: str
    rank_class: str
    threads: int
    busy_ranks: int
    per_call: float
    per_unit: dict[str, float]
    working_set: int = 0
    sized_by: str | None = None
    unit_bytes: int = 0


@dataclass
class ExchangeRate:
    """ℓ in seconds, and g in seconds a byte as (h in bytes, g) for each size range, as measured on so many `nodes`."""

    collective: str
    ranks: int
    latency: float
    g: list[tuple[float, float]]
    nodes: int = 1


@dataclass
class Load:
    """What does not depend on the algorithm, with so many ranks busy.

    Outside kernels a superstep takes `step_seconds`, and `glue` of its kernels' time. Given equal work, the
    slowest rank takes `imbalance` more than the average one. `spread` is the relative error of a time.
    """

    ranks: int
    startup_seconds: float
    idle_bytes: int
    step_seconds: float
    glue: float
    imbalance: float
    spread: float


@dataclass
class Overhead:
    """A `Load`'s `step_seconds` and `glue` for one algorithm."""

    step_seconds: float
    glue: float


@dataclass
class Gpus:
    """The GPUs of the ranks calibrated. `speed` is one's against one CPU rank's, by which rows are shared out,
    and `startup_seconds` what taking one adds to a rank's start."""

    name: str
    count: int
    memory_bytes: int
    speed: float
    startup_seconds: float


def interpolate(points: Sequence[tuple[float, float]], x: float) -> float:
    """Linear in log x between the points, and level outside them.

    >>> interpolate([(1, 10.0), (4, 20.0)], 2), interpolate([(1, 10.0), (4, 20.0)], 64)
    (15.0, 20.0)

    `x` and the points' values may be arrays.
    """
    if _is_array(x):
        return _interpolate_each(sorted(points, key=_place), x)
    below = max((point for point in points if point[0] <= x), key=_place, default=min(points, key=_place))
    above = min((point for point in points if point[0] >= x), key=_place, default=max(points, key=_place))
    if below[0] == above[0] or not below[0]:
        return above[1]
    return below[1] + (above[1] - below[1]) * math.log(x / below[0]) / math.log(above[0] / below[0])


def _interpolate_each(points: Sequence[tuple[float, Any]], x: Any) -> Any:
    """The `points` are in rising order. NumPy loads only here, since a rank caps its threads before that."""
    import numpy as np

    values = np.full(len(x), points[0][1], float)
    for (low, below), (high, above) in pairwise(points):
        weight = np.log(x.clip(low, high) / low) / math.log(high / low) if 0 < low < high else 1
        values = np.where(x > low, below + (above - below) * weight, values)
    return values


def _larger(a: Any, b: Any) -> Any:
    """Return the larger of two numbers, or of each pair if `a` is an array."""
    return a.clip(min=b) if _is_array(a) else max(a, b)


def _is_array(value: Any) -> bool:
    return getattr(value, "ndim", 0) > 0


@dataclass
class Profile(Document):
    """A `nominal` one describes a typical machine, and was measured on none. `overrides` were set by the user.

    `file_bandwidth` is in bytes a second for all nodes together. Without it, files are in the page cache.
    """

    KIND = "profile"
    MADE_BY = "bspmine calibrate"

    host: str
    processor: str
    cores: int
    ranks: int
    transport: str
    created: str
    loads: list[Load]
    exchanges: list[ExchangeRate]
    kernels: list[KernelRate]
    gpus: Gpus | None = None
    libraries: dict[str, tuple[float, int]] = field(default_factory=dict)  # what loading each adds: seconds, bytes
    overheads: dict[str, Overhead] = field(default_factory=dict)
    nodes: int = 1
    ranks_per_node: int | None = None
    node_memory_bytes: int | None = None
    network: Network | None = None
    file_bandwidth: float | None = None
    nominal: bool = False
    overrides: list[str] = field(default_factory=list)
    refined_from: int = 0  # runs

    @property
    def per_node(self) -> int:
        return max(1, self.ranks_per_node or self.cores)

    def with_threads(self, threads: int) -> "Profile":
        """For ranks that each take so many cores."""
        if threads == 1:
            return self
        return replace(self, ranks=max(1, self.ranks // threads), ranks_per_node=max(1, self.per_node // threads))

    def nodes_for(self, ranks: int) -> int:
        return -(-ranks // self.per_node)

    def gpus_for(self, ranks: int) -> int:
        """The GPUs on the nodes that so many ranks fill."""
        if not self.gpus:
            return 0
        return -(-self.gpus.count // max(1, self.nodes)) * self.nodes_for(ranks) if self.network else self.gpus.count

    def memory_for(self, ranks: int) -> int | None:
        """A rank's share of its node's."""
        return self.node_memory_bytes and self.node_memory_bytes // min(ranks, self.per_node)

    def is_extrapolated(self, ranks: int) -> bool:
        return self.nominal or ranks > self.ranks

    def completed(self, kernels: list[KernelRate], overhead: Overhead | None) -> "Profile":
        """With further kernels, and one algorithm's time outside them."""
        loads = [replace(load, **vars(overhead)) for load in self.loads] if overhead else self.loads
        return replace(self, kernels=self.kernels + kernels, loads=loads)

    def starting(self, ranks: int, algorithm: str, libraries: Iterable[str]) -> tuple[float, int]:
        """A rank's seconds and bytes before it reads, with an algorithm's code and its data's libraries."""
        names = [algorithm if algorithm in self.libraries else OTHER, *libraries]
        loaded = [self.libraries[name] for name in names if name in self.libraries]
        seconds, idle = (self.load_figure(name, ranks) for name in ("startup_seconds", "idle_bytes"))
        return seconds + sum(each for each, _ in loaded), round(idle) + sum(each for _, each in loaded)

    def file_seconds(self, each: float, ranks: int) -> float:
        """The least that so many ranks wait for so many bytes `each`, by the file system and by a node's link."""
        if not self.file_bandwidth:
            return 0.0
        return each * max(
            ranks / self.file_bandwidth, min(ranks, self.per_node) * (self.network.g if self.network else 0)
        )

    def load_figure(self, name: str, ranks: int) -> float:
        if not self.loads:
            raise _lacks("start-up")
        return interpolate([(load.ranks, getattr(load, name)) for load in self.loads], ranks)

    def kernel_seconds(
        self,
        kernel: str,
        units: Mapping[str, float],
        ranks: int,
        calls: float = 1,
        rank_class: str = "cpu",
        threads: int = 1,
    ) -> float:
        if kernel == READ:
            return _larger(self.kernel_seconds("fetch", units, ranks, calls), self.file_seconds(units["bytes"], ranks))
        rates = [rate for rate in self.kernels if rate.kernel == kernel and rate.rank_class == rank_class]
        if not rates or any(units.keys() - rate.per_unit.keys() for rate in rates):
            raise _lacks(f"the kernel {kernel}")
        threads = min((rate.threads for rate in rates), key=lambda measured: abs(measured - threads))
        by_load: dict[int, list[tuple[float, float]]] = {}
        for rate in rates:
            if rate.threads == threads:
                seconds = calls * rate.per_call + sum(rate.per_unit[unit] * n for unit, n in units.items())
                by_load.setdefault(rate.busy_ranks, []).append((rate.working_set, seconds))
        working_set = units.get(rates[0].sized_by or "", 0) * rates[0].unit_bytes / _larger(calls, 1)
        return interpolate([(busy, interpolate(sizes, working_set)) for busy, sizes in by_load.items()], ranks)

    def exchange_seconds(self, collective: str, ranks: int, h_bytes: float) -> tuple[float, float]:
        """h·g and ℓ. Past the most ranks measured, g stays as it is and ℓ grows with log p; and if the network is
        known, that holds up to a full node, and the network adds its own."""
        rates = [r for r in self.exchanges if r.collective == collective and (r.ranks > 1) == (ranks > 1)]
        if not rates:
            raise FormatError(
                f"the profile has no figures for {collective} on {ranks} ranks; run `bspmine calibrate -n 2`"
            )
        largest = max(rates, key=lambda rate: rate.ranks)
        measured = largest.ranks if largest.nodes > 1 else self.per_node
        near = min(ranks, max(2, measured)) if self.network else ranks
        g = interpolate([(rate.ranks, interpolate(rate.g, h_bytes) if rate.g else 0.0) for rate in rates], near)
        latency = interpolate([(rate.ranks, rate.latency) for rate in rates], near)
        hg, latency = h_bytes * g, latency * (math.log(near, largest.ranks) if near > largest.ranks else 1)
        if not self.network or ranks <= measured:
            return hg, latency
        far, counted = (self.network.seconds(collective, p, self.per_node, h_bytes) for p in (ranks, measured))
        # Bytes move within a node while others cross the link.
        within_node = hg + far[0] - counted[0] if measured > self.per_node else hg
        return _larger(far[0], within_node), latency + far[1] - counted[1]

    def __str__(self) -> str:
        what = f"{self.processor}, {self.cores} cores; {self.ranks} ranks over {self.transport}"
        lines = [f"{self.host}: {f'{self.processor}; nominal, not measured' if self.nominal else what}"]
        if self.node_memory_bytes:
            lines.append(
                f"{plural(self.nodes, 'node')} of {plural(self.per_node, 'rank')} and {size(self.node_memory_bytes)}"
                + (f"; files at {size(self.file_bandwidth)}/s" if self.file_bandwidth else "")
            )
        if self.ranks > 1:
            ranks = min(self.ranks, max(2, self.per_node)) if self.network else self.ranks
            moving, latency = self.exchange_seconds("allreduce", ranks, 2**22)
            lines.append(f"allreduce: ℓ = {latency * 1e6:.1f} µs, g = {moving / 2**22 * 1e9:.2f} ns a byte at 4 MiB")
        if self.network:
            lines.append(
                f"between nodes: {duration(self.network.latency)} a message, {self.network.g * 1e9:.3g} ns a byte"
            )
        lines.append(
            f"{len({rate.kernel for rate in self.kernels})} kernels timed; start-up "
            f"{self.starting(self.ranks, OTHER, ())[0]:.2f} s; "
            f"times vary by {self.load_figure('spread', self.ranks):.0%}"
        )
        if self.gpus:
            lines.append(
                f"{self.gpus.count} × {self.gpus.name}, each {self.gpus.speed:.3g} times as fast as a CPU rank"
            )
        lines += [f"refined from {plural(self.refined_from, 'run')}"] * bool(self.refined_from)
        return "\n".join(lines + [f"with: {', '.join(self.overrides)}"] * bool(self.overrides))


def _lacks(what: str) -> FormatError:
    return FormatError(f"the profile has no figures for {what}; run `bspmine calibrate` again")
