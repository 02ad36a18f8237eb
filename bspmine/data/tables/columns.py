"""From each rank's rows of all columns to all rows of some."""

from collections.abc import Sequence
from itertools import pairwise

import numpy as np

from bspmine.data.tables.table import Keeper, Table, Values
from bspmine.runtime.world import World


def rounds_for(rows: int, columns: int, ranks: int, room: int | None) -> int:
    """A round's values are held thrice: as cut out, as joined and as they arrive."""
    return max(1, -(-3 * 8 * rows * max(columns // ranks + 1, 1) * 4 // room)) if room else 1


def whole_columns(world: World, table: Table, wanted: Sequence[Sequence[int]], label: str) -> dict[int, Values]:
    """All rows of the columns that `wanted` lists for this rank. It has a list for every rank."""
    mine = wanted[world.rank]
    if table.is_whole:
        return {column: table.values[column] for column in mine}
    room = world.room.bytes if world.room.budget else None
    rounds = rounds_for(table.rows, sum(map(len, wanted)), world.size, room)
    columns, keeper = {column: Values() for column in mine}, Keeper(world.room)
    for number in range(rounds):
        cuts = [
            [first + (last - first) * i // rounds for i in (number, number + 1)]
            for first, last in pairwise(table.bounds)
        ]
        start, stop = cuts[world.rank]
        leaving = [[] if rank == world.rank else theirs for rank, theirs in enumerate(wanted)]
        parts = [table.values[column].between(start, stop) for theirs in leaving for column in theirs]
        lengths = [len(theirs) * (stop - start) for theirs in leaving]
        arrived, sizes = world.alltoall(np.concatenate([np.empty(0), *parts]), lengths, label=label)
        world.note(label, max(sum(lengths), len(arrived)))
        for rank, ((first, last), block) in enumerate(zip(cuts, np.split(arrived, np.cumsum(sizes)[:-1]), strict=True)):
            for index, column in enumerate(mine if last > first else ()):
                own = table.values[column].between(first, last) if rank == world.rank else None
                columns[column].add(first, keeper.keep(block.reshape(len(mine), -1)[index] if own is None else own))
    return columns
