"""Write a user's names and numbers into a model's text and SQL, so that they keep their exact meaning."""

import math
import re
from decimal import Context, Decimal

from bspmine.data.tables.table import Column
from bspmine.data.times import threshold_text

_CONTROL = re.compile(r"([\x00-\x08\x0b-\x1f\x7f])")
"""Control characters other than tabs and line feeds would end a statement, or be changed by editors."""

_SAFE_ULPS = 0.48
"""SQLite's conversion of a decimal is not always the nearest float, but it is for one that lies so close to it."""

_TINY = 1e-250
"""SQLite scales a smaller decimal in two steps, which both round. So it is written as a quotient by `_TINY_SCALE`."""
_TINY_SCALE = 2.0**400
_ARITHMETIC = Context()


def one_line(text: str) -> str:
    """Return the text on one line, with no control characters."""
    return text if text.isprintable() else repr(text)


def category_text(text: str) -> str:
    """Return a category as `plain` does, and in quotes if a list of categories would hide where it ends.

    >>> print(category_text("Paris"), category_text("Paris, Texas"))
    Paris 'Paris, Texas'
    """
    return repr(text) if ", " in text or "}" in text else one_line(text)


def shortest(value: float) -> str:
    """Return the fewest digits that give exactly this float."""
    return repr(value).removesuffix(".0")


def bound_text(value: float, column: Column) -> str:
    """Return the bound of a test < or ≥ on a column, as a number or as a time."""
    return threshold_text(value, column.time) if column.time else shortest(value)


def sql_name(text: str) -> str:
    """Return a quoted identifier."""
    return '"' + text.replace('"', '""') + '"'


def sql_text(text: str) -> str:
    r"""Return an expression for this text.

    >>> print(sql_text("o'clock"), sql_text("a\rb"))
    'o''clock' ('a' || char(13) || 'b')
    """
    quoted = "'" + text.replace("'", "''") + "'"
    if not _CONTROL.search(text):
        return quoted
    spliced = _CONTROL.sub(lambda found: f"' || char({ord(found[1])}) || '", quoted)
    return f"({spliced})"


def sql_number(value: float) -> str:
    """Return an expression that SQLite evaluates to exactly this finite float.

    >>> sql_number(27.5), sql_number(0.002877)
    ('27.5', '0.0028769999999999998')
    """
    if 0 < abs(value) < _TINY:
        return f"({sql_number(value * _TINY_SCALE)} / {sql_number(_TINY_SCALE)})"
    text = repr(value)
    has_exact_digits = (16 * value).is_integer() and abs(value) < 1e11
    if has_exact_digits:
        return text
    error = float(_ARITHMETIC.subtract(Decimal(text), Decimal.from_float(value)))
    spacing = math.ulp(math.nextafter(value, 0))
    if abs(error) <= _SAFE_ULPS * spacing:
        return text
    return f"{value:#.17g}".removesuffix(".")


def sql_double(expression: str) -> str:
    """Return an expression converted to a float."""
    return f"CAST({expression} AS DOUBLE PRECISION)"


def ascii_lower(text: str) -> str:
    """Return the text in lower case as SQLite makes it, which changes only the letters A to Z."""
    return text.encode(errors="surrogatepass").lower().decode(errors="surrogatepass")
