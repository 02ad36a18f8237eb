"""The steps that every job goes through on each of its ranks: start up, read, choose a strategy, and mine.

The command calls `mine` from `runs`, which adds the folder of results. The functions and the estimators call it from
`calls`, which returns the result.
"""

import logging
import math
from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING, Any, TypeVar

from bspmine.algorithms.choosing import CandidateStrategies, StrategyChoice
from bspmine.algorithms.data_kinds import Reader
from bspmine.algorithms.family import AnyStrategy
from bspmine.execution.balance import Balance, balance
from bspmine.execution.jobs import Job
from bspmine.execution.weighing import fastest
from bspmine.runtime.budget_agreement import agree_on_budget
from bspmine.runtime.resources import limited

if TYPE_CHECKING:
    from bspmine.runtime import Checkpoints, World

T = TypeVar("T")

_log = logging.getLogger("bspmine")


@dataclass(frozen=True)
class Plan:
    """What the caller of `mine` decides beyond the job.

    Attributes
    ----------
    read
        Returns this rank's shard of the data.
    checkpoints_for
        Returns the checkpoints for this rank's data and the chosen strategy's name, if any are kept.
    announce
        The first rank calls it with the data, and with lines about the devices and the strategy.
    is_verbose
        Whether those lines also say what the user did not ask about: that all ranks are on CPUs, and why "auto" chose.
    reason
        Why only one strategy is open, if the user did not choose it.
    predicted_peak
        A rank's predicted peak memory. If that fits in the cgroup's limit, nothing is sent to the disk.
    """

    read: Reader[Any]
    checkpoints_for: Callable[[Any, str], "Checkpoints"] | None = None
    announce: Callable[[Any, list[str]], None] | None = None
    is_verbose: bool = False
    reason: str | None = None
    predicted_peak: float = math.inf


@dataclass(frozen=True)
class Mined:
    """This rank's data and the result, with how it was reached. The three times are by `world.clock`.

    `read_before` and `opened_before` are the rank's counts of bytes and files at the end of its start-up.
    """

    data: Any
    result: Any
    strategy: AnyStrategy
    reason: str | None
    balance: Balance
    loaded_at: float
    read_at: float
    chosen_at: float
    read_before: int
    opened_before: int | None


def mine(world: "World", job: Job, plan: Plan) -> Mined:
    """Run a job. All ranks call this together, and all get the result."""
    with world.phase("startup"):
        balanced = _start_up(world, job, plan)
    read_before = world.recorder.usage.read_bytes()
    opened_before = world.recorder.usage.opened_files()
    loaded_at = world.clock()

    with world.phase("read"):
        data = balanced.read(world, job.family.data, plan.read)
        world.barrier(label="read")
    read_at = world.clock()

    with ExitStack() as stack:
        with world.phase("startup"):
            choice = _choose(world, job, data)
            read_so_far = world.recorder.usage.read_bytes()
            name, why = settled(world, job.family.name, choice)
            read_before += world.recorder.usage.read_bytes() - read_so_far  # A profile is no data.
            (strategy,) = job.family.strategies_named(name)
            reason = why or plan.reason
            job.settings.check_strategy(strategy.name)
            job.family.check_data(world, data, job.settings, job.reading)
            checkpoints = plan.checkpoints_for(data, strategy.name) if plan.checkpoints_for else None
            read_so_far = world.recorder.usage.read_bytes()
            stack.enter_context(limited(world.threads))  # This also caps the libraries that reading has loaded.
            read_before += world.recorder.usage.read_bytes() - read_so_far  # Their list in /proc is no data.
            if world.rank == 0:
                _announce(plan, data, balanced, strategy, reason)
        chosen_at = world.clock()
        result = job.family.mine(world, strategy, data, job.settings, checkpoints)
    return Mined(data, result, strategy, reason, balanced, loaded_at, read_at, chosen_at, read_before, opened_before)


def _start_up(world: "World", job: Job, plan: Plan) -> Balance:
    """Take the devices and load the code. The memory budget comes last, since loaded code counts against it."""
    resources = job.resources
    balanced = balance(world, job.family, resources.devices, resources.shares)
    for strategy in job.strategies:
        strategy.load()
    agree_on_budget(world, resources.memory, resources.scratch)
    if world.budget.limit and plan.predicted_peak <= world.budget.limit:
        world.budget = world.budget.in_memory()
    world.barrier(label="loaded")
    return balanced


def _choose(world: "World", job: Job, data: Any) -> StrategyChoice:
    """Return the family's choice. If only one strategy is open, there is no reason to give."""
    if len(job.strategies) == 1:
        return job.strategies[0].name, ""
    return job.family.choose(world, data, job.settings)


def settled(world: "World", algorithm: str, choice: StrategyChoice) -> tuple[str, str]:
    """Return a strategy's name and the reason. The first rank prices any candidates, as profiles differ by node."""
    if isinstance(choice, CandidateStrategies):
        return on_first_rank(world, partial(fastest, world, algorithm, choice), "choice")
    return choice


def _announce(plan: Plan, data: Any, balanced: Balance, strategy: AnyStrategy, reason: str | None) -> None:
    if plan.announce is None:
        _log.info("%s; %s: %s", balanced, strategy.name, reason or "as asked")
        return
    lines = []
    if plan.is_verbose or not balanced.is_plain:
        lines.append(str(balanced))
    if reason and (plan.is_verbose or plan.reason):
        lines.append(f"{strategy.name}: {reason}")
    plan.announce(data, lines)


def on_first_rank(world: "World", task: Callable[[], T], label: str) -> T:
    """Do a task on the first rank, and give all ranks its result. This spares a shared file system p equal requests."""
    own = task() if world.rank == 0 else None
    return world.broadcast_object(own, label=label)
