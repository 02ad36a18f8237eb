"""The assignment step of k-means for sparse rows: find each row's nearest centre, and keep the sums up to date.

As for dense rows, a *key* is an int64 that holds a squared distance with the centre's number in its lowest bits, and
the least key decides. A row's *margin* is a lower bound on how much farther all other centres are than its own. The row
is not searched again until the centres' moves may have used that up.
"""

import numpy as np

from bspmine.algorithms.lloyd.keys import NO_KEY
from bspmine.algorithms.lloyd.nearest import MARGIN_DECAY
from bspmine.algorithms.lloyd.sparse import WORKLOAD
from bspmine.algorithms.lloyd.sparse.centres import GROUP_CENTRES, CentreGroups, TransposedCentres
from bspmine.algorithms.lloyd.sparse.distances import (
    CANCELLATION,
    direct_distance,
    distance_in,
    expanded_distance,
    expansion_error,
    group_products,
    key_of,
)
from bspmine.algorithms.lloyd.sparse.sums import move_sparse_rows
from bspmine.algorithms.lloyd.sums import RunningSums
from bspmine.backend.arrays import (
    Array,
    Floats,
    FloatTable,
    Int32s,
    Int64s,
    Int64Table,
    ReadInt32s,
    ReadInt64s,
    ReadReals,
)
from bspmine.backend.jit import compiled, unsigned
from bspmine.backend.kernel import kernel
from bspmine.data.tables.sparse_rows import SparseRows

_CHUNK_ROWS = 2**17
_FLOAT64_EPSILON = float(np.finfo(np.float64).eps)
_DIRECT_ERROR = 2.0**-28
"""A bound on the absolute error of a direct distance's root, as a fraction of |x|."""
_LEAST_MARGIN = 1e-30
_LARGEST_MARGIN = 1e30
"""Between these, a margin is neither lost to underflow nor infinite in float32."""


@compiled
def _search(
    indptr: ReadInt64s,
    indices: ReadInt32s,
    data: ReadReals,
    due: Int64s,
    groups: CentreGroups,
    norms: FloatTable,
    n_centres: int,
    first_label: int,
    label_mask: int,
    least_keys: Int64Table,
    margins: Floats,
    products: Floats,
) -> None:
    """Set the margin of each due row, and lower `least_keys` to its least key and to a bound on its second least."""
    for group in range(len(groups)):
        first_centre = group * GROUP_CENTRES
        for position in range(len(due)):
            row = due[position]
            columns = indices[indptr[row] : indptr[row + 1]]
            entries = data[indptr[row] : indptr[row + 1]]
            next_row = due[min(position + 1, len(due) - 1)]
            next_columns = indices[indptr[next_row] : indptr[next_row + 1]]
            if not len(next_columns):
                next_columns = columns
            row_norm = group_products(
                groups[group], columns, entries, len(entries), next_columns, len(next_columns), products
            )

            error = expansion_error(len(entries))
            least = least_keys[position, 0]
            second = least_keys[position, 1]
            for centre in range(first_centre, min(n_centres, first_centre + GROUP_CENTRES)):
                label = first_label + centre
                product = products[unsigned(centre - first_centre)]
                squared_distance = expanded_distance(row_norm, product, norms[0, unsigned(centre)])
                if not squared_distance > CANCELLATION * row_norm:
                    # A lower bound serves for a centre that cannot be the nearest.
                    squared_distance -= error * row_norm
                    is_ruled_out = squared_distance > 0 and key_of(squared_distance, label, label_mask) > least
                    if not is_ruled_out:
                        squared_distance = direct_distance(columns, entries, groups, norms, centre)
                key = key_of(squared_distance, label, label_mask)
                second = min(second, max(least, key))
                least = min(least, key)
            least_keys[position, 0] = least
            least_keys[position, 1] = second

            if group == len(groups) - 1:
                relative_error = error / CANCELLATION + 2 * (label_mask + 1) * _FLOAT64_EPSILON
                nearest = np.sqrt(distance_in(least, label_mask)) * (1 + relative_error)
                others = np.sqrt(distance_in(second, label_mask)) * (1 - relative_error)
                lead = _LARGEST_MARGIN if second == NO_KEY else others - nearest - _DIRECT_ERROR * np.sqrt(row_norm)
                margins[position] = min(lead, _LARGEST_MARGIN) - _LEAST_MARGIN if lead > 0 else 0.0


def _search_due(values: SparseRows, due: Array, centres: TransposedCentres) -> tuple[Array, Array]:
    """Return the least key and the margin of each due row."""
    least_keys = np.full((len(due), 2), NO_KEY)
    margins = np.empty(len(due))
    layout = centres.groups, centres.norms, centres.n_centres, centres.first_label, centres.label_mask
    _search(values.indptr, values.indices, values.data, due, *layout, least_keys, margins, np.empty(GROUP_CENTRES))
    return least_keys[:, 0], margins


@kernel("rows", "visits", "products", "moved", "summed", workload=WORKLOAD)
def search_sparse_rows(
    values: SparseRows, labels: Array, margins: Array, centres: TransposedCentres, running: RunningSums | None = None
) -> tuple[tuple[int, int], tuple[int, ...]]:
    """Bring the rows' labels and margins up to date. Return how many rows were searched, and how many moved.

    The units are all rows; the visits of a searched row to a group of centres, and the entries in those visits; and the
    rows that moved between sums, and their entries. The parameters are those of `search_rows`.
    """
    n_searched = 0
    n_searched_entries = 0
    n_moved = 0
    n_summed = 0
    for start in range(0, len(values), _CHUNK_ROWS):
        chunk = slice(start, start + _CHUNK_ROWS)
        margins[chunk] = margins[chunk] * MARGIN_DECAY - centres.margin_losses[labels[chunk] + 1]
        due = start + np.flatnonzero(~(margins[chunk] > 0))
        keys, margins[due] = _search_due(values, due, centres)
        n_searched += len(due)
        n_searched_entries += int((values.indptr[due + 1] - values.indptr[due]).sum())

        new_labels = (keys & centres.label_mask) - centres.first_label
        is_moving = new_labels != labels[due]
        if running:
            n_summed += move_sparse_rows(values, due[is_moving], new_labels[is_moving], labels, running)
        labels[due] = new_labels
        n_moved += int(np.count_nonzero(is_moving))
    n_groups = len(centres.groups)
    searching = len(values), n_searched * n_groups, n_searched_entries * n_groups
    return (n_searched, n_moved), (*searching, n_moved if running else 0, n_summed)


@compiled
def _measure(
    indptr: ReadInt64s,
    indices: ReadInt32s,
    data: ReadReals,
    rows: Int64s,
    labels: Int32s,
    groups: CentreGroups,
    norms: FloatTable,
    first_label: int,
    label_mask: int,
    keys: Int64s,
) -> None:
    for row in rows:
        columns = indices[indptr[row] : indptr[row + 1]]
        entries = data[indptr[row] : indptr[row + 1]]
        centre = labels[row]
        group, member = divmod(centre, GROUP_CENTRES)
        row_norm = 0.0
        product = 0.0
        for entry in range(len(entries)):
            value = np.float64(entries[entry])
            row_norm += value * value
            product += value * groups[unsigned(group), unsigned(columns[entry]), unsigned(member)]
        squared_distance = expanded_distance(row_norm, product, norms[0, centre])
        if not squared_distance > CANCELLATION * row_norm:
            squared_distance = direct_distance(columns, entries, groups, norms, centre)
        keys[row] = min(keys[row], key_of(squared_distance, first_label + centre, label_mask))


@kernel("rows", "entries", workload=WORKLOAD)
def measure_sparse_rows(
    values: SparseRows, labels: Array, keys: Array, centres: TransposedCentres
) -> tuple[None, tuple[int, int]]:
    """Lower each row's key to its key for the centre that it is labelled with. The units are rows and entries."""
    by_group = np.argsort((labels // GROUP_CENTRES).astype(np.uint16), kind="stable")  # One group fits in the cache.
    layout = centres.groups, centres.norms, centres.first_label, centres.label_mask
    _measure(values.indptr, values.indices, values.data, by_group, labels, *layout, keys)
    return None, (len(values), values.n_entries)


def nearest_sparse_keys(values: SparseRows, centres: TransposedCentres) -> Array:
    """Return each row's key for its nearest centre. This work is not traced."""
    return _search_due(values, np.arange(len(values)), centres)[0]


@compiled
def _measure_all(
    indptr: ReadInt64s,
    indices: ReadInt32s,
    data: ReadReals,
    groups: CentreGroups,
    norms: FloatTable,
    squared_distances: FloatTable,
    products: Floats,
) -> None:
    n_rows, n_centres = squared_distances.shape
    for group in range(len(groups)):
        first_centre = group * GROUP_CENTRES
        for row in range(n_rows):
            columns = indices[indptr[row] : indptr[row + 1]]
            entries = data[indptr[row] : indptr[row + 1]]
            row_norm = group_products(groups[group], columns, entries, len(entries), columns, len(columns), products)
            for centre in range(first_centre, min(n_centres, first_centre + GROUP_CENTRES)):
                squared_distance = expanded_distance(row_norm, products[centre - first_centre], norms[0, centre])
                if not squared_distance > CANCELLATION * row_norm:
                    squared_distance = direct_distance(columns, entries, groups, norms, centre)
                squared_distances[row, centre] = squared_distance


def all_squared_distances(values: SparseRows, centres: TransposedCentres) -> Array:
    """Return each row's squared distance from each centre, as float64 with shape (n_rows, n_centres)."""
    squared_distances = np.empty((len(values), centres.n_centres))
    products = np.empty(GROUP_CENTRES)
    _measure_all(values.indptr, values.indices, values.data, centres.groups, centres.norms, squared_distances, products)
    return squared_distances
