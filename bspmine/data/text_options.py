"""Check the options that tables and baskets share. The command's help loads this, so it imports nothing heavy."""

import codecs
from typing import Any

from bspmine.errors import InputError
from bspmine.options.kinds import Names

ENCODING_HELP = "The encoding of text files, such as cp1252 or utf-16. By default UTF-8."
MISSING_HELP = (
    "The words that stand for a missing value in text, in any letter case, with commas between. An empty cell always "
    "does. By default ?,NA,N/A,#N/A,NaN,null."
)


def parse_encoding(given: str) -> str | None:
    """Return Python's name for a text encoding, or None for UTF-8.

    >>> parse_encoding("Windows-1252"), parse_encoding("UTF8")
    ('cp1252', None)
    """
    try:
        "a".encode(given)  # Unlike a lookup, this refuses codecs that are not for text, such as zip.
        name = codecs.lookup(given).name
    except (LookupError, TypeError, ValueError):
        raise InputError(f"there is no --encoding {given!r}; give a name such as cp1252, latin-1 or utf-16") from None
    return None if name in ("utf-8", "utf-8-sig") else name


class Marks(Names):
    """The words that stand for a missing value, in lower case and in order. The empty word is always among them.

    >>> Marks().parse("--missing", ["NA", -999])
    ('', '-999', 'na')
    """

    def parse(self, flag: str, given: Any) -> tuple[str, ...]:
        words = {str(word).strip().lower() for word in super().parse(flag, given)}
        return tuple(sorted(words | {""}))
