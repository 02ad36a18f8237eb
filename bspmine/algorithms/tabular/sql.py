"""How a model's SQL reads a table's cells, so that it sees what the model saw.

A database may hold a number as text, a boolean as 1, and a missing value as '?'. Subqueries clean the columns
once for each row, and the model's tests are written against their result. `texts` has each cell's trimmed text, and
`cells` has a number, a time or a category, or NULL for what is missing. They follow `padding`, the characters to trim.
"""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass

from bspmine.algorithms.tabular.quoting import ascii_lower, sql_double, sql_name, sql_number, sql_text
from bspmine.algorithms.tabular.sql_categories import BOOLEANS, CategorySpellings, as_number
from bspmine.algorithms.tabular.sql_times import time_cases, time_threshold
from bspmine.data.names import MISSING, folded
from bspmine.data.tables.decimals import GAPS, NUMBER
from bspmine.data.tables.source import Schema

MOST_INDEXED_LISTS = 500
"""SQLite takes 100 KB for an index of each IN list of constants. Beyond so many lists, `among` prevents the indexes."""

MOST_CONSTANT_PAIRS = 20_000_000
"""SQLite compares each constant with every distinct earlier one, unless it is a function's result.

Beyond so many comparisons, constants are wrapped in `coalesce`, which leaves their values as they are.
"""

NO_FLATTENING = "LIMIT {rows} OFFSET 0"
"""This keeps SQLite from copying a subquery's expressions into each place that uses them."""

_NAME_LETTERS = 12
"""The column of an attribute's text takes so many letters of its name, as PostgreSQL cuts names at 63 bytes."""

_BLANKS = bytes(range(1, 33)) + "\u00a0".encode()
"""The control characters from 1 to 31, the space and the no-break space, in UTF-8."""


@dataclass
class ModelTests:
    """A summary of the tests that a model makes, from which its SQL is planned.

    A test compares a number with a threshold, or looks for a category in a list. `listed` maps each tested attribute to
    the codes of its categories that are in any list, where a *code* is a position among the column's categories. The
    model has `n_lists` lists and `n_constants` constants in all, of which `n_thresholds` are distinct thresholds.
    """

    listed: Mapping[int, set[int]]
    n_lists: int = 0
    n_constants: int = 0
    n_thresholds: int = 0


class SqlCells:
    """The columns that a model tests, and its tests on them, in SQL.

    If the table is `typed`, it is taken to hold numbers, exact categories and NULL, and nothing is cleaned.
    """

    def __init__(self, schema: Schema, tests: ModelTests, typed: bool) -> None:
        self.typed = typed
        self._attributes = sorted(tests.listed)
        self._columns = schema.attributes
        self._decimals = dict(schema.decimals)
        self._names = [column.name for column in self._columns] if typed else _names_in_sqlite(schema)
        self._taken = {name.lower() for name in self._names}
        self._categories = {
            attribute: CategorySpellings(self._columns[attribute], sorted(codes), typed)
            for attribute, codes in tests.listed.items()
            if self._columns[attribute].categories is not None
        }
        n_distinct = tests.n_thresholds + sum(map(len, tests.listed.values()))
        self._avoids_indexes = not typed and tests.n_lists > MOST_INDEXED_LISTS
        self._hides_constants = not typed and n_distinct * tests.n_constants > MOST_CONSTANT_PAIRS

    @property
    def names(self) -> list[str]:
        """The quoted names of the cleaned columns."""
        return [self.name(attribute) for attribute in self._attributes]

    def name(self, attribute: int) -> str:
        """Return the quoted name of an attribute's column."""
        return sql_name(self._names[attribute])

    def unused_name(self, wanted: str) -> str:
        """Return a quoted name for a helping column, which no attribute and no earlier helper has."""
        while wanted.lower() in self._taken:
            wanted += "_"
        self._taken.add(wanted.lower())
        return sql_name(wanted)

    def threshold(self, attribute: int, value: float) -> str:
        """Return the bound with which < or >= compares an attribute."""
        kind = self._columns[attribute].time
        return self._constant(time_threshold(value, kind, self.typed) if kind else sql_number(value))

    def _number(self, value: float) -> str:
        return self._constant(sql_number(value))

    def _constant(self, literal: str) -> str:
        """In a large model a constant is a function's result; see `MOST_CONSTANT_PAIRS`."""
        return f"coalesce({literal}, 0)" if self._hides_constants else literal

    def among(self, attribute: int, codes: Iterable[int], is_negated: bool) -> str:
        """Return the test that a cell is, or is not, one of these categories. It is NULL for a missing cell."""
        name = self.name(attribute)
        spellings = self._categories[attribute].spellings
        items = [item for code in codes for item in spellings[code]]
        if self._avoids_indexes and len(items) > 2:
            if self._hides_constants:
                items = [f"coalesce({item}, '')" for item in items]
            items.append(f"{name} || '.'")  # This never matches, but a list with it is not constant, and gets no index.
        return f"{name} {'NOT IN' if is_negated else 'IN'} ({', '.join(items)})"

    def around(self, expression: Iterable[str]) -> Iterator[str]:
        """Wrap the lines of an expression over the cleaned columns in the subqueries that clean them, if any."""
        if self.typed or not self._attributes:
            yield from expression
            return
        yield f"(WITH\n{self.subqueries()}\nSELECT "
        yield from expression
        yield "FROM cells)\n"

    def subqueries(self) -> str:
        """Return the entries of a WITH clause. The last is `cells`, which has one row of cleaned columns."""
        blanks = self.unused_name("blanks")
        texts = []
        cleaned = []
        for attribute in self._attributes:
            text = self.unused_name(f"{self._names[attribute][:_NAME_LETTERS]} text")
            texts.append(f"  {self._trimmed(attribute, blanks)} AS {text}")
            cleaned.append(f"  {self._cleaned(attribute, text)}")
        lines = [
            "padding AS (SELECT /* in SQLite, spaces and control characters; elsewhere, spaces */",
            "  CASE WHEN length(CAST(x'09' AS TEXT)) = 1",
            f"    THEN CAST(x'{_BLANKS.hex()}' AS TEXT)",
            f"    ELSE ' ' END AS {blanks}),",
            "texts AS (SELECT",
            ",\n".join(texts),
            "  FROM padding",
            *self._guard(),
            f"  {NO_FLATTENING.format(rows=1)}),",
            f"cells ({', '.join(self.names)}) AS (SELECT /* as the model reads them, with NULL for what is missing */",
            ",\n".join(cleaned),
            f"  FROM texts {NO_FLATTENING.format(rows=1)})",
        ]
        return "\n".join(lines)

    def _cleaned(self, attribute: int, text: str) -> str:
        """Return the expression for an attribute's value. `text` is the column that has its trimmed text."""
        name = self.name(attribute)
        column = self._columns[attribute]
        if attribute in self._categories:
            return _case(self._categories[attribute].cases(name, text, self._number))

        cases = []
        if column.missing:
            cases.append(f"WHEN {text} IN ({', '.join(map(sql_text, column.missing))}) THEN NULL")
        if column.time:
            return _case([*cases, *time_cases(column, text)])
        value = _case([*cases, *_number_cases(name, text, self._decimals.get(column.position))])
        for number in map(as_number, column.missing or ()):
            if number is not None:
                value = f"nullif({value}, {sql_number(number)})"
        return value

    def _trimmed(self, attribute: int, blanks: str) -> str:
        """Return an attribute's text without blanks at its ends, and in lower case unless case tells categories apart.

        Quotes are trimmed too: bspmine takes them off a field that has a space before it, and the `.import`
        command of SQLite's shell does not.
        """
        categories = self._categories.get(attribute)
        text = f"CAST({self.name(attribute)} AS TEXT)"
        if not (categories and categories.has_nul):
            text = f"substr({text}, 1)"  # This ends the text at a NUL, which `trim` cannot take off.
        padding = blanks if categories and categories.has_quotes else f"{blanks} || '\"'"
        text = f"trim({text}, {padding})"
        return text if categories and not categories.ignores_case else f"lower({text})"

    def _guard(self) -> list[str]:
        """Return a WHERE clause that gives no row if the table lacks a column.

        SQLite reads the quoted name of such a column as a string, so the clause looks for a cell that equals its
        column's name. It skips a name that a real cell could equal.
        """
        cases = []
        for attribute in self._attributes:
            name = self._names[attribute]
            column = self._columns[attribute]
            words = {*(column.missing or MISSING), *BOOLEANS, *map(folded, column.categories or ())}
            could_be_a_cell = folded(name) in words or NUMBER.fullmatch(name.strip())
            if not could_be_a_cell:
                cases.append(f"    WHEN CAST({sql_name(name)} AS TEXT) = {sql_text(name)} THEN 0")
        if not cases:
            return []
        return ["  WHERE CASE /* the result is NULL if the table lacks a column */", *cases, "    ELSE 1 END = 1"]


def _case(branches: list[str]) -> str:
    return "CASE " + "\n    ".join(branches) + " END"


def _names_in_sqlite(schema: Schema) -> list[str]:
    """Return the attributes' names. Those that SQLite cannot hold or tell apart are as its `.import` makes them."""
    names = [name.partition("\0")[0] or "?" for name in schema.names]
    target = schema.columns[-1].position
    uses = Counter(ascii_lower(name) for position, name in enumerate(names) if position != target)
    unique_names = []
    for column in schema.attributes:
        name = names[column.position]
        is_shared = uses[ascii_lower(name)] > 1
        unique_names.append(f"{name}_{column.position + 1}" if is_shared else name)
    return unique_names


def _number_cases(name: str, text: str, decimal: str | None) -> list[str]:
    """Return the branches of a CASE that gives a cell's number. A cell that is one already does not pass through text.

    `decimal` is the column's decimal sign if training saw commas or gaps in its numbers, and else None.
    """
    cases = [
        f"WHEN substr(ltrim({text}, '+-.,'), 1, 1) NOT BETWEEN '0' AND '9'",
        f"  THEN CASE {text} WHEN 'true' THEN 1 WHEN 'false' THEN 0 END",
    ]
    if decimal is None:
        return [*cases, f"WHEN {text} = CAST({name} AS TEXT) THEN {sql_double(name)}", f"ELSE {sql_double(text)}"]

    group = "," if decimal == "." else "."  # This sign separates groups of thousands.
    digits = f"ltrim({text}, '+-')"
    grouped_integer = f"[1-9]*{group}[0-9][0-9][0-9]"
    has_groups = f"{digits} GLOB '{grouped_integer}' OR {digits} GLOB '{grouped_integer}{decimal}*'"
    without_groups = f"replace(replace({text}, '{group}', ''), ',', '.')"
    without_gaps = text
    for gap in GAPS:
        without_gaps = f"replace({without_gaps}, {sql_text(gap)}, '')"
    with_point = f"replace({without_gaps}, ',', '.')"
    return [
        *cases,
        f"WHEN lower(typeof({name})) NOT IN ('text', 'blob', 'varchar') THEN {sql_double(name)}",
        f"WHEN instr({digits}, '{group}') <= 4 AND ({has_groups})",
        f"  THEN {sql_double(without_groups)}",
        f"ELSE {sql_double(with_point)}",
    ]
