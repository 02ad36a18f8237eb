"""The *marks* of a table, which are the words that stand for a missing value in text."""

import math
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property

from bspmine.data.names import MISSING
from bspmine.data.tables.reading import TableReading


@dataclass(frozen=True)
class MissingMarks:
    """The `words` in lower case, with the empty one. They are the default ones unless a user has `named` them."""

    words: frozenset[str] = MISSING
    named: bool = False

    @cached_property
    def numbers(self) -> list[float]:
        """The marks that are numbers. In a column of numbers they match every spelling.

        >>> MissingMarks(frozenset(["", "-999", "na", "nan"])).numbers
        [-999.0]
        """
        numbers = []
        for word in sorted(self.words):
            with suppress(ValueError):
                numbers.append(float(word))
        return [number for number in numbers if not math.isnan(number)]

    @cached_property
    def usual_spellings(self) -> list[str]:
        """How the marks are mostly written, for a parser that compares cells exactly."""
        cased = {spelling for word in self.words for spelling in (word, word.upper(), word.title())}
        after_space = {" ", " ?", " NA"}
        return sorted(cased | {spelling for spelling in after_space if spelling.strip().lower() in self.words})

    def without(self, names: Iterable[str]) -> frozenset[str]:
        """Return the words that are none of these names in any letter case. The empty one always stays."""
        return self.words.difference(name.lower() for name in names) | {""}


def missing_marks(reading: TableReading) -> MissingMarks:
    """Return the marks that the user names, or else those that were named for the model, or else the default ones."""
    named = reading.missing
    if named is None and reading.like and reading.like.columns[0].missing:
        named = tuple(reading.like.columns[0].missing)
    return MissingMarks() if named is None else MissingMarks(frozenset(named), named=True)
