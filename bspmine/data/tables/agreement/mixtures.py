"""Tell a column of numbers that has stray words in it from a column of categories that mixes digits and words.

A *word* is a cell that is neither a number nor missing. docs/tables.md has these rules as a table, with examples.
"""

import re
from collections.abc import Collection
from typing import NamedTuple

from bspmine.data.tables.decimals import is_number, is_numeral
from bspmine.data.tables.summary import FEW_NUMBERS, FEW_WORDS

_RANGE = re.compile(
    r"[<>≤≥]=? ?\d+|\d+ ?\+|\d+ ?[-–] ?\d+|(\d+[ _-]?)?((or|and)[ _-]?)?(more|less|fewer|plus|over|under|up)", re.I
)
"""A category that stands for several numbers, such as 3+, <5, 5more or 6-10."""
_NONZERO_FRACTION = re.compile(r"[.,]\d*[1-9]")
_NUMBERS_PER_RARE_WORD = 100
_MAX_TYPING_ERRORS = 3
_NUMBERS_PER_TYPING_ERROR = 5


class Mixture(NamedTuple):
    """How many of a column's cells on all ranks are numbers, fractions among those, and words.

    The examples are distinct, and are all that there are unless they are over `FEW_NUMBERS` or `FEW_WORDS`.
    """

    n_numbers: int
    n_fractions: int
    n_words: int
    number_examples: Collection[str]
    word_examples: Collection[str]

    @property
    def has_many_numbers(self) -> bool:
        return len(self.number_examples) > FEW_NUMBERS


def has_stray_words(cells: Mixture, is_target: bool, is_like_ids: bool) -> bool:
    """Tell whether the column was meant as numbers. It `is_like_ids` if its values hardly repeat.

    >>> has_stray_words(Mixture(999, 0, 1, {"0", "1"}, {"unknown"}), False, False)
    True
    >>> has_stray_words(Mixture(999, 0, 1, {"0", "1", "2"}, {"3+"}), False, False)
    False
    """
    has_few_words = len(cells.word_examples) <= FEW_WORDS
    words_are_ranges = cells.n_words > 0 and has_few_words and all(map(_RANGE.fullmatch, cells.word_examples))
    if words_are_ranges and not cells.has_many_numbers:
        return False

    words_are_rare = cells.n_numbers >= _NUMBERS_PER_RARE_WORD * cells.n_words
    may_be_typing_errors = (
        cells.n_words <= _MAX_TYPING_ERRORS and cells.n_numbers >= _NUMBERS_PER_TYPING_ERROR * cells.n_words
    )
    if words_are_rare or may_be_typing_errors:
        return True
    if cells.has_many_numbers and has_few_words:
        return True

    if cells.n_numbers <= cells.n_words:
        return False
    if cells.has_many_numbers:
        are_mostly_fractions = 2 * cells.n_fractions > cells.n_numbers
        return is_target or (is_like_ids and are_mostly_fractions)
    return cells.n_fractions > 0 and len(cells.number_examples) >= 2 * len(cells.word_examples)


def are_quantities(cells: Mixture) -> bool:
    """Tell whether numbers that are held as text are too many, or too fine, to be codes."""
    return cells.has_many_numbers or any(map(_NONZERO_FRACTION.search, cells.number_examples))


def have_units(categories: Collection[str]) -> bool:
    """Tell whether the names are many numbers with units, such as 12.5% or $30, which are hardly meant as classes."""
    n_with_units = sum(is_numeral(name) and not is_number(name) for name in categories)
    return n_with_units > FEW_NUMBERS and 2 * n_with_units > len(categories)
