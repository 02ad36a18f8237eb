"""Warn of the columns that are left out, and of what may be amiss with the categories of others.

A column is known by its *index* among those that are read. A *word* is a cell that is neither a number nor missing.
"""

from bspmine.data.names import TOTALS, folded, some_of
from bspmine.data.tables.agreement.merging import NamesByColumn
from bspmine.data.tables.agreement.passes import SHOWN_LETTERS, TablePasses
from bspmine.data.tables.decimals import is_flawed_number, is_numeral
from bspmine.data.tables.labels import FEW_CLASSES
from bspmine.data.tables.messages import ColumnMessages
from bspmine.errors import warn

_NAMED_COLUMNS = 12
"""Only so many columns get a warning of their own, since finding a cell's line may take a pass over the file."""
_MOSTLY = 0.8


def warn_of_columns(passes: TablePasses, id_counts: dict[int, float], categories: NamesByColumn) -> None:
    """Issue the warnings about training data on the first rank. All ranks call this together, and help to find cells.

    `id_counts` has about how many categories each column has that is left out as ids.
    """
    plan = passes.plan
    if plan.like:
        return
    made_text = sorted(passes.with_words - id_counts.keys())
    undeclared = [index for index in made_text if plan.wanted[index] not in plan.categorical_by_user]
    mostly_numbers = [index for index in undeclared if _is_mostly_numbers(categories[index])]
    first_words = {index: passes.describe_first_word(index) for index in mostly_numbers[:_NAMED_COLUMNS]}
    if passes.world.rank > 0:
        return

    _warn_of_ids(passes, id_counts)
    _warn_of_numbers_as_categories(passes.messages, first_words, mostly_numbers[_NAMED_COLUMNS:])
    for index in sorted(passes.with_codes - id_counts.keys())[:_NAMED_COLUMNS]:
        _warn_of_many_codes(passes.messages, index, categories[index])
    for index in sorted(categories.keys() - mostly_numbers):
        _warn_of_twins(passes.messages, index, categories[index])
    if 0 in plan.wanted:
        _warn_of_totals(passes.messages.where, categories.get(plan.wanted.index(0), []))


def _is_mostly_numbers(categories: list[str]) -> bool:
    """Tell whether the names are numbers with units, or with signs that are not read."""
    n_numerals = sum(map(is_numeral, categories))
    return n_numerals > _MOSTLY * len(categories) or (n_numerals > 1 and all(map(is_flawed_number, categories)))


def _warn_of_ids(passes: TablePasses, id_counts: dict[int, float]) -> None:
    messages = passes.messages
    indices = sorted(id_counts)
    for index in indices[:_NAMED_COLUMNS]:
        warning = messages.left_out(index, id_counts[index])
        word = passes.first_words[index]
        if word and is_numeral(word.text):
            warning += f"; if it holds numbers, remove the units and spaces of those like {word.text[:SHOWN_LETTERS]!r}"
        warn(warning)
    others = [messages.name(index) for index in indices[_NAMED_COLUMNS:]]
    if others:
        warn(f"{messages.where}: {len(others):,} more columns look like ids, and are left out: {some_of(others)}")


def _warn_of_numbers_as_categories(messages: ColumnMessages, first_words: dict[int, str], unnamed: list[int]) -> None:
    """Warn of each column whose first word is described in `first_words`, and of the `unnamed` ones together."""
    where = messages.where
    for index, first_word in first_words.items():
        warn(
            f"{where}: column {messages.name(index)!r} is mostly numbers, but is read as categories, as {first_word}; "
            f"if that is right, {messages.how_to_declare_categories(index)}, and if not, remove the units and spaces"
        )
    others = [messages.name(index) for index in unnamed]
    if others:
        warn(f"{where}: {len(others):,} more columns of mostly numbers are read as categories: {some_of(others)}")


def _warn_of_many_codes(messages: ColumnMessages, index: int, codes: list[str]) -> None:
    """Warn of a column that leading zeros have made categories, if it has so many that it may be a quantity."""
    if len(codes) > FEW_CLASSES:
        example = next((code for code in codes if code.startswith("0") and code[1:2].isdigit()), codes[0])
        warn(
            f"{messages.where}: column {messages.name(index)!r} is read as {len(codes):,} codes, as {example!r} has a "
            f"leading zero; if that is right, {messages.how_to_declare_categories(index)}, and if not, remove the zeros"
        )


def _warn_of_twins(messages: ColumnMessages, index: int, categories: list[str]) -> None:
    """Name the first two categories that differ only in letter case or Unicode spelling."""
    spellings: dict[str, str] = {}
    for name in categories:
        twin = spellings.setdefault(folded(name), name)
        if twin != name:
            may_look_alike = twin.casefold() != name.casefold()
            shown = ascii if may_look_alike else repr
            warn(f"{messages.where}: in column {messages.name(index)!r}, {shown(twin)} and {shown(name)} count as two")
            return


def _warn_of_totals(where: str, first_column: list[str]) -> None:
    """Warn of a spreadsheet's row of sums, given the categories of the table's first column."""
    for name in first_column:
        if name.lower() in TOTALS:
            warn(f"{where}: a row begins with {name!r}, and counts as data; remove it if it holds sums")
            return
