"""Give the collector a chunk of an Arrow column that holds times, whether as a type of their own or as text.

Text is parsed once for each distinct cell. A *stray* is a cell that is neither missing nor a time in any spelling, and
a *misfit* of a spelling is a time that is written in another.
"""

from collections.abc import Callable
from functools import partial

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from bspmine.backend.arrays import Array, Flags
from bspmine.backend.kernel import kernel
from bspmine.data import times
from bspmine.data.arrow_buffers import ArrowArray, ArrowColumn, from_integers, from_strings, to_integers
from bspmine.data.arrow_times import seconds_of, time_kind
from bspmine.data.tables.binary import is_string
from bspmine.data.tables.cells import FoundCell
from bspmine.data.tables.collector import Collector
from bspmine.data.tables.dates.findings import NOT_A_TIME, PLAIN_NUMBER, CellInRow, TimeFindings
from bspmine.data.tables.dates.parsing import ParsedTimes, as_flags, parse_times
from bspmine.data.tables.dates.spellings import DATE_SHAPE, Spelling
from bspmine.data.tables.number_columns import are_marks, as_strings, trimmed_column
from bspmine.data.tables.summary import FEW_NUMBERS, FEW_WORDS
from bspmine.data.tables.text_columns import dictionary_encoded

_EMPTY = from_strings([""])[0]


@kernel("typed", "cells", "distinct", "matched", "matched_bytes", workload="bspmine.data.tables.dates.workload:reading")
def read_times(
    collector: Collector, index: int, cells: ArrowColumn, place: Callable[[int], str]
) -> tuple[None, tuple[int, ...]]:
    """Give the collector a chunk of the column with this `index`. `place` gives the file and the line of a row.

    The units are the cells that have a type for times, the cells of text, and the distinct ones of those. Distinct
    cells that Arrow's own parser does not read also count, with their bytes, for each spelling that they are matched
    with.
    """
    findings = collector.columns[index].times
    assert findings is not None
    if pa.types.is_dictionary(cells.type):
        cells = cells.cast(cells.type.value_type)

    kind = time_kind(cells.type)
    if kind:
        # pandas takes a column of NaT alone for dates, whatever the model has.
        if cells.null_count < len(cells) or not collector.plan.known_time(index):
            findings.declared_kinds.add(kind)
        seconds = seconds_of(cells)
        work = len(cells), 0, 0, 0, 0
    elif findings.has_many_words:
        seconds = np.full(len(cells), np.nan)
        work = 0, 0, 0, 0, 0
    else:
        chunk = _DistinctCells(cells, collector.plan.marks.words, findings.spellings.n_digits, collector.rows, place)
        seconds = chunk.by_row(_parse(findings, chunk))
        n_distinct = len(chunk.texts)
        work = 0, len(cells), n_distinct, chunk.n_matchings * n_distinct, chunk.n_matchings * chunk.texts.nbytes

    if collector.plan.known_time(index) == times.DATE:
        seconds = _start_of_day(seconds)
    elif not findings.has_clock:
        findings.has_clock = bool((_start_of_day(seconds) < seconds).any())
    collector.add_times(index, seconds)
    return None, work


def _start_of_day(seconds: Array) -> Array:
    return np.floor(seconds / times.DAY_SECONDS) * times.DAY_SECONDS


class _DistinctCells:
    """The distinct `texts` of a chunk that are not missing, trimmed and in the order in which they first appear.

    They have been matched with a spelling's regular expression `n_matchings` times.
    """

    def __init__(
        self, cells: ArrowColumn, marks: frozenset[str], n_digits: int, first_row: int, place: Callable[[int], str]
    ) -> None:
        distinct, positions = dictionary_encoded(cells)
        texts = trimmed_column(pc.coalesce(_as_texts(distinct), _EMPTY))
        kept = np.flatnonzero(~as_flags(are_marks(texts, marks | {NOT_A_TIME})))
        if len(kept) < len(texts):
            new_positions = np.full(len(texts), len(kept))
            new_positions[kept] = np.arange(len(kept))
            texts = texts.take(from_integers(kept))
            positions = new_positions[positions]
        if n_digits and not is_string(cells.type):  # A number has lost the zero with which its format begins.
            texts = pc.ascii_lpad(texts, n_digits, "0")

        self.texts = texts
        self.n_matchings = 0
        self._positions = positions
        self._counts = np.bincount(positions, minlength=len(texts) + 1)[:-1]
        self._first_row = first_row
        self._place = place

    def parse(self, spelling: Spelling) -> ParsedTimes:
        parsed = parse_times(self.texts, spelling)
        self.n_matchings += parsed.were_matched
        return parsed

    def by_row(self, values: Array) -> Array:
        """Return the value of each row, given that of each text."""
        return np.append(values, np.nan).take(self._positions)

    def count(self, is_chosen: Flags) -> int:
        """Return the rows that have one of the chosen texts."""
        return int(self._counts[is_chosen].sum())

    def first(self, is_chosen: Flags) -> CellInRow:
        """Return the first cell that has one of the chosen texts."""
        position = int(is_chosen.argmax())
        row = int((self._positions == position).argmax())
        return CellInRow(self._first_row + row, FoundCell(self.texts[position].as_py(), partial(self._place, row)))

    def add_examples(self, examples: set[str], few: int, is_chosen: Flags) -> None:
        """Add chosen texts to the `examples`, until those are more than `few`."""
        if len(examples) <= few:
            examples.update(self.texts.take(from_integers(np.flatnonzero(is_chosen)[: few + 1])).to_pylist())

    def match(self, pattern: str) -> Flags:
        return as_flags(pc.match_substring_regex(pc.ascii_lower(self.texts), f"^(?:{pattern})$"))


def _as_texts(values: ArrowArray) -> ArrowArray:
    if is_string(values.type):
        return values
    return as_strings(values).combine_chunks()


def _parse(findings: TimeFindings, chunk: _DistinctCells) -> Array:
    """Return the seconds of each distinct text, and enter in the `findings` what the texts show."""
    texts = chunk.texts
    if not len(texts):
        return np.empty(0)
    spellings = findings.spellings
    if findings.chosen is not None:
        return chunk.parse(spellings.all[findings.chosen]).seconds

    # The spellings that are ruled out, by the first text or by earlier ones, are tried only to explain other texts.
    unrefuted = [number for number in range(len(spellings.all)) if number not in findings.misfits]
    candidates = [number for number in unrefuted if spellings.all[number].match(texts[0].as_py())]
    parsed = {number: chunk.parse(spellings.all[number]) for number in candidates}
    if not _are_times(parsed, len(texts)).all():
        for number in range(len(spellings.all)):
            if number not in parsed:
                parsed[number] = chunk.parse(spellings.all[number])

    is_time = _are_times(parsed, len(texts))
    telling = {number: found for number, found in parsed.items() if spellings.all[number].is_telling}
    findings.n_dates += chunk.count(_are_times(telling, len(texts)))
    if not is_time.all():
        _note_strays(findings, chunk, ~is_time)
    if not is_time.any():
        return np.full(len(texts), np.nan)
    _note_times(findings, chunk, is_time)
    _note_misfits(findings, chunk, is_time, parsed)
    return _seconds_to_store(findings, chunk, is_time, parsed)


def _are_times(parsed: dict[int, ParsedTimes], n_texts: int) -> Flags:
    is_time = np.zeros(n_texts, np.bool_)
    for found in parsed.values():
        is_time |= ~np.isnan(found.seconds)
    return is_time


def _note_strays(findings: TimeFindings, chunk: _DistinctCells, is_stray: Flags) -> None:
    findings.first_stray = findings.first_stray or chunk.first(is_stray).cell
    is_like_date = is_stray & chunk.match(DATE_SHAPE)
    is_other = is_stray & ~is_like_date
    findings.n_strays += chunk.count(is_stray)
    findings.n_dates += chunk.count(is_like_date)
    findings.n_others += chunk.count(is_other)
    chunk.add_examples(findings.word_examples, FEW_WORDS, is_other & ~chunk.match(PLAIN_NUMBER))


def _note_times(findings: TimeFindings, chunk: _DistinctCells, is_time: Flags) -> None:
    findings.first_time = findings.first_time or chunk.first(is_time).cell
    findings.n_times += chunk.count(is_time)
    if not findings.spellings.n_digits:  # Among many numbers, some fit a format of digits by chance.
        chunk.add_examples(findings.time_examples, FEW_NUMBERS, is_time)
    lengths = np.where(is_time, to_integers(pc.binary_length(chunk.texts)), 0)
    if lengths.max() > len(findings.longest.encode()):
        findings.longest = chunk.texts[int(lengths.argmax())].as_py()


def _note_misfits(
    findings: TimeFindings, chunk: _DistinctCells, is_time: Flags, parsed: dict[int, ParsedTimes]
) -> None:
    first_time = chunk.first(is_time)
    for number in range(len(findings.spellings.all)):
        if number not in parsed:
            findings.misfits.setdefault(number, first_time)
            continue
        is_misfit = is_time & np.isnan(parsed[number].seconds)
        if number not in findings.misfits and is_misfit.any():
            findings.misfits[number] = chunk.first(is_misfit)
        if parsed[number].has_durations:
            findings.durations.add(number)
        if findings.spellings.all[number].year_first_format and number not in findings.misfits:
            _note_short_fields(findings, parsed[number].seconds[is_time])


def _note_short_fields(findings: TimeFindings, seconds: Array) -> None:
    """Enter the days and the two-digit years of dates that were read with the day first."""
    dates = (seconds // times.DAY_SECONDS).astype(np.int64).astype("datetime64[D]")
    days = (dates - dates.astype("datetime64[M]")).astype(np.int64) + 1
    years = (dates.astype("datetime64[Y]").astype(np.int64) + 1970) % 100
    for distinct, values in zip(findings.short_fields, (days, years), strict=True):
        distinct.update(np.flatnonzero(np.bincount(values)).tolist())


def _seconds_to_store(
    findings: TimeFindings, chunk: _DistinctCells, is_time: Flags, parsed: dict[int, ParsedTimes]
) -> Array:
    """Return the seconds by the first spelling that still fits, and note where the others that do would differ."""
    if not findings.fitting:
        return np.full(len(is_time), np.nan)
    first, *others = findings.fitting
    seconds = parsed[first].seconds
    for number in others:
        differs = is_time & (parsed[number].seconds != seconds)
        if number not in findings.differences and differs.any():
            findings.differences[number] = chunk.first(differs).cell
    return seconds
