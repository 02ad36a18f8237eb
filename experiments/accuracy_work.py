"""Is the work predicted rightly? Each prediction is set against the trace of its full job, on simulated ranks.

One nominal profile prices both, so no figure here has any timing noise. The traces are kept in the study's folder.
"""

import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from accuracy_cases import Job, data_of, requests_of

import bspmine
from bspmine.algorithms import FAMILIES
from bspmine.execution import jobs
from bspmine.prediction.calibration import profiles
from bspmine.prediction.simulating import rehearse
from bspmine.runtime.simulation import Simulation
from costmodel.measuring import StepTimes, total
from costmodel.pricing import priced_times
from costmodel.program_json import from_json
from costmodel.records import load_run
from costmodel.results import Prediction
from costmodel.timing import planned_classes, predicted_times

MACHINE = "infiniband"
RANKS = (1, 2, 16, 64, 1024)
LEAST_GROWTH = 9.9
"""A case counts if its job has ten times the rows that the pilot mined. The count of all rows is an estimate."""


@dataclass
class WorkCase:
    """A strategy on so many ranks, with each label's times as predicted and as priced from the full job's trace."""

    job: Job
    strategy: str
    ranks: int
    predicted: dict[str, StepTimes]
    priced: dict[str, StepTimes]
    iteration_ratio: float
    growth: float
    predict_seconds: float

    @property
    def error(self) -> float:
        """The error of w + h·g + ℓ. If the job decides its own iterations, the prediction is given the true number."""
        return total(self.predicted).seconds / total(self.priced).seconds - 1

    @property
    def w_error(self) -> float:
        return total(self.predicted).w / total(self.priced).w - 1


def cases_of(job: Job, folder: Path, public: Path) -> Iterator[WorkCase]:
    data = data_of(job, folder, public)
    first_strategy = FAMILIES[job.algorithm].strategies[0].name
    for strategies, options in requests_of(job):
        began = time.perf_counter()
        plan = bspmine.predict(job.algorithm, data, ranks=RANKS, machine=MACHINE, **options)
        predict_seconds = time.perf_counter() - began
        for strategy in strategies:
            most_ranks = job.most_simulated if strategy == first_strategy else job.most_of_others
            for ranks in (ranks for ranks in RANKS if ranks <= most_ranks):
                run_folder = folder / "traces" / f"{job.name} {strategy} {ranks}"
                if not run_folder.exists():
                    _simulate(job, data, {**options, "strategy": strategy}, ranks, run_folder)
                yield _case(job, plan, run_folder, predict_seconds)


def _simulate(job: Job, data: Path, options: dict[str, object], ranks: int, folder: Path) -> None:
    """Keep the record and the trace of one simulated pass. Its memory is not counted, and its times are not used."""
    to_run = jobs.Job.of(FAMILIES[job.algorithm], data, **options)
    finished = rehearse(to_run, ranks, Simulation(profiles.find(MACHINE)))
    folder.mkdir(parents=True)
    finished.record.save(folder / "run.json")
    finished.trace.save(folder / "trace.json")


def _case(job: Job, plan: Prediction, run_folder: Path, predict_seconds: float) -> WorkCase:
    run, trace = load_run(run_folder)
    estimate = plan.find(run.configuration)
    assert estimate and plan.pilot
    profile = estimate.place(plan.rates)
    counts = estimate.counts
    iteration_ratio = 1.0
    if job.iterations:
        iteration_ratio = counts[job.iterations] / run.counts[job.iterations]
        counts = {**counts, job.iterations: run.counts[job.iterations]}
    program = from_json(plan.formulas[run.strategy])
    predicted = predicted_times(program, counts, profile, planned_classes(profile, run.ranks))
    growth = plan.pilot.rows / plan.pilot.rows_mined
    priced = priced_times(trace, profile)
    return WorkCase(job, run.strategy, run.ranks, predicted, priced, iteration_ratio, growth, predict_seconds)


def study(jobs: Sequence[Job], folder: Path, public: Path, by_label: bool) -> None:
    """Print a row for each case, and then the summary. With `by_label`, a case also lists the labels that are off."""
    print("| job | strategy | p | sampled | predicting, s | priced trace, s | error | error of w |")
    print("|---|---|" + "--:|" * 6)
    cases = []
    for job in jobs:
        for case in cases_of(job, folder, public) if job.most_simulated else ():
            cases.append(case)
            _print_case(case, by_label)

    counted = [case for case in cases if case.growth >= LEAST_GROWTH]
    groups = {
        "all": counted,
        "public data": [case for case in counted if case.job.is_public],
        "16 to 1,024 ranks": [case for case in counted if case.ranks >= 16],
        **{name: [case for case in counted if case.job.algorithm == name] for name in FAMILIES},
    }
    print("\n| the work | cases | median error | nine in ten within | worst | the same for w alone |")
    print("|---|" + "--:|" * 5)
    for name, group in groups.items():
        if group:
            errors = _quantiles([case.error for case in group])
            of_w = ", ".join(_quantiles([case.w_error for case in group]))
            print(f"| {name} | {len(group)} | {' | '.join(errors)} | {of_w} |")


def _quantiles(errors: list[float]) -> list[str]:
    return [f"{quantile:.1%}" for quantile in np.quantile(np.abs(errors), [0.5, 0.9, 1])]


def _print_case(case: WorkCase, by_label: bool) -> None:
    priced_seconds = total(case.priced).seconds
    iterations = f" ({case.iteration_ratio - 1:+.0%} iterations)" if case.job.iterations else ""
    print(
        f"| {case.job.name} | {case.strategy} | {case.ranks} | 1/{case.growth:.3g} | {case.predict_seconds:.1f} "
        f"| {priced_seconds:.3g} | {case.error:+.1%}{iterations} | {case.w_error:+.1%} |",
        flush=True,
    )
    for label in case.priced | case.predicted if by_label else ():
        predicted = case.predicted.get(label, StepTimes())
        priced = case.priced.get(label, StepTimes())
        if abs(predicted.seconds - priced.seconds) > 0.01 * priced_seconds:
            print(
                f"    {label}: w {predicted.w:.3g} for {priced.w:.3g}, h {predicted.h_bytes:,} for {priced.h_bytes:,}, "
                f"supersteps {predicted.supersteps:,} for {priced.supersteps:,}"
            )
