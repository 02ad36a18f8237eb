"""A network's files: model.json says what the weights in model.npy mean."""

import zlib
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from bspmine.algorithms.neural.model import Coding, Model
from bspmine.algorithms.neural.network import Architecture
from bspmine.data.tables.source import Schema
from bspmine.data.tables.table import Column
from bspmine.parts.curves import History
from bspmine.parts.features import Features
from costmodel.files import Document, checking, replacing


@dataclass
class Stored(Document):
    """`checksum` is the CRC-32 of the weights' bytes."""

    KIND = "network"
    MADE_BY = "bspmine run"

    algorithm: str
    architecture: Any
    columns: list[Column]
    names: list[str]
    classes: list[str] | None
    features: Any
    offset: Any
    scale: float
    kept_epoch: int
    checksum: int


def save(model: Model, folder: Path) -> dict[str, Any]:
    """Write the model's files, and return its summary for run.json."""
    coding, built, schema = model.coding, model.architecture, model.schema
    with replacing(folder / "model.npy") as draft, draft.open("wb") as file:
        np.save(file, model.weights)
    about = schema.columns, schema.names, model.classes, coding.features.stored(), coding.offset, coding.scale
    Stored(built.NAME, built.stored(), *about, model.kept, zlib.crc32(model.weights.data)).save(folder / "model.json")
    model.history.save(folder)
    return {
        "task": "classify" if model.classes else "regress",
        "classes": model.classes,
        "features": coding.features.width,
        "weights": len(model.weights),
        "epochs": len(model.history),
        "kept_epoch": model.kept,
        **{name.replace(" ", "_"): loss for name, loss in model.losses.items()},
        **model.scores,
    }


def load(kind: type[Architecture], folder: Path, summary: dict[str, Any]) -> Model:
    stored, history = Stored.load(folder / "model.json"), History.load(folder, is_log=True)
    with checking(folder / "model.json"):
        features = Features.restored(stored.features, stored.columns[:-1])
        coding = Coding(
            Schema(stored.columns, stored.names), stored.classes, features, float(stored.offset), stored.scale
        )
        architecture = kind.restored(stored.architecture, features.width, coding.outputs)
        is_placed = all(column.position < len(stored.names) for column in stored.columns)
        if stored.algorithm != kind.NAME or not is_placed or not 0 < stored.kept_epoch <= len(history):
            raise ValueError
    with checking(path := folder / "model.npy"):
        try:
            weights = np.array(np.load(path, mmap_mode="r", allow_pickle=False))
        except (OSError, EOFError):
            raise ValueError from None
        expected = (architecture.size,), features.dtype, stored.checksum
        if (weights.shape, weights.dtype, zlib.crc32(weights.data)) != expected:
            raise ValueError
    model = Model(coding, architecture, weights, history, stored.kept_epoch)
    model.take_scores(summary)
    return model
