"""The union of the ranks' names for each column. No rank ever holds a copy of every other rank's list."""

import pickle
import zlib
from collections import defaultdict
from collections.abc import Iterable, Mapping

import numpy as np

from bspmine.runtime.world import World

Names = dict[int, list[str]]
"""Distinct names, by column."""


def owned_names(world: World, own: Mapping[int, Iterable[str]], label: str) -> Names:
    """Send each name to the rank that its hash picks. Returns this rank's part of the union."""
    if world.size == 1:
        return {column: list(names) for column, names in own.items()}
    leaving: list[Names] = [defaultdict(list) for _ in range(world.size)]
    for column, names in own.items():
        for name in names:
            leaving[zlib.crc32(name.encode()) % world.size][column].append(name)
    packed = [pickle.dumps(names) if names else b"" for names in leaving]
    lengths = list(map(len, packed))
    joined = np.frombuffer(bytearray().join(packed), np.uint8)
    del leaving, packed
    arrived, lengths = world.alltoall(joined, lengths, label=label)
    owned: dict[int, set[str]] = defaultdict(set)
    for part in np.split(arrived, np.cumsum(lengths)[:-1]):
        for column, names in pickle.loads(part.data).items() if len(part) else ():
            owned[column].update(names)
    return {column: list(names) for column, names in owned.items()}


def all_names(world: World, owned: Names, label: str) -> Names:
    """The whole union on every rank, from the parts that `owned_names` gave. Its order is arbitrary."""
    union: Names = defaultdict(list)
    for part in world.allgather_objects(owned, label=label) if world.size > 1 else [owned]:
        for column, names in part.items():
            union[column] += names
    return union
