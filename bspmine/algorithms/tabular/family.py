"""The base of the families that learn a `TableModel`."""

from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any, Generic, TypeVar

from bspmine.algorithms.family import Family, Reading, Summary
from bspmine.algorithms.inference import Inference
from bspmine.algorithms.tabular.settings import SupervisedSettings, TableSettings, map_label_option
from bspmine.options import Options, option
from bspmine.options.kinds import Names

if TYPE_CHECKING:
    from bspmine.algorithms.tabular.model import TableModel
    from bspmine.data.tables.source import TableSource
    from bspmine.data.tables.table import Table
    from bspmine.data.writers import StartFile
    from bspmine.runtime import World

SettingsT = TypeVar("SettingsT", bound=TableSettings)
SupervisedSettingsT = TypeVar("SupervisedSettingsT", bound=SupervisedSettings)
ModelT = TypeVar("ModelT", bound="TableModel")


@dataclass(frozen=True)
class ApplyOptions(Options):
    """The options of `bspmine apply` for any model of a table."""

    keep: tuple[str, ...] = option((), Names(), "Tables: columns to copy to the output, such as ids.", "COLUMNS")

    @property
    def label_map(self) -> dict[str, str]:
        """The labels of the new data that are read as others."""
        return {}


@dataclass(frozen=True)
class SupervisedApplyOptions(ApplyOptions):
    """The options of `bspmine apply` for a model that predicts a target."""

    map_label: dict[str, str] | None = map_label_option()

    @property
    def label_map(self) -> dict[str, str]:
        return self.map_label or {}


class TableInference(Inference[ModelT, ApplyOptions, "TableSource", "Table"], Generic[ModelT]):
    """Each rank predicts its own rows of the new table."""

    def __init__(self, family: "TableFamily[Any, ModelT]", options: type[ApplyOptions]) -> None:
        self._family = family
        self.options = options

    def load(self, folder: Path, summary: Summary) -> ModelT:
        return self._family.load(folder, summary)

    def open(self, model: ModelT, path: str, options: ApplyOptions, reading: Reading) -> "TableSource":
        from bspmine.data.tables.sniff import open_table

        return open_table(path, like=model.schema, keep=options.keep, **reading)

    def load_code(self) -> None:
        from bspmine.algorithms.tabular import apply  # noqa: F401

    def predict(
        self, world: "World", model: ModelT, data: "Table", options: ApplyOptions, start_file: "StartFile"
    ) -> None:
        from bspmine.algorithms.tabular.apply import write_predictions

        write_predictions(world, model, data, start_file, options.label_map)


class TableFamily(Family[SettingsT, "TableSource", "Table", ModelT], Generic[SettingsT, ModelT]):
    """A family whose result is a `TableModel`. It gets --holdout, --test and `bspmine apply` from here."""

    apply_options: type[ApplyOptions] = ApplyOptions

    def __init__(self) -> None:
        self.inference = TableInference(self, self.apply_options)

    def open(self, path: str | Path, settings: SettingsT, reading: Reading) -> "TableSource":
        from bspmine.algorithms.tabular.evaluation import check_test, with_holdout_column

        needs_target = isinstance(settings, SupervisedSettings)
        source = self.data.open(path, {**reading, "task": settings.reading_task, "needs_target": needs_target})
        self.check_source(source, settings)
        check_test(source, settings, reading)
        return with_holdout_column(source, settings, reading)

    def check_source(self, source: "TableSource", settings: SettingsT) -> None:
        """Refuse a job by what the first rows of its files show."""

    def check_data(self, world: "World", data: "Table", settings: SettingsT, reading: Reading) -> None:
        from bspmine.algorithms.tabular.evaluation import try_test

        try_test(world, data, settings, reading)

    def evaluate(
        self, world: "World", result: ModelT, data: "Table", settings: SettingsT, reading: Reading
    ) -> tuple[ModelT, Summary]:
        from bspmine.algorithms.tabular.evaluation import evaluate

        scored = evaluate(world, result, data, settings, reading)
        return scored, scored.scores


class SupervisedFamily(TableFamily[SupervisedSettingsT, ModelT], Generic[SupervisedSettingsT, ModelT]):
    """A family that learns to predict one column of a table from the others."""

    apply_options = SupervisedApplyOptions

    def check_source(self, source: "TableSource", settings: SupervisedSettingsT) -> None:
        from bspmine.algorithms.tabular.evaluation import check_has_target

        check_has_target(source)

    def synthetic_task(self, settings: SupervisedSettingsT, reading: Reading) -> str | None:
        return "regress" if settings.reading_task == "regress" else "classify"
