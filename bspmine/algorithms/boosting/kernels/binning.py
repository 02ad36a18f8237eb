"""Choose an attribute's bins, and turn values into bins."""

import numpy as np

from bspmine.algorithms.boosting.kernels import WORKLOAD
from bspmine.algorithms.boosting.kernels.histograms import WORD_BINS
from bspmine.algorithms.boosting.kernels.layout import MISSING_BIN, MOST_CELLS, ByteTable
from bspmine.backend.arrays import Bytes, Floats, FloatTable, Int64s, ReadInt32s, ReadInt64s, ReadReals, WordTable
from bspmine.backend.jit import compiled, inlined, unsigned
from bspmine.backend.kernel import kernel
from bspmine.data.tables.sparse_rows import SparseRows

MOST_GROUPS = 32
"""A column of categories has up to so many groups of bins, each of which is an attribute to the kernels."""

_SIDE_BY_SIDE = 256
"""So many values take each step of a binary search in turn, so that none waits for its own last step."""
_TRANSPOSED_ROWS = 128


@inlined
def _run_end(values: Floats, start: int) -> int:
    """Return where the sorted values first differ from the one at `start`."""
    stop = start + 1
    while stop < len(values) and values[stop] == values[start]:
        stop += 1
    return stop


@inlined
def _between(low: float, high: float) -> float:
    """Return a threshold that is above one value and not above a higher one."""
    middle = low / 2 + high / 2
    return middle if low < middle <= high else high


@compiled
def _cut(values: Floats, edges: Floats) -> int:
    """Fill in the thresholds between bins of about equal counts of the sorted values, and return how many they are.

    A *heavy* value fills a bin by itself. The other values share the other bins evenly.
    """
    n_bins = len(edges) + 1
    heavy_count = len(values) / n_bins
    n_distinct = 0
    light_bins = n_bins
    light_count = len(values)
    start = 0
    while start < len(values):
        stop = _run_end(values, start)
        n_distinct += 1
        if stop - start > heavy_count:
            light_bins -= 1
            light_count -= stop - start
        start = stop

    n_edges = 0
    bin_start = 0
    start = 0
    stop = _run_end(values, 0)
    while stop < len(values) and n_edges < len(edges):
        next_stop = _run_end(values, stop)
        n_distinct -= 1
        is_heavy = stop - start > heavy_count
        is_full = (stop - bin_start) * max(1, light_bins) >= light_count
        each_can_have_a_bin = n_distinct <= len(edges) - n_edges
        if is_heavy or is_full or each_can_have_a_bin or next_stop - stop > heavy_count:
            edges[n_edges] = _between(values[start], values[stop])
            n_edges += 1
            if not is_heavy:
                light_bins -= 1
                light_count -= stop - bin_start
            bin_start = stop
        start = stop
        stop = next_stop
    return n_edges


@kernel("sampled", workload=WORKLOAD)
def choose_edges(sample: Floats, n_bins: int) -> tuple[Floats, tuple[int]]:
    """Return the rising thresholds between up to so many bins of numbers. The sample may have NaN, and is sorted."""
    sample.sort()
    known = sample[: sample.searchsorted(np.nan)]
    edges = np.empty(n_bins - 1)
    n_edges = _cut(known, edges) if len(known) else 0
    return edges[:n_edges] + 0.0, (len(sample),)  # Adding zero turns −0 into 0, which sorting does not tell apart.


@kernel("sampled", workload=WORKLOAD)
def choose_categories(sample: Floats, n_bins: int, least_count: float) -> tuple[list[Floats], tuple[int]]:
    """Return the codes of the categories that get bins, in groups of up to `n_bins`. The sample is sorted.

    The first group has the commonest. Further groups take the others that the sample has `least_count` times.
    """
    sample.sort()
    known = sample[: sample.searchsorted(np.nan)]
    starts = np.append(0, 1 + np.flatnonzero(known[1:] != known[:-1]))[: len(known)]
    counts = np.diff(starts, append=len(known))
    n_binned = min(max(n_bins, np.count_nonzero(counts >= least_count)), MOST_GROUPS * n_bins)
    commonest = known[starts[np.argsort(-counts, kind="stable")[:n_binned]]]
    return [np.sort(group) for group in np.split(commonest, range(n_bins, len(commonest), n_bins))], (len(sample),)


@compiled
def _search_bins(values: Floats, padded_edges: Floats, first_step: int, places: Int64s, bins: Bytes) -> None:
    for start in range(0, len(values), len(places)):
        tile = values[start : start + len(places)]
        for row in range(len(tile)):
            places[row] = 0
        step = first_step
        while step:
            for row in range(len(tile)):
                places[row] += step * (padded_edges[unsigned(places[row] + step - 1)] <= tile[row])
            step //= 2
        for row in range(len(tile)):
            bins[unsigned(start + row)] = MISSING_BIN if np.isnan(tile[row]) else places[row] + 1


@kernel("values", "steps", workload=WORKLOAD)
def bin_numbers(values: Floats, edges: Floats, bins: Bytes) -> tuple[None, tuple[int, int]]:
    """Fill in each value's bin, which is 1 more than the edges that it reaches. It counts the steps of the search."""
    padded_edges = np.full(MOST_CELLS, np.nan)
    padded_edges[: len(edges)] = edges
    n_steps = len(edges).bit_length()
    _search_bins(values, padded_edges, 2**n_steps // 2, np.empty(_SIDE_BY_SIDE, np.int64), bins)
    return None, (len(values), len(values) * n_steps)


@compiled
def _look_up_bins(codes: Floats, bin_of_code: Bytes, bins: Bytes) -> None:
    for row in range(len(codes)):
        is_listed = codes[row] < len(bin_of_code)
        bins[row] = bin_of_code[int(codes[row])] if is_listed else MISSING_BIN


@kernel("values", workload=WORKLOAD)
def bin_categories(codes: Floats, binned_codes: Floats, bins: Bytes) -> tuple[None, tuple[int]]:
    """Fill in each category's bin. One that is not among the `binned_codes` shares the bin of missing values."""
    bin_of_code = np.full(int(binned_codes.max(initial=0)) + 1, MISSING_BIN, np.uint8)
    bin_of_code[binned_codes.astype(np.int64)] = np.arange(1, len(binned_codes) + 1)
    _look_up_bins(codes, bin_of_code, bins)
    return None, (len(codes),)


@inlined
def _bin_of(value: float, edges: Floats) -> int:
    low = 0
    high = len(edges)
    while low < high:
        middle = (low + high) // 2
        if edges[middle] <= value:
            low = middle + 1
        else:
            high = middle
    return MISSING_BIN if np.isnan(value) else low + 1


@compiled
def _bin_entries(
    indptr: ReadInt64s, indices: ReadInt32s, data: ReadReals, attribute_of: Int64s, edges: FloatTable, n_edges: Int64s,
    binned: ByteTable,
) -> None:  # fmt: skip
    for attribute in range(len(binned)):
        bin_of_zero = _bin_of(0.0, edges[attribute, : n_edges[attribute]])
        for row in range(binned.shape[1]):
            binned[attribute, row] = bin_of_zero
    for row in range(binned.shape[1]):
        for entry in range(indptr[row], indptr[row + 1]):
            attribute = attribute_of[indices[entry]]
            if attribute >= 0:
                binned[attribute, row] = _bin_of(data[entry], edges[attribute, : n_edges[attribute]])


@kernel("values", "entries", workload=WORKLOAD)
def bin_entries(
    rows: SparseRows, columns: Int64s, edges: FloatTable, n_edges: Int64s
) -> tuple[ByteTable, tuple[int, int]]:
    """Return the bins of some `columns` of sparse rows, with the shape (attributes, rows)."""
    attribute_of = np.full(rows.n_columns, -1)
    attribute_of[columns] = np.arange(len(columns))
    binned = np.empty((len(columns), len(rows)), np.uint8)
    _bin_entries(rows.indptr, rows.indices, rows.data, attribute_of, edges, n_edges, binned)
    return binned, (binned.size, rows.n_entries)


@compiled
def _transpose(columns: ByteTable, rows: ByteTable) -> None:
    for start in range(0, len(rows), _TRANSPOSED_ROWS):
        tile = rows[start : start + _TRANSPOSED_ROWS]
        for attribute in range(len(columns)):
            column = columns[attribute, start:]
            for row in range(len(tile)):
                tile[row, attribute] = column[row]


@kernel("values", workload=WORKLOAD)
def transpose_bins(columns: ByteTable, n_rows: int) -> tuple[WordTable, tuple[int]]:
    """Return so many rows, each with its bins side by side in whole words. There may be no columns."""
    rows = np.zeros((n_rows, -(-len(columns) // WORD_BINS)), np.uint64)
    _transpose(columns, rows.view(np.uint8))
    return rows, (n_rows * len(columns),)
