"""The first centres of k-means: random rows, or k-means++ in parallel as Bahmani and others' k-means‖ does it.

In k-means‖, a few rounds each draw some *candidates* from all ranks' rows, and a row is likelier the farther it is from
the candidates so far. Each candidate then gets a *mass*, the weight of the rows that are nearest to it. Every rank runs
the same greedy k-means++ on those weighted candidates.

Between rounds a rank keeps a *key* for each of its rows: an int64 that holds the squared distance from the nearest
candidate, and that candidate's number.
"""

from collections.abc import Callable, Iterator
from typing import Any, Protocol

import numpy as np

from bspmine.algorithms.lloyd import WORKLOAD
from bspmine.algorithms.lloyd.centres import pack_centres
from bspmine.algorithms.lloyd.frame import SumFormat
from bspmine.algorithms.lloyd.greedy import choose_centres
from bspmine.algorithms.lloyd.keys import NO_KEY, NO_LABEL
from bspmine.algorithms.lloyd.nearest import measure_rows, search_rows
from bspmine.algorithms.lloyd.picking import KeyedBlock, PickedRows, pick_rows
from bspmine.backend.arrays import Array, to_host
from bspmine.backend.kernel import kernel
from bspmine.preprocessing.row_state import RowState, full_on_device, weights_of
from bspmine.preprocessing.rows import DenseRows
from bspmine.runtime import World
from bspmine.runtime.randomness import stream_key

ROUNDS = 4
"""The usual number of rounds of drawing candidates."""
CANDIDATE_MASK = 2**24 - 1
"""The bits of a key that number the candidates."""
_OUTLIER_RATIO = 1000
"""If a round's priorities are so many times lower than the previous round's, then outliers took up that round."""
_LARGEST_ROW_MASS = 2.0**30
_LEAST_MEDIAN_ROW_MASS = 2.0**10
_CHUNK_ROWS = 2**16


def candidates_per_round(n_clusters: int) -> int:
    """Return the number of candidates that each round draws."""
    return 2 * n_clusters + 8


class StartCandidates(Protocol):
    """The candidates in either form of rows. `DenseCandidates` documents the members."""

    all: Any
    newest: Any

    def keyed_blocks(self) -> Iterator[KeyedBlock]: ...

    def draw(self, count: int, stream: int) -> float: ...

    def choose(self, masses: Array, n_clusters: int, stream: int) -> Array: ...


class DenseCandidates:
    """The distinct rows that have been drawn, which are the same on every rank, and the keys of this rank's rows.

    `all` has every candidate. `newest` are those of the last round, which the keys do not take into account yet.
    """

    def __init__(self, world: World, rows: DenseRows, sum_format: SumFormat, is_weighted: bool, capacity: int) -> None:
        self._world = world
        self._rows = rows
        self._origin = sum_format.origin
        self._is_weighted = is_weighted
        self._keys = RowState(rows, keys=(np.int64, NO_KEY))
        self._storage = np.empty((capacity, rows.width), rows.dtype)
        self.all = self._storage[:0]
        self.newest = self._storage[:0]

    def keyed_blocks(self) -> Iterator[KeyedBlock]:
        """Make a pass over this rank's rows, and bring their keys up to date with the newest candidates."""
        newest = None
        if len(self.newest):
            first_label = len(self.all) - len(self.newest)
            newest = pack_centres(self.newest, self._origin, CANDIDATE_MASK, first_label)
        for block, keys in self._keys.blocks(small=True):
            if newest is not None:
                labels = full_on_device(self._world, len(keys), np.int32, NO_LABEL)
                margins = full_on_device(self._world, len(keys), self._rows.dtype, 0)
                search_rows(block.values, labels, margins, newest)
                measure_rows(block.values, labels, keys, newest)
            yield KeyedBlock(block.first, block.values, weights_of(block, self._is_weighted), keys)

    def draw(self, count: int, stream: int) -> float:
        """Draw a round of candidates together with the other ranks. Return the least priority among them."""
        blocks = self.keyed_blocks()
        picked = pick_rows(self._world, blocks, count, self._rows.width, CANDIDATE_MASK, stream, label="drawn")
        self._add(picked.values)
        return picked.priorities.min(initial=np.inf)

    def choose(self, masses: Array, n_clusters: int, stream: int) -> Array:
        """Return so many of the candidates as centres, by greedy k-means++."""
        return choose_centres(self.all, masses, n_clusters, stream)

    def _add(self, drawn: Array) -> None:
        distinct = list({row.tobytes(): index for index, row in enumerate(drawn)}.values())
        start = len(self.all)
        stop = start + len(distinct)
        if stop > len(self._storage):
            self._storage = np.vstack([self.all, drawn[distinct]], dtype=self.all.dtype)
        else:
            self._storage[start:stop] = drawn[distinct]
        self.all = self._storage[:stop]
        self.newest = self._storage[start:stop]


def random_rows(
    world: World,
    rows: DenseRows,
    n_clusters: int,
    seed: int,
    is_weighted: bool = False,
    pick: Callable[..., PickedRows] = pick_rows,
) -> Array:
    """Draw the first centres from all ranks' rows, in proportion to their weights.

    It takes the supersteps "drawn" and "drawn rows".
    """
    blocks = (
        KeyedBlock(block.first, block.values, weights_of(block, is_weighted), np.full(len(block.values), NO_KEY))
        for block in rows
    )
    stream = stream_key(seed, "rows")
    picked = pick(world, blocks, n_clusters, rows.width, label_mask=0, stream=stream, label="drawn")
    return _fill_up(picked.values.astype(rows.dtype, order="C"), n_clusters)


def plus_plus(
    world: World,
    rows: DenseRows,
    sum_format: SumFormat,
    n_clusters: int,
    seed: int,
    is_weighted: bool = False,
    new_candidates: Callable[..., StartCandidates] = DenseCandidates,
) -> Array:
    """Choose the first centres from all ranks' rows by k-means‖. They have shape (n_clusters, width).

    Each round takes the supersteps "drawn" and "drawn rows". One more, "masses", weighs the candidates.
    """
    n_per_round = candidates_per_round(n_clusters)
    candidates = new_candidates(world, rows, sum_format, is_weighted, ROUNDS * n_per_round)
    least_priorities: list[float] = []
    while len(least_priorities) < ROUNDS or _needs_another_round(candidates, least_priorities, n_clusters):
        stream = stream_key(seed, "candidates", len(least_priorities))
        least_priorities.append(candidates.draw(n_per_round, stream))
    n_candidates = len(candidates.all)

    local_masses = np.zeros(n_candidates, np.int64)
    # One huge weight must not round all the others to the same mass.
    mass_scale = max(_LARGEST_ROW_MASS, _LEAST_MEDIAN_ROW_MASS / sum_format.weights.median)
    for block in candidates.keyed_blocks():
        weigh_candidates(local_masses, to_host(block.keys), to_host(block.weights), mass_scale)
    masses = world.allreduce(local_masses, label="masses")

    world.note("candidates", n_candidates)
    centres = candidates.choose(masses, min(n_clusters, n_candidates), stream_key(seed, "centres"))
    return _fill_up(centres, n_clusters)


def _needs_another_round(candidates: StartCandidates, least_priorities: list[float], n_clusters: int) -> bool:
    """Tell whether the usual rounds were too few.

    Repeated rows may leave too few distinct candidates. Repeated outliers, such as a fill value, take up a whole round
    for each of their scales.
    """
    has_run_out_of_rows = not len(candidates.newest)
    has_run_out_of_labels = len(candidates.all) + candidates_per_round(n_clusters) > CANDIDATE_MASK
    if has_run_out_of_rows or has_run_out_of_labels:
        return False
    has_just_left_outliers = least_priorities[-2] > _OUTLIER_RATIO * least_priorities[-1]
    return len(candidates.all) < n_clusters or has_just_left_outliers


@kernel("rows", workload=WORKLOAD)
def weigh_candidates(masses: Array, keys: Array, weights: Array, scale: float) -> tuple[None, tuple[int]]:
    """Add each row to the mass of the candidate that its key names. The unit is one row.

    `masses` and `keys` are int64, and `weights` has shape (n_rows, 1) or (n_rows, 0). A row adds 1 if there are no
    weights. Otherwise it adds its weight × `scale`, rounded up to a whole number of at most 2³⁰, so the sum is exact.
    """
    for start in range(0, len(keys), _CHUNK_ROWS):
        chunk = slice(start, start + _CHUNK_ROWS)
        row_masses = None
        if weights.size:
            row_masses = np.ceil(weights[chunk, 0].astype(np.float64) * scale).clip(max=_LARGEST_ROW_MASS)
        masses += np.bincount(keys[chunk] & CANDIDATE_MASK, row_masses, len(masses)).astype(np.int64)
    return None, (len(keys),)


def _fill_up(centres: Array, n_clusters: int) -> Array:
    """If there were fewer distinct rows than clusters, repeat the first centre for the rest."""
    if len(centres) == n_clusters:
        return centres
    return np.vstack([centres, np.repeat(centres[:1], n_clusters - len(centres), axis=0)])
