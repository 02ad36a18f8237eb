"""Run a job's pilot within its limits of time and memory, and make the job's prediction."""

import logging
import os
import time
from dataclasses import dataclass, replace
from functools import cache, partial

from bspmine.algorithms.costing import Cost, CountEstimator, EstimatedCounts, PilotResult, pilot_seconds, refusal_by
from bspmine.algorithms.data_kinds import Source
from bspmine.algorithms.family import AnyStrategy
from bspmine.data.sample_limit import MOST_BYTES, SampleLimit
from bspmine.data.tables.table import MAX_ROWS
from bspmine.execution.jobs import Job, describe
from bspmine.prediction.estimation import JobToPredict, check_devices, make_prediction
from bspmine.prediction.options import PilotOptions
from bspmine.prediction.pilot_inputs import PilotInput, pilot_input
from bspmine.prediction.target_memory import rank_budget
from bspmine.runtime import World, cgroups, resources
from bspmine.runtime.driver import without_progress
from bspmine.runtime.memory_budget import MemoryBudget, check_scratch
from bspmine.runtime.start import start
from costmodel.profile import Profile
from costmodel.program import Sequence
from costmodel.records import DataDescription
from costmodel.results import Prediction
from costmodel.search import SearchSpace
from costmodel.words import duration, size

FIRST_BYTES_A_SECOND = 2**18
"""A pilot with a time limit starts on so many bytes for each second, which even a slow one gets through."""
MEMORY_A_BYTE = 16
"""A pilot holds at most about so many bytes for each stored byte of its sample."""
_LEAST_SAMPLE_BYTES = 2**17
_LEAST_CPU_PART = 0.9
"""A pilot that had its core for less than this part of its time says nothing about the kernels' speed."""


@dataclass(frozen=True)
class PilotRun:
    """A pilot's result, and the limit that its sample had. `lacked_memory` is whether this host's stopped it."""

    result: PilotResult
    limit: SampleLimit
    lacked_memory: bool


def predict(
    job: Job, source: Source | None, options: PilotOptions, space: SearchSpace, deadline: float | None
) -> Prediction:
    """Predict a job on the allocations of a machine. `source` is None unless the job's data is in files."""
    machine = space.machine
    check_devices(job.resources.devices, machine)
    job.family.load_kernels()
    logging.getLogger("bspmine").info("running the pilot")
    with pilot_input(job, source, options) as given:
        run = _run_pilot(job, given, space, options.pilot_seconds)

    result = run.result
    costs = {
        strategy.name: result.costs.get(strategy.name) or strategy.load().cost(job.settings, job.resources.memory)
        for strategy in job.strategies
    }
    if given.is_in_memory:
        result, costs = _without_files(result, costs)
    to_predict = JobToPredict(
        job.family.name,
        job.describe(),
        _described(job, given, options, run),
        space,
        job.resources.devices,
        job.resources.memory,
        deadline,
    )
    prediction = make_prediction(to_predict, costs, result)
    if not given.is_in_memory:  # No command can run on data in memory.
        prediction.command = _command(job, options)
    prediction.basis = "stand-in" if options.rows or options.columns else "data"
    prediction.warnings += _warnings(job, options, run)
    return prediction


def _command(job: Job, options: PilotOptions) -> list[str]:
    """Return the job's arguments to `bspmine run`. Capitals stand for what the pilot had only a stand-in of."""
    command = [job.family.reference, "DATA" if options.rows else os.fspath(job.data), *job.flags]
    needs_target = job.data is None and job.family.synthetic_task(job.settings, job.reading) is not None
    if needs_target and "target" not in job.reading:
        command += ["--target", "COLUMN"]
    return command


def _without_files(result: PilotResult, costs: dict[str, Cost]) -> tuple[PilotResult, dict[str, Cost]]:
    """Take reading and writing out of a prediction, for a call whose data and result stay in memory."""
    remark = "The data is in memory, so no time is predicted for reading it or for writing the result."
    result = replace(
        result,
        libraries=[],
        shared_reading={},
        serial_reading={},
        reading_bytes=None,
        remarks=[*result.remarks, remark],
    )
    return result, {name: replace(cost, writing=Sequence()) for name, cost in costs.items()}


def _described(job: Job, given: PilotInput, options: PilotOptions, run: PilotRun) -> DataDescription:
    """Return what the prediction stores about the data that it is for."""
    rows = run.result.pilot.rows
    if given.is_in_memory:
        return DataDescription("the data", 0, f"{rows:,} rows {given.words}")
    data = describe(given.source)
    if not (options.rows or options.columns):
        return data
    name = "a stand-in" if job.data is None else os.fspath(job.data)
    return DataDescription(name, round(data.bytes * (rows / run.limit.real_rows)), f"{rows:,} rows of {given.words}")


def _warnings(job: Job, options: PilotOptions, run: PilotRun) -> list[str]:
    warnings = []
    if job.data is None:
        warnings.append("the counts that depend on the data are those of made-up rows; give a sample of yours")
    if run.result.pilot.rows > MAX_ROWS:
        warnings.append(f"`run` refuses data of more than {MAX_ROWS:,} rows, so this job can only be predicted")
    if run.lacked_memory:
        warnings.append(
            "this host has too little memory for the pilot to finish, so the job takes more time and memory than is "
            "predicted; predict on a node of the machine"
        )
    if run.limit.is_reached:
        warnings.append(f"the pilot's sample was cut to {size(run.limit.most_bytes)}{_why_cut(job, options, run)}")
    if options.pilot_seconds and run.result.pilot.seconds > options.pilot_seconds:
        warnings.append(f"even a small pilot took {duration(run.result.pilot.seconds)}")
    return warnings


def _why_cut(job: Job, options: PilotOptions, run: PilotRun) -> str:
    """Return the end of the warning about a sample that was cut. It names only a remedy that would help."""
    most_bytes = _most_sample_bytes(job)
    if 2 * run.limit.most_bytes > most_bytes:  # A sample is only drawn again if it can double.
        is_by_limit = most_bytes == (job.resources.memory or 0) // MEMORY_A_BYTE
        return f", as {'--memory' if is_by_limit else 'the memory of this host'} allows no larger one"
    if options.pilot_seconds:
        return "; give more --pilot-seconds"
    return ", which is the most without --pilot-seconds; give that for a larger one"


def _most_sample_bytes(job: Job) -> int:
    """Return the stored bytes of the largest sample that this host can mine, within the job's limit."""
    usable = _usable_memory()
    return min(job.resources.memory or usable, usable // 4) // MEMORY_A_BYTE


def _run_pilot(job: Job, given: PilotInput, space: SearchSpace, seconds: float | None) -> PilotRun:
    """Run the pilot. Given `seconds`, repeat it on a larger sample while it wants more and its pace allows that."""
    wanted_budget = _largest_budget(job, given.source, space.machine)
    budget = replace(wanted_budget, bytes=min(wanted_budget.bytes, _bytes_free_here()))
    most_bytes = _most_sample_bytes(job)
    sample_bytes: float = min(MOST_BYTES, most_bytes)
    if seconds:
        sample_bytes = min(sample_bytes, seconds * FIRST_BYTES_A_SECOND)

    began = time.perf_counter()
    while True:
        limit = SampleLimit(max(_LEAST_SAMPLE_BYTES, int(sample_bytes)), given.rows)
        result = _pilot_once(job, given.source.limited_to(limit), budget, seconds)
        result = _with_dry_runs_made(result, job, max(space.rank_counts))
        spent = time.perf_counter() - began
        seconds_left = (seconds or 0) - spent
        sample_bytes = min(most_bytes, sample_bytes * 0.6 * seconds_left / result.pilot.seconds)
        if not limit.is_reached or sample_bytes < 2 * limit.most_bytes:
            lacked_memory = result.is_cut_short and budget.bytes < wanted_budget.bytes
            return PilotRun(replace(result, pilot=replace(result.pilot, seconds=spent)), limit, lacked_memory)


def _pilot_once(job: Job, source: Source, budget: MemoryBudget, seconds: float | None = None) -> PilotResult:
    """Run the family's pilot, and add to its result what holds for any family.

    A strategy that is `counted_as` another gets that one's counts. Variants are not advised from made-up rows.
    """
    counted_as = {strategy.name: strategy.counted_as or strategy.name for strategy in job.strategies}
    counted = [job.family.strategies_named(name)[0] for name in dict.fromkeys(counted_as.values())]
    result = start(lambda world: _traced_pilot(world, job, source, counted, budget, seconds), 1)
    is_made_up = job.data is None

    def estimate_by(estimator: CountEstimator, strategy: str, ranks: int, budget: MemoryBudget) -> EstimatedCounts:
        estimated = estimator(counted_as[strategy], ranks, budget)
        problem = refusal_by(partial(job.settings.check_strategy, strategy)) or estimated.problem
        return EstimatedCounts(estimated.counts, problem, {} if is_made_up else estimated.variants)

    for_more_rows = result.for_more_rows
    if for_more_rows:
        result = replace(result, for_more_rows=lambda rows: partial(estimate_by, for_more_rows(rows)))
    remarks = list(result.remarks)
    if result.about_variants and not is_made_up:
        remarks.append(result.about_variants)
    skipped = [name for name in counted_as if counted_as[name] in result.skipped]
    return replace(
        result, estimate_counts=partial(estimate_by, result.estimate_counts), remarks=remarks, skipped=skipped
    )


def _traced_pilot(
    world: World, job: Job, source: Source, strategies: list[AnyStrategy], budget: MemoryBudget, seconds: float | None
) -> PilotResult:
    """Run the family's pilot, and keep its traces only if their times are those of one undisturbed thread."""
    pilot_seconds.set(seconds)
    began = time.perf_counter()
    cpu_began = time.process_time()
    result = job.family.pilot(world, source, job.settings, strategies, budget)
    had_own_core = time.process_time() - cpu_began > _LEAST_CPU_PART * (time.perf_counter() - began)
    is_comparable = had_own_core and job.settings.threads == 1
    return replace(result, traces=[*result.traces, world.trace()] if is_comparable else [])


def _with_dry_runs_made(result: PilotResult, job: Job, most_ranks: int) -> PilotResult:
    """Make each strategy's dry runs now, so that their time is the pilot's. The result keeps them."""
    if result.dry_runs is None:
        return result
    began = time.perf_counter()
    dry_runs = cache(result.dry_runs)
    for name in job.strategy_names:
        if name not in result.skipped:
            logging.getLogger("bspmine").info("making dry runs of %s", name)
            with without_progress():
                dry_runs(name, most_ranks)
    seconds = result.pilot.seconds + time.perf_counter() - began
    return replace(result, dry_runs=dry_runs, pilot=replace(result.pilot, seconds=seconds))


def _usable_memory() -> int:
    """Return the bytes that this process may take of its node, within its cgroup."""
    return int(min(resources.node_memory(), cgroups.own_allowance()))


def _bytes_free_here() -> int:
    """Return the bytes that the pilot may fill on this host."""
    node_bytes = resources.node_memory()
    allowance = _usable_memory()
    is_limited = allowance < node_bytes
    return MemoryBudget.of_node(node_bytes, allowance if is_limited else None, resources.resident_memory()).bytes


def _largest_budget(job: Job, source: Source, machine: Profile) -> MemoryBudget:
    """Return the budget of a rank that has one of the machine's nodes to itself. No placement gives a larger one."""
    if job.resources.memory:
        check_scratch(job.resources.scratch)
    rank_counts = {1, *(load.ranks for load in machine.loads)}  # A lone rank need not be the one that idles in least.
    idle_bytes = min(machine.startup(ranks, job.family.name, source.libraries)[1] for ranks in rank_counts)
    return replace(rank_budget(machine, 1, idle_bytes, job.resources.memory), scratch=job.resources.scratch)
