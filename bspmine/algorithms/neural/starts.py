"""What the strategy `restarts` needs for any kind of network: its starts, their checkpoints, and the winner.

A *start* is one network that is trained from initial weights of its own, by one rank on all rows.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from bspmine.algorithms.independent_search import IndependentSearch
from bspmine.algorithms.neural.network import AnyNetwork
from bspmine.algorithms.neural.replica import Replica
from bspmine.algorithms.neural.settings import NetworkSettings
from bspmine.algorithms.neural.trainer import NetworkTrainer, TrainedWeights
from bspmine.algorithms.neural.training_data import NetworkShards
from bspmine.backend.arrays import Array
from bspmine.runtime import World
from bspmine.runtime.checkpoints import State
from bspmine.runtime.keyed import Keyed, LazyRows

_N_LOSSES = 2
"""Every start has a training loss and a validation loss for each epoch."""
_N_COUNTS = 2
"""A packed start has two counts: its optimiser's steps, and its epochs."""


class NetworkStart:
    """The start of this `number`, which is trained on `solo`, a World of one rank."""

    def __init__(
        self, solo: World, network: AnyNetwork, shards: NetworkShards, settings: NetworkSettings, number: int = 0
    ) -> None:
        self.number = number
        self._shards = shards
        self._replica = Replica(solo, network, settings, number)
        self.trainer = NetworkTrainer(self._replica.optimiser, shards, settings)

    def train_epoch(self) -> None:
        """Take a step for each batch of the next epoch, and record the losses."""
        losses = [self._replica.train_alone(self._shards.training, self.trainer.n_epochs)]
        if self._shards.validation is not None:
            losses.append(self._replica.loss_on(self._shards.validation))
        self.trainer.record_epoch(losses)


@dataclass
class _PackedStarts(LazyRows):
    """The starts as rows of `row_length` numbers. A checkpoint packs a few at a time, so that all are never copied."""

    starts: Sequence[NetworkStart]
    row_length: int

    def __len__(self) -> int:
        return len(self.starts)

    def __getitem__(self, indices: slice) -> Array:
        starts = self.starts[indices]
        rows = np.zeros((len(starts), self.row_length))
        for row, start in zip(rows, starts, strict=True):
            start.trainer.pack(row)
        return rows

    def __setitem__(self, indices: Array, rows: Array) -> None:
        for index, row in zip(indices.tolist(), rows, strict=True):
            self.starts[index].trainer.unpack(row)


class LockstepProgress:
    """Gives `drive` its `state`, `until` and `describe` for starts that all advance by an epoch at a time.

    The state has two entries. "starts" holds this rank's starts by their numbers. "progress" is the same on all ranks:
    the epochs so far, the most starts that any rank is still training, and the lowest validation loss.
    """

    def __init__(self, starts: Sequence[NetworkStart], n_weights: int, settings: NetworkSettings) -> None:
        self._starts = starts
        self._numbers = np.array([start.number for start in starts], np.int64)
        self._fixed_length = settings.saved_per_weight * n_weights + _N_COUNTS
        self.initial_state = self._state(n_epochs=0, most_running=1, lowest_loss=math.inf)

    def _state(self, n_epochs: int, most_running: float, lowest_loss: float) -> State:
        packed = _PackedStarts(self._starts, self._fixed_length + _N_LOSSES * n_epochs)
        return {"starts": Keyed(self._numbers, packed), "progress": np.array([n_epochs, most_running, lowest_loss])}

    def next_state(self, state: State, most_running: float, lowest_loss: float) -> State:
        """Return the state after one more epoch."""
        n_epochs, _, _ = state["progress"]
        return self._state(int(n_epochs) + 1, most_running, lowest_loss)

    def is_finished(self, state: State) -> bool:
        _, most_running, _ = state["progress"]
        return most_running == 0

    def describe(self, state: State) -> str:
        n_epochs, _, lowest_loss = state["progress"]
        return f"epoch {n_epochs:,.0f}: lowest validation loss {lowest_loss:.5g}"


def best_start(
    world: World, searches: IndependentSearch, starts: Sequence[NetworkStart], settings: NetworkSettings
) -> TrainedWeights:
    """Return the start with the lowest validation loss on all ranks. `starts` are this rank's finished ones.

    It takes the supersteps "scores", "history" and "weights". The weights go last and by themselves, so that only the
    winner's are copied, and in their own dtype.
    """
    for start in starts:
        trainer = start.trainer
        searches.offer(trainer.validation_loss, np.append(trainer.losses, [trainer.kept_epoch, start.number]))
    history = searches.best(loss_label="scores", result_label="history")
    losses = history[:-2].reshape(-1, _N_LOSSES)
    kept_epoch = int(history[-2])
    winner = int(history[-1])

    weights = np.empty(0, settings.dtype)
    if winner in searches.local_numbers:
        weights = starts[searches.local_numbers.index(winner)].trainer.result().weights
    weights = world.broadcast(weights, searches.rank_of(winner), label="weights")
    return TrainedWeights(weights, losses, kept_epoch)
