"""Change a profile's figures, to ask about a machine that is not at hand."""

import copy
import difflib
import math
from collections.abc import Callable, Mapping
from dataclasses import replace

from costmodel.files import FormatError
from costmodel.network import Network
from costmodel.profile import ExchangeRate, Gpus, KernelRate, Profile
from costmodel.quantities import BYTES, COUNT, FLOPS, SECONDS, Unit, quantity

_BANDWIDTH, _G = BYTES.times(SECONDS, -1), SECONDS.times(BYTES, -1)
LAUNCH_SECONDS = 2e-5
"""What a kernel's call is taken to cost on a GPU that was not measured."""

Change = Callable[[Profile, float], None]


def scaled(rate: KernelRate, factor: float) -> KernelRate:
    """So many times as slow."""
    return replace(rate, per_call=factor * rate.per_call, per_unit={u: factor * t for u, t in rate.per_unit.items()})


def _field(name: str, kind: Callable[[float], object] = math.ceil) -> Change:
    return lambda profile, value: setattr(profile, name, kind(value))


def _nodes(profile: Profile, nodes: float) -> None:
    if profile.gpus:
        profile.gpus.count = profile.gpus_for(profile.per_node) * math.ceil(nodes)
    profile.nodes = math.ceil(nodes)


def _within_nodes(profile: Profile) -> None:
    """Take the network's part out of what was measured across nodes, so that another network can take its place."""
    for rate in profile.exchanges:
        if rate.nodes > 1 and (network := profile.network):
            g, latency = network.seconds(rate.collective, rate.ranks, profile.per_node, 1)
            rate.g = [(h, max(0.0, each - g)) for h, each in rate.g]
            rate.latency, rate.nodes = max(0.0, rate.latency - latency), 1


def _per_node(profile: Profile, ranks: float) -> None:
    _within_nodes(profile)
    profile.ranks_per_node = math.ceil(ranks)


def _network(name: str, convert: Callable[[float], float] = float) -> Change:
    def change(profile: Profile, value: float) -> None:
        _within_nodes(profile)
        profile.network = replace(profile.network or Network(0.0, 0.0), **{name: convert(value)})

    return change


def _exchanges(name: str) -> Change:
    """The same figure for every collective, on any number of a node's ranks."""

    def change(profile: Profile, value: float) -> None:
        _within_nodes(profile)
        for collective in dict.fromkeys(rate.collective for rate in profile.exchanges):
            own = [rate for rate in profile.exchanges if rate.collective == collective]
            if (largest := max(own, key=lambda rate: rate.ranks)).ranks < (full := max(2, profile.per_node)):
                grown = math.log(full, max(2, largest.ranks))
                profile.exchanges.append(ExchangeRate(collective, full, largest.latency * grown, largest.g))
        for rate in profile.exchanges:
            if rate.ranks > 1:
                setattr(rate, name, [(1.0, value)] if name == "g" else value)

    return change


def _loads(name: str) -> Change:
    def change(profile: Profile, value: float) -> None:
        for load in profile.loads:
            setattr(load, name, value)

    return change


def _speed(profile: Profile, speed: float) -> None:
    profile.kernels = [scaled(rate, 1 / speed) if rate.rank_class == "cpu" else rate for rate in profile.kernels]


def _rate(rank_class: str, *kernels: tuple[str, str]) -> Change:
    def change(profile: Profile, per_second: float) -> None:
        for kernel, unit in kernels:
            profile.kernels = [r for r in profile.kernels if (r.kernel, r.rank_class) != (kernel, rank_class)]
            per_call = LAUNCH_SECONDS * (rank_class == "gpu")
            profile.kernels.append(KernelRate(kernel, rank_class, 1, 1, per_call, {unit: 1 / per_second}))

    return change


def _gpus(profile: Profile, per_node: float) -> None:
    gpus = profile.gpus or Gpus("a nominal GPU", 0, 16 * 2**30, 10.0, 2.0)
    profile.gpus = replace(gpus, count=math.ceil(per_node) * profile.nodes) if per_node else None


def _gpu(name: str, kind: Callable[[float], object]) -> Change:
    def change(profile: Profile, value: float) -> None:
        if not profile.gpus:
            raise FormatError("the profile has no GPU; add --set gpus=1")
        setattr(profile.gpus, name, kind(value))

    return change


FIGURES: dict[str, tuple[Unit, Change]] = {
    "nodes": (COUNT, _nodes),
    "ranks_per_node": (COUNT, _per_node),
    "memory": (BYTES, _field("node_memory_bytes")),
    "g": (_G, _exchanges("g")),
    "latency": (SECONDS, _exchanges("latency")),
    "network.g": (_G, _network("g")),
    "network.bandwidth": (_BANDWIDTH, _network("g", lambda rate: 1 / rate)),
    "network.latency": (SECONDS, _network("latency")),
    "files.bandwidth": (_BANDWIDTH, _field("file_bandwidth", float)),
    "speed": (COUNT, _speed),
    "flops": (FLOPS.times(SECONDS, -1), _rate("cpu", ("flops", "flops"))),
    "bandwidth": (_BANDWIDTH, _rate("cpu", ("bytes", "bytes"))),
    "startup": (SECONDS, _loads("startup_seconds")),
    "imbalance": (COUNT, _loads("imbalance")),
    "spread": (COUNT, _loads("spread")),
    "gpus": (COUNT, _gpus),
    "gpu.memory": (BYTES, _gpu("memory_bytes", math.ceil)),
    "gpu.speed": (COUNT, _gpu("speed", float)),
    "gpu.flops": (FLOPS.times(SECONDS, -1), _rate("gpu", ("flops", "flops"))),
    "gpu.bandwidth": (_BANDWIDTH, _rate("gpu", ("bytes", "bytes"))),
    "gpu.link": (_BANDWIDTH, _rate("gpu", ("copy_in", "bytes"), ("copy_out", "bytes"))),
}
"""In the order in which they are applied."""
_MAY_BE_ZERO = ("g", "latency", "network.g", "network.latency", "startup", "imbalance", "spread", "gpus")
_ALIASES = {"l": "latency", "ℓ": "latency", "network.l": "network.latency", "network.ℓ": "network.latency"}


def overridden(profile: Profile, figures: Mapping[str, object]) -> Profile:
    """A copy with these of `FIGURES` changed, or with other seconds for a KERNEL.UNIT."""
    changed = copy.deepcopy(profile)
    given = {_ALIASES.get(name, name.replace("-", "_")): value for name, value in figures.items()}
    told = [name in given for name in ("network.latency", "network.g", "network.bandwidth")]
    if not profile.network and told[0] != any(told[1:]):
        raise FormatError("the profile has no network; --set both network.latency and network.bandwidth")
    for name, (unit, change) in FIGURES.items():
        if name in given:
            value = quantity(f"--set {name}", given[name], unit)
            if not value and name not in _MAY_BE_ZERO:
                raise FormatError(f"--set {name} must be more than 0")
            if unit == BYTES and value < 2**20:
                raise FormatError(f"--set {name} is under a megabyte; give its unit, such as 256G")
            change(changed, value)
    for name in (name for name in given if name not in FIGURES):
        kernel, _, each = name.partition(".")
        rates = [r for r in changed.kernels if (r.kernel, r.rank_class) == (kernel, "cpu") and each in r.per_unit]
        if not rates:
            known = [*FIGURES, *(f"{rate.kernel}.{each}" for rate in changed.kernels for each in rate.per_unit)]
            near = ", ".join(difflib.get_close_matches(name, set(known)) or [*FIGURES, "KERNEL.UNIT"])
            raise FormatError(f"--set: a machine has no figure {name!r}; choose from {near}")
        for rate in rates:
            rate.per_unit[each] = quantity(f"--set {name}", given[name], SECONDS)
    changed.overrides += [f"{name}={value}" for name, value in given.items()]
    return changed
