"""How a column decides which rows are held out, and the rows that it has decided on."""

from dataclasses import dataclass
from fractions import Fraction

import numpy as np

from bspmine.backend.arrays import Array


@dataclass(frozen=True)
class HoldoutRule:
    """Hold out about a `fraction` of the rows by a `column`: the latest ones, or else groups that the `seed` draws."""

    column: str
    fraction: Fraction
    is_by_time: bool
    seed: int = 0

    @property
    def flag(self) -> str:
        """The option that names the column."""
        return "--holdout-latest" if self.is_by_time else "--holdout-by"


@dataclass(frozen=True, eq=False)
class HeldOutRows:
    """A bit for each row of the whole table, as `np.packbits` stores them, and a `description` of the marked rows.

    Every rank has all bits, since some strategies train on other ranks' rows.
    """

    bits: Array
    description: str

    def between(self, start: int, stop: int) -> Array:
        """Return 1 for each of these rows that is held out, and 0 for the others.

        >>> HeldOutRows(np.packbits([0] * 9 + [1, 0, 1]), "").between(7, 11).tolist()
        [0, 0, 1, 0]
        """
        unpacked = np.unpackbits(self.bits[start // 8 : (stop + 7) // 8])
        return unpacked[start % 8 :][: stop - start]
