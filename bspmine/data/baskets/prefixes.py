"""Read only the prefixes of a file's first lines, to guess the format of lines that are too long to split whole.

A line may have 64 MiB. Splitting twenty of those into Python strings would take more memory than mining them.
"""

import io
from typing import NamedTuple

from bspmine.data.files import BOM, LINE_LIMIT, File
from bspmine.data.head import COMMENT_SIGNS, Row, split_rows

LONG_HEAD_BYTES = 2**19
"""A file's first lines count as long if they have more bytes than this in all."""

_N_LINES = 20
_PREFIX_BYTES = 2**17
_MOST_FIELDS = 2**10


class LinePrefixes(NamedTuple):
    """The first lines of a file as one `text`. Those whose numbers, from 1, are in `cut_lines` lack their ends."""

    text: str
    cut_lines: list[int]

    @property
    def whole_fields(self) -> str:
        """The text without what follows the last blank of each cut line."""
        lines = enumerate(self.text.splitlines(), 1)
        return "\n".join(line.rpartition(" ")[0] if number in self.cut_lines else line for number, line in lines)

    def rows(self, file: File, separator: str) -> list[Row] | None:
        """Return the rows, each cut to the same most fields, so that a table's rows still have one width.

        Return None where those could mislead: if a cut line has few fields, or if a row has the gaps of a sparse table.
        """
        rows = split_rows(file, self.text, separator)
        first_fields = {row.line: row.cells[:_MOST_FIELDS] for row in rows if len(row.cells) > _MOST_FIELDS}
        are_cut_lines_wide = all(line in first_fields for line in self.cut_lines)
        has_gaps = not all(map(all, first_fields.values()))
        if not rows or not are_cut_lines_wide or has_gaps:
            return None
        return [row._replace(cells=first_fields.get(row.line, row.cells)) for row in rows]


def long_line_prefixes(file: File) -> LinePrefixes | None:
    """Return the prefixes of a file's first lines, or None if those lines are not long."""
    lines: list[str] = []
    cut_lines = []
    n_bytes = 0
    with file.open() as (content, _):
        # Latin-1 gives one character for each byte, and the wrapper knows every kind of line end.
        text = io.TextIOWrapper(content, "latin-1", newline="")
        while len(lines) < _N_LINES and n_bytes < 2 * LINE_LIMIT:
            line = text.readline(_PREFIX_BYTES)
            if not line:
                break
            n_bytes += len(line)
            is_cut = len(line) == _PREFIX_BYTES and line[-1] not in "\r\n"
            if is_cut:
                n_bytes += _skip_rest_of_line(text)
                has_open_quote = line.count('"') % 2 == 1
                line += '"\n' if has_open_quote else "\n"
                cut_lines.append(len(lines) + 1)
            lines.append(line)
    if n_bytes <= LONG_HEAD_BYTES:
        return None
    # A cut may fall inside a character.
    return LinePrefixes("".join(lines).encode("latin-1").decode(errors="replace"), cut_lines)


def lines_below_comments(file: File) -> tuple[int, str]:
    """Return the number of comments and empty lines at the top of a file, and the starts of the next few lines."""
    n_comments = 0
    lines: list[str] = []
    with file.open() as (content, _):
        text = io.TextIOWrapper(content, "utf-8", errors="replace", newline="")
        while len(lines) < _N_LINES and (line := text.readline(_PREFIX_BYTES)):
            if line[-1] not in "\r\n":
                _skip_rest_of_line(text)
            line = line.removeprefix(BOM).strip()
            if lines or (line and not line.startswith(COMMENT_SIGNS)):
                lines.append(line)
            else:
                n_comments += 1
    return n_comments, "\n".join(lines)


def _skip_rest_of_line(text: io.TextIOWrapper) -> int:
    """Read on to the end of a line, or to the most that a line may have. Return the number of bytes."""
    n_bytes = 0
    while n_bytes < LINE_LIMIT:
        piece = text.readline(_PREFIX_BYTES)
        n_bytes += len(piece)
        if not piece or piece[-1] in "\r\n":
            break
    return n_bytes
