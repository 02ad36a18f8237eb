"""Find where a table starts among a text file's first rows, and whether it starts with a header.

A *word* is a cell that is neither a number nor a mark for a missing value. A *title* is a row above the table.
"""

import re
from collections.abc import Collection, Sequence
from itertools import pairwise
from typing import NamedTuple

from bspmine.data.head import COMMENT_SIGNS, TITLE_LINES, Row, commonest_width, table_from
from bspmine.data.names import MISSING
from bspmine.data.tables.cells import may_be_time
from bspmine.data.tables.decimals import is_flawed_number, is_number
from bspmine.data.tables.schema import numbered
from bspmine.errors import InputError

_YEAR = re.compile(r"(19|20)\d\d")
_FRACTION = re.compile(r"\d[.,]\d")
_FEW_ROWS = 8
"""In so few rows, a word that is not seen again says nothing."""


class HeaderHints(NamedTuple):
    """Names, in lower case, that a header may hold: those `given` in options, and all those `known` from an earlier
    file or from a model. The `marks` stand for missing values."""

    given: Collection[str]
    known: Collection[str]
    marks: Collection[str] = MISSING


class _HeadColumn(NamedTuple):
    """A cell of the `first` row, and the cells `below` it."""

    first: str
    below: Sequence[str]
    marks: Collection[str]

    @property
    def begins_with_word(self) -> bool:
        return _is_word(self.first, self.marks)

    @property
    def recurs(self) -> bool:
        return self.first in self.below

    @property
    def has_few_values(self) -> bool:
        return 0 < 2 * len(set(self.below)) <= len(self.below)

    @property
    def is_word_above_numbers(self) -> bool:
        has_words_below = any(_is_word(cell, self.marks) for cell in self.below)
        return self.begins_with_word and any(map(is_number, self.below)) and not has_words_below

    @property
    def is_above_times(self) -> bool:
        values = [cell for cell in self.below if cell.lower() not in self.marks]
        return bool(values) and all(map(may_be_time, values))

    @property
    def is_word_above_times(self) -> bool:
        return self.begins_with_word and not may_be_time(self.first) and self.is_above_times

    @property
    def begins_with_quantity(self) -> bool:
        """Whether the first cell is a number, or a time above others."""
        return is_number(self.first) or (may_be_time(self.first) and self.is_above_times)


def _is_word(cell: str, marks: Collection[str] = MISSING) -> bool:
    return cell.lower() not in marks and not is_number(cell)


def is_header(table: list[list[str]], hints: HeaderHints) -> bool | None:
    """Tell whether the first of these rows is a header, or return None if they allow either reading.

    >>> is_header([["size", "kind"], ["1.5", "red"], ["4", "blue"]], HeaderHints((), ()))
    True
    """
    first, *rows_below = table
    cells_below = list(zip(*rows_below, strict=True)) or [()] * len(first)
    columns = [_HeadColumn(cell, below, hints.marks) for cell, below in zip(first, cells_below, strict=True)]

    words = [cell.casefold() for cell in first if _is_word(cell, hints.marks)]
    has_given_name = any(word in hints.given for word in words)
    n_known_names = sum(word in hints.known for word in words)
    if has_given_name or 2 * n_known_names > len(first):
        return True

    words_above_numbers = [
        column.first for column in columns if column.is_word_above_numbers or column.is_word_above_times
    ]
    if words_above_numbers:
        return None if _may_be_flawed_data(words_above_numbers, columns) else True

    if _is_run_of_years(first) and not any(map(_is_run_of_years, rows_below)):
        return None
    if _is_run_of_positions(first):
        return None
    return _is_header_by_recurrence(columns, len(words), len(table))


def _may_be_flawed_data(words_above_numbers: list[str], columns: Sequence[_HeadColumn]) -> bool:
    """Tell whether a first row that has words above numbers is otherwise like the rows below it."""
    has_number = any(is_number(column.first) for column in columns)
    has_recurring_word = any(column.begins_with_word and column.recurs for column in columns)
    if has_number and (has_recurring_word or all(map(_FRACTION.search, words_above_numbers))):
        return True
    return (has_number or has_recurring_word) and all(map(is_flawed_number, words_above_numbers))


def _is_run_of_years(cells: Sequence[str]) -> bool:
    """Tell whether the numbers among the cells are two or more years in a row."""
    years = [int(cell) for cell in cells if _YEAR.fullmatch(cell)]
    are_consecutive = len(years) > 1 and all(later == year + 1 for year, later in pairwise(years))
    return are_consecutive and len(years) == sum(map(is_number, cells))


def _is_run_of_positions(cells: list[str]) -> bool:
    """Tell whether three or more cells count up from 0 or from 1, as the header of an unnamed frame does."""
    from_one = numbered(len(cells))
    from_zero = ["0", *from_one[:-1]]
    return len(cells) > 2 and cells in (from_one, from_zero)


def _is_header_by_recurrence(columns: Sequence[_HeadColumn], n_words: int, n_rows: int) -> bool | None:
    """Decide by the columns of few values, in which a cell of data is likely to be seen again and a name is not."""
    categorical = [column for column in columns if column.has_few_values]
    if any(column.begins_with_quantity for column in columns):
        under_words = [column for column in categorical if column.begins_with_word]
        are_all_new = bool(under_words) and not any(column.recurs for column in under_words)
        is_doubtful = are_all_new and n_words < len(columns) - 1 and n_rows > _FEW_ROWS
        return None if is_doubtful else False

    n_recurring = sum(column.recurs for column in columns)
    if 2 * n_recurring > len(categorical):
        return False
    if categorical and not n_recurring:
        return True
    return None


def first_table_row(path: str, rows: list[Row], hints: HeaderHints, header: bool | None) -> int:
    """Return the index of the first row below any titles. `header` is what the user said of a header, if anything.

    A row of the table's width is a title only if it is a comment or half empty, and a header follows. One of another
    width is a title unless it has numbers, or is one field short as R's headers are.
    """
    width = commonest_width(rows)
    top = None
    for index, row in enumerate(rows[: TITLE_LINES + 1]):
        is_comment = row.cells[0].startswith(COMMENT_SIGNS)
        if len(row.cells) != width:
            if top is None and not is_comment:
                _check_is_title(path, row, width)
            continue
        if top is None:
            top = index
        if not is_comment and 2 * len(row.filled) > width:
            header_follows = header is not False and index > top and is_header(table_from(rows, index), hints)
            return index if header_follows or _is_plainly_title(rows[top], row) else top
    return top or 0


def _check_is_title(path: str, row: Row, width: int) -> None:
    """Refuse a row above the table that has another width, and yet looks like data or like a header."""
    n_fields = len(row.cells)
    looks_like_data = n_fields >= width - 1 or any(map(is_number, row.cells))
    if n_fields > 1 and looks_like_data:
        raise InputError(
            f"{path}, line {row.line}: has {n_fields} fields where the table has {width}; "
            "mend the line, or remove it if it is a title"
        )


def _is_plainly_title(row: Row, filled_row: Row) -> bool:
    """Tell whether a row is a comment in prose, or a lone word above a `filled_row` that begins with a number."""
    is_lone_word = _is_word(row.cells[0]) and len(row.filled) == 1
    return (is_lone_word and is_number(filled_row.cells[0])) or row.cells[0].startswith("# ")
