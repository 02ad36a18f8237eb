"""What boosting holds in a rank's memory, and how it keeps to a budget. All ranks work out the same."""

import math
from dataclasses import dataclass
from typing import Self

from bspmine.algorithms.boosting.histogram_layout import HistogramLayout
from bspmine.algorithms.boosting.kernels.layout import N_SUMS
from bspmine.algorithms.boosting.settings import BoostingSettings
from bspmine.errors import InputError
from bspmine.runtime.memory_budget import MemoryBudget
from costmodel.words import size

CELL_BYTES = 8 * N_SUMS
ROW_BYTES = 20
"""A row has a target, a weight, its number and its place in the order."""
OUTPUT_BYTES = 16
"""For each output, a row has a score, a gradient and a hessian."""

_BLOCK_ROWS = 2**18
_DEVICE_BLOCK_ROWS = 2**24
_LEAST_BLOCK_ROWS = 64
_BATCH_BYTES = 2**28
"""The histograms of one batch take at most so many bytes."""

# The parts of the budget. The table that was read has another eighth.
_HISTOGRAM_PART = 3 / 8
_RESIDENT_PART = 1 / 4
_WORKING_PART = 1 / 16
"""The blocks that are being worked on, which may be there twice."""
_DEVICE_PART = 1 / 2


def bytes_of_row(n_attributes: int, n_outputs: int) -> int:
    """Return the bytes that a block has for a row. Its bins are there twice, once in whole words."""
    return n_attributes + 8 * math.ceil(n_attributes / 8) + ROW_BYTES + OUTPUT_BYTES * n_outputs


@dataclass(frozen=True)
class BoostingShape:
    """The sizes of a job on its busiest rank.

    Attributes
    ----------
    n_rows, n_attributes
        The rows that it holds, and the attributes that it holds of each.
    summed_cells, searched_cells
        The cells of a node's histogram that it sums, and those that it keeps and searches.
    """

    n_rows: int
    n_attributes: int
    n_outputs: int
    summed_cells: int
    searched_cells: int

    @classmethod
    def of(cls, n_rows: int, n_outputs: int, layout: HistogramLayout, holds_only_owned: bool) -> Self:
        """Return the shape on a rank that holds all attributes, or only those that it owns."""
        n_attributes = int(layout.bounds[-1])
        if holds_only_owned:
            n_attributes = math.ceil(n_attributes / layout.n_owners)
        summed_cells = layout.owner_cells * (1 if holds_only_owned else layout.n_owners)
        return cls(n_rows, n_attributes, n_outputs, summed_cells, layout.owner_cells)

    @property
    def row_bytes(self) -> int:
        return bytes_of_row(self.n_attributes, self.n_outputs)


@dataclass(frozen=True)
class Footprint:
    """How a job fits in a budget.

    Attributes
    ----------
    n_blocks
        The blocks that a rank's rows are cut into.
    host_rows, device_rows
        So many rows may stay in host memory, and on a GPU. The others go to scratch files, or to the host.
    spilled_fraction
        About so many of the busiest rank's rows are in scratch files, if it has no GPU.
    most_parents
        The most leaves that are expanded in one batch.
    """

    n_blocks: int
    host_rows: float
    device_rows: float
    spilled_fraction: float
    most_parents: int

    @classmethod
    def of(cls, shape: BoostingShape, settings: BoostingSettings, budget: MemoryBudget) -> Self:
        """Return the footprint, or refuse a job whose histograms do not fit."""
        block_rows = _DEVICE_BLOCK_ROWS if budget.device_bytes else _BLOCK_ROWS
        least_bytes = min(budget.bytes, budget.device_bytes or budget.bytes)
        fitting_rows = int(_WORKING_PART * least_bytes / settings.threads / shape.row_bytes)
        block_rows = max(_LEAST_BLOCK_ROWS, min(block_rows, fitting_rows))
        n_blocks = settings.threads * max(1, math.ceil(shape.n_rows / block_rows / settings.threads))

        all_bytes = shape.n_rows * shape.row_bytes
        host_rows = math.inf
        if budget.limit and all_bytes > _RESIDENT_PART * budget.bytes:
            host_rows = _RESIDENT_PART * budget.bytes / shape.row_bytes
        device_rows = _DEVICE_PART * (budget.device_bytes or 0) / shape.row_bytes
        spilled_fraction = max(0.0, 1 - host_rows / max(1, shape.n_rows))
        return cls(n_blocks, host_rows, device_rows, spilled_fraction, _most_parents(shape, settings, budget))


def _most_parents(shape: BoostingShape, settings: BoostingSettings, budget: MemoryBudget) -> int:
    """Each leaf that could be chosen keeps a histogram. A parent takes one for each thread, and two more."""
    pool_bytes = CELL_BYTES * shape.searched_cells * (settings.max_leaves - 1)
    parent_bytes = CELL_BYTES * (settings.threads * shape.summed_cells + 2 * shape.searched_cells)
    free_bytes = (_HISTOGRAM_PART if budget.limit else 1) * budget.bytes - pool_bytes
    if free_bytes < parent_bytes:
        needed = size(pool_bytes + parent_bytes)
        raise InputError(
            f"the histograms of {settings.max_leaves:,} leaves take {needed}, too much for {budget}; "
            "give more memory or more ranks, or lower --max-leaves or --bins"
        )
    return int(max(1, min(settings.max_leaves - 1, min(free_bytes, _BATCH_BYTES) // parent_bytes)))
