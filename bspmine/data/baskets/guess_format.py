"""Guess from the first rows of a text file whether it is a long table, a one-hot table or one basket a line.

A wrong guess would give wrong itemsets in silence. So where the rows allow two readings, the file is refused, with the
option that settles it. A categorical table is never guessed.
"""

from bspmine.data.baskets import padding
from bspmine.data.baskets.columns import ASK_FORMAT, has_long_table_names
from bspmine.data.baskets.comments import Comments, guess_comments, without_comments
from bspmine.data.baskets.flags import are_ids
from bspmine.data.baskets.guess_long import long_or_other_format
from bspmine.data.baskets.guess_table import columns_of_printed_lists, text_sample
from bspmine.data.baskets.headers import (
    HEADER_ROWS,
    find_numbered_header,
    find_onehot_header,
    has_only_flags,
)
from bspmine.data.baskets.options import BasketReading
from bspmine.data.baskets.table_sample import without_marks
from bspmine.data.files import File
from bspmine.data.head import Row, numeric, table_from, table_top
from bspmine.data.partitions import keys_of
from bspmine.errors import InputError

_SAME_WIDTH_FRACTION = 0.95
"""Rows are a table if this fraction of them have one width."""


def guess_format(file: File, rows: list[Row], separator: str, reading: BasketReading) -> str:
    """Return "long", "onehot" or "lines" for a file that begins with these rows, or refuse it."""
    if reading.item_column is not None or _has_long_table_header(file, rows, reading):
        return _checked_long(file, rows, reading)
    if columns_of_printed_lists(rows):
        return "lines"

    comments = guess_comments(without_marks(rows, reading.marks(is_text=True)))
    if comments != Comments.ANY_SIGN or not has_only_flags([rows[-1].cells]):
        rows = without_comments(rows, comments)
    top = table_top(rows)
    rows = without_marks(rows, reading.marks(is_text=True))
    table = table_from(rows, top)

    header = find_onehot_header(rows)
    if header is None:
        body = table[1:] or table
    else:
        body = [row.cells for row in rows[header + 1 :]]
        first_item_column = 1 if are_ids([cells[0] for cells in body]) else 0
        if not numeric(rows[header].cells) and has_only_flags(body, first_item_column):
            return "onehot"

    is_ragged = len(table) < max(min(2, len(rows)), _SAME_WIDTH_FRACTION * (len(rows) - top))
    if is_ragged or len(table[0]) < 2:
        return "lines"
    numbered = find_numbered_header(rows)
    flags = numbered.items if numbered else body
    if len(table) > 1 and has_only_flags(flags) and any(any(cells[1:]) for cells in body):
        return "onehot"
    is_by_blanks = separator == " "
    may_be_padded = numbered and (numbered.has_ids or not reading.basket_column)
    if numbered and may_be_padded and padding.are_baskets(numbered.items, numbered.stem, is_by_blanks):
        return "lines"
    if reading.basket_column:
        return _checked_long(file, rows, reading)
    if numbered or not padding.are_baskets(table, is_by_blanks=is_by_blanks):
        raise InputError(f"{file.path}: {ASK_FORMAT}")
    return "lines"


def _checked_long(file: File, rows: list[Row], reading: BasketReading) -> str:
    sample, _ = text_sample(file, rows, "long", reading)
    return long_or_other_format(sample, reading)


def _has_long_table_header(file: File, rows: list[Row], reading: BasketReading) -> bool:
    """Return whether a row near the top has a long table's names, and is not just a basket that has those words."""
    top_rows = enumerate(rows[:HEADER_ROWS])
    index = next((index for index, row in top_rows if has_long_table_names([*row.cells, *keys_of(file)])), None)
    if index is None:
        return False
    header = rows[index]
    body = [row for row in rows[index + 1 :] if row.cells != header.cells]
    n_ragged = sum(len(row.cells) != len(header.cells) for row in body)
    has_recurring_name = not set(header.filled).isdisjoint(cell for row in body for cell in row.cells)
    has_many_widths = len({len(row.cells) for row in body}) > 1
    if has_recurring_name and 5 * n_ragged > len(body):
        return False
    if has_many_widths and 2 * n_ragged > len(body) and not reading.header and not reading.basket_column:
        raise InputError(
            f"{file.path}, line {header.line}: has the names of a long table, but the rows below differ in length; "
            "give --format lines if each is a basket, with --header and --basket-column 1 if it begins with an id"
        )
    return not (has_many_widths and 2 * n_ragged > len(body))
