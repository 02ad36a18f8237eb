"""Refuse a column that was meant as numbers and is text by mistake, and name the cell that is at fault.

A column is known by its *index* among those that are read. A *word* is a cell that is neither a number nor missing.
All ranks call these functions together, apart from the first. `mixtures.py` has the rules by which they judge.
"""

import numpy as np

from bspmine.data.tables.agreement.merging import NamesByColumn, local_names, some_of_union
from bspmine.data.tables.agreement.mixtures import Mixture, are_quantities, has_stray_words, have_units
from bspmine.data.tables.agreement.passes import TablePasses
from bspmine.data.tables.dates.findings import looks_like_time
from bspmine.data.tables.decimals import is_number
from bspmine.data.tables.labels import FEW_CLASSES
from bspmine.data.tables.summary import FEW_NUMBERS, FEW_WORDS
from bspmine.errors import InputError


def has_undeclared_numbers(passes: TablePasses, index: int) -> bool:
    """Tell whether this rank has numbers in a column of text that nothing declares to hold categories."""
    column = passes.columns[index]
    position = passes.plan.wanted[index]
    is_declared = position in passes.plan.categorical_by_source or position in passes.types.need_names
    if not column.is_text or is_declared or index in passes.with_codes:
        return False
    if column.summary:
        return column.summary.n_numbers > 0
    return any(map(is_number, local_names(column)))


def gather_mixtures(passes: TablePasses, indices: list[int]) -> dict[int, Mixture]:
    """Return what the columns with these indices hold on all ranks."""
    if not indices:
        return {}
    counts = []
    local_numbers = {}
    local_words = {}
    for index in indices:
        summary = passes.collector.summary_of(index)
        counts.append([summary.n_numbers, summary.n_fractions, summary.n_words])
        local_numbers[index] = summary.number_examples
        local_words[index] = summary.word_examples

    world = passes.world
    totals = world.allreduce(np.array(counts, np.int64), label="numbers and words").tolist()
    numbers = some_of_union(world, local_numbers, FEW_NUMBERS + 1, "number examples")
    words = some_of_union(world, local_words, FEW_WORDS + 1, "word examples")
    return {
        index: Mixture(n_numbers, n_fractions, n_words, numbers[index], words[index])
        for index, (n_numbers, n_fractions, n_words) in zip(indices, totals, strict=True)
    }


def refuse_strays(passes: TablePasses, mixtures: dict[int, Mixture], like_ids: set[int]) -> None:
    """Refuse the first of these columns that was meant as numbers. The values of those `like_ids` hardly repeat."""
    messages = passes.messages
    for index, cells in mixtures.items():
        stray_cell = _describe_stray_cell(passes, index, cells, index in like_ids)
        if not stray_cell:
            continue
        remedies = [messages.how_to_make_numbers(index)]
        if _begins_with_unread_number(passes, index):
            remedies.insert(0, messages.how_to_give_decimal())
        if passes.plan.is_target(index):
            remedies.append(f"{messages.how_to_declare_categories(index)} if it holds classes")
        else:
            remedies.append(f"{messages.how_to_declare_categories(index)} if it holds categories")
            remedies.append(messages.how_to_leave_out(index))
        column = f"column {messages.name(index)!r}, among {cells.n_numbers:,} numbers"
        raise InputError(f"{stray_cell} in {column}; {', or '.join(remedies)}")


def _begins_with_unread_number(passes: TablePasses, index: int) -> bool:
    """Tell whether a column's first word is a number with signs that the top of its file did not show."""
    word = passes.first_words[index]
    first_word = passes.from_first_finder((lambda: word.text) if word else None)
    return passes.plan.wanted[index] not in passes.plan.text and is_number(first_word)


def _describe_stray_cell(passes: TablePasses, index: int, cells: Mixture, is_like_ids: bool) -> str:
    """Return the place and the text of the first cell that keeps a column from being numbers, if it was meant so."""
    is_text_by_type = index not in passes.with_words
    if is_text_by_type and not cells.n_words:
        if are_quantities(cells):
            return passes.describe_first(passes.columns[index].first_missing_mark)
        return ""
    if not has_stray_words(cells, passes.plan.is_target(index), is_like_ids):
        return ""
    if is_text_by_type:  # No pass has looked for its first word yet.
        passes.read_again(passes.types._replace(text=passes.types.text - passes.positions([index])))
        passes.first_words = [column.first_word for column in passes.columns]
    return passes.describe_first_word(index) or f"{passes.messages.where} has {min(cells.word_examples)!r}"


def refuse_target_of_times(passes: TablePasses, categories: NamesByColumn) -> None:
    """Ask for the task if the target has many times, which may be meant as classes or as quantities."""
    plan = passes.plan
    if plan.target is None or plan.task != "auto" or plan.like:
        return
    index = len(plan.wanted) - 1
    classes = categories.get(index, [])
    is_declared = plan.target in plan.categorical_by_user or plan.target in plan.categorical_by_source
    if is_declared or len(classes) <= FEW_CLASSES:
        return
    if all(looks_like_time(name, plan.spellings(index)) for name in classes[: FEW_CLASSES + 1]):
        raise InputError(
            f"{passes.messages.where}: column {passes.messages.name(index)!r} has {len(classes):,} different times; "
            "give --task regress to predict them as seconds, or --task classify if they are classes"
        )


def refuse_target_with_units(passes: TablePasses, categories: NamesByColumn) -> None:
    """Refuse a target of numbers with units, which would start a classification with a class for each value."""
    plan = passes.plan
    index = len(plan.wanted) - 1
    if plan.target is None or plan.target in plan.categorical_by_user or index not in passes.with_words:
        return
    classes = categories.get(index, [])
    if have_units(classes):
        cell = passes.describe_first_word(index)
        remedy = passes.messages.how_to_declare_categories(index)
        raise InputError(
            f"{cell} in column {passes.messages.name(index)!r}, which has {len(classes):,} such values; "
            f"remove the units to predict a number, or {remedy} if it holds classes"
        )
