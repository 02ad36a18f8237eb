"""The seconds of the runtime's exchanges on a machine.

Within a node, they are what calibration timed. Across nodes, an exchange is the MPI calls that it makes: a barrier, any
that tell the ranks of lengths, and the one that moves its data. ℓ is the time of all those with no data, and h·g is
what the data adds.
"""

import math
from dataclasses import dataclass, replace
from typing import Protocol

from costmodel.curves import Curve
from costmodel.files import FormatError
from costmodel.interpolation import Numbers, at_least, interpolate
from costmodel.mpi_algorithms import ALGORITHMS
from costmodel.network import CALL_OF_EXCHANGE, Interconnect

_AROUND_ALLTOALL = ("barrier", "alltoall", "barrier")
_CALLS_BEFORE = {
    "barrier": (),
    "scatter": ("barrier", "bcast"),
    "alltoall": _AROUND_ALLTOALL,
    "sync": (*_AROUND_ALLTOALL, "alltoallv", "alltoall", "barrier"),
}
"""The short calls that an exchange makes before it moves its data. Any other exchange makes only a barrier."""
_SHORT_CALL_BYTES = {"barrier": 56, "alltoall": 0, "bcast": 0, "alltoallv": 0}
"""The runtime's barrier is an allreduce of seven words. The other short calls count as the shortest of their kind."""
_EXCHANGE_OF_CALL = {
    **{call: exchange for exchange, call in CALL_OF_EXCHANGE.items() if exchange != "sync"},
    "reduce": "allreduce",
    "allgather": "allgather",
    "gatherv": "gather",
    "scatter": "scatter",
    "alltoall": "alltoall",
}
_LEAST_CALL_SECONDS = 1e-7


@dataclass
class ExchangeRate:
    """An exchange's ℓ and g on so many ranks and nodes. `g` has a pair (h in bytes, g) for each size timed."""

    collective: str
    ranks: int
    latency: float
    g: list[tuple[float, float]]
    nodes: int = 1

    def g_at(self, h_bytes: float) -> float:
        """Return the seconds per byte in an exchange of this size."""
        return interpolate(self.g, h_bytes) if self.g else 0.0


class ExchangeProfile(Protocol):
    """What this module needs of a machine's `Profile`."""

    exchanges: list[ExchangeRate]
    network: Interconnect | None

    def nodes_for(self, ranks: int) -> int: ...


def timed_as(profile: ExchangeProfile, collective: str) -> str:
    """Return the collective whose rates cost this one. An allreduce stands in for an untimed reduce_scatter."""
    if collective == "reduce_scatter" and all(rate.collective != collective for rate in profile.exchanges):
        return "allreduce"
    return collective


def exchange_seconds(profile: ExchangeProfile, collective: str, ranks: int, h_bytes: Numbers) -> tuple[Numbers, float]:
    """Return h·g and ℓ of one exchange. `h_bytes` may be an array."""
    network = profile.network
    nodes = profile.nodes_for(ranks)
    if network is None or nodes == 1:
        return _within_node(profile, collective, ranks, h_bytes)

    per_node = math.ceil(ranks / nodes)
    call = CALL_OF_EXCHANGE[collective]
    curve = network.curve(call, nodes, per_node)
    with_no_data = float(curve.seconds(_SHORT_CALL_BYTES["barrier"] if call == "barrier" else 0))
    hg = at_least(curve.seconds(h_bytes / _h_per_byte(collective, ranks)) - with_no_data, 0.0)
    latency = with_no_data + _seconds_before(network, collective, nodes, per_node)
    if network.measured(call, nodes):
        # The curves cover the node's part of the calls too, so only the runtime's own time is still to be added.
        _, own_seconds = _within_node(profile, collective, 1, 0)
        return hg, own_seconds + latency

    local_hg, local_latency = _within_node(profile, collective, per_node, h_bytes)
    # Bytes move within a node while others cross its link, so only the slower of the two counts.
    return at_least(hg, local_hg), local_latency + latency


def _seconds_before(network: Interconnect, collective: str, nodes: int, per_node: int) -> float:
    """Return the time of the short calls that an exchange makes before it moves its data."""
    calls = _calls_before(collective)
    return sum(float(network.curve(call, nodes, per_node).seconds(_SHORT_CALL_BYTES[call])) for call in calls)


def _h_per_byte(collective: str, ranks: int) -> float:
    """Return an exchange's h for each byte of its MPI call's size, as `collectives` defines h."""
    if collective in ("allreduce", "broadcast"):
        return 2 * (ranks - 1) / ranks
    if collective == "reduce_scatter":
        return (ranks - 1) / ranks
    if collective == "prefix_sum":
        return (ranks - 1).bit_length()
    return 1 if collective in ("shift", "barrier") else ranks - 1


def _within_node(profile: ExchangeProfile, collective: str, ranks: int, h_bytes: Numbers) -> tuple[Numbers, float]:
    """Interpolate h·g and ℓ. Past the most ranks that were timed, g stays as it is and ℓ grows with log p."""
    if timed_as(profile, collective) != collective:
        # An allreduce of the same array has twice the h, and its first half is a reduce_scatter.
        hg, latency = _within_node(profile, "allreduce", ranks, 2 * h_bytes)
        return hg / 2, latency

    rates = [rate for rate in profile.exchanges if rate.collective == collective and (rate.ranks > 1) == (ranks > 1)]
    if not rates:
        raise FormatError(f"the profile has no figures for {collective} on {ranks} ranks; run `bspmine calibrate -n 2`")
    g = interpolate([(rate.ranks, rate.g_at(h_bytes)) for rate in rates], ranks)
    latency = interpolate([(rate.ranks, rate.latency) for rate in rates], ranks)
    most_timed = max(rate.ranks for rate in rates)
    if ranks > most_timed:
        latency *= math.log(ranks, most_timed)
    return h_bytes * g, latency


def collective_seconds(profile: ExchangeProfile, call: str, nodes: int, per_node: int, nbytes: float) -> float:
    """Return the seconds of a bare MPI call, without the runtime's barrier."""
    if call not in ALGORITHMS:
        raise FormatError(f"there is no collective {call!r}; choose from {', '.join(ALGORITHMS)}")
    if min(nodes, per_node) < 1 or nodes % 1 or per_node % 1 or not 0 <= nbytes < math.inf:
        raise FormatError("nodes and ranks_per_node take whole numbers from 1, and nbytes a size from 0")
    nodes = int(nodes)
    per_node = int(per_node)
    network = profile.network
    if network is None and nodes > 1:
        raise FormatError("the profile has no network; give it one with `bspmine calibrate --collectives`")
    if nodes * per_node == 1:
        return 0.0
    if network and network.measured(call, nodes):
        return float(network.curve(call, nodes, per_node).seconds(nbytes))

    collective = _EXCHANGE_OF_CALL[call]
    h_bytes = nbytes * _h_per_byte(collective, nodes * per_node)
    local_hg, local_latency = _within_node(profile, collective, per_node, h_bytes)
    _, own_seconds = _within_node(profile, collective, 1, 0)
    n_calls = 1 + len(_calls_before(collective))
    between_nodes = network.seconds_by_figures(call, nodes, per_node, nbytes) if network else 0.0
    return max(0.0, local_latency - own_seconds) / n_calls + max(local_hg, between_nodes)


def exchange_error(profile: ExchangeProfile, ranks: int) -> float:
    """Return the standard deviation of the logarithm of an exchange's time on so many ranks, that the network adds."""
    return profile.network.error(profile.nodes_for(ranks)) if profile.network else 0.0


def move_remote_rates_to_network(profile: ExchangeProfile) -> None:
    """Take the exchanges that were timed across nodes out of a profile's rates, and give them to its network as curves.

    Each curve has the part of its exchange's time that the runtime and the earlier calls leave unexplained. So
    `exchange_seconds` gives back the times that were measured, except that no exchange is quicker than its barrier.
    """
    network = profile.network
    remote_rates = [rate for rate in profile.exchanges if rate.nodes > 1]
    if network is None or not remote_rates:
        return

    local_rates = [rate for rate in profile.exchanges if rate.nodes == 1]
    own_seconds = {rate.collective: rate.latency for rate in local_rates if rate.ranks == 1}
    curves = list(network.curves)
    for collective in CALL_OF_EXCHANGE:  # Those whose calls the others make come first.
        for rate in remote_rates:
            if rate.collective == collective and collective != "sync":
                in_calls = rate.latency - own_seconds.get(collective, 0.0)
                curves += _curves_of(rate, in_calls, replace(network, curves=curves))

    # With one rank on each node, nothing was timed within one. Two ranks without the network's part stand for that.
    timed_locally = {rate.collective for rate in local_rates if rate.ranks > 1}
    for rate in remote_rates:
        if rate.ranks == 2 and rate.collective not in timed_locally:
            local_rates.append(_without_network(rate, network, own_seconds.get(rate.collective, 0.0)))
    profile.exchanges = local_rates
    profile.network = replace(network, curves=curves)


def _curves_of(rate: ExchangeRate, seconds_in_calls: float, network: Interconnect) -> list[Curve]:
    """Return the curves of the calls that an exchange is the first to make, given its time in calls with no data."""
    per_node = math.ceil(rate.ranks / rate.nodes)
    if rate.collective == "alltoall":  # Its lengths take a call too, which is given half of what the barriers leave.
        calls = ["alltoall", "alltoallv"]
        before = 2 * float(network.curve("barrier", rate.nodes, per_node).seconds(_SHORT_CALL_BYTES["barrier"]))
    else:
        calls = [CALL_OF_EXCHANGE[rate.collective]]
        before = _seconds_before(network, rate.collective, rate.nodes, per_node)

    latency = max(_LEAST_CALL_SECONDS, (seconds_in_calls - before) / len(calls))
    points = {0.0: latency}
    for h_bytes, g in sorted(rate.g):
        points[h_bytes / _h_per_byte(rate.collective, rate.ranks)] = latency + h_bytes * g
    return [Curve(call, rate.nodes, per_node, list(points.items())) for call in calls]


def _without_network(rate: ExchangeRate, network: Interconnect, own_seconds: float) -> ExchangeRate:
    """Return the rate of two ranks on two nodes, less what the network's figures explain."""
    n_calls = 1 + len(_calls_before(rate.collective))
    latency = max(own_seconds, rate.latency - n_calls * network.latency)
    return ExchangeRate(rate.collective, 2, latency, [(h_bytes, max(0.0, g - network.g)) for h_bytes, g in rate.g])


def _calls_before(collective: str) -> tuple[str, ...]:
    """Return the short calls that an exchange makes before it moves its data. Most make only the barrier."""
    return _CALLS_BEFORE.get(collective, ("barrier",))
