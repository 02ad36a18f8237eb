"""Form the union of the ranks' names for each column, so that no rank ever holds a copy of every other rank's list.

It takes two exchanges. In the first, each name goes to the rank that *owns* it, which its hash picks, and duplicates
meet there. In the second, every rank gets the names that each rank owns.

A name travels as an *entry*: its column's index, a space, its UTF-8, and a byte that UTF-8 never has. So the entries
from all ranks are split at once, and no step is taken for each rank.
"""

import zlib
from collections import defaultdict
from collections.abc import Iterable, Mapping

import numpy as np

from bspmine.backend.arrays import Bytes
from bspmine.data.tables.categories import KnownCategories
from bspmine.data.tables.collected_column import CollectedColumn
from bspmine.runtime.world import World

NamesByColumn = dict[int, list[str]]
"""Distinct names, by the index of their column."""

_END = b"\xff"


def local_names(column: CollectedColumn) -> list[str]:
    """Return the names in a column that this rank tells the others of. In new data those are the unknown ones."""
    if column.categories is None:
        return []
    if isinstance(column.categories, KnownCategories):
        return column.categories.unknown
    return list(column.categories.codes)


def partition_names(world: World, local: Mapping[int, Iterable[str]], label: str) -> NamesByColumn:
    """Send each of this rank's names to its owner, and return the part of the union that this rank owns."""
    if world.size == 1:
        return {column: list(names) for column, names in local.items()}

    entries = _entries(local)
    owners = np.fromiter(map(zlib.crc32, entries), np.int64, len(entries)) % world.size
    sizes = np.fromiter(map(len, entries), np.int64, len(entries))
    lengths = np.bincount(owners, sizes, world.size).astype(np.int64)
    by_owner = [entries[index] for index in np.argsort(owners).tolist()]
    incoming, _ = world.alltoall(_joined(by_owner), lengths, label=label)
    return _distinct_names(incoming)


def allgather_names(world: World, owned: NamesByColumn, label: str) -> NamesByColumn:
    """Return the whole union on every rank, from the parts that `partition_names` gave. Its order is arbitrary."""
    if world.size == 1:
        return defaultdict(list, owned)
    return _distinct_names(world.allgather(_joined(_entries(owned)), label=label))


def some_of_union(world: World, local: Mapping[int, Iterable[str]], most: int, label: str) -> NamesByColumn:
    """Return the union of the ranks' names, or any `most` of them in a column that has more.

    All ranks give the same columns, and get the same names.
    """
    owned = partition_names(world, local, label)
    counts = np.array([len(owned.get(column, ())) for column in local], np.int64)
    counts_below = world.prefix_sum(counts, label=f"{label} below").tolist()
    kept = {}
    for column, n_below in zip(local, counts_below, strict=True):
        kept[column] = sorted(owned.get(column, ()))[: max(0, most - n_below)]
    return allgather_names(world, kept, f"all {label}")


def _entries(names_by_column: Mapping[int, Iterable[str]]) -> list[bytes]:
    return [f"{column} {name}".encode() + _END for column, names in names_by_column.items() for name in names]


def _joined(entries: list[bytes]) -> Bytes:
    return np.frombuffer(bytearray().join(entries), np.uint8)


def _distinct_names(joined: Bytes) -> NamesByColumn:
    names: NamesByColumn = defaultdict(list)
    for entry in dict.fromkeys(joined.tobytes().split(_END)[:-1]):
        column, _, name = entry.decode().partition(" ")
        names[int(column)].append(name)
    return names
