"""Encode a table's rows as dense features, and bring them to the ranks that want them.

After reading, each rank has a *shard* of the table, which is a range of its rows. A strategy may want other ranges: all
rows on every rank, say. A row is then encoded by the rank that read it, and travels as features. Rows travel in
*rounds* of one alltoall each, so that the buffers stay small.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from bspmine.backend.arrays import Array
from bspmine.data.tables.table import Table
from bspmine.preprocessing.features import Features
from bspmine.preprocessing.rows import BLOCK_PART, DenseRows, RowRange, held_bytes, rows_per_block
from bspmine.runtime import World
from bspmine.runtime.memory_budget import MemoryBudget

ROUND_BYTES = 2**23
"""A rank sends or receives about so many bytes in a round, or fewer under a memory limit."""
_EXTRA_CHUNK_ROWS = 2**14

ExtraColumns = Callable[[int, int], Array]
"""Given a start and a stop within the rank's shard, it returns those rows' targets or weights as a matrix."""


def dense_rows(
    world: World,
    table: Table,
    features: Features,
    row_ranges: Sequence[RowRange] | Array | None = None,
    extra_columns: ExtraColumns | None = None,
    bound: float | None = None,
    allowance: float | None = None,
) -> DenseRows:
    """Return this rank's rows as features. All ranks call it together.

    Parameters
    ----------
    table, features
        The table, and the features that were fitted to it.
    row_ranges
        The rows that each rank wants. They move in supersteps "rows", unless every rank has the whole table. By
        default a rank gets its shard, and nothing moves.
    extra_columns
        It gives the columns that are kept beside the features.
    bound
        A standardised feature whose magnitude exceeds it counts as missing, and so becomes 0.
    allowance
        The rows stay in memory if they fit in so many bytes, and else go to disk. By default it is `held_bytes`.
    """
    start, stop = table.local_range(world.rank) if row_ranges is None else map(int, row_ranges[world.rank])
    n_extra = extra_columns(start, start).shape[1] if extra_columns else 0
    rows = DenseRows(world, (start, stop), features.width, n_extra, features.dtype)
    encoder = _RowEncoder(table, features, extra_columns, bound)
    if allowance is None:
        allowance = held_bytes(world.budget)

    view = features.view(table)
    if row_ranges is not None and not table.is_whole:
        rows.allocate(allowance)
        _redistribute(world, encoder, np.asarray(row_ranges), rows)
    elif view is not None and not features.has_missing.any():
        extra = np.empty((len(rows), n_extra), rows.dtype)
        encoder.fill_extra(start, extra)
        rows.storage = [view[start:stop], extra]
    else:
        rows.allocate(allowance)
        encoder.encode_range(rows, start, stop)
    rows.finish()
    return rows


def count_rounds(n_values: float, value_bytes: int, budget: MemoryBudget) -> int:
    """Return the number of rounds, if the busiest rank sends or receives so many values."""
    round_bytes = ROUND_BYTES
    if budget.limit:
        round_bytes = min(round_bytes, budget.bytes // BLOCK_PART)
    return max(1, int(-(-n_values * value_bytes // round_bytes)))


@dataclass
class _RowEncoder:
    """It encodes rows of this rank's shard, with the arguments of `dense_rows`."""

    table: Table
    features: Features
    extra_columns: ExtraColumns | None
    bound: float | None

    def fill_extra(self, start: int, out: Array) -> None:
        """Fill `out` with the extra columns of the rows from `start` on."""
        if self.extra_columns is None:
            return
        for first in range(0, len(out), _EXTRA_CHUNK_ROWS):
            chunk = out[first : first + _EXTRA_CHUNK_ROWS]
            chunk[:] = self.extra_columns(start + first, start + first + len(chunk))

    def encode(self, start: int, values: Array, extra: Array) -> None:
        """Fill both arrays from the rows from `start` on."""
        self.features.encode_into(self.table, start, values)
        self.fill_extra(start, extra)
        if self.bound is not None and values.size and max(values.max(), -values.min()) > self.bound:
            values[(values > self.bound) | (values < -self.bound)] = 0

    def encode_range(self, rows: DenseRows, start: int, stop: int) -> None:
        """Encode these global rows into their place in `rows`: directly if that is in memory, and else by blocks."""
        if not rows.is_on_disk:
            self.encode(start, *rows.host_views(start, stop))
            return
        block_rows = rows_per_block(rows.row_bytes, rows.world.budget)
        value_buffer = np.empty((block_rows, rows.width), rows.dtype)
        extra_buffer = np.empty((block_rows, rows.n_extra), rows.dtype)
        for first in range(start, stop, block_rows):
            values = value_buffer[: stop - first]
            extra = extra_buffer[: stop - first]
            self.encode(first, values, extra)
            rows.write(first, values, extra)


class _RowMessage(NamedTuple):
    """The rows from `first` on that go to one rank in one round, or come from one. The arrays are views of a buffer."""

    first: int
    values: Array
    extra: Array


class _RowTraffic:
    """The rows that this rank sends to each other rank, or those that it receives, cut into equal rounds."""

    def __init__(self, rows: DenseRows, starts: Array, stops: Array, n_rounds: int) -> None:
        self._rows = rows
        self._starts = starts
        self._counts = stops - starts
        self._counts[rows.world.rank] = 0
        self._n_rounds = n_rounds
        self._row_values = rows.width + rows.n_extra
        most_rows_per_round = (-(-self._counts // n_rounds)).sum()
        self._buffer = np.empty(most_rows_per_round * self._row_values, rows.dtype)

    def round(self, number: int) -> tuple[Array, list[int], list[_RowMessage]]:
        """Return a round's flat buffer, the number of its values for each rank, and its messages that have rows."""
        firsts = self._starts + self._counts * number // self._n_rounds
        stops = self._starts + self._counts * (number + 1) // self._n_rounds
        row_counts = stops - firsts
        messages = []
        end = 0
        for rank in np.flatnonzero(row_counts):
            n_rows = int(row_counts[rank])
            begin = end
            middle = begin + n_rows * self._rows.width
            end = begin + n_rows * self._row_values
            values = self._buffer[begin:middle].reshape(n_rows, self._rows.width)
            extra = self._buffer[middle:end].reshape(n_rows, self._rows.n_extra)
            messages.append(_RowMessage(int(firsts[rank]), values, extra))
        return self._buffer[:end], (row_counts * self._row_values).tolist(), messages


def _redistribute(world: World, encoder: _RowEncoder, row_ranges: Array, rows: DenseRows) -> None:
    """Fill `rows`. Those of this rank's own shard are encoded in place, and the others arrive from their ranks."""
    shard_bounds = np.array(encoder.table.bounds)
    wanted_starts, wanted_stops = row_ranges.T
    most_values = most_rows_moved(shard_bounds, wanted_starts, wanted_stops) * (rows.width + rows.n_extra)
    n_rounds = count_rounds(most_values, rows.dtype.itemsize, world.budget)

    shard = encoder.table.local_range(world.rank)
    kept_start, kept_stop = np.clip(shard, rows.start, rows.stop).tolist()
    encoder.encode_range(rows, kept_start, kept_stop)
    # Rows that are already encoded in memory are copied from there.
    kept = range(0) if rows.is_on_disk else range(kept_start, kept_stop)

    outgoing = _RowTraffic(rows, wanted_starts.clip(*shard), wanted_stops.clip(*shard), n_rounds)
    arriving_bounds = shard_bounds.clip(rows.start, rows.stop)
    incoming = _RowTraffic(rows, arriving_bounds[:-1], arriving_bounds[1:], n_rounds)
    for number in range(n_rounds):
        send_buffer, send_lengths, sent = outgoing.round(number)
        receive_buffer, _, received = incoming.round(number)
        _fill_messages(sent, encoder, rows, kept)
        world.alltoall(send_buffer, send_lengths, label="rows", out=receive_buffer)
        for message in received:
            rows.write(*message)


def _fill_messages(messages: list[_RowMessage], encoder: _RowEncoder, rows: DenseRows, kept: range) -> None:
    """Put the rows into a round's outgoing messages. Rows that go to many ranks are encoded only once."""
    encoded: dict[RowRange, list[Array]] = {}
    for first, values, extra in messages:
        stop = first + len(values)
        if first in kept and stop <= kept.stop:
            values[:], extra[:] = rows.host_views(first, stop)
        elif (first, stop) in encoded:
            values[:], extra[:] = encoded[first, stop]
        else:
            encoder.encode(first, values, extra)
            encoded[first, stop] = [values, extra]


def most_rows_moved(shard_bounds: Array, wanted_starts: Array, wanted_stops: Array) -> int:
    """Return the most rows that any rank sends or receives. It makes no array with an entry for each pair of ranks.

    >>> most_rows_moved(np.array([0, 4, 6, 9]), np.array([0, 0, 0]), np.array([9, 9, 9]))
    8
    """
    shard_starts = shard_bounds[:-1]
    shard_stops = shard_bounds[1:]
    n_kept = wanted_stops.clip(shard_starts, shard_stops) - wanted_starts.clip(shard_starts, shard_stops)
    n_received = wanted_stops - wanted_starts - n_kept
    # Below row x, all ranks together want Σ max(0, x − start) − Σ max(0, x − stop) rows.
    n_wanted_below = _sum_of_excesses(shard_bounds, wanted_starts) - _sum_of_excesses(shard_bounds, wanted_stops)
    n_sent = np.diff(n_wanted_below) - n_kept
    return int(max(n_received.max(), n_sent.max()))


def _sum_of_excesses(points: Array, edges: Array) -> Array:
    """Return Σ max(0, point − edge) over all the edges, for each point."""
    edges = np.sort(edges)
    n_below = np.searchsorted(edges, points)
    return n_below * points - np.append(0, np.cumsum(edges))[n_below]
