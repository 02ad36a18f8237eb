"""Find each node's best split in its histogram.

A split's gain is G_l²/(H_l + λ) + G_r²/(H_r + λ) − G²/(H + λ), for the sums G of gradients and H of hessians. Of equal
gains the first wins: the lowest attribute, then the lowest threshold, then missing values on the right.

Categories are split as Fisher showed: in the order of their mean gradient, the best subset is at one end. The guards
against fitting rare categories have LightGBM's default values.
"""

import numpy as np

from bspmine.algorithms.boosting.kernels import WORKLOAD
from bspmine.algorithms.boosting.kernels.elementary import bits_of, float_of
from bspmine.algorithms.boosting.kernels.layout import (
    ATTRIBUTE,
    COUNT,
    GAIN,
    GRADIENT,
    HESSIAN,
    IS_SMOOTHED,
    LARGER,
    LAST_LEFT_BIN,
    LEFT_BINS,
    LEFT_SUMS,
    MISSING_BIN,
    MOST_CELLS,
    N_SUMS,
    NO_NODE,
    SLOT,
    SMALLER,
    SPLIT_WORDS,
    SUMS,
    Histograms,
)
from bspmine.backend.arrays import Floats, Int64s, Int64Table
from bspmine.backend.intrinsics import address
from bspmine.backend.jit import compiled, inlined
from bspmine.backend.kernel import kernel
from bspmine.backend.pointers import int64s_at

NUMBER, FIRST_CELL, N_CELLS, IS_CATEGORICAL = range(4)
"""The columns of the `attributes` that are searched."""

L2, LEAST_ROWS, LEAST_HESSIAN, CATEGORY_L2 = range(4)
"""The entries of the `limits`. All but the rows are in the unit of the whole hessians."""

_FEW_CATEGORIES = 4
"""With so many categories or fewer, each is tried against the rest."""
LEAST_CATEGORY_ROWS = 10
_LEAST_GROUP_ROWS = 100
_MOST_CHOSEN_CATEGORIES = 32
_ROUNDING = 1 + 2.0**-40
"""A split must beat its node by this factor, so that rounding alone splits none."""

Sums = tuple[int, int, int]


@inlined
def _sums_at(words: Int64s, first: int) -> Sums:
    return words[first + GRADIENT], words[first + HESSIAN], words[first + COUNT]


@inlined
def _plus(sums: Sums, cells: Int64Table, cell: int) -> Sums:
    return sums[0] + cells[cell, GRADIENT], sums[1] + cells[cell, HESSIAN], sums[2] + cells[cell, COUNT]


@inlined
def _minus(total: Sums, part: Sums) -> Sums:
    return total[0] - part[0], total[1] - part[1], total[2] - part[2]


@inlined
def _quality(left: Sums, total: Sums, l2: float, least_rows: int, least_hessian: float) -> float:
    """Return the children's two terms of the gain, or 0 if one of the children is too small."""
    right = _minus(total, left)
    left_gradient = np.float64(left[GRADIENT])
    right_gradient = np.float64(right[GRADIENT])
    left_hessian = np.float64(left[HESSIAN])
    right_hessian = np.float64(right[HESSIAN])
    has_rows = (left[COUNT] >= least_rows) & (right[COUNT] >= least_rows)
    has_weight = (left_hessian >= least_hessian) & (right_hessian >= least_hessian)
    left_term = left_gradient * left_gradient * (right_hessian + l2)
    right_term = right_gradient * right_gradient * (left_hessian + l2)
    quality = (left_term + right_term) / ((left_hessian + l2) * (right_hessian + l2))
    return quality if has_rows & has_weight else 0.0


@inlined
def _begin_split(split: Int64s, left: Sums, last_left_bin: int, is_smoothed: bool) -> None:
    """Fill in a split but for its attribute and gain, with no bin on the left yet."""
    split[LAST_LEFT_BIN] = last_left_bin
    split[IS_SMOOTHED] = is_smoothed
    for kind in range(N_SUMS):
        split[LEFT_SUMS + kind] = left[kind]
    for word in range(LEFT_BINS, SPLIT_WORDS):
        split[word] = 0


@inlined
def _send_left(split: Int64s, cell: int) -> None:
    split[LEFT_BINS + cell // 64] |= 1 << (cell % 64)


@compiled
def _search_numbers(
    cells: Int64Table, node: Int64s, limits: Floats, to_beat: float, split: Int64s, work: Int64Table
) -> float:
    """Try each threshold. If one's quality is above `to_beat`, fill `split`. Return the best quality so far."""
    total = _sums_at(node, SUMS)
    l2 = limits[L2]
    least_rows = int(limits[LEAST_ROWS])
    least_hessian = limits[LEAST_HESSIAN]
    n_thresholds = len(cells) - 1
    gradients, hessians, counts, qualities = work[0], work[1], work[2], work[3]
    below = (0, 0, 0)
    for place in range(n_thresholds):
        below = _plus(below, cells, place + 1)
        gradients[place], hessians[place], counts[place] = below

    has_missing = cells[MISSING_BIN, COUNT] > 0
    best_bits = bits_of(to_beat)
    best_place = -1
    best_left = below
    is_missing_left = False
    for side in range(1 + has_missing):
        # The qualities are compared by their bits, which lets this loop be vectorised.
        missing = _sums_at(cells[MISSING_BIN], 0) if side else (0, 0, 0)
        most_bits = 0
        for place in range(n_thresholds):
            left = (gradients[place] + missing[0], hessians[place] + missing[1], counts[place] + missing[2])
            qualities[place] = bits_of(_quality(left, total, l2, least_rows, least_hessian))
            most_bits = max(most_bits, qualities[place])
        if most_bits > best_bits:
            best_bits = most_bits
            best_place = 0
            while qualities[best_place] != most_bits:
                best_place += 1
            best_left = (
                gradients[best_place] + missing[0],
                hessians[best_place] + missing[1],
                counts[best_place] + missing[2],
            )
            is_missing_left = side == 1

    if best_place >= 0:
        _begin_split(split, best_left, best_place + 1, False)
        for cell in range(1, best_place + 2):
            _send_left(split, cell)
        # If the node had no missing value, a later one goes with most of the rows.
        if is_missing_left or (not has_missing and 2 * best_left[COUNT] > total[COUNT]):
            _send_left(split, MISSING_BIN)
    return float_of(best_bits)


@inlined
def _choose_categories(cells: Int64Table, chosen: Int64s, total: Sums, is_smoothed: bool, split: Int64s) -> None:
    """Fill a split that parts the chosen bins from the rest.

    The bin of missing values also has the rare categories, and always goes right. So the model need not list those.
    """
    sums = (0, 0, 0)
    has_missing = False
    for cell in chosen:
        sums = _plus(sums, cells, cell)
        has_missing |= cell == MISSING_BIN
    _begin_split(split, _minus(total, sums) if has_missing else sums, -1, is_smoothed)
    if has_missing:
        for cell in range(len(cells)):
            _send_left(split, cell)
    for cell in chosen:
        split[LEFT_BINS + cell // 64] ^= 1 << (cell % 64)


@compiled
def _search_few_categories(
    cells: Int64Table, node: Int64s, limits: Floats, to_beat: float, split: Int64s, work: Int64Table
) -> float:
    """Try each category against the rest, and do otherwise as `_search_numbers`."""
    total = _sums_at(node, SUMS)
    for cell in range(len(cells)):
        alone = _sums_at(cells[cell], 0)
        quality = _quality(alone, total, limits[L2], int(limits[LEAST_ROWS]), limits[LEAST_HESSIAN])
        if quality > to_beat:
            to_beat = quality
            work[0, 0] = cell
            _choose_categories(cells, work[0, :1], total, False, split)
    return to_beat


@inlined
def _sort_categories(cells: Int64Table, smoothing: float, order: Int64s, keys: Int64s) -> int:
    """List the bins that have enough rows, by their smoothed mean gradient. Return how many they are."""
    n_listed = 0
    for cell in range(len(cells)):
        if cells[cell, COUNT] >= LEAST_CATEGORY_ROWS:
            mean = cells[cell, GRADIENT] / (cells[cell, HESSIAN] + smoothing)
            magnitude = bits_of(abs(mean))
            keys[n_listed] = ((-magnitude if mean < 0 else magnitude) & -MOST_CELLS) + cell
            n_listed += 1
    # A key ends in its bin, so all differ. Counting the lower ones is vectorised, and beats a sort that branches.
    for place in range(n_listed):
        key = keys[place]
        n_lower = 0
        for other in range(n_listed):
            n_lower += keys[other] < key
        order[n_lower] = key & (MOST_CELLS - 1)
    return n_listed


@compiled
def _search_many_categories(
    cells: Int64Table, node: Int64s, limits: Floats, to_beat: float, split: Int64s, work: Int64Table
) -> float:
    """Try the subsets at each end of the sorted categories, and do otherwise as `_search_numbers`."""
    total = _sums_at(node, SUMS)
    l2 = limits[L2] + limits[CATEGORY_L2]
    order = work[0]
    n_listed = _sort_categories(cells, limits[CATEGORY_L2], order, work[1])
    for is_from_top in (False, True):
        chosen = (0, 0, 0)
        rows_when_tried = 0
        for n_chosen in range(1, min(_MOST_CHOSEN_CATEGORIES, (n_listed + 1) // 2) + 1):
            chosen = _plus(chosen, cells, order[n_listed - n_chosen if is_from_top else n_chosen - 1])
            if min(chosen[COUNT] - rows_when_tried, total[COUNT] - chosen[COUNT]) < _LEAST_GROUP_ROWS:
                continue
            rows_when_tried = chosen[COUNT]
            quality = _quality(chosen, total, l2, int(limits[LEAST_ROWS]), limits[LEAST_HESSIAN])
            if quality > to_beat:
                to_beat = quality
                first = n_listed - n_chosen if is_from_top else 0
                _choose_categories(cells, order[first : first + n_chosen], total, True, split)
    return to_beat


@inlined
def _search_attribute(
    cells: Int64Table, attribute: Int64s, node: Int64s, limits: Floats, to_beat: float, split: Int64s, work: Int64Table
) -> float:
    if not attribute[IS_CATEGORICAL]:
        best = _search_numbers(cells, node, limits, to_beat, split, work)
    elif len(cells) <= _FEW_CATEGORIES + 1:
        best = _search_few_categories(cells, node, limits, to_beat, split, work)
    else:
        best = _search_many_categories(cells, node, limits, to_beat, split, work)
    if best > to_beat:
        split[ATTRIBUTE] = attribute[NUMBER]
    return best


@inlined
def _own_quality(node: Int64s, limits: Floats) -> float:
    gradient = np.float64(node[SUMS + GRADIENT])
    return gradient * gradient / (max(1, node[SUMS + HESSIAN]) + limits[L2])


@inlined
def _set_gain(split: Int64s, best: float, own: float) -> None:
    split[GAIN] = bits_of(best - own) if best > own * _ROUNDING else 0


@inlined
def _subtract_and_keep(cells: Int64Table, parent: Int64Table, kept: Int64Table) -> None:
    """Take some cells from their parent's, and copy them. For the root, `parent` and `kept` are the same."""
    words = int64s_at(address(cells))
    parent_words = int64s_at(address(parent))
    kept_words = int64s_at(address(kept))
    for word in range(cells.size):
        parent_words[word] -= words[word]
    for word in range(cells.size):
        kept_words[word] = words[word]


@compiled
def _search_siblings(
    summed: Histograms, pool: Histograms, nodes: Int64Table, siblings: Int64Table, attributes: Int64Table,
    limits: Floats, splits: Int64Table, work: Int64Table,
) -> tuple[int, int]:  # fmt: skip
    n_cells = 0
    n_categories = 0
    for number in range(len(siblings)):
        has_larger = siblings[number, LARGER] != NO_NODE
        smaller = nodes[siblings[number, SMALLER]]
        larger = nodes[siblings[number, LARGER]] if has_larger else smaller
        smaller_split = splits[2 * number + SMALLER]
        larger_split = splits[2 * number + LARGER]
        best_of_smaller = _own_quality(smaller, limits) * _ROUNDING
        best_of_larger = _own_quality(larger, limits) * _ROUNDING
        for attribute in attributes:
            start = attribute[FIRST_CELL]
            stop = start + attribute[N_CELLS]
            cells = summed[number, start:stop]
            kept = pool[smaller[SLOT], start:stop]
            rest = pool[larger[SLOT], start:stop]  # The larger sibling has taken over its parent's histogram.
            _subtract_and_keep(cells, rest, kept)
            best_of_smaller = _search_attribute(cells, attribute, smaller, limits, best_of_smaller, smaller_split, work)
            if has_larger:
                best_of_larger = _search_attribute(rest, attribute, larger, limits, best_of_larger, larger_split, work)
            n_cells += len(cells) * (1 + has_larger)
            n_categories += len(cells) * (1 + has_larger) * attribute[IS_CATEGORICAL]
        _set_gain(smaller_split, best_of_smaller, _own_quality(smaller, limits))
        _set_gain(larger_split, best_of_larger, _own_quality(larger, limits))
    return n_cells, n_categories


@kernel("cells", "categories", workload=WORKLOAD)
def search_histograms(
    summed: Histograms, pool: Histograms, nodes: Int64Table, siblings: Int64Table, attributes: Int64Table,
    limits: Floats, splits: Int64Table,
) -> tuple[None, tuple[int, int]]:  # fmt: skip
    """Fill two rows of `splits` for each pair of siblings, with the best split of each among these attributes.

    `summed` has the smaller siblings' histograms. They enter the `pool`, and are subtracted from their parents' there.
    It counts the cells that it searches, and those of categories among them.
    """
    work = np.empty((4, MOST_CELLS), np.int64)
    return None, _search_siblings(summed, pool, nodes, siblings, attributes, limits, splits, work)
