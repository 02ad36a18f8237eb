"""Find the column that decides a holdout, and have it read even if the model does not learn from it."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

from bspmine.data.names import Finder, some_of
from bspmine.data.tables.holdout.rule import HoldoutRule
from bspmine.data.tables.libsvm.source import LibsvmSource
from bspmine.data.tables.sniff import open_table
from bspmine.data.tables.source import SourceHoldout, TableSource
from bspmine.errors import InputError


def with_holdout(source: TableSource, rule: HoldoutRule, reading: Mapping[str, Any]) -> TableSource:
    """Return a source whose table will have its `held_out` rows. `reading` are the options that it was opened with."""
    names = source.parts[0].names
    found = Finder(names).find(rule.column)
    if len(found) != 1:
        problem = f"has {len(found)} columns {rule.column!r}" if found else f"has no column {rule.column!r}"
        raise InputError(f"{source.name}: {problem}; give {rule.flag} as a number from 1 or one of {some_of(names)}")
    (position,) = found
    holdout = SourceHoldout(replace(rule, column=names[position]), position)

    if isinstance(source, LibsvmSource):
        if position not in source.plan.wanted or names[position] in map(str, source.ignored):
            raise InputError(
                f"{source.name}: is LIBSVM, where {rule.flag} takes only a column that is used; "
                f"use {names[position]!r}, or give the table as CSV or Parquet"
            )
    elif position not in source.plan.wanted:
        if not rule.is_by_time:
            return replace(source, plan=replace(source.plan, kept=[position]), holdout=holdout)
        holdout = replace(holdout, times=open_table(source.name, **reading, order_column=position))
    return replace(source, holdout=holdout)
