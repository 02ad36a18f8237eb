"""A sample of a table or of baskets, from which the dry runs take any number of rows."""

import functools
import math
import time
from abc import ABC, abstractmethod
from dataclasses import replace
from itertools import pairwise
from typing import Any

import numpy as np

from bspmine.algorithms.costing import CountEstimator, PilotResult, sample_size
from bspmine.algorithms.data_kinds import Source
from bspmine.data.baskets.blocks import Baskets, size_of, whole
from bspmine.data.baskets.source import BasketSource
from bspmine.data.sampling import scaled_work
from bspmine.data.tables.source import TableSource
from bspmine.data.tables.sparse import with_rows
from bspmine.data.tables.table import Table
from bspmine.runtime import World
from costmodel.records import PilotSummary

_STRETCHES = 16
"""Fewer baskets than the sample has are taken from so many places in it."""


class PilotRows(ABC):
    """The sample `data`, which stands for `all_rows`. A rank holds `row_bytes` for each row that it has read."""

    data: Any
    all_rows: int
    row_bytes: float

    def __init__(self) -> None:
        self.with_rows = functools.cache(self._with_rows)

    @abstractmethod
    def _with_rows(self, rows: int) -> Any:
        """Return so many rows from all over the sample. If it has fewer, they repeat."""

    @abstractmethod
    def pilot_result(self, estimate_counts: CountEstimator, uncertainty: float) -> PilotResult:
        """Return a pilot's result, with what the sample says of reading."""


def draw_sample(world: World, source: Source, seed: int) -> PilotRows:
    """Draw the sample on a World of one rank."""
    if isinstance(source, TableSource):
        return _SampledTable(world, source, seed)
    if isinstance(source, BasketSource):
        return _SampledBaskets(world, source, seed)
    raise TypeError("only tables and baskets can be sampled for dry runs; give the family a `pilot` of its own")


class _SampledTable(PilotRows):
    def __init__(self, world: World, source: TableSource, seed: int) -> None:
        from bspmine.algorithms.tabular.pilot import TableSample

        super().__init__()
        self._sample = TableSample(world, source, sample_size, seed)
        self.data = self._sample.table
        self.all_rows = self._sample.rows
        self.row_bytes = self.data.row_bytes

    def _with_rows(self, rows: int) -> Table:
        n_sampled = self.data.rows
        if rows == n_sampled:
            return self.data
        chosen = np.arange(rows) * max(rows, n_sampled) // rows % n_sampled
        return with_rows(self.data, chosen, [0, rows])

    def pilot_result(self, estimate_counts: CountEstimator, uncertainty: float) -> PilotResult:
        # A sketch has the true bytes of a row, and not eight for each value.
        return replace(self._sample.pilot_result(estimate_counts, uncertainty), spared_bytes=0)


class _SampledBaskets(PilotRows):
    def __init__(self, world: World, source: BasketSource, seed: int) -> None:
        from bspmine.data.baskets.sample import draw

        super().__init__()
        self._began = time.perf_counter()
        self._libraries = source.libraries
        with world.phase("read"):
            drawn = draw(world, source, sample_size, seed)
        self._reading = scaled_work(world.trace(), drawn.read_fraction, source)
        self._rows_read = drawn.rows_read
        self.data = drawn.baskets
        self.all_rows = drawn.total_rows
        self.row_bytes = 4 * sum(size_of(self.data.blocks)) / self.data.rows

    def _with_rows(self, rows: int) -> Baskets:
        n_sampled = self.data.rows
        n_copies, n_more = divmod(rows, n_sampled)
        blocks = list(self.data.blocks) * n_copies
        edges = [math.ceil(n_more * number / _STRETCHES) for number in range(_STRETCHES + 1)]
        for start, stop in pairwise(edges):
            first_row = start * n_sampled // max(1, n_more)
            blocks += self.data.stretch(first_row, first_row + stop - start).blocks
        return whole(blocks, self.data.names)

    def pilot_result(self, estimate_counts: CountEstimator, uncertainty: float) -> PilotResult:
        summary = PilotSummary(self.all_rows, self._rows_read, self.data.rows, time.perf_counter() - self._began)
        data_bytes = self.all_rows * self.row_bytes
        return PilotResult(estimate_counts, uncertainty, summary, data_bytes, self._libraries, *self._reading)
