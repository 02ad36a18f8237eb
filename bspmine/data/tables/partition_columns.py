"""Make columns of the keys of partition folders such as `shop=north/`. They come after a file's own columns.

A key is typed by its values as text is. But the folders have their own mark for a missing value, so among words `NA`
is a value. A column's *position* is its place in the source, from 0.
"""

from collections.abc import Sequence
from dataclasses import replace

from bspmine.data.files import File
from bspmine.data.names import ColumnKey, Finder, find
from bspmine.data.tables.cells import is_surely_word
from bspmine.data.tables.marks import missing_marks
from bspmine.data.tables.reading import TableReading
from bspmine.data.tables.source import TablePart


def keys_of_words(files: Sequence[File], reading: TableReading) -> set[str]:
    """Return the keys that have a word among their values, which is neither a number nor a mark for a missing one."""
    distinct = {pair for file in files for pair in file.partition}
    marks = missing_marks(reading).words
    return {key for key, value in distinct if value is not None and is_surely_word(value, marks)}


def with_keys(part: TablePart, word_keys: set[str], reading: TableReading) -> TablePart:
    """Return a part with a column for each of its keys, unless the file has one of that name."""
    if not part.file.partition or part.format == "arff":
        return part
    own = Finder(part.names)
    added = {key: value for key, value in part.file.partition if not own.named(key) and _is_of_use(key, reading)}
    text = {position for position, key in enumerate(added, len(part.names)) if key in word_keys}
    return replace(
        part,
        names=(*part.names, *added),
        key_values=tuple(added.values()),
        text=part.text | text,
        strings=part.strings | text,
    )


def _is_of_use(key: str, reading: TableReading) -> bool:
    """Tell whether a key is to be a column. One that a model never saw must not count among the columns that it did."""
    if reading.like is None:
        return True
    return bool(Finder(reading.like.names).named(key)) or any(Finder([key]).named(str(kept)) for kept in reading.keep)


def for_own_columns(reading: TableReading, part: TablePart, n_padding: int) -> TableReading:
    """Return the options as they are meant of a file with keys, whose own last `n_padding` columns are empty.

    `last` stays the file's last column, so that it means the same for one file and for its folder.
    """
    n_used = part.width - n_padding
    names_last = bool(Finder(part.names).named("last"))

    def numbered(key: ColumnKey) -> ColumnKey:
        return n_used if str(key).strip().lower() == "last" and not names_last else key

    target = None if reading.target is None else numbered(reading.target)
    categorical = [numbered(key) for key in reading.categorical]
    named = {position for key in (target or "last", *categorical) for position in find(key, part.names)}
    padding = [position + 1 for position in range(n_used, part.width) if position not in named]
    ignore = [*map(numbered, reading.ignore), *padding]
    return replace(reading, target=target, categorical=categorical, ignore=ignore, keep=[*map(numbered, reading.keep)])
