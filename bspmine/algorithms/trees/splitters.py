"""Choose the splitters of a sample sort, without any rank holding the whole sample of a column.

A column's *splitters* are the quantiles of its sample, as pairs of (word, row). Even buckets take some hundreds of
samples from each rank, which on thousands of ranks is more than a rank's own rows. So the samples are themselves sorted
over the ranks. Each column has a team of ranks for that, and a far smaller *coarse* sample divides it among them.
"""

from collections.abc import Iterator, Sequence
from typing import NamedTuple, Self

import numpy as np

from bspmine.algorithms.trees.buckets import BucketedColumn
from bspmine.algorithms.trees.kernels.arrays import KEY_SHIFT, LOW_HALF
from bspmine.algorithms.trees.kernels.sort import PAIR_ROW, PAIR_WORD, find_buckets
from bspmine.backend.arrays import Int64s, Int64Table, WordTable
from bspmine.runtime import World

BATCH_COLUMNS = 32
"""The samples of so many columns are sorted at once."""
COARSE_SAMPLES = 8
"""The coarse sample has so many values for each rank of a team."""

_MIN_SAMPLES_PER_BUCKET = 32
_MAX_SAMPLES_PER_BUCKET = 1000
_MIN_SAMPLES_PER_RANK = 256
_MAX_SAMPLES_PER_RANK = 2048
_ROWS_PER_SAMPLE = 64
_GOLDEN_FRACTION = 0x9E3779B9
"""This is the golden ratio's fraction in 32 bits. Its multiples fall in step with no period of the data."""


class RowSample(NamedTuple):
    """A sample of `size` out of `n_rows`. Sample i is a row from the i-th of so many equal ranges."""

    n_rows: int
    size: int

    @classmethod
    def for_sorting(cls, n_rows: int, n_ranks: int, n_rounds: int) -> Self:
        """Return the sample for a sort in which each rank has a bucket in each round."""
        usual = min(max(n_rows // n_ranks // _ROWS_PER_SAMPLE, _MIN_SAMPLES_PER_RANK), _MAX_SAMPLES_PER_RANK)
        per_rank = min(max(usual, _MIN_SAMPLES_PER_BUCKET * n_rounds), _MAX_SAMPLES_PER_BUCKET * n_rounds)
        return cls(n_rows, min(n_rows, per_rank * n_ranks))

    def rows_of(self, samples: Int64s) -> Int64s:
        """Return the rows of the samples that have these numbers."""
        starts = samples * self.n_rows // self.size
        stops = (samples + 1) * self.n_rows // self.size
        fractions = samples * _GOLDEN_FRACTION & LOW_HALF
        return starts + (fractions * (stops - starts) >> KEY_SHIFT)

    def among(self, rows: range) -> Int64s:
        """Return the numbers of the samples that lie in a range of rows."""
        first = rows.start * self.size // self.n_rows
        stop = min(rows.stop * self.size // self.n_rows + 1, self.size)
        nearby = np.arange(first, stop)
        nearby_rows = self.rows_of(nearby)
        return nearby[(rows.start <= nearby_rows) & (nearby_rows < rows.stop)]


def splitters_of_whole(column: BucketedColumn, sample: RowSample, n_buckets: int) -> WordTable:
    """Return the splitters of a column of which this rank has all rows."""
    rows = sample.rows_of(np.arange(sample.size))
    words = column.sample(rows)
    chosen = np.argsort(words, kind="stable")[_quantiles(sample.size, n_buckets)]
    return np.column_stack([words[chosen], rows[chosen].astype(np.uint64)])


def choose_splitters(
    world: World, columns: Sequence[BucketedColumn], local_rows: range, sample: RowSample, n_buckets: int
) -> Iterator[WordTable]:
    """Yield the splitters of each column in turn, with the shape (buckets - 1, 2), on every rank.

    A batch of columns takes the exchanges "coarse samples", "samples" and "samples before", and each column one
    exchange "splitters".
    """
    numbers = sample.among(local_rows)
    rows = sample.rows_of(numbers)
    quantiles = _quantiles(sample.size, n_buckets)
    for first in range(0, len(columns), BATCH_COLUMNS):
        batch = columns[first : first + BATCH_COLUMNS]
        words = np.array([column.sample(rows) for column in batch])
        local_part = _sort_samples(world, words, numbers, sample)

        # All columns' sorted samples lie end to end over the ranks. One rank has each splitter, and the others give 0.
        n_before = world.prefix_sum(len(local_part), label="samples before").item()
        for j in range(len(batch)):
            places = quantiles + (j * sample.size - n_before)
            low, high = np.searchsorted(places, [0, len(local_part)])
            splitters = np.zeros((n_buckets - 1, 2), np.uint64)
            splitters[low:high] = local_part[places[low:high]]
            yield world.allreduce(splitters.view(np.int64), label="splitters").view(np.uint64)


def _quantiles(n_samples: int, n_buckets: int) -> Int64s:
    """Return the places of the splitters among so many sorted samples."""
    return np.maximum(np.arange(1, n_buckets) * n_samples // n_buckets - 1, 0)


def team_size(n_ranks: int, n_columns: int) -> int:
    """Return the number of ranks that sort the sample of each column of a batch."""
    return max(1, n_ranks // n_columns)


def _sort_samples(world: World, words: WordTable, numbers: Int64s, sample: RowSample) -> WordTable:
    """Return this rank's part of all samples as pairs of (word, row), in the order of their columns, words and rows.

    `words` has the shape (columns, samples), with this rank's samples, which have these `numbers`.
    """
    n_columns = len(words)
    n_members = team_size(world.size, n_columns)
    columns = np.arange(n_columns)[:, None]
    parts = columns * n_members + _members_for(world, words, numbers, sample.size, n_members)
    ranks = (parts * world.size // (n_columns * n_members)).ravel()

    labels = columns << KEY_SHIFT | sample.rows_of(numbers)
    pairs = np.column_stack([words.ravel(), labels.ravel().view(np.uint64)])
    pairs = pairs.take(np.argsort(ranks, kind="stable"), axis=0)
    pairs, _ = world.alltoall(pairs, np.bincount(ranks, minlength=world.size), label="samples")

    # Each column's samples arrive in the order of their rows, which a stable sort keeps among equal words.
    pair_columns = (pairs[:, PAIR_ROW] >> KEY_SHIFT).astype(np.uint8)
    pairs[:, PAIR_ROW] &= LOW_HALF
    return pairs.take(np.lexsort((pairs[:, PAIR_WORD], pair_columns)), axis=0)


def _members_for(world: World, words: WordTable, numbers: Int64s, n_samples: int, n_members: int) -> Int64Table:
    """Return the member of its column's team that is to sort each of this rank's samples."""
    members = np.zeros(words.shape, np.int64)
    if n_members == 1:
        return members
    coarse = RowSample(n_samples, min(n_samples, COARSE_SAMPLES * n_members))
    first_number = int(numbers[0]) if len(numbers) else 0
    local_coarse = coarse.among(range(first_number, first_number + len(numbers)))
    coarse_words = np.zeros((len(words), coarse.size), np.uint64)
    coarse_words[:, local_coarse] = words[:, coarse.rows_of(local_coarse) - first_number]
    coarse_words = world.allreduce(coarse_words.view(np.int64), label="coarse samples").view(np.uint64)

    chosen = np.argsort(coarse_words, axis=1, kind="stable")[:, _quantiles(coarse.size, n_members)]
    chosen_words = np.take_along_axis(coarse_words, chosen, axis=1)
    coarse_splitters = np.stack([chosen_words, coarse.rows_of(chosen).astype(np.uint64)], axis=2)
    for j, splitters in enumerate(np.ascontiguousarray(coarse_splitters)):
        members[j] = find_buckets(words[j], first_number, splitters)
    return members
