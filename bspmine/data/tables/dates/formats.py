"""Translate a *format* in the directives of strptime, such as %d/%m/%Y, into a regular expression, and back.

The expressions match text in lower case, and suit both Python's engine and Arrow's. A field of a time is a group that
has its directive's letter for a name.
"""

import re

from bspmine.errors import InputError

MONTHS = "jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec"
MONTH_NAME = (
    "jan(?:uary)?|feb(?:ruary)?|mar(?:ch)?|apr(?:il)?|may|june?|july?|aug(?:ust)?|sep(?:t|tember)?|oct(?:ober)?"
    "|nov(?:ember)?|dec(?:ember)?"
)
FIRST_YEAR_OF_1900S = 69
"""As in POSIX, a year of two digits lies from 1969 to 2068."""
BLANK = "[ \u00a0\u202f]"
"""Some systems put a no-break space before AM and PM."""
WORD_FIELDS = {
    "b": f"(?P<b>{MONTH_NAME})",
    "a": "(?P<a>mon(?:day)?|tue(?:s|sday)?|wed(?:nesday)?|thu(?:r|rs|rsday)?|fri(?:day)?|sat(?:urday)?|sun(?:day)?)",
    "p": r"(?P<p>[ap]\.?m\.?)",
    "z": r"(?P<z>(?:utc|gmt)?(?P<zone_sign>[+-])(?P<zone_hours>\d\d?)(?::?(?P<zone_minutes>\d\d))?|z|utc|gmt)",
}

_WIDTHS = {"Y": 4, "y": 2, "m": 2, "d": 2, "j": 3, "H": 2, "M": 2, "S": 2, "f": 9}
"""The directives that stand for digits, and the most digits of each."""
_ALIASES = {"%F": "%Y-%m-%d", "%T": "%H:%M:%S", "%D": "%m/%d/%y", "%R": "%H:%M"}
_SAME_FIELD = {"%e": "%d", "%I": "%H", "%B": "%b", "%A": "%a", "%Z": "%z"}
_DIRECTIVES = tuple("YymdejbBaAHIMSfpzZFTDR%")
_TOKEN = re.compile(r"%.?|\s+|.", re.DOTALL)
_SHORT_NAME = 3


def check_format(date_format: str, option: str) -> None:
    """Refuse a format that cannot be read. A message calls it the `option`."""
    directives = [token for token in _TOKEN.findall(date_format) if token.startswith("%")]
    for directive in directives:
        if directive[1:] not in _DIRECTIVES:
            known = " ".join(f"%{letter}" for letter in _DIRECTIVES)
            raise InputError(f"{option} has {directive!r}, which is not read; use {known}")
    fields = fields_of(date_format)
    if not set(fields) & _WIDTHS.keys():
        raise InputError(f"{option} is {date_format!r}; write it in the directives of strptime, such as %d/%m/%Y")
    if len(set(fields)) < len(fields):
        raise InputError(f"{option} has a field twice in {date_format!r}; the month is %m, and the minute is %M")
    has_day_without_month = "d" in fields and not {"m", "b"} & set(fields)
    if has_day_without_month:
        raise InputError(f"{option} has a day and no month in {date_format!r}; the month is %m, and the minute is %M")


def _tokens(date_format: str) -> list[str]:
    """Return the directives and the other characters, with one directive for all that read the same field."""
    expanded = "".join(_ALIASES.get(token, token) for token in _TOKEN.findall(date_format.strip()))
    return [_SAME_FIELD.get(token, token) for token in _TOKEN.findall(expanded)]


def _is_field(token: str) -> bool:
    return token.startswith("%") and token != "%%"


def _is_digits(token: str) -> bool:
    return _is_field(token) and token[1:] in _WIDTHS


def fields_of(date_format: str) -> str:
    """Return the letters of the fields in their order.

    >>> fields_of("%e %B %Y, %R")
    'dbYHM'
    """
    return "".join(token[1] for token in _tokens(date_format) if _is_field(token))


def digits_of(date_format: str) -> int:
    """Return the length of a format that is all digits, such as %Y%m%d, or 0 for any other."""
    tokens = _tokens(date_format)
    return sum(_WIDTHS[token[1]] for token in tokens) if all(map(_is_digits, tokens)) else 0


def pattern_of(date_format: str) -> str:
    r"""Return the regular expression of a format. A field may lack its leading zero, unless it touches other digits.

    >>> print(pattern_of("%d/%m%y"))
    (?P<d>\d{1,2})/(?P<m>\d{2})(?P<y>\d{2})
    """
    tokens = _tokens(date_format)
    parts = []
    for before, token, after in zip(["", *tokens], tokens, [*tokens[1:], ""], strict=False):
        letter = token[1:]
        if _is_digits(token):
            touches_digits = _is_digits(before) or _is_digits(after)
            is_full_width = letter in "Yy" or (touches_digits and letter != "f")
            least = "" if is_full_width else "1,"
            parts.append(rf"(?P<{letter}>\d{{{least}{_WIDTHS[letter]}}})")
        elif _is_field(token):
            parts.append(WORD_FIELDS[letter])
        elif token.isspace():
            parts.append(f"{BLANK}+")
        else:
            parts.append(re.escape(token[-1].lower() if token.isascii() else token))
    return "".join(parts)


def format_of(cell: str, match: re.Match[str]) -> str:
    """Return the format in which a cell is written, given the `match` of a spelling with it.

    >>> format_of("1 May 2013", re.fullmatch(pattern_of("%d %b %Y"), "1 may 2013"))
    '%d %b %Y'
    """
    fields = {name: text for name, text in match.groupdict().items() if text and len(name) == 1}
    parts = []
    position = 0
    for letter in sorted(fields, key=match.start):
        parts.append(cell[position : match.start(letter)].replace("%", "%%"))
        parts.append(_directive(letter, fields))
        position = match.end(letter)
    return "".join(parts) + cell[position:].replace("%", "%%")


def _directive(letter: str, fields: dict[str, str]) -> str:
    """Return the directive for one of a cell's `fields`. The ending of an ordinal such as 31st has none."""
    if letter == "o":
        return ""
    if letter == "H" and "p" in fields:
        return "%I"
    is_long_name = letter in "ab" and len(fields[letter]) > _SHORT_NAME
    is_zone_name = letter == "z" and fields[letter] in ("utc", "gmt")
    return f"%{letter.upper()}" if is_long_name or is_zone_name else f"%{letter}"
