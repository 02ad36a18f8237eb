"""All ranks settle on the columns' types and categories, whichever rows each has seen."""

from collections import Counter
from collections.abc import Callable, Sequence
from itertools import accumulate

import numpy as np

from bspmine.data.names import TOTALS, folded, name_order, some_of
from bspmine.data.tables.collector import MOST_CATEGORIES, Collected, Collector
from bspmine.data.tables.decimals import is_flawed_number, is_numeral
from bspmine.data.tables.source import Plan
from bspmine.data.tables.table import MAX_ROWS, Column, Table
from bspmine.errors import InputError, warn
from bspmine.runtime.world import World

ID_LIKE_FROM = 50
"""A text column is taken for ids if it has more categories than this, and than half its rows."""


def agreed(
    world: World, where: str, names: Sequence[str], plan: Plan, read: Callable[[frozenset[int]], Collector]
) -> Table:
    """`read(text)` goes through a rank's rows, with those positions as categories. It is called once more if a
    column turns out to be text after some rank has taken it for numbers."""
    collector = read(plan.text)
    seen = world.allgather_objects([(c.word, c.infinite, c.has_numbers) for c in collector.columns], label="types")
    words, mixed = {}, False
    for position, by_rank in zip(plan.wanted, zip(*seen, strict=True), strict=True):
        word, infinite, has_numbers = (next(filter(None, each), None) for each in zip(*by_rank, strict=True))
        if word and position in plan.numeric:
            raise InputError(f"{word} in column {names[position]!r}, where the model needs a number; mend or empty it")
        if infinite and not word:
            raise InputError(f"{infinite}: column {names[position]!r} is infinite; give a finite number, or none")
        if word:
            words[position], mixed = word, mixed or bool(has_numbers)
    if mixed:
        del collector
        collector = read(plan.text | {*words})
    own = [None if column.codes is None else list(column.codes) for column in collector.columns]
    shares = world.allgather_objects((collector.rows, own), label="categories")
    bounds = list(accumulate((rows for rows, _ in shares), initial=0))
    if not 0 < bounds[-1] <= MAX_ROWS:
        raise InputError(
            f"{where}: has {bounds[-1]:,} rows; give from 1 to {MAX_ROWS:,}, and check the reading options"
        )
    table = Table([], [], bounds, plan.has_target, list(names), world.size == 1)
    table.kept = {names[position]: cells for position, cells in zip(plan.kept, collector.kept, strict=True)}
    for index, (position, collected) in enumerate(zip(plan.wanted, collector.columns, strict=True)):
        column = Column(names[position], position)
        if position in plan.text or position in words:
            column.categories = sorted({name for _, each in shares for name in each[index] or ()}, key=name_order)
            if not _is_usable(world, where, column, plan, bounds[-1], words.get(position)):
                continue
            known = plan.like.columns[index].categories if plan.like else None
            new = _recode(collected, column, known)
            is_target = plan.has_target and position == plan.wanted[-1]  # scoring speaks of new labels
            if new and known and world.rank == 0 and not is_target:
                warn(f"{where}: column {column.name!r} has {some_of(new)}, which training never saw")
        collected.values.firsts = [first + bounds[world.rank] for first in collected.values.firsts]
        table.columns.append(column)
        table.values.append(collected.values)
    if not table.attributes:
        raise InputError(f"{where}: has no column to learn from but ids; name those that are not with --categorical")
    return table


def _is_usable(world: World, where: str, column: Column, plan: Plan, rows: int, word: str | None) -> bool:
    categories, is_wanted = column.categories or [], column.position in plan.insisted
    numbers = sum(map(is_numeral, categories)) if word else 0
    is_numeric = numbers > 0.8 * len(categories) or (numbers > 1 and all(map(is_flawed_number, categories)))
    cause = f", as {word}" if is_numeric else ""
    if len(categories) > MOST_CATEGORIES and is_wanted:
        raise InputError(f"{where}: column {column.name!r} is text{cause}, of over {MOST_CATEGORIES:,} kinds; mend it")
    is_id = not is_wanted and len(categories) > min(MOST_CATEGORIES, max(ID_LIKE_FROM, rows // 2))
    if world.rank == 0 and is_id:
        warn(
            f"{where}: column {column.name!r} is text{cause}, and looks like ids, so it is left out; "
            "--ignore or --categorical settles it"
        )
    elif world.rank == 0 and is_numeric:
        warn(f"{where}: column {column.name!r} is mostly numbers, but is read as categories{cause}")
    elif world.rank == 0 and not plan.like:
        spellings: dict[str, str] = {}
        if twin := next((name for name in categories if spellings.setdefault(folded(name), name) != name), None):
            pair = spellings[folded(twin)], twin
            shown = repr if pair[0].casefold() == twin.casefold() else ascii  # or else they may look the same
            warn(f"{where}: in column {column.name!r}, {' and '.join(map(shown, pair))} count as two")
    if (
        world.rank == 0
        and column.position == 0
        and (total := next((n for n in categories if n.lower() in TOTALS), None))
    ):
        warn(f"{where}: a row begins with {total!r}, and counts as data; remove it if it holds sums")
    return not is_id


def _meaning(name: str) -> str | float:
    """What stays of a category through a spreadsheet or a DataFrame: TRUE is True, and 2.0 is 2."""
    try:
        return float({"true": "1", "false": "0"}.get(name.casefold(), name))
    except ValueError:
        return folded(name)


def _recode(collected: Collected, column: Column, known: list[str] | None) -> list[str]:
    """Categories that a model knows keep their codes, also in another spelling. Returns the new, which follow them."""
    code_of, meanings = {name: code for code, name in enumerate(known or ())}, Counter(map(_meaning, known or ()))
    by_meaning = {_meaning(name): code for name, code in code_of.items() if meanings[_meaning(name)] == 1}
    for name in column.categories or () if known else ():
        if name not in code_of and _meaning(name) in by_meaning:
            code_of[name] = by_meaning[_meaning(name)]
    new = [name for name in column.categories or () if name not in code_of]
    code_of |= {name: code for code, name in enumerate(new, len(known or ()))}
    column.categories = [*(known or ()), *new]
    collected.values.recoding = np.array([*(code_of[name] for name in collected.codes or ()), np.nan], np.float32)
    return new
