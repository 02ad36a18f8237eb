"""The candidates of k-means‖ among sparse rows. They stay sparse, and only the chosen centres are expanded."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from bspmine.algorithms.lloyd.frame import SumFormat
from bspmine.algorithms.lloyd.keys import NO_KEY
from bspmine.algorithms.lloyd.picking import KeyedBlock
from bspmine.algorithms.lloyd.sparse.candidates import (
    choose_sparse_centres,
    index_candidates,
    meet_candidates,
    row_names,
)
from bspmine.algorithms.lloyd.sparse.picking import pick_sparse_rows
from bspmine.algorithms.lloyd.start import CANDIDATE_MASK
from bspmine.backend.arrays import Array
from bspmine.data.tables.sparse_rows import SparseRows
from bspmine.preprocessing.row_state import RowState, weights_of
from bspmine.preprocessing.rows import DenseRows
from bspmine.runtime import World


class SparseCandidates:
    """The distinct rows that have been drawn, and the keys of this rank's rows. It does as `DenseCandidates` does."""

    def __init__(self, world: World, rows: DenseRows, sum_format: SumFormat, is_weighted: bool, capacity: int) -> None:
        self._world = world
        self._rows = rows
        self._is_weighted = is_weighted
        self._keys = RowState(rows, keys=(np.int64, NO_KEY))
        self.all = SparseRows.of_dense(np.empty((0, rows.width), rows.dtype))
        self.newest = self.all

    def keyed_blocks(self) -> Iterator[KeyedBlock]:
        """Make a pass over this rank's rows, and bring their keys up to date with the newest candidates."""
        index = index_candidates(self.newest) if len(self.newest) else None
        for block, keys in self._keys.blocks(small=True):
            if index is not None:
                meet_candidates(block.values, keys, self.newest, index, CANDIDATE_MASK)
            yield KeyedBlock(block.first, block.values, weights_of(block, self._is_weighted), keys)

    def draw(self, count: int, stream: int) -> float:
        """Draw a round of candidates together with the other ranks. Return the least priority among them."""
        blocks = self.keyed_blocks()
        picked = pick_sparse_rows(self._world, blocks, count, self._rows.width, CANDIDATE_MASK, stream, label="drawn")
        distinct = list({name: index for index, name in enumerate(row_names(picked.values))}.values())
        newest = picked.values.take(np.array(distinct, np.int64), first_row=len(self.all))
        self.newest = replace(newest, data=newest.data.astype(self._rows.dtype))
        self.all = SparseRows.joined([self.all, self.newest])
        return picked.priorities.min(initial=np.inf)

    def choose(self, masses: Array, n_clusters: int, stream: int) -> Array:
        """Return so many of the candidates as centres, by greedy k-means++."""
        return choose_sparse_centres(self.all, masses, n_clusters, stream)
