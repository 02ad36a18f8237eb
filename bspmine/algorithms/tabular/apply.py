"""A model's predictions for a new table."""

from collections.abc import Iterator
from typing import Any

from bspmine.algorithms.tabular.model import TableModel
from bspmine.algorithms.tabular.settings import label_map
from bspmine.data.names import as_cell
from bspmine.data.tables.sniff import open_table
from bspmine.data.tables.source import Source
from bspmine.data.tables.table import Table
from bspmine.errors import warn
from bspmine.runtime import World


def open_like(model: TableModel, data: str, options: dict[str, Any], **reading: Any) -> Source:
    return open_table(data, like=model.schema, keep=options.get("keep"), **reading)


def predictions(world: World, model: TableModel, table: Table, map_label: Any = None, **_: Any) -> Iterator[list[Any]]:
    """The header, and this rank's rows. If the table has all that a score needs, the model gets its scores on it."""
    pairs, can_score = label_map(map_label), table.has_target or not model.HAS_TARGET
    if pairs and not can_score and world.rank == 0:
        target = model.schema.columns[-1].name
        warn(f"--map-label has no effect: it is for scoring, and the new data has no column {target!r}")
    yield [*map(as_cell, table.kept), *model.output_names()]
    kept = zip(*(map(as_cell, cells) for cells in table.kept.values()), strict=True)
    outputs = list(model.outputs(table, *table.own(world.rank)))
    model.scores = {"new data": model.scored(world, table, outputs, pairs)} if can_score else {}
    for _first, found in outputs:
        for cells in model.output_cells(found):
            yield [*next(kept, ()), *cells]
