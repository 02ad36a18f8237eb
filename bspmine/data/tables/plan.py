"""Decide which columns of a table to read, and what is known of their types before any row is read.

A column's *position* is its place in the source, from 0. Its *index* is its place among the columns that are read.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from bspmine.data.names import ColumnKey, Finder, some_of
from bspmine.data.tables.dates.formats import check_format
from bspmine.data.tables.dates.spellings import Spellings, spellings_for
from bspmine.data.tables.marks import MissingMarks, missing_marks
from bspmine.data.tables.reading import EDITION, Caller, TableReading
from bspmine.data.tables.schema import Schema
from bspmine.errors import InputError

MAX_CATEGORIES = 2**20
"""The most categories of a column. Their codes are held as float32, which is exact up to 2²⁴."""
MAX_ONE_HOT_CATEGORIES = 2**16
"""The most categories of a column if each of them becomes a feature of every row."""
_INDEX_NAMES = "", "unnamed: 0"
"""What heads the first column if it is the index that pandas or R wrote."""
_ONLY_EMPTY = frozenset([""])


class SourceColumns(NamedTuple):
    """What a file or a frame says of its columns.

    `text` are the positions of those that it holds as neither numbers nor times. `strings` are those of them that it
    holds as plain text, and not in a type for categories. `numbers` are those that it declares as numbers, and yet
    writes as text. `date_formats` has the format of each column of text that it declares as times, or "" if that is
    not known. CSV has none of these, since it declares no types.
    """

    names: Sequence[str]
    has_header: bool
    text: frozenset[int]
    strings: frozenset[int]
    numbers: frozenset[int] = frozenset()
    date_formats: Mapping[int, str] = {}


@dataclass(frozen=True)
class ColumnPlan:
    """The columns to read, by their positions.

    Attributes
    ----------
    wanted
        The attributes, followed by the target if the table `has_target`.
    text, numeric
        The columns whose type is settled. The type of any other follows from its cells.
    categorical_by_user
        The columns that the user, or a model, says hold categories. They are never taken for ids.
    categorical_by_source
        The columns that the source says hold categories. Words among their numbers are no fault.
    text_by_source, numeric_by_source
        The columns that the source declares as text, in which NA is a value, and as numbers, in which 007 is no code.
    marks
        The words that stand for a missing value. If they are `marks_of_this_source`, the user has named them for this
        data and not for a model's, and they hold in every column.
    date_format, declared_formats
        The format of dates that the user has named, and those that the source declares.
    kept
        The columns whose text is copied to the output.
    like, task, caller, is_one_hot, edition
        As in `TableReading`.
    target_decimal
        The decimal sign of the target, if its numbers are not plain ones with a point.
    is_for_order
        Whether the one column is read to find the latest rows by.
    """

    wanted: list[int]
    has_target: bool
    text: frozenset[int] = frozenset()
    numeric: frozenset[int] = frozenset()
    categorical_by_user: frozenset[int] = frozenset()
    categorical_by_source: frozenset[int] = frozenset()
    text_by_source: frozenset[int] = frozenset()
    numeric_by_source: frozenset[int] = frozenset()
    marks: MissingMarks = field(default_factory=MissingMarks)
    marks_of_this_source: bool = False
    date_format: str | None = None
    declared_formats: Mapping[int, str] = field(default_factory=dict)
    kept: list[int] = field(default_factory=list)
    like: Schema | None = None
    task: str | None = None
    caller: Caller = "command"
    is_one_hot: bool = False
    edition: int = EDITION
    target_decimal: str | None = None
    is_for_order: bool = False

    @property
    def target(self) -> int | None:
        """The position of the target, if there is one."""
        return self.wanted[-1] if self.has_target else None

    def is_target(self, index: int) -> bool:
        return self.wanted[index] == self.target

    def max_categories(self, index: int) -> int:
        """Return the most categories that the column with this index may have."""
        if self.is_one_hot and not self.is_target(index):
            return MAX_ONE_HOT_CATEGORIES
        return MAX_CATEGORIES

    def known_categories(self, index: int) -> list[str] | None:
        """Return the categories that the model has for the attribute with this index, if there are any."""
        if self.like is None or self.is_target(index):
            return None
        return self.like.columns[index].categories

    def category_marks(self, index: int) -> frozenset[str]:
        """Return the names that stand for a missing value among a column's categories.

        A source that declares text has a null of its own. A model's categories win over the marks, so that it reads
        its own training data as it did then.
        """
        if self.marks_of_this_source:
            return self.marks.words
        if self.like:
            return self.marks.without(self.like.columns[index].categories or ())
        return _ONLY_EMPTY if self.wanted[index] in self.text_by_source else self.marks.words

    def may_be_codes(self, index: int) -> bool:
        """Tell whether leading zeros may make categories of a column of numbers."""
        position = self.wanted[index]
        return self.edition > 1 and position not in self.numeric and position not in self.numeric_by_source

    def known_time(self, index: int) -> str | None:
        """Return the kind of time that the model has for a column, if any."""
        return self.like.columns[index].time if self.like else None

    def may_be_time(self, index: int) -> bool:
        """Tell whether a column is read as times if it holds them. A target holds classes, except for regression."""
        if self.like:
            return self.known_time(index) is not None
        position = self.wanted[index]
        if self.edition == 1 or position in self.categorical_by_user or position in self.categorical_by_source:
            return False
        return self.task == "regress" or not self.is_target(index)

    def must_be_time(self, index: int) -> bool:
        """Tell whether a model or the source says that a column of text holds times."""
        return self.may_be_time(index) and (self.like is not None or self.wanted[index] in self.declared_formats)

    def given_format(self, index: int) -> str | None:
        """Return the format that the source declares for a column, or else that which the user has named."""
        return self.declared_formats.get(self.wanted[index]) or self.date_format

    def spellings(self, index: int) -> Spellings:
        """Return the spellings in which a column may hold times."""
        return spellings_for(self.given_format(index), self.like.columns[index].date_format if self.like else None)


def plan_columns(where: str, columns: SourceColumns, reading: TableReading, n_padding: int = 0) -> ColumnPlan:
    """Return the plan for a source, which messages call `where`. Its last `n_padding` columns are empty."""
    chooser = _ColumnChooser(where, columns.names, reading)
    kept = chooser.positions("keep", reading.keep)
    if reading.like:
        plan = _plan_for_model(where, columns, reading.like)
    elif reading.order_column is not None:
        plan = _plan_for_order(columns, reading.order_column)
    else:
        plan = _plan_for_training(where, columns, reading, chooser, len(columns.names) - n_padding)
    if reading.date_format is not None:
        check_format(reading.date_format, reading.spelled("date_format"))
    plan = replace(
        plan,
        text_by_source=columns.text if reading.edition > 1 else frozenset(),
        numeric_by_source=columns.numbers,
        marks=missing_marks(reading),
        marks_of_this_source=reading.missing is not None,
        date_format=reading.date_format,
        declared_formats=columns.date_formats,
        kept=kept,
        task=reading.task,
        caller=reading.caller,
        edition=reading.edition,
    )
    for index, position in enumerate(plan.wanted):
        if columns.date_formats.get(position) and plan.may_be_time(index):
            check_format(columns.date_formats[position], f"{where}: the format of column {columns.names[position]!r}")
    return plan


class _ColumnChooser:
    """Finds the columns that the options name."""

    def __init__(self, where: str, names: Sequence[str], reading: TableReading) -> None:
        self._where = where
        self._names = names
        self._reading = reading
        self._finder = Finder(names)

    def positions(self, option: str, keys: Sequence[ColumnKey]) -> list[int]:
        """Return the position of each column that an `option` names by one of the `keys`."""
        return [self._position(option, key) for key in keys]

    def _position(self, option: str, key: ColumnKey) -> int:
        found = self._finder.find(key)
        if len(found) == 1:
            return found[0]
        problem = f"has {len(found)} columns {key!r}" if found else f"has no column {key!r}"
        remedy = f"give {self._reading.spelled(option)} as a number from 1, `last` or one of {some_of(self._names)}"
        raise InputError(f"{self._where}: {problem}; {remedy}")


def _plan_for_training(
    where: str, columns: SourceColumns, reading: TableReading, chooser: _ColumnChooser, used_width: int
) -> ColumnPlan:
    """Follow the user's options. The columns past `used_width` are empty, and are left out by default."""
    names = columns.names
    targets = [] if reading.target is None else chooser.positions("target", [reading.target])
    if str(reading.target).strip().lower() == "last" and targets[0] >= used_width:
        targets = [used_width - 1]
    ignored = set(chooser.positions("ignore", reading.ignore))
    by_user = frozenset(chooser.positions("categorical", reading.categorical))
    if ignored.intersection(targets):
        name = names[targets[0]]
        raise InputError(f"{where}: column {name!r} is the target; take it out of {reading.spelled('ignore')}")

    if names[0].lower() in _INDEX_NAMES:
        ignored.add(0)
    padding = set(range(used_width, len(names))) - by_user
    left_out = ignored.union(targets, padding)
    attributes = [position for position in range(len(names)) if position not in left_out]
    if not attributes:
        options = f"{reading.spelled('separator')} and {reading.spelled('ignore')}"
        raise InputError(f"{where}: has no column to learn from; check {options}")

    by_source = columns.text.difference(columns.strings, columns.date_formats)
    numeric = frozenset(targets if reading.task == "regress" else ()) - by_source - by_user
    return ColumnPlan(
        wanted=attributes + targets,
        has_target=bool(targets),
        text=(columns.text | by_user) - numeric,
        numeric=numeric,
        categorical_by_user=by_user.union(targets if reading.task == "classify" else ()),
        categorical_by_source=by_source,
        is_one_hot=reading.is_one_hot,
    )


def _plan_for_order(columns: SourceColumns, position: int) -> ColumnPlan:
    """Read one column as numbers or times, unless the source says that it holds categories."""
    only = frozenset([position])
    by_source = only & columns.text.difference(columns.strings, columns.date_formats)
    return ColumnPlan(
        wanted=[position],
        has_target=False,
        text=by_source,
        numeric=only - by_source,
        categorical_by_user=by_source,
        is_for_order=True,
    )


def plan_for_text_of(plan: ColumnPlan, position: int, known: Schema) -> ColumnPlan:
    """Return a plan that keeps the text of one column. Since some column must be read, it reads the `known` ones."""
    text = frozenset(column.position for column in known.columns if column.categories is not None)
    wanted = [column.position for column in known.columns]
    return replace(
        plan,
        wanted=wanted,
        has_target=False,
        text=text,
        numeric=frozenset(wanted) - text,
        categorical_by_user=text,
        kept=[position],
        like=known,
    )


def _plan_for_model(where: str, columns: SourceColumns, schema: Schema) -> ColumnPlan:
    """Give new data the columns and the types of a model's schema. The target may be absent."""
    model_has_names = any(column.name != str(column.position + 1) for column in schema.attributes)
    if columns.has_header and model_has_names and list(columns.names) != schema.names:
        wanted = _matched_by_name(where, columns.names, schema)
    else:
        wanted = _matched_by_position(where, columns, schema)

    matches = zip(wanted, schema.columns, strict=False)
    text = frozenset(position for position, column in matches if column.categories is not None)
    return ColumnPlan(
        wanted=wanted,
        has_target=schema.has_target and len(wanted) == len(schema.columns),
        text=text,
        numeric=frozenset(wanted) - text,
        categorical_by_user=text,
        like=schema,
    )


def _matched_by_name(where: str, names: Sequence[str], schema: Schema) -> list[int]:
    finder = Finder(names)
    found = [finder.named(column.name) for column in schema.columns]
    for column, positions in zip(schema.attributes, found, strict=False):
        if len(positions) != 1:
            problem = f"has {len(positions)} columns" if positions else "has no column"
            raise InputError(
                f"{where}: {problem} {column.name!r}, which the model needs once; its columns are {some_of(names)}"
            )
    return [positions[0] for positions in found if len(positions) == 1]


def _matched_by_position(where: str, columns: SourceColumns, schema: Schema) -> list[int]:
    width = len(columns.names)
    trained_width = len(schema.names)
    if width == trained_width:
        return [column.position for column in schema.columns]

    may_lack_target = schema.has_target and width == trained_width - 1
    if not may_lack_target:
        with_target = " with its target" if schema.has_target else ""
        raise InputError(
            f"{where}: has {width} columns, and the model was trained on {trained_width}{with_target}; "
            "give the same ones, and check the separator"
        )
    if len(schema.columns) < trained_width and not columns.has_header:
        raise InputError(
            f"{where}: has a column fewer than the training table, which may be the target or one that was left out; "
            f"give it all {trained_width}, or a header"
        )
    target = schema.columns[-1].position
    positions = [column.position for column in schema.attributes]
    return [position - 1 if position > target else position for position in positions]
