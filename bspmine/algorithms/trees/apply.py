"""A model's predictions for a new table."""

from collections.abc import Iterator
from typing import Any

from bspmine.algorithms.trees.model import Model
from bspmine.algorithms.trees.settings import label_map
from bspmine.data.names import as_cell
from bspmine.data.tables.sniff import open_table
from bspmine.data.tables.source import Source
from bspmine.data.tables.table import Table
from bspmine.parts import metrics
from bspmine.runtime import World


def open_like(model: Model, data: str, options: dict[str, Any], **reading: Any) -> Source:
    return open_table(data, like=model.schema, keep=options.get("keep"), **reading)


def predictions(world: World, model: Model, table: Table, map_label: Any = None, **_: Any) -> Iterator[list[Any]]:
    """The header, and this rank's rows. If the table has the target too, the model gets its scores on it."""
    classes, (start, stop), pairs = list(map(as_cell, model.classes or ())), table.own(world.rank), label_map(map_label)
    yield [*map(as_cell, table.kept), "prediction", *(f"probability {name}" for name in model.classes or ())]
    kept = zip(*(map(as_cell, cells) for cells in table.kept.values()), strict=True)
    outputs = list(model.outputs(table, start, stop))
    model.scores = {"new data": metrics.scored(world, table, outputs, model.classes, pairs)} if table.has_target else {}
    for _first, found in outputs:
        for best, row in zip(found.argmax(axis=1).tolist(), found.tolist(), strict=True):
            yield [*next(kept, ()), *([classes[best]] if classes else ()), *row]
