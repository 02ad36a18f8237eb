"""The network's figures and curves, and the runtime's exchanges across nodes."""

from dataclasses import replace

import numpy as np
import pytest

from costmodel.curves import Curve
from costmodel.exchange_times import ExchangeRate, exchange_error, move_remote_rates_to_network
from costmodel.files import FormatError
from costmodel.mpi_algorithms import ALGORITHMS
from costmodel.network import CALL_OF_EXCHANGE, Interconnect, fitted_figures
from costmodel.overrides import overridden
from tests.costmodel.machines import LATENCY, G, textbook

CLUSTER = {"nodes": 8, "ranks_per_node": 4, "network.latency": "1ms", "network.bandwidth": "80Mbit/s"}
LINK_G = 1e-7
SIZES = [2**exponent for exponent in range(23)]


def curve(call, nodes, seconds_at, per_node=1):
    return Curve(call, nodes, per_node, [(nbytes, seconds_at(nbytes)) for nbytes in SIZES])


def seconds(network, call, nodes, nbytes, per_node=1):
    return float(network.curve(call, nodes, per_node).seconds(nbytes))


def test_the_network_counts_only_past_a_node():
    cluster = overridden(textbook(), CLUSTER)
    assert cluster.exchange_seconds("allreduce", 4, 1000) == pytest.approx((1000 * G, LATENCY))
    assert exchange_error(cluster, 4) == 0 < exchange_error(cluster, 5)


def test_a_short_allreduce_is_sent_whole_in_each_round_and_a_long_one_twice():
    cluster = overridden(textbook(), CLUSTER)
    h_per_byte = 2 * 31 / 32
    short = cluster.exchange_seconds("allreduce", 32, 1024 * h_per_byte)
    assert short == pytest.approx((3 * 1024 * LINK_G, LATENCY + 6e-3 + 3 * 56 * LINK_G))
    long_hg, _ = cluster.exchange_seconds("allreduce", 32, 2**28 * h_per_byte)
    assert long_hg == pytest.approx(2 * 7 / 8 * 2**28 * LINK_G, rel=1e-3)


def test_an_alltoall_crowds_a_node_s_link_with_bytes_and_with_messages():
    cluster = overridden(textbook(), CLUSTER)
    hg, _ = cluster.exchange_seconds("alltoall", 32, 31 * 1024)
    assert hg == pytest.approx(4 * 28 * 1024 * LINK_G)
    cluster.network.set_message_rate(10)
    assert cluster.network.seconds_by_figures("alltoallv", 8, 4, 0) == pytest.approx(4 * 28 / 10)


@pytest.mark.parametrize("call", ALGORITHMS)
def test_more_nodes_or_more_bytes_never_make_less_traffic(call):
    for per_node in (1, 3, 64):
        on_link = [
            [ALGORITHMS[call](nodes, per_node, n).link_bytes for n in (0, 1, 64, 2**20)] for nodes in (1, 2, 3, 99)
        ]
        assert not np.any(on_link[0])
        assert (np.diff(on_link, axis=0) >= 0).all() and (np.diff(on_link, axis=1) >= 0).all()


@pytest.mark.parametrize("collective", CALL_OF_EXCHANGE)
def test_an_array_of_sizes_gives_the_times_of_each(collective):
    cluster = overridden(textbook(), CLUSTER)
    cluster.exchanges.append(ExchangeRate("sync", 2, LATENCY, [(1, G)]))
    cluster.network.curves = [curve("allreduce", 2, lambda n: 1e-5 + 1e-9 * n, per_node=4)]
    sizes = np.array([0, 10, 10**5, 10**11])
    each = [cluster.exchange_seconds(collective, 30, h_bytes)[0] for h_bytes in sizes.tolist()]
    assert cluster.exchange_seconds(collective, 30, sizes)[0] == pytest.approx(each)


def test_what_was_timed_across_nodes_is_given_back_until_another_network_is_set():
    profile = textbook(2)
    local = [replace(rate, latency=1e-6, g=[]) for rate in profile.exchanges if rate.ranks == 1]
    latencies = {"barrier": 1e-5, "allreduce": 3e-5, "alltoall": 9e-5, "shift": 2e-5}
    remote = [
        ExchangeRate(name, nodes, nodes * latency, [] if name == "barrier" else [(10**4, 4 * G), (10**6, G)], nodes)
        for name, latency in latencies.items()
        for nodes in (2, 8)
    ]
    profile = replace(profile, exchanges=local + remote, network=Interconnect(2e-6, G / 2), cores_per_node=1)
    move_remote_rates_to_network(profile)
    for rate in remote:
        for h_bytes, g in rate.g or [(0, 0)]:
            assert profile.exchange_seconds(rate.collective, rate.ranks, h_bytes) == pytest.approx(
                (h_bytes * g, rate.latency)
            )

    faster = overridden(profile, {"network.g": G / 10, "network.l": 0})
    assert faster.exchange_seconds("shift", 8, 10**6) == pytest.approx((10**5 * G, 1e-6 + 3 * 56 * G / 10))
    on_one_node = overridden(profile, {"ranks_per_node": 2})
    assert on_one_node.exchange_seconds("shift", 2, 10**6) == pytest.approx((10**6 * G / 2, 4e-5 - 2 * 2e-6))


def test_curves_that_follow_an_algorithm_give_its_times_on_any_nodes():
    def alltoallv(nodes):
        return lambda nbytes: (nodes - 1) * (1e-6 + 1e-9 * max(0, nbytes - 8))

    network = Interconnect(1, 1, curves=[curve("alltoallv", nodes, alltoallv(nodes)) for nodes in (8, 16, 32)])
    for nodes in (5, 16, 20, 1000):
        for nbytes in (1, 3000, 2**25):
            assert seconds(network, "alltoallv", nodes, nbytes) == pytest.approx(alltoallv(nodes)(nbytes), rel=1e-5)


def test_congestion_that_has_shown_goes_on_in_part_and_a_gain_does_not():
    def network_with(power):
        timed = [
            curve("sendrecv", nodes, lambda n, nodes=nodes: nodes**power * (1e-6 + 1e-9 * n)) for nodes in (2, 4, 8)
        ]
        return Interconnect(1, 1, curves=timed)

    for power, growth in ((0.25, 4 ** (0.85 * 0.25)), (2, 4 ** (0.85 * 0.5)), (-0.25, 1)):
        network = network_with(power)
        assert seconds(network, "sendrecv", 32, 1024) == pytest.approx(growth * seconds(network, "sendrecv", 8, 1024))


def test_a_short_allgather_changes_its_protocol_at_the_same_total_on_more_nodes():
    network = Interconnect(1, 1, curves=[curve("allgatherv", 8, lambda n: 1e-3 if 8 * n >= 2**13 else 1e-5)])
    assert seconds(network, "allgatherv", 32, 2**7) < 1e-4 < 1e-3 < seconds(network, "allgatherv", 32, 2**8)


def test_the_figures_are_those_that_made_the_curves():
    true = Interconnect(2e-6, 1e-10)
    curves = [
        curve(call, 8, lambda n, call=call: true.seconds_by_figures(call, 8, 4, n), 4) for call in ("bcast", "gather")
    ]
    assert fitted_figures(curves) == pytest.approx((true.latency, true.g), rel=0.01)


def test_a_slower_network_is_slower_by_its_curves_too():
    network = Interconnect(1, 1, curves=[curve("allreduce", 4, lambda n: 1.0 + max(0, n - 8))])
    assert seconds(network.scaled(for_bytes=2, for_latency=3), "allreduce", 4, 16) == pytest.approx(3 + 2 * 8)


def test_the_source_and_the_error_tell_what_was_measured():
    network = Interconnect(1, 1, curves=[curve("allreduce", nodes, lambda n: 1.0) for nodes in (4, 8)])
    sources = [network.source("broadcast", nodes).partition(", ")[2] for nodes in (2, 4, 6, 9)]
    assert sources == ["scaled down from 4 nodes", "on 4 nodes", "interpolated", "extrapolated from 8 nodes"]
    assert "latency and bandwidth" in network.source("shift", 4)
    assert 0 == network.error(8) < network.error(16) < network.error(512) < Interconnect(1, 1).error(2)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (("alltoal", 1, 2, 8), "no collective 'alltoal'"),
        (("bcast", 0, 2, 8), "whole numbers from 1"),
        (("bcast", 1, 2, -1), "a size from 0"),
        (("bcast", 2, 2, 8), "has no network"),
    ],
)
def test_a_bare_call_that_cannot_be_timed_is_refused(arguments, message):
    with pytest.raises(FormatError, match=message):
        textbook().collective_seconds(*arguments)
