"""A source of baskets: files that have been looked at, but not read, with all that was decided about their format."""

from dataclasses import dataclass, field, replace

from bspmine.data.arff import ArffHeader
from bspmine.data.baskets.comments import Comments
from bspmine.data.baskets.options import FORMATS
from bspmine.data.baskets.options import BasketReading as BasketReading
from bspmine.data.files import File
from bspmine.data.sample_limit import SampleLimit
from bspmine.data.separators import SEPARATORS

NO_SEPARATOR = "\x1f"
"""The separator of a table of one column whose cells may have any usual one without quotes."""


@dataclass(frozen=True)
class BasketSchema:
    """Says what the fields of a file or a frame mean.

    Attributes
    ----------
    format
        A key of `FORMATS`.
    columns
        The names of a table's columns. Plain lines of items are no table, and have none.
    id_columns
        The indices of the columns of basket ids. A long table is grouped by them, and other formats leave them out.
    item_column
        The index of a long table's column of items. In the format "lines", it is a column that holds whole baskets.
        A table of that format that has no such column is *padded*: each cell of a row is an item, or empty.
    inner_separator, has_printed_lists
        If a column of whole baskets is text: the sign between its items, and whether they stand in brackets.
    has_blanks
        Whether an empty cell stands for 0, in a one-hot table.
    has_whole_floats
        Whether a padded text table may have an item 7 as 7.0, as pandas writes a column that has gaps.
    category_columns
        The columns of a one-hot table in ARFF that are declared as categories, and give items as those do.
    comments
        Which plain lines are comments.
    keys
        The names of the columns that partition folders add. Their indices follow those of the `columns`.
    marks
        The words that stand for a missing value, in lower case.
    """

    format: str
    columns: tuple[str, ...] = ()
    id_columns: tuple[int, ...] = ()
    item_column: int | None = None
    inner_separator: str = ""
    has_printed_lists: bool = False
    has_blanks: bool = False
    has_whole_floats: bool = False
    category_columns: tuple[int, ...] = ()
    comments: Comments = Comments.NONE
    keys: tuple[str, ...] = ()
    marks: tuple[str, ...] = ("",)

    @property
    def names(self) -> tuple[str, ...]:
        """The names of all columns, with the keys last."""
        return self.columns + self.keys

    @property
    def item_columns(self) -> list[int]:
        """The indices of the columns that give items."""
        if self.item_column is None:
            return [index for index in range(len(self.columns)) if index not in self.id_columns]
        return [self.item_column]

    @property
    def used_columns(self) -> list[int]:
        """The indices of the columns of ids, and then of those that give items."""
        return [*self.id_columns, *self.item_columns]

    @property
    def stored_columns(self) -> list[int]:
        """The `used_columns` that a file holds itself. There is always one, by which its rows are counted."""
        return [index for index in self.used_columns if index < len(self.columns)] or [0]

    @property
    def unused_keys(self) -> list[str]:
        """The keys that hold neither the ids nor a long table's items."""
        used = (*self.id_columns, self.item_column)
        return [key for index, key in enumerate(self.keys, len(self.columns)) if index not in used]

    @property
    def has_items_in_cells(self) -> bool:
        """Whether an item is named by a cell alone, so that it may be a mark of a missing value."""
        return self.format in ("lines", "long")

    def __str__(self) -> str:
        words = FORMATS[self.format]
        if not self.columns:
            return f"{words} after its id" if self.id_columns else words
        noun = "column" if len(self.id_columns) == 1 else "columns"
        ids = f"{noun} {', '.join(repr(self.names[index]) for index in self.id_columns)}"
        if self.item_column is None:
            return f"{words} without {ids}" if self.id_columns else words
        item_name = self.names[self.item_column]
        if self.format == "long":
            return f"{words} with the basket in {ids} and the item in column {item_name!r}"
        return f"lists of items in column {item_name!r}"


@dataclass(frozen=True)
class BasketPart:
    """One file of a source.

    Attributes
    ----------
    body, skipped
        Its rows begin at this byte of its content, and after so many lines such as a header.
    key_items
        The items that its partition folders add to each of its baskets.
    partition_number
        In a long table whose ids might recur in several partitions, the number of its own.
    arff, implied_columns
        If it is ARFF: its header, and the columns of a one-hot table that give an item unless a sparse row lists them.
    """

    file: File
    schema: BasketSchema
    separator: str = ""
    body: int = 0
    skipped: int = 0
    key_items: tuple[str, ...] = ()
    partition_number: int | None = None
    arff: ArffHeader | None = None
    implied_columns: tuple[int, ...] = ()


@dataclass(frozen=True)
class BasketSource:
    """All files of a job. Its `str` tells the user how they will be read.

    Attributes
    ----------
    name
        The path, folder or glob that the user gave.
    parts
        The files that are not empty, in order.
    drop_items, cache, missing
        The options of these names.
    has_given_ids
        Whether the user has named the columns of ids.
    sample_limit
        How much a pilot may read.
    needed_items
        If the job uses only some items, their names. Reading may then leave out the others, to keep within a budget.
    needs_ids
        Whether every rank needs the ids of its rows, if the source is a long table. The cache has no ids.
    """

    name: str
    parts: list[BasketPart]
    drop_items: tuple[str, ...]
    cache: str | None = None
    missing: tuple[str, ...] | None = None
    has_given_ids: bool = False
    sample_limit: SampleLimit = field(default_factory=SampleLimit, compare=False)
    needed_items: frozenset[str] | None = field(default=None, compare=False, repr=False)
    needs_ids: bool = field(default=False, compare=False, repr=False)

    def limited_to(self, limit: SampleLimit) -> "BasketSource":
        """Return the same source for a pilot, whose sample keeps within the limit."""
        return replace(self, sample_limit=limit)

    @property
    def files(self) -> list[File]:
        return [part.file for part in self.parts]

    @property
    def format(self) -> str:
        """The format that all parts have."""
        return self.parts[0].schema.format

    @property
    def marks(self) -> frozenset[str]:
        """The words that stand for a missing value in any part."""
        return frozenset().union(*{part.schema.marks for part in self.parts})

    @property
    def divided_columns(self) -> int:
        """Ranks that share a row group of Parquet do not divide its columns, as they do for a table."""
        return 1

    @property
    def size(self) -> int:
        """The stored bytes of all files."""
        return sum(part.file.size for part in self.parts)

    @property
    def needs_arrow(self) -> bool:
        """Whether the files are tables, which Arrow reads, and not plain lines of items."""
        return any(part.schema.columns for part in self.parts)

    @property
    def libraries(self) -> list[str]:
        """The libraries that reading loads beyond the usual ones, by their names in a machine profile."""
        return ["arrow"] if self.needs_arrow else []

    def __str__(self) -> str:
        first = self.parts[0]
        phrases = [str(first.schema)]
        if first.separator not in ("", NO_SEPARATOR):
            separator = SEPARATORS.get(first.separator, repr(first.separator))
            phrases.append(f"{separator}-separated")
        if first.arff:
            phrases.append("ARFF")
        if first.file.kind == "parquet":
            phrases.append("Parquet")
        elif first.file.gzipped:
            phrases.append("gzipped")
        if first.file.encoding:
            phrases.append(f"in {first.file.encoding}")
        if first.skipped:
            phrases.append(f"rows from line {first.skipped + 1}")
        if len(self.parts) > 1:
            phrases.append(f"{len(self.parts):,} files")
        key_items = sorted({item.partition("=")[0] for part in self.parts for item in part.key_items})
        if key_items:
            phrases.append(f"with items from the folders' {', '.join(map(repr, key_items))}")
        if self.missing is not None:
            phrases.append(f"with {', '.join(map(repr, self.missing[1:])) or 'no word'} for a missing value")
        if self.drop_items:
            phrases.append(f"without {', '.join(map(repr, self.drop_items))}")
        return ", ".join(phrases)
