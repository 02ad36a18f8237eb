"""Recognise *flags*: the cells of a one-hot table, which say whether their column's item is in their row's basket."""

from collections.abc import Collection, Iterable, Sequence

from bspmine.data.names import as_text

_SPELLINGS = (
    (("1", "1.0", "1,0", "1.00", "1,00"), ("0", "0.0", "0,0", "0.00", "0,00")),
    (("true", "t"), ("false", "f")),
    (("yes", "y"), ("no", "n")),
    (("x",), ()),
)
"""Each way to spell flags has its words for an item that is there, and for one that is not."""

_FLAGS = {
    "": False,
    **{word: True for present, _ in _SPELLINGS for word in present},
    **{word: False for _, absent in _SPELLINGS for word in absent},
}


def is_missing(value: object, marks: Collection[str]) -> bool:
    """Return whether a value is None, or one of the `marks` for a missing value, which are in lower case."""
    return value is None or as_text(value).strip().lower() in marks


def parse_flag(value: object, marks: Collection[str] = ()) -> bool | None:
    """Return whether a cell says that the item is there, or None if it is no flag. A missing value says no."""
    if is_missing(value, marks):
        return False
    return _FLAGS.get(as_text(value).strip().lower())


def are_flags(values: Iterable[object]) -> bool:
    return all(parse_flag(value) is not None for value in set(values))


def are_flags_of_one_spelling(cells: Iterable[str]) -> bool:
    """Return whether there are cells, and all are flags that are spelled alike. Items such as x and y are not.

    >>> are_flags_of_one_spelling(["Yes", "no", ""]), are_flags_of_one_spelling(["x", "y"])
    (True, False)
    """
    words = {cell.lower() for cell in cells}
    return bool(words) and any(words <= {"", *present, *absent} for present, absent in _SPELLINGS)


def has_both_flags(cells: Iterable[str]) -> bool:
    """Return whether some cells say that an item is there, and some that it is not."""
    return {True, False} <= {parse_flag(cell) for cell in set(cells)}


def are_ids(values: Sequence[object]) -> bool:
    """Return whether a column's values are all different, and not all flags."""
    return not are_flags(values) and len(set(values)) == len(values)
