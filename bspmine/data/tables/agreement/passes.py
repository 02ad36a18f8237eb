"""A rank's passes over its rows, and the small exchanges by which the ranks compare what they have found.

Most tables are read once. Another pass follows if a column turns out to be text after a rank has taken it for numbers,
if it holds codes with leading zeros, if a rank has misjudged a column of times, if the target's classes need more
digits than a float has, or if names that were forgotten turn out to be needed.
A column's *index* is its place among those that are read. A *word* is a cell that is neither a number nor missing.
"""

from collections.abc import Callable, Iterable
from typing import NamedTuple

import numpy as np

from bspmine.data.tables.cells import FoundCell
from bspmine.data.tables.collected_column import CollectedColumn
from bspmine.data.tables.collector import Collector, PassTypes
from bspmine.data.tables.messages import ColumnMessages
from bspmine.runtime.world import World

SHOWN_LETTERS = 60
"""A message shows at most so much of a cell."""

ReadRows = Callable[[Callable[[], Collector]], Collector]
"""A function that returns a collector with this rank's rows. Its argument makes an empty one."""


class TimeType(NamedTuple):
    """The `kind` of a column's times, and their format if they are text that is not in a standard one."""

    kind: str
    date_format: str | None


class TablePasses:
    """Makes the first pass at once, and any further one on request. All ranks make each exchange together.

    Attributes
    ----------
    types, collector
        How the latest pass took the columns, and what it found.
    first_words
        This rank's first word in each column. They outlive their pass, since a pass looks for none in known text.
    with_words
        The indices of the columns in which some rank has found a word.
    with_codes
        The indices of the columns of numbers that are read as text for their leading zeros.
    time_types
        The type of each column of times, by its index.
    is_sample
        Whether all ranks' rows are only some of the source's.
    has_exact_labels
        Whether the target holds numbers that were read again as text, to keep all their digits.
    """

    def __init__(self, world: World, messages: ColumnMessages, read_rows: ReadRows, is_sample: bool) -> None:
        self.world = world
        self.messages = messages
        self.plan = messages.plan
        self._read_rows = read_rows
        self.is_sample = is_sample
        times = self.positions(filter(self.plan.must_be_time, range(len(self.plan.wanted))))
        self.types = PassTypes(
            self.plan.text - times, self.plan.categorical_by_user, dict.fromkeys(times), finds_times=True
        )
        self.collector = self._read()
        self.types = self.types._replace(finds_times=False)
        self.first_words = [column.first_word for column in self.columns]
        self.with_words: set[int] = set()
        self.with_codes: set[int] = set()
        self.time_types: dict[int, TimeType] = {}
        self.has_exact_labels = False

    @property
    def columns(self) -> list[CollectedColumn]:
        return self.collector.columns

    def read_again(self, types: PassTypes) -> None:
        """Replace the collector by that of a new pass."""
        del self.collector  # Its rows must not be held beside the new ones.
        self.types = types
        self.collector = self._read()

    def _read(self) -> Collector:
        return self._read_rows(lambda: Collector(self.messages, self.types, self.world.budget))

    def positions(self, indices: Iterable[int]) -> frozenset[int]:
        """Return the places in the source of the columns with these indices."""
        return frozenset(self.plan.wanted[index] for index in indices)

    def on_any_rank(self, *flags: list[bool]) -> list[set[int]]:
        """For each list, which has a flag for each column, return the indices at which some rank has the flag set."""
        on_any = self.world.allreduce(np.array(flags, np.uint8), "max", label="types")
        return [set(np.flatnonzero(row).tolist()) for row in on_any]

    def from_first_finder(self, find: Callable[[], str] | None) -> str:
        """Return what `find` returns on the lowest rank that has such a function, or nothing if no rank has."""
        world = self.world
        candidate = world.size if find is None else world.rank
        first_finder = world.allreduce([candidate], "min", label="first finder").item()
        if first_finder == world.size:
            return ""
        finding = find() if find and world.rank == first_finder else ""
        return world.broadcast_object(finding, first_finder, label="finding")

    def describe_first(self, cell: FoundCell | None) -> str:
        """Return the place and the text of the first among the ranks' cells, or nothing if no rank has one."""
        if cell is None:
            return self.from_first_finder(None)
        shown = cell.text[:SHOWN_LETTERS]
        if len(cell.text) > SHOWN_LETTERS:
            shown += "…"
        return self.from_first_finder(lambda: f"{cell.place()} has {shown!r}")

    def describe_first_word(self, index: int) -> str:
        """Return the place and the text of a column's first word on any rank."""
        return self.describe_first(self.first_words[index])
