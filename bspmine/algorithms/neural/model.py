"""A trained network of any kind, with all that it needs to predict new rows."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from bspmine.algorithms.history import History
from bspmine.algorithms.neural.architectures.base import Architecture
from bspmine.algorithms.neural.architectures.mlp import MLPArchitecture
from bspmine.algorithms.neural.document import NetworkDocument
from bspmine.algorithms.neural.encoding import MAX_INPUT, NetworkEncoding
from bspmine.algorithms.neural.sparse_scoring import RowFilter, sparse_outputs
from bspmine.algorithms.tabular.model import Outputs, TableModel
from bspmine.algorithms.tabular.settings import TableSettings
from bspmine.algorithms.tabular.targets import in_training
from bspmine.backend.arrays import Array
from bspmine.data.tables.table import Table
from costmodel.files import PathLike
from costmodel.words import plural

LOSS_NAMES = "loss", "validation loss"
"""The series of a network's history. It has the second only if rows were set aside for validation."""


def loss_history(losses: Array) -> History:
    """Return the history of `losses`, which has a row for each epoch and a column for each of one or two losses."""
    series = dict(zip(LOSS_NAMES, losses.T, strict=False))
    return History("epoch", range(1, len(losses) + 1), series, is_log=True)


@dataclass(repr=False, eq=False)
class NetworkModel(TableModel):
    """A trained perceptron or RBF network. `predict` and `predict_proba` apply it to new rows.

    Attributes
    ----------
    encoding
        How rows become inputs, and how outputs become predictions.
    architecture, weights
        The network's sizes, and the flat array of weights that they give a meaning to.
    history
        The mean losses of each epoch.
    kept_epoch
        The epoch after which the weights were taken, counted from 1. Only early stopping keeps one before the last.
    scores
        What the run measured, under names such as "test".
    """

    encoding: NetworkEncoding
    architecture: Architecture
    weights: Array
    history: History
    kept_epoch: int
    scores: dict[str, dict[str, Any]] = field(default_factory=dict)

    def __post_init__(self) -> None:
        self.schema = self.encoding.schema
        self.classes = self.encoding.classes

    @property
    def features(self) -> list[str]:
        """The names of the network's inputs."""
        return self.encoding.features.names

    @property
    def losses(self) -> dict[str, float]:
        """The losses of the kept epoch. A model that was opened without its history has none."""
        if not len(self.history):
            return {}
        return {name: float(values[self.kept_epoch - 1]) for name, values in self.history.series.items()}

    def outputs(self, table: Table, start: int, stop: int) -> Outputs:
        for first, outputs in self._network_outputs(table, start, stop):
            yield first, self._predictions(outputs)

    def held_out(self, table: Table, settings: TableSettings, rank: int) -> Outputs:
        """Yield the outputs for a rank's rows. Those that were trained on get NaN, and skip the network."""

        def is_held_out(start: int, stop: int) -> Array:
            return in_training(settings, table, start, stop) == 0

        for first, outputs in self._network_outputs(table, *table.local_range(rank), is_held_out):
            yield first, self._predictions(outputs)

    def _network_outputs(self, table: Table, start: int, stop: int, is_wanted: RowFilter | None = None) -> Outputs:
        """Yield the last layer's values in chunks, each after the number of its first row. Unwanted rows get NaN.

        They are computed in float64, so that the way in which rows are chunked shows in no digit that a float32 has.
        """
        features = self.encoding.features
        if isinstance(self.architecture, MLPArchitecture) and features.keeps_sparse(table):
            yield from sparse_outputs(self.architecture, self.weights, features, table, start, stop, is_wanted)
            return
        weights = self.weights.astype(np.float64)
        for first, inputs in features.chunks(table, start, stop, self.architecture.max_width, len(weights)):
            if is_wanted is None:
                yield first, self._dense_outputs(weights, inputs)
                continue
            wanted = is_wanted(first, first + len(inputs))
            outputs = np.full((len(inputs), self.encoding.n_outputs), np.nan)
            outputs[wanted] = self._dense_outputs(weights, inputs[wanted])
            yield first, outputs

    def _dense_outputs(self, weights: Array, inputs: Array) -> Array:
        return self.architecture.outputs(weights, inputs.clip(-MAX_INPUT, MAX_INPUT).astype(np.float64))

    def _predictions(self, outputs: Array) -> Array:
        """Return the classes' probabilities, or the predicted numbers."""
        if not self.classes:
            return self.encoding.offset + self.encoding.scale * outputs
        # The softmax, in place.
        outputs -= outputs.max(axis=1, keepdims=True)
        np.exp(outputs, out=outputs)
        outputs /= outputs.sum(axis=1, keepdims=True)
        return outputs

    def document(self) -> NetworkDocument:
        """Return the contents of a run's model.json, which leave out the weights and the history."""
        return NetworkDocument.of(self.encoding, self.architecture, self.weights, self.kept_epoch)

    def save(self, path: PathLike) -> None:
        """Write the whole model to the one file `path`, which `bspmine.load` and `bspmine apply` open."""
        losses = np.column_stack(list(self.history.series.values()))
        self.document().self_contained(self.weights, losses).save(path)

    def _repr_svg_(self) -> str:
        """Return the loss curve, which a notebook shows."""
        return self.history.to_svg()

    def __repr__(self) -> str:
        task = "by regression"
        if self.classes:
            task = f"in {len(self.classes):,} {'classes' if len(self.classes) > 1 else 'class'}"
        facts = [plural(len(self.weights), "weight")]
        if len(self.history):
            facts.append(plural(len(self.history), "epoch"))
        if self.kept_epoch < len(self.history):
            facts.append(f"kept epoch {self.kept_epoch:,}")
        facts += [f"{name} {loss:.4g}" for name, loss in self.losses.items()]
        headline = f"{self.architecture} for {self.schema.columns[-1].name!r} {task}: {', '.join(facts)}"
        return "\n".join([headline, *self.score_lines()])
