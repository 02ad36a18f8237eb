"""A clustering's files."""

import csv
import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from bspmine.algorithms.clustering.model import Clusters
from bspmine.data.names import as_cell
from bspmine.data.tables.source import Schema
from bspmine.data.tables.table import Column
from bspmine.device.kernel import kernel
from bspmine.parts import HISTORY_FILES
from bspmine.parts.curves import History
from bspmine.parts.features import Features
from bspmine.parts.statistics import LARGEST
from costmodel.files import DAMAGED, Document, FormatError, checking, write_text, writing_text


@dataclass
class Stored(Document):
    """`centres` are in the units of the `features`."""

    KIND = "kmeans"
    MADE_BY = "bspmine run"

    columns: list[Column]
    names: list[str]
    has_target: bool
    features: Any
    sizes: list[float]
    centres: Any


@kernel("cells", workload="bspmine.algorithms.clustering.workload:writing")
def write_centres(model: Clusters, folder: Path) -> tuple[None, tuple[int]]:
    schema, features = model.schema, model.features
    stored = Stored(schema.columns, schema.names, schema.has_target, features.stored(), model.sizes.tolist(), None)
    write_text(folder / "model.json", json.dumps(stored.as_stored() | {"centres": model.points.tolist()}) + "\n")
    # A header of numbers would read as a centre.
    prefix = "column " * all(c.name.lstrip("+-").replace(".", "", 1).isdecimal() for c in schema.attributes)
    with writing_text(folder / "centres.csv") as file:
        header = [as_cell(prefix + name) for name in features.names]
        csv.writer(file, lineterminator="\n").writerows([header, *model.centres.tolist()])
    model.history.save(folder)
    return None, (model.points.size,)


def save(model: Clusters, folder: Path) -> dict[str, Any]:
    """Write the model's files, and return its summary for run.json."""
    write_centres(model, folder)
    counts = {"clusters": len(model.points), "features": model.features.width, "iterations": model.iterations}
    return {**counts, "inertia": model.inertia, "sizes": [round(size) for size in model.sizes.tolist()], **model.scores}


def load(folder: Path, summary: dict[str, Any]) -> Clusters:
    stored, history = Stored.load(path := folder / "model.json"), History.load(folder, True)
    schema = Schema(stored.columns, stored.names, stored.has_target)
    with checking(path):
        features = Features.restored(stored.features, schema.attributes)
        points, most = np.array(stored.centres, np.float64), min(LARGEST, float(np.finfo(features.dtype).max))
        if not (
            points.shape == (len(stored.sizes), features.width)
            and np.abs(points).max() <= most
            and all(column.position < len(stored.names) for column in stored.columns)
        ):
            raise ValueError
    if "inertia" not in history.series or not len(history):
        raise FormatError(f"{folder / HISTORY_FILES[0]}: {DAMAGED}")
    model = Clusters(schema, features, points.astype(features.dtype), np.array(stored.sizes), history)
    model.take_scores(summary)
    return model
