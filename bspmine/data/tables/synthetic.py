"""Write a synthetic table with a given number of attributes, to predict a job on data that does not exist yet."""

from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.csv

from bspmine.data.arrow_buffers import ArrowArray
from bspmine.data.tables.sample import draw
from bspmine.data.tables.source import TableSource
from bspmine.data.tables.table import Column, ColumnValues
from bspmine.errors import InputError
from bspmine.runtime import random_stream
from bspmine.runtime.start import start

CELLS = 2_000_000
"""The table has about so many cells, with from `MIN_ROWS` to `MAX_SYNTHETIC_ROWS` rows."""
MIN_ROWS = 500
MAX_SYNTHETIC_ROWS = 100_000
MAX_COLUMNS = 20_000
_N_BLOBS = 32
_N_INFORMATIVE = 8
_NOISE = 0.5
_STREAM = "stand-in"


def write(
    path: Path, sample: TableSource | None, n_columns: int, task: str | None, seed: int
) -> tuple[dict[str, Any], str]:
    """Write the table as CSV, and return the options to read it with, and a description of it.

    Its attributes repeat those of the `sample` if there is one. Otherwise they are made up, with a target for the
    `task`, which is "classify", "regress" or None.
    """
    if n_columns > MAX_COLUMNS:
        raise InputError(f"--columns may be {MAX_COLUMNS:,} at most; cost a wider table with a sketch")
    n_rows = min(MAX_SYNTHETIC_ROWS, max(MIN_ROWS, CELLS // n_columns))
    if sample:
        attributes, target = _repeated(sample, n_rows, n_columns, seed)
        description = f"{n_columns:,} attributes, by repeating the sample's"
    else:
        attributes, target = _made_up(n_rows, n_columns, task, seed)
        description = f"{n_columns:,} attributes, made up, as CSV"

    columns = {f"a{position}": cells for position, cells in enumerate(attributes)}
    reading: dict[str, Any] = {"header": True, "separator": ",", "is_stand_in": True}
    if target is not None:
        columns["target"] = target
        reading["target"] = "target"
    reading["categorical"] = [name for name, cells in columns.items() if cells.type == pa.string()]
    pa.csv.write_csv(pa.table(columns), path)
    return reading, description


def _made_up(n_rows: int, n_columns: int, task: str | None, seed: int) -> tuple[list[ArrowArray], ArrowArray | None]:
    """Return the attributes of overlapping blobs, and a target that follows from a few of them and from noise."""
    rng = random_stream(seed, _STREAM)
    centres = rng.normal(size=(n_columns, _N_BLOBS))
    values = centres[:, rng.integers(_N_BLOBS, size=n_rows)]
    values += rng.normal(size=values.shape)
    score = values[:_N_INFORMATIVE].sum(axis=0) + _NOISE * rng.normal(size=n_rows)

    attributes = [pa.array(cells) for cells in values.round(4)]
    if not task:
        return attributes, None
    if task == "regress":
        return attributes, pa.array(score.round(3))
    return attributes, pa.array(np.where(score > np.median(score), "A", "B"))


def _repeated(
    sample: TableSource, n_rows: int, n_columns: int, seed: int
) -> tuple[list[ArrowArray], ArrowArray | None]:
    """Return the sample's attributes, repeated as often as it takes, and its target if it has one.

    A repeated column is shuffled, so that it has the sample's values but says nothing new of the target.
    """
    table, _, _ = start(lambda world: draw(world, sample, lambda _: n_rows, seed), n_ranks=1)
    width = len(table.attributes)

    def column_at(index: int) -> ArrowArray:
        return _to_arrow(table.columns[index], table.values[index], table.rows)

    rng = random_stream(seed, _STREAM)
    attributes = [column_at(index) for index in range(min(width, n_columns))]
    for position in range(width, n_columns):
        attributes.append(attributes[position % width].take(rng.permutation(table.rows)))
    return attributes, column_at(-1) if table.has_target else None


def _to_arrow(column: Column, values: ColumnValues, n_rows: int) -> ArrowArray:
    """Return a column as numbers, or as the names of its categories."""
    cells = pa.array(values.between(0, n_rows), from_pandas=True)
    if column.categories is None:
        return cells
    return pa.array(column.categories, pa.string()).take(cells.cast(pa.int64()))
