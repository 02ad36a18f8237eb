"""Guess where the baskets begin in a text file that has one a line, and whether its lines hold more than items.

A title above such a file looks like a basket. Where the first rows allow both readings, the file is refused, with the
option that settles it.
"""

import re
from collections import Counter
from itertools import pairwise

from bspmine.data.baskets.columns import id_keys, is_name, is_name_of_ids
from bspmine.data.baskets.comments import Comments, count_comments, guess_comments, is_comment
from bspmine.data.baskets.headers import find_numbered_header
from bspmine.data.baskets.options import BasketReading
from bspmine.data.baskets.padding import WHOLE_FLOAT
from bspmine.data.baskets.source import BasketSchema
from bspmine.data.baskets.table_sample import without_marks
from bspmine.data.head import TITLE_LINES, Row, numeric, table_from, table_top
from bspmine.data.names import find
from bspmine.errors import InputError

_ENOUGH_ROWS = 20
_RARE_ONE_IN = 30
"""Among `_ENOUGH_ROWS` or more, a kind of row is rare if at most one in so many is of that kind."""
_LEAST_COUNTED_LINES = 10
_LINE_NUMBER = re.compile(r"\D*(\d{1,18})")
_LIST_START = re.compile(r"""[\[{(](np\.\w+\()?['"]""")


def lines_schema(path: str, rows: list[Row], reading: BasketReading) -> tuple[BasketSchema, int]:
    """Return the schema of a file that begins with these rows, and the index of its first basket."""
    marks = reading.marks(is_text=True)
    blanked = without_marks(rows, marks)
    comments = guess_comments(blanked)
    may_be_data = comments == Comments.SIGN_ALONE and reading.header is False
    may_be_ids = reading.basket_column and not any(is_comment(row, comments) for row in rows)
    if may_be_data or may_be_ids:
        comments = Comments.NONE

    # Comments at the top may be what --header means. Those further down, and rows of marks, tell nothing.
    n_at_top = next(index for index, row in enumerate(rows) if not is_comment(row, comments))
    indices = [
        index
        for index, row in enumerate(blanked)
        if index < n_at_top or (any(row.cells) and not is_comment(row, comments))
    ]
    telling = [blanked[index] for index in indices]
    if len(telling) == n_at_top:
        return BasketSchema("lines", comments=comments, marks=marks), max(n_at_top, int(bool(reading.header)))

    header = None if reading.header is False else find_numbered_header(telling)
    has_index = bool(header and header.has_ids)
    if header:
        n_above = header.position + 1
    elif reading.header is None and _names_given_ids(telling[n_at_top], reading):
        n_above = n_at_top + 1
    elif comments == Comments.SIGN_ALONE and n_at_top and not reading.header:
        n_above = n_at_top
    else:
        n_above = _first_basket(path, telling, reading.header)
    has_ids = _has_ids(path, rows[indices[n_above - 1]] if n_above else None, reading) or has_index
    _check_baskets(path, telling[n_above:], is_guessed=reading.format is None and not has_ids)
    schema = BasketSchema("lines", id_columns=(0,) if has_ids else (), comments=comments, marks=marks)
    return schema, indices[n_above - 1] + 1 if n_above else 0


def has_whole_floats(rows: list[Row], reading: BasketReading) -> bool:
    """Return whether the rows are a padded frame, in some column of which pandas has written items such as 7 as 7.0."""
    top = table_top(rows)
    if len(table_from(rows, top)) < len(rows) - top:
        return False
    rows = without_marks(rows, reading.marks(is_text=True))
    header = find_numbered_header(rows)
    items = header.items if header else table_from(rows, top)
    columns = [set(column) for column in zip(*items, strict=False)]
    return any("" in cells and len(cells) > 1 and all(map(WHOLE_FLOAT.fullmatch, cells - {""})) for cells in columns)


def _first_basket(path: str, rows: list[Row], header: bool | None) -> int:
    """Return the index of the first row that is a basket. `header` is the user's option of that name."""
    if header is False:
        return 0
    n_comments = count_comments(rows)
    n_worded = n_comments + _count_worded_rows(rows[n_comments:], most=min(TITLE_LINES, len(rows) // 3))
    if n_worded and all(numeric(row.cells) for row in rows[n_worded:]):
        return n_worded

    first_items = set(rows[0].filled)
    if not header and not all(first_items.isdisjoint(row.cells) for row in rows[1:]):
        return 0

    # Among baskets of names, a title shows only in that it is isolated: no other row has any of its cells.
    n_rows_with = Counter(cell for row in rows for cell in set(row.filled))
    is_isolated = [all(n_rows_with[cell] == 1 for cell in row.filled) for row in rows]
    n_titles = next((index for index, isolated in enumerate(is_isolated[:TITLE_LINES]) if not isolated), 0)
    has_only_gap_after_titles = (
        n_titles > 0 and rows[n_titles].after_gap and not any(row.after_gap for row in rows[n_titles + 1 :])
    )
    if header:
        return max(1, n_comments, n_titles if has_only_gap_after_titles else 0)

    is_isolation_rare = len(rows) >= _ENOUGH_ROWS and _RARE_ONE_IN * sum(is_isolated[n_titles:]) <= len(rows)
    may_have_titles = n_titles > 0 and not numeric(rows[0].cells)
    if may_have_titles and (has_only_gap_after_titles or is_isolation_rare):
        raise InputError(
            f"{path}, line {rows[0].line}: looks like a title or a header, as no basket below shares its items; "
            "give --header to skip it, or --no-header to keep it"
        )
    return 0


def _count_worded_rows(rows: list[Row], most: int) -> int:
    """Return how many rows at the top, up to `most`, have no digit in their first cell."""
    top = rows[:most]
    return next((index for index, row in enumerate(top) if re.search(r"\d", row.filled[0])), len(top))


def _names_given_ids(row: Row, reading: BasketReading) -> bool:
    """Return whether the user gave a column of ids, and this row has its name, so that it is a header."""
    first_cell = row.cells[:1]
    is_given_name = any(is_name(key) and find(key, first_cell) for key in reading.basket_column)
    return is_given_name or bool(reading.basket_column and is_name_of_ids(row.cells[0]))


def _has_ids(path: str, header: Row | None, reading: BasketReading) -> bool:
    """Return whether the user gave a column of ids. It must be the first."""
    names = header.cells if header else []
    keys = id_keys(reading.basket_column, names)
    if any(str(key) != "1" and find(key, names) != [0] for key in keys):
        raise InputError(f"{path}: with one basket a line, only --basket-column 1 can hold ids")
    return bool(keys)


def _check_baskets(path: str, baskets: list[Row], is_guessed: bool) -> None:
    """Refuse rows that hold more than items. Of those that only may, the user's options decide if given."""
    if not baskets:
        return
    top = baskets[:_ENOUGH_ROWS]
    with_lists = [row for row in top if any(map(_LIST_START.match, row.cells))]
    if 2 * len(with_lists) > len(top):
        raise InputError(
            f"{path}, line {with_lists[0].line}: has a list in brackets that is not one cell; "
            "put it in quotes as CSV does, or give the --separator that stands outside the brackets"
        )
    if not is_guessed:
        return
    if all(map(_is_in_brackets, baskets)):
        raise InputError(f"{path}, line {baskets[0].line}: each basket is in brackets; save them without")
    if _first_field_counts_lines(baskets):
        cause = "the first field counts the lines"
    elif _first_field_is_unique(baskets) or _first_field_is_named_id(baskets):
        cause = "the first field differs in every line"
    else:
        return
    raise InputError(f"{path}: {cause}; give --format lines, with --basket-column 1 if it is an id")


def _first_field_is_unique(rows: list[Row]) -> bool:
    """Return whether no row's first field occurs again, although most other fields do."""
    if len(rows) < _ENOUGH_ROWS:
        return False
    if len({row.cells[0] for row in rows}) < len(rows):
        return False
    n_rows_with = Counter(cell for row in rows for cell in set(row.filled))
    if any(n_rows_with[row.filled[0]] > 1 for row in rows):
        return False
    others = [cell for row in rows for cell in row.filled[1:]]
    return 2 * sum(n_rows_with[cell] > 1 for cell in others) > len(others)


def _first_field_is_named_id(rows: list[Row]) -> bool:
    """Return whether the first field is a word such as "id", and below that differs in every row and has a digit."""
    name, *ids = (row.cells[0] for row in rows)
    if len(ids) < 2 or not is_name_of_ids(name):
        return False
    return len(set(ids)) == len(ids) and all(re.search(r"\d", cell) for cell in ids)


def _is_in_brackets(row: Row) -> bool:
    return row.filled[0][0] in "[{(" and row.filled[-1][-1] in "]})"


def _first_field_counts_lines(rows: list[Row]) -> bool:
    """Return whether the rows begin with consecutive numbers, such as 1, 2, 3 or T100, T101, T102."""
    numbers = []
    for row in rows:
        numbered = _LINE_NUMBER.fullmatch(row.filled[0])
        if not numbered:
            return False
        numbers.append(int(numbered[1]))
    return len(numbers) >= _LEAST_COUNTED_LINES and all(later == earlier + 1 for earlier, later in pairwise(numbers))


def are_quoted_baskets(rows: list[Row]) -> bool:
    """Return whether each row is one quoted cell, which in half of them or more has commas between items."""
    if any(len(row.cells) != 1 for row in rows):
        return False
    return 2 * sum("," in row.cells[0] for row in rows) >= len(rows)
