"""Decide from its head how to read a text file of baskets.

A file's *head* is its first 64 KiB or so. The functions that make a part return None for a file that has no rows.
"""

import re
from contextlib import suppress
from dataclasses import replace

from bspmine.data.arff import is_arff
from bspmine.data.baskets import printed_lists
from bspmine.data.baskets.columns import has_long_table_names
from bspmine.data.baskets.comments import SPMF_KEYWORD, Comments, with_tags_hidden
from bspmine.data.baskets.foreign import refuse_foreign_lines
from bspmine.data.baskets.guess_format import guess_format
from bspmine.data.baskets.guess_lines import are_quoted_baskets, has_whole_floats, lines_schema
from bspmine.data.baskets.guess_table import columns_of_printed_lists, table_schema
from bspmine.data.baskets.headers import find_numbered_header
from bspmine.data.baskets.options import BasketReading
from bspmine.data.baskets.prefixes import LONG_HEAD_BYTES, lines_below_comments, long_line_prefixes
from bspmine.data.baskets.source import NO_SEPARATOR, BasketPart, BasketSchema
from bspmine.data.files import BOM, File
from bspmine.data.head import COMMENT_SIGNS, Row, guess_separator, skipped_above, split_rows
from bspmine.data.partitions import keys_of
from bspmine.data.short_header import align_short_header
from bspmine.errors import InputError

_SPMF_LINE = re.compile(rf"(?m)^{SPMF_KEYWORD.pattern}")
_LINE_THAT_OPENS_A_LIST = re.compile(r'(?:^\ufeff?|[\r\n])"?[\[({<]')


def text_part(file: File, reading: BasketReading, first_part: BasketPart | None) -> BasketPart | None:
    """Return a text file as a part. Where it is too short to show its format, it is like the `first_part`."""
    part = _long_lines_part(file, reading, first_part)
    if part:
        return part
    head, is_whole = file.head(LONG_HEAD_BYTES)
    if _has_only_spmf_comments(head):
        return _part_below_comments(file, head, reading)
    if is_arff(file, head) and not _SPMF_LINE.search(head):
        from bspmine.data.baskets.guess_arff import arff_part

        return arff_part(file, reading, first_part)
    if reading.format is None:
        refuse_foreign_lines(file, head)
    separator = reading.separator or _guess_separator(file, head, reading)
    rows = split_rows(file, head, separator or " ")
    return _part_of_rows(file, head, is_whole, separator, rows, reading, first_part)


def _guess_separator(file: File, head: str, reading: BasketReading) -> str:
    """Return the separator, or "" if the head shows none. A file that has a printed list on each line needs none."""
    if reading.format in (None, "lines") and _LINE_THAT_OPENS_A_LIST.search(head):
        cells = [row.cells[0] for row in split_rows(file, head, NO_SEPARATOR)]
        if printed_lists.are_surely_lists(cells) and not any(map(printed_lists.has_several_lists, cells)):
            return NO_SEPARATOR
    separator = guess_separator(file, with_tags_hidden(head))
    # A long table that is partitioned by its ids has one column left, in which blanks separate nothing.
    first_line = head.lstrip().partition("\n")[0]
    has_one_column = not separator and file.partition and has_long_table_names([first_line, *keys_of(file)])
    return "," if has_one_column else separator


def _has_only_spmf_comments(head: str) -> bool:
    lines = [line for line in head.removeprefix(BOM).splitlines() if line.strip()]
    return all(line.startswith(COMMENT_SIGNS) for line in lines) and any(map(SPMF_KEYWORD.match, lines))


def _part_below_comments(file: File, head: str, reading: BasketReading) -> BasketPart | None:
    """Return the part for a file of SPMF's that names so many items that no basket is in its head."""
    n_comment_lines, text = lines_below_comments(file)
    if not text:
        return None
    if reading.format is None:
        refuse_foreign_lines(file, text, n_comment_lines + 1)
    schema = BasketSchema("lines", comments=Comments.ANY_SIGN, marks=reading.marks(is_text=True))
    body = file.length_of(BOM) if head.startswith(BOM) else 0
    return BasketPart(file, schema, reading.separator or " ", body, n_comment_lines)


def _long_lines_part(file: File, reading: BasketReading, first_part: BasketPart | None) -> BasketPart | None:
    """Return the part if the file's lines are long, and their prefixes show that each is a basket.

    In any doubt return None, so that the whole lines decide.
    """
    prefixes = long_line_prefixes(file)
    if prefixes is None or is_arff(file, prefixes.text) or _LINE_THAT_OPENS_A_LIST.search(prefixes.text):
        return None
    try:
        if reading.format is None:
            refuse_foreign_lines(file, prefixes.whole_fields)
        separator = reading.separator or guess_separator(file, with_tags_hidden(prefixes.text))
        rows = prefixes.rows(file, separator or " ")
        part = _part_of_rows(file, prefixes.text, False, separator, rows, reading, first_part) if rows else None
    except InputError:
        return None
    if part is None or part.schema.columns:
        return None
    # The bytes to skip are not known if a line above the baskets was cut.
    skips_cut_line = any(line <= part.skipped for line in prefixes.cut_lines)
    return None if skips_cut_line else part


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
        schema = BasketSchema("lines", marks=reading.marks(is_text=True))
        return None if is_whole else BasketPart(file, schema, separator)

    file, rows = _with_whole_header(file, rows, separator or " ", reading, first_part)
    if first_part and first_part.skipped and tuple(rows[0].cells) == first_part.schema.columns and first_part.separator:
        # A later part may be too short to show what the same columns hold.
        schema = first_part.schema
        first_row = 1
        separator = separator or first_part.separator
    else:
        format = reading.format or _guess_part_format(file, rows, separator or " ", reading, first_part)
        if format == "lines" and not separator and are_quoted_baskets(rows):
            # Such a file is a table of one column, whose cells are baskets.
            reading = replace(reading, item_column=1)
            separator = ","
        if format == "lines" and not _is_table_of_lines(rows, reading):
            schema, first_row = lines_schema(file.path, rows, reading)
        else:
            schema, first_row = table_schema(file, rows, format, reading)
    if schema.columns and not separator:
        separator = " " if len(schema.columns) > 1 else ","

    if first_row == len(rows):
        if is_whole:
            return None
        raise InputError(f"{file.path}: no rows follow the header near the top; remove the empty lines")
    body, skipped = skipped_above(file, head, rows, first_row)
    return BasketPart(file, schema, separator, body, skipped)


def _with_whole_header(
    file: File, rows: list[Row], separator: str, reading: BasketReading, first_part: BasketPart | None
) -> tuple[File, list[Row]]:
    """Give a table's header the width of its rows, if it is one field short. But a first basket may just be shorter."""
    aligned = align_short_header(file, rows, reading.header)
    if aligned is None:
        return file, rows
    is_table = bool(find_numbered_header(aligned.rows)) or _is_table_of_lines(aligned.rows, reading)
    with suppress(InputError):
        format = reading.format or _guess_part_format(file, aligned.rows, separator, reading, first_part)
        is_table |= format != "lines"
    return (aligned.file, aligned.rows) if is_table else (file, rows)


def _is_table_of_lines(rows: list[Row], reading: BasketReading) -> bool:
    """Return whether rows that are each a basket must be read as a table, and not by the parser of plain lines."""
    return reading.item_column is not None or bool(columns_of_printed_lists(rows)) or has_whole_floats(rows, reading)


def _guess_part_format(
    file: File, rows: list[Row], separator: str, reading: BasketReading, first_part: BasketPart | None
) -> str:
    """Return a part's format. A later part may be too short to show it, and is then taken to be like the first."""
    if first_part is None:
        return guess_format(file, rows, separator, reading)
    try:
        format = guess_format(file, rows, separator, reading)
    except InputError:
        return first_part.schema.format
    return first_part.schema.format if format == "lines" else format
