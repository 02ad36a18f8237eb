"""Have all ranks settle on each column's type and categories, whichever rows each of them has seen.

So the table, and every error and warning about it, is the same at any rank count. A column's *index* is its place
among those that are read. While it reads, a rank gives the categories *codes* of its own, which are recoded at the end.
"""

from collections.abc import Sequence

import numpy as np

from bspmine.data.names import some_of
from bspmine.data.tables import labels
from bspmine.data.tables.agreement.categories import id_threshold, settle_categories
from bspmine.data.tables.agreement.passes import ReadRows, TablePasses
from bspmine.data.tables.agreement.types import settle_types
from bspmine.data.tables.categories import KnownCategories
from bspmine.data.tables.messages import ColumnMessages
from bspmine.data.tables.plan import ColumnPlan
from bspmine.data.tables.table import MAX_ROWS, Column, ColumnValues, Table
from bspmine.errors import InputError, warn
from bspmine.runtime.world import World


def agreed_table(
    world: World,
    where: str,
    names: Sequence[str],
    plan: ColumnPlan,
    read_rows: ReadRows,
    fraction: float = 1.0,
    planned_rows: int | None = None,
) -> Table:
    """Return the table of all ranks' rows, of which this rank holds its own. All ranks call this together.

    Parameters
    ----------
    where, names
        What messages call the source, and the names of all its columns.
    plan
        The columns to read.
    read_rows
        Collects this rank's rows. It is called again, perhaps on some ranks only, if a column had the wrong type.
    fraction
        How much of the source all ranks' rows are, if they are a sample.
    planned_rows
        The rows of the data that the source stands for, if it is itself a sample.
    """
    messages = ColumnMessages(where, names, plan)
    passes = TablePasses(world, messages, read_rows, is_sample=fraction < 1)
    sizes = world.allgather(np.array([passes.collector.rows], np.int64), label="rows")
    bounds = [0, *np.cumsum(sizes).tolist()]
    n_rows = bounds[-1]
    if not 0 < n_rows <= MAX_ROWS:
        raise InputError(f"{where}: has {n_rows:,} rows; give from 1 to {MAX_ROWS:,}, and check the reading options")

    if planned_rows:
        fraction = min(1.0, n_rows / planned_rows)
    threshold = id_threshold(plan, n_rows, fraction)
    settle_types(passes, threshold)
    id_columns, categories = settle_categories(passes, threshold)

    used = [index for index in range(len(plan.wanted)) if index not in id_columns]
    values = passes.collector.blocks.finish(used, first_row=bounds[world.rank])
    columns = []
    for index, column_values in zip(used, values, strict=True):
        column = Column(messages.name(index), plan.wanted[index])
        if passes.columns[index].is_text:
            column.categories = _recode(passes, index, categories[index], column_values)
        if index in passes.time_types:
            column.time, column.date_format = passes.time_types[index]
        if plan.marks.named:
            column.missing = sorted(plan.marks.words)
        columns.append(column)

    table = Table(columns, values, bounds, plan.has_target, list(names), is_whole=world.size == 1)
    table.kept = {names[position]: cells for position, cells in zip(plan.kept, passes.collector.kept, strict=True)}
    if not table.attributes:
        remedy = messages.how_to_declare_categories(0)
        raise InputError(f"{where}: has no column to learn from but ids; if they are none, {remedy}")
    return table


def _recode(passes: TablePasses, index: int, names: list[str], values: ColumnValues) -> list[str] | None:
    """Give `values` the map from this rank's codes to the agreed ones, and return the categories by agreed code.

    `names` are those of all ranks, in order. Each map ends with NaN, where the code -1 of a missing value leads.
    """
    plan = passes.plan
    where = passes.messages.where
    column_name = passes.messages.name(index)
    local = passes.columns[index].categories
    assert local is not None

    if isinstance(local, KnownCategories):  # The codes are the model's already, and `names` are the unknown ones.
        if names and passes.world.rank == 0:
            warn(f"{where}: column {column_name!r} has {some_of(names)}, which training never saw")
        values.recoding = np.append(np.arange(len(local.names) + 1, dtype=np.float32), np.float32(np.nan))
        return local.names + names[:1]

    if passes.has_exact_labels and plan.is_target(index):
        classes, value_of = labels.numeric_classes(where, column_name, names, plan, index in passes.with_codes)
        values.recoding = np.array([*(value_of.get(name, np.nan) for name in local.codes), np.nan], np.float64)
        return classes

    if plan.like:
        categories, code_of = labels.classes_after_known(names, plan.like.columns[index].categories or [])
    else:
        categories = names
        code_of = {name: code for code, name in enumerate(names)}
    values.recoding = np.array([*(code_of[name] for name in local.codes), np.nan], np.float32)
    return categories
