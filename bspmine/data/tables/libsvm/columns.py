"""The names of a LIBSVM table's columns. They are also how a model shows that it was trained on such a table."""

from collections.abc import Sequence
from dataclasses import replace

from bspmine.data.tables.schema import Schema

LABEL = "label"
"""The name of the first column."""


def column_names(first_index: int, last_index: int) -> list[str]:
    """Return the names of all columns of a table whose features have these indices.

    >>> column_names(1, 2)
    ['label', '1', '2']
    """
    return [LABEL, *map(str, range(first_index, last_index + 1))]


def first_index_of(names: Sequence[str]) -> int | None:
    """Return the index of the first feature, 0 or 1, if these are the names of a LIBSVM table's columns.

    >>> first_index_of(["label", "0", "1"]), first_index_of(["label", "x"])
    (0, None)
    """
    for first_index in 0, 1:
        if list(names[:2]) == [LABEL, str(first_index)] and names[-1] == str(first_index + len(names) - 2):
            return first_index
    return None


def without_label(schema: Schema) -> Schema:
    """Return the schema of a model's features alone, if it was trained on LIBSVM. A matrix has only those."""
    if first_index_of(schema.names) is None or schema.columns[0].position == 0:
        return schema
    columns = [replace(column, position=column.position - 1) for column in schema.attributes]
    return Schema(columns, schema.names[1:], has_target=False)
