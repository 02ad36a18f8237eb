"""The sample with which the pilot of a table begins. Drawing it also shows what reading the whole table would take."""

import time
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from bspmine.algorithms.costing import CountEstimator, EstimatedCounts, PilotResult, refusal_by
from bspmine.data.sampling import largest_row_group, scaled_work
from bspmine.data.tables import store_parts
from bspmine.data.tables.agreement.categories import check_names_fit
from bspmine.data.tables.categories import bytes_of
from bspmine.data.tables.messages import ColumnMessages
from bspmine.data.tables.sample import draw
from bspmine.data.tables.source import TableSource
from bspmine.data.tables.sparse_budget import check_fits
from bspmine.runtime import World
from bspmine.runtime.memory_budget import MemoryBudget
from costmodel.records import PilotSummary


class TableSample:
    """A sample `table` of the source, which has `rows` in all. The pilot's time is counted from its drawing.

    `wanted` returns the rows that the sample should have, given the rows of the source.
    """

    def __init__(self, world: World, source: TableSource, wanted: Callable[[int], int], seed: int) -> None:
        self._began = time.perf_counter()
        self._source = source
        self._group_rows = largest_row_group(source)
        self._messages = ColumnMessages(source.name, source.parts[0].names, source.plan)
        with world.phase("read"):
            self.table, self.rows, self._rows_read = draw(world, source, wanted, seed)
        self._shared_reading, self._serial_reading = scaled_work(world.trace(), self._rows_read / self.rows, source)

    def pilot_result(
        self, estimate_counts: CountEstimator, uncertainty: float, remarks: Sequence[str] = ()
    ) -> PilotResult:
        """Return the pilot's result: the family's estimates, with what the sample says of reading and memory."""
        name_bytes = np.zeros(len(self._messages.plan.wanted), np.int64)
        for column in self.table.columns:
            if column.categories:
                name_bytes[self._messages.plan.wanted.index(column.position)] = bytes_of(column.categories)
        row_bytes = self.table.row_bytes
        is_sparse = self.table.sparse is not None

        def estimate_if_readable(strategy: str, n_ranks: int, budget: MemoryBudget) -> EstimatedCounts:
            estimated = estimate_counts(strategy, n_ranks, budget)
            why_unreadable = refusal_by(partial(check_names_fit, name_bytes, budget, self._messages))
            why_unreadable = why_unreadable or refusal_by(partial(store_parts.check_budget, self._source, budget))
            if is_sparse and not why_unreadable:
                shard_bytes = self.rows * row_bytes / n_ranks
                n_columns = len(self.table.names)
                why_unreadable = refusal_by(partial(check_fits, "the table", shard_bytes, n_columns, budget))
            return replace(estimated, problem=why_unreadable or estimated.problem)

        return PilotResult(
            estimate_if_readable,
            uncertainty,
            PilotSummary(self.rows, self._rows_read, self.table.rows, time.perf_counter() - self._began),
            data_bytes=self.rows * row_bytes,
            libraries=self._source.libraries,
            shared_reading=self._shared_reading,
            serial_reading=self._serial_reading,
            remarks=remarks,
            spared_bytes=0 if is_sparse else self.rows * (8 * len(self.table.values) - row_bytes),
            reading_bytes=self._reading_bytes,
        )

    def _reading_bytes(self, n_ranks: int, budget: MemoryBudget) -> float:
        """Return the bytes with which a rank decodes a store's chunks, or the row groups of Parquet that it shares."""
        if self._source.has_stores:
            return store_parts.reading_bytes(self._source)
        if not self._group_rows or n_ranks == 1:
            return 0.0
        from bspmine.data.shared_groups import sharing_bytes  # It loads Arrow.

        return sharing_bytes(self._group_rows, len(self.table.columns), self.rows / n_ranks, budget)
