"""Build the bitmaps that a rank matches rules against: of its own rows, of all rows, or of its own attributes.

A rank first turns the values of the rows that it has read into codes of one byte. If it needs other ranks' rows, the
ranks exchange their labels and their codes, in the supersteps "labels" and "codes". A bitmap then has the rows of one
attribute whose code is at most some value (see `kernels.bitmaps`).
"""

from itertools import pairwise

import numpy as np

from bspmine.algorithms.genetic.kernels.bitmaps import CodeBitmaps, build_code_bitmaps
from bspmine.algorithms.genetic.kernels.coding import ByteTable, code_rows
from bspmine.algorithms.genetic.rules.spilled import SpilledBitmaps
from bspmine.algorithms.genetic.rules.training_data import RuleTrainingData, most_local_rows
from bspmine.backend.arrays import Bytes, Int32s, Int64s
from bspmine.data.tables.table import Table
from bspmine.runtime import World


def bitmaps_of_local_rows(world: World, table: Table, data: RuleTrainingData) -> CodeBitmaps | SpilledBitmaps:
    """Build the bitmaps of all attributes for this rank's rows. This takes no exchange."""
    if data.block_sizes.spills:
        return _spilled_bitmaps(world, table, data, has_all_rows=False)
    codes = _codes_between(table, data, *table.local_range(world.rank))
    return build_code_bitmaps([codes], data.labels, data.n_bitmaps, len(data.classes))


def bitmaps_of_all_rows(world: World, table: Table, data: RuleTrainingData) -> CodeBitmaps | SpilledBitmaps:
    """Build the bitmaps of all attributes for all ranks' rows."""
    if data.block_sizes.spills:
        return _spilled_bitmaps(world, table, data, has_all_rows=True)
    local_codes = _codes_between(table, data, *table.local_range(world.rank))
    labels = world.allgather(data.labels, label="labels")
    codes = world.allgather(local_codes.ravel(), label="codes")
    return _build_from_all_ranks(table, data, codes, labels, data.n_bitmaps)


def bitmaps_of_local_attributes(
    world: World, table: Table, data: RuleTrainingData, attribute_bounds: list[int]
) -> CodeBitmaps:
    """Build the bitmaps of all ranks' rows for this rank's attributes, which begin at its entry of the bounds."""
    start = attribute_bounds[world.rank]
    stop = attribute_bounds[world.rank + 1]
    local_codes = _codes_between(table, data, *table.local_range(world.rank))
    labels = world.allgather(data.labels, label="labels")
    send_lengths = np.diff(attribute_bounds) * len(data.labels)
    codes, _ = world.alltoall(local_codes.ravel(), send_lengths, label="codes")

    bitmaps = _build_from_all_ranks(table, data, codes, labels, data.n_bitmaps[start:stop])
    # Conditions name an attribute by its number in the whole table, so the earlier attributes get unused entries.
    return bitmaps._replace(first_bitmaps=np.append(np.zeros(start, np.int64), bitmaps.first_bitmaps))


def _codes_between(table: Table, data: RuleTrainingData, start: int, stop: int) -> ByteTable:
    return code_rows(table.values[:-1], data.codings, start, stop)


def _build_from_all_ranks(
    table: Table, data: RuleTrainingData, codes: Bytes, labels: Int32s, n_bitmaps: Int64s
) -> CodeBitmaps:
    """Build bitmaps from each rank's flattened (attributes, rows) of codes, which lie end to end."""
    n_attributes = len(n_bitmaps)
    blocks = [
        codes[n_attributes * start : n_attributes * stop].reshape(n_attributes, stop - start)
        for start, stop in pairwise(table.bounds)
    ]
    return build_code_bitmaps(blocks, labels, n_bitmaps, len(data.classes))


def _spilled_bitmaps(world: World, table: Table, data: RuleTrainingData, has_all_rows: bool) -> SpilledBitmaps:
    """Build bitmaps in a scratch file, from a block of each rank's rows at a time."""
    rows_per_block = data.block_sizes.rows_per_block
    bitmaps = SpilledBitmaps(data.n_bitmaps, len(data.classes), data.block_sizes.vectors_per_part, world.budget.scratch)
    local_start, local_stop = table.local_range(world.rank)
    for offset in range(0, most_local_rows(table), rows_per_block):
        labels = data.labels[offset : offset + rows_per_block]
        start = min(local_start + offset, local_stop)
        codes = np.ascontiguousarray(_codes_between(table, data, start, start + len(labels)).T)
        if has_all_rows:
            labels = world.allgather(labels, label="labels")
            codes = world.allgather(codes, label="codes")
        bitmaps.add(codes, labels)
    return bitmaps
