"""The JSON file that holds a k-means model, in the format `bspmine-kmeans/1`."""

import json
from dataclasses import dataclass
from typing import Any

from bspmine.algorithms.clustering.centre_text import is_large, joined_numbers
from bspmine.backend.arrays import Array
from bspmine.data.tables.source import Schema
from bspmine.data.tables.table import Column
from bspmine.preprocessing.features import Features
from costmodel.files import Document, PathLike, writing_text


@dataclass
class StoredClusters(Document):
    """The fields of the file. Loading does not check those that are typed Any; `files.open_model` does.

    Attributes
    ----------
    columns, names, has_target
        The schema of the training table.
    features
        How rows become features, as `Features.stored` gives it.
    sizes
        Each cluster's number of rows, or their total weight.
    centres
        A list of features for each cluster.
    inertias
        The inertia at the start and after each iteration. A file may lack it.
    """

    KIND = "kmeans"
    MADE_BY = "bspmine run"

    columns: list[Column]
    names: list[str]
    has_target: bool
    features: Any
    sizes: list[float]
    centres: Any
    inertias: Any = None


def write_model_file(
    path: PathLike, schema: Schema, features: Features, centres: Array, sizes: Array, inertias: Array
) -> None:
    """Write a model. The centres come last and go one by one, since their text is many times their own size."""
    stored = StoredClusters(schema.columns, schema.names, schema.has_target, features.stored(), sizes.tolist(), None)
    fields = stored.as_stored() | {"inertias": inertias.tolist()}
    del fields["centres"]
    with writing_text(path) as file:
        file.write(json.dumps(fields).removesuffix("}") + ', "centres": [')
        for number, centre in enumerate(centres):
            if number > 0:
                file.write(", ")
            file.write(f"[{joined_numbers(centre, ', ', is_large(*centres.shape))}]")
        file.write("]}\n")
