"""Greedy k-means++ on a small set of weighted candidates. It ends k-means' initialisation, and every rank runs it.

Centres are chosen one at a time. For each, a few *trials* are drawn from the candidates in proportion to mass × squared
distance from the centres so far. The sum of those products is the *potential*, and the trial that lowers it most is
kept. A candidate's *mass* is the weight of the rows that are nearest to it.
"""

import math

import numpy as np

from bspmine.algorithms.lloyd import WORKLOAD
from bspmine.algorithms.lloyd.vectors import distance
from bspmine.backend.arrays import Array, Floats, FloatTable, Int64s, ReadRealTable
from bspmine.backend.jit import compiled, inlined
from bspmine.backend.kernel import kernel
from bspmine.numerics.splitmix import uniform

_LEAST_SORTED_VALUES = 2**18
_MOST_SORTING_PASSES = 8
"""`_sort_rows` copies about 1 / `_MOST_SORTING_PASSES` of the values at a time, or `_LEAST_SORTED_VALUES` if more."""


def trials_per_centre(n_clusters: int) -> int:
    """Return the number of trials for each centre, by scikit-learn's rule."""
    return 2 + int(math.log(n_clusters))


@kernel("pairs", "products", workload=WORKLOAD)
def choose_centres(candidates: Array, masses: Array, n_clusters: int, stream: int) -> tuple[Array, tuple[int, int]]:
    """Return `n_clusters` of the candidates as centres, and the work done.

    The units of work are the pairs of a trial and a candidate, and those pairs times the number of features.

    Parameters
    ----------
    candidates : float32 or float64, shape (n_candidates, width)
        They are first sorted in place, so that the order in which they were drawn does not matter.
    masses : int64, shape (n_candidates,)
    stream
        The key of the random stream.
    """
    order = _sort_rows(candidates)
    n_trials = trials_per_centre(n_clusters)
    chosen = np.empty(n_clusters, np.int64)
    scratch = np.full((4, len(candidates)), np.inf)
    _choose_greedily(candidates, masses[order].astype(np.float64), stream, n_trials, scratch, chosen)
    n_pairs = n_clusters * n_trials * len(candidates)
    return candidates[chosen], (n_pairs, n_pairs * candidates.shape[1])


@inlined
def sum_potentials(masses: Array, distances: Array, is_first: bool, cumulative: Array) -> None:
    """Set `cumulative` to the running sum of mass × squared distance, or of the masses for the first centre."""
    total = 0.0
    for i in range(len(masses)):
        total += masses[i] * (1.0 if is_first else distances[i])
        cumulative[i] = total


@inlined
def draw_trial(cumulative: Array, stream: int, number: int) -> int:
    """Return the first candidate whose cumulative sum passes a random part of the total, or else the last."""
    target = uniform(stream, number) * cumulative[len(cumulative) - 1]
    drawn = 0
    for i in range(len(cumulative) - 1):
        drawn += cumulative[i] <= target
    return drawn


@compiled
def _choose_greedily(
    candidates: ReadRealTable, masses: Floats, stream: int, n_trials: int, scratch: FloatTable, chosen: Int64s
) -> None:
    """Fill `chosen` with the centres' positions among the candidates. `scratch` is (4, n_candidates) of infinity."""
    n_candidates, width = candidates.shape
    cumulative = scratch[0]
    # Each candidate's squared distance from its nearest centre: so far, with this trial, and with the best trial.
    distances = scratch[1]
    trial_distances = scratch[2]
    best_distances = scratch[3]
    for centre in range(len(chosen)):
        sum_potentials(masses, distances, centre == 0, cumulative)
        best_potential = np.inf
        for trial in range(1 if centre == 0 else n_trials):
            drawn = draw_trial(cumulative, stream, centre * n_trials + trial)
            potential = 0.0
            for i in range(n_candidates):
                trial_distances[i] = min(distances[i], distance(candidates, i, candidates, drawn, width))
                potential += masses[i] * trial_distances[i]
            if trial == 0 or potential < best_potential:
                best_potential = potential
                chosen[centre] = drawn
                trial_distances, best_distances = best_distances, trial_distances
        distances, best_distances = best_distances, distances


def _sort_rows(rows: Array) -> Array:
    """Sort the rows in place, and return where each was. Only some columns are copied at a time, to save memory."""
    values_at_once = max(_LEAST_SORTED_VALUES, rows.size // _MOST_SORTING_PASSES)
    columns_at_once = max(1, values_at_once // len(rows))
    column_groups = [rows[:, left : left + columns_at_once] for left in range(0, rows.shape[1], columns_at_once)]
    order = np.arange(len(rows))
    for columns in column_groups:  # Each pass is stable, so the last column ends as the primary key.
        order = order[_lexical_order(columns[order])]
    for columns in column_groups:
        columns[:] = columns[order]
    return order


def _lexical_order(rows: Array) -> Array:
    """Order the rows by their last column first, as `np.lexsort` does, but without its kilobytes for each column.

    >>> _lexical_order(np.array([[1.0, 2.0], [0.0, -3.0], [-1.0, 2.0], [0.0, -0.5]])).tolist()
    [1, 3, 2, 0]
    """
    words = sortable_bytes(rows[:, ::-1].copy())
    return np.argsort(words.view(f"S{words[0].nbytes}")[:, 0], kind="stable")


def sortable_bytes(values: Array) -> Array:
    """Overwrite floats with words whose bytes sort as the floats do, and return those words."""
    bits = values.view(f"i{values.itemsize}")
    # A float's sign is flipped, and its other bits too if it is negative.
    np.bitwise_xor(bits, np.iinfo(bits.dtype).max, out=bits, where=bits < 0)
    bits ^= np.iinfo(bits.dtype).min
    return bits.byteswap(inplace=True)
