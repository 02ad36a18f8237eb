"""The options that say how baskets are read. The command's help loads this module, so it imports nothing heavy."""

import re
from collections.abc import Hashable
from dataclasses import dataclass
from typing import Any

from bspmine.data.names import MISSING, ColumnKey
from bspmine.data.separators import parse_separator
from bspmine.data.text_options import ENCODING_HELP, MISSING_HELP, Marks, parse_encoding
from bspmine.errors import InputError
from bspmine.options import Options, option
from bspmine.options.kinds import Names, Parsed, Text, YesOrNo

FORMATS = {
    "lines": "one basket a line",
    "long": "a long table",
    "onehot": "a one-hot table",
    "categorical": "a categorical table",
}
"""The values of --format, with the words that messages use for them."""

_BY_FILE = "By default the file decides."


def _parse_format(given: str) -> str | None:
    """Return the key in `FORMATS` that a value such as "One-Hot" means, or None for "auto"."""
    name = (given or "auto").lower().replace("-", "")
    if name == "auto":
        return None
    if name not in FORMATS:
        raise InputError(f"there is no --format {given}; choose from {', '.join(FORMATS)}")
    return name


@dataclass(frozen=True)
class BasketReading(Options):
    """How the user asked for baskets to be read. None leaves a choice to the file.

    >>> BasketReading.parse(format="One-Hot", drop_items="bag").format
    'onehot'
    """

    format: str | None = option(
        None, Parsed(_parse_format), f"lines, long, onehot or categorical. {_BY_FILE}", "FORMAT"
    )
    separator: str | None = option(
        None, Parsed(parse_separator), f"One character, `tab` or `space`. {_BY_FILE}", "SIGN"
    )
    header: bool | None = option(None, YesOrNo(), f"Whether the first row is a header. {_BY_FILE}")
    basket_column: tuple[ColumnKey, ...] = option(
        (),
        Names(),
        "The column of ids: a name, a number from 1, or `last`. An id of several columns has commas between them.",
        "COLUMNS",
    )
    item_column: ColumnKey | None = option(None, Text(), "The column of items in a long table.", "COLUMN")
    drop_items: tuple[Hashable, ...] = option(
        (), Names(), "Items to leave out, with commas between. May be repeated.", "ITEMS"
    )
    encoding: str | None = option(None, Parsed(parse_encoding), ENCODING_HELP, "NAME")
    missing: tuple[str, ...] | None = option(None, Marks(), MISSING_HELP, "WORDS")
    cache: str | None = option(None, Text(), "Keep the parsed baskets in this folder, and reuse them next time.", "DIR")

    @classmethod
    def reconcile(cls, values: dict[str, Any]) -> dict[str, Any]:
        if "item_column" in values and values.get("format") in ("onehot", "categorical"):
            raise InputError(f"--item-column has no meaning for {FORMATS[values['format']]}; leave it out")
        return values

    def marks(self, is_text: bool) -> tuple[str, ...]:
        """Return the words that stand for a missing value. Data that is not text has its own mark, and so no word."""
        if self.missing is not None:
            return tuple(sorted({spelling for mark in self.missing for spelling in _spellings_of(mark)}))
        return tuple(sorted(MISSING)) if is_text else ("",)


def _spellings_of(mark: str) -> list[str]:
    """Return the usual spellings of a mark that is a number, or else just the mark.

    >>> _spellings_of("-9.0")
    ['-9', '-9.0', '-9,0', '-9.00', '-9,00']
    """
    number = re.fullmatch(r"(-?\d+)(?:\.(\d*?)0*)?", mark)
    if not number:
        return [mark]
    whole, fraction = number.groups("")
    fractions = [fraction.ljust(n_digits, "0") for n_digits in range(len(fraction), len(fraction) + 3)]
    spellings = [f"{whole}{sign}{digits}" if digits else whole for digits in fractions for sign in ".,"]
    return list(dict.fromkeys([*spellings, mark]))
