"""Where a table starts among a text file's first rows, and whether it starts with a header."""

import re
from collections import Counter
from collections.abc import Collection, Sequence
from itertools import pairwise

from bspmine.data.head import COMMENT_SIGNS, TITLE_LINES, Row, table_from
from bspmine.data.names import MISSING
from bspmine.data.tables.decimals import NUMBER, is_flawed_number
from bspmine.data.tables.source import numbered
from bspmine.errors import InputError

Names = tuple[Collection[str], Collection[str]]
"""In lower case: columns that an option names, and all those of an earlier part or of a model."""


def _is_word(cell: str) -> bool:
    return cell.lower() not in MISSING and not NUMBER.fullmatch(cell)


def _are_numbers(column: Sequence[str]) -> bool:
    return any(NUMBER.fullmatch(cell) for cell in column) and not any(map(_is_word, column))


def _may_be_flawed_data(above_numbers: list[str], columns: Sequence[tuple[str, Sequence[str]]]) -> bool:
    """Whether a first row that has words above numbers is otherwise like the rows below it."""
    numbers = [cell for cell, _ in columns if NUMBER.fullmatch(cell)]
    recurs = any(_is_word(cell) and cell in column for cell, column in columns)
    if numbers and (recurs or all(re.search(r"\d[.,]\d", cell) for cell in above_numbers)):
        return True
    return bool(numbers or recurs) and all(map(is_flawed_number, above_numbers))


def _counts_years(cells: Sequence[str]) -> bool:
    years = [int(cell) for cell in cells if re.fullmatch(r"(19|20)\d\d", cell)]
    is_run = len(years) > 1 and all(b == a + 1 for a, b in pairwise(years))
    return is_run and len(years) == sum(bool(NUMBER.fullmatch(cell)) for cell in cells)


def is_header(table: list[list[str]], names: Names) -> bool | None:
    """None if the rows allow either."""
    first, below = table[0], list(zip(*table[1:], strict=True)) or [()] * len(table[0])
    words, columns = [cell.casefold() for cell in first if _is_word(cell)], list(zip(first, below, strict=True))
    if any(word in names[0] for word in words) or 2 * sum(word in names[1] for word in words) > len(first):
        return True
    if above_numbers := [cell for cell, column in columns if _is_word(cell) and _are_numbers(column)]:
        return None if _may_be_flawed_data(above_numbers, columns) else True
    if _counts_years(first) and not any(map(_counts_years, table[1:])):
        return None
    if len(first) > 2 and first in (numbered(len(first)), ["0", *numbered(len(first) - 1)]):
        return None
    repeating = [(cell, column) for cell, column in columns if 0 < 2 * len(set(column)) <= len(column)]
    is_new = [cell not in column for cell, column in repeating if _is_word(cell)]
    if any(NUMBER.fullmatch(cell) for cell in first):
        return None if is_new and all(is_new) and len(words) < len(first) - 1 and len(table) > 8 else False
    recurring = sum(cell in column for cell, column in columns)
    return False if 2 * recurring > len(repeating) else True if repeating and not recurring else None


def below_titles(path: str, rows: list[Row], names: Names, header: bool | None) -> int:
    """The table's first row.

    A row of the table's width is a title only if it is a comment or half empty, and a header follows. One of another
    width is a title unless it has numbers, or is a field short as R's headers are.
    """
    width = Counter(len(row.cells) for row in reversed(rows)).most_common(1)[0][0]
    top = None
    for index, row in enumerate(rows[: TITLE_LINES + 1]):
        is_comment, fields = row.cells[0].startswith(COMMENT_SIGNS), len(row.cells)
        if fields == width:
            top = index if top is None else top
            if not is_comment and 2 * len(row.filled) > width:
                follows = header is not False and index > top and is_header(table_from(rows, index), names)
                is_lone = _is_word(rows[top].cells[0]) and len(rows[top].filled) == 1 and NUMBER.fullmatch(row.cells[0])
                return index if follows or is_lone or rows[top].cells[0].startswith("# ") else top
        elif top is None and not is_comment and fields > 1:
            is_data = fields >= width - 1 or any(map(NUMBER.fullmatch, row.cells))
            if is_data:
                raise InputError(
                    f"{path}, line {row.line}: has {fields} fields where the table has {width}; "
                    "mend the line, or remove it if it is a title"
                )
    return top or 0
