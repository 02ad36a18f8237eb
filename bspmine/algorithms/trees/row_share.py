"""Which rows' targets and weights a rank has, and how it learns what holds for all rows."""

from dataclasses import dataclass

import numpy as np

from bspmine.algorithms.trees.settings import TreeSettings
from bspmine.backend.arrays import Int64s
from bspmine.runtime import World

_FEW_RANKS = 2


def spreads_rows(n_ranks: int, n_attributes: int) -> bool:
    """Return whether the strategy `rows` keeps targets and the probe for only a rank's own rows and entries.

    That takes more ranks than attributes. With fewer, a rank's part of the lists has more entries than the table has
    rows, so it is smaller and quicker to keep them for all rows.
    """
    return n_ranks > most_unspread_ranks(n_attributes)


def most_unspread_ranks(n_attributes: int) -> int:
    """Return the most ranks on which the strategy `rows` keeps all rows' targets on each."""
    return max(n_attributes, _FEW_RANKS)


def takes_spread_path(settings: TreeSettings, n_ranks: int, n_attributes: int) -> bool:
    """Return `spreads_rows`, unless this is a dry run that stands for a job on other ranks."""
    return spreads_rows(n_ranks, n_attributes) if settings.is_spread is None else settings.is_spread


@dataclass(frozen=True)
class RowShare:
    """Some `rows` out of `n_all`. The ranks of `world` have the others, and it is None if there are no others.

    All ranks call each method together. With a `world`, it is one exchange "all rows".
    """

    rows: range
    n_all: int
    world: World | None = None

    def totals(self, counts: Int64s) -> Int64s:
        """Return the sums over all rows, given those over this rank's. It may overwrite them."""
        if self.world:
            self.world.allreduce(counts, label="all rows", out=counts)
        return counts

    def count(self, n_local: int) -> int:
        """Return the sum of a number over the ranks."""
        return self.totals(np.array([n_local], np.int64)).item()

    def anywhere(self, is_true_here: bool | np.bool_) -> bool:
        """Return whether something is true on any rank."""
        return self.count(int(is_true_here)) > 0

    def highest(self, value: float) -> float:
        """Return the maximum of a number over the ranks."""
        values = np.array([value], np.float64)
        if self.world:
            self.world.allreduce(values, "max", label="all rows", out=values)
        return values.item()

    def lowest(self, value: float) -> float:
        """Return the minimum of a number over the ranks."""
        return -self.highest(-value)
