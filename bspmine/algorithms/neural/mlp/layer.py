"""Layer parallelism for a perceptron, which is today called pipeline parallelism (Skillicorn, 1999).

Each rank is a *stage*: it holds the weights of some consecutive layers. It also holds a shard of the rows. A batch is
gathered on the first stage and cut into micro-batches, which flow through the stages and back, one stage a *tick*.
Activations go forwards, and *deltas*, the derivatives of the loss by those activations, go backwards.

The pipeline empties before the weights take a step, so no stage works with stale weights.
"""

from itertools import zip_longest
from typing import TYPE_CHECKING

from bspmine.algorithms.neural.batches import MiniBatch, split_among
from bspmine.algorithms.neural.devices import threaded_products
from bspmine.algorithms.neural.kernels.optimiser import step_weights
from bspmine.algorithms.neural.mlp.network import checked_architecture
from bspmine.algorithms.neural.mlp.placement import place_by_layer
from bspmine.algorithms.neural.mlp.schedule import pipeline_schedule
from bspmine.algorithms.neural.mlp.settings import MLPSettings
from bspmine.algorithms.neural.mlp.stage import PipelineStage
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
    data = prepare_training_data(world, table, settings, "layer")
    architecture = checked_architecture(world, data, settings, "layer")
    shards = data.shard(world, settings, split_among(world.size))
    placement = place_by_layer(architecture, world.size)
    stage = PipelineStage(world, architecture, placement, settings, shards.max_batch_size, shards.max_local_batch_size)
    trainer = NetworkTrainer(stage.optimiser, shards, settings, stage.weight_ids)

    def epoch(world: World, state: State) -> State:
        training_loss = 0.0
        for batch in shards.training.batches(trainer.n_epochs):
            training_loss += _run_pipeline(world, stage, batch, settings, learns=True)
            step_weights(stage.optimiser, batch.size)
        losses = [training_loss]
        if shards.validation is not None:
            batches = shards.validation.batches()
            losses.append(sum(_run_pipeline(world, stage, batch, settings, learns=False) for batch in batches))
        return trainer.record_epoch(world.allreduce(losses, label="losses"))

    with threaded_products(world, settings.threads):
        drive(
            world, epoch, trainer.state, until=trainer.is_finished, describe=trainer.describe, checkpoints=checkpoints
        )
    trained = trainer.result().gathered(world, stage.weight_ids_by_rank())
    return trained.model(data.encoding, architecture, settings)


def _run_pipeline(world: World, stage: PipelineStage, batch: MiniBatch, settings: MLPSettings, learns: bool) -> float:
    """Take a batch forwards, and if the network `learns`, backwards. Return its loss on the last stage, and else 0."""
    local_inputs, local_targets = stage.local_rows(batch)
    world.gather(local_inputs, label="inputs", out=stage.inputs_buffer(batch.size))
    world.gather(local_targets, label="targets", out=stage.targets_buffer(batch.size))

    loss = 0.0
    ticks = pipeline_schedule(batch.size, settings.micro_batches, stage.n_stages, world.rank, learns)
    for tick, next_tick in zip_longest(ticks, ticks[1:]):
        loss += stage.forward(tick.forward)
        stage.backward(tick.backward)
        if next_tick is not None and stage.n_stages > 1:
            # Activations and targets go to the next stage, and deltas to the previous one.
            message, lengths = stage.pack(tick)
            world.alltoall(message, lengths, label="pipeline", out=stage.inbox_for(next_tick))
            stage.unpack(next_tick)
    return loss


def cost(settings: MLPSettings, memory_limit: int | None, is_sparse: bool = False) -> "Cost":
    """Return the formula of E epochs, after which the ranks gather their weights, of which each has up to W_r.

    A batch's *kind* j tells whether it is whole or short, and whether it is for training or validation. The first rank
    gathers o[j] of its rows, each of d inputs, from the others. The pipeline then has D[j] exchanges. X[j] is the sum,
    over those, of the most values that a stage sends or receives.
    """
    from sympy import Max, Min, floor

    from bspmine.algorithms.neural.formulas import d, j, partitioned_training
    from bspmine.algorithms.neural.mlp.formulas import D, X, batch_start_work, o, perceptron_cost, stage_work
    from costmodel.collectives import alltoall, gather
    from costmodel.program import Program, Repeat, Sequence, Superstep

    itemsize = settings.itemsize
    has_pipeline = Min(1, D[j])  # This is 0 if there is only one stage.
    # The first exchange is charged with all the work, and with the values that do not divide evenly.
    later_values = floor(X[j] / Max(1, D[j]))
    first_values = X[j] - (D[j] - 1) * later_values

    def batch(learns: bool) -> Program:
        work = stage_work(settings, learns)
        # With only one stage there is no "pipeline" superstep, so the work is charged to the next batch's "inputs".
        work_of_only_stage = [entry.called((1 - has_pipeline) * entry.calls) for entry in work]
        return Sequence(
            Superstep("inputs", batch_start_work(settings, learns, work_of_only_stage), gather(o[j] * d, itemsize)),
            Superstep("targets", [], gather(o[j], itemsize)),
            Repeat(Superstep("pipeline", work, alltoall(first_values, itemsize)), has_pipeline),
            Repeat(Superstep("pipeline", [], alltoall(later_values, itemsize)), Max(0, D[j] - 1)),
        )

    return perceptron_cost(settings, memory_limit, "layer", partitioned_training(settings, "layer", batch), is_sparse)
