"""Agree on which columns hold times, and on the one spelling in which all ranks read each of them.

Each rank has guessed from its own rows. It reads them again only if the rows of all ranks show that it guessed wrong.
A *stray* is a cell that is neither missing nor a time in any spelling, and a *misfit* of a spelling is a time that is
written in another. A column is known by its *index* among those that are read.
"""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from bspmine.data import times
from bspmine.data.tables.agreement.merging import local_names, some_of_union
from bspmine.data.tables.agreement.passes import TablePasses, TimeType
from bspmine.data.tables.cells import FoundCell
from bspmine.data.tables.dates.findings import TimeFindings, survey_names
from bspmine.data.tables.dates.formats import format_of
from bspmine.data.tables.dates.spellings import Spelling
from bspmine.data.tables.summary import FEW_NUMBERS, FEW_WORDS
from bspmine.data.tables.table import MAX_ROWS
from bspmine.errors import InputError, warn
from costmodel.words import plural

_TIMES_PER_TYPING_ERROR = 5
_NO_MISFIT = 2**62
_MOST_DAYS = 31
_MOMENTS = times.DATE, times.TIMESTAMP
_NOUNS = {times.DATE: "date", times.TIMESTAMP: "date", times.TIME: "time of day", times.DURATION: "duration"}


class _AllFindings(NamedTuple):
    """The `TimeFindings` of all ranks. `misfits` has the order of each spelling's first misfit among all rows."""

    misfits: list[int]
    differing: set[int]
    durations: set[int]
    declared_kinds: set[str]
    has_clock: bool
    longest_bytes: int
    n_times: int
    n_dates: int
    n_others: int
    n_strays: int


def survey_times(passes: TablePasses, index: int) -> tuple[bool, bool]:
    """Tell whether this rank has seen a time in a column, and whether it has seen too many words for one of times."""
    column = passes.columns[index]
    plan = passes.plan
    if column.times is not None:
        return True, column.times.has_many_words and not plan.must_be_time(index)
    if not column.is_text or not plan.may_be_time(index):
        return False, False
    names = column.summary.word_examples if column.is_forgotten and column.summary else local_names(column)
    return survey_names(names, plan.marks.words, plan.spellings(index))


def like_dates_in_digits(passes: TablePasses) -> set[int]:
    """Return the columns of numbers that have as many digits as a given format such as %Y%m%d. All ranks call this."""
    n_columns = len(passes.columns)
    has_full_width = [False] * n_columns
    has_misfit = [False] * n_columns
    for index in filter(passes.plan.may_be_time, passes.collector.layout.numbers):
        n_digits = passes.plan.spellings(index).n_digits
        for numbers in passes.collector.numbers_so_far(index):
            has_full_width[index] |= bool((numbers >= 10.0 ** (n_digits - 2)).any())
            has_misfit[index] |= bool(((numbers >= 10.0**n_digits) | (np.floor(numbers) < numbers)).any())
    with_full_width, with_misfits = passes.on_any_rank(has_full_width, has_misfit)
    return with_full_width - with_misfits


def settle_times(passes: TablePasses, suspects: set[int]) -> None:
    """Decide which of the `suspects` hold times, and enter those in `passes.time_types`. All ranks call this together.

    Afterwards this rank holds them, and no new others, as times.
    """
    plan = passes.plan
    settled = passes.types.times
    if not all(_is_ready(passes, index) for index in suspects):
        positions = passes.positions(suspects)
        text_columns = passes.types.text
        passes.read_again(
            passes.types._replace(text=text_columns - positions, times={**settled, **dict.fromkeys(positions)})
        )
        passes.types = passes.types._replace(text=text_columns)

    spelling_of = dict(settled)
    guessed_wrong = False
    for index in sorted(suspects):
        local = passes.columns[index].times or TimeFindings(plan.spellings(index))
        found = _gather(passes, local)
        if found.n_strays:
            _refuse_strays(passes, index, local, found)
            continue
        chosen = _choose_spelling(passes, index, local, found) if found.n_times else None
        passes.time_types[index] = _time_type(passes, index, local, found, chosen)
        spelling_of[plan.wanted[index]] = chosen
        guessed_wrong |= chosen in local.differences

    passes.types = passes.types._replace(text=passes.types.text.difference(spelling_of), times=spelling_of)
    holds_text_as_times = not passes.time_types.keys() >= passes.collector.layout.times.keys()
    if guessed_wrong or holds_text_as_times:
        passes.read_again(passes.types)


def _is_ready(passes: TablePasses, index: int) -> bool:
    """Tell whether this rank has read a column as times, or has only missing values that any column may have."""
    column = passes.columns[index]
    return column.times is not None or not (column.is_text or passes.collector.may_have_numbers(index))


def _gather(passes: TablePasses, local: TimeFindings) -> _AllFindings:
    world = passes.world
    numbers = range(len(local.spellings.all))
    orders = {number: world.rank * (MAX_ROWS + 1) + misfit.row for number, misfit in local.misfits.items()}
    local_misfits = np.array([orders.get(number, _NO_MISFIT) for number in numbers], np.int64)
    misfits = world.allreduce(local_misfits, "min", label="spellings").tolist()

    local_counts = np.array([local.n_times, local.n_dates, local.n_others, local.n_strays], np.int64)
    counts = world.allreduce(local_counts, label="times and strays").tolist()

    local_maxima = [
        *(number in local.differences for number in numbers),
        *(number in local.durations for number in numbers),
        *(kind in local.declared_kinds for kind in times.KINDS),
        local.has_clock,
        len(local.longest.encode()),
    ]
    maxima = iter(world.allreduce(np.array(local_maxima, np.int64), "max", label="kinds of time").tolist())
    differing = {number for number in numbers if next(maxima)}
    durations = {number for number in numbers if next(maxima)}
    declared_kinds = {kind for kind in times.KINDS if next(maxima)}
    return _AllFindings(misfits, differing, durations, declared_kinds, bool(next(maxima)), next(maxima), *counts)


def _refuse_strays(passes: TablePasses, index: int, local: TimeFindings, found: _AllFindings) -> None:
    """Refuse a column that has strays if it was meant as times. Otherwise it holds categories."""
    if not (passes.plan.must_be_time(index) or found.declared_kinds or _is_meant_as_times(passes, local, found)):
        return
    messages = passes.messages
    known_kind = passes.plan.known_time(index)
    problem = "which cannot be read as a date or a time"
    if known_kind:
        problem = f"where the model needs a {_NOUNS[known_kind]}"
    elif found.n_times:
        problem += f", among {plural(found.n_times, 'time')}"
    remedies = [*messages.how_to_mend_times(), *messages.how_to_do_without_times(index)]
    cell = passes.describe_first(local.first_stray)
    raise InputError(f"{cell} in column {messages.name(index)!r}, {problem}; {', or '.join(remedies)}")


def _is_meant_as_times(passes: TablePasses, local: TimeFindings, found: _AllFindings) -> bool:
    if _count_distinct(passes, local.word_examples, FEW_WORDS) > FEW_WORDS:
        return False
    are_mostly_dates = found.n_dates >= max(1, found.n_others)
    if are_mostly_dates or found.n_times >= _TIMES_PER_TYPING_ERROR * found.n_strays:
        return True
    return _count_distinct(passes, local.time_examples, FEW_NUMBERS) > FEW_NUMBERS


def _count_distinct(passes: TablePasses, examples: Iterable[str], few: int) -> int:
    """Return the number of all ranks' distinct examples, or one more than `few` if there are more."""
    return len(some_of_union(passes.world, {0: examples}, few + 1, "time examples")[0])


def _choose_spelling(passes: TablePasses, index: int, local: TimeFindings, found: _AllFindings) -> int:
    """Return the spelling that fits all cells, or refuse a column that none fits, or two do."""
    spellings = local.spellings
    allowed = [number for number in range(len(spellings.all)) if number not in spellings.barred]
    fitting = [number for number in allowed if found.misfits[number] == _NO_MISFIT]
    if not fitting:
        raise InputError(_mixture_message(passes, index, local, found, allowed))

    first, *others = fitting
    if first >= spellings.n_preferred:
        _refuse_year_first(passes, index, local, spellings.all[first])
    is_swappable = bool(others) and first >= spellings.n_preferred and spellings.all[first].order is not None
    # In new data, only the values matter.
    is_harmless = passes.plan.like is not None and not found.differing.intersection(others)
    if is_swappable and not is_harmless:
        formats = [spellings.all[number].date_format for number in fitting]
        _refuse_open_order(passes, index, [local.differences.get(others[0]), local.first_time], "month", formats)
    return first


def _refuse_open_order(
    passes: TablePasses, index: int, examples: list[FoundCell | None], other_field: str, formats: list[str]
) -> None:
    """Ask for one of the `formats`, since the day or the `other_field` may be first. A sample is only warned of.

    The message shows the first of the `examples` that any rank has.
    """
    name = passes.messages.name(index)
    doubt = f"shows if the day or the {other_field} is first"
    remedy = passes.messages.how_to_give_format(formats)
    if not passes.is_sample:
        cell = next(filter(None, map(passes.describe_first, examples)))
        raise InputError(f"{cell} in column {name!r}, where no row {doubt}; {remedy}")

    # No line is named, since finding it takes a pass over the file.
    example = next(filter(None, examples), None)
    if example and passes.world.rank == 0:
        warn(
            f"{passes.messages.where}: column {name!r} has dates such as {example.text!r}, and no row of the sample "
            f"{doubt}; the run will stop unless another row does, so {remedy}"
        )


def _refuse_year_first(passes: TablePasses, index: int, local: TimeFindings, spelling: Spelling) -> None:
    """Refuse dates such as 13-01-31 if their last fields could all be days, and vary more than their first ones."""
    if not spelling.year_first_format:
        return
    local_flags = np.zeros((2, 100), np.uint8)
    for flags, values in zip(local_flags, local.short_fields, strict=True):
        flags[list(values)] = 1
    firsts, lasts = map(np.flatnonzero, passes.world.allreduce(local_flags, "max", label="days and years"))
    could_be_days = len(lasts) > 0 and lasts[0] >= 1 and lasts[-1] <= _MOST_DAYS
    if could_be_days and np.ptp(lasts) > np.ptp(firsts):
        formats = [spelling.year_first_format, spelling.date_format]
        _refuse_open_order(passes, index, [local.first_time], "year", formats)


def _mixture_message(
    passes: TablePasses, index: int, local: TimeFindings, found: _AllFindings, allowed: list[int]
) -> str:
    """Name the cell that rules out the last of the `allowed` spellings, and an earlier one that it disagrees with."""

    def describe_misfit(number: int) -> str:
        misfit = local.misfits.get(number)
        return passes.describe_first(misfit.cell if misfit else None)

    messages = passes.messages
    last = max(allowed, key=found.misfits.__getitem__)
    cell = f"{describe_misfit(last)} in column {messages.name(index)!r}"
    earlier = [number for number in allowed if found.misfits[number] < found.misfits[last]]
    fits_only_barred = any(found.misfits[number] > found.misfits[last] for number in local.spellings.barred)
    if fits_only_barred or not earlier:
        return f"{cell}, which does not fit the format {passes.plan.given_format(index)}; mend the cell or the format"
    other = describe_misfit(max(earlier, key=found.misfits.__getitem__))
    remedies = ["spell them all in one way", *messages.how_to_do_without_times(index)]
    return f"{cell}, but {other}; {', or '.join(remedies)}"


def _time_type(
    passes: TablePasses, index: int, local: TimeFindings, found: _AllFindings, chosen: int | None
) -> TimeType:
    """Return the kind of a column's times and their format. The values tell dates from timestamps, as CSV's must."""
    kinds = set(found.declared_kinds)
    date_format = None
    if chosen is not None:
        spelling = local.spellings.all[chosen]
        span_kind = times.DURATION if chosen in found.durations else times.TIME
        kinds.add(times.TIMESTAMP if spelling.is_moment else span_kind)
        date_format = spelling.date_format
        if not local.spellings.is_from_format(chosen):
            date_format = _learnt_format(passes, local, found, spelling)

    where = f"{passes.messages.where}: column {passes.messages.name(index)!r}"
    known_kind = passes.plan.known_time(index)
    for kind in sorted(kinds):
        if known_kind and (kind in _MOMENTS) != (known_kind in _MOMENTS):
            raise InputError(f"{where} has a {_NOUNS[kind]}, where the model needs a {_NOUNS[known_kind]}; convert it")
    if known_kind:
        return TimeType(known_kind, date_format)
    if kinds.issubset(_MOMENTS):
        return TimeType(times.TIMESTAMP if found.has_clock else times.DATE, date_format)
    if kinds.intersection(_MOMENTS):
        raise InputError(f"{where} has dates in some parts, and times or durations in others; give it one type")
    return TimeType(times.DURATION if times.DURATION in kinds else times.TIME, date_format)


def _learnt_format(passes: TablePasses, local: TimeFindings, found: _AllFindings, spelling: Spelling) -> str | None:
    """Return the format of the column's longest cell, or None if that is written in a standard way."""
    has_longest = len(local.longest.encode()) == found.longest_bytes
    longest = passes.from_first_finder((lambda: local.longest) if has_longest else None)
    match = spelling.match(longest)
    if match is None or (spelling.is_standard and not match.groupdict().get("p")):
        return None
    return format_of(longest, match)
