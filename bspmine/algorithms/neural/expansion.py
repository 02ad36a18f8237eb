"""Sparse rows as dense blocks, a few batches at a time, for a network or a strategy that takes only dense rows."""

from collections.abc import Iterator

import numpy as np

from bspmine.algorithms.neural.kernels.sparse_products import expand_batch
from bspmine.backend.arrays import Array, Int32Table
from bspmine.preprocessing.rows import BLOCK_BYTES, BLOCK_PART, DenseBlock
from bspmine.preprocessing.sparse_shards import SparseBlock
from bspmine.runtime import World

MAX_PIECE_BYTES = 2**26
"""A batch whose features take more than so many bytes is expanded in pieces."""


class BatchExpander:
    """It expands rows of a block into one buffer. This rank has up to `local_batch_size` rows of a batch.

    A batch that does not fit in the buffer is cut at multiples of `row_multiple` rows.
    """

    def __init__(self, world: World, block: SparseBlock, local_batch_size: int, row_multiple: int) -> None:
        self._gpu = world.gpu
        self._block = block
        piece_bytes = MAX_PIECE_BYTES
        if world.budget.limit:
            piece_bytes = min(piece_bytes, world.budget.bytes // BLOCK_PART)

        row_bytes = block.values.n_columns * block.beside.itemsize
        wanted_rows = max(local_batch_size + row_multiple - 1, BLOCK_BYTES // row_bytes)
        n_multiples = max(1, min(wanted_rows, piece_bytes // row_bytes) // row_multiple)
        self._buffer = np.empty((n_multiples * row_multiple, block.values.n_columns), block.beside.dtype)

    def expand(self, batches: Int32Table) -> Iterator[tuple[DenseBlock, Int32Table, bool]]:
        """Go through the batches, each of which is a row of indices into the sparse block.

        Yields
        ------
        block
            Dense rows on the rank's device. They are valid until the next are asked for.
        rows
            Some batches, or a piece of one, as indices into that block.
        is_complete
            Whether those batches end here.
        """
        capacity = len(self._buffer)
        batch_size = batches.shape[1]
        n_together = max(1, capacity // max(1, batch_size))
        for first in range(0, len(batches), n_together):
            for start in range(0, max(1, batch_size), capacity):
                rows = batches[first : first + n_together, start : start + capacity]
                dense_rows = np.arange(rows.size, dtype=np.int32).reshape(rows.shape)
                yield self._dense_block(rows.ravel()), dense_rows, start + capacity >= batch_size

    def _dense_block(self, rows: Array) -> DenseBlock:
        block = expand_batch(self._block, rows, self._buffer)
        if self._gpu:
            return DenseBlock(0, *self._gpu.put(block.values, block.beside))
        return block
