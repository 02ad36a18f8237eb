"""Write a sample of data in memory to a file, from which a pilot reads as from any other: Parquet, or LIBSVM."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet

from bspmine.errors import InputError

MOST_ROWS = 1_000_000
MOST_CELLS = 2**23
"""A pilot reads no more than this of a file either."""
MOST_ENTRIES = 2**20
_ROWS_IN_GROUP = 2**13
"""A pilot draws whole row groups, so they are small."""


def write_table_sample(path: Path, data: object, reading: Mapping[str, Any]) -> tuple[dict[str, Any], int]:
    """Write evenly spaced rows of a frame, an array or a `Table`. Return the file's reading options, and all rows."""
    from bspmine.data.tables.libsvm.columns import LABEL
    from bspmine.data.tables.libsvm.writing import write_libsvm
    from bspmine.data.tables.sample import thinned
    from bspmine.data.tables.table import Table
    from bspmine.data.tables.whole import whole_table

    is_as_wanted = isinstance(data, Table) and reading.keys() <= {"is_one_hot"}
    table = data if isinstance(data, Table) and is_as_wanted else whole_table(data, **reading)
    if table.sparse is not None:
        most_rows = min(MOST_ROWS, max(2000, MOST_ENTRIES * table.rows // max(1, table.sparse.n_entries)))
        write_libsvm(path, thinned(table, max(1, table.rows / most_rows)))
        has_classes = table.has_target and table.columns[-1].categories is not None
        options = {"categorical": [LABEL] if has_classes else [], "target": LABEL if table.has_target else None}
        return {**options, "is_stand_in": True}, table.rows

    most_rows = min(MOST_ROWS, max(2000, MOST_CELLS // len(table.columns)))
    sample = thinned(table, max(1, table.rows / most_rows)).to_arrow()

    names = [f"column {number}" for number in range(1, sample.num_columns + 1)]
    pa.parquet.write_table(sample.rename_columns(names), path, row_group_size=_ROWS_IN_GROUP)
    categorical = [name for name, column in zip(names, table.columns, strict=True) if column.categories is not None]
    return {"categorical": categorical, "target": "last" if table.has_target else None, "is_stand_in": True}, table.rows


def write_basket_sample(path: Path, data: object, reading: Mapping[str, Any]) -> tuple[dict[str, Any], int]:
    """Write evenly spaced baskets of any Python data. Return the file's reading options, and all rows."""
    from bspmine.data.baskets.memory import encode
    from bspmine.data.baskets.options import BasketReading

    baskets = encode(data, BasketReading.parse(**reading))
    if not baskets.rows:
        raise InputError("there are no baskets; give at least one")
    step = -(-baskets.rows // MOST_ROWS)
    names = pa.array([str(name) for name in baskets.names], pa.string())
    chunks = []
    for block in baskets.loaded():
        lists = pa.ListArray.from_arrays(block.offsets, block.items)
        kept = lists.take(np.arange(-block.first_row % step, block.rows, step))
        chunks.append(pa.ListArray.from_arrays(kept.offsets, names.take(kept.values)))
    pa.parquet.write_table(pa.table({"items": pa.chunked_array(chunks)}), path, row_group_size=_ROWS_IN_GROUP)
    return {}, baskets.rows
