"""Warnings of columns that would decide the clusters by themselves: ids, and numbers on a far larger scale.

The columns' statistics, which every rank has, name the suspects. Only a suspected id is looked at again.
"""

import re

import numpy as np

from bspmine.backend.arrays import Array
from bspmine.data.tables.table import CHUNK_ROWS, Table
from bspmine.errors import warn
from bspmine.preprocessing.features import Features
from bspmine.preprocessing.statistics import Statistics
from bspmine.runtime import World
from bspmine.runtime.doubling import merge_arrays

_LEAST_ROWS = 20
"""Fewer rows than this show nothing."""
_LEAST_SCATTERED_ROWS = 200
"""Among fewer rows, measurements may be distinct by chance, so an id must be a running number or so named."""
_RUNNING_SPAN = 2
"""Running numbers span less than so many times the rows. The gaps are rows that were dropped or held out."""
_UNEVENNESS = 0.1
"""Evenly spread values have the mean and the deviation of their range, to within this fraction of the deviation."""
_MOST_IDS = 4
"""If more columns look like ids, then that is what the table's measurements look like."""
_TESTED_VALUES = 4096
"""So many of a suspect's lowest values must be whole and distinct."""
_ID_NAME = re.compile(r"(?i:(^|[^a-z])(id|key|index|row|unnamed: 0)$)|[a-z](Id|ID)$")

_MOST_SWAMPING = 3
_SWAMPING_RATIO = 100
"""Columns swamp the others if together they have so many times the variance of all the others."""
_TYPICAL_RATIO = 1000
"""Each must also outweigh all the others, and have so many times the variance of a typical one."""


def warn_of_columns(
    world: World, table: Table, statistics: Statistics, features: Features, is_standardised: bool, is_in_python: bool
) -> None:
    """Name the columns that look like ids, and those that swamp the others. All ranks call this together.

    If some column may be an id, that takes ⌈log₂ p⌉ supersteps, "ids".
    """
    if table.rows < _LEAST_ROWS:
        return
    suspects = _suspected_ids(table, statistics, features)
    ids = _confirmed_ids(world, table, suspects) if suspects else []
    if world.rank != 0:
        return

    def leaving_out(positions: list[int]) -> str:
        them = "it" if len(positions) == 1 else "them"
        return f"drop {them} from X" if is_in_python else f"leave {them} out with --ignore"

    if ids:
        looks = "looks like an id" if len(ids) == 1 else "look like ids"
        warn(f"{_named(table, ids)} {looks}, and k-means will group the rows by those numbers; {leaving_out(ids)}")
    swamping = [] if is_standardised else _swamping_columns(statistics, features, ids)
    if swamping:
        varies = "varies" if len(swamping) == 1 else "vary"
        if any(table.columns[position].time for position in swamping):
            varies = f"{varies}, with times counted in seconds,"
        scaling = "scale=True" if is_in_python else "--scale"
        warn(
            f"{_named(table, swamping)} {varies} so much more than the other columns that those hardly count; "
            f"give {scaling}, or {leaving_out(swamping)}"
        )


def _named(table: Table, positions: list[int]) -> str:
    *firsts, last = (repr(table.columns[position].name) for position in sorted(positions))
    return f"columns {', '.join(firsts)} and {last}" if firsts else f"column {last}"


def _suspected_ids(table: Table, statistics: Statistics, features: Features) -> list[int]:
    """Return the positions of the attributes whose statistics are those of ids."""
    n_attributes = len(features.attributes)
    low = statistics.low[:n_attributes]
    high = statistics.high[:n_attributes]
    span = high - low + 1
    has_room = (low >= 0) & (span >= table.rows) & (low % 1 == 0) & (high % 1 == 0)

    suspects = []
    for position in np.flatnonzero(has_room & ~features.has_missing).tolist():
        column = table.columns[position]
        if column.categories is not None or column.time:
            continue
        even_deviation = span[position] / 12**0.5
        mean_error = statistics.mean[position] - (low[position] + high[position]) / 2
        deviation_error = statistics.deviation[position] - even_deviation
        is_even = max(abs(mean_error), abs(deviation_error)) < _UNEVENNESS * even_deviation
        is_telling = table.rows >= _LEAST_SCATTERED_ROWS or span[position] < _RUNNING_SPAN * table.rows
        if (is_even and is_telling) or _ID_NAME.search(column.name):
            suspects.append(position)
    return suspects if len(suspects) <= min(_MOST_IDS, n_attributes - 1) else []


def _confirmed_ids(world: World, table: Table, suspects: list[int]) -> list[int]:
    """Return those of the suspects whose lowest values in all ranks' rows are whole and distinct."""
    # A value is the real part of a complex number, and its row the imaginary part. They sort by value and then by row.
    lowest = np.full((len(suspects), min(table.rows, _TESTED_VALUES)), np.inf, np.complex128)
    start, stop = table.local_range(world.rank)
    for first in range(start, stop, CHUNK_ROWS):
        for so_far, position in zip(lowest, suspects, strict=True):
            values = _column_values(table, position, first, min(stop, first + CHUNK_ROWS))
            rows = np.flatnonzero(values < so_far[-1].real)
            if len(rows) > len(so_far):
                rows = rows[values[rows] <= np.partition(values[rows], len(so_far))[len(so_far)]]
            so_far[:] = _lowest_of(so_far, values[rows] + 1j * (first + rows))

    def merge(left: Array, right: Array) -> Array:
        pairs = zip(left.view(np.complex128), right.view(np.complex128), strict=True)
        return np.array([_lowest_of(*pair) for pair in pairs]).view(np.float64)

    values = merge_arrays(world, lowest.view(np.float64), merge, label="ids").view(np.complex128).real
    is_id = (values % 1 == 0).all(axis=1) & (np.diff(values) > 0).all(axis=1)
    return np.array(suspects)[is_id].tolist()


def _column_values(table: Table, position: int, start: int, stop: int) -> Array:
    if table.sparse is not None:  # The table's own columns would transpose all the entries.
        return table.sparse.between(start, stop).column(position).astype(np.float64)
    return table.values[position].between(start, stop).astype(np.float64, copy=False)


def _lowest_of(lowest: Array, others: Array) -> Array:
    """Return the lowest of both arrays, without repeats, and filled up with infinity to the length of the first."""
    merged = np.sort(np.append(lowest, others))
    merged = merged[np.append(True, merged[1:] != merged[:-1])][: len(lowest)]
    return np.append(merged, np.full(len(lowest) - len(merged), np.inf))


def _swamping_columns(statistics: Statistics, features: Features, ids: list[int]) -> list[int]:
    """Return the positions of the few numeric attributes beside which the others hardly count, if there are such."""
    n_attributes = len(features.attributes)
    # The one-hot features of an attribute together have a variance of up to 1 − 1 / their number.
    is_number = features.is_number[features.offsets[:-1].clip(max=features.width - 1)]
    one_hot_variances = 1 - 1 / np.diff(features.offsets).clip(1)
    variances = np.where(is_number, np.square(statistics.deviation[:n_attributes]), one_hot_variances)
    variances[ids] = 0
    order = np.argsort(-variances, kind="stable")[: np.count_nonzero(variances)]

    for count in range(min(_MOST_SWAMPING, len(order) - 1), 0, -1):
        largest, others = np.split(variances[order], [count])
        do_swamp = largest.sum() > _SWAMPING_RATIO * others.sum()
        does_each_stand_out = largest[-1] > max(others.sum(), _TYPICAL_RATIO * others[len(others) // 2])
        if do_swamp and does_each_stand_out and is_number[order[:count]].all():
            return order[:count].tolist()
    return []
