"""Make a user's text safe and short enough to show. It is never markup, and never a command to a terminal."""

import html
import re
import unicodedata
from collections.abc import Sequence

from bspmine.data.names import printable

_NOT_IN_XML = re.compile("[\ud800-\udfff\ufffe\uffff]")
MOST_LETTERS = 300
"""No label is longer than this."""


def label(text: object, most_letters: int = MOST_LETTERS) -> str:
    r"""Return the text on one line, with control characters spelt out, and with an ellipsis if it is cut.

    >>> print(label("a\nb"), label("abcdefgh", 5))
    a\nb abcd…
    """
    shown = printable(str(text)[: most_letters + 1])
    shown = _NOT_IN_XML.sub(lambda found: f"\\u{ord(found[0]):04x}", shown)
    return shown if len(shown) <= most_letters else shown[: most_letters - 1] + "…"


def column_label(name: str) -> str:
    """Return a column's name. A table with no header has only numbers for names, which could pass for values."""
    return f"column {name}" if name.isdecimal() else name


def listed(names: Sequence[object], most_names: int = 12, most_letters: int = 40) -> str:
    """Return some names as a set in braces, so that it is plain where a rule's side ends.

    >>> print(listed(["tea", "jam, red", 7]), listed("abc", most_names=2))
    {tea, 'jam, red', 7} {a, b and 1 more}
    """
    shown = [label(name, most_letters) for name in names[:most_names]]
    text = ", ".join(f"'{name}'" if "," in name else name for name in shown)
    if len(names) > most_names:
        text += f" and {len(names) - most_names:,} more"
    return f"{{{text}}}"


def escaped(text: object, most_letters: int = MOST_LETTERS) -> str:
    """Return a `label` as it is written in HTML or SVG."""
    return html.escape(label(text, most_letters))


def terminal_width(text: str) -> int:
    """Return the cells that a terminal gives the text.

    >>> terminal_width("tea"), terminal_width("緑茶")
    (3, 4)
    """
    letters = [letter for letter in text if not unicodedata.combining(letter)]
    return sum(2 if unicodedata.east_asian_width(letter) in "WF" else 1 for letter in letters)
