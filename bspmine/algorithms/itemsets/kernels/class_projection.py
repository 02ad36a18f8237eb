"""The kernel that fills the bitmaps of the sparse classes one class after another.

A *class* holds the itemsets that begin with the same item, its *head*. It has a bitmap for each of some later items,
its *partners* (see `bitmaps.ClassBitmaps`). `projection.project` fills the same bitmaps through a table of all pairs.
This kernel indexes the rows by head instead. So it serves where there are too many items for such a table, and it
spends nothing on classes that have no bitmaps.
"""

from collections.abc import Sequence

import numpy as np

from bspmine.algorithms.itemsets.kernels import GPU, WORKLOAD
from bspmine.algorithms.itemsets.kernels.bitmaps import ClassBitmaps
from bspmine.algorithms.itemsets.kernels.packed import pack_rows
from bspmine.algorithms.itemsets.kernels.projection import MIN_ROW_ITEMS, NO_PROJECTION_WORK, PROJECTION_UNITS
from bspmine.algorithms.itemsets.kernels.visit_index import VISIT_BYTES, index_rows, measure_visits
from bspmine.algorithms.itemsets.kernels.visits import collect_among
from bspmine.algorithms.itemsets.kernels.words import mask_of, word_of
from bspmine.backend.arrays import Int32s, Int64s, Words
from bspmine.backend.intrinsics import address
from bspmine.backend.jit import compiled, unsigned
from bspmine.backend.kernel import kernel
from bspmine.data.baskets.blocks import BLOCK_ITEMS, BasketBlock, in_parts, size_of

_ENTRIES_PER_SLOT = 8
"""Rows are indexed in chunks that stay in the cache. But each chunk costs a pass over all items and bitmaps, so it has
at least so many entries for each of those."""


@compiled
def _add_rows(
    cells: Int32s,
    list_starts: Int64s,
    visits: Int32s,
    items: Int32s,
    row_of: Int32s,
    bitmap_of: Int32s,
    slot_offsets: Int32s,
    partner: Int32s,
    start: Int64s,
    stride: Int64s,
    n_bits: Int64s,
    words: Words,
) -> int:
    """Append the indexed rows to the bitmaps, and return the bits set. `bitmap_of` is all -1 before and after."""
    n_bits_set = 0
    for head in range(len(n_bits)):
        first_slot = slot_offsets[head]
        end_slot = slot_offsets[head + 1]
        visit_list = address(visits) + VISIT_BYTES * list_starts[head]
        partners = partner[first_slot:end_slot]
        n_cells = collect_among(address(cells), visit_list, address(items), address(row_of), partners)
        if not n_cells:
            continue

        # Most items are no partner, so a pass with no branch drops those first. It turns the others into bitmaps.
        for slot in range(first_slot, end_slot):
            bitmap_of[unsigned(partner[slot])] = slot - first_slot
        n_kept = 0
        for i in range(unsigned(n_cells)):
            bitmap = bitmap_of[unsigned(items[i])]
            items[unsigned(n_kept)] = bitmap
            row_of[unsigned(n_kept)] = row_of[i]
            n_kept += bitmap >= 0

        bit = n_bits[head] - 1
        previous_row = -1
        class_start = start[head]
        class_stride = stride[head]
        for i in range(unsigned(n_kept)):
            bit += row_of[i] != previous_row
            previous_row = row_of[i]
            words[unsigned(class_start + items[i] * class_stride + word_of(bit))] |= mask_of(bit)
        n_bits[head] = bit + 1
        n_bits_set += n_kept

        for slot in range(first_slot, end_slot):
            bitmap_of[unsigned(partner[slot])] = -1
    return n_bits_set


@kernel(*PROJECTION_UNITS, workload=WORKLOAD, gpu=f"{GPU}.rows")
def project_by_class(
    blocks: Sequence[BasketBlock], item_of_code: Int32s, n_items: int, layout: ClassBitmaps, n_words: int
) -> tuple[ClassBitmaps, tuple[float, ...]]:
    """Return the `layout` with its bitmaps filled, in a new uint64 array of `n_words`.

    The units of work are the rows and items scanned, the pairs visited, the bits set, and the words and bitmaps filled.
    """
    bitmaps = layout._replace(words=np.zeros(n_words, np.uint64))
    n_slots = len(layout.partner)
    if not n_slots:
        return bitmaps, NO_PROJECTION_WORK

    n_dense = n_items - len(layout.n_bits)
    has_slots = np.pad(np.diff(layout.slot_offsets) > 0, (0, n_dense))
    item_of_code = layout.live_item_of_code(item_of_code, n_items)
    bitmap_of = np.full(n_items, -1, np.int32)
    n_rows, n_entries = size_of(blocks)
    chunk_entries = max(BLOCK_ITEMS, _ENTRIES_PER_SLOT * (n_items + n_slots))

    n_visited = 0
    n_bits_set = 0
    for chunk in in_parts(blocks, 1 + n_entries // chunk_entries):
        # These are the plain functions, since their work is counted in this kernel's own units.
        cells, _ = pack_rows.cpu(chunk, item_of_code, has_slots, MIN_ROW_ITEMS)
        sizes, _ = measure_visits.cpu(cells, n_items)
        index, _ = index_rows.cpu(cells, sizes, has_slots)
        arguments = *index, *index.collect_buffers(), bitmap_of, *bitmaps
        n_bits_set += _add_rows(*arguments)
        n_visited += int(sizes.n_cells @ has_slots)
    return bitmaps, (n_rows, n_entries, n_visited, n_bits_set, bitmaps.filled_words(), n_slots)
