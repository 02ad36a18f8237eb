"""Give some rows of a file the cells of its folders' keys, which are the same in every row.

A column's *position* is its place in the source. The keys come after the file's own columns, of which it has `width`.
"""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa

from bspmine.backend.arrays import Array
from bspmine.data.arrow_buffers import ArrowColumn
from bspmine.data.tables.collector import Collector
from bspmine.data.tables.number_columns import numbers_of, padding_of

KeyValues = Sequence[str | None]


def key_columns(values: KeyValues, width: int, n_rows: int, missing: str | None) -> dict[int, ArrowColumn]:
    """Return a column of strings for each key, by its position. Text has "" for a `missing` value, and no null."""
    cells = [pa.scalar(missing if value is None else value, pa.string()) for value in values]
    return {position: pa.chunked_array([pa.repeat(cell, n_rows)]) for position, cell in enumerate(cells, width)}


def with_key_numbers(collector: Collector, batches: list[Array], values: KeyValues, width: int) -> list[Array] | None:
    """Add the keys that count as numbers to `batches` of the file's own, of shape (columns, rows).

    Return None if such a key is a word here. Its column must then be looked at cell by cell.
    """
    plan = collector.plan
    cells = key_columns(values, width, 1, missing="")
    keys = {index: cells[plan.wanted[index]] for index in collector.layout.numbers if plan.wanted[index] >= width}
    numbers = [numbers_of(cell, None, plan.marks.words) for cell in keys.values()]
    if any(number is None for number in numbers):
        return None
    if not keys:
        return batches

    n_rows = sum(batch.shape[1] for batch in batches)
    for index, cell in keys.items():
        padding = padding_of(cell) if n_rows and plan.may_be_codes(index) else None
        if padding:
            collector.columns[index].note_padding(padding._replace(n_padded=n_rows))
    # np.insert counts places among the file's own columns.
    places = [collector.layout.numbers[index] - n_before for n_before, index in enumerate(keys)]
    return [np.insert(batch, places, np.array(numbers), axis=0) for batch in batches]
