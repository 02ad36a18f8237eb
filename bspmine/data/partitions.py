"""Read the keys of a folder that is partitioned as `shop=north/year=2024/`, as Hive, Spark, Arrow and DuckDB write it.

Each such folder gives all rows below it one more column. Its *key* is the column's name.
"""

import os
from collections.abc import Sequence
from pathlib import PurePath
from urllib.parse import unquote

from bspmine.data.files import File
from bspmine.errors import InputError

Partition = tuple[tuple[str, str | None], ...]
"""The key and the value of each partition folder above a file, outermost first. None is a missing value."""

_NULL_VALUES = "__HIVE_DEFAULT_PARTITION__", "NULL", ""
"""The values that stand for a missing one. DuckDB has written the second."""


def is_partition_folder(name: str) -> bool:
    """Tell whether a folder's name has a key, and an equals sign after it."""
    return name.find("=") > 0


def partition_of(path: str, root: str) -> Partition:
    """Return the partition of a file, from the folders between the `root` and the file.

    >>> partition_of("run=1/sales/shop=St%20Ives/year=__HIVE_DEFAULT_PARTITION__/a=b.csv", "run=1/sales")
    (('shop', 'St Ives'), ('year', None))
    """
    partition = []
    for folder in PurePath(os.path.relpath(path, root)).parent.parts:
        if is_partition_folder(folder):
            key, _, value = folder.partition("=")
            partition.append((_unescaped(key), None if value in _NULL_VALUES else _unescaped(value)))
    return tuple(partition)


def _unescaped(text: str) -> str:
    """Undo percent-escapes. Bytes that are not UTF-8 stay as escapes, so that two values never become one."""
    stored_text = os.fsencode(text).decode(errors="backslashreplace")
    return unquote(stored_text, errors="backslashreplace")


def keys_of(file: File) -> tuple[str, ...]:
    """Return the names of the columns that a file's folders give."""
    return tuple(key for key, _ in file.partition)


def check_same_keys(files: Sequence[File]) -> None:
    """Refuse files that do not all lie under the same keys, in the same order. An empty file may lie anywhere."""
    filled = [file for file in files if file.size]
    for file in filled:
        keys = keys_of(file)
        if len({key.casefold() for key in keys}) < len(keys):
            raise InputError(f"{file.path}: two of its folders have the same key; rename one, or name the outer one")
        if keys != keys_of(filled[0]):
            raise InputError(
                f"{file.path}: is partitioned by {_described(file)}, and {filled[0].path} by {_described(filled[0])}; "
                "put all files under the same keys, or name those that are with a glob"
            )


def _described(file: File) -> str:
    return "/".join(f"{key}=…" for key in keys_of(file)) or "no key"
