"""A batch of sparse rows on its way to all ranks, under the strategies `column` and `neuron`.

An entry travels as two integers of a weight's size: its column, and the bits of its value.
"""

import numpy as np

from bspmine.algorithms.neural.batches import MiniBatch
from bspmine.algorithms.neural.kernels.sparse_products import pick_entries
from bspmine.backend.arrays import Array, Int32s
from bspmine.data.tables.sparse_rows import SparseRows, offsets_of
from bspmine.preprocessing.sparse_shards import SparseBlock


class SparseBatch:
    """It takes this rank's rows of a batch apart, and puts all ranks' together. Everything is on the host.

    Attributes
    ----------
    inputs
        The batch that was joined last: a block, and the indices of all its rows.
    """

    inputs: tuple[SparseBlock, Int32s]
    _local_block: SparseBlock

    def local_rows(self, batch: MiniBatch) -> tuple[Array, Array, Array]:
        """Return the lengths of this rank's rows of a batch, their entries with shape (n, 2), and their targets."""
        blocks, pieces = zip(*batch.pieces, strict=True)
        self._local_block = blocks[0]  # All pieces of sparse rows lie in one block.
        rows = np.concatenate(pieces)
        picked = pick_entries(self._local_block, rows)
        integer = np.int32 if picked.data.itemsize == 4 else np.int64
        entries = np.column_stack([picked.indices, picked.data.view(integer)])
        return np.diff(picked.indptr).astype(integer), entries, self._local_block.beside[rows, 0]

    def join(self, lengths: Array, entries: Array) -> None:
        """Make the `inputs` from what `local_rows` gave on all ranks."""
        indices = entries[:, 0].astype(np.int32)
        data = entries[:, 1].copy().view(self._local_block.beside.dtype)
        values = SparseRows(offsets_of(lengths), indices, data, self._local_block.values.n_columns)
        self.inputs = self._local_block._replace(values=values), np.arange(len(lengths), dtype=np.int32)
