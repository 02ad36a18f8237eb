"""The RBF network's pilot, which estimates the *counts*, the values of its formulas' symbols, from a sample of rows.

`NetworkPilot` does the work. This file tells it about the network, and sizes the k-means of the dry runs.
"""

from bspmine.algorithms.dry_runs import Trial
from bspmine.algorithms.lloyd.coarse import MOST_WIDTH
from bspmine.algorithms.lloyd.footprint import allowance_for_rows
from bspmine.algorithms.lloyd.start import ROUNDS
from bspmine.algorithms.neural.architectures.rbf import RBFArchitecture
from bspmine.algorithms.neural.counts import Counts, TrainingExtent
from bspmine.algorithms.neural.dry_runs import n_trial_inputs, network_trials, small_network
from bspmine.algorithms.neural.pilot import NetworkPilot
from bspmine.algorithms.neural.rbf.counts import counts_for
from bspmine.algorithms.neural.rbf.initialisation import KMEANS_ITERATIONS, kmeans_sample_size, largest_architecture
from bspmine.algorithms.neural.rbf.memory import why_too_large
from bspmine.algorithms.neural.rbf.network import RBFNetwork, whole_network_from_kmeans
from bspmine.algorithms.neural.rbf.settings import RBFSettings
from bspmine.algorithms.neural.training_data import NetworkTrainingData
from bspmine.preprocessing.dense_counts import estimated_streaming
from bspmine.runtime.memory_budget import MemoryBudget

_KMEANS_PASSES = ROUNDS + KMEANS_ITERATIONS + 2
"""Beside its rounds and iterations, k-means goes through its rows to weigh the candidates, and for the inertia."""

_MOST_TRAINED_CENTRES = 2048
"""The pilot trains no larger network, since the time to choose its first centres grows with their square."""

_DRY_RUN_ROWS = 4096
_DRY_RUN_CENTRES = 64
"""Half as many are still scored coarsely, as the job's are."""
_DRY_RUN_CELLS = 2**16
"""Every simulated rank holds all centres and chooses them anew, so wider centres must be fewer."""


class RBFPilot(NetworkPilot[RBFSettings]):
    """All of its trainings on the sample share one network, so that their k-means runs only once."""

    _network: RBFNetwork | None = None

    @property
    def architecture(self) -> RBFArchitecture:
        return largest_architecture(self.data, self.settings)

    def plan_trials(self, extent: TrainingExtent) -> tuple[NetworkTrainingData, RBFSettings] | None:
        if min(self.settings.centres, self.data.training.rows) > _MOST_TRAINED_CENTRES:
            return None
        return super().plan_trials(extent)

    def trial_network(self, data: NetworkTrainingData, settings: RBFSettings) -> RBFNetwork:
        if self._network is None:
            self._network = whole_network_from_kmeans(self.world, data, settings)
        return self._network

    def dry_run_trials(self, strategy: str, extent: TrainingExtent) -> list[Trial]:
        """Return the usual trials. If they have fewer centres than the job, one more has half as many again."""
        settings = self.settings
        affordable = min(_DRY_RUN_CENTRES, _DRY_RUN_CELLS // n_trial_inputs(self.data))
        if affordable < _DRY_RUN_CENTRES or self.data.encoding.n_inputs > MOST_WIDTH:
            affordable = max(2, affordable // 4)  # So few centres are scored coarsely in no trial.
        n_centres = min(settings.centres, affordable)

        sizes = [n_centres, n_centres // 2] if n_centres < settings.centres else [n_centres]
        networks = [small_network(settings, strategy, centres=size) for size in sizes]
        return network_trials(self.data, extent, networks, strategy, min(extent.n_training_rows, _DRY_RUN_ROWS))

    def network_counts(self, strategy: str, extent: TrainingExtent) -> Counts:
        return counts_for(self.architecture, self.settings, strategy, extent)

    def streaming_counts(self, strategy: str, extent: TrainingExtent, n_passes: int, budget: MemoryBudget) -> Counts:
        """Add the traffic of k-means, which has its own copy of its rows."""
        n_centres = self.settings.centres
        n_inputs = self.data.encoding.n_inputs
        local_rows = kmeans_sample_size(extent.n_training_rows, n_centres) / extent.n_ranks
        local_bytes = local_rows * n_inputs * self.settings.itemsize
        spilled_bytes = local_bytes if local_bytes > allowance_for_rows(n_centres, n_inputs, budget) else 0
        of_kmeans = estimated_streaming(spilled_bytes, _KMEANS_PASSES, budget)
        of_training = super().streaming_counts(strategy, extent, n_passes, budget)
        return {name: amount + of_kmeans[name] for name, amount in of_training.items()}

    def why_too_large(self, strategy: str, extent: TrainingExtent, budget: MemoryBudget) -> str | None:
        return why_too_large(self.architecture, self.settings, strategy, extent.n_ranks, extent.batch_size, budget)
