"""Find the key that cuts off a fraction of all ranks' rows, by a radix selection, and mark the rows from that key on.

A rank looks only at its own rows' keys. Each superstep adds up 256 counts, and settles one byte of the cut.
"""

from collections.abc import Iterable, Iterator
from fractions import Fraction
from typing import NamedTuple

import numpy as np

from bspmine.backend.arrays import Array
from bspmine.data.tables.holdout.keys import NO_KEY
from bspmine.data.tables.table import CHUNK_ROWS, ColumnValues, Table, ValueStore
from bspmine.runtime.world import World

_KEY_BITS = 64
_DIGIT_BITS = 8
_DIGITS = 2**_DIGIT_BITS


class Cut(NamedTuple):
    """So many `rows` have this `key` or a greater one. If the cut `is_strict`, the key itself does not count."""

    key: int
    is_strict: bool
    rows: int


class RowKeys:
    """The keys of all ranks' rows, of which `n_known` are not missing. Under a budget they may lie in a scratch file.

    All ranks make this and call its methods together. `chunks` has the keys of this rank's rows of the table, in order.
    """

    def __init__(self, world: World, table: Table, chunks: Iterable[Array]) -> None:
        self._world = world
        self._all_rows = table.rows
        self._start, self._stop = table.local_range(world.rank)
        self._keys = ColumnValues()
        store = ValueStore(world.budget)
        first = self._start
        n_known = 0
        for keys in chunks:
            self._keys.add(first, store.keep(keys))
            first += len(keys)
            n_known += int(np.count_nonzero(keys))
        self.n_known: int = world.allreduce(n_known, label="holdout keys").item()

    def _chunks(self) -> Iterator[tuple[int, Array]]:
        for first in range(self._start, self._stop, CHUNK_ROWS):
            yield first, self._keys.between(first, min(first + CHUNK_ROWS, self._stop))

    def cut(self, fraction: Fraction) -> Cut | None:
        """Return the cut nearest to a fraction of the known keys that has some on each side, if there is one."""
        if not self.n_known:
            return None
        wanted = fraction * self.n_known
        key, n_greater, n_equal = self._select(place=int(wanted))
        cuts = [Cut(key, False, n_greater + n_equal), Cut(key, True, n_greater)]
        possible = [cut for cut in cuts if 0 < cut.rows < self.n_known]
        return min(possible, key=lambda cut: abs(cut.rows - wanted), default=None)

    def _select(self, place: int) -> tuple[int, int, int]:
        """Return the key at a `place` from 0 in falling order, and the numbers of greater keys and of equal ones."""
        prefix = 0
        n_greater = 0
        for shift in reversed(range(0, _KEY_BITS, _DIGIT_BITS)):
            falling_counts = self._digit_counts(prefix, shift)[::-1]
            passed = int(falling_counts.cumsum().searchsorted(place - n_greater, side="right"))
            n_greater += int(falling_counts[:passed].sum())
            prefix = prefix * _DIGITS + _DIGITS - 1 - passed
        return prefix, n_greater, int(falling_counts[passed])

    def _digit_counts(self, prefix: int, shift: int) -> Array:
        """Count the keys that have the `prefix` as their higher bytes, by the byte that begins at bit `shift`."""
        counts = np.zeros(_DIGITS, np.int64)
        for _, keys in self._chunks():
            digits = (keys >> shift) - np.uint64(prefix * _DIGITS)  # Lower prefixes wrap around to huge numbers.
            counts += np.bincount(digits[(digits < _DIGITS) & (keys != NO_KEY)].astype(np.intp), minlength=_DIGITS)
        return self._world.allreduce(counts, label="holdout cut")

    def bits_from(self, cut: Cut) -> Array:
        """Return a packed bit for each row of the whole table, which is set if its key is past the cut."""
        bits = np.zeros((self._all_rows + 7) // 8, np.uint8)
        for first, keys in self._chunks():
            is_past = keys >= np.uint64(cut.key + cut.is_strict)
            packed = np.packbits(np.append(np.zeros(first % 8, bool), is_past))
            bits[first // 8 :][: len(packed)] |= packed
        return self._world.allreduce(bits, label="held-out rows", out=bits)  # No two ranks have set the same bit.
