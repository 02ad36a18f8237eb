"""Open a source of baskets: look at the top of each file, decide how to read it, and check that the files are alike.

Each file becomes a *part*. The functions that make one return None for a file that has no rows.
"""

import os
import re
from dataclasses import replace
from typing import Any

from bspmine.data.baskets import columns
from bspmine.data.baskets.guess_format import guess_format
from bspmine.data.baskets.guess_lines import are_quoted_baskets, first_basket, lines_schema
from bspmine.data.baskets.guess_table import table_schema
from bspmine.data.baskets.options import BasketReading
from bspmine.data.baskets.prefixes import LONG_HEAD_BYTES, long_line_prefixes
from bspmine.data.baskets.source import BasketPart, BasketSchema, BasketSource
from bspmine.data.files import File
from bspmine.data.finding import find_files
from bspmine.data.head import Row, above, guess_separator, split_rows
from bspmine.errors import InputError

_ARFF = re.compile(r"^@relation\b", re.IGNORECASE | re.MULTILINE)


def open_source(data: str | os.PathLike[str], **options: Any) -> BasketSource:
    """Look at the files that `data` names, without reading them through. `options` are those of `BasketReading`."""
    reading = BasketReading.parse(**options)
    parts: list[BasketPart] = []
    for file in find_files(data, reading.encoding):
        first_part = parts[0] if parts else None
        part = _parquet_part(file, reading) if file.kind == "parquet" else _text_part(file, reading, first_part)
        if part is None:
            continue
        if first_part:
            _check_alike(part, first_part)
        parts.append(part)
    if not parts:
        raise InputError(f"{os.fspath(data)}: is empty; give a file that has baskets in it")

    # A part whose baskets all have one item shows no separator, yet its names may hold spaces. It takes the others'.
    separator = next((part.separator for part in parts if part.separator), " ")
    parts = [part if part.separator or part.schema.columns else replace(part, separator=separator) for part in parts]
    drop_items = tuple(sorted({str(item).strip() for item in reading.drop_items}))
    return BasketSource(os.fspath(data), parts, drop_items, reading.cache)


def _check_alike(part: BasketPart, first_part: BasketPart) -> None:
    """Refuse a part whose rows mean something else than those of the first."""
    if _signature(part.schema) != _signature(first_part.schema):
        raise InputError(
            f"{part.file.path}: is {_describe(part)}, but {first_part.file.path} is {_describe(first_part)}; "
            "give files of one kind"
        )


def _signature(schema: BasketSchema) -> tuple[object, ...]:
    """Return what all parts must share. One-hot and categorical tables may differ in their columns."""
    long_names = []
    if schema.format == "long":
        long_names = [schema.columns[column].casefold() for column in schema.used_columns]
    is_table = bool(schema.columns)
    # The columns of a table with no header are named by their numbers.
    lacks_header = is_table and schema.columns[-1] == str(len(schema.columns))
    return schema.format, long_names, is_table, lacks_header


def _describe(part: BasketPart) -> str:
    return str(part.schema) if part.skipped else f"{part.schema} with no header"


def _parquet_part(file: File, reading: BasketReading) -> BasketPart | None:
    from bspmine.data.arrow import parquet, with_footer_index

    with parquet(file) as opened:
        file = with_footer_index(file, opened)
        arrow_schema = opened.schema_arrow
        names = arrow_schema.names
        if len(set(names)) < len(names):
            raise InputError(f"{file.path}: two columns have one name; rename one")

        # As in a DataFrame, pandas' index holds no items. But in a long table, one with a name may hold the ids.
        index_columns = (arrow_schema.pandas_metadata or {}).get("index_columns", ())
        index_names = [name for name in index_columns if isinstance(name, str)]
        is_long = reading.item_column is not None or reading.format == "long" or columns.has_long_table_names(names)
        for name in index_names:
            if not is_long or name.startswith("__index_level"):
                arrow_schema = arrow_schema.remove(arrow_schema.get_field_index(name))

        batches = opened.iter_batches(columns.SAMPLE_ROWS, columns=arrow_schema.names[:1], use_threads=False)
        top = next(batches, None)
    if top is None or not top.num_columns:
        return None
    return BasketPart(file, columns.schema_of_arrow(file.path, arrow_schema, top.column(0).to_pylist(), reading))


def _text_part(file: File, reading: BasketReading, first_part: BasketPart | None) -> BasketPart | None:
    part = _long_lines_part(file, reading, first_part)
    if part:
        return part
    head, is_whole = file.head(LONG_HEAD_BYTES)
    _refuse_arff(file, head)
    separator = reading.separator or guess_separator(file, head)
    rows = split_rows(file, head, separator or " ")
    return _part_of_rows(file, head, is_whole, separator, rows, reading, first_part)


def _long_lines_part(file: File, reading: BasketReading, first_part: BasketPart | None) -> BasketPart | None:
    """Return the part if the file's lines are long, and their prefixes show that each is a basket.

    In any doubt return None, so that the whole lines decide.
    """
    prefixes = long_line_prefixes(file)
    if prefixes is None:
        return None
    _refuse_arff(file, prefixes.text)
    try:
        separator = reading.separator or guess_separator(file, prefixes.text)
        rows = prefixes.rows(file, separator or " ")
        part = _part_of_rows(file, prefixes.text, False, separator, rows, reading, first_part) if rows else None
    except InputError:
        return None
    if part is None or part.schema.columns:
        return None
    # The bytes to skip are not known if a line above the baskets was cut.
    skips_cut_line = any(line <= part.skipped for line in prefixes.cut_lines)
    return None if skips_cut_line else part


def _refuse_arff(file: File, head: str) -> None:
    """Refuse Weka's format, whose declarations would be read as baskets."""
    declaration = _ARFF.search(head)
    if declaration:
        position = len(head[: declaration.start()].encode())
        raise InputError(f"{file.place(position)}: ARFF is not read; save it as CSV")


def _part_of_rows(
    file: File,
    head: str,
    is_whole: bool,
    separator: str,
    rows: list[Row],
    reading: BasketReading,
    first_part: BasketPart | None,
) -> BasketPart | None:
    """Decide how to read a text file from the `rows` of its `head`, which `is_whole` if the file has no more.

    The separator is "" if the head shows none.
    """
    if not rows:
        return None if is_whole else BasketPart(file, BasketSchema("lines"), separator)
    format = reading.format or _guess_part_format(file, rows, separator or " ", reading, first_part)
    if format == "lines" and not separator and are_quoted_baskets(rows):
        # Such a file is a table of one column, whose cells are baskets.
        reading = replace(reading, item_column=1)
        separator = ","

    if format == "lines" and reading.item_column is None:
        first_row = first_basket(file.path, rows, reading.header)
        schema = lines_schema(file.path, rows[first_row:], reading)
    else:
        schema, first_row = table_schema(file.path, rows, format, reading)
        separator = separator or " "

    if first_row == len(rows):
        if is_whole:
            return None
        raise InputError(f"{file.path}: no rows follow the header near the top; remove the empty lines")
    body, skipped = above(head, rows, first_row)
    return BasketPart(file, schema, separator, body, skipped)


def _guess_part_format(
    file: File, rows: list[Row], separator: str, reading: BasketReading, first_part: BasketPart | None
) -> str:
    """Return a part's format. A later part may be too short to show it, and is then taken to be like the first."""
    if first_part is None:
        return guess_format(file.path, rows, separator, reading)
    try:
        format = guess_format(file.path, rows, separator, reading)
    except InputError:
        return first_part.schema.format
    return first_part.schema.format if format == "lines" else format
