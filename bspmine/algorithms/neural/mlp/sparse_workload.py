"""The jobs on which calibration times the kernels that take sparse rows. They are like those of workload.py."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from typing import NamedTuple

import numpy as np

from bspmine.algorithms.family import SampleJob
from bspmine.algorithms.neural.architectures.mlp import MLPArchitecture
from bspmine.algorithms.neural.batches import MiniBatch
from bspmine.algorithms.neural.expansion import BatchExpander
from bspmine.algorithms.neural.kernels.optimiser import step_weights
from bspmine.algorithms.neural.kernels.sparse_products import count_by_column
from bspmine.algorithms.neural.mlp.column import backward_pass, forward_pass
from bspmine.algorithms.neural.mlp.network import MLPNetwork
from bspmine.algorithms.neural.mlp.placement import place_in_columns
from bspmine.algorithms.neural.mlp.settings import MLPSettings
from bspmine.algorithms.neural.mlp.slices import LayerSlices
from bspmine.algorithms.neural.replica import Replica
from bspmine.backend.arrays import Array
from bspmine.data.tables.sparse_rows import SparseRows
from bspmine.preprocessing.sparse_shards import SparseBlock, offset_row
from bspmine.runtime import World, random_stream

_SEED = 107
_POOL_ENTRIES = 2**19
"""A job's batches are drawn from rows that have so many entries in all."""


class _SparseMLPCase(NamedTuple):
    widths: tuple[int, ...]
    row_entries: int
    batch_size: int
    n_batches: int
    optimizer: str = "adam"
    activation: str = "relu"

    @property
    def architecture(self) -> MLPArchitecture:
        return MLPArchitecture(self.widths, self.activation, has_sparse_inputs=True)

    @property
    def settings(self) -> MLPSettings:
        return MLPSettings(optimizer=self.optimizer)


_IN_ONE_CALL = (
    _SparseMLPCase((20_000, 100, 2), 50, 256, 6),
    _SparseMLPCase((5_000, 64, 64, 10), 20, 64, 30),
    _SparseMLPCase((100, 100, 2), 14, 256, 80),
    _SparseMLPCase((2_000, 32, 26), 100, 1024, 8),
    _SparseMLPCase((10_000, 2), 30, 512, 100, "sgd"),
    _SparseMLPCase((500, 400, 400, 2), 4, 16, 30, "sgd"),
    _SparseMLPCase((1_000, 256, 256, 4), 8, 1024, 2),
    _SparseMLPCase((40, 16, 16, 16, 1), 2, 8, 2000, "sgd"),
    _SparseMLPCase((200, 100, 2), 3, 256, 60, activation="tanh"),
)
"""These run as on a rank that trains alone, with all batches in one compiled call."""

_BY_BATCH = (
    _SparseMLPCase((20_000, 100, 4), 50, 64, 8),
    _SparseMLPCase((10_000, 50, 2), 10, 16, 30, "sgd"),
    _SparseMLPCase((3_000, 128, 10), 60, 512, 6),
    _SparseMLPCase((100, 8, 2), 5, 32, 200),
)
"""These run as under `exemplar` on several ranks, with a gradient and a step for each batch."""

_BY_LAYER = (
    _SparseMLPCase((20_000, 100, 2), 50, 256, 6),
    _SparseMLPCase((50_000, 4, 2), 50, 256, 20),
    _SparseMLPCase((30_000, 32, 2), 4, 16, 20),
    _SparseMLPCase((2_000, 24, 4), 100, 512, 6),
    _SparseMLPCase((100, 200, 2), 3, 1024, 8, activation="tanh"),
    _SparseMLPCase((50, 8, 2), 4, 16, 100),
)
"""These run as under `column`, with a call for each layer. Their rows are also expanded, and counted."""


def _rows_and_batches(case: _SparseMLPCase, scale: int) -> tuple[SparseBlock, Array]:
    """Return a block whose rows have an entry in each of some equal ranges of the columns, and each batch's rows."""
    stream = random_stream(_SEED, "rows")
    n_columns = case.widths[0]
    n_rows = _POOL_ENTRIES // case.row_entries
    range_width = n_columns // case.row_entries
    indices = stream.integers(range_width, size=(n_rows, case.row_entries), dtype=np.int32)
    indices += range_width * np.arange(case.row_entries, dtype=np.int32)
    indptr = case.row_entries * np.arange(n_rows + 1)
    rows = SparseRows(indptr, indices.ravel(), stream.random(indices.size, np.float32), n_columns)

    targets = (indices[:, :1] % 2).astype(np.float32)
    batches = stream.integers(n_rows, size=(case.n_batches, case.batch_size * scale), dtype=np.int32)
    return SparseBlock(rows, targets, offset_row(np.zeros(n_columns, np.float32))), batches


def _train_whole(world: World, case: _SparseMLPCase, scale: int, in_one_call: bool) -> None:
    with world.phase("read"):  # The time outside the kernels counts only in the algorithm's phase.
        block, batches = _rows_and_batches(case, scale)
        network = MLPNetwork(world, case.architecture, case.settings, batch_size=batches.shape[1])
        optimiser = Replica(world, network, case.settings).optimiser
        for array in (optimiser.gradient, optimiser.first_moments, optimiser.second_moments):
            array.fill(0)  # The first use of a page is slow, which a long run does not notice.

    if in_one_call:
        network.descend(optimiser, block, batches)
        return
    for rows in batches:
        network.loss_and_gradient(optimiser.weights, block, rows, optimiser.gradient, False)
        step_weights(optimiser, len(rows))


def _train_by_layer(world: World, case: _SparseMLPCase, scale: int) -> None:
    with world.phase("read"):
        block, batches = _rows_and_batches(case, scale)
        batch_size = batches.shape[1]
        placement = place_in_columns(case.architecture, n_ranks=1)
        slices = LayerSlices(world, case.architecture, placement, case.settings, batch_size, batch_size)
        slices.optimiser.gradient.fill(0)

    for rows in batches:
        forward_pass(world, slices, MiniBatch(batch_size, [(block, rows)]))
        backward_pass(world, slices, batch_size)

    count_by_column(block.values.between(0, min(len(block.values), batches.size)))
    # These kernels stay on the host, so they need no more rows for a GPU.
    expander = BatchExpander(world, block, case.batch_size, row_multiple=1)
    for _ in expander.expand(batches[:4, : case.batch_size]):
        pass
    world.barrier(label="expanded")


@contextmanager
def training(scale: int) -> Iterator[list[SampleJob]]:
    """Give all the jobs."""
    jobs: list[SampleJob] = []
    jobs += [partial(_train_whole, case=case, scale=scale, in_one_call=True) for case in _IN_ONE_CALL]
    jobs += [partial(_train_whole, case=case, scale=scale, in_one_call=False) for case in _BY_BATCH]
    jobs += [partial(_train_by_layer, case=case, scale=scale) for case in _BY_LAYER]
    yield jobs
