"""Estimate one whole run of a job, from start-up to writing, by its strategy's formulas and a pilot's counts."""

import functools
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any

from bspmine.algorithms.costing import Cost, CountEstimator, EstimatedCounts, PilotResult
from bspmine.data.tables.table import VALUES_BUDGET_DIVISOR
from bspmine.errors import InputError
from bspmine.execution.balance import PROBE_SECONDS
from bspmine.prediction.target_memory import rank_budget, why_over_share
from bspmine.runtime.devices import DeviceRequest
from bspmine.runtime.memory_budget import LEAST, RESERVE, MemoryBudget
from costmodel.estimates import FirstTouch, OtherPhases, estimate_run
from costmodel.expressions import evaluate
from costmodel.findings import ParameterValues
from costmodel.measuring import total
from costmodel.prediction_record import Estimate, Variant
from costmodel.profile import Profile
from costmodel.records import Configuration, DataDescription, StoredCounts
from costmodel.search import SearchSpace
from costmodel.timing import RankClass, planned_classes, predicted_times

ROWS = "rows"
"""The one parameter of a job that its findings vary."""
WORTH_OTHER_FLAGS = 0.05
"""Other flags than the job's own are advised only if they save this fraction of the algorithm's time."""
SAMPLING_MARGIN = 0.1
"""A run whose sizes come from a sample must pass its checks with this fraction of its budget to spare."""


@dataclass(frozen=True)
class JobToPredict:
    """A job, and the conditions that it is predicted for.

    Attributes
    ----------
    algorithm, options, data
        The job as its run would record it.
    space, devices
        The machine with the allocations to try on it, and the devices of the ranks.
    memory_limit, deadline
        The user's --memory in bytes and --deadline in seconds, if they were given.
    """

    algorithm: str
    options: dict[str, str]
    data: DataDescription
    space: SearchSpace
    devices: DeviceRequest = field(default_factory=DeviceRequest)
    memory_limit: int | None = None
    deadline: float | None = None


@dataclass(frozen=True)
class RunEstimator:
    """It estimates whole runs of one job, from start-up to writing. `costs` has each strategy's formulas."""

    job: JobToPredict
    costs: Mapping[str, Cost]
    pilot: PilotResult

    def estimate(self, configuration: Configuration, profile: Profile, values: ParameterValues) -> Estimate:
        """Estimate a run under a profile's placement. If `values` has a number of `ROWS`, the data has that size."""
        ranks = configuration.ranks
        cost = self.costs[configuration.strategy]
        startup_seconds, idle_bytes = profile.startup(ranks, self.job.algorithm, self.pilot.libraries)
        growth = values[ROWS] / self.pilot.pilot.rows if ROWS in values else 1.0
        budget, why_no_budget = self._budget_for(configuration, profile, idle_bytes)
        counted = self._counts_for(configuration, budget, growth)

        classes = planned_classes(profile, ranks, configuration.gpu_ranks)
        largest_fraction = max(rank_class.largest_fraction for rank_class in classes)
        counts_of_largest = {**counted.counts, "p": ranks, "s": largest_fraction}
        read_seconds = self._read_seconds(profile, ranks)
        if configuration.gpu_ranks and profile.gpus:
            startup_seconds += profile.gpus.startup_seconds
        if len(classes) > 1:
            # Ranks of unequal speed time themselves, read equal shards, and then move rows to the faster ones.
            startup_seconds += PROBE_SECONDS
            moved_bytes = (largest_fraction - 1 / ranks) * self.pilot.data_bytes
            read_seconds += sum(profile.exchange_seconds("alltoall", ranks, moved_bytes))
        write_seconds = _write_seconds(cost, counted.counts, profile, ranks)

        peak_bytes = idle_bytes + self._data_bytes(cost, counts_of_largest, budget, growth)
        needed_bytes = peak_bytes + round(evaluate(cost.unfilled, counts_of_largest)) + RESERVE
        problem = why_no_budget or counted.problem or self._why_too_close(configuration, budget)
        if budget.limit and not problem:  # The run keeps on the disk what does not fit.
            peak_bytes = min(peak_bytes, budget.limit)
            needed_bytes = min(needed_bytes, budget.limit)
        problem = problem or why_over_share(needed_bytes, profile, ranks)

        times = total(predicted_times(cost.algorithm, counted.counts, profile, classes))
        in_mining, in_writing = self._new_bytes(cost, counts_of_largest, peak_bytes - idle_bytes, budget, growth)
        first_touch = _first_touch(in_mining, profile)
        write_seconds += _first_touch(in_mining + in_writing, profile).charged - first_touch.charged
        estimate = estimate_run(
            configuration,
            times,
            counted.counts,
            profile,
            OtherPhases(startup_seconds, growth * read_seconds, write_seconds),
            peak_bytes,
            self.pilot.uncertainty,
            problem,
            first_touch,
        )
        variant = _faster_variant(cost, counted, profile, classes, times.seconds)
        if variant:
            variant.seconds += first_touch.charged
        return replace(estimate, variant=variant)

    @functools.cached_property
    def _estimate_counts(self) -> CountEstimator:
        return functools.cache(self.pilot.estimate_counts)

    def _budget_for(
        self, configuration: Configuration, profile: Profile, idle_bytes: int
    ) -> tuple[MemoryBudget, str | None]:
        """Return the ranks' budget. If --memory leaves them too little, return the least one and a run's refusal."""
        limit = self.job.memory_limit
        try:
            return rank_budget(profile, configuration.ranks, idle_bytes, limit, configuration.gpu_ranks), None
        except InputError as refusal:
            return MemoryBudget(LEAST, limit=limit), str(refusal)

    def _counts_for(self, configuration: Configuration, budget: MemoryBudget, growth: float) -> EstimatedCounts:
        """Return the counts of a run on `growth` times the rows."""
        strategy = configuration.strategy
        if growth > 1 and self.pilot.for_more_rows:
            return self.pilot.for_more_rows(growth * self.pilot.pilot.rows)(strategy, configuration.ranks, budget)
        counted = self._estimate_counts(strategy, configuration.ranks, budget)
        if growth == 1:
            return counted
        return EstimatedCounts(_scaled(counted.counts, self.costs[strategy].growing, growth), problem=None)

    def _why_too_close(self, configuration: Configuration, budget: MemoryBudget) -> str | None:
        """Return a sentence if a run passes its checks by less than the pilot's sample may be off."""
        if self.pilot.pilot.rows_mined >= self.pilot.pilot.rows:
            return None
        smaller = replace(budget, bytes=int((1 - SAMPLING_MARGIN) * budget.bytes))
        problem = self._estimate_counts(configuration.strategy, configuration.ranks, smaller).problem
        if problem is None:
            return None
        return f"it is too near a limit to tell from a sample; with a budget {SAMPLING_MARGIN:.0%} smaller, {problem}"

    def _data_bytes(self, cost: Cost, counts: dict[str, Any], budget: MemoryBudget, growth: float) -> int:
        """Return the largest rank's peak above its idle size, which comes while it mines or while it reads."""
        shard_fraction = counts["s"] * growth
        mining_bytes = float(evaluate(cost.memory, counts))
        if not budget.limit:
            mining_bytes -= shard_fraction * self.pilot.spared_bytes
        if not self.pilot.reading_bytes:
            return round(mining_bytes)
        shard_bytes = min(mining_bytes, shard_fraction * self.pilot.data_bytes)
        return round(max(mining_bytes, shard_bytes + self.pilot.reading_bytes(counts["p"], budget)))

    def _new_bytes(
        self, cost: Cost, counts: dict[str, Any], held_bytes: int, budget: MemoryBudget, growth: float
    ) -> tuple[float, float]:
        """Return the bytes that a rank fills for the first time while it mines, and while it writes.

        It has `held_bytes` at its peak. Reading has filled its shard, or under a limit the part that is not spilled.
        """
        shard_bytes = counts["s"] * growth * self.pilot.data_bytes
        if budget.limit:
            shard_bytes = min(shard_bytes, budget.bytes / VALUES_BUDGET_DIVISOR)
        mining_bytes: float = held_bytes
        if cost.mining_memory is not None:
            mining_bytes = min(held_bytes, float(evaluate(cost.mining_memory, counts)))
        return max(0.0, mining_bytes - shard_bytes), held_bytes - mining_bytes

    def _read_seconds(self, profile: Profile, ranks: int) -> float:
        """Return the time of parsing, or that of the file system if it is the slower."""
        in_kernels = 0.0
        for work_by_kernel, divided_among in ((self.pilot.shared_reading, ranks), (self.pilot.serial_reading, 1)):
            for kernel, work in work_by_kernel.items():
                in_kernels += profile.kernel_seconds(kernel, work.units, ranks, work.calls) / divided_among
        parsing = in_kernels * (1 + profile.load_figure("glue", ranks)) * (1 + profile.load_figure("imbalance", ranks))
        return max(parsing, profile.file_seconds(self.job.data.bytes / ranks, ranks))


def _first_touch(n_bytes: float, profile: Profile) -> FirstTouch:
    warm_bytes = min(n_bytes, profile.warm_bytes)
    return FirstTouch((n_bytes - warm_bytes) * profile.first_touch_seconds, warm_bytes * profile.first_touch_seconds)


def _write_seconds(cost: Cost, counts: StoredCounts, profile: Profile, ranks: int) -> float:
    """Return the time in which the first rank writes the result, and all ranks then score it on their CPUs."""
    writing = predicted_times(cost.writing, counts, profile, planned_classes(profile, 1))
    scoring = predicted_times(cost.scoring, counts, profile, planned_classes(profile, ranks))
    return total(writing).seconds + total(scoring).seconds


def _scaled(counts: StoredCounts, growing: frozenset[str], growth: float) -> StoredCounts:
    """Return the counts for `growth` times as many rows. Only the symbols in `growing` change."""
    scaled = dict(counts)
    for name, value in counts.items():
        if name in growing:
            scaled[name] = [entry * growth for entry in value] if isinstance(value, list) else value * growth
    return scaled


def _faster_variant(
    cost: Cost, counted: EstimatedCounts, profile: Profile, classes: list[RankClass], own_seconds: float
) -> Variant | None:
    """Return the flags with which the algorithm reaches its goal soonest, if they clearly beat the job's own."""
    variants = [
        Variant(flags, total(predicted_times(cost.algorithm, counts, profile, classes)).seconds)
        for flags, counts in counted.variants.items()
    ]
    faster = [variant for variant in variants if variant.seconds < (1 - WORTH_OTHER_FLAGS) * own_seconds]
    return min(faster, key=lambda variant: variant.seconds, default=None)
