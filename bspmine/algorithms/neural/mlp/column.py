"""Column parallelism for a perceptron, which is today called tensor parallelism (Skillicorn, 1999).

Each rank holds an equal block of the neurons of every layer, and a shard of the rows. All ranks gather each batch, and
go through the layers together. Forwards, they gather each layer's outputs. Backwards, they add up each layer's
*deltas*, which are the derivatives of the loss by its outputs. Each rank then steps only its own weights.

The strategy `neuron` differs only in which neurons a rank holds. It uses this file's two passes, and its formula.
"""

from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING

from bspmine.algorithms.neural.batches import MiniBatch, split_among
from bspmine.algorithms.neural.devices import threaded_products
from bspmine.algorithms.neural.kernels.optimiser import step_weights
from bspmine.algorithms.neural.mlp.network import checked_architecture
from bspmine.algorithms.neural.mlp.placement import place_in_columns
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
    data = prepare_training_data(world, table, settings, "column")
    architecture = checked_architecture(world, data, settings, "column")
    shards = data.shard(world, settings, split_among(world.size), architecture.has_sparse_inputs)
    placement = place_in_columns(architecture, world.size)
    slices = LayerSlices(world, architecture, placement, settings, shards.max_batch_size, shards.max_local_batch_size)
    trainer = NetworkTrainer(slices.optimiser, shards, settings, slices.weight_ids)

    def epoch(world: World, state: State) -> State:
        training_loss = 0.0
        for batch in shards.training.batches(trainer.n_epochs):
            training_loss += forward_pass(world, slices, batch)
            backward_pass(world, slices, batch.size)
            step_weights(slices.optimiser, batch.size)
        losses = [training_loss]
        if shards.validation is not None:
            losses.append(sum(forward_pass(world, slices, batch) for batch in shards.validation.batches()))
        return trainer.record_epoch(world.allreduce(losses, label="losses"))

    with threaded_products(world, settings.threads):
        drive(
            world, epoch, trainer.state, until=trainer.is_finished, describe=trainer.describe, checkpoints=checkpoints
        )
    trained = trainer.result().gathered(world, slices.weight_ids_by_rank())
    return trained.model(data.encoding, architecture, settings)


def forward_pass(world: World, slices: LayerSlices, batch: MiniBatch) -> float:
    """Take a batch through the layers. Return its summed loss on rank 0, and 0 on the others.

    Every rank finds that loss, but the epoch's allreduce must count it only once.
    """
    n_rows = batch.size
    if slices.sparse_batch:
        # The rows travel as their lengths, and then as their entries.
        local_lengths, local_entries, local_targets = slices.sparse_batch.local_rows(batch)
        lengths = world.allgather(local_lengths, label="inputs")
        slices.sparse_batch.join(lengths, world.allgather(local_entries, label="entries"))
    else:
        local_inputs, local_targets = slices.local_rows(batch)
        world.allgather(local_inputs, label="inputs", out=slices.inputs_buffer(n_rows))
    world.allgather(local_targets, label="targets", out=slices.targets_buffer(n_rows))
    for layer in range(len(slices.layers)):
        local_outputs = slices.forward(layer, n_rows)
        world.allgather(local_outputs, label="activations", out=slices.outputs_buffer(layer, n_rows))
        slices.join_outputs(layer, n_rows)
    loss = slices.score(n_rows)
    return loss if world.rank == 0 else 0.0


def backward_pass(world: World, slices: LayerSlices, n_rows: int) -> None:
    """Find the gradient of this rank's weights for the batch that has just gone forwards."""
    last_layer = len(slices.layers) - 1
    slices.backward(last_layer, n_rows, slices.output_deltas(n_rows))
    for layer in reversed(range(last_layer)):
        # A neuron's delta is a sum over the next layer's neurons, so every rank has a term of it.
        # The terms go to that neuron's rank, which adds them up.
        terms = slices.delta_terms(layer, n_rows)
        lengths = n_rows * slices.neurons_by_rank[layer]
        world.alltoall(terms, lengths, label="deltas", out=slices.delta_terms_buffer(layer, n_rows))
        slices.backward(layer, n_rows, slices.sum_delta_terms(layer, n_rows))


def cost(settings: MLPSettings, memory_limit: int | None, is_sparse: bool = False, strategy: str = "column") -> "Cost":
    """Return the formula of E epochs, after which the ranks gather their weights, of which each has up to W_r.

    A batch's *kind* j tells whether it is whole or short, and whether it is trained or validated on. It has R[j] rows
    of d inputs, of which up to b[j] come from one rank. Layer k of the L layers has w[k] neurons, of which each of the
    p ranks has from f[k] to m[k]. Layers count from 1. The superstep "deltas" is the alltoall of the deltas' terms.

    If the table `is_sparse`, a row has z entries on average. So the h of "entries" is only an estimate.
    """
    from sympy import Max, ceiling

    from bspmine.algorithms.neural.formulas import R, b, d, j, partitioned_training, score_work
    from bspmine.algorithms.neural.mlp import formulas
    from bspmine.algorithms.neural.mlp.formulas import L, backward_work, f, forward_work, k, m, w
    from bspmine.algorithms.neural.sparse_formulas import z
    from costmodel.collectives import allgather, alltoall
    from costmodel.expressions import Expr, p
    from costmodel.program import Program, Repeat, Sequence, Superstep, Work

    itemsize = settings.itemsize

    def moving(layer: Expr) -> Work:
        """Return the work of joining all ranks' outputs of a layer, or of splitting its deltas by rank."""
        return Work("move_columns", values=R[j] * w[layer])

    def forwards(layer: Expr, has_sparse_inputs: bool = False) -> Program:
        work = [forward_work(settings, layer, R[j], has_sparse_inputs), moving(layer)]
        return Superstep("activations", work, allgather(R[j] * m[layer], itemsize))

    def batch(learns: bool, with_estimates: bool = True) -> Program:
        # The work that follows a batch's last exchange is charged to the first superstep of the next batch.
        after_last_exchange = [score_work()]
        if learns:
            after_last_exchange += [backward_work(settings, 1, R[j], is_sparse), moving(1)]
        first_work = formulas.batch_start_work(settings, learns, after_last_exchange, is_sparse)
        steps: list[Program] = [Superstep("inputs", first_work, allgather(b[j] * (1 if is_sparse else d), itemsize))]
        if is_sparse and with_estimates:
            steps.append(Superstep("entries", [], allgather(ceiling(2 * b[j] * z), itemsize)))
        steps.append(Superstep("targets", [], allgather(b[j], itemsize)))
        steps += [forwards(1, is_sparse), Repeat(forwards(k), L - 1, k, 2)]  # k runs from 2 to L.
        if learns:
            # For each row, a rank sends a term for each neuron of the others, and gets p − 1 for each of its own.
            n_sent = w[k - 1] - f[k - 1]
            n_received = (p - 1) * m[k - 1]
            work = [backward_work(settings, k, R[j]), moving(k), Work("add_parts", values=p * R[j] * m[k - 1])]
            backward_layer = Superstep("deltas", work, alltoall(R[j] * Max(n_sent, n_received), itemsize))
            steps.append(Repeat(backward_layer, L - 1, k, 2))
        return Sequence(*steps)

    training = partitioned_training(settings, strategy, batch)
    whole_cost = formulas.perceptron_cost(settings, memory_limit, strategy, training, is_sparse)
    if not is_sparse:
        return whole_cost
    return replace(whole_cost, exact=partitioned_training(settings, strategy, partial(batch, with_estimates=False)))
