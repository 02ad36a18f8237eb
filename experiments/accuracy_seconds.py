"""Do the predicted seconds and memory hold on real MPI ranks?

Each network is calibrated, and all its predictions are made, before its first run. A case is the median of its runs.

On a virtual machine, what new memory costs depends on what ran just before. A *warm* study takes that out: it fills and
frees each run's memory beforehand, and predicts no time for the first touch.
"""

import statistics
from collections.abc import Iterator, Sequence
from contextlib import nullcontext
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
from accuracy_cases import Job, data_of, requests_of
from common import finish, start, timed
from two_hosts import two_hosts

import bspmine
from bspmine.algorithms import FAMILIES
from costmodel.comparison import ComparedRun
from costmodel.measuring import total
from costmodel.program_json import from_json
from costmodel.results import Prediction
from costmodel.timing import planned_classes, predicted_times


@dataclass
class TimedCase:
    """A strategy on so many ranks of a network. Its `runs` are in the order of their algorithm's seconds."""

    job: Job
    network: str
    strategy: str
    ranks: int
    plan: Prediction
    folder: Path
    runs: Sequence[ComparedRun] = ()

    @property
    def median(self) -> ComparedRun:
        return self.runs[len(self.runs) // 2]

    @property
    def seconds(self) -> float:
        return self.median.run.seconds.algorithm

    @property
    def error(self) -> float:
        """The error of the algorithm's seconds. A job that decides its own iterations is judged by the iteration."""
        if not self.job.iterations:
            return self.median.error
        more_iterations = self.median.estimate.counts[self.job.iterations] / self.median.run.counts[self.job.iterations]
        return (1 + self.median.error) / more_iterations - 1

    @property
    def total_seconds(self) -> float:
        return statistics.median(run.seconds for run in self.runs)

    @property
    def interval_held(self) -> bool:
        low, high = self.median.estimate.interval
        return low <= self.total_seconds <= high

    @property
    def memory_error(self) -> float:
        return self.median.estimate.peak_memory_bytes / self.median.run.peak_memory_bytes - 1

    @property
    def uncorrected_error(self) -> float:
        """What `error` would be if the pilot's timings had not corrected the rates."""
        estimate = self.median.estimate
        profile = estimate.place(replace(self.plan, rate_factors={}).rates)
        program = from_json(self.plan.formulas[self.strategy])
        times = total(predicted_times(program, estimate.counts, profile, planned_classes(profile, self.ranks)))
        return (1 + self.error) * (times.seconds + estimate.first_touch) / estimate.seconds.algorithm - 1

    @property
    def most_bytes(self) -> int:
        """The largest predicted peak of all ranks together, under any strategy."""
        return max(estimate.ranks * estimate.peak_memory_bytes for estimate in self.plan.predictions)

    def phase_error(self, phase: str) -> float:
        """Return the error of one phase's seconds, as a fraction of the whole command's."""
        measured = statistics.median(getattr(run.run.seconds, phase) for run in self.runs)
        return (getattr(self.median.estimate.seconds, phase) - measured) / self.total_seconds

    def run_folder(self, number: int) -> Path:
        return self.folder / f"{self.strategy} {self.ranks} {number}"


def planned(job: Job, network: str, folder: Path, data: Path, is_warm: bool) -> Iterator[TimedCase]:
    """Predict a job. Its first strategy runs on one rank and on two, and the others on two.

    On the link, only the strategies that exchange much are run, and only on two ranks.
    """
    first_strategy = FAMILIES[job.algorithm].strategies[0].name
    is_link = network == "link"
    for strategies, options in requests_of(job):
        if is_link and (strategies[0] in job.own or not job.for_all):
            continue
        plan = folder / job.name / f"plan {strategies[0]}"
        if not plan.exists():
            machine = {"machine": folder / "machine.json", "set": {"memory.first_touch": 0} if is_warm else {}}
            bspmine.predict(job.algorithm, data, ranks=[1, 2], out=plan, **machine, **options)
        for strategy in strategies:
            for ranks in (1, 2) if strategy == first_strategy and not is_link else (2,):
                yield TimedCase(job, network, strategy, ranks, bspmine.load(plan), plan.parent)


def study(
    jobs: Sequence[Job], network: str, folder: Path, data_folder: Path, public: Path, rounds: int, is_warm: bool
) -> None:
    """Calibrate, predict and run in `folder`, and print the tables. `network` is "shared" or "link"."""
    with two_hosts() if network == "link" else nullcontext() as launcher:

        def command(*words: object, ranks: int) -> None:
            finish(start(*words, ranks=ranks, launcher=launcher and launcher(ranks)))

        data = {job.name: data_of(job, data_folder, public) for job in jobs if job.is_timed}
        if not (folder / "machine.json").exists():
            command("calibrate", "--out", folder / "machine.json", ranks=2)
        timed_jobs = [job for job in jobs if job.is_timed]
        cases = [case for job in timed_jobs for case in planned(job, network, folder, data[job.name], is_warm)]
        for number in range(rounds):
            for case in cases:
                out = case.run_folder(number)
                if not (out / "run.json").exists():
                    words = [word for word in case.plan.command if not word.startswith("--strategy=")]
                    if is_warm:
                        np.ones(2 * case.most_bytes, np.uint8)
                    command("run", *words, "--strategy", case.strategy, "--out", out, ranks=case.ranks)
    for case in cases:
        compared = bspmine.compare(case.plan, *map(case.run_folder, range(rounds))).cases
        case.runs = sorted(compared, key=lambda run: run.run.seconds.algorithm)
    print(bspmine.load(folder / "machine.json"), end="\n\n")
    _print_cases(cases)
    _print_summary(cases)
    _print_choices(cases)


def _print_cases(cases: list[TimedCase]) -> None:
    print("| job | strategy | p | predicted | measured | range | error | whole command | interval | memory |")
    print("|---|---|" + "--:|" * 8)
    for case in cases:
        estimate = case.median.estimate
        shortest = case.runs[0].run.seconds.algorithm
        longest = case.runs[-1].run.seconds.algorithm
        print(
            f"| {case.job.name} | {case.strategy} | {case.ranks} | {estimate.seconds.algorithm:.2f} "
            f"| {case.seconds:.2f} | {shortest:.2f}–{longest:.2f} "
            f"| {case.error:+.0%} | {case.phase_error('total'):+.0%} | {'held' if case.interval_held else 'missed'} "
            f"| {case.memory_error:+.0%} |"
        )


def _print_summary(cases: list[TimedCase]) -> None:
    fixed = [case for case in cases if not case.job.iterations]
    others = [(run, case) for case in cases for run in case.runs if run is not case.median]
    rows = {
        "the algorithm's seconds": [case.error for case in cases],
        "the same, on public data": [case.error for case in cases if case.job.is_public],
        "the same, on generated data": [case.error for case in cases if not case.job.is_public],
        "the same, at the profile's rates alone": [case.uncorrected_error for case in cases],
        "one run against its case's median": [run.run.seconds.algorithm / case.seconds - 1 for run, case in others],
        "the whole command": [case.phase_error("total") for case in fixed],
        "start-up, as a part of the whole command": [case.phase_error("startup") for case in cases],
        "reading, as a part of it": [case.phase_error("read") for case in cases],
        "writing, as a part of it": [case.phase_error("write") for case in cases],
        "peak memory": [case.memory_error for case in cases],
    }
    print("\n| | cases | median error | nine in ten within | median with its sign |\n|---|--:|--:|--:|--:|")
    for name, errors in rows.items():
        if errors:
            median, tail = np.quantile(np.abs(errors), [0.5, 0.9])
            print(f"| {name} | {len(errors)} | {median:.0%} | {tail:.0%} | {np.median(errors):+.0%} |")
    widths = [case.median.estimate.interval[1] / case.median.estimate.interval[0] for case in cases]
    runs = [run for case in cases for run in case.runs]
    print(
        f"\nThe interval held in {sum(case.interval_held for case in cases)} of {len(cases)} cases, and its median "
        f"ratio was {statistics.median(widths):.2f}. Memory was at worst "
        f"{min(case.memory_error for case in cases):+.0%}. The stated formula gave the trace in "
        f"{sum(run.formula_is_exact for run in runs)} of {len(runs)} runs."
    )


def _print_choices(cases: list[TimedCase]) -> None:
    """Say, for each job with several strategies, what choosing by the prediction cost on two ranks."""
    for name in dict.fromkeys(case.job.name for case in cases if case.job.for_all):
        rivals = [case for case in cases if (case.job.name, case.ranks) == (name, 2)]
        rivals = [case for case in rivals if case.strategy not in case.job.own]
        chosen = min(rivals, key=lambda case: case.median.estimate.seconds.total)
        best = min(rivals, key=lambda case: case.seconds)
        print(f"{name}: chose {chosen.strategy}; {chosen.seconds / best.seconds:.2f}× {best.strategy}")


def cost_of_predicting(job: Job, data: Path, machine: Path, folder: Path) -> None:
    """Time the whole `predict` command for a long job, and then that job on two ranks."""
    words = [job.algorithm, data, *(f"--{name.replace('_', '-')}={value}" for name, value in job.options.items())]
    seconds, _ = timed(lambda: finish(start("predict", *words, "--machine", machine, "--out", folder / "long plan")))
    run_seconds, _ = timed(lambda: finish(start("run", *words, "--out", folder / "long run", "--overwrite", ranks=2)))
    print(f"{job.name}: predicting took {seconds:.1f} s, and the run {run_seconds:.0f} s: {seconds / run_seconds:.1%}.")


def time_of_predicting(words: Sequence[object], machine: Path, folder: Path) -> None:
    """Time the whole `predict` command for a job that is too large to run here."""
    seconds, _ = timed(lambda: finish(start("predict", *words, "--machine", machine, "--out", folder / "hard plan")))
    print(f"{' '.join(Path(str(word)).name for word in words)}: predicting took {seconds:.1f} s.")
