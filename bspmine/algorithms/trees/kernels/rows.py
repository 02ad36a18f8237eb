"""Drawing attributes at random, and sending rows down a tree."""

import numpy as np

from bspmine.device.arrays import Flags, Floats, FloatTable, Int32s, Int64s
from bspmine.device.jit import at, compiled
from bspmine.parts.draws import uniform

POISSON = np.cumsum(np.exp(-1) / np.cumprod([1.0, *range(1, 12)])).round(12)
"""How often a row is drawn into a bootstrap sample, as the chance of at most so many times."""


@compiled
def draw_attributes(key: int, nodes: Int64s, count: int, wanted: Flags) -> None:
    """So many for each node, by its number. `wanted` is a table with a row for each attribute, end to end."""
    attributes = len(wanted) // len(nodes)
    for i in range(len(nodes)):
        left = count
        for j in range(attributes):
            wanted[j * len(nodes) + i] = is_taken = uniform(key, nodes[i] * attributes + j) * (attributes - j) < left
            left -= is_taken


@compiled
def descend(
    values: FloatTable, attribute: Int32s, threshold: Floats, missing_left: Flags, left: Int32s, first: Int64s,
    listed: Int32s, leaves: Int32s,
) -> None:  # fmt: skip
    """Take each row whose entry in `leaves` is 0 to its leaf; the others get -1.

    `values` has a row for each attribute.

    A node that splits by category has NaN for a threshold, and lists the codes that go left.
    """
    for row in range(len(leaves)):
        node = at(0)
        while leaves[row] == 0 and attribute[node] >= 0:
            value = values[at(attribute[node]), row]
            goes_left = value < threshold[node]
            if value != value:
                goes_left = missing_left[node]
            elif threshold[node] != threshold[node]:
                low, high = first[node], first[node + at(1)]
                while low < high:
                    middle = (low + high) >> 1
                    goes_left |= listed[middle] == value
                    low, high = (middle + 1, high) if listed[middle] < value else (low, middle)
            node = at(left[node] + (not goes_left))
        leaves[row] = node if leaves[row] == 0 else -1
