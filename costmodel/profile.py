"""A machine profile: what calibration measured, and its figures between and beyond the measured points."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from costmodel.files import Document, FormatError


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
    """ℓ in seconds, and g in seconds a byte as (h in bytes, g) for each size range."""

    collective: str
    ranks: int
    latency: float
    g: list[tuple[float, float]]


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
    """
    below = max((point for point in points if point[0] <= x), default=min(points))
    above = min((point for point in points if point[0] >= x), default=max(points))
    if below[0] == above[0] or not below[0]:
        return above[1]
    return below[1] + (above[1] - below[1]) * math.log(x / below[0]) / math.log(above[0] / below[0])


@dataclass
class Profile(Document):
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
        rates = [rate for rate in self.kernels if (rate.kernel, rate.rank_class) == (kernel, rank_class)]
        if not rates or any(units.keys() - rate.per_unit.keys() for rate in rates):
            raise _lacks(f"the kernel {kernel}")
        threads = min((rate.threads for rate in rates), key=lambda measured: abs(measured - threads))
        by_load: dict[int, list[tuple[float, float]]] = {}
        for rate in rates:
            if rate.threads == threads:
                seconds = calls * rate.per_call + sum(rate.per_unit[unit] * n for unit, n in units.items())
                by_load.setdefault(rate.busy_ranks, []).append((rate.working_set, seconds))
        working_set = units.get(rates[0].sized_by or "", 0) * rates[0].unit_bytes / max(calls, 1)
        return interpolate([(busy, interpolate(sizes, working_set)) for busy, sizes in by_load.items()], ranks)

    def exchange_seconds(self, collective: str, ranks: int, h_bytes: float) -> tuple[float, float]:
        """h·g and ℓ. Past the most ranks measured, g stays as it is and ℓ grows with log p."""
        rates = [r for r in self.exchanges if r.collective == collective and (r.ranks > 1) == (ranks > 1)]
        if not rates:
            raise FormatError(
                f"the profile has no figures for {collective} on {ranks} ranks; run `bspmine calibrate -n 2`"
            )
        g = interpolate([(rate.ranks, interpolate(rate.g, h_bytes) if rate.g else 0.0) for rate in rates], ranks)
        latency = interpolate([(rate.ranks, rate.latency) for rate in rates], ranks)
        most = max(rate.ranks for rate in rates)
        return h_bytes * g, latency * (math.log(ranks, most) if ranks > most else 1)

    def __str__(self) -> str:
        lines = [f"{self.host}: {self.processor}, {self.cores} cores; {self.ranks} ranks over {self.transport}"]
        if self.ranks > 1:
            moving, latency = self.exchange_seconds("allreduce", self.ranks, 2**22)
            lines.append(f"allreduce: ℓ = {latency * 1e6:.1f} µs, g = {moving / 2**22 * 1e9:.2f} ns a byte at 4 MiB")
        lines.append(
            f"{len({rate.kernel for rate in self.kernels})} kernels timed; start-up "
            f"{self.load_figure('startup_seconds', self.ranks):.2f} s; "
            f"times vary by {self.load_figure('spread', self.ranks):.0%}"
        )
        if self.gpus:
            lines.append(
                f"{self.gpus.count} × {self.gpus.name}, each {self.gpus.speed:.3g} times as fast as a CPU rank"
            )
        return "\n".join(lines)


def _lacks(what: str) -> FormatError:
    return FormatError(f"the profile has no figures for {what}; run `bspmine calibrate` again")
