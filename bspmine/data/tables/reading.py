"""The options for reading a table. `bspmine --help` imports this module, so it must not load NumPy."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Literal

from bspmine.data.names import ColumnKey
from bspmine.data.separators import parse_separator
from bspmine.data.text_options import ENCODING_HELP, MISSING_HELP, Marks, parse_encoding
from bspmine.errors import InputError
from bspmine.options import Options, option
from bspmine.options.kinds import Names, Parsed, Text, YesOrNo
from bspmine.options.values import flag

if TYPE_CHECKING:
    from bspmine.data.tables.schema import Schema

EDITION = 2
"""The number of the present rules for reading. A checkpoint records it."""

Caller = Literal["command", "function", "estimator"]
"""Who asks for the table. A remedy differs between them by more than an option's spelling: an estimator has no way to
ignore a column, and numbers the columns from 0."""


@dataclass(frozen=True)
class TableReading(Options):
    """How to read a table. The user gives the fields that are options, and the code that opens the table the others.

    Attributes
    ----------
    keep
        Columns whose text is copied to the output of `bspmine apply`.
    like
        The schema of a model. The table then gets exactly the columns and the types that the model was trained on.
    task
        "classify" or "regress" if that is known of the target, or "auto" if the user could have said so and did not.
    caller
        Errors and warnings name the options as this caller has them.
    is_one_hot
        Whether the model makes a feature of each category, so that a column may have fewer of them.
    needs_target
        Whether the model predicts a column. If the user names none, a format that has a label gives that.
    edition
        The rules by which the columns get their types. Only a job that goes on from a checkpoint of version 0.7 or
        earlier has 1: times are then categories, codes with leading zeros are numbers, and NA is always missing.
    order_column
        The position of the one column to read, by whose numbers or times the latest rows are held out.
    is_stand_in
        Whether the file was written for a pilot in place of the user's data, and so has other names for its columns.
    """

    target: ColumnKey | None = option(
        None, Text(), "The column to predict: a name, a number from 1, or `last`.", "COLUMN"
    )
    ignore: Sequence[ColumnKey] = option(
        (), Names(), "Columns to leave out, with commas between. May be repeated.", "COLUMNS"
    )
    categorical: Sequence[ColumnKey] = option(
        (), Names(), "Columns that hold categories, even if they are numbers.", "COLUMNS"
    )
    separator: str | None = option(
        None, Text(), "One character, `tab` or `space`. By default the file decides.", "SIGN"
    )
    header: bool | None = option(None, YesOrNo(), "Whether the first row is a header. By default the file decides.")
    decimal: str | None = option(None, Text(), "The decimal sign, `.` or `,`. By default the file decides.", "SIGN")
    encoding: str | None = option(None, Parsed(parse_encoding), ENCODING_HELP, "NAME")
    missing: tuple[str, ...] | None = option(None, Marks(), MISSING_HELP, "WORDS")
    date_format: str | None = option(
        None, Text(), "How dates are spelled, such as %d/%m/%Y. By default the values decide.", "FORMAT"
    )
    dataset: str | None = option(
        None, Text(), "The array or the group to read from HDF5 or Zarr, if there are several.", "PATH"
    )

    keep: Sequence[ColumnKey] = ()
    like: "Schema | None" = None
    task: str | None = None
    caller: Caller = "command"
    is_one_hot: bool = False
    needs_target: bool = False
    edition: int = EDITION
    order_column: int | None = None
    is_stand_in: bool = False

    @classmethod
    def reconcile(cls, values: dict[str, Any]) -> dict[str, Any]:
        reading = cls(**values)
        if reading.decimal not in (None, ".", ","):
            raise InputError(f"{reading.spelled('decimal')} is `.` or `,`, not {reading.decimal!r}")
        if isinstance(reading.dataset, list | tuple):
            values = values | {"dataset": ",".join(map(str, reading.dataset))}
        elif not isinstance(reading.dataset, str | None):
            raise InputError(f"{reading.spelled('dataset')} is a path within the store, not {reading.dataset!r}")
        return values | {"separator": parse_separator(reading.separator), "keep": Names().parse("--keep", reading.keep)}

    def spelled(self, name: str, value: object = None) -> str:
        """Return an option as the caller would write it, with its `value` if one is given.

        >>> TableReading().spelled("header", False), TableReading(caller="function").spelled("decimal", ",")
        ('--no-header', "decimal=','")
        """
        if self.caller != "command":
            return f"`{name}`" if value is None else f"{name}={value!r}"
        if isinstance(value, str):
            return f"{flag(name)} {value}"
        return f"--no-{name}" if value is False else flag(name)
