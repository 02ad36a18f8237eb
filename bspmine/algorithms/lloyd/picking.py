"""Pick the rows of the highest priority among all ranks. That is how k-means draws a start or refills a cluster.

A row's *key* is an int64 that holds its squared distance from its nearest centre, with that centre's number in the bits
of a label mask. Its *priority* comes from that distance in one of two ways:

- To pick the farthest rows, it is the squared distance itself.
- To draw rows at random, it is weight × squared distance / u, for the row's own uniform random number u. The highest
  priorities are then a sample in proportion to weight × squared distance, which is known as priority sampling.

A row with no centre yet is at distance 1. A row with priority 0 is never picked. Of equal priorities, the earlier row
wins, so the same rows are picked on any number of ranks.

Each rank makes a *shortlist* of its best rows. The ranks merge those by doubling, so that none holds more than two.
"""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from bspmine.algorithms.lloyd import WORKLOAD
from bspmine.algorithms.lloyd.keys import NO_KEY
from bspmine.backend.arrays import Array, Floats, FloatTable, Int64s, ReadRealTable, on_device, to_host
from bspmine.backend.jit import compiled
from bspmine.backend.kernel import kernel
from bspmine.numerics.splitmix import uniform
from bspmine.runtime import World
from bspmine.runtime.doubling import merge_arrays

FARTHEST = -1
"""Given in place of a random stream, it picks the farthest rows."""
_LEAST_CHUNK_ROWS = 2**14
_CHUNK_ROWS_PER_PICK = 4

# A picked row travels as a record: its features, and then these two.
_WEIGHT = -2
_LABEL = -1
RECORD_EXTRAS = 2

# An entry of a shortlist has a row's priority, and a ticket: its rank × the list's length + its place in that rank's.
_PRIORITY = 0
_TICKET = 1
SHORTLIST_WORDS = 2


class KeyedBlock(NamedTuple):
    """The rows from the global row `first` on, their weights (one column, or none if all are 1), and their keys."""

    first: int
    values: Array
    weights: Array
    keys: Array


class PickedRows(NamedTuple):
    """Rows in order of falling priority, as float64. `labels` are the centres that their keys name."""

    values: Array
    weights: Array
    labels: Array
    priorities: Array


def pick_rows(
    world: World, blocks: Iterable[KeyedBlock], n_picks: int, width: int, label_mask: int, stream: int, label: str
) -> PickedRows:
    """Return on every rank the rows with the highest priorities. There are `n_picks`, unless too few have any.

    Parameters
    ----------
    blocks
        This rank's rows, which have `width` features.
    stream
        The key of the random stream that rows are drawn by, or `FARTHEST`.
    label
        The ranks merge their shortlists in ⌈log₂ p⌉ supersteps with this label. They exchange the rows in one more,
        with " rows" added.
    """
    best = _BestLocalRows(n_picks, width)
    for block in blocks:
        best.consider(block, label_mask, stream)
    priorities, is_local, places = agree_on_winners(world, best.priorities, n_picks, label)

    # Each rank fills in its own winners and leaves zeros for the others, so the sum has them all.
    records = np.zeros((n_picks, width + RECORD_EXTRAS))
    records[np.flatnonzero(is_local)] = best.records[best.slots[places]]
    records = world.allreduce(records, label=f"{label} rows", out=records)[: len(priorities)]
    records += 0.0  # A sum over many ranks has no −0, so that of one rank must have none either.
    labels = records[:, _LABEL].astype(np.int64)
    return PickedRows(records[:, :width], records[:, _WEIGHT], labels, priorities)


def agree_on_winners(world: World, local_priorities: Array, n_picks: int, label: str) -> tuple[Array, Array, Array]:
    """Merge the ranks' falling priorities, in ⌈log₂ p⌉ supersteps.

    Return the highest of all, whether each of those is this rank's, and the places of this rank's in its own list.
    """
    n_local = len(local_priorities)
    shortlist = np.zeros((n_picks, SHORTLIST_WORDS))
    shortlist[:n_local, _PRIORITY] = local_priorities
    shortlist[:n_local, _TICKET] = world.rank * n_picks + np.arange(n_local)
    shortlist = merge_arrays(world, shortlist, _merged_shortlists, label)
    winners = shortlist[: np.count_nonzero(shortlist[:, _PRIORITY])]
    winning_ranks, places = np.divmod(winners[:, _TICKET].astype(np.int64), n_picks)
    is_local = winning_ranks == world.rank
    return winners[:, _PRIORITY], is_local, places[is_local]


def _merged_shortlists(first: Array, second: Array) -> Array:
    merged = np.empty_like(first)
    _merge(first, second, merged)
    return merged


@compiled
def _merge(first: FloatTable, second: FloatTable, merged: FloatTable) -> None:
    """Fill `merged` with the best entries of two shortlists of its length. An entry that both have is taken once."""
    i = 0
    j = 0
    for place in range(len(merged)):
        is_tied = first[i, _PRIORITY] == second[j, _PRIORITY]
        if is_tied:
            takes_first = first[i, _TICKET] <= second[j, _TICKET]
            takes_second = second[j, _TICKET] <= first[i, _TICKET]
        else:
            takes_first = first[i, _PRIORITY] > second[j, _PRIORITY]
            takes_second = not takes_first
        for word in range(SHORTLIST_WORDS):
            merged[place, word] = first[i, word] if takes_first else second[j, word]
        i += takes_first
        j += takes_second


class _BestLocalRows:
    """The rows of this rank with the highest priorities so far.

    The row with `priorities[i]` is `records[slots[i]]`. A new row takes the slot of one that it beats, so the rows that
    stay are never copied.
    """

    def __init__(self, n_picks: int, width: int) -> None:
        self._n_picks = n_picks
        self._width = width
        self.priorities = np.empty(0)
        self.slots = np.empty(0, np.int64)
        self.records = np.empty((n_picks, width + RECORD_EXTRAS))

    def consider(self, block: KeyedBlock, label_mask: int, stream: int) -> None:
        """Take in those rows of a block that beat the rows so far."""
        keys = to_host(block.keys)
        weights = to_host(block.weights)
        n_old = len(self.priorities)
        threshold = self.priorities[-1] if n_old == self._n_picks else 0.0
        rows, priorities = top_rows(keys, weights, block.first, label_mask, stream, threshold, self._n_picks)

        old_and_new = np.append(self.priorities, priorities)
        survivors = highest(old_and_new, self._n_picks)
        is_new = survivors >= n_old
        new_rows = rows[survivors[is_new] - n_old]
        self.priorities = old_and_new[survivors]

        kept_slots = self.slots[survivors[~is_new]]
        is_free = np.ones(len(survivors), bool)
        is_free[kept_slots] = False
        free_slots = np.flatnonzero(is_free)
        self.slots = np.empty(len(survivors), np.int64)
        self.slots[~is_new] = kept_slots
        self.slots[is_new] = free_slots

        indices = np.asarray(new_rows, like=block.values) if on_device(block.values) else new_rows
        self.records[free_slots, : self._width] = to_host(block.values.take(indices, axis=0))
        self.records[free_slots, _WEIGHT] = weights[new_rows, 0] if weights.size else 1
        self.records[free_slots, _LABEL] = keys[new_rows] & label_mask


def highest(priorities: Array, count: int) -> Array:
    """Return the indices of up to `count` positive priorities: the highest first, and of equal ones the earliest."""
    cutoff = np.partition(priorities, -count)[-count] if len(priorities) > count else 0
    contenders = np.flatnonzero((priorities >= cutoff) & (priorities > 0))
    return contenders[np.argsort(-priorities[contenders], kind="stable")[:count]]


@compiled
def _list_rows_above(
    keys: Int64s,
    weights: ReadRealTable,
    first_row: int,
    label_mask: int,
    stream: int,
    threshold: float,
    rows: Int64s,
    priorities: Floats,
) -> int:
    """List the rows whose priority is above the threshold, with those priorities. Return how many they are."""
    n_listed = 0
    for row in range(len(keys)):
        priority = 1.0 if keys[row] == NO_KEY else np.int64(keys[row] & ~label_mask).view(np.float64)
        weight = weights[row, 0] if weights.shape[1] else 1.0
        if stream == FARTHEST:
            priority *= 1.0 if weight > 0 else 0.0
        else:
            priority *= weight / (1 - uniform(stream, first_row + row))
        if priority > threshold:
            rows[n_listed] = row
            priorities[n_listed] = priority
            n_listed += 1
    return n_listed


@kernel("rows", workload=WORKLOAD)
def top_rows(
    keys: Array, weights: Array, first_row: int, label_mask: int, stream: int, threshold: float, count: int
) -> tuple[tuple[Array, Array], tuple[int]]:
    """Return the indices and priorities of up to `count` rows above the threshold, the highest first.

    `keys` is int64 with shape (n_rows,), and `weights` has shape (n_rows, 1) or (n_rows, 0). Both lie on the host, and
    begin at the global row `first_row`. The unit is one row.
    """
    chunk_rows = max(_LEAST_CHUNK_ROWS, _CHUNK_ROWS_PER_PICK * count)
    listed_rows = np.empty(chunk_rows, np.int64)
    listed_priorities = np.empty(chunk_rows)
    rows = np.empty(0, np.int64)
    priorities = np.empty(0)
    for start in range(0, len(keys), chunk_rows):
        chunk = slice(start, start + chunk_rows)
        n_listed = _list_rows_above(
            keys[chunk],
            weights[chunk],
            first_row + start,
            label_mask,
            stream,
            threshold,
            listed_rows,
            listed_priorities,
        )
        if not n_listed:
            continue
        rows = np.append(rows, start + listed_rows[:n_listed])
        priorities = np.append(priorities, listed_priorities[:n_listed])
        survivors = highest(priorities, count)
        rows = rows[survivors]
        priorities = priorities[survivors]
        if len(survivors) == count:
            threshold = priorities[-1]
    return (rows, priorities), (len(keys),)
