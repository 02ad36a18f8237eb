"""Estimate a strategy's counts for all rows on many ranks, from its run on a sample on one rank.

The itemsets and the candidates are taken to be those of the sample. `formulas` says what each symbol means.
"""

import math
from dataclasses import dataclass
from itertools import accumulate, pairwise

import numpy as np

from bspmine.algorithms.itemsets.chunks import ENTRY_BYTES
from bspmine.algorithms.itemsets.counting import INDEXED_ENTRY_BYTES, RING_ENTRY_BYTES, redistributed_entry_bytes
from bspmine.algorithms.itemsets.counts import SymbolValues
from bspmine.algorithms.itemsets.formulas import GROWING
from bspmine.algorithms.itemsets.kernels.words import INT32_BYTES, VECTOR_BITS, WORD_BYTES
from bspmine.algorithms.itemsets.memory import LISTED_PAIR_BYTES, MiningMemory
from bspmine.backend.pointers import SLACK
from bspmine.data.baskets.spill import ROWS_PART
from costmodel.inference import DryRun

# The passes over a rank's rows that a strategy makes, besides those for its bands or batches.
_COUNT_DISTRIBUTION_PASSES = 3
_DATA_DISTRIBUTION_PASSES = 2
_CANDIDATE_DISTRIBUTION_PASSES = 5
_PREFIX_SEARCH_PASSES = 3


def counts_for_all_rows(sample_run: DryRun, n_rows: int) -> SymbolValues:
    """Return the counts of so many rows on one rank."""
    counts: SymbolValues = dict(sample_run.counts)
    scale = n_rows / counts["n"]
    for symbol in GROWING & counts.keys():
        counts[symbol] = (np.array(counts[symbol]) * scale).tolist()
    del counts["shares"]
    return counts | {"n": n_rows}


@dataclass(frozen=True)
class CountsOnRanks:
    """The laws by which the `counts` of one rank change on more ranks, and under a limit on memory.

    `mean_length` is the number of frequent items in the row of a typical one of them.
    """

    counts: SymbolValues
    mean_length: float
    n_ranks: int
    memory: MiningMemory

    def of(self, strategy: str) -> SymbolValues:
        """Return all counts of a strategy."""
        changes_of_strategy = {
            "count-distribution": self._count_distribution,
            "data-distribution": self._data_distribution,
            "candidate-distribution": self._candidate_distribution,
            "prefix-search": self._prefix_search,
        }
        return self.counts | changes_of_strategy[strategy]()

    def _count_distribution(self) -> SymbolValues:
        changes = {}
        if self.counts["o"]:
            n_lists = self.n_ranks * self._n_chunks(INDEXED_ENTRY_BYTES)
            changes = self._listed_pairs(n_lists, lists_own_rows=True)
            if n_lists == 1:  # With nothing to add up, only the frequent pairs are listed.
                changes["Q_l"] = self.counts["Q_l"]
        n_passes = _COUNT_DISTRIBUTION_PASSES + changes.get("a", 0)
        return changes | self._disk_bytes(n_passes, self.counts["U"], n_bitmap_levels=self.counts["K"] - 2)

    def _data_distribution(self) -> SymbolValues:
        if self.counts["K"] < 2:
            return {}
        n_rounds = self._n_chunks(RING_ENTRY_BYTES)
        pairs = self._listed_pairs(self.n_ranks * n_rounds, lists_own_rows=False)
        batches = [pairs["a"]]  # This list begins at level 2, whose batches are its bands.
        for start, end in pairwise(self.counts["A"][3:]):
            batches.append(math.ceil((end - start) / self.n_ranks))
        cells_by_level = np.reshape(self.counts["T"], (-1, self.counts["r"])).sum(axis=1)
        round_cells = np.ceil((cells_by_level - SLACK) / self.n_ranks / n_rounds) + SLACK
        return {
            **pairs,
            **self._disk_bytes(_DATA_DISTRIBUTION_PASSES + sum(batches)),
            "r": n_rounds,
            "A": list(accumulate([0, 0, *batches], initial=0)),
            "T": np.repeat(round_cells, n_rounds).tolist(),
        }

    def _candidate_distribution(self) -> SymbolValues:
        # A row goes to each rank that owns the class of one of its items, and a class is as likely one rank's as
        # another's. A row's last K items begin no itemset that is long enough.
        n_heads = max(1, self.mean_length - self.counts["K"])
        arriving_cells = self.counts["c_o"] * (1 - (1 - 1 / self.n_ranks) ** n_heads)
        n_rounds = self._n_chunks(redistributed_entry_bytes(self.n_ranks))
        n_own_levels = round(self.counts["Z"] / max(1, self.counts["N"]))
        return {
            **self._count_distribution(),
            **self._disk_bytes(_CANDIDATE_DISTRIBUTION_PASSES, self.counts["U_o"], n_own_levels),
            "T_g": self._most_records(),
            "c_o": arriving_cells,
            "r": n_rounds,
            "T": [math.ceil(arriving_cells * (self.n_ranks - 1) / self.n_ranks / n_rounds)] * n_rounds,
        }

    def _prefix_search(self) -> SymbolValues:
        return {
            **self._disk_bytes(_PREFIX_SEARCH_PASSES),
            "T_g": self._most_records(),
            "T_c": math.ceil((self.counts["c"] - SLACK) / self.n_ranks) + SLACK,
            "T_v": math.ceil(self.counts["n"] / self.n_ranks / VECTOR_BITS),
        }

    @property
    def _local_entries(self) -> float:
        return (self.counts["t"] + self.counts["n"]) / self.n_ranks

    def _n_chunks(self, entry_bytes: float) -> int:
        """Return the number of chunks that a rank's rows need, if each of their entries takes so many bytes."""
        if not self.memory.budget.limit:
            return 1
        return max(1, math.ceil(self._local_entries * entry_bytes / self.memory.chunk_bytes))

    def _disk_bytes(self, n_passes: int, bitmap_words: float = 0, n_bitmap_levels: int = 0) -> SymbolValues:
        """Return a rank's traffic with its scratch files, for its passes over its rows and its levels on bitmaps."""
        if not self.memory.budget.limit:
            return {}
        bitmap_bytes = WORD_BYTES * bitmap_words / self.n_ranks
        spilled_rows = max(0.0, INT32_BYTES * self._local_entries - self.memory.budget.bytes / ROWS_PART)
        is_one_chunk = ENTRY_BYTES * self._local_entries + bitmap_bytes <= self.memory.chunk_bytes
        spilled_bitmaps = 0.0 if is_one_chunk else bitmap_bytes
        n_bitmap_reads = max(0, n_bitmap_levels - 1)  # The first level counts on the bitmaps as they are built.
        read_bytes = n_passes * spilled_rows + n_bitmap_reads * spilled_bitmaps
        return {"F_w": spilled_rows + spilled_bitmaps, "F_r": read_bytes}

    def _listed_pairs(self, n_lists: int, lists_own_rows: bool) -> SymbolValues:
        """Return the counts of level 2, if the rows give `n_lists` lists of pairs. `PairBands` has the last argument.

        Each occurrence of a pair is taken to fall on any pair alike.
        """
        n_pairs = max(1.0, self.counts["f"] * (self.counts["f"] - 1) / 2)
        n_occurrences = self.counts["c"] * (self.mean_length - 1) / 2
        if lists_own_rows:
            n_held = min(n_pairs, n_occurrences / self.n_ranks)
        else:
            n_held = min(n_pairs, n_occurrences) / self.n_ranks
        chance_in_list = -math.expm1(-n_occurrences / n_lists / n_pairs)
        n_bands = max(1, math.ceil(LISTED_PAIR_BYTES * n_held / self.memory.batch_bytes))
        return {"a": n_bands, "Q_l": n_lists * n_pairs * chance_in_list}

    def _most_records(self) -> int:
        """Return the length of the busiest rank's itemsets: its even part, or the heaviest class if that is more."""
        return math.ceil(self.counts["N_g"] * max(self.counts["x"], 1 / self.n_ranks))


def mean_length(sample_run: DryRun) -> float:
    """Return the number of frequent items in the row of a typical one of them, from the rows that a run packed."""
    n_cells = sum(sample_run.trace.work("pack_rows", "cells"))
    return 1 + 2 * sum(sample_run.trace.work("pack_rows", "pairs")) / max(n_cells, 1)
