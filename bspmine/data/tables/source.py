"""A table's files, with all that was decided about reading them from a look at their first rows."""

from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Literal

from bspmine.data.files import File
from bspmine.data.names import some_of
from bspmine.data.partitions import keys_of
from bspmine.data.sample_limit import SampleLimit
from bspmine.data.separators import SEPARATORS
from bspmine.data.tables.holdout.rule import HoldoutRule
from bspmine.data.tables.libraries import ARROW, ARROW_CSV, STORE_LIBRARIES
from bspmine.data.tables.plan import ColumnPlan, SourceColumns
from bspmine.data.tables.schema import Schema as Schema

TableFormat = Literal["text", "arff", "parquet", "numpy", "store", "libsvm"]
_FORMAT_NAMES = {"arff": "ARFF", "parquet": "Parquet", "numpy": "NumPy"}


@dataclass(frozen=True)
class TablePart:
    """One file of a table. A column's position is its place in the file, from 0.

    Attributes
    ----------
    names
        The names of all its columns. They are numbers from 1 unless it `has_header`.
    body, skipped_lines
        The byte of its content at which its rows begin, and the lines above them.
    decimals
        The decimal sign of each column whose numbers are not plain ones with a point, by its position.
    text, strings, date_formats
        As in `SourceColumns`.
    numbers, float32
        The columns that a store holds as numbers, and those that any file holds as float32.
    key_values
        The values of its last columns, which are not in the file, but are the keys of the folders above it.
    """

    file: File
    format: TableFormat
    names: tuple[str, ...]
    has_header: bool = True
    separator: str = ""
    body: int = 0
    skipped_lines: int = 0
    decimals: dict[int, str] = field(default_factory=dict)
    text: frozenset[int] = frozenset()
    strings: frozenset[int] = frozenset()
    numbers: frozenset[int] = frozenset()
    float32: frozenset[int] = frozenset()
    key_values: tuple[str | None, ...] = ()

    @property
    def width(self) -> int:
        """The number of columns in the file itself."""
        return len(self.names) - len(self.key_values)

    date_formats: dict[int, str] = field(default_factory=dict)

    def reads_keys(self, plan: ColumnPlan) -> bool:
        """Tell whether a plan has any of the columns that the part's folders give."""
        return bool(self.key_values) and max(plan.wanted + plan.kept) >= self.width

    @property
    def columns(self) -> SourceColumns:
        declared = range(self.width) if self.format == "arff" else ()
        numbers = frozenset(declared) - self.text
        return SourceColumns(self.names, self.has_header, self.text, self.strings, numbers, self.date_formats)


@dataclass(frozen=True)
class SourceHoldout:
    """A `rule` whose column has this `position`. If that holds times and is not otherwise read, `times` reads it."""

    rule: HoldoutRule
    position: int
    times: "TableSource | None" = None


@dataclass(frozen=True)
class TableSource:
    """The `parts` that the user's DATA, its `name`, stands for, and the `plan` of the columns to read from each.

    It has a `holdout` if a column decides which rows are held out.
    """

    name: str
    parts: list[TablePart]
    plan: ColumnPlan
    sample_limit: SampleLimit = field(default_factory=SampleLimit, compare=False)
    holdout: SourceHoldout | None = None

    def limited_to(self, limit: SampleLimit) -> "TableSource":
        """Return the same source for a pilot, whose sample keeps within the limit."""
        return replace(self, sample_limit=limit)

    @property
    def files(self) -> list[File]:
        return [part.file for part in self.parts]

    @property
    def size(self) -> int:
        """The bytes of all files, as they are stored."""
        return sum(part.file.size for part in self.parts)

    @property
    def has_parquet(self) -> bool:
        return any(part.format == "parquet" for part in self.parts)

    @property
    def row_values(self) -> int:
        """About so many values of a row are held in memory."""
        return max(1, len(self.plan.wanted))

    @property
    def has_stores(self) -> bool:
        return any(part.format == "store" for part in self.parts)

    @property
    def is_float32(self) -> bool:
        """Whether all files hold all attributes as float32."""
        attributes = self.plan.wanted[:-1] if self.plan.has_target else self.plan.wanted
        distinct = {part.float32 for part in self.parts}
        return all(float32.issuperset(attributes) for float32 in distinct) and self.plan.text.isdisjoint(attributes)

    @property
    def divided_columns(self) -> int:
        """The number of columns that ranks divide among them if they share a row group of Parquet."""
        return max(1, sum(position < self.parts[0].width for position in self.plan.wanted))

    @cached_property
    def decimals(self) -> dict[int, str]:
        """The decimal sign of each column whose numbers are not plain ones in some part, by its position."""
        return {position: sign for part in self.parts for position, sign in part.decimals.items()}

    def is_plain(self, part: TablePart) -> bool:
        """Tell whether a part's numbers can be read directly as floats, as far as its first rows show.

        That is so for arrays of numbers, and for text with plain decimal points unless a column is also kept.
        """
        plan = self.plan
        if part.format != "text" and part.reads_keys(plan):
            return False
        if part.format == "store":
            return part.numbers.issuperset(plan.wanted) and plan.text.isdisjoint(plan.wanted) and not plan.kept
        if part.format == "text":
            return not part.decimals and set(plan.kept).isdisjoint(plan.wanted)
        return part.format == "numpy" and not (part.has_header or plan.text or plan.kept)

    @property
    def libraries(self) -> list[str]:
        """The libraries that reading loads, by their names in a machine profile."""
        kinds = {part.file.kind for part in self.parts}
        of_stores = [library for kind, library in STORE_LIBRARIES.items() if kind in kinds]
        times = self.holdout and self.holdout.times
        if times and ARROW in times.libraries:
            return [ARROW, *of_stores]
        if not all(map(self.is_plain, self.parts)) or self.parts[0].reads_keys(self.plan):
            return [ARROW, *of_stores]
        if any(part.format == "text" for part in self.parts):
            return [ARROW_CSV, *of_stores]
        return of_stores

    def __str__(self) -> str:
        """Say how the files are read, so that the user can see a wrong guess."""
        phrases = self._describe_files()
        if not self.plan.like:
            phrases += self._describe_columns()
        return ", ".join(phrases)

    def _describe_files(self) -> list[str]:
        first = self.parts[0]
        separator = SEPARATORS.get(first.separator, repr(first.separator))
        phrases = [_FORMAT_NAMES.get(first.format, f"{separator}-separated")]
        if first.format == "store":
            phrases = [str(first.file)]
        if first.file.gzipped:
            phrases.append("gzipped")
        if first.file.encoding:
            phrases.append(first.file.encoding)
        if "," in first.decimals.values():
            phrases.append("decimal commas")
        if first.format == "text":
            phrases.append("a header" if first.has_header else "no header")
            phrases.append(f"rows from line {first.skipped_lines + 1}")
        if len(self.parts) > 1:
            phrases.append(f"{len(self.parts):,} files")
        if first.key_values:
            phrases.append(f"partitioned by {some_of(keys_of(first.file))}")
        return phrases

    def _describe_columns(self) -> list[str]:
        first = self.parts[0]
        plan = self.plan
        left_out = sorted(set(range(len(first.names))).difference(plan.wanted))
        made_text = sorted((plan.text & plan.categorical_by_user) - first.text)

        phrases = []
        if plan.target is not None:
            phrases.append(f"column {plan.target + 1} to predict")
        if left_out:
            phrases.append(f"without {some_of([first.names[position] for position in left_out])}")
        if made_text:
            phrases.append(f"{some_of([first.names[position] for position in made_text])} as text")
        return phrases + self._describe_cells()

    def _describe_cells(self) -> list[str]:
        """Name the options that change what a cell means. A checkpoint is refused if they differ."""
        plan = self.plan
        phrases = []
        if plan.marks.named:
            words = ", ".join(map(repr, sorted(plan.marks.words - {""})))
            phrases.append(f"with {words or 'no word'} for a missing value")
        if plan.date_format:
            phrases.append(f"dates as {plan.date_format!r}")
        return phrases
