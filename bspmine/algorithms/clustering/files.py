"""Write and read the files of a k-means run: model.json, centres.csv and the history of the inertia."""

from dataclasses import asdict
from pathlib import Path

import numpy as np

from bspmine.algorithms.clustering.centre_text import is_large, joined_numbers
from bspmine.algorithms.clustering.comparison import ClusterComparison, ComparedClustering
from bspmine.algorithms.clustering.model import Clusters, inertia_history
from bspmine.algorithms.clustering.model_file import StoredClusters
from bspmine.algorithms.family import Summary
from bspmine.algorithms.history import History
from bspmine.algorithms.tabular import HISTORY_FILES
from bspmine.backend.kernel import kernel
from bspmine.data.csv_text import as_cell, write_csv
from bspmine.data.tables.source import Schema
from bspmine.data.times import time_text
from bspmine.preprocessing.features import Features
from bspmine.preprocessing.statistics import LARGEST_VALUE
from costmodel.files import DAMAGED, FormatError, PathLike, checking, writing_text

_WORKLOAD = "bspmine.algorithms.clustering.workload:writing_jobs"


def save(model: Clusters, folder: Path) -> Summary:
    """Write the model's files into the folder, and return its summary for run.json."""
    write = write_large_centres if is_large(*model.encoded_centres.shape) else write_centres
    write(model, folder)
    comparison = {"comparison": asdict(model.comparison)} if model.comparison else {}
    return {
        "clusters": len(model.encoded_centres),
        "features": model.features.width,
        "iterations": model.iterations,
        "inertia": model.inertia,
        "sizes": [round(size) for size in model.sizes.tolist()],
        **comparison,
        **model.scores,
    }


@kernel("cells", workload=_WORKLOAD)
def write_centres(model: Clusters, folder: Path) -> tuple[None, tuple[int]]:
    """Write all of a small model's files. The unit is one feature of one centre."""
    _write_files(model, folder)
    return None, (model.encoded_centres.size,)


@kernel("cells", "features", workload=_WORKLOAD)
def write_large_centres(model: Clusters, folder: Path) -> tuple[None, tuple[int, int]]:
    """Write all of a large model's files, whose numbers Arrow prints. The units are the cells, and the features."""
    _write_files(model, folder)
    return None, (model.encoded_centres.size, model.features.width)


def _write_files(model: Clusters, folder: Path) -> None:
    model.save(folder / "model.json")
    features = model.features
    names = features.names
    if all(_is_numeral(column.name) for column in model.schema.attributes):
        names = [f"column {name}" for name in names]  # --init would read a header of numbers as a centre.
    first_features = zip(features.offsets.tolist(), features.attributes, strict=False)
    time_kinds = {feature: column.time for feature, column in first_features if column.time}

    with writing_text(folder / "centres.csv") as file:
        write_csv(file, [[as_cell(name) for name in names]])
        for centre in model.centres:
            line = joined_numbers(centre, ",", is_large(*model.encoded_centres.shape))
            if time_kinds:
                cells = line.split(",")
                for feature, kind in time_kinds.items():
                    cells[feature] = time_text(centre[feature], kind)
                line = ",".join(cells)
            file.write(line + "\n")
    model.history.save(folder)


def _is_numeral(name: str) -> bool:
    return name.lstrip("+-").replace(".", "", 1).isdecimal()


def load(folder: Path, summary: Summary) -> Clusters:
    """Open the model of a run, with its history and scores."""
    model = open_model(folder / "model.json")
    model.history = History.load(folder, is_log=True)
    if "inertia" not in model.history.series or not len(model.history):
        raise FormatError(f"{folder / HISTORY_FILES[0]}: {DAMAGED}")
    model.take_scores(summary)
    if "comparison" in summary:
        try:
            compared = [ComparedClustering(**entry) for entry in summary["comparison"]["compared"]]
            model.comparison = ClusterComparison(compared, summary["comparison"]["sample_rows"])
        except (KeyError, TypeError):
            raise FormatError(f"{folder / 'run.json'}: {DAMAGED}") from None
    return model


def open_model(path: PathLike) -> Clusters:
    """Open a file that `Clusters.save` wrote, or a run's model.json. A damaged file raises `FormatError`."""
    stored = StoredClusters.load(path)
    schema = Schema(stored.columns, stored.names, stored.has_target)
    with checking(path):  # It turns a ValueError into the error that names the file.
        features = Features.restored(stored.features, schema.attributes)
        centres = np.array(stored.centres, np.float64)
        inertias = np.array(stored.inertias or [], np.float64)
        if centres.shape != (len(stored.sizes), features.width) or inertias.ndim != 1:
            raise ValueError
        largest_allowed = min(LARGEST_VALUE, float(np.finfo(features.dtype).max))
        are_in_range = np.abs(centres).max() <= largest_allowed  # It is false for NaN.
        are_columns_named = all(column.position < len(stored.names) for column in stored.columns)
        if not (are_in_range and are_columns_named):
            raise ValueError
    return Clusters(schema, features, centres.astype(features.dtype), np.array(stored.sizes), inertia_history(inertias))
