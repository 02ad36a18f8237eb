"""Apply the checks that a run for itemsets makes as it goes to the sizes that a pilot found."""

import math
from dataclasses import dataclass
from typing import NamedTuple, Self

from bspmine.algorithms.itemsets.candidates import batches_needed
from bspmine.algorithms.itemsets.counts import SymbolValues, bitmap_total
from bspmine.algorithms.itemsets.kernels.words import VECTOR_BYTES, WORD_BYTES
from bspmine.algorithms.itemsets.memory import MiningMemory, TooLargeError
from bspmine.errors import InputError
from costmodel.trace import Trace

_SHARD_MARGIN = 1.1
"""The shard with the most words of bitmaps is taken to have so many times those of the average one."""
_CLASSES_MARGIN = 2
"""Classes are divided by their work, so a rank may have so many times its part of their memory."""


class _Join(NamedTuple):
    """The size of a level's candidates, and upper bounds on their prefixes and on their number."""

    size: int
    n_prefixes: int
    n_children: int


@dataclass(frozen=True)
class SampleSizes:
    """The sizes in one strategy's run on the sample that a rank must have the memory for.

    Attributes
    ----------
    counts
        The counts for all rows on one rank, which `formulas` explains.
    by_size
        The itemsets of each size from 1.
    joins, own_joins
        The levels that ranks count together, and those that each counts alone for its own classes.
    n_bitmaps, n_own_bitmaps
        The bitmaps of sparse classes in each of those two.
    """

    strategy: str
    counts: SymbolValues
    by_size: list[float]
    joins: list[_Join]
    own_joins: list[_Join]
    n_bitmaps: int
    n_own_bitmaps: int

    @classmethod
    def of(cls, strategy: str, counts: SymbolValues, trace: Trace) -> Self:
        """Return the sizes from the counts for all rows, and from the trace of the run on the sample."""
        return cls(
            strategy,
            counts,
            trace.most("found"),
            _noted_joins(trace, "joins"),
            _noted_joins(trace, "own joins"),
            int(bitmap_total(trace, "bitmaps", "count 3")),
            int(bitmap_total(trace, "bitmaps", "sizes")),
        )

    def why_stopped(self, n_ranks: int, memory: MiningMemory) -> str | None:
        """Return the message with which a run on so many ranks would stop early, if it would."""
        try:
            self._check_levels(n_ranks, memory)
            if self.by_size:
                memory.check_fits(self.by_size[: memory.max_fitting_size(self.by_size) + 1])
        except (TooLargeError, InputError) as error:
            return str(error)
        return memory.why_too_many_rules(self.counts["N_r"])

    def _check_levels(self, n_ranks: int, memory: MiningMemory) -> None:
        counts = self.counts
        has_gpu = memory.budget.device_bytes is not None
        n_dividing = n_ranks if self.strategy == "data-distribution" else 1
        for size, n_prefixes, n_children in self.joins:
            batches_needed(size, (n_prefixes, n_children), memory, n_dividing)
        if self.joins and self.strategy != "data-distribution":
            # Every rank fills each bitmap to a whole vector.
            padding_words = self.n_bitmaps * VECTOR_BYTES // WORD_BYTES
            n_words = math.ceil(min(counts["U"], _SHARD_MARGIN * counts["U"] / n_ranks + padding_words))
            memory.check_bitmaps_fit(self.joins[0].size, self.n_bitmaps, n_words, has_gpu)

        busiest_fraction = min(1, _CLASSES_MARGIN * max(counts.get("x", 0), 1 / n_ranks))

        def on_busiest_rank(total: float) -> int:
            return math.ceil(busiest_fraction * total)

        for size, n_prefixes, n_children in self.own_joins:
            batches_needed(size, (on_busiest_rank(n_prefixes), on_busiest_rank(n_children)), memory, n_ranks=1)
        if self.own_joins:
            n_bitmaps = on_busiest_rank(self.n_own_bitmaps)
            memory.check_bitmaps_fit(self.own_joins[0].size, n_bitmaps, on_busiest_rank(counts["U_o"]), has_gpu)


def _noted_joins(trace: Trace, name: str) -> list[_Join]:
    values = [int(value) for value in trace.most(name)]
    n_fields = len(_Join._fields)
    return [_Join(*values[first : first + n_fields]) for first in range(0, len(values), n_fields)]
