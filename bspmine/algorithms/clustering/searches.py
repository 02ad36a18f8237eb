"""Searches, one after another, as steps over a state that any number of ranks can resume from."""

from collections.abc import Callable

import numpy as np

from bspmine.algorithms.clustering.problem import Found, Problem
from bspmine.device.arrays import Array
from bspmine.parts.kmeans.lloyd import Lloyd
from bspmine.parts.rows import Rows
from bspmine.runtime import State, World


def better(best: Array, other: Array) -> Array:
    """Of two packed results, which end in their inertia. The earlier wins a tie."""
    return other if not len(best) or other[-1] < best[-1] else best


def fresh(search: int, best: Array | None = None) -> State:
    """`losses` has an entry for each iteration of the current `search`, and `best` is a packed `Found`."""
    nothing = np.empty(0)
    return {
        "search": np.array([search]),
        "centres": nothing,
        "losses": nothing,
        "is_last": np.array([False]),
        "best": nothing if best is None else best,
    }


class Searches:
    """`make()` gives the iteration over these `rows`. `labels` are the rank's own in the best search, if wanted."""

    def __init__(self, problem: Problem, rows: Rows, make: Callable[[], Lloyd], wants_labels: bool) -> None:
        self._problem, self._rows, self._make, self._wants_labels = problem, rows, make, wants_labels
        self._lloyd: Lloyd | None = None
        self.labels: Array | None = None

    def step(self, world: World, state: State) -> State:
        """An iteration, after the start if it is a search's first; or else the search's end."""
        search, centres, losses = state["search"].item(), state["centres"], state["losses"]
        if not len(centres):
            centres = self._problem.first_centres(world, self._rows, search)
        lloyd = self._lloyd = self._lloyd or self._make()
        if not state["is_last"].item():
            centres, loss, is_last = lloyd.step(centres)
            is_last |= len(losses) + 1 >= self._problem.settings.iterations
            return state | {"centres": centres, "losses": np.append(losses, loss), "is_last": np.array([is_last])}
        ending, self._lloyd = lloyd.end(centres, self._wants_labels), None
        history = ending.inertia + np.append(losses - ending.loss, 0).clip(0)
        best = better(state["best"], Found(centres, ending.weights, history).packed())
        self.labels = self.labels if best is state["best"] else ending.labels
        return fresh(search + 1, best)


def progress(state: State) -> str:
    return f"search {state['search'].item() + 1}, iteration {len(state['losses'])}"
