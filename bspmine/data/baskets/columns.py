"""Decide from the names and values of a table's columns which hold the basket ids, and which the items."""

import csv
import re
from collections.abc import Sequence

from bspmine.data.baskets import printed_lists
from bspmine.data.baskets.flags import are_flags, are_ids
from bspmine.data.baskets.headers import numbered_stem
from bspmine.data.baskets.options import BasketReading
from bspmine.data.baskets.source import BasketSchema
from bspmine.data.baskets.table_sample import SampledCells
from bspmine.data.names import ColumnKey, find, some_of
from bspmine.errors import InputError

ASK_FORMAT = (
    "cannot tell what this table holds; give --basket-column and --item-column for a long table, "
    "or --format lines|onehot|categorical"
)

_SUFFIX = r"(id|no|nr|num|number|code|name)?"
_BASKET_NAME = re.compile(rf"tid|(basket|transaction|trans|txn|order|invoice|receipt|bill|cart|ticket)s?{_SUFFIX}")
_ITEM_NAME = re.compile(rf"(item|product|article|sku|stockcode)s?{_SUFFIX}|(item|product)?description")
_INDEX_NAMES = ("", "unnamed0")
"""The names that pandas' index has in a file, and after that file has been read and written again."""


def named_like_ids(names: Sequence[str]) -> list[int]:
    """Return the columns that have a name such as "order_id"."""
    return _columns_matching(_BASKET_NAME, names)


def named_like_items(names: Sequence[str]) -> list[int]:
    """Return the columns that have a name such as "product"."""
    return _columns_matching(_ITEM_NAME, names)


def is_name_of_ids(name: str) -> bool:
    """Return whether a first column of this name holds ids, in a table that has a basket in each row."""
    letters = _letters_and_digits(name)
    return letters in ("id", "index") or bool(_BASKET_NAME.fullmatch(letters))


def has_long_table_names(names: Sequence[str]) -> bool:
    """Return whether a header has a name such as "order_id", and one such as "product"."""
    return bool(named_like_ids(names) and named_like_items(names))


def is_name(column: ColumnKey | None) -> bool:
    """Return whether the user gave a column by its name, and not by its position or not at all."""
    return column is not None and str(column).lower() != "last" and not str(column).isdecimal()


def _letters_and_digits(name: str) -> str:
    return re.sub(r"[\W_]", "", name.lower())


def _columns_matching(pattern: re.Pattern[str], names: Sequence[str]) -> list[int]:
    return [index for index, name in enumerate(names) if pattern.fullmatch(_letters_and_digits(name))]


def id_keys(given: Sequence[ColumnKey], names: Sequence[str]) -> list[ColumnKey]:
    """Return the columns that --basket-column means. Commas divide them, unless one of the `names` has those commas.

    >>> id_keys(["member", "day"], ["member", "day"]), id_keys(["member", "day"], ["Member, day"])
    (['member', 'day'], ['Member, day'])
    """
    keys: list[ColumnKey] = []
    for key in given:
        is_several = isinstance(key, str) and "," in key and not find(key, names)
        keys += next(csv.reader([str(key)], skipinitialspace=True)) if is_several else [key]
    words = [word.strip().casefold() for key in keys for word in str(key).split(",")]
    for name in names if any(map(is_name, keys)) else ():
        if "," in name and [word.strip().casefold() for word in name.split(",")] == words:
            return [name]
    return keys


def given_id_columns(sample: SampledCells, reading: BasketReading) -> tuple[int, ...]:
    """Return the columns that the user gave as --basket-column."""
    keys = id_keys(reading.basket_column, sample.names)
    return tuple(dict.fromkeys(choose_column(sample, "basket", key, []) for key in keys))


def choose_column(sample: SampledCells, role: str, given: ColumnKey | None, guesses: list[int]) -> int:
    """Return the column for the role "basket" or "item": the one that is `given`, or else the only one guessed."""
    if given is None:
        found = [column for column in guesses if column < len(sample.columns)] or guesses
    else:
        # The table's own columns come first, so that "last" is not a partition's key.
        found = find(given, sample.columns) or find(given, sample.names)
    if len(found) == 1:
        return found[0]
    is_absent = given is not None and not found
    cause = f"no column {given!r}" if is_absent else f"cannot tell which column is the {role}"
    raise InputError(
        f"{sample.where}: {cause}; give --{role}-column as a number from 1 or one of {some_of(sample.names)}"
    )


def schema_of(sample: SampledCells, format: str, reading: BasketReading) -> BasketSchema:
    """Return the schema of a long, one-hot or categorical table, or of one that has a basket's items across a row."""
    if format == "long":
        return _long_schema(sample, reading)
    id_columns = given_id_columns(sample, reading) or guessed_id_columns(sample, format)
    if not sample.other_than(id_columns):
        raise InputError(f"{sample.where}: has only a column of ids; check --separator")
    return BasketSchema(format, sample.columns, id_columns, keys=sample.keys, marks=sample.marks)


def cells_schema(sample: SampledCells, item_column: int) -> BasketSchema:
    """Return the schema of a table that has a whole basket, as text, in each cell of this column."""
    if item_column >= len(sample.columns):
        raise InputError(f"{sample.where}: {sample.names[item_column]!r} is a folder's key, not a column of baskets")
    cells = sample.column(item_column)
    has_printed_lists = printed_lists.are_lists(cells)
    if has_printed_lists:
        cells = [printed_lists.inside_brackets(cell) or "" for cell in cells]
    has_commas_in_lists = has_printed_lists and any("," in cell for cell in cells)
    separator = "," if has_commas_in_lists else printed_lists.inner_separator(cells) or ","
    return BasketSchema(
        "lines",
        sample.columns,
        item_column=item_column,
        inner_separator=separator,
        has_printed_lists=has_printed_lists,
        marks=sample.marks,
    )


def _long_schema(sample: SampledCells, reading: BasketReading) -> BasketSchema:
    """Return a long table's schema. Of just two columns with unknown names, the first has the ids."""
    id_guesses = named_like_ids(sample.names)
    if len(sample.columns) == 2 and not id_guesses:
        id_guesses = [0]
    id_columns = given_id_columns(sample, reading) or (choose_column(sample, "basket", None, id_guesses),)

    item_guesses = [column for column in named_like_items(sample.names) if column not in id_columns]
    item_column = choose_column(sample, "item", reading.item_column, item_guesses or sample.other_than(id_columns))
    if item_column in id_columns:
        name = sample.names[item_column]
        raise InputError(f"{sample.where}: the basket and the item are both column {name!r}; name two columns")
    return BasketSchema("long", sample.columns, id_columns, item_column, keys=sample.keys, marks=sample.marks)


def guessed_id_columns(sample: SampledCells, format: str) -> tuple[int, ...]:
    """Return the column of ids, if there is one, in a table that has a basket in each row."""
    if _first_column_holds_ids(sample, format):
        return (0,)
    if format == "onehot":
        return tuple(column for column in named_like_ids(sample.columns) if are_ids(sample.column(column)))[:1]
    return ()


def _first_column_holds_ids(sample: SampledCells, format: str) -> bool:
    name = _letters_and_digits(sample.columns[0])
    values = sample.column(0)
    is_before_numbered = numbered_stem(sample.columns[1:]) is not None and numbered_stem(sample.columns) is None
    if name in _INDEX_NAMES or (format == "lines" and is_before_numbered):
        return len(set(values)) == len(values)
    if format == "onehot" and are_ids(values):
        return True
    if format == "onehot" and are_flags(values):
        return False  # A column of flags is an item, whatever it is called.
    return is_name_of_ids(name)
