"""Look at a file in Weka's ARFF as a part of a table. `arff_pieces` reads its rows."""

import re
from dataclasses import dataclass, field

from bspmine.data.arff import ArffHeader, read_header
from bspmine.data.files import File
from bspmine.data.tables.source import TablePart

_JAVA_TOKEN = re.compile(r"'(?:[^']|'')*'|(?P<letter>[A-Za-z])(?P=letter)*|.")
_DIRECTIVES = {
    "yy": "%y",
    "y": "%Y",
    "MMMM": "%B",
    "MMM": "%b",
    "M": "%m",
    "D": "%j",
    "d": "%d",
    "EEEE": "%A",
    "E": "%a",
    "a": "%p",
    "H": "%H",
    "h": "%I",
    "m": "%M",
    "s": "%S",
    "S": "%f",
    "Z": "%z",
    "X": "%z",
    "z": "%Z",
}
"""The directive of strptime for each run of letters in Java's SimpleDateFormat, or else for its letter."""


@dataclass(frozen=True)
class ArffPart(TablePart):
    """A part whose `header` declares its columns."""

    header: ArffHeader = field(kw_only=True)


def look_at(file: File) -> ArffPart:
    """Read the declarations at the top of the file."""
    header = read_header(file)
    attributes = list(enumerate(header.attributes))
    text = frozenset(position for position, attribute in attributes if attribute.kind != "numeric")
    return ArffPart(
        file,
        "arff",
        header.names,
        body=header.body,
        skipped_lines=header.n_lines,
        text=text,
        header=header,
    )


def strptime_format(java_format: str) -> str:
    """Return a pattern of Java's SimpleDateFormat as strptime spells it, or "" if it has a letter that strptime lacks.

    >>> strptime_format("yyyy-MM-dd'T'HH:mm:ss.SSS"), strptime_format("d MMM yy"), strptime_format("yyyy ww")
    ('%Y-%m-%dT%H:%M:%S.%f', '%d %b %y', '')
    """
    pieces = []
    for token in _JAVA_TOKEN.finditer(java_format):
        if token["letter"]:
            directive = _DIRECTIVES.get(token[0]) or _DIRECTIVES.get(token["letter"])
            if directive is None:
                return ""
            pieces.append(directive)
        else:
            is_quoted = len(token[0]) > len("''")
            literal = token[0][1:-1] if is_quoted else token[0]
            pieces.append(literal.replace("''", "'").replace("%", "%%"))
    return "".join(pieces)
