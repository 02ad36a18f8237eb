"""Sort columns into attribute lists. This happens once for a job, as splitting a node keeps its entries in order.

A rank that has whole columns sorts them by itself. Ranks that each have some rows of every column use a sample sort.
`class_bits` has the class of each row that the rank has, if that goes into the entries, and is otherwise empty.
"""

from collections import deque
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from bspmine.algorithms.trees import buckets
from bspmine.algorithms.trees.attribute_lists import AttributeLists
from bspmine.algorithms.trees.buckets import BucketedColumn, PairBuffer, buckets_needed, buckets_of, sort_into_entries
from bspmine.algorithms.trees.kernels.sort import as_words
from bspmine.algorithms.trees.splitters import RowSample, choose_splitters, splitters_of_whole
from bspmine.algorithms.trees.tiling import ListTiling
from bspmine.backend.arrays import Bytes, Int64s
from bspmine.data.tables.table import ColumnValues, Table, ValueStore
from bspmine.runtime import World
from bspmine.runtime.memory_budget import MemoryBudget


def sort_whole_columns(
    columns: Mapping[int, ColumnValues],
    are_categorical: Sequence[bool],
    n_rows: int,
    class_bits: Bytes,
    tiling: ListTiling,
    budget: MemoryBudget,
) -> AttributeLists:
    """Return whole lists for the attributes in `columns`, and empty ones for the others."""
    lengths = [n_rows if j in columns else 0 for j in range(len(are_categorical))]
    lists = AttributeLists(lengths, np.array(list(columns), np.int64), tiling, budget)
    n_buckets = buckets_needed(n_rows, budget)
    if n_buckets > 1:
        for j, values in columns.items():
            column = BucketedColumn(j, values, are_categorical[j], range(n_rows), class_bits)
            _sort_in_buckets(lists, column, n_rows, n_buckets, budget)
        return lists

    words = np.empty(n_rows, np.uint64)
    no_halves = np.empty(0, np.int64)
    for j, values in columns.items():
        # A column that is held in several parts would be copied if it were read all at once.
        for first in range(0, n_rows, buckets.CHUNK_ROWS):
            chunk = values.between(first, min(first + buckets.CHUNK_ROWS, n_rows))
            as_words(chunk, are_categorical[j], words[first:])
        entries = lists.buffer_for(j, 0, n_rows)
        sort_into_entries(words, no_halves, are_categorical[j], class_bits, 0, entries)
        lists.commit(j, 0, entries)
    return lists


def _sort_in_buckets(
    lists: AttributeLists, column: BucketedColumn, n_rows: int, n_buckets: int, budget: MemoryBudget
) -> None:
    """Sort a whole column one bucket at a time, which bounds the memory at the cost of a pass for each bucket."""
    splitters = splitters_of_whole(column, RowSample.for_sorting(n_rows, 1, n_buckets), n_buckets)
    sizes = column.assign_buckets(splitters, ValueStore(budget))
    pair_buffer = PairBuffer()
    spare = PairBuffer()
    for number, bucket in enumerate(buckets_of(range(n_buckets), splitters, sizes)):
        column.append_bucket(lists, bucket, column.pairs_of(slice(number, number + 1), sizes, pair_buffer), spare)


class SortedShare(NamedTuple):
    """A rank's part of every list. It has these `positions` of each, and so many entries of each rank's rows."""

    lists: AttributeLists
    positions: list[range]
    entries_by_owner: Int64s


def sample_sort(
    world: World, table: Table, are_categorical: Sequence[bool], class_bits: Bytes, tiling: ListTiling
) -> SortedShare:
    """Sort every column over the ranks, so that rank r gets the r-th part of every list.

    A rank has one bucket of each column, or under a memory limit several, which are sent in as many rounds. It holds
    the splitters and the bucket sizes of only one column at a time.
    """
    n_rounds = buckets_needed(table.rows / world.size, world.budget)
    n_buckets = n_rounds * world.size
    local_numbers = range(world.rank * n_rounds, (world.rank + 1) * n_rounds)
    local_rows = range(*table.local_range(world.rank))
    columns = deque(
        BucketedColumn(j, table.values[j], is_categorical, local_rows, class_bits)
        for j, is_categorical in enumerate(are_categorical)
    )

    # The lists are laid out before any is filled, so all buckets are counted first.
    sample = RowSample.for_sorting(table.rows, world.size, n_rounds)
    store = ValueStore(world.budget)
    buckets_by_column = []
    for j, splitters in enumerate(choose_splitters(world, list(columns), local_rows, sample, n_buckets)):
        sizes = world.allreduce(columns[j].assign_buckets(splitters, store), label="bucket sizes")
        buckets_by_column.append(buckets_of(local_numbers, splitters, sizes))
    positions = [range(own[0].positions.start, own[-1].positions.stop) for own in buckets_by_column]
    lists = AttributeLists(list(map(len, positions)), np.arange(len(columns)), tiling, world.budget)

    entries_by_owner = np.zeros(world.size, np.int64)
    leaving = PairBuffer()
    arriving = PairBuffer()
    for local_buckets in buckets_by_column:
        column = columns.popleft()  # Its rows' buckets are freed as the lists fill.
        sizes = column.bucket_sizes()
        for round_number, bucket in enumerate(local_buckets):
            bucket_of_each_rank = slice(round_number, None, n_rounds)
            pairs = arriving.space_for(len(bucket.positions))
            _, arrived = world.alltoall(
                column.pairs_of(bucket_of_each_rank, sizes, leaving),
                sizes[bucket_of_each_rank],
                label="sort",
                out=pairs,
            )
            entries_by_owner += arrived
            column.append_bucket(lists, bucket, pairs, spare=leaving)
    return SortedShare(lists, positions, entries_by_owner)
