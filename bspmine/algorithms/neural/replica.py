"""A replica is one rank's copy of a whole network's weights. This is the local work of `exemplar` and `restarts`.

Nothing here exchanges anything. The strategies' own files do that.
"""

from bspmine.algorithms.neural.batches import ExampleShard, MiniBatch, pieces_of_batch
from bspmine.algorithms.neural.devices import array_module
from bspmine.algorithms.neural.kernels.optimiser import Optimiser, step_weights
from bspmine.algorithms.neural.network import AnyNetwork
from bspmine.algorithms.neural.settings import REPRODUCIBLE_ROWS, NetworkSettings
from bspmine.backend.arrays import Array
from bspmine.numerics.exact_sums import ExactSum
from bspmine.runtime import World

_MAX_DERIVATIVE = 2.0**40
"""An exact sum needs a bound on its terms. A derivative beyond this one counts as NaN, and so stops training."""
_LOSS_PRECISION_BITS = 43
"""A float64 has 53 bits. With so many of them below the number of rows, ten are left for a mean loss of up to 1,024."""


class Replica:
    """A network's weights in an `optimiser`, and the passes over this rank's rows that train them.

    For a total exchange, `all_gradients` has space for the gradient of every rank. Otherwise it is empty.
    """

    def __init__(self, world: World, network: AnyNetwork, settings: NetworkSettings, start_number: int = 0) -> None:
        xp = array_module(world)
        self.network = network
        self.optimiser = Optimiser(xp, network.initial_weights(start_number), network.n_decayed, settings)
        n_gradients = world.size if settings.exchange == "total" and world.size > 1 else 0
        self.all_gradients: Array = xp.empty(n_gradients * network.architecture.n_weights, settings.dtype)

    def find_gradient(self, batch: MiniBatch) -> float:
        """Set the optimiser's gradient to its sum over this rank's rows of a batch. Return those rows' summed loss."""
        weights = self.optimiser.weights
        gradient = self.optimiser.gradient
        loss = 0.0
        has_gradient = False
        for block, rows in batch.pieces:
            if len(rows):
                loss += self.network.loss_and_gradient(weights, block, rows, gradient, has_gradient)
                has_gradient = True
        if not has_gradient:
            gradient.fill(0)
        return loss

    def train_alone(self, shard: ExampleShard, epoch: int) -> float:
        """Take a step for each batch of an epoch, on a rank that has all their rows. Return the summed loss."""
        loss = 0.0
        groups = shard.batch_groups(epoch)
        for group in groups:
            if group.ends_batch:
                loss += self.network.descend(self.optimiser, group.block, group.rows)
            else:
                loss += self.find_gradient(MiniBatch(group.batch_size, pieces_of_batch(group, groups)))
                step_weights(self.optimiser, group.batch_size)
        return loss

    def loss_on(self, shard: ExampleShard) -> float:
        """Return the summed loss of this rank's rows, without learning from them."""
        loss = 0.0
        for group in shard.batch_groups():
            if group.rows.size:
                loss += self.network.loss(self.optimiser.weights, group.block, group.rows.ravel())
        return loss


class ReproducibleReplica(Replica):
    """The replica for --reproducible, whose sums have the same bits at any rank count.

    A batch is cut into runs of `REPRODUCIBLE_ROWS` rows, which no rank count changes. Their gradients are added in
    fixed point, in `exact_sum`. Their losses are rounded so coarsely that floats add them without error.
    """

    def __init__(self, world: World, network: AnyNetwork, settings: NetworkSettings, n_training_rows: int) -> None:
        super().__init__(world, network, settings)
        max_terms = -(-settings.batch_size // REPRODUCIBLE_ROWS)
        self.exact_sum = ExactSum(world, network.architecture.n_weights, max_terms, _MAX_DERIVATIVE)
        self._n_training_rows = n_training_rows

    def find_gradient(self, batch: MiniBatch) -> float:
        """Add the gradient of this rank's rows of a batch to `exact_sum`. Return those rows' summed loss."""
        return self._pass_in_runs(batch, self.optimiser.gradient, self._n_training_rows)

    def loss_on(self, shard: ExampleShard) -> float:
        no_gradient = self.optimiser.gradient[:0]
        return sum(self._pass_in_runs(batch, no_gradient, shard.n_rows) for batch in shard.batches())

    def _pass_in_runs(self, batch: MiniBatch, gradient: Array, n_epoch_rows: int) -> float:
        resolution = 2.0 ** (n_epoch_rows.bit_length() - _LOSS_PRECISION_BITS)
        loss = 0.0
        for block, rows in batch.pieces:
            for start in range(0, len(rows), REPRODUCIBLE_ROWS):
                run = rows[start : start + REPRODUCIBLE_ROWS]
                run_loss = self.network.loss_and_gradient(self.optimiser.weights, block, run, gradient, False)
                loss += run_loss - run_loss % resolution
                if len(gradient):
                    self.exact_sum.add(gradient)
        return loss


def make_replica(world: World, network: AnyNetwork, settings: NetworkSettings, n_training_rows: int) -> Replica:
    """Return the kind of replica that the strategy `exemplar` needs for these settings."""
    if settings.reproducible:
        return ReproducibleReplica(world, network, settings, n_training_rows)
    return Replica(world, network, settings)
