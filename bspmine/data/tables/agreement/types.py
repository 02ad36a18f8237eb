"""Agree on which columns hold numbers, which hold times, and which hold text.

A column is text if any rank has found a *word* in it, which is a cell that is neither a number nor missing, unless its
words are times. It is also text if its numbers are codes with leading zeros.
"""

from bspmine.data.tables import labels
from bspmine.data.tables.agreement.codes import holds_codes
from bspmine.data.tables.agreement.passes import TablePasses
from bspmine.data.tables.agreement.times import like_dates_in_digits, settle_times, survey_times
from bspmine.data.tables.categories import Categories
from bspmine.data.tables.collected_column import CollectedColumn
from bspmine.data.tables.dates.formats import digits_of
from bspmine.errors import InputError


def settle_types(passes: TablePasses, id_threshold: float) -> None:
    """Refuse the cells that no type can hold, and read again on each rank that took a column for the wrong type.

    A column of text that has more names than the `id_threshold` would be taken for ids.
    """
    plan = passes.plan
    surveys = [survey_times(passes, index) for index in range(len(plan.wanted))]
    with_times, with_many_words, *findings = passes.on_any_rank(
        [has_time for has_time, _ in surveys], [has_many_words for _, has_many_words in surveys], *_findings(passes)
    )
    if with_times:
        settle_times(passes, with_times - with_many_words)
        passes.first_words = [column.first_word for column in passes.columns]
        findings = passes.on_any_rank(*_findings(passes))
    passes.with_words, with_infinities, with_padding = findings
    _settle_words(passes, with_infinities)

    if plan.date_format and digits_of(plan.date_format) and not plan.like:
        settle_times(passes, like_dates_in_digits(passes))
    padded = sorted(with_padding - passes.with_words - passes.time_types.keys())
    passes.with_codes = {
        index for index in padded if plan.may_be_codes(index) and holds_codes(passes, index, id_threshold)
    }
    _read_codes_and_labels(passes)


def _findings(passes: TablePasses) -> list[list[bool]]:
    """Tell for each column whether this rank has found a word in it, an infinite number, and leading zeros."""
    return [
        [column.first_word is not None for column in passes.columns],
        [column.first_infinity is not None for column in passes.columns],
        [column.padding is not None for column in passes.columns],
    ]


def _settle_words(passes: TablePasses, with_infinities: set[int]) -> None:
    """Make text of each column in which some rank has found a word."""
    plan = passes.plan
    for index in sorted(passes.with_words | with_infinities):
        if index not in passes.with_words:
            raise InputError(_infinity_message(passes, index))
        if plan.wanted[index] in plan.numeric:
            raise InputError(_word_message(passes, index))

    passes.types = passes.types._replace(text=passes.types.text | passes.positions(passes.with_words))
    has_rows = passes.collector.rows > 0
    holds_text_as_numbers = has_rows and not all(passes.columns[index].is_text for index in passes.with_words)
    if passes.collector.must_read_again or holds_text_as_numbers:
        passes.read_again(passes.types)
    for index in passes.with_words:
        if not passes.columns[index].is_text:  # This rank has no rows, so it has met no word.
            passes.columns[index] = CollectedColumn(is_text=True, needs_names=False, categories=Categories())


def _read_codes_and_labels(passes: TablePasses) -> None:
    """Read as text the codes with leading zeros, and a target of numbers whose classes need all their digits."""
    plan = passes.plan
    types = passes.types
    as_text = passes.positions(passes.with_codes)
    if plan.target is not None and plan.target not in types.text and plan.target not in types.times:
        passes.has_exact_labels = plan.target in as_text or labels.need_all_digits(passes.world, passes.collector)
        if passes.has_exact_labels:
            as_text |= {plan.target}
            types = types._replace(need_names=types.need_names | {plan.target})
    if as_text:
        passes.read_again(types._replace(text=types.text | as_text))


def _infinity_message(passes: TablePasses, index: int) -> str:
    place = passes.from_first_finder(passes.columns[index].first_infinity)
    return f"{place}: column {passes.messages.name(index)!r} is infinite; give a finite number, or none"


def _word_message(passes: TablePasses, index: int) -> str:
    """Return the error for a word in a column that must hold numbers."""
    found = f"{passes.describe_first_word(index)} in column {passes.messages.name(index)!r}"
    if passes.plan.is_for_order:
        return f"{found}, where --holdout-latest needs dates or numbers; mend or empty it, or give another column"
    user = "the model" if passes.plan.like else "regression"
    return f"{found}, where {user} needs a number; mend or empty it"
