"""The first rows of a table, as text, from which its format is guessed whether it is CSV, Parquet, ARFF or a frame."""

from collections.abc import Callable, Collection, Iterable, Sequence
from functools import cached_property

from bspmine.data.head import Row
from bspmine.data.names import as_text

Fetch = Callable[[list[int]], Iterable[Sequence[object]]]
"""A function that gives the first values of each of some columns."""


class SampledCells:
    """Holds the names of a table's columns, and fetches their first values only when a guess needs them.

    Attributes
    ----------
    where
        The table's place, for a message.
    columns
        The names of the columns that the file or frame holds.
    keys
        The names of the columns that partition folders add. They are numbered after the others, and have no values.
    marks
        The words that stand for a missing value, in lower case. Such a value is given as the empty string.
    """

    def __init__(
        self, where: str, columns: Sequence[str], fetch: Fetch, marks: tuple[str, ...], keys: Sequence[str] = ()
    ) -> None:
        self.where = where
        self.columns = tuple(columns)
        own_names = {name.casefold() for name in columns}
        self.keys = tuple(key for key in keys if key.casefold() not in own_names)
        self.marks = marks
        self._fetch = fetch
        self._cells: dict[int, list[str]] = {len(columns) + index: [] for index in range(len(self.keys))}

    @classmethod
    def of_rows(
        cls, where: str, columns: Sequence[str], body: list[list[str]], marks: tuple[str, ...], keys: Sequence[str] = ()
    ) -> "SampledCells":
        """Return the sample of a table whose first rows are at hand."""
        return cls(where, columns, lambda indices: ([row[index] for row in body] for index in indices), marks, keys)

    @cached_property
    def names(self) -> tuple[str, ...]:
        """The names of all columns, with the keys last."""
        return self.columns + self.keys

    def column(self, index: int) -> list[str]:
        """Return the first cells of a column."""
        return self.some_columns([index])[0]

    def some_columns(self, indices: Sequence[int]) -> list[list[str]]:
        """Return the first cells of each of these columns."""
        new_indices = [index for index in indices if index not in self._cells]
        if new_indices:
            for index, values in zip(new_indices, self._fetch(new_indices), strict=True):
                self._cells[index] = _blanked(map(_as_cell, values), self.marks)
        return [self._cells[index] for index in indices]

    def rows(self, indices: Sequence[int]) -> list[list[str]]:
        """Return the first rows, with only these of the table's own columns."""
        return [list(row) for row in zip(*self.some_columns(indices), strict=True)]

    def other_than(self, indices: Collection[int]) -> list[int]:
        """Return the table's own columns, without these."""
        return [index for index in range(len(self.columns)) if index not in indices]


def without_marks(rows: list[Row], marks: Collection[str]) -> list[Row]:
    """Return rows of text with an empty cell for each mark of a missing value."""
    if set(filter(None, marks)).isdisjoint(map(str.lower, distinct_cells(rows))):
        return rows
    return [row._replace(cells=_blanked(row.cells, marks)) for row in rows]


def distinct_cells(rows: Iterable[Row]) -> set[str]:
    return set().union(*(row.cells for row in rows))


def _as_cell(value: object) -> str:
    if isinstance(value, str):
        return value.strip()
    is_nan = value != value
    return "" if value is None or is_nan else as_text(value).strip()


def _blanked(cells: Iterable[str], marks: Collection[str]) -> list[str]:
    return ["" if cell.lower() in marks else cell for cell in cells]
