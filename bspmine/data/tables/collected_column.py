"""What one pass over a rank's rows has learnt of a column. A *word* is a cell that is neither a number nor missing."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np

from bspmine.backend.arrays import Array
from bspmine.data.tables.categories import Categories, KnownCategories
from bspmine.data.tables.cells import FindPlace, FoundCell
from bspmine.data.tables.dates.findings import TimeFindings
from bspmine.data.tables.summary import TextSummary


class Padding(NamedTuple):
    """How many numbers of a column have leading zeros, and the range of their digits before any fraction."""

    n_padded: int
    least_width: int
    most_width: int


@dataclass(slots=True)
class CollectedColumn:
    """What a pass has learnt of one column.

    A column of text has `categories`. If they grow too many they are forgotten, and only its `summary` goes on.
    Its `first_missing_mark`, such as `?`, is noted only if its source holds it as text, perhaps for that reason alone.
    A column that is read as times has what was found of those `times`. The `marked_numbers` stand for missing values.
    """

    is_text: bool
    needs_names: bool
    categories: Categories | KnownCategories | None = None
    summary: TextSummary | None = None
    first_word: FoundCell | None = None
    first_missing_mark: FoundCell | None = None
    first_infinity: FindPlace | None = None
    times: TimeFindings | None = None
    padding: Padding | None = None
    marked_numbers: Sequence[float] = ()

    @property
    def is_forgotten(self) -> bool:
        return self.categories is None and self.summary is not None

    def note_infinity(self, numbers: Array, place: Callable[[int], str]) -> None:
        """Note the column's first infinite number, if it is among these. `place` gives the file and line of a row."""
        if self.first_infinity is None:
            is_infinite = np.isinf(numbers)
            if self.marked_numbers:
                is_infinite &= ~np.isin(numbers, self.marked_numbers)
            if is_infinite.any():
                self.first_infinity = partial(place, int(is_infinite.argmax()))

    def note_padding(self, found: Padding) -> None:
        """Note a chunk's numbers that have leading zeros."""
        before = self.padding or found._replace(n_padded=0)
        least_width = min(before.least_width, found.least_width)
        self.padding = Padding(before.n_padded + found.n_padded, least_width, max(before.most_width, found.most_width))
