"""Put a pilot's counts and a machine's rates into each strategy's formula."""

import logging
import math
import numbers
import re
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path
from typing import Any

from bspmine.algorithms.costing import Cost, Outlook, Survey
from bspmine.errors import InputError
from bspmine.lazy import resolve
from bspmine.planning.balance import PROBE_SECONDS
from bspmine.planning.calibration import nominal
from bspmine.planning.jobs import Job, describe
from bspmine.runtime import resources
from bspmine.runtime.room import Room, check_scratch
from bspmine.runtime.start import start
from costmodel.expressions import evaluate
from costmodel.files import write_text
from costmodel.profile import KernelRate, Profile
from costmodel.program import to_json
from costmodel.records import Choice, Estimate, Prediction, Seconds
from costmodel.timing import planned_classes, predicted_times, total
from costmodel.words import plural

MAX_RANKS = 2**20
WORTH_MORE_RANKS = 0.05
"""More ranks, or GPUs, are recommended only if they save this much of the time."""
DEVIATIONS = 1.645
"""The interval is meant to hold nine times in ten."""
EXTRAPOLATION_ERROR = 0.1
"""Added, in quadrature, for each doubling of the ranks past those calibrated. An allowance, not a measurement."""


def check_ranks(ranks: Iterable[int]) -> list[int]:
    listed = list(ranks)
    if not listed or not all(isinstance(p, numbers.Integral) and 1 <= p <= MAX_RANKS for p in listed):
        raise InputError(f"--ranks takes whole numbers from 1 to {MAX_RANKS:,}, such as 1,2,4")
    return sorted({int(p) for p in listed})


def predict(job: Job, source: Any, profile: Profile, ranks: list[int] | None) -> Prediction:
    """By default, for the powers of two up to the ranks that were calibrated."""
    ranks = ranks or sorted({profile.ranks, *(2**i for i in range(profile.ranks.bit_length()))})
    if job.request.device == "gpu" and not profile.gpus:
        raise InputError("--device gpu, but the profile has no GPU; calibrate where there is one")
    logging.getLogger("bspmine").info("running the pilot")
    pilot, room = resolve(job.family.pilot), _room(job, source, profile)
    survey: Survey = start(lambda world: pilot(world, source, job.settings, job.seed, job.strategies, room), n_ranks=1)
    outlooks = {
        (each.name, p): found for each in job.strategies for p in ranks if (found := survey.outlook(each.name, p))
    }
    costs: dict[str, Cost] = {
        each.name: resolve(each.cost)(job.settings, job.budget)
        for each in job.strategies
        if (each.name, ranks[0]) in outlooks
    }
    borrowed = nominal.missing_from(profile)
    rates = replace(profile, kernels=profile.kernels + borrowed)
    estimates = [
        _estimate(Choice(name, p, gpus), costs[name], survey, outlook, rates, job.budget)
        for (name, p), outlook in outlooks.items()
        for gpus in _gpu_ranks(job, profile, p)
    ]
    best = _best(estimates)
    formulas = {name: to_json(cost.algorithm) for name, cost in costs.items()}
    used = set(re.findall(r"\w+", str([formulas, *((to_json(each.writing), each.memory) for each in costs.values())])))
    return Prediction(
        algorithm=job.family.name,
        recommended=Choice(best.strategy, best.ranks, best.gpu_ranks),
        predictions=estimates,
        data=describe(source),
        options=job.describe(),
        pilot=survey.pilot,
        counts=estimates[0].counts,
        symbols={name: meaning for cost in costs.values() for name, meaning in cost.symbols.items() if name in used},
        formulas=formulas,
        machine=profile,
        borrowed=borrowed,
        warnings=_warnings(job, best, costs, borrowed),
    )


def _idle_bytes(profile: Profile, libraries: Iterable[str], ranks: int) -> int:
    return round(profile.load_figure("idle_bytes", ranks)) + sum(profile.libraries.get(n, (0, 0))[1] for n in libraries)


def _room(job: Job, source: Any, profile: Profile) -> Room:
    if job.budget is None:
        return Room.of_node(resources.node_memory())
    check_scratch(job.scratch)
    return Room.within(job.budget, _idle_bytes(profile, source.libraries, profile.ranks), job.scratch)


def _best(estimates: list[Estimate]) -> Estimate:
    """Of those that would finish, if any would."""
    sound = [estimate for estimate in estimates if estimate.problem is None] or estimates
    fastest = min(estimate.seconds.total for estimate in sound)
    return min(
        (estimate for estimate in sound if estimate.seconds.total <= fastest * (1 + WORTH_MORE_RANKS)),
        key=lambda estimate: (estimate.ranks, estimate.gpu_ranks, estimate.seconds.total),
    )


def _warnings(job: Job, best: Estimate, costs: dict[str, Cost], borrowed: list[KernelRate]) -> list[str]:
    warnings = [f"by the pilot, this job will not finish: {best.problem}"] if best.problem else []
    if skipped := [strategy.name for strategy in job.strategies if strategy.name not in costs]:
        warnings.append(f"the pilot ran out of memory for {', '.join(skipped)}, so there is no prediction for them")
    if borrowed:
        kernels = plural(len({rate.kernel for rate in borrowed}), "kernel")
        warnings.append(f"the profile lacks {kernels}, whose rates are nominal; run `bspmine calibrate` again")
    return warnings


def _gpu_ranks(job: Job, profile: Profile, ranks: int) -> list[int]:
    """How many of the ranks have a GPU: as a run with these options would, and what is worth weighing with that."""
    request = job.request
    if request.device == "cpu" or not profile.gpus:
        return [0]
    if request.gpu_ranks is None:
        options = {ranks} if request.device == "gpu" else {ranks, min(ranks, profile.gpus.count)}
    else:
        options = {sum(rank < ranks for rank in request.gpu_ranks)}
    return sorted(options if request.device == "gpu" else {0, *options})


def _estimate(
    choice: Choice, cost: Cost, survey: Survey, outlook: Outlook, profile: Profile, budget: int | None
) -> Estimate:
    ranks, classes = choice.ranks, planned_classes(profile, choice.ranks, choice.gpu_ranks)
    share = max(each.share for each in classes)
    counts = {**outlook.counts, "p": ranks, "s": share}
    startup, reading = profile.load_figure("startup_seconds", ranks), _reading_seconds(survey, profile, ranks)
    startup += sum(profile.libraries.get(name, (0.0, 0))[0] for name in survey.libraries)
    peak = _idle_bytes(profile, survey.libraries, ranks) + round(float(evaluate(cost.memory, counts)))
    if choice.gpu_ranks and profile.gpus:
        startup += profile.gpus.startup_seconds
    if len(classes) > 1:  # the ranks time themselves, and the rows that they read evenly move to the fastest
        startup += PROBE_SECONDS
        reading += sum(profile.exchange_seconds("alltoall", ranks, (share - 1 / ranks) * survey.data_bytes))
    phases = (
        startup,
        reading,
        total(predicted_times(cost.algorithm, counts, profile, classes)).seconds,
        total(predicted_times(cost.writing, counts, profile, planned_classes(profile, 1))).seconds,
    )
    seconds = Seconds(*phases, total=sum(phases))
    error = math.hypot(
        profile.load_figure("spread", ranks),
        survey.uncertainty * (seconds.algorithm + seconds.write) / seconds.total,
        EXTRAPOLATION_ERROR * max(0.0, math.log2(ranks / profile.ranks)),
    )
    factor = math.exp(DEVIATIONS * error)
    return Estimate(
        choice.strategy,
        ranks,
        choice.gpu_ranks,
        *cost.algorithm.traffic(counts),
        seconds=seconds,
        interval=(seconds.total / factor, seconds.total * factor),
        peak_memory_bytes=min(peak, budget) if budget and not outlook.problem else peak,
        extrapolated=ranks > profile.ranks,
        counts=outlook.counts,
        problem=outlook.problem,
    )


def _reading_seconds(survey: Survey, profile: Profile, ranks: int) -> float:
    seconds = sum(
        profile.kernel_seconds(kernel, work.units, ranks, work.calls) / sharing
        for works, sharing in ((survey.shared_reading, ranks), (survey.serial_reading, 1))
        for kernel, work in works.items()
    )
    return seconds * (1 + profile.load_figure("glue", ranks)) * (1 + profile.load_figure("imbalance", ranks))


def save(prediction: Prediction, folder: Path) -> Path:
    """Write prediction.json and its report. Returns the report's path."""
    from costmodel.report.pages import prediction_page

    page = prediction_page(prediction)
    prediction.save(folder / "prediction.json")
    write_text(folder / "report.html", page)
    return folder / "report.html"
