"""How rows reach a model that was exported to LightGBM: as a matrix of numbers, or as a DataFrame with categories."""

from typing import Any, NamedTuple

import numpy as np

from bspmine.backend.arrays import FloatTable, Int64s
from bspmine.data.tables.categories import meaning
from bspmine.data.tables.source import Schema
from bspmine.data.tables.table import Column

Label = str | int | float


class CategorySlots(NamedTuple):
    """The categories of one column as LightGBM numbers them. A *slot* is such a number.

    LightGBM gives a DataFrame's cell the slot that has its label, and the model treats that as the slot's code.
    """

    labels: list[Label]
    codes: Int64s


def category_slots(column: Column) -> CategorySlots:
    """Return a slot for each category, one for the unseen ones, and another for each category that is a number.

    A model keeps its categories as text, but a DataFrame may hold them as numbers, which pandas does not match to text.

    >>> slots = category_slots(Column("floor", 0, ["1", "2", "roof"]))
    >>> slots.labels, slots.codes.tolist()
    (['1', '2', 'roof', '(unseen)', 1, 2], [0, 1, 2, 3, 0, 1])
    """
    names = column.categories or []
    unseen = "(unseen)"
    while unseen in names:
        unseen = f"({unseen})"
    code_of: dict[Label, int] = {name: code for code, name in enumerate([*names, unseen])}
    for code, name in enumerate(names):
        value = _typed_value(name)
        if value is not None:
            code_of.setdefault(value, code)
    return CategorySlots(list(code_of), np.array(list(code_of.values())))


def _typed_value(name: str) -> int | float | None:
    """Return the truth value or the number that a category spells, or None if it is only text."""
    if name.casefold() in ("true", "false"):
        return name.casefold() == "true"
    number: Any = meaning(name)
    if isinstance(number, str) or abs(number) >= 2**64:
        return None
    return int(number) if number == int(number) else float(number)


def encoded(schema: Schema, data: Any, reading: dict[str, Any]) -> FloatTable:
    """Return new data as a model reads it, with the shape (rows, attributes).

    A category becomes its code, a time its seconds, and a missing value NaN. `reading` are the options of `read_table`.
    """
    from bspmine.data.tables.whole import whole_table

    table = whole_table(data, like=schema, **reading)
    n_attributes = len(schema.attributes)
    matrix = np.empty((table.rows, n_attributes))
    for first, values in table.chunks(0, table.rows, range(n_attributes)):
        matrix[first : first + values.shape[1]] = values.T
    return matrix
