"""Find the items that are marks of a missing value, such as NA.

The parsers take such a word for an item like any other, and so need not compare each field with the marks. It is
dropped afterwards by its name.
"""

from collections.abc import Collection, Hashable, Iterable

from bspmine.data.baskets.source import BasketSource
from bspmine.data.names import as_text


def names_that_are_marks(names: Iterable[Hashable], marks: Collection[str]) -> list[Hashable]:
    """Return the names that are among the marks, in any letter case.

    >>> names_that_are_marks(["tea", "NA", -999.0], ["", "na", "-999"])
    ['NA', -999.0]
    """
    if not any(marks):
        return []
    return [name for name in names if (name if type(name) is str else as_text(name)).lower() in marks]


def missing_items(source: BasketSource, names: Iterable[Hashable]) -> list[Hashable]:
    """Return those of a source's item names that stand for a missing value.

    A column's name is never one. Nor is an item of the rules that are being applied, unless the user says so.
    """
    if not source.parts[0].schema.has_items_in_cells:
        return []
    needed = source.needed_items if source.needed_items and source.missing is None else ()
    return [name for name in names_that_are_marks(names, source.marks) if name not in needed]
