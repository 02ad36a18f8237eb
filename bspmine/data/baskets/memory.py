"""Encode baskets that a Python caller holds in memory: lists, a matrix of 0 and 1, or a frame of any library."""

import sys
from collections.abc import Hashable, Iterable, Mapping
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np

from bspmine.data.baskets.blocks import Baskets, cut_into_blocks, whole
from bspmine.data.baskets.lists import encode_lists
from bspmine.data.baskets.missing import names_that_are_marks
from bspmine.data.baskets.options import BasketReading
from bspmine.data.baskets.shards import join_shards
from bspmine.data.baskets.spill import BlockStore
from bspmine.data.fingerprints import local_baskets_digest
from bspmine.data.frames import arrow_table, is_arrow, is_frame, is_pandas
from bspmine.data.layout import Layout
from bspmine.data.names import numbered_rows
from bspmine.errors import InputError
from bspmine.runtime.start import start
from bspmine.runtime.world import World

if TYPE_CHECKING:
    import pandas as pd
    import pyarrow as pa


def encode(data: Any, reading: BasketReading) -> Baskets:
    """Encode all of `data` on this rank alone."""
    if is_frame(data) or _is_arrow_column(data):
        baskets = start(lambda solo: _from_frame(solo, data, reading), n_ranks=1)
    elif replace(reading, drop_items=(), missing=None) not in (BasketReading(), BasketReading(format="lines")):
        raise InputError(
            "of the reading options, only drop_items, missing and format='lines' apply to data that is no file or "
            "DataFrame"
        )
    elif isinstance(data, Baskets):
        baskets = _without_marks(data, reading)
    elif _is_matrix(data) and reading.format is None:
        baskets = _from_matrix(data, list(range(data.shape[1])))
    elif _is_matrix(data):
        baskets = _without_marks(_from_padded_matrix(data), reading)
    elif isinstance(data, Iterable) and not isinstance(data, Mapping | bytes):
        baskets = _without_marks(encode_lists(data), reading)
    else:
        raise InputError(f"cannot read baskets from a {type(data).__name__}; give lists, a DataFrame or a path")
    return baskets.without(reading.drop_items)


def _without_marks(baskets: Baskets, reading: BasketReading) -> Baskets:
    """Leave out the items that the user has named as missing."""
    return baskets.without(names_that_are_marks(baskets.names, reading.marks(is_text=False)))


def _from_padded_matrix(matrix: Any) -> Baskets:
    """Encode a dense matrix whose rows are numbered items, and then NaN."""
    if not isinstance(matrix, np.ndarray):
        raise InputError("a sparse matrix has a column for each item; leave out format='lines'")
    baskets = encode_lists(matrix)
    names = [int(name) if isinstance(name, float) and name.is_integer() else name for name in baskets.names]
    return replace(baskets, names=names)


def share_of_whole(world: World, baskets: Baskets, layout: Layout | None = None) -> Baskets:
    """Return this rank's shard of baskets that every rank holds whole. All ranks call this.

    Ranks that are processes have each encoded their own copy, so they check that the copies are the same.
    """
    if world.size == 1:
        return baskets
    layout = layout or Layout.even(world.size)
    shard = baskets.stretch(*layout.local_range(baskets.rows, world.rank))
    if world.transport == "threads":
        return shard
    digests = world.allgather(local_baskets_digest(baskets), label="same data").tolist()
    if len(set(digests)) > 1:
        raise InputError("the ranks were given different data; wrap each rank's own share in bspmine.local()")
    # Each process iterates over a set in its own order, so equal copies may still have different codes.
    return join_shards(world, shard.blocks, shard.names)


def _is_instance(data: object, module: str, class_name: str) -> bool:
    """Check a type without importing its module. If the user has not imported it, the data cannot be of that type."""
    return module in sys.modules and isinstance(data, getattr(sys.modules[module], class_name))


def _is_matrix(data: object) -> bool:
    """Return whether the data is a dense matrix of booleans or numbers, or a sparse one."""
    if isinstance(data, np.ndarray):
        return data.ndim == 2 and data.dtype.kind in "biuf"
    return _is_instance(data, "scipy.sparse", "sparray") or _is_instance(data, "scipy.sparse", "spmatrix")


def _is_arrow_column(data: object) -> bool:
    """Return whether the data is one Arrow column, such as a polars Series.

    A pandas Series does not count, since its Python objects may be any items, and are encoded as lists are.
    """
    return is_arrow(data) and not _is_instance(data, "pandas", "Series")


def _from_matrix(matrix: Any, names: list[Hashable]) -> Baskets:
    """Encode a dense or sparse matrix of 0 and 1, whose columns are the items of these names."""
    from scipy.sparse import csr_array

    csr = csr_array(matrix, copy=True)
    csr.sum_duplicates()
    csr.eliminate_zeros()
    wrong_entries = np.flatnonzero(csr.data != 1)
    if wrong_entries.size:
        entry = wrong_entries[0]
        row = np.searchsorted(csr.indptr, entry, side="right") - 1
        raise InputError(
            f"row {row}, column {names[csr.indices[entry]]!r} of the matrix is {csr.data[entry]}, not 0 "
            "or 1; pass `matrix > 0` for quantities, or `matrix.tolist()` for rows of items"
        )
    return whole(cut_into_blocks(csr.indptr.astype(np.int64), csr.indices), names)


def _from_frame(world: World, frame: Any, reading: BasketReading) -> Baskets:
    """Encode a frame or an Arrow column, on a World of one rank."""
    if not is_pandas(frame):
        table = arrow_table(frame) if is_frame(frame) else _column_as_table(frame)
        return _from_table(world, table, reading, {})
    if _is_sparse_onehot(frame, reading):
        return _from_matrix(frame.sparse.to_coo(), list(frame.columns))
    # pandas' labels may be numbers. A number that the user gives then means a label before it means a position.
    item_column = None if reading.item_column is None else str(reading.item_column)
    reading = replace(reading, basket_column=tuple(map(str, reading.basket_column)), item_column=item_column)
    return _from_table(world, arrow_table(frame), reading, {str(label): label for label in frame.columns})


def _is_sparse_onehot(frame: "pd.DataFrame", reading: BasketReading) -> bool:
    """Return whether a frame has only sparse columns whose gaps are 0, and no option says that it is not one-hot."""
    may_be_onehot = replace(reading, drop_items=()) in (BasketReading(), BasketReading(format="onehot"))
    is_sparse = all(getattr(dtype, "fill_value", 1) == 0 for dtype in frame.dtypes)
    return may_be_onehot and len(frame.columns) > 0 and is_sparse


def _column_as_table(column: Any) -> "pa.Table":
    """Convert an Arrow column of lists to a table of that one column."""
    import pyarrow as pa

    from bspmine.data.baskets.guess_typed import is_list_type

    if _is_instance(column, "polars", "Series"):
        table = arrow_table(column.to_frame("items"))
    else:
        # Arrow's interchange protocol offers either a stream of arrays or one array.
        is_stream = hasattr(type(column), "__arrow_c_stream__")
        table = arrow_table(pa.table({"items": pa.chunked_array(column) if is_stream else pa.array(column)}))
    (dtype,) = table.schema.types
    if not is_list_type(dtype):
        raise InputError(f"this {type(column).__name__} holds {dtype}, not lists of items; give a list for each basket")
    return table


def _from_table(world: World, table: "pa.Table", reading: BasketReading, labels: dict[Hashable, Hashable]) -> Baskets:
    """Encode an Arrow table. A one-hot column whose name is in `labels` stands for the item that is given there."""
    from bspmine.data.arrow import Piece
    from bspmine.data.baskets.guess_typed import typed_schema
    from bspmine.data.baskets.tables import BasketTableReader

    if not table.num_rows or not table.num_columns:
        return whole([], [])
    schema = typed_schema("the table", table.schema, lambda columns, n_rows: table.select(columns)[:n_rows], reading)
    reader = BasketTableReader(BlockStore(), names_are_text=False, has_given_marks=reading.missing is not None)
    reader.add(Piece(table.select(schema.stored_columns), numbered_rows("the table", 0)), schema)
    baskets = reader.baskets(world, schema.format, Layout.even(1))
    if schema.format == "onehot":
        baskets = replace(baskets, names=[labels.get(name, name) for name in baskets.names])
    if schema.has_items_in_cells:
        baskets = _without_marks(baskets, reading)
    return replace(baskets, description=str(schema))
