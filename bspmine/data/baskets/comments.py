"""Tell the comments in text that has one basket a line from baskets that begin with an item such as #tea or @home.

SPMF's files have numbers for items, and anywhere among them lines that begin with #, % or @. Those that begin with
`@ITEM=` give the numbers names. Among baskets of names, only a # or % that stands alone begins a comment.
"""

import re
from enum import IntEnum

from bspmine.data.baskets.table_sample import distinct_cells
from bspmine.data.head import COMMENT_SIGNS, TITLE_LINES, Row, numeric


class Comments(IntEnum):
    """Says which lines of a file are comments."""

    NONE = 0
    SIGN_ALONE = 1
    ANY_SIGN = 2


SPMF_KEYWORD = re.compile(r"@(ITEM=|CONVERTED_FROM|RELATION_NAME=|ATTRIBUTE=)")
_TELLING_ROWS = 200
"""So many baskets show whether the items are numbers."""
_SIGN_ALONE = re.compile(r"[#%](\s|$)")
_SEVERAL_TAGS = r'[#%@]\w[^\r\n]*?[\s,;|]"?[#%@]\w'
_LINE_OF_TAGS = re.compile(rf"(?m)^(?!{SPMF_KEYWORD.pattern})(?={_SEVERAL_TAGS}).")


def with_tags_hidden(head: str) -> str:
    r"""Return a head in which a line of several tags does not begin as a comment does, for the guess at a separator.

    >>> with_tags_hidden("#tea,#jam\n#note\n")
    '_tea,#jam\n#note\n'
    """
    return _LINE_OF_TAGS.sub("_", head)


def is_comment(row: Row, comments: Comments) -> bool:
    if comments == Comments.ANY_SIGN:
        return row.cells[0].startswith(COMMENT_SIGNS)
    return comments == Comments.SIGN_ALONE and bool(_SIGN_ALONE.match(row.cells[0]))


def without_comments(rows: list[Row], comments: Comments) -> list[Row]:
    return [row for row in rows if not (row.cells[0].startswith(COMMENT_SIGNS) and is_comment(row, comments))]


def count_comments(rows: list[Row]) -> int:
    """Return how many rows at the top begin as comments do. If all rows do, they are data, and the count is 0."""
    are_data = (not row.cells[0].startswith(COMMENT_SIGNS) or _has_several_tags(row) for row in rows)
    return next((index for index, is_data in enumerate(are_data) if is_data), 0)


def guess_comments(rows: list[Row]) -> Comments:
    """Return which lines are comments in a file of baskets that begins with these rows."""
    signed = [row for row in rows if row.cells[0].startswith(COMMENT_SIGNS)]
    plain = without_comments(rows, Comments.ANY_SIGN) if signed else rows
    below_titles = plain[min(TITLE_LINES, len(plain) // 3) :][:_TELLING_ROWS]
    if below_titles and numeric(distinct_cells(below_titles)):
        n_tags = sum(not _is_surely_comment(row) for row in signed)
        if n_tags < 2 * len(plain) and not any(map(_has_several_tags, signed)):
            return Comments.ANY_SIGN

    lone_signs = {row.cells[0][0] for row in signed if is_comment(row, Comments.SIGN_ALONE) and len(_text(row)) > 1}
    if not lone_signs or not lone_signs.isdisjoint(distinct_cells(plain)):
        return Comments.NONE
    is_minority = 2 * sum(is_comment(row, Comments.SIGN_ALONE) for row in signed) <= len(rows) + TITLE_LINES
    has_baskets = bool(without_comments(rows, Comments.SIGN_ALONE))
    return Comments.SIGN_ALONE if is_minority and has_baskets else Comments.NONE


def _text(row: Row) -> str:
    return " ".join(row.cells).strip()


def _is_surely_comment(row: Row) -> bool:
    return bool(SPMF_KEYWORD.match(row.cells[0]) or _SIGN_ALONE.match(row.cells[0]))


def _has_several_tags(row: Row) -> bool:
    return not _is_surely_comment(row) and bool(re.match(_SEVERAL_TAGS, _text(row)))
