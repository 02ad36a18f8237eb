"""Tell whether rows of one width are baskets: all of one size, or padded as spreadsheets and frames pad them.

The cells are text, and a missing one is the empty string.
"""

import re
from collections import Counter
from decimal import Decimal
from itertools import pairwise

from bspmine.data.head import numeric

WHOLE_FLOAT = re.compile(r"(-?\d+)[.,]0")
"""How pandas writes a whole number in a column that has gaps."""

_FEW_ROWS = 4
"""So few rows show no pattern."""
_FEW_PADDED_ROWS = 8
_RARE_ONE_IN = 10
_MANY_PAIRS = 20
"""More different rows than this, all of two cells, are unlikely to be baskets that happen to have two items each."""
_ITEM_STEM = re.compile(r"\W*(item|product|article|sku)s?[\W_]*", re.IGNORECASE)


def is_padded(rows: list[list[str]]) -> bool:
    """Return whether some rows end in empty cells, and none has one before an item."""
    return any(not row[-1] for row in rows) and not _count_rows_with_inner_gaps(rows)


def count_rows_with_repeats(rows: list[list[str]]) -> int:
    baskets = [list(filter(None, row)) for row in rows]
    return sum(len(set(basket)) < len(basket) for basket in baskets)


def are_baskets(rows: list[list[str]], header_stem: str | None = None, is_by_blanks: bool = False) -> bool:
    """Return whether rows look like baskets, and not like a table of attributes or a long one.

    Parameters
    ----------
    header_stem
        If a header above the rows only numbers its columns, the word before each number.
    is_by_blanks
        Whether blanks separate the cells, as they seldom do in a table.
    """
    # Below a header that shows padding, a few items may be missing.
    most_with_gaps = 0 if header_stem is None else len(rows) // _RARE_ONE_IN
    if _count_rows_with_inner_gaps(rows) > most_with_gaps:
        return False
    if header_stem and _ITEM_STEM.fullmatch(header_stem):
        return True
    # A separator at the end of every line pads nothing.
    baskets = [list(filter(None, row)) for row in rows]
    lengths = [len(basket) for basket in baskets]
    width = max(lengths)
    body = baskets if header_stem is not None else baskets[1:] or baskets
    if set(lengths) == {2} and _may_be_ids_and_items(body):
        return False

    # A table whose last column is seldom filled has rows of just two lengths.
    n_padded = sum(length < width for length in lengths)
    is_much_padded = 2 * n_padded >= len(body) or (header_stem is not None and n_padded > 0)
    if is_much_padded and (len(set(lengths)) > 2 or len(rows) < _FEW_PADDED_ROWS or min(lengths) < 2):
        return True

    # A basket seldom has an item twice, but a table's columns often have the same value.
    if count_rows_with_repeats(body) - 1 > len(body) / 10 and not is_much_padded:
        return False
    is_single_row = len(rows) == 1
    distinct = set().union(*body)
    if numeric(distinct):
        number_of = {cell: Decimal(cell) for cell in distinct}
        are_sorted = all(number_of[left] < number_of[right] for basket in body for left, right in pairwise(basket))
        is_numbered_and_mixed = header_stem is not None and _values_change_columns(baskets)
        are_items = are_sorted or is_by_blanks or is_single_row or is_numbered_and_mixed
        return numeric(rows[0]) and (are_items or (is_much_padded and _values_change_columns(baskets)))
    is_a_few_words = is_by_blanks and len(rows) <= _FEW_ROWS
    return _values_change_columns(baskets) or is_single_row or is_a_few_words


def _count_rows_with_inner_gaps(rows: list[list[str]]) -> int:
    return sum(any(later and not earlier for earlier, later in pairwise(row)) for row in rows if not all(row))


def _may_be_ids_and_items(pairs: list[list[str]]) -> bool:
    """Return whether rows of two cells are as likely to be a long table with no known header as to be baskets."""
    n_continuing = sum(row[0] == next_row[0] and row != next_row for row, next_row in pairwise(pairs))
    has_runs_of_ids = len(pairs) > _FEW_ROWS and 3 * n_continuing >= len(pairs)
    return has_runs_of_ids or len({tuple(row) for row in pairs}) > _MANY_PAIRS


def _values_change_columns(baskets: list[list[str]]) -> bool:
    """Return whether a fifth of the values are in several columns. Items are, but an attribute's values are not."""
    cells = {(value, column) for basket in baskets for column, value in enumerate(basket)}
    n_columns_with = Counter(value for value, _ in cells)
    n_in_several = sum(n_columns > 1 for n_columns in n_columns_with.values())
    return 5 * n_in_several >= len(n_columns_with)
