"""Read the lists, tuples, sets and arrays that programs print into the cells of a table. No code is evaluated.

pandas writes a cell as Python prints it, such as `['tea', 'milk']`, `('tea',)` or `['tea' 'milk']`. JSON, R and
databases give `["tea", "milk"]`, `c("tea", "milk")`, `{tea,milk}` and the like. A *wrapper* is what may stand around
the brackets, such as `frozenset(…)`, or the lines of type and length around one of pandas' own arrays.
"""

import ast
import json
import re
import warnings
from collections.abc import Sequence

from bspmine.data.names import as_text

CLOSING_WRAPPER = r"(?s)(?:[\r\n]Length: \d|[\r\n]Categories \(\d|, Categories \(0,).*$"
"""The lines below one of pandas' arrays. Arrow, whose regular expressions have a smaller syntax, uses this too."""

_OPENING_WRAPPER = re.compile(r"<\w+Array>\s*|(?:frozenset|array)\(|(?:set|c)\b")
_CLOSING_WRAPPER = re.compile(CLOSING_WRAPPER)
_END_OF_CALL = re.compile(r"(,\s*dtype=[^()]*)?\)$")
_CLOSING_OF = {"[": "]", "{": "}", "(": ")"}

_QUOTED = r"""[bu]?(?:'(?:[^'\\]++|\\.)*+'|"(?:[^"\\]++|\\.)*+")"""
_STRING = re.compile(_QUOTED, re.DOTALL)
_NUMBER = r"[-+]?\d+(?:\.\d*)?(?:e[-+]?\d+)?"
_NULLS = "None", "nan", "NaN", "<NA>", "NaT", "NULL", "null"
_NUMBERS_AND_BLANKS = re.compile(rf"\s*(?:(?:{_NUMBER}|nan|\.\.\.)(?:\s+|$))++")
_BEGINS_QUOTED = re.compile(r"""\s*(?:np\.\w+\()?[bu]?['"]""")
_NESTED = re.compile(r"[\[({].*|[\w.]+\(.*", re.DOTALL)
_FLOAT = re.compile(r"[-+]?\d+\.0*")
_ROUNDED = re.compile(r"[-+]?\d\.\d*e\+\d+")
_PANDAS_ITEM = re.compile(rf"\s*(?:'(.*?)'(?=,\s+(?:'|\.\.\.|{'|'.join(_NULLS)})|\s*\Z)|([^,]+)),?", re.DOTALL)
"""pandas' own arrays do not escape a quote in a name, so only what follows a quote shows that it closes one."""
_CUT_NAME = re.compile(r"\.\.\.,\s+'|^'.*\.\.\.$")
"""A categorical array cuts a long name short, and so loses its closing quote."""
_SHORTENED = "has a list that was shortened with '...', so items are lost; save lists, not arrays"
_SEPARATORS = ",;| "


class ListError(ValueError):
    """A cell is no whole list of items. The message has the cause and the remedy."""


def inside_brackets(cell: str) -> str | None:
    """Return what stands between the brackets of a printed list, or None if the cell is none.

    >>> inside_brackets("frozenset({1, 2})"), inside_brackets("set()"), inside_brackets("(none)")
    ('1, 2', '', None)
    """
    wrapper = _OPENING_WRAPPER.match(cell)
    opening = wrapper[0] if wrapper else ""
    text = _CLOSING_WRAPPER.sub("", cell[len(opening) :]).rstrip()
    if opening.endswith("("):
        text = _END_OF_CALL.sub("", text) or "[]"
    if len(text) < 2 or _CLOSING_OF.get(text[0]) != text[-1]:
        return None
    inside = text[1:-1]
    is_remark = text[0] == "(" and not opening and inside and "," not in inside and not _BEGINS_QUOTED.match(inside)
    return None if is_remark else inside


def are_lists(cells: Sequence[str]) -> bool:
    """Return whether a column that holds whole baskets has them as printed lists."""
    insides = [inside_brackets(cell) for cell in cells if cell]
    n_lists = sum(inside is not None for inside in insides)
    return 2 * n_lists > len(insides) or any(inside and _BEGINS_QUOTED.match(inside) for inside in insides)


def are_surely_lists(cells: Sequence[str]) -> bool:
    """Return whether most cells of a column are printed lists, and not just names in brackets such as [unknown]."""
    if not any(cell.endswith(("]", ")", "}")) or "\n" in cell for cell in cells):
        return False
    filled = [cell for cell in cells if cell]
    insides = [inside for inside in map(inside_brackets, filled) if inside is not None]
    return 2 * len(insides) > len(filled) and any(map(_shows_items, insides))


def has_several_lists(line: str) -> bool:
    """Return whether a line of text has one printed list after another, as a table's row may."""
    return bool(re.search(r"""[\])}]"?[,;|\t]"?[\[({]""", re.sub(_QUOTED, "", line)))


def _shows_items(inside: str) -> bool:
    are_numbers = _NUMBERS_AND_BLANKS.fullmatch(inside) and len(inside.split()) > 1
    return bool(are_numbers or "," in inside or _BEGINS_QUOTED.match(inside))


def inner_separator(cells: Sequence[str]) -> str | None:
    """Return the first of the usual separators that is in a third of the cells or more, or None."""
    filled = [cell for cell in cells if cell]
    for sign in _SEPARATORS:
        if 3 * sum(sign in cell for cell in filled) >= max(1, len(filled)):
            return sign
    return None


def parse_list(cell: str, separator: str = ",") -> list[str]:
    """Return the items of a printed list, without any None or NaN. A `separator` divides names that have no quotes.

    >>> parse_list("['tea' 'oat milk']"), parse_list("[np.int64(7), None, 2.0]"), parse_list('{tea,"milk, oat"}')
    (['tea', 'oat milk'], ['7', '2'], ['tea', 'milk, oat'])
    """
    inside = inside_brackets(cell)
    if inside is None:
        raise ListError("is no whole list, as the other cells of its column are; mend it")
    if cell.startswith("<") or _CLOSING_WRAPPER.search(cell):
        return _items_of_pandas_array(inside)
    items = []
    position = 0
    next_item = _item_pattern(_separator_of(inside, separator))
    while position < len(inside):
        found = next_item.match(inside, position)
        if not found:
            raise ListError("has a list whose quotes or separators are amiss; mend it")
        position = found.end()
        token = found["scalar"] or found["quoted"] or found["bare"].strip()
        item = _unquoted(token) if _STRING.fullmatch(token) else _bare_item(token)
        if item:
            items.append(item)
    return items


def _items_of_pandas_array(inside: str) -> list[str]:
    items = [name or _bare_item(bare.strip()) for name, bare in _PANDAS_ITEM.findall(inside)]
    if any(map(_CUT_NAME.search, items)):
        raise ListError(_SHORTENED)
    return [item for item in items if item]


def _separator_of(inside: str, separator: str) -> str:
    """Return the separator of one list. NumPy puts only blanks between its items, which are numbers or in quotes."""
    unquoted, n_quoted = re.subn(rf"(?:^|(?<=[\s,(])){_QUOTED}", "", inside, flags=re.DOTALL)
    if "," in unquoted and (n_quoted or separator == " "):
        return ","
    if n_quoted and separator in ";|" and separator in unquoted:
        return separator
    return " " if n_quoted or _NUMBERS_AND_BLANKS.fullmatch(inside) else separator


def _item_pattern(separator: str) -> re.Pattern[str]:
    """Return the pattern of one item and the separator after it. `re` keeps it compiled."""
    sign = r"\s" if separator == " " else re.escape(separator)
    numpy_scalar = rf"np\.(?:str_|bytes_|u?int\d+|float\d+)\((?P<scalar>{_QUOTED}|[^()]+)\)"
    item = rf"""{numpy_scalar}|(?P<quoted>{_QUOTED})|(?P<bare>(?!['"])[^{sign}]*)"""
    return re.compile(rf"\s*+(?:{item})\s*(?:{sign}|\Z)", re.DOTALL)


def _unquoted(token: str) -> str:
    """Return the text of one string literal, in Python's spelling or in JSON's."""
    if "\\" not in token:
        return token.lstrip("bu")[1:-1]
    try:
        text = json.loads(token)
    except ValueError:
        try:
            with warnings.catch_warnings(action="ignore"):  # Python warns of an escape that it does not know.
                text = as_text(ast.literal_eval(token))
        except (SyntaxError, ValueError):
            raise ListError(f"has a list with a faulty escape in {token!r}; mend it") from None
    return text.encode(errors="backslashreplace").decode()


def _bare_item(token: str) -> str:
    """Return the name of an item that has no quotes, or the empty string for a missing one."""
    if token == "...":
        raise ListError(_SHORTENED)
    if _ROUNDED.fullmatch(token):
        raise ListError(f"has a list with the rounded number {token}; save the items as integers or text")
    if _NESTED.fullmatch(token) or re.search(r"""['"]\s*:|[\[\]{}]""", token):
        raise ListError("has a list that holds more than names and numbers; save a flat list of items")
    if _FLOAT.fullmatch(token):
        return token.partition(".")[0]
    return "" if token in _NULLS else token
