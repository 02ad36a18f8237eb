"""The files of a table in LIBSVM's format, and what the options ask of them.

How many features there are is known only once all rows are read. Until then, a source has those that its heads show.
"""

from collections.abc import Sequence
from dataclasses import dataclass

from bspmine.data.files import File
from bspmine.data.names import ColumnKey, some_of
from bspmine.data.tables.libraries import ARROW_CSV
from bspmine.data.tables.libsvm.columns import LABEL, column_names
from bspmine.data.tables.libsvm.recognising import look_at
from bspmine.data.tables.marks import missing_marks
from bspmine.data.tables.plan import ColumnPlan
from bspmine.data.tables.reading import TableReading
from bspmine.data.tables.schema import Schema
from bspmine.data.tables.source import TablePart, TableSource
from bspmine.data.tables.sparse_rows import MAX_COLUMNS
from bspmine.errors import InputError, warn

_MOST_HEAD_FEATURES = 2**20
"""A larger index is left to the reader, which knows whether there is memory for so many columns."""


@dataclass(frozen=True)
class LibsvmSource(TableSource):
    """A source whose parts are all LIBSVM.

    Attributes
    ----------
    line_entries
        The most entries in a line of a head, or 1.
    ignored
        The indices of the features that are left out.
    """

    line_entries: int = 1
    ignored: frozenset[int] = frozenset()

    @property
    def row_values(self) -> int:
        return self.line_entries

    @property
    def libraries(self) -> list[str]:
        return [ARROW_CSV]  # Arrow converts the numbers, which loads about as much of it as its CSV parser does.

    def __str__(self) -> str:
        phrases = ["LIBSVM"]
        if self.parts[0].file.gzipped:
            phrases.append("gzipped")
        if len(self.parts) > 1:
            phrases.append(f"{len(self.parts):,} files")
        if self.plan.like:
            return ", ".join(phrases)
        left_out = [str(index) for index in sorted(self.ignored)]
        if self.plan.has_target:
            phrases.append("column 1 to predict")
        else:
            left_out.insert(0, LABEL)
        if left_out:
            phrases.append(f"without {some_of(left_out)}")
        return ", ".join(phrases + self._describe_cells())


def open_libsvm(name: str, files: Sequence[File], reading: TableReading) -> LibsvmSource | None:
    """Return the files as a source if the first one that is not empty is LIBSVM, or else None."""
    files = [file for file in files if file.size]
    first_head = look_at(files[0], reading) if files else None
    if first_head is None:
        return None
    heads = [first_head]
    for file in files[1:]:
        head = look_at(file, reading, is_expected=True)
        if head is None:
            raise InputError(f"{file.path}: is not LIBSVM, as {files[0].path} is; give files of one kind")
        heads.append(head)
    _refuse_other_options(name, reading)
    if files[0].partition:
        warn(f"{name}: LIBSVM has no place for the folders' {some_of([key for key, _ in files[0].partition])}")

    first_index = min(1, *(head.least_index for head in heads))
    last_index = min(_MOST_HEAD_FEATURES, max(1, *(head.most_index for head in heads)))
    names = tuple(column_names(first_index, last_index))
    parts = [
        TablePart(file, "libsvm", names, False, head.separator, head.body, head.skipped_lines)
        for file, head in zip(files, heads, strict=True)
    ]
    plan, ignored = _plan(name, len(names), reading)
    line_entries = max(1, *(head.line_entries for head in heads))
    return LibsvmSource(name, parts, plan, line_entries=line_entries, ignored=ignored)


def _refuse_other_options(name: str, reading: TableReading) -> None:
    if reading.decimal == ",":
        raise InputError(f"{name}: is LIBSVM, whose numbers have points; leave out {reading.spelled('decimal')}")
    if 0 in missing_marks(reading).numbers:
        raise InputError(f"{name}: is LIBSVM, where an absent value is 0; take 0 out of {reading.spelled('missing')}")
    if reading.dataset is not None and not reading.like:  # A test set shares the options of the training data.
        raise InputError(f"{name}: is LIBSVM, which holds one table; leave out {reading.spelled('dataset')}")


def _plan(name: str, n_columns: int, reading: TableReading) -> tuple[ColumnPlan, frozenset[int]]:
    """Return the plan for the first `n_columns`, and the indices of the features that are left out."""
    keeps_label = _names_only_label(name, "keep", reading.keep, reading)
    has_classes = _names_only_label(name, "categorical", reading.categorical, reading)
    names_target = _names_only_label(name, "target", [] if reading.target is None else [reading.target], reading)
    ignored = {_ignored_index(name, key, reading) for key in reading.ignore}
    if reading.like:
        _check_model(name, reading.like)
        has_target = reading.like.has_target
    else:
        # A user who reads the table itself wants all of it.
        wants_label = reading.needs_target or reading.caller == "function"
        has_target = names_target or (wants_label and None not in ignored)
    if names_target and None in ignored:
        raise InputError(f"{name}: column {LABEL!r} is the target; take it out of {reading.spelled('ignore')}")

    wanted = list(range(1, n_columns))
    if has_target:
        wanted.append(0)
    plan = ColumnPlan(
        wanted,
        has_target,
        text=frozenset([0] if has_classes else []),
        kept=[0] if keeps_label else [],
        marks=missing_marks(reading),
        like=reading.like,
        task=reading.task,
        caller=reading.caller,
    )
    return plan, frozenset(index for index in ignored if index is not None)


def _names_only_label(name: str, option: str, keys: Sequence[ColumnKey], reading: TableReading) -> bool:
    """Tell whether an option names the label. Refuse it if it names anything else."""
    for key in keys:
        if str(key).strip().casefold() not in (LABEL, "1"):
            raise InputError(
                f"{name}: is LIBSVM, where {reading.spelled(option)} can name only the label, and not {key!r}; "
                f"give `{LABEL}` or 1"
            )
    return bool(keys)


def _ignored_index(name: str, key: ColumnKey, reading: TableReading) -> int | None:
    """Return the index of the feature that a key names, as `7` or `7:`, or None if it names the label."""
    word = str(key).strip().casefold()
    if word == LABEL:
        return None
    digits = word.removesuffix(":")
    if word != "1" and digits.isdecimal() and int(digits) < MAX_COLUMNS:
        return int(digits)
    cause = "1 could be the label or a feature" if word == "1" else f"no column is called {key!r}"
    raise InputError(
        f"{name}: is LIBSVM, where {cause}; give {reading.spelled('ignore')} as `{LABEL}`, or as an index such as `1:`"
    )


def _check_model(name: str, schema: Schema) -> None:
    for column in schema.attributes:
        if column.categories is not None:
            raise InputError(
                f"{name}: is LIBSVM, which holds only numbers, and the model's column {column.name!r} holds "
                "categories; give a table with the training data's columns"
            )
