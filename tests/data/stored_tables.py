"""Read a table's files on some ranks, and compare what comes out."""

from dataclasses import replace

import numpy as np
import pytest

from bspmine.data.tables.read import read_share
from bspmine.data.tables.sniff import open_table
from bspmine.errors import InputError
from bspmine.runtime import run


def cells(path, ranks=1, budget=None, **options):
    """Return each column's cells by its name: numbers, or the names of categories, with None for a missing one."""
    source = open_table(path, **options)

    def program(world):
        if budget:
            world.budget = replace(world.budget, bytes=budget, limit=budget)
        table = read_share(world, source)
        shard = [np.array(values.between(*table.local_range(world.rank))) for values in table.values]
        return table.columns, world.allgather_objects(shard, label="shards")

    columns, shards = run(program, n_ranks=ranks).result
    found = {}
    for column, parts in zip(columns, zip(*shards, strict=True), strict=True):
        numbers = [None if number != number else number for number in np.concatenate(parts).tolist()]
        names = column.categories
        found[column.name] = [names[int(code)] if names and code is not None else code for code in numbers]
    return found


def agreed_cells(path, **options):
    """Return the `cells`, once they have been the same on one rank, on three, and under a budget."""
    alone = cells(path, **options)
    assert list(cells(path, 3, **options).items()) == list(alone.items())
    assert cells(path, 2, budget=2**22, **options) == alone
    return alone


def refused(path, **options):
    """Return the message with which a table is refused, once it has been the same on one rank and on three."""
    messages = set()
    for ranks in 1, 3:
        with pytest.raises(InputError) as caught:
            cells(path, ranks, **options)
        messages.add(str(caught.value))
    (message,) = messages
    assert "\n" not in message
    return message
