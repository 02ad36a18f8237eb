"""The steps of projecting rows onto one item, as flat loops with no branch on the data.

Arguments that are not arrays are addresses and counts. See `packed.Index` for a list of visits.
"""

from typing import Any

import numpy as np
from numba import uint64

from bspmine.device.jit import at, inlined
from bspmine.device.pointers import copy_tagged, int32s_at, prefetch, words_at
from bspmine.device.sorting import shell_sort

_AHEAD = 12


@inlined
def collect(cells: Any, listed: Any, flat: Any, tags: Any) -> Any:
    """Copy the visited cells end to end into `flat`, each with the number of its row in `tags`."""
    visits, filled = int32s_at(listed), np.int64(0)
    for row in range(visits[0]):
        prefetch(cells + 4 * np.int64(visits[2 * (row + _AHEAD)]))
        begin, length = np.int64(visits[2 * row + 2]), np.int64(visits[2 * row + 3] - visits[2 * row + 2])
        copy_tagged(flat + 4 * filled, tags + 4 * filled, cells + 4 * begin, np.int64(row), length)
        filled += length
    return filled


@inlined
def tally(flat: Any, filled: Any, low: Any, high: Any, least: Any, counters: Any, hits: Any) -> Any:
    """List in `hits`, as item << 32 | count in rising order, the items that `flat` has `least` times or more.

    They lie from `low` up to `high`. `counters` is zero before and after. Returns how many there are.
    """
    items, found = int32s_at(flat), 0
    for i in range(filled):
        counters[at(items[i])] += 1
    if high - low <= 4 * filled:
        for item in range(low, high):
            hits[at(found)] = item << 32 | counters[at(item)]
            found += counters[at(item)] >= least
            counters[at(item)] = 0
    else:
        for i in range(filled):
            hits[at(found)] = np.int64(items[i]) << 32 | counters[at(items[i])]
            found += counters[at(items[i])] >= least
            counters[at(items[i])] = 0
        shell_sort(hits, found)
    return found


@inlined
def keep_live(flat: Any, tags: Any, filled: Any, slot_of: Any) -> Any:
    """In place, turn items into slots, drop those whose slot is -1, and then the rows that have only one left.

    Returns the cells and the rows that remain, which are numbered anew.
    """
    items, row_of, live = int32s_at(flat), int32s_at(tags), 0
    for i in range(filled):
        slot = slot_of[at(items[i])]
        items[live], row_of[live] = slot, row_of[i]
        live += slot >= 0
    row_of[live] = previous = -1
    kept = rows = 0
    for i in range(live):
        row = row_of[i]
        goes_on, has_more = row == previous, row_of[i + 1] == row
        rows += has_more > goes_on
        items[kept], row_of[kept] = items[i], rows - 1
        kept += goes_on | has_more
        previous = row
    return kept, rows


@inlined
def set_bits(flat: Any, tags: Any, kept: Any, bitmaps: Any, stride: Any) -> Any:
    """Each slot's bitmap, `stride` words from the one before, comes in zeroed."""
    slots, row_of, words = int32s_at(flat), int32s_at(tags), words_at(bitmaps)
    for i in range(kept):
        words[slots[i] * stride + (row_of[i] >> 6)] |= uint64(1) << uint64(row_of[i] & 63)
