"""A classifier by the nearest class mean: a whole family, as docs/architecture.md explains it."""

from pathlib import Path
from typing import TYPE_CHECKING

from bspmine.algorithms.data_kinds.tables import TABLES
from bspmine.algorithms.family import Reading, Summary
from bspmine.algorithms.strategy import Strategy
from bspmine.algorithms.tabular.family import SupervisedFamily
from bspmine.errors import InputError

from .settings import MeanSettings

if TYPE_CHECKING:
    from bspmine.data.tables.table import Table
    from bspmine.runtime import World

    from .model import MeanModel


class NearestMeanFamily(SupervisedFamily[MeanSettings, "MeanModel"]):
    """The declaration of the algorithm `nearest-mean`."""

    name = "nearest-mean"
    summary = "Classify the rows of a table by the nearest class mean."
    settings = MeanSettings
    data = TABLES
    strategies = (Strategy("rows", "replicated", __name__),)
    files = ("model.json",)

    def check_data(self, world: "World", data: "Table", settings: MeanSettings, reading: Reading) -> None:
        for column in data.attributes:
            if column.categories is not None:
                raise InputError(f"column {column.name!r} holds categories, which have no mean; give it to --ignore")
        super().check_data(world, data, settings, reading)

    def save(self, result: "MeanModel", folder: Path) -> Summary:
        result.save(folder / "model.json")
        return {"classes": result.classes}

    def load(self, folder: Path, summary: Summary) -> "MeanModel":
        from .model import MeanModel

        return MeanModel.load(folder / "model.json")


NEAREST_MEAN = NearestMeanFamily()
