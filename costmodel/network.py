"""What an exchange costs between nodes, beyond what it costs within one."""

import math
from dataclasses import dataclass

_ROUNDS = {"barrier": 1, "shift": 1, "alltoall": 3, "sync": 5}
"""The passes of ⌈log₂ nodes⌉ messages: the barrier, any for lengths, and the payload's. Two for the others."""


@dataclass
class Network:
    """The seconds that a short message takes from node to node, and that a byte takes on a node's link."""

    latency: float
    g: float

    def seconds(self, collective: str, ranks: int, per_node: int, h_bytes: float) -> tuple[float, float]:
        """h·g and ℓ, for ranks that fill one node after another.

        Most collectives can be arranged so that a node's link carries one rank's h. Where each rank has its own
        bytes for each other, the link carries those of all the node's ranks.

        >>> Network(1e-6, 1e-9).seconds("allreduce", 64, 4, 10**6), Network(1e-6, 1e-9).seconds("shift", 4, 4, 10**6)
        ((0.001, 8e-06), (0.0, 0.0))
        """
        nodes = -(-ranks // per_node)
        if nodes == 1:
            return 0.0, 0.0
        doublings = (nodes - 1).bit_length()
        messages, load = _ROUNDS.get(collective, 2) * doublings + (collective == "shift"), 1.0
        if collective in ("alltoall", "sync"):
            load = per_node * (ranks - per_node) / (ranks - 1)
        elif collective == "prefix_sum":
            load = per_node * doublings / math.ceil(math.log2(ranks))
        elif collective in ("gather", "scatter"):
            load = (ranks - per_node) / (ranks - 1)
        return h_bytes * load * self.g, messages * self.latency
