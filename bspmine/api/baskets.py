"""Baskets as Python callers give them."""

import os
from functools import partial
from typing import Any

from bspmine.algorithms.data_kinds import Reader
from bspmine.algorithms.data_kinds.baskets import BASKETS
from bspmine.api.local_data import Local, unmarked
from bspmine.data.baskets import memory
from bspmine.data.baskets.blocks import Baskets
from bspmine.data.baskets.options import BasketReading
from bspmine.data.baskets.rebalance import rebalance
from bspmine.data.baskets.shards import join_shards
from bspmine.data.layout import Layout
from bspmine.errors import InputError
from bspmine.execution.pipeline import on_first_rank
from bspmine.options.wording import naming_keywords
from bspmine.runtime import World
from bspmine.runtime.launcher import uses_mpi
from bspmine.runtime.start import start


def read_baskets(data: Any, **reading: Any) -> Baskets:
    """Read and encode all baskets once, so that they can be mined many times.

    Parameters
    ----------
    data
        A path, a list of lists, a DataFrame or a matrix of 0 and 1.
    **reading
        `format`, `separator`, `header`, `basket_column`, `item_column`, `drop_items`, `encoding`, `missing` and
        `cache`, as for the command. An id of several columns is a list of them.

    Returns
    -------
    Baskets
        It has a `len`, iterates as lists, and prints how the data was read.

    Examples
    --------
    >>> read_baskets([["milk", "bread"], ["milk"]])
    2 baskets of 2 items
    """
    with naming_keywords({declared.name: declared.name for declared in BASKETS.options}):
        read = baskets_reader(data, reading, n_ranks=1)
        return start(lambda solo: read(solo, None), n_ranks=1)


def baskets_reader(data: Any, reading: dict[str, Any], n_ranks: int | None) -> Reader[Baskets]:
    """Return the function that gives each rank its shard of the baskets."""
    options = BasketReading.parse(**reading)
    if _is_path(data):
        return partial(_from_files, data, reading)

    rows = unmarked(data)
    if options.cache is not None and not _is_path(rows):
        raise InputError("a cache is for files; to encode other data once, keep what read_baskets returns")

    def encode() -> Baskets:
        if _is_path(rows):
            return read_baskets(rows, **reading)
        return memory.encode(rows, options)

    # Ranks that are threads share one encoding. Processes encode inside the job, where one's error reaches the others.
    if not uses_mpi(n_ranks, "auto"):
        return partial(_shard_of_whole, encode())
    shard = _joined_shard if isinstance(data, Local) else _shard_of_whole
    return lambda world, layout: shard(encode(), world, layout)


def _from_files(path: str, reading: dict[str, Any], world: World, layout: Layout | None) -> Baskets:
    source = on_first_rank(world, lambda: BASKETS.open(path, reading), "source")
    return BASKETS.read(world, source, layout)


def _shard_of_whole(baskets: Baskets, world: World, layout: Layout | None) -> Baskets:
    """Return this rank's shard of baskets that every rank holds."""
    return _not_empty(memory.share_of_whole(world, baskets, layout))


def _joined_shard(local_baskets: Baskets, world: World, layout: Layout | None) -> Baskets:
    """Return this rank's shard of the data set that all ranks' own baskets make together."""
    baskets = _not_empty(join_shards(world, local_baskets.blocks, local_baskets.names))
    return rebalance(world, baskets, layout) if layout else baskets


def _not_empty(baskets: Baskets) -> Baskets:
    if not baskets.rows:
        raise InputError("there are no baskets; give at least one")
    return baskets


def _is_path(data: object) -> bool:
    return isinstance(data, str | os.PathLike)
