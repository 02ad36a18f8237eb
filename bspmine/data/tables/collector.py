"""Hold a rank's rows during one pass over a table, whatever format they are read from.

A column is known by its *index* among those that are read. Its *position* is its place in the source. It counts as
numbers until a *word* turns up in it, which is a cell that is neither a number nor missing, and as text from then on.
Text is stored as *codes*, which number the names of its categories in the order in which this rank meets them.
If the first word looks like a time, and no number came before it, the column counts as times instead.
"""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from itertools import islice
from typing import NamedTuple

import numpy as np

from bspmine.backend.arrays import Array, Int32s
from bspmine.data.scratch import SpilledArray, read_scratch
from bspmine.data.tables.blocks import BlockLayout, NumberBatch, RowBlocks
from bspmine.data.tables.categories import Categories, KnownCategories
from bspmine.data.tables.cells import FindPlace, FoundCell, trimmed
from bspmine.data.tables.collected_column import CollectedColumn
from bspmine.data.tables.dates.findings import TimeFindings, looks_like_time
from bspmine.data.tables.kept import KeptCells
from bspmine.data.tables.messages import ColumnMessages
from bspmine.data.tables.plan import MAX_CATEGORIES
from bspmine.data.tables.summary import PackedCells, TextSummary
from bspmine.data.tables.table import CHUNK_ROWS, ValueStore
from bspmine.errors import InputError
from bspmine.runtime.memory_budget import MemoryBudget

WORKLOAD = "bspmine.data.tables.workload:reading"
TRIAL_CATEGORIES = 2**16
"""Past so many names, a column that may be ids has only a summary, until it is known whether its names are needed."""
_MIN_FREED_BYTES = 2**14
"""The names of a column are worth forgetting only if they take more than its summary would."""
_NEARLY_FULL = 0.75
_NAMES_AT_A_TIME = 2**10
_ROWS_MARGIN = 1.05
"""Space is set aside for a few more rows than the bytes so far suggest, so that one block usually holds them all."""


def name_allowance(budget: MemoryBudget) -> int:
    """Return the bytes that the names of all categories may take."""
    return budget.bytes // 2 if budget.limit else budget.bytes


class PassTypes(NamedTuple):
    """How one pass takes the columns, by their positions.

    Those in `text` are text from the start. The names of those in `need_names` are kept however many they are.
    The cells of the `skipped` ones are not looked at. Those in `times` are times from the start, each in the spelling
    with the given number, if that is settled. A pass that `finds_times` may take other columns for times too.
    """

    text: frozenset[int]
    need_names: frozenset[int]
    times: Mapping[int, int | None]
    skipped: frozenset[int] = frozenset()
    finds_times: bool = False


class Collector:
    """Takes a rank's rows a chunk at a time: `add_codes` and `add_times` for single columns, and then `add_rows`.

    Attributes
    ----------
    rows
        The number of rows so far.
    bytes_read, bytes_expected
        The reader's progress, from which the number of all rows is estimated.
    must_read_again
        Whether a word has turned up in a column whose earlier rows were stored as numbers. No more are stored then.
    kept
        The cells of the columns that are copied to the output.
    """

    def __init__(self, messages: ColumnMessages, types: PassTypes, budget: MemoryBudget) -> None:
        self.messages = messages
        self.plan = messages.plan
        self.budget = budget
        self.rows = 0
        self.bytes_read = 0
        self.bytes_expected = 0
        self.must_read_again = False
        self.finds_times = types.finds_times
        self.columns = [self._new_column(index, types) for index in range(len(self.plan.wanted))]
        store = ValueStore(budget)
        self.blocks = RowBlocks(budget, store)
        self.kept = [KeptCells(store) for _ in self.plan.kept]
        self._name_bytes = 0
        self._chunk_codes: dict[int, Int32s] = {}
        self._chunk_times: dict[int, Array] = {}
        self._layout: BlockLayout | None = None

    def _new_column(self, index: int, types: PassTypes) -> CollectedColumn:
        position = self.plan.wanted[index]
        column = CollectedColumn(is_text=position in types.text, needs_names=position in types.need_names)
        column.marked_numbers = self.plan.marks.numbers
        if position in types.times:
            column.times = TimeFindings(self.plan.spellings(index), chosen=types.times[position])
        elif column.is_text and position not in types.skipped:
            known = self.plan.known_categories(index)
            marks = self.plan.category_marks(index)
            column.categories = Categories(marks) if known is None else KnownCategories(known, marks)
        return column

    @property
    def layout(self) -> BlockLayout:
        """The columns that hold numbers, codes and times. It stays the same object until they change."""
        if self._layout is None:
            numbers = [index for index, column in enumerate(self.columns) if not (column.is_text or column.times)]
            codes = [index for index, column in enumerate(self.columns) if column.categories is not None]
            times = [index for index, column in enumerate(self.columns) if column.times]
            self._layout = BlockLayout.of(numbers, codes, times)
        return self._layout

    @property
    def text_indices(self) -> list[int]:
        return [index for index, column in enumerate(self.columns) if column.is_text]

    def note_word(self, index: int, word: str, place: FindPlace) -> None:
        """Note a column's first word, and take the column for text or for times from this chunk on."""
        if self.may_begin_times(index, word) and not self.may_have_numbers(index):
            self.begin_times(index)
            return
        column = self.columns[index]
        column.is_text = True
        column.categories = Categories(self.plan.category_marks(index))
        column.first_word = FoundCell(word.strip(), place)
        self.must_read_again |= self.rows > 0
        self._layout = None

    def may_begin_times(self, index: int, cell: str) -> bool:
        """Tell whether this cell of text is a reason to take a column for times."""
        is_undecided = self.finds_times and self.plan.may_be_time(index)
        return is_undecided and looks_like_time(trimmed(cell), self.plan.spellings(index))

    def begin_times(self, index: int) -> None:
        """Take a column for times from this chunk on. Its earlier rows, if any, must be missing numbers."""
        self.columns[index] = CollectedColumn(False, False, times=TimeFindings(self.plan.spellings(index)))
        self._layout = None

    def numbers_so_far(self, index: int) -> Iterator[Array]:
        """Yield the numbers that are stored for a column, some rows at a time."""
        for numbers in self.blocks.numbers_of(index):
            if isinstance(numbers, SpilledArray):
                numbers, _ = read_scratch.cpu(numbers)  # This counts as the calling kernel's work.
            for first in range(0, len(numbers), CHUNK_ROWS):
                yield numbers[first : first + CHUNK_ROWS]

    def may_have_numbers(self, index: int) -> bool:
        """Tell whether a column of numbers has had any that is not missing, or has had rows that were not stored."""
        has_unstored_rows = self.blocks.rows < self.rows
        return has_unstored_rows or not all(np.isnan(numbers).all() for numbers in self.numbers_so_far(index))

    def note_infinities(self, matrices: Sequence[Array], place: Callable[[int], str]) -> None:
        """Note each column's first infinite number in a chunk, whose batches have the shape (columns, rows)."""
        if any(np.isinf(matrix).any() for matrix in matrices):
            for index, values in zip(self.layout.numbers, np.hstack(matrices), strict=True):
                self.columns[index].note_infinity(values, place)

    def encode(self, index: int, names: Iterable[str]) -> Int32s:
        """Return the code of each name in a column, or -1 for one that marks a missing value."""
        categories = self.columns[index].categories
        assert categories is not None
        if isinstance(categories, KnownCategories):
            return categories.encode(names)
        bytes_before = categories.bytes
        codes = categories.encode(names)
        self._name_bytes += categories.bytes - bytes_before
        return codes

    def add_codes(self, index: int, codes: Int32s) -> None:
        """Take this chunk's codes for a column, and forget names if they have grown too many."""
        self._chunk_codes[index] = codes
        column = self.columns[index]
        n_names = len(column.categories.codes) if isinstance(column.categories, Categories) else 0
        if n_names > TRIAL_CATEGORIES and not column.needs_names:
            self.forget_names(index)
        elif n_names > MAX_CATEGORIES:
            raise InputError(self.messages.too_many_categories(index))
        if self._name_bytes > name_allowance(self.budget):
            self._forget_largest_names()

    def add_times(self, index: int, seconds: Array) -> None:
        """Take this chunk's values for a column of times."""
        self._chunk_times[index] = seconds

    def add_rows(self, batches: Sequence[NumberBatch]) -> None:
        """End a chunk with its numbers, which are copied. Its rows are those of the `batches`, one after another."""
        self.rows += sum(batch.n_rows for batch in batches)
        if not self.must_read_again:
            first = 0
            for batch in batches:
                rows = slice(first, first + batch.n_rows)
                codes = [self._chunk_codes[index][rows] for index in self.layout.codes]
                times = [self._chunk_times[index][rows] for index in self.layout.times]
                n_expected = self._expected_rows() - self.blocks.rows
                self.blocks.add(self.layout, self._without_marks(batch), codes, times, n_expected)
                first += batch.n_rows
        self._chunk_codes.clear()
        self._chunk_times.clear()

    def _without_marks(self, batch: NumberBatch) -> NumberBatch:
        """Return the batch with NaN for each number that marks a missing value, such as -999."""
        marks = self.plan.marks.numbers
        if not marks:
            return batch

        def blanked(numbers: Array) -> Array:
            with np.errstate(over="ignore"):  # A mark is compared as float32 with numbers that are held so.
                is_mark = np.isin(numbers, np.array(marks, numbers.dtype))
            return np.where(is_mark, np.nan, numbers)

        if isinstance(batch.columns, np.ndarray):
            return batch._replace(columns=blanked(batch.columns))
        return batch._replace(columns=[blanked(numbers) for numbers in batch.columns])

    def _expected_rows(self) -> int:
        if not self.bytes_read:
            return 0
        return int(_ROWS_MARGIN * self.rows * self.bytes_expected / self.bytes_read)

    def _forget_largest_names(self) -> None:
        """Bring the names back within their allowance, by forgetting those of the largest columns that may be ids."""
        sizes = {
            index: column.categories.bytes
            for index, column in enumerate(self.columns)
            if isinstance(column.categories, Categories)
        }
        largest_first = sorted(sizes, key=sizes.__getitem__, reverse=True)
        allowance = name_allowance(self.budget)
        for index in largest_first:
            is_nearly_full = self._name_bytes > _NEARLY_FULL * allowance
            if is_nearly_full and sizes[index] > _MIN_FREED_BYTES and not self.columns[index].needs_names:
                self.forget_names(index)
        if self._name_bytes > allowance:
            largest = next(index for index in largest_first if self.columns[index].categories is not None)
            raise InputError(self.messages.names_too_large(largest, self.budget))

    def forget_names(self, index: int) -> None:
        """Replace a column's categories by a summary, in which the reader enters its cells from now on."""
        column = self.columns[index]
        assert isinstance(column.categories, Categories)
        column.summary = self.summary_of(index)
        self._name_bytes -= column.categories.bytes
        column.categories = None
        self._chunk_codes.pop(index, None)
        self._layout = None

    def summary_of(self, index: int) -> TextSummary:
        """Return the summary of a column's cells so far. If it has none, one is made from its names and codes."""
        column = self.columns[index]
        if column.summary is not None:
            return column.summary
        assert isinstance(column.categories, Categories)
        n_names = len(column.categories.codes)
        counts = self._count_codes(index, n_names)
        summary = TextSummary(has_default_marks=not self.plan.marks.named)
        remaining = iter(column.categories.codes)
        for first in range(0, n_names, _NAMES_AT_A_TIME):
            names = list(islice(remaining, _NAMES_AT_A_TIME))
            summary.add(PackedCells.from_strings(names), counts[first : first + len(names)])
        return summary

    def _count_codes(self, index: int, n_names: int) -> Array:
        """Return how many cells of a column have had each code so far."""
        counts = np.zeros(n_names + 1, np.int64)  # The code -1 counts in the last place.
        for codes in self.blocks.codes_of(index):
            if isinstance(codes, SpilledArray):
                codes, _ = read_scratch.cpu(codes)  # This counts as the calling kernel's work.
            np.add.at(counts, codes, 1)
        if index in self._chunk_codes:
            np.add.at(counts, self._chunk_codes[index], 1)
        return counts[:n_names]
