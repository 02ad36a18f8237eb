"""Time the real kernels on their workloads, which are small sample jobs on generated data.

A *round* runs every sample job once. Each job runs on a World of one rank, whose trace gives the units and the seconds
of each kernel. `kernel_fits` then turns those into rates.
"""

import logging
import sys
import time
from collections.abc import Iterable, Sequence
from contextlib import ExitStack
from dataclasses import replace
from importlib import import_module
from pathlib import Path

from bspmine.algorithms import FAMILIES
from bspmine.algorithms.family import AnyFamily, SampleJob
from bspmine.backend.kernel import KERNELS, load_workload
from bspmine.errors import warn
from bspmine.execution import balance
from bspmine.prediction.calibration.kernel_fits import FittedRates, RoundTotals, fit_rounds, fit_slowdown
from bspmine.runtime import World, random_stream, run
from bspmine.runtime.driver import without_progress
from bspmine.runtime.resources import release_memory
from costmodel.profile import KernelRate
from costmodel.trace import LabelTotals

SECONDS = 10.0
"""Rounds go on for about this long. The speed of a shared machine drifts, and a longer look averages that out."""
MOST_ROUNDS = 12
GPU_ROUNDS = 2

_Rounds = tuple[list[RoundTotals], list[RoundTotals]]
"""The rounds that a rank ran alone, and those that it ran together with all others."""

_log = logging.getLogger("bspmine")


def load_kernels(families: Iterable[AnyFamily] = FAMILIES.values()) -> None:
    """Import the kernels of these families, of their readers, and of sketches. That enters them in `KERNELS`."""
    import_module(f"{__package__}.basics")
    for family in families:
        family.load_kernels()
        family.data.load_kernels()


def measure_kernels(world: World, families: Sequence[AnyFamily], busy_ranks: int) -> dict[int, FittedRates]:
    """Return the rates of all loaded kernels, by the number of busy ranks on a node, which is 1 or `busy_ranks`."""
    with ExitStack() as stack:
        jobs: list[SampleJob] = []
        workload_of_job = []
        for workload in sorted({kernel.workload for kernel in KERNELS.values() if kernel.workload}):
            for job in stack.enter_context(load_workload(workload)(1)):
                jobs.append(job)
                workload_of_job.append(workload)

        # A machine's speed drifts. In a mixed order, each workload's jobs see all of a round, and not one moment of it.
        order = random_stream(0, "sample jobs").permutation(len(jobs))
        jobs = [jobs[index] for index in order]
        workload_of_job = [workload_of_job[index] for index in order]
        jobs_of_family = _jobs_of_family(families, workload_of_job) if world.rank == 0 else {}
        local_rounds = _time_rounds(world, jobs, least_rounds=1 if len(families) == 1 else 2)

    # A rank's samples take megabytes, so only the first rank gets them all.
    rounds_by_rank = world.gather_objects(local_rounds, label="samples")
    rates = _fit(rounds_by_rank, busy_ranks, jobs_of_family) if rounds_by_rank else None
    return world.broadcast_object(rates, label="rates")


def warn_of_untimed_kernels(families: Sequence[AnyFamily], rates: list[KernelRate]) -> None:
    """Warn of each plug-in that has kernels which got no rates. Its kernels are those from the files in its folder."""
    timed = {rate.kernel for rate in rates}
    for family in families:
        if not family.code_file:
            continue
        own = _kernels_in(family.code_file.parent)
        untimed = sorted(own - timed)
        if own and not untimed:
            continue
        which = "only some" if own & timed else "none"
        cause = f"no workload calls {', '.join(untimed)}" if untimed else "it declares none"
        warn(
            f"calibration has timed {which} of the kernels of {family.name}, as {cause}; "
            'declare @kernel(…, workload="MODULE:NAME"), or leave their rates to the pilot of `predict`'
        )


def _kernels_in(folder: Path) -> set[str]:
    """Return the names of the kernels that are declared under a folder, apart from bspmine's own."""
    names = set()
    for name, kernel in KERNELS.items():
        module = kernel.cpu.__module__
        file = getattr(sys.modules.get(module), "__file__", None)
        if file and not module.startswith("bspmine.") and Path(file).resolve().is_relative_to(folder.resolve()):
            names.add(name)
    return names


def _fit(
    rounds_by_rank: list[_Rounds], busy_ranks: int, jobs_of_family: dict[str, list[int]]
) -> dict[int, FittedRates]:
    """Return the rates by the number of busy ranks, from what `_time_rounds` has returned on each rank."""
    alone_by_rank, together_by_rank = zip(*rounds_by_rank, strict=True)
    while_busy = fit_rounds(together_by_rank, busy_ranks, jobs_of_family)
    if len(rounds_by_rank) == 1:
        return {1: replace(while_busy, slowdown=fit_slowdown(together_by_rank, together_by_rank[0]))}

    alone = [totals for rounds in alone_by_rank for totals in rounds]
    together = [totals for rounds in together_by_rank for totals in rounds]
    slowdown_alone = fit_slowdown([alone], alone)
    slowdown_while_busy = max(slowdown_alone, fit_slowdown(together_by_rank, alone))
    if _mean_seconds(alone) > _mean_seconds(together):
        # Busy neighbours do not make a rank faster. So this is drift, and all rounds say more than either kind does.
        alone += together
        while_busy = replace(fit_rounds([alone], busy_ranks, jobs_of_family), imbalance=while_busy.imbalance)
    return {
        1: replace(fit_rounds([alone], 1, {}), slowdown=slowdown_alone),
        busy_ranks: replace(while_busy, slowdown=slowdown_while_busy),
    }


def _jobs_of_family(families: Sequence[AnyFamily], workload_of_job: list[str]) -> dict[str, list[int]]:
    """Return the indices of the sample jobs that are typical of each built-in family.

    They are the jobs in the workload of the kernel on which the family's probe spends the most time.
    """
    indices = {}
    for family in families:
        if not family.code_file:
            calls = [call for totals in _traced(family.probe(1)) for call in totals.kernels.items()]
            if not calls:  # The family declares no kernels, so its pilot times all of its work.
                continue
            main_kernel, _ = max(calls, key=lambda call: call[1].seconds)
            main_workload = KERNELS[main_kernel].workload
            indices[family.name] = [i for i, workload in enumerate(workload_of_job) if workload == main_workload]
    return indices


def _time_rounds(world: World, jobs: list[SampleJob], least_rounds: int) -> _Rounds:
    """Return this rank's rounds of both kinds.

    The two kinds alternate, so that both see the same drift. The ranks take turns at running alone.
    """
    alone = []
    together = []
    began = time.monotonic()
    for index in range(MOST_ROUNDS):
        if world.rank == 0:
            _log.info(f"timing kernels, round {index + 1}")
        totals = []
        for job in jobs:
            world.barrier(label="job")
            totals.append(_traced(job))
        together.append(totals)
        if world.size > 1 and world.rank == index % world.size:
            alone.append([_traced(job) for job in jobs])
        seconds = world.allreduce(time.monotonic() - began, "max", label="time").item()
        if seconds > SECONDS and len(together) >= least_rounds:
            break
    return alone, together


def _mean_seconds(rounds: list[RoundTotals]) -> float:
    return sum(totals.computing for jobs in rounds for labels in jobs for totals in labels) / len(rounds)


def measure_gpu_kernels(world: World) -> list[KernelRate]:
    """Return the rates of kernels on this rank's GPU. Small jobs show the cost of a call, and large ones the rest."""
    with ExitStack() as stack:
        jobs = []
        for workload in sorted({kernel.workload for kernel in KERNELS.values() if kernel.workload and kernel.gpu}):
            for scale in (1, balance.GPU_SCALE):
                sample_jobs = stack.enter_context(load_workload(workload)(scale))
                jobs += [balance.on_own_device(world, job) for job in sample_jobs]
        for job in jobs:  # This round only warms up.
            _traced(job)
        rounds = [[_traced(job) for job in jobs] for _ in range(GPU_ROUNDS)]
    return [replace(rate, rank_class="gpu") for rate in fit_rounds([rounds], 1, {}).kernels]


def _traced(job: SampleJob) -> list[LabelTotals]:
    """Run a sample job on one rank and one thread, and return the totals of each of its labels."""
    release_memory()  # A real run is a new process, which pays for each page that it touches for the first time.
    with without_progress():
        return run(job, n_ranks=1, threads=1).trace.ranks[0].labels
