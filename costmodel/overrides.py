"""Change the figures of a machine's profile, as --set does, to predict for a machine that is not at hand.

g is the seconds that an exchange takes per byte, and ℓ, or latency, the seconds that it takes however short it is.
"""

import copy
import difflib
import math
from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import partial

from costmodel.exchange_times import ExchangeRate
from costmodel.files import FormatError
from costmodel.kernel_demands import LISTS, PRODUCTS
from costmodel.network import Interconnect
from costmodel.profile import GpuFigures, KernelRate, Profile
from costmodel.quantities import BYTES, COUNT, FLOPS, SECONDS, Unit, quantity

LAUNCH_SECONDS = 2e-5
"""The time that a kernel's call is taken to cost on a GPU that was not measured."""
_NOMINAL_GPU = GpuFigures("a nominal GPU", count=0, memory_bytes=16 * 2**30, speed=10.0, startup_seconds=2.0)
_LEAST_MEMORY_BYTES = 2**20


def overridden(profile: Profile, figures: Mapping[str, object]) -> Profile:
    """Return a copy of a profile with some figures changed.

    A key of `figures` is one of `FIGURES`, or KERNEL.UNIT for the seconds of one unit of a kernel's work on a CPU.
    A value is a number, or text with a unit such as "100Gbit/s".
    """
    given = {_ALIASES.get(name, name.replace("-", "_")): value for name, value in figures.items()}
    has_latency = "network.latency" in given
    has_bandwidth = "network.g" in given or "network.bandwidth" in given
    if not profile.network and has_latency != has_bandwidth:
        raise FormatError("the profile has no network; --set both network.latency and network.bandwidth")

    changed = copy.deepcopy(profile)
    for name, (unit, set_figure) in FIGURES.items():
        if name in given:
            set_figure(changed, _checked_value(name, given[name], unit))
    if "cores_per_node" in given:
        _check_ranks_fit(changed)
    elif changed.ranks_per_node:  # Each rank has a core, so the node has at least so many.
        changed.cores_per_node = max(changed.node_cores, changed.ranks_per_node)
    for name, value in given.items():
        if name not in FIGURES:
            _set_unit_seconds(changed, name, value)
    changed.overrides += [f"{name}={value}" for name, value in given.items()]
    return changed


def _check_ranks_fit(profile: Profile) -> None:
    if profile.per_node > profile.node_cores:
        raise FormatError(
            f"--set: ranks_per_node={profile.per_node} is more than cores_per_node={profile.node_cores}; "
            "each rank needs a core"
        )


def _checked_value(name: str, given: object, unit: Unit) -> float:
    value = quantity(f"--set {name}", given, unit)
    if value == 0 and name not in _MAY_BE_ZERO:
        raise FormatError(f"--set {name} must be more than 0")
    if unit == BYTES and value < _LEAST_MEMORY_BYTES:
        raise FormatError(f"--set {name} is under a megabyte; give its unit, such as 256G")
    return value


def _set_unit_seconds(profile: Profile, name: str, given: object) -> None:
    """Set the figure KERNEL.UNIT, or refuse a name that is no figure at all."""
    kernel, _, unit = name.partition(".")
    on_cpu = [rate for rate in profile.kernels if rate.rank_class == "cpu"]
    rates = [rate for rate in on_cpu if rate.kernel == kernel and unit in rate.per_unit]
    if not rates:
        known = {*FIGURES, *(f"{rate.kernel}.{unit}" for rate in profile.kernels for unit in rate.per_unit)}
        suggested = difflib.get_close_matches(name, known) or [*FIGURES, "KERNEL.UNIT"]
        raise FormatError(f"--set: a machine has no figure {name!r}; choose from {', '.join(suggested)}")
    for rate in rates:
        rate.per_unit[unit] = quantity(f"--set {name}", given, SECONDS)
    profile.misfit = 0.0


# Each function below changes one figure of a profile in place.


def _set_nodes(profile: Profile, nodes: float) -> None:
    if profile.gpus:
        gpus_per_node = profile.gpus_for(profile.per_node)
        profile.gpus.count = gpus_per_node * math.ceil(nodes)
    profile.nodes = math.ceil(nodes)


def _set_cores_per_node(profile: Profile, cores: float) -> None:
    profile.cores_per_node = math.ceil(cores)


def _set_ranks_per_node(profile: Profile, ranks: float) -> None:
    profile.ranks_per_node = math.ceil(ranks)


def _set_memory(profile: Profile, n_bytes: float) -> None:
    profile.node_memory_bytes = math.ceil(n_bytes)


def _set_cache(profile: Profile, n_bytes: float) -> None:
    profile.cache_bytes = math.ceil(n_bytes)


def _set_serial_fraction(kind: str, profile: Profile, fraction: float) -> None:
    if fraction > 1:
        raise FormatError(f"--set serial.{kind} is a fraction; give one from 0 to 1, such as 0.05")
    profile.serial_fractions[kind] = fraction


def _set_field(name: str, profile: Profile, value: float) -> None:
    setattr(profile, name, value)


def _set_g(profile: Profile, g: float) -> None:
    for rate in _rates_within_node(profile):
        rate.g = [(1.0, g)]


def _set_latency(profile: Profile, seconds: float) -> None:
    for rate in _rates_within_node(profile):
        rate.latency = seconds


def _set_network_g(profile: Profile, g: float) -> None:
    _network_to_change(profile).set_g(g)


def _set_network_bandwidth(profile: Profile, bytes_per_second: float) -> None:
    _network_to_change(profile).set_g(1 / bytes_per_second)


def _set_network_latency(profile: Profile, seconds: float) -> None:
    _network_to_change(profile).set_latency(seconds)


def _set_network_messages(profile: Profile, per_second: float) -> None:
    if not profile.network:
        raise FormatError("the profile has no network; --set both network.latency and network.bandwidth")
    profile.network.set_message_rate(per_second)


def _set_cpu_speed(profile: Profile, speed: float) -> None:
    profile.kernels = [rate.scaled(1 / speed) if rate.rank_class == "cpu" else rate for rate in profile.kernels]
    profile.misfit = 0.0


def _set_throughput(kernel: str, unit: str, rank_class: str, profile: Profile, per_second: float) -> None:
    per_call = LAUNCH_SECONDS if rank_class == "gpu" else 0.0
    others = [rate for rate in profile.kernels if (rate.kernel, rate.rank_class) != (kernel, rank_class)]
    profile.kernels = [*others, KernelRate(kernel, rank_class, 1, 1, per_call, {unit: 1 / per_second})]


def _set_load_figure(name: str, profile: Profile, value: float) -> None:
    for load in profile.loads:
        setattr(load, name, value)


def _set_spread(profile: Profile, spread: float) -> None:
    _set_load_figure("spread", profile, spread)
    profile.startup_spread = None


def _set_gpus_per_node(profile: Profile, per_node: float) -> None:
    if per_node:
        profile.gpus = replace(profile.gpus or _NOMINAL_GPU, count=math.ceil(per_node) * profile.nodes)
    else:
        profile.gpus = None


def _set_gpu_memory(profile: Profile, n_bytes: float) -> None:
    _gpus_to_change(profile).memory_bytes = math.ceil(n_bytes)


def _set_gpu_speed(profile: Profile, speed: float) -> None:
    _gpus_to_change(profile).speed = speed


def _set_gpu_link(profile: Profile, bytes_per_second: float) -> None:
    for kernel in ("copy_in", "copy_out"):
        _set_throughput(kernel, "bytes", "gpu", profile, bytes_per_second)


def _gpus_to_change(profile: Profile) -> GpuFigures:
    if not profile.gpus:
        raise FormatError("the profile has no GPU; add --set gpus=1")
    return profile.gpus


def _network_to_change(profile: Profile) -> Interconnect:
    """Return the profile's network, which is added if there is none."""
    if profile.network is None:
        profile.network = Interconnect(latency=0.0, g=0.0)
    return profile.network


def _rates_within_node(profile: Profile) -> list[ExchangeRate]:
    """Return the rates of all collectives on two ranks or more.

    A collective that was not timed on a full node first gets a rate for one. Otherwise a latency that is set would
    still grow with the ranks.
    """
    full_node = max(2, profile.per_node)
    for collective in dict.fromkeys(rate.collective for rate in profile.exchanges):
        timed = [rate for rate in profile.exchanges if rate.collective == collective]
        largest = max(timed, key=lambda rate: rate.ranks)
        if largest.ranks < full_node:
            latency = largest.latency * math.log(full_node, max(2, largest.ranks))
            profile.exchanges.append(ExchangeRate(collective, full_node, latency, largest.g))
    return [rate for rate in profile.exchanges if rate.ranks > 1]


FIGURES: dict[str, tuple[Unit, Callable[[Profile, float], None]]] = {
    "nodes": (COUNT, _set_nodes),
    "cores_per_node": (COUNT, _set_cores_per_node),
    "ranks_per_node": (COUNT, _set_ranks_per_node),
    "memory": (BYTES, _set_memory),
    "memory.bandwidth": (BYTES.per(SECONDS), partial(_set_field, "memory_bandwidth")),
    "memory.first_touch": (SECONDS.per(BYTES), partial(_set_field, "first_touch_seconds")),
    "cache": (BYTES, _set_cache),
    "serial.products": (COUNT, partial(_set_serial_fraction, PRODUCTS)),
    "serial.lists": (COUNT, partial(_set_serial_fraction, LISTS)),
    "g": (SECONDS.per(BYTES), _set_g),
    "latency": (SECONDS, _set_latency),
    "network.g": (SECONDS.per(BYTES), _set_network_g),
    "network.bandwidth": (BYTES.per(SECONDS), _set_network_bandwidth),
    "network.latency": (SECONDS, _set_network_latency),
    "network.messages": (COUNT.per(SECONDS), _set_network_messages),
    "files.bandwidth": (BYTES.per(SECONDS), partial(_set_field, "file_bandwidth")),
    "speed": (COUNT, _set_cpu_speed),
    "flops": (FLOPS.per(SECONDS), partial(_set_throughput, "flops", "flops", "cpu")),
    "bandwidth": (BYTES.per(SECONDS), partial(_set_throughput, "bytes", "bytes", "cpu")),
    "startup": (SECONDS, partial(_set_load_figure, "startup_seconds")),
    "startup.launch": (SECONDS, partial(_set_field, "launch_seconds")),
    "startup.file_call": (SECONDS, partial(_set_field, "file_call_seconds")),
    "slowdown": (COUNT, partial(_set_load_figure, "slowdown")),
    "imbalance": (COUNT, partial(_set_load_figure, "imbalance")),
    "spread": (COUNT, _set_spread),
    "gpus": (COUNT, _set_gpus_per_node),
    "gpu.memory": (BYTES, _set_gpu_memory),
    "gpu.speed": (COUNT, _set_gpu_speed),
    "gpu.flops": (FLOPS.per(SECONDS), partial(_set_throughput, "flops", "flops", "gpu")),
    "gpu.bandwidth": (BYTES.per(SECONDS), partial(_set_throughput, "bytes", "bytes", "gpu")),
    "gpu.link": (BYTES.per(SECONDS), _set_gpu_link),
}
"""The unit of each figure, and the function that sets it. They are set in this order, since some depend on others."""

_MAY_BE_ZERO = (
    "memory.first_touch",
    *("g", "latency", "network.g", "network.latency"),
    *("startup", "startup.launch", "startup.file_call"),
    *("serial.products", "serial.lists", "imbalance", "spread", "gpus"),
)
_ALIASES = {"l": "latency", "ℓ": "latency", "network.l": "network.latency", "network.ℓ": "network.latency"}
