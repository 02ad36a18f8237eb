"""The base of every model of a table. A model only computes its outputs, and gets predicting and scoring from here."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator, Mapping
from typing import Any, ClassVar

import numpy as np

from bspmine import metrics
from bspmine.algorithms.display.models import model_display
from bspmine.algorithms.display.page import Display
from bspmine.algorithms.tabular.settings import TableSettings
from bspmine.algorithms.tabular.targets import in_training
from bspmine.backend.arrays import Array
from bspmine.data.tables.source import Schema
from bspmine.data.tables.table import Table
from bspmine.data.writers import Field
from bspmine.errors import warn
from bspmine.runtime import World

Outputs = Iterator[tuple[int, Array]]
"""A model's outputs in chunks: the number of a chunk's first row, and floats of shape (rows, classes) or (rows, 1)."""


class TableModel(ABC):
    """A model that was trained on a table.

    Attributes
    ----------
    schema
        The training table's columns, by which new data is read.
    classes
        The names of the classes, or None for regression.
    scores
        What the run measured, by names such as "test".
    """

    HAS_TARGET: ClassVar[bool] = True

    schema: Schema
    classes: list[str] | None
    scores: dict[str, dict[str, Any]]

    @abstractmethod
    def outputs(self, table: Table, start: int, stop: int) -> Outputs:
        """Yield the outputs for these rows: each class's probability, or the predicted number."""

    def held_out(self, table: Table, settings: TableSettings, rank: int) -> Outputs:
        """Yield the outputs for a rank's rows, with NaN for those that were trained on."""
        for first, chunk in self.outputs(table, *table.local_range(rank)):
            is_trained_on = in_training(settings, table, first, first + len(chunk))
            yield first, np.where(is_trained_on[:, None], np.nan, chunk)

    @property
    def attributes(self) -> list[str]:
        """The names of the columns that the model predicts from."""
        return [column.name for column in self.schema.attributes]

    def predict(self, data: Any, **reading: Any) -> Array:
        """Return the predicted class or number of each row.

        Parameters
        ----------
        data
            A path, a DataFrame or an array that has the training table's columns. The target may be absent.
        **reading
            The options of `read_table` that say how a file is written, such as `separator` and `encoding`.
        """
        if not self.classes:
            return self._outputs_of(data, reading)[:, 0]
        best = np.concatenate([chunk.argmax(axis=1) for chunk in self._chunks_of(data, reading)])
        return np.array(self.classes)[best]

    def predict_proba(self, data: Any, **reading: Any) -> Array:
        """Return each row's probability of each of the `classes`. The parameters are those of `predict`."""
        if not self.classes:
            raise AttributeError("a regression model has no probabilities; use predict")
        return self._outputs_of(data, reading)

    def _outputs_of(self, data: Any, reading: dict[str, Any]) -> Array:
        return np.concatenate(list(self._chunks_of(data, reading)))

    def _chunks_of(self, data: Any, reading: dict[str, Any]) -> Iterator[Array]:
        from bspmine.data.tables.whole import whole_table

        table = whole_table(data, like=self.schema, **reading)
        return (chunk for _, chunk in self.outputs(table, 0, table.rows))

    def scored(
        self, world: World, table: Table, outputs: Iterable[tuple[int, Array]], label_map: Mapping[str, str]
    ) -> dict[str, Any]:
        """Return one score for all ranks' outputs. Rows with NaN for an output do not count."""
        if label_map and not self.classes and world.rank == 0:
            warn("--map-label has no effect: the model predicts numbers, not classes")
        return metrics.scored(world, table, outputs, self.classes, label_map)

    def _task_words(self) -> str:
        """Return what the model predicts, such as "for 'late' in 2 classes"."""
        target = self.schema.columns[-1].name
        if not self.classes:
            return f"for {target!r} by regression"
        classes = "1 class" if len(self.classes) == 1 else f"{len(self.classes):,} classes"
        return f"for {target!r} in {classes}"

    def score_lines(self) -> list[str]:
        """Return the lines in which all scores are printed."""
        return [line for name, score in self.scores.items() for line in metrics.lines(name.replace("_", " "), score)]

    def display(self) -> Display:
        """Return what the terminal, result.html and a notebook show of the model."""
        return model_display(self)

    def _repr_html_(self) -> str:
        return self.display().to_html()

    def take_scores(self, summary: Mapping[str, Any]) -> None:
        """Restore the scores from a run's summary."""
        self.scores = {name: summary[name] for name in ("out_of_bag", "holdout", "test") if name in summary}

    def output_fields(self) -> list[Field]:
        """Return the columns of `bspmine apply`'s file."""
        if not self.classes:
            return [Field("prediction", float)]
        return [Field("prediction", str), *(Field(f"probability {name}", float) for name in self.classes)]

    def output_cells(self, chunk: Array) -> Iterable[list[Any]]:
        """Return that file's rows for some outputs."""
        classes = self.classes
        if not classes:
            return chunk.tolist()
        return ([classes[best], *row] for best, row in zip(chunk.argmax(axis=1).tolist(), chunk.tolist(), strict=True))
