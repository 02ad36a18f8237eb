"""Score a new model: on a test table, on held-out rows, and for a forest out of bag."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from bspmine.algorithms.trees.settings import Settings
from bspmine.data.tables.source import Schema, Source
from bspmine.data.tables.table import Column, Table
from bspmine.errors import InputError
from bspmine.lazy import resolve


def _open_test(settings: Settings, schema: Schema, reading: dict[str, Any]) -> Source:
    """The training data's separator and header need not be the test data's, unless the user named them."""
    same = {name: reading.get(name) for name in ("separator", "header", "decimal")}
    source = resolve("bspmine.data.tables.sniff:open_table")(settings.test, like=schema, **same)
    if not source.plan.has_target:
        raise InputError(f"{settings.test}: has no column {schema.columns[-1].name!r} to test against; add it")
    return source


def check(source: Source, settings: Settings, reading: dict[str, Any]) -> None:
    """What can be refused before any work."""
    names = list(source.parts[0].names)
    if not source.plan.has_target:
        listed = resolve("bspmine.data.names:some_of")(names)
        raise InputError(f"{source.name}: which column is to be predicted? give --target `last`, or one of {listed}")
    if settings.test is not None:
        _open_test(settings, Schema([Column(names[i], i) for i in source.plan.wanted], names), reading)


def out_of_bag(model: Any, table: Table, settings: Settings, rank: int) -> Iterator[tuple[int, Any]]:
    from bspmine.algorithms.trees.targets import bag, in_training

    for first, found in model.outputs(table, *table.own(rank), partial(bag, settings)):
        found[in_training(settings, first, first + len(found)) == 0] = np.nan
        yield first, found


def evaluate(world: Any, model: Any, table: Table, settings: Settings, reading: dict[str, Any]) -> Any:
    from bspmine.algorithms.trees.targets import in_training
    from bspmine.parts.metrics import scored

    scores, rank = {}, world.rank
    if model.is_forest:
        scores["out_of_bag"] = scored(world, table, out_of_bag(model, table, settings, rank), model.classes, {})
    if settings.holdout:
        outputs = model.outputs(table, *table.own(rank), lambda _, start, stop: in_training(settings, start, stop))
        scores["holdout"] = scored(world, table, outputs, model.classes, {})
    if settings.test is not None:
        test = resolve("bspmine.data.tables.read:read_share")(world, _open_test(settings, model.schema, reading))
        scores["test"] = scored(world, test, model.outputs(test, *test.own(rank)), model.classes, settings.map_label)
    return replace(model, scores=scores)
