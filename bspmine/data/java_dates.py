"""Translate the patterns of Java's SimpleDateFormat, in which ARFF declares its dates."""

import re

_TOKEN = re.compile(r"'(?:[^']|'')*'|(?P<letter>[A-Za-z])(?P=letter)*|.")
_DIRECTIVES = {
    "yy": "%y",
    "y": "%Y",
    "Y": "%Y",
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
"""The directive of strptime for each run of letters, or else for its letter."""


def strptime_format(pattern: str) -> str:
    """Return a pattern as strptime spells it, or "" if it has a letter that strptime lacks.

    >>> strptime_format("yyyy-MM-dd'T'HH:mm:ss.SSS"), strptime_format("d MMM yy"), strptime_format("yyyy ww")
    ('%Y-%m-%dT%H:%M:%S.%f', '%d %b %y', '')
    """
    pieces = []
    for token in _TOKEN.finditer(pattern):
        if token["letter"]:
            directive = _DIRECTIVES.get(token[0]) or _DIRECTIVES.get(token["letter"])
            if directive is None:
                return ""
            pieces.append(directive)
        else:
            is_quoted = len(token[0]) > len("''")
            literal = token[0][1:-1] if is_quoted else token[0]
            pieces.append(literal.replace("''", "'").replace("%", "%%"))
    if "%p" not in pieces:  # Writers often declare `hh` for a clock of 24 hours, and Java lets that pass.
        pieces = ["%H" if piece == "%I" else piece for piece in pieces]
    return "".join(pieces)
