"""The pilot of any network. From a sample of the rows, it estimates the *counts*: the values of the formulas' symbols.

Nearly all counts follow from the sizes of the table and the network. Only two things need *trials*, which are short
trainings on the sample: the epochs of a job that may stop early, and the epochs that other batch sizes would take.
Dry runs show which kernels a strategy calls.
"""

import math
from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Any, Generic, TypeVar

from bspmine.algorithms.costing import Cost, EstimatedCounts, PilotResult, refusal_by
from bspmine.algorithms.dry_runs import DryRunner, Trial
from bspmine.algorithms.family import AnyFamily, AnyStrategy
from bspmine.algorithms.neural.architectures.base import Architecture
from bspmine.algorithms.neural.batches import split_among
from bspmine.algorithms.neural.convergence import BatchSizeLaw, compare_batch_sizes
from bspmine.algorithms.neural.counts import Counts, TrainingExtent
from bspmine.algorithms.neural.devices import threaded_products
from bspmine.algorithms.neural.dry_runs import RANKS
from bspmine.algorithms.neural.memory import check_starts_fit
from bspmine.algorithms.neural.network import AnyNetwork
from bspmine.algorithms.neural.settings import NetworkSettings
from bspmine.algorithms.neural.sparse_formulas import rows_memory
from bspmine.algorithms.neural.starts import NetworkStart
from bspmine.algorithms.neural.trainer import TrainedWeights
from bspmine.algorithms.neural.training_data import NetworkTrainingData, prepare_training_data
from bspmine.algorithms.tabular.pilot import TableSample
from bspmine.data.tables.sample import thinned
from bspmine.data.tables.source import TableSource
from bspmine.data.tables.sparse_budget import sparse_allowance
from bspmine.preprocessing.batches import shares
from bspmine.preprocessing.dense_counts import estimated_streaming
from bspmine.preprocessing.rows import held_bytes
from bspmine.preprocessing.sparse_shards import shortage_message
from bspmine.runtime import World
from bspmine.runtime.memory_budget import MemoryBudget
from costmodel.expressions import evaluate
from costmodel.inference import RankRange

SettingsT = TypeVar("SettingsT", bound=NetworkSettings)

MAX_SAMPLE_ROWS = 50_000
MAX_SAMPLE_VALUES = 4_000_000
MIN_ROWS = 500
MIN_TRIAL_EPOCHS = 6

TRIAL_EFFORT = 4 * 10**9
"""The work that one trial may do, as weights times the rows that it sees."""
_ROW_OVERHEAD = 2000
"""A row costs as much as so many more weights would."""
_STEP_OVERHEAD = 12
"""A step of the optimiser costs as much as so many more rows would."""

OBSERVED_UNCERTAINTY = 0.1
EXTRAPOLATED_UNCERTAINTY = 0.6
"""The relative errors of a number of epochs that a trial saw for itself, and of one that it did not."""

_NO_ADVICE = "The pilot could not compare batch sizes on this job, so it advises none."


class NetworkPilot(ABC, Generic[SettingsT]):
    """One pilot, which `run` carries out on a World of one rank.

    Making it draws the sample. Each kind of network supplies the abstract methods.

    Attributes
    ----------
    data
        The sample, prepared for training.
    """

    def __init__(
        self,
        family: AnyFamily,
        world: World,
        source: TableSource,
        settings: SettingsT,
        strategies: Sequence[AnyStrategy],
    ) -> None:
        self._family = family
        self._strategies = strategies
        self.world = world
        self.settings = settings
        suited = [strategy.name for strategy in strategies if not settings.why_unsuited(strategy.name)]
        self._strategy = suited[0] if suited else strategies[0].name
        settings.check_strategy(self._strategy)

        max_rows = max(MIN_ROWS, min(MAX_SAMPLE_ROWS, MAX_SAMPLE_VALUES // source.row_values))
        self._sample = TableSample(world, source, partial(min, max_rows), settings.seed)
        self.data = prepare_training_data(world, self._sample.table, settings, self._strategy)

    @property
    @abstractmethod
    def architecture(self) -> Architecture:
        """The network that the job would train."""

    @abstractmethod
    def trial_network(self, data: NetworkTrainingData, settings: SettingsT) -> AnyNetwork:
        """Return the network for a trial with these rows and settings."""

    @abstractmethod
    def dry_run_trials(self, strategy: str, extent: TrainingExtent) -> list[Trial]:
        """Return the trials of a strategy's dry runs, for a job of this extent."""

    @abstractmethod
    def network_counts(self, strategy: str, extent: TrainingExtent) -> Counts:
        """Return the counts that follow from the network and the extent of its training."""

    @abstractmethod
    def why_too_large(self, strategy: str, extent: TrainingExtent, budget: MemoryBudget) -> str | None:
        """Return a message if the network would not fit in a rank's budget, and otherwise None."""

    def run(self, memory_limit: int | None) -> PilotResult:
        """Run the trials that the job needs and that the pilot can afford, and return the estimates."""
        settings = self.settings
        extent = self._whole_extent()
        uncertainty = EXTRAPOLATED_UNCERTAINTY if settings.may_stop_early else 0.0
        advises_batch_size = self._strategy == "exemplar"
        law = None

        plan = self.plan_trials(extent)
        if plan and (settings.may_stop_early or advises_batch_size):
            trial_data, trial_settings = plan
            first_trial = self._run_trial(trial_data, trial_settings)
            first_trial.check_finite(settings)
            if advises_batch_size:
                run_trial = partial(self._run_trial, replace(trial_data, validation=None))
                with self.world.phase("other batch sizes"):  # Their kernels' times say nothing of the job's.
                    law = compare_batch_sizes(run_trial, trial_data.training.rows, trial_settings, first_trial)
            if settings.may_stop_early:
                row_fraction = trial_data.training.rows / extent.n_training_rows
                n_epochs, uncertainty = _estimate_epochs(settings, first_trial, trial_settings.epochs, row_fraction)
                extent = extent._replace(n_epochs=n_epochs)

        result = self._sample.pilot_result(partial(self._estimate_counts, extent, law), uncertainty)
        result = replace(result, dry_runs=partial(self._dry_runs, extent))
        if self.data.entries_per_row is not None:
            result = replace(result, costs=self._sparse_costs(memory_limit))
        if advises_batch_size:
            return replace(result, about_variants=law.remark if law else _NO_ADVICE)
        return result

    def _sparse_costs(self, memory_limit: int | None) -> dict[str, Cost]:
        """Return each strategy's formulas for a sparse table. A network's `cost` has a keyword for that."""
        modules: dict[str, Any] = {strategy.name: strategy.load() for strategy in self._strategies}
        return {name: module.cost(self.settings, memory_limit, is_sparse=True) for name, module in modules.items()}

    def _dry_runs(self, extent: TrainingExtent, strategy: str, most_ranks: int) -> list[RankRange]:
        trials = self.dry_run_trials(strategy, extent)
        return DryRunner(self._family).ranges(strategy, trials, most_ranks, RANKS)

    def _whole_extent(self) -> TrainingExtent:
        """Return the extent of the job on one rank, if it runs all its epochs."""
        n_sampled = self._sample.table.rows
        n_training_rows = round(self.data.training.rows * self._sample.rows / n_sampled)
        n_validation_rows = round(self.data.n_validation_rows * self._sample.rows / n_sampled)
        return TrainingExtent(n_training_rows, n_validation_rows, self.settings.batch_size, self.settings.epochs, 1)

    def plan_trials(self, extent: TrainingExtent) -> tuple[NetworkTrainingData, SettingsT] | None:
        """Return the rows and the settings of the first trial, or None if the network is too large for a useful one.

        A trial sees no more rows than the job does, and takes no more steps.
        """
        n_sampled = self.data.training.rows
        rows_without_steps = TRIAL_EFFORT / (self.architecture.n_weights + _ROW_OVERHEAD)
        affordable_rows = rows_without_steps / (1 + _STEP_OVERHEAD / extent.batch_size)
        n_rows = int(min(n_sampled, affordable_rows / MIN_TRIAL_EPOCHS))
        if n_rows < min(MIN_ROWS, n_sampled):
            return None
        epochs_like_job = extent.n_epochs * extent.n_training_rows / max(n_rows, extent.batch_size)
        n_epochs = max(1, int(min(epochs_like_job, affordable_rows / n_rows)))

        thinning = n_sampled / n_rows
        validation = None if self.data.validation is None else thinned(self.data.validation, thinning)
        data = replace(self.data, training=thinned(self.data.training, thinning), validation=validation)
        # A shorter epoch makes less progress, so the tolerance shrinks with it. One rank exchanges nothing.
        tolerance = self.settings.tolerance * n_rows / extent.n_training_rows
        return data, replace(self.settings, epochs=n_epochs, tolerance=tolerance, exchange=None, reproducible=False)

    def _run_trial(self, data: NetworkTrainingData, settings: SettingsT) -> TrainedWeights:
        network = self.trial_network(data, settings)
        shards = data.shard(self.world, settings, split_among(1), network.architecture.has_sparse_inputs)
        start = NetworkStart(self.world, network, shards, settings)
        with threaded_products(self.world, settings.threads):
            while not start.trainer.is_finished():
                start.train_epoch()
        return start.trainer.result()

    def _estimate_counts(
        self, extent: TrainingExtent, law: BatchSizeLaw | None, strategy: str, n_ranks: int, budget: MemoryBudget
    ) -> EstimatedCounts:
        extent = extent._replace(n_ranks=n_ranks)
        variants = {}
        if law and strategy == "exemplar":
            for flags, variant in _batch_size_variants(law, extent, self.settings).items():
                if not self._why_refused(strategy, variant, budget):
                    variants[flags] = self._counts(strategy, variant, budget)
        problem = self._why_refused(strategy, extent, budget)
        return EstimatedCounts(self._counts(strategy, extent, budget), problem, variants)

    def _why_refused(self, strategy: str, extent: TrainingExtent, budget: MemoryBudget) -> str | None:
        """Apply a run's checks of memory. The command always keeps checkpoints."""
        problem = self.why_too_large(strategy, extent, budget) or self._why_rows_too_large(strategy, extent, budget)
        if problem or strategy != "restarts":
            return problem
        check = partial(check_starts_fit, self.architecture, self.settings, extent.n_ranks, budget)
        return refusal_by(partial(check, saves_checkpoints=True))

    def _why_rows_too_large(self, strategy: str, extent: TrainingExtent, budget: MemoryBudget) -> str | None:
        if self.data.entries_per_row is None:  # Dense rows stream from disk.
            return None
        n_used_rows = extent.n_training_rows + extent.n_validation_rows
        fraction = self._most_local_rows(strategy, extent) / n_used_rows
        n_columns = len(self.data.training.columns)
        memory = rows_memory(self.settings, strategy, self._sample.rows, n_used_rows, n_columns, fraction)
        needed_bytes = evaluate(memory, {"z": self.data.entries_per_row, "p": extent.n_ranks})
        return shortage_message(budget) if needed_bytes > sparse_allowance(budget) else None

    def _most_local_rows(self, strategy: str, extent: TrainingExtent) -> float:
        """Return the rows that the busiest rank trains and validates on."""
        n_rows = extent.n_training_rows + extent.n_validation_rows
        if strategy == "restarts":
            return n_rows
        return n_rows * (shares(extent.batch_size, extent.n_ranks, self.settings.row_multiple)[1] / extent.batch_size)

    def _counts(self, strategy: str, extent: TrainingExtent, budget: MemoryBudget) -> Counts:
        n_passes = extent.n_epochs
        if strategy == "restarts":
            n_passes *= math.ceil(self.settings.n_starts / extent.n_ranks)
        counts = self.network_counts(strategy, extent) | self.streaming_counts(strategy, extent, n_passes, budget)
        if self.data.entries_per_row is not None:
            counts["z"] = self.data.entries_per_row
        return counts | {"a": len(self.data.training.columns), "E_s": n_passes}

    def streaming_counts(self, strategy: str, extent: TrainingExtent, n_passes: int, budget: MemoryBudget) -> Counts:
        """Return the counts of the busiest rank's scratch traffic, if it trains on its rows so many times."""
        row_bytes = (self.data.encoding.n_inputs + 1) * self.settings.itemsize
        local_bytes = self._most_local_rows(strategy, extent) * row_bytes
        is_dense = self.data.entries_per_row is None
        spilled_bytes = local_bytes if is_dense and local_bytes > held_bytes(budget) else 0
        if extent.batch_size == extent.n_training_rows:
            return estimated_streaming(spilled_bytes, n_passes, budget)
        # Rows that are shuffled are first read and written once more, to sort them by their windows.
        return estimated_streaming(spilled_bytes, n_passes + 1, budget) | {"F_w": 2 * spilled_bytes}


def _estimate_epochs(
    settings: NetworkSettings, trial: TrainedWeights, allowed_epochs: int, row_fraction: float
) -> tuple[int, float]:
    """Return the epochs of a job that may stop early, and their relative error.

    The trial had this fraction of the job's rows, and would have been cut off after `allowed_epochs`.
    """
    trial_epochs = len(trial.losses)
    has_stopped_itself = trial_epochs < allowed_epochs
    if row_fraction == 1 and (has_stopped_itself or trial_epochs == settings.epochs):
        return trial_epochs, OBSERVED_UNCERTAINTY

    patience = settings.patience or 0
    if settings.target_loss is not None and trial.losses[-1, 0] <= settings.target_loss:
        n_epochs = trial_epochs * row_fraction  # The job has to see as many rows.
    elif has_stopped_itself:
        # More rows take fewer epochs to get as far, but can then get further.
        n_epochs = patience + (trial_epochs - patience) * math.sqrt(row_fraction)
    else:
        # Only a lower bound is known. Take its geometric mean with --epochs.
        n_epochs = math.sqrt(settings.epochs * (trial_epochs * math.sqrt(row_fraction) + patience))
    return min(settings.epochs, math.ceil(n_epochs)), EXTRAPOLATED_UNCERTAINTY


def _batch_size_variants(
    law: BatchSizeLaw, extent: TrainingExtent, settings: NetworkSettings
) -> dict[str, TrainingExtent]:
    """Return the extents with which other batch sizes reach the job's loss, by the flags that ask for them."""
    variants = {}
    for batch_size in sorted({*law.sizes, extent.batch_size}):
        n_epochs = math.ceil(extent.n_epochs * (law.rows_seen(batch_size) / law.rows_seen(extent.batch_size)))
        flags = f"--batch-size {batch_size}"
        if not settings.may_stop_early or n_epochs > settings.epochs:
            flags += f" --epochs {n_epochs}"
        variants[flags] = extent._replace(asked_batch_size=batch_size, n_epochs=n_epochs)
    return variants
