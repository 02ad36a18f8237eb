"""What boosting has done so far: its trees and its losses. That is all that a checkpoint holds."""

from typing import Any

import numpy as np

from bspmine.algorithms.boosting.ensemble import BoostedTrees
from bspmine.algorithms.boosting.settings import BoostingSettings
from bspmine.algorithms.history import History
from bspmine.backend.arrays import Array, Floats
from bspmine.runtime.checkpoints import State


class _Pieces(list[Array]):
    """The pieces of an array, which are joined only when NumPy asks for the whole."""

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Array:
        return np.concatenate([*self])


class BoostingProgress:
    """The rounds so far. The first losses are those of the `initial` scores, before any round."""

    def __init__(self, settings: BoostingSettings, initial: Floats) -> None:
        self.initial = initial
        self._settings = settings
        self._fields = [_Pieces() for _ in BoostedTrees._fields]
        self.losses: list[tuple[float, float]] = []
        self._best_round = 0
        self._best_loss = np.inf

    @classmethod
    def resumed(cls, settings: BoostingSettings, state: State) -> "BoostingProgress":
        progress = cls(settings, state["initial"])
        progress.add_trees(BoostedTrees(*(state[name] for name in BoostedTrees._fields)))
        for training_loss, validation_loss in state["losses"].tolist():
            progress.add_losses(training_loss, validation_loss)
        return progress

    @property
    def state(self) -> State:
        """The arrays of a checkpoint. They cost nothing until one is saved."""
        fields = dict(zip(BoostedTrees._fields, self._fields, strict=True))
        return {"initial": self.initial, "losses": self.losses, **fields}

    @property
    def n_rounds(self) -> int:
        return len(self.losses) - 1

    @property
    def is_finished(self) -> bool:
        has_stalled = self._settings.early_stopping and self.n_rounds - self._best_round >= self._settings.patience
        return has_stalled or self.n_rounds == self._settings.trees

    def add_trees(self, trees: BoostedTrees) -> None:
        for pieces, values in zip(self._fields, trees, strict=True):
            pieces.append(np.asarray(values))

    def add_losses(self, training_loss: float, validation_loss: float) -> None:
        """End a round. The first round always counts as progress, so that a model has a tree."""
        self.losses.append((training_loss, validation_loss))
        if self.n_rounds and validation_loss < self._best_loss - self._settings.tolerance:
            self._best_round = self.n_rounds
            self._best_loss = validation_loss

    def trees(self) -> BoostedTrees:
        return BoostedTrees(*map(np.asarray, self._fields))

    def kept_trees(self) -> BoostedTrees:
        """Return all trees, or with early stopping those up to the best round."""
        n_rounds = self._best_round if self._settings.early_stopping else self.n_rounds
        return self.trees().first_trees(n_rounds * len(self.initial))

    def history(self) -> History:
        training, validation = np.array(self.losses).T
        series = {"loss": training}
        if self._settings.validation_fraction:
            series["validation_loss"] = validation
        return History("round", np.arange(len(training)), series)

    def __str__(self) -> str:
        training_loss, validation_loss = self.losses[-1]
        words = f"round {self.n_rounds:,}: loss {training_loss:.5g}"
        return f"{words}, validation loss {validation_loss:.5g}" if self._settings.validation_fraction else words
