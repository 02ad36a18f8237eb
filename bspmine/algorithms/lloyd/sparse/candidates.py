"""The kernels that compare sparse rows with the candidates of k-means‖, which are sparse rows too.

There are eight candidates for each centre, so they are not expanded. An *inverted index* lists for each column the
candidates that have an entry in it. A row then meets only its *matches*, the entries that are in its own columns.
"""

from typing import NamedTuple, Self

import numpy as np

from bspmine.algorithms.lloyd.greedy import draw_trial, sortable_bytes, sum_potentials, trials_per_centre
from bspmine.algorithms.lloyd.sparse import WORKLOAD
from bspmine.algorithms.lloyd.sparse.distances import (
    CANCELLATION,
    distance_between_rows,
    expanded_distance,
    expansion_error,
    key_of,
)
from bspmine.backend.arrays import Array, Floats, FloatTable, Int32s, Int64s, ReadInt32s, ReadInt64s, ReadReals
from bspmine.backend.jit import compiled, inlined, unsigned
from bspmine.backend.kernel import kernel
from bspmine.data.tables.sparse_rows import SparseRows, offsets_of


class InvertedIndex(NamedTuple):
    """The entries of some candidates, by column.

    Attributes
    ----------
    starts : int64, shape (width + 1,)
        Column j has the entries from `starts[j]` up to `starts[j + 1]`.
    owners, values
        Each entry's candidate as int32, and its value as float64.
    norms : float64, shape (n_candidates,)
        Each candidate's |c|².
    longest
        The most entries of a candidate.
    """

    starts: Array
    owners: Array
    values: Array
    norms: Array
    longest: int

    @classmethod
    def of(cls, candidates: SparseRows) -> Self:
        columns = candidates.indices[candidates.entries]
        values = candidates.data[candidates.entries].astype(np.float64)
        owners = candidates.entry_rows().astype(np.int32)
        norms = np.bincount(owners, np.square(values), len(candidates)).astype(np.float64)
        order = np.argsort(columns, kind="stable")
        starts = offsets_of(np.bincount(columns, minlength=candidates.n_columns))
        return cls(starts, owners[order], values[order], norms, int(candidates.lengths.max(initial=0)))


@inlined
def _expand_distances(
    columns: Array, entries: Array, starts: Array, owners: Array, values: Array, norms: Array, distances: Array
) -> tuple[float, int]:
    """Set `distances` to a row's expanded distance from each candidate. Return its |x|², and its matches."""
    for candidate in range(len(norms)):
        distances[candidate] = 0
    row_norm = 0.0
    n_matches = 0
    for entry in range(len(entries)):
        value = np.float64(entries[entry])
        row_norm += value * value
        first = starts[unsigned(columns[entry])]
        stop = starts[unsigned(columns[entry] + 1)]
        n_matches += stop - first
        for match in range(unsigned(first), unsigned(stop)):
            distances[unsigned(owners[match])] += value * values[match]
    for candidate in range(len(norms)):
        distances[candidate] = expanded_distance(row_norm, distances[candidate], norms[candidate])
    return row_norm, n_matches


@inlined
def _distance_from(columns: Array, entries: Array, indptr: Array, indices: Array, data: Array, other: int) -> float:
    """Return the direct distance of a row from the row `other` of some sparse rows."""
    first = indptr[other]
    stop = indptr[other + 1]
    return distance_between_rows(columns, entries, indices[first:stop], data[first:stop])


@compiled
def _lower_keys(
    indptr: ReadInt64s,
    indices: ReadInt32s,
    data: ReadReals,
    candidate_indptr: ReadInt64s,
    candidate_indices: ReadInt32s,
    candidate_data: ReadReals,
    starts: Int64s,
    owners: Int32s,
    values: Floats,
    norms: Floats,
    longest: int,
    first_label: int,
    label_mask: int,
    keys: Int64s,
    distances: Floats,
) -> int:
    n_matches = 0
    for row in range(len(keys)):
        columns = indices[indptr[row] : indptr[row + 1]]
        entries = data[indptr[row] : indptr[row + 1]]
        row_norm, row_matches = _expand_distances(columns, entries, starts, owners, values, norms, distances)
        n_matches += row_matches
        least = keys[row]
        n_cancelled = 0
        for candidate in range(len(norms)):  # It has no branch, and so runs in vectors.
            is_cancelled = not distances[candidate] > CANCELLATION * row_norm
            n_cancelled += is_cancelled
            usable = np.inf if is_cancelled else distances[candidate]
            least = min(least, key_of(usable, first_label + candidate, label_mask))

        error = expansion_error(len(entries) + longest) * row_norm
        for candidate in range(len(norms) if n_cancelled else 0):
            label = first_label + candidate
            is_cancelled = not distances[candidate] > CANCELLATION * row_norm
            if is_cancelled and key_of(distances[candidate] - error, label, label_mask) < least:
                direct = _distance_from(
                    columns, entries, candidate_indptr, candidate_indices, candidate_data, candidate
                )
                least = min(least, key_of(direct, label, label_mask))
        keys[row] = least
    return n_matches


@kernel("columns", "entries", workload=WORKLOAD)
def index_candidates(candidates: SparseRows) -> tuple[InvertedIndex, tuple[int, int]]:
    """Return the inverted index of some candidates. The units are the columns, and the candidates' entries."""
    return InvertedIndex.of(candidates), (candidates.n_columns, candidates.n_entries)


@kernel("rows", "entries", "pairs", "matches", workload=WORKLOAD)
def meet_candidates(
    values: SparseRows, keys: Array, candidates: SparseRows, index: InvertedIndex, label_mask: int
) -> tuple[None, tuple[int, int, int, int]]:
    """Lower each row's key to that of its nearest candidate. A candidate's label is its number among all of them.

    The units are the rows, their entries, their pairs with a candidate, and their matches.
    """
    n_matches = _lower_keys(
        values.indptr,
        values.indices,
        values.data,
        candidates.indptr,
        candidates.indices,
        candidates.data,
        index.starts,
        index.owners,
        index.values,
        index.norms,
        index.longest,
        candidates.first_row,
        label_mask,
        keys,
        np.empty(len(candidates)),
    )
    return None, (len(values), values.n_entries, len(values) * len(candidates), n_matches)


@compiled
def _choose_greedily(
    indptr: ReadInt64s,
    indices: ReadInt32s,
    data: ReadReals,
    starts: Int64s,
    owners: Int32s,
    values: Floats,
    norms: Floats,
    masses: Floats,
    stream: int,
    n_trials: int,
    scratch: FloatTable,
    chosen: Int64s,
) -> int:
    """Fill `chosen` as `greedy` does for dense candidates, and return the matches. `scratch` is (4, n) of infinity."""
    cumulative = scratch[0]
    # Each candidate's squared distance from its nearest centre: so far, with this trial, and with the best trial.
    distances = scratch[1]
    trial_distances = scratch[2]
    best_distances = scratch[3]
    n_matches = 0
    for centre in range(len(chosen)):
        sum_potentials(masses, distances, centre == 0, cumulative)
        best_potential = np.inf
        for trial in range(1 if centre == 0 else n_trials):
            drawn = draw_trial(cumulative, stream, centre * n_trials + trial)
            columns = indices[indptr[drawn] : indptr[drawn + 1]]
            entries = data[indptr[drawn] : indptr[drawn + 1]]
            row_norm, row_matches = _expand_distances(columns, entries, starts, owners, values, norms, trial_distances)
            n_matches += row_matches
            potential = 0.0
            for i in range(len(masses)):
                if not trial_distances[i] > CANCELLATION * row_norm:
                    trial_distances[i] = _distance_from(columns, entries, indptr, indices, data, i)
                trial_distances[i] = min(distances[i], trial_distances[i])
                potential += masses[i] * trial_distances[i]
            if trial == 0 or potential < best_potential:
                best_potential = potential
                chosen[centre] = drawn
                trial_distances, best_distances = best_distances, trial_distances
        distances, best_distances = best_distances, distances
    return n_matches


@kernel("candidates", "pairs", "matches", "cells", workload=WORKLOAD)
def choose_sparse_centres(
    candidates: SparseRows, masses: Array, n_clusters: int, stream: int
) -> tuple[Array, tuple[int, int, int, int]]:
    """Return `n_clusters` of the candidates as dense centres, by greedy k-means++. See `choose_centres`.

    The units are the candidates, their pairs with a trial, the trials' matches, and the centres' features.
    """
    names = row_names(candidates)
    order = np.array(sorted(range(len(candidates)), key=names.__getitem__), np.int64)
    ordered = candidates.take(order)
    index = InvertedIndex.of(ordered)
    n_trials = trials_per_centre(n_clusters)
    chosen = np.empty(n_clusters, np.int64)
    scratch = np.full((4, len(ordered)), np.inf)
    n_matches = _choose_greedily(
        ordered.indptr,
        ordered.indices,
        ordered.data,
        index.starts,
        index.owners,
        index.values,
        index.norms,
        masses[order].astype(np.float64),
        stream,
        n_trials,
        scratch,
        chosen,
    )
    centres = ordered.take(chosen).dense()
    return centres, (len(ordered), n_clusters * n_trials * len(ordered), n_matches, centres.size)


def row_names(rows: SparseRows) -> list[bytes]:
    """Return bytes for each row that sort as dense rows do in `greedy`, by the last column first. No entry may be 0.

    >>> names = row_names(SparseRows.of_dense(np.array([[1.0, 2.0], [0.0, -3.0], [-1.0, 0.0], [0.0, 0.0], [5.0, 0.0]])))
    >>> sorted(range(5), key=names.__getitem__)
    [1, 2, 3, 4, 0]
    """
    values = rows.data[rows.entries].astype(np.float64)
    # Where two rows first differ in their columns, the one with the later column is above 0 there, or below it.
    signed_columns = np.copysign(rows.indices[rows.entries] + 1.0, values)
    pairs = sortable_bytes(np.column_stack([signed_columns, values]))
    end = sortable_bytes(np.zeros(1)).tobytes()
    bounds = (rows.indptr - rows.indptr[0]).tolist()
    return [pairs[bounds[row] : bounds[row + 1]][::-1].tobytes() + end for row in range(len(rows))]
