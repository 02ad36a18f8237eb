"""Mark the held-out rows of a table that has just been read."""

from collections.abc import Callable, Iterator
from dataclasses import replace

from bspmine.backend.arrays import Array
from bspmine.data.names import as_text, some_of
from bspmine.data.tables.holdout import keys
from bspmine.data.tables.holdout.cutting import Cut, RowKeys
from bspmine.data.tables.holdout.rule import HeldOutRows, HoldoutRule
from bspmine.data.tables.plan import plan_for_text_of
from bspmine.data.tables.source import Schema, SourceHoldout, TableSource
from bspmine.data.tables.table import Column, Table
from bspmine.data.times import time_text
from bspmine.errors import InputError, warn
from bspmine.runtime.world import World
from costmodel.words import plural, size

ReadRows = Callable[[TableSource], Table]
"""A function that reads this rank's rows of the same files again, by another plan."""

_FAR_OFF = 1.5
"""It is worth a warning if the held-out rows are so many times more or fewer than were asked for."""
_BITS_BUDGET_DIVISOR = 2
"""Under a limit, the rows' bits may take the budget divided by this."""


def with_held_out_rows(world: World, table: Table, source: TableSource, read_rows: ReadRows) -> Table:
    """Return the table with the rows that the source's `holdout` decides on. All ranks call this together."""
    assert source.holdout is not None
    rule = source.holdout.rule
    _reserve_bits(world, table, rule)
    column, chunks = read_keys(world, table, source, read_rows)
    row_keys = RowKeys(world, table, chunks)
    cut = row_keys.cut(rule.fraction)
    if cut is None:
        values = "only one value" if row_keys.n_known else "no values"
        raise InputError(
            f"{source.name}: column {rule.column!r} has {values}, so it cannot divide the rows; "
            f"give {rule.flag} another column, or leave it out"
        )
    if world.rank == 0:
        _warn_of_cut(rule, cut, row_keys.n_known, table.rows)
    held_out = HeldOutRows(row_keys.bits_from(cut), f"{plural(cut.rows, 'row')} {_described(rule, column, cut)}")
    return replace(table, held_out=held_out, kept={})


def read_keys(world: World, table: Table, source: TableSource, read_rows: ReadRows) -> tuple[Column, Iterator[Array]]:
    """Return the column that decides the holdout, and the keys of this rank's rows in chunks."""
    assert source.holdout is not None
    holdout = source.holdout
    rule = holdout.rule
    if holdout.times:
        table = _read_again(table, holdout.times, read_rows)
    index = _index_in(table, source, holdout)

    if rule.is_by_time:
        if index is None or table.columns[index].categories is not None:
            raise InputError(_not_ordered(source, rule, None if index is None else table.columns[index].categories))
        return table.columns[index], keys.time_keys(table, index, world.rank)
    if index is not None:
        return table.columns[index], keys.group_keys(table, index, world.rank, rule.seed)

    if not table.kept:  # The column was meant as an attribute, and has been left out as ids.
        plan = plan_for_text_of(source.plan, holdout.position, Schema(table.columns[:1], table.names, has_target=False))
        table = _read_again(table, replace(source, plan=plan, holdout=None), read_rows)
    (cells,) = table.kept.values()
    return Column(rule.column, holdout.position), keys.group_keys_of_text(cells, source.plan.marks, rule.seed)


def _index_in(table: Table, source: TableSource, holdout: SourceHoldout) -> int | None:
    """Return the index of the holdout's column among the table's, if it is one of them."""
    position = holdout.position
    if source.parts[0].format == "libsvm":  # Its features move by one if an index 0 turns up past the first lines.
        position = table.names.index(holdout.rule.column)
    return next((index for index, column in enumerate(table.columns) if column.position == position), None)


def _read_again(table: Table, source: TableSource, read_rows: ReadRows) -> Table:
    again = read_rows(source)
    if again.bounds != table.bounds:
        raise InputError(f"{source.name}: has changed while it was read; run again when nothing writes to it")
    return again


def _not_ordered(source: TableSource, rule: HoldoutRule, categories: list[str] | None) -> str:
    found = f"categories such as {some_of(categories[:3])}" if categories else "text"
    return (
        f"{source.name}: column {rule.column!r} holds {found}, and {rule.flag} needs dates or numbers; "
        "give another column, --date-format if these are dates, or --holdout-by if they are groups"
    )


def _reserve_bits(world: World, table: Table, rule: HoldoutRule) -> None:
    """Take a bit for each row of the whole table out of a limited budget."""
    budget = world.budget
    if not budget.limit:
        return
    n_bytes = table.rows // 8
    missing_bytes = _BITS_BUDGET_DIVISOR * n_bytes - budget.bytes
    if missing_bytes > 0:
        raise InputError(
            f"with {rule.flag} every rank keeps a bit for each row, which is {size(n_bytes)} and too much for "
            f"{budget}; give {size(missing_bytes)} more"
        )
    world.budget = replace(budget, bytes=budget.bytes - n_bytes)


def _warn_of_cut(rule: HoldoutRule, cut: Cut, n_known: int, n_rows: int) -> None:
    if n_known < n_rows:
        warn(f"{rule.flag} leaves {plural(n_rows - n_known, 'row')} with no {rule.column!r} in training")
    wanted = float(rule.fraction * n_known)
    if not wanted / _FAR_OFF - 1 <= cut.rows <= wanted * _FAR_OFF + 1:
        warn(
            f"{cut.rows / n_known:.1%} of the rows are held out, not {float(rule.fraction):.1%}, "
            f"as rows with the same {rule.column!r} stay together"
        )


def _described(rule: HoldoutRule, column: Column, cut: Cut) -> str:
    if not rule.is_by_time:
        return f"in whole groups of {rule.column!r}"
    number = keys.number_of(cut.key)
    value = time_text(number, column.time) if column.time else as_text(number)
    return f"with {rule.column!r} after {value}" if cut.is_strict else f"with {rule.column!r} from {value} on"
