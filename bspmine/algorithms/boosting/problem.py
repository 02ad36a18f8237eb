"""Prepare a table for boosting: agree on its rows and bins, and give each rank its blocks.

Every rank bins its own shard. Block b of a rank is the b-th slice of that shard. If the attributes are divided among
the ranks, it is the b-th slices of all shards, one after another. The order of the rows changes no sum.
"""

from collections.abc import Callable
from functools import partial
from typing import Literal

import numpy as np

from bspmine.algorithms.boosting.binned_rows import BinnedRows
from bspmine.algorithms.boosting.bins import bins_of_rows, choose_bins, exchange_columns
from bspmine.algorithms.boosting.blocks import BinnedBlock
from bspmine.algorithms.boosting.ensemble import TreeScorer
from bspmine.algorithms.boosting.footprint import BoostingShape, Footprint
from bspmine.algorithms.boosting.histogram_layout import HistogramLayout
from bspmine.algorithms.boosting.kernels.binning import transpose_bins
from bspmine.algorithms.boosting.losses import loss_for
from bspmine.algorithms.boosting.settings import BoostingSettings
from bspmine.algorithms.boosting.splits import HistogramSearch, split_limits
from bspmine.algorithms.boosting.training_rows import TrainingRows
from bspmine.backend.arrays import Array
from bspmine.data.scratch import Scratch
from bspmine.data.tables.table import Table
from bspmine.runtime import World
from bspmine.runtime.transport import even_block

Division = Literal["rows", "attributes"]


def sums_whole_histograms(n_ranks: int, n_attributes: int) -> bool:
    """Return whether every rank of the strategy `rows` gets all sums, as it is alone or the attributes are too few."""
    return n_ranks == 1 or n_ranks > n_attributes


class BoostingProblem:
    """A rank's part of a job, whose table is divided by "rows" or by "attributes". All ranks make it together.

    Attributes
    ----------
    training, settings, loss, bins, layout, footprint
        These are the same on all ranks.
    rows, search
        This rank's blocks, and its search of the attributes that it owns.
    """

    def __init__(self, world: World, table: Table, settings: BoostingSettings, division: Division) -> None:
        self.world = world
        self.table = table
        self._has_all_rows = division == "attributes"
        self.training = TrainingRows(world, table, settings)
        self.settings = settings = settings.for_rows(self.training.n_training)
        self.loss = loss_for(settings, self.training)
        self.bins = choose_bins(world, self.training, settings)

        self.has_whole_histograms = not self._has_all_rows and self._wants_whole_histograms()
        self.layout = HistogramLayout(self.bins, 1 if self.has_whole_histograms else world.size)
        most_rows = table.rows if self._has_all_rows else int(np.diff(table.bounds).max())
        shape = BoostingShape.of(most_rows, self.loss.n_outputs, self.layout, self._has_all_rows)
        self.footprint = Footprint.of(shape, settings, world.budget)

        limits = split_limits(settings, self.training)
        self.search = HistogramSearch(world, self.layout, settings, limits, self.footprint.most_parents)
        self._blocks = self._new_blocks()
        self.rows = self._binned_rows()
        of_histograms = int(self.bins.n_cells.sum()), self.layout.owner_cells, int(self.has_whole_histograms)
        world.note("searched", *self.layout.most_searched(world.size))
        world.note("shape", len(self.bins), *of_histograms, self.footprint.n_blocks, self.footprint.spilled_fraction)

    def restore_scores(self, scorer: TreeScorer) -> None:
        """Set all rows' scores to those that some trees give, as a resumed job must."""
        n_outputs = self.loss.n_outputs
        for number, block in enumerate(self._blocks):
            chunks = [scores.T for _, scores in scorer.scores(self.table, *self._slice(number))]
            by_row = self._of_block(np.concatenate([np.empty((0, n_outputs)), *chunks]))
            block.replace("scores", np.ascontiguousarray(by_row.T))

    def _wants_whole_histograms(self) -> bool:
        if self.settings.sums_whole_histograms is not None:
            return self.settings.sums_whole_histograms
        return sums_whole_histograms(self.world.size, len(self.bins))

    def _slice(self, number: int) -> tuple[int, int]:
        """Return the start and the stop of this rank's rows for a block."""
        start, stop = self.table.local_range(self.world.rank)
        rows = even_block(stop - start, number, self.footprint.n_blocks)
        return start + rows.start, start + rows.stop

    def _of_block(self, local: Array) -> Array:
        """Return a block's rows of an array, of which each rank has its slice."""
        return self.world.allgather(local, label="targets") if self._has_all_rows else local

    def _new_blocks(self) -> list[BinnedBlock]:
        """Bin the rows. The threads bin one block each, and then the ranks exchange those blocks."""
        n_threads = self.settings.threads
        scratch_files: dict[int, Scratch] = {}  # Each thread has its own, so that none waits for another.
        blocks: list[BinnedBlock] = []
        n_held = 0
        for first in range(0, self.footprint.n_blocks, n_threads):
            binned: dict[int, Array] = {}
            self.world.parallel_for(partial(self._bin_slice, first, binned), n_threads)
            for thread in range(n_threads):
                start, stop = self._slice(first + thread)
                row_numbers = self._of_block(np.arange(start, stop, dtype=np.int32))
                n_held += len(row_numbers)
                block = self._empty_block(len(row_numbers), n_held, partial(self._scratch_of, scratch_files, thread))
                block.add("row_numbers", row_numbers)
                self._fill_block(block, start, stop, binned.pop(thread))
                blocks.append(block)
        return blocks

    def _bin_slice(self, first_block: int, binned: dict[int, Array], thread: int) -> None:
        binned[thread] = bins_of_rows(self.table, *self._slice(first_block + thread), self.bins)

    def _scratch_of(self, scratch_files: dict[int, Scratch], thread: int) -> Scratch:
        if thread not in scratch_files:
            scratch_files[thread] = Scratch(self.world.budget.scratch)
        return scratch_files[thread]

    def _empty_block(self, n_rows: int, n_held: int, scratch: Callable[[], Scratch]) -> BinnedBlock:
        """Return a block that lies wherever there is room for it. With it, the rank holds `n_held` rows."""
        gpu = self.world.gpu
        device_rows = self.footprint.device_rows if gpu else 0
        if gpu and n_held <= device_rows:
            return BinnedBlock(n_rows, gpu, is_resident=True, scratch=None)
        if n_held <= device_rows + self.footprint.host_rows:
            return BinnedBlock(n_rows, gpu, is_resident=not gpu, scratch=None)
        return BinnedBlock(n_rows, gpu, is_resident=False, scratch=scratch())

    def _fill_block(self, block: BinnedBlock, start: int, stop: int, columns: Array) -> None:
        n_rows = block.n_rows
        if self._has_all_rows:
            columns = exchange_columns(self.world, columns, np.diff(self.layout.bounds), "columns")
        block.add("columns", columns)
        block.add("bins", transpose_bins(columns, n_rows))

        targets, weights = self.training.between(start, stop)
        block.add("targets", self._of_block(targets))
        block.add("weights", self._of_block(weights))
        block.add("order", np.arange(n_rows, dtype=np.int32))
        block.add("scores", np.zeros((self.loss.n_outputs, n_rows)))
        block.add("gradients", np.zeros((self.loss.n_outputs, n_rows, 2), np.int32))

    def _binned_rows(self) -> BinnedRows:
        world = self.world
        layout = self.layout
        n_threads = self.settings.threads
        most_parents = self.footprint.most_parents
        if not self._has_all_rows:
            batch = layout.n_owners, most_parents, layout.owner_cells
            return BinnedRows(world, self._blocks, n_threads, 0, layout.places(), batch)
        first_attribute = layout.attributes_of(world.rank).start
        batch = 1, most_parents, layout.owner_cells
        return BinnedRows(world.solo(), self._blocks, n_threads, first_attribute, layout.places(world.rank), batch)
