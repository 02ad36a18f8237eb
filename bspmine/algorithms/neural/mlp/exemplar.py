"""Exemplar parallelism for a perceptron, which is today called data parallelism (Skillicorn, 1999).

Every rank holds a replica of all weights, and a shard of the rows. For each batch, every rank finds the gradient of its
own rows. One exchange adds the gradients up, and all ranks then take the same step.

The RBF network's `exemplar` has the same loop. The two share their local work, which is in neural/replica.py.
"""

from typing import TYPE_CHECKING

from bspmine.algorithms.neural.batches import ExampleShard, split_among
from bspmine.algorithms.neural.devices import threaded_products
from bspmine.algorithms.neural.kernels.optimiser import add_parts, step_weights
from bspmine.algorithms.neural.mlp.network import whole_perceptron
from bspmine.algorithms.neural.mlp.settings import MLPSettings
from bspmine.algorithms.neural.model import NetworkModel
from bspmine.algorithms.neural.replica import Replica, ReproducibleReplica, make_replica
from bspmine.algorithms.neural.trainer import NetworkTrainer
from bspmine.algorithms.neural.training_data import prepare_training_data
from bspmine.data.tables.table import Table
from bspmine.runtime import World
from bspmine.runtime.checkpoints import Checkpoints, State
from bspmine.runtime.driver import drive

if TYPE_CHECKING:
    from bspmine.algorithms.costing import Cost


def program(world: World, table: Table, settings: MLPSettings, checkpoints: Checkpoints | None = None) -> NetworkModel:
    """Train one network on all ranks' rows, and return it on every rank."""
    data = prepare_training_data(world, table, settings, "exemplar")
    network = whole_perceptron(world, data, settings)
    split = split_among(world.size, settings.row_multiple, table.speeds)
    shards = data.shard(world, settings, split, network.architecture.has_sparse_inputs)
    replica = make_replica(world, network, settings, shards.training.n_rows)
    trainer = NetworkTrainer(replica.optimiser, shards, settings)

    def epoch(world: World, state: State) -> State:
        local_losses = [_train_on_batches(world, replica, shards.training, trainer.n_epochs, settings)]
        if shards.validation is not None:
            local_losses.append(replica.loss_on(shards.validation))
        return trainer.record_epoch(world.allreduce(local_losses, label="losses"))

    with threaded_products(world, settings.threads):
        drive(
            world, epoch, trainer.state, until=trainer.is_finished, describe=trainer.describe, checkpoints=checkpoints
        )
    return trainer.result().model(data.encoding, network.architecture, settings)


def _train_on_batches(world: World, replica: Replica, shard: ExampleShard, epoch: int, settings: MLPSettings) -> float:
    """Take a step for each batch of an epoch. Return the summed loss of this rank's rows."""
    if world.size == 1 and not settings.reproducible:
        return replica.train_alone(shard, epoch)  # With nothing to exchange, this loop runs in compiled code.

    gradient = replica.optimiser.gradient  # Each exchange leaves its sum here, and `step_weights` reads it.
    local_loss = 0.0
    for batch in shard.batches(epoch):
        local_loss += replica.find_gradient(batch)
        if isinstance(replica, ReproducibleReplica):
            # An allreduce in fixed point, whose result does not depend on the order of its terms.
            replica.exact_sum.reduce("gradient", gradient)
        elif settings.exchange == "total":
            # Skillicorn's total exchange: every rank gets all gradients, and adds them up itself.
            world.allgather(gradient, label="gradient", out=replica.all_gradients)
            add_parts(replica.all_gradients, world.size, len(gradient), gradient)
        else:
            world.allreduce(gradient, label="gradient", out=gradient)
        step_weights(replica.optimiser, batch.size)
    return local_loss


def cost(settings: MLPSettings, memory_limit: int | None, is_sparse: bool = False) -> "Cost":
    """Return the formula of E epochs. Each has a superstep for every batch's gradient, and one for the losses.

    The gradient has an entry for each weight. Its exchange is one of the three in `_train_on_batches`.
    """
    from bspmine.algorithms.neural.formulas import exemplar_training
    from bspmine.algorithms.neural.mlp.formulas import perceptron_cost

    return perceptron_cost(settings, memory_limit, "exemplar", exemplar_training(settings), is_sparse)
