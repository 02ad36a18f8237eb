"""Independent search: whole searches run side by side in groups of ranks, and the best one wins."""

from collections.abc import Callable

import numpy as np

from bspmine.device.arrays import Array
from bspmine.runtime.world import World


def independent_search(
    world: World, searches: int, search: Callable[[World, int], tuple[float, Array]]
) -> tuple[int, float, Array]:
    """Run `search(group, index)` for each index, and return the index, loss and result of the best on all ranks.

    The lowest loss wins, then the lowest index, and NaN loses. With more ranks than searches, each search
    gets a group of several; with fewer, ranks take ⌈searches/p⌉ in turn. Besides the searches' own, there
    are three supersteps: "groups", "losses" and "winner".
    """
    if searches < 1:
        raise ValueError("there must be at least one search")
    groups = min(searches, world.size)
    losses = np.full(searches, np.inf)
    best = None
    with world.split(world.rank % groups, label="groups") as group:
        for index in range(world.rank % groups, searches, groups):
            loss, result = search(group, index)
            losses[index] = np.inf if np.isnan(loss) else loss
            if best is None or losses[index] < losses[best[0]]:
                best = index, result
    assert best is not None
    losses = world.allreduce(losses, "min", label="losses")
    winner = int(np.argmin(losses))
    return winner, float(losses[winner]), world.broadcast(best[1], winner % groups, label="winner")
