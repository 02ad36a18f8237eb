"""Neuron parallelism for an RBF network, after Duan and Strey, "Data Mining Algorithms on the Cell Broadband Engine".

Each rank holds a block of the Gaussian neurons, and a shard of the rows. The centres start from k-means, which all
ranks run together. All ranks then gather each batch. An output is a sum over the neurons, so each rank computes a
partial sum, and an allreduce adds those up. Nothing is exchanged backwards, since the gradient of a neuron needs only
the outputs, which every rank then has. Each rank steps only its own weights.
"""

from typing import TYPE_CHECKING

from bspmine.algorithms.neural.batches import MiniBatch, split_among
from bspmine.algorithms.neural.devices import threaded_products
from bspmine.algorithms.neural.kernels.optimiser import step_weights
from bspmine.algorithms.neural.model import NetworkModel
from bspmine.algorithms.neural.rbf.initialisation import initial_neurons
from bspmine.algorithms.neural.rbf.part import NeuronBlock
from bspmine.algorithms.neural.rbf.settings import RBFSettings
from bspmine.algorithms.neural.trainer import NetworkTrainer
from bspmine.algorithms.neural.training_data import prepare_training_data
from bspmine.data.tables.table import Table
from bspmine.runtime import World
from bspmine.runtime.checkpoints import Checkpoints, State
from bspmine.runtime.driver import drive

if TYPE_CHECKING:
    from bspmine.algorithms.costing import Cost


def program(world: World, table: Table, settings: RBFSettings, checkpoints: Checkpoints | None = None) -> NetworkModel:
    """Train one network on all ranks' rows, and return the whole of it on every rank."""
    data = prepare_training_data(world, table, settings, "neuron")
    initial = initial_neurons(world, data, settings, "neuron")
    shards = data.shard(world, settings, split_among(world.size))
    neurons = NeuronBlock(world, initial, settings, shards.max_batch_size, shards.max_local_batch_size)
    trainer = NetworkTrainer(neurons.optimiser, shards, settings, neurons.weight_ids)

    def epoch(world: World, state: State) -> State:
        training_loss = 0.0
        for batch in shards.training.batches(trainer.n_epochs):
            training_loss += forward_pass(world, neurons, batch)
            neurons.backward(batch.size)
            step_weights(neurons.optimiser, batch.size)
        losses = [training_loss]
        if shards.validation is not None:
            losses.append(sum(forward_pass(world, neurons, batch) for batch in shards.validation.batches()))
        return trainer.record_epoch(world.allreduce(losses, label="losses"))

    with threaded_products(world, settings.threads):
        drive(
            world, epoch, trainer.state, until=trainer.is_finished, describe=trainer.describe, checkpoints=checkpoints
        )
    trained = trainer.result().gathered(world, neurons.weight_ids_by_rank())
    return trained.model(data.encoding, initial.architecture, settings)


def forward_pass(world: World, neurons: NeuronBlock, batch: MiniBatch) -> float:
    """Take a batch through the network. Return its summed loss on rank 0, and 0 elsewhere.

    Every rank finds the same loss, and the allreduce at the end of the epoch must count it once.
    """
    world.allgather(neurons.local_rows(batch), label="inputs", out=neurons.rows_buffer(batch.size))
    outputs = neurons.forward(batch.size)
    world.allreduce(outputs, label="outputs", out=outputs)
    loss = neurons.score(outputs, batch.size)
    return loss if world.rank == 0 else 0.0


def cost(settings: RBFSettings, memory_limit: int | None, is_sparse: bool = False) -> "Cost":
    """Return the formula of E epochs, and of an allgather of up to W_r weights from each rank.

    The index j is the kind of a batch: full or short, and for training or for validation. Such a batch has R[j] rows of
    d inputs and c outputs, and a rank brings up to b[j] of them. A row travels as d + 2 values, since the kernel
    `lift_rows` appends its squared norm and its target.
    """
    from bspmine.algorithms.neural.formulas import R, b, c, d, j, partitioned_training, score_work, step_work
    from bspmine.algorithms.neural.rbf.formulas import block_backward, block_forward, rbf_cost
    from costmodel.collectives import allgather, allreduce
    from costmodel.program import Program, Sequence, Superstep, Work

    itemsize = settings.itemsize

    def batch(learns: bool) -> Program:
        """Return the two supersteps of a batch that is trained on, or else only validated on."""
        # The work after a batch's last exchange falls into the next batch's first superstep.
        work = [Work("lift_rows", rows=b[j], values=b[j] * d), score_work()]
        if learns:
            work += [block_backward(settings), step_work(settings)]
        return Sequence(
            Superstep("inputs", work, allgather(b[j] * (d + 2), itemsize)),
            Superstep("outputs", [block_forward(settings)], allreduce(R[j] * c, itemsize)),
        )

    return rbf_cost(settings, memory_limit, "neuron", partitioned_training(settings, "neuron", batch), is_sparse)
