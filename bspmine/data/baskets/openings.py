"""The openings of a file's first lines, for a look at lines that are too long to split whole."""

import io
from typing import NamedTuple

from bspmine.data.files import LINE_LIMIT, File
from bspmine.data.head import Row, split_rows

ENOUGH_BYTES = 2**19
"""First lines that have more than this in all are long."""
_LINES = 20
_OPENING_BYTES = 2**17
_FIELDS = 2**10


class Openings(NamedTuple):
    """`text` has the first lines, of which those numbered `cut_lines` lack their ends."""

    text: str
    cut_lines: list[int]

    def rows(self, file: File, separator: str) -> list[Row] | None:
        """Return each row's first fields, so that a table's rows keep one width.

        It is None where these could mislead: if a cut line has few fields, or has the gaps of a sparse table.
        """
        rows = split_rows(file, self.text, separator)
        wide = {row.line: row.cells[:_FIELDS] for row in rows if len(row.cells) > _FIELDS}
        if not rows or not wide.keys() >= set(self.cut_lines) or not all(map(all, wide.values())):
            return None
        return [row._replace(cells=wide.get(row.line, row.cells)) for row in rows]


def long_openings(file: File) -> Openings | None:
    """Return the openings of the first lines, if those are long."""
    lines: list[str] = []
    cut_lines = []
    n_bytes = 0
    with file.open() as (content, _):
        text = io.TextIOWrapper(content, "latin-1", newline="")  # a character for each byte, and any line end
        while len(lines) < _LINES and n_bytes < 2 * LINE_LIMIT and (line := text.readline(_OPENING_BYTES)):
            n_bytes += len(line)
            if len(line) == _OPENING_BYTES and line[-1] not in "\r\n":
                n_bytes += _skip_line(text)
                line += '"' * (line.count('"') % 2) + "\n"
                cut_lines.append(len(lines) + 1)
            lines.append(line)
    if n_bytes <= ENOUGH_BYTES:
        return None
    return Openings("".join(lines).encode("latin-1").decode(errors="replace"), cut_lines)


def _skip_line(text: io.TextIOWrapper) -> int:
    """Read on to the end of a line, or to its limit, and return the bytes."""
    n_bytes = 0
    while n_bytes < LINE_LIMIT and (piece := text.readline(_OPENING_BYTES)):
        n_bytes += len(piece)
        if piece[-1] in "\r\n":
            break
    return n_bytes
