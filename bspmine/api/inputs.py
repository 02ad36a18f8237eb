"""Data as Python callers give it."""

import os
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from bspmine.data.baskets import memory
from bspmine.data.baskets.blocks import Baskets, join_shares
from bspmine.data.baskets.source import Reading
from bspmine.errors import InputError
from bspmine.lazy import resolve
from bspmine.planning.execution import on_first_rank
from bspmine.runtime import World
from bspmine.runtime.launcher import uses_mpi
from bspmine.runtime.start import start


@dataclass(frozen=True)
class Local:
    rows: Any


def local(rows: Any) -> Local:
    """Mark data as this rank's own share. Under mpirun the data set is all ranks' shares, in rank order."""
    return Local(rows)


def read_baskets(data: Any, **reading: Any) -> Baskets:
    """All baskets of a path, lists, a DataFrame or a sparse matrix, encoded once to be mined many times.

    `reading` takes `format`, `separator`, `header`, `basket_column`, `item_column` and `drop_items`, as the
    command line does. The result has a `len`, iterates as lists, and prints how the data was read.
    """
    return start(baskets_reader(data, reading, n_ranks=1), n_ranks=1)


def baskets_reader(data: Any, reading: dict[str, Any], n_ranks: int | None) -> Callable[[World], Baskets]:
    """A function that gives each rank its share."""
    options = Reading.parse(**reading)
    is_local = isinstance(data, Local)
    rows = data.rows if is_local else data

    def encode() -> Baskets:
        if _is_path(rows):
            return read_baskets(rows, **reading)
        return start(lambda solo: memory.encode(solo, rows, options), n_ranks=1)

    if _is_path(data):
        open_source, read_share = map(
            resolve, ("bspmine.data.baskets.sniff:open_source", "bspmine.data.baskets.read:read_share")
        )
        return lambda world: read_share(world, on_first_rank(world, lambda: open_source(data, **reading), "source"))
    # Processes encode inside the program, where one's error reaches the others. Threads share one encoding.
    shared = None if uses_mpi(n_ranks, "auto") else encode()

    def share(world: World) -> Baskets:
        baskets = encode() if shared is None else shared
        if is_local and shared is None:
            baskets = join_shares(world, baskets.blocks, baskets.names, own=False)
        else:
            baskets = memory.share_of_whole(world, baskets)
        if not baskets.rows:
            raise InputError("there are no baskets; give at least one")
        return baskets

    return share


def _is_path(data: object) -> bool:
    return isinstance(data, str | os.PathLike)
