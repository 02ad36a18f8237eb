"""What the kernels pass around."""

from typing import Annotated, Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from bspmine.device.arrays import Array, Int32s, Int64s, Int64Table
from bspmine.device.jit import at, inlined

FlagTable = Annotated[NDArray[np.bool_], "boolean[:, ::1]"]
Int64Cube = Annotated[NDArray[np.int64], "int64[:, :, ::1]"]

GINI, ENTROPY, SQUARED_ERROR = range(3)
MISSING = 2**31 - 1
"""The key of a missing value."""
GOES_RIGHT, GOES_LEFT, NONE_MISSING = range(3)
"""The `side` of a split: where its missing values go."""


class Targets(NamedTuple):
    """By row. Each is empty if it is not needed: with two classes, with weights of 1, or for classification."""

    labels: Int32s
    weights: Int32s
    amounts: Int64s


class Piece(NamedTuple):
    """A stretch of the attribute lists. Node i's part of list j is `entries[start[j, i]:end[j, i]]`."""

    entries: Int64s
    start: Int64Table
    end: Int64Table


class Sums(NamedTuple):
    """By list and node: the sums of the `present` and of the `missing` values, and the `last` entry."""

    present: Array
    last: Int64Table
    missing: Array

    @classmethod
    def zeros(cls, lists: int, nodes: int, width: int) -> "Sums":
        shape = lists, nodes, width
        return cls(np.zeros(shape, np.int64), np.zeros(shape[:2], np.int64), np.zeros(shape, np.int64))


class Level(NamedTuple):
    """The nodes that are being split: their sums, the lists that each may use, and the rules of the search."""

    totals: Int64Table
    wanted: FlagTable
    criterion: int
    least_rows: int
    least_weight: float


class Best(NamedTuple):
    """By list and node: the best score, and its side, the first entry on the right and the last on the left."""

    scores: Array
    found: Array


class Splits(NamedTuple):
    """By node: the list, or -1; the first key on the right; the side.

    `listed` has node << 32 | key, in rising order, for the categories that go left.
    """

    attribute: Int64s
    key: Int64s
    side: Int64s
    listed: Int64s


@inlined
def row_of(entry: Any) -> Any:
    return at((entry & 2**32 - 1) >> 1)


@inlined
def add_entry(sums: Any, entry: Any, labels: Any, weights: Any, amounts: Any) -> Any:
    weight = np.int64(weights[row_of(entry)]) if len(weights) else np.int64(1)
    sums[0] += 1
    if len(amounts):
        sums[1] += weight
        sums[2] += amounts[row_of(entry)]
    else:
        sums[at(1 + (np.int64(labels[row_of(entry)]) if len(labels) else entry & 1))] += weight


@inlined
def two_sums(entries: Any, start: Any, stop: Any, weights: Any, amounts: Any) -> Any:
    """The sums after the count, where there are only two."""
    whole = second = np.int64(0)
    if len(weights) or len(amounts):
        for i in range(at(start), at(stop)):
            weight = np.int64(weights[row_of(entries[i])]) if len(weights) else np.int64(1)
            whole += weight
            second += amounts[row_of(entries[i])] if len(amounts) else weight * (entries[i] & 1)
    else:
        whole = stop - start
        for i in range(at(start), at(stop)):
            second += entries[i] & 1
    return whole if len(amounts) else whole - second, second


@inlined
def add_entries(sums: Any, entries: Any, start: Any, stop: Any, labels: Any, weights: Any, amounts: Any) -> Any:
    if len(labels):
        for i in range(at(start), at(stop)):
            add_entry(sums, entries[i], labels, weights, amounts)
    else:
        first, second = two_sums(entries, start, stop, weights, amounts)
        sums[0], sums[1], sums[2] = sums[0] + stop - start, sums[1] + first, sums[2] + second


@inlined
def first_with_key(entries: Any, start: Any, stop: Any, key: Any) -> Any:
    """Where the keys from this one on begin."""
    while start < stop:
        middle = (start + stop) >> 1
        start, stop = (middle + 1, stop) if entries[at(middle)] >> 32 < key else (start, middle)
    return start
