"""Independent search for a perceptron: train several from different random weights, and keep the best.

Each of those trainings is a *start*. A rank holds all rows and some of the starts, which it trains by itself, so a
batch needs no exchange. The ranks meet once an epoch, to see whether any start goes on and to save checkpoints. The
start with the lowest validation loss wins, and is the same at any rank count.

The RBF network's `restarts` has the same loop. The two share the code in neural/starts.py.
"""

import math
from typing import TYPE_CHECKING

import numpy as np

from bspmine.algorithms.independent_search import IndependentSearch
from bspmine.algorithms.neural.batches import copy_to_first
from bspmine.algorithms.neural.devices import threaded_products
from bspmine.algorithms.neural.memory import check_starts_fit
from bspmine.algorithms.neural.mlp.network import whole_perceptron
from bspmine.algorithms.neural.mlp.settings import MLPSettings
from bspmine.algorithms.neural.model import NetworkModel
from bspmine.algorithms.neural.starts import LockstepProgress, NetworkStart, best_start
from bspmine.algorithms.neural.training_data import prepare_training_data
from bspmine.data.tables.table import Table
from bspmine.runtime import World
from bspmine.runtime.checkpoints import Checkpoints, State
from bspmine.runtime.driver import drive

if TYPE_CHECKING:
    from bspmine.algorithms.costing import Cost


def program(world: World, table: Table, settings: MLPSettings, checkpoints: Checkpoints | None = None) -> NetworkModel:
    """Train all starts, and return the best on every rank."""
    data = prepare_training_data(world, table, settings, "restarts")
    network = whole_perceptron(world, data, settings)
    saves_checkpoints = checkpoints is not None
    check_starts_fit(network.architecture, settings, world.size, world.budget, saves_checkpoints)
    # If there are more ranks than starts, only the first ranks have one, and only they need the rows.
    split = copy_to_first(settings.n_starts, world.size)
    shards = data.shard(world, settings, split, network.architecture.has_sparse_inputs)
    searches = IndependentSearch(world, range(settings.n_starts), np.float64)
    starts = [NetworkStart(searches.solo, network, shards, settings, number) for number in searches.local_numbers]
    progress = LockstepProgress(starts, network.architecture.n_weights, settings)

    def epoch(world: World, state: State) -> State:
        running = [start for start in starts if not start.trainer.is_finished()]
        for start in running:
            start.train_epoch()  # This takes a step for every batch of all rows.
        world.note("starts", len(running))  # The trace keeps this count for the cost formula.

        n_going_on = sum(not start.trainer.is_finished() for start in running)
        lowest_loss = min((start.trainer.validation_loss for start in starts), default=math.inf)
        # One maximum serves both, since the largest negated loss is the lowest loss.
        most_going_on, negated_loss = world.allreduce([float(n_going_on), -lowest_loss], "max", label="losses")
        return progress.next_state(state, most_going_on, -negated_loss)

    with threaded_products(world, settings.threads):
        state = progress.initial_state
        drive(world, epoch, state, until=progress.is_finished, describe=progress.describe, checkpoints=checkpoints)
    return best_start(world, searches, starts, settings).model(data.encoding, network.architecture, settings)


def cost(settings: MLPSettings, memory_limit: int | None, is_sparse: bool = False) -> "Cost":
    """Return the formula of the longest start's E epochs, of one superstep each. The winner sends its W weights."""
    from bspmine.algorithms.neural.formulas import restarts_training
    from bspmine.algorithms.neural.mlp.formulas import perceptron_cost

    return perceptron_cost(settings, memory_limit, "restarts", restarts_training(settings), is_sparse)
