"""How itemset mining divides a rank's memory budget, and where it stops for lack of memory.

Under a limit, such as --memory, the rows that stay in memory get a quarter of the budget. The chunk of rows that is
being counted gets a quarter, a batch of candidates an eighth, and the result a half. That is more than the whole,
because the result reaches its full size only when it is written. With no limit, each use may take the whole budget.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from bspmine.algorithms.itemsets.kernels.pair_table import n_pairs_of
from bspmine.algorithms.itemsets.kernels.records import NODE_LENGTH
from bspmine.algorithms.itemsets.kernels.words import WORD_BYTES
from bspmine.algorithms.itemsets.settings import AprioriSettings, JobPaths
from bspmine.errors import InputError
from bspmine.runtime.memory_budget import MemoryBudget

MAX_ENTRIES = 2**31 - 2
"""Kernels index their arrays with 32 bits."""

_MAX_RESULTS = MAX_ENTRIES // NODE_LENGTH
"""An itemset takes three entries of one array when it is gathered, and so does a rule."""

LISTED_PAIR_BYTES = 48
"""A pair that is listed takes 12 bytes, and is held up to four times while it is exchanged and summed."""

BITMAP_OVERHEAD_BYTES = 64
"""A class's bitmap takes this much in every chunk, however few its rows are."""

_RULE_BYTES = 96
"""The bytes of the budget that each association rule is charged."""

# A set of k items takes `_SET_BYTES + k * _ITEM_BYTES` as a node and a row of a table. Sorting a table takes twice as
# much again.
_SET_BYTES = 16
_ITEM_BYTES = 4
_SORTING_COPIES = 2

_MAX_TABLE_ITEMS = 2**16
"""With more items, the table of all pairs has over `MAX_ENTRIES` counters."""

_SMALL_TABLE_COUNTERS = 2**22
"""A table of pairs up to this size is used even if it is mostly zeros."""

_TABLE_COUNTER_BYTES = 8
"""A counter takes four bytes, and MPI reduces it through a buffer of its own."""


def check_names_kept(min_count: int, least_kept_count: int, budget: MemoryBudget) -> None:
    """Refuse a threshold that an item could reach whose name the reader left out, as it was in too few baskets."""
    if min_count < least_kept_count:
        raise InputError(
            f"the names of the frequent items do not fit in {budget}; "
            f"give --min-count {least_kept_count} or above as the threshold, or more memory"
        )


class TooLargeError(Exception):
    """A level of itemsets does not fit in memory. All ranks that count the level together raise this together."""


@dataclass(frozen=True)
class MiningMemory:
    """The bytes that each use of memory may take. They are the same on all ranks.

    Attributes
    ----------
    with_rules
        Whether association rules take half of the result's memory.
    paths
        In a pilot, the paths that the whole job would take.
    """

    budget: MemoryBudget
    with_rules: bool = False
    paths: JobPaths | None = None

    @classmethod
    def of(cls, budget: MemoryBudget, settings: AprioriSettings) -> Self:
        """Return the division of a rank's budget for a job with these settings."""
        return cls(budget, settings.rules is not None, settings.paths)

    def _divided_by(self, divisor: int) -> int:
        """Return that part of the budget, or all of it if there is no limit."""
        return self.budget.bytes // divisor if self.budget.limit else self.budget.bytes

    def _within_device(self, n_bytes: int) -> int:
        """Cap the bytes at the smallest budget of any rank's GPU, if there is one."""
        return min(n_bytes, self.budget.device_bytes or n_bytes)

    @property
    def chunk_bytes(self) -> int:
        """The bytes for the chunk of rows that is being counted, with its bitmaps."""
        return self._divided_by(4)

    @property
    def batch_bytes(self) -> int:
        """The bytes for a batch of candidates."""
        return self._within_device(self._divided_by(8))

    @property
    def result_bytes(self) -> int:
        """The bytes for the itemsets."""
        return self._within_device(self._divided_by(4 if self.with_rules else 2))

    @property
    def all_rows_bytes(self) -> int:
        """The bytes for the rows of all ranks, under a strategy that holds them all."""
        return self._divided_by(2)

    @property
    def least_passes(self) -> int:
        """The fewest bands of listed pairs, and the fewest batches of a level under data distribution."""
        return self.paths.least_passes if self.paths else 1

    @property
    def max_rules(self) -> int:
        """The most association rules that fit."""
        return min(self._divided_by(4) // _RULE_BYTES, _MAX_RESULTS)

    def max_fitting_size(self, by_size: Sequence[float]) -> int:
        """Return the size up to which the itemsets fit, if there are `by_size[k - 1]` of size k. Size 1 always fits."""
        max_size = len(by_size)
        # Most results fit even if every itemset is charged as one of the largest size.
        upper_bound = sum(by_size) * (1 + _SORTING_COPIES) * (_SET_BYTES + _ITEM_BYTES * max_size)
        if upper_bound <= min(self.result_bytes, MAX_ENTRIES):
            return max_size

        # Each size has a table. At the peak all tables are held, while the largest is sorted.
        set_bytes = _SET_BYTES + _ITEM_BYTES * np.arange(1.0, max_size + 1)
        table_bytes = set_bytes * np.asarray(by_size)
        peak_bytes = np.cumsum(table_bytes) + _SORTING_COPIES * np.maximum.accumulate(table_bytes)
        fits = (peak_bytes <= self.result_bytes) & (np.cumsum(by_size) <= _MAX_RESULTS)
        return max(int(fits.sum()), 1)

    def check_fits(self, by_size: Sequence[float], is_exact: bool = True) -> None:
        """Raise `TooLargeError` unless the itemsets of all these sizes fit. The last number may be a lower bound."""
        if self.max_fitting_size(by_size) < len(by_size):
            raise TooLargeError(self.too_many(len(by_size), by_size[-1], "itemsets", is_exact))

    def check_bitmaps_fit(self, level: int, n_bitmaps: int, n_words: int, has_gpu: bool) -> None:
        """Stop at a level whose bitmaps a rank cannot hold. Their words can be streamed under a limit or to a GPU."""
        if BITMAP_OVERHEAD_BYTES * n_bitmaps > self.chunk_bytes:
            raise TooLargeError(self.too_many(level, n_bitmaps, "bitmaps"))
        can_stream = self.budget.limit or has_gpu
        if not can_stream and WORD_BYTES * n_words > self.chunk_bytes:
            raise InputError(f"level {level}: the bitmaps do not fit in {self.budget}; give --memory to use the disk")

    def why_too_many_rules(self, n_rules: int) -> str | None:
        """Return the reason why no rules are made, if at least so many do not fit."""
        if n_rules <= self.max_rules:
            return None
        return (
            f"there are at least {n_rules:,} rules, too many for {self.budget}; "
            "raise --min-confidence, give --max-consequent 1 or --max-length, or give more memory"
        )

    def too_many(self, level: int, number: float, things: str, is_exact: bool = True) -> str:
        """Return the reason why mining stops at a level."""
        amount = f"{number:,.0f}" if is_exact else f"at least {number:,.0f}"
        return f"level {level} has {amount} {things}, too many for {self.budget}"

    def lists_pairs(self, n_items: int, n_entries: int, n_rows: int) -> bool:
        """Return whether level 2 lists the pairs that occur, since a table of all would not fit or be mostly zeros.

        The `n_rows` of the whole data hold the `n_items` frequent items `n_entries` times in all.
        """
        if self.paths:
            return self.paths.lists_pairs
        n_counters = n_pairs_of(n_items)
        table_bytes = _TABLE_COUNTER_BYTES * n_counters
        if n_items > _MAX_TABLE_ITEMS or table_bytes > self._within_device(self.chunk_bytes):
            return True
        # A row of the mean length L = n_entries / n_rows has about L² / 2 pairs.
        n_occurring = n_entries**2 // (2 * max(n_rows, 1))
        return n_counters > max(_SMALL_TABLE_COUNTERS, 2 * n_occurring)
