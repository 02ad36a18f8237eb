"""Draw a sample of the rows that a model was scored on. It depends on the seed and the table, but not on the ranks."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from bspmine.algorithms.tabular.row_samples import LABEL, Rows, copied_from, gathered, on_first_rank
from bspmine.backend.arrays import Array
from bspmine.data.tables.table import CHUNK_ROWS, Table
from bspmine.runtime import World
from bspmine.runtime.randomness import random_stream

Targets = Callable[[int, int], Array]
"""A function that returns the target of each row of a range as float64, with NaN for a row that is not scored."""

MOST_VALUES = 2**19
"""A sample has about so many values at most, whatever rows are asked for. Of sparse rows, only the entries count."""


class ScoredSample(NamedTuple):
    """Some `rows` of a table, and their `targets`. Only the first rank has them, and on the others both are empty."""

    rows: Rows
    targets: Array


def draw_sample(world: World, table: Table, targets_of: Targets, most_rows: int, seed: int) -> ScoredSample:
    """Return up to so many of the rows that have a target, drawn evenly. All ranks call this together."""
    start, stop = table.local_range(world.rank)
    ranges = [(first, min(first + CHUNK_ROWS, stop)) for first in range(start, stop, CHUNK_ROWS)]
    counts = [int(np.count_nonzero(~np.isnan(targets_of(*rows)))) for rows in ranges]
    local_values = (stop - start) * len(table.attributes)
    if table.sparse is not None:
        local_values = table.sparse.between(start, stop).n_entries
    n_scored, n_values = world.allreduce([sum(counts), local_values], label=LABEL).tolist()
    n_before = world.prefix_sum(sum(counts), label=LABEL).item()

    # A scored row's *place* is the number of scored rows before it in the whole table.
    n_rows = min(n_scored, most_rows, max(2, MOST_VALUES * table.rows // max(1, n_values)))
    places = np.sort(random_stream(seed, "importance rows").choice(n_scored, n_rows, replace=False, shuffle=False))
    numbers_by_range = []
    targets = [np.empty(0)]
    for (first, end), count in zip(ranges, counts, strict=True):
        low, high = places.searchsorted([n_before, n_before + count])
        if low < high:
            of_range = targets_of(first, end)
            drawn = np.flatnonzero(~np.isnan(of_range))[places[low:high] - n_before]
            numbers_by_range.append(first + drawn)
            targets.append(of_range[drawn])
        n_before += count

    rows = gathered(world, copied_from(table, numbers_by_range))
    return ScoredSample(rows, on_first_rank(world, np.concatenate(targets)))
