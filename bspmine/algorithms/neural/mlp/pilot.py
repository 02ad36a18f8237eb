"""The perceptron's pilot, which estimates the values of its formulas' symbols from a sample of the rows.

`NetworkPilot` does the work. This file only tells it about the network.
"""

from bspmine.algorithms.dry_runs import Trial
from bspmine.algorithms.neural.architectures.mlp import MLPArchitecture
from bspmine.algorithms.neural.counts import Counts, TrainingExtent
from bspmine.algorithms.neural.dry_runs import network_trials, small_network
from bspmine.algorithms.neural.mlp.counts import counts_for
from bspmine.algorithms.neural.mlp.memory import why_too_large
from bspmine.algorithms.neural.mlp.network import MLPNetwork, architecture_for, whole_perceptron
from bspmine.algorithms.neural.mlp.settings import MLPSettings
from bspmine.algorithms.neural.pilot import NetworkPilot
from bspmine.algorithms.neural.training_data import NetworkTrainingData
from bspmine.runtime.memory_budget import MemoryBudget

_DRY_RUN_ROWS = 512
"""A batch of half as many gives each of eight ranks a run of rows under --reproducible."""
_DRY_RUN_HIDDEN = (2,), (8, 5)
"""From the first to the second, the weights and the neurons never grow alike, whatever the inputs and outputs."""


class MLPPilot(NetworkPilot[MLPSettings]):
    """Each trial gets a network of its own, whose working memory suits that trial's batch size."""

    @property
    def architecture(self) -> MLPArchitecture:
        return architecture_for(self.data, self.settings, "exemplar")

    def trial_network(self, data: NetworkTrainingData, settings: MLPSettings) -> MLPNetwork:
        return whole_perceptron(self.world, data, settings)

    def dry_run_trials(self, strategy: str, extent: TrainingExtent) -> list[Trial]:
        # Only exemplar has kernels whose work could grow with either the weights or the neurons.
        shapes = _DRY_RUN_HIDDEN if strategy == "exemplar" else _DRY_RUN_HIDDEN[:1]
        networks = [small_network(self.settings, strategy, hidden=hidden, micro_batches=1) for hidden in shapes]
        return network_trials(self.data, extent, networks, strategy, _DRY_RUN_ROWS)

    def network_counts(self, strategy: str, extent: TrainingExtent) -> Counts:
        return counts_for(architecture_for(self.data, self.settings, strategy), self.settings, strategy, extent)

    def why_too_large(self, strategy: str, extent: TrainingExtent, budget: MemoryBudget) -> str | None:
        architecture = architecture_for(self.data, self.settings, strategy)
        return why_too_large(architecture, self.settings, strategy, extent.n_ranks, extent.batch_size, budget)
