"""Tell a column of numbers that has stray words in it from one of categories that mixes digits and words."""

import re
from collections.abc import Collection
from typing import NamedTuple

from bspmine.data.tables.census import FEW_NUMBERS, FEW_WORDS
from bspmine.data.tables.decimals import NUMBER, is_numeral

_RANGE = re.compile(
    r"[<>≤≥]=? ?\d+|\d+ ?\+|\d+ ?[-–] ?\d+|(\d+[ _-]?)?((or|and)[ _-]?)?(more|less|fewer|plus|over|under|up)", re.I
)
"""A category that stands for several numbers, such as 3+, <5, 5more or 6-10."""


class Mixture(NamedTuple):
    """A column's cells on all ranks: how many are `numbers`, `fractions` and `words`, and some distinct ones."""

    numbers: int
    fractions: int
    words: int
    some_numbers: Collection[str]
    some_words: Collection[str]


def has_stray_words(cells: Mixture, is_target: bool, is_like_ids: bool) -> bool:
    """Whether the column was meant as numbers.

    >>> has_stray_words(Mixture(999, 0, 1, {"0", "1"}, {"unknown"}), False, False)
    True
    >>> has_stray_words(Mixture(999, 0, 1, {"0", "1", "2"}, {"3+"}), False, False)
    False
    """
    has_many_numbers = len(cells.some_numbers) > FEW_NUMBERS
    has_few_words = len(cells.some_words) <= FEW_WORDS
    if not has_many_numbers and has_few_words and cells.words and all(map(_RANGE.fullmatch, cells.some_words)):
        return False
    if cells.numbers >= 100 * cells.words or (cells.words <= 3 and cells.numbers >= 5 * cells.words):
        return True
    if has_many_numbers and has_few_words:
        return True
    if cells.numbers <= cells.words:
        return False
    if has_many_numbers:
        return is_target or (is_like_ids and 2 * cells.fractions > cells.numbers)
    return cells.fractions > 0 and len(cells.some_numbers) >= 2 * len(cells.some_words)


def have_units(categories: Collection[str]) -> bool:
    """Whether the names are many numbers with units, such as 12.5% or $30, which are hardly meant as classes."""
    with_units = sum(is_numeral(name) and not NUMBER.fullmatch(name) for name in categories)
    return with_units > FEW_NUMBERS and 2 * with_units > len(categories)


def are_quantities(cells: Mixture) -> bool:
    """Whether numbers that are held as text are too many, or too fine, to be codes."""
    has_fractions = any(re.search(r"[.,]\d*[1-9]", number) for number in cells.some_numbers)
    return has_fractions or len(cells.some_numbers) > FEW_NUMBERS
