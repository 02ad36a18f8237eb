"""Find the items in the rows of a one-hot ARFF file. A sparse row is never expanded to all its attributes."""

from collections.abc import Hashable

import numpy as np
import pyarrow as pa

from bspmine.backend.arrays import Array
from bspmine.backend.kernel import kernel
from bspmine.data.arff_rows import ArffRows
from bspmine.data.baskets.flags import is_missing, parse_flag
from bspmine.data.baskets.item_encoder import ItemEncoder
from bspmine.data.baskets.source import BasketPart
from bspmine.data.chunks import WORKLOAD
from bspmine.errors import InputError

_NO_ITEM, _FLAG, _CATEGORY = range(3)
"""The roles of attributes."""


class ArffItems:
    """Knows what each attribute of a `part` gives."""

    def __init__(self, part: BasketPart) -> None:
        self.part = part
        self.roles = np.full(len(part.schema.columns), _NO_ITEM, np.int8)
        self.roles[part.schema.item_columns] = _FLAG
        self.roles[list(part.schema.category_columns)] = _CATEGORY

    def item(self, attribute: int, value: Hashable) -> str | None:
        """Return the item that a category's value gives, or that of a flag that is set."""
        name = self.part.schema.columns[attribute]
        if self.roles[attribute] == _FLAG:
            return name
        return None if is_missing(value, self.part.schema.marks) else f"{name}={value}"

    def slices(self, rows: ArffRows, most_entries: int) -> list[range]:
        """Cut rows into ranges that give about so many entries at most."""
        n_added = len(self.part.implied_columns) * bool(rows.is_sparse.any()) + len(self.part.key_items)
        entries_before = rows.offsets[:-1] + n_added * np.arange(rows.n_rows)
        starts = np.flatnonzero(np.diff(entries_before // most_entries, prepend=-1)).tolist()
        return list(map(range, starts, [*starts[1:], rows.n_rows]))


@kernel("cells", "entries", workload=WORKLOAD)
def encode_arff(
    encoder: ItemEncoder, items: ArffItems, rows: ArffRows, chosen: range
) -> tuple[tuple[Array, Array, int], tuple[int, int]]:
    """Return the row and the code of each item in the `chosen` rows, and their number.

    The units are the cells that those rows list, and the items that they give.
    """
    offsets = rows.offsets[chosen.start : chosen.stop + 1]
    attributes = rows.attributes[offsets[0] : offsets[-1]].astype(np.int64)
    row_of_cell = np.repeat(np.arange(len(chosen)), np.diff(offsets))
    values, value_indices = encoder.distinct(pa.chunked_array([rows.cells[offsets[0] : offsets[-1]]]))

    flags = [parse_flag(value, items.part.schema.marks) for value in values]
    is_flag_cell = items.roles[attributes] == _FLAG
    wrong_cells = np.flatnonzero(is_flag_cell & np.array([flag is None for flag in flags], bool)[value_indices])
    if wrong_cells.size:
        cell = wrong_cells[0]
        raise InputError(
            f"{rows.place(chosen.start + row_of_cell[cell])}: attribute {rows.header.names[attributes[cell]]!r} has "
            f"{values[value_indices[cell]]!r}, which is neither 0 nor 1; mend it, name it with --missing or its "
            "attribute with --basket-column, or give --format"
        )
    is_set = is_flag_cell & np.array(flags, bool)[value_indices]
    cells = np.flatnonzero(is_set | (items.roles[attributes] == _CATEGORY))

    # Each pair of an attribute and a value is one item.
    pairs, pair_indices = np.unique(attributes[cells] * len(values) + value_indices[cells], return_inverse=True)
    names: list[Hashable] = [items.item(pair // len(values), values[pair % len(values)]) for pair in pairs.tolist()]
    entry_rows = [row_of_cell[cells]]
    codes = [encoder.codes(names)[pair_indices]]

    is_sparse = rows.is_sparse[chosen.start : chosen.stop]
    if items.part.implied_columns and is_sparse.any():
        implied_rows, implied_codes = _implied_entries(encoder, items, rows, is_sparse, row_of_cell, attributes)
        entry_rows.append(implied_rows)
        codes.append(implied_codes)
    for code in encoder.codes(list(items.part.key_items)):
        entry_rows.append(np.arange(len(chosen)))
        codes.append(np.full(len(chosen), code))
    all_rows = np.concatenate(entry_rows)
    return (all_rows, np.concatenate(codes), len(chosen)), (len(attributes), len(all_rows))


def _implied_entries(
    encoder: ItemEncoder, items: ArffItems, rows: ArffRows, is_sparse: Array, row_of_cell: Array, attributes: Array
) -> tuple[Array, Array]:
    """Return the row and the code of each item that a sparse row has by leaving its attribute out."""
    implied = np.array(items.part.implied_columns)
    is_left_out = np.repeat(is_sparse[:, None], len(implied), axis=1)
    listed = np.flatnonzero(np.isin(attributes, implied))
    is_left_out[row_of_cell[listed], np.searchsorted(implied, attributes[listed])] = False
    entry_rows, positions = np.nonzero(is_left_out)
    used, name_indices = np.unique(implied[positions], return_inverse=True)
    names: list[Hashable] = [items.item(index, rows.header.attributes[index].absent) for index in used.tolist()]
    return entry_rows, encoder.codes(names)[name_indices]
