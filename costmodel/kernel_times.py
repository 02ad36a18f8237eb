"""The seconds of a kernel on a node whose cores share its memory bandwidth and its last-level cache.

A kernel's *rates* give its time on one core. A rank's threads shorten the part that they divide. The kernel then takes
that time, or the time to stream its bytes at the rank's share of the node's bandwidth, whichever is longer.
"""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import NamedTuple

from costmodel.interpolation import Numbers, at_least, interpolate
from costmodel.kernel_demands import TYPICAL_SERIAL_FRACTIONS, Units, streamed_bytes, threaded_work


@dataclass
class KernelRate:
    """A kernel's seconds for a call and for each of its units, while `busy_ranks` ranks of the node are working.

    `rank_class` is "cpu" or "gpu". A kernel whose speed depends on the caches has rates for several sizes of its
    `working_set`, in bytes. A call's working set is then `unit_bytes` for each of its units of the kind `sized_by`.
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

    def seconds(self, units: Units, calls: Numbers) -> Numbers:
        """Return the time of so many calls, which do these units in all."""
        return calls * self.per_call + sum(self.per_unit[unit] * amount for unit, amount in units.items())

    def scaled(self, factor: float) -> "KernelRate":
        """Return the rates of a machine that takes `factor` times as long."""
        per_unit = {unit: factor * seconds for unit, seconds in self.per_unit.items()}
        return replace(self, per_call=factor * self.per_call, per_unit=per_unit)


class KernelSeconds(NamedTuple):
    """The time that a kernel takes on its rank, and the time that it would take at the rates of one core."""

    elapsed: Numbers
    on_one_core: Numbers


class NodeShare(NamedTuple):
    """What a rank has of its node.

    Attributes
    ----------
    node_ranks, cores
        The ranks that share the node, and the cores that each can keep busy with its threads.
    bandwidth, cache_bytes, timed_cache_bytes, serial_fractions
        The whole node's figures, as in a profile.
    """

    node_ranks: int
    cores: float
    bandwidth: float | None
    cache_bytes: int | None
    timed_cache_bytes: int | None
    serial_fractions: Mapping[str, float]

    def thread_speedup(self, kind: str) -> float:
        """Return how many times as fast the rank's threads do one kind of work as one thread would."""
        serial = self.serial_fractions.get(kind, TYPICAL_SERIAL_FRACTIONS[kind])
        return 1 / (serial + (1 - serial) / self.cores)

    def streaming_seconds(self, n_bytes: Numbers, n_passes: Numbers = 1) -> Numbers:
        """Return the time in which the node's ranks each stream so many bytes. The caches spare a part of each pass."""
        if not self.bandwidth:
            return 0.0
        cached_bytes = (self.cache_bytes or 0) / self.node_ranks
        return at_least(n_bytes - n_passes * cached_bytes, 0) * self.node_ranks / self.bandwidth


def seconds_on_node(
    rates: list[KernelRate], units: Units, calls: Numbers, share: NodeShare, n_passes: Numbers = 1
) -> KernelSeconds:
    """Return the time of some calls that do these units in all, from their kernel's rates on one kind of device.

    The calls make so many passes over the same data.
    """
    first = rates[0]
    working_set = units.get(first.sized_by or "", 0) * first.unit_bytes / at_least(calls, 1)
    if first.rank_class == "gpu":
        seconds = _at_rates(rates, units, calls, working_set, share.node_ranks)
        return KernelSeconds(seconds, seconds)

    if first.sized_by:
        working_set = _as_timed(working_set, rates, share)
    kind, threaded_units = threaded_work(first.kernel, units, calls)
    is_threaded = share.cores > 1 and bool(threaded_units)
    busy_cores = share.node_ranks * share.cores if is_threaded else share.node_ranks
    on_one_core = _at_rates(rates, units, calls, working_set, busy_cores)
    computing = on_one_core
    if is_threaded:
        threaded = _at_rates(rates, threaded_units, 0, working_set, busy_cores)
        computing = on_one_core - threaded + threaded / share.thread_speedup(kind)
    streaming = share.streaming_seconds(streamed_bytes(first.kernel, units), n_passes)
    return KernelSeconds(computing + at_least(streaming - computing, 0), on_one_core)


def _at_rates(
    rates: list[KernelRate], units: Units, calls: Numbers, working_set: Numbers, busy_cores: float
) -> Numbers:
    """Interpolate a kernel's time, first by the working set, and then by the busy cores of the node."""
    by_busy_cores: dict[int, list[tuple[float, Numbers]]] = {}
    for rate in rates:
        by_busy_cores.setdefault(rate.busy_ranks, []).append((rate.working_set, rate.seconds(units, calls)))
    points = [(cores, interpolate(by_size, working_set)) for cores, by_size in by_busy_cores.items()]
    return interpolate(points, busy_cores)


def _as_timed(working_set: Numbers, rates: list[KernelRate], share: NodeShare) -> Numbers:
    """Return the working set that crowded a rank's cache in calibration as much as this one crowds its share now.

    A set that fills the share is scaled by the ratio of the two shares, and a much smaller one hardly at all.
    """
    if not (share.cache_bytes and share.timed_cache_bytes):
        return working_set
    timed_ranks = [rate.busy_ranks for rate in rates]
    nearest_timed = min(max(share.node_ranks, min(timed_ranks)), max(timed_ranks))
    own_bytes = share.cache_bytes / share.node_ranks
    crowding = max(1.0, share.timed_cache_bytes / nearest_timed / own_bytes)
    filled_fraction = working_set / at_least(working_set, own_bytes)
    return working_set * crowding**filled_fraction
