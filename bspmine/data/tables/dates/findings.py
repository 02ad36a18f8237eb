"""What one rank has learnt of a column that may hold times. The ranks compare that once they have read their rows.

A *stray* is a cell that is neither missing nor a time in any spelling. A *misfit* of a spelling is a time that is
written in another. Spellings are known by their places in the column's `Spellings`.
"""

import re
from collections.abc import Iterable
from dataclasses import dataclass, field
from itertools import islice
from typing import NamedTuple

from bspmine.data.tables.cells import FoundCell, may_be_time
from bspmine.data.tables.dates.spellings import Spellings
from bspmine.data.tables.summary import FEW_WORDS

PLAIN_NUMBER = r"[-+]?(?:\d+[.,]?\d*|[.,]\d+)(?:e[-+]?\d+)?"
NOT_A_TIME = "nat"
"""NumPy and pandas print a missing time so."""


class CellInRow(NamedTuple):
    """A cell, and its `row` among those of this rank."""

    row: int
    cell: FoundCell


@dataclass
class TimeFindings:
    """A rank stores each chunk by the first spelling that has fitted all its cells, or by the one that is `chosen`.

    Attributes
    ----------
    misfits
        The first misfit of each spelling that has one.
    differences
        For each spelling that would have given other values than were stored, the first such cell.
    declared_kinds
        The kinds of the chunks that came with a type for times.
    durations
        The spellings by which some cell is a duration, and no time of day.
    has_clock
        Whether some value is not a whole number of days.
    short_fields
        The distinct first and last fields of dates such as 13-01-31, where either could be the year.
    longest
        The first of the longest times, which shows the most of their format.
    n_times, n_dates, n_others
        The cells that are times, those that were surely meant as dates, and the strays that were not.
    time_examples, word_examples
        A few distinct times, and a few distinct strays that look like neither a date nor a number.
    """

    spellings: Spellings
    chosen: int | None = None
    misfits: dict[int, CellInRow] = field(default_factory=dict)
    differences: dict[int, FoundCell] = field(default_factory=dict)
    declared_kinds: set[str] = field(default_factory=set)
    durations: set[int] = field(default_factory=set)
    has_clock: bool = False
    short_fields: tuple[set[int], set[int]] = field(default_factory=lambda: (set(), set()))
    longest: str = ""
    first_time: FoundCell | None = None
    first_stray: FoundCell | None = None
    n_times: int = 0
    n_dates: int = 0
    n_others: int = 0
    n_strays: int = 0
    time_examples: set[str] = field(default_factory=set)
    word_examples: set[str] = field(default_factory=set)

    @property
    def has_many_words(self) -> bool:
        """Whether the column is surely text, so that no more of it need be parsed."""
        return len(self.word_examples) > FEW_WORDS

    @property
    def fitting(self) -> list[int]:
        """The spellings that the column may still have, with the most preferred first."""
        if self.chosen is not None:
            return [self.chosen]
        ruled_out = self.misfits.keys() | self.spellings.barred
        return [number for number in range(len(self.spellings.all)) if number not in ruled_out]


def looks_like_time(cell: str, spellings: Spellings) -> bool:
    """Tell whether a trimmed cell has the shape of a time. Most words are turned away before a spelling is compiled."""
    if cell.lower() == NOT_A_TIME:
        return True
    return bool(spellings.n_preferred or may_be_time(cell)) and spellings.has_shape(cell)


def survey_names(names: Iterable[str], marks: frozenset[str], spellings: Spellings) -> tuple[bool, bool]:
    """Tell whether the first distinct cells of a column of text have a time, and whether they have many words.

    A column of times has few distinct words, so any rank that has one of its times finds one among so few cells.
    """
    is_number = re.compile(PLAIN_NUMBER, re.IGNORECASE | re.ASCII).fullmatch
    words = (name for name in names if name.lower() not in marks and not is_number(name))
    are_times = [looks_like_time(word, spellings) for word in islice(words, 2 * (FEW_WORDS + 1))]
    return any(are_times), are_times.count(False) > FEW_WORDS
