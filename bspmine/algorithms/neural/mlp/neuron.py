"""Neuron parallelism for a perceptron (Skillicorn, 1999).

Each neuron is held by a rank that is drawn at random, and each rank also holds a shard of the rows. All ranks gather
each batch, and go through the layers together. Each rank then steps only its own weights.

The paper sends a message for each connection. Here a neuron's value goes to each rank once, so the exchanges are
exactly those of the strategy `column`, and column.py has the two passes. Only the placement differs. It is less even,
so the rank that has the most neurons of a layer sets the pace.
"""

from typing import TYPE_CHECKING

from bspmine.algorithms.neural.batches import split_among
from bspmine.algorithms.neural.devices import threaded_products
from bspmine.algorithms.neural.kernels.optimiser import step_weights
from bspmine.algorithms.neural.mlp import column
from bspmine.algorithms.neural.mlp.network import checked_architecture
from bspmine.algorithms.neural.mlp.placement import place_at_random
from bspmine.algorithms.neural.mlp.settings import MLPSettings
from bspmine.algorithms.neural.mlp.slices import LayerSlices
from bspmine.algorithms.neural.model import NetworkModel
from bspmine.algorithms.neural.trainer import NetworkTrainer
from bspmine.algorithms.neural.training_data import prepare_training_data
from bspmine.data.tables.table import Table
from bspmine.runtime import World
from bspmine.runtime.checkpoints import Checkpoints, State
from bspmine.runtime.driver import drive

if TYPE_CHECKING:
    from bspmine.algorithms.costing import Cost


def program(world: World, table: Table, settings: MLPSettings, checkpoints: Checkpoints | None = None) -> NetworkModel:
    """Train one network on all ranks' rows, and return the whole of it on every rank."""
    data = prepare_training_data(world, table, settings, "neuron")
    architecture = checked_architecture(world, data, settings, "neuron")
    shards = data.shard(world, settings, split_among(world.size), architecture.has_sparse_inputs)
    placement = place_at_random(architecture, world.size, settings.seed)
    slices = LayerSlices(world, architecture, placement, settings, shards.max_batch_size, shards.max_local_batch_size)
    trainer = NetworkTrainer(slices.optimiser, shards, settings, slices.weight_ids)

    def epoch(world: World, state: State) -> State:
        training_loss = 0.0
        for batch in shards.training.batches(trainer.n_epochs):
            # Allgather the batch's inputs and targets, and then each layer's activations.
            training_loss += column.forward_pass(world, slices, batch)
            # For each hidden layer, one alltoall takes the terms of a neuron's derivative to that neuron's rank.
            column.backward_pass(world, slices, batch.size)
            step_weights(slices.optimiser, batch.size)
        losses = [training_loss]
        if shards.validation is not None:
            losses.append(sum(column.forward_pass(world, slices, batch) for batch in shards.validation.batches()))
        return trainer.record_epoch(world.allreduce(losses, label="losses"))

    with threaded_products(world, settings.threads):
        drive(
            world, epoch, trainer.state, until=trainer.is_finished, describe=trainer.describe, checkpoints=checkpoints
        )
    trained = trainer.result().gathered(world, slices.weight_ids_by_rank())
    return trained.model(data.encoding, architecture, settings)


def cost(settings: MLPSettings, memory_limit: int | None, is_sparse: bool = False) -> "Cost":
    """Return the formula of `column`. The placement shows only in its counts: the most and fewest neurons of a rank."""
    return column.cost(settings, memory_limit, is_sparse, strategy="neuron")
