"""Put a pilot's counts and a machine's rates into each strategy's formula."""

import logging
import math
import numbers
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from bspmine.algorithms.costing import Cost, Survey
from bspmine.errors import InputError
from bspmine.lazy import resolve
from bspmine.planning.jobs import Job, describe
from bspmine.runtime.start import start
from costmodel.expressions import evaluate
from costmodel.files import write_text
from costmodel.profile import Profile
from costmodel.program import to_json
from costmodel.records import Choice, Estimate, Prediction, Seconds
from costmodel.timing import predicted_times, total

MAX_RANKS = 2**20
WORTH_MORE_RANKS = 0.05
"""More ranks are recommended only if they save this much of the time."""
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
    logging.getLogger("bspmine").info("running the pilot")
    pilot = resolve(job.family.pilot)
    survey: Survey = start(lambda world: pilot(world, source, job.settings, job.seed), n_ranks=1)
    costs: dict[str, Cost] = {strategy.name: resolve(strategy.cost) for strategy in job.strategies}
    estimates = [_estimate(name, cost, survey, profile, p) for name, cost in costs.items() for p in ranks]
    fastest = min(estimate.seconds.total for estimate in estimates)
    best = min(
        (estimate for estimate in estimates if estimate.seconds.total <= fastest * (1 + WORTH_MORE_RANKS)),
        key=lambda estimate: (estimate.ranks, estimate.seconds.total),
    )
    return Prediction(
        algorithm=job.family.name,
        recommended=Choice(best.strategy, best.ranks),
        predictions=estimates,
        data=describe(source),
        options=job.settings.describe(),
        pilot=survey.pilot,
        counts=survey.counts,
        symbols={symbol: meaning for cost in costs.values() for symbol, meaning in cost.symbols.items()},
        formulas={name: to_json(cost.algorithm) for name, cost in costs.items()},
        machine=profile,
    )


def _estimate(strategy: str, cost: Cost, survey: Survey, profile: Profile, ranks: int) -> Estimate:
    counts = {**survey.counts, "p": ranks, "s": 1 / ranks}
    phases = (
        profile.load_figure("startup_seconds", ranks),
        _reading_seconds(survey, profile, ranks),
        total(predicted_times(cost.algorithm, counts, profile, ranks)).seconds,
        total(predicted_times(cost.writing, counts, profile, 1)).seconds,
    )
    seconds = Seconds(*phases, total=sum(phases))
    error = math.hypot(
        profile.load_figure("spread", ranks),
        survey.uncertainty * (seconds.algorithm + seconds.write) / seconds.total,
        EXTRAPOLATION_ERROR * max(0.0, math.log2(ranks / profile.ranks)),
    )
    factor = math.exp(DEVIATIONS * error)
    return Estimate(
        strategy,
        ranks,
        *cost.algorithm.traffic(counts),
        seconds=seconds,
        interval=(seconds.total / factor, seconds.total * factor),
        peak_memory_bytes=round(profile.load_figure("idle_bytes", ranks) + float(evaluate(cost.memory, counts))),
        extrapolated=ranks > profile.ranks,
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
