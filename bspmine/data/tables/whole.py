"""Read all of a table in this process, for a caller in Python, whether it is in files or in memory."""

import os
from typing import Any

from bspmine.data.tables.memory import from_frame
from bspmine.data.tables.reading import TableReading
from bspmine.data.tables.table import Table
from bspmine.options.wording import naming_keywords
from bspmine.runtime.start import start
from bspmine.runtime.world import World


def whole_table(data: Any, **reading: Any) -> Table:
    """Return a path, a frame, a matrix or a `Table` as a table. `reading` are the fields of `TableReading`."""
    reading = {"caller": "function", **reading}
    if reading["caller"] != "function":
        return _read(data, reading)
    with naming_keywords({option.name: option.name for option in TableReading.options()}):
        return _read(data, reading)


def _read(data: Any, reading: dict[str, Any]) -> Table:
    if not isinstance(data, str | os.PathLike):
        return start(lambda world: from_memory(world, data, TableReading.parse(**reading)), n_ranks=1)

    # These load compiled code, which data in memory does not need.
    from bspmine.data.tables.read import read_share
    from bspmine.data.tables.sniff import open_table

    source = open_table(data, **reading)
    return start(lambda world: read_share(world, source), n_ranks=1)


def from_memory(world: World, data: Any, reading: TableReading) -> Table:
    """Return the table of all ranks' data in memory, which stays as sparse as it is. All ranks call this together."""
    from bspmine.data.tables.sparse_input import as_sparse_input, from_sparse_input  # This loads Arrow.

    sparse_input = as_sparse_input(data)
    if sparse_input:
        return from_sparse_input(world, sparse_input, reading)
    return from_frame(world, data.to_arrow() if isinstance(data, Table) else data, reading)
