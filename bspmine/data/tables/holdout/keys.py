"""Give each row a *key* by one column: a uint64 that is equal for equal values, and 0 for a missing one."""

import hashlib
import math
from collections.abc import Iterable, Iterator, Sequence
from itertools import islice

import numpy as np

from bspmine.backend.arrays import Array
from bspmine.data.tables.marks import MissingMarks
from bspmine.data.tables.table import CHUNK_ROWS, Table
from bspmine.runtime.randomness import stream_key

NO_KEY = np.uint64(0)
_SIGN = np.uint64(2**63)
_MIXING_STEPS = (30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB)
"""The shifts and the multipliers of SplitMix64."""


def ordered_keys(numbers: Array) -> Array:
    """Return keys that rise with the numbers.

    >>> keys = ordered_keys(np.array([np.nan, -2.5, -0.0, 0.0, 3.0]))
    >>> keys.argsort(kind="stable").tolist(), bool(keys[2] == keys[3]), number_of(int(keys[1]))
    ([0, 1, 2, 3, 4], True, -2.5)
    """
    bits = (numbers.astype(np.float64) + 0.0).view(np.uint64)  # Adding zero turns −0 into 0.
    return np.where(np.isnan(numbers), NO_KEY, np.where(numbers < 0, ~bits, bits | _SIGN))


def number_of(key: int) -> float:
    """Return the number that has this one of the `ordered_keys`."""
    bits = np.uint64(key)
    return float((bits ^ _SIGN if bits >= _SIGN else ~bits).view(np.float64))


def time_keys(table: Table, index: int, rank: int) -> Iterator[Array]:
    """Yield in chunks the keys of a rank's rows, in the order of the table's column of numbers with this index."""
    for _, (values,) in table.chunks(*table.local_range(rank), [index]):
        yield ordered_keys(values)


def group_keys(table: Table, index: int, rank: int, seed: int) -> Iterator[Array]:
    """Yield in chunks a hash of the value that each of a rank's rows has in the column with this index."""
    categories = table.columns[index].categories
    key_of_code = None if categories is None else np.append(_keys_of_names(categories), NO_KEY)
    for _, (values,) in table.chunks(*table.local_range(rank), [index]):
        keys = ordered_keys(values) if key_of_code is None else key_of_code[np.fmax(values, -1).astype(np.intp)]
        yield _hashed(keys, seed)


def group_keys_of_text(cells: Iterable[str], marks: MissingMarks, seed: int) -> Iterator[Array]:
    """Yield in chunks a hash of each cell. It needs no list of all groups, so they may be as many as the rows."""
    missing_numbers = ordered_keys(np.array(marks.numbers))
    remaining = iter(cells)
    while chunk := list(islice(remaining, CHUNK_ROWS)):
        code_of: dict[str, int] = {}
        codes = [code_of.setdefault(cell, len(code_of)) for cell in chunk]
        keys = _keys_of_names(list(code_of))
        keys[[name.lower() in marks.words for name in code_of]] = NO_KEY
        keys[np.isin(keys, missing_numbers)] = NO_KEY
        yield _hashed(keys, seed)[codes]


def _keys_of_names(names: Sequence[str]) -> Array:
    """Return a key for each name. A number gets that of its value, so its spelling and type do not count."""
    keys = ordered_keys(np.array([_number_or_nan(name) for name in names]))
    words = np.flatnonzero(keys == NO_KEY).tolist()
    digests = [hashlib.blake2b(names[word].encode(errors="replace"), digest_size=8).digest() for word in words]
    keys[words] = np.frombuffer(b"".join(digests), "<u8") | 1
    return keys


def _number_or_nan(name: str) -> float:
    if name[:1].isalpha():  # Raising an exception for each word would take most of the time.
        return math.nan
    try:
        return float(name)
    except ValueError:
        return math.nan


def _hashed(keys: Array, seed: int) -> Array:
    """Return keys in a random order, which the seed decides."""
    bits = keys + np.uint64(stream_key(seed, "holdout groups"))
    for shift, multiplier in _MIXING_STEPS:
        bits = (bits ^ (bits >> shift)) * np.uint64(multiplier)
    return np.where(keys == NO_KEY, NO_KEY, bits | 1)
