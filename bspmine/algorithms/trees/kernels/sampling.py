"""The random draws of a forest: each tree's bootstrap sample, and each node's attributes.

Every draw is a function of the seed and of what is drawn. So any rank can make any draw, and all get the same.
"""

import functools

import numpy as np

from bspmine.algorithms.trees.kernels import WORKLOAD
from bspmine.algorithms.trees.kernels.arrays import FlagTable
from bspmine.backend.arrays import Flags, Floats, Int32s, Int64s
from bspmine.backend.jit import compiled
from bspmine.backend.kernel import kernel
from bspmine.numerics.splitmix import drawn, uniform

MAX_REPEATS = 12
"""A bootstrap sample has no row more often than this."""
_FACTORIALS = np.cumprod([1.0, *range(1, MAX_REPEATS)])


@functools.lru_cache(maxsize=8)
def _poisson_cdf(rate: float) -> Floats:
    """Return the chance that a row is drawn at most so many times. The rounding makes it the same on every platform."""
    return np.cumsum(np.exp(-rate) * rate ** np.arange(MAX_REPEATS) / _FACTORIALS).round(12)


@kernel("rows", workload=WORKLOAD)
def bag_rows(seed: int, tree_number: int, start: int, stop: int, rate: float = 1.0) -> tuple[Int32s, tuple[int]]:
    """Return how often each row from `start` to `stop` is in a tree's bootstrap sample. It counts those rows.

    The numbers follow Poisson's law, with a mean of `rate`, which is at most 1.
    """
    return drawn(seed, ("bag", tree_number), start, stop, _poisson_cdf(rate)), (stop - start,)


@compiled
def draw_attributes(tree_keys: Int64s, nodes: Int64s, n_drawn: int, takes_all: Flags, is_drawn: FlagTable) -> None:
    """Draw `n_drawn` attributes for each node into `is_drawn`, of the shape (attributes, nodes), by selection sampling.

    Each of k trees has a random key, and node i of tree t has the number i × k + t in `nodes`. A node that `takes_all`
    gets every attribute.
    """
    n_attributes = len(is_drawn)
    for i in range(len(nodes)):
        key = tree_keys[nodes[i] % len(tree_keys)]
        first_draw = nodes[i] // len(tree_keys) * n_attributes
        n_needed = n_drawn
        for j in range(n_attributes):
            is_taken = uniform(key, first_draw + j) * (n_attributes - j) < n_needed
            is_drawn[j, i] = is_taken | takes_all[i]
            n_needed -= is_taken
