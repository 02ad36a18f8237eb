"""Shuffled mini-batches that are the same at any rank count, and whether the rows are in memory or on disk.

For batches of B rows, the table is cut into B *strata* of consecutive rows. Position j of every batch takes a row from
stratum j. A rank holds whole strata, so it has the same positions in every batch, and no row moves between epochs.

The rows of each stratum are spread once over some *windows*, each of which is small enough to load. An epoch visits the
windows in a new order, and shuffles each stratum's rows within each window. If even a few batches are too large to
load, each batch comes in *pieces* of some strata.
"""

from collections.abc import Iterable, Iterator, Sequence
from functools import lru_cache, partial
from itertools import accumulate, pairwise
from typing import NamedTuple, TypeVar

import numpy as np

from bspmine.backend.arrays import Array, to_host
from bspmine.data.layout import Layout
from bspmine.preprocessing.rows import BLOCK_PART, DenseBlock, DenseRows, RowRange, held_bytes
from bspmine.preprocessing.sparse_shards import SparseBlock, SparseShard
from bspmine.preprocessing.strata import WindowAssignment, shuffle_strata, windows_of_rows
from bspmine.runtime.randomness import random_stream, stream_key

WINDOW_VALUES = 2**19
"""A window has about so many values on all ranks together, unless that is fewer than `_LEAST_STEPS` batches."""
_LEAST_STEPS = 2
_EDGE_BYTES = 40
"""A stratum's edges take so many bytes while they are worked out."""
_INDEX_BYTES = 4
_SHUFFLED_TOGETHER = 2**14
"""Small windows are shuffled in a row, up to so many of a rank's rows. Between steps that code would be cold."""

_Numbers = TypeVar("_Numbers", int, Array)

Block = DenseBlock | SparseBlock


def shares(count: int, n_ranks: int, multiple: int = 1, speeds: Sequence[float] | None = None) -> list[int]:
    """Split the positions of a batch, or any `count` of things. Return each rank's first, and then the count.

    The cuts are at multiples of `multiple`. The parts are in proportion to the ranks' `speeds`. Without those, no rank
    has more than the first.

    >>> shares(100, 3), shares(100, 3, 32)
    ([0, 34, 67, 100], [0, 64, 96, 100])
    """
    n_units = -(-count // multiple)
    # A Layout gives the spare units to the last ranks, so the ranks are laid out from the end.
    if speeds:
        cuts_from_end = np.array(Layout(speeds[::-1]).boundaries(n_units))
    else:
        cuts_from_end = np.arange(n_ranks + 1) * n_units // n_ranks
    return np.minimum(count, (n_units - cuts_from_end[::-1]) * multiple).tolist()


def stretch(
    n_rows: int, batch_size: int, first_position: _Numbers, stop_position: _Numbers
) -> tuple[_Numbers, _Numbers]:
    """Return the range of global rows whose strata fill these positions of the batches, or an array of such ranges.

    >>> stretch(1000, 100, 34, 67)
    (340, 670)
    """
    return first_position * n_rows // batch_size, stop_position * n_rows // batch_size


def windows_for(n_rows: int, batch_size: int, width: int) -> int:
    """Return the number of windows for so many rows of `width` features."""
    steps_per_window = max(_LEAST_STEPS, WINDOW_VALUES // (batch_size * max(1, width)))
    return max(1, (n_rows // batch_size) // steps_per_window)


class _WindowVisit(NamedTuple):
    """One load of an epoch: some strata of a window, which serve these `steps` of the window's batches."""

    window: int
    steps: slice
    first_stratum: int
    stop_stratum: int


class Batches:
    """This rank's part of every mini-batch.

    Parameters
    ----------
    rows
        The rows of this rank's strata, as `stretch` gives them. If they are not resident, they are written once more,
        sorted by window.
    n_rows, batch_size
        The rows of the table and of a batch, on all ranks together.
    first_position, stop_position
        This rank's positions in a batch, which are also the numbers of its strata.
    seed
        The job's seed.
    grain
        A batch that comes in pieces is cut at multiples of this power of two.
    """

    def __init__(
        self,
        rows: DenseRows | SparseShard,
        n_rows: int,
        batch_size: int,
        first_position: int,
        stop_position: int,
        seed: int,
        grain: int = 1,
    ) -> None:
        self.steps = -(-n_rows // batch_size)
        self._n_rows = n_rows
        self._batch_size = batch_size
        self._first_stratum = first_position
        self._stop_stratum = stop_position
        self._seed = seed
        self._first_row = rows.start
        self._n_windows = windows_for(n_rows, batch_size, rows.width)
        n_whole_groups = (n_rows // batch_size) // self._n_windows
        self._assignment = WindowAssignment(self._n_windows, n_whole_groups, stream_key(seed, "windows"))
        self._edges = lru_cache(maxsize=1)(partial(_stratum_edges, n_rows, batch_size, rows.start))
        self._strata_per_piece = self._choose_piece(rows, grain)
        self._window_starts: list[int] = []
        self._rows = rows
        if isinstance(rows, DenseRows) and not rows.resident:
            window_sizes = (self._rows_before(window, stop_position) for window in range(self._n_windows))
            self._window_starts = list(accumulate(window_sizes, initial=rows.start))
            self._rows = self._sorted_by_window(rows)

    def epoch(self, number: int) -> Iterator[tuple[Block, Array, bool]]:
        """Go through the batches of an epoch, several at a time.

        Yields
        ------
        block
            Sparse rows, or dense ones on the rank's device. Their `first` has no meaning.
        order : int32, shape (n_steps, n_positions), on the host
            Row `order[t, j]` of the block is at position j of step t. Only the epoch's last batch may be short, and it
            has −1 for the rows that it lacks.
        is_complete
            Whether these steps end here. If not, there is one step, and its next positions follow.
        """
        visits = self._visits(number)
        blocks: Iterable[Block]
        if self._rows.resident:
            blocks = [self._rows.resident] * len(visits)
        else:
            assert isinstance(self._rows, DenseRows)
            blocks = self._rows.stream([self._stored_range(visit) for visit in visits])
        for block, visit, order in zip(blocks, visits, self._shuffled_orders(number, visits), strict=True):
            yield block, order[visit.steps], visit.stop_stratum == self._stop_stratum

    def _visits(self, epoch: int) -> list[_WindowVisit]:
        """List an epoch's loads. The windows come in random order, but the one with the short batch comes last."""
        last_window = (self.steps - 1) % self._n_windows
        windows = random_stream(self._seed, "windows", epoch).permutation(self._n_windows).tolist()
        windows.remove(last_window)
        windows.append(last_window)
        if self._strata_per_piece is None:
            return [_WindowVisit(window, slice(None), self._first_stratum, self._stop_stratum) for window in windows]
        piece_starts = range(self._first_stratum, self._stop_stratum, self._strata_per_piece)
        pieces = list(pairwise([*piece_starts, self._stop_stratum]))
        return [
            _WindowVisit(window, slice(step, step + 1), first_stratum, stop_stratum)
            for window in windows
            for step in range(self._steps_in(window))
            for first_stratum, stop_stratum in pieces
        ]

    def _shuffled_orders(self, epoch: int, visits: list[_WindowVisit]) -> Iterator[Array]:
        """Yield the `_shuffled_order` of each visit. Those of small visits are made several at a time."""
        rows_per_visit = self._steps_in(0) * (self._stop_stratum - self._first_stratum)
        n_together = max(1, _SHUFFLED_TOGETHER // max(1, rows_per_visit))
        for start in range(0, len(visits), n_together):
            yield from [self._shuffled_order(epoch, visit) for visit in visits[start : start + n_together]]

    def _shuffled_order(self, epoch: int, visit: _WindowVisit) -> Array:
        """Return the rows of a visit's block for all the steps of its window."""
        edges = self._edges(visit.first_stratum, visit.stop_stratum)
        n_steps = self._steps_in(visit.window)
        key = stream_key(self._seed, "piles", epoch, visit.window)
        if self._rows.resident:
            return shuffle_strata(n_steps, edges, visit.first_stratum, visit.window, self._assignment, key)
        # A streamed block has only this window's rows, so it is shuffled as if it were the only window.
        block_edges = np.append(0, np.cumsum(self._rows_in_window(visit.window, np.diff(edges))))
        return shuffle_strata(n_steps, block_edges, visit.first_stratum, 0, self._assignment._replace(n_windows=1), key)

    def _choose_piece(self, rows: DenseRows | SparseShard, grain: int) -> int | None:
        """Return the number of strata in a piece, or None if a whole window is taken at once."""
        budget = rows.world.budget
        are_windows_small = _LEAST_STEPS * self._batch_size * rows.width <= WINDOW_VALUES
        if are_windows_small or (rows.resident and not budget.limit):
            return None
        row_bytes = _INDEX_BYTES
        if isinstance(rows, DenseRows) and not rows.resident:
            row_bytes += rows.row_bytes
        stratum_bytes = _EDGE_BYTES + self._steps_in(0) * row_bytes
        most_strata = max(grain, budget.bytes // BLOCK_PART // stratum_bytes)
        if self._stop_stratum - self._first_stratum <= most_strata:
            return None
        # With a power of two, a budget that differs by a few bytes gives the same cuts.
        return 2 ** (most_strata.bit_length() - 1)

    def _rows_in_window(self, window: int, stratum_length: _Numbers) -> _Numbers:
        """Count the rows that a stratum of this length has in a window."""
        return -((window - stratum_length) // self._n_windows)

    def _steps_in(self, window: int) -> int:
        """Count the batches that a window gives. The longest stratum has a row in each."""
        return self._rows_in_window(window, self.steps)

    def _rows_before(self, window: int, stratum: int) -> int:
        """Count the rows that this rank's strata before this one have in a window. Strata have one of two lengths."""
        short_length = self._n_rows // self._batch_size
        n_strata = stratum - self._first_stratum
        n_rows = stratum * self._n_rows // self._batch_size - self._first_row
        n_long = n_rows - short_length * n_strata
        from_short_strata = (n_strata - n_long) * self._rows_in_window(window, short_length)
        return from_short_strata + n_long * self._rows_in_window(window, short_length + 1)

    def _stored_range(self, visit: _WindowVisit) -> RowRange:
        """Return where a visit's rows lie among the rows that are sorted by window."""
        window_start = self._window_starts[visit.window]
        start = window_start + self._rows_before(visit.window, visit.first_stratum)
        stop = window_start + self._rows_before(visit.window, visit.stop_stratum)
        return start, stop

    def _sorted_by_window(self, rows: DenseRows) -> DenseRows:
        """Copy the rows so that each window's are together, and one read loads them."""
        by_window = DenseRows(rows.world, (rows.start, rows.stop), rows.width, rows.n_extra, rows.dtype)
        by_window.allocate(0 if rows.is_on_disk else held_bytes(rows.world.budget))
        next_free = self._window_starts.copy()
        for block in rows:
            values = to_host(block.values)
            extra = to_host(block.beside)
            windows = self._windows_of(block.first, block.first + len(values))
            order = np.argsort(windows, kind="stable")
            window_changes = 1 + np.flatnonzero(np.diff(windows[order]))
            for members in np.split(order, window_changes):
                window = windows[members[0]]
                by_window.write(next_free[window], values[members], extra[members])
                next_free[window] += len(members)
        return by_window

    def _windows_of(self, start: int, stop: int) -> Array:
        """Return the window of each of these global rows."""
        first_stratum = self._stratum_of(start)
        edges = self._edges(first_stratum, self._stratum_of(stop - 1) + 1)
        return windows_of_rows(start - self._first_row, stop - self._first_row, edges, first_stratum, self._assignment)

    def _stratum_of(self, row: int) -> int:
        return ((row + 1) * self._batch_size - 1) // self._n_rows


def _stratum_edges(n_rows: int, batch_size: int, first_row: int, first_stratum: int, stop_stratum: int) -> Array:
    """Return where these strata begin, and where the last ends, counted from the global row `first_row`."""
    return np.arange(first_stratum, stop_stratum + 1) * n_rows // batch_size - first_row
