"""From counts to a level, and from a level to candidates: what every rank repeats."""

from bspmine.algorithms.itemsets import found as state
from bspmine.algorithms.itemsets.kernels import levels
from bspmine.algorithms.itemsets.kernels.levels import Candidates
from bspmine.device.arrays import Int32s
from bspmine.errors import InputError
from bspmine.runtime.checkpoints import State
from costmodel.words import size

MAX_ENTRIES = 2**31 - 2


def check_room(found: State, what: str, entries: int, needed: int, memory: int) -> None:
    """Stop before an allocation that would take the node down, or that 32-bit indices cannot reach.

    The levels may fill two thirds of the rank's `memory`; the rest is left for the rows and for Python.
    """
    if entries > MAX_ENTRIES or 3 * (needed + sum(array.nbytes for array in found.values())) > 2 * memory:
        raise InputError(
            f"level {state.depth(found) + 1} needs {entries:,} {what}, more than a rank with {size(memory)} can "
            "hold; raise --min-support or --min-count"
        )


def with_pairs(found: State, counts: Int32s, min_count: int) -> State:
    return state.with_level(found, levels.select_pairs(counts, len(found["codes"]), min_count))


def join_and_prune(found: State, memory: int) -> Candidates:
    k = state.depth(found)
    last_two = state.level(found, k - 1), state.level(found, k), state.frontier(found)
    prefixes, children = bounds = levels.most_children(*last_two)
    check_room(found, "candidates", children, 4 * (k + 3) * prefixes + 20 * children, memory)
    return levels.join_and_prune(*last_two, len(found["codes"]), bounds)


def with_frequent(found: State, candidates: Candidates, counts: Int32s, min_count: int, memory: int) -> State:
    k = state.depth(found)
    level = state.level(found, k)
    copies = levels.plan_level(state.level(found, k - 1), level, found["link"], candidates, counts, min_count)
    # The level's nodes, and later its table with a column for each item, twice over while it is sorted.
    needed = (32 + 8 * (k + 1)) * copies.size + sum(array.nbytes for array in candidates)
    check_room(found, "itemsets", copies.size, needed, memory)
    return state.with_level(found, levels.select_level(level, copies, candidates, counts, min_count))
