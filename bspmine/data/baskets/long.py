"""Turn a long table into baskets. Each *line* of such a table has a basket's id and one of its items.

The lines of one basket may stand anywhere in the files, and so on any ranks. The ranks first give each id a row number.
Then each sends its lines to the ranks that hold those rows, which group them.

A rank's lines are one *run* in memory. Under a memory limit, they may be several runs in a scratch file.

Where one id might occur in several partitions of a folder, each basket also gets a *tag* for each of its partitions. A
tag travels as a line does. Its code is -2 minus the partition's number at first, and follows the items' codes later.
"""

from collections.abc import Collection, Hashable
from itertools import repeat
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from bspmine.backend.arrays import Array, Int32s
from bspmine.data.baskets.basket_ids import number_held_ids, number_ids, number_spilled_ids
from bspmine.data.baskets.blocks import BasketBlock, Baskets, checked_rows, numbered
from bspmine.data.baskets.grouping import EntryGrouper
from bspmine.data.baskets.matching import StringRun
from bspmine.data.baskets.shard_ids import ids_of_shard
from bspmine.data.baskets.spill import BlockStore
from bspmine.data.baskets.vocabulary import ItemVocabulary
from bspmine.data.layout import Layout
from bspmine.data.redistribute import Routes
from bspmine.data.scratch import Scratch, SpilledArray, read_scratch
from bspmine.runtime.memory_budget import MemoryBudget
from bspmine.runtime.world import World

_BUDGET_DIVISOR = 3
"""The lines in memory may fill one part in so many of the budget."""
_FIRST_TAG = -2
_LINE_BYTES = 100
_ID_COPIES = 4
"""At the peak of grouping, a line takes `_LINE_BYTES`, and so many copies of its id."""


class _HeldLines(NamedTuple):
    """A run in memory. Line i puts the item `items[i]` in the basket with the id `ids[id_indices[i]]`."""

    ids: pa.Array
    id_indices: Array
    items: Int32s

    def load_id_indices(self) -> Array:
        return self.id_indices

    def codes_and_tags(self) -> Int32s:
        return self.items

    def codes(self) -> Int32s:
        return np.maximum(self.items, -1)


class _SpilledLines(NamedTuple):
    """A run in a scratch file, with the same fields."""

    ids: StringRun
    id_indices: SpilledArray
    items: SpilledArray

    def load_id_indices(self) -> Array:
        return read_scratch(self.id_indices)

    def codes_and_tags(self) -> Int32s:
        return read_scratch(self.items)

    def codes(self) -> Int32s:
        return np.maximum(read_scratch(self.items), -1)


class LongTable:
    """Collects a rank's lines. Those that do not fit in the budget are in `spilled_runs`.

    `marks` are the words that stand for a missing value in the lines so far.
    """

    def __init__(self, budget: MemoryBudget | None) -> None:
        self.spilled_runs: list[_SpilledLines] = []
        self.marks: set[str] = set()
        self._budget = budget or MemoryBudget(0)
        self._most_bytes = self._budget.bytes // _BUDGET_DIVISOR
        self._scratch: Scratch | None = None
        self._held_ids: list[pa.Array] = []
        self._held_codes: list[Array] = []
        self._held_bytes = 0
        self._has_blank_id = False

    def add(self, ids: pa.Array, codes: Array, partition: int | None = None) -> None:
        """Add lines: their ids as large strings, and their items' codes, where -1 stands for no item.

        Their baskets get a tag if the number of their `partition` is given.
        """
        if partition is not None:
            tagged_ids = pc.unique(ids)
            ids = pa.concat_arrays([ids, tagged_ids])
            codes = np.append(codes, np.full(len(tagged_ids), _FIRST_TAG - partition, np.int32))
        self._held_ids.append(ids)
        self._held_codes.append(codes)
        self._held_bytes += _LINE_BYTES * len(ids) + _ID_COPIES * ids.nbytes
        if self._budget.limit and self._held_bytes > self._most_bytes:
            self.spill()

    def spill(self) -> None:
        """Move the lines that are in memory to a new run in the scratch file."""
        self._scratch = self._scratch or Scratch(self._budget.scratch)
        held = self._take_held()
        ids = StringRun.of(held.ids.cast(pa.large_binary()).to_numpy(zero_copy_only=False).tolist(), self._scratch)
        run = _SpilledLines(ids, self._scratch.store(held.id_indices), self._scratch.store(held.items))
        self.spilled_runs.append(run)
        del held
        pa.default_memory_pool().release_unused()

    def _take_held(self) -> _HeldLines:
        """Return the lines in memory as one run, and let go of them."""
        codes = np.concatenate([np.empty(0, np.int32), *self._held_codes])
        line_ids = pa.chunked_array(self._held_ids, pa.large_string()).combine_chunks()
        self._held_ids = []
        self._held_codes = []
        self._held_bytes = 0
        ids, id_indices = number_ids(line_ids)
        self.look_for_blank_ids(ids)
        return _HeldLines(ids, id_indices, codes)

    def look_for_blank_ids(self, ids: pa.Array) -> None:
        """Note whether any of these ids, or parts of ids, is a mark of a missing value."""
        is_blank = pc.is_in(pc.ascii_lower(ids), pa.array(sorted(self.marks), ids.type))
        self._has_blank_id |= bool(pc.any(is_blank).as_py())

    def baskets(
        self,
        world: World,
        layout: Layout,
        vocabulary: ItemVocabulary,
        names: list[Hashable],
        needed: Collection[str] | None = None,
        needs_ids: bool = False,
    ) -> Baskets:
        """Make one data set of all ranks' lines, and return the shard that `layout` gives this rank.

        `names` are those of the local codes that the `vocabulary` has not spilled. If not all names fit in the budget,
        only the `needed` ones are kept, or else the commonest. The shard has its rows' ids if there is one rank, or if
        the job `needs_ids`. The table cannot be used again.
        """
        most_spilled = 0
        if self._budget.limit:
            most_spilled = world.allreduce(len(self.spilled_runs), "max", label="runs").item()

        # If any rank has spilled, all do, so that they number the ids by the same method.
        runs: list[_HeldLines] | list[_SpilledLines]
        if most_spilled:
            self.spill()
            assert self._scratch
            runs = self.spilled_runs
            numbering = number_spilled_ids(world, [run.ids for run in runs], self._scratch, self._most_bytes)
        else:
            runs = [self._take_held()]
            numbering = number_held_ids(world, runs[0].ids)
        agreed = vocabulary.agree(world, names, runs, needed)

        boundaries = layout.boundaries(checked_rows(numbering.n_baskets))
        first_row = boundaries[world.rank]
        grouper = EntryGrouper(self._budget, boundaries[world.rank + 1] - first_row)
        n_names = len(agreed.names)
        for rows, codes in map(_final_entries, runs, numbering.numbers, agreed.recodings, repeat(n_names)):
            self._send(world, rows, codes, boundaries, grouper)
        # A rank with fewer runs than another still takes part in that one's exchanges.
        nothing = np.empty(0, np.int32)
        for _ in range(most_spilled + 1 - len(runs)):
            self._send(world, nothing, nothing, boundaries, grouper)

        store = BlockStore(self._budget)
        has_id_across_partitions = False
        for block in grouper.blocks():
            untagged, most_tags = _without_tags(block, n_names)
            has_id_across_partitions |= most_tags > 1
            store.add(untagged)
        ids = None
        if world.size == 1:
            ids = numbering.first_ids
        elif needs_ids:
            # A run of lines fits in memory, and so do the ids in a round if there are as many rounds as runs.
            ids = ids_of_shard(world, numbering, boundaries, most_spilled + 1, self._scratch)
        return Baskets(
            numbered(store.blocks, first_row),
            agreed.names,
            numbering.n_baskets,
            ids=ids,
            has_blank_id=self._has_blank_id,
            has_id_across_partitions=has_id_across_partitions,
            least_count=agreed.least_count,
            n_left_out=agreed.n_left_out,
        )

    def _send(self, world: World, rows: Array, codes: Array, boundaries: list[int], grouper: EntryGrouper) -> None:
        """Send lines to the ranks that hold their rows, and add the lines that arrive to the `grouper`."""
        if world.size == 1:
            grouper.add(rows, codes)
            return
        owners = np.searchsorted(boundaries, rows, side="right") - 1
        for chosen in self._batches(world, owners, grouper.most_entries):
            routes = Routes(world, owners[chosen])
            local_rows = routes.send(rows[chosen], "lines' baskets") - boundaries[world.rank]
            local_codes = routes.send(codes[chosen], "lines' items")
            grouper.add(local_rows, local_codes)

    def _batches(self, world: World, owners: Array, most_lines: int) -> list[Array] | list[slice]:
        """Return the indices of the lines to send in each exchange, so that no rank receives over `most_lines`."""
        n_batches = 1
        if self._budget.limit:
            lines_by_owner = world.allreduce(np.bincount(owners, minlength=world.size), label="arriving lines")
            n_batches += int(lines_by_owner.max()) // most_lines
        if n_batches == 1:
            return [slice(None)]
        by_owner = np.argsort(owners, kind="stable")
        return [by_owner[batch::n_batches] for batch in range(n_batches)]


def _final_entries(
    run: _HeldLines | _SpilledLines, numbers: Array, new_codes: Int32s | None, n_names: int
) -> tuple[Array, Array]:
    """Return the row number and the final code for each line of a run, whose ids have these `numbers`."""
    codes = run.codes_and_tags()
    tags = np.flatnonzero(codes <= _FIRST_TAG)
    final_codes = run.codes() if len(tags) else codes
    if new_codes is not None:
        # The code -1 indexes the last entry, and so stays -1.
        final_codes = np.append(new_codes, np.int32(-1))[final_codes]
    if len(tags):
        final_codes[tags] = n_names + _FIRST_TAG - codes[tags]
    return numbers.astype(np.int32)[run.load_id_indices()], final_codes


def _without_tags(block: BasketBlock, n_names: int) -> tuple[BasketBlock, int]:
    """Return a block without its tags, and the most that one of its rows had."""
    tags = np.flatnonzero(block.items >= n_names)
    if not len(tags):
        return block, 0
    tags_before = np.searchsorted(tags, block.offsets).astype(np.int32)
    return BasketBlock(block.offsets - tags_before, np.delete(block.items, tags)), int(np.diff(tags_before).max())
