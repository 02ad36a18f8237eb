"""Give the keys of partition folders, such as `shop=north`, their meaning for baskets.

A key is one more column. In a long table it may hold ids or items, and in a categorical table it gives an item. In a
one-hot table it is an item if all its values are flags. Where a row lists its items, a key is left out.
"""

from dataclasses import replace

from bspmine.data.baskets.flags import is_missing, parse_flag
from bspmine.data.baskets.source import BasketPart


def with_partitions(parts: list[BasketPart]) -> list[BasketPart]:
    """Return the parts, each with what its keys add to its rows."""
    format = parts[0].schema.format
    if format == "lines" or not any(part.schema.keys for part in parts):
        return parts
    if format == "long":
        return _numbered_by_partition(parts)
    if format == "categorical":
        return [replace(part, key_items=_categorical_items(part)) for part in parts]
    not_flags = {key for part in parts for key, flag in _flags(part).items() if flag is None}
    return [
        replace(part, key_items=tuple(key for key, flag in _flags(part).items() if flag and key not in not_flags))
        for part in parts
    ]


def _unused_values(part: BasketPart) -> dict[str, str | None]:
    """Return the value of each key that holds neither the ids nor a long table's items."""
    values = dict(part.file.partition)
    return {key: values[key] for key in part.schema.unused_keys}


def _flags(part: BasketPart) -> dict[str, bool | None]:
    return {key: parse_flag(value, part.schema.marks) for key, value in _unused_values(part).items()}


def _categorical_items(part: BasketPart) -> tuple[str, ...]:
    values = _unused_values(part).items()
    return tuple(f"{key}={str(value).strip()}" for key, value in values if not is_missing(value, part.schema.marks))


def _numbered_by_partition(parts: list[BasketPart]) -> list[BasketPart]:
    """Number the partitions of a long table, if there are several in which one id might occur."""
    number_of: dict[tuple[str | None, ...], int] = {}
    numbers = [number_of.setdefault(tuple(_unused_values(part).values()), len(number_of)) for part in parts]
    if len(number_of) == 1:
        return parts
    return [replace(part, partition_number=number) for part, number in zip(parts, numbers, strict=True)]
