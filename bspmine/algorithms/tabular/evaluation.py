"""Score a new model on a test table or on held-out rows.

The command checks the test table before it starts its ranks, so this module loads no compiled code on import.
"""

import copy
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, TypeVar

from bspmine.algorithms.tabular.settings import SupervisedSettings, TableSettings
from bspmine.data.names import some_of
from bspmine.data.tables.holdout.rule import HoldoutRule
from bspmine.data.tables.source import Schema, TableSource
from bspmine.data.tables.table import Column, Table
from bspmine.errors import InputError, warn

if TYPE_CHECKING:
    from bspmine.algorithms.tabular.model import TableModel
    from bspmine.runtime import World

ModelT = TypeVar("ModelT", bound="TableModel")

_SHARED_WITH_TEST = "separator", "header", "decimal", "encoding", "missing", "date_format", "dataset"
"""The options for reading that hold for the test table too."""


def _open_test(settings: TableSettings, schema: Schema, has_target: bool, reading: Mapping[str, Any]) -> TableSource:
    """Look at the test table. Its separator and header need not be the training data's, unless the user named them."""
    from bspmine.data.tables.sniff import open_table  # Only the first rank needs this code.

    assert settings.test is not None
    same = {name: reading.get(name) for name in _SHARED_WITH_TEST}
    source = open_table(settings.test, like=schema, **same)
    if has_target and not source.plan.has_target:
        raise InputError(f"{settings.test}: has no column {schema.columns[-1].name!r} to test against; add it")
    return source


def check_test(source: TableSource, settings: TableSettings, reading: Mapping[str, Any]) -> None:
    """Refuse a test table whose first rows do not match the training data's."""
    if settings.test is not None:
        names = list(source.parts[0].names)
        columns = [Column(names[position], position) for position in source.plan.wanted]
        schema = Schema(columns, names, source.plan.has_target)
        _open_test(settings, schema, source.plan.has_target, reading)


def with_holdout_column(source: TableSource, settings: TableSettings, reading: Mapping[str, Any]) -> TableSource:
    """Return a source that also reads the column which decides the holdout, if there is one."""
    if settings.holdout is None or settings.holdout_column is None or reading.get("is_stand_in"):
        return source
    from bspmine.data.tables.holdout.opening import with_holdout

    is_by_time = settings.holdout_latest is not None
    rule = HoldoutRule(settings.holdout_column, settings.holdout, is_by_time, settings.seed)
    return with_holdout(source, rule, reading)


def check_has_target(source: TableSource) -> None:
    """Refuse a table for which no column to predict is named."""
    if not source.plan.has_target:
        listed = some_of(source.parts[0].names)
        raise InputError(f"{source.name}: which column is to be predicted? give --target `last`, or one of {listed}")


def _read_test(
    world: "World", settings: TableSettings, schema: Schema, has_target: bool, reading: Mapping[str, Any]
) -> Table:
    from bspmine.data.tables.read import read_share

    # Only the first rank looks at the files, or every rank would open all of them.
    source = _open_test(settings, schema, has_target, reading) if world.rank == 0 else None
    return read_share(world, world.broadcast_object(source, label="test source"))


def try_test(world: "World", table: Table, settings: TableSettings, reading: Mapping[str, Any]) -> None:
    """Read the test table as `evaluate` will, so that a bad cell is found before training.

    It is then dropped, since its memory belongs to the training.
    """
    if settings.test is not None:
        schema = Schema(table.columns, table.names, table.has_target)
        _read_test(world, settings, schema, table.has_target, reading)


def evaluate(
    world: "World", model: ModelT, table: Table, settings: TableSettings, reading: Mapping[str, Any]
) -> ModelT:
    """Return a copy of the model with its scores on the held-out rows and the test table, if there are any."""
    scores = {}
    if settings.label_map and settings.test is None and world.rank == 0:
        warn("--map-label has no effect: it is for the labels of a --test table")
    asks_for_importance = isinstance(settings, SupervisedSettings) and settings.importance_rows
    if asks_for_importance and not settings.holdout and settings.test is None and world.rank == 0:
        warn("--importance-rows has no effect: it is for the rows of --holdout or --test")
    if settings.holdout:
        scores["holdout"] = model.scored(world, table, model.held_out(table, settings, world.rank), {})
        scores["holdout"] |= _importance(world, model, table, settings, table.rows)
        if table.held_out:
            scores["holdout"]["held_out"] = table.held_out.description
    if settings.test is not None:
        test = _read_test(world, settings, model.schema, model.HAS_TARGET, reading)
        outputs = model.outputs(test, *test.local_range(world.rank))
        scores["test"] = model.scored(world, test, outputs, settings.label_map)
        scores["test"] |= _importance(world, model, test, settings, table.rows)
    scored = copy.copy(model)
    scored.scores = model.scores | scores
    return scored


def _importance(
    world: "World", model: "TableModel", table: Table, settings: TableSettings, training_rows: int
) -> dict[str, Any]:
    if not isinstance(settings, SupervisedSettings):
        return {}
    from bspmine.algorithms.tabular.importance import permutation_importance

    return permutation_importance(world, model, table, settings, training_rows)
