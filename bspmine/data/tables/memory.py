"""Tables from DataFrames and arrays."""

from dataclasses import replace
from typing import Any

import numpy as np

from bspmine.data.names import numbered_rows
from bspmine.data.tables.source import Plan, Reading, numbered
from bspmine.data.tables.table import Column, Table, Values
from bspmine.errors import InputError
from bspmine.runtime.world import World

_REALS = np.float32, np.float64


def from_numbers(array: Any, names: list[str] | None = None) -> Table:
    """The columns of a 2-D array of floats, as views of it."""
    names, values = names or numbered(array.shape[1]), [Values() for _ in range(array.shape[1])]
    for own, column in zip(values, array.T, strict=True):
        own.add(0, column)
        own.matrix = array if array.flags.c_contiguous and array.flags.aligned and array.dtype in _REALS else None
    return Table([Column(name, i) for i, name in enumerate(names)], values, [0, len(array)], False, names, True)


def from_frame(world: World, data: Any, reading: Reading) -> Table:
    """All of a DataFrame, an Arrow table or a 2-D array, on a World of one rank."""
    import pyarrow as pa

    from bspmine.data.arrow import Piece, from_series
    from bspmine.data.tables.agree import agreed
    from bspmine.data.tables.binary import holds_categories
    from bspmine.data.tables.collector import Collector
    from bspmine.data.tables.convert import collect

    if replace(reading, separator=None, header=None, decimal=None) != reading:
        raise InputError("separator, header and decimal apply to files only; leave them out")
    has_names = hasattr(data, "columns")
    if not has_names:
        if (data := np.asarray(data)).ndim != 2:
            raise InputError(f"cannot read a table from {data.ndim}-dimensional data; give rows and columns")
        data = pa.table([from_series(i + 1, column) for i, column in enumerate(data.T)], numbered(data.shape[1]))
    elif not isinstance(data, pa.Table):
        data = pa.table([from_series(*entry) for entry in data.items()], list(map(str, data.columns)))
    kinds = [pa.null() if kind == pa.string() and not has_names else kind for kind in data.schema.types]
    text = frozenset(i for i, kind in enumerate(kinds) if holds_categories(kind))  # an array of text may hold numbers
    plan = Plan.of("the table", data.column_names, has_names, text, reading)

    def read(text: frozenset[int]) -> Collector:
        collector = Collector(plan, text)
        collect(
            collector,
            Piece(data.select(plan.wanted + plan.kept), numbered_rows("the table", 0)),
            [None] * len(plan.wanted),
        )
        return collector

    return agreed(world, "the table", data.column_names, plan, read)
